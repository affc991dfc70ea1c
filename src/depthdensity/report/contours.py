"""The true density and each estimate of the median replicate, as contours or as curves."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.contour import QuadContourSet
from matplotlib.figure import Figure

from depthdensity.core.validation import Array
from depthdensity.estimators.base import DensityEstimator
from depthdensity.plotting.style import (
    TEXT_WIDTH_INCHES,
    add_caption,
    create_panels,
    get_font_size,
    measure_inches,
    measure_longest_word,
    wrap_to_inches,
)
from depthdensity.report.contour_plan import plan_contour_figures
from depthdensity.report.figure_text import format_mathtext
from depthdensity.report.labels import label_key_values, label_variant, sort_design_columns
from depthdensity.report.render import ReportContext
from depthdensity.report.tables import format_number
from depthdensity.report.window import DensityGrid, Window, choose_window
from depthdensity.study.labels import join_labels
from depthdensity.study.metrics import get_metric
from depthdensity.study.refit import regenerate_replicate
from depthdensity.study.samples import Replicate

# The fractions of the true density's mass on the plane that its contours enclose.
CONTOUR_PROBABILITIES = [0.95, 0.8, 0.6, 0.4, 0.2]
CONFIDENCE_LEVEL = 0.95
MAX_PLOTTED_POINTS = 1000
MAX_CAPTION_COORDINATES = 30
TEXT_BOX_STYLE = {"facecolor": "white", "linewidth": 0, "pad": 1}
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


class Panel(NamedTuple):
    """The content of one panel of a figure.

    Attributes
    ----------
    title, subtitle : str
        The estimator's label, and its score.
    density : DensityGrid or None
        The density to draw, or None if the fit failed.
    confidence_band : pair of ndarray of shape (n_steps,), or None
        The pointwise lower and upper limits, in one dimension only.
    error_message : str
        Why the fit failed.
    """

    title: str
    subtitle: str
    density: DensityGrid | None
    confidence_band: Any = None
    error_message: str = ""


def build_report(context: ReportContext) -> tuple[dict[str, Any], dict[str, Callable[[], Figure]]]:
    """Return no tables, and a function that draws the figure of each selected design point."""
    design_points = plan_contour_figures(context.study, context.options)
    return {}, {
        name: partial(_plot_design_point, context, design_point)
        for name, design_point in design_points.items()
    }


def find_median_replicate(rows: pd.DataFrame) -> tuple[int, str]:
    """Find the replicate whose mean rank over the estimators is the median.

    Only the replicates with the fewest failed fits are ranked. The metric `seconds` is never
    used, because it differs between runs.

    Parameters
    ----------
    rows : DataFrame
        The rows of replicates.csv for one design point, with a column `label` for the variant.

    Returns
    -------
    replicate_index : int
        The median replicate, or the first if no row has a score.
    metric_name : str
        The metric used for ranking, or "" if no row has a score.
    """
    scored = rows[(rows.status == "ok") & (rows.metric != "seconds")]
    if scored.empty:
        return int(rows.replicate.iloc[0]), ""
    estimator_counts = scored.groupby("metric", sort=False).label.nunique()
    metric_name = max(
        estimator_counts.index,
        key=lambda name: (bool(get_metric(name).comparison), estimator_counts[name]),
    )
    scores = scored[scored.metric == metric_name].pivot(
        index="replicate", columns="label", values="value"
    )
    score_counts = scores.count(axis=1)
    most_complete = scores[score_counts == score_counts.max()]
    mean_ranks = most_complete.rank().mean(axis=1).sort_values(kind="stable")
    return int(mean_ranks.index[(len(mean_ranks) - 1) // 2]), metric_name


def format_axis_name(axis: int) -> str:
    """Return the name of a zero-based coordinate: "x₁" for 0."""
    return f"x{axis + 1}".translate(SUBSCRIPTS)


def compute_contour_levels(density: Array) -> Array:
    """Compute the levels whose contours enclose `CONTOUR_PROBABILITIES` of the mass.

    Parameters
    ----------
    density : ndarray of shape (n_steps, n_steps)
        Density values on a regular grid, scaled to a maximum of 1.

    Returns
    -------
    ndarray of shape (n_levels,)
        Increasing levels, rounded to two significant digits.
    """
    descending = np.sort(density, axis=None)[::-1]
    masses = np.multiply(CONTOUR_PROBABILITIES, descending.sum())
    exact_levels = descending[np.searchsorted(descending.cumsum(), masses)]
    levels = np.unique([float(f"{level:.2g}") for level in exact_levels])
    levels = levels[(levels > 0) & (levels < 1)]
    if len(levels) <= 2:  # The density is flat at its maximum.
        return np.array([0.25, 0.5, 0.75, 1.25])
    return levels


def draw_contours(ax: Axes, grid: list[Array], density: Array, levels: Array) -> QuadContourSet:
    """Draw filled contours, in equal steps of grey whatever the spacing of the levels.

    Parameters
    ----------
    ax : Axes
        The axes to draw on.
    grid : list of two ndarray of shape (n_steps,)
        The horizontal and the vertical coordinates.
    density : ndarray of shape (n_steps, n_steps)
        The values, with the horizontal coordinate along the first axis.
    levels : ndarray of shape (n_levels,)
        Increasing contour levels.

    Returns
    -------
    QuadContourSet
        The filled contours.
    """
    colors = [str(grey) for grey in np.linspace(0.94, 0.5, len(levels))]
    filled_contours = ax.contourf(*grid, density.T, [*levels, np.inf], colors=colors)
    if density.max() > levels[0]:
        ax.contour(*grid, density.T, levels, colors="black", linewidths=0.4)
    ax.locator_params(nbins=4)
    return filled_contours


def _plot_design_point(context: ReportContext, design_point: dict[str, Any]) -> Figure:
    rows = context.select_rows(context.replicates, design_point)
    rows = rows.assign(label=rows.groupby(context.study.variant_columns).ngroup())
    replicate_index, metric_name = find_median_replicate(rows)
    is_plotted_metric = rows.metric == (metric_name or rows.metric.iloc[0])
    rows = rows[(rows.replicate == replicate_index) & is_plotted_metric]
    replicate = regenerate_replicate(context.study, context.seed, rows.iloc[0])
    window = choose_window(replicate, context.options)
    panels = list(build_panels(context, rows, replicate, window, metric_name))

    figure, axes = _create_figure(panels, window)
    legend_text = ""
    if any(panel.density is not None for panel in panels):
        draw_panels = draw_curve_panels if window.dim == 1 else draw_contour_panels
        legend_text = draw_panels(axes, panels, window, replicate)
    axis_names = [format_axis_name(axis) for axis in window.axes]
    figure.supxlabel(axis_names[0])
    figure.supylabel("density" if window.dim == 1 else axis_names[1])

    setting = design_point | {"dim": window.dim, "n": replicate.n}
    caption = str(label_key_values(context.study, setting, sort_design_columns(list(setting))))
    caption += f": {'fold' if context.study.datasets else 'replicate'} {replicate_index}"
    if metric_name:
        metric_label = context.study.get_label("metric", metric_name)
        caption += f", the median by the estimators' mean rank in {metric_label}"
    add_caption(
        figure, f"{caption}. {describe_window(window)}{legend_text}{describe_failures(panels)}"
    )
    return figure


def _create_figure(panels: list[Panel], window: Window) -> tuple[Figure, list[Axes]]:
    """Create titled axes for each panel, and mark those whose fit failed."""
    column_count = 3 if len(panels) in (5, 6, 9) else min(len(panels), 4)
    titles = [format_mathtext(panel.title, "\n", panel.subtitle) for panel in panels]
    available_width = TEXT_WIDTH_INCHES - 0.6
    word_width = measure_longest_word(titles, get_font_size()) + 0.15
    column_count = int(np.clip(available_width // word_width, 1, column_count))
    panel_width = min(available_width / column_count, 4.0)
    titles = [wrap_to_inches(title, panel_width - 0.14) for title in titles]
    panel_height = min(panel_width, 3.0) * (0.8 if window.dim == 1 else 1)
    panel_height += max(measure_inches(title, get_font_size())[1] for title in titles) + 0.05
    figure, axes = create_panels(len(panels), panel_height, column_count, sharex=True, sharey=True)
    for ax, title, panel in zip(axes, titles, panels, strict=True):
        ax.set_title(title, y=1)
        if panel.density is None:
            ax.text(0.5, 0.5, "failed", ha="center", transform=ax.transAxes)
    return figure, axes


def build_panels(
    context: ReportContext,
    rows: pd.DataFrame,
    replicate: Replicate,
    window: Window,
    metric_name: str,
) -> Iterator[Panel]:
    """Yield a panel for the true density if d > 1, then refit and yield each row's estimator."""
    if replicate.truth is not None and window.dim > 1:
        yield Panel("true density", "", window.evaluate_density(replicate.truth))
    study = context.study
    if metric_name in study.labels.get("metric", {}):
        metric_label: str = study.get_label("metric", metric_name)
    else:  # A built-in label is too long for a panel.
        metric_label = re.split("[.:]", metric_name.partition("(")[0])[-1]
    for _, row in rows.iterrows():
        label = label_variant(study, row)
        score_text = (
            join_labels(metric_label, f" = {format_number(row.value)}") if metric_name else ""
        )
        try:
            fit = context.refit_replicate(row, replicate)
            density = window.evaluate_density(fit)
        except Exception as error:
            yield Panel(label, "", None, error_message=str(error) or type(error).__name__)
        else:
            subtitle = {"ok": score_text, "failed": "scoring failed"}.get(row.status, "")
            confidence_band = _compute_confidence_band(fit.model, density.grid)
            yield Panel(label, subtitle, density, confidence_band)


