"""Lay a table out within a given width, with booktabs and longtable alone.

In turn it tries a smaller font, wrapped text, subheadings in place of key columns, each error under
its estimate, and blocks of columns. Widths are in ems unless a name says otherwise.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, zip_longest
from typing import NamedTuple

from depthdensity.report.declarations import WIDTH_INCHES
from depthdensity.report.latex_columns import Block, Column, Style, WrappedColumn, split_into_blocks
from depthdensity.report.latex_text import Box, wrap_latex
from depthdensity.report.table_options import ARTICLE_WIDTH_INCHES
from depthdensity.study.labels import join_labels

POINTS_PER_INCH = 72
COLUMN_POINTS = POINTS_PER_INCH * WIDTH_INCHES["column"]
# The em of Computer Modern at each font size, in points.
EM_POINTS = {9: 9.25, 8: 8.51, 7: 7.98}
BASELINE_FACTOR = 1.2
# The height that a float can have in an article.
MAX_FLOAT_POINTS = 520
# The em and the baseline distance of a caption in a 12 pt article, and the space around it.
CAPTION_EM_POINTS = 12
CAPTION_LINE_POINTS = 14.5
CAPTION_SKIP_POINTS = 25
# The space that booktabs puts around a rule, and that before a group of rows.
RULE_POINTS = 6
NOTE_FONT_SIZE = 8
MAX_NUMBER_WIDTH = 16
MAX_WORD_WIDTH = 9
# LaTeX holds at most 52 floats that it has not placed.
MAX_PENDING_FLOATS = 16
# Sets the size of subscripts and superscripts to 7 pt, as \DeclareMathSizes would in a preamble.
SCRIPT_SIZE_SETUP = (
    r"\makeatletter\@for\@tempa:=7,8,9\do{\@namedef{S@\@tempa}"
    r"{\xdef\tf@size{\f@size}\gdef\sf@size{7}\gdef\ssf@size{7}}}"
    r"\let\glb@currsize\relax\makeatother"
)

# In order of preference.
STYLES = [
    Style(9, 30, 1.4),
    Style(9, 30),
    *(Style(8, width) for width in (30, 20, 16, 13)),
    Style(8, 13, 0.7),
    Style(8, 13, is_stacked=True),
    Style(8, 13, 0.7, has_subheadings=True),
    *(Style(8, width, 0.7, is_stacked=True) for width in (11, 9, 8)),
    Style(8, 8, 0.7, is_stacked=True, has_subheadings=True),
    Style(7, 8, 0.6, is_stacked=True),
    Style(7, 8, 0.6, is_stacked=True, has_subheadings=True),
]


class Fragment(NamedTuple):
    """Lines of LaTeX source, and an upper bound on their typeset height in points."""

    lines: list[str]
    height: float


def format_latex_table(
    columns: Sequence[Column],
    key_count: int,
    caption: str,
    note: str,
    label: str,
    width_inches: float | None = None,
) -> str:
    """Format a table as LaTeX.

    Parameters
    ----------
    columns
        The columns.
    key_count
        The number of leading columns that identify a row. Each block of columns repeats them.
    caption, note
        The text above and under the table.
    label
        The argument of the table's label command.
    width_inches
        The maximum width. The default is the line width of a one-column article.

    Returns
    -------
    str
        A `table` float, or `table*` if the width exceeds a column of a two-column article.
        A table that does not fit a page continues in further floats or, without `width_inches`,
        is one `longtable` per block.
    """
    width_points = POINTS_PER_INCH * (width_inches or ARTICLE_WIDTH_INCHES)
    blocks = _choose_blocks(columns, key_count, width_points)
    style = blocks[0].style
    body = _Body(columns[:key_count], style, width_points / EM_POINTS[style.font_size])
    title = rf"\caption{{{_format_paragraph(caption)}}}\label{{{label}}}"
    setup = [
        _select_font(style.font_size)
        + rf"\frenchspacing\setlength{{\tabcolsep}}{{{style.separation / 2}em}}",
        SCRIPT_SIZE_SETUP,
    ]
    table_points = EM_POINTS[style.font_size] * max(block.width for block in blocks)
    note_fragment = _format_note(note, min(max(table_points, COLUMN_POINTS), width_points), style)
    note_lines = note_fragment.lines
    caption_lines = wrap_latex(caption, width_points / CAPTION_EM_POINTS)
    text_height = CAPTION_SKIP_POINTS + CAPTION_LINE_POINTS * len(caption_lines)
    text_height += note_fragment.height
    floats = _split_into_floats(blocks, body, MAX_FLOAT_POINTS - text_height)
    if len(floats) > 1 and not width_inches:
        body = body._replace(repeats_keys=True)  # A page can start at any row.
        lines = [r"\begingroup", *setup, *_format_longtables(blocks, body, title), *note_lines]
        return "\n".join([*lines, r"\endgroup", ""])
    environment = "table*" if width_points > COLUMN_POINTS else "table"
    lines = []
    for index, tabulars in enumerate(floats):
        if index and index % MAX_PENDING_FLOATS == 0:
            lines += [r"\clearpage"]
        lines += [rf"\begin{{{environment}}}[htbp]", r"\centering\sloppy"]
        lines += [r"\addtocounter{table}{-1}\caption[]{Continued.}" if index else title]
        lines += [r"\smallskip", *setup, *tabulars]
        lines += note_lines if index == len(floats) - 1 else []
        lines += [rf"\end{{{environment}}}"]
    return "\n".join([*lines, ""])


def _select_font(size: int) -> str:
    """Return an absolute size, because a column's width does not grow with the document's font."""
    return rf"\fontsize{{{size}}}{{{BASELINE_FACTOR * size:.1f}}}\selectfont"


def _format_paragraph(text: str) -> str:
    """Return the source of `text`, with break points inside long names, where TeX finds none."""
    words = wrap_latex(text, MAX_WORD_WIDTH, is_filled=False)
    separators = [" " if word.has_space else r"\allowbreak{}" for word in words[:-1]] + [""]
    return "".join(word.source + end for word, end in zip(words, separators, strict=True))


def _format_note(note: str, width_points: float, style: Style) -> Fragment:
    """Return the note as a centred paragraph of that width."""
    if not note:
        return Fragment([], 0)
    size = min(style.font_size, NOTE_FONT_SIZE)
    opening = rf"{{\centering{_select_font(size)}\parbox{{{int(width_points)}pt}}{{\raggedright"
    line_count = len(wrap_latex(note, width_points / EM_POINTS[size]))
    lines = [opening, _format_paragraph(note) + r"}\par}"]
    return Fragment(lines, BASELINE_FACTOR * size * line_count)


def _choose_blocks(columns: Sequence[Column], key_count: int, width_points: float) -> list[Block]:
    """Return the blocks in the first style that needs the fewest, of those that fit."""
    layouts = []
    for style in STYLES:
        if style.has_subheadings and key_count < 2:
            continue
        line_width = width_points / EM_POINTS[style.font_size]
        if style.is_stacked:  # One key and one value then always fit.
            style = style._replace(wrap_width=min(style.wrap_width, line_width / 2 - 1))
        number_width = min(MAX_NUMBER_WIDTH, line_width / 2)
        first_index = key_count - 1 if style.has_subheadings else 0
        wrapped = [WrappedColumn(column, style, number_width) for column in columns[first_index:]]
        if (block := Block(wrapped, style)).width <= line_width:
            return [block]
        if key_count < len(columns):
            keys = Block(wrapped[: key_count - first_index], style)
            blocks = split_into_blocks(keys, wrapped[key_count - first_index :], line_width)
        else:
            blocks = [block]
        excess = max(0, *(block.width - line_width for block in blocks))
        layouts.append((excess, len(blocks), blocks))
    return min(layouts, key=lambda layout: layout[:2])[2]


def _stack_lines(fields: Sequence[Sequence[str]]) -> list[str]:
    """Return the lines of a row from the lines of each field, aligned at the top."""
    return [" & ".join(sources) + r" \\" for sources in zip_longest(*fields, fillvalue="")]


def _center_text(source: str, start: int, stop: int, block: Block) -> str:
    """Return a field that is centred over the columns from index `start` up to `stop`."""
    alignment = "@{}" * (start == 0) + "c" + "@{}" * (stop == len(block.columns))
    return rf"\multicolumn{{{stop - start}}}{{{alignment}}}{{{source}}}"


def _format_header(block: Block) -> Fragment:
    """Return the rules and the headings, which are aligned at the bottom."""
    lines = [r"\toprule"]
    line_count = 0
    for level in block.spanning_headings:
        height = max(len(boxes) for _, boxes in level)
        fields = []
        for span, boxes in level:
            sources = [""] * (height - len(boxes)) + [box.source for box in boxes]
            fields.append([_center_text(text, span.start, span.stop, block) for text in sources])
        rules = [
            rf"\cmidrule({'l' * (span.start > 0)}{'r' * (span.stop < len(block.columns))})"
            f"{{{span.start + 1}-{span.stop}}}"
            for span, _ in level
            if span.heading
        ]
        lines += [*_stack_lines(fields), " ".join(rules)]
        line_count += height
    reversed_fields = [
        [
            _center_text(box.source, index, index + 1, block)
            if wrapped.is_heading_centered
            else box.source
            for box in reversed(wrapped.heading_lines)
        ]
        for index, wrapped in enumerate(block.columns)
    ]
    headings = _stack_lines(reversed_fields)
    text_height = BASELINE_FACTOR * block.style.font_size * (line_count + len(headings))
    rule_height = RULE_POINTS * (3 + len(block.spanning_headings))
    return Fragment([*lines, *headings[::-1], r"\midrule"], text_height + rule_height)


class _Body(NamedTuple):
    """The rows of a table, which `key_columns` arrange in groups."""

    key_columns: Sequence[Column]
    style: Style
    line_width: float
    repeats_keys: bool = False

    def format_row(self, block: Block, index: int, is_first: bool) -> Fragment:
        """Return a row, without the keys that it shares with the previous one unless `is_first`."""
        fields = [[box.source for box in wrapped.field_lines[index]] for wrapped in block.columns]
        repeated_count = 0 if is_first else self._count_repeated_keys(index)
        outer_count = len(self.key_columns) - 1
        subheading = []
        if not self.style.has_subheadings:
            if not self.repeats_keys:
                fields[:repeated_count] = [[]] * repeated_count
        elif repeated_count < outer_count:
            subheading = [
                rf"\multicolumn{{{len(fields)}}}{{@{{}}l@{{}}}}{{{box.source}}} \\"
                for box in self._wrap_subheading(index)
            ]
        lines = subheading + _stack_lines(fields)
        height = BASELINE_FACTOR * self.style.font_size * len(lines)
        # The star keeps a row's lines on one page.
        lines = [line + "*" for line in lines[:-1]] + lines[-1:]
        if is_first:
            return Fragment(lines, height)
        is_in_group = index + 1 < len(block.columns[0].field_lines) and (
            self._count_repeated_keys(index + 1)
        )
        if subheading or (not repeated_count and is_in_group):
            return Fragment([r"\addlinespace[0.7em]", *lines], height + RULE_POINTS)
        if len(lines) > 1:
            return Fragment([r"\addlinespace[0.25em]", *lines], height + RULE_POINTS / 2)
        return Fragment(lines, height)

    def _count_repeated_keys(self, index: int) -> int:
        """Return the number of leading keys, but the last, that equal the previous row's."""
        matches = (key.fields[index] == key.fields[index - 1] for key in self.key_columns[:-1])
        return sum(accumulate(matches, min))

    def _wrap_subheading(self, index: int) -> list[Box]:
        parts = []
        for position, key in enumerate(self.key_columns[:-1]):
            if key.fields[index]:
                is_name = position == 0 and not key.is_numeric
                prefix = [] if is_name else [key.headings[-1], " = "]
                parts += [", ", *prefix, key.fields[index]]
        return wrap_latex(join_labels(*parts[1:]), self.line_width)


