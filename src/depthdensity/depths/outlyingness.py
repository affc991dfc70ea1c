"""Outlyingness, after Stahel (1981) and Donoho (1982).

The outlyingness of x is the maximum of |u'x - median(u'X)| / MAD(u'X) over directions u, which is
1 / projection depth - 1. Unlike that depth, this version stays finite where most rows are tied or
the columns outnumber the rows. In return it is invariant only to the columns' units, and not to
every affine transform.
"""

from dataclasses import dataclass

import numpy as np

from depthdensity.core.jit import jit
from depthdensity.core.seeds import derive_generator
from depthdensity.core.threads import map_rows
from depthdensity.core.validation import Array
from depthdensity.preprocessing.robust_scaling import compute_median_and_scale

POINTS_PER_TILE = 64


@dataclass(frozen=True)
class OutlyingnessTuning:
    """The tuned values of `Outlyingness`."""

    # This many rows estimate a MAD to within 2%.
    max_reference_rows: int = 4000
    # Each kind of direction gets this many projections, within the bounds on its count.
    projection_budget: int = 2 * 10**6
    min_directions: int = 64
    max_directions: int = 1000
    # The fraction of the rows that defines the whitening; the rest may be outliers.
    inlier_fraction: float = 0.75
    # From a row of an outlying cluster, the power iteration has nearly converged by then.
    skewness_iterations: int = 10
    # By chance, neither 2% of the rows nor d / 3 of them lie this many MADs from the median.
    cluster_mad_threshold: float = 5
    min_cluster_size: int = 3
    # With fewer, a hyperplane through some rows passes near most rows by chance.
    min_rows_per_column: int = 3
    # Above this dimension, almost every hyperplane through d rows contains an outlier.
    max_hyperplane_dim: int = 10


TUNING = OutlyingnessTuning()


