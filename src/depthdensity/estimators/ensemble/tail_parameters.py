"""Select a base estimator's degrees of freedom and scale by held-out likelihood."""

from bisect import bisect_left
from functools import cache, cached_property
from math import ceil, exp, lgamma, log, pi
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from depthdensity.core.jit import jit
from depthdensity.core.validation import Array
from depthdensity.core.vector_math import approximate_log
from depthdensity.densities.censored_t import CensoredFilter
from depthdensity.densities.mixture import normalize_log_terms
from depthdensity.estimators.ensemble.base_estimators import MixtureParameters
from depthdensity.estimators.ensemble.latent_data import LatentData
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.estimators.mixture.e_step import compute_squared_radii, evaluate_mixture

# A move must gain this log-likelihood, so that round-off error cannot decide between equal values.
MIN_IMPROVEMENT = 1e-6


class TailParameters(NamedTuple):
    """The parameters of a t mixture that are tuned after EM.

    Attributes
    ----------
    df : float
        The degrees of freedom.
    scale : float
        The factor on the geometric mean of the squared radius.
    """

    df: float
    scale: float

    def compute_scatter_factor(self, fitted_df: float) -> float:
        """Return the factor on scatter matrices that were fitted with `fitted_df`."""
        return self.scale * _compute_mixing_scale(fitted_df) / _compute_mixing_scale(self.df)


@cache
def _compute_mixing_scale(df: float) -> float:
    """Return the geometric mean of a t's variance factor, as a scale mixture of normals."""
    return float(df / 2 * np.exp(-digamma(df / 2)))


class HeldOutScorer:
    """Score held-out rows under any tail parameters, from squared radii that are computed once.

    Parameters
    ----------
    fit : MixtureParameters
        The mixture that was fitted to a fold's training rows.
    data : LatentData
        The fold's held-out rows.
    """

    def __init__(self, fit: MixtureParameters, data: LatentData) -> None:
        self.fit = fit
        self.data = data

    @cached_property
    def _geometry(self) -> tuple[Array, Array]:
        """The squared radii, and each component's log weight over its volume."""
        fit = self.fit
        squared_radii, log_volumes = compute_squared_radii(
            self.data.columns, fit.centers, fit.scatters
        )
        return squared_radii, np.log(fit.weights) - log_volumes

    def compute_log_likelihood(self, tails: TailParameters) -> float:
        """Return the weighted sum of `compute_log_density`, for tuning."""
        return float(self.data.sample_weight @ self.compute_log_density(tails))

    def compute_log_density(self, tails: TailParameters | None) -> Array:
        """Return log(mixture + background), shape (n_samples,). None keeps the fitted tails."""
        df = tails.df if tails else self.fit.df
        scatter_factor = tails.compute_scatter_factor(self.fit.df) if tails else 1.0
        log_density, _ = evaluate_mixture(
            *self._geometry,
            self.data.log_background,
            self.data.dim,
            df,
            scatter_factor,
        )
        return log_density


class CensoredScorer(HeldOutScorer):
    """Score held-out rows that have censored or missing values.

    For tuning, a row is treated as a point with the dimension and the radius that one pass of the
    filter gives it. The likelihood then has the right derivative in the scale, and costs far less.
    """

    def compute_log_density(self, tails: TailParameters | None) -> Array:
        """Return log(mixture + background), shape (n_samples,). None keeps the fitted tails."""
        assert self.data.intervals is not None
        log_density = self._build_filter(tails).compute_log_density(*self.data.intervals)
        return np.logaddexp(log_density, self.data.log_background)

    def compute_log_likelihood(self, tails: TailParameters) -> float:
        """Approximate the weighted sum of `compute_log_density`."""
        log_coefficients, dims, squared_radii = self._equivalent_points
        factor = tails.compute_scatter_factor(self.fit.df)
        log_terms = log_coefficients + _compute_log_kernels(dims, squared_radii, tails.df, factor)
        log_density = np.logaddexp(normalize_log_terms(log_terms)[1], self.data.log_background)
        return float(self.data.sample_weight @ log_density)

    @cached_property
    def _equivalent_points(self) -> tuple[Array, Array, Array]:
        """The log coefficient, dimension and squared radius of each row's likeliest components."""
        assert self.data.intervals is not None
        log_terms, df, squared_radii, *_ = self._build_filter(None).filter_rows(
            *self.data.intervals
        )
        count = min(TUNING.tail_tuning_components, log_terms.shape[1])
        indices = np.argpartition(log_terms, -count)[:, -count:]
        log_terms, df, squared_radii = (
            np.take_along_axis(part, indices, 1) for part in (log_terms, df, squared_radii)
        )
        dims = df - self.fit.df
        return (
            log_terms - _compute_log_kernels(dims, squared_radii, self.fit.df, 1.0),
            dims,
            squared_radii,
        )

    def _build_filter(self, tails: TailParameters | None) -> CensoredFilter:
        weights, centers, scatters, df = self.fit
        if tails:
            scatters = scatters * tails.compute_scatter_factor(df)
            df = tails.df
        return CensoredFilter(weights, centers, scatters, np.full(len(weights), df))


