"""Validation of user input: arrays whose rows are points, and scalar parameters."""

import reprlib
from collections.abc import Callable, Iterable, Sequence
from math import isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from pandas import DataFrame
lazy from sklearn.utils import check_array

from depthdensity.core.registry import make_unknown_name_error

type Array = NDArray[Any]  # of float64; NumPy's stubs mistype too many operations on that
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type ColumnNames = Sequence[Any] | None
type Seed = int | np.random.Generator | np.random.RandomState | None

# Sums of squares of values in [1 / MAX_MAGNITUDE, MAX_MAGNITUDE] neither underflow nor overflow.
MAX_MAGNITUDE = 1e120


def convert_table(table: Any) -> Any:
    """Return an Arrow or Polars table as a pandas data frame, and anything else as it is."""
    is_foreign_table = hasattr(table, "__arrow_c_stream__") and not hasattr(table, "iloc")
    return DataFrame.from_arrow(table) if is_foreign_table and hasattr(table, "columns") else table


def get_column_names(table: Any) -> ColumnNames:
    """Return a data frame's column names, or None for an array."""
    if hasattr(table, "column_names") and not hasattr(table, "iloc"):  # An Arrow table.
        return list(table.column_names)
    return list(table.columns) if hasattr(table, "columns") else None


def format_columns(columns: Iterable[Any], names: ColumnNames) -> str:
    """Return "column 2" or "columns 'x', 'y'" for the indices `columns`, for a message."""
    labels = [str(j) if names is None else repr(names[j]) for j in columns]
    return f"column{'s' if len(labels) > 1 else ''} {', '.join(labels)}"


def get_column_indices(columns: Any, names: ColumnNames, dim: int) -> Indices:
    """Convert column names or indices to indices.

    Parameters
    ----------
    columns : scalar or sequence
        Distinct columns. An integer that is not in `names` is an index.
    names : sequence or None
        The column names of the data.
    dim : int
        The number of columns of the data.

    Returns
    -------
    ndarray of shape (n_selected,)
        The indices, in the order of `columns`.
    """
    indices = []
    for column in [columns] if np.isscalar(columns) else columns:
        if names is None and isinstance(column, str) and column.isdecimal():
            column = int(column)  # The keys of a config are always strings.
        if names is not None and column in names:
            indices.append(list(names).index(column))
        elif not isinstance(column, Integral) or isinstance(column, bool):
            raise make_unknown_name_error("column", column, map(str, names or range(dim)))
        elif not 0 <= int(column) < dim:
            raise ValueError(f"there is no column {column}: the estimate has {dim} columns")
        else:
            indices.append(int(column))
    if not indices or len(set(indices)) < len(indices):
        raise ValueError(f"name at least one column and none twice, not {columns!r}")
    return np.array(indices)


def validate_points(table: Any) -> Array:
    """Convert `table` to a matrix of points, and raise ValueError if a value is not finite.

    Parameters
    ----------
    table : array-like of shape (n_points, dim)
        An array, masked array, data frame or nested sequence.

    Returns
    -------
    ndarray of shape (n_points, dim)
        C-contiguous, of float64. It may be `table` itself, or a view of it.
    """
    if isinstance(table, np.ma.MaskedArray):
        table = np.ma.filled(table.astype(float), np.nan)
    is_numeric_matrix = type(table) is np.ndarray and table.ndim == 2 and table.dtype.kind in "fiu"
    if is_numeric_matrix and table.size:
        points = np.ascontiguousarray(table, dtype=np.float64)
    else:
        # check_array is slow to import and to call, so a numeric ndarray bypasses it.
        points = check_array(table, dtype=np.float64, order="C", ensure_all_finite=False)
    if not np.isfinite(points).all():
        row, column = np.argwhere(~np.isfinite(points))[0]
        value = "NaN or missing" if np.isnan(points[row, column]) else "infinity"
        column_label = format_columns([column], get_column_names(table))
        raise ValueError(
            f"row {row}, {column_label} is {value}; remove that row or impute the value"
        )
    return points


def require_numeric_columns(table: Any, advice: str) -> None:
    """Raise ValueError, ending with `advice`, if a column of `table` holds text or categories."""
    if (names := get_column_names(table)) is None:
        if not isinstance(table, np.ndarray | list | tuple):
            return
        table = np.asarray(table)
        if table.ndim != 2 or table.dtype.kind not in "OSU":
            return
    frame = DataFrame(table)
    for j, dtype in enumerate(frame.dtypes):
        label = format_columns([j], names)
        if dtype.name == "category":
            raise ValueError(f"{label} holds categories, but {advice}")
        if dtype.kind in "OSU":
            try:
                frame.iloc[:, j].dropna().astype(float)
            except ValueError as error:
                raise ValueError(f"{label} holds text ({error}), but {advice}") from None


