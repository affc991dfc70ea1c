import re
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from rendered import (
    KERNEL,
    build_report,
    get_caption,
    plan_study,
    run_and_load_study,
    user_directory,  # noqa: F401
)
from scipy.stats import chi2, multivariate_normal, norm

from depthdensity.distributions import make_distribution
from depthdensity.pipeline.graph import Pipeline
from depthdensity.pipeline.reports import check_report
from depthdensity.plotting import fonts
from depthdensity.plotting.style import create_panels, save_figure
from depthdensity.report.contour_plan import ContourOptions
from depthdensity.report.contours import CONTOUR_PROBABILITIES, find_median_replicate
from depthdensity.report.window import choose_window
from depthdensity.study.config import load_config
from depthdensity.study.fitted_replicate import FittedReplicate
from depthdensity.study.refit import regenerate_replicate
from depthdensity.study.samples import simulate_replicate
from depthdensity.study.yaml_file import ConfigError

USER_ESTIMATOR = {"method": "reported_code.Fitted"}


@pytest.mark.slow
def test_missing_glyph_uses_a_fallback_font_or_warns_once(monkeypatch, capsys, recwarn):
    font_path = matplotlib.font_manager.findfont("STIXGeneral")
    monkeypatch.setattr(
        fonts, "_load_system_fonts", lambda: [(font_path, fonts.FT2Font(font_path))]
    )
    monkeypatch.setattr(fonts, "_reported_characters", set())
    fonts._find_font_family.cache_clear()
    for _ in range(2):
        figure, (ax,) = create_panels(1, 1)
        ax.set_title("\N{MATHEMATICAL SCRIPT CAPITAL A} 日本")
        save_figure(figure, "a.png", "a.pdf")
    fonts._find_font_family.cache_clear()
    assert "STIXGeneral" in ax.title.get_fontfamily()
    (line,) = capsys.readouterr().err.splitlines()
    assert "no installed font has 日本," in line
    assert not recwarn


def test_default_config_plans_contours_for_an_added_dimension(repository):
    overrides = {"studies": {"fraiman1997": {"dims": [2, 5], "depths": ["mahalanobis", "tukey"]}}}
    targets = Pipeline(
        load_config([repository / "config/config.yaml"], overrides, check_report)
    ).targets
    assert "figures/fraiman1997/contours_correlated_d5_n50.pdf" in targets


@pytest.mark.slow
def test_contours_of_all_estimators_use_the_true_density_levels():
    estimators = {
        "kernel": KERNEL,
        "user": USER_ESTIMATOR,
        "failing": USER_ESTIMATOR | {"limit": -100},
    }
    context = run_and_load_study(dims=[1, 3], estimators=estimators)
    curve_figure, contour_figure = (
        draw() for draw in build_report(context, "contours")[1].values()
    )

    assert [ax.get_title().split("\n")[0] for ax in contour_figure.axes] == [
        "true density",
        *estimators,
    ]
    assert "exceeds limit" in get_caption(contour_figure)
    assert contour_figure.axes[3].get_title().strip() == "failing"
    band = curve_figure.axes[0].collections[0].get_paths()[0].vertices
    assert band[:, 1].max() < curve_figure.axes[0].get_ylim()[1]
    assert len({tuple(ax.collections[1].levels) for ax in contour_figure.axes[:3]}) == 1
    squared_radii = [
        (path.vertices**2).sum(axis=1).mean()
        for path in contour_figure.axes[0].collections[1].get_paths()
    ]
    assert_allclose(chi2.cdf(squared_radii, 2), CONTOUR_PROBABILITIES, atol=0.015)
    assert "every coordinate but x₁ and x₂ is 0." in get_caption(contour_figure)

    replicate_index = int(get_caption(curve_figure).split("replicate ")[1].split(",")[0])
    normal = make_distribution({"family": "normal"}, 1)
    sample = simulate_replicate(1, "normal", normal, 30, replicate_index).sample
    x, true_density = curve_figure.axes[0].lines[0].get_data()
    estimate = curve_figure.axes[0].lines[1].get_ydata()
    assert_allclose(true_density, norm.pdf(x))
    assert_allclose(estimate, norm.pdf(x, sample, 0.5).mean(axis=0))
    assert [len(ax.collections) for ax in curve_figure.axes] == [
        1,
        0,
        0,
    ]  # Only the built-in has a band.


def test_dataset_contours_need_no_true_density():
    iris = {"datasets": {"iris": {"sklearn": "iris"}}, "folds": 3}
    context = run_and_load_study(
        **iris | dict.fromkeys(["distributions", "dims", "sizes", "replicates", "metrics"])
    )
    figure = build_report(context, "contours", axes=[4, 3])[1]["contours_iris"]()
    assert (len(figure.axes), figure.get_supxlabel()) == (2, "x₄")
    fold = int(re.search(r"fold (\d)", get_caption(figure))[1])
    row = {**context.summary.iloc[0], "replicate": fold}
    first, second, *_ = np.median(regenerate_replicate(context.study, 1, row).sample, axis=0)
    assert f"A slice at x₁ = {first:.3g}, x₂ = {second:.3g}." in get_caption(figure)


