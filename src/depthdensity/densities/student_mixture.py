"""A mixture of many multivariate t distributions, stored in arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaincinv, gammaln, stdtr, stdtrit

from depthdensity.core.geometry import generate_sobol_points
from depthdensity.core.jit import jit
from depthdensity.core.simd import LANE_COUNT, broadcast, load, maximum, select_if_less, store
from depthdensity.core.threads import map_rows
from depthdensity.core.validation import Array, Indices
from depthdensity.core.vector_math import approximate_exp, approximate_log
from depthdensity.densities.base import Density
from depthdensity.densities.censored_t import CensoredFilter
from depthdensity.densities.genz import integrate_box, reflect_to_lower_tail
from depthdensity.densities.mixture import (
    compute_posterior_weights,
    normalize_log_terms,
    resample_systematically,
)

VALUES_PER_TILE = 2**16  # whitened coordinates computed at once, which fit in the CPU cache
POINTS_PER_TILE = 496  # With a power of 2, the rows of a tile would share cache sets.
BOX_POINT_COUNT = 2**16  # gives an error of about 1e-4 in a box probability
CONDITIONING_POINT_COUNT = 2**11
MIN_BOX_MASS = 1e-150


@dataclass(frozen=True, eq=False, repr=False)
class StudentMixture(Density):
    """A mixture of multivariate t distributions, vectorized over the components.

    Attributes
    ----------
    weights : ndarray of shape (n_components,)
        The mixing weights.
    centers : ndarray of shape (n_components, dim)
        The locations.
    cholesky_factors : ndarray of shape (n_components, dim, dim)
        The lower triangular Cholesky factors L of the scatter matrices L @ L.T.
    degrees_of_freedom : ndarray of shape (n_components,)
        The degrees of freedom.
    """

    weights: Array
    centers: Array
    cholesky_factors: Array
    degrees_of_freedom: Array

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self.centers.shape[1]

    @cached_property
    def _whitening_matrices(self) -> Array:
        """The matrices from (x, 1) to whitened coordinates, shape (n_components, dim, dim + 1)."""
        inverses = np.linalg.inv(self.cholesky_factors)
        return np.concatenate([inverses, -inverses @ self.centers[:, :, None]], axis=2)

    @cached_property
    def _log_peaks(self) -> Array:
        """The log density of each component at its center, shape (n_components,)."""
        log_volumes = np.log(np.abs(np.diagonal(self.cholesky_factors, 0, 1, 2))).sum(axis=1)
        constants = gammaln((self.degrees_of_freedom + self.dim) / 2) - gammaln(
            self.degrees_of_freedom / 2
        )
        return constants - self.dim / 2 * np.log(np.pi * self.degrees_of_freedom) - log_volumes

    def _logpdf(self, points: Array) -> Array:
        log_peaks = np.log(self.weights) + self._log_peaks
        degrees_of_freedom = self.degrees_of_freedom.astype(float)
        values_per_component = self.dim * min(len(points), POINTS_PER_TILE)
        components_per_tile = max(1, VALUES_PER_TILE // values_per_component)

        def evaluate_block(block: Array) -> Array:
            homogeneous = np.ones((self.dim + 1, len(block) + -len(block) % LANE_COUNT))
            homogeneous[:-1, : len(block)] = block.T
            maxima = np.full(homogeneous.shape[1], -1e300)
            totals = np.zeros(len(maxima))
            for start in range(0, len(log_peaks), components_per_tile):
                tile = slice(start, start + components_per_tile)
                z = self._whitening_matrices[tile].reshape(-1, self.dim + 1) @ homogeneous
                _add_terms(z, log_peaks[tile], degrees_of_freedom[tile], maxima, totals)
            return np.where(maxima > -1e300, maxima + np.log(totals), -np.inf)[: len(block)]

        return map_rows(evaluate_block, points, POINTS_PER_TILE)

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        labels = rng.choice(len(self.weights), count, p=self.weights)
        df = self.degrees_of_freedom[labels]
        z = rng.standard_normal((count, self.dim))
        z *= np.sqrt(df / rng.chisquare(df))[:, None]
        order = np.argsort(labels, kind="stable")
        for indices in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
            z[indices] = z[indices] @ self.cholesky_factors[labels[indices[0]]].T
        return z + self.centers[labels]

    def _marginal(self, kept: Indices) -> StudentMixture:
        # With nearly collinear columns, QR keeps the precision that forming L @ L.T would lose.
        factors = np.asarray(np.linalg.qr(self.cholesky_factors[:, kept].mT, mode="r")).mT
        factors = factors * np.sign(np.diagonal(factors, 0, 1, 2))[:, None, :]
        return StudentMixture(self.weights, self.centers[:, kept], factors, self.degrees_of_freedom)

    def _conditional(self, given: Indices, values: Array) -> tuple[Density, float]:
        # With the given columns first, the Cholesky blocks give the marginal and the conditional.
        reordered = self._marginal(np.append(given, self._get_free_indices(given)))
        marginal = reordered._select_leading_columns(len(given))
        z = marginal._whitening_matrices @ np.append(values, 1)
        squared_radii = np.minimum((z**2).sum(axis=1), 1e290)
        df = self.degrees_of_freedom + len(given)
        log_likelihoods = marginal._log_peaks - df / 2 * np.log1p(
            squared_radii / self.degrees_of_freedom
        )
        weights, log_evidence = compute_posterior_weights(self.weights, log_likelihoods)
        labels = np.flatnonzero(weights)
        return reordered._fix_leading_columns(labels, weights[labels], z[labels]), log_evidence

    def _condition_on_box(
        self, given: Indices, lower: Array, upper: Array
    ) -> tuple[Density, float]:
        """Mix the exact conditionals at weighted points of the box (the GHK simulator)."""
        reordered = self._marginal(np.append(given, self._get_free_indices(given)))
        marginal = reordered._select_leading_columns(len(given))
        posterior, log_evidence = normalize_log_terms(
            marginal._filter.filter_rows(lower[None], upper[None]).log_terms
        )
        labels = resample_systematically(posterior, CONDITIONING_POINT_COUNT)[0][0]
        uniforms = generate_sobol_points(CONDITIONING_POINT_COUNT, len(given))
        weights = self.weights[labels] / posterior[0, labels]
        z = np.zeros(uniforms.shape)
        for j in range(len(given)):
            factors = marginal.cholesky_factors[labels, j]
            df = self.degrees_of_freedom[labels] + j
            scales = np.sqrt((df - j + (z**2).sum(axis=1)) / df)
            centers = marginal.centers[labels, j] + (factors * z).sum(axis=1)
            limits = (np.array([[lower[j]], [upper[j]]]) - centers) / (scales * factors[:, j])
            low, high, signs = reflect_to_lower_tail(*limits)
            mass_below = stdtr(df, low)
            mass_inside = np.maximum(stdtr(df, high) - mass_below, MIN_BOX_MASS)
            quantiles = stdtrit(df, mass_below + uniforms[:, j] * mass_inside)
            z[:, j] = signs * scales * np.clip(quantiles, low, high)
            weights = np.maximum(weights * mass_inside / (weights @ mass_inside), MIN_BOX_MASS)
        return reordered._fix_leading_columns(labels, weights, z), float(log_evidence[0])

    def _select_leading_columns(self, count: int) -> StudentMixture:
        factors = self.cholesky_factors[:, :count, :count]
        return replace(self, centers=self.centers[:, :count], cholesky_factors=factors)

    def _fix_leading_columns(self, labels: Indices, weights: Array, z: Array) -> StudentMixture:
        """Condition each component in `labels` on its row of `z`, the first whitened values."""
        count = z.shape[1]
        factors = self.cholesky_factors[labels, count:]
        centers = self.centers[labels, count:] + (factors[:, :, :count] @ z[:, :, None])[:, :, 0]
        df = self.degrees_of_freedom[labels]
        scales = np.sqrt((df + np.minimum((z**2).sum(axis=1), 1e290)) / (df + count))
        factors = factors[:, :, count:] * scales[:, None, None]
        return StudentMixture(weights, centers, factors, df + count)

    @cached_property
    def _filter(self) -> CensoredFilter:
        scatters = self.cholesky_factors @ self.cholesky_factors.mT
        return CensoredFilter(self.weights, self.centers, scatters, self.degrees_of_freedom)

    def _compute_censored_log_density(self, lower: Array, upper: Array) -> Array:
        return self._filter.compute_log_density(lower, upper)

    def _predict_column(
        self, lower: Array, upper: Array, column: int, count: int
    ) -> tuple[Array, Array]:
        return self._filter.predict_column(lower, upper, column, count)

    def _probability(self, lower: Array, upper: Array) -> float:
        """Integrate one column exactly, and more by Genz and Bretz's (2002) method."""
        if self.dim == 1:
            low = (lower - self.centers[:, 0]) / self.cholesky_factors[:, 0, 0]
            high = (upper - self.centers[:, 0]) / self.cholesky_factors[:, 0, 0]
            low, high, _ = reflect_to_lower_tail(low, high)
            return self.weights @ (
                stdtr(self.degrees_of_freedom, high) - stdtr(self.degrees_of_freedom, low)
            )
        uniforms = generate_sobol_points(BOX_POINT_COUNT, self.dim + 2)
        labels = np.searchsorted(np.cumsum(self.weights)[:-1], uniforms[:, 0])
        half_df = self.degrees_of_freedom[labels] / 2
        chi_scales = np.sqrt(gammaincinv(half_df, uniforms[:, 1]) / half_df)
        centers = self.centers[labels]
        return integrate_box(
            lower, upper, centers, self.cholesky_factors, labels, uniforms[:, 2:], chi_scales
        )


