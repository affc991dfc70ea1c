"""The volume-equivalent radius: that of the ball with the same volume as a depth region.

On this scale, the volume per level is known for every depth.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from depthdensity.core.geometry import (
    compute_log_ball_volume,
    compute_log_radii,
    compute_squared_norms,
)
from depthdensity.core.jit import jit
from depthdensity.core.limits import warn_unconverged
from depthdensity.core.validation import Array
from depthdensity.densities.depth_ordered import DepthOrderedDensity
from depthdensity.densities.integration import (
    MAX_INTEGRATION_POINTS,
    Proposal,
    estimate_integration_error,
    stratify_ratios,
)
from depthdensity.densities.radial_table import RadialTable
from depthdensity.depths.base import Depth
from depthdensity.preprocessing.whitening import Whitening

MAX_KEY = 1e300  # Replaces the infinite key of a depth of 0, so that differences are defined.
SEARCHES_PER_TILE = 64  # Binary searches advance together, so that their cache misses overlap.


class _Ranking(NamedTuple):
    """Maps a (key, tie-breaker) pair to the volume-equivalent log radius of the set before it."""

    sorted_pairs: Array
    log_radii: Array


@jit()
def _interpolate_pairs(
    sorted_pairs: Array, values: Array, keys: Array, tie_breakers: Array
) -> Array:
    """Interpolate `values` between the neighbors of each pair in lexicographic order.

    The interpolation is linear in the key or, where that is tied, in the tie-breaker.
    """
    results = np.empty(len(keys))
    indices = np.empty(SEARCHES_PER_TILE, np.uintp)
    for start in range(0, len(keys), SEARCHES_PER_TILE):
        tile_keys = keys[start : start + SEARCHES_PER_TILE]
        tile_tie_breakers = tie_breakers[start : start + SEARCHES_PER_TILE]
        indices[:] = 0
        length = len(values) - 1
        while length > 1:
            half = np.uintp(length // 2)
            for i in range(len(tile_keys)):
                key = sorted_pairs[indices[i] + half, 0]
                is_before = sorted_pairs[indices[i] + half, 1] < tile_tie_breakers[i]
                is_before = (key < tile_keys[i]) | ((key == tile_keys[i]) & is_before)
                indices[i] += half * np.uintp(is_before)
            length -= length // 2
        for i in range(len(tile_keys)):
            lower = np.intp(indices[i])
            offset = tile_keys[i] - sorted_pairs[lower, 0]
            step = sorted_pairs[lower + 1, 0] - sorted_pairs[lower, 0]
            if step == 0 and offset == 0:
                offset = tile_tie_breakers[i] - sorted_pairs[lower, 1]
                step = sorted_pairs[lower + 1, 1] - sorted_pairs[lower, 1]
            fraction = min(offset / step, 1.0) if offset > 0 else 0.0
            results[start + i] = values[lower] + fraction * (values[lower + 1] - values[lower])
    return results


def _rank_points(
    keys: Array, tie_breakers: Array, volumes: Array, dim: int
) -> tuple[_Ranking, Array]:
    """Return the ranking of the points, and its value at each of them."""
    order = np.argsort(keys + 1j * tie_breakers)  # NumPy sorts complex numbers lexicographically.
    cumulative_volumes = np.append(volumes[order[0]] / 2, np.cumsum(volumes[order[:-1]]))
    log_radii = (np.log(cumulative_volumes) - compute_log_ball_volume(dim)) / dim
    point_log_radii = np.empty(len(keys))
    point_log_radii[order] = log_radii
    return _Ranking(np.column_stack([keys[order], tie_breakers[order]]), log_radii), point_log_radii


class VolumeRadius:
    """The volume-equivalent radius of whitened points z, ordered by depth and then by |z|.

    Beyond the proposal's bound the radius is |z|.

    Parameters
    ----------
    depth : Depth
        Depth of whitened points.
    proposal : Proposal
        The importance sampling density.
    points : ndarray of shape (n_points, n_features)
        Integration points, drawn from `proposal`.
    log_depths : ndarray of shape (n_points,)
        Their log depths.
    volume_ratios : tuple of float
        Each depth region is extended to contain the ball of the first multiple of its volume, and
        intersected with the ball of the second.
    """

    def __init__(
        self,
        depth: Depth,
        proposal: Proposal,
        points: Array,
        log_depths: Array,
        volume_ratios: tuple[float, float],
    ) -> None:
        with np.errstate(divide="ignore"):
            self.log_radius_ratios = np.log(volume_ratios) / proposal.dim
        self.depth = depth
        self.proposal = proposal
        log_norms = compute_log_radii(compute_squared_norms(points))
        self.point_log_norms = log_norms
        self.point_log_proposal = proposal.log_density(points)
        volumes = np.exp(-self.point_log_proposal) / len(points)
        keys = np.minimum(-log_depths, MAX_KEY)
        self.depth_ranking, log_radii = _rank_points(keys, log_norms, volumes, proposal.dim)
        # Clipping changes the volumes of the regions, so they are measured again.
        clipped = self._clip_regions(log_radii, log_norms)
        ranking, log_radii = _rank_points(clipped, log_norms, volumes, proposal.dim)
        self.clipped_pairs = ranking.sorted_pairs
        self.log_corrections = ranking.log_radii - self.clipped_pairs[:, 0]
        self.point_log_radii = np.minimum(log_radii, proposal.log_bound)

    def build_density(self, whitening: Whitening, table: RadialTable) -> DepthOrderedDensity:
        """Return the density that is `table` at the volume-equivalent radius."""
        log_density = partial(self._compute_log_density, table)
        ratios = stratify_ratios(self.compute_importance_ratios(table), self.point_log_norms)
        return DepthOrderedDensity(whitening, log_density, self.proposal, ratios, table)

    def evaluate_log_radii(self, points: Array) -> Array:
        """Return the volume-equivalent log radii of whitened `points`, shape (n_points,)."""
        log_norms = compute_log_radii(compute_squared_norms(points))
        return self.compute_log_radii(self.depth.log_depth(points), log_norms)

    def compute_log_radii(self, log_depths: Array, log_norms: Array) -> Array:
        """Return the volume-equivalent log radii from log depth and log |z|, shape (n_points,)."""
        log_bound = self.proposal.log_bound
        keys = np.minimum(-log_depths, MAX_KEY)
        log_radii = _interpolate_pairs(*self.depth_ranking, keys, log_norms)
        log_radii = self._clip_regions(log_radii, log_norms)
        log_radii += _interpolate_pairs(
            self.clipped_pairs, self.log_corrections, log_radii, log_norms
        )
        return np.where(log_norms < log_bound, np.minimum(log_radii, log_bound), log_norms)

    def compute_importance_ratios(self, table: RadialTable) -> Array:
        """Return estimate / proposal at the integration points, shape (n_points,).

        Their mean estimates the mass inside the proposal's bound.
        """
        return np.exp(table.log_density(self.point_log_radii) - self.point_log_proposal)

    def _compute_log_density(self, table: RadialTable, points: Array) -> Array:
        return table.log_density(self.evaluate_log_radii(points))

    def _clip_regions(self, log_radii: Array, log_norms: Array) -> Array:
        """Confine each depth region between the two balls that `volume_ratios` defines."""
        inner, outer = self.log_radius_ratios
        return np.clip(log_radii, log_norms - outer, log_norms - inner)


def refine_integration[Fit](
    fit: Callable[[Array, Array], tuple[Fit, Array]],
    depth: Depth,
    draw_points: Callable[[int], Array],
    points: Array,
    log_depths: Array,
    target_error: float,
    initial: tuple[Fit, Array] | None = None,
) -> tuple[Fit, float]:
    """Double the integration points until the mass has a standard error of `target_error`.

    Parameters
    ----------
    fit : callable
        Maps integration points and their log depths to a fit and its importance ratios.
    depth : Depth
        Depth of whitened points.
    draw_points : callable
        Returns that many further integration points.
    points : ndarray of shape (n_points, n_features)
        The initial integration points.
    log_depths : ndarray of shape (n_points,)
        Their log depths.
    target_error : float
        If `MAX_INTEGRATION_POINTS` do not attain it, a warning is issued.
    initial : tuple, optional
        The result of `fit` at the initial points, if it is already known.

    Returns
    -------
    result
        The last fit.
    error : float
        The standard error of its mass.
    """
    result, ratios = initial or fit(points, log_depths)
    while (error := estimate_integration_error(ratios)) > target_error:
        if len(points) >= MAX_INTEGRATION_POINTS:
            warn_unconverged(
                f"the total mass has standard error {error:.2%}, above the target "
                f"{target_error:.2%}, after {len(points)} integration points"
            )
            break
        new_points = draw_points(len(points))
        points = np.vstack([points, new_points])
        log_depths = np.append(log_depths, depth.log_depth(new_points))
        result, ratios = fit(points, log_depths)
    return result, error