def test_median_replicate_ignores_timings_and_failures():
    values = {"seconds": [5, 4, 3, 2, 1, 0], "l1": [0.3, 0.9, 0.1, 0.2, 0.4, np.nan]}
    rows = pd.DataFrame(values).rename_axis("replicate").reset_index()
    rows = rows.melt("replicate", var_name="metric").assign(label="a")
    rows["status"] = np.where(rows.value.isna(), "failed", "ok")
    assert find_median_replicate(rows) == (0, "l1")


def make_window(entry, dim, **options):
    replicate = simulate_replicate(1, "x", make_distribution(entry, dim), 10, 0)
    return choose_window(replicate, ContourOptions(**options)), replicate.truth


@pytest.mark.slow
def test_marginal_without_a_closed_form_is_integrated_numerically():
    window, true_density = make_window(
        {"family": "normal", "correlation": 0.8}, 5, view="marginal", axes=[4, 2]
    )
    exact = multivariate_normal(cov=[[1, 0.64], [0.64, 1]])
    model = SimpleNamespace(score_samples=true_density.logpdf)
    grid, log_density, is_integrated = window.evaluate_density(
        FittedReplicate(model, simulate_replicate(1, "x", true_density, 10, 0))
    )
    expected = exact.pdf(np.dstack(np.meshgrid(*grid, indexing="ij")))
    assert is_integrated
    assert_allclose(np.exp(log_density), expected, rtol=0.03, atol=1e-4)


def test_default_slice_passes_through_a_mode():
    components = [{"family": "normal", "center": [center] * 3} for center in (-9, 9)]
    entry = {
        "family": "mixture",
        "components": [*components, {"family": "normal", "scale": 300, "weight": 0.5}],
    }
    assert abs(abs(make_window(entry, 3)[0].slice_point[2]) - 9) < 1
    assert make_window(entry, 4, at=[0, 0, 9])[0].slice_point.tolist() == [0, 0, 9, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": "kernal"}, "did you mean 'kernel'"),
        ({"dims": 7}, "unknown dimension"),
        ({"axes": [1, 4]}, "no axis 4 at d = 3"),
        ({"axes": [1, 1]}, "twice"),
        ({"view": "marginal", "at": [0]}, "requires view='slice'"),
    ],
)
def test_invalid_contour_options_are_rejected(options, message):
    with pytest.raises(ConfigError, match=message):
        plan_study(dims=[2, 3], reports={"contours": options})


@pytest.mark.parametrize(
    ("entry", "dim", "bandwidth"),
    [
        (KERNEL, 1, 0.5),
        (KERNEL | {"bandwidth": 0.8}, 3, 0.8),
        (KERNEL | {"bandwidth": 0.3}, 12, 0.3),  # The kernels barely overlap.
        ({"method": "sklearn.neighbors.KernelDensity", "bandwidth": 0.7}, 2, 0.7),
    ],
)
@pytest.mark.slow
def test_mise_decomposition_matches_the_closed_form(entry, dim, bandwidth):
    context = run_and_load_study(
        dims=[dim], replicates=120, estimators={"k": entry}, metrics=["components"]
    )
    tables, figures = build_report(context, "mise", points=600)
    (row,) = tables["mise"].data.itertuples()
    # The integral of the product of two centred normal densities, by their summed variance.
    variances = np.array([0, 2, 2, 2]) + bandwidth**2 * np.array([2, 2, 1, 0])
    integrals = (2 * np.pi * variances) ** (-dim / 2)
    kernel_squared, mean_squared, cross_term, true_squared = integrals
    squared_bias = mean_squared - 2 * cross_term + true_squared
    variance = (kernel_squared - mean_squared) / 30
    mise = squared_bias + variance
    assert abs(row.squared_bias - squared_bias) < 3 * row.squared_bias_mcse < mise / 2
    assert abs(row.variance - variance) < 3 * row.variance_mcse < variance / 2
    assert row.mise == pytest.approx(row.squared_bias + row.variance)
    assert "95% intervals" in get_caption(figures["mise"])


def test_mise_decomposition_counts_failed_fits():
    context = run_and_load_study(
        replicates=12, estimators={"user": USER_ESTIMATOR | {"limit": 0.3}}
    )
    (row,) = build_report(context, "mise")[0]["mise"].data.itertuples()
    assert 0 < row.failures == context.summary.failures[0] == 12 - row.replicates
