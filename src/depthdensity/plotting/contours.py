"""Contours of a fitted density on a two-dimensional slice."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from math import isqrt
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
lazy import matplotlib.pyplot as plt  # Deferred, because importing pyplot selects a backend.

from depthdensity.core.validation import (
    Array,
    Indices,
    convert_labeled_point,
    format_columns,
    get_column_indices,
    is_finite_number,
    validate_positive_integer,
    validate_probabilities,
)
from depthdensity.densities.base import Density
from depthdensity.densities.derived import DerivedDensity
from depthdensity.densities.point_mass import PointMassDensity
from depthdensity.estimators.base import TYPICAL_POINT_COUNT, DensityEstimator
from depthdensity.plotting.axes import get_column_label
from depthdensity.plotting.column_axis import ColumnAxis, format_level
from depthdensity.plotting.marginals import evaluate_surface, get_density
from depthdensity.plotting.style import LINE_STYLES, wrap_to_inches

MAX_RESOLUTION = 2000
MAX_GRID_VALUES = 5 * 10**7
MAX_TABLE_MODE_CANDIDATES = 2000  # A row with discrete values takes an integral to score.
MAX_TICK_BINS = 8
TITLE_FONT_SIZE = 9
MAX_TITLE_COLUMNS = 12  # More fixed columns would not fit in the title.


def plot_contours(
    model: DensityEstimator | Density,
    columns: Sequence[int | str] = (0, 1),
    at: ArrayLike | Mapping[Any, Any] | None = None,
    probabilities: Sequence[float] = (0.5, 0.8, 0.95),
    *,
    limits: ArrayLike | None = None,
    resolution: int = 150,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Plot the contours of highest-density regions on a two-dimensional slice.

    The regions are those of the joint density, so with more than two columns a slice can miss
    entire clusters. The title states the values of the fixed columns. `plot_pairs` plots
    marginals, which include all of the mass.

    Parameters
    ----------
    model : DensityEstimator or Density
        A fitted estimator, or a density such as its marginal or conditional.
    columns : pair of int or str, default=(0, 1)
        The columns on the x and y axes, by index or by name.
    at : array-like of shape (n_features,) or mapping, optional
        A point that fixes the other columns, or the values of some of them, with categories by
        label. The default is the point of highest density in a sample from the estimate. A derived
        column is not fixed: it follows its relation.
    probabilities : sequence of float, default=(0.5, 0.8, 0.95)
        Probability that each region contains a new row, as in `hdr_levels`. For a density, it is
        the mass of the region.
    limits : array-like of shape (2, 2), optional
        Axis limits, as `[[left, right], [bottom, top]]`.
    resolution : int, default=150
        Number of grid points per axis, at most 2000.
    ax : matplotlib.axes.Axes, optional
        Axes to draw in. The default is pyplot's current axes.
    **style
        Passed to Matplotlib's `contour`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the contours.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from depthdensity import DepthKDE
    >>> model = DepthKDE().fit(np.random.default_rng(0).normal(size=(30, 3)))
    >>> plot_contours(model, at=[0, 0, 0.5], ax=Figure().subplots()).get_title()
    'Slice at column 2 = 0.5'
    """
    density = get_density(model)
    dim = density.dim
    indices = get_column_indices(columns, density.columns, dim)
    if len(indices) != 2:
        raise ValueError(f"columns must be two different columns, not {columns!r}")
    max_resolution = min(MAX_RESOLUTION, isqrt(MAX_GRID_VALUES // dim))
    if validate_positive_integer("resolution", resolution) > max_resolution:
        raise ValueError(f"resolution={resolution} exceeds the limit of {max_resolution}")
    fixed = _find_fixed_columns(density, indices)
    given = _encode_fixed_values(density, at, fixed)
    if isinstance(model, Density):
        draws = density.with_column_names(None).sample(TYPICAL_POINT_COUNT, 0)  # With codes.
        levels = np.quantile(
            np.exp(density.logpdf_validated(draws)), 1 - validate_probabilities(probabilities)
        )
        if isinstance(density, PointMassDensity):  # The axes must span the smooth contours.
            draws = density.smooth_density.sample(TYPICAL_POINT_COUNT, 0)
    else:
        draws = model.sample_typical_points()
        levels = model.hdr_levels(probabilities)
    point = np.full(dim, np.nan)
    if len(given) < len(fixed):
        candidates = draws[:MAX_TABLE_MODE_CANDIDATES] if density.schema else draws
        point[fixed] = candidates[density.logpdf_validated(candidates).argmax(), fixed]
    point[list(given)] = list(given.values())

    tail_probability = (1 - max(probabilities)) / 10
    axis_limits = [None, None] if limits is None else np.asarray(limits, dtype=float)
    axes = [
        ColumnAxis(density, j, draws[:, j], draws[:, j], tail_probability, column_limits)
        for j, column_limits in zip(indices, axis_limits, strict=True)
    ]
    grids = [
        axis.build_surface_grid(np.linspace(axis.limits.min(), axis.limits.max(), resolution))
        for axis in axes
    ]

    def evaluate_slice(coordinates: list[Array]) -> Array:
        plane = np.dstack(np.meshgrid(*coordinates, indexing="ij"))
        points = np.tile(point, (plane.size // 2, 1))
        points[:, indices] = plane.reshape(-1, 2)
        return np.exp(density.logpdf_validated(points)).reshape(plane.shape[:2])

    densities = evaluate_surface(evaluate_slice, grids)

    if ax is None:
        ax = plt.gca()
    labels = {level: f"{100 * p:g}%" for level, p in zip(levels, probabilities, strict=True)}
    default_style: dict[str, Any] = {"linewidths": 1}
    if "cmap" not in style:
        default_style["colors"] = "black"
    has_strips = any(axis.point_masses.size for axis in axes)
    if has_strips:
        default_style["linestyles"] = list(islice(cycle(LINE_STYLES), len(labels)))[::-1]
    positions = [grid.positions for grid in grids]
    contours = ax.contour(*positions, densities.T, sorted(labels), **(default_style | style))
    if has_strips:  # A strip is too small for an inline label.
        handles, _ = contours.legend_elements()
        ax.legend(
            handles, [labels[level] for level in sorted(labels)], fontsize="small", reverse=True
        )
    else:
        ax.clabel(contours, fmt=labels, fontsize="small")
    ax.set_xlabel(axes[0].label, parse_math=False)
    ax.set_ylabel(axes[1].label, parse_math=False)
    if density.schema:
        axes[0].set_ticks(ax.xaxis, MAX_TICK_BINS)
        axes[1].set_ticks(ax.yaxis, MAX_TICK_BINS)
        ax.set(xlim=axes[0].limits, ylim=axes[1].limits)
    if fixed:
        _set_slice_title(ax, [_format_fixed_value(density, j, point[j]) for j in fixed])
    return ax


def _find_fixed_columns(density: Density, plotted: Indices) -> list[int]:
    """Return the columns that are not plotted, less one per linear relation, which follows it."""
    fixed = [j for j in range(density.dim) if j not in plotted]
    for relation in density.relations if isinstance(density, DerivedDensity) else []:
        if np.isin(relation.columns, plotted).all():
            raise ValueError(
                f"{format_columns(plotted, density.columns)} determine each other, so they have no "
                "contours; choose other columns"
            )
        if candidates := [j for j in relation.columns if j in fixed]:
            fixed.remove(candidates[-1])
    return fixed


def _encode_fixed_values(density: Density, at: Any, fixed: list[int]) -> dict[int, float]:
    """Return the values that `at` gives the columns `fixed`, with each category as its code."""
    if at is None:
        return {}
    if isinstance(at, Mapping):
        indices = get_column_indices(list(at), density.columns, density.dim).tolist() if at else []
        values = dict(zip(indices, at.values(), strict=True))
    else:
        if hasattr(at, "iloc") and density.columns and set(density.columns) <= set(at.index):
            at = at.loc[list(density.columns)]
        point = np.asarray(convert_labeled_point(at, density.columns), dtype=object).squeeze()
        if point.shape != (density.dim,):
            raise ValueError(
                f"at must be one point with {density.dim} coordinates, not of shape {point.shape}"
            )
        values = dict(enumerate(point))
    encoded = {}
    for j in values.keys() & set(fixed):
        value = density.schema.encode_value(j, values[j]) if density.schema else values[j]
        if not is_finite_number(value):
            label = format_columns([j], density.columns)
            raise ValueError(f"at must give {label} a finite number, not {value!r}")
        encoded[j] = float(value)
    return encoded


def _format_fixed_value(density: Density, index: int, value: float) -> str:
    levels = density.schema.levels[index] if density.schema else None
    text = f"{value:.4g}" if levels is None else format_level(levels[int(value)])
    return f"{get_column_label(index, density.columns)} = {text}"


def _set_slice_title(ax: Axes, fixed_values: list[str]) -> None:
    title = f"Slice at {', '.join(fixed_values[:MAX_TITLE_COLUMNS])}"
    if len(fixed_values) > MAX_TITLE_COLUMNS:
        title += f" and {len(fixed_values) - MAX_TITLE_COLUMNS} more"
    title = wrap_to_inches(title, ax.bbox.width / ax.figure.dpi, TITLE_FONT_SIZE)
    ax.set_title(title, size=TITLE_FONT_SIZE, parse_math=False)
