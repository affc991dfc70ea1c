"""Condition the components of a t mixture on rows with exact, censored and missing values.

A row's exact values are conditioned on first, which is exact. Each interval is then an update of
assumed-density filtering (Mendell and Elston, 1974): the row's probability is multiplied by that of
the interval, and the other columns' moments are updated as if they stayed t-distributed. Every step
is a proper conditional distribution, so the result is deterministic and has total mass 1.
"""

from math import pi
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtri

from depthdensity.core.jit import jit
from depthdensity.core.simd import (
    LANE_COUNT,
    Vector,
    broadcast,
    load,
    maximum,
    minimum,
    select_if_less,
    sqrt,
    store,
)
from depthdensity.core.threads import map_blocks
from depthdensity.core.validation import Array, Indices
from depthdensity.core.vector_math import approximate_exp, approximate_log
from depthdensity.densities.mixture import normalize_log_terms, resample_systematically

# The compiled loops vectorize over this many components, whose work arrays then fit in the cache.
COMPONENTS_PER_TILE = 9 * LANE_COUNT
VALUES_PER_BLOCK = 2**17
MAX_STANDARDIZED_VALUE = 1e100  # Its square is finite.
# A conditional variance below this fraction of the column's variance is round-off error.
MIN_RELATIVE_VARIANCE = 1e-14
NORMAL_PEAK = (2 * pi) ** -0.5
GOLDEN_RATIO = (1 + 5**0.5) / 2


class FilterResults(NamedTuple):
    """What each row implies under each component. Arrays have shape (n_points, n_components).

    Attributes
    ----------
    log_terms : ndarray
        The log of the weight times the density.
    df, squared_radii : ndarray
        The conditional degrees of freedom, and the row's squared Mahalanobis distance. An interval
        adds less to both than an exact value does.
    centers, scales : ndarray
        The conditional distribution of the predicted column, if there is one.
    """

    log_terms: Array
    df: Array
    squared_radii: Array
    centers: Array = np.empty(0)
    scales: Array = np.empty(0)


