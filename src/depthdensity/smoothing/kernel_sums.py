"""Weighted sums of product kernels over the data: the inner loops of every kernel estimate.

The data are stored transposed, shape (dim, n_samples), and processed in tiles that fit the L1
cache. A squared distance is expanded as |x|^2 - 2 x.y + |y|^2, which halves its operations, only if
x is near the center. Farther out that would suffer cancellation, so differences are used.
"""

from collections.abc import Callable
from functools import cached_property
from math import log
from typing import Any

import numpy as np

from depthdensity.core.jit import jit
from depthdensity.core.limits import check_operation_limit
from depthdensity.core.threads import map_blocks, map_rows
from depthdensity.core.validation import Array, Indices

TILE_SIZE = 512
BIN_COUNT = 64  # The bins per column of a tile's bitmap index.
PAIRS_PER_BLOCK = 2**22
MIN_POINTS_PER_BLOCK = 256  # Amortizes the cost of loading a tile.
UNDERFLOW_THRESHOLD = 1e-250  # A smaller sum is recomputed by log-sum-exp.
EXCLUDED_SQUARED_DISTANCE = 1e300  # Assigned to a row that is left out.
# Scaled coordinates are clipped to this, so that no squared distance overflows.
MAX_ABS_COORDINATE = 1e145
# A point whose nearest row is beyond this squared distance has a log sum of -inf.
MAX_SQUARED_DISTANCE = 1e120
# Up to this |x|^2, the expansion's round-off is below 1e-12, and 2^(|x|^2) is finite.
MAX_EXPANDED_SQUARED_NORM = 800.0
# The time per compact kernel in a scalar loop, over that in a vectorized loop.
VECTORIZATION_SPEEDUP = 6
# These let LLVM vectorize sums and fuse multiply-adds. Infinities keep their meaning.
VECTORIZATION_FLAGS = {"reassoc", "contract", "nsz", "nnan"}
LN2 = log(2)
# exp(-u^2 / 2) = 2^-((GAUSSIAN_SCALE u)^2)
GAUSSIAN_SCALE = (2 * LN2) ** -0.5
# A polynomial approximation of 2^f on [-1/2, 1/2], with a relative error of 1.1e-12.
EXP2_COEFFICIENTS: tuple[Any, ...] = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 8, domain=[-0.5, 0.5])
    .convert(kind=np.polynomial.Polynomial, domain=[-1, 1])
    .coef
)
# Adding this to a float rounds it to an integer k. Its low bits are the exponent field of 2^k.
ROUNDING_OFFSET = 1.5 * 2**52 + 1023


