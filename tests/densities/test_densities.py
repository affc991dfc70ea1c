"""Marginals, conditionals and probabilities, against quadrature and closed forms."""

import pickle
from dataclasses import FrozenInstanceError
from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import sample_family, sample_normal
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from depthdensity import DepthDensity, DepthKDE, DepthMixture, KNNDensity, ProductKDE
from depthdensity.densities.elliptical import EllipticalDensity
from depthdensity.densities.radial_table import RadialTable
from depthdensity.densities.spherical import SphericalNormal, SphericalStudentT
from depthdensity.estimators.mixture.normal_mixture import NormalMixture
from depthdensity.estimators.radial.liebscher import LiebscherKDE
from depthdensity.estimators.radial.parametric import FittedT
from depthdensity.preprocessing.whitening import Whitening

# The estimator, the distribution of its data, and the tolerance: larger for importance sampling.
CASES = {
    "annular": (DepthDensity(), {"family": "shell", "concentration": 20}, 1e-3),
    "heavy-tailed": (DepthDensity(), {"family": "t", "df": 1}, 1e-3),
    "bounded": (DepthDensity(), {"family": "uniform_ball"}, 1e-3),
    "mixture": (DepthMixture(3), {"family": "scott_wand"}, 1e-3),
    "normal mixture": (NormalMixture(3, 1), {"family": "scott_wand"}, 1e-3),
    "t": (FittedT(), {"family": "t"}, 1e-3),
    "depth kde": (DepthKDE(), {"family": "normal"}, 1e-3),
    "Liebscher": (LiebscherKDE(), {"family": "normal"}, 1e-3),
    "kernel": (ProductKDE("biweight"), {"family": "skew_normal"}, 1e-3),
    "whitened": (ProductKDE(sphere=True), {"family": "skew_normal"}, 1e-3),
    "whitened compact": (ProductKDE("biweight", sphere=True), {"family": "normal"}, 0.01),
    "spatial": (DepthDensity("spatial"), {"family": "normal"}, 0.01),
}


@cache
def fit_case(name):
    model, distribution, tolerance = CASES[name]
    data, _ = sample_family(dim=3, size=150, correlation=0.6, **distribution)
    return model.fit(pd.DataFrame(data, columns=["a", "b", "c"])), data, tolerance


def make_real_line_quadrature(node_count):
    """Return nodes and weights for an integral over the real line."""
    t = (np.arange(node_count) + 0.5) / node_count * np.pi - np.pi / 2
    return np.tan(t), np.pi / node_count / np.cos(t) ** 2


@pytest.mark.parametrize("name", CASES)
def test_marginals_and_conditionals_equal_quadrature(name):
    model, data, tolerance = fit_case(name)
    nodes, weights = make_real_line_quadrature(6000)
    marginal = model.marginal(["c", "a"])
    for a, _, c in data[:4]:
        joint = model.pdf_grid([[a], nodes, [c]]).ravel()
        assert marginal.pdf([[c, a]])[0] == pytest.approx(joint @ weights, rel=tolerance)
        conditional = model.conditional({"c": c, 0: a})
        assert conditional.columns == ["b"]
        expected = joint / (joint @ weights)
        assert_allclose(conditional.pdf(nodes), expected, atol=tolerance * expected.max())
        lower_mass = expected[:3000] @ weights[:3000]
        assert conditional.probability(None, 0) == pytest.approx(lower_mass, abs=tolerance)
    nodes, weights = make_real_line_quadrature(300)
    joint = model.pdf_grid([nodes, [0.3], nodes])[:, 0]
    total = weights @ joint @ weights
    assert model.marginal("b").pdf([0.3])[0] == pytest.approx(total, rel=3 * tolerance)


@pytest.mark.parametrize("name", CASES)
def test_box_probability_matches_quadrature_and_samples(name):
    model, _, tolerance = fit_case(name)
    lower = np.array([-0.4, -1, 0.1])
    upper = np.array([1.5, 0.6, 2])
    nodes, weights = np.polynomial.legendre.leggauss(40)
    grid = model.pdf_grid(lower[:, None] + np.outer(upper - lower, nodes + 1) / 2)
    expected = grid @ weights @ weights @ weights * np.prod((upper - lower) / 2)
    assert model.probability(lower, upper) == pytest.approx(expected, abs=tolerance)
    x = model.sample(20_000, 0)
    fraction = ((x[:, 0] > 0.2) & (x[:, 2] < 0.5)).mean()
    assert model.probability({"a": 0.2}, [np.inf, None, 0.5]) == pytest.approx(fraction, abs=0.015)
    small_box_probability = model.probability(x[0] - 1e-5, x[0] + 1e-5)
    assert small_box_probability == pytest.approx(model.pdf(x[:1])[0] * 8e-15, rel=0.01)


@pytest.mark.parametrize("name", CASES)
def test_marginals_and_conditionals_compose_and_support_sampling(name):
    model, _, tolerance = fit_case(name)
    marginal_first = model.marginal(["c", "a"]).conditional({"a": 0.2})
    conditional_first = model.conditional({"a": 0.2}).marginal(["c"])
    expected = marginal_first.pdf([-1, 0, 0.7])
    assert_allclose(
        conditional_first.pdf([-1, 0, 0.7]), expected, atol=3 * tolerance * expected.max()
    )
    sequential = model.conditional({"a": 0.2}).conditional({"c": 0.1})
    simultaneous = model.conditional({"a": 0.2, "c": 0.1})
    expected = simultaneous.pdf([-0.5, 0, 1])
    assert_allclose(sequential.pdf([-0.5, 0, 1]), expected, atol=tolerance * expected.max())
    for density in (marginal_first, sequential):
        draws = pickle.loads(pickle.dumps(density)).sample(4000, 0)
        assert draws.shape == (4000, 1)
        assert (draws < 0.3).mean() == pytest.approx(density.probability(upper=0.3), abs=0.03)
    rows = sample_normal(5, 3)
    assert_allclose(model.marginal([2, 0, 1]).pdf(rows[:, [2, 0, 1]]), model.pdf(rows), rtol=1e-6)