def _format_alignment(block: Block) -> str:
    letters = "".join("r" if wrapped.column.is_numeric else "l" for wrapped in block.columns)
    return "{@{}" + letters + "@{}}"


def _split_into_floats(blocks: Sequence[Block], body: _Body, max_height: float) -> list[list[str]]:
    """Return the lines of the tabulars in each float."""
    floats: list[list[str]] = []
    height = max_height
    for block in blocks:
        for tabular in _iterate_tabulars(block, body, max_height):
            if not floats or height + tabular.height > max_height:
                floats.append([])
                height = 0
            floats[-1] += tabular.lines
            height += tabular.height
    return floats


def _iterate_tabulars(block: Block, body: _Body, max_height: float) -> Iterator[Fragment]:
    """Split the rows of a block into tabulars that are no higher than `max_height`."""
    header = _format_header(block)
    opening = [rf"\begin{{tabular}}{_format_alignment(block)}", *header.lines]
    closing = [r"\bottomrule", r"\end{tabular}\par\medskip"]
    lines: list[str] = []
    height = header.height
    for index in range(len(block.columns[0].field_lines)):
        row = body.format_row(block, index, is_first=not lines)
        if lines and height + row.height > max_height:
            yield Fragment(opening + lines + closing, height)
            lines = []
            height = header.height
            row = body.format_row(block, index, is_first=True)
        lines += [line.removesuffix("*") for line in row.lines]
        height += row.height
    yield Fragment(opening + lines + closing, height)


def _format_longtables(blocks: Sequence[Block], body: _Body, title: str) -> list[str]:
    continuation = r"\caption[]{Continued.} \\"
    lines = [r"\setlength{\LTcapwidth}{\linewidth}"]
    for block_index, block in enumerate(blocks):
        header = _format_header(block).lines
        if block_index:
            lines += [r"\addtocounter{table}{-1}"]
        lines += [rf"\begin{{longtable}}{_format_alignment(block)}"]
        lines += [continuation if block_index else title + r" \\", *header, r"\endfirsthead"]
        lines += [continuation, *header, r"\endhead", r"\bottomrule", r"\endfoot"]
        for index in range(len(block.columns[0].field_lines)):
            lines += body.format_row(block, index, is_first=index == 0).lines
        lines += [r"\end{longtable}"]
    return lines
