"""The product kernel density estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from depthdensity.core.limits import check_operation_limit
from depthdensity.core.registry import require_choice
from depthdensity.core.seeds import derive_generator
from depthdensity.core.validation import (
    Array,
    Indices,
    Mask,
    Seed,
    require_boolean,
    require_variation,
    validate_positive_number,
    validate_sample_weight,
)
from depthdensity.densities.base import Density
from depthdensity.estimators.base import DensityEstimator
from depthdensity.estimators.kernel.kernel_fit import compute_leave_group_out, fit_kernel_density
from depthdensity.estimators.kernel.tuning import TUNING
from depthdensity.model_selection.folds import average_over_duplicates
from depthdensity.model_selection.groups import encode_groups
from depthdensity.model_selection.held_out import FAST_REFIT_ROWS, HeldOutStrategy
from depthdensity.model_selection.tuning import TUNING as MODEL_SELECTION_TUNING
from depthdensity.preprocessing.dequantization import dequantize
from depthdensity.preprocessing.duplicates import find_distinct_rows
from depthdensity.smoothing.bandwidth_selection import BANDWIDTH_RULES
from depthdensity.smoothing.boundary_kde import SmoothingPath
from depthdensity.smoothing.kernel_sums import KernelSums
from depthdensity.smoothing.kernels import get_kernel

# Above this many kernel evaluations, which take a few seconds, highest-density regions are
# calibrated on the leave-one-out scores of a subsample.
MAX_REGION_PAIRS = 5 * 10**9


class ProductKDE(DensityEstimator):
    """Kernel density estimator with a product kernel and one bandwidth per column.

    Parameters
    ----------
    kernel : {"gaussian", "epanechnikov", "biweight", "triweight"}, default="gaussian"
        The univariate kernel.
    bandwidth : float, array-like of shape (n_features,) or {"cv", "lscv", "scott"}, default="cv"
        A number is the standard deviation of a Gaussian kernel, or the support radius of a compact
        one. "cv" maximizes the leave-one-out likelihood, "lscv" minimizes the least-squares
        cross-validation criterion, and "scott" gives the kernel the standard deviation
        s n^(-1/(d+4)), where s is the column's standard deviation.
    sphere : bool, default=False
        Whether to whiten the data by their mean and covariance before smoothing. Bandwidths are
        then in whitened units.

    Attributes
    ----------
    bandwidth_ : ndarray of shape (n_features,)
        The bandwidths in use.

    Notes
    -----
    Scoring m points takes O(n m d) operations, and stores no n by m matrix. Cross-validation uses
    dequantized data, and keeps the kernel's standard deviation above half of each column's
    resolution. Gross outliers affect neither its bandwidths nor its whitening. For d <= 3, it bins
    more than 10,000 rows, and `pdf_grid` bins more than 20,000 if the axes are equally spaced.
    `score_samples` never bins.

    Examples
    --------
    >>> model = ProductKDE("epanechnikov", bandwidth=1.5).fit([[0], [1], [2]])
    >>> model.pdf([[1], [50]]).round(6).tolist()
    [0.351852, 0.0]
    """

    cost = (0.01, 1e-7)

    def __init__(
        self, kernel: str = "gaussian", bandwidth: ArrayLike | str = "cv", sphere: bool = False
    ) -> None:
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.sphere = sphere

    def check_parameters(self) -> None:
        """Raise ValueError if a parameter is invalid regardless of the data."""
        get_kernel(self.kernel)
        require_boolean("sphere", self.sphere)
        if isinstance(self.bandwidth, str):
            require_choice("bandwidth", self.bandwidth, BANDWIDTH_RULES)
        else:
            for bandwidth in np.ravel(np.asarray(self.bandwidth, dtype=object)):
                validate_positive_number("bandwidth", bandwidth)

    def check_size(self, row_count: int, dim: int, point_count: int) -> None:
        """Raise ValueError, before any fit, if a problem of this size exceeds a limit."""
        task = f"a kernel estimate of {row_count} rows at {point_count} points"
        check_operation_limit(row_count * point_count, task, "use fewer rows, or another estimator")

    def fit(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training data. Values must be finite, and no column may be constant.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Non-negative weights. If all are integers, they act as repetitions of their rows.
            Otherwise they are scaled to sum to their effective sample size.
        groups : array-like of shape (n_samples,) or None, default=None
            Rows with equal labels, such as one subject's, are held out together.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._validate_and_fit(X, groups, infer_groups=False, sample_weight=sample_weight)

    def smoothing_path(self, X: ArrayLike) -> SmoothingPath:
        """Return the log density at fixed points as a function of a bandwidth for all columns.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            The evaluation points.

        Returns
        -------
        callable
            Maps bandwidths, shape (n_values,), to log densities, shape (n_values, n_points).
        """
        points = self._validate_queries(X)
        if self.sphere and self._is_cross_validated:
            # A numeric bandwidth uses a different whitening from cross-validation's.
            fixed = clone(self).set_params(bandwidth=1.0)
            return fixed.fit(self.rows_, sample_weight=self._counts).smoothing_path(points)
        density = self._kernel_density
        mean_bandwidth = np.exp(np.log(density.bandwidths).mean())
        sums = KernelSums(
            density.whiten(density.centers),
            density.weights,
            np.full(density.dim, mean_bandwidth),
            density.kernel.power,
        )
        compute_log_sums = sums.make_smoothing_path(density.whiten(points))

        def compute_log_density(bandwidths: Array) -> Array:
            factors = bandwidths / mean_bandwidth
            log_sums = compute_log_sums(factors)
            return log_sums + density.log_peak - density.dim * np.log(factors)[:, None]

        return compute_log_density

    def loo_score_samples(self) -> Array:
        """Return the cross-validated log density of each training sample.

        Each sample, its duplicates and its group are excluded from the fit that scores it. With a
        numeric `bandwidth` and `sphere=False`, the values are exact sums over all other samples,
        unless there are groups and either a weight is 0 or equal samples are in different groups.

        Returns
        -------
        ndarray of shape (n_samples,)
            The held-out log densities.
        """
        self._require_fitted()
        if self._has_estimated_kernel or self.groups_ is not None:
            return super().loo_score_samples()
        return self._score_without_groups(find_distinct_rows(self._kernel_density.centers).inverse)

    @property
    def _has_estimated_kernel(self) -> bool:
        """Whether the bandwidths or the whitening depend on the data."""
        return self.sphere or isinstance(self.bandwidth, str)

    @property
    def _is_cross_validated(self) -> bool:
        return str(self.bandwidth) in ("cv", "lscv")

    @property
    def _restores_point_masses(self) -> bool:
        """False for a numeric `bandwidth`, which gives the textbook estimate."""
        return isinstance(self.bandwidth, str)

    def _fit(self, data: Array, sample_weight: ArrayLike | None = None) -> Density:
        groups = self.groups_
        if sample_weight is None:
            counts = None
            # Broadcast, since filling an array would double the time of a fixed-bandwidth fit.
            self._counts = np.broadcast_to(1.0, len(data))
        else:
            counts = _convert_to_counts(validate_sample_weight(sample_weight, len(data)))
            self._counts = counts
            if not counts.all():
                data = data[counts > 0]
                if groups is not None:
                    groups = encode_groups(groups[counts > 0], len(data))
                counts = counts[counts > 0]
                require_variation(data, self.columns_)
        self._calibration_subsample: tuple[Indices, Array, Array] | None = None
        self._kernel_density = fit_kernel_density(
            data,
            counts,
            self.columns_,
            get_kernel(self.kernel),
            self.bandwidth,
            self.sphere,
            groups,
        )
        self.bandwidth_ = self._kernel_density.bandwidths.copy()
        return self._kernel_density

    def _get_sample_weight(self) -> Array:
        return self._counts

    def _build_held_out_strategy(self) -> HeldOutStrategy:
        """Refit an estimated kernel on a small sample; otherwise keep the kernel and omit rows."""

        def refit(held_out: Mask) -> Density:
            return self._refit_clone(held_out, sample_weight=self._counts[~held_out])

        def compute_loo_scores() -> Array:
            scores = self._score_without_groups(self._get_center_groups())
            return average_over_duplicates(scores, self.rows_)

        # Half-samples always tune again: without the bandwidths' variance, intervals undercover.
        is_slow = self._is_cross_validated and len(self.rows_) > TUNING.max_fast_refit_rows
        refit_budget = 0 if is_slow else FAST_REFIT_ROWS // 4
        if not self._can_keep_kernel() or self._groups_need_refits():
            return HeldOutStrategy(refit, refit_budget)
        return HeldOutStrategy(refit, refit_budget, compute_loo_scores=compute_loo_scores)

    def _can_keep_kernel(self) -> bool:
        """Return whether held-out scores may use the kernel that was estimated from all rows."""
        is_large = len(self.rows_) > MODEL_SELECTION_TUNING.large_sample_threshold
        if is_large or not self._has_estimated_kernel:
            return True
        if not self._is_cross_validated:
            return False
        dim = self.n_features_in_
        parameter_count = dim * (dim + 1) // 2 if self.sphere else dim
        labels = find_distinct_rows(self.rows_).inverse if self.groups_ is None else self.groups_
        unit_count = len(np.unique(labels[self._counts > 0]))
        return unit_count >= TUNING.min_rows_per_parameter * parameter_count

    def _get_calibration_sample(self, seed: Seed) -> tuple[Indices | slice, Array, Array]:
        self._require_fitted()
        density = self._kernel_density
        if len(density.centers) ** 2 <= MAX_REGION_PAIRS or self._groups_need_refits():
            return super()._get_calibration_sample(seed)
        if self._calibration_subsample is None:
            groups = self._get_center_groups()
            sample_size = max(TUNING.min_region_sample_size, MAX_REGION_PAIRS // len(groups))
            order = np.argsort(dequantize(density.centers).inverse)
            rng = derive_generator(0, "regions")
            indices = order[rng.choice(len(order), sample_size, p=density.weights[order])]
            scores = compute_leave_group_out(density, groups, indices, self.groups_ is None)
            row_indices = np.flatnonzero(self._counts > 0)[indices]
            self._calibration_subsample = (row_indices, scores, np.ones(sample_size))
        return self._calibration_subsample

    def _get_center_groups(self) -> Indices:
        """Return the group of each kernel center: that of `fit`, or else its set of duplicates."""
        if self.groups_ is None:
            return dequantize(self._kernel_density.centers).inverse
        return self.groups_

    def _groups_need_refits(self) -> bool:
        """Return whether there are groups, and a weight of 0 or equal rows in different groups."""
        if (groups := self.groups_) is None:
            return False
        first_indices, inverse, _ = find_distinct_rows(self.rows_)
        return not (self._counts.all() and (groups == groups[first_indices][inverse]).all())

    def _score_without_groups(self, groups: Indices) -> Array:
        """Score each training row without its group. Rows of weight 0 are in no group."""
        has_weight = self._counts > 0
        scores = np.empty(len(self.rows_))
        scores[has_weight] = compute_leave_group_out(
            self._kernel_density, groups, are_duplicates=self.groups_ is None
        )
        if not has_weight.all():
            scores[~has_weight] = self.score_samples(self.rows_[~has_weight])
        return scores


def _convert_to_counts(weights: Array) -> Array:
    """Keep integer weights, and scale any others to sum to their effective sample size."""
    if not weights.any():
        raise ValueError("every value of sample_weight is zero; at least two must be positive")
    if (weights == weights.round()).all():
        return weights
    weights = weights / weights.max()
    return weights * weights.sum() / (weights @ weights)
