"""Competing estimators. The vine and the flow are tested if the `league` extra is installed."""

import numpy as np
import pytest
from scipy import stats

from depthdensity.study.peers import (
    CrossValidatedKernel,
    ParametricVine,
    SplineFlow,
    StandardizedMixture,
    YeoJohnsonT,
)


def sample_skewed_columns(row_count):
    normal = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], row_count)
    return np.column_stack([1 / stats.norm.cdf(normal[:, 0]), 50 - 7 * np.exp(normal[:, 1])])


def integrate_density(model, data):
    """Apply the midpoint rule in asinh coordinates, which cover heavy tails."""
    nodes, step = np.linspace(-14, 14, 400, retstep=True)
    grid = np.stack(np.meshgrid(*[nodes] * data.shape[1]), axis=-1).reshape(-1, data.shape[1])
    scales = stats.iqr(data, axis=0)
    densities = np.exp(model.score_samples(np.median(data, axis=0) + scales * np.sinh(grid)))
    return densities @ (step * scales * np.cosh(grid)).prod(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("dim", [1, 2])
def test_the_yeo_johnson_t_has_unit_mass_where_a_transform_is_bounded(dim):
    data = sample_skewed_columns(200)[:, :dim]
    model = YeoJohnsonT().fit(data)
    assert model.mass_ < 0.99
    assert integrate_density(model, data) == pytest.approx(1, abs=0.003)


@pytest.mark.slow
def test_the_yeo_johnson_t_recovers_a_t():
    true_density = stats.multivariate_t([5, -300], [[1, 8], [8, 100]], df=5, seed=0)
    model = YeoJohnsonT().fit(true_density.rvs(3000))
    points = true_density.rvs(3000)
    assert model.t_.df == pytest.approx(5, abs=1)
    assert abs((true_density.logpdf(points) - model.score_samples(points)).mean()) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("model", [CrossValidatedKernel(), StandardizedMixture(2)])
def test_a_peer_has_unit_mass_in_the_units_of_the_data(model):
    data = np.random.default_rng(0).normal(size=(60, 2)) @ [[1, 20], [0, 30]]
    assert integrate_density(model.fit(data), data) == pytest.approx(1, abs=0.003)


def test_the_kernel_is_tuned_on_whole_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(90) // 3
    data = rng.normal(size=(30, 2))[groups] + 0.03 * rng.normal(size=(90, 2))
    assert CrossValidatedKernel().fit(data).kde_.factor < 0.1
    assert CrossValidatedKernel().fit(data, groups).kde_.factor > 0.3


@pytest.mark.slow
def test_the_flow_keeps_its_last_validated_step():
    pytest.importorskip("zuko")
    data = sample_skewed_columns(200)
    scores = [
        SplineFlow(steps, validation_interval=5).fit(data, np.arange(200) // 4).score_samples(data)
        for steps in (4, 5)
    ]
    assert scores[0].mean() < scores[1].mean()


@pytest.mark.slow
@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_the_vine_fits_without_deprecated_names():
    pytest.importorskip("pyvinecopulib")
    data = np.random.default_rng(0).normal(size=(100, 3))
    assert np.isfinite(ParametricVine().fit(data).score_samples(data)).all()