@pytest.mark.parametrize("dim", [2, 3, 30, 200])
@pytest.mark.parametrize("df", [0.5, 4, np.inf])
def test_tabulated_distribution_matches_closed_forms(dim, df):
    spherical = SphericalStudentT(dim, df) if df < np.inf else SphericalNormal(dim)
    for kept_dim in {1, dim // 2, dim - 1}:
        exact = spherical.marginal(kept_dim)
        squared_radii = np.sort((exact.sample(200, np.random.default_rng(0)) ** 2).sum(axis=1))[
            :-20
        ]
        actual = spherical.table.marginal(kept_dim).compute_log_generator(squared_radii)
        assert_allclose(actual, exact.compute_log_generator(squared_radii), atol=2e-3)
        exact = spherical.conditional(kept_dim, 1.5 * (dim - kept_dim))
        tabulated = spherical.table.conditional(kept_dim, 1.5 * (dim - kept_dim))
        assert tabulated.log_evidence == pytest.approx(exact.log_evidence, abs=2e-3)
        radii = np.sqrt(kept_dim) * np.array([0.5, 1, 1.2])
        assert_allclose(
            tabulated.distribution.compute_radial_survival(radii),
            exact.distribution.compute_radial_survival(radii / exact.scale),
            atol=1e-3,
        )


def test_radial_table_samples_match_its_density():
    knots = np.linspace(-2, 1, 6)
    table = RadialTable(knots, np.array([0, 1, 1, -1, -3, -6.0]), 2)
    log_radii, step = np.linspace(-12, 14, 260_001, retstep=True)
    cdf = np.cumsum(np.exp(table.log_density(log_radii) + 2 * log_radii)) * 2 * np.pi * step
    assert_allclose(
        np.interp([*knots, 14], log_radii, cdf), [*table.compute_knot_cdf(), 1], atol=1e-4
    )
    draws = table.sample_log_radii(50_000, np.random.default_rng(0))
    assert stats.kstest(draws, lambda t: np.interp(t, log_radii, cdf)).pvalue > 1e-3


def test_normal_box_probability_matches_scipy_in_six_dimensions():
    scatter = 0.5 ** np.abs(np.subtract.outer(range(6), range(6)))
    density = EllipticalDensity(Whitening.from_scatter(np.zeros(6), scatter), SphericalNormal(6))
    upper = np.linspace(0, 2, 6)
    expected = stats.multivariate_normal(cov=scatter, seed=0).cdf(upper, lower_limit=upper - 3)
    assert density.probability(upper - 3, upper) == pytest.approx(expected, abs=1e-3)
    assert (density.probability(), density.probability(1, 1)) == (1, 0)


def test_correlated_kernels_keep_precision_in_the_upper_tail():
    data = sample_normal(20, 2) @ [[1, 0.5], [0, 1]]
    model = ProductKDE(bandwidth=1, sphere=True).fit(np.vstack([data, -data]))
    expected = model.probability(upper=[-15, -15])
    assert expected > 0
    assert model.probability(lower=[15, 15]) == pytest.approx(expected, rel=0.01, abs=0)


def test_sample_takes_the_same_keywords_as_an_estimator():
    model, _, _ = fit_case("kernel")
    options = {"n_samples": 4, "random_state": 1}
    assert_array_equal(model.density_.sample(**options), model.sample(**options))
    with pytest.raises(ValueError, match="n_samples"):
        model.density_.sample(0)


def test_density_is_immutable():
    model, data, _ = fit_case("annular")
    before = model.pdf(data)
    with pytest.raises(FrozenInstanceError):
        model.density_.spherical = SphericalNormal(3)
    model.center_ += 1
    assert_array_equal(model.pdf(data), before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.marginal(["aa"]), "did you mean 'a'"),
        (lambda m: m.marginal(["a", 0]), "none twice"),
        (lambda m: m.marginal([3]), "no column 3"),
        (lambda m: m.conditional({"a": np.nan}), "finite number"),
        (lambda m: m.conditional({"a": 0, "b": 0, "c": 0}), "at least one free"),
        (lambda m: m.conditional({"a": 1e6}), "density is 0"),
        (lambda m: m.probability([0, 1, 0], [1, 0, 1]), "above upper in column 'b'"),
        (lambda m: m.probability([0, 0], [1, 1]), "needs 3 numbers"),
        (lambda m: m.pdf_grid([[0], [0]]), "axes must hold 3"),
        (lambda m: m.pdf_grid([np.zeros(1000)] * 3), "above the limit"),
        (lambda m: m.marginal(["a", "b"]).pdf(pd.DataFrame({"b": [0], "c": [0]})), "names"),
        (lambda m: KNNDensity().fit(sample_normal(9, 2)).marginal([0]), "does not integrate to 1"),
    ],
)
def test_invalid_arguments_raise(call, message):
    with pytest.raises(ValueError, match=message):
        call(fit_case("kernel")[0])
