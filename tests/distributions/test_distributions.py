import numpy as np
import pytest
from helpers import sample_normal
from numpy.testing import assert_allclose
from scipy import stats
from studies import make_replicate

from depthdensity.distributions import FAMILIES, exists_in_dimension, make_distribution
from depthdensity.study.samples import generate_samples, iterate_replicates, simulate_replicate

FAMILY_OPTIONS = {
    "mixture": {"components": [{"family": "t"}, {"family": "shell", "center": [2], "weight": 3}]},
    "copula": {"copula": "gumbel", "tau": 0.3},
    "marron_wand": {"number": 10},
    "wand_jones": {"letter": "k"},
    "lognormal": {"sigma": 0.5},
    "near_surface": {"thickness": 0.5, "curvature": 0.5},
}
CASES = [
    (family, dim)
    for family in FAMILIES
    for dim in (1, 2, 4)
    if exists_in_dimension({"family": family, **FAMILY_OPTIONS.get(family, {})}, dim)
]
# The last value of a sample as the first release drew it. Users' results depend on these.
RELEASED_VALUES = {
    "normal": 5.8378233578786425,
    "t": 6.145111911614154,
    "power_exponential": 6.372558818997555,
    "uniform_ball": 5.676700244720671,
    "shell": 8.210999637312261,
    "simplex": 4.108160972242315,
    "skew_normal": 6.811651810147406,
    "scott_wand": 1.3707592495523193,
}


@pytest.mark.parametrize(("family", "dim"), CASES)
@pytest.mark.slow
def test_samples_follow_the_density(family, dim):
    spec = {"family": family, "correlation": 0.4, "scale": [0.5], "rotate": True}
    true_density = make_distribution(spec | FAMILY_OPTIONS.get(family, {}), dim)
    rng = np.random.default_rng(0)
    draws = true_density.sample(100_000, rng)
    proposal = stats.multivariate_t(draws.mean(axis=0), np.cov(draws.T), df=3, seed=rng)
    points = proposal.rvs(200_000).reshape(-1, dim)
    importance_weights = np.exp(true_density.logpdf(points) - proposal.logpdf(points))
    assert importance_weights.mean() == pytest.approx(1, abs=0.01)
    radius = np.quantile(np.linalg.norm(draws - 0.1, axis=1), 0.4)
    is_inside = np.linalg.norm(points - 0.1, axis=1) < radius
    assert (importance_weights * is_inside).mean() == pytest.approx(0.4, abs=0.01)


def test_correlation_decays_with_the_lag():
    points = sample_normal(5, 3)
    covariance = [[1, 0.9, 0.81], [0.9, 1, 0.9], [0.81, 0.9, 1]]
    actual = make_distribution({"family": "t", "df": 3, "correlation": 0.9}, 3).logpdf(points)
    assert_allclose(actual, stats.multivariate_t(shape=covariance, df=3).logpdf(points))


@pytest.mark.parametrize(("family", "variance"), [("scott_wand", 7), ("simplex", 1)])
def test_covariances(family, variance):
    draws = make_distribution({"family": family}, 10).sample(100_000, np.random.default_rng(0))
    assert_allclose(np.cov(draws.T) / variance, np.eye(10), atol=0.03)


@pytest.mark.parametrize("family", RELEASED_VALUES)
def test_samples_stay_as_released(family):
    spec = {"family": family, "correlation": 0.3, "scale": [2, 0.5], "center": 3, "rotate": True}
    sample = simulate_replicate(1997, "a", make_distribution(spec, 3), 20, 4).sample
    assert sample[-1, -1] == pytest.approx(RELEASED_VALUES[family], rel=1e-14)  # BLAS may differ.


# The simplex has no closed-form marginal, and the numerical integration is tested elsewhere.
@pytest.mark.parametrize("family", [name for name, dim in CASES if dim == 4 and name != "simplex"])
@pytest.mark.parametrize(("rotate", "columns"), [(False, [1, 0]), (False, [2]), (True, [1])])
def test_marginal_matches_the_sample(family, rotate, columns):
    spec = {"family": family, "correlation": 0.4, "scale": [2, 1], "center": [1], "rotate": rotate}
    true_density = make_distribution(spec | FAMILY_OPTIONS.get(family, {}), 4)
    draws = true_density.sample(100_000, 0)[:, columns]
    low, high = np.quantile(draws, [0.2, 0.6], axis=0)
    midpoints = low + (high - low) * (np.arange(12)[:, None] + 0.5) / 12
    mass = true_density.marginal(columns).pdf_grid(midpoints.T).mean() * (high - low).prod()
    assert mass == pytest.approx(((low < draws) & (draws < high)).all(axis=1).mean(), abs=0.008)


def test_covariance_of_normal_and_lognormal():
    points = sample_normal(5, 2)
    covariance = [[1, 0.5], [0.5, 2]]
    expected = stats.multivariate_normal(cov=covariance).logpdf(points)
    correlated_normal, lognormal = (
        make_distribution({"family": family, "covariance": covariance}, 2)
        for family in ("normal", "lognormal")
    )
    assert_allclose(correlated_normal.logpdf(points), expected)
    assert_allclose(lognormal.logpdf(np.exp(points)), expected - points.sum(axis=1))
    assert lognormal.pdf([[0, 1], [1, -1]]).tolist() == [0, 0]


def test_contamination_affects_only_the_sample():
    contamination = {"share": 0.1, "family": "normal", "center": 50}
    clean, contaminated = (
        make_replicate({"family": "t", **keys}, size=5000)
        for keys in ({}, {"contaminate": contamination})
    )
    replaced = (clean.sample != contaminated.sample).any(axis=1)
    assert replaced.mean() == pytest.approx(0.1, abs=0.015)
    assert contaminated.sample[replaced].mean() == pytest.approx(50, abs=0.2)
    assert_allclose(contaminated.test_log_densities, clean.test_log_densities, rtol=0)


def test_each_sample_has_its_own_rotation_and_is_scored_against_it():
    anisotropic = {"family": "normal", "scale": [5, 1, 0.01]}
    scenario = {"name": "", "varied": {}, "entry": anisotropic | {"rotate": "fresh"}}
    spec = {"seed": 0, "dim": 3, "sizes": [50], "replicates": [0, 200], "scenarios": [scenario]}
    rotated_replicates = list(iterate_replicates(spec, dict(generate_samples(spec)), 1000))
    for rotated in rotated_replicates[:3]:
        unrotated = make_replicate(anisotropic, 3, number=rotated.index)
        assert_allclose(rotated.sample, unrotated.sample @ rotated.truth.rotation, atol=1e-12)
        assert_allclose(rotated.test_log_densities, unrotated.test_log_densities)
        assert_allclose(rotated.sample_log_densities, unrotated.sample_log_densities)
    assert_allclose(
        np.mean([rotated.truth.rotation for rotated in rotated_replicates], axis=0), 0, atol=0.15
    )
