"""The latent variables to which an ensemble is fitted, some of which are censored or missing."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import cos, log, pi, sqrt

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from depthdensity.core.geometry import compute_squared_norms
from depthdensity.core.jit import jit
from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.densities.base import Density
from depthdensity.densities.censored_t import CensoredFilter
from depthdensity.densities.genz import reflect_to_lower_tail
from depthdensity.densities.spherical import compute_t_log_density
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.estimators.mixture.m_step import CovarianceStructure
from depthdensity.estimators.mixture.t_mixture import MixtureData, TMixture, run_em

# Latent values are clipped to this magnitude; a fit does not distinguish larger ones.
MAX_LATENT_VALUE = 1e12
# It keeps a gross outlier in one column from spreading to the row's draws.
MAX_RESIDUAL = 100.0


@dataclass
class LatentData(MixtureData):
    """Standardized data, in which `rows` holds a draw of each value that is not exact.

    Attributes
    ----------
    noise : ndarray of shape (n_samples, dim) or None
        The standard deviation of the dequantization noise near each value; None if there is none.
    bounds : ndarray of shape (dim, 2)
        Each column's declared bounds.
    intervals : ndarray of shape (2, n_samples, dim) or None
        The lower and upper limit of each value; None if all are exact. `log_background` is
        integrated over them.
    groups : ndarray of shape (n_samples,) or None
        Rows with equal labels are held out together.
    """

    noise: Array | None
    bounds: Array
    intervals: Array | None
    groups: Indices | None

    @classmethod
    def from_intervals(
        cls,
        intervals: Array,
        sample_weight: Array,
        noise: Array,
        bounds: Array,
        groups: Indices | None,
    ) -> LatentData:
        """Draw the first completion, and add a Cauchy background with the weight of one row.

        `intervals` is clipped in place.
        """
        intervals.clip(-MAX_LATENT_VALUE, MAX_LATENT_VALUE, intervals, where=np.isfinite(intervals))
        lower, upper = intervals
        n_samples, dim = lower.shape
        is_exact = lower == upper
        rows = np.where(is_exact, lower, 0)
        variance = TUNING.background_scale**2
        if is_exact.all():
            log_background = compute_t_log_density(compute_squared_norms(rows) / variance, 1, dim)
            log_background -= dim / 2 * np.log(variance)
        else:
            is_censored = ~is_exact & (np.isfinite(lower) | np.isfinite(upper))
            uniforms = np.random.default_rng(0).random(is_censored.sum())
            rows[is_censored] = _compute_truncated_quantiles(
                lower[is_censored], upper[is_censored], uniforms
            )
            scatters = variance * np.eye(dim)[None]
            background = CensoredFilter(np.ones(1), np.zeros((1, dim)), scatters, np.ones(1))
            log_background = background.compute_log_density(lower, upper)
        # The center and scales were fitted to all rows. With many columns, that leakage would let
        # the background outscore the base estimators.
        log_background -= np.log(n_samples) + 4 * dim / n_samples
        limits = None if is_exact.all() else intervals
        return cls(
            rows,
            sample_weight,
            log_background,
            noise if noise.any() else None,
            bounds,
            limits,
            groups,
        )

    @cached_property
    def inexact_values(self) -> tuple[Indices, Array]:
        """The (column, row) index and the limits of each inexact value, of shape (2, count)."""
        assert self.intervals is not None
        columns, rows = np.nonzero((self.intervals[0] < self.intervals[1]).T)
        return np.array([columns, rows]), np.ascontiguousarray(self.intervals[:, rows, columns])

    def limit_censoring(self) -> LatentData:
        """Return `self` or, if rows have too many censored values to integrate, its completion."""
        if self.intervals is None:
            return self
        is_censored = (self.intervals[0] < self.intervals[1]) & np.isfinite(self.intervals).any(0)
        if is_censored.sum(axis=1).mean() <= TUNING.max_integrated_values:
            return self
        limits = np.array([self.rows, self.rows])
        noise = np.zeros(1) if self.noise is None else self.noise
        return self.from_intervals(limits, self.sample_weight, noise, self.bounds, self.groups)

    def estimate_integration_cost(self) -> float:
        """Return the nominal seconds in which one component is integrated over all rows."""
        if self.intervals is None:
            return 0.0
        is_observed = np.isfinite(self.intervals).any(axis=0)
        censored_count = np.count_nonzero(is_observed & (self.intervals[0] < self.intervals[1]))
        # A row with a missing value seldom shares its factorization, which costs about as much as
        # one censored value per column.
        incomplete_count = np.count_nonzero(~is_observed.all(axis=1))
        return TUNING.censored_value_cost * float(censored_count + self.dim * incomplete_count)

    def compute_log_density(self, density: Density) -> Array:
        """Return each row's log density, integrated over its intervals, shape (n_samples,)."""
        if self.intervals is None:
            return density._logpdf(self.rows)
        return density._compute_censored_log_density(*self.intervals)

    def compute_log_draw_density(self) -> Array:
        """Return the log density with which `from_intervals` drew each row's censored values."""
        if self.intervals is None:
            return np.zeros(len(self.rows))
        low, high, _ = reflect_to_lower_tail(*self.intervals)
        log_tails = log_ndtr(high)
        fractions = np.maximum(-np.expm1(log_ndtr(low) - log_tails), 1e-300)
        log_densities = -(self.rows**2 + log(2 * pi)) / 2 - log_tails - np.log(fractions)
        return log_densities.sum(axis=1, where=low < high)

    def select_rows(self, index: Indices | Mask) -> LatentData:
        """Return the subset that the integer or boolean `index` selects."""
        return replace(
            self,
            rows=self.rows[index],
            sample_weight=self.sample_weight[index],
            log_background=self.log_background[index],
            noise=None if self.noise is None else self.noise[index],
            intervals=None if self.intervals is None else self.intervals[:, index],
            groups=None if self.groups is None else self.groups[index],
        )


