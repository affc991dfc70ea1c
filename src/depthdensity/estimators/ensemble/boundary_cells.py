"""Confine a column to its limits, by assigning the latent variable's tail to a boundary cell."""

from collections.abc import Callable
from dataclasses import replace
from math import ceil, log

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from depthdensity.core.validation import Array
from depthdensity.estimators.ensemble.column_fit import LatentMarginal, make_increasing
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.preprocessing.column_transform import (
    MIN_CELL_FRACTION,
    BoundaryCell,
    ColumnTransform,
    PiecewiseLinear,
)

# The knots of the sampling map within a cell, as fractions of its length from the bound.
CELL_FRACTIONS = np.union1d(np.geomspace(MIN_CELL_FRACTION, 1, 25), np.linspace(0.05, 1, 20))


def add_boundary_cell(
    transform: ColumnTransform,
    side: int,
    values: Array,
    get_marginal: Callable[[], LatentMarginal] | None,
    get_unexplained_fraction: Callable[[], float],
) -> ColumnTransform:
    """Return `transform`, confined by one limit of its support.

    A limit that was not declared confines the draws. It changes the density only of a skewed column
    with much of its mass beyond the limit.

    Parameters
    ----------
    transform : ColumnTransform
    side : int
        0 for the lower limit, and 1 for the upper one. It must be finite.
    values : ndarray of shape (n_observed,)
        The column's dequantized values.
    get_marginal : callable or None
        Returns the distribution of the latent variable. None leaves the density unchanged.
    get_unexplained_fraction : callable
        Returns 1 minus the squared multiple correlation of the column with the others.

    Returns
    -------
    ColumnTransform
    """
    support = transform.support
    sign = 1 - 2 * side
    bound = support.limits[side] - sign * support.step / 2
    is_declared = np.isfinite(support.bounds[side])
    log_outside_factor = -np.inf if is_declared else log(TUNING.outside_density_factor)
    distances = np.sort(np.abs(values - bound))
    point_mass_distance = (sign * (support.with_heaps.cells - bound)).min(initial=np.inf)
    if support.is_discrete and (sign * (support.cells - bound)).min() <= distances[0]:
        return transform  # The segment beyond the last point mass already has almost no mass.
    if support.has_probabilities:
        cell = BoundaryCell(bound, bound + sign * support.step, 1, log_outside_factor)
        return replace(transform, boundary_cells=(*transform.boundary_cells, cell))

    distances = distances[(distances > 0) & (distances < point_mass_distance)]
    if not distances.size:
        return transform
    if get_marginal and (is_declared or _is_right_skewed(values)):
        marginal = get_marginal()
        outside_mass = ndtr(sign * marginal.compute_scores(transform.density_map.forward(bound)))
        if is_declared or outside_mass > TUNING.outside_mass_threshold:
            max_count = TUNING.boundary_count_factor * len(values) ** (2 / 3)
            count = max(round(max_count * get_unexplained_fraction()), TUNING.min_boundary_rows)
            exponent = _fit_exponent(distances, round(max_count))
            if exponent > 1:  # The density vanishes at the bound, and the fit needs little repair.
                count = int(2 * len(values) * outside_mass)
            end = bound + sign * distances[min(count, len(distances) // 3)]
            cell = BoundaryCell(bound, end, exponent, log_outside_factor)
            return _apply_cell(transform, cell, marginal)

    # A logarithm, which joins the map smoothly halfway to the data.
    end = bound + sign * distances[0] / 2
    middle_image, end_image = transform.sampling_map.forward(np.array([(bound + end) / 2, end]))
    images = end_image + 2 * (end_image - middle_image) * np.log(CELL_FRACTIONS)
    return replace(
        transform, sampling_map=_replace_tail(transform.sampling_map, bound, end, images)
    )


def _is_right_skewed(values: Array) -> bool:
    lower, median, upper = np.quantile(values[:: ceil(len(values) / 10_000)], [0.1, 0.5, 0.9])
    # The threshold exceeds the ratio that a symmetric column has by chance.
    return bool(upper - median > (median - lower) * np.exp(0.15 + 2.5 / np.sqrt(len(values))))


def _fit_exponent(distances: Array, count: int) -> float:
    """Fit a power law to the smallest `count` of the sorted distances from a bound.

    Return 1, a flat density, unless those rows reject it. They also do so if they prefer a power
    law that the nearest third of the rows clearly follows.
    """

    def fit_rows(row_count: int) -> tuple[float, Callable[[float], float]]:
        log_total = np.log(distances[row_count] / distances[:row_count]).sum() + 1e-9
        return row_count / log_total, lambda power: row_count * log(power) - (power - 1) * log_total

    wide_count = len(distances) // 3
    if wide_count < 2:
        return 1.0
    exponent, compute_gain = fit_rows(min(count, wide_count))
    wide_exponent, compute_wide_gain = fit_rows(wide_count)
    has_wide_evidence = compute_wide_gain(wide_exponent) > TUNING.min_exponent_gain
    if compute_gain(exponent) > TUNING.min_exponent_gain:
        return exponent
    return exponent if has_wide_evidence and compute_gain(wide_exponent) > 0 else 1.0


def _apply_cell(
    transform: ColumnTransform, cell: BoundaryCell, marginal: LatentMarginal
) -> ColumnTransform:
    """Add `cell` to the density, and give the draws its shape."""
    sign = np.sign(cell.end - cell.bound)

    def compute_log_masses(mapping: PiecewiseLinear, fractions: list[float]) -> Array:
        latent = mapping.forward(cell.bound + (cell.end - cell.bound) * np.array(fractions))
        return log_ndtr(sign * marginal.compute_scores(latent))

    if cell.exponent > 1:  # The density must not fall at the end of the cell.
        log_masses = compute_log_masses(transform.density_map, [0.99, 1])
        cell = cell._replace(exponent=max(cell.exponent, np.diff(log_masses)[0] / -log(0.99)))
    log_masses = compute_log_masses(transform.sampling_map, [1])
    log_masses = np.maximum(log_masses + cell.exponent * np.log(CELL_FRACTIONS), -100)
    images = marginal.compute_quantiles(sign * ndtri_exp(log_masses))
    sampling_map = _replace_tail(transform.sampling_map, cell.bound, cell.end, images)
    cells = (*transform.boundary_cells, cell)
    return replace(transform, sampling_map=sampling_map, boundary_cells=cells)


def _replace_tail(
    mapping: PiecewiseLinear, bound: float, end: float, images: Array
) -> PiecewiseLinear:
    """Return `mapping`, with `images` at the `CELL_FRACTIONS` from `bound` to `end`."""
    sign = 1 if end > bound else -1
    knots = bound + (end - bound) * CELL_FRACTIONS
    inner_knots = mapping.knots[::sign][sign * (mapping.knots[::sign] - end) > 0]
    # Two further knots fix the slopes of the extrapolation: the old one, and almost infinite.
    last_knot = np.append(end, inner_knots)[-1] + sign * np.ptp(mapping.knots)
    inner_knots = np.append(inner_knots, last_knot)
    knots = np.concatenate([[bound], knots, inner_knots])[::sign]
    images = np.concatenate([[images[0] - sign * 1e12], images, mapping.forward(inner_knots)])[
        ::sign
    ]
    is_distinct = np.diff(knots, prepend=-np.inf) > 0
    return PiecewiseLinear(knots[is_distinct], make_increasing(images[is_distinct]))