class Outlyingness:
    """Stahel-Donoho outlyingness over finitely many directions, which is a lower bound.

    Parameters
    ----------
    data
        The sample, shape (n_samples, dim).
    total_row_count
        The number of rows from which `data` was subsampled. More rows get fewer directions.
    """

    def __init__(self, data: Array, total_row_count: int = 0) -> None:
        n_samples, dim = data.shape
        self.center, self.scale = compute_median_and_scale(data)
        # This fraction of the scale is added to every MAD, so that a MAD of 0 does not make an
        # outlier of a 1 among 0s. It is 0 for untied data.
        self.tie_fractions = ((data == self.center).sum(axis=0) - 1) / n_samples
        rng = derive_generator(0, "outlyingness")
        # Sort by an oblique projection, so that the subsample is independent of the row order.
        order = np.argsort(data @ (rng.uniform(1, 2, dim) / self.scale))
        n_reference = min(n_samples, TUNING.max_reference_rows)
        ranks = np.linspace(0, n_samples - 1, n_reference).round().astype(int)
        self.reference_rows = self._standardize(data[order[ranks]])
        self.slopes = np.empty((dim, 0))
        self.offsets = np.empty(0)
        column_mads = np.median(np.abs(self.reference_rows), axis=0)
        self.axis_scales = np.hypot(column_mads, self.tie_fractions)
        if dim > 1:
            budget = TUNING.projection_budget // max(n_samples, total_row_count, dim * dim)
            n_directions = int(np.clip(budget, TUNING.min_directions, TUNING.max_directions))
            self._generate_directions(n_directions, rng)

    def __call__(self, points: Array) -> Array:
        """Return the outlyingness of each row of `points`, shape (n_points,)."""
        return map_rows(lambda rows: self._compute_outlyingness(self._standardize(rows)), points)

    def _generate_directions(self, n_directions: int, rng: np.random.Generator) -> None:
        """Add random, hyperplane-normal, maximum-skewness and whitened random directions."""
        rows = self.reference_rows
        n_rows, dim = rows.shape
        self._add_directions(rng.normal(size=(n_directions, dim)))
        if n_rows < TUNING.min_rows_per_column * dim:
            return
        if dim <= TUNING.max_hyperplane_dim:
            subsets = np.array(
                [rng.choice(n_rows, dim, replace=False) for _ in range(n_directions)]
            )
            edges = rows[subsets[:, 1:]] - rows[subsets[:, :1]]
            self._add_directions(np.linalg.svd(edges).Vh[:, -1])
        self._add_directions(self._find_skewness_directions(rng))
        # Without whitening, random directions miss the low-variance axes of correlated columns.
        order = np.argsort(self._compute_outlyingness(rows))
        inliers = rows[order[: int(TUNING.inlier_fraction * n_rows)]]
        directions = np.vstack([np.eye(dim), rng.normal(size=(n_directions, dim))])
        self._add_directions(directions @ self._compute_whitening_matrix(inliers).T)

    def _standardize(self, points: Array) -> Array:
        with np.errstate(over="ignore"):  # Clipped, so that no sum or square overflows.
            return np.clip((points - self.center) / self.scale, -1e100, 1e100)

    def _compute_whitening_matrix(self, rows: Array) -> Array:
        eigenvalues, eigenvectors = np.linalg.eigh(np.cov(rows.T) + np.diag(self.tie_fractions**2))
        return eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-12 * eigenvalues.max()))

    def _find_skewness_directions(self, rng: np.random.Generator) -> Array:
        """Find local maxima of skewness by power iteration. An outlying cluster lies along one."""
        n_rows, dim = self.reference_rows.shape
        whitening = self._compute_whitening_matrix(self.reference_rows)
        whitened = (self.reference_rows - self.reference_rows.mean(axis=0)) @ whitening
        start_indices = rng.integers(n_rows, size=TUNING.min_directions)
        directions = whitened[start_indices] + rng.normal(0, 0.01, dim)
        for _ in range(TUNING.skewness_iterations):
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            directions += (directions @ whitened.T) ** 2 @ whitened / n_rows
        # Discard a direction that isolates only one or two rows, since every row has one.
        projections = np.sort(directions @ whitened.T)
        projections -= np.median(projections, axis=1, keepdims=True)
        cluster_size = max(TUNING.min_cluster_size, n_rows // 50, dim // 3)
        mads = np.median(np.abs(projections), axis=1)
        has_cluster = projections[:, -cluster_size] > TUNING.cluster_mad_threshold * mads
        return directions[has_cluster] @ whitening.T

    def _add_directions(self, directions: Array) -> None:
        directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
        projections = directions @ self.reference_rows.T
        medians = np.median(projections, axis=1)
        mads = np.median(np.abs(projections - medians[:, None]), axis=1)
        tie_scales = np.linalg.norm(directions * self.tie_fractions, axis=1)
        # Linearly dependent columns give a MAD of round-off error, which must not rank the rows.
        scales = np.maximum(np.hypot(mads, tie_scales), 1e-6)
        self.slopes = np.hstack([self.slopes, directions.T / scales])
        self.offsets = np.append(self.offsets, medians / scales)

    def _compute_outlyingness(self, standardized: Array) -> Array:
        padded = np.pad(standardized, [(0, -len(standardized) % POINTS_PER_TILE), (0, 0)])
        oblique_maxima = _find_max_deviations(
            np.ascontiguousarray(padded), np.ascontiguousarray(self.slopes.T), self.offsets
        )
        axis_maxima = np.abs(np.divide(standardized, self.axis_scales, order="F")).max(axis=1)
        return np.maximum(oblique_maxima[: len(standardized)], axis_maxima)


@jit()
def _find_max_deviations(points: Array, slopes: Array, offsets: Array) -> Array:
    """Return the row maxima of `abs(points @ slopes.T - offsets)`, for whole tiles of points."""
    maxima = np.zeros(len(points))
    projections = np.empty((len(slopes), POINTS_PER_TILE))
    for start in range(0, len(points), POINTS_PER_TILE):
        np.dot(slopes, points[start : start + POINTS_PER_TILE].T, projections)
        tile_maxima = maxima[start : start + POINTS_PER_TILE]
        for k in range(len(slopes)):
            offset = offsets[k]
            for i in range(len(tile_maxima)):
                tile_maxima[i] = max(tile_maxima[i], abs(projections[k, i] - offset))
    return maxima
