"""Tukey's half-space depth (Tukey, 1975)."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from depthdensity.core.limits import MAX_OPERATIONS, check_operation_limit
from depthdensity.core.validation import Array, ColumnNames, Indices, Seed, require_boolean
from depthdensity.depths.base import Depth, compute_log_depth
from depthdensity.depths.descent import HalfspaceDescent
from depthdensity.depths.directional_counts import DirectionalCounter
from depthdensity.depths.directions import check_direction_count, check_projection_size
from depthdensity.depths.halfspaces import ExactHalfspaceCounter, count_exact_operations
from depthdensity.depths.sweep import AngularSweep
from depthdensity.preprocessing.duplicates import find_distinct_rows, find_sorted_distinct_rows

# Above d = 3, the default is exact up to this many operations per point, or about 50 ms.
MAX_EXACT_OPERATIONS = 2 * 10**7
# A limit on n_points * n_samples * dim, or about a minute of descent. Above it, all points use the
# same random directions, which is 50 times as fast.
MAX_DESCENT_SIZE = 5e9


class TukeyDepth(Depth):
    """The minimum fraction of the sample in a closed half-space that contains the point.

    By default it is exact within the operation limits, and otherwise an upper bound from gradient
    descent or random directions. Inside an estimator the default is random directions.

    Parameters
    ----------
    data, names, random_state, whitened
        As for `Depth`.
    directions
        Compute the upper bound from this many random directions.
    exact
        Require the exact depth (True) or an upper bound (False).
    """

    zero_outside_hull = True
    option_checks: ClassVar = {"directions": check_direction_count, "exact": require_boolean}

    def __init__(
        self,
        data: Array,
        *,
        names: ColumnNames = None,
        random_state: Seed = 0,
        whitened: bool = False,
        directions: int | None = None,
        exact: bool | None = None,
    ) -> None:
        if exact and directions is not None:
            raise ValueError(
                f"exact Tukey depth uses no directions; omit exact=True or directions={directions}"
            )
        self.data = data
        self.whitened = whitened
        self.exact = exact
        self.counter = None
        if directions is not None or (whitened and exact is None and data.shape[1] > 1):
            self.counter = DirectionalCounter(data, directions, random_state, whitened)
        else:
            self.seed = _convert_to_integer_seed(random_state)

    @classmethod
    def check_size(cls, n_samples: int, dim: int, n_points: int, **options: Any) -> None:
        """Raise ValueError, before any fit, if a problem of this size exceeds a limit."""
        if dim > 1 and options.get("directions"):
            check_projection_size(n_samples + n_points, options["directions"])
        if dim > 1 and options.get("exact"):
            operations = n_samples if dim == 2 else count_exact_operations(n_samples, dim)
            _check_exact_size(n_samples, dim, n_points, operations)

    def __call__(self, points: Array) -> Array:
        return self._compute_counts(points) / len(self.data)

    def loo_log_depth(self) -> Array:
        """Return each row's log depth without it and its duplicates, shape (n_samples,)."""
        distinct_indices, inverse, multiplicities = find_distinct_rows(self.data)
        counts = np.maximum(self._compute_counts(self.data[distinct_indices]) - multiplicities, 0)
        return compute_log_depth(counts[inverse] / len(self.data))

    def _compute_counts(self, points: Array) -> Indices:
        """Select an algorithm, and return the depths times n_samples, shape (n_points,)."""
        if self.counter:
            return self.counter.compute_counts(points)
        n_samples, dim = self.data.shape
        if dim == 1:
            return n_samples - np.maximum(*self._sweep.count_below_and_above(points))
        if self._should_compute_exactly(len(points)):
            if dim == 2:
                return self._sweep.count_halfplane_rows(points).sum(axis=1)
            return ExactHalfspaceCounter(*self._distinct_rows, self.whitened).compute_counts(points)
        if len(points) * self.data.size <= MAX_DESCENT_SIZE:
            descent = HalfspaceDescent(*self._distinct_rows, self.seed, self.whitened)
            return descent.compute_counts(points)
        return DirectionalCounter(self.data, None, self.seed, self.whitened).compute_counts(points)

    def _should_compute_exactly(self, n_points: int) -> bool:
        """Follow `exact`, or else the operation limits; raise ValueError if they conflict."""
        n_samples, dim = self.data.shape
        if dim == 2:
            operations = n_samples
        else:
            operations = count_exact_operations(len(self._distinct_rows[0]), dim)
        if self.exact:
            _check_exact_size(n_samples, dim, n_points, operations)
        if self.exact is not None:
            return self.exact
        is_within_point_limit = dim <= 3 or operations <= MAX_EXACT_OPERATIONS
        return is_within_point_limit and n_points * operations <= MAX_OPERATIONS

    @cached_property
    def _sweep(self) -> AngularSweep:
        return AngularSweep(self.data, self.whitened)

    @cached_property
    def _distinct_rows(self) -> tuple[Array, Indices]:
        """The distinct rows and their multiplicities, sorted so that row order has no effect."""
        distinct_indices, _, multiplicities = find_sorted_distinct_rows(self.data)
        return self.data[distinct_indices], multiplicities


def _check_exact_size(n_samples: int, dim: int, n_points: int, operations_per_point: int) -> None:
    task = f"exact Tukey depth of {n_points} points among {n_samples} rows at d = {dim}"
    check_operation_limit(min(n_points * operations_per_point, 1e300), task, "omit exact=True")


def _convert_to_integer_seed(random_state: Seed) -> int:
    """A generator's state advances with each use, but a fitted depth must be deterministic."""
    if isinstance(random_state, int):
        return random_state
    return int(np.random.default_rng(random_state).integers(2**63))
