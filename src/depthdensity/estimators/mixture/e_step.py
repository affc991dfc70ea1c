"""The compiled E-step of a t mixture, on one tile of samples at a time.

`columns` is the transposed data matrix, shape (dim, n_samples), and results have one row per
component. A tile holds `TILE_SIZE` samples. The loops work on blocks of 2 x 2 vectors, whose sums
fit in the 16 registers of AVX2; BLAS is several times slower on such thin matrices. A tile is
therefore zero-padded to an even number of features, and to a multiple of `BLOCK_SIZE` samples.

Indices: `k` is a component, `i` and `j` are features, and `t` is a sample.
"""

from math import lgamma, log, pi

import numpy as np

from depthdensity.core.jit import jit
from depthdensity.core.simd import (
    LANE_COUNT,
    broadcast,
    load,
    load_broadcast,
    maximum,
    store,
    sum_lanes,
)
from depthdensity.core.validation import Array
from depthdensity.core.vector_math import approximate_exp, approximate_log
from depthdensity.estimators.mixture.scatter_matrices import invert_cholesky

BLOCK_SIZE = 2 * LANE_COUNT
TILE_SIZE = 15 * BLOCK_SIZE  # With a power of 2, the rows of a tile would share cache sets.


@jit()
def compute_t_log_normalizer(df: float, dim: int) -> float:
    """Return the log density of a standard multivariate t at its center."""
    return lgamma((df + dim) / 2) - lgamma(df / 2) - dim / 2 * log(df * pi)


