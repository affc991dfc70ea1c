"""A small density whose leave-one-column-out marginals have closed forms."""

from functools import partial

import numpy as np

from depthdensity.core.jit import jit
from depthdensity.core.threads import map_rows
from depthdensity.core.validation import Array, Mask
from depthdensity.core.vector_math import approximate_exp, approximate_log
from depthdensity.preprocessing.missing_values import (
    group_by_missing_pattern,
    impute_conditional_means,
    regress_missing_columns,
)

DEGREES_OF_FREEDOM = 4
# The number of kernels is this budget over the number of values, within the limits.
KERNEL_BUDGET = 4 * 10**7
KERNEL_COUNT_LIMITS = (16, 400)
VALUES_PER_BLOCK = 2**17
# The covariance is estimated from z-scores clipped to this, so errors have a bounded influence.
MAX_FITTED_Z_SCORE = 3.0
MIN_SHRINKAGE = 1e-3


class ReplacementModel:
    """A t distribution averaged with a t kernel estimate.

    Parameters
    ----------
    z_scores : ndarray of shape (n_samples, dim)
        Standardized training rows in a canonical order, with NaN where a value is missing.
    total_row_count : int
        The number of rows from which `z_scores` were subsampled.
    """

    def __init__(self, z_scores: Array, total_row_count: int) -> None:
        row_count, dim = z_scores.shape
        clipped = z_scores.clip(-MAX_FITTED_Z_SCORE, MAX_FITTED_Z_SCORE)
        shrinkage = max(dim**2 / (dim**2 + row_count**2), MIN_SHRINKAGE)
        completed = np.nan_to_num(clipped)
        for _ in range(3):
            self._mean = completed.mean(axis=0)
            covariance = np.atleast_2d(np.cov(completed, rowvar=False, bias=True))
            self._precision = np.linalg.inv((1 - shrinkage) * covariance + shrinkage * np.eye(dim))
            completed = self.impute(clipped)
        kernel_count = np.clip(KERNEL_BUDGET // (total_row_count * dim), *KERNEL_COUNT_LIMITS)
        indices = np.linspace(0, row_count - 1, min(row_count, kernel_count)).astype(int)
        kernel_centers = self.impute(z_scores[indices])
        self._centers = np.vstack([self._mean, kernel_centers])
        self._projections = self._centers @ self._precision
        # A kernel's squared bandwidth is the median squared distance per column to the nearest one.
        products = kernel_centers @ self._projections[1:].T
        distances = products.diagonal() + products.diagonal()[:, None] - 2 * products
        nearest = distances.min(axis=1, where=distances > 1e-6, initial=dim)
        self._variances = np.append(1, np.full(len(indices), np.median(nearest) / dim))
        self._log_weights = np.append(0, np.full(len(indices), -np.log(len(indices))))

    def impute(self, z_scores: Array) -> Array:
        """Return a copy of `z_scores` with the conditional mean in place of each NaN."""
        return impute_conditional_means(z_scores, self._mean, self._precision)

    def evaluate_replacements(self, z_scores: Array) -> tuple[Array, Array]:
        """Evaluate the hypothesis that one value is wrong, for each value.

        Parameters
        ----------
        z_scores : ndarray of shape (n_points, dim)
            The rows. A kernel centered on a row is left out of that row's density.

        Returns
        -------
        log_marginals : ndarray of shape (n_points, dim)
            The log density of the row's other values, up to a constant per row; NaN if missing.
        predictions : ndarray of shape (n_points, dim)
            The conditional mean of the value, given the others.
        """
        results = np.empty((len(z_scores), 2, z_scores.shape[1]))
        block_size = max(1, VALUES_PER_BLOCK // 4 // max(self._centers.shape))
        for is_missing, indices in group_by_missing_pattern(z_scores):
            coefficients = regress_missing_columns(self._precision, is_missing)
            evaluate = partial(self._evaluate_block, is_missing, coefficients)
            results[indices] = map_rows(evaluate, np.nan_to_num(z_scores[indices]), block_size)
        return np.where(np.isnan(z_scores), np.nan, results[:, 0]), results[:, 1]

    def _evaluate_block(self, is_missing: Mask, coefficients: Array, rows: Array) -> Array:
        # The observed columns' precision is a Schur complement, which is applied but not formed.
        diagonal = self._precision.diagonal() - (self._precision[is_missing] * coefficients).sum(0)
        diagonal[is_missing] = 1
        row_projections, center_projections = (
            projections - projections[:, is_missing] @ coefficients
            for projections in (rows @ self._precision, self._projections)
        )
        other_count = np.count_nonzero(~is_missing) - 1
        log_sums, shifts = _sum_t_kernels(
            np.ascontiguousarray(rows.T),
            np.ascontiguousarray(row_projections.T),
            np.ascontiguousarray(self._centers),
            center_projections,
            1 / diagonal,
            1 / (DEGREES_OF_FREEDOM * self._variances),
            self._log_weights - other_count / 2 * np.log(self._variances),
            (DEGREES_OF_FREEDOM + other_count) / 2,
        )
        return np.stack([log_sums.T - np.log(diagonal) / 2, rows - shifts.T], axis=1)


@jit(fastmath={"contract"})
def _sum_t_kernels(
    columns: Array,
    projections: Array,
    centers: Array,
    center_projections: Array,
    conditional_variances: Array,
    rates: Array,
    log_factors: Array,
    power: float,
) -> tuple[Array, Array]:
    """Sum the kernels' marginals without each column, and average their residuals in it.

    Kernel k is `exp(log_factors[k]) * (1 + rates[k] * q) ** -power` at the squared distance q.
    `columns`, its product with the precision, `projections`, and both results, the log sums and the
    mean residuals, have shape (dim, n_points).
    """
    dim, point_count = columns.shape
    distances = np.zeros((len(centers), point_count))
    for k in range(len(centers)):
        for j in range(dim):
            center = centers[k, j]
            center_projection = center_projections[k, j]
            for i in range(point_count):
                gradient = projections[j, i] - center_projection
                distances[k, i] += gradient * (columns[j, i] - center)
    log_terms = np.empty((len(centers), point_count))
    log_sums = np.full((dim, point_count), -np.inf)
    shifts = np.zeros((dim, point_count))
    for j in range(dim):
        variance = conditional_variances[j]
        maxima = log_sums[j]
        for k in range(len(centers)):
            center_projection = center_projections[k, j]
            rate = rates[k]
            log_factor = log_factors[k]
            min_distance = 1e-9 if k else -np.inf  # A kernel centered on the row is left out.
            for i in range(point_count):
                q = distances[k, i] - variance * (projections[j, i] - center_projection) ** 2
                log_term = log_factor - power * approximate_log(1 + rate * max(q, 0.0))
                log_terms[k, i] = log_term if distances[k, i] >= min_distance else -np.inf
                maxima[i] = max(maxima[i], log_terms[k, i])
        totals = np.zeros(point_count)
        for k in range(len(centers)):
            center_projection = center_projections[k, j]
            for i in range(point_count):
                term = approximate_exp(log_terms[k, i] - maxima[i])
                totals[i] += term
                shifts[j, i] += term * (projections[j, i] - center_projection)
        for i in range(point_count):
            shifts[j, i] *= variance / totals[i]
            log_sums[j, i] = maxima[i] + approximate_log(totals[i])
    return log_sums, shifts
