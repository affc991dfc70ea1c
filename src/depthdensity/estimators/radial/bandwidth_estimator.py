"""Base class of the estimators that apply a univariate kernel estimate to a radius or depth."""

from copy import copy
from typing import ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from depthdensity.core.registry import require_choice
from depthdensity.core.validation import Array, validate_positive_number
from depthdensity.densities.base import Density
from depthdensity.estimators.base import DensityEstimator
from depthdensity.model_selection.held_out import FAST_REFIT_ROWS, HeldOutStrategy
from depthdensity.preprocessing.dequantization import dequantize, dequantize_full_rank
from depthdensity.preprocessing.robust_scaling import find_gross_outliers
from depthdensity.smoothing.boundary_kde import (
    BoundaryKDE,
    SmoothingPath,
    compute_silverman_bandwidth,
)


class Smoother(Protocol):
    """The part of a fit that does not depend on the bandwidth.

    Attributes
    ----------
    numerator : BoundaryKDE
        Univariate kernel estimate of the transformed training rows.
    """

    numerator: BoundaryKDE

    def build_density(self, bandwidth: float) -> Density:
        """Return the estimate at `bandwidth`."""

    def build_path(self, points: Array) -> SmoothingPath:
        """Return a function from bandwidths to log densities, shape (n_bandwidths, n_points)."""


class BandwidthEstimator[SmootherType: Smoother](DensityEstimator):
    """Base class of the radial estimators with a single bandwidth.

    A numeric `bandwidth` uses the rows unchanged. A rule dequantizes ties and excludes gross
    outliers from the sample moments.
    """

    bandwidth: float | str
    bandwidth_rules: ClassVar = ["scott"]
    cost = (0.01, 1e-7)

    def check_parameters(self) -> None:
        """Raise ValueError if a parameter is invalid regardless of the data."""
        if isinstance(self.bandwidth, str):
            require_choice("bandwidth", self.bandwidth, self.bandwidth_rules)
        else:
            validate_positive_number("bandwidth", self.bandwidth)

    def smoothing_path(self, X: ArrayLike) -> SmoothingPath:
        """Return the log density at `X` as a function of the bandwidth.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            Evaluation points.

        Returns
        -------
        callable
            Maps bandwidths of shape (n_bandwidths,) to log densities of shape
            (n_bandwidths, n_points).
        """
        points = self._validate_queries(X)
        model = self.with_bandwidth(self.bandwidth_) if self._is_preprocessed else self
        return model._smoother.build_path(points)

    def with_bandwidth(self, bandwidth: float) -> Self:
        """Return a copy that is fitted at another bandwidth.

        The depths and volumes are reused, unless a bandwidth rule preprocessed the training rows.

        Parameters
        ----------
        bandwidth : float
            Positive bandwidth.

        Returns
        -------
        estimator
            A fitted estimator of the same class.
        """
        self._require_fitted()
        if self._is_preprocessed:
            return clone(self).set_params(bandwidth=bandwidth).fit(self.rows_, groups=self.groups_)
        bandwidth = validate_positive_number("bandwidth", bandwidth)
        model = copy(self)
        model.bandwidth = bandwidth
        model.bandwidth_ = bandwidth
        model._set_estimate(self._smoother.build_density(bandwidth))
        return model

    def _fit(self, data: Array) -> Density:
        self._is_preprocessed = False
        self._smoother = self._fit_smoother(data)
        is_rule = isinstance(self.bandwidth, str)
        self.bandwidth_ = self._select_bandwidth() if is_rule else float(self.bandwidth)
        return self._smoother.build_density(self.bandwidth_)

    def _fit_smoother(self, data: Array) -> SmootherType:
        if not isinstance(self.bandwidth, str):
            weights = np.ones(len(data))
            return self._build_smoother(data, weights, weights)
        if self._needs_scatter():
            rows, weights, _, resolutions = dequantize_full_rank(data, self.columns_)
            moment_weights = weights * ~find_gross_outliers(rows, self.columns_)
        else:
            rows, weights, _, resolutions = dequantize(data)
            moment_weights = weights
        self._is_preprocessed = bool(
            resolutions.any() or len(rows) < len(data) or not moment_weights.all()
        )
        return self._build_smoother(rows, weights, moment_weights)

    def _select_bandwidth(self) -> float:
        numerator = self._smoother.numerator
        return compute_silverman_bandwidth(numerator.values, numerator.kernel)

    def _build_held_out_strategy(self) -> HeldOutStrategy:
        return HeldOutStrategy(self._refit_clone, FAST_REFIT_ROWS)

    def _needs_scatter(self) -> bool:
        """Return whether the scatter matrix is estimated from the data."""
        return True

    def _build_smoother(self, rows: Array, weights: Array, moment_weights: Array) -> SmootherType:
        """Use `weights` in the kernel sum, and `moment_weights` in the mean and covariance."""
        raise NotImplementedError