def _compute_confidence_band(model: Any, grid: list[Array]) -> Any:
    if len(grid) > 1 or not isinstance(model, DensityEstimator):
        return None
    try:
        return model.interval(grid[0][:, None], CONFIDENCE_LEVEL)
    except ValueError:  # A half-sample is too small to fit.
        return None


def describe_failures(panels: list[Panel]) -> str:
    """Return the caption's sentences on the fits that failed, each after a space."""
    return "".join(
        f" The fit of {panel.title} failed: {' '.join(panel.error_message.split()).rstrip('.')}."
        for panel in panels
        if panel.error_message
    )


def describe_window(window: Window) -> str:
    """Return the caption's sentence on the slice or the marginal, or "" if d <= 2."""
    if window.dim <= 2:
        return ""
    plane = " and ".join(map(format_axis_name, window.axes))
    if window.slice_point is None:
        return f"The marginal density of {plane}. "
    fixed_values = window.slice_point[window.other_axes]
    if np.ptp(fixed_values) == 0:
        return f"A slice: every coordinate but {plane} is {fixed_values[0]:.3g}. "
    coordinates = [
        f"{format_axis_name(axis)} = {value:.3g}"
        for axis, value in zip(window.other_axes, fixed_values, strict=True)
    ]
    omitted_count = len(coordinates) - MAX_CAPTION_COORDINATES
    suffix = f", and {omitted_count} more" if omitted_count > 0 else ""
    return f"A slice at {', '.join(coordinates[:MAX_CAPTION_COORDINATES])}{suffix}. "


