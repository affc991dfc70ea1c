"""Regularized correlation matrices, for data with few rows per column.

Each estimator takes the sample correlation matrix, shape (dim, dim), the sample size and a number
of factors, and returns a matrix of the same shape.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from depthdensity.core.validation import Array
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.estimators.mixture.scatter_matrices import (
    compute_sparsity_penalty,
    fit_sparse_scatter,
)


def estimate_diagonal(correlations: Array, n_samples: float, n_factors: int) -> Array:
    """Return the identity matrix, shape (dim, dim)."""
    return np.eye(len(correlations))


def estimate_shrunk(correlations: Array, n_samples: float, n_factors: int) -> Array:
    """Return the correlations shrunk towards 0 (Schäfer and Strimmer, 2005), shape (dim, dim).

    The shrinkage is the fraction of their sum of squares that is sampling variance.
    """
    identity = np.eye(len(correlations))
    sampling_variance = (((1 - correlations**2) ** 2).sum() + 1e-6) / n_samples
    sum_of_squares = ((correlations - identity) ** 2).sum() + 1e-300
    shrinkage = min(1, sampling_variance / sum_of_squares)
    return correlations + shrinkage * (identity - correlations)


def estimate_sparse(correlations: Array, n_samples: float, n_factors: int) -> Array:
    """Return a matrix under which each column depends on few others, shape (dim, dim)."""
    dim = len(correlations)
    penalty = compute_sparsity_penalty(int(n_samples), dim)
    return fit_sparse_scatter(correlations, dim, float(n_samples), penalty)


def estimate_factor_model(correlations: Array, n_samples: float, n_factors: int) -> Array:
    """Return the matrix of a factor analysis with `n_factors`, shape (dim, dim).

    It is fitted by EM (Rubin and Thayer, 1982), starting from the principal components.
    """
    dim = len(correlations)
    eigenvalues, eigenvectors = eigh(correlations, subset_by_index=[dim - n_factors, dim - 1])
    noise_variance = max((dim - eigenvalues.sum()) / (dim - n_factors), TUNING.min_uniqueness)
    loadings = eigenvectors * np.sqrt(np.maximum(eigenvalues - noise_variance, 0))
    uniquenesses = np.full(dim, noise_variance)
    for _ in range(TUNING.factor_iterations):
        scaled_loadings = loadings.T / uniquenesses
        posterior_covariance = np.linalg.inv(np.eye(n_factors) + scaled_loadings @ loadings)
        score_coefficients = posterior_covariance @ scaled_loadings
        cross_covariance = correlations @ score_coefficients.T
        factor_moments = posterior_covariance + score_coefficients @ cross_covariance
        loadings = cross_covariance @ np.linalg.inv(factor_moments)
        communalities = (loadings * cross_covariance).sum(axis=1)
        uniquenesses = np.maximum(1 - communalities, TUNING.min_uniqueness)
    return loadings @ loadings.T + np.diag(uniquenesses)


# The keys are values of `DepthEnsemble.members_.kind`.
CORRELATION_ESTIMATORS: dict[str, Callable[[Array, float, int], Array]] = {
    "diagonal": estimate_diagonal,
    "shrunk": estimate_shrunk,
    "sparse": estimate_sparse,
    "factors": estimate_factor_model,
}
