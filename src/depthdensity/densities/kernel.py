"""A weighted sum of product kernels, optionally in whitened coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from depthdensity.core.geometry import generate_sobol_points
from depthdensity.core.validation import Array, Indices
from depthdensity.densities.base import Density
from depthdensity.densities.genz import integrate_box, reflect_to_lower_tail
from depthdensity.densities.mixture import compute_posterior_weights
from depthdensity.preprocessing.whitening import Whitening
from depthdensity.smoothing.kernel_grid import MAX_GRID_DIM, evaluate_kernel_grid
from depthdensity.smoothing.kernel_sums import KernelSums
from depthdensity.smoothing.kernels import Kernel

BOX_POINT_COUNT = 2**17  # gives an error of about 1e-4 in a box probability of correlated kernels


@dataclass(frozen=True, eq=False, repr=False)
class KernelDensity(Density):
    """A kernel density estimate with a product kernel.

    Attributes
    ----------
    centers : ndarray of shape (n_centers, dim)
        The kernel centers, in the original coordinates.
    weights : ndarray of shape (n_centers,)
        Positive weights that sum to 1.
    bandwidths : ndarray of shape (dim,)
        The bandwidths, in whitened units if there is a `whitening`.
    kernel : Kernel
        The univariate kernel.
    whitening : Whitening or None
        The transform to the coordinates in which the kernel is a product.
    """

    centers: Array
    weights: Array
    bandwidths: Array
    kernel: Kernel
    whitening: Whitening | None = None

    @property
    def dim(self) -> int:
        """The number of columns."""
        return len(self.bandwidths)

    @property
    def log_peak(self) -> float:
        """The log density of one kernel at its center."""
        log_volume = self.whitening.log_volume if self.whitening else 0
        return np.log(self.kernel.peak / self.bandwidths).sum() - log_volume

    def whiten(self, points: Array) -> Array:
        """Return `points`, shape (n_points, dim), in the coordinates of the product kernel."""
        return self.whitening.whiten(points) if self.whitening else points

    @cached_property
    def _log_kernel_sums(self) -> KernelSums:
        centers = self.whiten(self.centers)
        return KernelSums(centers, self.weights, self.bandwidths, self.kernel.power)

    @cached_property
    def _kernel_whitening(self) -> Whitening:
        """The whitening whose scatter matrix is the covariance of one Gaussian kernel."""
        assert self.whitening is not None
        root = self.bandwidths[:, None] * self.whitening.root
        return Whitening.from_scatter(self.whitening.center, root.T @ root)

    @property
    def _unwhitened_bandwidths(self) -> Array:
        """The bandwidths in the original units. Valid only without whitening, or if `dim` is 1."""
        return self.bandwidths * (self.whitening.root[0] if self.whitening else 1)

    def _logpdf(self, points: Array) -> Array:
        return self._log_kernel_sums(self.whiten(points)) + self.log_peak

    def _evaluate_grid(self, axes: list[Array]) -> Array:
        if self.dim > MAX_GRID_DIM or (self.whitening and self.dim > 1):
            return super()._evaluate_grid(axes)
        bandwidths = self._unwhitened_bandwidths
        return evaluate_kernel_grid(self.centers, self.weights, bandwidths, self.kernel, axes)

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        labels = rng.choice(len(self.weights), count, p=self.weights)
        noise = self.kernel.sample((count, self.dim), rng) * self.bandwidths
        return self.centers[labels] + (noise @ self.whitening.root if self.whitening else noise)

    def _marginal(self, kept: Indices) -> Density:
        centers = self.centers[:, kept]
        if not self.whitening:
            return KernelDensity(centers, self.weights, self.bandwidths[kept], self.kernel)
        if self.kernel.compact:
            return super()._marginal(kept)
        whitening = self._kernel_whitening.marginal(kept)
        return KernelDensity(centers, self.weights, np.ones(len(kept)), self.kernel, whitening)

    def _conditional(self, given: Indices, values: Array) -> tuple[Density, float]:
        if self.whitening and self.kernel.compact:
            return super()._conditional(given, values)
        free = self._get_free_indices(given)
        residuals = values - self.centers[:, given]
        if not self.whitening:
            bandwidths = self.bandwidths[given]
            log_factors = self.kernel.log(residuals / bandwidths) - np.log(bandwidths)
            weights, log_evidence = compute_posterior_weights(self.weights, log_factors.sum(axis=1))
            positive = weights > 0
            centers = self.centers[positive][:, free]
            density = KernelDensity(centers, weights[positive], self.bandwidths[free], self.kernel)
            return density, log_evidence
        given_whitening = self._kernel_whitening.marginal(given)
        free_whitening, slopes = self._kernel_whitening.conditional(given)
        log_factors = self.kernel.log(residuals @ given_whitening.inverse_root)
        log_likelihoods = log_factors.sum(axis=1) - given_whitening.log_volume
        weights, log_evidence = compute_posterior_weights(self.weights, log_likelihoods)
        positive = weights > 0
        centers = (self.centers[:, free] + residuals @ slopes)[positive]
        density = KernelDensity(
            centers, weights[positive], np.ones(len(free)), self.kernel, free_whitening
        )
        return density, log_evidence

    def _probability(self, lower: Array, upper: Array) -> float:
        if not self.whitening or self.dim == 1:
            low = (lower - self.centers) / self._unwhitened_bandwidths
            high = (upper - self.centers) / self._unwhitened_bandwidths
            low, high, _ = reflect_to_lower_tail(low, high)
            return float(self.weights @ (self.kernel.cdf(high) - self.kernel.cdf(low)).prod(axis=1))
        if self.kernel.compact:
            return super()._probability(lower, upper)
        return self._integrate_correlated_kernels(lower, upper)

    def _integrate_correlated_kernels(self, lower: Array, upper: Array) -> float:
        """Apply Genz's (1992) separation of variables, with one point set for all kernels."""
        quantiles = (np.arange(BOX_POINT_COUNT) + 0.5) / BOX_POINT_COUNT
        centers = self.centers[np.searchsorted(np.cumsum(self.weights), quantiles)]
        cholesky = np.linalg.cholesky(self._kernel_whitening.scatter)
        uniforms = generate_sobol_points(BOX_POINT_COUNT, self.dim)
        factor_indices = np.zeros(BOX_POINT_COUNT, dtype=np.intp)
        return integrate_box(lower, upper, centers, cholesky[None], factor_indices, uniforms)


def sort_kernel_centers(density: Density) -> Density:
    """Make the draws from a kernel estimate independent of the order of its rows."""
    if not isinstance(density, KernelDensity):
        return density
    order = np.lexsort(density.centers.T)
    return replace(density, centers=density.centers[order], weights=density.weights[order])
