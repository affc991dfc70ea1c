"""Find the columns that are linear functions of earlier ones."""

from typing import NamedTuple

import numpy as np

from depthdensity.core.validation import Array, Indices
from depthdensity.preprocessing.duplicates import find_sorted_distinct_rows
from depthdensity.preprocessing.robust_scaling import clip_norms, compute_median_and_scale

# A residual below this fraction of the column's scale is round-off, even in single precision.
RELATIVE_TOLERANCE = 2e-6
# A relation may fail in this fraction of the rows in which its column differs from its median.
MAX_VIOLATION_FRACTION = 0.02
# The search repeats this many times without that fraction of the rows, those of highest leverage.
TRIMMING_ROUNDS = 3
MAX_SEARCHED_ROWS = 5000


class LinearRelation(NamedTuple):
    """The equation row[columns] @ coefficients + intercept = 0.

    Attributes
    ----------
    columns : ndarray of shape (n_terms,)
        The indices of the columns. The last is the derived column, and has the coefficient -1.
    coefficients : ndarray of shape (n_terms,)
    intercept : float
    tolerance : float
        The largest residual of a row that satisfies the equation.
    """

    columns: Indices
    coefficients: Array
    intercept: float
    tolerance: float

    def compute_residuals(self, rows: Array) -> Array:
        """Return the left side of the equation, shape (n_rows,); NaN if a term is missing."""
        return rows[:, self.columns] @ self.coefficients + self.intercept


def fill_determined_values(rows: Array, relations: list[LinearRelation]) -> Array:
    """Return a copy of `rows` in which each NaN that a relation determines is replaced."""
    rows = rows.copy()
    for relation in relations * min(len(relations), 2):
        terms = rows[:, relation.columns]
        is_missing = np.isnan(terms)
        row_indices = np.flatnonzero(is_missing.sum(axis=1) == 1)
        unknown = is_missing[row_indices].argmax(axis=1)
        totals = np.nan_to_num(terms[row_indices]) @ relation.coefficients + relation.intercept
        rows[row_indices, relation.columns[unknown]] = -totals / relation.coefficients[unknown]
    return rows


def find_linear_relations(rows: Array) -> list[LinearRelation]:
    """Find the derived columns, from the complete rows.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, dim)
        The data, with NaN where a value is missing.

    Returns
    -------
    list of LinearRelation
        One per derived column, in terms of earlier columns that are not derived.
    """
    dim = rows.shape[1]
    is_missing = np.isnan(rows)
    complete = rows[~is_missing.any(axis=1)] if is_missing.any() else rows
    if dim == 1 or len(complete) <= dim + 1:  # Too few rows always lie in a hyperplane.
        return []
    complete = complete[find_sorted_distinct_rows(complete).first]
    searched = complete[:: len(complete) // MAX_SEARCHED_ROWS + 1]
    median, scale = compute_median_and_scale(searched)
    relations: list[LinearRelation] = []
    free = np.arange(dim)
    for _ in range(1 + TRIMMING_ROUNDS):
        if len(searched) <= len(free) + 1:
            break
        # Winsorize about a row of the sample, so that rows in a hyperplane stay in it.
        origin = searched[np.abs((searched - median) / scale).sum(axis=1).argmin()]
        standardized = clip_norms((searched - origin) / scale)
        orthonormal, triangular = np.linalg.qr(standardized[:, free])
        is_dependent = np.abs(triangular.diagonal()) < RELATIVE_TOLERANCE * len(searched) ** 0.5
        for column in free[is_dependent]:
            parents = free[~is_dependent & (free < column)]
            slopes = np.linalg.lstsq(standardized[:, parents], standardized[:, column])[0]
            is_used = np.abs(slopes) > RELATIVE_TOLERANCE
            columns = np.append(parents[is_used], column)
            coefficients = np.append(slopes[is_used], -1) * scale[column] / scale[columns]
            tolerance = 10 * RELATIVE_TOLERANCE * scale[column]
            intercept = -origin[columns] @ coefficients
            relation = LinearRelation(columns, coefficients, intercept, tolerance)
            violation_count = (np.abs(relation.compute_residuals(rows)) > tolerance).sum()
            informative_count = (np.abs(rows[:, column] - median[column]) > tolerance).sum()
            is_parent = any(column in other.columns for other in relations)
            if violation_count <= MAX_VIOLATION_FRACTION * informative_count and not is_parent:
                relations += [relation] * bool(is_used.any())
        leverages = (orthonormal[:, ~is_dependent] ** 2).sum(axis=1)
        searched = searched[leverages < np.quantile(leverages, 1 - MAX_VIOLATION_FRACTION)]
        free = np.setdiff1d(free, [relation.columns[-1] for relation in relations])
    return relations
