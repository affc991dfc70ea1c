from unittest.mock import Mock

import numpy as np
import pytest
from helpers import sample_normal
from numpy.testing import assert_allclose
from sklearn.base import clone

from depthdensity import DepthDensity, DepthKDE, KNNDensity, ProductKDE, ProjectionPursuit
from depthdensity.distributions import make_distribution
from depthdensity.estimators.radial.parametric import FittedNormal
from depthdensity.model_selection.intervals import estimate_log_density_ratio

RING = {"family": "shell", "concentration": 16}
RINGS = {"family": "mixture", "components": [RING, RING | {"scale": 2}]}


def estimate_coverage(model, specification, dim, size, replicate_count, level=0.95):
    """Return the coverage and the median ratio of interval length to true density."""
    distribution = make_distribution(specification, dim)
    results = []
    for rng in map(np.random.default_rng, range(replicate_count)):
        test_points = distribution.sample(300, rng)
        lower, upper = clone(model).fit(distribution.sample(size, rng)).interval(test_points, level)
        true_density = distribution.pdf(test_points)
        covered = (lower <= true_density) & (true_density <= upper)
        results.append([covered.mean(), np.median((upper - lower) / true_density)])
    return np.mean(results, axis=0)


def test_log_density_ratio_of_two_normal_distributions():
    observed = sample_normal(50_000, 1)[:, 0] + 1
    simulated = sample_normal(99_000, 1, seed=1)[:, 0]
    points = np.arange(-1, 3)
    assert_allclose(
        estimate_log_density_ratio(points, observed, np.ones(len(observed)), simulated, 0.01),
        points - 0.5,
        atol=0.1,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "specification", "dim"),
    [
        (DepthKDE(), RINGS, 2),
        (DepthKDE(), {"family": "t"}, 5),
        (ProductKDE(bandwidth="scott"), {"family": "marron_wand", "number": 7}, 1),
    ],
)
def test_covers_where_the_estimate_is_biased(model, specification, dim):
    coverage, relative_length = estimate_coverage(model, specification, dim, 600, 8)
    assert coverage > 0.9
    assert relative_length < 2


@pytest.mark.slow
def test_coverage_follows_the_confidence_level():
    coverage, _ = estimate_coverage(DepthKDE(), {"family": "normal"}, 3, 400, 8, 0.5)
    assert coverage == pytest.approx(0.5, abs=0.12)


@pytest.mark.slow
def test_misspecified_fit_covers_the_mean_true_density_on_its_contour():
    distribution = make_distribution({"family": "simplex"}, 2)
    model = FittedNormal().fit(distribution.sample(5000, np.random.default_rng(0)))
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    ellipse = model.density_.whitening.unwhiten(1.3 * np.c_[np.cos(angles), np.sin(angles)])
    lower, upper = model.interval(ellipse)
    true_density = distribution.pdf(ellipse)
    assert ((lower < true_density.mean()) & (true_density.mean() < upper)).all()
    assert ((lower < true_density) & (true_density < upper)).mean() < 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [DepthDensity(), ProductKDE("epanechnikov", 1.0), KNNDensity(5)], ids=repr
)
def test_interval_contains_the_estimate_and_ignores_row_order_even_at_extreme_points(model):
    data = np.vstack([sample_normal(80, 2).round(1), [[7, 7]]])
    points = np.vstack([data[::8], [[9, -9], [1e200, 1e300]]])
    model = clone(model).fit(data)
    lower, upper = model.interval(points)
    assert ((lower <= model.pdf(points)) & (model.pdf(points) <= upper) & (upper < 5)).all()
    assert_allclose(clone(model).fit(data[::-1]).interval(points), (lower, upper), rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "row_count", "expected_count"),
    [(ProjectionPursuit(), 20, 10), (ProductKDE(), 20, 30), (ProductKDE(), 2001, 10)],
)
def test_slow_refits_use_fewer_half_samples(model, row_count, expected_count):
    model = clone(model).fit(sample_normal(row_count, 1))
    model.refit_density = Mock(return_value=model.estimate_)
    model.interval([[0.0]])
    assert model.refit_density.call_count == expected_count


def test_too_few_rows_raise():
    with pytest.raises(ValueError, match="too few rows for an interval"):
        FittedNormal().fit(sample_normal(6, 3)).interval(sample_normal(2, 3))