@jit()
def _add_terms(z: Array, log_peaks: Array, df: Array, maxima: Array, totals: Array) -> None:
    """Add some components' terms to each point's density, which is totals * exp(maxima).

    `z`, shape (n_components * dim, n_points), has the whitened points, and is overwritten.
    """
    dim = len(z) // len(df)
    previous_maxima = maxima.copy()
    for k in range(len(df)):
        rate = 1 / df[k]
        power = (df[k] + dim) / 2
        for t in range(0, len(maxima), LANE_COUNT):
            squared_radius = broadcast(0.0)
            for i in range(k * dim, (k + 1) * dim):
                squared_radius += load(z, (i, t)) * load(z, (i, t))
            base = 1 + rate * squared_radius
            log_term = log_peaks[k] - power * approximate_log(base)
            log_term = select_if_less(base, np.inf, log_term, -np.inf)
            store(z, (k, t), log_term)
            store(maxima, (t,), maximum(load(maxima, (t,)), log_term))
    for t in range(0, len(maxima), LANE_COUNT):
        largest = load(maxima, (t,))
        total = load(totals, (t,)) * approximate_exp(load(previous_maxima, (t,)) - largest)
        for k in range(len(df)):
            total += approximate_exp(load(z, (k, t)) - largest)
        store(totals, (t,), total)