def _compute_truncated_quantiles(lower: Array, upper: Array, probabilities: Array) -> Array:
    """Return quantiles of the standard normal distribution, truncated to [lower, upper]."""
    low, high, signs = reflect_to_lower_tail(lower, upper)
    mass_below = ndtr(low)
    levels = mass_below + probabilities * (ndtr(high) - mass_below)
    # Where the mass underflows, the clipping gives the limit that is nearer to 0.
    return signs * np.where(levels > 0, ndtri(np.minimum(levels, 1 - 1e-16)), high).clip(low, high)


def run_stochastic_em(
    data: LatentData,
    structure: CovarianceStructure,
    responsibilities: Array,
    iterations: int,
    round_count: int,
    rng: np.random.Generator,
) -> tuple[TMixture, LatentData]:
    """Fit a t mixture by EM, drawing the values that are not exact anew from time to time.

    This is stochastic EM (Celeux and Diebolt, 1985), with one Gibbs sweep for each draw.

    Parameters
    ----------
    data : LatentData
    structure : CovarianceStructure
    responsibilities : ndarray of shape (n_components, n_samples)
        The initialization.
    iterations : int
        The total number of EM iterations.
    round_count : int
        The number of equal parts into which the draws divide them.
    rng : numpy.random.Generator

    Returns
    -------
    fit : TMixture
    data : LatentData
        The last completion. It is `data` itself if all values are exact.
    """
    if data.intervals is None:
        return run_em(data, structure, responsibilities, iterations), data
    iterations_per_round = max(iterations // round_count, 1)
    fit = run_em(data, structure, responsibilities, iterations_per_round)
    inexact_values = data.inexact_values
    for _ in range(round_count - 1):
        data = replace(data, rows=_redraw_rows(data, inexact_values, fit, rng))
        fit = run_em(data, structure, fit, iterations_per_round)
    return fit, data


def _redraw_rows(
    data: LatentData, inexact_values: tuple[Indices, Array], fit: TMixture, rng: np.random.Generator
) -> Array:
    """Draw each row's component and t scale, and then each inexact value given the row's others."""
    n_samples, dim = data.rows.shape
    precisions = np.linalg.inv(fit.scatters * (1 + TUNING.redraw_ridge * np.eye(dim)))
    mixture = (fit.centers, precisions, fit.responsibilities, fit.squared_radii + fit.df)
    row_draws = np.array([rng.random(n_samples), rng.chisquare(fit.df + dim, n_samples)])
    value_count = inexact_values[0].shape[1]
    value_draws = np.array([rng.standard_exponential(value_count), rng.random(value_count)])
    rows = data.rows.copy()
    _run_gibbs_sweep(rows, inexact_values, mixture, row_draws, value_draws)
    return rows


@jit(fastmath={"reassoc", "contract"})
def _run_gibbs_sweep(
    rows: Array,
    inexact_values: tuple[Indices, Array],
    mixture: tuple[Array, Array, Array, Array],
    row_draws: Array,
    value_draws: Array,
) -> None:
    """Update `rows` in place. A censored value takes one step of slice sampling."""
    centers, precisions, responsibilities, radii = mixture
    n_samples, dim = rows.shape
    totals = np.zeros(n_samples)
    labels = np.zeros(n_samples, np.intp)
    for k in range(len(centers)):
        for t in range(n_samples):
            totals[t] += responsibilities[k, t]
    remainders = np.empty(n_samples)
    for t in range(n_samples):
        remainders[t] = totals[t] * row_draws[0, t]
    for k in range(len(centers) - 1):
        for t in range(n_samples):
            remainders[t] -= responsibilities[k, t]
            labels[t] += remainders[t] > 0

    residuals = np.empty((n_samples, dim))
    variance_factors = np.empty(n_samples)
    for t in range(n_samples):
        k = labels[t]
        # The radius of a gross outlier is no guide to its other values.
        variance_factors[t] = radii[k, t] / row_draws[1, t] if totals[t] > 0.5 else 1.0
        for j in range(dim):
            residuals[t, j] = min(max(rows[t, j] - centers[k, j], -MAX_RESIDUAL), MAX_RESIDUAL)

    # Consecutive values are in different rows, so the processor can overlap their updates.
    indices, limits = inexact_values
    for index in range(indices.shape[1]):
        j = indices[0, index]
        t = indices[1, index]
        k = labels[t]
        lower = limits[0, index]
        upper = limits[1, index]
        gradient = 0.0
        for i in range(dim):
            gradient += precisions[k, j, i] * residuals[t, i]
        variance = 1 / precisions[k, j, j]
        mean = centers[k, j] + residuals[t, j] - variance * gradient
        squared_radius = 2 * variance * variance_factors[t] * value_draws[0, index]
        uniform = value_draws[1, index]
        if lower == -np.inf and upper == np.inf:  # The Box-Muller transform.
            rows[t, j] = mean + sqrt(squared_radius) * cos(pi * uniform)
        else:
            radius = sqrt(squared_radius + (rows[t, j] - mean) ** 2)
            start = max(lower, mean - radius)
            rows[t, j] = start + uniform * (min(upper, mean + radius) - start)
        residuals[t, j] = rows[t, j] - centers[k, j]
