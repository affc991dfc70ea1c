"""Plots of tables with categories, point masses, missing values, derived columns and weights."""

import numpy as np
import pandas as pd
import pytest
from helpers import compute_coverage, get_contour_paths, sample_normal
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch
from numpy.testing import assert_allclose
from scipy.stats import chi2

from depthdensity import DepthEnsemble, ProductKDE, plot_contours, plot_pairs
from depthdensity.estimators.radial.parametric import FittedNormal


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    kinds = rng.choice(["a", "b", "c"], 150, p=[0.5, 0.3, 0.2])
    sizes = rng.normal(size=150) + 3 * (kinds == "b")
    costs = (rng.random(150) < 0.4) * rng.gamma(3, size=150)
    table = pd.DataFrame({"kind": kinds, "size": sizes, "cost": costs})
    table.loc[:19, "size"] = np.nan
    return table


@pytest.fixture(scope="module")
def model(frame):
    return DepthEnsemble().fit(frame)


@pytest.fixture(scope="module")
def panels(model):
    return plot_pairs(model, figure=Figure()).axes


def get_histogram(ax):
    (patch,) = [patch for patch in ax.patches if isinstance(patch, StepPatch)]
    heights, edges, _ = patch.get_data()
    return heights * np.diff(edges), edges


@pytest.mark.slow
def test_categories_have_labels_frequencies_and_probabilities(frame, panels):
    frequencies = frame.kind.value_counts(normalize=True).sort_index()
    assert [label.get_text() for label in panels[3].get_xticklabels()] == ["a", "b", "c"]
    assert_allclose([bar.get_height() for bar in panels[0].patches], frequencies)
    assert_allclose(panels[0].lines[0].get_ydata(), frequencies, atol=0.01)


@pytest.mark.slow
def test_a_point_mass_is_labeled_and_left_out_of_the_curve(frame, panels):
    ax = panels[5]
    frequency = (frame.cost == 0).mean()
    assert float(ax.texts[0].get_text().strip("%")) == pytest.approx(100 * frequency, abs=1)
    assert get_histogram(ax)[0].sum() == pytest.approx(1 - frequency)
    xs, densities = ax.lines[0].get_data()
    assert np.trapezoid(densities, xs) == pytest.approx(1 - frequency, abs=0.02)
    assert ax.get_ylim()[1] < 0.5


@pytest.mark.slow
def test_each_panel_has_the_rows_with_its_columns(panels):
    assert [len(panels[index].lines[0].get_xdata()) for index in (1, 3, 4)] == [130, 150, 130]
    assert get_histogram(panels[2])[0].sum() == pytest.approx(1)


@pytest.mark.slow
def test_contours_around_strips_have_their_nominal_coverage(model, panels):
    draws = model.sample(5000, 1, as_frame=True)
    draws["kind"] = pd.Categorical(draws.kind).codes
    for index, pair in {1: ["kind", "size"], 4: ["size", "cost"]}.items():
        points = draws[pair].to_numpy()
        coverages = [compute_coverage(path, points) for path in get_contour_paths(panels[index])]
        assert_allclose(coverages, [0.95, 0.8, 0.5], atol=0.025)


@pytest.mark.slow
def test_a_slice_is_fixed_at_a_category_label(model, frame):
    row = pd.Series({"note": "text", "cost": 1.0, "size": np.nan, "kind": "b"})
    for at in ({"kind": "b"}, ["b", None, None], row):
        ax = plot_contours(model, ["size", "cost"], at, resolution=20, ax=Figure().subplots())
        assert ax.get_title() == "Slice at kind = b"
        assert get_contour_paths(ax)[0].vertices[:, 0].mean() == pytest.approx(3, abs=0.7)
    with pytest.raises(ValueError, match="category of column 'kind'"):
        plot_contours(model, ["size", "cost"], {"kind": "z"})


@pytest.mark.slow
def test_a_derived_column_follows_its_relation_in_a_slice():
    frame = pd.DataFrame(sample_normal(60, 2), columns=["x", "y"]).eval("total = x + y")
    model = DepthEnsemble().fit(frame)
    for pair in (["x", "y"], ["x", "total"]):
        ax = plot_contours(model, pair, resolution=30, ax=Figure().subplots())
        assert not ax.get_title()
        assert compute_coverage(get_contour_paths(ax)[0], frame[pair].to_numpy()) > 0.9


def test_a_weighted_fit_has_a_weighted_histogram():
    rows = sample_normal(100, 1)
    weights = np.where(rows[:, 0] > 0, 9, 1)
    model = ProductKDE(bandwidth=0.5).fit(rows, sample_weight=weights)
    for data, data_weights in ((None, weights), (rows, weights), (-rows, np.ones(100))):
        frequencies, edges = get_histogram(
            plot_pairs(model, data, band=None, figure=Figure()).axes[0]
        )
        values = rows if data is None else data
        expected = np.histogram(values[:, 0], edges, weights=data_weights / data_weights.sum())[0]
        assert_allclose(frequencies, expected)


def test_contours_of_a_conditional_and_of_a_marginal_hold_their_mass():
    model = FittedNormal().fit(sample_normal(20_000, 3))
    for density in (model.conditional({1: 0.5}), model.marginal([0, 2])):
        ax = plot_contours(density, probabilities=[0.5], ax=Figure().subplots())
        squared_radii = (get_contour_paths(ax)[0].vertices ** 2).sum(axis=1)
        assert_allclose(squared_radii, chi2.median(2), rtol=0.1)
