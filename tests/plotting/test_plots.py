import numpy as np
import pandas as pd
import pytest
from helpers import compute_coverage, get_contour_paths, sample_normal
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import chi2, norm

from depthdensity import (
    DepthDensity,
    DepthEnsemble,
    DepthMixture,
    KNNDensity,
    ProductKDE,
    plot_contours,
    plot_pairs,
)
from depthdensity.estimators.radial.parametric import FittedNormal
from depthdensity.plotting.axes import compute_bin_edges


def make_irregular_rows():
    """Two clusters, a skewed column and a zero-inflated column."""
    rows = sample_normal(300, 3)
    rows[:100, 0] += 7
    rows[:, 1] = np.exp(rows[:, 1] / 2)
    rows[:, 2] = np.maximum(rows[:, 2] - 0.3, 0)
    return rows


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [DepthMixture(), ProductKDE(), ProductKDE(kernel="epanechnikov", sphere=True)],
    ids=repr,
)
def test_contours_have_their_nominal_coverage(model):
    rows = make_irregular_rows()
    figure = plot_pairs(model.fit(rows), rows, figure=Figure())
    draws = model.sample(10_000, 1)
    for panel, pair in {1: [0, 1], 3: [0, 2], 4: [1, 2]}.items():
        coverages = [
            compute_coverage(path, draws[:, pair]) for path in get_contour_paths(figure.axes[panel])
        ]
        assert_allclose(coverages, [0.95, 0.8, 0.5], atol=0.02)


@pytest.mark.slow
def test_coverage_holds_on_the_coarse_grids_of_six_columns():
    rows = np.hstack([make_irregular_rows(), sample_normal(300, 3, seed=1)])
    model = DepthEnsemble(bounds={2: (0, None)}).fit(rows)
    axes = plot_pairs(model, rows, figure=Figure()).axes
    draws = model.sample(10_000, 1)
    for panel, pair in {1: [0, 1], 3: [0, 2], 4: [1, 2]}.items():
        coverages = [
            compute_coverage(path, draws[:, pair]) for path in get_contour_paths(axes[panel])
        ]
        assert_allclose(coverages, [0.95, 0.8, 0.5], atol=0.02)


def test_the_diagonal_is_the_exact_marginal_and_the_title_counts_the_columns():
    data = pd.DataFrame(sample_normal(500, 8), columns=[f"${j}$" for j in range(8)])
    figure = plot_pairs(FittedNormal().fit(data), data, ["$7$", 2], figure=Figure())
    xs, densities = figure.axes[0].lines[0].get_data()
    assert_allclose(densities, norm.pdf(xs, data["$7$"].mean(), data["$7$"].std()), rtol=0.02)
    assert "2 of the 8 columns" in figure.get_suptitle()
    label = figure.axes[1].xaxis.label
    assert (label.get_text(), label.get_parse_math()) == ("$7$", False)


def test_an_outlier_is_marked_on_the_border():
    rows = np.vstack([sample_normal(60, 2), [9999, 0]])
    figure = plot_pairs(DepthDensity().fit(rows), rows, figure=Figure())
    ax = figure.axes[1]
    assert np.abs(ax.get_xlim()).max() < 20
    assert compute_coverage(get_contour_paths(ax)[-1], rows) == pytest.approx(0.5, abs=0.15)
    (marker,) = [line for line in ax.lines if line.get_marker() == ">"]
    assert marker.get_xydata().tolist() == [[ax.get_xlim()[1], 0]]
    assert "off the axes: 1 row" in [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.slow
def test_pairs_of_a_density_and_of_an_estimate_without_unit_mass():
    rows = sample_normal(200, 3)
    marginal = FittedNormal().fit(rows).marginal([0, 2])
    assert len(plot_pairs(marginal, rows[:, [0, 2]], figure=Figure()).axes) == 3
    figure = plot_pairs(KNNDensity().fit(rows), rows, [0, 1], figure=Figure())
    assert "no marginals" in figure.get_suptitle()


def test_univariate_band_equals_interval():
    rows = sample_normal(200, 1)
    model = FittedNormal().fit(rows)
    (ax,) = plot_pairs(model, rows, band=0.8, figure=Figure()).axes
    xs = ax.lines[0].get_xdata()
    (band,) = ax.collections
    band_values = band.get_paths()[0].vertices[:, 1]
    assert np.isin(model.interval(xs[:, None], 0.8), band_values).all()


def test_bin_width_is_a_multiple_of_the_resolution():
    assert_allclose(compute_bin_edges(np.arange(300) % 5 + 1.0), np.arange(6) + 0.5)


def test_slice_intersects_the_region_and_its_title_gives_the_fixed_values():
    model = FittedNormal().fit(pd.DataFrame(sample_normal(50_000, 3), columns=["a", "b", "c"]))
    ax = Figure().subplots()
    returned_ax = plot_contours(model, ["c", "a"], [0, 0.5, 0], [0.5], ax=ax)
    assert (returned_ax, ax.get_xlabel(), ax.get_ylabel()) == (ax, "c", "a")
    assert ax.get_title() == "Slice at b = 0.5"
    assert_allclose(
        (get_contour_paths(ax)[0].vertices ** 2).sum(axis=1), chi2.median(3) - 0.25, rtol=0.05
    )


def test_contours_without_unit_mass_and_with_invalid_options():
    model = KNNDensity().fit(sample_normal(200, 2))
    assert len(plot_contours(model, ax=Figure().subplots()).collections[0].levels) == 3
    for options in ({"resolution": 10**5}, {"columns": (0, 0)}, {"columns": (0, 2)}, {"at": [1]}):
        with pytest.raises(ValueError, match=r"limit|column|point"):
            plot_contours(model, **options)