def draw_curve_panels(
    axes: list[Axes], panels: list[Panel], window: Window, replicate: Replicate
) -> str:
    """Draw univariate densities, and return the caption's explanation of the symbols."""
    (grid,) = next(panel.density.grid for panel in panels if panel.density)
    true_density = None if replicate.truth is None else replicate.truth.pdf(grid[:, None])
    sample = replicate.sample[:MAX_PLOTTED_POINTS, 0]
    maxima = []
    for ax, panel in zip(axes, panels, strict=True):
        if panel.confidence_band is not None:
            ax.fill_between(grid, *panel.confidence_band, color="0.82", linewidth=0)
        if true_density is not None:
            ax.plot(grid, true_density, "--", color="0.3")
        if panel.density is not None:
            estimate = np.exp(panel.density.log_density)
            ax.plot(grid, estimate, "k")
            maxima.append(estimate.max())
        ax.plot(sample, 0 * sample, "|", color="0.4", markeredgewidth=0.3, markersize=6)

    # Clip the y limit, so that one extreme estimate does not compress the other curves.
    if true_density is None:
        reference_maximum = np.median(maxima)
    else:
        reference_maximum = true_density[np.isfinite(true_density)].max()
    y_limit = 1.25 * np.clip(max(maxima), reference_maximum, 2 * reference_maximum)
    bands = np.ravel(
        [panel.confidence_band for panel in panels if panel.confidence_band is not None]
    )
    band_limit = 1.05 * bands[np.isfinite(bands)].max(initial=0)
    is_square_root_scale = band_limit > 2 * y_limit
    if is_square_root_scale:
        axes[0].set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
    y_limit = max(y_limit, band_limit)
    axes[0].set(xlim=window.limits[0], ylim=(0, y_limit))

    text = "Solid: the estimate. "
    if true_density is not None:
        text += "Dashed: the true density. "
    if any(panel.confidence_band is not None for panel in panels):
        text += f"Shaded: pointwise {CONFIDENCE_LEVEL:.0%} intervals. "
    if is_square_root_scale:
        text += "The density axis has a square-root scale. "
    if max(maxima) > y_limit:
        text += f"The axis ends at {format_number(y_limit)}, below the highest estimate. "
    return f"{text}Ticks: {_describe_sample(replicate, window)}."


