"""Real data sets in place of distributions, and their cross-validation folds."""

import csv
import hashlib
import re
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy from sklearn import datasets as sklearn_datasets

from depthdensity.core.registry import MissingDependencyError, require_choice
from depthdensity.core.seeds import derive_generator
from depthdensity.core.validation import (
    Array,
    Indices,
    Mask,
    require_boolean,
    validate_positive_integer,
)
from depthdensity.model_selection.folds import assign_folds
from depthdensity.model_selection.groups import encode_groups
from depthdensity.preprocessing.dequantization import dequantize
from depthdensity.preprocessing.duplicates import find_distinct_rows, find_sorted_distinct_rows
from depthdensity.study.r_process import SCRIPT_DIRECTORY, find_rscript, make_r_error
lazy from depthdensity.tabular import read_numbers
lazy from depthdensity.tabular.column_parser import ColumnParser
lazy from depthdensity.tabular.separators import resolve_separator

Entry = Mapping[str, Any]
SOURCE_KEYS = ("file", "sklearn", "r")
DATASET_KEYS = (
    *SOURCE_KEYS,
    "columns",
    "exclude",
    "header",
    "separator",
    "distinct",
    "max_rows",
    "jitter",
    "groups",
    "blocks",
)
SKLEARN_DATASETS = ("iris", "wine", "breast_cancer", "diabetes", "linnerud", "digits")


class Table(NamedTuple):
    """A package's table. A missing value is NaN, and a column that is not numeric holds codes."""

    names: list[str]
    values: Array
    is_text: Mask


def check_dataset_entry(entry: Entry) -> None:
    """Raise ValueError if a data set's entry is invalid, or its source is missing."""
    for key in entry:
        require_choice("key", key, DATASET_KEYS)
    if sum(source in entry for source in SOURCE_KEYS) != 1:
        raise ValueError(
            "needs exactly one of the keys file, sklearn (a name) and r (package::name)"
        )
    for key in ("header", "distinct", "jitter"):
        require_boolean(key, entry.get(key, True))
    if "separator" in entry:
        resolve_separator(str(entry["separator"]))
    for key in ("max_rows", "blocks"):
        validate_positive_integer(key, entry.get(key, 1))
    if "groups" in entry and "blocks" in entry:
        raise ValueError("groups and blocks both define the held-out units; keep one")
    for key in ("columns", "exclude"):
        if not isinstance(entry.get(key, []), list):
            raise ValueError(f"{key} must be a list of names, not {entry[key]!r}")
    if type(entry.get("groups", "")) not in (str, int):
        raise ValueError(f"groups must be the name of one column, not {entry['groups']!r}")
    if "file" not in entry:
        _load_package_rows(entry)
    elif not Path(entry["file"]).is_file():
        raise MissingDependencyError(f"there is no file {entry['file']!r}")


def get_source_version(entry: Entry) -> str:
    """Return a digest of a package's data set, or "" for a file, which has its own checksum."""
    if "file" in entry:
        return ""
    rows, groups = _load_package_rows(entry)
    content = rows.tobytes() + (b"" if groups is None else groups.tobytes())
    return hashlib.sha256(content).hexdigest()[:16]


def load_rows_and_folds(entry: Entry, name: str, fold_count: int, seed: int) -> dict[str, Array]:
    """Load a data set, and assign its rows to cross-validation folds.

    Parameters
    ----------
    entry
        The data set's entry in the config.
    name, seed
        They seed the subsample, the folds and the jitter.
    fold_count
        The number of folds.

    Returns
    -------
    dict of str to ndarray
        "rows", shape (n_samples, n_features), has the data after `distinct`, `max_rows` and
        `jitter`, in the order of the source. "folds" has each row's fold index as a float, shape
        (n_samples,). With `groups` or `blocks`, so do "groups", and "records" for the sets of
        duplicates.
    """
    rows, groups = _read_file_rows(entry) if "file" in entry else _load_package_rows(entry)
    if "blocks" in entry:
        groups = np.arange(len(rows)) * min(entry["blocks"], len(rows)) // len(rows)
    indices = find_distinct_rows(rows).first if entry.get("distinct") else np.arange(len(rows))
    if len(indices) > entry.get("max_rows", len(indices)):
        indices = derive_generator(seed, name, "rows").permutation(indices)[: entry["max_rows"]]
    rows = rows[indices]
    # Equal rows share a fold even if rounding explains the tie: no test row is also a training row.
    units = find_sorted_distinct_rows(rows).inverse if groups is None else groups[indices]
    if (unit_count := len(np.unique(units))) < fold_count:
        noun = "distinct rows" if groups is None else "blocks" if "blocks" in entry else "groups"
        raise ValueError(f"{unit_count} {noun} are too few for {fold_count} folds")
    folds = assign_folds(rows, fold_count, derive_generator(seed, name, "folds"), units)
    arrays = {"rows": rows, "folds": folds.astype(float)}
    if groups is not None:
        arrays["groups"] = units.astype(float)
        arrays["records"] = dequantize(rows).inverse.astype(float)
    if entry.get("jitter"):
        arrays["rows"] = jitter_tied_columns(rows, derive_generator(seed, name, "jitter"))
    order = np.argsort(indices)
    return {key: array[order] for key, array in arrays.items()}


