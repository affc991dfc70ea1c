"""Pointwise confidence intervals for a density, by bias correction and half-sampling.

A smoother's bias is as large as its standard error, so an interval centered on the estimate
undercovers. The ratio of the true density to the estimate, averaged along a contour, equals the
data's probability near that contour divided by the estimate's. Estimating this ratio is a
univariate problem, in which a small bandwidth leaves little bias. docs/methods.md gives the
formulas.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import stdtrit

from depthdensity.core.progress import track_progress
from depthdensity.core.validation import Array, Indices, Mask, Seed
from depthdensity.densities.base import Density
from depthdensity.densities.elliptical import EllipticalDensity
from depthdensity.densities.kernel import sort_kernel_centers
from depthdensity.model_selection.folds import assign_folds
from depthdensity.model_selection.groups import get_record_groups
from depthdensity.model_selection.tuning import TUNING
from depthdensity.preprocessing.dequantization import dequantize


@dataclass
class HalfSampling:
    """Bias-corrected confidence intervals from refits to random halves of the data.

    Attributes
    ----------
    estimate : Density
        The fit to all rows.
    refit_without : callable
        Takes a mask of shape (n_samples,), and returns the fit to the rows where it is False.
    split_count : int
        The number of random splits, each of which gives two half-sample fits.
    rows : ndarray of shape (n_samples, dim)
        The training data.
    weights : ndarray of shape (n_samples,)
        The sample weights.
    get_held_out_scores : callable or None
        Returns the held-out log density of each row. It is None for an estimate without unit
        mass, whose bias is not corrected.
    groups : ndarray of shape (n_samples,) or None, default=None
        Rows with equal labels are in the same half.
    """

    estimate: Density
    refit_without: Callable[[Mask], Density]
    split_count: int
    rows: Array
    weights: Array
    get_held_out_scores: Callable[[], Array] | None
    groups: Indices | None = None

    def __post_init__(self) -> None:
        dequantized = dequantize(self.rows)
        self._sample_size = min(len(dequantized.rows), int(np.count_nonzero(self.weights)))
        self._dequantized_rows = dequantized.rows[dequantized.inverse]
        self._units = records = dequantized.inverse
        if self.groups is not None:
            self._units = get_record_groups(self.groups, records, len(dequantized.rows))[records]
        self._bandwidth = TUNING.interval_bandwidth_factor * self._sample_size**-0.2

    def compute_interval(self, points: Array, level: float, seed: Seed) -> tuple[Array, Array]:
        """Compute pointwise confidence limits for the density.

        Parameters
        ----------
        points : ndarray of shape (n_points, dim)
            The evaluation points.
        level : float
            The confidence level.
        seed : int, Generator or None
            The seed of the splits and of the draws from each fit.

        Returns
        -------
        lower, upper : ndarray of shape (n_points,)
            The confidence limits.
        """
        rng = np.random.default_rng(seed)
        log_density = self.estimate.logpdf_validated(points)
        correction = self._estimate_correction(self.estimate, points, log_density, None, rng)
        center = log_density + correction
        max_log_density = np.maximum(log_density, center)
        squared_deviations = np.zeros(len(points))
        fit_count = 0
        last_error = None
        for _ in track_progress(range(self.split_count), "half-sample fits"):
            first_half = assign_folds(self.rows, 2, rng, self._units) == 0
            for held_out in (first_half, ~first_half):
                try:
                    half_fit = self.refit_without(held_out)
                except ValueError as error:  # A sparse binary column is constant in some halves.
                    last_error = error
                    continue
                half_log_density = half_fit.logpdf_validated(points)
                half_center = half_log_density + self._estimate_correction(
                    half_fit, points, half_log_density, held_out, rng
                )
                with np.errstate(invalid="ignore", over="ignore"):
                    squared_deviations += (half_center - center) ** 2
                max_log_density = np.maximum(max_log_density, half_center)
                fit_count += 1
        if fit_count < self.split_count:
            raise ValueError(
                f"too few rows for an interval: {fit_count} half-sample fits succeeded, below the "
                f"minimum of {self.split_count}: {last_error}"
            )
        quantile = stdtrit(fit_count, (1 + level) / 2)
        variance = self._estimate_variance(squared_deviations / fit_count, correction)
        margin = quantile * np.sqrt(variance)
        # Near an isolated row, the log density of the halves that omit it is unbounded below. That
        # inflates the margin but is no evidence of a high true density, so cap the upper limit.
        with np.errstate(invalid="ignore"):
            log_lower = np.fmax(center - margin, -np.inf)
            log_upper = np.fmin(center + margin, max_log_density + quantile)
        return np.exp(log_lower), np.exp(log_upper)

    def _estimate_variance(self, mean_squared_deviation: Array, correction: Array) -> Array:
        if self.get_held_out_scores is None:
            return mean_squared_deviation
        count_variance = 1 / _compute_effective_count(self._sample_size, self._bandwidth)
        # For dim > 1, each half-sample refit reassigns rows to kernel windows, so
        # mean_squared_deviation includes count_variance twice. Subtract it once.
        excess_variance = count_variance * (self.estimate.dim > 1)
        # The correction may be too small, by an amount that grows with it.
        squared_residual_bias = (correction / 2) ** 2
        return np.maximum(
            mean_squared_deviation - excess_variance + squared_residual_bias,
            TUNING.min_variance_fraction * count_variance,
        )

    def _estimate_correction(
        self,
        fit: Density,
        points: Array,
        log_density: Array,
        held_out: Mask | None,
        rng: np.random.Generator,
    ) -> Array:
        """Estimate log(true density / `fit`) on the contour of `fit` through each point.

        `log_density` is that of `fit` at `points`. `held_out` marks the rows that `fit` excludes,
        and is None for the fit to all rows.
        """
        if self.get_held_out_scores is None:
            return np.zeros(len(points))
        used = np.ones(len(self.rows), dtype=bool) if held_out is None else ~held_out
        if statistic := _get_parametric_contour_statistic(fit):
            point_values = statistic(points)
            observed = statistic(self._dequantized_rows[used])
            max_draws = TUNING.max_draws
        else:
            # Nonparametric contours overfit the training rows, so use held-out rows only.
            statistic = fit.logpdf_validated
            point_values = log_density
            max_draws = TUNING.max_scored_draws
            if held_out is None:
                observed = self.get_held_out_scores()
            else:
                used = held_out
                observed = statistic(self._dequantized_rows[held_out])
        draw_count = min(max(TUNING.draws_per_row * self._sample_size, TUNING.min_draws), max_draws)
        simulated = statistic(sort_kernel_centers(fit)._sample(draw_count, rng))
        return estimate_log_density_ratio(
            point_values, observed, self.weights[used], simulated, self._bandwidth
        )


def _get_parametric_contour_statistic(fit: Density) -> Callable[[Array], Array] | None:
    """Return the function that indexes contours: x if dim is 1, q(x) if elliptical, else None."""
    if fit.dim == 1:
        return lambda points: points[:, 0]
    if isinstance(fit, EllipticalDensity):
        return np.errstate(over="ignore", invalid="ignore")(fit.whitening.compute_squared_radii)
    return None


def _compute_effective_count(sample_size: int, bandwidth: float) -> float:
    """Return the effective number of uniform values under a Gaussian kernel."""
    return sample_size * bandwidth * np.sqrt(4 * np.pi)


def estimate_log_density_ratio(
    points: Array, observed: Array, weights: Array, simulated: Array, bandwidth: float
) -> Array:
    """Estimate log(p / q) for two univariate densities, from a sample of each.

    Both samples are smoothed on the scale of the mean of their distribution functions. The kernel
    is then narrow for both, even where `observed` is sparse or has a peak that `simulated` lacks.

    Parameters
    ----------
    points : ndarray of shape (n_points,)
        The evaluation points.
    observed, weights : ndarray of shape (n_observed,)
        A sample from p, and its weights.
    simulated : ndarray of shape (n_simulated,)
        A sample from q.
    bandwidth : float
        The standard deviation of the Gaussian kernel, on the probability scale.

    Returns
    -------
    ndarray of shape (n_points,)
        The estimated log ratio.
    """
    bin_count = TUNING.interval_bin_count
    values, inverse = np.unique(np.concatenate([observed, simulated]), return_inverse=True)
    observed_indices, simulated_indices = np.split(inverse, [len(observed)])
    observed_masses = np.bincount(observed_indices, weights, len(values)) / weights.sum()
    simulated_masses = np.bincount(simulated_indices, minlength=len(values)) / len(simulated)
    pooled_masses = (observed_masses + simulated_masses) / 2
    midranks = pooled_masses.cumsum() - pooled_masses / 2
    bins = np.minimum((bin_count * midranks).astype(int), bin_count - 1)

    def smooth_masses(masses: Array, sample_size: int) -> Array:
        smoothed = gaussian_filter1d(np.bincount(bins, masses, bin_count), bin_count * bandwidth)
        # A pseudocount of 0.5 per kernel window keeps the log finite and nearly unbiased.
        return smoothed + 0.5 / (bin_count * _compute_effective_count(sample_size, bandwidth))

    numerator = smooth_masses(observed_masses, len(observed))
    denominator = smooth_masses(simulated_masses, len(simulated))
    value_indices = np.minimum(np.searchsorted(values, points), len(values) - 1)
    return np.log(numerator / denominator)[bins[value_indices]]
