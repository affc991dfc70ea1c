"""The statistics of a metric over replicates, each with its Monte Carlo standard error."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr, betainc, stdtrit

from depthdensity.core.validation import Array
from depthdensity.report.declarations import filter_rows
from depthdensity.report.render import ReportContext

NEGLIGIBLE_PROBABILITY = 1e-12


def compute_statistics(
    context: ReportContext,
    metric_names: Sequence[str],
    where: Mapping[str, Sequence[Any]] | None = None,
) -> pd.DataFrame:
    """Summarize metrics at each design point and variant that was run.

    Parameters
    ----------
    context : ReportContext
        The study and its results.
    metric_names, where
        As for `ReportContext.select_replicates`.

    Returns
    -------
    DataFrame
        The rows and columns of `context.scores`. For each of mean, sd, median, iqr, ratio and
        failures, NAME is the statistic and NAME_mcse its Monte Carlo standard error. NAME_low and
        NAME_high are the 95% limits of the mean, the median and the ratio. The ratio is the
        baseline's mean over the variant's, and is NaN for the baseline itself.
    """
    keys = [*context.study.design_point_columns, *context.study.variant_columns, "metric"]
    rows = filter_rows(context.scores, {"metric": metric_names, **(where or {})})
    replicates = context.select_replicates(metric_names, where)
    scored = replicates[replicates.status == "ok"]
    values_by_key = {key: group.to_numpy() for key, group in scored.groupby(keys).value}
    row_keys = rows[keys].itertuples(index=False, name=None)
    records = [summarize_values(values_by_key.get(key, np.array([]))) for key in row_keys]
    rows = rows.join(pd.DataFrame(records, index=rows.index))
    mean_margin = stdtrit(rows.replicates - 1, 0.975) * rows.mcse
    log_ratio_margin = np.log(rows.ratio_high.astype(float) / rows.ratio.astype(float))
    return rows.assign(
        mean_mcse=rows.mcse,
        mean_low=rows["mean"] - mean_margin,
        mean_high=rows["mean"] + mean_margin,
        ratio_mcse=rows.ratio * log_ratio_margin / stdtrit(rows.pairs.astype(float) - 1, 0.975),
        failures_mcse=np.sqrt(rows.failures * (1 - rows.failures / context.replicate_count)),
    )


def summarize_values(values: Array) -> dict[str, float]:
    """Return the order statistics of `values` with their errors, and the error of their SD."""
    values = np.sort(values)
    with np.errstate(invalid="ignore"):
        lower, median, upper = (_compute_quantile(values, level) for level in (0.25, 0.5, 0.75))
        lower_error, median_error, upper_error = (
            _compute_quantile_error(values, level) for level in (0.25, 0.5, 0.75)
        )
        median_low, median_high = _compute_median_interval(values)
        # The sample quartiles have asymptotic correlation 1/3, whatever the distribution.
        iqr_variance = lower_error**2 + upper_error**2 - 2 / 3 * lower_error * upper_error
        return {
            "sd_mcse": _compute_sd_error(values),
            "median": median,
            "median_mcse": median_error,
            "median_low": median_low,
            "median_high": median_high,
            "iqr": upper - lower,
            "iqr_mcse": np.sqrt(iqr_variance),
        }


def _compute_quantile(sorted_values: Array, level: float) -> float:
    """Interpolate linearly, as `numpy.quantile` does, but give an infinite quantile, not NaN."""
    if len(sorted_values) == 0:
        return np.nan
    index, fraction = divmod(level * (len(sorted_values) - 1), 1)
    lower = sorted_values[int(index)]
    if fraction == 0:
        return float(lower)
    return float((1 - fraction) * lower + fraction * sorted_values[int(index) + 1])


def _compute_quantile_error(sorted_values: Array, level: float) -> float:
    """Return the Maritz-Jarrett standard error: the exact bootstrap SD of an order statistic."""
    count = len(sorted_values)
    if count < 2:
        return np.nan
    rank = level * (count - 1) + 1
    weights = np.diff(betainc(rank, count - rank + 1, np.arange(count + 1) / count))
    is_used = weights > NEGLIGIBLE_PROBABILITY  # A few infinite values leave the error finite.
    deviations = sorted_values[is_used] - sorted_values[int(rank) - 1]
    return float(np.sqrt(np.cov(deviations, aweights=weights[is_used], bias=True)))


def _compute_median_interval(sorted_values: Array) -> tuple[float, float]:
    """Return the order statistics that cover the median with probability 0.95 or more."""
    count = len(sorted_values)
    rank = np.count_nonzero(bdtr(np.arange(count), count, 0.5) <= 0.025)
    return (sorted_values[rank - 1], sorted_values[-rank]) if rank else (np.nan, np.nan)


def _compute_sd_error(values: Array) -> float:
    """Return the delta-method standard error of the SD, which does not assume normality."""
    count = len(values)
    if count < 2:
        return np.nan
    sd = values.std(ddof=1)
    if sd == 0:
        return 0.0
    kurtosis = np.mean(((values - values.mean()) / sd) ** 4)
    return sd / 2 * np.sqrt(max(kurtosis - (count - 3) / (count - 1), 0) / count)
