"""EM for a normal mixture in a line or plane, jointly with the directions that span it.

A direction has the update of Gales (1999). The whitened rows are stored transposed, as `columns` of
shape (n_features, n_samples), so that every inner loop is over the rows and vectorizes. `rank` is 1
for a line and 2 for a plane.
"""

import numpy as np

from depthdensity.core.jit import jit
from depthdensity.core.validation import Array
from depthdensity.core.vector_math import approximate_exp, approximate_log

# Below this fraction of the variance of the rows, round-off dominates a sum of squares.
MIN_VARIANCE = 1e-12
SUM_FLAGS = {"reassoc", "contract", "nsz"}


@jit()
def run_em(
    columns: Array,
    weights: Array,
    directions: Array,
    mixture: tuple[Array, Array, Array],
    iteration_count: int,
    pseudo_count: float,
) -> float:
    """Update `directions` and `mixture` in place.

    Parameters
    ----------
    columns : ndarray of shape (n_features, n_samples)
        The whitened rows, transposed.
    weights : ndarray of shape (n_samples,)
        Row weights.
    directions : ndarray of shape (rank, n_features)
        Unit vectors.
    mixture : tuple of ndarray
        The mixing proportions, shape (n_components,), and the means and standard deviations, shape
        (n_components, rank).
    iteration_count : int
        The number of iterations. With 0, the parameters are only evaluated.
    pseudo_count : float
        The weight with which each variance is shrunk to the pooled variance.

    Returns
    -------
    float
        The log-likelihood of the projected rows, without the constant of the normal density.
    """
    mixture_weights, means, sds = mixture
    rank, dim = directions.shape
    projected = np.empty((rank, len(weights)))
    case_weights = np.empty((len(means), len(weights)))
    buffers = np.empty((2, len(weights)))
    counts = np.empty(len(means))
    centers = np.empty((len(means), dim))
    total_weight = weights.sum()
    for iteration in range(iteration_count + 1):
        for axis in range(rank):
            _combine_rows(directions[axis], columns, projected[axis])
        if iteration:
            _fit_moments(
                projected, directions, case_weights, counts, centers, pseudo_count, mixture
            )
        _run_e_step(projected, weights, mixture, case_weights, buffers[0], buffers[1])
        if iteration == iteration_count:
            break
        for c in range(len(means)):
            counts[c] = _sum_values(case_weights[c]) + 1e-9
            mixture_weights[c] = counts[c] / total_weight
            for k in range(dim):
                centers[c, k] = _sum_products(case_weights[c], columns[k]) / counts[c]
        _fit_moments(projected, directions, case_weights, counts, centers, pseudo_count, mixture)
        for axis in range(rank):
            scatter = _compute_within_scatter(
                columns, case_weights, counts, centers, sds[:, axis], buffers[0], buffers[1]
            )
            _update_direction(scatter, directions, axis)
    return _sum_log_densities(weights, buffers[0], buffers[1])


@jit(fastmath=SUM_FLAGS)
def _sum_values(values: Array) -> float:
    total = 0.0
    for j in range(len(values)):
        total += values[j]
    return total


@jit(fastmath=SUM_FLAGS)
def _sum_products(left: Array, right: Array) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@jit(fastmath={"contract"})
def _combine_rows(coefficients: Array, matrix: Array, out: Array) -> None:
    """Write `coefficients @ matrix`."""
    for j in range(len(out)):
        out[j] = 0.0
    for k in range(len(matrix)):
        coefficient = coefficients[k]
        for j in range(len(out)):
            out[j] += coefficient * matrix[k, j]


@jit(fastmath={"contract", "nnan", "nsz"})
def _run_e_step(
    projected: Array,
    weights: Array,
    mixture: tuple[Array, Array, Array],
    case_weights: Array,
    maxima: Array,
    totals: Array,
) -> None:
    """Write `case_weights`, the responsibilities times `weights`.

    The density of each row is then `exp(maxima) * totals`.
    """
    mixture_weights, means, sds = mixture
    for j in range(len(weights)):
        maxima[j] = -np.inf
        totals[j] = 0.0
    for c in range(len(means)):
        log_peak = np.log(mixture_weights[c] / sds[c, 0])
        if len(projected) == 2:
            log_peak -= np.log(sds[c, 1])
        first_mean = means[c, 0]
        last_mean = means[c, -1]
        first_rate = 0.5 / sds[c, 0] ** 2
        last_rate = 0.5 / sds[c, -1] ** 2 * (len(projected) - 1)
        for j in range(len(weights)):
            log_term = log_peak - first_rate * (projected[0, j] - first_mean) ** 2
            log_term -= last_rate * (projected[-1, j] - last_mean) ** 2
            case_weights[c, j] = log_term
            maxima[j] = max(maxima[j], log_term)
    for c in range(len(means)):
        for j in range(len(weights)):
            term = approximate_exp(case_weights[c, j] - maxima[j])
            case_weights[c, j] = term
            totals[j] += term
    factors = np.empty(len(weights))
    for j in range(len(weights)):
        factors[j] = weights[j] / totals[j]
    for c in range(len(means)):
        for j in range(len(weights)):
            case_weights[c, j] *= factors[j]


