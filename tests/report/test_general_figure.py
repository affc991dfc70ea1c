import re
from itertools import combinations
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from rendered import (
    KERNEL,
    plan_study,
    run_and_load_study,
    user_directory,  # noqa: F401
)

from depthdensity.plotting.style import get_series_style, save_figure
from depthdensity.report.figure_options import FigureOptions
from depthdensity.report.general_figure import plot_default_figure, plot_figure
from depthdensity.report.render import write_report
from depthdensity.study.summary import compare_with_baseline, summarize_replicates
from depthdensity.study.yaml_file import ConfigError

ESTIMATORS = {
    "kernel": KERNEL | {"latex": r"$\hat f_{h}$"},
    "fitted": {"method": "normal", "label": "_$1 or $2"},
    "user": {"method": "reported_code.Fitted"},
}


def replace_values(context, values):
    """Replace the scores of the context's replicates; NaN is a failed fit."""
    status = np.where(np.isnan(values), "failed", "ok")
    context.replicates = context.replicates.assign(value=values, status=status)
    context.summary = summarize_replicates(context.replicates)
    context.comparisons = compare_with_baseline(
        context.replicates, {"estimator": "kernel", "depth": ""}
    )


def get_points(ax, style_index):
    marker = get_series_style(style_index)["marker"]
    return [line.get_xydata() for line in ax.lines if line.get_marker() == marker]


@pytest.mark.slow
def test_a_column_figure_has_its_width_legible_text_and_a_common_scale():
    distributions = {"a distribution with a long name": {"family": "normal"}, "t": {"family": "t"}}
    context = run_and_load_study(
        distributions=distributions, estimators=ESTIMATORS, sizes=[20, 200]
    )
    figure = plot_figure(context, FigureOptions(x="n", width="column", scale=100))
    with matplotlib.rc_context({"pdf.compression": 0}):
        save_figure(figure, "a.pdf")
    content = Path("a.pdf").read_text("latin-1")
    assert re.search(r"/MediaBox \[ 0 0 223.2 ", content)
    assert min(map(float, re.findall(r"([\d.]+) Tf", content))) >= 7
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels == [r"$\hat f_{h}$", r"_\$1 or \$2", "user"]
    boxes = [artist.get_window_extent() for artist in [*figure.legends, *figure.texts]]
    boxes += [ax.title.get_window_extent() for ax in figure.axes]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(0 <= box.x0 < box.x1 <= figure.bbox.x1 for box in boxes)
    heights = [(ax.transData - ax.transAxes).transform((20, 30))[1] for ax in figure.axes]
    assert_allclose(*heights)
    means = context.summary.query("distribution == 't' and estimator == 'fitted'")["mean"]
    assert_allclose(get_points(figure.axes[1], 1), [np.column_stack([[20, 200], 100 * means])])

    filtered = plot_figure(context, FigureOptions(x="n", kind="ratio", where={"estimator": "user"}))
    assert [len(get_points(filtered.axes[0], index)) for index in range(3)] == [0, 0, 1]


@pytest.mark.slow
def test_a_design_point_that_was_not_run_has_no_marker():
    distributions = {"t": {"family": "t", "vary": {"df": [3, 5]}}, "normal": {"family": "normal"}}
    figure = plot_default_figure(run_and_load_study(distributions=distributions), "l1", "line")
    t_ax, normal_ax = figure.axes
    assert list(get_points(t_ax, 0)[0][:, 0]) == [3, 5]
    ((position, _),) = get_points(normal_ax, 0)[0]
    assert normal_ax.xaxis.get_major_formatter()(position) == "n/a"


@pytest.mark.slow
def test_heavy_tails_leave_boxes_readable_and_the_axis_nonnegative():
    context = run_and_load_study(replicates=20, metrics=["ase"])
    values = np.random.default_rng(0).uniform(size=40)
    values[:3] = [1e9, 0, 1e9]
    replace_values(context, values)
    (ax,) = plot_figure(context, FigureOptions(kind="boxplot")).axes
    assert ax.get_xlim()[0] == 0
    assert ax.get_xlim()[1] < 2
    assert_allclose(get_points(ax, 1)[0][0, 0], np.median(values[1::2]))
    assert plot_figure(context, FigureOptions()).axes[0].get_xlim()[0] >= 0


@pytest.mark.slow
def test_failed_fits_nominal_values_and_constants_are_marked():
    context = run_and_load_study(
        metrics=[{"name": "coverage", "level": 0.9}], estimators={"kernel": KERNEL}
    )
    replace_values(context, np.array([0.5, 0.5, np.nan, 0.5, np.nan]))
    figure = plot_figure(context, FigureOptions())
    assert "remain of 5 replicates: 3 for kernel" in figure.get_label()
    assert "Bars" not in figure.get_label()
    assert figure.legends[0].get_texts()[-1].get_text() == "some fits failed"
    assert list(figure.axes[0].lines[0].get_xdata()) == [0.9, 0.9]


def test_no_two_series_share_a_color_or_a_marker():
    styles = pd.DataFrame(map(get_series_style, range(100)))
    assert styles.color.is_unique
    assert styles.marker.is_unique


@pytest.mark.slow
def test_matplotlibrc_redraws_only_figures_and_overrides_the_style():
    keys = {"reports": {"figures": {"f": {"caption": "Mine.", "width": 2}}}}
    run_and_load_study(**keys)
    old_jobs = plan_study(**keys).jobs
    Path("matplotlibrc").write_text(
        "font.size: 11\naxes.labelsize: 13\npdf.compression: 0\nsavefig.bbox: tight\n"
    )
    jobs = plan_study(**keys).jobs
    changed = [job for name, job in jobs.items() if job.fingerprint != old_jobs[name].fingerprint]
    assert [job.description for job in changed] == ["render s: overview", "render s: figures_f"]
    write_report(changed[1].spec, ["summary.csv"], [Path(name).name for name in changed[1].outputs])
    content = Path("f.pdf").read_text("latin-1")
    assert set(re.findall(r"([\d.]+) Tf", content)) == {"11", "13"}
    assert "/MediaBox [ 0 0 144 " in content
    assert Path("f.caption.txt").read_text().startswith("Mine.\nMean L1 error")


@pytest.mark.parametrize("latex", [r"$\undefined{f}$", r"\textsc{Kde}", "$f"])
def test_invalid_mathtext_is_reported_during_planning(latex, capsys):
    plan_study(estimators={"kernel": KERNEL | {"latex": latex}})
    assert "figures show 'kernel'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"kind": "ratio", "metric": "bandwidth"}, "needs an error metric"),
        ({"kind": "ratio", "where": {"estimator": "kernel"}}, "other than the baseline"),
        ({"kind": "ratio", "scale": 10}, "does not apply to a ratio"),
        ({"x": "n", "panels": ["n"]}, "used twice"),
        ({"color": "size"}, "choose from distribution"),
    ],
)
def test_an_invalid_figure_is_rejected(entry, message):
    with pytest.raises(ConfigError, match=message):
        plan_study(metrics=["l1", "bandwidth"], reports={"figures": {"f": entry}})


@pytest.mark.parametrize(("depth", "expected"), [("mahalanobis", False), ("tukey", True)])
def test_zero_depth_has_a_figure_only_if_a_depth_can_be_zero(depth, expected):
    estimators = {"depth": {"method": "depth_kde", "depth": depth}}
    targets = plan_study(estimators=estimators, metrics=["zero_depth"]).targets
    assert ("figures/s/zero_depth.png" in targets) == expected
