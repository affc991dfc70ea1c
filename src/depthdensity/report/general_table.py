"""The general table: statistics of metrics, by any keys of the results."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from depthdensity.report.render import ReportContext
from depthdensity.report.significance import describe_tests, mark_best_results
from depthdensity.report.statistics import compute_statistics
from depthdensity.report.table_layout import arrange_table, join_sentences
from depthdensity.report.table_options import TableOptions
from depthdensity.report.tables import Table, format_interval, format_number, format_with_error
from depthdensity.study.labels import Label, join_labels
from depthdensity.study.metrics import get_metric

SEARCH_BOUNDARY_MARK = "†"
HEADINGS = {
    "mean": "Mean",
    "sd": "SD",
    "median": "Median",
    "iqr": "IQR",
    "ratio": "Ratio",
    "failures": "Failures",
}
# The statistics that are in the metric's unit, and so are multiplied by `scale`.
SCALED_STATISTICS = ("mean", "sd", "median", "iqr")
COLUMN_SUFFIXES = ("", "_mcse", "_low", "_high")
MIN_RATIO_DECIMALS = 2


def build_report(context: ReportContext) -> tuple[dict[str, Table], dict[str, Figure]]:
    """Return the table that `context.options` declares, and no figures."""
    options = context.options
    rows = compute_statistics(context, [options.get_metric_name(context.study)], options.where)
    table = build_general_table(context, rows, options)
    table.width_inches = options.width_inches
    return {context.output_name: table}, {}


def build_general_table(context: ReportContext, rows: pd.DataFrame, options: TableOptions) -> Table:
    """Tabulate statistics, with the best in bold and a note that explains the entries.

    Parameters
    ----------
    context : ReportContext
        The study and its results.
    rows : DataFrame
        Rows of `compute_statistics`. With several metrics, `metric` is a key like any other.
    options : TableOptions
        The statistics, the layout and the format. `metric`, `where` and `width` are not used.

    Returns
    -------
    Table
        The table. Its data has the statistics and their Monte Carlo errors, without `scale`.
    """
    study = context.study
    statistics = options.statistics
    is_baseline = context.is_baseline(rows)
    rows = rows.astype({f"ratio{end}": float for end in COLUMN_SUFFIXES})
    has_ratio = rows["mean"].between(0, np.inf, inclusive="neither")
    rows.loc[is_baseline & has_ratio, ["ratio", "ratio_mcse"]] = (1, 0)
    compared = [name for name in statistics if name in ("mean", "median")]
    compared = compared or [name for name in statistics if name == "ratio"]
    bold = {name: mark_best_results(context, rows, name) for name in compared if options.bold}
    bold = {name: marks for name, marks in bold.items() if marks.any()}
    fields: dict[str, Sequence[str | None]] = {
        name: [_format_field(row, name, options) for row in rows.itertuples()]
        for name in statistics
    }
    if "ratio" in statistics[1:]:
        pairs = zip(fields["ratio"], is_baseline, strict=True)
        fields["ratio"] = [None if is_omitted else text for text, is_omitted in pairs]
    table = arrange_table(
        study,
        rows,
        {HEADINGS[name]: texts for name, texts in fields.items()},
        _format_title(context, rows, options),
        options.rows,
        options.columns,
        {HEADINGS[name]: marks for name, marks in bold.items()},
    )
    table.note = join_sentences(
        table.caption if options.caption else "",
        *_describe_statistics(context, rows, options),
        _describe_bold(context, rows, list(bold)),
        *_describe_marks(rows, statistics),
        table.note,
    )
    table.caption = options.caption or table.caption
    names = [name + end for name in statistics for end in COLUMN_SUFFIXES]
    names = [*study.design_point_columns, *study.variant_columns, "metric", *names]
    names += ["replicates", "failures"]
    table.data = rows[[name for name in dict.fromkeys(names) if name in rows]].assign(
        **{f"{name}_bold": marks for name, marks in bold.items()}
    )
    return table


def _format_field(row: Any, statistic: str, options: TableOptions) -> str:
    """Format one statistic of a row of `compute_statistics`. The first one carries the marks."""
    if statistic == "failures":
        return f"{row.failures:,}"
    shows_failures = row.failures and "failures" not in options.statistics
    is_first = statistic == next(name for name in options.statistics if name != "failures")
    failure_mark = f" [{row.failures}]" if shows_failures and is_first else ""
    if row.replicates == 0:
        return f"failed{failure_mark}" if row.failures else "not defined"
    text = _format_statistic(row, statistic, options)
    return text + SEARCH_BOUNDARY_MARK * bool(row.on_edge and is_first) + failure_mark


def _format_statistic(row: Any, statistic: str, options: TableOptions) -> str:
    decimals = options.digits
    value = getattr(row, statistic)
    if np.isnan(value):
        return "not defined"
    if statistic == "ratio":
        if decimals is not None and set(options.statistics) & set(SCALED_STATISTICS):
            decimals = max(decimals, MIN_RATIO_DECIMALS)
        if row.ratio_mcse == 0 and np.isnan(row.ratio_low):  # The baseline.
            return format_number(value, 1, decimals)
        low, high = (row.ratio_low, row.ratio_high) if options.errors else (np.nan, np.nan)
        return format_interval(value, low, high, decimals=decimals)
    value *= options.scale
    if statistic == "mean" and row.infinite_share > 0:
        return f"{format_number(value)} ({100 * row.infinite_share:.3g}%)"
    if statistic == "mean" and options.errors:
        return format_with_error(value, options.scale * row.mcse, decimals)
    return format_number(value, decimals=decimals)


def _name_statistics(names: Sequence[str], conjunction: str = "and") -> str:
    """Return a phrase such as "mean, SD and median"."""
    *others, last = (HEADINGS[name] if HEADINGS[name].isupper() else name for name in names)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def _format_title(context: ReportContext, rows: pd.DataFrame, options: TableOptions) -> Label:
    statistics = options.statistics
    phrase = _name_statistics(statistics).replace("ratio", "paired ratio")
    parts = [phrase[0].upper() + phrase[1:]]
    if rows.metric.nunique() == 1:
        is_adjective = set(statistics) <= {"mean", "median"}
        parts += [" " if is_adjective else " of the "]
        parts += [context.study.get_label("metric", rows.metric.iloc[0])]
    else:
        parts += [" of each metric"]
    if options.scale != 1 and set(statistics) & set(SCALED_STATISTICS):
        parts += [f" \N{MULTIPLICATION SIGN} {options.scale:,.10g}"]
    if statistics == ["mean"] and options.errors:
        parts += [" (Monte Carlo error)"]
    return join_labels(*parts, f" over {context.replicates_label}")


def _describe_statistics(
    context: ReportContext, rows: pd.DataFrame, options: TableOptions
) -> Iterator[str]:
    statistics = options.statistics
    if options.errors and "mean" in statistics and len(statistics) > 1:
        yield "A mean's Monte Carlo error is in parentheses."
    if "ratio" in statistics:
        yield join_labels(
            "Ratio: the mean of ",
            context.baseline_label,
            " over the estimator's, on the samples that both scored",
            ", with a 95% interval" * options.errors,
            "; above 1, the estimator is better.",
        )
    largest_errors = []
    for name in statistics:
        is_printed = name == "failures" or (options.errors and name in ("mean", "ratio"))
        error = rows[f"{name}_mcse"].max() * (options.scale if name in SCALED_STATISTICS else 1)
        if not is_printed and rows.metric.nunique() == 1 and error >= 0:
            largest_errors.append(f"{format_number(error, 2)} ({_name_statistics([name])})")
    if largest_errors:
        yield f"Largest Monte Carlo error: {', '.join(largest_errors)}."
    if context.study.datasets:
        yield "Errors and tests treat the folds as independent, so they are approximate."


def _describe_bold(context: ReportContext, rows: pd.DataFrame, statistics: Sequence[str]) -> str:
    if not statistics:
        return ""
    directions = {get_metric(name).comparison for name in rows.metric.unique()} - {""}
    extreme = "lowest" if directions == {"ratio"} and statistics != ["ratio"] else "highest"
    extreme = "best" if len(directions) > 1 else extreme
    tests = {describe_tests(context, name): name for name in statistics}
    if len(tests) > 1:
        test_text = " or, ".join(f"for a {name}, by {test}" for test, name in tests.items())
        test_text = f", {test_text}"
    else:
        test_text = f" by {next(iter(tests))}"
    text = (
        f"Bold: the estimator with the {extreme} {_name_statistics(statistics, 'or')}, and any not "
        f"significantly worse on the same samples{test_text}."
    )
    if rows.failures.any():
        text += (
            " A failed fit ranks last, and an estimator with failures that ranks significantly "
            f"worse than another does not count as the {extreme}."
        )
    return text


def _describe_marks(rows: pd.DataFrame, statistics: Sequence[str]) -> Iterator[str]:
    if statistics == ["failures"]:
        return
    if rows.failures.any() and "failures" in statistics:
        yield "Failed fits are left out of the other statistics."
    elif rows.failures.any():
        yield f"[k]: k fits failed, and are left out of the {_name_statistics(statistics)}."
    if "mean" in statistics and rows.infinite_share.any():
        yield "Infinite (p): in that proportion of the fits."
    if rows.on_edge.any():
        yield f"{SEARCH_BOUNDARY_MARK}: in some fits, an oracle's optimum was at a search bound."
