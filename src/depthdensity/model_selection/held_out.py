"""The strategy by which an estimator computes held-out scores of its training rows."""

from collections.abc import Callable
from dataclasses import dataclass

from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.densities.base import Density
from depthdensity.model_selection.folds import average_over_duplicates, compute_held_out_scores
from depthdensity.model_selection.tuning import TUNING
from depthdensity.preprocessing.dequantization import dequantize

# The refit budget, in rows, of an estimator that fits in about a millisecond. It gives exact
# leave-one-out scores for up to 140 rows, in under a second.
FAST_REFIT_ROWS = 20_000


@dataclass(frozen=True)
class HeldOutStrategy:
    """How a fitted estimator scores each training row under a fit that excludes it.

    The first method that applies is used: `compute_loo_scores`, `first_order_scores`, then K-fold
    cross-validation with `refit`. `first_order_scores` does not apply to rows in groups.

    Attributes
    ----------
    refit : callable
        Takes a mask of shape (n_samples,), and returns the estimate from the training rows where
        it is False.
    refit_budget : int, default=0
        Allows `refit_budget // n_samples` folds, if that exceeds the minimum. With more folds,
        each refit is closer to the full fit. 0 marks refits as slow, so intervals use fewer.
    fold_count : int or None, default=None
        The number of folds. None derives it from `refit_budget`.
    first_order_scores : ndarray of shape (n_rows,) or None, default=None
        Approximate leave-one-out log densities of the dequantized rows. They replace refits only
        if the sample is large.
    compute_loo_scores : callable or None, default=None
        Returns held-out log densities, shape (n_samples,), from a closed form. If the rows have
        groups, it must exclude each row's group.
    label_records : callable or None, default=None
        Takes the rows, and returns the labels from which folds are drawn if there are no groups.
    """

    refit: Callable[[Mask], Density]
    refit_budget: int = 0
    fold_count: int | None = None
    first_order_scores: Array | None = None
    compute_loo_scores: Callable[[], Array] | None = None
    label_records: Callable[[Array], Indices] | None = None

    @property
    def interval_split_count(self) -> int:
        """The number of random splits into halves for a confidence interval."""
        if self.refit_budget:
            return TUNING.interval_split_count
        return TUNING.slow_interval_split_count

    def compute_scores(
        self, estimate: Density, rows: Array, seed: int, groups: Indices | None = None
    ) -> Array:
        """Compute the held-out log density of each training row.

        Parameters
        ----------
        estimate : Density
            The fit to all of `rows`.
        rows : ndarray of shape (n_samples, dim)
            The training data.
        seed : int
            The seed of the fold assignment.
        groups : ndarray of shape (n_samples,) or None, default=None
            Rows with equal labels are held out together.

        Returns
        -------
        ndarray of shape (n_samples,)
            The held-out log densities.
        """
        if self.compute_loo_scores is not None:
            return self.compute_loo_scores()
        is_large = len(rows) > TUNING.large_sample_threshold
        if is_large and groups is None and self.first_order_scores is not None:
            return _map_to_observed_rows(self.first_order_scores, estimate, rows)
        min_folds = TUNING.min_large_sample_folds if is_large else TUNING.min_folds
        fold_count = self.fold_count or max(min_folds, self.refit_budget // len(rows))

        def score_held_out(held_out: Mask) -> Array:
            return self.refit(held_out).logpdf_validated(rows[held_out])

        if groups is None and self.label_records:
            groups = self.label_records(rows)
        return compute_held_out_scores(score_held_out, rows, fold_count, seed, groups)


def _map_to_observed_rows(dequantized_scores: Array, estimate: Density, rows: Array) -> Array:
    """Convert the scores of `dequantize(rows).rows` to scores of `rows`, shape (n_samples,)."""
    dequantized = dequantize(rows)
    scores = dequantized_scores[dequantized.inverse]
    if dequantized.resolutions.any():
        scores -= estimate.logpdf_validated(dequantized.rows)[dequantized.inverse]
        scores += estimate.logpdf_validated(rows)
    return average_over_duplicates(scores, rows)