@jit()
def allocate_tile(row_count: int | np.intp) -> Array:
    """Return zeros of shape (row_count, TILE_SIZE), in which no vector spans two cache lines."""
    buffer = np.zeros(row_count * TILE_SIZE + LANE_COUNT)
    start = -np.intp(buffer.ctypes.data // buffer.itemsize) % LANE_COUNT
    return buffer[start : start + row_count * TILE_SIZE].reshape(row_count, TILE_SIZE)


@jit()
def copy_columns(source: Array, source_start: int, count: int, target: Array, start: int) -> None:
    """Copy `count` columns of `source` from `source_start`, to those of `target` from `start`."""
    vector_end = count - count % LANE_COUNT
    for i in range(len(source)):
        for t in range(0, vector_end, LANE_COUNT):
            store(target, (i, start + t), load(source, (i, source_start + t)))
        for t in range(vector_end, count):
            target[i, start + t] = source[i, source_start + t]


@jit()
def fill_tile(source: Array, start: int, tile: Array) -> int:
    """Copy the samples from `start` into `tile`, pad them with zeros, and return their number."""
    size = min(TILE_SIZE, source.shape[1] - start)
    copy_columns(source, start, size, tile, 0)
    for i in range(len(source)):
        for t in range(size, size + -size % BLOCK_SIZE):
            tile[i, t] = 0.0
    return size


@jit()
def fill_whitenings(centers: Array, scatters: Array, diagonal: bool, out: Array) -> Array:
    """Store each component's whitening in `out`, and return half of each log determinant.

    `out` has shape (n_components, padded_dim + 1, padded_dim), and is zero when first passed. The
    lower triangle gets the inverse Cholesky factor, and the last row the whitened origin.
    """
    n_components, dim = centers.shape
    log_volumes = np.empty(n_components)
    for k in range(n_components):
        log_volumes[k] = invert_cholesky(scatters[k], diagonal, out[k])
        for i in range(dim):
            offset = 0.0
            for j in range(i + 1):
                offset -= out[k, i, j] * centers[k, j]
            out[k, -1, i] = offset
    return log_volumes


@jit()
def fill_squared_radii(
    tile: Array, size: int, whitenings: Array, diagonal: bool, out: Array
) -> None:
    """Store in `out` the squared Mahalanobis distances of a tile's first `size` samples."""
    for k in range(len(whitenings)):
        for t in range(0, size, BLOCK_SIZE):
            total0 = broadcast(0.0)
            total1 = broadcast(0.0)
            for i in range(0, len(tile), 2):
                # The letter is the whitened feature, and the digit is the vector of samples.
                a0 = load_broadcast(whitenings, (k, len(tile), i))
                a1 = load_broadcast(whitenings, (k, len(tile), i))
                b0 = load_broadcast(whitenings, (k, len(tile), i + 1))
                b1 = load_broadcast(whitenings, (k, len(tile), i + 1))
                for j in range(i if diagonal else 0, i + 1):
                    x0 = load(tile, (j, t))
                    x1 = load(tile, (j, t + LANE_COUNT))
                    a = load_broadcast(whitenings, (k, i, j))
                    b = load_broadcast(whitenings, (k, i + 1, j))
                    a0 += a * x0
                    a1 += a * x1
                    b0 += b * x0
                    b1 += b * x1
                b = load_broadcast(whitenings, (k, i + 1, i + 1))
                b0 += b * load(tile, (i + 1, t))
                b1 += b * load(tile, (i + 1, t + LANE_COUNT))
                total0 = total0 + a0 * a0 + b0 * b0
                total1 = total1 + a1 * a1 + b1 * b1
            store(out, (k, t), total0)
            store(out, (k, t + LANE_COUNT), total1)


@jit()
def fill_responsibilities(
    squared_radii: Array,
    size: int,
    log_coefficients: Array,
    rate: float,
    power: float,
    log_density: Array,
    out: Array,
) -> None:
    """Store each term's fraction of the total density in `out`, by the log-sum-exp method.

    A component's term is exp(log_coefficient) * (1 + rate * squared_radius)**-power. `log_density`,
    shape (1, TILE_SIZE), holds the background's term on entry, and the total on return.
    """
    n_components = len(squared_radii)
    for t in range(0, size, LANE_COUNT):
        log_background = load(log_density, (0, t))
        largest = log_background
        for k in range(n_components):
            log_base = approximate_log(1 + rate * load(squared_radii, (k, t)))
            log_term = log_coefficients[k] - power * log_base
            store(out, (k, t), log_term)
            largest = maximum(largest, log_term)
        total = approximate_exp(log_background - largest)
        for k in range(n_components):
            term = approximate_exp(load(out, (k, t)) - largest)
            store(out, (k, t), term)
            total += term
        store(log_density, (0, t), largest + approximate_log(total))
        normalizer = 1 / total
        for k in range(n_components):
            store(out, (k, t), load(out, (k, t)) * normalizer)


@jit()
def add_sufficient_statistics(
    tile: Array,
    size: int,
    case_weights: Array,
    centers: Array,
    diagonal: bool,
    statistics: Array,
    case_weight_sums: Array,
) -> None:
    """Add a tile's weighted sums to `statistics`, shape (n_components, padded_dim + 1, padded_dim).

    The lower triangle gets the cross products of the residuals from `centers`, and the last row
    their sums. Only one factor is centered in the loop, and the sums then center the other.
    """
    n_components, dim = centers.shape
    weighted = allocate_tile(np.intp(2))
    for k in range(n_components):
        total = broadcast(0.0)
        for t in range(0, size, LANE_COUNT):
            total += load(case_weights, (k, t))
        case_weight_sums[k] += sum_lanes(total)
        for i in range(0, dim, 2):
            center_a = centers[k, i]
            center_b = centers[k, min(i + 1, dim - 1)]
            a0 = broadcast(0.0)
            b0 = broadcast(0.0)
            for t in range(0, size, LANE_COUNT):
                weights = load(case_weights, (k, t))
                a = weights * (load(tile, (i, t)) - center_a)
                b = weights * (load(tile, (i + 1, t)) - center_b)
                store(weighted, (0, t), a)
                store(weighted, (1, t), b)
                a0 += a
                b0 += b
            sum_a = sum_lanes(a0)
            sum_b = sum_lanes(b0)
            statistics[k, -1, i] += sum_a
            statistics[k, -1, i + 1] += sum_b
            for j in range(i if diagonal else 0, i + 1, 2):
                # The letter is the block's row, and the digit is its column.
                a0 = broadcast(0.0)
                a1 = broadcast(0.0)
                b0 = broadcast(0.0)
                b1 = broadcast(0.0)
                for t in range(0, size, LANE_COUNT):
                    a = load(weighted, (0, t))
                    b = load(weighted, (1, t))
                    x0 = load(tile, (j, t))
                    x1 = load(tile, (j + 1, t))
                    a0 += a * x0
                    a1 += a * x1
                    b0 += b * x0
                    b1 += b * x1
                center0 = centers[k, j]
                center1 = centers[k, min(j + 1, dim - 1)]
                statistics[k, i, j] += sum_lanes(a0) - sum_a * center0
                statistics[k, i, j + 1] += sum_lanes(a1) - sum_a * center1
                statistics[k, i + 1, j] += sum_lanes(b0) - sum_b * center0
                statistics[k, i + 1, j + 1] += sum_lanes(b1) - sum_b * center1


@jit()
def compute_squared_radii(columns: Array, centers: Array, scatters: Array) -> tuple[Array, Array]:
    """Compute each sample's squared Mahalanobis distance from each component.

    Parameters
    ----------
    columns : ndarray of shape (dim, n_samples)
    centers : ndarray of shape (n_components, dim)
    scatters : ndarray of shape (n_components, dim, dim)

    Returns
    -------
    squared_radii : ndarray of shape (n_components, n_samples)
    log_volumes : ndarray of shape (n_components,)
        Half the log determinant of each scatter matrix.
    """
    dim, n_samples = columns.shape
    n_components = len(centers)
    padded_dim = dim + dim % 2
    diagonal = dim == 1
    whitenings = np.zeros((n_components, padded_dim + 1, padded_dim))
    log_volumes = fill_whitenings(centers, scatters, diagonal, whitenings)
    tile = allocate_tile(padded_dim)
    tile_squared_radii = allocate_tile(n_components)
    squared_radii = np.empty((n_components, n_samples))
    for start in range(0, n_samples, TILE_SIZE):
        size = fill_tile(columns, start, tile)
        fill_squared_radii(tile, size, whitenings, diagonal, tile_squared_radii)
        copy_columns(tile_squared_radii, 0, size, squared_radii, start)
    return squared_radii, log_volumes


@jit()
def evaluate_mixture(
    squared_radii: Array,
    log_coefficients: Array,
    log_background: Array,
    dim: int,
    df: float,
    scatter_factor: float,
) -> tuple[Array, Array]:
    """Evaluate a t mixture plus a background density, from the squared Mahalanobis radii.

    Parameters
    ----------
    squared_radii : ndarray of shape (n_components, n_samples)
    log_coefficients : ndarray of shape (n_components,)
        Each component's log weight minus half the log determinant of its scatter.
    log_background : ndarray of shape (n_samples,)
        The log of the weighted background density.
    dim : int
        The number of features.
    df : float
        The degrees of freedom.
    scatter_factor : float
        Multiplies every scatter matrix.

    Returns
    -------
    log_density : ndarray of shape (n_samples,)
    responsibilities : ndarray of shape (n_components, n_samples)
    """
    n_components, n_samples = squared_radii.shape
    log_density = np.empty((1, n_samples))
    for t in range(n_samples):
        log_density[0, t] = log_background[t]
    log_normalizer = compute_t_log_normalizer(df, dim) - dim / 2 * log(scatter_factor)
    log_coefficients = log_coefficients.copy()
    for k in range(n_components):
        log_coefficients[k] += log_normalizer
    rate = 1 / (df * scatter_factor)
    power = (df + dim) / 2
    responsibilities = np.empty((n_components, n_samples))
    tile = allocate_tile(n_components)
    tile_log_density = np.empty((1, TILE_SIZE))
    for start in range(0, n_samples, TILE_SIZE):
        size = fill_tile(squared_radii, start, tile)
        fill_tile(log_density, start, tile_log_density)
        fill_responsibilities(tile, size, log_coefficients, rate, power, tile_log_density, tile)
        copy_columns(tile, 0, size, responsibilities, start)
        copy_columns(tile_log_density, 0, size, log_density, start)
    return log_density[0], responsibilities
