"""Highest-density regions (HDRs), calibrated to their nominal coverage of new rows.

Their levels are order statistics of held-out log densities, as in cross-conformal prediction
(Vovk, 2015).
"""

import numpy as np

from depthdensity.core.validation import Array, Mask
from depthdensity.model_selection.tuning import TUNING
from depthdensity.smoothing.binning import sort_weighted

# Log densities that differ by less than this are equal up to round-off.
SCORE_TOLERANCE = 1e-9


class HighestDensityRegions:
    """The distribution of a new row's log density, estimated from held-out rows.

    Its distribution function is k / (n + 1) at the k-th lowest held-out score. It is linear between
    scores, and decays exponentially below the lowest.

    Parameters
    ----------
    scores : ndarray of shape (n_samples,)
        The held-out log densities.
    weights : ndarray of shape (n_samples,)
        The sample weights.
    tie_breakers : ndarray of shape (n_samples,) or None, default=None
        Values that rank the rows whose score is `-inf`, and are larger closer to the data.

    Attributes
    ----------
    log_levels : ndarray of shape (n_levels,)
        The distinct finite scores, in increasing order.
    cdf : ndarray of shape (n_levels,)
        The distribution function at `log_levels`.
    outside_mass : float
        The probability of a score of `-inf`, which is outside the estimate's support.
    tail_scale : float
        The scale of the exponential lower tail.
    outside_regions : HighestDensityRegions or None
        The same calibration of `tie_breakers`, among the rows outside the support.
    """

    def __init__(self, scores: Array, weights: Array, tie_breakers: Array | None = None) -> None:
        outside = (scores == -np.inf) & (weights > 0)
        inside = ~outside & (weights > 0)
        if not inside.any():
            raise ValueError(
                "the estimate is 0 at every held-out row, so its highest-density regions are "
                "undefined"
            )
        row_count = (inside | outside).sum()
        mass_per_weight = row_count / (row_count + 1) / weights.sum()
        sorted_scores, sorted_weights = sort_weighted(scores[inside], weights[inside])
        last_of_ties = np.flatnonzero(np.diff(sorted_scores, append=np.inf))
        self.outside_mass = weights[outside].sum() * mass_per_weight
        self.log_levels = sorted_scores[last_of_ties]
        self.cdf = self.outside_mass + sorted_weights.cumsum()[last_of_ties] * mass_per_weight
        tail = self.log_levels[: int(TUNING.region_tail_fraction * len(self.log_levels)) + 2]
        # The median is robust to outliers. No smooth density has a tail scale below 1.
        self.tail_scale = max(1.0, float(np.median(tail[-1] - tail)) / np.log(2))
        self.outside_regions = None
        if tie_breakers is not None and outside.any():
            self.outside_regions = HighestDensityRegions(tie_breakers[outside], weights[outside])

    def compute_probabilities(self, scores: Array, tie_breakers: Array | None = None) -> Array:
        """Compute the probability of the smallest region that contains each point.

        Parameters
        ----------
        scores : ndarray of shape (n_points,)
            The log density at each point.
        tie_breakers : ndarray of shape (n_points,) or None, default=None
            Values that rank the points whose score is `-inf`.

        Returns
        -------
        ndarray of shape (n_points,)
            The probabilities.
        """
        order = np.argsort(scores)  # Sorted lookups stay in the CPU cache.
        cdf = np.empty(len(scores))
        cdf[order] = np.interp(scores[order], self.log_levels, self.cdf, right=1)
        tail_factors = np.exp(np.minimum(scores - self.log_levels[0], 0) / self.tail_scale)
        probabilities = 1 - self.outside_mass - (cdf - self.outside_mass) * tail_factors
        if (outside := scores == -np.inf).any():
            if self.outside_regions and tie_breakers is not None:
                fractions = self.outside_regions.compute_probabilities(tie_breakers[outside])
                probabilities[outside] += self.outside_mass * fractions
            else:
                probabilities[outside] += self.outside_mass
        return probabilities

    def compute_log_levels(self, probabilities: Array) -> Array:
        """Invert `compute_probabilities`.

        Parameters
        ----------
        probabilities : ndarray of shape (n_regions,)
            The probability of each region.

        Returns
        -------
        ndarray of shape (n_regions,)
            The log density on each boundary, or `-inf` if the region extends beyond the support.
        """
        cdf = 1 - probabilities
        tail_factors = np.clip((cdf - self.outside_mass) / (self.cdf[0] - self.outside_mass), 0, 1)
        interpolated = np.interp(cdf, self.cdf, self.log_levels)
        with np.errstate(divide="ignore"):
            return interpolated + self.tail_scale * np.log(tail_factors)


def add_point_mass_steps(
    scores: Array, weights: Array, tie_breakers: Array | None, is_point_mass: Mask
) -> tuple[Array, Array, Array | None]:
    """Make the distribution function of `HighestDensityRegions` jump at each point mass's score.

    One more row, just below that score, keeps the interpolation from spreading the jump over the
    lower scores.

    Parameters
    ----------
    scores, weights, tie_breakers : ndarray of shape (n_samples,)
        As for `HighestDensityRegions`.
    is_point_mass : ndarray of shape (n_samples,)
        Whether each row is one of a point mass, whose rows have equal scores.

    Returns
    -------
    scores, weights, tie_breakers : ndarray of shape (n_samples + n_point_masses,)
    """
    steps = np.unique(scores[is_point_mass & (scores > -np.inf)])
    if not steps.size:
        return scores, weights, tie_breakers
    return (
        np.append(scores - SCORE_TOLERANCE * is_point_mass, steps - 2 * SCORE_TOLERANCE),
        np.append(weights, np.full(len(steps), weights[weights > 0].min())),
        None if tie_breakers is None else np.pad(tie_breakers, (0, len(steps))),
    )


def compute_training_probabilities(
    scores: Array, weights: Array, tie_breakers: Array | None = None
) -> Array:
    """Compute the HDR probabilities of the held-out rows that calibrate the regions.

    The lowest score would set the start of the tail that it is measured against. If it has little
    weight, it is therefore also measured against the other rows alone.

    Parameters
    ----------
    scores, weights, tie_breakers : ndarray of shape (n_samples,)
        As for `HighestDensityRegions`.

    Returns
    -------
    ndarray of shape (n_samples,)
        The probability of the smallest region that contains each row.
    """
    regions = HighestDensityRegions(scores, weights, tie_breakers)
    probabilities = regions.compute_probabilities(scores, tie_breakers)
    lowest = probabilities == probabilities.max()
    other_weights = weights * ~lowest
    is_isolated = 0 < weights[lowest].sum() <= 2 * other_weights.max()
    if is_isolated and np.isfinite(scores[other_weights > 0]).any():
        other_regions = HighestDensityRegions(scores, other_weights, tie_breakers)
        lowest_tie_breakers = None if tie_breakers is None else tie_breakers[lowest]
        extrapolated = other_regions.compute_probabilities(scores[lowest], lowest_tie_breakers)
        probabilities[lowest] = np.maximum(probabilities[lowest], extrapolated)
    return probabilities
