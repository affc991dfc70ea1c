"""The estimator for data near a curved surface."""

from functools import partial

import numpy as np

from depthdensity.core.validation import Array, Seed
from depthdensity.densities.base import Density
from depthdensity.densities.chained import ChainedDensity
from depthdensity.estimators.base import DensityEstimator
from depthdensity.estimators.ensemble.depth_ensemble import DepthEnsemble
from depthdensity.estimators.manifold.flattening import (
    Flattening,
    FlatteningStep,
    count_free_coordinates,
    fit_flattening,
)
from depthdensity.estimators.manifold.marginal_likelihood import list_bounds
from depthdensity.estimators.manifold.tuning import TUNING
from depthdensity.estimators.radial.depth_density_fit import DepthFit, fit_elliptical
from depthdensity.estimators.radial.ellipsoid import fit_ellipsoid
from depthdensity.model_selection.held_out import HeldOutStrategy
from depthdensity.preprocessing.dequantization import DequantizedData, dequantize_full_rank
from depthdensity.preprocessing.whitening import require_enough_rows

# The search has d parameters for each input, which a few hundred rows cannot determine above this.
MAX_DIM = 30


class ManifoldDensity(DensityEstimator):
    """Estimate the density of data that lie near a curved surface of unknown rank.

    This estimator is this project's own, and is in neither paper. It finds linear coordinates in
    which some are smooth functions of up to four others, replaces those by their standardized
    Gaussian-process residuals, and fits `DepthEnsemble` to the result. The map is triangular, so
    the density and the draws are exact. If it finds no curvature, it equals `DepthDensity`.

    Parameters
    ----------
    random_state : int, Generator or None, default=0
        Seeds the subsample and the starts of the search, and the ensemble.

    Attributes
    ----------
    rank_ : int
        The dimension of the surface: the number of columns, minus the curved coordinates and the
        linear combinations of standardized columns that are nearly constant.

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100))
    >>> ManifoldDensity().fit(np.column_stack([x, x**2 + 0.05 * noise])).rank_
    1
    """

    cost = (2.0, 0)

    def __init__(self, random_state: Seed = 0) -> None:
        self.random_state = random_state

    def check_size(self, row_count: int, dim: int, point_count: int) -> None:
        """Raise ValueError, before any fit, if a problem of this size exceeds a limit."""
        require_enough_rows(row_count, dim)
        if dim > MAX_DIM:
            raise ValueError(
                f"ManifoldDensity is limited to {MAX_DIM} columns, not {dim}; select fewer, or use "
                "DepthEnsemble"
            )

    def _fit(self, data: Array, full_step: FlatteningStep | None = None) -> Density:
        """Fit, with the coordinates and hyperparameters of `full_step` if that is given."""
        dequantized = self._apply_design_effect(dequantize_full_rank(data, self.columns_))
        self.check_size(len(data), data.shape[1], 0)
        rng = np.random.default_rng(self.random_state)
        groups = self._get_dequantized_groups(dequantized)
        elliptical_fit = fit_elliptical(fit_ellipsoid(dequantized, self.columns_, groups))
        flattening = fit_flattening(dequantized.rows, rng, full_step)
        self._step = flattening.step
        is_curved = _improves_on(elliptical_fit, flattening, dequantized)
        scatter = elliptical_fit.density.whitening.scatter
        self.rank_ = count_free_coordinates(scatter, self._step if is_curved else None)
        if not is_curved:
            return elliptical_fit.density
        # Restore any unequal duplicates, which the ensemble weights.
        indices = dequantized.inverse if np.ptp(dequantized.weights) else slice(None)
        # Dequantization has sorted the rows, so their order is no evidence of dependence.
        ensemble = DepthEnsemble(random_state=rng)._validate_and_fit(
            flattening.rows[indices],
            None if groups is None else groups[indices],
            infer_groups=False,
        )
        return ChainedDensity((self._step,), ensemble.density_)

    def _build_held_out_strategy(self) -> HeldOutStrategy:
        return HeldOutStrategy(partial(self._refit_clone, full_step=self._step))


def _improves_on(elliptical_fit: DepthFit, flattening: Flattening, data: DequantizedData) -> bool:
    """Return whether flattening raises the leave-one-out likelihood by more than AIC's penalty.

    The search assumes normal noise, so it mistakes heavy tails for curvature.
    """
    step = flattening.step
    if not step.regressions:
        return False
    flattened_fit = fit_elliptical(fit_ellipsoid(data._replace(rows=flattening.rows), None))
    gains = flattened_fit.held_out + flattening.log_jacobians - elliptical_fit.held_out
    parameter_count = len(step.regressions) * len(list_bounds(step.input_count))
    return bool(data.weights @ gains > TUNING.min_gain + parameter_count)
