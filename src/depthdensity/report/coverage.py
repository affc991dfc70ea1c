"""The coverage and the mean width of pointwise confidence intervals."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from depthdensity.report.general_table import build_general_table
from depthdensity.report.render import ReportContext
from depthdensity.report.statistics import compute_statistics
from depthdensity.report.table_layout import arrange_table
from depthdensity.report.table_options import TableOptions
from depthdensity.report.tables import Table, format_number


def build_report(context: ReportContext) -> tuple[dict[str, Table], dict[str, Figure]]:
    """Return the table of coverages, with subtables of widths and their slopes, and no figures."""
    caption = "The percentage of test points whose 95% interval contains the true density."
    coverages = compute_statistics(context, ["coverage"])
    widths = compute_statistics(context, ["interval_width"])
    table = build_general_table(context, coverages, TableOptions(scale=100, caption=caption))
    table.data = _summarize_intervals(context)
    table.subtables["widths"] = build_general_table(context, widths, TableOptions())
    slopes = table.data[table.data.n > table.data.n.min()]
    if slopes.slope.notna().any():
        table.subtables["slopes"] = arrange_table(
            context.study,
            slopes,
            {"Slope": [format_number(slope, decimals=2) for slope in slopes.slope]},
            "The slope of log mean width on log n, from the previous sample size",
            column_keys=["estimator"],
        )
    return {"intervals": table}, {}


def _summarize_intervals(context: ReportContext) -> pd.DataFrame:
    """Join coverage and width, and add the slope of log width on log n from the previous n."""
    keys = [*context.study.design_point_columns, *context.study.variant_columns]
    summary = context.summary.set_index(keys)
    coverages = summary.loc[summary.metric == "coverage", ["mean", "mcse"]]
    widths = summary.loc[summary.metric == "interval_width", ["mean", "mcse"]]
    data = coverages.add_prefix("coverage_").join(widths.add_prefix("width_")).reset_index()
    series = data.groupby([key for key in keys if key != "n"], sort=False)
    with np.errstate(invalid="ignore", divide="ignore"):
        log_width_ratio = np.log(data.width_mean / series.width_mean.shift())
        log_size_ratio = np.log(data.n / series.n.shift())
        data["slope"] = log_width_ratio / log_size_ratio
    return data
