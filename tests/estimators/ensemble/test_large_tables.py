import numpy as np
import pytest
from helpers import sample_normal
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm, truncnorm

from depthdensity import DepthEnsemble
from depthdensity.densities.student_mixture import StudentMixture
from depthdensity.estimators.ensemble.base_estimators import MixtureParameters
from depthdensity.estimators.ensemble.large_sample_search import _maximize_likelihood
from depthdensity.estimators.ensemble.latent_data import LatentData
from depthdensity.estimators.ensemble.local_mixtures import _draw_labels, fit_local_mixtures
from depthdensity.estimators.ensemble.small_clusters import find_small_clusters
from depthdensity.estimators.ensemble.stacking import fit_stacking_weights
from depthdensity.preprocessing.dequantization import dequantize


def make_latent_data(rows, weights=None, groups=None):
    is_missing = np.isnan(rows)
    intervals = np.array([np.where(is_missing, limit, rows) for limit in (-np.inf, np.inf)])
    weights = np.ones(len(rows)) if weights is None else weights / weights.mean()
    bounds = np.tile([-np.inf, np.inf], (rows.shape[1], 1))
    return LatentData.from_intervals(intervals, weights, np.zeros(rows.shape), bounds, groups)


def make_normal_mixture(weights, centers):
    count, dim = np.shape(centers)
    factors = np.tile(np.eye(dim), (count, 1, 1))
    return StudentMixture(np.array(weights), np.array(centers, float), factors, np.full(count, 1e4))


def find_cluster_counts(data, weights, runs):
    clusters = find_small_clusters(data, np.array(weights), runs, np.random.default_rng(0))
    return [cluster.weight * len(data.rows) for cluster in clusters]


@pytest.mark.slow
@pytest.mark.parametrize("second_value", [0.0, np.nan])
def test_labels_are_drawn_from_the_responsibilities(second_value):
    centers = np.array([[-1.0, 0], [1, 0]])
    mixture = MixtureParameters(np.array([0.3, 0.7]), centers, np.array([np.eye(2)] * 2), 1e4)
    data = make_latent_data(np.tile([-0.5, second_value], (10_000, 1)))
    terms = mixture.weights * norm.pdf(-0.5, centers[:, 0])
    labels = _draw_labels(mixture, data, np.random.default_rng(0))
    assert labels.mean() == pytest.approx(terms[1] / terms.sum(), abs=0.02)


@pytest.mark.slow
def test_local_mixtures_have_the_weighted_mean_of_the_rows():
    rows = sample_normal(3000, 2)
    weights = np.exp(rows[:, 0] / 2)
    fits = list(fit_local_mixtures(make_latent_data(rows, weights), 48, np.random.default_rng(0)))
    assert len(fits) == 4
    assert sum(fit.weights.sum() for fit in fits) == pytest.approx(1)
    mean = sum(fit.weights @ fit.centers for fit in fits)
    assert_allclose(mean, np.average(rows, axis=0, weights=weights), atol=0.02)


def test_stacking_weights_equal_those_of_converged_em():
    values = sample_normal(300, 1)[:, 0]
    log_densities = norm.logpdf(values, np.array([[-0.5], [0.7], [4]]))
    weights = np.linspace(0.5, 1.5, 300)
    actual, _ = _maximize_likelihood(log_densities, weights)
    assert_allclose(actual, fit_stacking_weights(np.exp(log_densities), weights, 2000), atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("dim", "offset", "scale"), [(2, 8, 1), (10, 10, 1), (4, 1, 0.01)])
def test_finds_a_cluster_of_40_rows_and_no_other(dim, offset, scale):
    rows = sample_normal(13_000, dim)
    rows[:40] = scale * rows[:40] + offset * np.eye(dim)[0]
    runs = [make_normal_mixture([1.0], np.zeros((1, dim)))]
    assert find_cluster_counts(make_latent_data(rows), [1.0], runs) == [pytest.approx(40, abs=2)]


@pytest.mark.slow
def test_adds_only_the_missing_part_of_a_cluster_and_no_single_group():
    rows = sample_normal(13_000, 2)
    rows[:100] += 8
    fraction = 100 / len(rows)
    runs = [
        make_normal_mixture([1.0], [[0, 0]]),
        make_normal_mixture([1 - fraction, fraction], [[0, 0], [8, 8]]),
    ]
    counts = find_cluster_counts(make_latent_data(rows), [0.3, 0.7], runs)
    assert counts == [pytest.approx(30, abs=6)]
    groups = np.arange(len(rows)) // 100
    assert not find_cluster_counts(make_latent_data(rows, groups=groups), [0.3, 0.7], runs)


@pytest.mark.slow
def test_large_table_gets_local_mixtures_and_keeps_a_small_cluster():
    rows = sample_normal(13_000, 2)
    rows[:, 1] = np.sin(3 * rows[:, 0]) + rows[:, 1] / 5
    rows[:40] = 8 + sample_normal(40, 2, seed=1) / 2
    model = DepthEnsemble().fit(rows)
    assert model.members_.groupby("kind").weight.sum()["local mixtures"] > 0.1
    assert len(rows) * model.probability(lower=5) == pytest.approx(40, abs=6)


def test_draw_density_is_that_of_a_truncated_normal():
    intervals = np.array([[[0.3, -1], [0.3, 9]], [[0.3, 2], [0.3, np.inf]]])
    rows = np.array([[0.3, 0.5], [0.3, 9.1]])
    data = LatentData(rows, np.ones(2), np.zeros(2), None, np.zeros((2, 2)), intervals, None)
    assert_allclose(
        data.compute_log_draw_density(), truncnorm.logpdf(rows[:, 1], *intervals[..., 1])
    )


@pytest.mark.slow
def test_partition_without_values_of_a_column_keeps_its_variance():
    rows = sample_normal(3000, 2)
    rows[rows[:, 0] > -0.5, 1] = np.nan
    for fit in fit_local_mixtures(make_latent_data(rows), 72, np.random.default_rng(0)):
        assert np.cov(fit.centers[:, 1]) + fit.scatters[:, 1, 1].mean() > 0.05


def test_all_ties_of_a_large_sample_can_be_removed():
    indices = np.arange(21_000.0)
    rows = np.column_stack([indices % 500, indices])
    assert_array_equal(np.unique(dequantize(rows).rows[:, 0]), np.arange(500))
    assert len(np.unique(dequantize(rows, removes_all_ties=True).rows[:, 0])) == len(rows)
