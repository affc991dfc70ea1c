"""The 1997 kernel formula on the volume-equivalent radius rho of the depth regions.

The level is s = asinh(rho / m), with m the rows' median radius. It is linear near the center and
logarithmic in the tails, so one bandwidth suits both. Its volume per level has a closed form.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri, gammaincc

from depthdensity.core.geometry import compute_log_ball_volume, compute_log_radii
from depthdensity.core.jit import jit
from depthdensity.core.validation import Array, ColumnNames, Seed
from depthdensity.core.vector_math import approximate_exp, approximate_log
from depthdensity.densities.base import Density
from depthdensity.densities.elliptical import EllipticalDensity
from depthdensity.densities.integration import Proposal
from depthdensity.densities.radial_table import RadialTable, make_radial_knots
from depthdensity.depths.base import Depth
from depthdensity.depths.mahalanobis import MahalanobisDepth
from depthdensity.estimators.radial.ellipsoid import Ellipsoid, fit_ellipsoid
from depthdensity.estimators.radial.tuning import DEPTH_KDE_TUNING as TUNING
from depthdensity.estimators.radial.volume_radius import VolumeRadius, refine_integration
from depthdensity.preprocessing.dequantization import dequantize_full_rank
from depthdensity.smoothing.boundary_kde import (
    BoundaryKDE,
    SmoothingPath,
    compute_silverman_bandwidth,
)
from depthdensity.smoothing.kernels import Kernel

KNOT_STRIDE = 3  # A third of the usual knots resolve a kernel of a tenth of the levels' spread.
LEGENDRE_NODES, LEGENDRE_WEIGHTS = np.polynomial.legendre.leggauss(20)
MAX_BANDWIDTH = 1e4  # A larger one is as flat over the knots, and overflows the denominator.
GAUSSIAN_RADIUS = 4.5  # In bandwidths. The kernel's mass beyond it is below 1e-5.


class RadiusSmoother:
    """A kernel estimate of the density of the levels, divided by the smoothed volume per level.

    Parameters
    ----------
    ellipsoid : Ellipsoid
        The whitening, and the rows' weights and leave-one-out Mahalanobis radii.
    kernel : Kernel
        Kernel of the numerator and the denominator.
    bandwidth_ratio : float
        The denominator's bandwidth over the numerator's, h_f / h.
    volume_radius : VolumeRadius, optional
        The radius of any depth but Mahalanobis.
    loo_log_depths : ndarray of shape (n_samples,), optional
        The rows' leave-one-out log depths, required with `volume_radius`.
    """

    def __init__(
        self,
        ellipsoid: Ellipsoid,
        kernel: Kernel,
        bandwidth_ratio: float,
        volume_radius: VolumeRadius | None = None,
        loo_log_depths: Array | None = None,
    ) -> None:
        log_radii = ellipsoid.radii.log_radii
        if volume_radius is not None and loo_log_depths is not None:
            log_radii = volume_radius.compute_log_radii(loo_log_depths, log_radii)
        weights = ellipsoid.radii.weights
        self.whitening = ellipsoid.whitening
        self.dim = ellipsoid.radii.dim
        self.bandwidth_ratio = bandwidth_ratio
        self.volume_radius = volume_radius
        self.row_count = weights.sum()
        lower_quartile, self.log_median, upper_quartile = np.quantile(log_radii, [0.25, 0.5, 0.75])
        knot_scale = max(upper_quartile - lower_quartile, 1e-3)
        self.knots = make_radial_knots(self.log_median, knot_scale, log_radii)[::KNOT_STRIDE]
        self.knot_levels = self._convert_to_levels(self.knots)
        self.numerator = BoundaryKDE(
            self._convert_to_levels(log_radii), weights / weights.sum(), kernel, "none"
        )

    def compute_reference_bandwidth(self) -> float:
        """Return Silverman's rule of thumb, with at most the spread of normal data.

        Heavy tails increase the spread of the levels, but not the best bandwidth.
        """
        levels = self.numerator.values
        probabilities = (np.arange(len(levels)) + 0.5) / len(levels)
        normal_levels = np.arcsinh(np.sqrt(chdtri(self.dim, probabilities) / chdtri(self.dim, 0.5)))
        return min(
            compute_silverman_bandwidth(values, self.numerator.kernel)
            for values in (levels, normal_levels)
        )

    def compute_depths(self, points: Array) -> Array:
        """Return the depth of each point, shape (n_points,)."""
        if self.volume_radius is None:
            return 1 / (1 + self.whitening.compute_squared_radii(points))
        return self.volume_radius.depth(self.whitening.whiten(points))

    def build_density(self, bandwidth: float) -> Density:
        """Return the estimate at `bandwidth`."""
        table = self.build_table(bandwidth)
        if self.volume_radius is None:
            return EllipticalDensity(self.whitening, table)
        return self.volume_radius.build_density(self.whitening, table)

    def build_path(self, points: Array) -> SmoothingPath:
        """Return a function from bandwidths to log densities, shape (n_bandwidths, n_points)."""
        if self.volume_radius is None:
            log_radii = compute_log_radii(self.whitening.compute_squared_radii(points))
        else:
            log_radii = self.volume_radius.evaluate_log_radii(self.whitening.whiten(points))
        return self._build_radius_path(log_radii)

    def build_level_path(self, levels: Array) -> SmoothingPath:
        """Return the same function as `build_path`, for points at these `levels`."""
        return self._build_radius_path(self.log_median + np.log(np.sinh(levels)))

    def build_table(self, bandwidth: float) -> RadialTable:
        """Return the normalized estimate at `bandwidth`, as a function of the radius."""
        bandwidth = min(bandwidth, MAX_BANDWIDTH)
        return self._divide_by_volume(self.numerator(self.knot_levels, bandwidth), bandwidth)

    def _divide_by_volume(self, log_numerator: Array, bandwidth: float) -> RadialTable:
        """Return `build_table(bandwidth)`, given its numerator at the knots."""
        if log_numerator.max() == -np.inf:
            raise ValueError(
                f"the estimate has no mass at bandwidth={bandwidth}; increase bandwidth"
            )
        log_ratios = log_numerator - _compute_log_denominator(
            self.knot_levels,
            self.bandwidth_ratio * bandwidth,
            self.dim,
            self.numerator.kernel.power,
        )
        table = RadialTable(self.knots, log_ratios, self.dim)
        mode = int(log_ratios.argmax())
        if mode == 0 or self._has_significant_dip(table, mode):
            return table
        log_ratios[:mode] = log_ratios[mode]
        return RadialTable(self.knots, log_ratios, self.dim)

    def _has_significant_dip(self, table: RadialTable, mode: int) -> bool:
        """Test the row count inside the knot `mode` against a constant density, as Poisson."""
        log_volume = compute_log_ball_volume(self.dim) + self.dim * self.knots[mode]
        expected = self.row_count * np.exp(table.log_whitened_density[mode] + log_volume)
        is_inside = self.numerator.values < self.knot_levels[mode]
        observed = self.row_count * self.numerator.weights[is_inside].sum()
        return bool(gammaincc(observed + 1, expected) < TUNING.dip_significance)

    def _build_radius_path(self, log_radii: Array) -> SmoothingPath:
        numerator_path = self.numerator.make_smoothing_path(self.knot_levels)

        def compute_log_densities(bandwidths: Array) -> Array:
            bandwidths = np.minimum(bandwidths, MAX_BANDWIDTH)
            tables = map(
                self._divide_by_volume, numerator_path(bandwidths), bandwidths, strict=True
            )
            log_densities = np.array([table.log_density(log_radii) for table in tables])
            return log_densities - self.whitening.log_volume

        return compute_log_densities

    def _convert_to_levels(self, log_radii: Array) -> Array:
        return np.arcsinh(np.exp(log_radii - self.log_median))


@jit(fastmath={"contract"})
def _compute_log_denominator(levels: Array, bandwidth: float, dim: int, power: int) -> Array:
    """Return the log of the smoothed sinh(s)^(d-1) cosh(s), plus a constant, at `levels`.

    `power` is the kernel's: 0 for the Gaussian, and otherwise p in (1 - u^2)^p.
    """
    # The limits of integration, in bandwidths from the level.
    lower = -1.0
    upper = 1.0
    if not power:
        # The volume grows about as exp(d s), which shifts the integrand by d bandwidth^2.
        lower = (dim - 1) * bandwidth - GAUSSIAN_RADIUS
        upper = dim * bandwidth + dim**0.5 + GAUSSIAN_RADIUS
    level_count = len(levels)
    lengths = np.empty(level_count)
    maxima = np.empty(level_count)
    totals = np.empty(level_count)
    for i in range(level_count):
        lengths[i] = upper - max(lower, -levels[i] / bandwidth)
        maxima[i] = -np.inf
        totals[i] = 0.0
    log_terms = np.empty((len(LEGENDRE_NODES), level_count))
    factors = np.empty((len(LEGENDRE_NODES), level_count))
    for k in range(len(LEGENDRE_NODES)):
        fraction = (1 - LEGENDRE_NODES[k]) / 2
        for i in range(level_count):
            offset = upper - lengths[i] * fraction
            node = levels[i] + bandwidth * offset
            # This is 1 - exp(-2 node), which needs its series near 0.
            complement = 2 * node * (1 - node) if node < 1e-5 else 1 - approximate_exp(-2 * node)
            log_kernel = power * approximate_log(1 - offset**2) if power else -(offset**2) / 2
            log_terms[k, i] = log_kernel + dim * node + (dim - 1) * approximate_log(complement)
            factors[k, i] = 2 - complement
        for i in range(level_count):
            maxima[i] = max(maxima[i], log_terms[k, i])
    for k in range(len(LEGENDRE_NODES)):
        weight = LEGENDRE_WEIGHTS[k]
        for i in range(level_count):
            totals[i] += weight * factors[k, i] * approximate_exp(log_terms[k, i] - maxima[i])
    for i in range(level_count):
        totals[i] = maxima[i] + approximate_log(totals[i] * lengths[i])
    return totals


def fit_radius_smoother(
    data: Array,
    names: ColumnNames,
    make_depth: Callable[..., Depth],
    seed: Seed,
    kernel: Kernel,
    bandwidth_ratio: float,
) -> RadiusSmoother:
    """Dequantize and whiten the rows, and measure the volumes of the depth regions.

    Parameters
    ----------
    data : ndarray of shape (n_samples, n_features)
        Training rows.
    names : column names or None
        For error messages.
    make_depth : callable
        Builds the depth from the whitened rows.
    seed : int, Generator or None
        Seeds the integration points and an approximate depth.
    kernel, bandwidth_ratio
        As for `RadiusSmoother`.

    Returns
    -------
    RadiusSmoother
        Its integration error is measured at the reference bandwidth.
    """
    dequantized = dequantize_full_rank(data, names)
    ellipsoid = fit_ellipsoid(dequantized, names)
    if make_depth is MahalanobisDepth:
        return RadiusSmoother(ellipsoid, kernel, bandwidth_ratio)
    rng = np.random.default_rng(seed)
    whitened = ellipsoid.whitening.whiten(dequantized.rows)
    proposal = Proposal(whitened)
    draw_points = proposal.make_sobol_sampler(rng)
    depth = make_depth(whitened, random_state=rng, whitened=True)
    loo_log_depths = depth.loo_log_depth()

    def fit_smoother(points: Array, log_depths: Array) -> tuple[RadiusSmoother, Array]:
        volume_radius = VolumeRadius(depth, proposal, points, log_depths, TUNING.volume_ratios)
        smoother = RadiusSmoother(ellipsoid, kernel, bandwidth_ratio, volume_radius, loo_log_depths)
        table = smoother.build_table(smoother.compute_reference_bandwidth())
        return smoother, volume_radius.compute_importance_ratios(table)

    # With fewer points than rows, the error of the volumes would exceed the sampling error.
    point_count = 1 << len(whitened).bit_length()
    points = draw_points(min(max(point_count, TUNING.initial_point_count), TUNING.max_point_count))
    smoother, _ = refine_integration(
        fit_smoother, depth, draw_points, points, depth.log_depth(points), TUNING.target_error
    )
    return smoother
