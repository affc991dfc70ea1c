"""The filter for censored rows, against closed forms and numerical integration."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from depthdensity.densities.base import Density
from depthdensity.densities.student_mixture import StudentMixture


def make_mixture(component_count, dim, seed=0):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(component_count, dim, 2 * dim)) / np.sqrt(2 * dim)
    return StudentMixture(
        rng.dirichlet(np.ones(component_count)),
        rng.normal(size=(component_count, dim)),
        np.linalg.cholesky(factors @ factors.mT),
        rng.choice([4.0, 9.0, 1e4], component_count),
    )


@pytest.mark.parametrize(("component_count", "dim"), [(1, 1), (3, 4), (75, 11)])
def test_missing_values_give_the_exact_marginal(component_count, dim):
    mixture = make_mixture(component_count, dim)
    rng = np.random.default_rng(1)
    points = 3 * rng.normal(size=(12, dim))
    is_missing = rng.random(points.shape) < 0.3
    limits = [np.where(is_missing, limit, points) for limit in (-np.inf, np.inf)]
    expected = Density._compute_censored_log_density(mixture, *limits)
    assert_allclose(mixture._compute_censored_log_density(*limits), expected, atol=1e-7)


def test_rows_that_share_a_factorization_match_rows_scored_alone():
    mixture = make_mixture(75, 3)
    intervals = [(0.3, 0.3), (-0.5, 0.5), (0.2, np.inf), (-np.inf, np.inf)]
    lower, upper = np.transpose(list(itertools.product(intervals, repeat=3)), (2, 0, 1))
    score = mixture._compute_censored_log_density
    expected = [score(lower[[row]], upper[[row]])[0] for row in range(len(lower))]
    assert_allclose(score(lower, upper), expected, atol=1e-12)


def test_intervals_are_close_to_numerical_integration():
    lower = np.array([-np.inf, 0.3, -0.5, 0.2])
    upper = np.array([0.5, 0.3, 0.5, np.inf])
    errors = []
    for seed in range(5):
        mixture = make_mixture(4, 4, seed)
        conditional, log_evidence = mixture._conditional(np.array([1]), lower[[1]])
        probability = conditional.probability(lower[[0, 2, 3]], upper[[0, 2, 3]])
        (log_density,) = mixture._compute_censored_log_density(lower[None], upper[None])
        errors.append(abs(log_density - log_evidence - np.log(probability)))
    # The filter ignores the skewness that an interval gives to the other columns.
    assert np.median(errors) < 0.03
    assert max(errors) < 0.15


def test_the_cells_of_a_partition_sum_to_one():
    intervals = list(itertools.pairwise([-np.inf, -1, 0.2, 0.2001, 30, np.inf]))
    lower, upper = np.transpose(list(itertools.product(intervals, repeat=3)), (2, 0, 1))
    log_masses = make_mixture(5, 3)._compute_censored_log_density(lower, upper)
    assert np.isfinite(log_masses).all()
    assert np.exp(log_masses).sum() == pytest.approx(1, abs=1e-8)


def test_predictions_and_conditionals_match_rejection_sampling():
    mixture = make_mixture(3, 3)
    draws = mixture.sample(200_000, 0)
    accepted = draws[(draws[:, 0] > 0) & (np.abs(draws[:, 2]) < 0.7), 1]
    levels = [0.1, 0.5, 0.9]
    lower = np.array([0, -np.inf, -0.7])
    upper = np.array([np.inf, np.inf, 0.7])
    values, _ = mixture._predict_column(lower[None], upper[None], 1, 1024)
    assert_allclose(np.quantile(values, levels), np.quantile(accepted, levels), atol=0.06)
    conditional, _ = mixture._condition_on_box(np.array([0, 2]), lower[::2], upper[::2])
    probabilities = [conditional.probability(upper=x) for x in np.quantile(accepted, levels)]
    assert_allclose(probabilities, levels, atol=0.01)
