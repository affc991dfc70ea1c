"""Put the columns of a table on scales that have no units."""

import numpy as np
from scipy.special import ndtri

from depthdensity.core.threads import map_columns
from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.densities.base import Density
from depthdensity.estimators.ensemble.column_fit import order_levels
from depthdensity.estimators.outliers.tail_scale import KNOT_Z_SCORE, TailScale
from depthdensity.preprocessing.robust_scaling import compute_center_and_scale

MAX_Z_SCORE = 1e4  # Beyond this, differences of squared distances lose their precision.
# A regression is fitted to values clipped to this many standard deviations.
MAX_FITTED_DEVIATION = 5.0
MIN_RELATIVE_SCALE = 0.25  # A linear fit to absolute residuals can be negative.


class CategoryScores:
    """Replace each category by a normal score, in the order that the other columns suggest.

    Parameters
    ----------
    estimate : Density
        The fit, whose schema has the categories.
    rows : ndarray of shape (n_samples, dim)
        The encoded training rows.

    Attributes
    ----------
    levels : dict of int to pandas.Index
        The categories of each categorical column.
    scores, frequencies : dict of int to ndarray of shape (n_levels,)
        Each category's normal score and relative frequency.
    is_numeric : ndarray of shape (dim,)
        Whether each column is not categorical.
    """

    def __init__(self, estimate: Density, rows: Array) -> None:
        all_levels = estimate.schema.levels if estimate.schema else []
        self.levels = {j: levels for j, levels in enumerate(all_levels) if levels is not None}
        self.is_numeric = ~np.isin(np.arange(estimate.dim), list(self.levels))
        self.scores: dict[int, Array] = {}
        self.frequencies: dict[int, Array] = {}
        supports = list(filter(None, map(estimate.get_support, range(estimate.dim))))
        for j in self.levels:
            positions = order_levels(rows, j, supports)
            codes = rows[~np.isnan(rows[:, j]), j].astype(int)
            counts = np.bincount(positions[codes], minlength=len(positions)).clip(0.5)
            self.scores[j] = ndtri((counts.cumsum() - counts / 2) / counts.sum())[positions]
            self.frequencies[j] = counts[positions] / counts.sum()

    def transform(self, rows: Array) -> Array:
        """Return a copy of `rows` with scores for the codes, and NaN for an unseen category."""
        values = rows.copy()
        for j, scores in self.scores.items():
            values[:, j] = np.append(scores, np.nan)[np.nan_to_num(rows[:, j], nan=-1).astype(int)]
        return values


class ColumnScales:
    """Standardize each numeric column in two ways: linearly, and by its `TailScale`.

    Parameters
    ----------
    values : ndarray of shape (n_samples, dim)
        The training values, with NaN where one is missing.
    is_numeric : ndarray of shape (dim,)
        False for a column of category scores, which is left as it is.
    """

    def __init__(self, values: Array, is_numeric: Mask) -> None:
        def fit_column(j: int) -> tuple[float, float, TailScale]:
            column = values[:, j].copy()
            column = column[~np.isnan(column)]
            return *compute_center_and_scale(column), TailScale(column)

        indices = np.flatnonzero(is_numeric).tolist()
        fits = map_columns(fit_column, indices, len(values))
        self._scales = dict(zip(indices, fits, strict=True))

    def transform(self, values: Array) -> Array:
        """Return the linear and the tail z-scores, shape (2, n_points, dim)."""
        z_scores = np.array([values.T, values.T], order="C")
        for j, (center, scale, tail_scale) in self._scales.items():
            with np.errstate(over="ignore"):
                z_scores[0, j] = (z_scores[0, j] - center) / scale
            z_scores[1, j] = tail_scale.transform(z_scores[1, j])
        return z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=z_scores).mT


class GivenRegression:
    """Remove the dependence of the other numeric columns' location and scale on given columns.

    Both are additive: piecewise linear in a number, and constant within a category.

    Parameters
    ----------
    z_scores : ndarray of shape (n_samples, dim)
        The linearly standardized training rows.
    given : ndarray of shape (n_given,)
        The indices of the predictors.
    categories : CategoryScores
    """

    def __init__(self, z_scores: Array, given: Indices, categories: CategoryScores) -> None:
        self._given = given
        self._category_scores = categories.scores
        self._fits = {}
        design = self._build_design(z_scores)
        for j in np.setdiff1d(np.flatnonzero(categories.is_numeric), given):
            is_observed = ~np.isnan(z_scores[:, j])
            predictors = design[is_observed]
            # The ridge penalty leaves a predictor that few rows support near 0.
            covariance = np.linalg.inv(predictors.T @ predictors + 0.1 * np.eye(design.shape[1]))
            responses = z_scores[is_observed, j].clip(-MAX_FITTED_DEVIATION, MAX_FITTED_DEVIATION)
            location = covariance @ (responses @ predictors)
            deviations = np.abs(responses - predictors @ location) + 1e-9
            deviations /= deviations.mean()
            scale = covariance @ ((deviations.clip(max=MAX_FITTED_DEVIATION) - 1) @ predictors)
            self._fits[j] = (location, scale, covariance)

    def compute_residuals(self, z_scores: Array) -> Array:
        """Return a copy of `z_scores` with studentized residuals in the other numeric columns."""
        residuals = z_scores.copy()
        design = self._build_design(z_scores)
        for j, (location, scale, covariance) in self._fits.items():
            leverages = (design @ covariance * design).sum(axis=1)
            scales = np.maximum(1 + design @ scale, MIN_RELATIVE_SCALE) * np.sqrt(1 + leverages)
            residuals[:, j] = (z_scores[:, j] - design @ location) / scales
        return residuals

    def _build_design(self, z_scores: Array) -> Array:
        terms = [np.ones((len(z_scores), 1))]
        for j in self._given:
            column = z_scores[:, [j]]
            if j in self._category_scores:
                terms.append(column == self._category_scores[j])
            else:
                hinges = np.abs(column - KNOT_Z_SCORE * np.arange(-1, 2))
                terms += [np.nan_to_num(np.hstack([column, hinges])), np.isnan(column)]
        return np.hstack(terms)
