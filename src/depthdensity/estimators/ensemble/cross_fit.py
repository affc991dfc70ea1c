"""Predict each training row from a refit that excludes it.

A flexible fit has a component at a training row's own values, and at the draws that completed it.
A prediction from that fit would return those draws.
"""

from collections.abc import Callable, Iterator
from math import ceil

import numpy as np

from depthdensity.core.validation import Array, Indices
from depthdensity.estimators.ensemble.table_fit import Predictor, TableFit
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.model_selection.folds import assign_folds
from depthdensity.preprocessing.duplicates import fill_missing_values, find_distinct_rows


class CrossFit:
    """A fit, and its refits without each fold, which are computed when first needed.

    Parameters
    ----------
    table_fit : TableFit
    rows, weights, groups
        The arguments with which `table_fit` was made.
    """

    def __init__(
        self, table_fit: TableFit, rows: Array, weights: Array, groups: Indices | None
    ) -> None:
        self._table_fit = table_fit
        self._rows = rows
        self._weights = weights
        groups = table_fit.label_records(rows) if groups is None else groups
        self._folds = assign_folds(rows, TUNING.fold_count, 0, groups)
        self._refits: dict[int, Predictor | None] = {}

    def iterate_folds(self) -> Iterator[tuple[Predictor, Array, Array]]:
        """Yield refits, each with rows that it excludes and their weights, until those suffice."""
        fold_count = ceil(TUNING.target_held_out_rows * TUNING.fold_count / len(self._rows))
        for fold in np.unique(self._folds)[:fold_count].tolist():
            if density := self._get_refit(fold):
                indices = np.flatnonzero(self._folds == fold)
                indices = indices[:: ceil(len(indices) / TUNING.max_training_rows)]
                yield density, self._rows[indices], self._weights[indices]

    def apply(
        self,
        predict: Callable[[Predictor, Array], Array],
        rows: Array,
        ignored_column: int | None = None,
    ) -> Array:
        """Apply `predict` to each of `rows`, with a refit if it equals a training row.

        Parameters
        ----------
        predict : callable
            Takes a fit and some rows, and returns an array with one row for each.
        rows : ndarray of shape (n_points, dim)
        ignored_column : int, optional
            A column that need not be equal.

        Returns
        -------
        ndarray of shape (n_points, ...)
        """
        training_count = len(self._rows)
        stacked = fill_missing_values(np.vstack([self._rows, rows]))
        if ignored_column is not None:
            stacked[:, ignored_column] = 0
        first, inverse, _ = find_distinct_rows(stacked)
        matches = first[inverse[training_count:]]
        folds = np.append(self._folds, -1)[np.minimum(matches, training_count)]
        order = np.argsort(folds, kind="stable")
        results = []
        for fold in np.unique(folds).tolist():
            density = (fold >= 0 and self._get_refit(fold)) or self._table_fit.density
            results.append(predict(density, rows[folds == fold]))
        return np.concatenate(results)[np.argsort(order)]

    def _get_refit(self, fold: int) -> Predictor | None:
        if fold not in self._refits:
            is_kept = self._folds != fold
            try:
                self._refits[fold] = self._table_fit.refit(
                    self._rows[is_kept], self._weights[is_kept]
                )
            except ValueError:  # A sparse column has no values outside this fold.
                self._refits[fold] = None
        return self._refits[fold]
