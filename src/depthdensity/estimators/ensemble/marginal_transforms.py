"""Monotone transforms that bring one column closer to the standard normal distribution."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

from depthdensity.core.validation import Array, Indices
from depthdensity.estimators.ensemble.stacking import fit_stacking_weights
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.preprocessing.monotone_transform import IDENTITY_TRANSFORM, MonotoneTransform
from depthdensity.smoothing.cosine_smoother import CosineSmoother

UNBOUNDED = np.array([-np.inf, np.inf])
MAX_FAMILY_SCORE = 6  # Beyond this and the margin, a probability rounds to 1.


class _ScoreTable(NamedTuple):
    """A transform at the data (`z_scores`), and at `knots` whose images are equally spaced."""

    z_scores: Array
    grid: Array
    knots: Array
    slopes: Array

    def reflect(self) -> _ScoreTable:
        """Return the table of the negated values."""
        return _ScoreTable(
            -self.z_scores[::-1], -self.grid[::-1], -self.knots[::-1], self.slopes[::-1]
        )

    def compute_log_likelihood(self) -> float:
        """Return the log-likelihood of the data, up to a constant, if their images are normal."""
        log_slopes = np.interp(self.z_scores, self.grid, np.log(self.slopes))
        return float((log_slopes - self.z_scores**2 / 2).sum())


def fit_marginal_transforms(
    column: Array,
    noise: Array | float = 0.0,
    normal_scores: bool = False,
    bounds: Array = UNBOUNDED,
) -> tuple[MonotoneTransform, MonotoneTransform]:
    """Fit a column's asinh (Johnson SU) transform and its normal-scores transform.

    Parameters
    ----------
    column : ndarray of shape (n_samples,)
        The standardized values.
    noise : ndarray of shape (n_samples,) or float
        The standard deviation of the dequantization noise near each value.
    normal_scores : bool
        Whether to fit the normal-scores transform.
    bounds : ndarray of shape (2,)
        If one is finite, the normal scores of a gamma or beta distribution compete with asinh.

    Returns
    -------
    asinh_transform : MonotoneTransform
        The identity, if the gain in log-likelihood is too small.
    score_transform : MonotoneTransform
        `asinh_transform` itself, if `normal_scores` is false or the further gain is too small.
    """
    if len(column) < TUNING.min_transform_rows:
        return IDENTITY_TRANSFORM, IDENTITY_TRANSFORM
    values = _remove_outliers(np.sort(column))
    if values[0] == values[-1]:
        return IDENTITY_TRANSFORM, IDENTITY_TRANSFORM
    asinh_parameters = _fit_asinh_parameters(values)
    table = _tabulate_asinh(values, asinh_parameters)
    is_linear = asinh_parameters is None
    bounded_table = _tabulate_bounded_family(values, *bounds) if np.isfinite(bounds).any() else None
    if (
        bounded_table
        and bounded_table.compute_log_likelihood()
        > table.compute_log_likelihood() - TUNING.min_transform_gain
    ):
        table = bounded_table
        is_linear = False
    z_scores, grid, knots, slopes = table
    asinh_transform = (
        IDENTITY_TRANSFORM if is_linear else _build_transform(knots, slopes, grid, values)
    )

    scaled_noise = noise * np.interp(column, knots, slopes)
    min_bandwidth = np.sqrt(TUNING.min_variance_per_noise * np.mean(scaled_noise**2))
    masses = _estimate_bin_masses(z_scores, grid, min_bandwidth) if normal_scores else None
    if masses is None:
        return asinh_transform, asinh_transform
    lower_tail = ndtr(grid[0]) + np.cumsum(masses) - masses / 2
    upper_tail = ndtr(-grid[-1]) + np.cumsum(masses[::-1])[::-1] - masses / 2
    tail_probability = np.minimum(lower_tail, upper_tail) / (lower_tail + upper_tail)
    scores = np.sign(lower_tail - upper_tail) * -ndtri(tail_probability)
    slopes = slopes * masses / (grid[1] - grid[0]) / _compute_normal_density(scores)
    return asinh_transform, _build_transform(knots, slopes, scores, values)


def _make_grid(sorted_z_scores: Array) -> Array:
    limits = sorted_z_scores[[0, -1]] + TUNING.transform_grid_margin * np.array([-1, 1])
    return np.linspace(limits[0], limits[1], TUNING.transform_knot_count)


def _tabulate_asinh(sorted_values: Array, parameters: tuple[float, float] | None) -> _ScoreTable:
    """Tabulate the standardized asinh((x - location) / scale) or, without parameters, x."""
    location, scale = parameters or (sorted_values[0], np.ptp(sorted_values))
    transformed = (sorted_values - location) / scale
    if parameters:
        transformed = np.arcsinh(transformed)
    sd = transformed.std()
    z_scores = (transformed - transformed.mean()) / sd
    grid = _make_grid(z_scores)
    images = transformed.mean() + sd * grid
    knots = location + scale * (np.sinh(images) if parameters else images)
    slopes = 1 / (scale * sd * (np.cosh(images) if parameters else np.ones(len(grid))))
    return _ScoreTable(z_scores, grid, knots, slopes)


def _tabulate_bounded_family(
    sorted_values: Array, lower: float, upper: float
) -> _ScoreTable | None:
    """Tabulate the normal scores under a beta distribution or, with one bound, a gamma.

    Return None if the values reach a bound, or if the table cannot resolve them.
    """
    if sorted_values[0] <= lower or sorted_values[-1] >= upper:
        return None
    if np.isinf(lower):
        table = _tabulate_bounded_family(-sorted_values[::-1], -upper, np.inf)
        return table and table.reflect()
    distances = sorted_values - lower
    parameters: tuple[float, ...]
    if np.isinf(upper):  # Thom's approximation to the maximum-likelihood shape.
        log_ratio = max(np.log(distances.mean()) - np.log(distances).mean(), 1e-12)
        shape = (1 + np.sqrt(1 + 4 * log_ratio / 3)) / (4 * log_ratio)
        family = stats.gamma
        parameters = (shape, lower, distances.mean() / shape)
    else:  # The method of moments.
        fractions = distances / (upper - lower)
        mean = fractions.mean()
        concentration = mean * (1 - mean) / fractions.var() - 1
        family = stats.beta
        parameters = (mean * concentration, (1 - mean) * concentration, lower, upper - lower)
        # The uniform distribution needs no estimate, and is preferred by BIC.
        gain = family.logpdf(fractions, *parameters[:2]).sum()
        if gain < np.log(len(fractions)):
            parameters = (1, 1, lower, upper - lower)
    z_scores = ndtri(family.cdf(sorted_values, *parameters))
    if not np.abs(z_scores).max() < MAX_FAMILY_SCORE:
        return None
    grid = _make_grid(z_scores)
    knots = family.ppf(ndtr(grid), *parameters)
    slopes = family.pdf(knots, *parameters) / _compute_normal_density(grid)
    is_resolved = (np.diff(knots) > 0).all() and np.isfinite(slopes).all() and slopes.all()
    return _ScoreTable(z_scores, grid, knots, slopes) if is_resolved else None


def _build_transform(
    knots: Array, slopes: Array, images: Array, sorted_values: Array
) -> MonotoneTransform:
    """Build a transform with `slopes` within the range of the data, and rising slopes outside it.

    Otherwise a t's tail, mapped back through a logarithm, would give extreme draws. `images` are
    the transform's values at `knots`, of which only the one at the median is used.
    """
    tail_length = TUNING.transform_tail_length
    first, middle, last = np.searchsorted(knots, sorted_values[[0, len(sorted_values) // 2, -1]])
    knots = knots[first - 1 : last + 1]
    slopes = slopes[first - 1 : last + 1]
    lower_extension, upper_extension = tail_length / slopes[[0, -1]]
    lower_slope, upper_slope = slopes[[0, -1]] * (1 + tail_length)
    knots = np.concatenate([[knots[0] - lower_extension], knots, [knots[-1] + upper_extension]])
    slopes = np.concatenate([[lower_slope], slopes, [upper_slope]])
    return MonotoneTransform.from_slopes(knots, slopes, middle - first + 2, images[middle])


def _compute_normal_density(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def _remove_outliers(sorted_values: Array) -> Array:
    n_samples = len(sorted_values)
    distances = np.abs(sorted_values - sorted_values[n_samples // 2])
    rank = n_samples - 2 - n_samples // 100
    max_distance = TUNING.outlier_distance_ratio * np.partition(distances, rank)[rank]
    return sorted_values[distances <= max_distance]


@cache
def _select_order_statistics(n_samples: int) -> tuple[Indices, Array]:
    """Return ranks that summarize a sample, denser in the tails, and the fraction for each."""
    z_scores = np.linspace(-1, 1, TUNING.order_statistic_count + 1) * -ndtri(0.4 / n_samples)
    edges = np.unique(np.round(n_samples * ndtr(z_scores)).astype(int))
    return (edges[:-1] + edges[1:] - 1) // 2, np.diff(edges) / n_samples


def _fit_asinh_parameters(sorted_values: Array) -> tuple[float, float] | None:
    """Fit Johnson's SU distribution, in which asinh((x - location) / scale) is normal.

    Return the (location, scale) of highest likelihood on a grid, or None if the gain over the
    normal distribution is too small. A location outside the data with a small scale gives a
    shifted logarithm.
    """
    n_samples = len(sorted_values)
    ranks, weights = _select_order_statistics(n_samples)
    median = sorted_values[n_samples // 2]
    data_range = sorted_values[-1] - sorted_values[0]
    x = (sorted_values[ranks] - median) / data_range
    sd = np.sqrt(weights @ x**2 - (weights @ x) ** 2)

    # Locations within the data, each with 8 scales.
    percentile_ranks = (np.array([0, 5, 15, 30, 50, 70, 85, 95, 100]) * (n_samples - 1)) // 100
    percentiles = (sorted_values[percentile_ranks] - median) / data_range
    min_scale = 0.02 * (percentiles[6] - percentiles[2]) + 1e-9
    scale_grid = min_scale * (2 * sd / min_scale) ** np.linspace(0, 1, 8)
    location_grids = [percentiles.repeat(len(scale_grid))]
    scale_grids = [np.tile(scale_grid, len(percentiles))]

    # Locations outside the data.
    for extreme, neighbor, sign in ((x[0], x[3], -1), (x[-1], x[-4], 1)):
        # At offsets below the spacing of the data, the likelihood is unbounded.
        min_offset = abs(neighbor - extreme) / 2 + 1e-9
        offsets = min_offset * (10 * sd / min_offset) ** np.linspace(0, 1, 24)
        location_grids.append(extreme + sign * offsets)
        scale_grids.append(offsets / 3)

    locations = np.concatenate(location_grids)
    scales = np.concatenate(scale_grids)
    scaled = (x - locations[:, None]) / scales[:, None]
    transformed = np.arcsinh(scaled)
    variances = (transformed - (transformed @ weights)[:, None]) ** 2 @ weights
    gains = np.log(sd / scales) - (np.log(variances) + np.log(1 + scaled**2) @ weights) / 2
    best = gains.argmax()
    if n_samples * gains[best] > TUNING.min_transform_gain:
        return median + data_range * locations[best], data_range * scales[best]
    return None


@cache
def _get_smoother() -> CosineSmoother:
    bandwidths = np.geomspace(
        TUNING.min_relative_bandwidth, TUNING.max_relative_bandwidth, TUNING.bandwidth_count
    )
    return CosineSmoother(bandwidths, TUNING.transform_knot_count)


def _estimate_bin_masses(z_scores: Array, grid: Array, min_bandwidth: float) -> Array | None:
    """Stack the normal density and kernel estimates by their leave-one-out likelihood.

    Return the mass of the bin at each point of `grid`, or None if the gain over the normal density
    is too small.
    """
    n_samples = len(z_scores)
    bin_count = len(grid)
    bin_width = grid[1] - grid[0]
    bin_indices = np.round((z_scores - grid[0]) / bin_width).astype(int)
    counts = np.bincount(bin_indices, minlength=bin_count)
    occupied = np.flatnonzero(counts)

    smoother = _get_smoother()
    bandwidths = smoother.bandwidths
    # The widest kernel is always allowed.
    min_bandwidth = min(min_bandwidth, bandwidths[-1] * (bin_count - 1) * bin_width)
    allowed = bandwidths * bin_count * bin_width >= min_bandwidth
    smoothed_counts = np.maximum(smoother.smooth_counts(counts.astype(float))[allowed], 0)
    loo_counts = np.maximum((smoothed_counts - smoother.self_weights[allowed])[:, occupied], 0)
    normal_masses = bin_width * _compute_normal_density(grid)
    loo_masses = np.vstack([normal_masses[occupied], loo_counts / (n_samples - 1)])
    loo_masses += 1e-9 / bin_count

    weights = fit_stacking_weights(loo_masses, counts[occupied].astype(float), iterations=30)
    gain = counts[occupied] @ np.log(weights @ loo_masses / loo_masses[0])
    if gain < TUNING.min_transform_gain:
        return None
    # One pseudo-observation of the normal density keeps the slope positive where there are no data.
    normal_counts = (n_samples * weights[0] + 1) * normal_masses
    return (weights[1:] @ smoothed_counts + normal_counts) / (n_samples + 1) + 1e-12
