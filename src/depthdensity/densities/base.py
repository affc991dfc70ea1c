"""The base class of all densities."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from pandas import DataFrame

from depthdensity.core.threads import limit_blas_threads
from depthdensity.core.validation import (
    MAX_MAGNITUDE,
    Array,
    ColumnNames,
    Indices,
    Seed,
    format_columns,
    get_column_indices,
    is_finite_number,
    validate_points,
    validate_positive_integer,
    validate_queries,
)

# Lazy, because that module subclasses Density.
lazy from depthdensity.densities.importance_sampling import (
    IntegratedConditional,
    IntegratedMarginal,
    estimate_box_probability,
)
lazy from depthdensity.preprocessing.column_support import ColumnSupport
lazy from depthdensity.preprocessing.table_schema import TableSchema

MAX_GRID_POINTS = 10**8  # 800 MB of output
GRID_POINTS_PER_BLOCK = 2**16
OVERSAMPLING = 8  # random draws for each value that represents a conditional distribution
# Far above any valid data, and slightly below the magnitude at which squared distances overflow.
MAX_QUERY_MAGNITUDE = 1e20 * MAX_MAGNITUDE


def clip_queries(points: Array) -> Array:
    """Return `points` clipped to +/- `MAX_QUERY_MAGNITUDE`, so that whitening cannot overflow."""
    if max(points.max(), -points.min()) < MAX_QUERY_MAGNITUDE:
        return points
    return np.clip(points, -MAX_QUERY_MAGNITUDE, MAX_QUERY_MAGNITUDE)


@dataclass(frozen=True, eq=False, repr=False)
class Density:
    """An immutable probability density. A column is specified by its name or its index.

    Attributes
    ----------
    columns : list or None
        The column names, if any.
    schema : TableSchema or None
        The columns' categories and dtypes, for a density of a table. It accepts labels and missing
        values, and passes them to the private methods as codes and NaN.

    Notes
    -----
    A subclass defines `dim`, `_logpdf` and `_sample`, which receive validated arguments. It also
    overrides `_marginal`, `_conditional`, `_probability` and `_evaluate_grid` where it has closed
    forms. The first three default to importance sampling on fixed points.

    Examples
    --------
    >>> from depthdensity import ProductKDE
    >>> density = ProductKDE(bandwidth=1).fit([[-1, 0], [1, 2]]).density_
    >>> round(density.marginal([0]).probability(upper=0), 6)
    0.5
    >>> density.conditional({0: 0.5}).sample(3, random_state=0).shape
    (3, 1)
    """

    columns: ColumnNames = field(default=None, kw_only=True)
    schema: TableSchema | None = field(default=None, kw_only=True)

    @property
    def dim(self) -> int:
        """The number of columns."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__} density of {format_columns(range(self.dim), self.columns)}>"

    def with_column_names(self, columns: ColumnNames, schema: TableSchema | None = None) -> Self:
        """Return the same density with the column names `columns` and with `schema`."""
        if columns is self.columns and schema is self.schema:
            return self
        renamed = copy(self)
        object.__setattr__(renamed, "columns", columns)
        object.__setattr__(renamed, "schema", schema)
        return renamed

    def get_support(self, index: int) -> ColumnSupport | None:
        """Return the values that column `index` can take, or None if it is simply continuous."""
        return None

    def logpdf(self, points: ArrayLike) -> Array:
        """Evaluate the log density.

        Parameters
        ----------
        points : array-like of shape (n_points, dim)
            The evaluation points. If `dim` is 1, shape (n_points,) is also accepted.

        Returns
        -------
        ndarray of shape (n_points,)
            The log density, which is `-inf` where the density is 0.
        """
        if self.dim == 1 and np.ndim(points) < 2:
            points = np.reshape(np.asanyarray(points), (-1, 1))
        return self.logpdf_validated(self.validate_points(points, "the density"))

    def validate_points(self, points: ArrayLike, owner: str) -> Array:
        """Convert `points` to shape (n_points, dim). `owner` names the caller in an error."""
        encode = self.schema.encode if self.schema else validate_points
        return validate_queries(points, self.dim, self.columns, owner, encode)

    def logpdf_validated(self, points: Array) -> Array:
        """Return `logpdf`, shape (n_points,), of a finite array of shape (n_points, dim)."""
        with limit_blas_threads(points.size), np.errstate(over="ignore"):
            if max(points.max(), -points.min()) < MAX_QUERY_MAGNITUDE:
                return self._logpdf(points)
            out_of_range = np.abs(points).max(axis=1) >= MAX_QUERY_MAGNITUDE
            log_density = self._logpdf(np.where(out_of_range[:, None], 0.0, points))
            return np.where(out_of_range, -np.inf, log_density)

    def pdf(self, points: ArrayLike) -> Array:
        """Evaluate the density.

        Parameters
        ----------
        points : array-like of shape (n_points, dim)
            The evaluation points. If `dim` is 1, shape (n_points,) is also accepted.

        Returns
        -------
        ndarray of shape (n_points,)
            The density at each point.
        """
        return np.exp(self.logpdf(points))

    def sample(self, n_samples: int = 1, random_state: Seed = None, as_frame: bool = False) -> Any:
        """Draw random samples.

        Parameters
        ----------
        n_samples : int, default=1
            The number of samples.
        random_state : int, Generator or None, default=None
            The seed or generator of the draws.
        as_frame : bool, default=False
            Whether to return a data frame.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, dim)
            The samples. An array has dtype object if a category is not a number.
        """
        n_samples = validate_positive_integer("n_samples", n_samples)
        rows = self._sample(n_samples, np.random.default_rng(random_state))
        if self.schema:
            return self.schema.decode(rows, as_frame)
        return DataFrame(rows, columns=self.columns) if as_frame else rows

    def marginal(self, columns: Any) -> Density:
        """Return a marginal density.

        Parameters
        ----------
        columns : str, int or sequence of them
            The names or indices of the columns to keep.

        Returns
        -------
        Density
            The joint density of `columns`, in the order given.
        """
        kept = get_column_indices(columns, self.columns, self.dim)
        if np.array_equal(kept, np.arange(self.dim)):
            return self
        with limit_blas_threads():
            return self._label_columns(self._marginal(kept), kept)

    def conditional(self, given: Mapping[Any, Any]) -> Density:
        """Return a conditional density.

        Parameters
        ----------
        given : mapping from str or int to a number or a category
            The value of each conditioning column, by name or index.

        Returns
        -------
        Density
            The conditional density of the remaining columns, in their original order.

        Raises
        ------
        ValueError
            If no column remains, or the marginal density at `given` is 0.
        """
        if not hasattr(given, "items"):
            raise ValueError(f"given must map columns to values, as in {{'a': 4.5}}, not {given!r}")
        given = dict(given.items())
        indices = get_column_indices(list(given), self.columns, self.dim)
        encoded = list(given.values())
        if self.schema:
            encoded = list(map(self.schema.encode_value, indices, encoded, strict=True))
        if not all(map(is_finite_number, encoded)):
            raise ValueError(f"each value in given must be a finite number, not {given!r}")
        if len(indices) == self.dim:
            raise ValueError(f"given fixes all {self.dim} columns; leave at least one free")
        order = np.argsort(indices)
        values = np.array(encoded, dtype=float)
        log_evidence = -np.inf
        if np.abs(values).max() < MAX_QUERY_MAGNITUDE:
            with limit_blas_threads():
                density, log_evidence = self._conditional(indices[order], values[order])
        if not log_evidence > -np.inf:
            raise ValueError(
                f"the marginal density is 0 at given={given!r}, so the conditional is undefined"
            )
        return self._label_columns(density, self._get_free_indices(indices))

    def probability(self, lower: Any = None, upper: Any = None) -> float:
        """Compute the probability of an axis-aligned box.

        Parameters
        ----------
        lower, upper : float, array-like of shape (dim,), mapping or None, default=None
            The bounds: one for all columns, one per column, or a mapping from some columns to
            their bounds. A bound that is infinite, None or omitted leaves that side unbounded.

        Returns
        -------
        float
            The probability that `lower <= x <= upper` in every column.
        """
        lower_bounds = self._validate_bounds("lower", lower, -np.inf)
        upper_bounds = self._validate_bounds("upper", upper, np.inf)
        if (inverted := np.flatnonzero(lower_bounds > upper_bounds)).size:
            raise ValueError(f"lower is above upper in {format_columns(inverted, self.columns)}")
        if not all(map(self.get_support, np.flatnonzero(lower_bounds == upper_bounds).tolist())):
            return 0.0
        bounded = np.flatnonzero(np.isfinite(lower_bounds) | np.isfinite(upper_bounds))
        if not bounded.size:
            return 1.0
        with limit_blas_threads(), np.errstate(over="ignore"):
            probability = self._compute_box_probability(lower_bounds, upper_bounds, bounded)
            return float(np.clip(probability, 0, 1))

    def pdf_grid(self, axes: Sequence[ArrayLike]) -> Array:
        """Evaluate the density on a Cartesian grid.

        Parameters
        ----------
        axes : sequence of dim one-dimensional array-likes
            The grid coordinates of each column.

        Returns
        -------
        ndarray of shape (len(axes[0]), ..., len(axes[-1]))
            Element `[i, j]` is the density at `(axes[0][i], axes[1][j])`.
        """
        if self.schema and len(axes) == self.dim:
            axes = [self.schema.encode_column(j, axis) for j, axis in enumerate(axes)]
        arrays = [np.asarray(axis, dtype=float) for axis in axes]
        are_valid = all(axis.ndim == 1 and axis.size and np.isfinite(axis).all() for axis in arrays)
        if len(arrays) != self.dim or not are_valid:
            raise ValueError(
                f"axes must hold {self.dim} non-empty sequences of finite numbers, one per column; "
                "for fewer columns, take a marginal or a conditional first"
            )
        if (point_count := prod(map(len, arrays))) > MAX_GRID_POINTS:
            raise ValueError(
                f"axes define {point_count} grid points, above the limit of {MAX_GRID_POINTS:.0e}"
            )
        with limit_blas_threads(point_count):
            return self._evaluate_grid(arrays)

    def _label_columns(self, density: Density, indices: Indices) -> Density:
        """Return `density` with the names and the schema of this density's columns `indices`."""
        names = None if self.columns is None else [self.columns[j] for j in indices]
        return density.with_column_names(names, self.schema and self.schema.select(indices))

    def _get_free_indices(self, given: Indices) -> Indices:
        """Return the indices of the columns that are not in `given`, in increasing order."""
        return np.delete(np.arange(self.dim), given)

    def _validate_bounds(self, name: str, bounds: Any, default: float) -> Array:
        """Return one bound per column, shape (dim,), with `default` where none is specified."""
        entries: list[Any] = [None] * self.dim
        if hasattr(bounds, "items"):
            for column, bound in bounds.items():
                entries[get_column_indices([column], self.columns, self.dim)[0]] = bound
        elif bounds is not None:
            entries = list(bounds) if np.ndim(bounds) else [bounds] * self.dim
        if self.schema and len(entries) == self.dim:
            side: Literal["left", "right"] = "left" if default < 0 else "right"
            entries = [self.schema.encode_bound(j, entry, side) for j, entry in enumerate(entries)]
        values = np.array([default if entry is None else entry for entry in entries], dtype=float)
        if values.shape != (self.dim,) or np.isnan(values).any():
            raise ValueError(f"{name} needs {self.dim} numbers, one per column, not {bounds!r}")
        return np.where(np.abs(values) < MAX_QUERY_MAGNITUDE, values, np.copysign(np.inf, values))

    def _logpdf(self, points: Array) -> Array:
        raise NotImplementedError

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def _marginal(self, kept: Indices) -> Density:
        """Return the marginal of the columns `kept`, which may be any permutation of any subset."""
        return IntegratedMarginal(self, kept)

    def _conditional(self, given: Indices, values: Array) -> tuple[Density, float]:
        """Return the conditional density and the log evidence.

        The log evidence is the marginal log density of the columns `given` at `values`. If it is
        `-inf`, the returned density is arbitrary.
        """
        density = IntegratedConditional(self, given, values)
        return density, density.log_evidence

    def _compute_censored_log_density(self, lower: Array, upper: Array) -> Array:
        """Return the log density of rows whose values are known to lie in intervals.

        `lower` and `upper` have shape (n_points, dim), and are equal where a value is exact. The
        density is integrated over the other intervals. With several columns, this default supports
        only missing values, whose interval is the whole line.
        """
        log_density = np.zeros(len(lower))
        patterns, labels = np.unique(lower == upper, axis=0, return_inverse=True)
        for label, is_exact in enumerate(patterns):
            if is_exact.any():
                points = lower[labels == label][:, is_exact]
                log_density[labels == label] = self._marginal(np.flatnonzero(is_exact))._logpdf(
                    points
                )
        if self.dim == 1:
            for limits in np.unique(np.hstack([lower, upper])[(lower < upper)[:, 0]], axis=0):
                probability = max(self._probability(limits[:1], limits[1:]), np.finfo(float).tiny)
                log_density[((lower == limits[0]) & (upper == limits[1]))[:, 0]] = np.log(
                    probability
                )
        return log_density

    def _predict_column(
        self, lower: Array, upper: Array, column: int, count: int
    ) -> tuple[Array, Array]:
        """Return the conditional distribution of a column that is missing in some censored rows.

        The results are `count` sorted values of equal probability for each row, shape
        (n_points, count), and `_compute_censored_log_density` of the rows.
        """
        values = np.empty((len(lower), count))
        for index, is_exact in enumerate(lower == upper):
            density = self._marginal(np.append(np.flatnonzero(is_exact), column))
            if is_exact.any():
                density, _ = density._conditional(np.arange(is_exact.sum()), lower[index, is_exact])
            draws = density._sample(OVERSAMPLING * count, np.random.default_rng(0))
            values[index] = np.sort(draws[:, 0])[OVERSAMPLING // 2 :: OVERSAMPLING]
        return values, self._compute_censored_log_density(lower, upper)

    def _condition_on_box(
        self, given: Indices, lower: Array, upper: Array
    ) -> tuple[Density, float]:
        """Return what `_conditional` does, for columns that lie in intervals of positive length."""
        raise NotImplementedError

    def _compute_box_probability(self, lower: Array, upper: Array, bounded: Indices) -> float:
        """Return the probability of a box that limits only the columns `bounded`."""
        marginal = self._marginal(bounded) if len(bounded) < self.dim else self
        return marginal._probability(lower[bounded], upper[bounded])

    def _probability(self, lower: Array, upper: Array) -> float:
        return estimate_box_probability(self, lower, upper)

    def _evaluate_grid(self, axes: list[Array]) -> Array:
        density = np.empty(tuple(map(len, axes)))
        for start in range(0, density.size, GRID_POINTS_PER_BLOCK):
            flat_indices = np.arange(start, min(start + GRID_POINTS_PER_BLOCK, density.size))
            axis_indices = np.unravel_index(flat_indices, density.shape)
            points = np.column_stack(
                [axis[indices] for axis, indices in zip(axes, axis_indices, strict=True)]
            )
            density.reshape(-1)[flat_indices] = np.exp(self.logpdf_validated(points))
        return density