class CensoredFilter:
    """A t mixture, arranged for conditioning on censored rows.

    The methods' arguments `lower` and `upper` have shape (n_points, dim). They are equal where a
    value is exact, and are -inf and inf where it is missing.

    Parameters
    ----------
    weights : ndarray of shape (n_components,)
    centers : ndarray of shape (n_components, dim)
    scatters : ndarray of shape (n_components, dim, dim)
    df : ndarray of shape (n_components,)
    """

    def __init__(self, weights: Array, centers: Array, scatters: Array, df: Array) -> None:
        self.component_count = len(weights)
        # The last component is repeated, to fill the last vector.
        padded = np.minimum(np.arange(len(weights) + -len(weights) % LANE_COUNT), len(weights) - 1)
        # The weighted normalizing constants, for each number of exact values.
        distinct_df, labels = np.unique(df, return_inverse=True)
        counts = np.arange(centers.shape[1] + 1)[:, None]
        log_constants = gammaln((distinct_df + counts) / 2) - gammaln(distinct_df / 2)
        log_constants -= counts / 2 * np.log(pi * distinct_df)
        log_constants = log_constants[:, labels] + np.log(weights)
        parts = (log_constants, centers.T, scatters.transpose(1, 2, 0), df.astype(float))
        self._mixture = tuple(np.ascontiguousarray(part.take(padded, axis=-1)) for part in parts)

    def filter_rows(self, lower: Array, upper: Array, column: int = -1) -> FilterResults:
        """Condition each component on each row, and optionally predict a missing `column`."""
        return FilterResults(*self._compute_fields(lower, upper, column, 3 if column < 0 else 5))

    def _compute_fields(self, lower: Array, upper: Array, column: int, field_count: int) -> Array:
        results = np.empty((field_count, len(lower), len(self._mixture[-1])))
        limits = np.array([lower, upper], order="C")
        # Consecutive rows with the same exact columns share a factorization.
        row_order = np.argsort((lower == upper) @ np.sqrt(pi + np.arange(lower.shape[1])))
        _filter_rows(self._mixture, limits, row_order, int(column), results)
        return results[:, :, : self.component_count]

    def compute_log_density(self, lower: Array, upper: Array) -> Array:
        """Return the log density of each row, integrated over its intervals, shape (n_points,)."""

        def evaluate_block(block: slice) -> Array:
            (log_terms,) = self._compute_fields(lower[block], upper[block], -1, field_count=1)
            return normalize_log_terms(log_terms)[1]

        block_size = max(1, VALUES_PER_BLOCK // self.component_count)
        return np.concatenate(map_blocks(evaluate_block, len(lower), block_size))

    def predict_column(
        self, lower: Array, upper: Array, column: int, count: int
    ) -> tuple[Array, Array]:
        """Return the results of `Density._predict_column`. `count` must be a power of 2."""
        # A lattice rule, which pairs equally spaced components with equally spaced quantiles.
        ranks = np.arange(count) * (round(count / GOLDEN_RATIO) | 1) % count
        z = ndtri((ranks + 0.5) / count)

        def evaluate_block(block: slice) -> tuple[Array, Array]:
            results = self.filter_rows(lower[block], upper[block], column)
            weights, log_density = normalize_log_terms(results.log_terms)
            labels, _ = resample_systematically(weights, count)
            _, df, _, centers, scales = (np.take_along_axis(part, labels, 1) for part in results)
            # The inverse of the normal deviate in `_truncate_t`.
            t = np.sign(z) * np.sqrt(df * np.expm1((z * (8 * df + 3) / (8 * df + 1)) ** 2 / df))
            return np.sort(centers + scales * t), log_density

        block_size = max(1, VALUES_PER_BLOCK // max(self.component_count, count))
        values, log_densities = zip(
            *map_blocks(evaluate_block, len(lower), block_size), strict=True
        )
        return np.concatenate(values), np.concatenate(log_densities)


@jit()
def _compute_scaled_tail(z: Vector) -> Vector:
    """Return exp(z^2 / 2) times the normal probability above `z` >= 0 (Hart et al., 1968)."""
    numerator = 0.700383064443688 + z * 0.0352624965998911
    numerator = 112.079291497871 + z * (33.912866078383 + z * (6.37396220353165 + z * numerator))
    numerator = 220.206867912376 + z * (221.213596169931 + z * numerator)
    denominator = 16.064177579207 + z * (1.75566716318264 + z * 0.0883883476483184)
    denominator = 637.333633378831 + z * (
        296.564248779674 + z * (86.7807322029461 + z * denominator)
    )
    return numerator / (440.413735824752 + z * (793.826512519948 + z * denominator))


@jit()
def _truncate_t(
    limits: Array, df: Array, size: int, is_bounded: bool, work: Array, out: Array
) -> None:
    """Store in `out` each interval's log probability, and approximate mean and variance, for a t.

    `limits` has shape (2, width). Unless `is_bounded`, the limit that is farther from 0 is treated
    as infinite. Each stage is a separate loop: the processor overlaps the iterations of a short
    loop, whereas one long dependency chain is three times slower.
    """
    # Side 0 is the limit nearer to 0, and side 1 the other, reflected to be positive.
    side_count = 2 if is_bounded else 1
    for k in range(0, size, LANE_COUNT):
        low = load(limits, (0, k))
        high = load(limits, (1, k))
        store(out, (1, k), select_if_less(low + high, 0, -1, 1))
        store(limits, (0, k), maximum(low, -high))
        store(limits, (1, k), maximum(-low, high))
    for side in range(side_count):
        for k in range(0, size, LANE_COUNT):
            t = load(limits, (side, k))
            store(work, (0, side, k), approximate_log(1 + t * t / load(df, (k,))))
        for k in range(0, size, LANE_COUNT):  # The normal deviate, to 0.002 (Wallace, 1959).
            nu = load(df, (k,))
            z = (8 * nu + 1) / (8 * nu + 3) * sqrt(nu * load(work, (0, side, k)))
            store(work, (0, side, k), select_if_less(load(limits, (side, k)), 0, -z, z))
        # The densities and the tails are multiplied by exp(shift), so that they cannot underflow.
        for k in range(0, size, LANE_COUNT):
            z = load(work, (0, side, k))
            z_max = maximum(load(work, (0, 0, k)), 0)
            store(work, (1, side, k), approximate_exp((z_max - z) * (z_max + z) * 0.5))
        for k in range(0, size, LANE_COUNT):
            z = load(work, (0, side, k))
            tail = load(work, (1, side, k)) * _compute_scaled_tail(maximum(z, -z))
            store(work, (2, side, k), select_if_less(z, 0, 1 - tail, tail))
    for k in range(0, size, LANE_COUNT):
        near = load(limits, (0, k))
        z_near = load(work, (0, 0, k))
        first_moment = load(work, (1, 0, k))
        second_moment = z_near * first_moment
        mass = load(work, (2, 0, k))
        max_variance = broadcast(1.0)
        # The bounds on the mass, the mean and the variance hold exactly, and repair cancellation.
        if is_bounded:
            z_far = load(work, (0, 1, k))
            far_density = load(work, (1, 1, k))
            length = z_far - z_near
            mass = maximum(mass - load(work, (2, 1, k)), NORMAL_PEAK * far_density * length)
            first_moment -= far_density
            second_moment -= z_far * far_density
            max_variance = minimum(length * length * (1 / 12), 1)
        mass = maximum(mass, 1e-100)
        normalizer = NORMAL_PEAK / mass
        z_mean = first_moment * normalizer
        variance = 1 + second_moment * normalizer - z_mean * z_mean
        mean = maximum(z_mean * select_if_less(1, z_near, near / maximum(z_near, 1), 1), near)
        store(out, (0, k), mass)
        store(out, (1, k), load(out, (1, k)) * minimum(mean, load(limits, (1, k))))
        store(out, (2, k), maximum(minimum(variance, max_variance), 0))
    for k in range(0, size, LANE_COUNT):
        z_max = maximum(load(work, (0, 0, k)), 0)
        store(out, (0, k), approximate_log(load(out, (0, k))) - z_max * z_max * 0.5)


@jit()
def _order_columns(limits: Array, row: int, column: int, order: Indices) -> tuple[int, int, bool]:
    """Store in `order` a row's exact columns, then its censored ones, then `column`.

    Return the numbers of exact and of observed columns, and whether `order` changed.
    """
    count = 0
    exact_count = 0
    is_changed = False
    for is_exact_pass in (True, False):
        exact_count = count
        for j in range(limits.shape[2]):
            lower = limits[0, row, j]
            upper = limits[1, row, j]
            if (lower == upper) == is_exact_pass and (lower > -np.inf or upper < np.inf):
                is_changed |= order[count] != j
                order[count] = j
                count += 1
    order[count] = column
    return exact_count, count, is_changed


@jit()
def _factorize_exact_columns(
    scatters: Array,
    start: int,
    size: int,
    order: Indices,
    exact_count: int,
    step_count: int,
    factors: Array,
    gains: Array,
    log_determinants: Array,
) -> None:
    """Eliminate the first `exact_count` steps of an LDL factorization, for one tile of components.

    For steps a >= j, `factors[a, j]` gets their covariance given the exact steps before j.
    `gains[j]` gets the reciprocal of an exact step's variance.
    """
    for k in range(0, size, LANE_COUNT):
        log_determinant = broadcast(0.0)
        for j in range(step_count):
            count = min(j, exact_count)
            for i in range(count):  # The unused upper triangle holds the regression coefficients.
                store(factors, (i, j, k), load(factors, (j, i, k)) * load(gains, (i, k)))
            for a in range(j, step_count):
                covariance = load(scatters, (order[a], order[j], start + k))
                for i in range(count):
                    covariance -= load(factors, (a, i, k)) * load(factors, (i, j, k))
                store(factors, (a, j, k), covariance)
            if j < exact_count:
                marginal_variance = load(scatters, (order[j], order[j], start + k))
                variance = maximum(
                    load(factors, (j, j, k)), MIN_RELATIVE_VARIANCE * marginal_variance
                )
                store(gains, (j, k), 1 / variance)
                log_determinant += approximate_log(variance)
        store(log_determinants, (k,), log_determinant)


@jit()
def _filter_rows(
    mixture: tuple[Array, ...], limits: Array, row_order: Indices, column: int, results: Array
) -> None:
    """Fill `results`, the leading fields of `FilterResults`, by an LDL factorization."""
    log_constants, centers, scatters, all_df = mixture
    dim, component_count = centers.shape
    width = min(COMPONENTS_PER_TILE, component_count)
    order = np.zeros(dim + 1, np.intp)
    # covariances[a, j] is that of steps a >= j, given the steps before j. An observation at step j
    # subtracts gains[j] * covariances[a, j] * covariances[b, j] from later ones, and adds
    # innovations[j] * covariances[a, j] to later means. `factors` is given only the exact steps.
    covariances = np.empty((dim, dim, width))
    factors = np.empty((dim, dim, width))
    gains = np.empty((dim, width))
    innovations = np.empty((dim, width))
    log_determinants = np.empty(width)
    fields = np.empty((5, width))
    log_terms, df, squared_radii, means, scales = (
        fields[0],
        fields[1],
        fields[2],
        fields[3],
        fields[4],
    )
    t_limits = np.empty((2, width))
    work = np.empty((3, 2, width))
    moments = np.empty((3, width))

    for start in range(0, component_count, width):
        size = min(width, component_count - start)
        previous_counts = (-1, -1)
        for row in row_order:
            exact_count, observed_count, is_changed = _order_columns(limits, row, column, order)
            step_count = observed_count + (column >= 0)
            if is_changed or (exact_count, observed_count) != previous_counts:
                previous_counts = (exact_count, observed_count)
                _factorize_exact_columns(
                    scatters,
                    start,
                    size,
                    order,
                    exact_count,
                    step_count,
                    factors,
                    gains,
                    log_determinants,
                )

            for k in range(0, size, LANE_COUNT):
                store(squared_radii, (k,), broadcast(0.0))
            for j in range(exact_count):
                index = order[j]
                value = _clip_value(limits[0, row, index])
                for k in range(0, size, LANE_COUNT):
                    residual = value - load(centers, (index, start + k))
                    for i in range(j):
                        residual -= load(factors, (j, i, k)) * load(innovations, (i, k))
                    innovation = residual * load(gains, (j, k))
                    store(innovations, (j, k), innovation)
                    store(squared_radii, (k,), load(squared_radii, (k,)) + residual * innovation)
            for k in range(0, size, LANE_COUNT):
                prior_df = load(all_df, (start + k,))
                log_base = approximate_log(1 + load(squared_radii, (k,)) / prior_df)
                deviance = (prior_df + exact_count) * log_base + load(log_determinants, (k,))
                store(
                    log_terms, (k,), load(log_constants, (exact_count, start + k)) - 0.5 * deviance
                )
                store(df, (k,), prior_df + exact_count)

            for j in range(exact_count, step_count):
                index = order[j]
                lower = _clip_value(limits[0, row, index])
                upper = _clip_value(limits[1, row, index])
                for k in range(0, size, LANE_COUNT):
                    mean = load(centers, (index, start + k))
                    variance = load(factors, (j, j, k))
                    for i in range(exact_count):
                        mean += load(factors, (j, i, k)) * load(innovations, (i, k))
                    for i in range(exact_count, j):
                        covariance = load(covariances, (j, i, k))
                        coefficient = covariance * load(gains, (i, k))
                        mean += covariance * load(innovations, (i, k))
                        variance -= covariance * coefficient
                        store(covariances, (i, j, k), coefficient)
                    for a in range(j + 1, step_count):
                        covariance = load(factors, (a, j, k))
                        for i in range(exact_count, j):
                            covariance -= load(covariances, (a, i, k)) * load(
                                covariances, (i, j, k)
                            )
                        store(covariances, (a, j, k), covariance)
                    min_variance = MIN_RELATIVE_VARIANCE * load(scatters, (index, index, start + k))
                    store(gains, (j, k), 1 / maximum(variance, min_variance))
                    store(means, (k,), mean)
                for k in range(0, size, LANE_COUNT):
                    total = load(all_df, (start + k,)) + load(squared_radii, (k,))
                    rate = sqrt(load(gains, (j, k)) * load(df, (k,)) / total)
                    store(scales, (k,), 1 / rate)
                    store(t_limits, (0, k), (lower - load(means, (k,))) * rate)
                    store(t_limits, (1, k), (upper - load(means, (k,))) * rate)
                if j == observed_count:
                    break
                is_bounded = max(-lower, upper) < MAX_STANDARDIZED_VALUE
                _truncate_t(t_limits, df, size, is_bounded, work, moments)
                for k in range(0, size, LANE_COUNT):
                    shift = load(moments, (1, k)) * load(scales, (k,))
                    information = 1 - load(moments, (2, k))
                    precision = load(gains, (j, k))
                    store(gains, (j, k), information * precision)
                    store(innovations, (j, k), shift * precision)
                    store(log_terms, (k,), load(log_terms, (k,)) + load(moments, (0, k)))
                    store(df, (k,), load(df, (k,)) + information)
                    store(
                        squared_radii, (k,), load(squared_radii, (k,)) + shift * shift * precision
                    )
            for field in range(len(results)):
                for k in range(0, size, LANE_COUNT):
                    store(results, (field, row, start + k), load(fields, (field, k)))


@jit()
def _clip_value(value: float) -> float:
    return max(min(value, MAX_STANDARDIZED_VALUE), -MAX_STANDARDIZED_VALUE)
