"""Bandwidth selection for the product kernel estimate, with one bandwidth per column."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import minimize

from depthdensity.core.jit import jit
from depthdensity.core.seeds import derive_generator
from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.preprocessing.robust_scaling import compute_median_and_scale
from depthdensity.preprocessing.whitening import compute_weighted_moments
from depthdensity.smoothing.binned_bandwidths import (
    MAX_BINS_PER_AXIS,
    MAX_QUANTILE_ROWS,
    select_binned_bandwidths,
)
from depthdensity.smoothing.kernel_sums import KernelSums
from depthdensity.smoothing.kernels import KERNELS, Kernel

BANDWIDTH_RULES = ("cv", "lscv", "scott")
# Above this many pairs of rows, the data are binned if dim <= 3. In higher dimensions a criterion
# then averages over a systematic subsample of rows, each scored against all the data.
MAX_PAIRS = 10**8
MIN_HELD_OUT_ROWS = 2000
THINNING_FACTOR = 8
NORMAL_MAD = 0.6745  # The median absolute deviation of the standard normal distribution.
# A row this many bandwidths from its neighbors stays in the estimate, but is not scored. Normal
# samples rarely have one. At most one row in ten is excluded, since more would not be outliers.
ISOLATION_THRESHOLD = 5
MIN_ROWS_PER_ISOLATED_ROW = 10
# The isolated rows and the bandwidths depend on each other, and converge in 2 or 3 iterations.
MAX_ISOLATION_ITERATIONS = 5
GAUSSIAN_KERNEL = KERNELS["gaussian"]


def compute_scott_bandwidths(data: Array, weights: Array) -> Array:
    """Compute Scott's rule, s n^(-1/(d+4)), where s is a column's standard deviation.

    Parameters
    ----------
    data : ndarray of shape (n_samples, dim)
        The sample.
    weights : ndarray of shape (n_samples,)
        Frequency weights.

    Returns
    -------
    ndarray of shape (dim,)
        The standard deviation of the kernel in each column.
    """
    _, cross_products = compute_weighted_moments(data, weights)
    standard_deviations = np.sqrt(cross_products.diagonal() / (weights.sum() - 1))
    return standard_deviations * weights.sum() ** (-1 / (data.shape[1] + 4))


def cross_validate_bandwidths(
    rule: str,
    data: Array,
    weights: Array,
    kernel: Kernel,
    min_bandwidths: Array,
    groups: Indices | None = None,
) -> Array:
    """Select bandwidths by leave-one-out cross-validation.

    Parameters
    ----------
    rule : {"cv", "lscv"}
        Likelihood or least-squares cross-validation.
    data : ndarray of shape (n_samples, dim)
        A sample without ties.
    weights : ndarray of shape (n_samples,)
        The sample weights.
    kernel : Kernel
        The univariate kernel.
    min_bandwidths : ndarray of shape (dim,)
        Lower bounds on the result.
    groups : ndarray of shape (n_samples,) or None, default=None
        If given, each row is left out with its group, and the data are never binned.

    Returns
    -------
    ndarray of shape (dim,)
        The standard deviation of the kernel in each column.
    """
    n_samples, dim = data.shape
    stride = -(-n_samples // MAX_QUANTILE_ROWS)
    median, scale = compute_median_and_scale(data[::stride])
    reference_bandwidths = scale / NORMAL_MAD * n_samples ** (-1 / (dim + 4))
    if n_samples**2 > MAX_PAIRS and dim in MAX_BINS_PER_AXIS and groups is None:
        # Binning assumes the Gaussian kernel. As standard deviations, the optimal bandwidths of
        # the kernels differ by at most 2%.
        bandwidths = select_binned_bandwidths(
            rule, data, weights, reference_bandwidths, min_bandwidths
        )
        if bandwidths is not None:
            return bandwidths
        # A subsample needs larger bandwidths, which the bins may resolve. Rescale by n^(-1/(d+4)).
        rng = derive_generator(0, "thinning")
        subsample = np.sort(rng.choice(n_samples, n_samples // THINNING_FACTOR, replace=False))
        if len(subsample) >= MIN_HELD_OUT_ROWS:
            bandwidths = cross_validate_bandwidths(
                rule, data[subsample], weights[subsample], kernel, min_bandwidths
            )
            return np.maximum(bandwidths * THINNING_FACTOR ** (-1 / (dim + 4)), min_bandwidths)

    # Optimize log(bandwidth / robust reference bandwidth), which does not depend on the units.
    standardized = (data - median) / reference_bandwidths
    held_out = _select_held_out_rows(data)
    lower = np.log(np.maximum(min_bandwidths / reference_bandwidths, 1e-12))
    bounds = np.column_stack([lower, np.maximum(lower, 0) + np.log(1e6)])
    log_bandwidths = np.maximum(lower, 0)
    is_scored = np.zeros(len(held_out), dtype=bool)
    for _ in range(MAX_ISOLATION_ITERATIONS):
        was_scored = is_scored
        is_scored = ~_find_isolated_rows(
            standardized, weights, held_out, np.exp(log_bandwidths), groups
        )
        if (is_scored == was_scored).all():
            break
        criteria = CrossValidationCriteria(
            standardized, weights, GAUSSIAN_KERNEL, held_out[is_scored], groups
        )
        options = {"ftol": 1e-10, "gtol": 1e-6}
        log_bandwidths = minimize(
            criteria.get_loss(rule), log_bandwidths, jac=True, bounds=bounds, options=options
        ).x
    if kernel.compact:
        scaled = standardized * kernel.variance**0.5
        loss = CrossValidationCriteria(
            scaled, weights, kernel, held_out[is_scored], groups
        ).get_loss(rule)
        log_bandwidths = _minimize_nonsmooth(lambda x: loss(x)[0], log_bandwidths, bounds)
    return np.exp(log_bandwidths) * reference_bandwidths


def _select_held_out_rows(data: Array) -> Indices:
    """Return the indices of a systematic sample, evenly spaced in the first column's ranks."""
    n_samples = len(data)
    n_held_out = min(n_samples, max(MIN_HELD_OUT_ROWS, MAX_PAIRS // n_samples))
    ranks = (np.arange(n_held_out) * n_samples + n_samples // 2) // n_held_out
    return np.argsort(data[:, 0])[ranks]


def _find_isolated_rows(
    data: Array, weights: Array, indices: Indices, bandwidths: Array, groups: Indices | None
) -> Mask:
    """Flag the rows so far from their neighbors that one alone would determine a bandwidth."""
    sums = KernelSums(data, weights, bandwidths, groups=groups)
    _, mean_squares = sums.compute_gaussian_moments(indices)
    squared_distances = mean_squares.max(axis=1)
    max_isolated_count = -(-len(indices) // MIN_ROWS_PER_ISOLATED_ROW)
    order_statistic = np.sort(squared_distances)[-max_isolated_count - 1]
    return squared_distances > max(ISOLATION_THRESHOLD**2, order_statistic)


def _minimize_nonsmooth(loss: Callable[[Array], float], start: Array, bounds: Array) -> Array:
    """Minimize a compact kernel's loss, which is not differentiable, by Nelder-Mead."""
    while not np.isfinite(loss(start)):  # The loss is infinite while any row has no neighbor.
        start = start + 0.2
    dim = len(start)
    bounds = np.column_stack([bounds[:, 0], np.maximum(bounds[:, 1], start + 1)])
    options = {
        "initial_simplex": start + 0.15 * np.eye(dim + 1, dim, -1),
        "xatol": 1e-2,
        "fatol": 1e-5,
        "maxfev": 100 * dim,
    }
    return minimize(loss, start, method="Nelder-Mead", bounds=bounds, options=options).x


@dataclass
class CrossValidationCriteria:
    """Leave-one-out losses, as functions of the log bandwidths, shape (dim,).

    Each returns the loss and its gradient. The gradient is valid for the Gaussian kernel only.

    Attributes
    ----------
    data : ndarray of shape (n_samples, dim)
        The sample.
    weights : ndarray of shape (n_samples,)
        The sample weights.
    kernel : Kernel
        The univariate kernel.
    held_out : ndarray of shape (n_held_out,)
        The indices of the rows that are left out in turn.
    groups : ndarray of shape (n_samples,) or None, default=None
        If given, each row is left out with its group.
    """

    data: Array
    weights: Array
    kernel: Kernel
    held_out: Indices
    groups: Indices | None = None

    def __post_init__(self) -> None:
        self.proportions = self.weights[self.held_out] / self.weights[self.held_out].sum()

    def get_loss(self, rule: str) -> Callable[[Array], tuple[float, Array]]:
        """Return the loss function of `rule`, "cv" or "lscv"."""
        return self.compute_likelihood_loss if rule == "cv" else self.compute_least_squares_loss

    def compute_likelihood_loss(self, log_bandwidths: Array) -> tuple[float, Array]:
        """Return minus the mean leave-one-out log density, up to a constant, and its gradient."""
        log_sums, gradients = self._compute_log_sums(np.exp(log_bandwidths), self.groups)
        loss = log_bandwidths.sum() - self.proportions @ log_sums
        return loss, 1 - self.proportions @ gradients

    def compute_least_squares_loss(self, log_bandwidths: Array) -> tuple[float, Array]:
        """Return the least-squares criterion, on an arcsinh scale, and its gradient.

        The criterion is the integral of f^2 minus twice the mean leave-one-out density.
        """
        bandwidths = np.exp(log_bandwidths)
        held_out_weights = self.weights[self.held_out]
        total_weight = self.weights.sum()
        log_sums, sum_gradients = self._compute_log_sums(bandwidths, self.groups)
        omitted_weights = held_out_weights
        if self.groups is not None:
            omitted_weights = np.bincount(self.groups, self.weights)[self.groups[self.held_out]]
        density_terms = 2 * self.proportions * np.exp(log_sums) / (total_weight - omitted_weights)
        log_convolutions, convolution_gradients = self._compute_log_convolution_sums(bandwidths)
        convolution_peak = (self.kernel.roughness / self.kernel.peak) ** len(bandwidths)
        cross_terms = convolution_peak * self.proportions * np.exp(log_convolutions) / total_weight
        diagonal_term = convolution_peak * (self.proportions @ held_out_weights) / total_weight
        loss = cross_terms.sum() + diagonal_term - density_terms.sum()
        gradient = cross_terms @ convolution_gradients - density_terms @ sum_gradients - loss
        # The loss spans many orders of magnitude as dim grows. arcsinh preserves its minimizer
        # and gives the optimizer's tolerances the same meaning at every scale.
        scale = total_weight / convolution_peak * np.exp(-log_bandwidths.sum())
        return np.arcsinh(loss * scale), gradient * scale / np.hypot(1, loss * scale)

    def _compute_log_sums(self, bandwidths: Array, groups: Indices | None) -> tuple[Array, Array]:
        """Return the leave-one-out log kernel sums, and their gradients (0 if compact)."""
        sums = KernelSums(self.data, self.weights, bandwidths, self.kernel.power, groups)
        if self.kernel.compact:
            gradients = np.zeros((len(self.held_out), len(bandwidths)))
            return sums.compute_leave_one_out(self.held_out), gradients
        return sums.compute_gaussian_moments(self.held_out)

    def _compute_log_convolution_sums(self, bandwidths: Array) -> tuple[Array, Array]:
        """Return `_compute_log_sums` for the kernel convolved with itself."""
        if not self.kernel.compact:
            return self._compute_log_sums(bandwidths * np.sqrt(2), None)
        coefficients = _compute_self_convolution(self.kernel)
        sums = _sum_convolutions(self.data / bandwidths, self.weights, self.held_out, coefficients)
        return np.log(np.maximum(sums, 1e-300)), np.zeros((len(self.held_out), len(bandwidths)))


@cache
def _compute_self_convolution(kernel: Kernel) -> Array:
    """Return the coefficients of K*K / K*K(0) in |u| on [0, 2], highest power first."""
    nodes, weights = np.polynomial.legendre.leggauss(2 * kernel.power + 1)
    shifts = np.linspace(0, 2, 4 * kernel.power + 2)
    half_lengths = 1 - shifts[:, None] / 2
    t = shifts[:, None] / 2 + half_lengths * nodes
    values = (half_lengths * kernel(t) * kernel(t - shifts[:, None])) @ weights
    return np.polyfit(shifts, values / values[0], len(shifts) - 1)


@jit(fastmath={"contract"})
def _sum_convolutions(data: Array, weights: Array, held_out: Indices, coefficients: Array) -> Array:
    """Return the leave-one-out sums of the product kernel with the polynomial `coefficients`."""
    sums = np.zeros(len(held_out))
    for output_index, i in enumerate(held_out):
        for j in range(len(data)):
            term = weights[j] if j != i else 0.0
            for k in range(data.shape[1]):
                distance = abs(data[i, k] - data[j, k])
                if distance >= 2:
                    term = 0.0
                    break
                factor = 0.0
                for coefficient in coefficients:
                    factor = factor * distance + coefficient
                term *= factor
            sums[output_index] += term
    return sums
