"""Figure 1 of Fraiman, Liu and Meloche (1997), for any design."""

from string import ascii_lowercase

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from depthdensity.papers.fraiman1997 import design as paper
from depthdensity.plotting.style import add_caption, create_panels, wrap_to_inches
from depthdensity.report import contours
from depthdensity.report.contour_plan import ContourOptions
from depthdensity.report.figure_text import format_mathtext
from depthdensity.report.labels import label_key_values, label_variant
from depthdensity.report.render import ReportContext
from depthdensity.report.tables import format_number
from depthdensity.report.window import Window, choose_window
from depthdensity.study.refit import regenerate_replicate
from depthdensity.study.samples import Replicate

SYMBOLS = {"bandwidth": "h", "ase": "ASE"}


def find_typical_replicate(scores: pd.DataFrame) -> int:
    """Find the replicate whose ranks have the least maximum distance from the median rank.

    Only the replicates with the fewest missing scores are candidates. Ties go to the least total
    distance, and then to the first replicate.

    Parameters
    ----------
    scores : DataFrame of shape (n_replicates, n_scores)
        The scores, indexed by replicate, with NaN where a fit has none.

    Returns
    -------
    int
        The index label of the replicate.
    """
    counts = scores.count()
    distances = ((scores.rank() - (counts + 1) / 2).abs() / counts).fillna(0)
    sort_keys = [distances.sum(axis=1), distances.max(axis=1), -scores.count(axis=1)]
    return int(scores.index[np.lexsort(sort_keys)[0]])


def draw_figure1(context: ReportContext) -> Figure:
    """Draw the sample, the true density and two estimates of a typical replicate."""
    study = context.study
    rows = _select_estimators(context)
    scores = context.pivot_replicates(rows, list(SYMBOLS))
    replicate_index = find_typical_replicate(scores)
    labels = [label_variant(study, row) for _, row in rows.iterrows()]
    rows = rows.assign(replicate=replicate_index)
    replicate = regenerate_replicate(study, context.seed, rows.iloc[0])
    window = choose_window(replicate, ContourOptions())
    panels = list(contours.build_panels(context, rows.assign(status="ok"), replicate, window, ""))
    for index, position in enumerate(range(len(panels) - len(rows), len(panels))):
        if panels[position].density is not None:
            subtitle = _format_scores(scores.loc[replicate_index], index)
            panels[position] = panels[position]._replace(subtitle=subtitle, confidence_band=None)

    figure, legend_text = _draw_panels(panels, window, replicate)
    caption = str(label_key_values(study, rows.iloc[0], study.design_point_columns))
    caption += f": replicate {replicate_index}"
    medians = [
        f"{text} for {label}"
        for index, label in enumerate(labels)
        if (text := _format_scores(scores.median(), index))
    ]
    if medians:
        caption += (
            ", whose ranks in each estimate's bandwidth h and ASE have the least maximum distance "
            f"from the median rank. The medians over {context.replicates_label} are "
            f"{'; '.join(medians)}"
        )
    legend_text += contours.describe_failures(panels)
    add_caption(figure, f"{caption}. {contours.describe_window(window)}{legend_text}")
    return figure


def _select_estimators(context: ReportContext) -> pd.DataFrame:
    """Return the ASE's summary rows of at most two estimator variants at one design point.

    The design point is the paper's if it was run, and otherwise the first. The variants are the
    paper's, or else the baseline and the first that differs from it in using a depth.
    """
    study = context.study
    rows = context.scores[context.scores.metric == "ase"]
    if len(printed_rows := paper.select_printed_rows(study, rows)):
        return printed_rows
    if len(printed_point_rows := paper.select_printed_design_point(study, rows)):
        rows = printed_point_rows
    rows = rows.merge(rows[study.design_point_columns].head(1))
    rows = rows.iloc[np.lexsort([~context.is_baseline(rows), rows.replicates == 0])]
    uses_depth = rows.depth != ""
    is_same_kind = uses_depth == uses_depth.iloc[0]
    others = rows.iloc[1:].iloc[np.argsort(is_same_kind.iloc[1:], kind="stable")]
    return pd.concat([rows.head(1), others.head(1)])


def _format_scores(scores: pd.Series, estimator_index: int) -> str:
    return ", ".join(
        f"{symbol} = {format_number(scores[metric, estimator_index], 2)}"
        for metric, symbol in SYMBOLS.items()
        if not np.isnan(scores[metric, estimator_index])
    )


def _draw_panels(
    panels: list[contours.Panel], window: Window, replicate: Replicate
) -> tuple[Figure, str]:
    """Return the figure, and the caption's explanation of its symbols."""
    axis_names = [contours.format_axis_name(axis) for axis in window.axes]
    legend_text = ""
    if window.dim == 1:
        axis_names.append("density")
        figure, axes = create_panels(len(panels), 2.7, sharex=True, sharey=True)
        if any(panel.density for panel in panels):
            legend_text = contours.draw_curve_panels(axes, panels, window, replicate)
    else:
        panels = [contours.Panel("sample", f"n = {replicate.n}", None), *panels]
        figure, axes = create_panels(len(panels), 3.15 if len(panels) == 4 else 2.2)
        legend_text = contours.draw_contour_panels(axes, panels, window, replicate)
        for ax in axes:
            ax.set(xlim=window.limits[0], ylim=window.limits[1], box_aspect=1)
            ax.locator_params(nbins=4)
        if window.dim > 2:
            points = replicate.sample[: contours.MAX_PLOTTED_POINTS, window.axes]
            contours.draw_sample(axes[0], points)
            axes[0].autoscale()
            legend_text += f" Dots: {len(points)} sample points, projected on the two axes."
    title_width = figure.get_figwidth() / (3 if len(panels) == 3 else 2) - 0.6
    for letter, ax, panel in zip(ascii_lowercase, axes, panels, strict=False):
        subtitle = "failed" if panel.error_message else panel.subtitle
        title = format_mathtext(f"({letter}) ", panel.title, "\n", subtitle).strip()
        ax.set_title(wrap_to_inches(title, title_width), loc="left", y=1)
        ax.set(xlabel=axis_names[0], ylabel=axis_names[1])
    return figure, legend_text
