"""Put on one scale the log densities of rows that differ in given or in missing columns.

A conditional density is lower where its spread is larger, and a row with missing values has a
density in fewer dimensions. Draws from the fit estimate both effects.
"""

from collections.abc import Callable
from functools import cached_property, partial
from math import ceil
from typing import NamedTuple

import numpy as np
lazy from scipy.spatial import KDTree
lazy from scipy.stats import rankdata

from depthdensity.core.threads import map_rows
from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.densities.base import Density
from depthdensity.model_selection.tuning import TUNING
from depthdensity.preprocessing.missing_values import group_by_missing_pattern


class ScoreAdjustment:
    """The adjustment of one density's scores.

    Parameters
    ----------
    density : Density
        The joint density.
    given : ndarray of shape (n_given,)
        The indices of the columns to condition on. It may be empty.
    get_held_out : callable
        Returns some training rows and their held-out joint log densities.
    """

    def __init__(
        self, density: Density, given: Indices, get_held_out: Callable[[], tuple[Array, Array]]
    ) -> None:
        if len(given) == density.dim:
            raise ValueError(f"given has all {density.dim} columns; leave at least one free")
        self._density = density
        self._given = given
        self._given_density = density._marginal(given) if len(given) else None
        self._local_quantiles: list[_LocalQuantile] = []
        if len(given):
            self._fit_local_quantiles(*get_held_out())

    def apply(self, rows: Array, log_densities: Array) -> Array:
        """Adjust the joint log densities of `rows`, shape (n_points, dim).

        The result has about the same lower tail at all values of the given columns, and for all
        patterns of missing values. Without given columns, a complete row keeps its score.
        """
        scores = self._condition(rows, log_densities)
        is_missing = np.isnan(rows)
        if (incomplete := is_missing.any(axis=1)).any():
            coefficients, mean_score = self._pattern_model
            patterns = is_missing[incomplete]
            deviations = scores[incomplete] - self._describe(patterns) @ coefficients - mean_score
            # A score's variance is proportional to its number of columns.
            observed_fractions = 1 - np.delete(patterns, self._given, axis=1).mean(axis=1)
            factors = np.divide(
                1, observed_fractions, where=observed_fractions > 0, out=np.zeros(len(patterns))
            )
            scores[incomplete] = mean_score + deviations * np.sqrt(factors)
        return scores - sum(local.evaluate(rows[:, self._given]) for local in self._local_quantiles)

    def _condition(self, rows: Array, log_densities: Array) -> Array:
        if self._given_density is None:
            return log_densities.copy()
        log_evidence = self._given_density.logpdf_validated(rows[:, self._given])
        return log_densities - np.where(np.isfinite(log_evidence), log_evidence, 0)

    def _score(self, rows: Array) -> Array:
        return self._condition(rows, self._density.logpdf_validated(rows))

    @cached_property
    def _draws(self) -> Array:
        count = max(TUNING.min_pattern_draws, TUNING.pattern_draws_per_column * self._density.dim)
        return self._density._sample(count, np.random.default_rng(0))

    @cached_property
    def _pattern_model(self) -> tuple[Array, float]:
        """The regression of a score's change on `_describe`, and the mean complete score."""
        rng = np.random.default_rng(0)
        count, dim = self._draws.shape
        # Most rows miss few values, but every number of them occurs.
        patterns = rng.random((count, dim)) < rng.random((count, 1)) ** 2
        # The draws' ranks order the columns, so that the table's order of them has no effect.
        patterns = patterns[:, np.argsort(np.lexsort(rankdata(self._draws, axis=0)))]
        scores = self._score(self._draws)
        changes = self._score(np.where(patterns, np.nan, self._draws)) - scores
        return np.linalg.lstsq(self._describe(patterns), changes)[0], float(scores.mean())

    @cached_property
    def _rank_correlations(self) -> Array:
        ranks = rankdata(self._draws, axis=0)
        centered = ranks - ranks.mean(axis=0)
        centered /= np.maximum(np.linalg.norm(centered, axis=0), 1)
        return centered.T @ centered + 1e-6 * np.eye(ranks.shape[1])

    def _describe(self, patterns: Mask) -> Array:
        """Return indicators of the missing columns, and what a normal model would add to them."""
        precision = np.linalg.inv(self._rank_correlations)
        distinct_patterns, labels = np.unique(patterns, axis=0, return_inverse=True)
        log_determinants = np.array(
            [np.linalg.slogdet(precision[mask][:, mask]).logabsdet for mask in distinct_patterns]
        )
        return np.column_stack([patterns, log_determinants[labels], patterns.sum(axis=1) ** 2])

    def _fit_local_quantiles(self, held_out_rows: Array, held_out_log_densities: Array) -> None:
        """Fit the dependence on the given columns to draws, and the remainder to real rows."""
        draws = self._density._sample(TUNING.conditional_draws, np.random.default_rng(1))
        self._local_quantiles.append(
            _LocalQuantile(
                draws[:, self._given],
                self._score(draws),
                TUNING.conditional_neighbors,
                TUNING.conditional_quantile,
            )
        )
        stride = ceil(len(held_out_rows) / TUNING.conditional_draws)
        rows = held_out_rows[::stride]
        scores = self.apply(rows, held_out_log_densities[::stride])
        is_used = np.isfinite(scores) & ~np.isnan(rows[:, self._given]).any(axis=1)
        # A row with few values left has scores of another shape, even after their adjustment.
        is_complete = is_used & ~np.isnan(rows).any(axis=1)
        is_used = is_complete if is_complete.mean() > 0.5 else is_used
        count = int(TUNING.held_out_neighbor_factor * is_used.sum() ** 0.75)
        if count < is_used.sum():
            weight = count / (count + TUNING.held_out_prior_neighbors)
            self._local_quantiles.append(
                _LocalQuantile(
                    rows[is_used][:, self._given],
                    weight * scores[is_used],
                    count,
                    2 * TUNING.conditional_quantile,
                )
            )


class _LocalQuantile(NamedTuple):
    """The quantile at `level` of the scores of the nearest reference points, in ranks."""

    references: Array
    scores: Array
    neighbor_count: int
    level: float

    def evaluate(self, points: Array) -> Array:
        """Return the quantile at each of `points`, from the coordinates that are not missing."""
        quantiles = np.full(len(points), np.quantile(self.scores, self.level))
        for is_missing, indices in group_by_missing_pattern(points):
            if (is_observed := ~is_missing).any():
                ranks = self._compute_midranks(points[indices])[:, is_observed]
                distinct_ranks, inverse = np.unique(ranks, axis=0, return_inverse=True)
                tree = KDTree(self._compute_midranks(self.references)[:, is_observed])
                values = map_rows(partial(self._query, tree), distinct_ranks, 1024)
                quantiles[indices] = values[inverse]
        return quantiles

    def _compute_midranks(self, points: Array) -> Array:
        pairs = zip(np.sort(self.references, axis=0).T, points.T, strict=True)
        return np.column_stack(
            [
                np.searchsorted(column, x) + np.searchsorted(column, x, "right")
                for column, x in pairs
            ]
        )

    def _query(self, tree: KDTree, ranks: Array) -> Array:
        _, indices = tree.query(ranks, self.neighbor_count)
        return np.quantile(self.scores[indices], self.level, axis=1)
