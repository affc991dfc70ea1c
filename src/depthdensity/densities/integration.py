"""Importance and rejection sampling over whitened space, for the volumes of depth regions."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_expit, logit, ndtri
from scipy.stats import qmc

from depthdensity.core.geometry import (
    compute_log_radii,
    compute_log_sphere_area,
    compute_squared_norms,
    normalize_rows,
)
from depthdensity.core.jit import jit
from depthdensity.core.validation import Array

MAX_INTEGRATION_DIM = 50  # Above it, volumes exceed the floating-point range.
MAX_INTEGRATION_POINTS = 2**19  # About one minute with the most expensive depth.
BATCH_COUNT = 16  # Estimates a standard error to within 20%.
MAX_MEAN_DIRECTIONS = 16  # About the number of convex hull vertices of a few hundred rows.
# Rejection sampling may truncate the largest importance ratios, by this fraction of the mass.
MAX_TRUNCATED_MASS = 1e-3
# The envelope is constant in each stratum of the radius. More strata would raise the acceptance
# rate little, and one with fewer ratios would often miss the largest.
MAX_STRATUM_COUNT = 32
MIN_RATIOS_PER_STRATUM = 1024
POINTS_PER_TILE = 256


def require_integrable(dim: int) -> None:
    """Raise ValueError if `dim` is too large for numerical integration."""
    if dim > MAX_INTEGRATION_DIM:
        raise ValueError(
            f"the data have {dim} columns, and above {MAX_INTEGRATION_DIM} dimensions only "
            "depth='mahalanobis' gives a density"
        )


class Proposal:
    """A proposal distribution in whitened space: a truncated log-logistic radius and a direction.

    The log radius has twice the scale of the data's. Directions are uniform near the center. At
    larger radii, depth regions are elongated towards the outermost rows, so half of the points
    follow spherical Cauchy distributions (Kato and McCullagh, 2020) about those rows' directions.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, dim)
        The whitened data.
    bound : callable, default=min
        Chooses `log_bound` from two candidates: a log radius slightly beyond the data, and one
        beyond which the untruncated proposal has little mass.

    Attributes
    ----------
    log_bound : float
        The log radius at which the proposal is truncated.
    location, scale : float
        The parameters of the logistic distribution of the log radius.
    retained_mass : float
        The mass of that distribution below `log_bound`.
    mean_directions : ndarray of shape (n_directions, dim)
        The unit vectors towards the outermost rows.
    """

    def __init__(self, rows: Array, bound: Callable[[float, float], float] = min) -> None:
        self.dim = rows.shape[1]
        require_integrable(self.dim)
        log_radii = compute_log_radii(compute_squared_norms(rows))
        outermost = np.argsort(-log_radii)[: min(MAX_MEAN_DIRECTIONS, len(rows) // 2)]
        self.mean_directions = normalize_rows(rows[outermost])
        lower_quartile, self.location, upper_quartile = np.quantile(log_radii, [0.25, 0.5, 0.75])
        self.scale = float(np.clip((upper_quartile - lower_quartile) / 1.1, 0.8 / self.dim, 2))
        data_bound = max(log_radii.max() + np.log(1.5), self.location + self.scale)
        self.log_bound = bound(data_bound, self.location + 4 * self.scale)
        self.retained_mass = expit((self.log_bound - self.location) / self.scale)

    @property
    def initial_point_count(self) -> int:
        """The number of integration points to start with."""
        return 4096 if self.dim <= 2 else 16384

    def make_sobol_sampler(self, rng: np.random.Generator) -> Callable[[int], Array]:
        """Return a function from `count` to the next (count, dim) scrambled Sobol points."""
        engine = qmc.Sobol(self.dim + 2, rng=rng)

        def draw_points(count: int) -> Array:
            uniforms = engine.random(count) + 2.0**-31
            return self._build_points(uniforms[:, 0], ndtri(uniforms[:, 1:-1]), uniforms[:, -1])

        return draw_points

    def log_density(self, points: Array) -> Array:
        """Return the log density, shape (n_points,), at whitened `points` within the bound."""
        log_radii = compute_log_radii(compute_squared_norms(points))
        z = (log_radii - self.location) / self.scale
        log_radial = log_expit(z) + log_expit(-z) - np.log(self.scale * self.retained_mass)
        rho = self._compute_concentration(log_radii)
        cauchy = _compute_mean_cauchy_ratios(normalize_rows(points), self.mean_directions, rho)
        log_angular = np.log((1 + cauchy) / 2) - compute_log_sphere_area(self.dim)
        return log_radial + log_angular - self.dim * log_radii

    def sample_at_quantiles(self, probabilities: Array, rng: np.random.Generator) -> Array:
        """Return random whitened points, shape (n_points, dim), at these radial quantiles."""
        count = len(probabilities)
        normals = rng.standard_normal((count, self.dim))
        return self._build_points(probabilities, normals, rng.random(count))

    def _build_points(self, probabilities: Array, normals: Array, uniforms: Array) -> Array:
        """Map the three to each point's radius, its direction and its component."""
        log_radii = self.location + self.scale * logit(self.retained_mass * probabilities)
        direction_count = len(self.mean_directions)
        # A negative label, which half of the points get, selects the uniform component.
        labels = (2 * direction_count * uniforms).astype(int) - direction_count
        concentrations = self._compute_concentration(log_radii) * (labels >= 0)
        # The Moebius transform of a uniform direction, with the parameter phi, is spherical Cauchy.
        phi = self.mean_directions[labels] * concentrations[:, None]
        shifted = normalize_rows(normals) + phi
        factors = (1 - compute_squared_norms(phi)) / compute_squared_norms(shifted)
        directions = phi + shifted * factors[:, None]
        return directions * np.exp(log_radii)[:, None]

    def _compute_concentration(self, log_radii: Array) -> Array:
        """Return rho, from 0 (uniform) towards 1, so that the lateral scale is about constant."""
        angular_scale = np.exp(np.minimum(self.location - log_radii, 0))
        return (1 - angular_scale) / (1 + angular_scale) * (self.dim > 1)


