"""Detect dependence between adjacent rows, and split such a table into contiguous blocks.

Both steps use the variogram: the distance between rows as a function of their lag. In a table that
is only sorted, by a column or by a few classes, it is about linear at short lags. For repeated
measures or a time series it reaches a plateau. docs/methods.md gives the rules.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d
lazy from scipy.stats import rankdata

from depthdensity.core.geometry import compute_squared_norms
from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.model_selection.tuning import TUNING


def find_dependent_blocks(rows: Array) -> Indices | None:
    """Return each row's contiguous block, or None if adjacent rows appear independent.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, dim)
        The data in their original order, with category codes, and NaN where a value is missing.

    Returns
    -------
    ndarray of shape (n_samples,) or None
        Non-decreasing block indices.
    """
    lag = len(rows) // (2 * TUNING.max_class_count)
    if lag < 2:
        return None
    scores = _compute_scores(rows)
    # Sorting can hide the plateau at long lags, so shorter ones are tried too.
    while lag >= 2:
        if _has_plateau(scores, lag):
            return _split_into_blocks(scores, lag)
        lag //= 4
    return None


def _compute_scores(rows: Array) -> Array:
    """Return the centered ranks of the columns that are not sort keys, with 0 for NaN."""
    is_key, classes = _find_sort_keys(rows)
    ranks = rankdata(rows[:, ~is_key], axis=0, nan_policy="omit")
    is_observed = ~np.isnan(ranks)
    starts = np.flatnonzero(np.diff(classes, prepend=-1))
    counts = np.add.reduceat(is_observed, starts, dtype=float)
    means = np.add.reduceat(np.nan_to_num(ranks), starts) / np.maximum(counts, 1)
    return np.nan_to_num(ranks - means[classes])


def _find_sort_keys(rows: Array) -> tuple[Mask, Indices]:
    """Return the columns by which the rows are sorted, and the classes that those define."""
    is_ascent = rows[1:] > rows[:-1]
    is_descent = rows[1:] < rows[:-1]
    is_change = is_ascent | is_descent
    minima = np.fmin.reduce(rows)
    # Category codes are sorted, in some order of the levels, if each code has one run.
    is_code = np.fmax.reduce(rows) - minima == is_change.sum(axis=0)
    is_code &= is_change.sum(axis=0) == (np.diff(np.sort(rows, axis=0), axis=0) > 0).sum(axis=0)
    # A visit number rises, and returns to its minimum with each subject.
    reset_counts = (is_descent & (rows[1:] == minima)).sum(axis=0)
    is_key = (reset_counts > 0.75 * is_descent.sum(axis=0)) & (is_ascent.mean(axis=0) > 1 / 3)
    is_tied = np.ones(len(rows) - 1, bool)
    classes = np.zeros(len(rows), np.intp)
    # With fewer pairs, a column could have so few ascents or descents by chance.
    while is_tied.sum() >= 4 * TUNING.max_class_count - 1:
        reversals = np.minimum(is_ascent[is_tied].sum(axis=0), is_descent[is_tied].sum(axis=0))
        varies = is_change[is_tied].any(axis=0)
        is_key |= varies & (reversals < TUNING.max_class_count)
        candidates = np.flatnonzero(varies & (is_code | (reversals == 0)))
        if not candidates.size:
            break
        key = candidates[is_change[:, candidates].sum(axis=0).argmin()]
        is_key[key] = True
        is_tied &= ~is_change[:, key]
        # Short runs of consecutive codes are subjects. Those of a measurement are due to sorting.
        min_run_length = TUNING.min_class_size if is_code[key] else 2
        if (~is_tied).sum() < len(rows) / min_run_length:
            classes[1:] = np.cumsum(~is_tied)
    return is_key, classes


def _compute_lag_distances(scores: Array, lag: int) -> Array:
    """Return the distance from each row to the row `lag` later, cyclically, shape (n_samples,)."""
    return np.sqrt(compute_squared_norms(scores - np.roll(scores, -lag, axis=0)))


def _has_plateau(scores: Array, lag: int) -> bool:
    """Return whether the variogram rises significantly up to `lag`, and much less after it."""
    adjacent, near, far = (_compute_lag_distances(scores, step) for step in (1, lag, 2 * lag))
    if adjacent.sum() >= TUNING.max_adjacent_distance_ratio * near.sum():
        return False
    if (far - near).sum() >= TUNING.max_variogram_slope_ratio * (near - adjacent).sum():
        return False
    # Where sorting explains the rise, the ratio can be low by chance.
    concavities = 2 * near - adjacent - far
    if concavities.sum() <= TUNING.min_concavity_z * np.linalg.norm(concavities):
        return False
    # Whether each row is nearer to its next and previous rows than to those at `lag`.
    signs = np.sign(near - adjacent) + np.sign(np.roll(near, lag) - np.roll(adjacent, 1))
    if signs.sum() <= TUNING.min_dependence_z * np.linalg.norm(signs):
        return False
    # A few small classes are significant too, but only in their own part of the table.
    batch_means = np.array([batch.mean() for batch in np.array_split(signs, TUNING.batch_count)])
    standard_error = batch_means.std(ddof=1) / np.sqrt(TUNING.batch_count)
    return bool(batch_means.mean() > TUNING.min_batch_t * standard_error)


def _split_into_blocks(scores: Array, plateau_lag: int) -> Indices:
    """Cut near equally spaced rows, where the pairs that span the cut are most distant."""
    row_count = len(scores)
    first, last = (_compute_lag_distances(scores, lag).mean() for lag in (1, plateau_lag))
    # Element i is for a cut after row i.
    separations = np.zeros(row_count)
    lag = 1
    while True:
        distances = _compute_lag_distances(scores, lag)
        separations += uniform_filter1d(distances, lag, mode="wrap", origin=(lag - 1) // 2)
        if distances.mean() >= (first + last) / 2 or lag >= plateau_lag:
            break
        lag *= 2
    block_count = max(row_count // (TUNING.half_ranges_per_block * lag), TUNING.min_blocks)
    block_length = row_count / block_count
    offsets = np.arange(-int(block_length / 3), int(block_length / 3))
    candidates = (block_length * np.arange(1, block_count)).astype(int)[:, None] + offsets
    cuts = candidates[np.arange(block_count - 1), separations[candidates].argmax(axis=1)]
    return np.searchsorted(cuts, np.arange(row_count))
