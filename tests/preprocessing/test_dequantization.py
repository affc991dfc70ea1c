"""Dequantization of rounded values, counts, indicators, zero inflation and duplicates."""

import numpy as np
import pytest
from helpers import sample_normal
from numpy.testing import assert_allclose, assert_array_equal

from depthdensity import DepthDensity, DepthEnsemble, DepthKDE, DepthMixture, ProductKDE
from depthdensity.model_selection.folds import assign_folds
from depthdensity.preprocessing.dequantization import dequantize
from depthdensity.preprocessing.duplicates import find_distinct_rows, find_sorted_distinct_rows

ESTIMATORS = [
    DepthDensity(),
    pytest.param(DepthMixture(max_components=3), marks=pytest.mark.slow),
    ProductKDE(),
    DepthKDE(),
]
parametrize_estimators = pytest.mark.parametrize("model", ESTIMATORS, ids=repr)


def measure_interval_lengths(column):
    """Return the range of the dequantized values of each distinct value."""
    dequantized = dequantize(np.column_stack([column, sample_normal(len(column))]))
    jittered = dequantized.rows[dequantized.inverse, 0]
    return {value: np.ptp(jittered[column == value]) for value in np.unique(column)}


def test_distinct_rows_match_numpy_unique():
    data = np.random.default_rng(0).integers(3, size=(200, 4)) * [1.0, -1, 0, 1]
    _, *expected_arrays = np.unique(data + 0.0, True, True, True, axis=0)
    for actual, expected in zip(find_sorted_distinct_rows(data), expected_arrays, strict=True):
        assert_array_equal(actual, expected.ravel())
    first, inverse, _ = find_distinct_rows(data)
    assert_array_equal(data[first][inverse], data)
    assert (np.diff(first) > 0).all()


@pytest.mark.parametrize("shape", [(30, 1), (500, 3), (30_000, 2)])
def test_untied_rows_are_only_sorted(shape):
    data = sample_normal(*shape) ** 3
    rows, weights, inverse, resolutions = dequantize(data)
    assert_array_equal(rows[inverse], data)
    assert_array_equal(rows, dequantize(data[::-1]).rows)
    assert (weights == 1).all()
    assert not resolutions.any()


def test_rounded_values_are_jittered_within_their_intervals():
    data = sample_normal(2000, 2).round(1)
    rows, _, inverse, resolutions = dequantize(data)
    assert_allclose(resolutions, 0.1)
    assert np.diff(np.sort(rows, axis=0), axis=0).all()
    assert np.quantile(np.abs(rows[inverse] - data), 0.99) <= 0.05
    assert_array_equal(rows, dequantize(data[::-1]).rows)


def test_interval_lengths_adapt_to_the_column():
    rng = np.random.default_rng(0)
    spend = rng.lognormal(4, 1, 500).round(2) * (rng.random(500) > 0.7)
    spend[0] = -0.01
    assert measure_interval_lengths(spend)[0] == pytest.approx(
        np.median(spend[spend > 0]), rel=0.05
    )
    mixed_resolutions = np.append(
        sample_normal(1500).round(1), (sample_normal(30, seed=1) * 2).round(1) / 2
    )
    assert measure_interval_lengths(mixed_resolutions)[0.1] == pytest.approx(0.1, rel=0.05)
    tied_outliers = np.append(sample_normal(44).round(1), [-30, -30, -30])
    assert measure_interval_lengths(tied_outliers)[-30] < 0.1


@parametrize_estimators
def test_density_at_a_count_is_near_its_relative_frequency(model):
    ratings = np.repeat([2.0, 3, 4, 5, 6], [1, 14, 70, 14, 1])[:, None]
    assert_allclose(model.fit(ratings).score_samples([[3], [4]]), np.log([0.14, 0.7]), atol=0.35)
    assert_allclose([model.probability(x, x) for x in (3, 4)], [0.14, 0.7], atol=0.01)
    assert model.loo_hdr_probability()[50] < 0.5
    counts = np.random.default_rng(0).poisson(0.3, (500, 2))
    assert model.fit(counts).score_samples([[0, 0]])[0] == pytest.approx(-0.6, abs=0.5)
    assert model.probability(0, 0) == pytest.approx((counts == 0).all(axis=1).mean(), abs=0.03)


def test_the_ensembles_density_at_a_count_is_its_relative_frequency():
    ratings = np.repeat([2.0, 3, 4, 5, 6], [1, 14, 70, 14, 1])[:, None]
    assert_allclose(DepthEnsemble().fit(ratings).pdf([[3], [4]]), [0.14, 0.7], atol=0.002)


def test_only_heaps_at_round_numbers_are_widened():
    values = np.arange(100.0, 161)
    round_counts = np.where(values % 10 == 0, 30, 2)
    assert measure_interval_lengths(values.repeat(round_counts))[130] > 7
    other_counts = np.where(np.isin(values, [103, 110, 121, 130, 143, 158]), 8, 2)
    assert measure_interval_lengths(values.repeat(other_counts))[130] <= 1


@parametrize_estimators
def test_zeros_and_indicators_do_not_affect_other_columns(model):
    rng = np.random.default_rng(0)
    age = rng.normal(40, 10, 500)
    spend = rng.lognormal(4, 1, 500) * (rng.random(500) > 0.7)
    draws = model.fit(np.column_stack([age, spend])).sample(5000, 0)[:, 0]
    assert_allclose(np.quantile(draws, [0.05, 0.95]), [24, 56], atol=6)
    with_indicator = np.column_stack([sample_normal(500, 2), rng.random(500) < 0.1])
    assert np.abs(model.fit(with_indicator).sample(5000, 0)[:, 0]).max() < 10
    rain = 0.2 * np.ceil(rng.exponential(10, 800)) * (rng.random(800) < 0.02)
    model.fit(np.column_stack([sample_normal(800, 6), rain]))
    small_rain_score, outlier_score = model.score_samples([[0] * 6 + [0.2], [12] + [0] * 6])
    assert outlier_score < small_rain_score - 5


@parametrize_estimators
@pytest.mark.parametrize("dim", [1, 3])
def test_duplicating_the_sample_does_not_change_the_fit(model, dim):
    data = sample_normal(150, dim)
    points = sample_normal(40, dim, seed=1)
    expected = model.fit(data).score_samples(points)
    # Merging float32 near-duplicates also merges the 1 spacing in 200 that is as small by chance.
    for copies, tolerance in [(data, 1e-9), (data.astype(np.float32), 1e-3), (data[1:], 0.1)]:
        actual = model.fit(np.vstack([data, copies])).score_samples(points)
        assert_allclose(actual, expected, atol=tolerance)


def test_zero_inflation_gives_comparable_bandwidths():
    rng = np.random.default_rng(0)
    data = (rng.gamma(3, 60, (2000, 2)) * (rng.random((2000, 2)) > [0.1, 0.23])).round()
    bandwidths = ProductKDE().fit(data).bandwidth_
    assert bandwidths.max() < 2 * bandwidths.min()


def test_folds_group_duplicates_in_any_row_order():
    data = np.tile(sample_normal(40, 2), (3, 1))
    folds = assign_folds(data, 5)
    assert_array_equal(folds[:40], folds[80:])
    assert_array_equal(assign_folds(data[::-1], 5)[::-1], folds)
    assert np.bincount(folds).tolist() == [24] * 5
