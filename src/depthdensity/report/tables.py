"""Tables as CSV, Markdown, LaTeX and HTML. Each format escapes markup in the text."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from depthdensity.core.atomic_write import write_text
from depthdensity.report.latex_columns import Column, list_spans
from depthdensity.report.latex_table import format_latex_table
from depthdensity.study.labels import Label

MISSING_VALUE = "\N{EN DASH}"
# Limits the digits of a mean whose standard error is only floating-point round-off.
MAX_SIGNIFICANT_DIGITS = 7
NUMERIC_PATTERN = re.compile(rf"(?:[-+<> \d{MISSING_VALUE}]|infinite|failed|not defined).{{0,40}}|")
HTML_STYLE = (
    "body{font:15px sans-serif;margin:1.5em;max-width:75em}table{border-collapse:collapse;"
    "border-top:2px solid;border-bottom:2px solid}"
    "th.l,th.r,th:not(:empty){border-bottom:1px solid}"
    "th,td{padding:.2em .7em;vertical-align:top}.l{text-align:left}.r{text-align:right}"
)


def format_number(value: float, digits: int = 3, decimals: int | None = None) -> str:
    """Format a number to a given precision, keeping trailing zeros.

    Parameters
    ----------
    value : float
        The number, which may be NaN or infinite.
    digits : int, default 3
        The number of significant digits. Fixed notation keeps all digits of the integer part.
    decimals : int, optional
        A fixed number of decimal places, in place of `digits`, for magnitudes below 1e9.

    Returns
    -------
    str
        Fixed notation for 0 and magnitudes in [1e-4, 1e9), and otherwise scientific notation.

    Examples
    --------
    >>> format_number(0.0012)
    '0.00120'
    """
    if np.isnan(value):
        return MISSING_VALUE
    if np.isinf(value):
        return "infinite" if value > 0 else "-infinite"
    if decimals is not None and abs(value) < 1e9:
        return f"{value:z,.{decimals}f}"
    if value == 0:
        return f"{value:.0f}"
    scientific = f"{value:.{digits - 1}e}"
    if not 1e-4 <= abs(value) < 1e9:
        return scientific
    exponent = int(np.floor(np.log10(abs(float(scientific)))))
    decimals = max(digits - 1 - exponent, 0)
    return f"{value:,.{decimals}f}"


def format_interval(
    value: float, low: float, high: float, digits: int = 3, decimals: int | None = None
) -> str:
    """Format an estimate with its confidence interval.

    Parameters
    ----------
    value, low, high : float
        The estimate and the limits of its interval.
    digits : int, default 3
        The number of significant digits.
    decimals : int, optional
        As for `format_number`.

    Returns
    -------
    str
        "value (low to high)", or the value alone if a limit is not finite.
    """
    text, *limits = (format_number(number, digits, decimals) for number in (value, low, high))
    return f"{text} ({' to '.join(limits)})" if np.isfinite([low, high]).all() else text


def format_with_error(mean: float, error: float, decimals: int | None = None) -> str:
    """Format a mean with its standard error, to the precision that the error supports.

    Parameters
    ----------
    mean, error : float
        The mean and its standard error.
    decimals : int, optional
        A fixed number of decimal places for both.

    Returns
    -------
    str
        "mean (error)", both rounded at the error's first significant digit, or at its second if
        the first is 1 or 2. The mean alone if either is not finite.

    Examples
    --------
    >>> format_with_error(0.123456, 0.0041)
    '0.123 (0.004)'
    """
    if not np.isfinite([mean, error]).all():
        return format_number(mean, decimals=decimals)
    if decimals is not None:
        return f"{format_number(mean, 3, decimals)} ({format_number(error, 2, decimals)})"
    if error == 0:
        return f"{mean:,.6g} (0)"
    error_mantissa, error_exponent = f"{error:.1e}".split("e")
    exponent = int(np.floor(np.log10(max(abs(mean), error))))
    last_digit_exponent = int(error_exponent)
    if float(error_mantissa) < 3:
        last_digit_exponent -= 1
    last_digit_exponent = max(last_digit_exponent, exponent - MAX_SIGNIFICANT_DIGITS + 1)
    mean = round(float(mean), -last_digit_exponent) + 0.0  # Adding 0.0 converts -0.0 to 0.0.
    error = round(float(error), -last_digit_exponent)
    if exponent >= 6 or (exponent < -4 and last_digit_exponent < -5):
        decimals = exponent - last_digit_exponent
        scale = 10.0**exponent
        return f"{mean / scale:.{decimals}f}e{exponent} ({error / scale:.{decimals}f}e{exponent})"
    decimals = max(-last_digit_exponent, 0)
    return f"{mean:,.{decimals}f} ({error:,.{decimals}f})"


def escape_markdown(text: str) -> str:
    """Return `text` with a backslash before each character that Markdown would interpret."""
    # An underscore inside a word is not emphasis, and is more readable unescaped.
    return re.sub(r"([\\`*\[\]<>|~$&#!]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)


@dataclass
class Table:
    """A table that can be written as CSV, Markdown, LaTeX or HTML.

    Attributes
    ----------
    caption : str
        Plain text that precedes the table.
    data : DataFrame
        The content of the CSV file, in full precision.
    formatted : DataFrame of shape (n_rows, n_columns)
        The content of the other formats, as plain text or `Label`s. A column's name may be a tuple
        of the headings that span it, from the top, and then its own.
    note : str
        Plain text that explains the entries.
    bold : ndarray of bool of shape (n_rows, n_columns), or None
        Which entries of `formatted` are bold.
    subtables : dict of str to Table
        Tables that follow in the same file, by the suffix of their LaTeX label. Their `data` is
        not written.
    key_count : int or None
        The number of leading columns that identify a row. The default is the least that do.
    width_inches : float or None
        The maximum width in LaTeX. The default is the line width of a one-column article.
    """

    caption: str
    data: pd.DataFrame
    formatted: pd.DataFrame
    note: str = ""
    bold: np.ndarray | None = None
    subtables: dict[str, Table] = field(default_factory=dict)
    key_count: int | None = None
    width_inches: float | None = None

    def write(self, path: Path, study_name: str) -> None:
        """Write the table as .csv, .md, .html, or .tex with the label tab:`study_name`:STEM."""
        formatters = {
            ".csv": self.to_csv,
            ".md": self.to_markdown,
            ".tex": lambda: self.to_latex(f"tab:{study_name}:{path.stem}"),
            ".html": self.to_html,
        }
        write_text(path, formatters[path.suffix]())

    def to_csv(self) -> str:
        """Return `data` as CSV."""
        return self.data.to_csv(index=False, lineterminator="\n")

    def to_markdown(self) -> str:
        """Return the table and its subtables as Markdown."""
        columns = map(_format_markdown_column, self._build_columns())
        body = "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
        paragraphs = [escape_markdown(self.caption), body, escape_markdown(self.note)]
        text = "\n\n".join(filter(None, paragraphs)) + "\n"
        return "\n".join([text, *(table.to_markdown() for table in self.subtables.values())])

    def to_latex(self, label: str = "tab:table") -> str:
        """Return the table, labelled `label`, and its subtables, for booktabs and longtable."""
        columns = self._build_columns()
        key_count = _count_key_columns(columns) if self.key_count is None else self.key_count
        text = format_latex_table(
            columns, key_count, self.caption, self.note, label, self.width_inches
        )
        subtables = (table.to_latex(f"{label}:{name}") for name, table in self.subtables.items())
        return "\n".join([text, *subtables])

    def to_html(self) -> str:
        """Return the table and its subtables as an HTML document."""
        header = f'<!doctype html>\n<meta charset="utf-8">\n<style>{HTML_STYLE}</style>\n'
        tables = [self, *self.subtables.values()]
        return header + "".join(table._format_html_fragment() for table in tables)

    def _format_html_fragment(self) -> str:
        columns = self._build_columns()
        spanning_rows = (
            [
                f'<th colspan="{stop - start}">{html.escape(text)}</th>'
                for text, start, stop in spans
            ]
            for spans in list_spans(columns)
        )
        other_rows = zip(*map(_format_html_column, columns), strict=True)
        rows = "".join(f"<tr>{''.join(row)}</tr>\n" for row in [*spanning_rows, *other_rows])
        caption = html.escape(self.caption)
        note = html.escape(self.note)
        return f"<p>{caption}</p>\n<table>\n{rows}</table>\n<p>{note}</p>\n"

    def _build_columns(self) -> list[Column]:
        bold = np.zeros(self.formatted.shape, bool) if self.bold is None else self.bold
        values = self.formatted.to_numpy(object)
        columns = []
        for heading, entries, is_bold in zip(self.formatted.columns, values.T, bold.T, strict=True):
            texts = [entry if isinstance(entry, str) else str(entry) for entry in entries]
            is_numeric = all(
                NUMERIC_PATTERN.fullmatch(text) and not isinstance(text, Label) for text in texts
            )
            headings = heading if isinstance(heading, tuple) else (heading,)
            headings = tuple(text if isinstance(text, str) else str(text) for text in headings)
            columns.append(Column(headings, texts, is_bold.tolist(), is_numeric))
        return columns


def _count_key_columns(columns: Sequence[Column]) -> int:
    """Return the least number of leading columns that identify a row, or else 1."""
    for count in range(1, len(columns)):
        rows = list(zip(*(column.fields for column in columns[:count]), strict=True))
        if len(set(rows)) == len(rows):
            return count
    return 1


def _format_markdown_column(column: Column) -> list[str]:
    """Return the heading, the alignment marker and the entries. Markdown has no spanning cells."""
    headings, texts, bold, is_numeric = column
    fields = [escape_markdown(": ".join(headings)), "---:" if is_numeric else ":---"]
    for text, is_bold in zip(map(escape_markdown, texts), bold, strict=True):
        fields.append(f"**{text}**" if is_bold else text)
    return fields


def _format_html_column(column: Column) -> list[str]:
    """Return a `th` element and the `td` elements."""
    headings, texts, bold, is_numeric = column
    alignment = "r" if is_numeric else "l"
    elements = [f'<th class="{alignment}">{html.escape(headings[-1])}</th>']
    for text, is_bold in zip(map(html.escape, texts), bold, strict=True):
        content = f"<b>{text}</b>" if is_bold else text
        elements.append(f'<td class="{alignment}">{content}</td>')
    return elements
