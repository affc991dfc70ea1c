"""A table's selected columns as numbers, and the selection of a study's data set."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
lazy import pandas as pd

from depthdensity.core.threads import BLOCK_ROWS
from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.tabular.column_parser import ColumnParser, format_column_option
from depthdensity.tabular.fields import is_number
from depthdensity.tabular.index_columns import is_index_column
from depthdensity.tabular.missing_codes import detect_missing_codes
from depthdensity.tabular.raw_table import RawTable
from depthdensity.tabular.summary_rows import reject_summary_rows


@dataclass
class NumericTable:
    """The numeric data of a file, with what is needed to write the file back.

    Attributes
    ----------
    raw : RawTable
        All fields as text, with decimal points in the numeric columns.
    column_indices : list of int
        The indices in `raw` of the selected columns.
    names : list of str
        The names of the selected columns.
    rows : ndarray of shape (n_used_rows, n_features)
        The complete rows or, for an estimator that accepts NaN, all rows. A category is its index
        in `levels`.
    used_row_mask : ndarray of shape (n_rows,)
        True for each row of `raw` that is in `rows`.
    missing_markers : dict of int to collection of str
        The non-numeric missing-value markers of each numeric column, selected or not.
    omitted_columns : dict of str to list of str
        The names of the other columns, grouped by the reason for omitting them.
    levels : dict of str to list of str
        The categories of each column of text.
    below_limit_values : dict of str to float
        For each column that has values below a detection limit, the value that stands for them.
    groups, weights : ndarray of shape (n_used_rows,) or None
        The group and the weight of each row.
    notes : list of str
        Messages for the user on how the columns were interpreted.
    """

    raw: RawTable
    column_indices: list[int]
    names: list[str]
    rows: Array
    used_row_mask: Mask
    missing_markers: dict[int, Collection[str]]
    omitted_columns: dict[str, list[str]]
    levels: dict[str, list[str]] = field(default_factory=dict)
    below_limit_values: dict[str, float] = field(default_factory=dict)
    groups: Indices | None = None
    weights: Array | None = None
    notes: list[str] = field(default_factory=list)

    def to_frame(self) -> pd.DataFrame:
        """Return `rows` as a data frame with categorical columns. The numbers are not copied."""
        frame = pd.DataFrame(self.rows, columns=self.names, copy=False)
        for name, levels in self.levels.items():
            frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), levels)
        return frame

    @property
    def incomplete_row_count(self) -> int:
        """The number of rows with a missing value in a selected column."""
        return len(self.used_row_mask) - int((~np.isnan(self.rows).any(axis=1)).sum())

    def get_line_number(self, row_index: int) -> int:
        """Return the line or row number in the file of `rows[row_index]`."""
        return int(self.raw.line_numbers[self.used_row_mask][row_index])

    def format_location(self, row_index: int) -> str:
        """Return the location in the file of `rows[row_index]`, such as "line 7"."""
        return f"{self.raw.location_label} {self.get_line_number(row_index)}"

    def describe(self) -> list[str]:
        """Return lines that tell the user which columns and rows were read."""
        omitted = [
            f"{', '.join(names)} ({reason})" for reason, names in self.omitted_columns.items()
        ]
        row_line = (
            f"Rows used: {len(self.rows)}; rows with missing values: {self.incomplete_row_count}"
        )
        if self.incomplete_row_count:
            row_line += " (included)" if self.used_row_mask.all() else " (left out)"
        return [
            *self.raw.notes,
            f"Columns used: {', '.join(self.names)}",
            f"Columns left out: {'; '.join(omitted) or 'none'}",
            row_line,
            *self.notes,
            *self.describe_missing_codes(),
        ]

    def describe_missing_codes(self) -> list[str]:
        """Return a notice for each value that may be an undeclared missing-value code."""
        return [
            f"Notice: {name} is {code:.15g} in {count} rows, far from its other values. If that "
            f"marks a missing value, add --missing={shlex.quote(f'{name}={code:.15g}')}, or "
            f"--missing={code:.15g} for all columns."
            for name, column in zip(self.names, self.rows.T, strict=True)
            if name not in self.levels
            for code, count in detect_missing_codes(column[~np.isnan(column)]).items()
            if code != self.below_limit_values.get(name)
        ]


def read_numbers(
    path: str | Path,
    columns: Sequence[str] = (),
    header: bool | None = None,
    missing: Sequence[str] = (),
    exclude: Sequence[str] = (),
    separator: str | None = None,
) -> NumericTable:
    """Read the complete rows of the columns of plain numbers, as a study's data set.

    Parameters
    ----------
    path : str or Path
        A delimited text file, which may be compressed, or an .xlsx or .parquet file.
    columns : sequence of str
        The columns to use. By default, all but text, empty, index and constant columns.
    header : bool or None
        Whether the first row holds the column names. None infers it.
    missing : sequence of str
        Additional missing-value markers, each as CODE or COLUMN=CODE.
    exclude : sequence of str
        The columns to omit.
    separator : str or None
        The field separator of a text file, or its name, such as "tab". None infers it.

    Returns
    -------
    NumericTable
        It has at least two complete rows, and no constant column.
    """
    with prefix_errors(path):
        parser = ColumnParser(Path(path), header, missing, separator)
        candidates, omission_reasons = parser.select_columns(columns, exclude)
        numbers = parser.parse_columns()
        parser.reject_invalid_fields(
            [j for j in candidates if j not in numbers and (columns or parser.is_mostly_numeric(j))]
        )
        values = {}
        for j in candidates:
            if not columns and (reason := _find_omission_reason(parser.raw, j, numbers.get(j))):
                omission_reasons[j] = reason
            else:
                values[j] = numbers[j]
        parser.check_decimal_marks(values)
        required = set(candidates if columns else ())
        omission_reasons |= remove_constant_columns(values, parser.labels, required)
        table = build_numeric_table(parser, values, omission_reasons)
        reject_summary_rows(parser.raw, values, table.used_row_mask)
        return table


def remove_constant_columns(
    values: dict[int, Array], labels: list[str], required: Collection[int]
) -> dict[int, str]:
    """Delete from `values` the columns that are constant on the complete rows, and give reasons.

    Raise ValueError if such a column is `required`.
    """
    reasons = {}
    while values and (index := _find_constant_column(values, labels)) is not None:
        column = values.pop(index)
        is_constant = np.nanmin(column) == np.nanmax(column)
        reasons[index] = "constant" if is_constant else "constant in the complete rows"
        if index in required:
            raise ValueError(f"the column {labels[index]!r} is {reasons[index]}")
    return reasons


@contextmanager
def prefix_errors(path: str | Path) -> Iterator[None]:
    """Prefix the message of any ValueError with `path`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _find_omission_reason(raw: RawTable, index: int, column: Array | None) -> str | None:
    """Return why a column is not a measurement, or None if it is one."""
    if column is None:
        return "text"
    if np.isnan(column).all():
        return "empty"
    if index in raw.index_columns or is_index_column(raw.names[index], column):
        return "a row index"
    return None


