"""Panels of points with intervals, or of box plots, drawn at a given width."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import CARETDOWN, CARETLEFT, CARETRIGHT, CARETUP
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from depthdensity.plotting.style import (
    TEXT_WIDTH_INCHES,
    add_legend,
    create_panels,
    format_tick,
    get_font_size,
    get_series_style,
    measure_inches,
    measure_longest_word,
    wrap_to_inches,
)
from depthdensity.report.value_axis import set_value_axis

MIN_PANEL_INCHES = 1.05
MAX_COLUMNS = 4
# The space that one box or marker needs along a categorical axis.
SLOT_INCHES = 0.1
# The fraction of a category's space that its boxes or markers occupy.
GROUP_WIDTH = 0.8
# With more x values than this, a linear axis has round ticks instead of one per value.
MAX_VALUE_TICKS = 10
NOT_APPLICABLE = "n/a"
INCOMPLETE_LABEL = "some fits failed"
INCOMPLETE_STYLE: Any = {
    "marker": "o",
    "markersize": 10,
    "fillstyle": "none",
    "color": "0.2",
    "linestyle": "none",
    "markeredgewidth": 0.6,
}
REFERENCE_STYLE: Any = {"color": "0.55", "linewidth": 0.6, "zorder": 1}


@dataclass
class Chart:
    """The content of a figure. All text is mathtext, with a plain `$` escaped.

    Attributes
    ----------
    rows : DataFrame
        One row per point, in the order of display: `panel` (its title), `series` (its legend
        entry), `style` (the index for `get_series_style`), `x` (a number, NaN if it does not
        apply, or the label of a category), `y`, and the interval from `low` to `high`. Optional
        columns: `box` (from `matplotlib.cbook.boxplot_stats`), `is_incomplete`, `x_order`
        (the sort key of categories) and `scale_group` (equal for panels that share a scale).
    x_label, y_label : str
        The labels of the axes.
    width : float
        The width in inches.
    is_log_x : bool
        Whether a numeric x axis is logarithmic.
    is_horizontal : bool
        Whether categories run down the vertical axis. They also do if they do not fit below.
    is_nonnegative : bool
        Whether y cannot be negative, so that its axis may be logarithmic and never goes below 0.
    reference : float or None
        The y value of a reference line.
    """

    rows: pd.DataFrame
    x_label: str
    y_label: str
    width: float = TEXT_WIDTH_INCHES
    is_log_x: bool = False
    is_horizontal: bool = False
    is_nonnegative: bool = True
    reference: float | None = None
    _categories: list[str] = field(init=False, default_factory=list)

    def draw(self) -> Figure:
        """Return the figure. Its axes are the panels."""
        rows = self._assign_positions()
        panels = dict(list(rows.groupby("panel", sort=False)))
        figure, axes = self._create_axes(rows, list(map(str, panels)))
        groups = [panel.scale_group.iloc[0] for panel in panels.values()]
        for group in dict.fromkeys(groups):
            first_ax, *other_axes = compress(axes, [other == group for other in groups])
            for ax in other_axes:  # An axes that is shared later would not follow the scale.
                getattr(ax, f"share{self._value_axis}")(first_ax)
            group_rows = rows[rows.scale_group == group]
            set_value_axis(
                first_ax, self._value_axis, group_rows, self.reference, self.is_nonnegative
            )
        previous_group = None
        for ax, panel, group in zip(axes, panels.values(), groups, strict=True):
            is_first_column = ax.get_subplotspec().is_first_col()  # type: ignore[union-attr]
            if group == previous_group and not (self.is_horizontal or is_first_column):
                ax.tick_params(labelleft=False)
            previous_group = group
            self._draw_panel(ax, panel)
        if handles := self._create_handles(rows):
            add_legend(figure, handles)
        return figure

    @property
    def _value_axis(self) -> str:
        return "x" if self.is_horizontal else "y"

    def _orient(self, positions: Any, values: Any) -> tuple[Any, Any]:
        return (values, positions) if self.is_horizontal else (positions, values)

    def _assign_positions(self) -> pd.DataFrame:
        """Return `rows` with each `position` along the x axis, and its category's `slot_count`."""
        defaults = {"scale_group": 0, "is_incomplete": False}
        rows = self.rows.assign(
            **{key: value for key, value in defaults.items() if key not in self.rows}
        ).reset_index(drop=True)
        if pd.api.types.is_numeric_dtype(rows.x):
            # The position for NaN is half the range beyond the last value.
            lower = rows.x.min()
            upper = rows.x.max()
            beyond = (
                upper * (upper / lower) ** 0.5
                if self.is_log_x
                else upper + ((upper - lower) / 2 or 1)
            )
            return rows.assign(position=rows.x.fillna(beyond), slot_count=1)
        ordered = rows.sort_values("x_order", kind="stable") if "x_order" in rows else rows
        self._categories = list(ordered.x.unique())
        indices = pd.Index(self._categories).get_indexer(rows.x)
        # Ranks within a category, over all panels, so that a series keeps its offset.
        keys = ["x"] if rows.duplicated(["panel", "x"]).any() else ["panel", "x"]
        series = rows.assign(order=pd.factorize(rows.series)[0]).groupby(keys).order
        slot_counts = series.transform("nunique")
        offsets = (series.rank(method="dense") - (slot_counts + 1) / 2) / slot_counts.max()
        return rows.assign(position=indices + GROUP_WIDTH * offsets, slot_count=slot_counts.max())

    def _create_axes(self, rows: pd.DataFrame, titles: list[str]) -> tuple[Figure, list[Axes]]:
        """Create titled panels with a labelled x axis, as many per row as their text allows."""
        tick_size = get_font_size("xtick.labelsize")
        label_size = get_font_size("figure.labelsize")
        slot_inches = SLOT_INCHES * rows.slot_count.max() / GROUP_WIDTH
        word_inches = measure_longest_word(self._categories, tick_size)
        categories_inches = len(self._categories) * max(slot_inches, word_inches + 0.12)
        extreme_ticks = [format_tick(float(f"{y:.1g}")) for y in (rows.y.min(), rows.y.max())]
        value_labels_inches = (
            measure_inches("\n".join(["0.005", *extreme_ticks]), tick_size)[0] + 0.1
        )
        margin = measure_inches(self.y_label, label_size)[1] + value_labels_inches
        self.is_horizontal |= categories_inches > self.width - margin - 0.15
        gap = 0.12
        if self.is_horizontal:
            max_inches = min(max(self.width / 3.5, word_inches + 0.01), self.width / 2)
            tick_labels = [wrap_to_inches(text, max_inches, tick_size) for text in self._categories]
            sizes = np.array([measure_inches(text, tick_size) for text in tick_labels])
            margin = sizes[:, 0].max() + (0.3 if self.x_label else 0.1)
            categories_inches = 0
        elif rows.scale_group.nunique() > 1:
            margin -= value_labels_inches
            gap += value_labels_inches
        min_inches = max(
            MIN_PANEL_INCHES, categories_inches, measure_longest_word(titles, get_font_size())
        )
        max_columns = int(np.clip((self.width - margin) // (min_inches + gap), 1, MAX_COLUMNS))
        column_count = _choose_column_count(len(titles), max_columns)
        panel_inches = (self.width - margin) / column_count - gap
        titles = [wrap_to_inches(title, panel_inches + 0.01) for title in titles]
        if self.is_horizontal:
            height = 0.1 + len(tick_labels) * max(slot_inches, sizes[:, 1].max() + 0.03)
            height += measure_inches("0", tick_size)[1] + 0.1
        else:
            category_inches = panel_inches / max(len(self._categories), 1) - 0.08
            tick_labels = [
                wrap_to_inches(text, category_inches, tick_size) for text in self._categories
            ]
            height = np.clip(0.75 * panel_inches, 1.4, 2.6 if len(titles) == 1 else 1.6)
        if any(titles):
            height += max(measure_inches(title, get_font_size())[1] for title in titles) + 0.1
        shared_axis = "sharey" if self.is_horizontal else "sharex"
        figure, axes = create_panels(
            len(titles), height, column_count, self.width, **{shared_axis: True}
        )
        for ax, title in zip(axes, titles, strict=True):
            ax.set_title(title, y=1)  # An explicit y skips Matplotlib's search for a position.
        self._set_x_axis(axes[0], rows, tick_labels)
        bottom_label, left_label = self._orient(self.x_label, self.y_label)
        bottom_label = wrap_to_inches(bottom_label, self.width - 0.2, label_size)
        extra_height = measure_inches(bottom_label, label_size)[1] - 0.15
        if not self.is_horizontal:
            extra_height += max(measure_inches(text, tick_size)[1] for text in ["0", *tick_labels])
        figure.set_figheight(figure.get_figheight() + extra_height)
        if bottom_label:
            figure.supxlabel(bottom_label)
        if left_label:
            figure.supylabel(wrap_to_inches(left_label, figure.get_figheight() - 0.2, label_size))
        return figure, axes

    def _set_x_axis(self, ax: Axes, rows: pd.DataFrame, tick_labels: list[str]) -> None:
        if self._categories:
            axis = ax.yaxis if self.is_horizontal else ax.xaxis
            axis.set_ticks(range(len(tick_labels)), tick_labels)
            limits = (-0.5, len(tick_labels) - 0.5)
            ax.set(**{"ylim": limits[::-1]} if self.is_horizontal else {"xlim": limits})
            return
        if self.is_log_x:
            ax.set_xscale("log")
            ax.xaxis.set_minor_locator(NullLocator())
        positions = np.unique(rows.position)
        if self.is_log_x or len(positions) <= MAX_VALUE_TICKS or rows.x.isna().any():
            ax.xaxis.set_major_locator(FixedLocator(list(positions)))
        special_labels = dict.fromkeys(rows.position[rows.x.isna()], NOT_APPLICABLE)
        ax.xaxis.set_major_formatter(
            FuncFormatter(lambda x, _: special_labels.get(x) or format_tick(x))
        )
        transform = ax.xaxis.get_transform()
        ends = transform.transform(positions[[0, -1]])
        ax.set_xlim(
            *transform.inverted().transform(ends + np.array([-1, 1]) * (np.ptp(ends) or 1) / 14)
        )

    def _draw_panel(self, ax: Axes, rows: pd.DataFrame) -> None:
        if self.reference is not None:
            (ax.axvline if self.is_horizontal else ax.axhline)(self.reference, **REFERENCE_STYLE)
        if self.is_horizontal:
            ax.grid(axis="y", color="0.92", linewidth=0.5)
        lower, upper = getattr(ax, f"get_{self._value_axis}lim")()
        for (_, style_index), series in rows.groupby(["series", "style"], sort=False):
            style = get_series_style(style_index)
            series = series.sort_values("position")
            if "box" in series:
                self._draw_boxes(ax, series, style["color"], (lower, upper))
            else:
                draw_bars = ax.hlines if self.is_horizontal else ax.vlines
                ends = series[["low", "high"]].clip(lower, upper)
                draw_bars(series.position, ends.low, ends.high, style["color"], linewidth=0.7)
            if not self._categories:
                line = series[series.x.notna()]
                ax.plot(line.position, line.y, color=style["color"], linestyle=style["linestyle"])
            # Markers are not clipped, so that those at an axis limit of 0 are whole.
            points = series[series.y.between(lower, upper)]
            options: Any = {"linestyle": "none", "clip_on": False, "in_layout": False, "zorder": 3}
            ax.plot(*self._orient(points.position, points.y), **style | options)
            if len(points := points[points.is_incomplete]):
                ax.plot(*self._orient(points.position, points.y), **INCOMPLETE_STYLE | options)

    def _draw_boxes(
        self, ax: Axes, rows: pd.DataFrame, color: Any, limits: tuple[float, float]
    ) -> None:
        line_style = {"color": color, "linewidth": 0.7}
        ax.bxp(
            list(rows.box),
            list(rows.position),
            widths=min(0.82 * GROUP_WIDTH / rows.slot_count.iloc[0], 0.5),
            orientation="horizontal" if self.is_horizontal else "vertical",
            patch_artist=True,
            manage_ticks=False,
            showcaps=False,
            boxprops={
                "edgecolor": color,
                "facecolor": 0.85 + 0.15 * np.array(to_rgb(color)),
                "linewidth": 0.7,
            },
            medianprops=line_style,
            whiskerprops=line_style,
            flierprops={
                "marker": ".",
                "markersize": 3,
                "markerfacecolor": color,
                "markeredgewidth": 0,
            },
        )
        carets = (CARETLEFT, CARETRIGHT) if self.is_horizontal else (CARETDOWN, CARETUP)
        for limit, caret, is_beyond in zip(limits, carets, (np.less, np.greater), strict=True):
            is_cut = [
                is_beyond([*box["fliers"], box["whislo"], box["whishi"]], limit).any()
                for box in rows.box
            ]
            positions = rows.position[is_cut]
            ax.plot(
                *self._orient(positions, [limit] * len(positions)),
                marker=caret,
                color=color,
                linestyle="none",
            )

    def _create_handles(self, rows: pd.DataFrame) -> Mapping[str, Line2D]:
        """Return the legend's entries. Series that the axis or the titles name need none."""
        handles = {}
        series = rows.drop_duplicates("series")
        is_named = (rows.series == rows.x).all() or (rows.series == rows.panel).all()
        for label, style_index in (
            [] if is_named else zip(series.series, series["style"], strict=True)
        ):
            line_style: Any = {"linestyle": "none"} if self._categories else {}
            handles[label] = Line2D([], [], **get_series_style(style_index) | line_style)
        if rows.is_incomplete.any():
            handles[INCOMPLETE_LABEL] = Line2D([], [], **INCOMPLETE_STYLE)
        return handles


def _choose_column_count(panel_count: int, max_columns: int) -> int:
    """Return the most columns that give full rows, or else the fewest that add no row."""
    for count in range(max_columns, max(max_columns - 3, 1), -1):
        if panel_count % count == 0:
            return count
    return ceil(panel_count / ceil(panel_count / max_columns))
