"""An invertible transform of the leading columns to normal scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import erfcx, ndtri_exp

from depthdensity.core.jit import jit
from depthdensity.core.validation import Array
from depthdensity.core.vector_math import approximate_exp, approximate_log

# The tolerance of the inverse, in normal scores. The final Newton step squares this error.
SCORE_TOLERANCE = 1e-6
# Above this absolute score, the log derivative is lost to cancellation between two large squares,
# and that of the dominant component is exact.
EXTREME_SCORE_THRESHOLD = 1e4
MAX_NEWTON_ITERATIONS = 120  # twice the bisections that reduce a bracket to rounding error
# For z >= 0 and t = MILLS_SCALE / (MILLS_SCALE + z), the normal tail probability is exp(-z^2 / 2) t
# times this polynomial in 2 t - 1, with a relative error below 1e-12.
MILLS_SCALE = 4.0
MILLS_COEFFICIENTS: tuple[Any, ...] = tuple(
    np.polynomial.Chebyshev.interpolate(
        lambda x: erfcx(MILLS_SCALE * (1 - x) / (1 + x) / 2**0.5) / (1 + x), 19
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef
)


@dataclass(frozen=True)
class NormalScoreTransform:
    """The Rosenblatt transform from a diagonal-covariance normal mixture to the standard normal.

    It acts on the first k columns, and leaves the others unchanged.

    Attributes
    ----------
    log_weights : ndarray of shape (n_components,)
        The log mixing weights.
    means, standard_deviations : ndarray of shape (n_components, k)
        The parameters of the components.
    """

    log_weights: Array
    means: Array
    standard_deviations: Array

    def forward(self, points: Array) -> tuple[Array, Array]:
        """Transform points to normal scores.

        Parameters
        ----------
        points : ndarray of shape (n_points, dim)
            The points to transform.

        Returns
        -------
        transformed : ndarray of shape (n_points, dim)
            The points, with normal scores in the first k columns.
        log_jacobians : ndarray of shape (n_points,)
            The log Jacobian determinant at each point.
        """
        transformed = points.copy()
        log_jacobians = np.zeros(len(points))
        log_weights = self.log_weights[:, None].repeat(len(points), axis=1)
        for axis in range(self.means.shape[1]):
            scores = self._compute_scores(points[:, axis], axis, log_weights)
            transformed[:, axis] = scores
            log_density, log_weights = self._update_weights(points[:, axis], axis, log_weights)
            log_derivatives = log_density + scores**2 / 2
            if (extreme := np.flatnonzero(np.abs(scores) > EXTREME_SCORE_THRESHOLD)).size:
                dominant = log_weights[:, extreme].argmax(axis=0)
                residuals = points[extreme, axis] - self.means[dominant, axis]
                variances = self.standard_deviations[dominant, axis] ** 2
                log_derivatives[extreme] = np.log(np.abs(residuals / scores[extreme]) / variances)
            log_jacobians += log_derivatives
        return transformed, log_jacobians

    def inverse(self, transformed: Array) -> Array:
        """Return the points, shape (n_points, dim), that `forward` maps to `transformed`."""
        points = transformed.copy()
        log_weights = self.log_weights[:, None].repeat(len(points), axis=1)
        for axis in range(self.means.shape[1]):
            points[:, axis] = self._invert_scores(transformed[:, axis], axis, log_weights)
            _, log_weights = self._update_weights(points[:, axis], axis, log_weights)
        return points

    def _invert_scores(self, targets: Array, axis: int, log_weights: Array) -> Array:
        """Solve by Newton's method; bisect if a step leaves the bracket or does not halve."""
        # A mixture's quantile lies between its components' quantiles.
        quantiles = self.means[:, [axis]] + self.standard_deviations[:, [axis]] * targets
        low = quantiles.min(axis=0)
        high = quantiles.max(axis=0)
        solutions = (np.exp(log_weights) * quantiles).sum(axis=0)
        active = np.arange(len(targets))
        steps = high - low
        for _ in range(MAX_NEWTON_ITERATIONS):
            values = solutions[active]
            active_log_weights = log_weights.take(active, axis=1)
            scores = self._compute_scores(values, axis, active_log_weights)
            residuals = targets[active] - scores
            low = np.where(residuals > 0, values, low)
            high = np.where(residuals > 0, high, values)
            with np.errstate(over="ignore", invalid="ignore"):
                log_density, _ = self._update_weights(values, axis, active_log_weights)
                newton_steps = residuals * np.exp(-log_density - scores**2 / 2)
            accepted = (low <= values + newton_steps) & (values + newton_steps <= high)
            accepted &= np.abs(newton_steps) <= np.abs(steps) / 2
            converged = np.abs(residuals) < SCORE_TOLERANCE
            steps = np.where(accepted, newton_steps, ~converged * ((low + high) / 2 - values))
            solutions[active] += steps
            unfinished = ~converged & (solutions[active] != values)
            active = active[unfinished]
            low = low[unfinished]
            high = high[unfinished]
            steps = steps[unfinished]
            if not active.size:
                break
        return solutions

    def _get_components(self, axis: int) -> tuple[Array, Array]:
        """Return the means and standard deviations of one column, each contiguous."""
        return self.means[:, axis].copy(), self.standard_deviations[:, axis].copy()

    def _compute_scores(self, values: Array, axis: int, log_weights: Array) -> Array:
        signs, log_tails = _compute_log_tails(
            values.copy(), *self._get_components(axis), log_weights
        )
        return signs * ndtri_exp(log_tails)

    def _update_weights(self, values: Array, axis: int, log_weights: Array) -> tuple[Array, Array]:
        """Return log(sqrt(2 pi) * density) at `values`, and the log posterior weights."""
        return _compute_posteriors(values.copy(), *self._get_components(axis), log_weights)


