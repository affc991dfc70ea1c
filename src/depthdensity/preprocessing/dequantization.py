"""Dequantization: replace each tied value by a point of its quantization interval.

A likelihood on tied values is unbounded, so every automatic fit starts with `dequantize`. This is
the continuous convolution of Nagler (2018), with noise that is stratified within each interval.
docs/methods.md gives the rules.
"""

from typing import NamedTuple

import numpy as np

from depthdensity.core.seeds import derive_generator
from depthdensity.core.threads import map_columns
from depthdensity.core.validation import Array, ColumnNames, Indices, Mask, require_variation
from depthdensity.preprocessing.duplicates import (
    count_distinct_values,
    fill_missing_values,
    find_sorted_distinct_rows,
    find_tied_columns,
    merge_near_duplicates,
)
from depthdensity.preprocessing.point_masses import compute_heap_spacings, has_round_heaps
from depthdensity.preprocessing.robust_scaling import compute_center_and_scale, fit_robust_whitening

# Fewer distinct values than this are discrete levels, whatever their spacings and counts.
DISCRETE_LEVELS_THRESHOLD = 20
# Rounding explains a repeated row if its expected count under independent columns is at least
# this. It is below 1 because dependent columns give higher counts.
MIN_EXPECTED_COUNT = 0.1
# A row whose count exceeds this multiple of the median count is a point mass, not a duplicate.
POINT_MASS_COUNT_RATIO = 5
# A tie is due to rounding, and gets an interval of one rounding step, if a comparable number of
# other rows lies within this many steps.
MAX_ROUNDING_STEPS = 3.5
# A tie of fewer values than this, and than a quarter of the rows, is always due to rounding.
MIN_POINT_MASS_COUNT = 10
GOLDEN_RATIO = (1 + 5**0.5) / 2
# The rounding step ignores values that are this many times rarer: a few rows with more digits.
RARE_VALUE_RATIO = 8
# It skips at most this many values: the number of hundredths between two consecutive tenths.
MAX_SKIPPED_VALUES = 9
# Above this sample size, few fits resolve intervals that each hold under this fraction of rows.
LARGE_SAMPLE_THRESHOLD = 20_000
MIN_RESOLVABLE_FRACTION = 0.01
# Sample weights may represent more rows than this, but expanding to more would change no fit.
MAX_EXPANDED_ROWS = 100_000


class DequantizedData(NamedTuple):
    """A weighted sample without ties, in an order that does not depend on that of the input.

    Attributes
    ----------
    rows : ndarray of shape (n_rows, dim)
        The dequantized rows.
    weights : ndarray of shape (n_rows,)
        Weights with mean 1. They differ where rows were duplicated unequally often.
    inverse : ndarray of shape (n_samples,)
        For each input row, the index of a row in `rows` that represents it.
    resolutions : ndarray of shape (dim,)
        The typical length of a quantization interval in each column; 0 for a column without ties.
    """

    rows: Array
    weights: Array
    inverse: Indices
    resolutions: Array


