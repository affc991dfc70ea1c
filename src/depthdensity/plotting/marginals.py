"""An estimate's marginals on a grid, and the levels of their highest-density regions."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from depthdensity.core.validation import Array
from depthdensity.densities.base import Density
from depthdensity.densities.derived import DerivedDensity
from depthdensity.densities.importance_sampling import IntegratedMarginal
from depthdensity.densities.point_mass import PointMassDensity
from depthdensity.estimators.base import DensityEstimator
from depthdensity.estimators.kernel.product_kde import ProductKDE
from depthdensity.plotting.column_axis import AxisGrid

DRAW_COUNT = 20_000  # The probability inside a contour then has a standard error of at most 0.004.
# A level is lowered by this fraction, so that a strip at exactly that level is inside its contour.
LEVEL_TOLERANCE = 1e-6


class Marginals:
    """The univariate and bivariate marginals of an estimate, or approximations to them.

    Parameters
    ----------
    model : DensityEstimator or Density
        A fitted estimator or a density.
    rows : ndarray of shape (n_samples, n_features)
        The plotted data, with categories as codes. So are all arguments and results.

    Attributes
    ----------
    draws : ndarray of shape (n_draws, n_features)
        A sample from the estimate, or `rows` if it does not integrate to 1.
    caveat : str
        Describes the approximation, once a marginal has needed one; otherwise empty.
    """

    def __init__(self, model: DensityEstimator | Density, rows: Array) -> None:
        self.model = model
        self.rows = rows
        self.caveat = ""
        self.has_unit_mass = isinstance(model, Density) or model.has_unit_mass
        # Without its schema, a density takes and returns codes.
        self._density = get_density(model).with_column_names(None)
        self._level_draws = self._density.sample(DRAW_COUNT, 0) if self.has_unit_mass else rows
        self.draws = self._level_draws
        # Contours enclose the stated mass with its point masses, but the curves are smooth.
        if isinstance(self._density, PointMassDensity):
            self._density = self._density.smooth_density
            self.draws = self._density.sample(DRAW_COUNT, 0)

    def evaluate_column(
        self, column: int, grid: AxisGrid, point_masses: Array
    ) -> tuple[Array, Array]:
        """Return the marginal density of `column` on `grid`, and each point mass's probability."""
        marginal = self._build_marginal([column])
        probabilities = np.array([marginal.probability(value, value) for value in point_masses])
        densities = marginal.pdf(grid.values[:, None]) if grid.values.size else grid.values
        return densities * grid.is_supported, probabilities

    def evaluate_pair(
        self, columns: list[int], grids: list[AxisGrid], probabilities: Sequence[float]
    ) -> tuple[list[Array], Array, Array] | None:
        """Evaluate a bivariate marginal, and find the levels of its highest-density regions.

        Parameters
        ----------
        columns : list of int
            Two column indices.
        grids : list of AxisGrid
            One grid per column, which must span `draws`.
        probabilities : sequence of float
            Probability of each region.

        Returns
        -------
        fine_grids : list of ndarray
            `grids` with their midpoints inserted, of shapes (n_x,) and (n_y,).
        densities : ndarray of shape (n_x, n_y)
            The interpolated marginal density.
        levels : ndarray of shape (n_probabilities,)
            The density on the boundary of each region.

        Notes
        -----
        The result is None if one column determines the other, so that they have no density.
        """
        marginal = self._build_marginal(columns)
        if isinstance(marginal, DerivedDensity):
            return None
        positions = [grid.positions for grid in grids]
        densities = evaluate_surface(marginal.pdf_grid, grids)
        interpolate = RegularGridInterpolator(
            positions, densities, bounds_error=False, fill_value=0
        )
        if isinstance(marginal, DensityEstimator) and not self.has_unit_mass:
            levels = marginal.hdr_levels(probabilities)
        else:  # Levels of the interpolant give the drawn contours their stated probabilities.
            levels = np.quantile(
                interpolate(self._level_draws[:, columns]), 1 - np.asarray(probabilities)
            )
            levels *= 1 - LEVEL_TOLERANCE
        # A contour is linear between grid lines, so a finer grid follows the interpolant better.
        fine_grids = [np.union1d(grid, (grid[1:] + grid[:-1]) / 2) for grid in positions]
        return fine_grids, interpolate(tuple(np.meshgrid(*fine_grids, indexing="ij"))), levels

    def _build_marginal(self, columns: list[int]) -> DensityEstimator | Density:
        if not self.has_unit_mass:
            self.caveat = (
                "The estimate has no marginals, so each panel is a fit to its own columns."
            )
            return clone(self.model).fit(self.rows[:, columns])
        marginal = self._density.marginal(columns)
        if not isinstance(marginal, IntegratedMarginal) or len(columns) == self.rows.shape[1]:
            return marginal
        # Numerical integration at every grid point would take minutes.
        self.caveat = "The marginals have no closed form, and are smoothed from the fit's draws."
        return ProductKDE().fit(self.draws[: DRAW_COUNT // 4, columns])


def get_density(model: DensityEstimator | Density) -> Density:
    """Return `model` if it is a density, and else its estimate, which may not integrate to 1."""
    if isinstance(model, Density):
        return model
    check_is_fitted(model)
    return model.density_ if model.has_unit_mass else model.estimate_


def evaluate_surface(evaluate_grid: Callable[[list[Array]], Array], grids: list[AxisGrid]) -> Array:
    """Return the density to draw, shape (n_x, n_y). Each distinct point is evaluated once."""
    (xs, x_indices), (ys, y_indices) = (
        np.unique(grid.values, return_inverse=True) for grid in grids
    )
    densities = evaluate_grid([xs, ys])[np.ix_(x_indices, y_indices)]
    return densities * np.outer(grids[0].is_supported, grids[1].is_supported)
