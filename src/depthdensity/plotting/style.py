"""Figure style and layout: sized for a journal page, and legible in grayscale."""

import re
import warnings
from collections.abc import Iterable, Mapping
from colorsys import hsv_to_rgb
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_params_from_file, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, Formatter, FuncFormatter, LogLocator, NullFormatter

from depthdensity.core.atomic_write import write_atomically
from depthdensity.plotting.fonts import apply_fallback_fonts, measure_text_width
from depthdensity.plotting.mathtext import MATH_PATTERN, compute_legible_size, measure_formula
from depthdensity.plotting.wrapping import WORD_BREAK, wrap_text

TEXT_WIDTH_INCHES = 6.5
POINTS_PER_INCH = 72
STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": "medium",
    "figure.labelsize": "medium",
    "figure.titlesize": "medium",
    "legend.handlelength": 2.4,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.0,
    "savefig.dpi": 200,
    "axes.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.0,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    # Column names are plain text, so ticks cannot use mathtext.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
}
# The reports escape their plain text for mathtext, and are drawn at their final size.
FIXED_REPORT_STYLE = {"text.parse_math": True, "text.usetex": False, "savefig.bbox": None}
FORMAT_OPTIONS: dict[str, Any] = {
    ".pdf": {"metadata": {"CreationDate": None}},  # Makes the bytes reproducible.
    ".png": {"pil_kwargs": {"compress_level": 3}},  # Twice as fast as the default.
}
LINE_SPACING = 1.25
# Okabe and Ito's palette, then colours from Tol's muted one.
COLORS = [
    *("#000000", "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#882255", "#999933", "#332288", "#777777", "#117733", "#AA4499"),
]
MARKERS = "os^vDPX<>*hpd"
GOLDEN_RATIO = (1 + 5**0.5) / 2
# The start of a Unicode private use area, whose characters represent formulas during wrapping.
PLACEHOLDER_CODE_POINT = 0xF0000
LINE_STYLES = ["-", "--", "-.", ":"]


def load_report_style(path: Path) -> Any:
    """Return `STYLE` updated with the settings of the matplotlibrc file `path`, if it exists."""
    settings = rc_params_from_file(path, use_default_template=False) if path.is_file() else {}
    user_style = dict(dict.items(settings))
    # Panels share their axis labels, which Matplotlib therefore treats as the figure's.
    label_style = {
        f"figure.{key}": user_style[f"axes.{key}"]
        for key in ("labelsize", "labelweight")
        if f"axes.{key}" in user_style
    }
    palette = {"axes.prop_cycle": cycler(color=COLORS)}
    return STYLE | palette | label_style | user_style | FIXED_REPORT_STYLE