def dequantize(
    data: Array, counts: Array | None = None, removes_all_ties: bool = False
) -> DequantizedData:
    """Merge duplicated rows, and add noise to tied values within their quantization intervals.

    Parameters
    ----------
    data : ndarray of shape (n_samples, dim)
        The sample. A missing value (NaN) stays missing.
    counts : ndarray of shape (n_samples,), optional
        Frequency weights: the number of times that each row was observed.
    removes_all_ties : bool, default=False
        Whether a large sample gets noise even in a column whose ties each hold very few of its
        rows. Only a fit with very many components could resolve those.

    Returns
    -------
    DequantizedData
        The sample without ties. The noise has a fixed seed.
    """
    n_samples, dim = data.shape
    is_missing = np.isnan(data)
    data = fill_missing_values(data)
    is_tied = find_tied_columns(data)
    if not is_tied.any() and counts is None and not is_missing.any():
        order = np.argsort(data[:, 0])
        inverse = np.empty(n_samples, dtype=np.intp)
        inverse[order] = np.arange(n_samples)
        return DequantizedData(data.take(order, axis=0), np.ones(n_samples), inverse, np.zeros(dim))

    keeps_fine_ties = n_samples > LARGE_SAMPLE_THRESHOLD and not removes_all_ties
    data, resolutions = _merge_tied_columns(data, is_tied, keeps_fine_ties)
    needs_noise = is_tied & (resolutions == 0)

    first_indices, inverse, row_counts = find_sorted_distinct_rows(data)
    total_counts = np.bincount(inverse, counts).astype(float)
    multiplicities, is_point_mass = _estimate_multiplicities(data, first_indices, total_counts)
    rows = data.take(first_indices.repeat(multiplicities), axis=0)
    weights = (total_counts / multiplicities).repeat(multiplicities)
    has_repeated_rows = len(rows) > len(first_indices)
    # For a point mass in all columns, the box of intervals must span as many other rows as the
    # point mass has, so each column's interval must span more.
    neighbor_counts = is_point_mass * 2 * len(rows) * (multiplicities / len(rows)) ** (1 / dim)
    neighbor_counts = neighbor_counts.repeat(multiplicities)
    is_observed = ~is_missing.take(first_indices.repeat(multiplicities), axis=0)
    for j in range(dim) if has_repeated_rows else np.flatnonzero(needs_noise).tolist():
        rng = derive_generator(0, "cells", j)
        mask = is_observed[:, j]
        rows[mask, j], resolutions[j] = _dequantize_column(
            rows[mask, j], neighbor_counts[mask], rng
        )
    rows[~is_observed] = np.nan
    if has_repeated_rows:
        starts = multiplicities.cumsum() - multiplicities
        offsets = _rank_within_groups(inverse, row_counts) % multiplicities[inverse]
        inverse = starts[inverse] + offsets
    return DequantizedData(rows, weights / weights.mean(), inverse, resolutions)


def _merge_tied_columns(data: Array, is_tied: Mask, keeps_fine_ties: bool) -> tuple[Array, Array]:
    """Return `data` with near-duplicates merged, and the resolution of each column that keeps ties.

    If `keeps_fine_ties`, those are the columns in which every value is rare. The others get 0.
    """

    def merge_column(j: int) -> tuple[Array | None, float]:
        column = np.ascontiguousarray(data[:, j])
        merged_column, values, value_counts = merge_near_duplicates(column)
        keeps_ties = keeps_fine_ties and value_counts.max() < MIN_RESOLVABLE_FRACTION * len(data)
        resolution = np.diff(values).min() if keeps_ties else 0.0
        return None if merged_column is column else merged_column, resolution

    indices = np.flatnonzero(is_tied).tolist()
    results = map_columns(merge_column, indices, len(data))
    merged = data.copy() if any(column is not None for column, _ in results) else data
    resolutions = np.zeros(data.shape[1])
    for j, (column, resolution) in zip(indices, results, strict=True):
        resolutions[j] = resolution
        if column is not None:
            merged[:, j] = column
    return merged, resolutions


def dequantize_full_rank(
    data: Array, names: ColumnNames, counts: Array | None = None
) -> DequantizedData:
    """Dequantize for a fit that needs a scatter matrix, which noise must not make nonsingular.

    Parameters
    ----------
    data : ndarray of shape (n_samples, dim)
        The sample.
    names : sequence or None
        The column names, for error messages.
    counts : ndarray of shape (n_samples,), optional
        Frequency weights.

    Returns
    -------
    DequantizedData
        As `dequantize` returns it.

    Raises
    ------
    ValueError
        If a column is constant, or if `data` has ties and linearly dependent columns.
    """
    require_variation(data, names)
    dequantized = dequantize(data, counts)
    if dequantized.resolutions.any():
        require_full_rank(data, names)
    return dequantized