@jit(fastmath=SUM_FLAGS)
def _sum_log_densities(weights: Array, maxima: Array, totals: Array) -> float:
    total = 0.0
    for j in range(len(weights)):
        total += weights[j] * (maxima[j] + approximate_log(totals[j]))
    return total


@jit(fastmath=SUM_FLAGS)
def _fit_moments(
    projected: Array,
    directions: Array,
    case_weights: Array,
    counts: Array,
    centers: Array,
    pseudo_count: float,
    mixture: tuple[Array, Array, Array],
) -> None:
    """Write the means and standard deviations of the components along `directions`."""
    _, means, sds = mixture
    for axis in range(len(directions)):
        pooled_squares = 0.0
        for c in range(len(means)):
            mean = _sum_products(centers[c], directions[axis])
            squares = 0.0
            for j in range(projected.shape[1]):
                squares += case_weights[c, j] * (projected[axis, j] - mean) ** 2
            means[c, axis] = mean
            sds[c, axis] = squares
            pooled_squares += squares
        prior_squares = pseudo_count * max(pooled_squares / _sum_values(counts), MIN_VARIANCE)
        for c in range(len(means)):
            sds[c, axis] = np.sqrt((sds[c, axis] + prior_squares) / (counts[c] + pseudo_count))


@jit(fastmath={"contract"})
def _compute_within_scatter(
    columns: Array,
    case_weights: Array,
    counts: Array,
    centers: Array,
    sds: Array,
    row_precisions: Array,
    weighted_column: Array,
) -> Array:
    """Return the sum of the components' scatter matrices, each divided by its variance.

    The last two arguments are buffers of shape (n_samples,).
    """
    precisions = np.empty(len(sds))
    ridge = 0.0
    for c in range(len(sds)):
        precisions[c] = 1 / sds[c] ** 2
        ridge = max(ridge, MIN_VARIANCE * precisions[c])
    _combine_rows(precisions, case_weights, row_precisions)
    scatter = np.empty((len(columns), len(columns)))
    for k in range(len(columns)):
        for j in range(len(row_precisions)):
            weighted_column[j] = row_precisions[j] * columns[k, j]
        for m in range(k + 1):
            entry = _sum_products(weighted_column, columns[m])
            for c in range(len(sds)):
                entry -= counts[c] * precisions[c] * centers[c, k] * centers[c, m]
            scatter[k, m] = entry
            scatter[m, k] = entry
        scatter[k, k] += ridge * _sum_values(counts)
    return scatter


@jit(fastmath={"contract"})
def _update_direction(scatter: Array, directions: Array, axis: int) -> None:
    """Multiply a direction's part normal to the other by the inverse of `scatter`, and normalize.

    `scatter` is positive definite, so Gaussian elimination needs no pivoting. It is overwritten.
    """
    direction = directions[axis]
    dim = len(direction)
    if len(directions) == 2:
        cosine = _sum_products(direction, directions[1 - axis])
        for k in range(dim):
            direction[k] -= cosine * directions[1 - axis, k]
    for k in range(dim):
        for m in range(k + 1, dim):
            multiplier = scatter[m, k] / scatter[k, k]
            direction[m] -= multiplier * direction[k]
            target = scatter[m, k + 1 :]
            pivot_row = scatter[k, k + 1 :]
            for j in range(len(target)):
                target[j] -= multiplier * pivot_row[j]
    for k in range(dim - 1, -1, -1):
        direction[k] -= _sum_products(scatter[k, k + 1 :], direction[k + 1 :])
        direction[k] /= scatter[k, k]
    norm = np.sqrt(_sum_products(direction, direction))
    for k in range(dim):
        direction[k] /= norm
