"""Copulas with normal margins, and equicorrelation."""

from decimal import Decimal, localcontext
from itertools import product
from math import prod

import numpy as np
import pytest
from helpers import sample_normal
from numpy.testing import assert_allclose
from scipy import stats

from depthdensity.distributions import exists_in_dimension, make_distribution


def make_copula(copula, tau, dim):
    return make_distribution({"family": "copula", "copula": copula, "tau": tau}, dim)


def differentiate_copula(copula, tau, point):
    """Return the log copula density, by finite differences of its CDF in 200-digit arithmetic."""
    with localcontext(prec=200):
        tau = Decimal(tau)
        tails = map(Decimal, stats.norm.sf(np.abs(point)))
        uniforms = [tail if x < 0 else 1 - tail for x, tail in zip(point, tails, strict=True)]
        steps = [min(u, 1 - u) / 10**15 for u in uniforms]
        difference = Decimal(0)
        for signs in product([-1, 1], repeat=len(point)):
            corner = [u + sign * step for u, sign, step in zip(uniforms, signs, steps, strict=True)]
            if copula == "clayton":
                theta = 2 * tau / (1 - tau)
                cdf = (1 + sum(u**-theta - 1 for u in corner)) ** (-1 / theta)
            else:
                cdf = (-(sum((-u.ln()) ** (1 / (1 - tau)) for u in corner) ** (1 - tau))).exp()
            difference += prod(signs) * cdf
        return float((difference / prod(2 * step for step in steps)).ln())


@pytest.mark.parametrize("copula", ["clayton", "gumbel"])
@pytest.mark.parametrize("tau", [1e-12, 0.4, 0.99])
def test_density_is_the_derivative_of_the_cdf(copula, tau):
    points = np.array([[0.3, 0.31, 0.28], [-30, -30.001, -30.002], [10, 10.01, 10.02]])
    expected = [differentiate_copula(copula, tau, point) for point in points]
    actual = make_copula(copula, tau, 3).logpdf(points) - stats.norm.logpdf(points).sum(axis=1)
    assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("copula", ["clayton", "gaussian", "gumbel"])
@pytest.mark.parametrize("tau", [0, 1e-12, 0.4, 0.999])
def test_samples_have_normal_margins_and_kendalls_tau(copula, tau):
    draws = make_copula(copula, tau, 3).sample(10_000, 0)
    assert stats.kstest(draws[:, 2], "norm").pvalue > 1e-3
    actual = stats.kendalltau(draws[:, 0], draws[:, 2]).statistic
    assert actual == pytest.approx(tau, abs=0.04 * (1 - tau))


@pytest.mark.parametrize("copula", ["clayton", "gumbel"])
def test_last_axis_integrates_out_in_high_dimension(copula):
    marginal = make_copula(copula, 0.6, 199)
    point = marginal.sample(1, 0)
    grid = np.linspace(-8, 8, 401)
    points = np.column_stack([np.repeat(point, len(grid), axis=0), grid])
    conditional = np.exp(make_copula(copula, 0.6, 200).logpdf(points) - marginal.logpdf(point))
    assert np.trapezoid(conditional, grid) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("copula", ["clayton", "gumbel"])
@pytest.mark.parametrize("tau", [1e-12, 0.999999])
def test_extreme_points_have_a_low_density(copula, tau):
    points = list(product([-1e100, -50, 50, 1e100], repeat=2))
    assert (make_copula(copula, tau, 2).logpdf(points) < -1000).all()
    assert_allclose(make_copula(copula, tau, 1).logpdf([-50, 50]), stats.norm.logpdf(50))


def test_equicorrelation():
    points = sample_normal(5, 3)
    scatter = (np.eye(3) + 1) / 2
    student = make_distribution({"family": "t", "df": 3, "equicorrelation": 0.5}, 3)
    assert_allclose(student.logpdf(points), stats.multivariate_t(None, scatter, 3).logpdf(points))
    expected = stats.multivariate_normal(cov=scatter).logpdf(points)
    assert_allclose(make_copula("gaussian", 1 / 3, 3).logpdf(points), expected)
    for entry in ({"family": "t", "equicorrelation": -0.5}, {"family": "copula", "tau": -1 / 3}):
        assert [exists_in_dimension(entry, dim) for dim in (1, 2, 3)] == [True, True, False]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"family": "copula", "copula": "claton"}, "did you mean 'clayton'"),
        ({"family": "copula", "copula": "gumbel", "tau": -0.1}, "tau must be from 0 to"),
        ({"family": "copula", "tau": 1}, "tau must be from"),
        ({"family": "normal", "equicorrelation": 1}, "equicorrelation must lie between"),
        ({"family": "normal", "equicorrelation": 0.5, "correlation": 0.5}, "not both"),
    ],
)
def test_invalid_entries_are_rejected(entry, message):
    with pytest.raises(ValueError, match=message):
        make_distribution(entry, 2)
