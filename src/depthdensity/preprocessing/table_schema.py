"""Convert a table with categories and missing values to a matrix of numbers, and back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import (
    infer_dtype,
    is_bool_dtype,
    is_float_dtype,
    is_integer_dtype,
    is_numeric_dtype,
)
from sklearn.utils import check_array

from depthdensity.core.registry import make_unknown_name_error, require_choice
from depthdensity.core.validation import (
    Array,
    ColumnNames,
    Indices,
    convert_table,
    format_columns,
    get_column_indices,
    get_column_names,
    is_finite_number,
)

CONTINUOUS = "continuous"
INTEGER = "integer"
CATEGORICAL = "categorical"
UNSEEN_CODE = -1.0
MAX_WHOLE_NUMBER = 2.0**53  # Every larger float is whole.
# Text with more distinct values than this, most of them numbers, is a column of numbers.
MAX_NUMERIC_LABELS = 20


@dataclass(frozen=True, eq=False)
class TableSchema:
    """The type of each column of a table. A category is encoded as its index in `levels`.

    Attributes
    ----------
    names : sequence or None
        The column names.
    types : list of str
        "continuous", "integer" or "categorical".
    levels : list of pandas.Index or None
        The observed categories of each categorical column, in their natural order.
    dtypes : list
        The dtypes that `decode` restores.
    """

    names: ColumnNames
    types: list[str]
    levels: list[pd.Index | None]
    dtypes: list[Any]

    @classmethod
    def infer(cls, table: Any, column_types: Mapping[Any, str] | None = None) -> TableSchema:
        """Infer the schema of `table`. `column_types` sets some types, by name or index."""
        frame = convert_to_frame(table)
        names = get_column_names(table)
        declared_types = resolve_column_types(column_types, names, frame.shape[1])
        types = []
        levels = []
        dtypes = []
        for j, (_, column) in enumerate(frame.items()):
            observed = column.dropna()
            label = format_columns([j], names)
            if observed.empty:
                raise ValueError(f"{label} has only missing values: drop it before fitting")
            column_type = declared_types.get(j) or _infer_type(observed, label)
            if declared_types.get(j) == INTEGER and not is_whole(_convert_numbers(observed, label)):
                raise ValueError(f"{label} is declared integer, but its values are not all whole")
            types.append(column_type)
            if column_type == CATEGORICAL:
                categories = pd.Categorical(observed).remove_unused_categories().categories
                levels.append(categories)
                dtypes.append(column.dtype)
            else:
                levels.append(None)
                is_lossy = column_type == CONTINUOUS and not is_float_dtype(column)
                dtypes.append(float if is_lossy or not is_numeric_dtype(column) else column.dtype)
        return cls(names, types, levels, dtypes)

    def select(self, indices: Indices) -> TableSchema:
        """Return the schema of the columns `indices`."""
        return TableSchema(
            None if self.names is None else [self.names[j] for j in indices],
            *([items[j] for j in indices] for items in (self.types, self.levels, self.dtypes)),
        )

    def encode(self, table: Any) -> Array:
        """Convert `table` to a new matrix of floats, with NaN for a missing value.

        The columns are matched by position. A category that is not in `levels` gets `UNSEEN_CODE`.
        """
        frame = convert_to_frame(table)
        if frame.shape[1] != len(self.types):
            return np.empty(frame.shape)  # The caller reports the shape.
        has_only_numbers = CATEGORICAL not in self.types and (frame.dtypes == np.float64).all()
        if has_only_numbers:
            rows = np.array(frame, order="C")
        else:
            columns = [self.encode_column(j, column) for j, (_, column) in enumerate(frame.items())]
            rows = np.column_stack(columns)
        if np.isinf(rows).any():
            row, column = np.argwhere(np.isinf(rows))[0]
            raise ValueError(
                f"row {row}, {format_columns([column], self.names)} is infinity; remove that row, "
                "or make the value NaN"
            )
        return rows

    def encode_column(self, index: int, values: Any) -> Array:
        """Return `encode` of the values of one column, shape (n_values,)."""
        column = pd.Series(values)
        if (levels := self.levels[index]) is None:
            return _convert_numbers(column, format_columns([index], self.names))
        # A dictionary, unlike an Index, equates True with 1 and 1.0.
        code_by_level = {level: code for code, level in enumerate(levels)}
        labels, distinct_values = pd.factorize(column)
        codes = [code_by_level.get(value, UNSEEN_CODE) for value in distinct_values]
        return np.array([*codes, np.nan])[labels]

    def encode_value(self, index: int, value: Any) -> Any:
        """Return the code of a category, which must be in `levels`, or a number unchanged."""
        if (levels := self.levels[index]) is None:
            return value
        code = self.encode_column(index, [value])[0]
        if not code >= 0:
            kind = f"category of {format_columns([index], self.names)}:"
            raise make_unknown_name_error(kind, value, map(str, levels))
        return code

    def encode_bound(self, index: int, bound: Any, side: Literal["left", "right"]) -> Any:
        """Encode the lower ("left") or upper limit of a range of values. None stays None."""
        levels = self.levels[index]
        if levels is None or bound is None or bound in (-np.inf, np.inf):
            return bound
        if is_numeric_dtype(levels) and levels.is_monotonic_increasing and is_finite_number(bound):
            return np.searchsorted(levels.to_numpy(float), bound, side) - 0.5
        return self.encode_value(index, bound)

    def is_unordered(self, index: int) -> bool:
        """Return whether the column has more than two categories, and no declared order."""
        levels = self.levels[index]
        is_ordered = getattr(self.dtypes[index], "ordered", False)
        return levels is not None and len(levels) > 2 and not is_ordered

    def decode_numbers(self, rows: Array) -> Array:
        """Return `rows` with each code replaced by its category, or NaN if that is not a number."""
        numbers = rows.copy()
        for j, levels in enumerate(self.levels):
            if levels is not None:
                values = (
                    levels.to_numpy(float)
                    if is_numeric_dtype(levels)
                    else np.full(len(levels), np.nan)
                )
                numbers[:, j] = np.append(values, np.nan)[
                    np.nan_to_num(rows[:, j], nan=-1).astype(int)
                ]
        return numbers

    def fill_column(self, index: int, column: pd.Series, values: Array) -> pd.Series:
        """Return `column` with its missing entries replaced by the encoded `values`."""
        is_missing = column.isna().to_numpy()
        if (levels := self.levels[index]) is None:
            filled = self.encode_column(index, column).copy()
            filled[is_missing] = values
            return pd.Series(filled, column.index).astype(
                column.dtype if is_float_dtype(column) else float
            )
        filled = column.to_numpy(object, copy=True)
        filled[is_missing] = levels.take(values.astype(int))
        result = pd.Series(filled, column.index)
        if isinstance(column.dtype, pd.CategoricalDtype):
            new_levels = levels.difference(column.cat.categories)
            return result.astype(column.cat.add_categories(new_levels).dtype)
        return result.infer_objects() if is_missing.all() else result.astype(column.dtype)

    def decode_column(self, index: int, values: Array) -> pd.Series:
        """Invert `encode_column` for values that are not missing, and restore the dtype."""
        dtype = self.dtypes[index]
        if (levels := self.levels[index]) is not None:
            return pd.Series(levels.take(values.astype(int))).astype(dtype)
        if is_integer_dtype(dtype):
            limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
            values = values.clip(
                max(limits.min, -MAX_WHOLE_NUMBER), min(limits.max, MAX_WHOLE_NUMBER)
            )
        return pd.Series(values).astype(dtype)

    def decode(self, rows: Array, as_frame: bool) -> Any:
        """Invert `encode` for complete rows. An array holds floats unless a category is text."""
        if CATEGORICAL not in self.types and not as_frame:
            return rows
        columns = [self.decode_column(j, values) for j, values in enumerate(rows.T)]
        frame = pd.concat(columns, axis=1).set_axis(self.names or range(len(columns)), axis=1)
        if as_frame:
            return frame
        is_numeric = all(levels is None or is_numeric_dtype(levels) for levels in self.levels)
        return frame.to_numpy(float if is_numeric else object, copy=True)


def check_column_types(column_types: Any) -> None:
    """Raise ValueError unless `column_types` is None or maps columns to types."""
    if column_types is not None and not isinstance(column_types, Mapping):
        raise ValueError(
            f"column_types must be like {{'grade': 'categorical'}}, not {column_types!r}"
        )
    for column_type in (column_types or {}).values():
        require_choice("column type", column_type, (CONTINUOUS, INTEGER, CATEGORICAL))


def resolve_column_types(
    column_types: Mapping[Any, str] | None, names: ColumnNames, dim: int
) -> dict[int, str]:
    """Return `column_types` by column index."""
    if not column_types:
        return {}
    indices = get_column_indices(list(column_types), names, dim)
    return dict(zip(indices.tolist(), column_types.values(), strict=True))


def convert_to_frame(table: Any) -> pd.DataFrame:
    """Return an array, a nested sequence or a table as a data frame, and check its shape."""
    table = convert_table(table)
    if isinstance(table, pd.DataFrame) and table.size:
        return table
    if isinstance(table, np.ma.MaskedArray):
        table = np.ma.filled(table.astype(float), np.nan)
    if not (type(table) is np.ndarray and table.ndim == 2 and table.dtype == float and table.size):
        # Nested lists keep their objects, or text beside numbers would turn those into text.
        dtype = object if isinstance(table, list | tuple) else None
        table = check_array(table, dtype=dtype, ensure_all_finite=False)
    return pd.DataFrame(table, copy=False).infer_objects()


def is_whole(values: Array) -> bool:
    """Return whether all `values` are whole numbers."""
    return bool(((values == np.round(values)) & (np.abs(values) < MAX_WHOLE_NUMBER)).all())


def _infer_type(observed: pd.Series, label: str) -> str:
    if isinstance(observed.dtype, pd.CategoricalDtype) or is_bool_dtype(observed):
        return CATEGORICAL
    kind = infer_dtype(observed)
    if kind.startswith(("date", "time", "period", "interval", "complex")):
        raise ValueError(f"{label} holds {kind} values: convert it to real numbers, or drop it")
    if kind == "boolean":
        return CATEGORICAL
    if not is_numeric_dtype(observed) and any(isinstance(value, str) for value in observed):
        distinct_values = pd.Series(observed.unique())
        number_count = pd.to_numeric(distinct_values, errors="coerce").count()
        if number_count <= max(MAX_NUMERIC_LABELS, len(distinct_values) / 2):
            return CATEGORICAL
    values = _convert_numbers(observed, label)
    if not is_whole(values):
        return CONTINUOUS
    return CATEGORICAL if (values.min(), values.max()) == (0, 1) else INTEGER


def _convert_numbers(column: pd.Series, label: str) -> Array:
    try:
        return column.to_numpy(float, na_value=np.nan)
    except ValueError as error:
        raise ValueError(
            f"{label} must hold numbers ({error}); correct that value, make it NaN, or declare the "
            "column categorical in column_types"
        ) from None
