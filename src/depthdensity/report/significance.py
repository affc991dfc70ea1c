"""Which estimators a table sets in bold: the best, and those that are not significantly worse."""

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from depthdensity.core.validation import Array
from depthdensity.report.render import ReportContext
from depthdensity.study.metrics import get_metric
from depthdensity.study.summary import compute_mean_interval

# With fewer pairs, even losing all of them has a two-sided probability of 1/8 or more.
MIN_RANK_TEST_PAIRS = 5
# Scores that agree to this relative precision differ only by round-off.
TIE_TOLERANCE = 1e-10


def is_significantly_worse(losses: Array, other_losses: Array, uses_t_test: bool = True) -> bool:
    """Test whether `losses` exceed `other_losses`, by two-sided paired tests at the 5% level.

    One outlier can hide any difference from the t test, and Wilcoxon's signed-rank test misses a
    difference in means that rare large losses cause. So a rejection by either suffices.

    Parameters
    ----------
    losses, other_losses : ndarray of shape (n_replicates,)
        Lower is better. A pair with a NaN is omitted. The t test also omits infinite losses.
    uses_t_test : bool, default True
        False uses the signed-rank test alone, as suits a comparison of medians.

    Returns
    -------
    bool
        Whether a test rejects equality in that direction.
    """
    with np.errstate(invalid="ignore"):
        is_tie = np.isclose(losses, other_losses, rtol=TIE_TOLERANCE, atol=0)
        differences = np.where(is_tie, 0, losses - other_losses)
    nonzero = differences[abs(differences) > 0]
    if len(nonzero) >= MIN_RANK_TEST_PAIRS:
        # The normal approximation, because the exact test cannot reject with five folds.
        signed_ranks = np.sign(nonzero) * rankdata(abs(nonzero))
        if signed_ranks.sum() > ndtri(0.975) * np.linalg.norm(signed_ranks):
            return True
    finite = differences[np.isfinite(losses) & np.isfinite(other_losses)]
    return bool(uses_t_test and len(finite) > 1 and compute_mean_interval(finite)[1] > 0)


def mark_best_losses(summaries: Array, losses: Array, uses_t_test: bool) -> np.ndarray:
    """Mark the lowest summary, and the estimators that are not significantly worse than its own.

    Parameters
    ----------
    summaries : ndarray of shape (n_estimators,)
        The mean or the median loss of each estimator. One that is not finite is never marked.
    losses : ndarray of shape (n_estimators, n_replicates)
        Infinite for a failed fit, and NaN where the metric is not defined.
    uses_t_test : bool
        As for `is_significantly_worse`.

    Returns
    -------
    ndarray of bool of shape (n_estimators,)
        The marks.
    """
    is_marked = np.zeros(len(summaries), bool)
    candidates = [index for index in np.argsort(summaries) if np.isfinite(summaries[index])]
    # A summary of the few fits that succeeded is no standard for the other estimators.
    while len(candidates) > 1 and np.isposinf(losses[candidates[0]]).any():
        leader, *others = losses[candidates]
        if not any(is_significantly_worse(leader, other, uses_t_test=False) for other in others):
            break
        del candidates[0]
    for index in candidates:
        is_marked[index] = not is_significantly_worse(
            losses[index], losses[candidates[0]], uses_t_test
        )
    return is_marked


def mark_best_results(context: ReportContext, rows: pd.DataFrame, statistic: str) -> np.ndarray:
    """Apply `mark_best_losses` to the estimators at each design point, for each metric.

    Parameters
    ----------
    context : ReportContext
        The study and its results.
    rows : DataFrame of shape (n_rows, n_columns)
        Rows of `compute_statistics`.
    statistic : {"mean", "median", "ratio"}
        The statistic that determines the best.

    Returns
    -------
    ndarray of bool of shape (n_rows,)
        False for a metric that has no better direction, and where there is nothing to compare.
    """
    is_marked = np.zeros(len(rows), bool)
    for metric_name, indices in rows.groupby("metric").indices.items():
        comparison = get_metric(metric_name).comparison
        if not comparison:
            continue
        sign = 1 if comparison == "ratio" else -1
        metric_rows = rows.iloc[indices]
        losses = sign * context.pivot_replicates(metric_rows, [metric_name]).to_numpy(float).T
        statuses = context.pivot_replicates(metric_rows, [metric_name], "status").to_numpy().T
        losses[statuses == "failed"] = np.inf
        summaries = (-1 if statistic == "ratio" else sign) * metric_rows[statistic].to_numpy(float)
        for group in metric_rows.groupby(context.study.design_point_columns).indices.values():
            if len(group) > 1:
                is_marked[indices[group]] = mark_best_losses(
                    summaries[group], losses[group], _uses_t_test(context, statistic)
                )
    return is_marked


def _uses_t_test(context: ReportContext, statistic: str) -> bool:
    return statistic != "median" or context.replicate_count < MIN_RANK_TEST_PAIRS


def describe_tests(context: ReportContext, statistic: str = "mean") -> str:
    """Return the names of the tests that compare two values of `statistic`, with their level."""
    if context.replicate_count < MIN_RANK_TEST_PAIRS:
        return "a paired t test (two-sided, 5%)"
    if _uses_t_test(context, statistic):
        return "a paired signed-rank or t test (each two-sided, 5%)"
    return "a paired signed-rank test (two-sided, 5%)"
