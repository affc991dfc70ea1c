"""The radial density: a parametric start times a kernel correction (Hjort and Glad, 1995)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from depthdensity.core.threads import map_rows
from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.densities.radial_table import RadialTable, make_radial_knots
from depthdensity.densities.spherical import compute_t_log_density
from depthdensity.estimators.radial.parametric_start import ParametricStart, fit_parametric_start
from depthdensity.estimators.radial.tuning import DEPTH_DENSITY_TUNING as TUNING
from depthdensity.model_selection.tuning import TUNING as MODEL_SELECTION_TUNING
from depthdensity.smoothing.binning import sort_weighted
from depthdensity.smoothing.cosine_smoother import CosineSmoother

BIN_COUNT = 1024
BIN_CENTERS = (np.arange(BIN_COUNT) + 0.5) / BIN_COUNT


@dataclass
class Radii:
    """A weighted sample of leave-one-out radii.

    Attributes
    ----------
    log_radii, weights : ndarray of shape (n_samples,)
        Log radius of each row under the fit without it, and the row's weight.
    outlier_mask : ndarray of shape (n_samples,)
        True for the rows that the parametric start excludes.
    dim : int
        Number of columns.
    groups : ndarray of shape (n_samples,) or None, default=None
        Rows with equal labels are held out together to select the correction's bandwidth.
    """

    log_radii: Array
    weights: Array
    outlier_mask: Mask
    dim: int
    groups: Indices | None = None

    def __post_init__(self) -> None:
        self.lower_decile, self.median, self.upper_decile = _compute_weighted_quantiles(
            self.log_radii, self.weights, [0.1, 0.5, 0.9]
        )
        # Without this bound, a row at the center would dominate every fit on the log scale.
        min_log_radius = self.median - 2 * (self.upper_decile - self.median) - 6 / self.dim
        self.log_radii = np.maximum(self.log_radii, min_log_radius)
        self.min_log_radius_sd = max(1 / self.weights.sum(), 1e-3)

    def fit_start(self) -> ParametricStart:
        """Return the parametric start, fitted to the radii that are not outliers."""
        inlier_mask = ~self.outlier_mask
        return fit_parametric_start(
            self.log_radii[inlier_mask], self.weights[inlier_mask], self.dim, self.min_log_radius_sd
        )

    def build_table(self, start: ParametricStart) -> RadialTable:
        """Return `start` mixed with a Cauchy background, which has the weight of the outliers."""
        knot_scale = max((self.upper_decile - self.lower_decile) / 2, self.min_log_radius_sd)
        knots = make_radial_knots(self.median, knot_scale, self.log_radii)
        pseudo_count = TUNING.background_pseudo_count
        outlier_weight = self.weights[self.outlier_mask].sum()
        background_weight = (pseudo_count + outlier_weight) / (self.weights.sum() + pseudo_count)
        log_scale = self.median - np.log(2 * self.dim) / 2
        # The background is constant inside the median radius: in high dimension, a Cauchy peak
        # would exceed the mode even at a tiny weight.
        squared_radii = np.exp(np.minimum(2 * (np.maximum(knots, self.median) - log_scale), 700))
        log_background = compute_t_log_density(squared_radii, 1, self.dim) - self.dim * log_scale
        excess_log_radii = np.maximum(knots - self.log_radii.max(), 0)
        log_background -= (TUNING.background_tail_df - 1) * excess_log_radii
        log_density = np.logaddexp(
            np.log1p(-background_weight) + start.compute_log_density(knots),
            np.log(background_weight) + log_background,
        )
        return RadialTable(knots, log_density, self.dim)


@dataclass
class RadialDensity:
    """A fitted density of whitened points, as a function of the radius.

    Attributes
    ----------
    table : RadialTable
        The tabulated density.
    bandwidth : float
        Bandwidth of the kernel correction.
    held_out : ndarray of shape (n_samples,)
        Leave-one-out log density at each training radius.
    """

    table: RadialTable
    bandwidth: float
    held_out: Array


def fit_radial_density(
    radii: Radii,
    is_anisotropic: Callable[[Array], bool],
    min_bandwidth: float = 0.0,
    forbid_annular: bool = False,
) -> RadialDensity:
    """Fit a parametric start, and correct it by a kernel estimate on its probability scale.

    Parameters
    ----------
    radii : Radii
        Leave-one-out radii of the training rows.
    is_anisotropic : callable
        Takes a mask of rows, and returns whether their directions are non-uniform.
    min_bandwidth : float, default=0.0
        Lower bound on the bandwidth of the correction.
    forbid_annular : bool, default=False
        Raise the density to its maximum at all radii inside its mode.

    Returns
    -------
    RadialDensity
        The normalized density, with its leave-one-out scores.
    """
    start = radii.fit_start()
    start_table = radii.build_table(start)
    knots = start_table.knots
    knot_cdf = start_table.compute_knot_cdf()
    probabilities = map_rows(lambda chunk: np.interp(chunk, knots, knot_cdf), radii.log_radii)
    bandwidth, correction, loo_log_ratios = _fit_kernel_correction(
        probabilities, radii.weights, min_bandwidth, radii.groups
    )
    log_start = _clip_central_spike(start_table, start, radii.log_radii.min())
    log_density = log_start + np.log(np.interp(knot_cdf, BIN_CENTERS, correction))
    log_density = _remove_cluster_modes(log_density, knots, radii, is_anisotropic)
    if forbid_annular:
        log_density[: log_density.argmax()] = log_density.max()
    table = RadialTable(knots, log_density, radii.dim)
    return RadialDensity(table, bandwidth, table.log_density(radii.log_radii) + loo_log_ratios)


def _remove_cluster_modes(
    log_density: Array, knots: Array, radii: Radii, is_anisotropic: Callable[[Array], bool]
) -> Array:
    """Make the tail non-increasing if its rows are a cluster, and not a shell."""
    peak_index = int(log_density.argmax())
    tail_index = max(peak_index, int(np.searchsorted(knots, radii.median)))
    monotone = np.append(log_density[:tail_index], np.minimum.accumulate(log_density[tail_index:]))
    mode_index = int((log_density - monotone).argmax())
    if mode_index == 0:
        return log_density
    # The test takes the outer mode whole. Within a thin shell, a row's radius depends on its
    # direction through the error of the scatter matrix, so a part of one is not uniform.
    antimode = knots[peak_index + log_density[peak_index:mode_index].argmin()]
    min_log_radius = min(antimode, np.quantile(radii.log_radii, 0.8) - 1e-7)
    return monotone if is_anisotropic(radii.log_radii >= min_log_radius) else log_density


def select_smoothest(log_likelihoods: ArrayLike) -> int:
    """Select the smoothest candidate whose log-likelihood is within tolerance of the maximum.

    Parameters
    ----------
    log_likelihoods : array-like of shape (n_candidates,)
        Leave-one-out log-likelihoods, smoothest candidate first.

    Returns
    -------
    int
        Index of the selected candidate.
    """
    values = np.asarray(log_likelihoods)
    return int(np.argmax(values >= values.max() - TUNING.log_likelihood_tolerance))


def _clip_central_spike(table: RadialTable, start: ParametricStart, min_log_radius: float) -> Array:
    """Return the log density at the knots, bounded inside the smallest observed radius.

    No row supports a spike there. So the density increases at most as a normal density with the
    same slope does, and at most to the value of the most probable t.
    """
    knots = table.knots
    log_density = table.log_whitened_density
    index = int(np.searchsorted(knots, min_log_radius))
    squared_ratios = np.exp(2 * (knots[: index + 2] - knots[index]))
    slope = max(log_density[index] - log_density[index + 1], 0) / (squared_ratios[-1] - 1)
    normal_bound = log_density[index] + slope * (1 - squared_ratios[:index])
    t_log_density = (start.best_t or start).compute_log_density(knots[:index])
    upper_bound = np.minimum(normal_bound, np.maximum(t_log_density, log_density[index]))
    return np.append(np.minimum(log_density[:index], upper_bound), log_density[index:])


def _compute_weighted_quantiles(values: Array, weights: Array, levels: list[float]) -> Array:
    values, weights = sort_weighted(values, weights)
    midranks = np.cumsum(weights) - weights / 2
    return np.interp(np.multiply(levels, weights.sum()), midranks, values)


@cache
def _get_smoother() -> CosineSmoother:
    return CosineSmoother(TUNING.bandwidths, BIN_COUNT)


def _fit_kernel_correction(
    probabilities: Array, weights: Array, min_bandwidth: float, groups: Indices | None
) -> tuple[float, Array, Array]:
    """Fit a binned kernel estimate to `probabilities` on [0, 1].

    Return the bandwidth, the density in each bin, and each row's log ratio of the leave-one-out
    density to the full-sample density.
    """
    bins = np.minimum((probabilities * BIN_COUNT).astype(int), BIN_COUNT - 1)
    total_weight = weights.sum()
    counts = np.bincount(bins, weights, BIN_COUNT)
    diagonals = BIN_COUNT * _get_smoother().self_weights
    kernel_sums = BIN_COUNT * _get_smoother().smooth_counts(counts)

    def compute_loo_log_density(loo_sums: Array, excluded_weights: Array) -> Array:
        return np.log((np.maximum(loo_sums, 0) + 1) / (total_weight - excluded_weights + 1))

    if groups is None:
        # For bandwidth selection, every row in a bin is assigned the bin's mean weight.
        mean_weights = np.bincount(bins, weights**2, BIN_COUNT) / np.maximum(counts, 1e-300)
        bin_loo_sums = kernel_sums - diagonals * mean_weights
        log_likelihoods = compute_loo_log_density(bin_loo_sums, mean_weights) @ counts
    else:
        folds = groups % MODEL_SELECTION_TUNING.min_folds
        log_likelihoods = np.zeros(len(kernel_sums))
        for fold in np.unique(folds):
            fold_counts = np.bincount(bins, weights * (folds == fold), BIN_COUNT)
            other_sums = BIN_COUNT * _get_smoother().smooth_counts(counts - fold_counts)
            log_likelihoods += compute_loo_log_density(other_sums, fold_counts.sum()) @ fold_counts
    selected = select_smoothest(log_likelihoods[min_bandwidth <= TUNING.bandwidths])
    correction = (np.maximum(kernel_sums[selected], 0) + 1) / (total_weight + 1)
    row_loo_sums = kernel_sums[selected][bins] - diagonals[selected][bins] * weights
    loo_log_ratios = compute_loo_log_density(row_loo_sums, weights) - np.log(correction)[bins]
    return TUNING.bandwidths[selected], correction, loo_log_ratios
