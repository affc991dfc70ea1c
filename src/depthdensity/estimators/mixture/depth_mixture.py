"""`DepthMixture`: a mixture of elliptical components with nonparametric radial densities."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from depthdensity.core.validation import Array, Indices, Seed, validate_positive_integer
from depthdensity.densities.base import Density
from depthdensity.estimators.base import DensityEstimator
from depthdensity.estimators.mixture.elliptical_mixture import (
    EllipticalMixtureFit,
    fit_elliptical_mixture,
)
from depthdensity.estimators.mixture.tuning import TUNING
from depthdensity.model_selection.held_out import FAST_REFIT_ROWS, HeldOutStrategy
from depthdensity.preprocessing.dequantization import dequantize_full_rank
from depthdensity.preprocessing.whitening import require_enough_rows


class DepthMixture(DensityEstimator):
    """Estimate a multimodal density, each component a function of its own Mahalanobis depth.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of components. None selects it by BIC.
    max_components : int, default=10
        The largest number of components that BIC may select.
    random_state : int, numpy.random.Generator or None, default=0
        Seeds the initial partitions.

    Attributes
    ----------
    n_components_ : int
        The number of fitted components.
    weights_ : ndarray of shape (n_components_,)
        The mixing weights. The largest component is first.
    centers_ : ndarray of shape (n_components_, n_features)
        The components' centers.
    scatters_ : ndarray of shape (n_components_, n_features, n_features)
        The components' scatter matrices.
    structure_ : str
        The covariance structure: "full", "shared", "proportional", "diagonal", "shared diagonal"
        or "proportional diagonal".

    Notes
    -----
    This estimator is this project's extension, and is in neither paper. A t mixture gives the
    centers and scatter matrices, and the radial density estimate of `DepthDensity` then replaces
    the t's. With one component it equals `DepthDensity()`.

    Examples
    --------
    >>> data = np.random.default_rng(0).normal(size=(300, 2))
    >>> data[:100] += 8
    >>> DepthMixture().fit(data).predict([[0, 0], [8, 8]]).tolist()
    [0, 1]
    """

    def __init__(
        self, n_components: int | None = None, max_components: int = 10, random_state: Seed = 0
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.random_state = random_state

    def check_parameters(self) -> None:
        """Raise ValueError if a parameter is invalid regardless of the data."""
        validate_positive_integer("max_components", self.max_components)
        if self.n_components is not None:
            validate_positive_integer("n_components", self.n_components)

    def check_size(self, row_count: int, dim: int, point_count: int) -> None:
        """Raise ValueError, before any fit, if a problem of this size exceeds a limit."""
        require_enough_rows(row_count, dim)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Compute each component's posterior probability for each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The query points.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
            The responsibilities. Each row sums to 1.
        """
        points = self._validate_queries(X)
        # Where every component's term overflows, the components are equally probable.
        with np.errstate(over="ignore", invalid="ignore"):
            log_terms = np.fmax(self._mixture.density.compute_log_terms(points), -1e300)
        return softmax(log_terms, axis=1)

    def predict(self, X: ArrayLike) -> Indices:
        """Assign each sample to its most probable component.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The query points.

        Returns
        -------
        ndarray of shape (n_samples,)
            The component indices.
        """
        return self.predict_proba(X).argmax(axis=1)

    def depth_of(self, X: ArrayLike) -> Array:
        """Compute each sample's Mahalanobis depth in its most probable component.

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
        labels = self.predict(X)
        squared_radii = np.array(
            [
                component.whitening.compute_squared_radii(points)
                for component in self._mixture.components
            ]
        )
        return 1 / (1 + squared_radii[labels, np.arange(len(points))])

    def _fit(self, data: Array, full_fit: EllipticalMixtureFit | None = None) -> Density:
        dequantized = self._apply_design_effect(dequantize_full_rank(data, self.columns_))
        min_count = self.n_components or 1
        max_count = self.n_components or self.max_components
        mixture = fit_elliptical_mixture(
            dequantized,
            self.columns_,
            range(min_count, max_count + 1),
            self.random_state,
            self._get_dequantized_groups(dequantized),
            full_fit,
        )
        self._mixture = mixture
        self.structure_ = mixture.structure_name
        self.n_components_ = len(mixture.weights)
        self.weights_ = mixture.weights.copy()
        whitenings = [component.whitening for component in mixture.components]
        self.centers_ = np.array([whitening.center for whitening in whitenings])
        self.scatters_ = np.array([whitening.scatter for whitening in whitenings])
        return mixture.density

    def _build_held_out_strategy(self) -> HeldOutStrategy:
        is_large = len(self.rows_) > TUNING.max_refit_search_rows
        return HeldOutStrategy(
            partial(self._refit_clone, full_fit=self._mixture if is_large else None),
            FAST_REFIT_ROWS // 5,
            first_order_scores=self._mixture.loo_log_density,
        )
