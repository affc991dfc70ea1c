"""Classify the leading rows of a table as titles, header, units or data."""

import re
from collections.abc import Collection
from textwrap import shorten
from typing import NamedTuple

from depthdensity.tabular.comments import describe_skipped_lines
from depthdensity.tabular.fields import is_number, is_number_like
from depthdensity.tabular.formatted_numbers import BELOW_LIMIT_PATTERN
from depthdensity.tabular.separators import COMMENT_PREFIX, INSPECTED_ROW_COUNT

# Loggers and survey tools write up to three rows of units and descriptions under the names.
MAX_UNIT_ROWS = 3
DASHES_PATTERN = "[- \N{EN DASH}\N{EM DASH}]+"


class NumberedRow(NamedTuple):
    """The fields of one row, and the line on which it starts."""

    line_number: int
    fields: list[str]


class Header(NamedTuple):
    """The column names, their line (0 if none), the data's first line, and notes for the user."""

    names: list[str]
    line_number: int
    first_data_line: int
    notes: list[str]


def find_header(
    rows: list[NumberedRow],
    comment: NumberedRow | None,
    column_count: int,
    separator: str,
    has_header: bool | None,
    missing_markers: Collection[str],
) -> Header:
    """Skip any titles and units, and find the column names. Raise ValueError if that is ambiguous.

    Parameters
    ----------
    rows : list of NumberedRow
        The leading rows, without comments and rules. Their fields may be modified in place.
    comment : NumberedRow or None
        The last comment above `rows`, which may hold the names.
    column_count : int
        The number of columns in the table.
    separator : str
        The field separator, or "" for a workbook.
    has_header : bool or None
        Whether the first row below the titles holds the column names. None infers it.
    missing_markers : collection of str
        The lower-case fields that denote a missing value.

    Returns
    -------
    Header
        Without a header row, the names are "column1", "column2" and so on.
    """
    if has_header is not False:
        names = _parse_commented_names(comment.fields, rows[0], column_count) if comment else None
        if comment and names and (has_header or not any(map(is_number, names))):
            note = f"Took the column names from the comment on line {comment.line_number}."
            return Header(names, comment.line_number, rows[0].line_number, [note])
        if separator in (" ", "\t"):
            _pad_header_for_row_names(rows, column_count)
    title_count = _count_title_rows(rows, column_count, missing_markers)
    titles = rows[:title_count]
    line_number, fields = rows[title_count]
    notes = describe_skipped_lines([row.line_number for row in titles], "title above the table")
    if has_header is None:
        has_header = _infer_has_header(rows[title_count:], titles, separator, missing_markers)
    if not has_header:
        notes.append(f"Line {line_number} is data, not a header: named the columns column1 on.")
        return Header([f"column{j + 1}" for j in range(column_count)], 0, line_number, notes)
    last_line = line_number
    for i in range(title_count + 1, min(title_count + 1 + MAX_UNIT_ROWS, len(rows))):
        if not _is_unit_row(rows[i].fields, rows[i + 1 :], missing_markers):
            break
        last_line = rows[i].line_number
        units = shorten(", ".join(filter(None, rows[i].fields)), 60, placeholder=" ...")
        notes += describe_skipped_lines([last_line], f"row of units under the header ({units})")
    return Header(fields, line_number, last_line + 1, notes)


def _parse_commented_names(
    fields: list[str], first_row: NumberedRow, column_count: int
) -> list[str] | None:
    """Return the names in a comment, as NumPy writes them, if `first_row` is data."""
    names = fields[1:] if fields[0] == COMMENT_PREFIX else fields
    precedes_data = any(map(is_number, first_row.fields))
    has_column_count = all(names[:column_count]) and sum(map(bool, names)) == column_count
    is_sentence = column_count == 1 and len(fields[0].split()) > 2
    return names if precedes_data and has_column_count and not is_sentence else None


def _is_unit_row(
    fields: list[str], later_rows: list[NumberedRow], missing_markers: Collection[str]
) -> bool:
    """Return whether `fields` has units or dashes, and nothing else, above the numeric columns."""
    units = []
    rows = [row.fields for row in later_rows if len(row.fields) >= len(fields)]
    for field, *column in zip(fields, *rows, strict=False):
        if field.lower() not in missing_markers and field in column:
            return False  # A category, or a code.
        if _is_numeric_column(column, missing_markers):
            units.append(field)
    # A value such as "<LOD" or "BDL" is a measurement.
    if any(
        is_number_like(unit)
        or unit.startswith(("<", ">"))
        or re.fullmatch(BELOW_LIMIT_PATTERN, unit)
        for unit in units
    ):
        return False
    return re.fullmatch(DASHES_PATTERN, "".join(fields)) is not None or any(
        unit.lower() not in missing_markers and re.search(r"[^\W\d]|[%‰°$€£]", unit)
        for unit in units
    )