def draw_contour_panels(
    axes: list[Axes], panels: list[Panel], window: Window, replicate: Replicate
) -> str:
    """Draw bivariate densities, and return the caption's explanation of the symbols.

    Values are relative to the first panel's maximum, because densities underflow at large d.
    """
    reference = next(panel.density for panel in panels if panel.density)
    log_maximum = reference.log_density[np.isfinite(reference.log_density)].max(initial=-1e300)
    levels = compute_contour_levels(np.exp(np.minimum(reference.log_density - log_maximum, 0)))
    has_rescaled_panel = False
    for ax, panel in zip(axes, panels, strict=True):
        if panel.density is None:
            continue
        grid = panel.density.grid
        relative_density = np.exp(np.minimum(panel.density.log_density - log_maximum, 50))
        relative_maximum = relative_density.max()
        draw_contours(ax, grid, relative_density, levels)
        if 0 < relative_maximum <= levels[0]:
            rescaled = relative_density.T / relative_maximum
            ax.contour(*grid, rescaled, levels, colors="0.4", linewidths=0.6, linestyles=":")
            has_rescaled_panel = True
        if panel.density is not reference:
            label = f"peak \N{MULTIPLICATION SIGN} {format_number(relative_maximum, 2)}"
            ax.text(0.03, 0.97, label, va="top", bbox=TEXT_BOX_STYLE, transform=ax.transAxes)

    if abs(log_maximum) < 700:
        maximum_text = format_number(np.exp(log_maximum))
    else:
        maximum_text = f"exp({log_maximum:.0f})"
    reference_title = next(panel.title for panel in panels if panel.density)
    reference_name = "first panel" if panels[0].density else reference_title
    text = (
        f"All panels have contours at {', '.join(f'{level:g}' for level in levels)} times the "
        f"{reference_name}'s peak of {maximum_text}, and state their peak as a multiple of it."
    )
    if has_rescaled_panel:
        text += " Dotted: below every level, so drawn at those fractions of its own peak."
    # The projected sample follows the marginal density, so a slice is drawn without it.
    if window.dim == 2 or window.slice_point is None:
        draw_sample(axes[0], replicate.sample[:MAX_PLOTTED_POINTS, window.axes])
        text += f" Dots: {_describe_sample(replicate, window)}."
    axes[0].set(xlim=window.limits[0], ylim=window.limits[1])
    integrated = [panel.title for panel in panels if panel.density and panel.density.is_integrated]
    if integrated:
        text += f" Integrated numerically: {'; '.join(integrated)}."
    return text


def draw_sample(ax: Axes, points: Array) -> None:
    """Draw `points`, shape (n_points, 2), as dots."""
    size = 2.5 if len(points) <= 300 else 1.5
    ax.plot(*points.T, "ko", markersize=size, markeredgecolor="white", markeredgewidth=0.2)


def _describe_sample(replicate: Replicate, window: Window) -> str:
    text = "the sample" if replicate.truth is not None else "the training rows"
    if len(replicate.sample) > MAX_PLOTTED_POINTS:
        text = f"{MAX_PLOTTED_POINTS} of {text}"
    points = replicate.sample[:MAX_PLOTTED_POINTS, window.axes]
    outside_count = int((points != points.clip(*window.limits.T)).any(axis=1).sum())
    if outside_count:
        text += f", except {outside_count} outside the axis limits"
    return text
