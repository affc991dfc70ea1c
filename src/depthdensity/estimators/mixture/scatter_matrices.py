"""Compiled factorization of a scatter matrix, and its sparse estimate."""

from math import log

import numpy as np

from depthdensity.core.jit import jit
from depthdensity.core.validation import Array

FASTMATH_FLAGS = {"reassoc", "contract", "nsz", "nnan"}
# A conditional variance below this fraction of the feature's variance is round-off error.
MIN_RELATIVE_VARIANCE = 1e-13


@jit(fastmath=FASTMATH_FLAGS)
def invert_cholesky(scatter: Array, diagonal: bool, out: Array) -> float:
    """Store the inverse Cholesky factor of `scatter` in the lower triangle of `out`.

    Row i has the coefficients of feature i's standardized residual, given the earlier features.
    Return half the log determinant.
    """
    log_volume = 0.0
    for i in range(len(scatter)):
        variance = scatter[i, i]
        for j in range(i):
            out[i, j] = 0.0
        for j in range(0 if diagonal else i):
            covariance = 0.0
            for m in range(j + 1):
                covariance += out[j, m] * scatter[i, m]
            for m in range(j + 1):
                out[i, m] -= covariance * out[j, m]
            variance -= covariance * covariance
        variance = max(variance, MIN_RELATIVE_VARIANCE * scatter[i, i])
        log_volume += log(variance) / 2
        inverse_sd = 1 / np.sqrt(variance)
        out[i, i] = 1.0
        for j in range(i + 1):
            out[i, j] *= inverse_sd
    return log_volume


@jit()
def compute_sparsity_penalty(n_samples: int, dim: int) -> float:
    """Return the `penalty` for `fit_sparse_scatter`.

    It is BIC's penalty plus the cost of selecting a parent, and it exceeds the largest of many
    chance gains.
    """
    return max(log(n_samples * dim), 3 * log(dim))


@jit(fastmath=FASTMATH_FLAGS)
def fit_sparse_scatter(scatter: Array, dim: int, n_samples: float, penalty: float) -> Array:
    """Fit a Gaussian Bayesian network, in which each feature depends on few earlier features.

    The features are ordered along the maximum spanning tree of the squared correlations, and each
    one's parents are chosen by forward selection.

    Parameters
    ----------
    scatter : ndarray of shape (dim, dim)
        The sample scatter matrix.
    dim : int
        The number of features.
    n_samples : float
        The sample size behind `scatter`.
    penalty : float
        A parent is added while it increases twice the log-likelihood by more than this.

    Returns
    -------
    ndarray of shape (dim, dim)
        The network's scatter matrix.
    """
    fitted = np.zeros((dim, dim))
    order = np.empty(dim, np.int64)
    # Each feature's largest squared correlation with an ordered feature; -1 once it is ordered.
    priority = np.zeros(dim)
    max_parents = min(dim, int(n_samples / 3))
    loadings = np.empty((max_parents, dim))
    parents = np.empty(max_parents, np.int64)
    coefficients = np.empty(max_parents)
    # Conditional on the parents selected so far. The covariances are with the child.
    variances = np.empty(dim)
    covariances = np.empty(dim)
    for position in range(dim):
        child = 0
        for j in range(dim):
            child = j if priority[j] > priority[child] else child
        order[position] = child
        priority[child] = -1.0
        for j in range(dim):
            if priority[j] >= 0:
                r_squared = scatter[child, j] ** 2 / (scatter[j, j] * scatter[child, child])
                priority[j] = max(priority[j], r_squared)
            covariances[j] = scatter[child, j]
            variances[j] = scatter[j, j]

        # Forward selection, as a pivoted Cholesky factorization.
        parent_count = 0
        while parent_count < max_parents:
            parent = -1
            best_reduction = variances[child] * -np.expm1(-penalty / (n_samples - parent_count))
            for j in order[:position]:
                has_variance = variances[j] > 100 * MIN_RELATIVE_VARIANCE * scatter[j, j]
                if has_variance and covariances[j] ** 2 > best_reduction * variances[j]:
                    parent = j
                    best_reduction = covariances[j] ** 2 / variances[j]
            if parent < 0 or variances[child] < 100 * MIN_RELATIVE_VARIANCE * scatter[child, child]:
                break
            loading = loadings[parent_count]
            inverse_sd = 1 / np.sqrt(variances[parent])
            for j in range(dim):
                loading[j] = scatter[parent, j] * inverse_sd
            for m in range(parent_count):
                projection = loadings[m, parent] * inverse_sd
                for j in range(dim):
                    loading[j] -= projection * loadings[m, j]
            child_loading = loading[child]
            for j in range(dim):
                variances[j] -= loading[j] ** 2
                covariances[j] -= loading[j] * child_loading
            parents[parent_count] = parent
            parent_count += 1

        # Back substitution gives the regression coefficients, and those the child's covariances.
        fitted_row = fitted[child]
        for m in range(parent_count - 1, -1, -1):
            remainder = loadings[m, child]
            for later in range(m + 1, parent_count):
                remainder -= loadings[m, parents[later]] * coefficients[later]
            coefficients[m] = remainder / loadings[m, parents[m]]
            for j in order[:position]:
                fitted_row[j] += coefficients[m] * fitted[parents[m], j]
        fitted_row[child] = max(variances[child], MIN_RELATIVE_VARIANCE * scatter[child, child])
        for m in range(parent_count):
            fitted_row[child] += coefficients[m] * fitted_row[parents[m]]
        for j in order[:position]:
            fitted[j, child] = fitted_row[j]
    return fitted
