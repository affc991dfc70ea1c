"""Fitting `DepthDensity`: a radial density on the volume-equivalent radius of each depth region."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from depthdensity.core.validation import Array, Seed
from depthdensity.densities.depth_ordered import DepthOrderedDensity
from depthdensity.densities.elliptical import EllipticalDensity
from depthdensity.densities.integration import (
    Proposal,
    estimate_integration_error,
    require_integrable,
)
from depthdensity.depths import DepthChoice
from depthdensity.depths.base import Depth
from depthdensity.depths.mahalanobis import MahalanobisDepth
from depthdensity.depths.registry import get_depth_class
from depthdensity.estimators.radial.ellipsoid import Ellipsoid
from depthdensity.estimators.radial.radial_density import (
    RadialDensity,
    fit_radial_density,
    select_smoothest,
)
from depthdensity.estimators.radial.tuning import DEPTH_DENSITY_TUNING as TUNING
from depthdensity.estimators.radial.tuning import DEPTH_KDE_TUNING as KDE_TUNING
from depthdensity.estimators.radial.volume_radius import VolumeRadius, refine_integration


@dataclass
class DepthFit:
    """A fitted density that is a function of depth.

    Attributes
    ----------
    density : EllipticalDensity or DepthOrderedDensity
        The estimate, in the coordinates of the data.
    radial_density : RadialDensity
        The density of whitened points as a function of the volume-equivalent radius.
    depth : Depth or None
        The depth of whitened points; None for Mahalanobis depth.
    integration_error : float
        Standard error of the total mass.
    """

    density: EllipticalDensity | DepthOrderedDensity
    radial_density: RadialDensity
    depth: Depth | None = None
    integration_error: float = 0.0

    @property
    def held_out(self) -> Array:
        """First-order leave-one-out log densities at fixed tuning, shape (n_samples,)."""
        return self.radial_density.held_out - self.density.whitening.log_volume


def check_depth_size(choice: DepthChoice, row_count: int, dim: int, point_count: int) -> None:
    """Raise ValueError if a density based on this depth would exceed a size limit.

    Parameters
    ----------
    choice : str, mapping or callable
        The estimator's `depth` parameter.
    row_count, dim : int
        Shape of the training data.
    point_count : int
        Number of evaluation points.
    """
    depth_class, options = get_depth_class(choice)
    if depth_class is not MahalanobisDepth:
        require_integrable(dim)
        depth_class.check_size(row_count, dim, max(point_count, row_count), **options)


def fit_elliptical(ellipsoid: Ellipsoid) -> DepthFit:
    """Return the fit for Mahalanobis depth, whose regions are the contours of `ellipsoid`."""
    radial_density = fit_radial_density(ellipsoid.radii, ellipsoid.is_anisotropic)
    return DepthFit(EllipticalDensity(ellipsoid.whitening, radial_density.table), radial_density)


def fit_depth_ordered(
    rows: Array,
    ellipsoid: Ellipsoid,
    make_depth: Callable[..., Depth],
    seed: Seed,
    low_precision: bool = False,
) -> DepthFit:
    """Fit a density for any depth, with the volumes of its regions from importance sampling.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, n_features)
        Dequantized training rows.
    ellipsoid : Ellipsoid
        The result of `fit_ellipsoid` for these rows.
    make_depth : callable
        Builds the depth from the whitened rows.
    seed : int, Generator or None
        Seeds the integration points and an approximate depth.
    low_precision : bool, default=False
        Allow an error of a few percent in the mass, as for held-out scores and intervals.

    Returns
    -------
    DepthFit
        The fit at the depth's tuning that leave-one-out likelihood selects.
    """
    radii = ellipsoid.radii
    rng = np.random.default_rng(seed)
    whitened = ellipsoid.whitening.whiten(rows)
    proposal = Proposal(whitened)
    draw_points = proposal.make_sobol_sampler(rng)
    if low_precision and radii.dim <= TUNING.low_precision_max_dim:
        points = draw_points(TUNING.low_precision_point_count)
    else:
        points = draw_points(proposal.initial_point_count)
    # Each row's depth depends on the other rows, which biases cross-validation below this value.
    min_bandwidth = 1 / np.sqrt(len(whitened))

    def fit_candidate(
        volume_ratios: tuple[float, float],
        depth: Depth,
        loo_log_depths: Array,
        points: Array,
        log_depths: Array,
    ) -> tuple[tuple[VolumeRadius, RadialDensity], Array]:
        volume_radius = VolumeRadius(depth, proposal, points, log_depths, volume_ratios)
        log_radii = volume_radius.compute_log_radii(loo_log_depths, radii.log_radii)
        radial_density = fit_radial_density(
            replace(radii, log_radii=log_radii),
            ellipsoid.is_anisotropic,
            min_bandwidth,
            forbid_annular=depth.follows_density,
        )
        ratios = volume_radius.compute_importance_ratios(radial_density.table)
        return (volume_radius, radial_density), ratios

    untuned_depth = make_depth(whitened, random_state=rng, whitened=True)
    candidates = [
        (depth, depth.loo_log_depth(), points, depth.log_depth(points))
        for depth in untuned_depth.tunings()
    ]
    volume_ratios = TUNING.volume_ratios
    fits = [fit_candidate(volume_ratios, *candidate) for candidate in candidates]
    log_likelihoods = [radii.weights @ fit.held_out for (_, fit), _ in fits]
    selected = select_smoothest(log_likelihoods)
    depth, loo_log_depths, _, log_depths = candidates[selected]
    _, ratios = initial = fits[selected]
    variance_per_point = len(points) * estimate_integration_error(ratios) ** 2
    if variance_per_point > TUNING.elongated_point_count * TUNING.target_error**2:
        (_, rounded_fit), _ = rounded = fit_candidate(
            KDE_TUNING.volume_ratios, *candidates[selected]
        )
        if radii.weights @ rounded_fit.held_out > log_likelihoods[selected]:
            volume_ratios = KDE_TUNING.volume_ratios
            initial = rounded
    (volume_radius, radial_density), error = refine_integration(
        partial(fit_candidate, volume_ratios, depth, loo_log_depths),
        depth,
        draw_points,
        points,
        log_depths,
        TUNING.low_precision_error if low_precision else TUNING.target_error,
        initial,
    )
    density = volume_radius.build_density(ellipsoid.whitening, radial_density.table)
    return DepthFit(density, radial_density, depth, error)