@jit(fastmath={"contract"}, inline="always")
def _compute_scaled_tail(z: float) -> float:
    """Return exp(z^2 / 2) times the standard normal probability above z, for z >= 0."""
    t = MILLS_SCALE / (MILLS_SCALE + z)
    x = 2 * t - 1
    even = 0.0
    odd = 0.0
    for index in range(len(MILLS_COEFFICIENTS) - 1, 0, -2):
        odd = odd * (x * x) + MILLS_COEFFICIENTS[index]
        even = even * (x * x) + MILLS_COEFFICIENTS[index - 1]
    return t * (even + x * odd)


@jit(fastmath={"contract"})
def _compute_log_tails(
    values: Array, means: Array, standard_deviations: Array, log_weights: Array
) -> tuple[Array, Array]:
    """Return 1 for the lower tail or -1 for the upper, and that tail's log probability.

    The nearer tail is used, where the probability keeps its precision.
    """
    signs = np.zeros(len(values))
    maxima = np.full(len(values), -np.inf)
    totals = np.zeros(len(values))
    for k in range(len(means)):
        mean = means[k]
        for i in range(len(values)):
            weight = approximate_exp(log_weights[k, i])
            signs[i] += weight if values[i] > mean else -weight
    for i in range(len(values)):
        signs[i] = -1.0 if signs[i] > 0 else 1.0
    for k in range(len(means)):
        mean = means[k]
        precision = 1 / standard_deviations[k]
        for i in range(len(values)):
            z = signs[i] * (values[i] - mean) * precision
            maxima[i] = max(maxima[i], log_weights[k, i] - min(z, 0.0) ** 2 / 2)
    for k in range(len(means)):
        mean = means[k]
        precision = 1 / standard_deviations[k]
        for i in range(len(values)):
            z = signs[i] * (values[i] - mean) * precision
            factor = _compute_scaled_tail(abs(z))
            complement = 1 - factor * approximate_exp(-z * z / 2)
            exponent = min(log_weights[k, i] - min(z, 0.0) ** 2 / 2 - maxima[i], 0.0)
            totals[i] += approximate_exp(exponent) * (complement if z > 0 else factor)
    for i in range(len(values)):
        maxima[i] += approximate_log(totals[i])
    return signs, maxima


@jit(fastmath={"contract"})
def _compute_posteriors(
    values: Array, means: Array, standard_deviations: Array, log_weights: Array
) -> tuple[Array, Array]:
    log_joint = np.empty(log_weights.shape)
    log_density = np.full(len(values), -np.inf)
    totals = np.zeros(len(values))
    for k in range(len(means)):
        mean = means[k]
        precision = 1 / standard_deviations[k]
        log_precision = np.log(precision)
        for i in range(len(values)):
            z = (values[i] - mean) * precision
            log_joint[k, i] = log_weights[k, i] - z * z / 2 + log_precision
            log_density[i] = max(log_density[i], log_joint[k, i])
    for k in range(len(means)):
        for i in range(len(values)):
            totals[i] += approximate_exp(log_joint[k, i] - log_density[i])
    for i in range(len(values)):
        log_density[i] += approximate_log(totals[i])
    for k in range(len(means)):
        for i in range(len(values)):
            log_joint[k, i] -= log_density[i]
    return log_density, log_joint
