"""Duplicate rows and tied values, exact or up to floating-point round-off."""

from typing import NamedTuple

import numpy as np

from depthdensity.core.threads import map_columns
from depthdensity.core.validation import MAX_MAGNITUDE, Array, Indices, Mask

# Two values are near-duplicates if their spacing is below this fraction of the spacings on both
# sides. Float32 copies are 100 times closer than that; 1 spacing in 200 is that small by chance.
NEAR_DUPLICATE_SPACING_RATIO = 2e-3
# So a column's near-duplicates are merged only if they exceed this fraction of spacings, plus 2.
MIN_NEAR_DUPLICATE_FRACTION = 0.02
# The number of spacings compared on each side: enough to extend past the copies of one value.
SPACING_WINDOW = 4
MAX_INSPECTED_SPACINGS = 4096


class DistinctRows(NamedTuple):
    """The distinct rows of an array `data`, as `numpy.unique` describes them.

    Attributes
    ----------
    first : ndarray of shape (n_distinct,)
        The index of the first occurrence of each distinct row.
    inverse : ndarray of shape (n_samples,)
        The indices for which `data[first][inverse]` equals `data`.
    counts : ndarray of shape (n_distinct,)
        The number of occurrences of each distinct row.
    """

    first: Indices
    inverse: Indices
    counts: Indices


def fill_missing_values(data: Array) -> Array:
    """Return `data` with each NaN replaced by a value above all others in its column."""
    is_missing = np.isnan(data)
    if not is_missing.any():
        return data
    maxima = np.nanmax(data, axis=0, initial=-MAX_MAGNITUDE)
    ranges = maxima - np.nanmin(data, axis=0, initial=MAX_MAGNITUDE)
    return np.where(is_missing, maxima + np.where(ranges > 0, ranges, np.abs(maxima) + 1), data)


def find_distinct_rows(data: Array) -> DistinctRows:
    """Return the distinct rows of `data`, shape (n_samples, dim), in order of first occurrence."""
    if np.diff(np.sort(data[:, 0])).all():
        indices = np.arange(len(data))
        return DistinctRows(indices, indices, np.ones_like(indices))
    first, inverse, counts = find_sorted_distinct_rows(data)
    order = np.argsort(first)
    return DistinctRows(first[order], np.argsort(order)[inverse], counts[order])


def find_sorted_distinct_rows(data: Array) -> DistinctRows:
    """Return the distinct rows of `data`, shape (n_samples, dim), in lexicographic order.

    That order depends on neither the order of the rows nor the units of the columns.
    """
    order = np.argsort(data[:, 0])
    is_group_start = np.append(True, np.diff(data[order, 0]) > 0)
    for column in data.T[1:]:
        # Only the rows that are still tied need the next column.
        is_singleton = is_group_start & np.append(is_group_start[1:], True)
        tied_indices = np.flatnonzero(~is_singleton)
        if not tied_indices.size:
            break
        ranks = np.unique(column[order[tied_indices]], return_inverse=True)[1]
        keys = np.cumsum(is_group_start[tied_indices]) * len(tied_indices) + ranks
        key_order = np.argsort(keys)
        order[tied_indices] = order[tied_indices][key_order]
        is_group_start[tied_indices[1:]] = np.diff(keys[key_order]) > 0
    starts = np.flatnonzero(is_group_start)
    inverse = np.empty(len(data), dtype=np.intp)
    inverse[order] = np.cumsum(is_group_start) - 1
    return DistinctRows(
        np.minimum.reduceat(order, starts), inverse, np.diff(starts, append=len(data))
    )


def find_tied_columns(data: Array) -> Mask:
    """Return whether each column of `data` has ties or near-duplicates, shape (dim,)."""
    if len(data) <= MAX_INSPECTED_SPACINGS:
        spacings = np.diff(np.sort(data, axis=0), axis=0)
        return ~spacings.all(axis=0) | _has_near_duplicates(spacings)

    def has_ties(column: Array) -> bool:
        spacings = np.diff(np.sort(column))
        return not spacings.all() or bool(_has_near_duplicates(spacings))

    return np.array(map_columns(lambda j: has_ties(data[:, j]), range(data.shape[1]), len(data)))


def count_distinct_values(sorted_column: Array) -> tuple[Array, Indices]:
    """Return the distinct values of a sorted column and their counts, each shape (n_distinct,)."""
    starts = np.flatnonzero(np.diff(sorted_column, prepend=-np.inf))
    return sorted_column[starts], np.diff(starts, append=len(sorted_column))


def merge_near_duplicates(column: Array) -> tuple[Array, Array, Indices]:
    """Replace each group of values that differ only by round-off with its minimum.

    Parameters
    ----------
    column : ndarray of shape (n_samples,)
        The values. They are not modified.

    Returns
    -------
    merged_column : ndarray of shape (n_samples,)
        The new values; `column` itself if nothing is merged.
    values : ndarray of shape (n_distinct,)
        The sorted distinct values of `merged_column`.
    counts : ndarray of shape (n_distinct,)
        The number of occurrences of each.
    """
    sorted_column = np.sort(column)
    values, counts = count_distinct_values(sorted_column)
    spacings = np.diff(values)
    decile_index = len(column) // 10
    # The round-off of arithmetic on the column's larger values, as in 0.1 + 0.2 - 0.3.
    magnitude = max(-sorted_column[decile_index], sorted_column[-1 - decile_index])
    is_round_off = spacings <= 8 * np.finfo(float).eps * magnitude
    if _has_near_duplicates(spacings[~is_round_off]):
        is_round_off[~is_round_off] = _find_near_duplicates(spacings[~is_round_off])
    if is_round_off.all() or not is_round_off.any():
        return column, values, counts
    starts = np.flatnonzero(np.append(True, ~is_round_off))
    values = values[starts]
    counts = np.add.reduceat(counts, starts)
    return values[np.searchsorted(values, column, "right") - 1], values, counts


def _has_near_duplicates(spacings: Array) -> Mask:
    """Return, per column, whether the central spacings have more near-duplicates than chance."""
    start = max(len(spacings) - MAX_INSPECTED_SPACINGS, 0) // 2
    inspected = spacings[start : start + MAX_INSPECTED_SPACINGS]
    threshold = MIN_NEAR_DUPLICATE_FRACTION * len(inspected) + 2
    return _find_near_duplicates(inspected).sum(axis=0) > threshold


def _find_near_duplicates(spacings: Array) -> Mask:
    """Return whether each spacing is negligible relative to the largest ones on both sides."""
    max_before, max_after = np.zeros((2, *spacings.shape))
    for lag in range(1, SPACING_WINDOW + 1):
        np.maximum(max_before[lag:], spacings[:-lag], out=max_before[lag:])
        np.maximum(max_after[:-lag], spacings[lag:], out=max_after[:-lag])
    # The first and the last spacing have neighbors on one side only.
    max_before[:1] = max_after[:1]
    max_after[-1:] = max_before[-1:]
    return spacings < NEAR_DUPLICATE_SPACING_RATIO * np.minimum(max_before, max_after)
