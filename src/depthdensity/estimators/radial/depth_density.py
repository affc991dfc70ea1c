"""The depth-based density estimator without tuning parameters."""

from functools import partial

from numpy.typing import ArrayLike

from depthdensity.core.validation import Array, Seed
from depthdensity.densities.base import Density
from depthdensity.depths import DepthChoice, get_depth_factory
from depthdensity.depths.mahalanobis import MahalanobisDepth
from depthdensity.estimators.base import DensityEstimator
from depthdensity.estimators.radial.depth_density_fit import (
    check_depth_size,
    fit_depth_ordered,
    fit_elliptical,
)
from depthdensity.estimators.radial.ellipsoid import fit_ellipsoid
from depthdensity.model_selection.held_out import FAST_REFIT_ROWS, HeldOutStrategy
from depthdensity.preprocessing.dequantization import dequantize_full_rank
from depthdensity.preprocessing.whitening import require_enough_rows


class DepthDensity(DensityEstimator):
    """Estimate a density that is a function of depth, without tuning parameters.

    The estimate is positive everywhere and integrates to 1. It suits data with a single center;
    for multimodal data use `DepthMixture`.

    Parameters
    ----------
    depth : str, mapping or callable, default="mahalanobis"
        A name that `depth` accepts, a mapping with that `name` and its options, an import path,
        or a function of `(points, data)`.
    random_state : int, Generator or None, default=0
        Seeds the integration points and an approximate depth. Mahalanobis depth uses neither.

    Attributes
    ----------
    center_ : ndarray of shape (n_features,)
        Robust location estimate.
    scatter_ : ndarray of shape (n_features, n_features)
        Robust scatter matrix, up to a scalar factor.
    bandwidth_ : float
        Bandwidth of the kernel correction, on the probability scale. 10 means no correction.
    integration_error_ : float
        Standard error of the total mass; 0 for Mahalanobis depth.

    Notes
    -----
    This applies the idea of Fraiman, Liu and Meloche (1997) to the radius of the ball with the
    same volume as each depth region; [Methods](methods.md) gives the steps. With Mahalanobis
    depth, fitting takes O(n d^2 + n log n) time.

    Examples
    --------
    >>> import numpy as np
    >>> data = np.random.default_rng(0).normal(size=(2000, 2))
    >>> round(float(DepthDensity().fit(data).pdf([[0, 0]])[0]), 2)  # 1 / (2 pi)
    0.16
    """

    cost = (0.03, 0)

    def __init__(self, depth: DepthChoice = "mahalanobis", random_state: Seed = 0) -> None:
        self.depth = depth
        self.random_state = random_state

    def check_parameters(self) -> None:
        """Raise ValueError if a parameter is invalid regardless of the data."""
        get_depth_factory(self.depth)

    def check_size(self, row_count: int, dim: int, point_count: int) -> None:
        """Raise ValueError, before any fit, if a problem of this size exceeds a limit."""
        require_enough_rows(row_count, dim)
        check_depth_size(self.depth, row_count, dim, point_count)

    def depth_of(self, X: ArrayLike) -> Array:
        """Compute the depth that the estimate is a function of, after robust whitening.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            Evaluation points.

        Returns
        -------
        ndarray of shape (n_points,)
            Depth of each point with respect to the training data.
        """
        points = self._validate_queries(X)
        depth = self._depth_fit.depth
        whitening = self._depth_fit.density.whitening
        if depth is None:
            return 1 / (1 + whitening.compute_squared_radii(points))
        return depth(whitening.whiten(points))

    def _fit(self, data: Array, low_precision: bool = False) -> Density:
        dequantized = self._apply_design_effect(dequantize_full_rank(data, self.columns_))
        make_depth = get_depth_factory(self.depth)
        ellipsoid = fit_ellipsoid(
            dequantized, self.columns_, self._get_dequantized_groups(dequantized)
        )
        if make_depth is MahalanobisDepth:
            fit = fit_elliptical(ellipsoid)
        else:
            fit = fit_depth_ordered(
                dequantized.rows, ellipsoid, make_depth, self.random_state, low_precision
            )
        self._depth_fit = fit
        self.center_ = ellipsoid.whitening.center.copy()
        self.scatter_ = ellipsoid.whitening.scatter
        self.bandwidth_ = fit.radial_density.bandwidth
        self.integration_error_ = fit.integration_error
        return fit.density

    def _build_held_out_strategy(self) -> HeldOutStrategy:
        return HeldOutStrategy(
            partial(self._refit_clone, low_precision=True),
            refit_budget=FAST_REFIT_ROWS // 4 if self._depth_fit.depth is None else 0,
            first_order_scores=self._depth_fit.held_out,
        )