def convert_labeled_point(point: Any, names: ColumnNames) -> Any:
    """Convert a Series that holds one point to a row, by matching its labels to column names.

    Parameters
    ----------
    point : array-like
        The evaluation point. A Series with the default index 0, 1, ... and other `names` is
        matched by position, as an array is.
    names : sequence or None
        The column names of the training data.

    Returns
    -------
    array-like
        A data frame of shape (1, dim) whose columns are in the order of `names`. Anything but a
        Series is returned unchanged. So is a Series for data without `names`, or with one column,
        where it holds one value per point.
    """
    if names is None or len(names) == 1 or not hasattr(point, "iloc") or point.ndim != 1:
        return point
    labels = list(point.index)
    is_permutation = len(labels) == len(names) == len(set(labels) & set(names))
    if is_permutation:
        point = point.iloc[[labels.index(name) for name in names]]
    elif labels not in (list(names), list(range(len(names)))):
        raise ValueError(
            f"a Series is one point, so its labels must be the columns {list(names)}, "
            f"not {reprlib.repr(labels)}"
        )
    return point.set_axis(names).to_frame().T


def validate_queries(
    table: Any,
    dim: int,
    names: ColumnNames,
    owner: str,
    encode: Callable[[Any], Array] = validate_points,
) -> Array:
    """Validate evaluation points against the columns of the training data.

    Parameters
    ----------
    table : array-like of shape (n_points, dim)
        The evaluation points, or one point as a Series whose labels are `names`.
    dim : int
        The number of columns of the training data.
    names : sequence or None
        The column names of the training data. If `table` has names too, these columns are selected.
    owner : str
        The name of the fitted object, for error messages.
    encode : callable, default=validate_points
        Converts the selected columns to numbers.

    Returns
    -------
    ndarray of shape (n_points, dim)
        The result of `encode`.
    """
    table = convert_labeled_point(convert_table(table), names)
    query_names = get_column_names(table)
    if names is not None and query_names is not None and query_names != names:
        if absent_names := [name for name in names if name not in query_names]:
            raise ValueError(
                f"The feature names should match those that were passed during fit: {owner} needs "
                f"the columns {absent_names}, which are not among {reprlib.repr(query_names)}"
            )
        table = table[list(names)]
    points = encode(table)
    if points.shape[1] != dim:
        raise ValueError(
            f"X has {points.shape[1]} features, but {owner} is expecting {dim} features "
            "as input; rows are points"
        )
    return points


def require_variation(data: Array, names: ColumnNames = None) -> None:
    """Raise ValueError if a column of `data` has a range below 1 / `MAX_MAGNITUDE`."""
    if len(data) < 2:
        raise ValueError("1 sample is too few: at least 2 rows are needed")
    if np.abs(data[0] - data[-1]).min() > 1 / MAX_MAGNITUDE:  # Fast path for the usual case.
        return
    ranges = np.nanmax(data, axis=0, initial=-np.inf) - np.nanmin(data, axis=0, initial=np.inf)
    if (constant_columns := np.flatnonzero(ranges <= 0)).size:
        raise ValueError(f"constant {format_columns(constant_columns, names)}: drop before fitting")
    if (underflowing_columns := np.flatnonzero(ranges < 1 / MAX_MAGNITUDE)).size:
        raise ValueError(
            f"{format_columns(underflowing_columns, names)}: the values span less than "
            f"{1 / MAX_MAGNITUDE:.0e}, so their squares underflow; use smaller units"
        )


def require_bounded_magnitude(data: Array, names: ColumnNames = None) -> None:
    """Raise ValueError if an absolute value in `data` exceeds `MAX_MAGNITUDE`."""
    if max(np.nanmax(data), -np.nanmin(data)) > MAX_MAGNITUDE:
        row, column = np.argwhere(np.abs(data) > MAX_MAGNITUDE)[0]
        raise ValueError(
            f"row {row}, {format_columns([column], names)} is beyond {MAX_MAGNITUDE:.0e}, so its "
            "square overflows; remove that row or use larger units"
        )


def validate_sample_weight(sample_weight: Any, n_samples: int) -> Array:
    """Return finite, non-negative weights, shape (n_samples,). None gives ones."""
    if sample_weight is None:
        return np.ones(n_samples)
    weights = np.array(sample_weight, dtype=float)
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_samples} rows")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("every sample_weight must be finite and at least 0")
    return weights


def validate_probabilities(values: Any) -> Array:
    """Return `values` as an array. Raise ValueError unless all are in the interval (0, 1)."""
    probabilities = np.asarray(values, dtype=float)
    if not ((probabilities > 0) & (probabilities < 1)).all():
        raise ValueError(f"probabilities must lie between 0 and 1, not {values!r}")
    return probabilities


def is_finite_number(value: Any) -> bool:
    """Return whether `value` is a finite real number other than a boolean."""
    return isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)


def validate_positive_number(name: str, value: Any) -> float:
    """Return the parameter `name` as a float. Raise ValueError unless it is finite and > 0."""
    if not is_finite_number(value) or value <= 0:
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def require_boolean(name: str, value: Any) -> None:
    """Raise ValueError unless the parameter `name` is a boolean."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be true or false, not {value!r}")


def validate_positive_integer(name: str, value: Any) -> int:
    """Return the parameter `name` as an int. Raise ValueError unless it is an integer >= 1."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be an integer of at least 1, not {value!r}")
    return int(value)
