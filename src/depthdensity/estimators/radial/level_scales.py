"""The scales s >= 0 on which `DepthKDE` smooths, and the volume per unit of s on each.

A level is a value of s. It decreases with depth, and is 0 at the deepest point.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import logsumexp

from depthdensity.core.geometry import compute_log_radii, compute_squared_norms
from depthdensity.core.validation import Array, ColumnNames, Seed
from depthdensity.densities.base import Density
from depthdensity.densities.depth_ordered import DepthOrderedDensity
from depthdensity.densities.elliptical import EllipticalDensity
from depthdensity.densities.integration import Proposal, estimate_integration_error, stratify_ratios
from depthdensity.densities.radial_table import ProfileDistribution
from depthdensity.depths.base import Depth
from depthdensity.estimators.radial.multivariate_t import fit_robust_t
from depthdensity.estimators.radial.tuning import DEPTH_KDE_TUNING as TUNING
from depthdensity.preprocessing.dequantization import DequantizedData
from depthdensity.preprocessing.whitening import Whitening, require_enough_rows
from depthdensity.smoothing.binning import merge_sorted
from depthdensity.smoothing.boundary_kde import BoundaryKDE, SmoothingPath
from depthdensity.smoothing.kernels import Kernel
from depthdensity.smoothing.mahalanobis_levels import (
    get_denominator_boundary,
    get_mahalanobis_levels,
)

# Maps levels to the log density of whitened points at those levels.
type Profile = Callable[[Array], Array]

MAX_LEVEL_VALUE = 1e100  # Above this level the estimate is 0 to any precision.


class IntegrationError(ValueError):
    """The standard error of the estimate's mass exceeds its limit."""


class MahalanobisScale:
    """The squared Mahalanobis distance, s = q, whose volume per level has a closed form.

    Parameters
    ----------
    whitening : Whitening
        The center and the scatter matrix.
    kernel : Kernel
        Kernel of the smoothed denominator.
    boundary : str
        Boundary correction of the numerator.
    bandwidth_ratio : float
        h_f / h, or 0 for the exact volume.
    """

    def __init__(
        self, whitening: Whitening, kernel: Kernel, boundary: str, bandwidth_ratio: float
    ) -> None:
        self.whitening = whitening
        self.dim = len(whitening.center)
        self.volumes = get_mahalanobis_levels(self.dim, kernel, boundary, bandwidth_ratio)

    def compute_levels(self, points: Array) -> Array:
        """Return the level of each point, shape (n_points,)."""
        return self.whitening.compute_squared_radii(points)

    def compute_depths(self, points: Array) -> Array:
        """Return the depth of each point, shape (n_points,)."""
        return 1 / (1 + self.compute_levels(points))

    def compute_training_levels(self, rows: Array) -> Array:
        """Return the level of each row, clipped to `MAX_LEVEL_VALUE`, shape (n_samples,)."""
        return np.minimum(self.compute_levels(rows), MAX_LEVEL_VALUE)

    def build_denominator_path(self, levels: Array) -> SmoothingPath:
        """Return a function from bandwidths to log L, shape (n_bandwidths, n_levels)."""
        return partial(self.volumes.compute_log_denominator, levels)

    def build_mass_path(self, numerator: BoundaryKDE) -> SmoothingPath:
        """Return a function from bandwidths to the log total mass, shape (n_bandwidths,)."""
        return partial(self.volumes.compute_log_mass, numerator)

    def build_density(self, profile: Profile, build_grid: Callable[[], Array]) -> Density:
        """Return the density with this `profile`; `build_grid` gives levels to tabulate it at."""
        return EllipticalDensity(self.whitening, ProfileDistribution(self.dim, profile, build_grid))


