"""A scatterplot matrix of the data, with the marginals of an estimate."""

from collections.abc import Sequence
from itertools import combinations, cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
lazy import matplotlib.pyplot as plt  # Deferred, because importing pyplot selects a backend.

from depthdensity.core.progress import track_progress
from depthdensity.core.seeds import derive_generator
from depthdensity.core.validation import (
    Array,
    get_column_indices,
    validate_probabilities,
)
from depthdensity.densities.base import Density
from depthdensity.estimators.base import DensityEstimator
from depthdensity.plotting.axes import build_adaptive_grid, extend_grid
from depthdensity.plotting.column_axis import ColumnAxis
from depthdensity.plotting.diagonal import draw_curve, draw_point_masses
from depthdensity.plotting.fonts import apply_fallback_fonts
from depthdensity.plotting.marginals import Marginals, get_density
from depthdensity.plotting.style import COLORS, LINE_STYLES, STYLE, wrap_to_inches

DEFAULT_COLUMN_COUNT = 6
MAX_COLUMNS = 12
MAX_SCATTER_POINTS = 5000
CURVE_POINT_COUNT = 300
GRID_POINT_COUNT = 300  # Along one side of the figure, divided among its panels.
DATA_COLOR = "0.62"
OFF_AXES_COLOR = COLORS[1]
MARKED_COLOR = COLORS[2]


def plot_pairs(
    model: DensityEstimator | Density,
    data: ArrayLike | None = None,
    columns: Sequence[int | str] | None = None,
    probabilities: Sequence[float] = (0.5, 0.8, 0.95),
    *,
    marked: ArrayLike | None = None,
    band: float | None = 0.95,
    title: str = "",
    figure: Figure | None = None,
) -> Figure:
    """Plot a scatterplot matrix of the data with the marginals of an estimate.

    Each diagonal panel shows a column's marginal density over its histogram. Each other panel
    shows the highest-density regions of a bivariate marginal over the data. A category or a point
    mass of a `DepthEnsemble` is a stem of its probability over a bar of its frequency, and a strip
    in the other panels.

    Parameters
    ----------
    model : DensityEstimator or Density
        A fitted estimator, or a density such as its marginal or conditional.
    data : array-like of shape (n_samples, n_features), optional
        Rows with all of the model's columns. The default is an estimator's training rows, which
        are weighted as in the fit. A panel omits the rows that lack one of its columns. An outlier
        beyond the axis limits is drawn as a triangle on the border.
    columns : sequence of int or str, optional
        At most 12 columns, by index or by name. The default is the first 6.
    probabilities : sequence of float, default=(0.5, 0.8, 0.95)
        Probability inside each contour, under the bivariate marginal.
    marked : array-like of shape (n_marked, n_features), optional
        Additional rows to highlight in color.
    band : float or None, default=0.95
        For a univariate estimator, the confidence level of the pointwise band from `interval`,
        which needs many refits. None omits the band.
    title : str, default=""
        Title of the figure.
    figure : matplotlib.figure.Figure, optional
        An empty figure to draw in. The default is a new pyplot figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, with one axes per panel of the lower triangle.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from depthdensity import DepthDensity
    >>> data = np.random.default_rng(0).normal(size=(100, 2))
    >>> len(plot_pairs(DepthDensity().fit(data), data, figure=Figure()).axes)
    3
    """
    density = get_density(model)
    dim = density.dim
    rows, weights = _select_rows(model, data)
    marked_rows = rows[:0] if marked is None else density.validate_points(marked, "the model")
    if columns is None:
        columns = list(range(min(dim, DEFAULT_COLUMN_COUNT)))
    indices = get_column_indices(columns, density.columns, dim).tolist()
    if len(indices) > MAX_COLUMNS:
        raise ValueError(f"{len(indices)} columns exceed the limit of {MAX_COLUMNS} in a plot")
    probabilities = np.unique(validate_probabilities(probabilities)).tolist()

    marginals = Marginals(model, rows)
    draws = marginals.draws
    tail_probability = (1 - probabilities[-1]) / 10
    axes = {j: ColumnAxis(density, j, rows[:, j], draws[:, j], tail_probability) for j in indices}
    with matplotlib.rc_context(STYLE):
        if figure is None:
            figure = plt.figure()
        panels = _create_panels(figure, axes)
        legend_entries: dict[str, Artist] = {}
        for j, axis in axes.items():
            ax = panels[j, j]
            grid = axis.build_curve_grid(
                build_adaptive_grid(axis.limits, draws[:, j], CURVE_POINT_COUNT)
            )
            densities, masses = marginals.evaluate_column(j, grid, axis.point_masses)
            is_observed = ~np.isnan(rows[:, j])
            observed = (rows[is_observed, j], weights[is_observed] / weights[is_observed].sum())
            if not axis.is_discrete:
                draw_curve(ax, axis, grid.positions, densities, *observed)
            if masses.size:
                draw_point_masses(ax, axis, masses, *observed)
                legend_entries["fitted probability"] = _create_marker_handle("o", "k")
            elif dim == 1 and band and isinstance(model, DensityEstimator):
                legend_entries |= _draw_band(ax, model, grid.positions, band)
            _draw_rug(ax, axis, rows[:, j], marked_rows[:, j])
            ax.set_ylim(bottom=0)

        point_count = GRID_POINT_COUNT // min(len(indices), DEFAULT_COLUMN_COUNT)
        grids = {
            j: axis.build_surface_grid(
                extend_grid(build_adaptive_grid(axis.limits, draws[:, j], point_count), draws[:, j])
            )
            for j, axis in axes.items()
        }
        for x, y in track_progress(list(combinations(indices, 2)), "Drawing"):
            ax = panels[x, y]
            for points, color in ((rows, DATA_COLOR), (marked_rows, MARKED_COLOR)):
                _draw_rows(
                    ax, np.column_stack([axes[j].jitter(points[:, j]) for j in (x, y)]), color
                )
            if surface := marginals.evaluate_pair([x, y], [grids[x], grids[y]], probabilities):
                _draw_contours(ax, *surface)
        if len(indices) > 1:
            for probability, line_style in zip(probabilities, cycle(LINE_STYLES)):
                handle = Line2D([], [], c="k", lw=0.8, ls=line_style)
                legend_entries[f"{100 * probability:g}%"] = handle

        all_rows = np.vstack([rows[:, indices], marked_rows[:, indices]])
        lower, upper = np.transpose([axis.limits for axis in axes.values()])
        if off_axes_count := int(((all_rows < lower) | (all_rows > upper)).any(axis=1).sum()):
            label = f"off the axes: {off_axes_count} {'rows' if off_axes_count > 1 else 'row'}"
            legend_entries[label] = _create_marker_handle("^", OFF_AXES_COLOR)
        if len(marked_rows):
            legend_entries["new rows"] = _create_marker_handle("o", MARKED_COLOR)
        if legend_entries:
            figure.legend(
                legend_entries.values(),
                legend_entries,
                loc="outside lower center",
                ncols=len(legend_entries),
                columnspacing=1,
                handletextpad=0.4,
            )
        subset_note = f"{len(indices)} of the {dim} columns." if len(indices) < dim else ""
        if heading := " ".join(filter(None, [title, subset_note, marginals.caveat])):
            figure.suptitle(wrap_to_inches(heading, figure.get_figwidth()))
    apply_fallback_fonts(figure)
    return figure


