"""Patterns of missing values, and their conditional means under a normal distribution."""

import numpy as np

from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.preprocessing.duplicates import find_sorted_distinct_rows


def group_by_missing_pattern(rows: Array) -> list[tuple[Mask, Indices]]:
    """Return each mask of NaN that occurs in `rows`, with the increasing indices of its rows."""
    is_missing = np.isnan(rows)
    if not is_missing.any():
        return [(is_missing[0], np.arange(len(rows)))] if len(rows) else []
    first, labels, counts = find_sorted_distinct_rows(is_missing.view(np.int8))
    groups = np.split(np.argsort(labels, kind="stable"), counts.cumsum()[:-1])
    return list(zip(is_missing[first], groups, strict=True))


def regress_missing_columns(precision: Array, is_missing: Mask) -> Array:
    """Return minus the coefficients that predict the missing columns, shape (n_missing, dim)."""
    return np.linalg.solve(precision[is_missing][:, is_missing], precision[is_missing])


def impute_conditional_means(rows: Array, mean: Array, precision: Array) -> Array:
    """Return a copy of `rows` with the normal conditional mean in place of each NaN."""
    completed = rows.copy(order="K")
    for is_missing, indices in group_by_missing_pattern(rows):
        if is_missing.any():
            residuals = np.nan_to_num(rows[indices] - mean)
            coefficients = regress_missing_columns(precision, is_missing)
            completed[indices[:, None], is_missing] = mean[is_missing] - residuals @ coefficients.T
    return completed
