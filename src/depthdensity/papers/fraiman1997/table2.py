"""Table 2 of Fraiman, Liu and Meloche (1997), for any design."""

import numpy as np
import pandas as pd

from depthdensity.papers.fraiman1997 import design as paper
from depthdensity.report.general_table import build_general_table
from depthdensity.report.labels import label_key_values
from depthdensity.report.render import ReportContext
from depthdensity.report.statistics import compute_statistics
from depthdensity.report.table_layout import join_sentences
from depthdensity.report.table_options import TableOptions
from depthdensity.report.tables import (
    MISSING_VALUE,
    Table,
    format_interval,
    format_number,
    format_with_error,
)
from depthdensity.study.summary import compute_paired_ratio

PRINTED = pd.DataFrame(
    {
        "printed_mean": [0.96, 0.32],
        "printed_sd": [0.28, 0.19],
        "printed_ratio": [np.nan, 3.0],
        "printed_estimator": list(paper.ENTRIES),
    }
)
ERROR_METRICS = ("ase", "relative_ase", "l1")
ZERO_DEPTH_CAPTION = (
    "Depth 0: the percentage of test points, if any, that the depth does not order, such as those "
    "outside the sample's convex hull."
)
MEAN_COLUMNS = ["mean", "sd", "mcse", "failures", "replicates"]
RATIO_COLUMNS = ["ratio", "ratio_low", "ratio_high"]
# Each metric's rows of `context.scores`, with one row per design point and estimator variant.
type ScoresByMetric = dict[str, pd.DataFrame]


def build_table2(context: ReportContext) -> Table:
    """Tabulate the errors of every estimator variant at every design point.

    Parameters
    ----------
    context : ReportContext
        The study and its results.

    Returns
    -------
    Table
        The comparison with the printed values, if the paper's design was run; then the means, the
        paired ratios, and the SDs and failures. `data` has one row per design point and variant.
    """
    scores = {
        metric: context.scores[context.scores.metric == metric].reset_index(drop=True)
        for metric in [*ERROR_METRICS, "zero_depth"]
    }
    printed_rows = paper.select_printed_rows(context.study, scores["ase"])
    data = _build_data(scores, printed_rows.index)
    tables = {}
    if len(printed_rows):
        tables["printed"] = _build_printed_table(context, data.loc[printed_rows.index])
    tables |= _build_error_tables(context)
    table = tables.pop(next(iter(tables)))
    table.data = data
    table.subtables = tables
    return table


def _build_data(scores: ScoresByMetric, printed_indices: pd.Index) -> pd.DataFrame:
    """Return the ASE's rows, with the printed values and the other metrics as further columns."""
    rows = scores["ase"]
    rows = rows.drop(columns=[column for column in rows if column.startswith("difference")])
    printed = PRINTED.iloc[: len(printed_indices)].set_index(printed_indices)
    return pd.concat(
        [
            rows.join(printed.drop(columns="printed_estimator")),
            (rows.sd / rows["mean"]).rename("sd_over_mean"),
            printed.printed_estimator,
            *(
                scores[metric][MEAN_COLUMNS + RATIO_COLUMNS].add_prefix(f"{metric}_")
                for metric in ("relative_ase", "l1")
            ),
            scores["zero_depth"][["mean", "mcse"]].add_prefix("zero_depth_"),
        ],
        axis=1,
    )


def _build_error_tables(context: ReportContext) -> dict[str, Table]:
    """Return the general tables of the error metrics, and of the points at depth 0 if any."""
    rows = compute_statistics(context, list(ERROR_METRICS))
    rows = rows.sort_values(
        "metric", key=lambda names: names.map(ERROR_METRICS.index), kind="stable"
    )
    depth_rows = rows[rows.depth != ""]
    # Naming a single depth estimator once keeps each row on one line of a printed page.
    is_by_depth = depth_rows.estimator.nunique() == 1 and depth_rows.depth.nunique() > 1
    row_key = "depth" if is_by_depth else "estimator"

    def build_table(selected_rows: pd.DataFrame, *statistics: str) -> Table:
        options = TableOptions(
            statistics=list(statistics),
            rows=[row_key],
            columns=["metric"],
            bold=statistics == ("mean",),
        )
        return build_general_table(context, selected_rows, options)

    tables = {"means": build_table(rows, "mean")}
    tables["means"].note = join_sentences(
        "The ASE is at the sample, and shrinks with the density as d grows. The relative ASE "
        "divides it by that of the estimate 0, so 1 means useless in any dimension. The L1 error "
        "is at most 2.",
        tables["means"].note,
    )
    if not context.is_baseline(rows).all():
        tables["ratios"] = build_table(rows[~context.is_baseline(rows)], "ratio")
    tables["sds"] = build_table(rows, "sd", "failures")
    zero_rows = compute_statistics(context, ["zero_depth"]).query("mean > 0")
    if len(zero_rows):
        options = TableOptions(columns=["depth"], scale=100, digits=1, caption=ZERO_DEPTH_CAPTION)
        tables["zero_depth"] = build_general_table(context, zero_rows, options)
    return tables


def _build_printed_table(context: ReportContext, rows: pd.DataFrame) -> Table:
    """Set the kernel estimate's row and the depth estimate's beside the printed values."""

    def format_two_digits(values: pd.Series) -> list[str]:
        return [format_number(value, 2) for value in values]

    kernel_errors, depth_errors = context.pivot_replicates(rows, ["ase"]).dropna().to_numpy().T
    ratio = MISSING_VALUE
    if len(kernel_errors):
        ratio = format_interval(*compute_paired_ratio(kernel_errors, depth_errors))
    lines = {
        "Mean (Monte Carlo error)": [
            format_with_error(row.mean, row.mcse) for row in rows.itertuples()
        ],
        "SD": format_two_digits(rows.sd),
        "SD / mean": format_two_digits(rows.sd_over_mean),
        "Ratio": ["", ratio],
        "Failures": list(rows.failures),
        "Printed mean": format_two_digits(rows.printed_mean),
        "Printed SD": format_two_digits(rows.printed_sd),
        "Printed SD / mean": format_two_digits(rows.printed_sd / rows.printed_mean),
        "Printed ratio": ["", format_number(rows.printed_ratio.iloc[1], 2)],
    }
    formatted = pd.DataFrame(
        [[name, *fields] for name, fields in lines.items()],
        dtype=object,
    )
    variant_keys = [key for key in context.study.variant_columns if key != "depth"]
    labels = [label_key_values(context.study, row, variant_keys) for _, row in rows.iterrows()]
    formatted.columns = pd.Index(["", *labels], dtype=object)
    caption = (
        f"1997 Table 2. Mean ASE at the sample over {context.replicates_label}: a normal with "
        f"correlation 0.9, d = {paper.DIM}, n = {paper.SIZE}, Mahalanobis depth."
    )
    note = (
        "Ratio: the kernel estimate's mean over the depth estimate's, on the same samples, with a "
        "95% interval. The printed means and SDs are on an unstated scale; the ratio and "
        "SD / mean are free of it."
    )
    return Table(caption, rows, formatted, note)
