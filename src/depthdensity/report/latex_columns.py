"""Wrap and align the columns of a LaTeX table, and split them into blocks. Widths are in ems."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby
from math import ceil
from typing import NamedTuple

from depthdensity.report.latex_text import Box, measure_text_width, wrap_latex

TARGET_HEADING_LINES = 3
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# The part of a number, or of an error in parentheses, that precedes the decimal point.
INTEGER_PART = re.compile(r"[<> ]*[+\N{MINUS SIGN}]?\d[\d,]*|\([\d,]+")


class Column(NamedTuple):
    """A column of a table.

    Attributes
    ----------
    headings : tuple of str
        The headings that span the column, from the top, and then its own.
    fields : list of str
        The text in each row.
    bold : list of bool
        Whether each row's text is bold.
    is_numeric : bool
        Whether the column holds numbers, which are aligned at the decimal point.
    """

    headings: tuple[str, ...]
    fields: list[str]
    bold: list[bool]
    is_numeric: bool


class Style(NamedTuple):
    """The choices that determine the width of a table.

    Attributes
    ----------
    font_size : int
        In points.
    wrap_width : float
        The width at which text wraps.
    separation : float
        The space between columns.
    is_stacked : bool
        Whether an error or an interval goes under its estimate.
    has_subheadings : bool
        Whether the key columns but the last are replaced by a subheading above each group of rows.
    """

    font_size: int
    wrap_width: float
    separation: float = 0.9
    is_stacked: bool = False
    has_subheadings: bool = False


class Span(NamedTuple):
    """A heading over the columns from index `start` up to `stop`, which is excluded."""

    heading: str
    start: int
    stop: int


def list_spans(columns: Sequence[Column]) -> list[list[Span]]:
    """Return the spanning headings at each level, from the top. Empty ones fill each level."""
    levels = []
    for level in range(max(len(column.headings) for column in columns) - 1, 0, -1):
        spans = []
        start = 0
        for headings, group in groupby(column.headings[:-level] for column in columns):
            stop = start + len(list(group))
            spans.append(Span(headings[-1] if headings else "", start, stop))
            start = stop
        levels.append(spans)
    return levels


class WrappedColumn:
    """A column with its text broken into lines.

    Attributes
    ----------
    heading_lines : list of Box
        The lines of its own heading.
    field_lines : list of list of Box
        The lines of each row's field.
    is_heading_centered : bool
        Whether the heading is clearly narrower than the numbers under it, and so is centred.
    width : float
        The width of the widest line.
    """

    def __init__(self, column: Column, style: Style, max_number_width: float = 0) -> None:
        self.column = column
        if column.is_numeric:
            self.field_lines = _align_numbers(column, style.is_stacked, max_number_width)
        else:
            self.field_lines = [
                wrap_latex(text, style.wrap_width, bold)
                for text, bold in zip(column.fields, column.bold, strict=True)
            ]
        field_width = max((box.width for lines in self.field_lines for box in lines), default=0)
        self.heading_lines = _wrap_heading(column.headings[-1], field_width, style)
        heading_width = max(box.width for box in self.heading_lines)
        self.is_heading_centered = column.is_numeric and heading_width + 1 < field_width
        self.width = max(field_width, heading_width)


def _wrap_heading(heading: str, content_width: float, style: Style) -> list[Box]:
    """Wrap to `content_width`, unless that would break a word or give too many lines."""
    text_width = wrap_latex(heading, float("inf"))[0].width
    word_width = max(box.width for box in wrap_latex(heading, style.wrap_width, is_filled=False))
    preferred_width = max(word_width, min(text_width / TARGET_HEADING_LINES, style.wrap_width))
    return wrap_latex(heading, max(content_width, preferred_width))


def _align_numbers(column: Column, is_stacked: bool, max_width: float) -> list[list[Box]]:
    """Return the lines of each field, padded on the right so that the decimal points align."""
    fields = [
        [(line, bold) for line in _split_number(text, is_stacked)]
        for text, bold in zip(column.fields, column.bold, strict=True)
    ]
    fraction_widths = {}
    for line, bold in chain.from_iterable(fields):
        width = measure_text_width(line, bold)
        if line.startswith("(") and " to " in line:  # An interval is centred under its estimate.
            fraction_widths[line, bold] = width / 2
        elif width <= max_width and (match := INTEGER_PART.match(line)):
            fraction_widths[line, bold] = measure_text_width(line[match.end() :], bold)
    max_fraction_width = max(fraction_widths.values(), default=0)

    def pad_line(line: str, bold: bool) -> list[Box]:
        boxes = wrap_latex(line, max_width, bold)
        padding = max_fraction_width - fraction_widths.get((line, bold), max_fraction_width)
        padding = round(min(padding, max_width - boxes[0].width), 2)
        if padding <= 0:
            return boxes
        return [Box(rf"{boxes[0].source}\kern{padding}em", boxes[0].width + padding)]

    return [[box for line, bold in lines for box in pad_line(line, bold)] for lines in fields]


def _split_number(text: str, is_stacked: bool) -> list[str]:
    """Return the lines of a numeric field, with powers of 10 and minus signs."""

    def format_power(match: re.Match[str]) -> str:
        return "\N{MULTIPLICATION SIGN}10" + str(int(match[1])).translate(SUPERSCRIPTS)

    if not is_stacked:
        # Factor out a common exponent: 1.2e-5 (0.3e-5) becomes 1.2 (0.3)e-5.
        text = re.sub(r"(?<=\d)(e-?\d+) (\([\d.]+)\1\)", r" \2)\1", text)
    text = re.sub(r"(?<=[\d)])e([-+]?\d+)\b", format_power, text)
    text = re.sub(r"(?<![^ (])-(?=\d)", "\N{MINUS SIGN}", text)
    return re.split(r" (?=[(\[])", text, maxsplit=1) if is_stacked else [text]


@dataclass
class Block:
    """The columns of one `tabular`."""

    columns: list[WrappedColumn]
    style: Style

    @property
    def width(self) -> float:
        """An upper bound on the typeset width."""
        return self._layout[0]

    @property
    def spanning_headings(self) -> list[list[tuple[Span, list[Box]]]]:
        """Each span with the lines of its heading, at each level from the top."""
        return self._layout[1]

    @cached_property
    def _layout(self) -> tuple[float, list[list[tuple[Span, list[Box]]]]]:
        separation = self.style.separation
        widths = [wrapped.width + separation for wrapped in self.columns]
        levels: list[list[tuple[Span, list[Box]]]] = []
        for spans in reversed(list_spans([wrapped.column for wrapped in self.columns])):
            levels.insert(0, [])
            for span in spans:
                content_width = sum(widths[span.start : span.stop]) - separation
                lines = _wrap_heading(span.heading, content_width, self.style)
                # TeX adds the excess width of a span to its last column.
                widths[span.stop - 1] += max(0, *(box.width - content_width for box in lines))
                levels[0].append((span, lines))
        return sum(widths) - separation, levels


def split_into_blocks(keys: Block, values: list[WrappedColumn], max_width: float) -> list[Block]:
    """Return the fewest blocks that fit `max_width`, with balanced numbers of columns.

    Each block repeats `keys`, and has at least one of `values` even if that does not fit. The
    columns under one heading stay together if they fit.
    """

    def build_block(columns: list[WrappedColumn]) -> Block:
        return Block(keys.columns + columns, keys.style)

    def iterate_groups(columns: list[WrappedColumn], level: int) -> Iterator[list[WrappedColumn]]:
        if all(len(wrapped.column.headings) < level for wrapped in columns):
            yield from ([wrapped] for wrapped in columns)
            return
        for _, members in groupby(columns, lambda wrapped: wrapped.column.headings[:level]):
            group = list(members)
            if build_block(group).width <= max_width:
                yield group
            else:
                yield from iterate_groups(group, level + 1)

    def pack_groups(max_group_count: int) -> list[Block]:
        packed: list[list[WrappedColumn]] = [[]]
        group_count = 0
        for group in groups:
            is_full = group_count == max_group_count
            if packed[-1] and (is_full or build_block(packed[-1] + group).width > max_width):
                packed.append([])
                group_count = 0
            packed[-1] += group
            group_count += 1
        return [build_block(columns) for columns in packed]

    groups = list(iterate_groups(values, 1))
    block_count = len(pack_groups(len(groups)))
    candidates = map(pack_groups, range(ceil(len(groups) / block_count), len(groups) + 1))
    return next(blocks for blocks in candidates if len(blocks) == block_count)
