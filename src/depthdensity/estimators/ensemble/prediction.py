"""Conditional means, modes and calibrated quantiles of a table's columns."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import mode

from depthdensity.core.validation import Array
from depthdensity.estimators.ensemble.table_fit import Predictor
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.preprocessing.derived_columns import LinearRelation, fill_determined_values
from depthdensity.smoothing.binning import sort_weighted

VALUES_PER_BLOCK = 2**21  # limits the memory of the conditional distributions
MAX_VALUES_PER_ROW = 2**16


def impute_rows(
    density: Predictor,
    rows: Array,
    training_rows: Array,
    is_categorical: list[bool],
    relations: list[LinearRelation],
) -> Array:
    """Return the encoded `rows`, with each NaN replaced by its conditional mean or mode."""
    is_missing = np.isnan(rows)
    completed = rows.copy()
    for j in np.flatnonzero(is_missing.any(axis=0)).tolist():
        compute_means = partial(_compute_means, training_values=training_rows[:, j])
        summarize = _compute_modes if is_categorical[j] else compute_means
        incomplete = rows[is_missing[:, j]]
        completed[is_missing[:, j], j] = _summarize(
            density, incomplete, j, TUNING.imputation_draws, summarize
        )
    for relation in relations:  # Solve for the last missing term, so that the relation holds.
        if not any(is_categorical[j] for j in relation.columns):
            missing_terms = is_missing[:, relation.columns[::-1]]
            indices = np.flatnonzero(missing_terms.any(axis=1))
            completed[indices, relation.columns[::-1][missing_terms[indices].argmax(axis=1)]] = (
                np.nan
            )
            completed = fill_determined_values(completed, [relation])
    return completed


def compute_quantiles(density: Predictor, rows: Array, column: int, levels: Array) -> Array:
    """Return the conditional quantiles of `column`, shape (n_points, n_levels)."""
    # Each tail must hold several of the values that represent a distribution.
    tail = max(min(levels.min(), 1 - levels.max()), 8 / MAX_VALUES_PER_ROW)
    count = max(2 ** int(np.ceil(np.log2(8 / tail))), TUNING.quantile_draws)
    ranks = np.minimum((levels * count).astype(int), count - 1)
    return _summarize(density, rows, column, count, lambda values, _: np.sort(values)[:, ranks])


def calibrate_levels(
    folds: Iterable[tuple[Predictor, Array, Array]], column: int, levels: Array
) -> Array:
    """Return the levels at which the fit's quantiles have the probabilities `levels` for new rows.

    They are quantiles of the held-out values' conditional probabilities (Chernozhukov, Wüthrich and
    Zhu, 2021), shrunk towards `levels` where few rows determine them.

    Parameters
    ----------
    folds : iterable of (density, rows, weights)
        Fits, each with the rows that it excludes.
    column : int
        The index of the predicted column.
    levels : ndarray of shape (n_levels,)

    Returns
    -------
    ndarray of shape (n_levels,)
    """
    count = TUNING.quantile_draws

    def count_smaller(values: Array, block: Array) -> Array:
        observed = block[:, [column]]
        return np.column_stack([(values < observed).sum(axis=1), (values <= observed).sum(axis=1)])

    rank_ranges = [np.empty((0, 2))]
    all_weights = [np.empty(0)]
    for density, rows, weights in folds:
        if (is_observed := ~np.isnan(rows[:, column])).any():
            rank_ranges.append(_summarize(density, rows[is_observed], column, count, count_smaller))
            all_weights.append(weights[is_observed])
    first_ranks, last_ranks = np.concatenate(rank_ranges).T
    row_weights = np.concatenate(all_weights)
    if not row_weights.size:
        return levels
    # A tied value is equally likely to have any of its ranks.
    fractions = (np.arange(TUNING.tied_rank_count) + 0.5) / TUNING.tied_rank_count
    ranks = first_ranks[:, None] + (last_ranks + 1 - first_ranks)[:, None] * fractions
    scores, weights = sort_weighted(
        ndtri(ranks.ravel() / (count + 1)), row_weights.repeat(len(fractions))
    )
    positions = (weights.cumsum() - weights / 2) / weights.sum()
    row_count = float(row_weights.sum() ** 2 / (row_weights @ row_weights))
    # Beyond the probabilities that the rows resolve, the last correction continues.
    limit = min(TUNING.min_calibration_tail_rows / row_count, 0.5)
    resolved_levels = levels.clip(limit, 1 - limit)
    corrections = np.interp(resolved_levels, positions, scores) - ndtri(resolved_levels)
    return ndtr(
        ndtri(levels) + corrections * row_count / (row_count + TUNING.calibration_prior_rows)
    )


def _summarize(
    density: Predictor,
    rows: Array,
    column: int,
    count: int,
    summarize: Callable[[Array, Array], Array],
) -> Array:
    """Apply `summarize` to `count` values that represent each row's distribution, and the rows."""
    block_size = max(1, VALUES_PER_BLOCK // count)
    blocks = np.split(rows, range(block_size, len(rows), block_size))
    with np.errstate(over="ignore"):
        return np.concatenate(
            [summarize(density.predict_values(block, column, count), block) for block in blocks]
        )


def _compute_means(values: Array, rows: Array, training_values: Array) -> Array:
    """Return each row's mean, with a long tail winsorized beyond the range of `training_values`.

    No data support that part of a tail, yet it can dominate the mean. It keeps the length of the
    other tail, so a symmetric distribution outside the range is unchanged.
    """
    medians = np.median(values, axis=1, keepdims=True)
    lower = np.minimum(np.nanmin(training_values), 2 * medians - values.max(axis=1, keepdims=True))
    upper = np.maximum(np.nanmax(training_values), 2 * medians - values.min(axis=1, keepdims=True))
    return values.clip(lower, upper).mean(axis=1)


def _compute_modes(codes: Array, rows: Array) -> Array:
    return mode(codes, axis=1).mode
