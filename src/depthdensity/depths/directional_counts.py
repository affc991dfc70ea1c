"""An upper bound on Tukey depth: the minimum univariate count over a set of directions.

Two order statistics show whether a direction lowers a point's count. That test runs on all
directions at once in single precision, and only the directions that pass it are counted, in double.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from depthdensity.core.jit import jit
from depthdensity.core.threads import map_blocks
from depthdensity.core.validation import Array, Indices, Seed
from depthdensity.depths.coordinates import Singles, convert_to_single
from depthdensity.depths.directions import RandomDirections

MAX_BATCH_DIRECTIONS = 512  # A power of 2: the low bits of a margin hold a direction's index.
MAX_BATCH_VALUES = 2**22  # 50 MB in both precisions
POINTS_PER_BLOCK = 2**13
POINTS_PER_TILE = 16  # Their binary searches advance together, so that the cache misses overlap.
AXES_PER_PASS = 5


class _Batch(NamedTuple):
    """The sample's projections on some directions.

    Attributes
    ----------
    unit_vectors : ndarray of shape (n_directions, dim)
        The directions.
    sorted_projections : ndarray of shape (n_directions, n_samples)
        The sorted projections on each.
    components, order_statistics : ndarray of float32
        The transposes of those two. Rows of zeros pad `components` to a multiple of AXES_PER_PASS.
    """

    unit_vectors: Array
    sorted_projections: Array
    components: Singles
    order_statistics: Singles


class DirectionalCounter:
    """Counts rows in the closed half-spaces that are normal to random directions.

    The parameters are those of `RandomDirections`.
    """

    def __init__(self, data: Array, n_directions: int | None, seed: Seed, whitened: bool) -> None:
        self.directions = RandomDirections(data, n_directions, seed, whitened)
        self.batch_size = int(np.clip(MAX_BATCH_VALUES // len(data), 1, MAX_BATCH_DIRECTIONS))
        # An estimator makes many calls, and the sort costs as much as the counts of one.
        self.should_cache = whitened and len(self.directions) <= self.batch_size
        self.cached_batch: _Batch | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cached_batch": None}

    def compute_counts(self, points: Array) -> Indices:
        """Return each point's minimum count over the directions, shape (n_points,)."""
        self.directions.check_size(len(points))
        standardized, tolerances = self.directions.standardizer.transform(points)
        counts = np.full(len(points), len(self.directions.standardized_data))

        def update_block(batch: _Batch, block: slice) -> None:
            rows = standardized[block]
            _update_min_counts(
                *batch, rows, 4 * tolerances[block], *convert_to_single(rows), counts[block]
            )

        for start in range(0, len(self.directions), self.batch_size):
            batch = self.cached_batch or self._project_sample(start)
            if self.should_cache:
                self.cached_batch = batch
            map_blocks(partial(update_block, batch), len(points), POINTS_PER_BLOCK)
        return counts

    def _project_sample(self, start: int) -> _Batch:
        unit_vectors = self.directions.unit_vectors[start : start + self.batch_size]
        projections = unit_vectors @ self.directions.standardized_data.T
        n_directions, n_samples = projections.shape
        order_statistics = np.empty((n_samples, n_directions), np.float32)

        def sort_block(block: slice) -> None:
            projections[block].sort(axis=1)
            with np.errstate(over="ignore"):  # An infinity is on the correct side of every point.
                order_statistics[:, block] = projections[block].astype(np.float32).T

        map_blocks(sort_block, n_directions, max(16, MAX_BATCH_VALUES // 16 // n_samples))
        padding = -unit_vectors.shape[1] % AXES_PER_PASS
        components = np.pad(unit_vectors.T, [(0, padding), (0, 0)]).astype(np.float32, order="C")
        return _Batch(unit_vectors, projections, components, order_statistics)


@jit(fastmath={"contract"})
def _update_min_counts(
    unit_vectors: Array,
    sorted_projections: Array,
    components: Singles,
    order_statistics: Singles,
    points: Array,
    tolerances: Array,
    single_points: Singles,
    max_errors: Singles,
    min_counts: Indices,
) -> None:
    """Lower `min_counts` to the counts in a batch's directions, the most outlying first."""
    n_directions, n_samples = sorted_projections.shape
    projections = np.empty((POINTS_PER_TILE, n_directions), np.float32)
    # A point's count before its last search, or 0 once its count is final.
    previous_counts = np.empty(POINTS_PER_TILE, np.intp)
    point = np.zeros(len(components), np.float32)
    keys = np.empty(n_directions, np.int32)
    pairs = np.empty((POINTS_PER_TILE * n_directions, 4), np.uintp)
    limits = np.empty((POINTS_PER_TILE * n_directions, 2))
    for start in range(0, len(points), POINTS_PER_TILE):
        tile_size = min(POINTS_PER_TILE, len(points) - start)
        for j in range(tile_size):
            previous_counts[j] = n_samples + 1
            if min_counts[start + j]:
                _project_point(single_points, start + j, components, point, projections, j)
        is_first_pass = True
        while True:
            n_pairs = 0
            for j in range(tile_size):
                count = min_counts[start + j]
                if count == 0 or previous_counts[j] == 0:
                    continue
                # Many points are outside the hull, so the first pass compares with the extremes.
                is_guess = is_first_pass and count == n_samples
                rank = 0 if is_guess else count - 1
                max_error = max_errors[start + j]
                max_key = _compute_keys(order_statistics, rank, projections, j, max_error, keys)
                if count == previous_counts[j] or max_error == np.inf:
                    # The largest margin is within round-off of 0, so count every one in doubt.
                    for k in range(n_directions):
                        pairs[n_pairs, 0] = start + j
                        pairs[n_pairs, 1] = k
                        n_pairs += (keys[k] >= 0) | (max_error == np.inf)
                    previous_counts[j] = 0
                elif max_key >= 0 or is_guess:
                    pairs[n_pairs, 0] = start + j
                    pairs[n_pairs, 1] = max_key & (MAX_BATCH_DIRECTIONS - 1)
                    n_pairs += 1
                    previous_counts[j] = count + is_guess
                else:
                    previous_counts[j] = 0
            if n_pairs == 0:
                break
            _project_pairs(unit_vectors, points, tolerances, pairs, n_pairs, limits)
            _count_pairs(sorted_projections, limits, pairs, n_pairs, min_counts)
            is_first_pass = False


@jit(fastmath={"contract"})
def _project_point(
    points: Singles, i: int, components: Singles, point: Singles, projections: Singles, j: int
) -> None:
    """Write the projections of `points[i]` to `projections[j]`. `point` is a padded buffer."""
    for axis in range(points.shape[1]):
        point[axis] = points[i, axis]
    for k in range(projections.shape[1]):
        projections[j, k] = 0
    for axis in range(0, len(point), AXES_PER_PASS):
        for k in range(projections.shape[1]):
            total = projections[j, k]
            for offset in range(AXES_PER_PASS):
                row = np.uintp(axis + offset)
                total += point[row] * components[row, k]
            projections[j, k] = total


@jit()
def _compute_keys(
    order_statistics: Singles, rank: int, projections: Singles, j: int, max_error: float, keys: Any
) -> int:
    """Fill `keys` with the margins beyond the order statistics of `rank`; return the largest.

    A key is an integer with the margin's sign and order, and the direction's index in its low bits.
    """
    mirrored_rank = len(order_statistics) - 1 - rank
    max_key = np.int32(-(2**31))
    for k in range(len(keys)):
        below = order_statistics[rank, k] - projections[j, k]
        above = projections[j, k] - order_statistics[mirrored_rank, k]
        bits = np.float32((below if below > above else above) + max_error).view(np.int32)
        # The bits of negative floats have the reverse order.
        ordered = np.int32(bits ^ 0x7FFFFFFF) if bits < 0 else bits
        keys[k] = np.int32(ordered & -MAX_BATCH_DIRECTIONS) | np.int32(k)
        max_key = max(max_key, keys[k])
    return max_key  # type: ignore[return-value]


@jit(fastmath={"contract"})
def _project_pairs(
    unit_vectors: Array, points: Array, tolerances: Array, pairs: Any, n_pairs: int, limits: Array
) -> None:
    """Fill `limits` with the interval of round-off about each (point, direction) projection."""
    for pair in range(n_pairs):
        i = pairs[pair, 0]
        projection = 0.0
        for axis in range(points.shape[1]):
            projection += unit_vectors[pairs[pair, 1], axis] * points[i, axis]
        limits[pair, 0] = projection - tolerances[i]
        limits[pair, 1] = projection + tolerances[i]


@jit()
def _count_pairs(
    sorted_projections: Array, limits: Array, pairs: Any, n_pairs: int, min_counts: Indices
) -> None:
    """Lower `min_counts` by branchless binary searches, which use the last columns of `pairs`."""
    n_samples = sorted_projections.shape[1]
    for pair in range(n_pairs):
        pairs[pair, 2] = 0
        pairs[pair, 3] = 0
    length = n_samples + 1
    while length > 1:
        half = np.uintp(length // 2)
        for pair in range(n_pairs):
            for side in range(2):
                index = pairs[pair, 2 + side] + half
                value = sorted_projections[pairs[pair, 1], index - np.uintp(1)]
                pairs[pair, 2 + side] += half * np.uintp(value < limits[pair, side])
        length -= length // 2
    for pair in range(n_pairs):
        count = min(n_samples - np.intp(pairs[pair, 2]), np.intp(pairs[pair, 3]))
        min_counts[pairs[pair, 0]] = min(min_counts[pairs[pair, 0]], count)