def jitter_tied_columns(rows: Array, rng: np.random.Generator) -> Array:
    """Add uniform noise to each column in which at least a tenth of the values are tied.

    Without it, the method that best fits the rounding has the highest held-out likelihood.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, n_features)
        The data.
    rng
        The source of the noise.

    Returns
    -------
    ndarray of shape (n_samples, n_features)
        The data with noise whose range is the greater of the column's resolution and a tenth of
        its interquartile range.
    """
    noise_ranges = np.zeros(rows.shape[1])
    for index, column in enumerate(rows.T):
        values, counts = np.unique(column, return_counts=True)
        if len(values) > 1 and counts[counts > 1].sum() >= len(rows) / 10:
            resolution = np.quantile(np.diff(values), 0.25, method="lower")
            interquartile_range = np.ptp(np.quantile(column, [0.25, 0.75]))
            noise_ranges[index] = max(resolution, interquartile_range / 10)
    return rows + noise_ranges * rng.uniform(-0.5, 0.5, rows.shape)


def _read_file_rows(entry: Entry) -> tuple[Array, Indices | None]:
    requested = [str(column) for column in entry.get("columns", [])]
    excluded = [str(column) for column in entry.get("exclude", [])]
    if "groups" in entry:
        excluded.append(str(entry["groups"]))
    header = entry.get("header")
    separator = entry.get("separator")
    numbers = read_numbers(entry["file"], requested, header, exclude=excluded, separator=separator)
    print(*(f"{entry['file']}: {line}" for line in numbers.describe()), sep="\n", file=sys.stderr)
    if "groups" not in entry:
        return numbers.rows, None
    parser = ColumnParser(Path(entry["file"]), header, (), separator)
    index = parser.find_column(str(entry["groups"]))
    labels = parser.get_fields(index)
    return numbers.rows, encode_groups(np.array(labels)[numbers.used_row_mask], len(numbers.rows))


def _load_package_rows(entry: Entry) -> tuple[Array, Indices | None]:
    names, values, is_text = (
        _load_r_table(str(entry["r"])) if "r" in entry else _load_sklearn_table(entry["sklearn"])
    )

    def get_column_index(column: Any) -> int:
        if type(column) is int and 1 <= column <= len(names):
            return column - 1
        require_choice("column", column, names)
        return names.index(column)

    numeric = np.flatnonzero(~(is_text | np.isnan(values).all(axis=0))).tolist()
    excluded = [get_column_index(column) for column in entry.get("exclude", [])]
    if "groups" in entry:
        excluded.append(get_column_index(entry["groups"]))
    requested = [get_column_index(column) for column in entry.get("columns", [])]
    selected = [index for index in requested or numeric if index not in excluded]
    for index in selected:
        if index not in numeric or selected.count(index) > 1:
            raise ValueError(f"the column {names[index]!r} is not numeric, or is listed twice")
    if not selected:
        raise ValueError("has no numeric column")
    rows = values[:, selected]
    is_complete = np.isfinite(rows).all(axis=1)
    if not is_complete.any():
        raise ValueError("every row has a missing value in the selected columns")
    rows = np.ascontiguousarray(rows[is_complete])
    if "groups" not in entry:
        return rows, None
    return rows, encode_groups(values[is_complete, excluded[-1]], len(rows))


def _load_sklearn_table(name: str) -> Table:
    require_choice("data set", name, SKLEARN_DATASETS)
    loaded = getattr(sklearn_datasets, f"load_{name}")()
    return Table(
        [*map(str, loaded.feature_names)], loaded.data, np.zeros(loaded.data.shape[1], bool)
    )


@cache
def _load_r_table(name: str) -> Table:
    if not (match := re.fullmatch(r"(\w[\w.]*)::(\w[\w.]*)", name)):
        raise ValueError(f"name an R data set with its package, as in MASS::Boston, not {name!r}")
    command = [find_rscript(), str(SCRIPT_DIRECTORY / "dataset.R"), *match.groups()]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if process.returncode:
        raise make_r_error(" ".join(process.stderr.split()))
    names, *records = csv.reader(process.stdout.splitlines())
    fields = np.array(records)
    is_text = np.strings.startswith(fields, "text").any(axis=0)
    return Table(names, np.strings.replace(fields, "text", "").astype(float), is_text)
