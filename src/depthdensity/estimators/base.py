"""The base class of all estimators."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.exceptions import NotFittedError
lazy from pandas import DataFrame

from depthdensity.core.geometry import compute_squared_norms
from depthdensity.core.threads import limit_blas_threads
from depthdensity.core.validation import (
    Array,
    Indices,
    Mask,
    Seed,
    convert_table,
    get_column_indices,
    get_column_names,
    require_bounded_magnitude,
    require_numeric_columns,
    require_variation,
    validate_points,
    validate_probabilities,
    validate_sample_weight,
)
from depthdensity.densities.base import Density, clip_queries
from depthdensity.estimators.point_mass_fit import PointMassFit
from depthdensity.model_selection.groups import (
    compute_design_effect,
    encode_groups,
    get_record_groups,
)
from depthdensity.model_selection.held_out import HeldOutStrategy
from depthdensity.model_selection.intervals import HalfSampling
from depthdensity.model_selection.regions import (
    HighestDensityRegions,
    add_point_mass_steps,
    compute_training_probabilities,
)
from depthdensity.model_selection.score_adjustment import ScoreAdjustment
from depthdensity.model_selection.serial_dependence import find_dependent_blocks
from depthdensity.preprocessing.dequantization import DequantizedData
from depthdensity.preprocessing.duplicates import fill_missing_values, find_distinct_rows
from depthdensity.preprocessing.robust_scaling import compute_median_and_scale
lazy from depthdensity.estimators.outliers.scorer import OutlierScorer

TYPICAL_POINT_COUNT = 20_000


class DensityEstimator(DensityMixin, BaseEstimator):
    """The base class of density estimators, with scikit-learn's interface.

    Attributes
    ----------
    density_ : Density
        The fitted density. It exists only if `has_unit_mass` is True.
    groups_ : ndarray of shape (n_samples,) or None
        The index of the group with which each training row is held out, if there are groups.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names seen in `fit`. It exists only if they are all strings.

    Notes
    -----
    A subclass implements `_fit`, which receives validated data and returns a `Density`. Held-out
    scores come from K-fold refits of a clone, unless the subclass returns another
    `HeldOutStrategy` from `_build_held_out_strategy`.
    """

    @property
    def has_unit_mass(self) -> bool:
        """Whether the estimate integrates to 1."""
        return True

    @property
    def density_(self) -> Density:
        """The fitted density. Raises `NoDensityError` if it does not integrate to 1."""
        self._require_fitted()
        if not self.has_unit_mass:
            raise NoDensityError(
                f"this {type(self).__name__} does not integrate to 1, so it has no marginals, "
                "conditionals or probabilities"
            )
        return self._point_mass_fit.density

    @property
    def sample_weight_(self) -> Array:
        """The weight of each training row, shape (n_samples,)."""
        self._require_fitted()
        return self._get_sample_weight()

    def check_parameters(self) -> None:
        """Raise ValueError if a parameter is invalid regardless of the data."""

    def check_size(self, row_count: int, dim: int, point_count: int) -> None:
        """Raise ValueError, before any fit, if a problem of this size exceeds a limit.

        Parameters
        ----------
        row_count : int
            The number of training samples.
        dim : int
            The number of columns.
        point_count : int
            The number of evaluation points.
        """

    def fit(self, X: ArrayLike, y: None = None, groups: ArrayLike | None = None) -> Self:
        """Fit the estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training data. Values must be finite, and no column may be constant.
        y : None
            Ignored.
        groups : array-like of shape (n_samples,) or None, default=None
            Rows with equal labels, such as one subject's, are held out together.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._validate_and_fit(X, groups, infer_groups=False)

    def score_samples(self, X: ArrayLike) -> Array:
        """Evaluate the log density.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n_points,)
            The log density, which is `-inf` where the density is 0.
        """
        points = self._validate_queries(X)
        return self.estimate_.logpdf_validated(points)

    def pdf(self, X: ArrayLike) -> Array:
        """Evaluate the density.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n_points,)
            The density at each point.
        """
        return np.exp(self.score_samples(X))

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Compute the total log-likelihood, as scikit-learn's `KernelDensity` does.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            The evaluation points.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_points,) or None, default=None
            Non-negative weights. Points of weight 0 are ignored.

        Returns
        -------
        float
            The weighted sum of the log densities.
        """
        log_density = self.score_samples(X)
        weights = validate_sample_weight(sample_weight, len(log_density))
        return float((log_density[weights > 0] * weights[weights > 0]).sum())

    def sample(self, n_samples: int = 1, random_state: Seed = None, as_frame: bool = False) -> Any:
        """Draw random samples from the estimate.

        Parameters
        ----------
        n_samples : int, default=1
            The number of samples.
        random_state : int, Generator or None, default=None
            The seed or generator of the draws.
        as_frame : bool, default=False
            Whether to return a data frame with the fitted columns.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            The samples. An array has dtype object if a category is not a number.
        """
        self._require_fitted()
        return self._point_mass_fit.density.sample(n_samples, random_state, as_frame)

    def marginal(self, columns: Any) -> Density:
        """Return a marginal density of the estimate.

        Parameters
        ----------
        columns : str, int or sequence of them
            The names or indices of the columns to keep.

        Returns
        -------
        Density
            The joint density of `columns`, in the order given.
        """
        return self.density_.marginal(columns)

    def conditional(self, given: Mapping[Any, Any]) -> Density:
        """Return a conditional density of the estimate.

        Parameters
        ----------
        given : mapping from str or int to a number or a category
            The value of each conditioning column, by name or index.

        Returns
        -------
        Density
            The conditional density of the remaining columns, in their original order.
        """
        return self.density_.conditional(given)

    def probability(self, lower: Any = None, upper: Any = None) -> float:
        """Compute the probability of an axis-aligned box under the estimate.

        Parameters
        ----------
        lower, upper : float, array-like of shape (n_features,), mapping or None, default=None
            The bounds: one for all columns, one per column, or a mapping from some columns to
            their bounds. A bound that is infinite, None or omitted leaves that side unbounded.

        Returns
        -------
        float
            The probability that `lower <= x <= upper` in every column.

        Examples
        --------
        >>> from depthdensity import ProductKDE
        >>> model = ProductKDE(bandwidth=1).fit([[-1, 0], [1, 2]])
        >>> round(model.probability(lower={0: 0}), 6)
        0.5
        """
        return self.density_.probability(lower, upper)

    def pdf_grid(self, axes: Sequence[ArrayLike]) -> Array:
        """Evaluate the density on a Cartesian grid.

        Parameters
        ----------
        axes : sequence of n_features one-dimensional array-likes
            The grid coordinates of each column.

        Returns
        -------
        ndarray of shape (len(axes[0]), ..., len(axes[-1]))
            Element `[i, j]` is the density at `(axes[0][i], axes[1][j])`.
        """
        self._require_fitted()
        return self.estimate_.pdf_grid(axes)

    def interval(
        self, X: ArrayLike, level: float = 0.95, random_state: Seed = 0
    ) -> tuple[Array, Array]:
        """Compute pointwise confidence intervals for the density.

        The intervals account for bias as well as variance, so they are not centered on the
        estimate. They need 30 refits to random halves of the training data, or 10 if refits are
        slow.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            The evaluation points.
        level : float, default=0.95
            The confidence level.
        random_state : int, Generator or None, default=0
            The seed of the half-samples.

        Returns
        -------
        lower : ndarray of shape (n_points,)
            The lower confidence limits.
        upper : ndarray of shape (n_points,)
            The upper confidence limits.

        Notes
        -----
        With more than one column, the estimand is the mean of the true density over the estimate's
        contour through the point. That is the true density at the point only if the two have
        contours of the same shape.
        """
        points = self._validate_queries(X)
        level = float(validate_probabilities(level))
        half_sampling = HalfSampling(
            self.estimate_,
            self.refit_density,
            self._build_held_out_strategy().interval_split_count,
            self.rows_,
            self._get_sample_weight(),
            self.loo_score_samples if self.has_unit_mass else None,
            self.groups_,
        )
        with limit_blas_threads(self.rows_.size):
            return half_sampling.compute_interval(points, level, random_state)

    def refit_density(self, held_out: ArrayLike) -> Density:
        """Fit a subset of the training data, as cross-validation does. The model is not modified.

        Parameters
        ----------
        held_out : array-like of bool of shape (n_samples,)
            True for each training sample to exclude.

        Returns
        -------
        Density
            The estimate from the other samples. It integrates to 1 only if `has_unit_mass`.
        """
        self._require_fitted()
        mask = np.asarray(held_out)
        if mask.dtype != bool or mask.shape != (len(self.rows_),):
            raise ValueError(
                f"held_out must be a boolean mask of shape ({len(self.rows_)},), but it has dtype "
                f"{mask.dtype} and shape {mask.shape}"
            )
        return self._build_held_out_strategy().refit(mask)

    def loo_score_samples(self) -> Array:
        """Return the cross-validated log density of each training sample.

        Each sample, its duplicates and its group are excluded from the fit that scores it, so the
        values can rank outliers. Most estimators refit once per fold on the first call, and cache
        the result. [Methods](methods.md#regions-and-held-out-scores) gives the folds.

        Returns
        -------
        ndarray of shape (n_samples,)
            The held-out log densities.
        """
        return self._get_held_out_scores(0).copy()

    def loo_hdr_probability(self, given: Any = None) -> Array:
        """Compute `hdr_probability` for the training samples, from their held-out log densities.

        Parameters
        ----------
        given : str, int, sequence of them or None, default=None
            As for `hdr_probability`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The probability of the smallest highest-density region that contains each sample.
        """
        _, scores = self._compute_adjusted_scores(None, given)
        tie_breakers = self._compute_tie_breakers(self.rows_, scores)
        return compute_training_probabilities(scores, self._get_sample_weight(), tie_breakers)

    def hdr_levels(self, probabilities: ArrayLike, random_state: Seed = 0) -> Array:
        """Compute the density levels of highest-density regions, calibrated on held-out samples.

        Parameters
        ----------
        probabilities : array-like of shape (n_regions,)
            The probability of each region.
        random_state : int, Generator or None, default=0
            The seed of the cross-validation folds.

        Returns
        -------
        ndarray of shape (n_regions,)
            For each probability p, the level c such that a fraction p of new samples has
            `pdf(x) >= c`.
        """
        validated = validate_probabilities(probabilities)
        regions = self._calibrate_regions(random_state, corrects_point_masses=False)
        return np.exp(regions.compute_log_levels(validated))

    def hdr_probability(self, X: ArrayLike, random_state: Seed = 0, given: Any = None) -> Array:
        """Compute the probability of the smallest highest-density region that contains each point.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            New points. For the training samples, use `loo_hdr_probability`.
        random_state : int, Generator or None, default=0
            The seed of the cross-validation folds.
        given : str, int, sequence of them or None, default=None
            Columns to condition on, such as age. The regions are then those of the other columns,
            among rows with the same values in these.

        Returns
        -------
        ndarray of shape (n_points,)
            The probabilities, which are near 0 at the mode and near 1 at an outlier.

        Examples
        --------
        >>> from depthdensity import ProductKDE
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> model = ProductKDE(bandwidth=0.5).fit(X)
        >>> (model.hdr_probability([[0, 0], [5, 5]]) > 0.99).tolist()
        [False, True]
        """
        points, scores = self._compute_adjusted_scores(X, given)
        regions = self._calibrate_regions(random_state, given)
        return regions.compute_probabilities(scores, self._compute_tie_breakers(points, scores))

    def outlier_report(self, X: ArrayLike | None = None, given: Any = None) -> DataFrame:
        """Score each row as an outlier, and attribute the score to a column.

        [Methods](methods.md#outlier-score) defines both.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features) or None, default=None
            New rows. None takes the training rows, each with its held-out density.
        given : str, int, sequence of them or None, default=None
            Columns to condition on, such as age. No row is attributed to them.

        Returns
        -------
        DataFrame of shape (n_points, 3)
            `outlier_score`, `outlier_column` and `outlier_reason`, a phrase with the columns and
            their values. A data frame's index is kept.

        Examples
        --------
        >>> from depthdensity import ProductKDE
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> model = ProductKDE(bandwidth=0.5).fit(X)
        >>> model.outlier_report([[0, 9], [9, 0]]).outlier_column.tolist()
        [1, 0]
        """
        scores = self.outlier_score(X, given)
        attribution = self._get_outlier_scorer(given).attribution
        rows = self.rows_ if X is None else self._validate_queries(X)
        with limit_blas_threads():
            columns, reasons = attribution.explain_rows(rows)
        return DataFrame(
            {"outlier_score": scores, "outlier_column": columns, "outlier_reason": reasons},
            self._training_index if X is None else _get_row_index(X),
        )

    def outlier_score(self, X: ArrayLike | None = None, given: Any = None) -> Array:
        """Compute a score that ranks both isolated rows and small groups of errors as outliers.

        Parameters
        ----------
        X, given
            As for `outlier_report`.

        Returns
        -------
        ndarray of shape (n_points,)
            Higher is more outlying. The scale is roughly that of a z-score, for training rows and
            new rows alike.
        """
        scorer = self._get_outlier_scorer(given)
        if X is None:
            return scorer.training_scores.copy()
        with limit_blas_threads():
            return scorer.compute_scores(*self._compute_adjusted_scores(X, given))

    def outlier_column(self, X: ArrayLike | None = None, given: Any = None) -> np.ndarray:
        """Find the column whose value, if it were wrong, would best explain each row.

        Parameters
        ----------
        X, given
            As for `outlier_report`.

        Returns
        -------
        ndarray of shape (n_points,)
            The column's name or, if the columns have no names, its index. It is NaN for a
            row whose values, apart from those in `given`, are all missing.
        """
        attribution = self._get_outlier_scorer(given).attribution
        with limit_blas_threads():
            return attribution.find_columns(self.rows_ if X is None else self._validate_queries(X))

    def sample_typical_points(self, random_state: Seed = 0) -> Array:
        """Return points that represent where the estimate's mass lies.

        Parameters
        ----------
        random_state : int, Generator or None, default=0
            The seed or generator of the draws.

        Returns
        -------
        ndarray of shape (n_points, n_features)
            20,000 samples, or the training data if the estimate does not integrate to 1.
        """
        if self.has_unit_mass:
            return self.estimate_._sample(TYPICAL_POINT_COUNT, np.random.default_rng(random_state))
        return self.rows_.copy()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _fit(self, data: Array) -> Density:
        """Return the estimate for validated `data`, shape (n_samples, n_features)."""
        raise NotImplementedError

    def _validate_and_fit(
        self, X: ArrayLike, groups: ArrayLike | None, infer_groups: bool = True, **fit_options: Any
    ) -> Self:
        """Fit. With `infer_groups` and no `groups`, dependent adjacent rows form groups."""
        # A failed fit must not leave attributes of the previous model beside those of the new one.
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.check_parameters()
        X = convert_table(X)
        data = self._validate_training_data(X)
        self.columns_ = get_column_names(X)
        require_variation(data, self.columns_)
        require_bounded_magnitude(data, self.columns_)
        self.rows_ = data
        self._training_index = _get_row_index(X)
        self.groups_ = None if groups is None else encode_groups(groups, len(data))
        if groups is None and infer_groups:
            self.groups_ = find_dependent_blocks(data)
        with limit_blas_threads(data.size):
            density = self._fit(data, **fit_options)
        self._set_estimate(density)
        self.n_features_in_ = data.shape[1]
        if self.columns_ and all(isinstance(name, str) for name in self.columns_):
            self.feature_names_in_ = np.array(self.columns_, dtype=object)
        return self

    def _set_estimate(self, density: Density) -> None:
        """Store the estimate, and reset what is cached from it."""
        self.estimate_ = density.with_column_names(self.columns_, density.schema)
        self._held_out_scores: dict[int, Array] = {}
        self._score_adjustments: dict[tuple[int, ...], ScoreAdjustment] = {}
        self._outlier_scorers: dict[tuple[int, ...], OutlierScorer] = {}
        self._point_mass_fit = PointMassFit(
            self.estimate_,
            self.rows_,
            self._get_sample_weight(),
            self.has_unit_mass,
            self._restores_point_masses,
        )

    @property
    def _restores_point_masses(self) -> bool:
        """Whether draws, probabilities and regions account for the data's point masses."""
        return True

    def _validate_training_data(self, X: ArrayLike) -> Array:
        """Return `X` as a new matrix, which later changes to the caller's array cannot affect."""
        require_numeric_columns(
            X, f"{type(self).__name__} takes only numbers: drop or recode it, or use DepthEnsemble"
        )
        return validate_points(X).copy()

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _validate_queries(self, X: ArrayLike) -> Array:
        self._require_fitted()
        return clip_queries(self.estimate_.validate_points(X, type(self).__name__))

    def _resolve_given(self, given: Any) -> tuple[int, ...]:
        """Return the sorted indices of the columns `given`."""
        if given is None or np.size(given) == 0:
            return ()
        return tuple(sorted(get_column_indices(given, self.columns_, self.n_features_in_)))

    def _compute_adjusted_scores(self, X: ArrayLike | None, given: Any) -> tuple[Array, Array]:
        """Return the encoded rows and their adjusted log densities, held out if `X` is None."""
        if X is None:
            scores = self._get_held_out_scores(0)
            rows = self.rows_
            scores = self._tie_frequent_rows(rows, scores, self._point_mass_fit.frequent_row_mask)
        else:
            rows = self._validate_queries(X)
            scores = self.estimate_.logpdf_validated(rows)
        return rows, self._adjust_scores(rows, scores, given)

    def _get_outlier_scorer(self, given: Any) -> OutlierScorer:
        """Return the cached scorer for the columns `given`."""
        self._require_fitted()
        key = self._resolve_given(given)

        def refit(held_out: Mask) -> Callable[[Array], Array]:
            return partial(self._score_under_density, self.refit_density(held_out), copy(given))

        if key not in self._outlier_scorers:
            rows, scores = self._compute_adjusted_scores(None, given)
            is_weighted = self._get_sample_weight() > 0
            with limit_blas_threads():
                self._outlier_scorers[key] = OutlierScorer(
                    self.estimate_, rows, scores, is_weighted, self.groups_, key, refit
                )
        return self._outlier_scorers[key]

    def _score_under_density(self, density: Density, given: Any, rows: Array) -> Array:
        """Return the adjusted log densities of `rows` under `density`, a refit."""
        return self._adjust_scores(rows, density.logpdf_validated(rows), given)

    def _adjust_scores(
        self, points: Array, scores: Array, given: Any, corrects_point_masses: bool = True
    ) -> Array:
        """Make log densities comparable across point masses, missing values and `given` values."""
        key = self._resolve_given(given)
        if corrects_point_masses:
            scores = self._point_mass_fit.correct_scores(points, scores, key)
        if not (key or np.isnan(points).any()):
            return scores
        if key not in self._score_adjustments:

            def get_held_out() -> tuple[Array, Array]:
                row_indices, held_out_scores, _ = self._get_calibration_sample(0)
                rows = self.rows_[row_indices]
                return rows, self._point_mass_fit.correct_scores(rows, held_out_scores, key)

            given_indices = np.array(key, np.intp)
            self._score_adjustments[key] = ScoreAdjustment(
                self.density_, given_indices, get_held_out
            )
        with limit_blas_threads():
            return self._score_adjustments[key].apply(points, scores)

    def _calibrate_regions(
        self, seed: Seed, given: Any = None, corrects_point_masses: bool = True
    ) -> HighestDensityRegions:
        """Calibrate the regions of the scores that `_adjust_scores` returns for these options."""
        indices, scores, weights = self._get_calibration_sample(seed)
        rows = self.rows_[indices]
        is_frequent = self._point_mass_fit.frequent_row_mask[indices]
        scores = self._tie_frequent_rows(rows, scores, is_frequent)
        scores = self._adjust_scores(rows, scores, given, corrects_point_masses)
        tie_breakers = self._compute_tie_breakers(rows, scores)
        return HighestDensityRegions(
            *add_point_mass_steps(scores, weights, tie_breakers, is_frequent)
        )

    def _get_calibration_sample(self, seed: Seed) -> tuple[Indices | slice, Array, Array]:
        """Return the training rows that calibrate regions, their held-out scores and weights."""
        return slice(None), self._get_held_out_scores(seed), self._get_sample_weight()

    def _tie_frequent_rows(self, rows: Array, scores: Array, is_frequent: Mask) -> Array:
        """Replace the held-out scores of frequent rows, which vary by fold, with the full fit's.

        A new row of the same value has that score, so a region holds all of them or none.
        """
        if not is_frequent.any():
            return scores
        first, labels, _ = find_distinct_rows(fill_missing_values(rows[is_frequent]))
        scores = scores.copy()
        scores[is_frequent] = self.estimate_.logpdf_validated(rows[is_frequent][first])[labels]
        return scores

    def _compute_tie_breakers(self, points: Array, scores: Array) -> Array | None:
        """Return minus the squared robust distances from the median, if any score is `-inf`."""
        if scores.min() > -np.inf:
            return None
        medians = np.nanmedian(self.rows_, axis=0)
        median, scale = compute_median_and_scale(
            np.where(np.isnan(self.rows_), medians, self.rows_)
        )
        with np.errstate(over="ignore"):
            return -np.minimum(
                compute_squared_norms(np.nan_to_num((points - median) / scale)), 1e300
            )

    def _get_held_out_scores(self, seed: Seed) -> Array:
        """Return the held-out scores, which are computed once per seed."""
        self._require_fitted()
        key = seed if isinstance(seed, int) else int(np.random.default_rng(seed).integers(2**63))
        if key not in self._held_out_scores:
            with limit_blas_threads():
                strategy = self._build_held_out_strategy()
                self._held_out_scores[key] = strategy.compute_scores(
                    self.estimate_, self.rows_, key, self.groups_
                )
        return self._held_out_scores[key]

    def _build_held_out_strategy(self) -> HeldOutStrategy:
        """Return the method by which this fit computes held-out scores."""
        return HeldOutStrategy(self._refit_clone)

    def _get_sample_weight(self) -> Array:
        """Return the weight of each training row, shape (n_samples,)."""
        return np.ones(len(self.rows_))

    def _get_dequantized_groups(self, data: DequantizedData) -> Indices | None:
        """Return the group of each row of `data`, the dequantized training rows, if any."""
        if self.groups_ is None:
            return None
        return get_record_groups(self.groups_, data.inverse, len(data.rows))

    def _apply_design_effect(self, data: DequantizedData) -> DequantizedData:
        """Scale the weights to the effective sample size under `groups_`, which BIC then uses."""
        if (groups := self._get_dequantized_groups(data)) is None:
            return data
        return data._replace(weights=data.weights / compute_design_effect(data.rows, groups))

    def _refit_clone(self, held_out: Mask, **fit_options: Any) -> Density:
        """Return the estimate of a clone that is fitted to the rows where `held_out` is False."""
        rows: Any = self.rows_[~held_out]
        if self.columns_ is not None:  # A parameter may refer to a column by name.
            rows = DataFrame(rows, columns=self.columns_, copy=False)
        groups = None if self.groups_ is None else self.groups_[~held_out]
        if groups is not None and len(np.unique(groups)) < 2:
            groups = None
        model = clone(self)
        if type(self).fit.__module__.startswith("depthdensity."):
            return model._validate_and_fit(
                rows, groups, infer_groups=False, **fit_options
            ).estimate_
        # A user's subclass defines its own fit, which takes no private option.
        public_options = {key: fit_options[key] for key in fit_options.keys() & {"sample_weight"}}
        if groups is not None:
            public_options["groups"] = groups
        return model.fit(rows, **public_options).estimate_


def _get_row_index(table: Any) -> Any:
    """Return the index of a pandas data frame, or None for any other table."""
    return table.index if hasattr(table, "iloc") and table.ndim == 2 else None


class NoDensityError(ValueError, AttributeError):
    """Raised when an operation needs a density, and the estimate does not integrate to 1."""
