"""A smooth density whose draws and probabilities have the point masses of its data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from depthdensity.core.validation import Array, Indices
from depthdensity.densities.base import Density
from depthdensity.preprocessing.column_support import ColumnSupport
from depthdensity.preprocessing.column_transform import ColumnTransform


@dataclass(frozen=True, eq=False, repr=False)
class PointMassDensity(Density):
    """A smooth density, with a monotone map on the draws and box limits of some columns.

    Attributes
    ----------
    smooth_density : Density
        Gives `logpdf`, and the draws before they are mapped.
    transforms : sequence of ColumnTransform or None
        For each column, the transform whose latent variable is that column of `smooth_density`, or
        None if the column has no point mass.
    """

    smooth_density: Density
    transforms: Sequence[ColumnTransform | None]

    @property
    def dim(self) -> int:
        """The number of columns."""
        return len(self.transforms)

    def get_support(self, index: int) -> ColumnSupport | None:
        """Return the values that a column can take, or None if it has no point mass."""
        transform = self.transforms[index]
        return transform.support if transform else None

    def _logpdf(self, points: Array) -> Array:
        return self.smooth_density._logpdf(points)

    def _evaluate_grid(self, axes: list[Array]) -> Array:
        return self.smooth_density._evaluate_grid(axes)

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        draws = self.smooth_density._sample(count, rng)
        pairs = zip(self.transforms, draws.T, strict=True)
        return np.column_stack([transform.decode(x) if transform else x for transform, x in pairs])

    def _marginal(self, kept: Indices) -> Density:
        return self._select(kept, self.smooth_density._marginal(kept))

    def _conditional(self, given: Indices, values: Array) -> tuple[Density, float]:
        density, log_evidence = self.smooth_density._conditional(given, values)
        return self._select(self._get_free_indices(given), density), log_evidence

    def _probability(self, lower: Array, upper: Array) -> float:
        box = np.column_stack([lower, upper])
        for j, transform in enumerate(self.transforms):
            if transform:
                intervals = transform.encode_range(*box[j])
                if not len(intervals):
                    return 0.0
                (box[j],) = intervals
        return self.smooth_density.probability(*box.T)

    def _select(self, kept: Indices, smooth_density: Density) -> Density:
        transforms = [self.transforms[j] for j in kept]
        return PointMassDensity(smooth_density, transforms) if any(transforms) else smooth_density
