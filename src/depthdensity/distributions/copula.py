"""Exchangeable copulas with standard normal margins.

The Archimedean copulas are computed from a = -log Phi(x) or its logarithm, because Phi(x) rounds
to 0 or 1 in the tails. They are sampled by Marshall and Olkin's frailty construction.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, log1p, pi, sin

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from depthdensity.core.registry import require_choice
from depthdensity.core.validation import Array, Indices, is_finite_number
from depthdensity.densities.base import Density
from depthdensity.distributions.affine import apply_affine_transform
from depthdensity.distributions.base import DimensionError
from depthdensity.distributions.elliptical import make_normal

# At this tau, 1 minus the Gaussian copula's correlation is 1e-12, and has four significant digits.
MAX_TAU = 0.999999
# Above this x, -log Phi(x) equals Phi(-x) in double precision.
UPPER_TAIL_THRESHOLD = 9


def make_copula(dim: int, copula: str = "gaussian", tau: float = 0.5) -> Density:
    """Standard normal margins, joined by the `copula` with Kendall's `tau` for every pair."""
    copula = str(copula).lower()
    require_choice("copula", copula, ["clayton", "gaussian", "gumbel"])
    min_tau = -MAX_TAU if copula == "gaussian" else 0
    if not is_finite_number(tau) or not min_tau <= tau <= MAX_TAU:
        raise ValueError(
            f"tau must be from {min_tau} to {MAX_TAU} for the {copula} copula, not {tau!r}"
        )
    if copula != "gaussian" and tau > 0:
        return ClaytonCopula(dim, tau) if copula == "clayton" else GumbelCopula(dim, tau)
    try:
        return apply_affine_transform(make_normal(dim), equicorrelation=sin(pi * tau / 2))
    except DimensionError as error:
        raise DimensionError(
            f"tau = {tau} gives the equicorrelation sin(pi tau / 2), and {error}"
        ) from None


@dataclass(frozen=True, eq=False, repr=False)
class ArchimedeanCopula(Density):
    """Standard normal margins joined by an Archimedean copula with Kendall's `tau` in (0, 1)."""

    n_features: int
    tau: float

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self.n_features

    def _logpdf(self, points: Array) -> Array:
        log_margins = -(points**2 + log(2 * pi)).sum(axis=1) / 2
        return log_margins + self._compute_log_copula_density(points)

    def _marginal(self, kept: Indices) -> Density:
        return replace(self, n_features=len(kept), columns=None)

    def _compute_log_copula_density(self, points: Array) -> Array:
        """Return log c(Phi(x)) for each row x of `points`, shape (n_points,)."""
        raise NotImplementedError


class ClaytonCopula(ArchimedeanCopula):
    """The generator is (1 + t)^(-1 / theta), which gives lower tail dependence."""

    @property
    def theta(self) -> float:
        """The copula's parameter."""
        return 2 * self.tau / (1 - self.tau)

    def _compute_log_copula_density(self, points: Array) -> Array:
        theta = self.theta
        sorted_a = np.sort(-log_ndtr(points), axis=1)
        other_a = sorted_a[:, :-1]
        log_ratios = theta * (other_a - sorted_a[:, -1:])
        # log(1 + t) - theta * max(a), for t = sum(expm1(theta * a)).
        log_remainder = np.log1p((np.exp(log_ratios) * -np.expm1(-theta * other_a)).sum(axis=1))
        return (
            np.log1p(theta * np.arange(self.dim)).sum()
            + (other_a + log_ratios).sum(axis=1)
            - (self.dim + 1 / theta) * log_remainder
        )

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Array:
        theta = self.theta
        log_exponentials = np.log(rng.exponential(size=(n_samples, self.dim)))
        # Gamma(1 / theta) is U^theta times Gamma(1 / theta + 1), whose log does not underflow.
        log_frailty = -theta * rng.exponential(size=(n_samples, 1))
        log_frailty += np.log(rng.gamma(1 / theta + 1, size=(n_samples, 1)))
        return ndtri_exp(-np.logaddexp(0, log_exponentials - log_frailty) / theta)


class GumbelCopula(ArchimedeanCopula):
    """The generator is exp(-t^alpha), for alpha = 1 - tau, which gives upper tail dependence."""

    @cached_property
    def _log_coefficients(self) -> Array:
        """The logs of c_1, ..., c_dim, shape (dim,).

        The generator's derivative of order n is exp(-s) (-t)^(-n) sum(c_k s^k), for s = t^alpha.
        Differentiating it gives a recurrence with only positive terms, whereas the closed form in
        Stirling numbers cancels catastrophically.
        """
        log_alpha = log1p(-self.tau)
        log_coefficients = np.array([log_alpha])
        for order in range(1, self.dim):
            powers = np.arange(1, order + 1)
            log_coefficients = np.logaddexp(
                np.append(log_coefficients + np.log(order - powers + self.tau * powers), -np.inf),
                np.append(-np.inf, log_coefficients + log_alpha),
            )
        return log_coefficients

    def _compute_log_copula_density(self, points: Array) -> Array:
        alpha = 1 - self.tau
        a = -log_ndtr(points)
        log_a = np.log(a, out=log_ndtr(-points), where=points < UPPER_TAIL_THRESHOLD)
        max_log_a = log_a.max(axis=1, keepdims=True)
        log_ratios = (log_a - max_log_a) / alpha
        log_remainder = logsumexp(log_ratios, axis=1, keepdims=True)
        log_s = max_log_a + alpha * log_remainder
        log_terms = self._log_coefficients + np.arange(1, self.dim + 1) * log_s
        return (
            logsumexp(log_terms, axis=1)
            - np.exp(log_s[:, 0])
            + (a - log_a + log_ratios - log_remainder - log(alpha)).sum(axis=1)
        )

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Array:
        alpha = 1 - self.tau
        log_exponentials = np.log(rng.exponential(size=(n_samples, self.dim)))
        # Kanter's representation of the positive stable frailty V, as alpha * log(V).
        angles = pi * (1 - rng.random((n_samples, 1)))
        scaled_log_frailty = (
            alpha * np.log(np.sin(alpha * angles))
            + self.tau * np.log(np.sin(self.tau * angles) / rng.exponential(size=(n_samples, 1)))
            - np.log(np.sin(angles))
        )
        return ndtri_exp(-np.exp(alpha * log_exponentials - scaled_log_frailty))