@jit(fastmath={"contract"})
def _compute_mean_cauchy_ratios(directions: Array, mean_directions: Array, rho: Array) -> Array:
    """Return the mean of the spherical Cauchy densities, relative to the uniform density."""
    point_count, dim = directions.shape
    means = np.zeros(point_count)
    tile = np.empty((dim, POINTS_PER_TILE))
    bases = np.empty(POINTS_PER_TILE)
    powers = np.empty(POINTS_PER_TILE)
    for start in range(0, point_count, POINTS_PER_TILE):
        tile_rho = rho[start : start + POINTS_PER_TILE]
        tile_means = means[start : start + POINTS_PER_TILE]
        size = len(tile_rho)
        for i in range(size):
            for axis in range(dim):
                tile[axis, i] = 2 * tile_rho[i] * directions[start + i, axis]
        for k in range(len(mean_directions)):
            for i in range(size):
                bases[i] = 1 + tile_rho[i] ** 2
                powers[i] = 1 / len(mean_directions)
            for axis in range(dim):
                component = mean_directions[k, axis]
                for i in range(size):
                    bases[i] -= component * tile[axis, i]
            for i in range(size):
                bases[i] = (1 - tile_rho[i] ** 2) / bases[i]
            for _ in range(dim - 1):
                for i in range(size):
                    powers[i] *= bases[i]
            for i in range(size):
                tile_means[i] += powers[i]
    return means


def estimate_integration_error(ratios: Array) -> float:
    """Return the standard error of the mean of `ratios`, by consecutive batch means."""
    batch_means = ratios.reshape(BATCH_COUNT, -1).mean(axis=1)
    return float(batch_means.std(ddof=1) / np.sqrt(BATCH_COUNT))


def stratify_ratios(ratios: Array, log_norms: Array) -> Array:
    """Return the ratios at Sobol points of a `Proposal`, as one row per stratum of `log_norms`."""
    stratum_count = np.clip(len(ratios) // MIN_RATIOS_PER_STRATUM, 1, MAX_STRATUM_COUNT)
    return ratios[np.argsort(log_norms)].reshape(stratum_count, -1)


def sample_by_rejection(
    log_target: Callable[[Array], Array],
    log_proposal: Callable[[Array], Array],
    sample_proposal: Callable[[Array, np.random.Generator], Array],
    ratios: Array,
    count: int,
    rng: np.random.Generator,
) -> Array:
    """Sample from a density by rejection, with an envelope constant for each stratum.

    Parameters
    ----------
    log_target, log_proposal : callable
        The log densities, from shape (n_points, dim) to (n_points,).
    sample_proposal : callable
        Takes numbers in (0, 1] and a generator, and returns a point for each. Uniform numbers
        give samples of the proposal, and the strata are equal intervals of them.
    ratios : ndarray of shape (n_strata, n_ratios)
        The ratios target / proposal at a sample of the proposal in each stratum.
    count : int
        The number of samples.
    rng : Generator
        The source of randomness.

    Returns
    -------
    ndarray of shape (count, dim)
        The samples.
    """
    stratum_count, ratio_count = ratios.shape
    descending = np.sort(ratios)[:, ::-1]
    # The mass above the envelope, if each ratio in turn is the envelope constant.
    truncated_masses = descending.cumsum(axis=1) - descending * np.arange(1, ratio_count + 1)
    is_envelope = truncated_masses <= MAX_TRUNCATED_MASS * descending.sum(axis=1, keepdims=True)
    envelopes = descending.min(axis=1, where=is_envelope, initial=np.inf)
    # A stratum can have mass where none of its ratios shows it.
    envelopes = np.maximum(envelopes, ratios.mean())
    accepted = [sample_proposal(np.empty(0), rng)]
    while (missing_count := count - sum(map(len, accepted))) > 0:
        batch_size = int(
            np.clip(1.05 * envelopes.mean() / ratios.mean() * missing_count, 64, 2**16)
        )
        strata = rng.choice(stratum_count, batch_size, p=envelopes / envelopes.sum())
        points = sample_proposal((strata + 1 - rng.random(batch_size)) / stratum_count, rng)
        thresholds = envelopes[strata] * rng.random(batch_size)
        accepted.append(points[thresholds < np.exp(log_target(points) - log_proposal(points))])
    return np.concatenate(accepted)[:count]