class KernelSums:
    """The function log sum_i w_i k((x - x_i) / h), for a product kernel k with k(0) = 1.

    Parameters
    ----------
    data : ndarray of shape (n_samples, dim)
        The kernel centers x_i.
    weights : ndarray of shape (n_samples,)
        The weights w_i.
    bandwidths : ndarray of shape (dim,)
        The bandwidths h.
    power : int, default=0
        0 for the Gaussian kernel, and otherwise p in (1 - u^2)^p.
    groups : ndarray of shape (n_samples,) or None, default=None
        If given, a sum that leaves out a row leaves out all rows with its label.
    """

    def __init__(
        self,
        data: Array,
        weights: Array,
        bandwidths: Array,
        power: int = 0,
        groups: Indices | None = None,
    ) -> None:
        # Sorted by the first column, so that a compact kernel can skip whole tiles.
        self.order = np.argsort(data[:, 0], kind="stable")
        self.center = np.partition(data, len(data) // 2, axis=0)[len(data) // 2].copy()
        if groups is not None:  # A group must be a range of the sorted rows.
            self.order = self.order[np.argsort(groups[self.order], kind="stable")]
        self.sorted_groups = np.arange(len(data)) if groups is None else groups[self.order]
        self.scale_factors = (1.0 if power else GAUSSIAN_SCALE) / bandwidths
        self.columns = np.ascontiguousarray(self._scale_points(data[self.order]).T)
        self.weights = weights[self.order]
        self.power = power

    def __call__(self, points: Array) -> Array:
        """Return the log sums at `points`, shape (n_points,)."""
        return self._compute_log_sums(
            self._scale_points(points), np.zeros((len(points), 2), np.intp)
        )

    def compute_leave_one_out(self, indices: Indices, points: Array | None = None) -> Array:
        """Compute log sums that each omit the term of one row.

        Parameters
        ----------
        indices : ndarray of shape (n_points,)
            The row of the data that each sum omits.
        points : ndarray of shape (n_points, dim), optional
            The evaluation points. The default is the omitted rows.

        Returns
        -------
        ndarray of shape (n_points,)
            The log sums.
        """
        rows, excluded = self._get_scaled_rows(indices)
        scaled_points = rows if points is None else self._scale_points(points)
        return self._compute_log_sums(scaled_points, excluded)

    def compute_gaussian_moments(self, indices: Indices) -> tuple[Array, Array]:
        """Compute the Gaussian leave-one-out log sums and their gradients.

        Parameters
        ----------
        indices : ndarray of shape (n_points,)
            The rows of the data that are left out in turn.

        Returns
        -------
        log_sums : ndarray of shape (n_points,)
            The log sums at those rows.
        gradients : ndarray of shape (n_points, dim)
            Their derivatives in the log bandwidths: the means of ((x - x_i) / h)^2, weighted by
            the terms of the sum.
        """
        points, excluded = self._get_scaled_rows(indices)
        moments = self._map_point_blocks(
            lambda block: _compute_gaussian_moments(
                points[block], excluded[block], self.columns, self.weights
            ),
            len(indices),
        )
        return moments[:, 0], moments[:, 1 : 1 + len(self.scale_factors)]

    def make_smoothing_path(self, points: Array) -> Callable[[Array], Array]:
        """Prepare to evaluate the log sums for many common multipliers of the bandwidths.

        Parameters
        ----------
        points : ndarray of shape (n_points, dim)
            The evaluation points.

        Returns
        -------
        callable
            Maps multipliers, shape (n_multipliers,), to log sums, (n_multipliers, n_points).
        """
        points = self._scale_points(points)
        excluded = np.zeros((len(points), 2), np.intp)
        if self.power:
            return lambda multipliers: np.array(
                [
                    self._compute_compact_log_sums(points / c, excluded, self.columns / c)
                    for c in multipliers
                ]
            )
        cached_distances = None
        if len(points) * len(self.weights) <= PAIRS_PER_BLOCK:
            cached_distances = _compute_squared_distances(points, excluded, self.columns)

        def compute_log_sums(multipliers: Array) -> Array:
            rates = multipliers**-2.0
            if cached_distances is not None:
                return _compute_log_sum_exp2(cached_distances, self.weights, rates).T
            return self._compute_stable_log_sums(points, excluded, rates).T

        return compute_log_sums

    @cached_property
    def _log2_weights(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.maximum(np.log2(self.weights), -EXCLUDED_SQUARED_DISTANCE)

    def _scale_points(self, points: Array) -> Array:
        """Center and scale, and pad to an even column count: the loops take two at a time."""
        dim = len(self.scale_factors)
        scaled = np.zeros((len(points), dim + dim % 2))
        with np.errstate(over="ignore"):
            scaled[:, :dim] = (points - self.center) * self.scale_factors
        # fmin also replaces the NaN that results when a caller's whitening overflows.
        np.fmin(scaled, MAX_ABS_COORDINATE, out=scaled)
        return np.maximum(scaled, -MAX_ABS_COORDINATE, out=scaled)

    def _get_scaled_rows(self, indices: Indices) -> tuple[Array, Indices]:
        """Return the scaled rows `indices` of the data, and the sorted range of their groups."""
        sorted_indices = np.argsort(self.order)[indices]
        labels = self.sorted_groups[sorted_indices]
        ranges = np.searchsorted(self.sorted_groups, labels[:, None] + np.arange(2))
        return np.ascontiguousarray(self.columns[:, sorted_indices].T), ranges

    def _map_point_blocks(self, function: Callable[[slice], Array], n_points: int) -> Array:
        block_size = max(MIN_POINTS_PER_BLOCK, PAIRS_PER_BLOCK // len(self.weights))
        return np.concatenate(map_blocks(function, n_points, block_size))

    def _compute_log_sums(self, points: Array, excluded: Indices) -> Array:
        """Return the log sums. Point i omits the sorted rows in `range(*excluded[i])`."""
        task = f"a kernel sum over {len(self.weights)} rows at {len(points)} points"
        check_operation_limit(
            len(points) * len(self.weights), task, "use fewer rows, or Mahalanobis depth"
        )
        if self.power:
            return self._compute_compact_log_sums(points, excluded, self.columns)
        log_sums = self._map_point_blocks(
            lambda block: _compute_gaussian_log_sums(
                points[block], excluded[block], self.columns, self._log2_weights
            ),
            len(points),
        )
        underflowed = np.flatnonzero(log_sums == -np.inf)
        if underflowed.size:
            log_sums[underflowed] = self._compute_stable_log_sums(
                points[underflowed], excluded[underflowed], np.ones(1)
            )[:, 0]
        return log_sums

    def _compute_stable_log_sums(self, points: Array, excluded: Indices, rates: Array) -> Array:
        """Return Gaussian log sums that do not underflow, shape (n_points, n_rates)."""

        def compute_block(indices: Indices) -> Array:
            distances = _compute_squared_distances(points[indices], excluded[indices], self.columns)
            return _compute_log_sum_exp2(distances, self.weights, rates)

        block_size = max(1, PAIRS_PER_BLOCK // 16 // len(self.weights))
        return map_rows(compute_block, np.arange(len(points)), block_size)

    def _compute_compact_log_sums(self, points: Array, excluded: Indices, columns: Array) -> Array:
        sums = self._map_point_blocks(
            lambda block: _sum_compact_kernels(
                points[block], excluded[block], columns, self.weights, self.power
            ),
            len(points),
        )
        with np.errstate(divide="ignore"):
            return np.log(sums)


@jit(fastmath={"contract", "nnan", "nsz"})
def _compute_negative_exp2(x: float) -> float:
    """Return 2^-x for x > -1023, in a form that vectorizes. The floor 2^-980 avoids subnormals."""
    x = min(x, 980.0)
    rounded = ROUNDING_OFFSET - x
    f = (ROUNDING_OFFSET - rounded) - x
    c = EXP2_COEFFICIENTS
    high_order = (((c[8] * f + c[7]) * f + c[6]) * f + c[5]) * f + c[4]
    polynomial = (((high_order * f + c[3]) * f + c[2]) * f + c[1]) * f + c[0]
    return polynomial * np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)


@jit(fastmath=VECTORIZATION_FLAGS, inline="always")
def _fill_squared_distances(
    points: Array, i: int, excluded: Indices, start: int, columns: Array, out: Array
) -> None:
    """Write the squared distances from point `i` to `columns`, the rows from index `start` on."""
    p = points[i, 0]
    q = points[i, 1]
    for j in range(len(out)):
        out[j] = (p - columns[0, j]) ** 2 + (q - columns[1, j]) ** 2
    for k in range(2, len(columns) - 2, 4):
        p = points[i, k]
        q = points[i, k + 1]
        r = points[i, k + 2]
        s = points[i, k + 3]
        for j in range(len(out)):
            partial_sum = (p - columns[k, j]) ** 2 + (q - columns[k + 1, j]) ** 2
            out[j] += partial_sum + (r - columns[k + 2, j]) ** 2 + (s - columns[k + 3, j]) ** 2
    if len(columns) % 4 == 0:
        p = points[i, -2]
        q = points[i, -1]
        for j in range(len(out)):
            out[j] += (p - columns[-2, j]) ** 2 + (q - columns[-1, j]) ** 2
    _fill_excluded(excluded, i, start, out, EXCLUDED_SQUARED_DISTANCE)


@jit(inline="always")
def _fill_excluded(excluded: Indices, i: int, start: int, out: Array, value: float) -> None:
    """Write `value` for each row that point `i` omits. `out` begins at row `start`."""
    for j in range(max(excluded[i, 0] - start, 0), min(excluded[i, 1] - start, len(out))):
        out[j] = value


@jit(fastmath={"contract"}, inline="always")
def _fill_affine_pair(
    slopes: Array, pair: tuple[int, int], intercepts: Array, columns: Array, out: Array
) -> None:
    """Write `intercepts + slopes[pair] @ columns`. The pair shares each load from `columns`."""
    u, v = pair
    p = (slopes[u, 0], slopes[u, 1])
    q = (slopes[v, 0], slopes[v, 1])
    for j in range(len(intercepts)):
        x = (columns[0, j], columns[1, j])
        intercept = intercepts[j]
        out[0, j] = _add_products(intercept, p, x)
        out[1, j] = _add_products(intercept, q, x)
    for k in range(2, len(columns) - 2, 4):
        p = (slopes[u, k], slopes[u, k + 1])
        q = (slopes[v, k], slopes[v, k + 1])
        r = (slopes[u, k + 2], slopes[u, k + 3])
        s = (slopes[v, k + 2], slopes[v, k + 3])
        for j in range(len(intercepts)):
            x = (columns[k, j], columns[k + 1, j])
            y = (columns[k + 2, j], columns[k + 3, j])
            out[0, j] = _add_products(_add_products(out[0, j], p, x), r, y)
            out[1, j] = _add_products(_add_products(out[1, j], q, x), s, y)
    if len(columns) % 4 == 0:
        p = (slopes[u, -2], slopes[u, -1])
        q = (slopes[v, -2], slopes[v, -1])
        for j in range(len(intercepts)):
            x = (columns[-2, j], columns[-1, j])
            out[0, j] = _add_products(out[0, j], p, x)
            out[1, j] = _add_products(out[1, j], q, x)


@jit(fastmath={"contract"})
def _add_products(total: float, left: tuple[float, float], right: tuple[float, float]) -> float:
    return total + left[0] * right[0] + left[1] * right[1]


@jit(fastmath=VECTORIZATION_FLAGS)
def _compute_gaussian_log_sums(
    points: Array, excluded: Indices, columns: Array, log2_weights: Array
) -> Array:
    """Return the log sums, or -inf for a sum that is below `UNDERFLOW_THRESHOLD`."""
    squared_norms = (points * points).sum(axis=1)
    is_expanded = squared_norms <= MAX_EXPANDED_SQUARED_NORM
    slopes = -2 * points
    max_log2_weight = log2_weights.max()
    sums = np.zeros(len(points))
    for start in range(0, len(log2_weights), TILE_SIZE):
        tile = columns[:, start : start + TILE_SIZE].copy()
        tile_log2_weights = log2_weights[start : start + TILE_SIZE] - max_log2_weight
        intercepts = -tile_log2_weights
        for k in range(len(tile)):
            for j in range(len(intercepts)):
                intercepts[j] += tile[k, j] ** 2
        pair_exponents = np.empty((2, len(intercepts)))
        for i in range(len(points)):
            partner = min(i + 1, len(points) - 1)
            if i % 2 == 0 and (is_expanded[i] or is_expanded[partner]):
                _fill_affine_pair(slopes, (i, partner), intercepts, tile, pair_exponents)
            exponents = pair_exponents[i % 2]
            if is_expanded[i]:
                _fill_excluded(excluded, i, start, exponents, EXCLUDED_SQUARED_DISTANCE)
            else:
                _fill_squared_distances(points, i, excluded, start, tile, exponents)
                for j in range(len(exponents)):
                    exponents[j] -= tile_log2_weights[j]
            total = 0.0
            for j in range(len(exponents)):
                total += _compute_negative_exp2(exponents[j])
            sums[i] += total
    log_sums = np.empty(len(points))
    for i in range(len(points)):
        log2_factor = max_log2_weight - (squared_norms[i] if is_expanded[i] else 0.0)
        is_accurate = sums[i] > UNDERFLOW_THRESHOLD
        log_sums[i] = np.log(sums[i]) + log2_factor * LN2 if is_accurate else -np.inf
    return log_sums


@jit(fastmath=VECTORIZATION_FLAGS)
def _compute_squared_distances(points: Array, excluded: Indices, columns: Array) -> Array:
    squared_distances = np.empty((len(points), columns.shape[1]))
    for i in range(len(points)):
        _fill_squared_distances(points, i, excluded, 0, columns, squared_distances[i])
    return squared_distances


@jit(inline="always")
def _find_minimum(values: Array) -> float:
    # Non-negative floats have the order of their bit patterns, and an integer minimum vectorizes.
    bits = values.view(np.int64)
    minimum = bits[0]
    for j in range(len(bits)):
        minimum = min(minimum, bits[j])
    return np.int64(minimum).view(np.float64)


@jit(fastmath=VECTORIZATION_FLAGS)
def _compute_log_sum_exp2(squared_distances: Array, weights: Array, rates: Array) -> Array:
    """Return log sum_j w_j 2^(-rate squared_distance_j), shape (n_points, n_rates)."""
    log_sums = np.empty((len(squared_distances), len(rates)))
    for i in range(len(squared_distances)):
        row = squared_distances[i]
        minimum = min(_find_minimum(row), EXCLUDED_SQUARED_DISTANCE)
        for k in range(len(rates)):
            rate = rates[k]
            total = 0.0
            for j in range(len(row)):
                total += weights[j] * _compute_negative_exp2((row[j] - minimum) * rate)
            is_out_of_range = minimum * rate > MAX_SQUARED_DISTANCE
            log_sums[i, k] = -np.inf if is_out_of_range else np.log(total) - minimum * rate * LN2
    return log_sums


@jit(fastmath=VECTORIZATION_FLAGS)
def _compute_gaussian_moments(
    points: Array, excluded: Indices, columns: Array, weights: Array
) -> Array:
    """Return, per point, the log sum and then each column's mean of u^2 weighted by the terms."""
    moments = np.empty((len(points), 1 + len(columns)))
    terms = np.empty(len(weights))
    for i in range(len(points)):
        _fill_squared_distances(points, i, excluded, 0, columns, terms)
        minimum = _find_minimum(terms)
        total = 0.0
        for j in range(len(terms)):
            term = weights[j] * _compute_negative_exp2(terms[j] - minimum)
            terms[j] = term
            total += term
        moments[i, 0] = np.log(total) - minimum * LN2
        for k in range(len(columns)):
            column = columns[k]
            p = points[i, k]
            sum_of_squares = 0.0
            for j in range(len(terms)):
                sum_of_squares += terms[j] * (p - column[j]) ** 2
            moments[i, 1 + k] = 2 * LN2 * sum_of_squares / total
    return moments


@jit(inline="always")
def _find_bin(value: float, lower: float, bins_per_unit: float) -> int:
    """Return the index of the bin of `value`, which never decreases as `value` increases."""
    return int(min(max((value - lower) * bins_per_unit, 0.0), BIN_COUNT - 1.0))


@jit(inline="always")
def _count_bits(word: Any) -> Any:
    """Return the population count of a uint64. LLVM compiles this idiom to one instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


@jit()
def _build_bitmap_index(tile: Array) -> tuple[Any, Array, Array]:
    """Return range-encoded bitmaps, and each column's lower bound and bins per unit.

    Bit j of `bitmaps[k, b]` is set if the bin of `tile[k, j]` is below b.
    """
    bitmaps = np.zeros((len(tile), BIN_COUNT + 1, TILE_SIZE // 64), np.uint64)
    lower = np.empty(len(tile))
    bins_per_unit = np.empty(len(tile))
    for k in range(len(tile)):
        lower[k] = tile[k].min()
        bins_per_unit[k] = BIN_COUNT / (tile[k].max() - lower[k] + 1)
        lower[k] -= 0.5
        for j in range(tile.shape[1]):
            b = _find_bin(tile[k, j], lower[k], bins_per_unit[k])
            bitmaps[k, b + 1, j // 64] |= np.uint64(1) << np.uint64(j % 64)
        for b in range(BIN_COUNT):
            for w in range(TILE_SIZE // 64):
                bitmaps[k, b + 1, w] |= bitmaps[k, b, w]
    return bitmaps, lower, bins_per_unit


@jit(fastmath=VECTORIZATION_FLAGS)
def _sum_compact_kernels(
    points: Array, excluded: Indices, columns: Array, weights: Array, power: int
) -> Array:
    """Return the sums. A bitmap index finds the rows whose support may contain each point."""
    sums = np.zeros(len(points))
    candidates = np.empty(TILE_SIZE // 64, np.uint64)
    for start in range(0, len(weights), TILE_SIZE):
        tile = columns[:, start : start + TILE_SIZE].copy()
        tile_weights = weights[start : start + TILE_SIZE]
        bitmaps, lower, bins_per_unit = _build_bitmap_index(tile)
        first_min = tile[0].min()
        first_max = tile[0].max()
        terms = np.empty(len(tile_weights))
        for i in range(len(points)):
            if not first_min - 1 <= points[i, 0] <= first_max + 1:
                continue
            for w in range(TILE_SIZE // 64):
                candidates[w] = ~np.uint64(0)
            for k in range(len(tile)):
                first = np.uint64(_find_bin(points[i, k] - 1, lower[k], bins_per_unit[k]))
                last = np.uint64(_find_bin(points[i, k] + 1, lower[k], bins_per_unit[k]) + 1)
                for w in range(TILE_SIZE // 64):
                    candidates[w] &= bitmaps[k, last, w] ^ bitmaps[k, first, w]
            candidate_count = 0
            for w in range(TILE_SIZE // 64):
                candidate_count += _count_bits(candidates[w])
            total = 0.0
            if candidate_count * VECTORIZATION_SPEEDUP < len(terms):
                for w in range(TILE_SIZE // 64):
                    word = candidates[w]
                    while word:
                        j = 64 * w + _count_bits(~word & (word - np.uint64(1)))
                        word &= word - np.uint64(1)
                        t = 0.0 if excluded[i, 0] <= start + j < excluded[i, 1] else 1.0
                        for k in range(0, len(tile), 2):
                            t *= _multiply_parabolas(
                                points[i, k] - tile[k, j], points[i, k + 1] - tile[k + 1, j]
                            )
                        total += tile_weights[j] * _raise_to_power(t, power)
            else:
                p = points[i, 0]
                q = points[i, 1]
                for j in range(len(terms)):
                    terms[j] = _multiply_parabolas(p - tile[0, j], q - tile[1, j])
                for k in range(2, len(tile), 2):
                    p = points[i, k]
                    q = points[i, k + 1]
                    for j in range(len(terms)):
                        terms[j] *= _multiply_parabolas(p - tile[k, j], q - tile[k + 1, j])
                _fill_excluded(excluded, i, start, terms, 0.0)
                for j in range(len(terms)):
                    total += tile_weights[j] * _raise_to_power(terms[j], power)
            sums[i] += total
    return sums


@jit(fastmath=VECTORIZATION_FLAGS)
def _multiply_parabolas(u: float, v: float) -> float:
    return max(1 - u * u, 0.0) * max(1 - v * v, 0.0)


@jit(fastmath=VECTORIZATION_FLAGS)
def _raise_to_power(t: float, power: int) -> float:
    """Return t^power for a `power` of 1, 2 or 3."""
    return t * (t if power > 1 else 1.0) * (t if power > 2 else 1.0)