def require_full_rank(data: Array, names: ColumnNames) -> None:
    """Raise ValueError if the columns of `data` are linearly dependent."""
    # A subsample of full rank is sufficient, and faster to check.
    subsample = data[:: len(data) // LARGE_SAMPLE_THRESHOLD + 1]
    for rows in (subsample, data):
        try:
            fit_robust_whitening(rows[find_sorted_distinct_rows(rows).first], names)
            return
        except ValueError:
            if rows is data:
                raise


def _estimate_multiplicities(
    data: Array, first_indices: Indices, counts: Array
) -> tuple[Indices, Mask]:
    """Return each distinct row's number of independent observations, and if it is a point mass.

    Repeats that rounding explains are independent observations. Duplicates are not: they remain
    one row, with a weight.
    """
    distinct_count = len(first_indices)
    median_count = np.median(counts)
    is_sample_duplicated = (
        distinct_count >= DISCRETE_LEVELS_THRESHOLD and (counts == median_count).mean() > 2 / 3
    )
    count_per_observation = max(
        median_count if is_sample_duplicated else 1,
        counts.sum() / max(MAX_EXPANDED_ROWS, 100 * distinct_count),
    )
    is_repeated = counts >= 1.5 * count_per_observation
    expected_counts = is_repeated * counts.sum() / count_per_observation
    for column in data.T:
        if expected_counts.max() >= MIN_EXPECTED_COUNT:
            values, inverse = np.unique(column[first_indices], return_inverse=True)
            marginal_counts = np.bincount(inverse, counts)[inverse]
            expected_counts *= _is_lattice(values) * marginal_counts / counts.sum()
    is_rounding_tie = expected_counts >= MIN_EXPECTED_COUNT
    is_point_mass = ~is_rounding_tie & (counts > POINT_MASS_COUNT_RATIO * median_count)
    multiplicities = np.select(
        [is_rounding_tie, is_point_mass],
        [counts / count_per_observation, counts / max(median_count, count_per_observation)],
        1,
    )
    return np.maximum(multiplicities.round(), 1).astype(np.intp), is_point_mass


def _is_lattice(values: Array) -> bool:
    """Return whether the sorted distinct `values` are few, or most of their spacings recur."""
    if len(values) < DISCRETE_LEVELS_THRESHOLD:
        return True
    spacings = np.sort(np.diff(values))
    return bool((np.diff(spacings) < 1e-5 * spacings[1:]).mean() > 0.5)


def _dequantize_column(
    column: Array, neighbor_counts: Array, rng: np.random.Generator
) -> tuple[Array, float]:
    """Return the dequantized column and its resolution."""
    order = rng.permutation(len(column))
    order = order[np.argsort(column[order], kind="stable")]
    sorted_column = column[order]
    values, counts = count_distinct_values(sorted_column)
    starts = counts.cumsum() - counts
    if len(values) in (1, len(column)):
        return column, 0.0
    neighbor_counts = np.maximum(counts, np.maximum.reduceat(neighbor_counts[order], starts))
    lengths = (counts > 1) * _compute_interval_lengths(
        sorted_column, starts, counts, neighbor_counts
    )
    # One random point per equiprobable stratum. Equally spaced points would give tied distances.
    jittered_ranks = np.arange(len(column)) - starts.repeat(counts) + 1 - rng.random(len(column))
    probabilities = jittered_ranks / counts.repeat(counts)
    # The quantile function of the density 1 + slope x on [-1/2, 1/2].
    slopes = _compute_limited_slopes(values, counts, lengths).repeat(counts)
    left_density = 1 - slopes / 2
    quantile_density = np.sqrt(left_density**2 + 2 * slopes * probabilities)
    offsets = 2 * probabilities / (left_density + quantile_density) - 0.5
    dequantized = np.empty_like(column)
    copy_lengths = lengths.repeat(counts)
    if has_round_heaps(values, counts):
        copy_lengths = np.maximum(
            copy_lengths, _compute_heap_lengths(sorted_column, values, counts)
        )
    dequantized[order] = sorted_column + copy_lengths * offsets
    median_length = np.quantile(lengths.repeat(counts), 0.5, method="lower")
    return dequantized, max(median_length, np.diff(values).min())


def _compute_heap_lengths(sorted_column: Array, values: Array, counts: Indices) -> Array:
    """Return an interval length for each copy of a tied value: up to the next heap as high as it.

    A heap at 120 thus has copies for 119.5 to 120.5, for 117.5 to 122.5, and for 115 to 125.
    """
    ranks = np.arange(len(sorted_column)) - (counts.cumsum() - counts).repeat(counts)
    # The copies are in the order of their offsets, so their heights must be in another.
    heights = 1 + ranks * GOLDEN_RATIO % 1 * counts.repeat(counts)
    _, scale = compute_center_and_scale(sorted_column)
    lengths = compute_heap_spacings(values, counts, scale, sorted_column, heights)
    return lengths * (counts > 1).repeat(counts)


def _compute_interval_lengths(
    sorted_column: Array, starts: Indices, counts: Indices, neighbor_counts: Array
) -> Array:
    """Return the length of each distinct value's quantization interval.

    It is one rounding step or, for a point mass, the shortest distance that spans
    `neighbor_counts` / 2 other rows on one side.
    """
    values = sorted_column[starts]
    n_rows = len(sorted_column)
    may_be_point_mass = neighbor_counts >= min(MIN_POINT_MASS_COUNT, n_rows / 4)
    neighbor_counts = np.minimum(neighbor_counts, n_rows - counts)
    steps = _estimate_rounding_steps(values, counts, neighbor_counts / RARE_VALUE_RATIO)
    median_step = np.quantile(steps.repeat(counts * (counts > 1)), 0.5, method="lower")
    # Span at most half of the side with more rows, since its extreme may be an outlier.
    larger_side_counts = np.maximum(starts, n_rows - starts - counts)
    spanned_counts = np.ceil(np.minimum(neighbor_counts, larger_side_counts) / 2).astype(np.intp)
    padded = np.concatenate([[-np.inf], sorted_column, [np.inf]])
    lower_neighbors = padded[np.maximum(starts + 1 - spanned_counts, 0)]
    upper_neighbors = padded[np.minimum(starts + counts + spanned_counts, n_rows + 1)]
    distances = np.minimum(values - lower_neighbors, upper_neighbors - values)
    is_rounding_tie = distances <= MAX_ROUNDING_STEPS * steps
    lengths = np.where(is_rounding_tie, np.minimum(steps, distances), distances)
    return np.where(may_be_point_mass, lengths, np.minimum(steps, median_step))


def _estimate_rounding_steps(values: Array, counts: Indices, min_counts: Array) -> Array:
    """Return each value's distance to the nearest value with a count of at least `min_counts`.

    If there is none within `MAX_SKIPPED_VALUES`, return the distance to the nearest value.
    """
    steps = np.full(len(values), np.inf)
    for lag in range(1, min(MAX_SKIPPED_VALUES + 2, len(values))):
        distances = values[lag:] - values[:-lag]
        to_lower = np.where(counts[:-lag] >= min_counts[lag:], distances, np.inf)
        to_upper = np.where(counts[lag:] >= min_counts[:-lag], distances, np.inf)
        steps[lag:] = np.minimum(steps[lag:], to_lower)
        steps[:-lag] = np.minimum(steps[:-lag], to_upper)
    spacings = np.diff(values, prepend=-np.inf, append=np.inf)
    return np.where(np.isfinite(steps), steps, np.minimum(spacings[:-1], spacings[1:]))


def _compute_limited_slopes(values: Array, counts: Indices, lengths: Array) -> Array:
    """Return the relative change of the density across each quantization interval.

    Without it, a fit would learn a step function. This is van Leer's limited slope: it follows the
    counts of the adjacent intervals, and is 0 at a local extremum.
    """
    spacings = np.diff(values)
    previous_counts = np.append(0, counts[:-1] * (spacings < 1.25 * lengths[1:]))
    next_counts = np.append(counts[1:] * (spacings < 1.25 * lengths[:-1]), 0)
    backward_differences = counts - previous_counts
    forward_differences = next_counts - counts
    magnitudes = np.minimum(
        np.abs(backward_differences + forward_differences) / 2,
        2 * np.minimum(np.abs(backward_differences), np.abs(forward_differences)),
    )
    is_monotone = backward_differences * forward_differences > 0
    return is_monotone * np.sign(backward_differences) * magnitudes / counts


def _rank_within_groups(labels: Indices, group_sizes: Indices) -> Indices:
    """Return each element's zero-based rank among the elements with the same label."""
    ranks = np.empty_like(labels)
    starts = (group_sizes.cumsum() - group_sizes).repeat(group_sizes)
    ranks[np.argsort(labels, kind="stable")] = np.arange(len(labels)) - starts
    return ranks
