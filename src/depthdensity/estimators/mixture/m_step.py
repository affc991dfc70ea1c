"""The compiled M-step for the centers and scatter matrices of a t mixture.

Indices: `k` is a component, and `i` and `j` are features.
"""

from typing import NamedTuple

import numpy as np

from depthdensity.core.jit import jit
from depthdensity.core.validation import Array
from depthdensity.estimators.mixture.scatter_matrices import (
    FASTMATH_FLAGS,
    MIN_RELATIVE_VARIANCE,
    compute_sparsity_penalty,
    fit_sparse_scatter,
    invert_cholesky,
)

# A prior sample size that shrinks an estimate all the way to its target.
INFINITE_PRIOR_SIZE = 1e100


class CovarianceStructure(NamedTuple):
    """The constraints and shrinkage of the components' scatter matrices.

    Each amount of shrinkage is a prior sample size, in rows.

    Attributes
    ----------
    pooled_prior_size : float
        Shrinks each component's scatter towards the pooled scatter.
    diagonal : bool
        Whether all correlations are 0.
    proportional : bool
        Whether the pooled scatter is multiplied by a scale factor for each component.
    variance_prior_size : float
        The pooled scatter is also rescaled to each component's variances, which this shrinks
        towards the pooled variances times the scale factor.
    sparse_prior_size : float
        Shrinks the pooled scatter towards its sparse estimate, before the steps above.
    temperature : float
        Responsibilities are proportional to the weighted densities to the power 1 / temperature.
    """

    pooled_prior_size: float = 1.0
    diagonal: bool = False
    proportional: bool = False
    variance_prior_size: float = INFINITE_PRIOR_SIZE
    sparse_prior_size: float = 0.0
    temperature: float = 1.0

    @property
    def is_shared(self) -> bool:
        """Whether all components have the pooled scatter, up to a scale factor."""
        return self.pooled_prior_size == INFINITE_PRIOR_SIZE

    def count_parameters(self, n_components: int, dim: int) -> int:
        """Return the number of parameters that an information criterion penalizes."""
        per_scatter = dim if self.diagonal else dim * (dim + 1) // 2
        scatter_count = 1 if self.is_shared else n_components
        scale_factor_count = n_components - 1 if self.proportional else 0
        return n_components * (dim + 1) + per_scatter * scatter_count + scale_factor_count

    def get_min_component_size(self, dim: int) -> int:
        """Return the fewest rows that form a cluster and, unless it is shared, fit its scatter."""
        if self.is_shared:
            return 4
        return 4 + (3 if self.diagonal else dim + 1)


@jit(fastmath=FASTMATH_FLAGS)
def _fill_precision(scatter: Array, diagonal: bool, out: Array) -> None:
    """Store the inverse's lower triangle in `out`, with doubled off-diagonal entries."""
    invert_cholesky(scatter, diagonal, out)
    # Row m of the factor adds only to rows up to m, so the product can overwrite it.
    for m in range(len(scatter)):
        for i in range(m):
            coefficient = out[m, i]
            for j in range(i):
                out[i, j] += 2 * coefficient * out[m, j]
            out[i, i] += coefficient * coefficient
        for j in range(m):
            out[m, j] *= 2 * out[m, m]
        out[m, m] *= out[m, m]


@jit(fastmath=FASTMATH_FLAGS)
def run_m_step(
    statistics: Array,
    case_weight_sums: Array,
    n_samples: int,
    structure: CovarianceStructure,
    centers: Array,
    scatters: Array,
) -> None:
    """Update `centers` and `scatters` from sufficient statistics about the current centers.

    The lower triangle of `statistics[k]` has the residuals' weighted cross products, and its last
    row their weighted sums.
    """
    n_components, dim = centers.shape
    diagonal = structure.diagonal
    scale_factors = np.empty(n_components)
    total_weight = 0.0

    # Update the centers, and recenter the cross products on them.
    for k in range(n_components):
        total_weight += case_weight_sums[k]
        residual_sums = statistics[k, -1]
        scale_factors[k] = 1.0
        for i in range(dim):
            shift = residual_sums[i] / case_weight_sums[k]
            products = statistics[k, i]
            centers[k, i] += shift
            min_product = MIN_RELATIVE_VARIANCE * abs(products[i]) + 1e-30 * case_weight_sums[k]
            for j in range(i + 1):
                products[j] = 0.0 if diagonal and j < i else products[j] - shift * residual_sums[j]
            products[i] = max(products[i], 0.0) + min_product

    # Pool the scatters. A second pass divides each by its scale factor relative to the first pass.
    precision = np.empty((dim, dim))
    pooled = np.empty((dim, dim))
    for pass_index in range(2 if structure.proportional and n_components > 1 else 1):
        if pass_index:
            _fill_precision(pooled, diagonal, precision)
            for k in range(n_components):
                trace = 0.0
                for i in range(dim):
                    for j in range(i + 1):
                        trace += precision[i, j] * statistics[k, i, j]
                scale_factors[k] = (max(trace, 0.0) / dim + 1) / (case_weight_sums[k] + 1)
        for i in range(dim):
            for j in range(i + 1):
                total = 0.0
                for k in range(n_components):
                    total += statistics[k, i, j] / scale_factors[k]
                entry = total / total_weight
                pooled[i, j] = entry
                pooled[j, i] = entry
        if structure.sparse_prior_size > 0:
            residual_df = max(n_samples - n_components, 1.0)
            penalty = compute_sparsity_penalty(n_samples, dim)
            sparse = fit_sparse_scatter(pooled, dim, residual_df, penalty)
            shrinkage = 1 / (1 + n_samples / structure.sparse_prior_size)
            for i in range(dim):
                for j in range(dim):
                    pooled[i, j] += shrinkage * (sparse[i, j] - pooled[i, j])

    # Shrink each scatter towards the rescaled pooled scatter.
    scales = np.empty(dim)
    prior_size = structure.variance_prior_size
    for k in range(n_components):
        normalizer = 1 / (case_weight_sums[k] + structure.pooled_prior_size)
        pooled_fraction = structure.pooled_prior_size * normalizer
        for i in range(dim):
            ratio_sum = statistics[k, i, i] / pooled[i, i] + prior_size * scale_factors[k]
            variance_ratio = ratio_sum / (case_weight_sums[k] + prior_size)
            scales[i] = np.sqrt(variance_ratio * pooled_fraction)
            for j in range(i + 1):
                entry = normalizer * statistics[k, i, j] + pooled[i, j] * scales[i] * scales[j]
                scatters[k, i, j] = entry
                scatters[k, j, i] = entry
