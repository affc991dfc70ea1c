"""The compiled EM iterations for a mixture of multivariate t components.

Indices: `k` is a component, and `t` is a sample.
"""

from math import log
from typing import Any

import numpy as np

from depthdensity.core.jit import jit
from depthdensity.core.simd import LANE_COUNT, broadcast, load, store, sum_lanes
from depthdensity.core.validation import Array
from depthdensity.core.vector_math import approximate_log
from depthdensity.estimators.mixture.e_step import (
    TILE_SIZE,
    add_sufficient_statistics,
    allocate_tile,
    compute_t_log_normalizer,
    copy_columns,
    fill_responsibilities,
    fill_squared_radii,
    fill_tile,
    fill_whitenings,
)
from depthdensity.estimators.mixture.m_step import CovarianceStructure, run_m_step

MIN_TOTAL_WEIGHT = 1e-100
# A (sample, component) pair with less responsibility is left out of the selection of df.
MIN_DF_RESPONSIBILITY = 1e-4

# The statuses that `run_em_iterations` returns.
CONVERGED = 1
ITERATION_LIMIT = 0
COLLAPSED = -1


@jit()
def _append_pairs(
    squared_radii: Array,
    responsibilities: Array,
    sample_weight: Array,
    size: int,
    pairs: Array,
    count: int,
) -> int:
    """Append a tile's radii and weights to the `count` columns of `pairs`; return the new count."""
    for k in range(len(squared_radii)):
        for t in range(size):
            pairs[0, count] = squared_radii[k, t]
            pairs[1, count] = responsibilities[k, t] * sample_weight[0, t]
            count += responsibilities[k, t] > MIN_DF_RESPONSIBILITY
    for t in range(count, count + LANE_COUNT):
        pairs[0, t] = 0.0
        pairs[1, t] = 0.0
    return count


@jit()
def _select_df(pairs: Array, count: int, dim: int, df_grid: Array, df: float) -> float:
    """Maximize the expected log-likelihood over `df_grid`, by hill climbing from `df`."""
    initial_index = 0
    while initial_index < len(df_grid) - 1 and df_grid[initial_index] < df:
        initial_index += 1
    index = initial_index
    best_index = initial_index
    best_log_likelihood = -1e300
    direction = 1
    while True:
        log_likelihood = -1e300
        if 0 <= index < len(df_grid):
            rate = 1 / df_grid[index]
            power = (df_grid[index] + dim) / 2
            log_normalizer = compute_t_log_normalizer(df_grid[index], dim)
            total = broadcast(0.0)
            for t in range(0, count, LANE_COUNT):
                log_base = approximate_log(1 + rate * load(pairs, (0, t)))
                total += load(pairs, (1, t)) * (log_normalizer - power * log_base)
            log_likelihood = sum_lanes(total)
        if log_likelihood > best_log_likelihood:
            best_index = index
            best_log_likelihood = log_likelihood
        elif direction == 1 and best_index == initial_index:
            index = initial_index
            direction = -1
        else:
            return df_grid[best_index]
        index += direction


