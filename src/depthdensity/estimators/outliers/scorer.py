"""Combine densities, distances and single values into one outlier score."""

from collections.abc import Callable, Sequence
from math import ceil

import numpy as np

from depthdensity.core.threads import map_rows
from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.densities.base import Density
from depthdensity.estimators.outliers.attribution import Attribution
from depthdensity.estimators.outliers.reference_table import EXTREME_Z_SCORE, ReferenceTable
from depthdensity.estimators.outliers.tail_scale import TailScale

TRIMMED_FRACTION = 0.25
# The trimmed density describes only the bulk, so a larger table is subsampled to about this size.
MAX_REFIT_ROWS = 20_000
MIN_REFIT_GROUPS = 1000
# The z-score of a zero density, an impossible value or a broken relation.
VIOLATION_Z_SCORE = 2 * EXTREME_Z_SCORE
# An average of four measures would hide a row that only one detects, so the largest z-score's
# excess over `EXTREME_Z_SCORE` is added with this weight.
EXCESS_WEIGHT = 2.0


class OutlierScorer:
    """The outlier score of one fit, for one set of given columns.

    Parameters
    ----------
    estimate : Density
        The fit.
    rows : ndarray of shape (n_samples, dim)
        The encoded training rows.
    log_densities : ndarray of shape (n_samples,)
        Their held-out log densities, adjusted for missing values and for `given`.
    is_weighted : ndarray of shape (n_samples,)
        False for a row that is scored, but is not part of the reference.
    groups : ndarray of shape (n_samples,) or None
        Rows with equal labels are held out together.
    given : sequence of int
        The indices of the columns to condition on.
    refit : callable
        Takes a mask of the rows to exclude, and returns a function from rows to their adjusted log
        densities under the fit to the others.

    Attributes
    ----------
    training_scores : ndarray of shape (n_samples,)
    attribution : Attribution
    """

    def __init__(
        self,
        estimate: Density,
        rows: Array,
        log_densities: Array,
        is_weighted: Mask,
        groups: Indices | None,
        given: Sequence[int],
        refit: Callable[[Mask], Callable[[Array], Array]],
    ) -> None:
        self._reference = ReferenceTable(estimate, rows[is_weighted], given)
        self.attribution = Attribution(self._reference)
        self._density_scale = TailScale(-log_densities[is_weighted])
        distances = self._reference.compute_distances(rows)
        self._distance_scales = [TailScale(values[is_weighted]) for values in distances]
        distance_scores = self._standardize_distances(distances)

        # Without the most distant rows, a group of errors is not a mode of the density.
        totals = distance_scores.sum(axis=0).round(6)
        is_trimmed = totals > np.quantile(totals[is_weighted], 1 - TRIMMED_FRACTION, method="lower")
        labels = groups
        if labels is None:
            labels = (
                self._reference.labels if is_weighted.all() else self._reference.label_rows(rows)
            )
        stride = min(ceil(len(rows) / MAX_REFIT_ROWS), int(labels.max()) // MIN_REFIT_GROUPS + 1)
        is_trimmed |= labels // 2 % stride > 0
        self._trimmed_fits: list[tuple[Callable[[Array], Array], TailScale]] = []
        trimmed_scores = np.empty(len(rows))
        try:
            for is_held_out in (labels % 2 == 0, labels % 2 == 1):
                score_rows = refit(is_held_out | is_trimmed)
                values = -score_rows(rows[is_held_out])
                scale = TailScale(values[is_weighted[is_held_out]])
                trimmed_scores[is_held_out] = _standardize_losses(scale, values)
                self._trimmed_fits.append((score_rows, scale))
        except ValueError:  # Too few rows remain, or a column is constant in them.
            self._trimmed_fits = []
            trimmed_scores = _standardize_losses(self._density_scale, -log_densities)
        self.training_scores = self._combine(rows, log_densities, distance_scores, trimmed_scores)

    def compute_scores(self, rows: Array, log_densities: Array) -> Array:
        """Return the scores of new rows with these adjusted log densities, shape (n_points,)."""
        distance_scores = self._standardize_distances(self._reference.compute_distances(rows))
        trimmed_scores = [
            _standardize_losses(scale, -score_rows(rows))
            for score_rows, scale in self._trimmed_fits
        ] or [_standardize_losses(self._density_scale, -log_densities)]
        return self._combine(rows, log_densities, distance_scores, np.mean(trimmed_scores, axis=0))

    def _standardize_distances(self, distances: Array) -> Array:
        pairs = zip(self._distance_scales, distances, strict=True)
        return np.array([scale.transform(values) for scale, values in pairs])

    def _combine(
        self, rows: Array, log_densities: Array, distance_scores: Array, trimmed_scores: Array
    ) -> Array:
        def find_max_z_scores(block: Array) -> Array:
            z_scores = self._reference.standardize(block)
            return self._reference.compute_column_z_scores(z_scores).max(axis=1)

        single_scores = [
            *distance_scores,
            _standardize_losses(self._density_scale, -log_densities),
            map_rows(find_max_z_scores, rows),
            VIOLATION_Z_SCORE * self._reference.find_impossible_values(rows).any(axis=1),
            VIOLATION_Z_SCORE * self._reference.find_broken_relations(rows).any(axis=1),
        ]
        excess = np.maximum(np.max(single_scores, axis=0) - EXTREME_Z_SCORE, 0)
        return np.mean([*distance_scores, trimmed_scores], axis=0) + EXCESS_WEIGHT * excess


def _standardize_losses(scale: TailScale, losses: Array) -> Array:
    """Return the z-scores of negative log densities, which are infinite at a density of 0."""
    return np.where(np.isfinite(losses), scale.transform(losses), VIOLATION_Z_SCORE)
