"""User-specified bounds on the support of a column."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from depthdensity.core.validation import Array, ColumnNames, format_columns, get_column_indices

type Bounds = Mapping[Any, Sequence[float | None]]


def check_bounds(bounds: Any) -> None:
    """Raise ValueError unless `bounds` is None or maps columns to (lower, upper) pairs."""
    if bounds is not None and not isinstance(bounds, Mapping):
        raise ValueError(f"bounds must be like {{'ozone': (0, None)}}, not {bounds!r}")
    for column, pair in (bounds or {}).items():
        _parse_interval(column, pair)


def resolve_bounds(bounds: Bounds | None, data: Array, names: ColumnNames) -> Array:
    """Convert `bounds` to an array, and raise ValueError if `data` violates them.

    Parameters
    ----------
    bounds : mapping or None
        A (lower, upper) pair for each bounded column, by name or index. None is an open side.
    data : ndarray of shape (n_samples, dim)
        The training data.
    names : sequence or None
        The column names of `data`.

    Returns
    -------
    ndarray of shape (dim, 2)
        The lower and upper bound of each column, infinite on an open side.
    """
    limits = np.tile([-np.inf, np.inf], (data.shape[1], 1))
    if not bounds:
        return limits
    indices = get_column_indices(list(bounds), names, data.shape[1])
    limits[indices] = [_parse_interval(column, pair) for column, pair in bounds.items()]
    violations = np.argwhere((data < limits[:, 0]) | (data > limits[:, 1]))
    if len(violations):
        row, column = violations[0]
        raise ValueError(
            f"{format_columns([column], names)} holds {data[row, column]:g}, outside its bounds "
            f"{limits[column, 0]:g} to {limits[column, 1]:g}"
        )
    return limits


def _parse_interval(column: Any, pair: Any) -> tuple[float, float]:
    if np.shape(pair) == (2,) and all(bound is None or isinstance(bound, Real) for bound in pair):
        lower = -np.inf if pair[0] is None else pair[0]
        upper = np.inf if pair[1] is None else pair[1]
        if lower < upper:
            return lower, upper
    raise ValueError(
        f"the bounds of column {column!r} must be a lower and a greater upper number, with None "
        f"for an open side, not {pair!r}"
    )
