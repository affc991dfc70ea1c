"""The general figure: one metric's means, box plots or paired ratios, by the study's keys."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.cbook import boxplot_stats
from matplotlib.figure import Figure

from depthdensity.plotting.style import add_caption, create_panels
from depthdensity.report.chart import NOT_APPLICABLE, Chart
from depthdensity.report.declarations import list_design
from depthdensity.report.figure_options import MAX_PANELS, FigureOptions, Layout, are_numbers
from depthdensity.report.figure_text import format_mathtext
from depthdensity.report.labels import NAMED_KEYS, label_key_values, sort_design_columns
from depthdensity.report.render import ReportContext
from depthdensity.report.statistics import compute_statistics
from depthdensity.report.value_axis import MAX_MAGNITUDE, MIN_SPAN_FRACTION
from depthdensity.study.config_schema import Study
from depthdensity.study.metric_names import parse_metric_name
from depthdensity.study.metrics import COVERAGE_LEVEL, get_metric

AXIS_LABELS = {"dim": "dimension d", "n": "sample size n"}
# The value that a metric has if the estimator is right.
NOMINAL_VALUES = {"coverage": COVERAGE_LEVEL, "point_error": 0}
# Metrics whose unit depends on the estimator and its depth.
ESTIMATOR_UNIT_METRICS = ("bandwidth", "oracle_value")
# Above this ratio between values, one log scale for all dimensions would compress every panel.
MAX_SHARED_SCALE_RATIO = 1000
# Numeric x values that differ by this factor get a log scale.
LOG_X_RATIO = 8
MAX_LISTED_FAILURES = 3


def build_report(context: ReportContext) -> tuple[dict[str, Any], dict[str, Figure]]:
    """Return no tables, and the figure that an entry of `figures` declares."""
    return {}, {context.output_name: plot_figure(context, context.options)}


def plot_default_figure(context: ReportContext, metric_name: str, kind: str) -> Figure:
    """Plot a metric over the whole study, at the width of a column if it has one design point."""
    panels = ["estimator", "depth"] if metric_name in ESTIMATOR_UNIT_METRICS else []
    design_point_count = context.summary.groupby(context.study.design_point_columns).ngroups
    width = "column" if design_point_count == 1 else "text"
    return plot_figure(
        context, FigureOptions(metric=metric_name, kind=kind, panels=panels, width=width)
    )


def plot_figure(context: ReportContext, options: FigureOptions) -> Figure:
    """Draw the figure that `options` describe.

    Parameters
    ----------
    context : ReportContext
        The study and its results.
    options : FigureOptions
        The metric, the kind and the layout. If the metric has no ratio, because higher is better
        or its mean is negative, `kind="ratio"` shows the paired difference.

    Returns
    -------
    Figure
        The figure, whose label is the caption.
    """
    study = context.study
    metric_name = options.get_metric_name(study)
    rows = compute_statistics(context, [metric_name], options.where)
    select_values = _select_comparisons if options.kind == "ratio" else _select_scores
    chart, description = select_values(context, options, rows)
    rows = chart.rows
    notes = [description]
    if (rows.y.isna() & (rows.failures > 0)).any():
        notes.append("A result whose fits all failed is omitted.")
    if (rows.y.isna() & (rows.replicates > 0)).any() or np.isinf(rows.y).any():
        notes.append("Infinite and undefined results are omitted.")
    rows = rows[np.isfinite(rows.y)]
    if rows.empty:
        figure, (ax,) = create_panels(1, 0.5, width=options.width_inches)
        ax.text(0.5, 0.5, "no finite values", ha="center")
        ax.set_axis_off()
    else:
        layout = options.plan_layout(study)
        notes += _describe_failures(context, rows)
        chart.rows = rows.assign(is_incomplete=rows.failures > 0)
        notes += arrange_chart(chart, study, layout, is_x_declared=bool(options.x))
        is_ratio = options.kind == "ratio" and chart.is_nonnegative
        if metric_name in ESTIMATOR_UNIT_METRICS and "estimator" in layout.panel_keys:
            notes += assign_scale_groups(chart, "panel")
        else:
            notes += assign_scale_groups(
                chart, "panel" if study.datasets and not is_ratio else None
            )
        figure = chart.draw()
        if any("symlog" in (ax.get_xscale(), ax.get_yscale()) for ax in figure.axes):
            notes.append("The scale is linear near 0 and logarithmic elsewhere.")
    add_caption(figure, "\n".join(filter(None, [options.caption, " ".join(notes)])))
    return figure


def _select_scores(
    context: ReportContext, options: FigureOptions, rows: pd.DataFrame
) -> tuple[Chart, str]:
    """Return a chart of means or of box plots, and its description."""
    study = context.study
    metric_name = options.get_metric_name(study)
    metric = get_metric(metric_name)
    replicates = context.select_replicates([metric_name], options.where)
    replicates = replicates[replicates.status == "ok"]
    label = study.get_label("metric", metric_name)
    suffix = f" \N{MULTIPLICATION SIGN} {options.scale:g}" if options.scale != 1 else ""
    if options.kind == "boxplot":
        keys = [*study.design_point_columns, *study.variant_columns]
        values = (options.scale * replicates.value).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        boxes = {
            key: boxplot_stats(group.to_numpy())[0]
            for key, group in values.groupby([replicates[key] for key in keys])
        }
        rows = rows.assign(
            box=[boxes.get(key, {}) for key in rows[keys].itertuples(index=False, name=None)]
        )
        rows = rows.assign(
            **{
                column: [box.get(statistic, np.nan) for box in rows.box]
                for column, statistic in {"y": "med", "low": "whislo", "high": "whishi"}.items()
            }
        )
        y_label = format_mathtext(label, suffix)
        description = (
            f"Box plots of {label}{suffix} over {context.replicates_label}. Symbols are medians, "
            "boxes span the quartiles, and whiskers reach the last value within 1.5 interquartile "
            "ranges. An arrowhead at the edge marks values beyond the axis."
        )
    else:
        rows = rows.assign(
            y=rows["mean"] * options.scale,
            low=rows.mean_low * options.scale,
            high=rows.mean_high * options.scale,
        )
        y_label = format_mathtext("mean ", label, suffix)
        description = f"Mean {label}{suffix} over {context.replicates_label}."
        is_random = rows.sd > 1e-12 * rows["mean"].abs()
        if is_random.any():
            description += " Bars are 95% t intervals for the mean."
        if (rows.sd.notna() & ~is_random).any():
            description += " A value that is the same in every replicate has no interval."
    # A user-defined error metric is `signed` only because its sign is not known in advance.
    can_be_negative = metric.signed and (
        metric.comparison != "ratio" or (replicates.value < 0).any()
    )
    chart = Chart(rows, "", y_label, options.width_inches, is_nonnegative=not can_be_negative)
    function_name, metric_options = parse_metric_name(metric_name)
    if function_name == "coverage":  # A t interval can exceed a proportion's maximum.
        chart.rows = rows.assign(high=rows.high.clip(upper=options.scale))
    if function_name in NOMINAL_VALUES:
        chart.reference = options.scale * metric_options.get("level", NOMINAL_VALUES[function_name])
        description += f" The grey line is the nominal value, {chart.reference:g}."
    return chart, description


def _select_comparisons(
    context: ReportContext, options: FigureOptions, rows: pd.DataFrame
) -> tuple[Chart, str]:
    """Return a chart of the paired comparisons with the baseline, and its description."""
    study = context.study
    metric_name = options.get_metric_name(study)
    is_error = get_metric(metric_name).comparison == "ratio"
    label = study.get_label("metric", metric_name)
    rows = rows[~context.is_baseline(rows)]
    has_ratio = is_error and rows.ratio.count() == rows.difference.count()
    column = "ratio" if has_ratio else "difference"
    rows = rows.assign(
        y=rows[column].astype(float),
        low=rows[f"{column}_low"].astype(float),
        high=rows[f"{column}_high"].astype(float),
        # A pair is lost if either fit failed.
        failures=context.replicate_count
        - rows.pairs.astype(float).fillna(context.replicate_count - rows.failures),
    )
    reference = 1 if has_ratio else 0
    description = (
        f"The mean {label} of the baseline ({context.baseline_label}) "
        f"{'divided by' if has_ratio else 'minus'} each estimator's, on the same "
        f"{context.replicates_label}; {'above' if is_error else 'below'} {reference}, the "
        "estimator is better. Bars are paired 95% intervals."
    )
    y_label = format_mathtext(label, f": baseline {'/' if has_ratio else 'minus'} estimator")
    chart = Chart(
        rows, "", y_label, options.width_inches, is_nonnegative=has_ratio, reference=reference
    )
    return chart, description


def _describe_failures(context: ReportContext, rows: pd.DataFrame) -> Iterator[str]:
    study = context.study
    design_keys = sort_design_columns(study.design_point_columns)
    keys = [*study.variant_columns, *(key for key in design_keys if rows[key].nunique() > 1)]
    rows = rows[rows.failures > 0].sort_values("failures", ascending=False, kind="stable")
    items = [
        f"{context.replicate_count - row['failures']:.0f} for {label_key_values(study, row, keys)}"
        for row in rows.head(MAX_LISTED_FAILURES).to_dict("records")
    ]
    if items:
        which = "The counts" if len(items) == len(rows) else "The lowest counts"
        yield (
            f"A circled result omits failed fits. {which} that remain of "
            f"{context.replicates_label}: {'; '.join(items)}."
        )


def get_style_indices(study: Study, rows: pd.DataFrame, series_keys: Sequence[str]) -> list[int]:
    """Return the index of each row's style, which depends on the study and not on `rows`.

    Each estimator has its index in the config. The other variants of all estimators follow, and
    then the values of any other key.
    """
    design = pd.DataFrame(list_design(study))
    variants = design[study.variant_columns].drop_duplicates()
    variants = variants.iloc[
        np.argsort(variants.estimator.map(list(study.estimators).index), kind="stable")
    ]
    variants = variants.iloc[np.argsort(variants.estimator.duplicated(), kind="stable")]
    keys = list(series_keys)
    if "estimator" in keys:
        levels = variants[keys].reset_index(drop=True).drop_duplicates()
    else:
        levels = design[keys].drop_duplicates().reset_index(drop=True)
        levels.index += len(study.estimators)
    index_by_values = dict(zip(map(tuple, levels.to_numpy()), levels.index, strict=True))
    return [index_by_values[tuple(values)] for values in rows[keys].astype(str).to_numpy()]


def _format_labels(study: Study, rows: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """Return each row's label as mathtext, with its names if another entry has that label too."""
    row_values = list(map(tuple, rows[list(keys)].to_numpy()))
    labels = {
        values: format_mathtext(label_key_values(study, dict(zip(keys, values, strict=True)), keys))
        for values in set(row_values)
    }
    counts = Counter(labels.values())
    for values, label in labels.items():
        if counts[label] > 1:
            labels[values] += format_mathtext(f" [{', '.join(filter(None, map(str, values)))}]")
    return [labels[values] or (NOT_APPLICABLE if keys else "") for values in row_values]


