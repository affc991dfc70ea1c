"""The parametric start of a radial density: a Bayesian model average over several families.

Each candidate is a density of t = log r, with its scale fitted by maximum likelihood. Its weight is
its prior probability times that likelihood.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, expit, gammaln, polygamma, softmax

from depthdensity.core.geometry import compute_log_sphere_area
from depthdensity.core.validation import Array, Indices
from depthdensity.densities.mixture import normalize_log_terms
from depthdensity.estimators.radial.tuning import START_TUNING as TUNING
from depthdensity.smoothing.binning import merge_sorted, sort_weighted

NEWTON_ITERATIONS = 5


@dataclass
class ParametricStart:
    """A weighted average of candidate densities of t = log r.

    Under a candidate, power * (t - location) is distributed as log G(shape) - log G(tail_shape),
    where the G are independent gamma variables.

    Attributes
    ----------
    dim : int
        Number of columns.
    shapes, powers, tail_shapes, locations : ndarray of shape (n_candidates,)
        Parameters of the candidates. An infinite tail shape omits the second gamma variable.
    weights : ndarray of shape (n_candidates,)
        Model probabilities.
    best_t : ParametricStart or None
        The most probable candidate that is a t or the normal.
    """

    dim: int
    shapes: Array
    powers: Array
    tail_shapes: Array
    locations: Array
    weights: Array
    best_t: ParametricStart | None = None

    @property
    def sharp_boundary_weight(self) -> float:
        """Total weight of the light-tailed and the annular candidates."""
        is_light_tailed = self.powers > 2
        is_annular = self.shapes * self.powers > self.dim + 1e-9
        return float(self.weights[is_light_tailed | is_annular].sum())

    def compute_log_density(self, log_radii: Array) -> Array:
        """Return the log density of a whitened point at each log radius, shape (n_radii,)."""
        log_terms = self.compute_candidate_log_densities(log_radii) + np.log(self.weights)[:, None]
        log_density = normalize_log_terms(log_terms.T)[1]
        return log_density - compute_log_sphere_area(self.dim) - self.dim * log_radii

    def compute_candidate_log_densities(self, log_radii: Array) -> Array:
        """Return each candidate's log density of t = log r, shape (n_candidates, n_radii)."""
        y = self.powers[:, None] * (log_radii - self.locations[:, None])
        is_t = np.isfinite(self.tail_shapes)
        a = self.shapes[:, None]
        b = self.tail_shapes[is_t, None]
        log_densities = a * y + np.log(self.powers)[:, None]
        log_densities[is_t] -= (a[is_t] + b) * np.logaddexp(0, y[is_t]) + betaln(a[is_t], b)
        log_densities[~is_t] -= np.exp(np.minimum(y[~is_t], 50)) + gammaln(a[~is_t])
        return log_densities

    def select_candidates(self, indices: Indices, log_weights: Array) -> ParametricStart:
        """Return the candidates at `indices`, with `log_weights[indices]` renormalized."""
        return ParametricStart(
            self.dim,
            self.shapes[indices],
            self.powers[indices],
            self.tail_shapes[indices],
            self.locations[indices],
            softmax(log_weights[indices]),
        )


def fit_parametric_start(
    log_radii: Array, weights: Array, dim: int, min_log_radius_sd: float
) -> ParametricStart:
    """Fit the scale of each candidate, and weight the candidates by posterior probability.

    Parameters
    ----------
    log_radii, weights : ndarray of shape (n_samples,)
        Log radii of the rows, and their weights.
    dim : int
        Number of columns.
    min_log_radius_sd : float
        Lower bound on the standard deviation of log r, which limits how thin a shell can be.

    Returns
    -------
    ParametricStart
        The candidates whose posterior probability is not negligible.
    """
    if len(log_radii) > TUNING.max_bins:
        log_radii, weights = sort_weighted(log_radii, weights)
        midranks = weights.cumsum() - weights / 2
        log_radii, weights = merge_sorted(log_radii, weights, midranks, TUNING.max_bins)
    mean = np.average(log_radii, weights=weights)
    variance = np.average((log_radii - mean) ** 2, weights=weights)
    log_radius_sd = max(np.sqrt(variance), min_log_radius_sd)
    shapes, powers, tail_shapes, priors = _build_candidates(dim, log_radius_sd)

    probabilities = weights / weights.sum()
    max_log_radius = log_radii[probabilities > 0].max()
    relative_powers = np.exp(np.outer(powers, np.minimum(log_radii - max_log_radius, 0)))
    log_moments = powers * max_log_radius + np.log(relative_powers @ probabilities)
    locations = (log_moments - np.log(shapes)) / powers
    is_t = np.isfinite(tail_shapes)
    locations[is_t] = _fit_t_locations(log_radii, probabilities, dim / 2, tail_shapes[is_t])

    candidates = ParametricStart(dim, shapes, powers, tail_shapes, locations, priors)
    log_posterior = candidates.compute_candidate_log_densities(log_radii) @ weights + np.log(priors)
    best_t_index = np.where(powers == 2, log_posterior, -np.inf).argmax(0, keepdims=True)
    best_t = candidates.select_candidates(best_t_index, log_posterior)
    retained = np.flatnonzero(softmax(log_posterior) > TUNING.min_posterior)
    return replace(candidates.select_candidates(retained, log_posterior), best_t=best_t)


def _build_candidates(dim: int, log_radius_sd: float) -> Array:
    """Return the shapes, powers, tail shapes and prior probabilities, shape (4, n_candidates)."""
    annular_shapes = np.repeat(TUNING.annular_shapes, len(TUNING.annular_power_factors))
    log_gamma_sds = np.sqrt(polygamma(1, TUNING.annular_shapes))
    annular_powers = np.outer(log_gamma_sds, TUNING.annular_power_factors).ravel() / log_radius_sd
    is_annular = annular_shapes * annular_powers > dim
    families: dict[str, tuple[ArrayLike, ...]] = {
        "normal": (dim / 2, np.array([2.0]), np.inf),
        "heavy": (dim / 2, 2.0, TUNING.heavy_dfs / 2),
        "peaked": (dim / TUNING.peaked_powers, TUNING.peaked_powers, np.inf),
        "flat": (dim / TUNING.flat_powers, TUNING.flat_powers, np.inf),
        "steep": (dim / TUNING.steep_powers, TUNING.steep_powers, np.inf),
        "annular": (annular_shapes[is_annular], annular_powers[is_annular], np.inf),
    }
    grid_sizes = {name: np.broadcast(*parameters).size for name, parameters in families.items()}
    grid_sizes["annular"] = len(annular_shapes)
    return np.hstack(
        [
            np.broadcast_arrays(*parameters, TUNING.priors[name] / grid_sizes[name])
            for name, parameters in families.items()
        ]
    )


def _fit_t_locations(
    log_radii: Array, probabilities: Array, shape: float, tail_shapes: Array
) -> Array:
    """Solve the likelihood equation mean(q / (q + scale)) = shape / (shape + tail_shape).

    Newton's method runs on the logit of both sides, for location = log(scale) / 2.
    """
    target_logit = np.log(shape / tail_shapes)
    locations = probabilities @ log_radii - target_logit / 2
    for _ in range(NEWTON_ITERATIONS):
        ratios = expit(2 * (log_radii - locations[:, None]))
        mean = np.clip(ratios @ probabilities, 1e-12, 1 - 1e-12)
        slope = 2 * (ratios * (1 - ratios)) @ probabilities / (mean * (1 - mean))
        locations += np.clip((np.log(mean / (1 - mean)) - target_logit) / (slope + 1e-9), -1, 1)
    return locations
