"""The nearest-neighbor estimator of Loftsgaarden and Quesenberry (1965)."""

from functools import partial
from math import log2

from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from depthdensity.core.limits import check_operation_limit
from depthdensity.core.validation import Array, validate_positive_integer
from depthdensity.densities.base import Density
from depthdensity.densities.nearest_neighbors import NearestNeighborDensity
from depthdensity.estimators.base import DensityEstimator
from depthdensity.model_selection.held_out import FAST_REFIT_ROWS, HeldOutStrategy
from depthdensity.preprocessing.dequantization import dequantize
from depthdensity.preprocessing.duplicates import find_tied_columns
from depthdensity.smoothing.boundary_kde import SmoothingPath


class KNNDensity(DensityEstimator):
    """The k-nearest-neighbor density estimator, k / (n V_d r^d).

    Here r is the distance to the k-th nearest training sample, and V_d is the volume of the unit
    ball.

    Parameters
    ----------
    k : int or None, default=None
        The number of neighbors. If None, tied values are dequantized, and k is
        `max(2, round(sqrt(n)))`.

    Attributes
    ----------
    k_ : int
        The number of neighbors in use.

    Notes
    -----
    The estimate has infinite mass: it cannot be sampled, and its likelihood cannot be compared
    with a density's. Distances are Euclidean, in the original units of the columns. Where k samples
    coincide, r is half the smallest distance between distinct samples instead of 0.

    Examples
    --------
    >>> KNNDensity(k=2).fit([[0], [1], [3], [7]]).pdf([[2]]).round(6).tolist()
    [0.25]
    """

    cost = (0.01, 2e-7)

    def __init__(self, k: int | None = None) -> None:
        self.k = k

    @property
    def has_unit_mass(self) -> bool:
        """Whether the estimate integrates to 1."""
        return False

    def check_parameters(self) -> None:
        """Raise ValueError if a parameter is invalid regardless of the data."""
        if self.k is not None:
            validate_positive_integer("k", self.k)

    def check_size(self, row_count: int, dim: int, point_count: int) -> None:
        """Raise ValueError, before any fit, if a problem of this size exceeds a limit."""
        k = self._choose_k(row_count)
        # A k-d tree visits about 2^d rows per neighbor, and keeps the nearest k in a heap.
        operation_count = point_count * (min(row_count, k * 2**dim) + k * log2(k))
        task = f"finding k = {k} neighbors of {point_count} points among {row_count} rows"
        check_operation_limit(operation_count, task, "use fewer rows, or a smaller k")

    def smoothing_path(self, X: ArrayLike) -> SmoothingPath:
        """Return the log density at fixed points as a function of k.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            The evaluation points.

        Returns
        -------
        callable
            Maps values of k, shape (n_values,), to log densities, shape (n_values, n_points).
        """
        points = self._validate_queries(X)
        density = NearestNeighborDensity(KDTree(self.rows_), self.k_)
        return partial(density.compute_smoothing_path, points)

    def _fit(self, data: Array) -> Density:
        rows = dequantize(data).rows if self.k is None else data
        self.k_ = self._choose_k(len(rows))
        return NearestNeighborDensity(KDTree(rows), self.k_)

    def _choose_k(self, row_count: int) -> int:
        k = max(2, round(row_count**0.5)) if self.k is None else int(self.k)
        if k > row_count:
            raise ValueError(f"k = {k} is more than the {row_count} rows")
        return k

    def _build_held_out_strategy(self) -> HeldOutStrategy:
        """Use the exact leave-one-out formula, unless there are groups or dequantized values."""

        def compute_loo_scores() -> Array:
            return NearestNeighborDensity(KDTree(self.rows_), self.k_).compute_leave_one_out()

        refit_budget = FAST_REFIT_ROWS // 4
        if self.groups_ is not None or (self.k is None and find_tied_columns(self.rows_).any()):
            return HeldOutStrategy(self._refit_clone, refit_budget)
        return HeldOutStrategy(
            self._refit_clone, refit_budget, compute_loo_scores=compute_loo_scores
        )