def _is_numeric_column(fields: list[str], missing_markers: Collection[str]) -> bool:
    present = [field for field in fields if field.lower() not in missing_markers]
    return 2 * sum(map(is_number_like, present)) > len(present)


def _pad_header_for_row_names(rows: list[NumberedRow], column_count: int) -> None:
    """Insert an empty first name if the first column holds row names, as R writes them."""
    names = rows[0].fields
    data_rows = rows[1:]
    if len(names) != column_count - 1 or not data_rows or any(map(is_number, names)):
        return
    labels = [row.fields[0] for row in data_rows]
    is_counter = labels == [str(i + 1) for i in range(len(labels))]
    is_unique = len(set(labels)) == len(labels)
    precedes_numbers = any(map(is_number, data_rows[0].fields[1:]))
    is_measurement = all(map(is_number, labels)) and not "".join(labels).isdigit()
    # With 2 columns, the one name could be a title, or the space a thousands separator.
    if is_counter or (column_count > 2 and is_unique and precedes_numbers and not is_measurement):
        names.insert(0, "")


def _count_title_rows(
    rows: list[NumberedRow], column_count: int, missing_markers: Collection[str]
) -> int:
    """Count the leading rows that have no number and do not fill the table's columns."""
    for i, (_, fields) in enumerate(rows[: INSPECTED_ROW_COUNT - 1]):
        has_column_count = len(fields) >= column_count and not any(fields[column_count:])
        if column_count == 1:
            later_fields = [row.fields[0] for row in rows[i + 1 :] or rows[-1:]]
            precedes_name = _is_column_name(later_fields[0], later_fields[1:], missing_markers)
            if is_number(fields[0]) or (has_column_count and not precedes_name):
                return i
        elif has_column_count and (
            all(fields[1:column_count])
            or (i + 1 < len(rows) and _is_partial_header(fields[:column_count], rows[i + 1].fields))
            or _is_mostly_numeric(fields)
        ):
            return i
    return 0


def _is_column_name(field: str, later_fields: list[str], missing_markers: Collection[str]) -> bool:
    return (
        any(map(str.isalpha, field))
        and not is_number_like(field)
        and not field.startswith(("(", "["))  # A unit.
        and field.lower() not in missing_markers
        and field not in later_fields
    )


def _is_partial_header(fields: list[str], next_fields: list[str]) -> bool:
    """Return whether `fields` names most columns and precedes a row with a number."""
    return (
        any(map(is_number, next_fields))
        and 2 * sum(map(bool, fields)) > len(fields)
        and not any(map(is_number, fields))
    )


def _is_mostly_numeric(fields: list[str]) -> bool:
    """Return whether more than half of the non-empty fields are numbers."""
    return 2 * sum(map(is_number, fields)) > sum(map(bool, fields))


def _infer_has_header(
    rows: list[NumberedRow],
    titles: list[NumberedRow],
    separator: str,
    missing_markers: Collection[str],
) -> bool:
    """Return whether the first of `rows` is a header, or raise ValueError if ambiguous."""
    line_number, first_fields = rows[0]
    # Only a number in the first row can make it data, and most files have none.
    if not any(map(is_number, first_fields)):
        return True

    later_rows = [row.fields for row in rows[1:INSPECTED_ROW_COUNT]]
    candidate_names = [
        field
        for field, *column in zip(first_fields, *later_rows, strict=False)
        if _is_numeric_column(column, missing_markers)
    ]
    numbers = [field for field in candidate_names if is_number(field)]
    if not numbers:
        return True
    if titles:
        message = (
            f"line {titles[-1].line_number} does not name each of the {len(first_fields)} columns "
            f"that line {line_number} starts; name every column, or add --header no if it is a "
            "title (header: in a config)"
        )
        if separator == "," and len(first_fields) == 2:
            message += ", or --separator semicolon if the commas are decimal marks"
        raise ValueError(message)
    has_no_text = all(
        is_number(field) or field.lower() in missing_markers for field in candidate_names
    )
    # Unsigned integers, such as years, could be names.
    if has_no_text and not all(re.fullmatch(r"\d+", field) for field in numbers):
        return False
    raise ValueError(
        f"cannot tell whether line {line_number} is a header or data, since it holds "
        f"{numbers[0]!r}; add a header of names, or say which with --header yes or no "
        "(header: in a config)"
    )
