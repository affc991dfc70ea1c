"""The multivariate lognormal distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from depthdensity.core.validation import Array, Indices, validate_positive_number
from depthdensity.densities.base import Density
from depthdensity.distributions.affine import apply_affine_transform
from depthdensity.distributions.elliptical import make_normal


def make_lognormal(
    dim: int,
    sigma: float = 1,
    correlation: float = 0,
    covariance: Any = None,
    equicorrelation: float = 0,
) -> Density:
    """exp(sigma z), for normal z with this `correlation`, `equicorrelation` or `covariance`."""
    scale = validate_positive_number("sigma", sigma)
    normal = apply_affine_transform(
        make_normal(dim), covariance, correlation, scale=scale, equicorrelation=equicorrelation
    )
    return Exponentiated(normal)


@dataclass(frozen=True, eq=False, repr=False)
class Exponentiated(Density):
    """The density of the elementwise exp(z), for z drawn from `base`."""

    base: Density

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self.base.dim

    def _logpdf(self, points: Array) -> Array:
        is_positive = points > 0
        log_points = np.log(np.where(is_positive, points, 1))
        log_density = self.base._logpdf(log_points) - log_points.sum(axis=1)
        return np.where(is_positive.all(axis=1), log_density, -np.inf)

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Array:
        return np.exp(self.base._sample(n_samples, rng))

    def _marginal(self, kept: Indices) -> Density:
        return Exponentiated(self.base._marginal(kept))