def build_numeric_table(
    parser: ColumnParser,
    values: dict[int, Array],
    omission_reasons: dict[int, str],
    keeps_incomplete_rows: bool = False,
) -> NumericTable:
    """Stack the columns `values`, or raise ValueError if there is no column or no row."""
    omitted_columns: dict[str, list[str]] = {}
    for j in sorted(omission_reasons.keys() - values.keys()):
        omitted_columns.setdefault(omission_reasons[j], []).append(parser.labels[j])
    if not values:
        summary = "; ".join(
            f"{', '.join(names)}: {reason}" for reason, names in omitted_columns.items()
        )
        advice = ""
        if len(parser.labels) == 1 and parser.raw.separator and "text" in omitted_columns:
            advice = "; if the file has several columns, give their separator with --separator"
        raise ValueError(
            f"no column of measurements from {parser.raw.format_location(0)} on ({summary}){advice}"
        )
    names = [parser.labels[j] for j in values]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two columns are named {repeated[0]!r}; rename one")
    if keeps_incomplete_rows:
        used_row_mask = np.ones(len(parser.raw.line_numbers), dtype=bool)
    else:
        used_row_mask = _find_complete_rows(values, parser.labels, min_count=1)
    return NumericTable(
        raw=parser.raw,
        column_indices=list(values),
        names=names,
        rows=_stack_columns(list(values.values()), used_row_mask),
        used_row_mask=used_row_mask,
        missing_markers={
            j: {marker for marker in parser.missing_markers[j] if not is_number(marker)}
            for j in parser.numeric_indices
        },
        omitted_columns=omitted_columns,
    )


def _stack_columns(columns: list[Array], row_mask: Mask) -> Array:
    """Return `np.column_stack(columns)[row_mask]`, computed in blocks that fit the cache."""
    rows = np.empty((row_mask.sum(), len(columns)))
    offset = 0
    for start in range(0, len(row_mask), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        block_rows = np.column_stack([column[block] for column in columns])[row_mask[block]]
        rows[offset : offset + len(block_rows)] = block_rows
        offset += len(block_rows)
    return rows


def _find_complete_rows(values: dict[int, Array], labels: list[str], min_count: int) -> Mask:
    """Return the mask of rows without NaN, or raise ValueError if fewer than `min_count`."""
    complete_mask = np.logical_and.reduce([~np.isnan(column) for column in values.values()])
    complete_count = complete_mask.sum()
    if complete_count >= min_count:
        return complete_mask
    if complete_mask.all():
        raise ValueError(
            f"the table has {complete_count} row, but a fit needs at least {min_count}"
        )
    sparsest = max(values, key=lambda j: np.isnan(values[j]).sum())
    raise ValueError(
        f"only {complete_count} of {len(complete_mask)} rows have no missing value; "
        f"the column {labels[sparsest]!r} has the most missing values, and "
        f"{format_column_option('--exclude', labels[sparsest])} leaves it out"
    )


def _find_constant_column(values: dict[int, Array], labels: list[str]) -> int | None:
    """Return the index of a column that is constant on the complete rows, or None.

    Choose the one with the most missing values: omitting it restores rows, on which another
    constant column may vary.
    """
    complete_mask = _find_complete_rows(values, labels, min_count=2)
    constant = [j for j, column in values.items() if np.ptp(column[complete_mask]) == 0]
    return max(constant, key=lambda j: np.isnan(values[j]).sum(), default=None)