class SampledScale:
    """The scale of any depth D, with the volume per level from importance sampling.

    Up to a shift, s = -D if the depth is 0 outside the convex hull, and s = -log D otherwise.
    The Sobol points fill a ball that contains every row except outliers. The estimate is 0 outside
    that ball, where no volume is measured. Rows outside it are excluded, since each would add a
    spike to every depth region.

    Parameters
    ----------
    data : ndarray of shape (n_samples, n_features)
        Training rows.
    dequantized : DequantizedData
        The same rows without ties, for the robust whitening and the proposal.
    names : column names or None
        For error messages.
    make_depth : callable
        Builds the depth from the whitened rows.
    seed : int, Generator or None
        Seeds the integration points and an approximate depth.
    kernel : Kernel
        Kernel of the smoothed denominator.
    boundary : str
        Boundary correction of the numerator.
    bandwidth_ratio : float
        h_f / h.
    known_whitening : Whitening, optional
        Replaces the robust whitening.
    use_max_points : bool, default=False
        Whether to start with the maximum number of integration points.

    Attributes
    ----------
    inlier_mask : ndarray of shape (n_samples,)
        True for the rows inside the ball.
    """

    def __init__(
        self,
        data: Array,
        dequantized: DequantizedData,
        names: ColumnNames,
        make_depth: Callable[..., Depth],
        seed: Seed,
        kernel: Kernel,
        boundary: str,
        bandwidth_ratio: float,
        known_whitening: Whitening | None = None,
        use_max_points: bool = False,
    ) -> None:
        dim = data.shape[1]
        rng = np.random.default_rng(seed)
        require_enough_rows(len(dequantized.rows), dim)
        t_fit, outlier_mask = fit_robust_t(dequantized.rows, dequantized.weights, names)
        self.bandwidth_ratio = bandwidth_ratio
        self.whitening = known_whitening or t_fit.whitening
        self.proposal = Proposal(self.whitening.whiten(dequantized.rows[~outlier_mask]), bound=max)
        log_radii = compute_log_radii(self.whitening.compute_squared_radii(data))
        self.inlier_mask = log_radii < self.proposal.log_bound
        # For dim <= 2 the exact depths are fast enough, and they give the exact convex hull.
        self.depth = make_depth(
            self.whitening.whiten(data[self.inlier_mask]), random_state=rng, whitened=dim > 2
        )
        draw_points = self.proposal.make_sobol_sampler(rng)
        row_log_depths = self.depth.log_depth(self.depth.data)
        self.unshifted_row_levels = self._convert_to_unshifted_levels(row_log_depths)

        point_count = TUNING.max_point_count if use_max_points else TUNING.initial_point_count
        points = draw_points(point_count)
        levels, log_proposal = self._evaluate_points(points)
        while not self._has_converged(levels, log_proposal):
            if len(levels) >= TUNING.max_point_count:
                break
            new_points = draw_points(len(levels))
            new_levels, new_log_proposal = self._evaluate_points(new_points)
            points = np.vstack([points, new_points])
            levels = np.append(levels, new_levels)
            log_proposal = np.append(log_proposal, new_log_proposal)

        self.origin = levels.min()
        self.point_levels = levels - self.origin
        self.point_log_proposal = log_proposal
        self.point_log_norms = compute_log_radii(compute_squared_norms(points))
        in_support = np.isfinite(levels)
        point_volumes = np.exp(-log_proposal[in_support]) / len(levels)
        levels, volumes = _merge_levels(self.point_levels[in_support], point_volumes)
        self.volumes = BoundaryKDE(levels, volumes, kernel, get_denominator_boundary(boundary))
        self._cached_log_volumes = (np.empty(0), np.empty(0))

    def compute_levels(self, points: Array) -> Array:
        """Return the level of each point, infinite where the estimate is 0, shape (n_points,)."""
        whitened = self.whitening.whiten(points)
        in_ball = compute_log_radii(compute_squared_norms(whitened)) < self.proposal.log_bound
        return np.where(in_ball, self._compute_whitened_levels(whitened), np.inf)

    def compute_depths(self, points: Array) -> Array:
        """Return the depth of each point, shape (n_points,)."""
        return self.depth(self.whitening.whiten(points))

    def compute_training_levels(self) -> Array:
        """Return the levels of the rows in `inlier_mask`, shape (n_inliers,)."""
        return np.clip(self.unshifted_row_levels - self.origin, 0, self.volumes.values[-1])

    def build_denominator_path(self, levels: Array) -> SmoothingPath:
        """Return a function from bandwidths to log L, shape (n_bandwidths, n_levels).

        It interpolates between the levels of the integration points, so that the estimate has no
        pole at a level without a point.
        """
        knots = self.volumes.values
        return lambda bandwidths: np.array(
            [np.interp(levels, knots, row) for row in self._compute_log_volumes(bandwidths)]
        )

    def build_mass_path(self, numerator: BoundaryKDE) -> SmoothingPath:
        """Return a function from bandwidths to the log total mass, shape (n_bandwidths,)."""
        numerator_path = numerator.make_smoothing_path(self.volumes.values)
        return lambda bandwidths: logsumexp(
            numerator_path(bandwidths) - self._compute_log_volumes(bandwidths),
            b=self.volumes.weights,
            axis=1,
        )

    def build_density(self, profile: Profile, build_grid: Callable[[], Array]) -> Density:
        """Return the density with this `profile`, or raise `IntegrationError`.

        `build_grid` is unused; it matches the signature of `MahalanobisScale.build_density`.
        """
        ratios = np.exp(profile(self.point_levels) - self.point_log_proposal)
        relative_error = estimate_integration_error(ratios) / ratios.mean()
        if relative_error > TUNING.max_error:
            raise IntegrationError(
                f"the normalizing constant has relative standard error {relative_error:.3g}, above "
                f"the limit {TUNING.max_error}, after {len(ratios)} integration points; increase "
                "bandwidth, choose another depth, or use DepthDensity"
            )
        log_density = partial(self._compute_log_density, profile)
        ratios = stratify_ratios(ratios, self.point_log_norms)
        return DepthOrderedDensity(self.whitening, log_density, self.proposal, ratios)

    def _compute_log_volumes(self, bandwidths: Array) -> Array:
        """Return log L at the merged levels, shape (n_bandwidths, n_levels)."""
        # The denominator and the mass are evaluated at the same bandwidths in succession.
        cached_bandwidths, log_volumes = self._cached_log_volumes
        if not np.array_equal(cached_bandwidths, bandwidths):
            log_volumes = self.volumes.make_smoothing_path(self.volumes.values)(
                self.bandwidth_ratio * bandwidths
            )
            self._cached_log_volumes = (bandwidths.copy(), log_volumes)
        return log_volumes

    def _evaluate_points(self, points: Array) -> tuple[Array, Array]:
        """Return the unshifted levels, and the log proposal density where there can be mass."""
        levels = self._convert_to_unshifted_levels(self.depth.log_depth(points))
        log_proposal = np.zeros(len(points))
        can_have_mass = np.isfinite(levels) | np.isinf(self.unshifted_row_levels).any()
        log_proposal[can_have_mass] = self.proposal.log_density(points[can_have_mass])
        return levels, log_proposal

    def _has_converged(self, levels: Array, log_proposal: Array) -> bool:
        """Check the integration error of a histogram estimate, which needs no bandwidth."""
        row_levels = self.unshifted_row_levels
        point_count_ratio = len(levels) / self.proposal.initial_point_count
        in_hull_count = np.isfinite(levels).sum()
        if point_count_ratio >= 1 and in_hull_count < TUNING.min_points_in_hull:
            raise ValueError(
                f"the depth is 0 at all but {in_hull_count} of {len(levels)} integration points, "
                f"and estimating the volume of its regions needs {TUNING.min_points_in_hull}; "
                "use more rows or DepthDensity"
            )
        edges = np.unique(np.quantile(row_levels, np.linspace(0.1, 1, 10), method="lower"))
        row_counts = np.bincount(np.searchsorted(edges, row_levels), minlength=len(edges) + 1)
        bins = np.searchsorted(edges, levels)
        volumes = np.exp(-log_proposal)
        ratios = row_counts[bins] * volumes / np.bincount(bins, volumes)[bins]
        # With fewer points than the proposal's default, the error estimate is less reliable, so
        # the target is stricter.
        target_error = TUNING.target_error * min(point_count_ratio, 1)
        return bool(estimate_integration_error(ratios) < target_error * ratios.mean())

    def _compute_log_density(self, profile: Profile, whitened: Array) -> Array:
        return profile(self._compute_whitened_levels(whitened))

    def _convert_to_unshifted_levels(self, log_depths: Array) -> Array:
        if not self.depth.zero_outside_hull:
            return -log_depths
        return np.where(np.isfinite(log_depths), -np.exp(log_depths), np.inf)

    def _compute_whitened_levels(self, whitened: Array) -> Array:
        unshifted = self._convert_to_unshifted_levels(self.depth.log_depth(whitened))
        return np.maximum(unshifted - self.origin, 0)


def _merge_levels(levels: Array, volumes: Array) -> tuple[Array, Array]:
    """Return at most `max_levels` distinct levels and their volumes, finest in the two tails."""
    levels, inverse = np.unique(levels, return_inverse=True)
    volumes = np.bincount(inverse, volumes)
    if len(levels) <= TUNING.max_levels:
        return levels, volumes
    return merge_sorted(levels, volumes, np.arange(len(levels)) + 0.5, TUNING.max_levels)
