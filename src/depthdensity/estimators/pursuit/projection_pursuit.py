"""Projection pursuit density estimation."""

from depthdensity.core.validation import Array, Seed, validate_positive_integer
from depthdensity.densities.base import Density
from depthdensity.estimators.base import DensityEstimator
from depthdensity.estimators.pursuit.pursuit_fit import fit_pursuit
from depthdensity.preprocessing.dequantization import dequantize_full_rank
from depthdensity.preprocessing.whitening import require_enough_rows


class ProjectionPursuit(DensityEstimator):
    """Estimate a density from the directions in which the data are least normal.

    Each step whitens the rows, finds the line or plane with the least normal projection, and
    transforms that projection to normal scores. Steps continue while the log-likelihood gain
    exceeds the BIC penalty. The density is a t fitted to the transformed rows, times the Jacobians
    of the transforms. Evaluation and sampling are exact.

    Parameters
    ----------
    max_directions : int, default=20
        Maximum number of directions.
    random_state : int, Generator or None, default=0
        Seeds the initializations of the search.

    Attributes
    ----------
    directions_ : ndarray of shape (n_directions, n_features)
        Unit vectors, in the order found; empty for normal data. `X @ directions_.T` shows the
        structure. A later step acts on transformed rows, so its direction is the least-squares
        linear approximation.
    gains_ : ndarray of shape (n_directions,)
        Increase in the log-likelihood per training row due to each direction.

    References
    ----------
    Friedman (1987), Exploratory projection pursuit, JASA 82, 249-266.

    Examples
    --------
    >>> import numpy as np
    >>> data = np.random.default_rng(0).normal(size=(500, 3))
    >>> data[:250, 1] += 8
    >>> ProjectionPursuit().fit(data).directions_.round(0) + 0
    array([[0., 1., 0.]])
    """

    def __init__(self, max_directions: int = 20, random_state: Seed = 0) -> None:
        self.max_directions = max_directions
        self.random_state = random_state

    def check_parameters(self) -> None:
        """Raise ValueError if a parameter is invalid regardless of the data."""
        validate_positive_integer("max_directions", self.max_directions)

    def check_size(self, row_count: int, dim: int, point_count: int) -> None:
        """Raise ValueError, before any fit, if a problem of this size exceeds a limit."""
        require_enough_rows(row_count, dim)

    def _fit(self, data: Array) -> Density:
        dequantized = self._apply_design_effect(dequantize_full_rank(data, self.columns_))
        density, self.directions_, self.gains_ = fit_pursuit(
            dequantized, self.columns_, self.max_directions, self.random_state
        )
        return density
