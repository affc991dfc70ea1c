"""A density under an increasing transform of each column."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from depthdensity.core.threads import map_rows
from depthdensity.core.validation import Array, Indices
from depthdensity.densities.base import MAX_QUERY_MAGNITUDE, Density
from depthdensity.preprocessing.monotone_transform import IDENTITY_TRANSFORM, MonotoneTransform


@dataclass(frozen=True, eq=False, repr=False)
class TransformedDensity(Density):
    """The density g(T_1(x_1), ..., T_d(x_d)) T_1'(x_1) ... T_d'(x_d).

    Attributes
    ----------
    transforms : sequence of MonotoneTransform
        The increasing transforms T_j, one per column.
    base_density : Density
        The density g of the transformed variables.
    """

    transforms: Sequence[MonotoneTransform]
    base_density: Density

    @property
    def dim(self) -> int:
        """The number of columns."""
        return len(self.transforms)

    def _logpdf(self, points: Array) -> Array:
        transformed, log_jacobians = transform_columns(self.transforms, points)
        return self.base_density._logpdf(transformed) + log_jacobians

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        transformed = self.base_density._sample(count, rng)
        pairs = zip(self.transforms, transformed.T, strict=True)
        return np.column_stack([transform.inverse(column) for transform, column in pairs])

    def _marginal(self, kept: Indices) -> TransformedDensity:
        transforms = [self.transforms[j] for j in kept]
        return TransformedDensity(transforms, self.base_density._marginal(kept))

    def _conditional(self, given: Indices, values: Array) -> tuple[Density, float]:
        given_transforms = [self.transforms[j] for j in given]
        free_transforms = [self.transforms[j] for j in self._get_free_indices(given)]
        transformed, log_jacobians = transform_columns(given_transforms, values[None])
        conditional, log_evidence = self.base_density._conditional(given, transformed[0])
        return TransformedDensity(free_transforms, conditional), log_evidence + log_jacobians[0]

    def _probability(self, lower: Array, upper: Array) -> float:
        low, high, _ = transform_intervals(self.transforms, lower[None], upper[None])
        return self.base_density._probability(low[0], high[0]) if (low < high).all() else 0.0

    def _compute_censored_log_density(self, lower: Array, upper: Array) -> Array:
        low, high, log_jacobians = transform_intervals(self.transforms, lower, upper)
        return self.base_density._compute_censored_log_density(low, high) + log_jacobians

    def _predict_column(
        self, lower: Array, upper: Array, column: int, count: int
    ) -> tuple[Array, Array]:
        low, high, log_jacobians = transform_intervals(self.transforms, lower, upper)
        values, log_density = self.base_density._predict_column(low, high, column, count)
        return self.transforms[column].inverse(values), log_density + log_jacobians

    def _condition_on_box(
        self, given: Indices, lower: Array, upper: Array
    ) -> tuple[Density, float]:
        given_transforms = [self.transforms[j] for j in given]
        free_transforms = [self.transforms[j] for j in self._get_free_indices(given)]
        low, high, _ = transform_intervals(given_transforms, lower[None], upper[None])
        conditional, log_evidence = self.base_density._condition_on_box(given, low[0], high[0])
        return TransformedDensity(free_transforms, conditional), log_evidence


def transform_intervals(
    transforms: Sequence[MonotoneTransform], lower: Array, upper: Array
) -> tuple[Array, Array, Array]:
    """Apply one transform to each column of censored rows.

    Parameters
    ----------
    transforms : sequence of MonotoneTransform
        One transform per column.
    lower, upper : ndarray of shape (n_points, dim)
        The limits of each value, which may be infinite. They are equal where it is exact.

    Returns
    -------
    lower, upper : ndarray of shape (n_points, dim)
        The transformed limits.
    log_jacobians : ndarray of shape (n_points,)
        The sum of the log derivatives at the exact values.
    """
    limits = np.array([lower, upper])
    log_jacobians = np.zeros(len(lower))
    for j, transform in enumerate(transforms):
        if transform is not IDENTITY_TRANSFORM:
            limits[:, :, j], log_slopes = transform.forward(limits[:, :, j])
            log_jacobians += np.where(lower[:, j] == upper[:, j], log_slopes[0], 0)
    return limits[0], limits[1], log_jacobians


def transform_columns(
    transforms: Sequence[MonotoneTransform], points: Array
) -> tuple[Array, Array]:
    """Apply one transform to each column.

    Parameters
    ----------
    transforms : sequence of MonotoneTransform
        One transform per column.
    points : ndarray of shape (n_points, dim)
        The points to transform.

    Returns
    -------
    transformed : ndarray of shape (n_points, dim)
        The transformed points, clipped to +/- `MAX_QUERY_MAGNITUDE`.
    log_jacobians : ndarray of shape (n_points,)
        The log Jacobian determinant at each point.
    """

    def transform_block(block: Array) -> Array:
        # The extra last column accumulates the log Jacobian.
        output = np.column_stack([block, np.zeros(len(block))])
        for j, transform in enumerate(transforms):
            if transform is not IDENTITY_TRANSFORM:
                output[:, j], log_derivatives = transform.forward(np.ascontiguousarray(block[:, j]))
                output[:, -1] += log_derivatives
        return output

    output = map_rows(transform_block, points)
    return np.clip(output[:, :-1], -MAX_QUERY_MAGNITUDE, MAX_QUERY_MAGNITUDE), output[:, -1]