def arrange_chart(
    chart: Chart, study: Study, layout: Layout, is_x_declared: bool = True
) -> list[str]:
    """Add the columns `panel`, `series`, `style` and `x` to the chart's rows, and label its x axis.

    Returns
    -------
    list of str
        Sentences for the caption.
    """
    rows = chart.rows
    notes = []
    x_keys, series_keys, panel_keys = layout
    if study.datasets and "distribution" in panel_keys:
        panel_keys = [*panel_keys, "dim", "n"]
    if "estimator" not in panel_keys:
        # An estimator to which a panel's key does not apply is compared in every panel.
        for key in set(panel_keys) & set(study.variant_columns):
            values = [value for value in rows[key].unique() if value] or [""]
            rows = rows.assign(
                **{key: [[value] if value else values for value in rows[key]]}
            ).explode(key, ignore_index=True)
    constants = {}
    for key in [*sort_design_columns(study.design_point_columns), *study.variant_columns]:
        key_values = set(rows[key]) - {""}
        if key not in (*x_keys, *series_keys, *panel_keys) and len(key_values) == 1:
            constants[key] = key_values.pop()
    if constant_label := label_key_values(study, constants, constants):
        notes.append(f"Setting: {constant_label}.")
    rows = rows.assign(
        panel=_format_labels(study, rows, panel_keys),
        series=_format_labels(study, rows, series_keys),
        style=get_style_indices(study, rows, series_keys),
    )
    titles = rows.panel.unique()
    if len(titles) > MAX_PANELS:
        notes.append(f"These are the first {MAX_PANELS} of {len(titles)} panels.")
        rows = rows[rows.panel.isin(titles[:MAX_PANELS])]

    x_key = x_keys[0]
    values = rows[x_key].astype(str)
    if len(x_keys) > 1 or x_key in NAMED_KEYS:
        rows = rows.assign(x=_format_labels(study, rows, x_keys))
        if x_key == "estimator":
            rows = rows.assign(x_order=rows.estimator.map(list(study.estimators).index))
        chart.is_horizontal = not is_x_declared
    else:
        chart.x_label = format_mathtext(AXIS_LABELS.get(x_key, x_key))
        is_applicable = values != ""
        if not is_applicable.all():
            notes.append(f"At {NOT_APPLICABLE}: results for which {x_key} is not varied.")
        if is_applicable.any() and are_numbers(values[is_applicable]):
            numbers = pd.to_numeric(values.where(is_applicable))
            rows = rows.assign(x=numbers)
            chart.is_log_x = x_key != "dim" and numbers.max() >= LOG_X_RATIO * numbers.min() > 0
            chart.is_log_x |= x_key == "n" and numbers.nunique() > 1
        if "box" in rows or "x" not in rows:
            rows = rows.assign(
                x_order=rows.get("x", ~is_applicable),
                x=[format_mathtext(value) or NOT_APPLICABLE for value in values],
            )
    chart.rows = rows
    return notes


def assign_scale_groups(chart: Chart, column: str | None = None) -> list[str]:
    """Let panels share a scale unless that would compress one, or only if `column` is equal.

    Returns
    -------
    list of str
        Sentences for the caption.
    """
    rows = chart.rows
    if column is None and chart.is_nonnegative and rows.y.min() > 0:
        if (
            rows.y.max() > MAX_SHARED_SCALE_RATIO * rows.y.min()
            and (rows.groupby("panel").dim.nunique() == 1).all()
        ):
            column = "dim"
    elif column is None and not chart.is_nonnegative:
        panels = rows.groupby("panel")
        spans = panels.high.max() - panels.low.min()
        if ((spans > 0) & (spans < MIN_SPAN_FRACTION * (rows.high.max() - rows.low.min()))).any():
            column = "panel"
    if column is None or rows[column].nunique() == 1:
        return []
    chart.rows = rows.assign(scale_group=rows[column])
    if column == "dim":
        chart.rows = chart.rows.sort_values("dim", kind="stable")
        return ["Panels of one dimension share a scale."]
    return ["Each panel has its own scale."]
