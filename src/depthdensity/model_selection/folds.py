"""Cross-validation folds and held-out scores."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from depthdensity.core.progress import track_progress
from depthdensity.core.validation import Array, Indices, Mask, Seed
from depthdensity.preprocessing.dequantization import dequantize
from depthdensity.preprocessing.duplicates import fill_missing_values, find_distinct_rows


def assign_folds(
    rows: Array, fold_count: int, seed: Seed = 0, groups: ArrayLike | None = None
) -> Indices:
    """Assign groups of rows to random folds, independently of the row order.

    The folds' numbers of groups differ by at most 1.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, dim)
        The data.
    fold_count : int
        The number of folds. With fewer groups than this, the last folds are empty.
    seed : int, Generator or None, default=0
        The seed of the assignment.
    groups : array-like of shape (n_samples,) or None, default=None
        Sortable labels; rows with equal labels share a fold. None groups duplicated records, but
        not rows that are tied by chance.

    Returns
    -------
    ndarray of shape (n_samples,)
        The fold index of each row.
    """
    labels = dequantize(rows).inverse if groups is None else np.asarray(groups)
    if labels.shape != (len(rows),):
        raise ValueError(f"groups must have shape ({len(rows)},), but has shape {labels.shape}")
    distinct_labels, group_indices = np.unique(labels, return_inverse=True)
    group_folds = np.random.default_rng(seed).permutation(len(distinct_labels)) % fold_count
    return group_folds[group_indices]


def compute_held_out_scores(
    score_held_out: Callable[[Mask], Array],
    rows: Array,
    fold_count: int,
    seed: Seed,
    groups: Indices | None = None,
) -> Array:
    """Score each row under a fit that excludes its fold.

    If a fit raises ValueError, the fold is bisected and each half is held out in turn.

    Parameters
    ----------
    score_held_out : callable
        Takes a mask of shape (n_samples,), fits the rows where it is False, and returns the log
        density of the rows where it is True.
    rows : ndarray of shape (n_samples, dim)
        The data.
    fold_count : int
        The number of folds.
    seed : int, Generator or None
        The seed of the fold assignment.
    groups : ndarray of shape (n_samples,) or None, default=None
        As for `assign_folds`. A fit also excludes the duplicates of its fold in other groups.

    Returns
    -------
    ndarray of shape (n_samples,)
        The held-out log densities. A row without which the fit fails, such as the only 1 in a
        binary column, scores `-inf`.
    """
    records = dequantize(rows).inverse
    groups = records if groups is None else groups
    folds = assign_folds(rows, fold_count, seed, groups)
    scores = np.full(len(rows), -np.inf)
    errors = []

    def score_groups(held_out_groups: Indices) -> None:
        held_out = np.isin(groups, held_out_groups)
        excluded = np.isin(records, records[held_out])
        try:
            scores[held_out] = score_held_out(excluded)[held_out[excluded]]
        except ValueError as error:
            errors.append(error)
            if len(held_out_groups) > 1:
                score_groups(held_out_groups[::2])
                score_groups(held_out_groups[1::2])

    for fold in track_progress(np.unique(folds), "held-out fits"):
        score_groups(np.unique(groups[folds == fold]))
    if errors and np.isneginf(scores).mean() > 0.5:
        raise ValueError(f"too few rows ({len(rows)}) for cross-validation: {errors[-1]}")
    return average_over_duplicates(scores, rows)


def average_over_duplicates(scores: Array, rows: Array) -> Array:
    """Return `scores`, shape (n_samples,), with equal rows given the mean of their scores.

    Equal rows can have different scores only because their order determined their folds.
    """
    _, inverse, multiplicities = find_distinct_rows(fill_missing_values(rows))
    if multiplicities.max() == 1:
        return scores
    return (np.bincount(inverse, scores) / multiplicities)[inverse]
