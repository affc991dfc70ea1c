"""Standardized coordinates, which favor no direction and have a known round-off error."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from depthdensity.core.jit import jit
from depthdensity.core.validation import (
    MAX_MAGNITUDE,
    Array,
    ColumnNames,
    require_bounded_magnitude,
)
from depthdensity.preprocessing.robust_scaling import EPSILON, clip_norms, compute_median_and_scale
from depthdensity.preprocessing.whitening import SingularScatterError, Whitening

# Whitening by an estimator hides the magnitude, and so the precision, of the original values.
WHITENED_TOLERANCE = 1e-9
# Every depth is 0 to round-off at this standardized coordinate, and its cube does not overflow.
MAX_COORDINATE = 1e100
MAX_SINGLE_NORM = 1e30  # Leaves room below the largest single-precision number, 3e38.

type Singles = NDArray[np.float32]


def convert_to_single(points: Array) -> tuple[Singles, Singles]:
    """Return `points` in single precision, and each one's round-off bound, shape (n_points,).

    The bound is for u'x + b, with a unit vector u and any b that makes the sum small. It is
    infinite for a point that is too large, which is replaced by 0.
    """
    norms = np.abs(points) @ np.ones(points.shape[1])
    is_in_range = norms < MAX_SINGLE_NORM
    max_errors = (points.shape[1] + 4) * float(np.finfo(np.float32).eps) * norms + 1e-30
    return (
        (points * is_in_range[:, None]).astype(np.float32, order="C"),
        np.where(is_in_range, max_errors, np.inf).astype(np.float32),
    )


def transform_and_clip(transform: Callable[[Array], Array], points: Array) -> Array:
    """Return `transform(points)` clipped to ±MAX_COORDINATE; NaN from overflow is clipped too."""
    with np.errstate(over="ignore", invalid="ignore"):
        transformed = transform(points)
    np.fmin(transformed, MAX_COORDINATE, out=transformed)
    return np.maximum(transformed, -MAX_COORDINATE, out=transformed)


def fit_moment_whitening(data: Array, names: ColumnNames) -> Whitening:
    """Return the whitening by the mean and covariance of `data`, shape (n_samples, dim)."""
    if np.vdot(data, data) > MAX_MAGNITUDE:  # This costs a quarter as much as the check itself.
        require_bounded_magnitude(data, names)
    return Whitening.from_moments(data, names)


class RobustStandardizer:
    """An affine transform that removes the columns' units and is resistant to outliers.

    Parameters
    ----------
    data
        The sample, shape (n_samples, dim).
    whitened
        Whether the sample is already whitened, in which case the transform is the identity.
    decorrelate
        Whether to remove correlation too, if the sample has full rank.
    """

    def __init__(self, data: Array, *, whitened: bool, decorrelate: bool = True) -> None:
        n_samples, dim = data.shape
        self.min_tolerance = WHITENED_TOLERANCE if whitened else 256 * EPSILON
        if whitened:
            self.center = np.zeros(dim)
            self.matrix = np.eye(dim)
            return
        self.center, scale = compute_median_and_scale(data)
        # A constant column is scaled to the relative precision of the coarsest column. Otherwise
        # that column's tolerance would hide a point's offset from the constant.
        is_constant = np.ptp(data, axis=0) == 0
        max_ratio = (np.abs(self.center) / scale).max(initial=1)
        scale[is_constant] = np.maximum(scale[is_constant] / max_ratio, 1e-300)
        self.matrix = np.diag(1 / scale)
        if decorrelate and n_samples > dim and not is_constant.any():
            scaled, _ = self.transform(data)
            winsorized = clip_norms(scaled)
            with suppress(SingularScatterError):
                self.matrix = self.matrix @ Whitening.from_moments(winsorized).inverse_root

    def transform(self, points: Array) -> tuple[Array, Array]:
        """Standardize points.

        Parameters
        ----------
        points
            Shape (n_points, dim).

        Returns
        -------
        standardized : Array
            Shape (n_points, dim).
        tolerances : Array
            A bound on each standardized point's round-off error, shape (n_points,).
        """
        return _standardize_points(points, self.center, self.matrix, EPSILON, self.min_tolerance)


@jit()
def _standardize_points(
    points: Array, center: Array, matrix: Array, epsilon: float, min_tolerance: float
) -> tuple[Array, Array]:
    n_points, dim = points.shape
    standardized = np.zeros((n_points, dim))
    tolerances = np.empty(n_points)
    row_norms = np.zeros(dim)
    for j in range(dim):
        for k in range(dim):
            row_norms[j] += abs(matrix[j, k])
    for i in range(n_points):
        magnitude = 0.0
        for j in range(dim):
            magnitude += (abs(points[i, j]) + abs(center[j])) * row_norms[j]
            residual = points[i, j] - center[j]
            for k in range(dim):
                standardized[i, k] += residual * matrix[j, k]
        for k in range(dim):
            value = standardized[i, k]  # NaN fails the comparison, and so is clipped too.
            standardized[i, k] = (
                max(value, -MAX_COORDINATE) if value < MAX_COORDINATE else MAX_COORDINATE
            )
        tolerances[i] = epsilon * min(magnitude, MAX_COORDINATE) + min_tolerance
    return standardized, tolerances