def get_series_style(index: int) -> dict[str, Any]:
    """Return the `plot` options of a series. No two indices have the same colour or marker."""
    cycle_colors = rcParams["axes.prop_cycle"].by_key().get("color", [])
    if index < len(MARKERS):
        marker: Any = MARKERS[index]
    else:  # Stars and asterisks with 3 to 6 points, at increasing angles.
        rotation_index, shape_index = divmod(index - len(MARKERS), 8)
        marker = (3 + shape_index // 2, 1 + shape_index % 2, 30 * rotation_index / GOLDEN_RATIO)
    if index < len(cycle_colors):
        color = cycle_colors[index]
    else:
        color = hsv_to_rgb(index * GOLDEN_RATIO % 1, 0.8, 0.5 + 0.15 * (index % 3))
    return {
        "color": color,
        "marker": marker,
        "linestyle": LINE_STYLES[index % len(LINE_STYLES)],
        "markerfacecolor": "white" if index % 2 else color,
    }


def get_font_size(rc_key: Any = "axes.titlesize") -> float:
    """Return the font size in points that the key of `rcParams` sets."""
    return FontProperties(size=rcParams[rc_key]).get_size_in_points()


def create_panels(
    panel_count: int,
    panel_height: float,
    column_count: int = 0,
    width: float = 0,
    **subplot_options: Any,
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of panels.

    Parameters
    ----------
    panel_count : int
        Number of panels.
    panel_height : float
        Height of each panel in inches.
    column_count : int, default=0
        Number of panels per row; 0 chooses up to 3.
    width : float, default=0
        Width of the figure in inches; 0 chooses the text width, or less for one column.
    **subplot_options
        Passed to `Figure.subplots`, such as `sharex`.

    Returns
    -------
    figure : matplotlib.figure.Figure
        A figure that pyplot does not manage.
    axes : list of matplotlib.axes.Axes
        The panels in row-major order.
    """
    column_count = column_count or (2 if panel_count == 4 else min(panel_count, 3))
    row_count = ceil(panel_count / column_count)
    width = width or TEXT_WIDTH_INCHES * (1 if column_count > 1 else 0.7)
    figure = Figure(figsize=(width, panel_height * row_count + 0.3), layout="constrained")
    axes = list(figure.subplots(row_count, column_count, squeeze=False, **subplot_options).flat)
    for index in range(panel_count, len(axes)):
        axes[index].remove()
        if index >= column_count:
            axes[index - column_count].tick_params(labelbottom=True)
    return figure, axes[:panel_count]


def measure_inches(text: str, font_size: float) -> tuple[float, float]:
    """Return the width and the height of `text` in inches, as `save_figure` draws it."""
    lines = text.split("\n")
    em_inches = _get_drawn_size(text, font_size) / POINTS_PER_INCH
    return max(map(_measure_ems, lines)) * em_inches, len(lines) * LINE_SPACING * em_inches


def _get_drawn_size(text: str, font_size: float) -> float:
    return compute_legible_size(text, font_size) if rcParams["text.parse_math"] else font_size


def _split_formulas(text: str) -> list[str]:
    """Return plain text at the even indices, and formulas or escapes at the odd ones."""
    return MATH_PATTERN.split(text) if rcParams["text.parse_math"] else [text]


def _measure_ems(line: str) -> float:
    parts = _split_formulas(line)
    return measure_text_width("".join(parts[::2])) + sum(
        measure_formula(formula)[0] for formula in parts[1::2]
    )


def _replace_formulas(text: str) -> tuple[str, dict[int, str]]:
    """Return `text` with one character per formula, and the table that translates it back."""
    parts = _split_formulas(text)
    formulas = dict(enumerate(parts[1::2], PLACEHOLDER_CODE_POINT))
    parts[1::2] = map(chr, formulas)
    return "".join(parts), formulas


def wrap_to_inches(text: str, inches: float, font_size: float | None = None) -> str:
    """Wrap `text` at `font_size` points (a title's by default), but not in "d = 2" or a formula."""
    max_ems = POINTS_PER_INCH * inches / _get_drawn_size(text, font_size or get_font_size())
    text, formulas = _replace_formulas(text)
    return "\n".join(
        line
        for paragraph in text.split("\n")
        for line in wrap_text(
            paragraph, max_ems, lambda part: _measure_ems(part.translate(formulas))
        )
    ).translate(formulas)


def measure_longest_word(texts: Iterable[str], font_size: float) -> float:
    """Return the least width in inches to which `texts` wrap without a break inside a word."""
    widths = [0.0]
    for text in texts:
        em_inches = _get_drawn_size(text, font_size) / POINTS_PER_INCH
        text, formulas = _replace_formulas(text)
        words = re.split(f"{WORD_BREAK}|\n", text)
        widths += [em_inches * _measure_ems(word.translate(formulas)) for word in words]
    return max(widths)


def add_caption(figure: Figure, text: str) -> None:
    """Store `text` as the figure's label, which is not drawn. A report writes it to a file."""
    figure.set_label(text)


def add_legend(figure: Figure, handles: Mapping[str, Artist]) -> None:
    """Add a legend of `handles`, by label, above the panels, and make the figure taller for it."""
    font_size = get_font_size("legend.fontsize")
    padding_ems = (
        rcParams["legend.handlelength"]
        + rcParams["legend.handletextpad"]
        + rcParams["legend.columnspacing"]
    )
    padding = padding_ems * font_size / POINTS_PER_INCH
    labels = [
        wrap_to_inches(label, figure.get_figwidth() - padding - 0.1, font_size) for label in handles
    ]
    widths = np.array([measure_inches(label, font_size)[0] + padding for label in labels])
    column_count = max(
        count
        for count in range(1, len(labels) + 1)
        if count == 1
        or sum(map(max, np.array_split(widths, count))) <= figure.get_figwidth() - 0.05
    )
    # Matplotlib would omit a label that starts with an underscore.
    legend = figure.legend(
        handles.values(), [" "] * len(labels), loc="outside upper center", ncols=column_count
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    heights = [measure_inches(label, font_size)[1] + 0.05 for label in labels]
    height = max(map(sum, np.array_split(heights, column_count)))
    figure.set_figheight(figure.get_figheight() + height + 0.1)


def format_tick(value: float, index: int | None = None) -> str:
    """Return a tick label without mathtext, whose exponents would be too small to read."""
    text = f"{value + 0:,.7g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
    return Formatter.fix_minus(text)


def set_plain_log_axis(ax: Axes, axis_name: str) -> None:
    """Give the axis `"x"` or `"y"` a log scale, with tick labels in decimal notation."""
    getattr(ax, f"set_{axis_name}scale")("log")
    axis = getattr(ax, f"{axis_name}axis")
    lower, upper = axis.get_view_interval()
    decades_only = upper / lower > (200 if axis_name == "y" else 30)
    multiples: tuple[float, ...]
    if decades_only:
        multiples = (1,)
    elif upper / lower > 5:
        multiples = (1, 2, 5)
    else:
        multiples = (1, 1.5, 2, 3, 5, 7)
    max_ticks = 5 if decades_only else 12
    axis.set_major_locator(LogLocator(subs=multiples, numticks=max_ticks))
    axis.set_major_formatter(FuncFormatter(format_tick))
    axis.set_minor_formatter(NullFormatter())


def _remove_overlapping_ticks(ax: Axes) -> None:
    """Keep the last x tick, and the others, from the left, whose labels overlap no kept one."""
    lower, upper = sorted(ax.get_xlim())
    labels = [label for label in ax.get_xticklabels() if lower <= label.get_position()[0] <= upper]
    kept: list[Text] = []
    for label in [*labels[-1:], *labels[:-1]]:
        gap = 0.4 * float(label.get_fontsize()) * ax.figure.dpi / POINTS_PER_INCH
        box = label.get_window_extent().padded(gap)
        if not any(box.overlaps(other.get_window_extent()) for other in kept):
            kept.append(label)
    if len(kept) < len(labels):
        ax.xaxis.set_major_locator(FixedLocator(sorted(label.get_position()[0] for label in kept)))


def save_figure(figure: Figure, *paths: str | Path) -> None:
    """Save `figure` at its own size to each of `paths`, computing the layout once."""
    apply_fallback_fonts(figure)
    for text in figure.findobj(Text):
        text.set_fontsize(_get_drawn_size(text.get_text(), float(text.get_fontsize())))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        if rcParams["savefig.dpi"] != "figure":
            figure.set_dpi(rcParams["savefig.dpi"])
        FigureCanvasAgg(figure)  # Attaches one renderer, so that its text metrics stay cached.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        for ax in figure.axes:
            _remove_overlapping_ticks(ax)
        for path in paths:
            options = FORMAT_OPTIONS.get(Path(path).suffix, {})
            with write_atomically(path) as temporary_path:
                figure.savefig(temporary_path, **options)
