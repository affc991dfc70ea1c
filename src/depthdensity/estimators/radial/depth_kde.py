"""The estimator of Fraiman, Liu and Meloche (1997)."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from depthdensity.core.limits import check_operation_limit
from depthdensity.core.registry import require_choice
from depthdensity.core.validation import (
    Array,
    Seed,
    is_finite_number,
    require_boolean,
    validate_positive_number,
)
from depthdensity.densities.integration import require_integrable
from depthdensity.depths import DepthChoice, get_depth_factory
from depthdensity.depths.base import Depth
from depthdensity.depths.mahalanobis import MahalanobisDepth
from depthdensity.depths.normal_law import get_population_depth_factory
from depthdensity.depths.registry import get_depth_class
from depthdensity.estimators.radial.bandwidth_estimator import BandwidthEstimator
from depthdensity.estimators.radial.depth_density_fit import check_depth_size
from depthdensity.estimators.radial.level_cross_validation import (
    select_bandwidth_by_cv,
    select_bandwidth_by_group_cv,
)
from depthdensity.estimators.radial.level_scales import MahalanobisScale, SampledScale
from depthdensity.estimators.radial.level_smoother import LevelSmoother
from depthdensity.estimators.radial.moments import resolve_whitening, split_rows
from depthdensity.estimators.radial.radius_smoother import RadiusSmoother, fit_radius_smoother
from depthdensity.estimators.radial.tuning import DEPTH_KDE_TUNING as TUNING
from depthdensity.model_selection.held_out import FAST_REFIT_ROWS, HeldOutStrategy
from depthdensity.preprocessing.dequantization import dequantize_full_rank
from depthdensity.preprocessing.whitening import require_enough_rows
from depthdensity.smoothing.boundary_kde import BOUNDARIES, BoundaryKDE
from depthdensity.smoothing.kernels import get_kernel


class DepthKDE(BandwidthEstimator[LevelSmoother | RadiusSmoother]):
    """Estimate a density by smoothing the depths of the data (Fraiman, Liu and Meloche, 1997).

    The estimate is a kernel estimate of the density of the depth D, divided by the volume L per
    unit of depth at that level.

    Parameters
    ----------
    depth : str, mapping or callable, default="mahalanobis"
        A name that `depth` accepts, a mapping with that `name` and its options, an import path,
        or a function of `(points, data)`.
    bandwidth : float, "scott" or "cv", default="scott"
        Bandwidth h on the scale that is smoothed; see `scale`. `"scott"` is a normal reference
        rule, and `"cv"` maximizes a leave-one-out likelihood. Both dequantize ties, and exclude
        gross outliers from the center and scatter.
    kernel : {"gaussian", "epanechnikov", "biweight", "triweight"}, default="gaussian"
        Univariate kernel.
    boundary : {"auto", "linear", "reflect", "renormalise", "none"}, default="auto"
        Boundary correction at the deepest level. `"auto"` is `"linear"` with the exact L, and
        `"none"` otherwise.
    denominator : {"auto", "exact", "smoothed"}, default="auto"
        How L is computed. `"auto"` is exact only where L is constant: for Mahalanobis depth in
        two dimensions.
    denominator_share : float, optional
        Ratio h_f / h, where h_f is the bandwidth of the smoothed denominator. The default is 0.65
        on the depth scale, and 0.85 on the radius scale.
    center : float or array-like of shape (n_features,), optional
        Known center. A number applies to every column.
    scatter : float or array-like of shape (n_features, n_features), optional
        Known scatter matrix. A number multiplies the identity. A built-in depth other than
        Mahalanobis needs both `center` and `scatter`, and is then the population depth of the
        normal distribution with these moments. A user-defined depth receives points whitened by
        them.
    normalise : bool, default=True
        Whether to rescale the estimate so that it integrates to 1.
    random_state : int, Generator or None, default=0
        Seeds the integration points, an approximate depth and the preliminary subsample.
    preliminary_share : float, default=0.0
        Fraction of the rows that estimate the center and scatter and are excluded from the kernel
        sum. A positive value gives the estimator of Stute and Werner (1991), and needs
        Mahalanobis depth.
    scale : {"auto", "radius", "depth"}, default="auto"
        The function of the depth that is smoothed. `"radius"` is asinh(rho / m), where rho is the
        radius of the ball with the volume of the depth region, and m is its median. `"depth"` is
        the paper's: the squared distance q for Mahalanobis depth, D for Tukey, simplicial and
        zonoid depth, and log D for the others. `"auto"` is `"depth"` for Mahalanobis depth, or if
        `boundary`, `denominator`, `center`, `scatter`, `normalise` or `preliminary_share` is not
        at its default, since only that scale has those options. Otherwise it is `"radius"`.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth of the fit.

    Notes
    -----
    The paper uses the exact L for Mahalanobis depth in any dimension. The estimate then has a
    pole at the center for d >= 3 and a zero for d = 1, so by default L is smoothed in those
    dimensions. On the depth scale, the estimate from Tukey, simplicial or zonoid depth is 0 outside
    the convex hull of the data, which excludes most of the mass in high dimension. APL depth has
    `gamma=2` by default. docs/methods.md lists every departure from the paper.

    Examples
    --------
    >>> import numpy as np
    >>> data = np.random.default_rng(0).normal(size=(2000, 2))
    >>> round(float(DepthKDE(bandwidth=0.5).fit(data).pdf([[1, 0]])[0]), 1)  # true value: 0.097
    0.1
    """

    bandwidth_rules: ClassVar = ["scott", "cv"]

    def __init__(
        self,
        depth: DepthChoice = "mahalanobis",
        bandwidth: float | str = "scott",
        kernel: str = "gaussian",
        boundary: str = "auto",
        denominator: str = "auto",
        denominator_share: float | None = None,
        center: ArrayLike | None = None,
        scatter: ArrayLike | None = None,
        normalise: bool = True,
        random_state: Seed = 0,
        preliminary_share: float = 0.0,
        scale: str = "auto",
    ) -> None:
        self.depth = depth
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.boundary = boundary
        self.denominator = denominator
        self.denominator_share = denominator_share
        self.center = center
        self.scatter = scatter
        self.normalise = normalise
        self.random_state = random_state
        self.preliminary_share = preliminary_share
        self.scale = scale

    @property
    def has_unit_mass(self) -> bool:
        """Whether the estimate integrates to 1."""
        return bool(self.normalise)

    def check_parameters(self) -> None:
        """Raise ValueError if a parameter is invalid regardless of the data."""
        is_mahalanobis = get_depth_factory(self.depth) is MahalanobisDepth
        get_kernel(self.kernel)
        super().check_parameters()
        require_choice("boundary", self.boundary, ["auto", *BOUNDARIES])
        require_choice("denominator", self.denominator, ["auto", "exact", "smoothed"])
        require_boolean("normalise", self.normalise)
        if self.denominator_share is not None:
            validate_positive_number("denominator_share", self.denominator_share)
        fraction = self.preliminary_share
        if not (is_finite_number(fraction) and 0 <= fraction < 1):
            raise ValueError(f"preliminary_share must be at least 0 and below 1, not {fraction!r}")
        require_choice("scale", self.scale, ["auto", "radius", "depth"])
        if self.scale == "radius" and (options := self._list_depth_scale_options()):
            raise ValueError(f"{options[0]} needs scale='depth' or 'auto', not scale='radius'")
        if is_mahalanobis:
            return
        if fraction or self.denominator == "exact":
            raise ValueError(
                "preliminary_share > 0 and denominator='exact' need Mahalanobis depth, "
                f"not depth={self.depth!r}"
            )
        if (self.center is None) != (self.scatter is None):
            raise ValueError(f"depth={self.depth!r} needs both center and scatter, or neither")
        if self.center is not None:
            get_population_depth_factory(self.depth)

    def check_size(self, rows: int, dim: int, points: int) -> None:
        """Raise ValueError, before any fit, if a problem of this size exceeds a limit."""
        if self._needs_scatter():
            require_enough_rows(rows, dim)
            check_depth_size(self.depth, rows, dim, points)
        elif get_depth_factory(self.depth) is not MahalanobisDepth:
            # A population depth's cost is independent of `rows`, but it may not exist at `dim`.
            require_enough_rows(rows, dim)
            require_integrable(dim)
            get_population_depth_factory(self.depth, dim)
        if get_kernel(self.kernel).compact:  # A Gaussian sum is binned, so it needs no limit.
            task = f"the {self.kernel} kernel's sum over {rows} rows at {points} points"
            check_operation_limit(rows * points, task, "use fewer rows, or the gaussian kernel")

    def depth_of(self, X: ArrayLike) -> Array:
        """Compute the depth that the estimate is a function of.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            Evaluation points.

        Returns
        -------
        ndarray of shape (n_points,)
            Depth of each point.
        """
        points = self._validate_queries(X)
        return self._smoother.compute_depths(points)

    def _list_depth_scale_options(self) -> list[str]:
        """Return the parameters that are set and exist only on the depth scale."""
        is_set = {
            "boundary": self.boundary != "auto",
            "denominator": self.denominator != "auto",
            "center": self.center is not None,
            "scatter": self.scatter is not None,
            "normalise=False": not self.normalise,
            "preliminary_share": self.preliminary_share > 0,
        }
        return [name for name in is_set if is_set[name]]

    def _uses_radius_scale(self) -> bool:
        if self.scale != "auto":
            return self.scale == "radius"
        is_mahalanobis = get_depth_factory(self.depth) is MahalanobisDepth
        return not (is_mahalanobis or self._list_depth_scale_options())

    def _get_depth_factory(self) -> Callable[..., Depth]:
        """Return the depth's factory, with `fixed_tuning` for the options that are not given."""
        factory = get_depth_factory(self.depth)
        depth_class, options = get_depth_class(self.depth)
        defaults = {
            key: value
            for key, value in depth_class.fixed_tuning.items()
            if options.get(key) is None
        }
        return partial(factory, **defaults) if defaults else factory

    def _fit_smoother(self, data: Array) -> LevelSmoother | RadiusSmoother:
        if not self._uses_radius_scale():
            return super()._fit_smoother(data)
        return fit_radius_smoother(
            data,
            self.columns_,
            self._get_depth_factory(),
            self.random_state,
            get_kernel(self.kernel),
            float(self.denominator_share or TUNING.radius_bandwidth_ratio),
        )

    def _select_bandwidth(self) -> float:
        if self.bandwidth == "cv" and self.groups_ is not None:
            # `_fit_smoother` sets attributes, so the folds use a copy.
            fit_smoother = copy(self)._fit_smoother
            return select_bandwidth_by_group_cv(
                self._smoother, fit_smoother, self.rows_, self.groups_
            )
        if self.bandwidth == "cv":
            return select_bandwidth_by_cv(self._smoother)
        return self._smoother.compute_reference_bandwidth()

    def _needs_scatter(self) -> bool:
        return self.scatter is None

    def _build_smoother(self, rows: Array, weights: Array, moment_weights: Array) -> LevelSmoother:
        build = partial(self._build_level_smoother, rows, weights, moment_weights)
        smoother = build(use_max_points=False)
        smoother.rebuild_with_max_points = partial(build, use_max_points=True)
        return smoother

    def _build_level_smoother(
        self, rows: Array, weights: Array, moment_weights: Array, use_max_points: bool
    ) -> LevelSmoother:
        kernel = get_kernel(self.kernel)
        make_depth = self._get_depth_factory()
        if self.denominator == "auto":
            is_exact = make_depth is MahalanobisDepth and rows.shape[1] == 2
        else:
            is_exact = self.denominator == "exact"
        boundary = self.boundary
        if boundary == "auto":
            boundary = "linear" if is_exact else "none"
        bandwidth_ratio = float(self.denominator_share or TUNING.depth_bandwidth_ratio)
        if is_exact:
            bandwidth_ratio = 0.0

        scale: MahalanobisScale | SampledScale
        if make_depth is MahalanobisDepth:
            moment_rows = rows
            if self.preliminary_share:
                preliminary, remaining = split_rows(rows, self.preliminary_share, self.random_state)
                moment_rows = rows[preliminary]
                moment_weights = moment_weights[preliminary]
                rows = rows[remaining]
                weights = weights[remaining]
            whitening = resolve_whitening(
                moment_rows, moment_weights, self.columns_, self.center, self.scatter
            )
            scale = MahalanobisScale(whitening, kernel, boundary, bandwidth_ratio)
            levels = scale.compute_training_levels(rows)
        else:
            order = np.lexsort(rows.T[::-1])  # Seeded simplices must not depend on row order.
            rows = rows[order]
            dequantized = dequantize_full_rank(rows, self.columns_)
            known_whitening = None
            if self.scatter is not None:
                known_whitening = resolve_whitening(
                    rows, None, self.columns_, self.center, self.scatter
                )
                make_depth = get_population_depth_factory(self.depth)
            scale = SampledScale(
                rows,
                dequantized,
                self.columns_,
                make_depth,
                self.random_state,
                kernel,
                boundary,
                bandwidth_ratio,
                known_whitening,
                use_max_points,
            )
            weights = weights[order][scale.inlier_mask]
            levels = scale.compute_training_levels()
        numerator = BoundaryKDE(levels, weights / weights.sum(), kernel, boundary)
        return LevelSmoother(scale, numerator, self.normalise)

    def _build_held_out_strategy(self) -> HeldOutStrategy:
        is_fast = isinstance(getattr(self._smoother, "scale", None), MahalanobisScale)
        return HeldOutStrategy(self._refit_clone, FAST_REFIT_ROWS if is_fast else 0)
