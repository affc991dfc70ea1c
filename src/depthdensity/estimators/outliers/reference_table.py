"""The training rows as a reference for outliers, apart from the estimator's density."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from depthdensity.core.jit import jit
from depthdensity.core.threads import map_rows
from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.densities.base import Density
from depthdensity.depths.outlyingness import Outlyingness
from depthdensity.estimators.ensemble.table_fit import order_columns
from depthdensity.estimators.outliers.replacement_model import VALUES_PER_BLOCK, ReplacementModel
from depthdensity.estimators.outliers.standardization import (
    CategoryScores,
    ColumnScales,
    GivenRegression,
)
from depthdensity.preprocessing.derived_columns import find_linear_relations
from depthdensity.preprocessing.duplicates import fill_missing_values, find_sorted_distinct_rows
from depthdensity.preprocessing.table_schema import UNSEEN_CODE

EXTREME_Z_SCORE = 3.0
# The number of reference rows is this budget over the number of training rows, within the limits.
REFERENCE_BUDGET = 10**7
REFERENCE_COUNT_LIMITS = (200, 2000)
# The near neighbor isolates a single row, and the far one a group of up to this fraction.
NEAR_NEIGHBOR_RANK = 5
FAR_NEIGHBOR_FRACTION = 0.1


class ReferenceTable:
    """Measure how far rows and single values are from the training rows.

    Parameters
    ----------
    estimate : Density
        The fit, which supplies the names, categories and bounds.
    rows : ndarray of shape (n_samples, dim)
        The encoded training rows.
    given : sequence of int
        The indices of the columns to condition on.

    Attributes
    ----------
    rows : ndarray of shape (n_reference_rows, dim)
        A subsample that depends on neither the order of the rows nor that of the columns.
    labels : ndarray of shape (n_samples,)
        `label_rows` of the training rows.
    is_free : ndarray of shape (dim,)
        Whether each column is not given.
    relations : list of LinearRelation
        The derived columns' equations that have a free column.
    models : list of ReplacementModel
        One for each result of `standardize`.
    """

    def __init__(self, estimate: Density, rows: Array, given: Sequence[int]) -> None:
        self.estimate = estimate
        self.is_free = ~np.isin(np.arange(estimate.dim), given)
        self.relations = [
            relation
            for relation in find_linear_relations(rows)
            if self.is_free[relation.columns].any()
        ]
        self.categories = CategoryScores(estimate, rows)
        self._scales = ColumnScales(self.categories.transform(rows), self.categories.is_numeric)
        z_scores = self.standardize(rows)
        self._column_order = order_columns(z_scores[1])
        self.labels = self._label_z_scores(z_scores[1])
        count = min(len(rows), np.clip(REFERENCE_BUDGET // len(rows), *REFERENCE_COUNT_LIMITS))
        ranks = np.linspace(0, len(rows) - 1, count).astype(int)
        indices = np.argsort(self.labels)[ranks]
        self.rows = rows[indices]
        # Without extreme values, rows with the same wrong value are no evidence for each other.
        tail_z_scores = z_scores[1, indices]
        tail_z_scores[np.abs(tail_z_scores) > EXTREME_Z_SCORE] = np.nan
        self.models = [
            ReplacementModel(values, len(rows)) for values in (z_scores[0, indices], tail_z_scores)
        ]

        self._free_order = self._column_order[self.is_free[self._column_order]]
        self._regression = None
        self._free_models = self.models
        if len(given):
            self._regression = GivenRegression(z_scores[0], np.array(given), self.categories)
            residuals = self._regression.compute_residuals(z_scores[0])
            self._residual_scales = ColumnScales(residuals, self.categories.is_numeric)
            residual_z_scores = self._remove_given(self.standardize(self.rows))
            self._free_models = [
                ReplacementModel(values, len(rows)) for values in residual_z_scores
            ]
        self._neighbors = self._complete(self.rows)
        self._outlyingness = Outlyingness(self._neighbors[0], len(rows))

    def standardize(self, rows: Array) -> Array:
        """Return the linear and the tail z-scores of `rows`, shape (2, n_points, dim)."""
        return self._scales.transform(self.categories.transform(rows))

    def label_rows(self, rows: Array) -> Indices:
        """Return each row's rank among the distinct rows, whatever the columns' order and units."""
        return self._label_z_scores(self.standardize(rows)[1])

    def compute_distances(self, rows: Array) -> Array:
        """Return the outlyingness and a neighbor distance on each scale, shape (3, n_points)."""

        def compute_block(block: Array) -> Array:
            completed = self._complete(block)
            distances = [
                map_rows(
                    partial(_compute_neighbor_distances, np.ascontiguousarray(neighbors.T)),
                    np.ascontiguousarray(points),
                    VALUES_PER_BLOCK // len(neighbors),
                )
                for neighbors, points in zip(self._neighbors, completed, strict=True)
            ]
            return np.column_stack([self._outlyingness(completed[0]), *distances])

        return map_rows(compute_block, rows).T

    def compute_column_z_scores(self, z_scores: Array) -> Array:
        """Return each value's absolute tail z-score; 0 if it is missing, given or a category.

        `z_scores` is the result of `standardize`.
        """
        return np.nan_to_num(np.abs(self._remove_given(z_scores)[1])) * self.categories.is_numeric

    def find_broken_relations(self, rows: Array) -> Mask:
        """Return whether each row violates each relation, shape (n_points, n_relations)."""
        is_broken = np.zeros((len(rows), len(self.relations)), bool)
        for index, relation in enumerate(self.relations):
            is_broken[:, index] = np.abs(relation.compute_residuals(rows)) > relation.tolerance
        return is_broken

    def find_impossible_values(self, rows: Array) -> Mask:
        """Return whether each free value is an unseen category or outside the declared bounds."""
        is_impossible = (rows == UNSEEN_CODE) & ~self.categories.is_numeric
        for j in np.flatnonzero(self.categories.is_numeric).tolist():
            if support := self.estimate.get_support(j):
                lower, upper = support.bounds
                is_impossible[:, j] = (rows[:, j] < lower) | (rows[:, j] > upper)
        return is_impossible & self.is_free

    def _label_z_scores(self, z_scores: Array) -> Indices:
        keys = fill_missing_values(z_scores[:, self._column_order[::-1]]).round(6)
        return find_sorted_distinct_rows(keys).inverse

    def _remove_given(self, z_scores: Array) -> Array:
        """Return the z-scores of the residuals on the given columns, which are themselves 0."""
        if self._regression is None:
            return z_scores
        residuals = self._regression.compute_residuals(z_scores[0])
        return np.where(self.is_free, self._residual_scales.transform(residuals), 0)

    def _complete(self, rows: Array) -> list[Array]:
        """Return the imputed residual z-scores of the free columns, in canonical order."""
        pairs = zip(self._free_models, self._remove_given(self.standardize(rows)), strict=True)
        return [model.impute(z_scores)[:, self._free_order] for model, z_scores in pairs]


def _compute_neighbor_distances(neighbor_columns: Array, points: Array) -> Array:
    """Return the mean of each point's distances to the near and the far neighbor.

    A neighbor at distance 0 is taken for the point itself, and one such is skipped.
    """
    squares = _compute_squared_distances(neighbor_columns, points)
    squares.sort(axis=1)
    near = min(NEAR_NEIGHBOR_RANK, squares.shape[1] // 2)
    ranks = np.array([near, max(near, int(FAR_NEIGHBOR_FRACTION * squares.shape[1]))])
    selected = np.take_along_axis(squares, ranks - (squares[:, :1] > 1e-18), axis=1)
    return np.sqrt(selected).mean(axis=1)


@jit(fastmath={"contract"})
def _compute_squared_distances(columns: Array, points: Array) -> Array:
    """Return `cdist(points, columns.T, "sqeuclidean")`, by loops that vectorize."""
    squares = np.zeros((len(points), columns.shape[1]))
    for i in range(len(points)):
        for k in range(len(columns)):
            coordinate = points[i, k]
            for j in range(columns.shape[1]):
                squares[i, j] += (coordinate - columns[k, j]) ** 2
    return squares