@jit()
def run_em_iterations(
    data: tuple[Array, Array, Array],
    case_weights: Array,
    component_sizes: Array,
    centers: Array,
    structure: CovarianceStructure,
    df: float,
    df_grid: Array,
    max_iterations: int,
    tolerance: float,
    min_component_size: float,
    e_step: Array,
) -> tuple[Array, Array, float, float, int]:
    """Run EM for a t mixture with a fixed background density, starting with an M-step.

    Parameters
    ----------
    data : tuple of ndarray
        The columns, shape (dim, n_samples), and the sample weights and the background's log
        density over the temperature, each of shape (1, n_samples).
    case_weights : ndarray of shape (n_components, n_samples)
        Each sample's initial weight in each component's center and scatter.
    component_sizes : ndarray of shape (n_components,)
        The initial sums of responsibility * sample weight.
    centers : ndarray of shape (n_components, dim)
        The means under `case_weights`. It and `component_sizes` are updated in place.
    structure : CovarianceStructure
        The constraints on the scatter matrices.
    df : float
        The initial degrees of freedom.
    df_grid : ndarray of shape (n_values,)
        The increasing values from which `df` is selected. If it is empty, `df` is fixed.
    max_iterations : int
        The iteration limit.
    tolerance : float
        EM has converged when the total log-likelihood changes by less than this.
    min_component_size : float
        EM stops with the status `COLLAPSED` when a component's size falls below this.
    e_step : ndarray of shape (2, n_components, n_samples)
        Receives the squared Mahalanobis radii and the responsibilities of the last E-step.

    Returns
    -------
    weights : ndarray of shape (n_components,)
    scatters : ndarray of shape (n_components, dim, dim)
    df : float
    log_likelihood : float
    status : int
        `CONVERGED`, `ITERATION_LIMIT` or `COLLAPSED`.
    """
    columns, sample_weight, log_background = data
    dim, n_samples = columns.shape
    n_components = len(case_weights)
    diagonal = structure.diagonal
    padded_dim = dim + dim % 2
    temperature = structure.temperature
    scatters = np.empty((n_components, dim, dim))
    statistics = np.zeros((n_components, padded_dim + 1, padded_dim))
    whitenings = np.zeros((n_components, padded_dim + 1, padded_dim))
    tile = allocate_tile(padded_dim)
    tile_sample_weight = np.empty((1, TILE_SIZE))
    log_density = np.empty((1, TILE_SIZE))
    squared_radii = allocate_tile(n_components)
    tile_weights = allocate_tile(n_components)  # Responsibilities, then case weights.
    pairs = np.empty((2, n_components * n_samples + LANE_COUNT))
    pair_count: Any = np.intp(0)  # A literal 0 would compile the callees a second time.
    case_weight_sums = np.empty(n_components)
    weights = np.empty(n_components)

    for k in range(n_components):
        case_weight_sums[k] = MIN_TOTAL_WEIGHT
    for start in range(0, n_samples, TILE_SIZE):
        size = fill_tile(columns, start, tile)
        fill_tile(case_weights, start, tile_weights)
        add_sufficient_statistics(
            tile, size, tile_weights, centers, diagonal, statistics, case_weight_sums
        )

    log_likelihood = -1e300
    status = ITERATION_LIMIT
    for iteration in range(max_iterations):
        run_m_step(statistics, case_weight_sums, n_samples, structure, centers, scatters)
        total_size = 0.0
        for k in range(n_components):
            total_size += component_sizes[k] + MIN_TOTAL_WEIGHT
        for k in range(n_components):
            weights[k] = (component_sizes[k] + MIN_TOTAL_WEIGHT) / total_size
            component_sizes[k] = 0.0
            case_weight_sums[k] = MIN_TOTAL_WEIGHT
        if pair_count:
            df = _select_df(pairs, pair_count, dim, df_grid, df)
            pair_count = 0

        # The E-step, which also accumulates the statistics of the next M-step. The array of log
        # volumes is overwritten with the log coefficients.
        log_coefficients = fill_whitenings(centers, scatters, diagonal, whitenings)
        log_normalizer = compute_t_log_normalizer(df, dim)
        for k in range(n_components):
            log_coefficient = log(weights[k]) - log_coefficients[k] + log_normalizer
            log_coefficients[k] = log_coefficient / temperature
        statistics = np.zeros((n_components, padded_dim + 1, padded_dim))
        power = (df + dim) / 2 / temperature
        # Only the last iteration writes `e_step`, so one more follows a change of status.
        is_last = iteration == max_iterations - 1 or status != ITERATION_LIMIT
        previous_log_likelihood = log_likelihood
        log_likelihood = 0.0
        for start in range(0, n_samples, TILE_SIZE):
            size = fill_tile(columns, start, tile)
            fill_tile(sample_weight, start, tile_sample_weight)
            fill_tile(log_background, start, log_density)
            fill_squared_radii(tile, size, whitenings, diagonal, squared_radii)
            fill_responsibilities(
                squared_radii, size, log_coefficients, 1 / df, power, log_density, tile_weights
            )
            total = broadcast(0.0)
            for t in range(0, size, LANE_COUNT):
                total += load(tile_sample_weight, (0, t)) * load(log_density, (0, t))
            log_likelihood += sum_lanes(total)
            if is_last:
                copy_columns(squared_radii, 0, size, e_step[0], start)
                copy_columns(tile_weights, 0, size, e_step[1], start)
            elif iteration % 3 == 1 and len(df_grid):
                pair_count = _append_pairs(
                    squared_radii, tile_weights, tile_sample_weight, size, pairs, pair_count
                )
            for k in range(n_components):
                total = broadcast(0.0)
                for t in range(0, size, LANE_COUNT):
                    weight = load(tile_weights, (k, t)) * load(tile_sample_weight, (0, t))
                    total += weight
                    t_weight = (df + dim) / (df + load(squared_radii, (k, t)))
                    store(tile_weights, (k, t), weight * t_weight)
                component_sizes[k] += sum_lanes(total)
            if not is_last:
                add_sufficient_statistics(
                    tile, size, tile_weights, centers, diagonal, statistics, case_weight_sums
                )

        if iteration % 3 == 2 and abs(log_likelihood - previous_log_likelihood) < tolerance:
            status = status or CONVERGED
        for k in range(n_components):
            status = COLLAPSED if component_sizes[k] < min_component_size else status
        if is_last:
            break
    return weights, scatters, df, log_likelihood, status
