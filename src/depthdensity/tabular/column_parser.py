"""Look up a table's columns by name, and parse their fields as numbers."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from depthdensity.core.registry import make_unknown_name_error
from depthdensity.core.threads import THREADING_THRESHOLD, map_blocks
from depthdensity.core.validation import Array
from depthdensity.tabular.fields import (
    AMBIGUOUS_COMMA_PATTERN,
    DEFAULT_MISSING_MARKERS,
    MINUS_SIGN,
    NUMBER_PATTERN,
    Column,
    is_number,
    mask_missing,
    match_number_like,
    match_pattern,
    normalize_numbers,
)
from depthdensity.tabular.formatted_numbers import match_formatted_number
from depthdensity.tabular.raw_table import read_raw_table

MAX_QUOTED_CHARACTERS = 40  # Of a field, in an error message.
MAX_SUGGESTED_MARKERS = 3  # More distinct invalid fields are not markers of a missing value.


def format_column_option(option: str, name: str) -> str:
    """Return a list option that names one column, quoted for the shell."""
    if "," in name or name.startswith('"'):
        name = '"{}"'.format(name.replace('"', '""'))
    return f"{option}={shlex.quote(name)}"


def format_missing_options(fields: Sequence[str]) -> str:
    """Return the `--missing` options that declare `fields`, or "" if one cannot be declared."""
    if any(
        len(field) > MAX_QUOTED_CHARACTERS or re.search(r"\w.*=|\s\s|\n", field) for field in fields
    ):
        return ""
    return " ".join(f"--missing={shlex.quote(field)}" for field in fields)


def find_columns(name: str, labels: list[str]) -> list[int]:
    """Find the columns with a given name.

    Parameters
    ----------
    name : str
        It is matched exactly or, failing that, case-insensitively.
    labels : list of str
        The label of each column.

    Returns
    -------
    list of int
        The indices of the matches. If there is none, ValueError is raised.
    """
    name = " ".join(name.split())
    indices = [j for j, label in enumerate(labels) if label == name]
    if not indices:
        indices = [j for j, label in enumerate(labels) if label.lower() == name.lower()]
    if not indices:
        raise make_unknown_name_error("column", name, labels)
    return indices


class ColumnParser:
    """A table whose columns are being converted from text to numbers.

    Parameters
    ----------
    path : Path
        The file to read.
    header : bool or None
        Whether the first row holds the column names. None infers it.
    missing : sequence of str
        Additional missing-value markers, each as CODE or COLUMN=CODE.
    separator : str or None
        The field separator of a text file. None infers it.

    Attributes
    ----------
    raw : RawTable
        The fields. Parsing converts the decimal commas of numeric columns to points, in place.
    labels : list of str
        The column names with whitespace normalized, and "column1" etc. for an empty name.
    missing_markers : list of set of str
        The lower-case markers of each column.
    numeric_indices : set of int
        The columns that hold only numbers and missing values. `parse_columns` fills it.
    """

    def __init__(
        self, path: Path, header: bool | None, missing: Sequence[str], separator: str | None = None
    ) -> None:
        options = [str(option).strip() for option in missing]
        # Until the column names are known, COLUMN=CODE cannot be told from a code with an "=".
        possible_markers = {
            marker.lower() for option in options for marker in (option, option.rpartition("=")[2])
        }
        self.raw = read_raw_table(
            path, header, DEFAULT_MISSING_MARKERS | possible_markers, separator
        )
        self.labels = [
            " ".join(name.split()) or f"column{j + 1}" for j, name in enumerate(self.raw.names)
        ]
        self._declared_markers: list[set[str]] = [set() for _ in self.labels]
        for option in options:
            self._add_missing_marker(option)
        self.missing_markers = [
            markers | DEFAULT_MISSING_MARKERS for markers in self._declared_markers
        ]
        self.numeric_indices: set[int] = set()
        self._comma_columns: dict[int, Column] = {}  # Before their commas were converted.

    def _add_missing_marker(self, option: str) -> None:
        name, _, marker = option.rpartition("=")
        if any(map(str.isalnum, name)):
            for j in find_columns(name, self.labels):
                self._declared_markers[j].add(marker.strip().lower())
        else:
            for markers in self._declared_markers:
                markers.add(option.lower())

    def find_column(self, name: str) -> int:
        """Return the index of the only column called `name`, or raise ValueError."""
        index, *duplicates = find_columns(name, self.labels)
        if duplicates:
            raise ValueError(f"two columns are named {name!r}; rename one")
        return index

    def parse_columns(self) -> dict[int, Array]:
        """Parse every column that holds only plain numbers and missing values.

        Returns
        -------
        dict of int to ndarray of shape (n_rows,)
            The values by column index, with NaN where missing.
        """
        all_indices = range(len(self.labels))
        # Threads save time only on long columns.
        is_long = len(self.raw.line_numbers) > THREADING_THRESHOLD
        blocks = map_blocks(
            lambda block: [self._parse_column(j) for j in all_indices[block]],
            len(all_indices),
            1 if is_long else len(all_indices),
        )
        columns = enumerate(chain.from_iterable(blocks))
        values = {j: column for j, column in columns if column is not None}
        self.numeric_indices = set(values)
        return values

    def select_columns(
        self, columns: Sequence[str], exclude: Sequence[str]
    ) -> tuple[list[int], dict[int, str]]:
        """Return the indices of `columns` (by default all) less `exclude`, and omission reasons."""
        all_indices = range(len(self.labels))
        excluded = {j for name in exclude for j in find_columns(name, self.labels)}
        requested = [self.find_column(name) for name in columns]
        if repeated := [j for j, count in Counter(requested).items() if count > 1]:
            raise ValueError(f"the column {self.labels[repeated[0]]!r} is requested twice")
        reasons = {j: "excluded" if j in excluded else "not asked for" for j in all_indices}
        return [j for j in requested or all_indices if j not in excluded], reasons

    def get_fields(self, index: int) -> Column:
        """Return the text of a column, with nulls for missing values."""
        return mask_missing(self.raw.columns[index], self.missing_markers[index])

    def get_labels(self, index: int) -> Column:
        """Return `get_fields` for a column of categories, in which "none" and "-" may be levels."""
        fields = self.raw.columns[index]
        levels = {"none", "-"} if pc.index(fields, "+").as_py() >= 0 else {"none"}
        markers = (DEFAULT_MISSING_MARKERS - levels) | self._declared_markers[index]
        return mask_missing(fields, markers)

    def mask_codes(self, index: int, values: Array) -> Array:
        """Return `values` with NaN for the column's numeric markers: -9.99 matches -9,990."""
        codes = [
            float(marker.replace(",", ".").replace(MINUS_SIGN, "-"))
            for marker in self.missing_markers[index]
            if is_number(marker)
        ]
        return np.where(np.isin(values, codes), np.nan, values) if codes else values

    def is_mostly_numeric(self, index: int) -> bool:
        """Return whether at least half of the column's values look like numbers."""
        fields = self.get_fields(index)
        return bool(
            2 * (pc.sum(match_number_like(fields)).as_py() or 0) >= pc.count(fields).as_py()
        )

    def reject_invalid_fields(self, indices: Collection[int], needed: Collection[int] = ()) -> None:
        """Raise ValueError at the first field of the columns `indices` that is not a number.

        The message suggests `--exclude`, unless another option makes the column `needed`.
        """
        invalid_masks = {j: self._match_invalid_fields(j) for j in indices}
        if not invalid_masks:
            return
        i, j = min((pc.index(mask, True).as_py(), j) for j, mask in invalid_masks.items())
        invalid_fields = pc.unique(self.raw.columns[j].filter(invalid_masks[j]))
        field = invalid_fields[0].as_py()[:MAX_QUOTED_CHARACTERS]
        remedies = ["correct it"]
        if len(invalid_fields) > MAX_SUGGESTED_MARKERS:
            remedies = [f"correct it and the {len(invalid_fields) - 1} other such values"]
        elif pc.sum(invalid_masks[j]).as_py() < pc.count(self.get_fields(j)).as_py() and (
            options := format_missing_options(invalid_fields.to_pylist())
        ):
            remedies.append(f"add {options} if that marks a missing value")
        if j not in needed:
            option = format_column_option("--exclude", self.labels[j])
            remedies.append(f"leave the column out with {option}")
        raise ValueError(
            f"{self.raw.format_location(i)}: {field!r} in the column {self.labels[j]!r} is not a "
            f"finite number; {', or '.join(remedies)}"
        )

    def _parse_column(self, index: int) -> Array | None:
        """Return the values, or None unless every field is a finite number or missing."""
        fields = self.raw.columns[index]
        values = _parse_finite_numbers(fields)
        if values is None:
            masked = self.get_fields(index)
            normalized = normalize_numbers(masked)
            values = _parse_finite_numbers(normalized)
            if values is None:
                return None
            if pc.any(pc.match_substring(masked, ",")).as_py():
                self._comma_columns[index] = masked
            self.raw.columns[index] = pc.coalesce(normalized, fields)
        return self.mask_codes(index, values)

    def _match_invalid_fields(self, index: int) -> Column:
        """Return where a field is neither missing nor a finite number in the column's format."""
        fields = self.get_fields(index)
        # With invalid text replaced by infinity, one search also finds numbers that overflow.
        is_plain = match_pattern(fields, NUMBER_PATTERN)
        values = pc.if_else(is_plain, normalize_numbers(fields), "inf").cast(pa.float64())
        is_invalid = pc.is_inf(values)
        # Among amounts such as $5, the fault is a word, and not the first amount.
        is_word = pc.and_not(is_invalid, match_formatted_number(fields))
        return is_word if pc.any(is_word).as_py() else is_invalid

    def check_decimal_marks(self, indices: Collection[int]) -> None:
        """Raise ValueError if a comma in the columns `indices` could be a thousands separator."""
        if self._comma_columns.keys().isdisjoint(indices):
            return
        columns = [self._comma_columns.get(j, self.raw.columns[j]) for j in indices]
        commas = _find_decimal_mark(columns, ",")
        points = _find_decimal_mark(columns, ".")
        if points.field_count:
            rarer, commoner = sorted([commas, points])
            raise ValueError(
                f"{self.raw.format_location(rarer.first_row)}: {rarer.first_field!r} and "
                f"{commoner.first_field!r} use different decimal marks, or one separates "
                "thousands; save the file with one decimal mark and no thousands separator"
            )
        ambiguous_count = sum(
            pc.sum(match_pattern(fields, AMBIGUOUS_COMMA_PATTERN)).as_py() or 0
            for fields in columns
        )
        if self.raw.separator != ";" and ambiguous_count == commas.field_count:
            raise ValueError(
                f"{self.raw.format_location(commas.first_row)}: the comma in "
                f"{commas.first_field!r} could mark decimals or thousands; save the file with "
                "decimal points and no thousands separator"
            )


class _MarkOccurrences(NamedTuple):
    """The number of fields that contain a decimal mark, and the first of them."""

    field_count: int
    first_row: int
    first_field: str


def _find_decimal_mark(columns: list[Column], mark: str) -> _MarkOccurrences:
    field_count = 0
    first_matches = []
    for fields in columns:
        has_mark = match_pattern(fields, f".*([0-9][{mark}]|[{mark}][0-9]).*")
        field_count += pc.sum(has_mark).as_py() or 0
        if (row_index := pc.index(has_mark, True).as_py()) >= 0:
            first_matches.append((row_index, fields[row_index].as_py()))
    first_row, first_field = min(first_matches, default=(0, ""))
    return _MarkOccurrences(field_count, first_row, first_field)


def _parse_finite_numbers(fields: Column) -> Array | None:
    """Return floats with NaN for nulls, or None if Arrow cannot parse another field as finite."""
    with suppress(pa.ArrowInvalid):
        values = fields.cast(pa.float64())
        if pc.all(pc.is_finite(values), min_count=0).as_py():
            return values.to_numpy()
    return None
