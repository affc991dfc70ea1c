"""Finite mixtures of densities."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from depthdensity.core.validation import Array, Indices
from depthdensity.densities.base import Density


@dataclass(frozen=True, eq=False, repr=False)
class MixtureDensity(Density):
    """A weighted average of densities.

    Attributes
    ----------
    weights : ndarray of shape (n_components,)
        Positive mixing weights that sum to 1.
    components : sequence of Density
        The component densities, all of the same dimension.
    """

    weights: Array
    components: Sequence[Density]

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self.components[0].dim

    def compute_log_terms(self, points: Array) -> Array:
        """Return log(weight * component density), shape (n_points, n_components)."""
        log_densities = [component._logpdf(points) for component in self.components]
        return np.column_stack(log_densities) + np.log(self.weights)

    def _logpdf(self, points: Array) -> Array:
        log_density = np.full(len(points), -np.inf)
        for log_weight, component in zip(np.log(self.weights), self.components, strict=True):
            log_density = np.logaddexp(log_density, component._logpdf(points) + log_weight)
        return log_density

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        labels = rng.choice(len(self.weights), count, p=self.weights)
        points = np.empty((count, self.dim))
        for k in np.unique(labels):
            points[labels == k] = self.components[k]._sample(int((labels == k).sum()), rng)
        return points

    def _marginal(self, kept: Indices) -> MixtureDensity:
        marginals = [component._marginal(kept) for component in self.components]
        return MixtureDensity(self.weights, marginals)

    def _conditional(self, given: Indices, values: Array) -> tuple[Density, float]:
        return self._combine([part._conditional(given, values) for part in self.components])

    def _condition_on_box(
        self, given: Indices, lower: Array, upper: Array
    ) -> tuple[Density, float]:
        parts = self.components
        return self._combine([part._condition_on_box(given, lower, upper) for part in parts])

    def _combine(self, results: list[tuple[Density, float]]) -> tuple[Density, float]:
        """Mix the components' conditional densities, by Bayes' rule."""
        conditionals, log_likelihoods = zip(*results, strict=True)
        weights, log_evidence = compute_posterior_weights(self.weights, np.array(log_likelihoods))
        components = [conditionals[k] for k in np.flatnonzero(weights)]
        return MixtureDensity(weights[weights > 0], components), log_evidence

    def _compute_censored_log_density(self, lower: Array, upper: Array) -> Array:
        log_terms = [part._compute_censored_log_density(lower, upper) for part in self.components]
        return normalize_log_terms(np.column_stack(log_terms) + np.log(self.weights))[1]

    def _predict_column(
        self, lower: Array, upper: Array, column: int, count: int
    ) -> tuple[Array, Array]:
        results = [part._predict_column(lower, upper, column, count) for part in self.components]
        values, log_terms = map(np.array, zip(*results, strict=True))
        weights, log_density = normalize_log_terms(log_terms.T + np.log(self.weights))
        labels, fractions = resample_systematically(weights, count)
        ranks = np.minimum((fractions * count).astype(int), count - 1)
        return np.sort(values[labels, np.arange(len(lower))[:, None], ranks]), log_density

    def _probability(self, lower: Array, upper: Array) -> float:
        probabilities = [component._probability(lower, upper) for component in self.components]
        return float(self.weights @ probabilities)

    def _evaluate_grid(self, axes: list[Array]) -> Array:
        terms = (
            weight * component._evaluate_grid(axes)
            for weight, component in zip(self.weights, self.components, strict=True)
        )
        return reduce(np.add, terms)


def normalize_log_terms(log_terms: Array) -> tuple[Array, Array]:
    """Return each row of exp(`log_terms`) divided by its sum, and the log of that sum."""
    maxima = np.maximum(log_terms.max(axis=1), -1e300)
    # Terms below exp(-100) cannot change the sum, and exp is slow on them.
    terms = np.exp(np.maximum(log_terms - maxima[:, None], -100))
    totals = terms.sum(axis=1)
    return terms / totals[:, None], np.where(maxima > -1e300, maxima + np.log(totals), -np.inf)


def resample_systematically(weights: Array, count: int) -> tuple[Indices, Array]:
    """Select components at `count` equally spaced cumulative probabilities.

    Parameters
    ----------
    weights : ndarray of shape (n_points, n_components)
        Each row sums to 1.
    count : int
        The number of selections in each row.

    Returns
    -------
    labels : ndarray of shape (n_points, count)
        The selected components, in increasing order.
    fractions : ndarray of shape (n_points, count)
        The position of each selection within its component's probability, from 0 to 1.
    """
    row_indices = np.arange(len(weights))[:, None]
    cumulative = weights.cumsum(axis=1)
    counts = np.diff(np.floor(cumulative * count + 0.5).astype(int), prepend=0)
    labels = np.indices(weights.shape)[1].repeat(counts.ravel()).reshape(-1, count)
    remainders = cumulative[row_indices, labels] - (np.arange(count) + 0.5) / count
    return labels, np.clip(1 - remainders / weights[row_indices, labels], 0, 1)


def compute_posterior_weights(weights: Array, log_likelihoods: Array) -> tuple[Array, float]:
    """Update mixing weights by Bayes' rule.

    Parameters
    ----------
    weights : ndarray of shape (n_components,)
        The prior weights.
    log_likelihoods : ndarray of shape (n_components,)
        The log-likelihood of the observation under each component.

    Returns
    -------
    posterior_weights : ndarray of shape (n_components,)
        Equal to `weights` if every likelihood is 0.
    log_evidence : float
        The log of the weighted sum of the likelihoods.
    """
    maximum = log_likelihoods.max()
    if maximum == -np.inf:
        return weights, maximum
    unnormalized = weights * np.exp(log_likelihoods - maximum)
    return unnormalized / unnormalized.sum(), float(maximum + np.log(unnormalized.sum()))
