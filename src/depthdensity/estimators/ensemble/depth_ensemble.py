"""`DepthEnsemble`: a stacked average of density estimates, for a table with any column types."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from depthdensity.core.threads import limit_blas_threads
from depthdensity.core.validation import (
    Array,
    Indices,
    Mask,
    Seed,
    convert_labeled_point,
    convert_table,
    format_columns,
    get_column_indices,
    require_variation,
    validate_probabilities,
    validate_sample_weight,
)
from depthdensity.densities.base import Density
from depthdensity.estimators.base import DensityEstimator
from depthdensity.estimators.ensemble.cross_fit import CrossFit
from depthdensity.estimators.ensemble.prediction import (
    calibrate_levels,
    compute_quantiles,
    impute_rows,
)
from depthdensity.estimators.ensemble.table_fit import TableFit
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.model_selection.held_out import HeldOutStrategy
from depthdensity.preprocessing.bounds import Bounds, check_bounds, resolve_bounds
from depthdensity.preprocessing.column_support import (
    ColumnSupport,
    describe_categories,
    infer_support,
)
from depthdensity.preprocessing.table_schema import (
    CATEGORICAL,
    INTEGER,
    TableSchema,
    check_column_types,
    convert_to_frame,
    is_whole,
    resolve_column_types,
)

MAX_COLUMNS = 1000


class DepthEnsemble(DensityEstimator):
    """Estimate a density by stacking elliptical densities and t mixtures.

    It takes a table as it is: numbers, counts, categories, point masses, derived columns and
    missing values. It needs no tuning, and it accepts more columns than rows. On real data sets it
    is the most accurate estimator in this package.

    Parameters
    ----------
    bounds : mapping or None, default=None
        Maps a column's name or index to (lower, upper). A bound of None leaves that side open.
    random_state : int, numpy.random.Generator or None, default=0
        Seeds the folds and the mixtures' initializations.
    column_types : mapping or None, default=None
        Maps a column's name or index to "continuous", "integer" or "categorical". The type of any
        other column is inferred.

    Attributes
    ----------
    column_types_ : dict
        The type of each column, by name or index.
    derived_columns_ : dict
        For each column that is a linear function of earlier ones, a list of those.
    members_ : pandas.DataFrame
        Every base estimator that was tried, with its weight and its held-out score.
    bounds_ : ndarray of shape (n_features, 2)
        Each column's lower and upper bound, which are infinite on an open side.

    Notes
    -----
    This estimator is this project's own, and is in neither paper. [Its page](ensemble.md) gives
    the formulas.

    References
    ----------
    Smyth and Wolpert (1999), Linearly combining density estimators via stacking.

    Examples
    --------
    >>> data = np.random.default_rng(0).exponential(size=(300, 2))
    >>> model = DepthEnsemble(bounds={0: (0, None)}).fit(data)
    >>> model.probability(upper={0: 0})
    0.0
    """

    cost = (2.0, 0.0)
    infers_groups = True

    def __init__(
        self,
        bounds: Bounds | None = None,
        random_state: Seed = 0,
        column_types: Mapping[Any, str] | None = None,
    ) -> None:
        self.bounds = bounds
        self.random_state = random_state
        self.column_types = column_types

    def check_parameters(self) -> None:
        """Raise ValueError if a parameter is invalid regardless of the data."""
        check_bounds(self.bounds)
        check_column_types(self.column_types)

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training data: numbers, text, categories or booleans, with NaN or None where a value
            is missing. No column may be constant.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Non-negative weights, of which only the ratios matter.
        groups : array-like of shape (n_samples,) or None, default=None
            Rows with equal labels, such as one subject's, are held out together. By default,
            contiguous blocks are held out together if adjacent rows are dependent.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._validate_and_fit(X, groups, sample_weight=sample_weight)

    @property
    def members_(self) -> pd.DataFrame:
        """One row per base estimator that was tried, in decreasing order of weight.

        The columns are `view` (the transform), `kind`, `size` (the number of components or
        factors), `weight` and `held_out` (the estimator's own held-out log-likelihood per row).
        """
        self._require_fitted()
        weights = self._table_fit.specification.weights
        scores = self._table_fit.specification.held_out_scores
        log_factor = self._table_fit.mean_log_factor
        rows = [
            (*config, weights.get(config, 0.0), scores.get(config, np.nan) + log_factor)
            for config in weights | scores
        ]
        table = pd.DataFrame(rows, columns=["view", "kind", "size", "weight", "held_out"])
        return table.sort_values(["weight", "held_out"], ascending=False, ignore_index=True)

    def describe(self) -> list[str]:
        """Summarize the weights in `members_`.

        Returns
        -------
        list of str
            Two lines: the total weight of each transform (`view`), and of each `kind`.
        """
        selected = self.members_.query("weight > 0")
        lines = []
        for key in ("view", "kind"):
            totals = selected.groupby(key).weight.sum().sort_values()[::-1]
            entries = ", ".join(f"{name} {weight:.0%}" for name, weight in totals.items())
            lines.append(f"Weight by {key}: {entries}")
        return lines

    def depth_of(self, X: ArrayLike) -> Array:
        """Compute the Mahalanobis depth under one t, fitted to the asinh-transformed columns.

        The depth orders samples from the center outwards. A sample between two clusters can have a
        high depth and a low density.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The query points.

        Returns
        -------
        ndarray of shape (n_samples,)
            1 / (1 + squared Mahalanobis distance).
        """
        points = self._validate_queries(X)
        with limit_blas_threads(), np.errstate(over="ignore", invalid="ignore"):
            rows, weights = self._select_weighted_rows()
            return 1 / (1 + self._table_fit.compute_squared_radii(rows, weights, points))

    def impute(self, X: Any) -> Any:
        """Replace each missing value by its conditional mean or, for a category, its mode.

        A training row is imputed by a refit that excludes it, so the first call refits five times.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            Rows with missing values. A data frame may have further columns, which are kept.

        Returns
        -------
        DataFrame or ndarray
            A completed copy of `X`: a data frame if `X` has column names. The mean of an integer
            column need not be whole.
        """
        rows = self._validate_queries(X)
        is_missing = np.isnan(rows)
        is_categorical = [column_type == CATEGORICAL for column_type in self._schema.types]
        impute = partial(
            impute_rows,
            training_rows=self.rows_,
            is_categorical=is_categorical,
            relations=self._table_fit.relations,
        )
        completed = rows.copy()
        if (incomplete := is_missing.any(axis=1)).any():
            with limit_blas_threads():
                completed[incomplete] = self._get_cross_fit(None).apply(impute, rows[incomplete])

        table = convert_labeled_point(convert_table(X), self.columns_)
        frame = convert_to_frame(table).copy()
        has_names = self.columns_ is not None and isinstance(table, pd.DataFrame)
        for j in np.flatnonzero(is_missing.any(axis=0)).tolist():
            name = self.columns_[j] if has_names else frame.columns[j]  # type: ignore[index]
            frame[name] = self._schema.fill_column(j, frame[name], completed[is_missing[:, j], j])
        return frame if isinstance(table, pd.DataFrame) else frame.to_numpy(copy=True)

    def predict_quantiles(self, X: Any, column: Any, probabilities: ArrayLike) -> Array:
        """Compute quantiles of one numeric column, given each row's other values.

        The quantiles are calibrated on held-out rows. The first call refits up to five times.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            The rows, which may have missing values. `column` is ignored, and a data frame may
            omit it.
        column : str or int
            The name or index of the column.
        probabilities : array-like of shape (n_quantiles,)
            Values between 0 and 1.

        Returns
        -------
        ndarray of shape (n_points, n_quantiles)
            The quantiles, which are values that the column can take.
        """
        self._require_fitted()
        (index,) = get_column_indices([column], self.columns_, self.n_features_in_).tolist()
        levels = np.atleast_1d(validate_probabilities(probabilities))
        categories = self._schema.levels[index]
        if categories is not None and not pd.api.types.is_numeric_dtype(categories):
            raise ValueError(
                f"{format_columns([index], self.columns_)} is categorical, so it has no quantiles; "
                "impute gives its mode, and conditional its probabilities"
            )
        table = convert_table(X)
        if self.columns_ is not None and isinstance(table, pd.DataFrame):
            table = table.copy(deep=False)
            table[self.columns_[index]] = np.nan
        rows = self._validate_queries(table)
        with limit_blas_threads():
            cross_fit = self._get_cross_fit(self._informative_groups)
            levels = calibrate_levels(cross_fit.iterate_folds(), index, levels)
            predict = partial(compute_quantiles, column=index, levels=levels)
            quantiles = cross_fit.apply(predict, rows, ignored_column=index)
        return (
            quantiles if categories is None else categories.to_numpy(float)[quantiles.astype(int)]
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _get_cross_fit(self, groups: Indices | None) -> CrossFit:
        """Return the cached cross-fit with the fit's own groups or, given None, with none.

        Imputation takes none, since the other rows of a group are its best evidence. For grouped
        rows it therefore selects its own base estimators, which may resolve the groups.
        """
        has_groups = groups is not None
        if has_groups not in self._cross_fits:
            rows, weights = self._select_weighted_rows()
            table_fit = self._table_fit
            if not has_groups and self.groups_ is not None:
                table_fit = self._fit_table(rows, weights, None)
            self._cross_fits[has_groups] = CrossFit(table_fit, rows, weights, groups)
        return self._cross_fits[has_groups]

    def _validate_training_data(self, X: Any) -> Array:
        if (dim := convert_to_frame(X).shape[1]) > MAX_COLUMNS:
            raise ValueError(
                f"X has {dim} columns, above the limit of {MAX_COLUMNS}. Select fewer columns."
            )
        self._schema = TableSchema.infer(X, self.column_types)
        return self._schema.encode(X)

    def _fit(self, data: Array, sample_weight: ArrayLike | None = None) -> Density:
        self._sample_weight = validate_sample_weight(sample_weight, len(data))
        if not self._sample_weight.any():
            raise ValueError("every value of sample_weight is zero; at least two must be positive")
        rows, weights = self._select_weighted_rows()
        require_variation(rows, self.columns_)
        schema = self._schema
        self.column_types_ = dict(
            zip(self.columns_ or range(data.shape[1]), schema.types, strict=True)
        )
        self.bounds_ = resolve_bounds(self.bounds, schema.decode_numbers(data), self.columns_)
        self._table_fit = self._fit_table(rows, weights, self._informative_groups)
        self._cross_fits: dict[bool, CrossFit] = {}
        names = list(self.column_types_)
        self.derived_columns_ = {
            names[relation.columns[-1]]: [names[j] for j in relation.columns[:-1]]
            for relation in self._table_fit.relations
        }
        return self._table_fit.density.with_column_names(self.columns_, schema)

    def _fit_table(self, rows: Array, weights: Array, groups: Indices | None) -> TableFit:
        supports = [self._infer_support(j, column, weights) for j, column in enumerate(rows.T)]
        unordered_columns = list(filter(self._schema.is_unordered, range(len(supports))))
        rng = np.random.default_rng(self.random_state)
        return TableFit(rows, weights, groups, supports, unordered_columns, rng)

    def _infer_support(self, index: int, values: Array, weights: Array) -> ColumnSupport:
        if (levels := self._schema.levels[index]) is not None:
            return describe_categories(len(levels))
        is_observed = ~np.isnan(values)
        observed = values[is_observed]
        declared_types = resolve_column_types(self.column_types, self.columns_, len(self.bounds_))
        step = None
        if index in declared_types and is_whole(observed):
            step = float(declared_types[index] == INTEGER)
        return infer_support(observed, weights[is_observed], self.bounds_[index], step)

    @property
    def _is_informative(self) -> Mask:
        """Whether each training row has a positive weight and an observed value."""
        return (self._sample_weight > 0) & ~np.isnan(self.rows_).all(axis=1)

    @property
    def _informative_groups(self) -> Indices | None:
        return None if self.groups_ is None else self.groups_[self._is_informative]

    def _select_weighted_rows(self, is_included: Mask | bool = True) -> tuple[Array, Array]:
        mask = is_included & self._is_informative
        return self.rows_ if mask.all() else self.rows_[mask], self._sample_weight[mask]

    def _get_sample_weight(self) -> Array:
        return self._sample_weight * self._is_informative

    def _build_held_out_strategy(self) -> HeldOutStrategy:
        """Use fewer folds on more rows, where the held-out rows change a fit less."""
        if len(self.rows_) <= 1000:
            fold_count = 10
        elif len(self.rows_) <= 2 * TUNING.max_training_rows:
            fold_count = 5
        else:
            fold_count = 2
        return HeldOutStrategy(
            self._refit_base_estimators,
            fold_count=fold_count,
            label_records=self._table_fit.label_records,
        )

    def _refit_base_estimators(self, held_out: Mask) -> Density:
        """Refit the selected base estimators, keeping their weights and tail parameters."""
        rows, weights = self._select_weighted_rows(~held_out)
        with limit_blas_threads():
            return self._table_fit.refit(rows, weights).with_column_names(
                self.columns_, self._schema
            )
