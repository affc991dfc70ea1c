"""Values that hold a large fraction of a column, and heaps at round numbers."""

import numpy as np

from depthdensity.core.validation import Array, Indices, Mask

MIN_POINT_MASS_FRACTION = 0.05
# In a small sample any value holds that fraction, and one repeat may be a duplicated row.
MIN_POINT_MASS_ROWS = 3
# A tied value is one of a series of heaps if another has at least this fraction of its count,
# within this many standard deviations. People round no more coarsely than that.
MIN_HEAP_COUNT_RATIO = 1 / 3
MAX_HEAP_SPACING = 1.25
MAX_INSPECTED_HEAPS = 20
MIN_ROUND_HEAPS = 4
MIN_HEAP_EXCESS = 1.5  # A value without neighbors then needs 3 rows.


def find_point_masses(column: Array, weights: Array, distinct_values: Array) -> Mask:
    """Return whether each of the sorted `distinct_values` of `column` is a point mass."""
    labels = np.searchsorted(distinct_values, column)
    is_frequent = np.bincount(labels, weights) >= (MIN_POINT_MASS_FRACTION - 1e-9) * weights.sum()
    return is_frequent & (np.bincount(labels) >= MIN_POINT_MASS_ROWS)


def find_heaps(distinct_values: Array, counts: Indices, step: float) -> Mask:
    """Return whether each count clearly exceeds those of the adjacent points of the lattice."""
    is_adjacent = np.diff(distinct_values) < 1.5 * step
    previous_counts = np.append(0, counts[:-1] * is_adjacent)
    next_counts = np.append(counts[1:] * is_adjacent, 0)
    # On this scale, a Poisson count has the standard deviation 1/2.
    excess = np.sqrt(counts) - np.sqrt((previous_counts + next_counts) / 2)
    # A count that every value has is due to duplicated rows.
    return (excess > MIN_HEAP_EXCESS) & (counts > counts.min())


def has_round_heaps(distinct_values: Array, counts: Indices) -> bool:
    """Return whether the most frequent values lie on a lattice coarser than the column's own.

    Heaps at round numbers do. The ties of a variable that groups of rows share do not.
    """
    indices = np.argsort(-counts, kind="stable")[:MAX_INSPECTED_HEAPS]
    indices = indices[counts[indices] >= MIN_POINT_MASS_ROWS]
    offsets = distinct_values[indices] - distinct_values[indices[:1]].sum()
    steps = np.abs(offsets[1:, None])
    multiples = offsets / steps
    is_round = np.abs(multiples - multiples.round()) < 1e-4
    fractions = is_round @ counts[indices] / max(counts[indices].sum(), 1)
    chances = np.diff(distinct_values).min() / steps[:, 0]
    is_coarse = (is_round.sum(axis=1) >= MIN_ROUND_HEAPS) & (chances < 0.75)
    return bool((is_coarse & (fractions > (1 + chances) / 2)).any())


def compute_heap_spacings(
    distinct_values: Array, counts: Indices, scale: float, points: Array, min_counts: Array
) -> Array:
    """Return the distance from each point to the nearest other value with at least some count.

    Parameters
    ----------
    distinct_values, counts : ndarray of shape (n_distinct,)
        A column's sorted values, and the number of occurrences of each.
    scale : float
        A robust standard deviation of the column.
    points : ndarray of shape (n_points,)
        Some of `distinct_values`.
    min_counts : ndarray of shape (n_points,)
        The count that each point's neighbor must have.

    Returns
    -------
    ndarray of shape (n_points,)
        The distances, or 0 where one is too large to be a rounding step.
    """
    spacings = np.zeros(len(points))
    levels = np.unique(counts)
    labels = np.searchsorted(levels, min_counts)
    order = np.argsort(labels, kind="stable")
    groups = np.split(order, np.searchsorted(labels[order], np.arange(1, len(levels) + 1)))
    for level, indices in zip(levels, groups, strict=False):
        candidates = np.concatenate([[-np.inf], distinct_values[counts >= level], [np.inf]])
        lower = candidates[np.searchsorted(candidates, points[indices]) - 1]
        upper = candidates[np.searchsorted(candidates, points[indices], "right")]
        spacings[indices] = np.minimum(points[indices] - lower, upper - points[indices])
    return np.where(spacings <= MAX_HEAP_SPACING * scale, spacings, 0)