def _select_rows(model: DensityEstimator | Density, data: ArrayLike | None) -> tuple[Array, Array]:
    """Return the encoded rows of positive weight, and their weights: the fit's, for its rows."""
    density = get_density(model)
    rows = (
        np.empty((0, density.dim)) if data is None else density.validate_points(data, "the model")
    )
    if isinstance(model, Density) or not (
        data is None or np.array_equal(rows, model.rows_, equal_nan=True)
    ):
        return rows, np.ones(len(rows))
    weights = model.sample_weight_
    return model.rows_[weights > 0], weights[weights > 0]


def _create_panels(figure: Figure, axes: dict[int, ColumnAxis]) -> dict[tuple[int, int], Axes]:
    """Return the lower triangle of panels, keyed by the column indices on the x and y axes."""
    column_count = len(axes)
    figure_width = max(5.0, 1.5 * column_count)
    panel_width = figure_width / column_count
    figure.set_size_inches(figure_width, figure_width if column_count > 1 else 0.7 * figure_width)
    figure.set_layout_engine("constrained")
    gridspec = figure.add_gridspec(column_count, column_count)
    max_bin_count = 4 if column_count > 2 else 6
    panels = {}
    for row, y in enumerate(axes):
        for column, x in enumerate(list(axes)[: row + 1]):
            ax = figure.add_subplot(gridspec[row, column], xlim=axes[x].limits)
            panels[x, y] = ax
            axes[x].set_ticks(ax.xaxis, max_bin_count)
            ax.tick_params(labelbottom=row == column_count - 1, labelleft=column == 0)
            if row == column_count - 1:
                ax.set_xlabel(wrap_to_inches(axes[x].label, panel_width))
            if x != y:
                axes[y].set_ticks(ax.yaxis, max_bin_count)
                ax.set_ylim(*axes[y].limits)
                if column == 0:
                    ax.set_ylabel(wrap_to_inches(axes[y].label, panel_width))
                continue
            ax.spines[["top", "right"]].set_visible(False)
            if column:
                ax.set_yticks([])
            else:
                ax.yaxis.set_major_locator(MaxNLocator(max_bin_count, steps=[1, 2, 5, 10]))
                ax.set_ylabel("probability" if axes[x].is_discrete else "density")
    return panels


