"""A true density as a study uses it: with its parameters, and any contamination or rotation."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from depthdensity.core.validation import Array, Indices
from depthdensity.densities.base import Density
from depthdensity.distributions.affine import AffineTransformed, Rotated
from depthdensity.preprocessing.whitening import Whitening


@dataclass(frozen=True, eq=False, repr=False)
class SamplingModel(Density):
    """A true density, with the mechanism that generates its observed samples.

    Attributes
    ----------
    uncontaminated
        The true density, to which every method of `Density` delegates.
    rotates
        Whether each replicate has its own random rotation.
    contamination_fraction
        The probability that an observed row is drawn from `contaminant`.
    contaminant
        The contaminating density, if any.
    """

    uncontaminated: Density
    _parameters: dict[str, Any]
    rotates: bool
    contamination_fraction: float = 0.0
    contaminant: Density | None = None

    @property
    def parameters(self) -> dict[str, Any]:
        """A copy of the config entry, with its varied values and the family's defaults."""
        return deepcopy(self._parameters)

    @property
    def center(self) -> Array:
        """The image of the origin under the affine transforms, shape (dim,)."""
        center = np.zeros(self.dim)
        for whitening in self._list_whitenings():
            center = whitening.unwhiten(center)
        return center

    @property
    def scatter(self) -> Array:
        """The covariance that the affine transforms give a standard normal, shape (dim, dim)."""
        root = np.eye(self.dim)
        for whitening in self._list_whitenings():
            root = root @ whitening.root
        return root.T @ root

    def _list_whitenings(self) -> list[Whitening]:
        """Return the affine transforms of the family's standard form, innermost first."""
        whitenings: list[Whitening] = []
        density = self.uncontaminated
        while isinstance(density, AffineTransformed):
            whitenings.insert(0, density.whitening)
            density = density.base
        return whitenings

    @property
    def rotation(self) -> Array:
        """The orthogonal matrix that was applied last, or the identity; shape (dim, dim)."""
        if isinstance(self.uncontaminated, Rotated):
            return self.uncontaminated.rotation
        return np.eye(self.dim)

    def rotate_randomly(self, rng: np.random.Generator) -> SamplingModel:
        """Return the model with both densities transformed by one Haar orthogonal matrix."""
        factors = np.linalg.qr(rng.standard_normal((self.dim, self.dim)))
        rotation = factors.Q * np.sign(factors.R.diagonal())
        whitening = Whitening(np.zeros(self.dim), rotation, rotation.T, 0.0)
        return replace(
            self,
            uncontaminated=Rotated(self.uncontaminated, whitening, rotation),
            rotates=False,
            contaminant=self.contaminant and AffineTransformed(self.contaminant, whitening),
        )

    def sample_observed(self, n_samples: int, rng: np.random.Generator) -> Array:
        """Draw a contaminated sample, shape (n_samples, dim).

        The rows that are not replaced equal those of the uncontaminated sample, at any fraction.
        """
        sample = self._sample(n_samples, rng)
        if self.contaminant:
            is_replaced = rng.random(n_samples) < self.contamination_fraction
            sample[is_replaced] = self.contaminant._sample(n_samples, rng)[is_replaced]
        return sample

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self.uncontaminated.dim

    def _logpdf(self, points: Array) -> Array:
        return self.uncontaminated._logpdf(points)

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Array:
        return self.uncontaminated._sample(n_samples, rng)

    def _marginal(self, kept: Indices) -> Density:
        return self.uncontaminated._marginal(kept)

    def _conditional(self, given: Indices, values: Array) -> tuple[Density, float]:
        return self.uncontaminated._conditional(given, values)

    def _probability(self, lower: Array, upper: Array) -> float:
        return self.uncontaminated._probability(lower, upper)
