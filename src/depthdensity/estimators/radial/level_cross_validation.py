"""Likelihood cross-validation of the bandwidth of `DepthKDE`."""

from collections.abc import Callable

import numpy as np

from depthdensity.core.validation import Array, Indices
from depthdensity.estimators.radial.level_smoother import LevelSmoother
from depthdensity.estimators.radial.radius_smoother import RadiusSmoother
from depthdensity.estimators.radial.tuning import DEPTH_KDE_TUNING as TUNING
from depthdensity.model_selection.folds import assign_folds
from depthdensity.model_selection.groups import get_record_groups
from depthdensity.preprocessing.dequantization import dequantize
from depthdensity.smoothing.boundary_kde import evaluate_boundary_kernel


def select_bandwidth_by_cv(smoother: LevelSmoother | RadiusSmoother) -> float:
    """Maximize the likelihood of the rows' levels, each without its own kernel.

    Parameters
    ----------
    smoother : LevelSmoother or RadiusSmoother
        Fitted to dequantized rows, in which duplicates are one weighted row.

    Returns
    -------
    float
        One of `cv_multipliers` times the reference bandwidth.
    """
    numerator = smoother.numerator
    bandwidths = TUNING.cv_multipliers * smoother.compute_reference_bandwidth()
    stride = -(-len(numerator.values) // TUNING.max_scored_rows)
    scored = np.lexsort((numerator.weights, numerator.values))[stride // 2 :: stride]
    levels = numerator.values[scored]
    weights = numerator.weights[scored]
    scaled_levels = levels / bandwidths[:, None]
    own_kernels = evaluate_boundary_kernel(
        numerator.kernel, numerator.boundary, scaled_levels, scaled_levels
    )
    own_terms = weights * own_kernels / bandwidths[:, None]
    log_sums = numerator.make_smoothing_path(levels)(bandwidths)
    held_out_sums = np.maximum(
        np.exp(log_sums) - own_terms, TUNING.min_held_out_fraction * own_terms
    )
    with np.errstate(invalid="ignore"):
        scores = smoother.build_level_path(levels)(bandwidths) - log_sums + np.log(held_out_sums)
    return _select_best_bandwidth(bandwidths, scores, weights)


def select_bandwidth_by_group_cv(
    smoother: LevelSmoother | RadiusSmoother,
    fit_smoother: Callable[[Array], LevelSmoother | RadiusSmoother],
    rows: Array,
    groups: Indices,
) -> float:
    """Maximize the likelihood of each fold of groups under a fit to the other folds.

    Parameters
    ----------
    smoother : LevelSmoother or RadiusSmoother
        Fitted to all rows.
    fit_smoother : callable
        Fits a smoother to some of the rows.
    rows : ndarray of shape (n_samples, dim)
        The training data.
    groups : ndarray of shape (n_samples,)
        The group of each row.

    Returns
    -------
    float
        One of `cv_multipliers` times the reference bandwidth.
    """
    bandwidths = TUNING.cv_multipliers * smoother.compute_reference_bandwidth()
    records, weights, inverse, _ = dequantize(rows)
    record_groups = get_record_groups(groups, inverse, len(records))
    folds = assign_folds(records, TUNING.group_fold_count, 0, record_groups)
    scored = np.arange(0, len(records), -(-len(records) // TUNING.max_scored_rows))
    scores = np.empty((len(bandwidths), len(scored)))
    for fold in np.unique(folds[scored]):
        is_held_out = folds[scored] == fold
        path = fit_smoother(rows[folds[inverse] != fold]).build_path(records[scored[is_held_out]])
        scores[:, is_held_out] = path(bandwidths)
    return _select_best_bandwidth(bandwidths, scores, weights[scored])


def _select_best_bandwidth(bandwidths: Array, scores: Array, weights: Array) -> float:
    """Maximize the weighted sum of `scores`, shape (n_bandwidths, n_rows)."""
    # A score is not finite where the estimate is 0. A row with no finite score is uninformative.
    is_finite = np.isfinite(scores)
    is_informative = is_finite.any(axis=0)
    totals = np.where(is_finite, scores, -np.inf)[:, is_informative] @ weights[is_informative]
    return float(bandwidths[totals.argmax()])
