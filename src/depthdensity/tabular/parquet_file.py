"""Read and write Parquet files. Import this module lazily: Arrow's reader is slow to load."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from depthdensity.tabular.fields import Column
from depthdensity.tabular.formats import CHARACTERS_PER_FIELD, check_table_size

MAX_BATCH_BYTES = 2**27  # Of strings that must be decoded to be measured.


def read_parquet(file: IO[bytes]) -> pa.Table:
    """Return the file's table. Raise ValueError, before decoding it, if it exceeds the limit."""
    try:
        reader = parquet.ParquetFile(file)
        _check_decoded_size(file, reader.metadata)
        return reader.read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"cannot be read as a .parquet file: {error}") from None


def _check_decoded_size(file: IO[bytes], metadata: parquet.FileMetaData) -> None:
    """Apply the size limit to what the metadata declare, and then to the lengths of the strings."""
    byte_count = 0
    string_chunks = []
    for group_index in range(metadata.num_row_groups):
        for j in range(metadata.num_columns):
            chunk = metadata.row_group(group_index).column(j)
            field_size = max(CHARACTERS_PER_FIELD, metadata.schema.column(j).length)
            declared_size = max(chunk.num_values * field_size, chunk.total_uncompressed_size)
            byte_count += declared_size
            if chunk.physical_type == "BYTE_ARRAY":
                string_chunks.append((group_index, chunk, declared_size))
    check_table_size(byte_count)
    for group_index, chunk, declared_size in string_chunks:
        byte_count -= declared_size
        string_size = 0
        for batch in _iterate_string_batches(file, metadata, group_index, chunk):
            string_size += sum(map(_count_string_bytes, batch.columns))
            check_table_size(byte_count + string_size)
        byte_count += max(declared_size, string_size)


def _iterate_string_batches(
    file: IO[bytes],
    metadata: parquet.FileMetaData,
    group_index: int,
    chunk: parquet.ColumnChunkMetaData,
) -> Iterator[pa.RecordBatch]:
    """Read a column chunk without expanding its repeated strings all at once."""
    paths = [chunk.path_in_schema]
    # Arrow cannot read the delta encodings as a dictionary. No string is longer than its chunk.
    is_delta = any(encoding.startswith("DELTA") for encoding in chunk.encodings)
    batch_size = MAX_BATCH_BYTES // chunk.total_uncompressed_size if is_delta else chunk.num_values
    reader = parquet.ParquetFile(
        file,
        metadata=metadata,
        read_dictionary=None if is_delta else paths,
        arrow_extensions_enabled=False,
    )
    yield from reader.iter_batches(max(batch_size, 1), [group_index], paths, use_threads=False)


def _count_string_bytes(array: Column) -> int:
    """Return the size of `array` with its dictionaries expanded."""
    if pa.types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_count_string_bytes, array.flatten()))
    if pa.types.is_nested(array.type):
        return _count_string_bytes(array.values)
    return int(array.nbytes)


def find_index_columns(schema: pa.Schema) -> set[int]:
    """Return the indices of the columns in which pandas stored a frame's index."""
    index_names = (schema.pandas_metadata or {}).get("index_columns", [])
    return {j for j, name in enumerate(schema.names) if name in index_names}


def write_parquet(table: pa.Table, path: Path) -> None:
    """Write `table`, whose metadata may describe a pandas frame with fewer columns."""
    metadata = table.schema.metadata
    if pandas_metadata := table.schema.pandas_metadata:
        # pandas would convert the added names to the type of the frame's own, such as integers.
        metadata[b"pandas"] = json.dumps(pandas_metadata | {"column_indexes": []})
    renamed = table.rename_columns(_deduplicate_names(table.column_names))
    parquet.write_table(renamed.replace_schema_metadata(metadata), path)


def _deduplicate_names(names: list[str]) -> list[str]:
    """Append underscores to repeated names, with which a Parquet file cannot be read back."""
    unique_names: dict[str, None] = {}
    for name in names:
        while name in unique_names:
            name += "_"
        unique_names[name] = None
    return list(unique_names)
