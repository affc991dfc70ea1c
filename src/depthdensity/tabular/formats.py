"""Infer a table's format from its file name, and limit its size."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import Any

MAX_MEGABYTES = 400
# The least size of a field of a binary format: that of a double as text, at full precision.
CHARACTERS_PER_FIELD = 20
# Each takes an open file and a mode. The gzip header omits the file name and the modification
# time, so that equal tables give identical archives.
COMPRESSION_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": lambda file, mode: gzip.GzipFile("", mode, compresslevel=6, fileobj=file, mtime=0),
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}
BINARY_SUFFIXES = (".xlsx", ".parquet")
# Any other suffix means delimited text, except these, which denote formats that are not supported.
UNSUPPORTED_SUFFIXES = (
    *(".xls", ".xlsb", ".xlsm", ".ods", ".numbers", ".sav", ".dta", ".sas7bdat", ".rds", ".rda"),
    *(".rdata", ".mat", ".npy", ".npz", ".pkl", ".h5", ".feather", ".arrow", ".json", ".html"),
    *(".zip", ".zst", ".7z", ".tar", ".png", ".pdf", ".svg"),
)


def infer_table_format(path: Path) -> tuple[str, str]:
    """Infer the format from the suffixes of a file name, and raise ValueError if unsupported.

    Parameters
    ----------
    path : Path
        The file, which need not exist.

    Returns
    -------
    suffix : str
        The table's suffix in lower case, such as ".csv".
    compression : str
        The compression's suffix, such as ".gz", or "" if there is none.
    """
    name = Path(path.name.lower())
    compression = name.suffix if name.suffix in COMPRESSION_OPENERS else ""
    suffix = Path(name.stem).suffix if compression else name.suffix
    if suffix in UNSUPPORTED_SUFFIXES or (compression and suffix in BINARY_SUFFIXES):
        raise ValueError(
            f"{suffix}{compression} is not a supported table format: "
            "save the table as .csv, .tsv, .csv.gz, .xlsx or .parquet"
        )
    return suffix, compression


def check_table_size(byte_count: int, subject: str = "the uncompressed table") -> None:
    """Raise ValueError if `byte_count`, the size of `subject`, exceeds `MAX_MEGABYTES`."""
    if byte_count > MAX_MEGABYTES * 2**20:
        raise ValueError(
            f"{subject} exceeds the limit of {MAX_MEGABYTES} MB; save fewer rows or columns, "
            "or load the table in Python and call an estimator's fit"
        )
