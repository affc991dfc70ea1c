"""Fit the transform between a column and its latent variable.

A column's point masses divide its range into segments. The latent variable is cut at its own
quantiles, so that each point mass and each segment between them has its observed frequency.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import exprel, ndtr, ndtri
from scipy.stats import rankdata

from depthdensity.core.validation import Array, Indices
from depthdensity.densities.base import Density
from depthdensity.estimators.ensemble.marginal_transforms import fit_marginal_transforms
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.preprocessing.column_support import ColumnSupport
from depthdensity.preprocessing.column_transform import ColumnTransform, PiecewiseLinear
from depthdensity.preprocessing.monotone_transform import IDENTITY_TRANSFORM
from depthdensity.preprocessing.robust_scaling import compute_center_and_scale

MIN_IMAGE_SPACING = 1e-11  # keeps a transform invertible


class LatentMarginal:
    """The distribution function of one latent variable, tabulated.

    Parameters
    ----------
    density : Density
        The density of that variable.
    focus_points : ndarray of shape (n_points,)
        Where the table must be fine, apart from the center.
    """

    def __init__(self, density: Density, focus_points: Array) -> None:
        grid = np.sinh(np.linspace(-1, 1, TUNING.marginal_grid_size) * TUNING.marginal_grid_limit)
        grid = np.union1d(grid, focus_points[np.abs(focus_points) < grid[-1]])
        log_density = np.maximum(density._logpdf(grid[:, None]), -300)
        masses = np.diff(grid) * np.exp(log_density[:-1]) * exprel(np.diff(log_density))
        self._scores = PiecewiseLinear(grid[1:-1], make_increasing(compute_normal_scores(masses)))

    def compute_scores(self, latent: Array) -> Array:
        """Return the standard normal quantiles with the same probabilities as `latent`."""
        return self._scores.forward(latent)

    def compute_quantiles(self, scores: Array) -> Array:
        """Invert `compute_scores`."""
        return self._scores.inverse(scores)


def compute_normal_scores(masses: Array) -> Array:
    """Return the normal quantiles that separate consecutive `masses`, shape (n_masses - 1,)."""
    below = masses.cumsum()[:-1] / masses.sum()
    above = masses[::-1].cumsum()[-2::-1] / masses.sum()
    return np.where(below < above, 1, -1) * ndtri(np.minimum(below, above))


def make_increasing(images: Array) -> Array:
    """Return `images`, with any tie from round-off broken."""
    offsets = MIN_IMAGE_SPACING * np.arange(len(images))
    return np.maximum.accumulate(images - offsets) + offsets


def order_levels(rows: Array, column: int, supports: Sequence[ColumnSupport]) -> Indices:
    """Return the position of each category along the latent variable.

    The categories are sorted along the direction in which the other columns' means differ most.
    """
    is_observed = ~np.isnan(rows[:, column])
    rows = rows[is_observed]
    codes = rows[:, column].astype(int)
    features = [np.zeros(len(rows))]
    for j, (values, support) in enumerate(zip(rows.T, supports, strict=True)):
        if j != column and support.is_categorical and len(support.point_masses) > 2:
            levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            common_levels = levels[counts >= TUNING.min_feature_level_fraction * len(rows)]
            features += [values == level for level in common_levels]
        elif j != column:
            features.append(rankdata(values, nan_policy="omit"))
    centered = np.ma.masked_invalid(np.array(features, dtype=float))
    centered = (centered - centered.mean(axis=1, keepdims=True)).filled(0)
    standardized = centered / np.maximum(centered.std(axis=1, keepdims=True), 1e-9)
    counts = np.bincount(codes, minlength=len(supports[column].point_masses))
    sums = np.array([np.bincount(codes, feature, len(counts)) for feature in standardized])
    sums *= counts >= TUNING.min_ordered_level_rows
    counts = np.maximum(counts, 1)
    direction = np.linalg.svd(sums / np.sqrt(counts), full_matrices=False).U[:, 0]
    scores = np.round(direction @ sums / counts, 9)
    scores *= np.sign(scores[np.argmax(scores != 0)])
    return np.argsort(np.argsort(scores, kind="stable"))


def compute_segment_masses(support: ColumnSupport, values: Array, weights: Array) -> Array:
    """Return the weight in each segment between the limits of the point masses' cells.

    An empty segment gets a small weight, which decreases with the counts beside it: a range is
    unlikely to continue beyond a frequent value.
    """
    breaks = np.unique(support.cells)
    segments = np.searchsorted(breaks, values, "right")
    counts = np.bincount(segments, minlength=len(breaks) + 1)
    padded = np.pad(counts, 1, constant_values=len(values))
    empty_weights = TUNING.unseen_value_decay ** np.maximum(np.minimum(padded[:-2], padded[2:]), 1)
    is_possible = (np.append(breaks, np.inf) > support.limits[0]) & (
        np.append(-np.inf, breaks) < support.limits[1]
    )
    masses = np.bincount(segments, weights / weights.mean(), len(counts))
    masses += (counts == 0) * is_possible * empty_weights
    return np.maximum(masses / masses.sum(), TUNING.min_segment_mass)


def fit_initial_transform(
    support: ColumnSupport, values: Array, dequantized: Array, weights: Array
) -> ColumnTransform:
    """Fit the transform that defines the latent variable to which the ensemble is fitted.

    A continuous column is standardized, so that linear relations stay linear. A discrete one is
    mapped to its normal scores.

    Parameters
    ----------
    support : ColumnSupport
    values, dequantized, weights : ndarray of shape (n_observed,)
        The observed values, the same without ties, and their weights.

    Returns
    -------
    ColumnTransform
    """
    if not support.is_discrete:
        knots = support.center + support.scale * np.arange(2.0)
        standardization = PiecewiseLinear(knots, (knots - support.center) / support.scale)
        return ColumnTransform(support, standardization, standardization)

    # Within a segment, the mass is distributed as by a smooth fit to the other values.
    others = dequantized[support.find_point_mass_indices(values) < 0]
    has_enough_others = len(np.unique(others)) >= TUNING.min_transform_rows
    smoothed = ((others if has_enough_others else values) - support.center) / support.scale
    transform = fit_marginal_transforms(smoothed)[0] if has_enough_others else IDENTITY_TRANSFORM
    center, scale = compute_center_and_scale(transform.forward(smoothed)[0])
    scale = max(scale, 1e-9)
    grid = np.linspace(-1, 1, TUNING.segment_knot_count) * TUNING.segment_knot_limit
    grid = support.center + support.scale * transform.inverse(center + scale * grid)
    breaks = np.unique(support.cells)
    is_kept = np.ones(len(grid), bool)
    for offset in (-1e-9, 0, 1e-9):  # Neither in a cell nor, up to round-off, on its limit.
        is_kept &= support.find_point_mass_indices(grid + offset * support.scale) < 0
    knots = np.union1d(grid[is_kept], [*breaks, *breaks[[0, -1]] + [-support.scale, support.scale]])
    scores = (transform.forward((knots - support.center) / support.scale)[0] - center) / scale
    limits = np.concatenate([[-np.inf], scores, [np.inf]])
    masses = np.where(limits[:-1] > 0, -np.diff(ndtr(-limits)), np.diff(ndtr(limits))) + 1e-18
    segments = np.searchsorted(breaks, np.append(-np.inf, knots), "right")
    factors = compute_segment_masses(support, values, weights) / np.bincount(segments, masses)
    images = make_increasing(compute_normal_scores(masses * factors[segments]))
    score_map = PiecewiseLinear(knots, images, breaks)
    return ColumnTransform(support, score_map, score_map)


def calibrate_map(
    old_map: PiecewiseLinear,
    support: ColumnSupport,
    segment_masses: Array,
    marginal: LatentMarginal,
) -> PiecewiseLinear:
    """Move the latent limits of the segments, so that under `marginal` they have these masses."""
    breaks = np.unique(support.cells)
    thresholds = make_increasing(marginal.compute_quantiles(compute_normal_scores(segment_masses)))
    offsets = support.scale * np.geomspace(0.05, TUNING.segment_knot_limit, 16)
    knots = np.concatenate([breaks[0] - offsets, breaks, breaks[-1] + offsets])
    knots = np.union1d(old_map.knots, breaks) if support.is_discrete else np.sort(knots)
    old_images = old_map.forward(knots)
    old_thresholds = old_images[np.searchsorted(knots, breaks)]
    images = old_images + _interpolate_shifts(
        old_images, old_thresholds, thresholds - old_thresholds
    )
    return PiecewiseLinear(knots, make_increasing(images), breaks)


def _interpolate_shifts(points: Array, thresholds: Array, shifts: Array) -> Array:
    """Interpolate the thresholds' shifts: linearly between close ones, and otherwise towards 0.

    A shift that continued through a long segment would misalign it with the other columns.
    """
    indices = np.searchsorted(thresholds, points, "right")
    limits = np.concatenate([[-np.inf], thresholds, [np.inf]])
    neighbor_shifts = np.pad(shifts, 1)[[indices, indices + 1]]
    # A decay over twice the shift changes the slope by at most half.
    lengths = 2 * np.abs(neighbor_shifts).max(axis=0) + TUNING.min_shift_decay_length
    distances = np.abs(limits[[indices, indices + 1]] - points) / lengths
    # sinh(distance to the other threshold) / sinh(segment length), without overflow.
    factors = (
        np.exp(-distances) * np.expm1(-2 * distances[::-1]) / np.expm1(-2 * distances.sum(axis=0))
    )
    return (factors * neighbor_shifts).sum(axis=0)
