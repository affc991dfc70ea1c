"""Read a file of any supported format into column names and columns of text fields."""

import io
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from depthdensity.core.progress import track_progress
from depthdensity.core.validation import Indices
from depthdensity.tabular.comments import (
    describe_skipped_lines,
    filter_blocks,
    match_comment_prefix,
    match_rules,
)
from depthdensity.tabular.delimited import RowBlock, split_text
from depthdensity.tabular.fields import Column
from depthdensity.tabular.formats import COMPRESSION_OPENERS, check_table_size, infer_table_format
from depthdensity.tabular.header import NumberedRow, find_header
from depthdensity.tabular.separators import INSPECTED_ROW_COUNT
lazy from depthdensity.tabular.parquet_file import find_index_columns, read_parquet
lazy from depthdensity.tabular.workbook import read_sheet

LEADING_ROW_COUNT = 2 * INSPECTED_ROW_COUNT  # The rows that header detection receives.


@dataclass
class RawTable:
    """A table's fields as text, without its titles, header, units, comments and rules.

    Attributes
    ----------
    names : list of str
        The column names, which may be empty or repeated.
    columns : list of Column
        The text of each column.
    line_numbers : ndarray of shape (n_rows,)
        The line or row number in the file of each row, from 1.
    separator : str
        The field separator of a text file, or "" for another format.
    notes : list of str
        Messages for the user on how the file was interpreted.
    typed_columns : dict of int to Column
        By index, the columns to which the file gave a type.
    location_label : str
        What messages call one of `line_numbers`: "line" or "row".
    metadata : dict or None
        Parquet's schema metadata, where pandas stores its index and dtypes.
    index_columns : set of int
        The indices of the columns that the file declares to be its row index.
    """

    names: list[str]
    columns: list[Column]
    line_numbers: Indices
    separator: str = ""
    notes: list[str] = field(default_factory=list)
    typed_columns: dict[int, Column] = field(default_factory=dict)
    location_label: str = "line"
    metadata: dict[bytes, bytes] | None = None
    index_columns: set[int] = field(default_factory=set)

    def format_location(self, row_index: int) -> str:
        """Return a row's location in the file, such as "line 7"."""
        return f"{self.location_label} {self.line_numbers[row_index]}"


def read_raw_table(
    path: Path, header: bool | None, missing_markers: Collection[str], separator: str | None = None
) -> RawTable:
    """Read a table in the format that its file name indicates.

    Parameters
    ----------
    path : Path
        The file to read.
    header : bool or None
        Whether the first row holds the column names. None infers it.
    missing_markers : collection of str
        The lower-case fields that header detection treats as missing values.
    separator : str or None
        The separator of a text file, or its name, such as "tab". None infers it.

    Returns
    -------
    RawTable
        It has at least one row.
    """
    suffix, compression = infer_table_format(path)
    check_table_size(path.stat().st_size)
    with open(path, "rb") as file:
        if suffix == ".parquet":
            return _read_parquet(file)
        if suffix == ".xlsx":
            return _read_workbook(file, header, missing_markers)
        try:
            binary = COMPRESSION_OPENERS[compression](file, "rb") if compression else file
            with io.TextIOWrapper(binary, "utf-8-sig", "surrogateescape", newline="") as text:
                separator, blocks = split_text(text, separator)
                tracked_blocks = track_progress(blocks, "Reading")
                return _build_table(tracked_blocks, separator, header, missing_markers)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"cannot be read as a {suffix}{compression} file: {error}") from None


def _read_workbook(
    file: IO[bytes], header: bool | None, missing_markers: Collection[str]
) -> RawTable:
    sheet = read_sheet(file)
    table = _build_table([sheet.block], "", header, missing_markers)
    table.notes = sheet.notes + table.notes
    table.typed_columns = sheet.extract_typed_columns(table.line_numbers, len(table.names))
    table.location_label = "row"
    return table


def _read_parquet(file: IO[bytes]) -> RawTable:
    table = read_parquet(file)
    if not table.num_rows:
        raise ValueError("the file has a header but no rows")
    return RawTable(
        names=table.column_names,
        columns=[_convert_to_text(column) for column in table.columns],
        line_numbers=np.arange(1, table.num_rows + 1),
        typed_columns=dict(enumerate(table.columns)),
        location_label="row",
        metadata=table.schema.metadata,
        index_columns=find_index_columns(table.schema),
    )


def _convert_to_text(column: Column) -> Column:
    if re.search("list|struct|map|binary|duration|extension", str(column.type)):
        fields = [None if value is None else str(value) for value in column.to_pylist()]
        column = pa.chunked_array([fields], pa.string())
    return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))