def _draw_rug(ax: Axes, axis: ColumnAxis, values: Array, marked: Array) -> None:
    """Draw a rug plot of `marked`, and a triangle on each side that has values beyond the axis."""
    rug_options: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
    if len(ticks := _subsample_rows(marked[axis.contains(marked)])):
        ax.plot(ticks, np.full(len(ticks), 0.03), "|", color=MARKED_COLOR, **rug_options)
    all_values = np.append(values, marked)
    if (all_values < axis.limits[0]).any():
        ax.plot(axis.limits[0], 0.04, "<", color=OFF_AXES_COLOR, **rug_options)
    if (all_values > axis.limits[1]).any():
        ax.plot(axis.limits[1], 0.04, ">", color=OFF_AXES_COLOR, **rug_options)


def _draw_band(ax: Axes, model: DensityEstimator, xs: Array, level: float) -> dict[str, Artist]:
    """Draw the pointwise confidence band, and return its legend entry."""
    label = f"{100 * float(validate_probabilities(level)):g}% pointwise interval"
    try:
        lower, upper = model.interval(xs[:, None], level)
    except ValueError:  # A half-sample cannot be fitted.
        return {f"too few rows for a {label}": Patch(visible=False)}
    y_max = ax.get_ylim()[1]
    # The y range at most doubles, so that a wide band does not flatten the curve.
    ax.set_ylim(top=np.clip(1.05 * upper.max(), y_max, 2 * y_max))
    upper = np.minimum(upper, 3 * y_max)
    return {label: ax.fill_between(xs, lower, upper, color=MARKED_COLOR, alpha=0.25, lw=0)}


def _draw_contours(ax: Axes, grids: list[Array], densities: Array, levels: Array) -> None:
    # If the density is constant near its mode, two probabilities can have the same level.
    style_by_level = dict(zip(levels, cycle(LINE_STYLES)))
    distinct_levels = sorted(style_by_level)
    line_styles = [style_by_level[level] for level in distinct_levels]
    ax.contour(
        *grids, densities.T, distinct_levels, colors="black", linewidths=0.8, linestyles=line_styles
    )


def _draw_rows(ax: Axes, points: Array, color: str) -> None:
    """Draw a scatterplot, with triangles on the border for the points outside the limits."""
    points = points[~np.isnan(points).any(axis=1)]
    lower, upper = np.transpose([ax.get_xlim(), ax.get_ylim()])
    off_axes_masks = {
        "<": points[:, 0] < lower[0],
        ">": points[:, 0] > upper[0],
        "v": points[:, 1] < lower[1],
        "^": points[:, 1] > upper[1],
    }
    for marker, mask in off_axes_masks.items():
        if mask.any():
            clipped = np.clip(_subsample_rows(points[mask]), lower, upper)
            ax.plot(*clipped.T, marker, color=OFF_AXES_COLOR, clip_on=False, zorder=3)
    visible = _subsample_rows(points[~np.any(list(off_axes_masks.values()), axis=0)])
    if len(visible):
        marker_size = np.clip(25 / len(visible) ** 0.4, 1.2, 4)
        ax.plot(*visible.T, "o", color=color, markersize=marker_size, markeredgewidth=0, zorder=1)


def _subsample_rows(rows: Array) -> Array:
    if len(rows) <= MAX_SCATTER_POINTS:
        return rows
    return rows[derive_generator(0, "plot").choice(len(rows), MAX_SCATTER_POINTS, replace=False)]


def _create_marker_handle(marker: str, color: str) -> Line2D:
    return Line2D([], [], marker=marker, color=color, linestyle="none")
