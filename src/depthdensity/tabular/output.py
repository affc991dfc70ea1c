"""Write a table back with added columns, in the format that the file name indicates."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from depthdensity.core.progress import track_progress
from depthdensity.core.threads import get_thread_count
from depthdensity.core.validation import Array
from depthdensity.tabular.fields import Column, escape_formulas, mask_missing, match_pattern
from depthdensity.tabular.formats import COMPRESSION_OPENERS, infer_table_format
from depthdensity.tabular.numeric_table import NumericTable
from depthdensity.tabular.raw_table import RawTable
lazy from depthdensity.tabular.parquet_file import write_parquet
lazy from depthdensity.tabular.workbook import check_sheet_limits, write_sheet

FIELDS_PER_BATCH = 2**18
# A code that conversion to a number would alter, such as 007, 12E4, +4930123456 or 16 digits.
IDENTIFIER_PATTERN = r"[-+]?(0[0-9]+|[0-9]{16,})|[0-9]+E[0-9]+|\+[0-9]{8,}"


def check_output_limits(table: NumericTable, added_column_count: int, output_path: Path) -> None:
    """Raise ValueError if `table` and the added columns exceed the limits of the output format."""
    suffix, _ = infer_table_format(output_path)
    if suffix == ".xlsx":
        check_sheet_limits(table.raw.columns, added_column_count)


@contextmanager
def spill_to_disk(raw: RawTable, directory: Path) -> Iterator[None]:
    """Move a table's fields to an unnamed temporary file, to free their memory for a fit.

    Parameters
    ----------
    raw : RawTable
        Its `columns` are empty within the context, and are restored on a normal exit.
    directory : Path
        Where to create the file.
    """
    with TemporaryFile(dir=directory) as file:
        arrow_table = pa.table(raw.columns, raw.names)
        with pa.ipc.new_stream(file, arrow_table.schema) as stream:
            stream.write_table(arrow_table)
        del arrow_table
        raw.columns = []
        pa.default_memory_pool().release_unused()
        yield
        file.seek(0)
        raw.columns = pa.ipc.open_stream(file).read_all().columns


def write_table(
    table: NumericTable, added_columns: dict[str, Array], output_path: Path, write_path: Path
) -> None:
    """Write all rows and columns of the input file, followed by added columns.

    Parameters
    ----------
    table : NumericTable
        The input.
    added_columns : dict of str to ndarray of shape (n_complete_rows,)
        Floats, or strings of dtype object, by column name. NaN, and the incomplete rows, are
        written as missing.
    output_path : Path
        The final file name, which determines the format.
    write_path : Path
        The file to write, which may be a temporary file that will replace `output_path`.
    """
    suffix, compression = infer_table_format(output_path)
    names = [*table.raw.names, *added_columns]
    added = [_expand_to_all_rows(table, values) for values in added_columns.values()]
    if suffix == ".xlsx":
        write_sheet(pa.table([*_restore_types(table), *added], names), write_path)
    elif suffix == ".parquet":
        arrow_table = pa.table([*_restore_types(table), *added], names, metadata=table.raw.metadata)
        write_parquet(arrow_table, write_path)
    else:
        text_indices = set(range(len(table.raw.names))) - set(table.missing_markers)
        text_indices |= {
            j for j, column in enumerate(added, len(table.raw.names)) if column.type == pa.string()
        }
        separator = "\t" if suffix in (".tsv", ".tab") else ","
        arrow_table = pa.table([*table.raw.columns, *added], names)
        _write_delimited(arrow_table, text_indices, separator, compression, write_path)


def _expand_to_all_rows(table: NumericTable, values: Array) -> Column:
    """Return a column with `values` in the complete rows, and nulls for NaN and other rows."""
    column = np.full(len(table.used_row_mask), np.nan, values.dtype)
    column[table.used_row_mask] = values
    return pa.array(column, pa.string() if values.dtype == object else None, from_pandas=True)


def _write_delimited(
    table: pa.Table, text_indices: set[int], separator: str, compression: str, path: Path
) -> None:
    header = _escape_fields(pa.array(table.column_names), separator).to_pylist()
    batches = table.to_batches(FIELDS_PER_BATCH // table.num_columns + 1)
    format_batch = partial(_format_lines, text_indices=text_indices, separator=separator)
    thread_count = get_thread_count()
    with (
        ThreadPoolExecutor(thread_count) as pool,
        open(path, "wb") as raw,
        COMPRESSION_OPENERS[compression](raw, "wb") if compression else nullcontext(raw) as file,
    ):
        file.write(f"{separator.join(header)}\n".encode())
        buffers = pool.map(format_batch, batches, buffersize=2 * thread_count)
        for _ in track_progress(batches, "Writing"):
            file.write(next(buffers))


def _format_lines(batch: pa.RecordBatch, text_indices: set[int], separator: str) -> pa.Buffer:
    """Return the batch as delimited text. Arrow's writer would quote every field, numbers too."""
    columns = [
        _escape_fields(column, separator)
        if j in text_indices
        else column.cast(pa.string()).fill_null("")
        for j, column in enumerate(batch.columns)
    ]
    columns[-1] = pc.binary_join_element_wise(columns[-1], "\n", "")
    lines = pc.binary_join_element_wise(*columns, separator)
    _validity, _offsets, characters = lines.buffers()
    return characters[: pc.sum(pc.binary_length(lines)).as_py()]


def _escape_fields(fields: Column, separator: str) -> Column:
    """Escape formulas, and quote the fields that contain a quote, a line break or `separator`."""
    fields = escape_formulas(fields.fill_null(""))
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(fields, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(fields, f'["\r\n{separator}]'), quoted, fields)


def _restore_types(table: NumericTable) -> list[Column]:
    """Return each column with its type in the input file, or else as numbers or as text."""

    def restore_type(index: int, fields: Column) -> Column:
        if index in table.raw.typed_columns:
            return table.raw.typed_columns[index]
        if index in table.missing_markers:
            masked = mask_missing(fields, table.missing_markers[index])
            if not pc.any(match_pattern(masked, IDENTIFIER_PATTERN)).as_py():
                with suppress(pa.ArrowInvalid):
                    return masked.cast(pa.int64())
                return masked.cast(pa.float64())
        return pc.if_else(pc.equal(fields, ""), None, fields)

    return [restore_type(j, fields) for j, fields in enumerate(table.raw.columns)]