def _build_table(
    source: Iterable[RowBlock],
    separator: str,
    header: bool | None,
    missing_markers: Collection[str],
) -> RawTable:
    """Detect the header, and transpose the rows below it into columns."""
    blocks = [block for block in source if len(block.line_numbers)]
    if not blocks:
        raise ValueError("the file is empty")
    column_count = _infer_column_count(blocks)
    blocks, comments, rules = filter_blocks(blocks, column_count, separator)
    leading_rows = list(
        islice(chain.from_iterable(map(_get_leading_rows, blocks)), LEADING_ROW_COUNT)
    )
    if not leading_rows:
        raise ValueError("the file has only comment lines and rules")
    last_comment = _find_last_row(comments, before_line=leading_rows[0].line_number)
    names, header_line, first_data_line, notes = find_header(
        leading_rows, last_comment, column_count, separator, header, missing_markers
    )
    if len(names) < column_count or any(names[column_count:]):
        raise ValueError(
            f"line {header_line} has {len(names)} fields, but the table has {column_count} "
            "columns; give each column one name, and quote a name that contains the separator"
        )
    for reason, skipped in [("comment", comments), ("rule", rules)]:
        lines = np.concatenate([block.line_numbers for block in skipped])
        notes += describe_skipped_lines(lines[lines != header_line].tolist(), reason)
    line_numbers = []
    columns_by_block = []
    while blocks:  # Release each block once it is copied, so that the fields are in memory once.
        block = blocks.pop(0)
        start = np.searchsorted(block.line_numbers, first_data_line)
        if start < len(block.line_numbers):
            block = RowBlock(block.line_numbers[start:], block.rows[start:])
            line_numbers.append(block.line_numbers)
            columns_by_block.append(_transpose_block(block, column_count))
    if not line_numbers:
        raise ValueError("the file has a header but no rows")
    columns = [pa.chunked_array(chunks) for chunks in zip(*columns_by_block, strict=True)]
    return RawTable(names[:column_count], columns, np.concatenate(line_numbers), separator, notes)


def _get_leading_rows(block: RowBlock) -> Iterable[NumberedRow]:
    line_numbers = block.line_numbers[:LEADING_ROW_COUNT].tolist()
    rows = block.rows[:LEADING_ROW_COUNT].to_pylist()
    return map(NumberedRow, line_numbers, rows, strict=True)


def _find_last_row(blocks: list[RowBlock], before_line: int) -> NumberedRow | None:
    for block in reversed(blocks):
        if count := np.searchsorted(block.line_numbers, before_line):
            return NumberedRow(int(block.line_numbers[count - 1]), block.rows[count - 1].as_py())
    return None


def _find_overlong_rows(block: RowBlock, column_count: int) -> Indices:
    """Return the indices of the rows with a non-empty field after the first `column_count`."""
    if pc.max(pc.list_value_length(block.rows)).as_py() <= column_count:
        return np.array([], dtype=np.intp)
    excess_text = pc.binary_join(pc.list_slice(block.rows, column_count), "")
    return np.flatnonzero(pc.binary_length(excess_text))


def _infer_column_count(blocks: list[RowBlock]) -> int:
    """Return the commonest field count in the last rows, less the trailing empty columns."""
    field_counts = np.concatenate([pc.list_value_length(block.rows) for block in blocks[-2:]])
    may_be_skipped = np.concatenate(
        [match_comment_prefix(block) | match_rules(block) for block in blocks[-2:]]
    )
    if not may_be_skipped.all():
        field_counts = field_counts[~may_be_skipped]
    last_counts = field_counts[::-1][:INSPECTED_ROW_COUNT]
    column_count = int(Counter(last_counts).most_common(1)[0][0])

    def has_text(index: int) -> bool:
        chunks = (pc.list_slice(block.rows, index, index + 1).flatten() for block in blocks)
        return any(np.any(pc.binary_length(fields)) for fields in chunks)

    # Spreadsheets pad rows with separators.
    while column_count > 1 and not has_text(column_count - 1):
        column_count -= 1
    return column_count


def _transpose_block(block: RowBlock, column_count: int) -> list[Column]:
    """Return the block's columns, or raise ValueError if a row has the wrong field count."""
    offsets = block.rows.offsets.to_numpy()
    field_counts = np.diff(offsets)
    short_rows = np.flatnonzero(field_counts < column_count)
    ragged_rows = np.union1d(short_rows, _find_overlong_rows(block, column_count))
    if len(ragged_rows):
        i = ragged_rows[0]
        raise ValueError(
            f"line {block.line_numbers[i]} has {field_counts[i]} fields, but the table has "
            f"{column_count} columns; write NA for a missing field, quote a field that contains "
            "the separator, or start the line with # to skip it"
        )
    return [block.rows.values.take(offsets[:-1] + j) for j in range(column_count)]
