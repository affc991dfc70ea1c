"""Split delimited text into rows of fields, one block at a time."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from depthdensity.core.validation import Indices, Mask
from depthdensity.tabular.fields import Column, is_number
from depthdensity.tabular.formats import check_table_size
from depthdensity.tabular.separators import infer_separator, make_csv_reader, resolve_separator

CHARACTERS_PER_BLOCK = 2**19  # A block's arrays fit the cache.
MAX_LINE_LENGTH = 2**24


class RowBlock(NamedTuple):
    """Consecutive rows of a table.

    Attributes
    ----------
    line_numbers : ndarray of shape (n_rows,)
        The line on which each row starts, from 1.
    rows : Column
        An Arrow list array with the fields of each row.
    """

    line_numbers: Indices
    rows: Column

    @classmethod
    def from_lists(cls, line_numbers: list[int], rows: list[list[str]]) -> RowBlock:
        """Return a block with the contents of these Python lists."""
        return cls(np.array(line_numbers, dtype=np.intp), pa.array(rows, pa.list_(pa.string())))

    def strip_whitespace(self) -> RowBlock:
        """Return the block without the whitespace around its fields, and without blank rows."""
        fields = self.rows.values
        # As signed bytes, ASCII whitespace and every non-ASCII character are at most a space.
        if np.frombuffer(fields.buffers()[2], np.int8).min(initial=127) <= ord(" "):
            fields = pc.utf8_trim_whitespace(fields)
        offsets = self.rows.offsets
        cumulative_lengths = np.append(0, pc.binary_length(fields)).cumsum()
        has_text = np.diff(cumulative_lengths[offsets]) > 0
        rows = pa.ListArray.from_arrays(offsets, fields)
        return RowBlock(self.line_numbers, rows).filter(has_text)

    def filter(self, mask: Mask) -> RowBlock:
        """Return the rows where `mask`, of shape (n_rows,), is true."""
        return self if mask.all() else RowBlock(self.line_numbers[mask], self.rows.filter(mask))


def split_text(file: IO[str], separator_name: str | None) -> tuple[str, Iterator[RowBlock]]:
    """Split a file into rows.

    Parameters
    ----------
    file : text file
        Opened as UTF-8 with `errors="surrogateescape"` and `newline=""`.
    separator_name : str or None
        The separator or its name. None infers it.

    Returns
    -------
    separator : str
        The separator's character.
    blocks : iterator of RowBlock
        The rows that are not blank. They are read from `file` on demand.
    """
    first_text = _read_lines(file, 1)
    csv.field_size_limit(MAX_LINE_LENGTH + CHARACTERS_PER_BLOCK)
    separator = resolve_separator(separator_name) if separator_name else infer_separator(first_text)

    def iterate_blocks(text: str) -> Iterator[RowBlock]:
        line_number = 1
        character_count = 0
        while text:
            character_count += len(text)
            check_table_size(character_count)
            block, line_number = _split_block(text, separator, line_number, file)
            yield block.strip_whitespace()
            text = _read_lines(file, line_number)

    return separator, iterate_blocks(first_text)


def _read_lines(file: IO[str], first_line_number: int) -> str:
    """Read `CHARACTERS_PER_BLOCK` characters, and the remainder of the last line."""
    text = file.read(CHARACTERS_PER_BLOCK)
    remainder = file.readline(MAX_LINE_LENGTH)
    text += remainder
    _check_encoding(text, first_line_number)
    if len(remainder) == MAX_LINE_LENGTH:
        line_number = first_line_number + _count_line_breaks(text)
        raise ValueError(
            f"line {line_number} is too long: the limit is {MAX_LINE_LENGTH:,} characters"
        )
    return text


def _normalize_line_breaks(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _count_line_breaks(text: str) -> int:
    return _normalize_line_breaks(text).count("\n")


def _check_encoding(text: str, first_line_number: int) -> None:
    # UTF-16 produces null characters, and other encodings produce surrogate escapes.
    if text.isascii() and "\0" not in text:
        return
    if invalid := re.search("[\0\udc80-\udcff]", text):
        line_number = first_line_number + _count_line_breaks(text[: invalid.start()])
        raise ValueError(
            f"line {line_number} has a byte that is not text in the UTF-8 encoding; "
            "save the file as CSV UTF-8"
        )


def _split_block(
    text: str, separator: str, first_line_number: int, file: IO[str]
) -> tuple[RowBlock, int]:
    """Return the rows that start in `text`, and the number of the next unread line of `file`."""
    rows = _split_vectorized(_normalize_line_breaks(text).removesuffix("\n"), separator)
    if rows is None:
        return _split_with_csv_reader(text, separator, first_line_number, file)
    block = RowBlock(first_line_number + np.arange(len(rows)), rows)
    return block, first_line_number + len(rows)


def _split_with_csv_reader(
    text: str, separator: str, first_line_number: int, file: IO[str]
) -> tuple[RowBlock, int]:
    """The general case of `_split_block`, which detects unbalanced quotes."""
    lines = io.StringIO(text, newline="").readlines()
    block_line_count = len(lines)

    def read_continuation_lines() -> Iterator[str]:
        """Yield the lines of a quoted field that continues beyond the block."""
        for line in file:
            _check_encoding(line, first_line_number + len(lines))
            lines.append(line)
            yield line
        raise csv.Error  # The file ended within the quote.

    reader = make_csv_reader(chain(lines.copy(), read_continuation_lines()), separator)
    line_numbers = []
    rows = []
    start = 0
    try:
        while start < block_line_count:
            fields = next(reader)
            stop = reader.line_num
            if stop > start + 1 and _has_merged_rows(lines[start:stop], fields, separator):
                raise csv.Error
            line_numbers.append(first_line_number + start)
            rows.append(fields)
            start = stop
    except csv.Error:
        raise ValueError(
            f"line {first_line_number + start} opens a quote that encloses the lines after it; "
            'close the quote or remove it, and write "" for a quote within quoted text'
        ) from None
    return RowBlock.from_lists(line_numbers, rows), first_line_number + start


def _split_vectorized(text: str, separator: str) -> Column | None:
    """Return the rows that `make_csv_reader` would give, up to whitespace around fields.

    Return None unless every pair of quotes encloses a whole field within one line.
    """
    if separator == " ":
        if '"' in text:
            return None
        lines = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([text]), "\n").values)
        return pc.ascii_split_whitespace(lines)
    buffer = np.frombuffer(bytearray(text + "\n", "utf-8"), np.uint8)
    is_delimiter = (buffer == ord(separator)) | (buffer == ord("\n"))
    field_ends = np.flatnonzero(is_delimiter)
    if '"' in text:
        quote_indices = np.flatnonzero(buffer == ord('"'))
        is_quoted = np.searchsorted(quote_indices, field_ends) % 2 == 1
        quotes_open_fields = is_delimiter[quote_indices[::2] - 1].all()
        quotes_close_fields = is_delimiter[quote_indices[1::2] + 1].all()
        has_quoted_newline = (buffer[field_ends[is_quoted]] == ord("\n")).any()
        if has_quoted_newline or not (quotes_open_fields and quotes_close_fields):
            return None
        buffer[quote_indices] = ord(" ")
        field_ends = field_ends[~is_quoted]
    row_ends = np.flatnonzero(buffer[field_ends] == ord("\n"))
    buffer[field_ends] = ord(" ")  # Each field keeps its delimiter as a space, to avoid a copy.
    field_offsets = np.append(0, field_ends + 1).astype(np.int32)
    row_offsets = np.append(0, row_ends + 1).astype(np.int32)
    fields = pa.StringArray.from_buffers(
        len(field_ends), pa.py_buffer(field_offsets), pa.py_buffer(buffer)
    )
    return pa.ListArray.from_arrays(row_offsets, fields)


def _has_merged_rows(lines: list[str], fields: list[str], separator: str) -> bool:
    """Return whether a row that spans `lines` is several rows, joined by two unmatched quotes."""
    # In a valid multi-line field, the closing quote is followed by a separator or the line's end.
    if re.match(rf'(?:[^"]|"")*+"(?!\s*(?:$|[{separator}]))', lines[-1]):
        return True
    unquoted_lines = (line.replace('"', "'") for line in lines if line.strip())
    is_data_row = [
        len(row) == len(fields) and any(is_number(field.strip("' ")) for field in row)
        for row in make_csv_reader(unquoted_lines, separator)
    ]
    return 2 * sum(is_data_row) > len(is_data_row)
