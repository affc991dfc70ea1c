"""Empirical convergence rates."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

from depthdensity.report.render import ReportContext
from depthdensity.report.table_layout import arrange_table
from depthdensity.report.tables import Table, format_interval
from depthdensity.study.labels import Label, join_labels

# The power of the estimate's pointwise error to which each metric is proportional.
METRIC_ORDERS = {"ase": 2, "fresh_ase": 2, "ise": 2, "hellinger": 2, "kl": 2, "l1": 1}


def fit_log_log_slope(
    sizes: pd.Series, means: pd.Series, standard_errors: pd.Series
) -> tuple[float, float]:
    """Regress the log mean error on the log sample size, by least squares.

    Parameters
    ----------
    sizes : Series of shape (n_sizes,)
        The sample sizes.
    means : Series of shape (n_sizes,)
        The positive mean error at each size.
    standard_errors : Series of shape (n_sizes,)
        The Monte Carlo standard errors of the means, which are assumed independent.

    Returns
    -------
    slope, standard_error : float
        The slope and its standard error by the delta method.
    """
    centered = np.log(sizes) - np.log(sizes).mean()
    weights = centered / (centered @ centered)
    slope = weights @ np.log(means)
    standard_error = np.linalg.norm(weights * standard_errors / means)
    return float(slope), float(standard_error)


def build_report(context: ReportContext) -> tuple[dict[str, Table], dict[str, Figure]]:
    """Return the table of fitted slopes and asymptotic rates, and no figures."""
    data = _fit_slopes(context)
    fields = {
        "Slope": [
            format_interval(row.slope, row.low, row.high, decimals=2) for row in data.itertuples()
        ],
        "1-D rate": [f"{rate:.2f}" for rate in data.one_dimensional_rate],
        "Kernel rate": [f"{rate:.2f}" for rate in data.kernel_rate],
    }
    sizes = context.study.sizes
    title = f"Slope of log mean error on log n, for n from {min(sizes):,} to {max(sizes):,}"
    table = arrange_table(context.study, data, fields, title, ["metric", "estimator"])
    table.note = join_labels(
        "Intervals are 95%, for the average slope over these sizes. The squared error of a "
        "second-order kernel estimate falls asymptotically as ",
        Label("n^(-4/5)", "$n^{-4/5}$"),
        " in one dimension (1-D rate) and as ",
        Label("n^(-4/(d+4))", "$n^{-4/(d+4)}$"),
        " in d (kernel rate); its L1 error at half those rates.",
    )
    return {"slopes": table}, {}


def _fit_slopes(context: ReportContext) -> pd.DataFrame:
    study = context.study
    design_keys = [key for key in study.design_point_columns if key != "n"]
    keys = ["metric", *design_keys, *study.variant_columns]
    summary = context.summary[context.summary.metric.isin(METRIC_ORDERS)]
    records = []
    for values, rows in summary.groupby(keys, sort=False):
        usable = rows[np.isfinite(rows["mean"]) & (rows["mean"] > 0)]
        if len(usable) > 2:
            slope, standard_error = fit_log_log_slope(usable.n, usable["mean"], usable.mcse)
        else:
            slope = np.nan
            standard_error = np.nan
        half_width = ndtri(0.975) * standard_error
        order = METRIC_ORDERS[rows.metric.iloc[0]]
        univariate_rate = -0.4 * order
        kernel_rate = -2 * order / (rows.dim.iloc[0] + 4)
        records.append(
            (*values, slope, slope - half_width, slope + half_width, univariate_rate, kernel_rate)
        )
    columns = [*keys, "slope", "low", "high", "one_dimensional_rate", "kernel_rate"]
    return pd.DataFrame(records, columns=columns).sort_values("metric", kind="stable")
