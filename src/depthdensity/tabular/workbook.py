"""Read and write Excel workbooks. Import this module lazily: openpyxl is slow to load."""

import math
import re
import warnings
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from types import NoneType
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError
from zipfile import BadZipFile, ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
from openpyxl.cell.cell import WriteOnlyCell
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from depthdensity.core.progress import track_progress
from depthdensity.core.validation import Indices
from depthdensity.tabular.delimited import RowBlock
from depthdensity.tabular.fields import Column
from depthdensity.tabular.formats import CHARACTERS_PER_FIELD, check_table_size

# Excel's limits.
MAX_ROWS = 2**20
MAX_COLUMNS = 2**14
MAX_CELL_CHARACTERS = 2**15 - 1
MAX_INTEGER = 10**15 - 1

ROWS_PER_BATCH = 2000
# XML cannot hold these characters, or in the case of a carriage return does not preserve it.
UNSAFE_CHARACTER_PATTERN = "[\x00-\x08\x0b-\x1f\ufffe\uffff]"

type Cells = dict[int, Any]  # The values of a row that are not empty, by column index.


class Sheet(NamedTuple):
    """A worksheet's rows as text, their typed values by row number, and notes for the user."""

    block: RowBlock
    values_by_row: dict[int, Cells]
    notes: list[str]

    def extract_typed_columns(self, row_numbers: Indices, column_count: int) -> dict[int, Column]:
        """Return, by index, the columns whose values in `row_numbers` are all of one type."""
        typed_columns = {}
        rows = [self.values_by_row[row_number] for row_number in row_numbers.tolist()]
        for j in range(column_count):
            values = [row.get(j) for row in rows]
            types = {float if type(value) is int else type(value) for value in values} - {NoneType}
            if len(types) == 1:
                with suppress(OverflowError, pa.ArrowInvalid):  # An integer beyond 64 bits.
                    typed_columns[j] = pa.chunked_array([pa.array(values)])
        return typed_columns


class _SavedValueParser(WorkSheetParser):
    """The parser behind `iter_rows`, which pads rows, and reads an unsaved value as empty."""

    def parse_cell(self, element: Element) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        # The type "str" marks a formula whose saved value is the empty string.
        is_unsaved = cell["value"] is None and cell["data_type"] != "str"
        if is_unsaved and element.find(FORMULA_TAG) is not None:
            raise ValueError(
                f"the formula in cell {get_column_letter(cell['column'])}{cell['row']} has no "
                "saved value; open the workbook in Excel or LibreOffice and save it"
            )
        return cell


def read_sheet(file: IO[bytes]) -> Sheet:
    """Return the first visible worksheet that is not empty. Formulas give their saved values."""
    try:
        check_table_size(sum(entry.file_size for entry in ZipFile(file).infolist()))
        with warnings.catch_warnings(action="ignore"):  # They concern styles, which are not read.
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
            values_by_row: dict[int, Cells] = {}
            for sheet in sheets:
                if values_by_row := _read_values(sheet):
                    break
    except (BadZipFile, KeyError, ParseError, OSError) as error:
        raise ValueError(f"cannot be read as an .xlsx file: {error}") from None
    column_count = max((max(row) + 1 for row in values_by_row.values()), default=0)
    check_table_size(
        len(values_by_row) * column_count * CHARACTERS_PER_FIELD,
        f"the sheet, with values up to column {get_column_letter(column_count or 1)},",
    )
    text_rows = [
        [_format_value(row[j]) if j in row else "" for j in range(column_count)]
        for row in values_by_row.values()
    ]
    block = RowBlock.from_lists(list(values_by_row), text_rows).strip_whitespace()
    notes = [f"Read the sheet {sheet.title!r}, of {len(sheets)}."] if len(sheets) > 1 else []
    return Sheet(block, values_by_row, notes)


def _read_values(sheet: Any) -> dict[int, Cells]:
    """Return the values by row number. A cell that has only a style is ignored."""
    workbook = sheet.parent
    values_by_row: dict[int, Cells] = {}
    character_count = 0  # The file stores a repeated string once.
    with sheet._get_source() as source:
        parser = _SavedValueParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        )
        for row_number, cells in track_progress(parser.parse(), "Reading"):
            for cell in cells:
                value = cell["value"]
                if isinstance(value, str):
                    character_count += len(value)
                    value = _unescape_text(value)
                if value not in (None, ""):
                    values_by_row.setdefault(row_number, {})[cell["column"] - 1] = value
            check_table_size(character_count)
    return values_by_row


def _escape_text(text: str) -> str:
    """Write each unsafe character as Excel does: "_x000D_" for a carriage return."""
    return re.sub(UNSAFE_CHARACTER_PATTERN, lambda match: f"_x{ord(match[0]):04X}_", text)


def _unescape_text(text: str) -> str:
    """Invert `_escape_text`."""
    if "_x" not in text:
        return text
    return re.sub("_x(00[01][0-9A-F]|FFF[EF])_", lambda match: chr(int(match[1], 16)), text)


def _format_value(value: Any) -> str:
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return str(value)


def check_sheet_limits(columns: list[Column], added_column_count: int) -> None:
    """Raise ValueError if the text `columns` and the added columns exceed Excel's limits."""
    if len(columns[0]) >= MAX_ROWS or len(columns) + added_column_count > MAX_COLUMNS:
        limit = f"{MAX_ROWS - 1:,} rows and {MAX_COLUMNS:,} columns"
    elif any(pc.max(pc.utf8_length(fields)).as_py() > MAX_CELL_CHARACTERS for fields in columns):
        limit = f"{MAX_CELL_CHARACTERS:,} characters in a cell"
    else:
        return
    raise ValueError(f"an .xlsx file holds at most {limit}; write .csv or .parquet")


def write_sheet(table: pa.Table, path: Path) -> None:
    """Write `table` to `path`, as a workbook with one worksheet called "scores"."""
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("scores")
    sheet.append([_make_cell(sheet, name) for name in table.column_names])
    for batch in track_progress(table.to_batches(ROWS_PER_BATCH), "Writing"):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            sheet.append([_make_cell(sheet, value) for value in row])
    workbook.save(path)


def _make_cell(sheet: Any, value: Any) -> Any:
    """Return `value` if Excel can store it as it is, None for NaN, and otherwise a text cell."""
    if isinstance(value, float) and not math.isfinite(value):
        value = None if math.isnan(value) else str(value)
    # Excel keeps 15 digits of an integer, and has no time zones.
    is_too_large = isinstance(value, int) and abs(value) > MAX_INTEGER
    is_supported = isinstance(value, int | float | Decimal | date | time | timedelta | None)
    if is_supported and not is_too_large and not getattr(value, "tzinfo", None):
        return value
    value = str(value)
    cell = WriteOnlyCell(sheet, _escape_text(value))
    # The string type prevents evaluation as a formula, and the quote prefix does so after an edit.
    cell.data_type = "s"
    cell.quotePrefix = value[:1] in ("=", "+", "-", "@")
    return cell