@jit()
def _compute_log_kernels(dims: Array, squared_radii: Array, df: float, factor: float) -> Array:
    """Return the log density of a t in fractional dimensions, up to a constant.

    The arrays are C-contiguous and have the same shape.
    """
    log_kernels = np.empty(dims.size)
    all_dims = dims.reshape(-1)
    all_radii = squared_radii.reshape(-1)
    log_constant = -lgamma(df / 2)
    log_scale = log(df * factor) / 2
    for index in range(dims.size):
        # Stirling's series at x + 1, which is within 1e-4 of log gamma for x >= 1 / 2.
        x = (df + all_dims[index]) / 2
        series = (1 / 12 - 1 / (360 * (x + 1) ** 2)) / (x + 1) + log(2 * pi) / 2
        log_gamma = (x + 0.5) * approximate_log(x + 1) - (x + 1) + series - approximate_log(x)
        log_base = approximate_log(1 + all_radii[index] / (df * factor))
        log_kernels[index] = log_constant + log_gamma - all_dims[index] * log_scale - x * log_base
    return log_kernels.reshape(dims.shape)


def tune_tail_parameters(folds: list[HeldOutScorer]) -> TailParameters:
    """Maximize the held-out likelihood by coordinate ascent on a grid.

    The scale is then refined by parabolic interpolation.

    Parameters
    ----------
    folds : list of HeldOutScorer
        One scorer per fold, all of the same base estimator.

    Returns
    -------
    TailParameters
    """
    df_grid = TUNING.df_grid
    n_components = len(folds[0].fit.weights)
    rows_per_fold = len(folds[0].data.rows)
    folds_for_rows = TUNING.tail_tuning_rows / rows_per_fold
    folds_for_pairs = TUNING.tail_tuning_pairs / (rows_per_fold * n_components)
    if folds[0].data.intervals is not None:  # Each pair costs many times more.
        folds_for_pairs /= TUNING.censored_cost_ratio
        folds_for_rows /= 2
    folds = folds[: ceil(max(folds_for_rows, folds_for_pairs))]

    def get_parameters(df_index: int, scale_index: float) -> TailParameters:
        return TailParameters(df_grid[df_index], exp(TUNING.log_scale_step * (scale_index + 0.5)))

    @cache
    def compute_log_likelihood(df_index: int, scale_index: int) -> float:
        if not 0 <= df_index < len(df_grid):
            return -np.inf
        tails = get_parameters(df_index, scale_index)
        return sum(fold.compute_log_likelihood(tails) for fold in folds)

    df_index = min(bisect_left(df_grid, folds[0].fit.df), len(df_grid) - 1)
    scale_index = 0
    while True:
        previous_indices = (df_index, scale_index)
        for df_step, scale_step in ((0, 1), (0, -1), (-1, 0), (1, 0)):
            while (
                compute_log_likelihood(df_index + df_step, scale_index + scale_step)
                > compute_log_likelihood(df_index, scale_index) + MIN_IMPROVEMENT
            ):
                df_index += df_step
                scale_index += scale_step
        if (df_index, scale_index) == previous_indices:
            break
    left, middle, right = (
        compute_log_likelihood(df_index, scale_index + step) for step in (-1, 0, 1)
    )
    curvature = max(2 * middle - right - left, 1e-3)
    tails = get_parameters(df_index, scale_index + (right - left) / (2 * curvature))
    # Narrower components would undo their minimum variance, and fit the heaps.
    return tails if folds[0].data.noise is None else tails._replace(scale=max(tails.scale, 1))
