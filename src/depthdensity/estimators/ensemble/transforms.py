"""The transformed copies of the data to which an ensemble's base estimators are fitted."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from depthdensity.core.validation import Array
from depthdensity.densities.base import Density
from depthdensity.densities.censored_t import CensoredFilter
from depthdensity.densities.transformed import (
    TransformedDensity,
    transform_columns,
    transform_intervals,
)
from depthdensity.estimators.ensemble.latent_data import LatentData, run_stochastic_em
from depthdensity.estimators.ensemble.marginal_transforms import fit_marginal_transforms
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.estimators.mixture.m_step import INFINITE_PRIOR_SIZE, CovarianceStructure
from depthdensity.estimators.mixture.t_mixture import TMixture
from depthdensity.preprocessing.monotone_transform import IDENTITY_TRANSFORM, MonotoneTransform
from depthdensity.preprocessing.whitening import Whitening

# The values of `DepthEnsemble.members_.view`.
RAW = "raw"
ASINH = "unskewed"
NORMAL_SCORES = "normal scores"
TRANSFORM_NAMES = (RAW, ASINH, NORMAL_SCORES)


@dataclass
class TransformedData:
    """Data after a monotone transform of each column.

    Attributes
    ----------
    transforms : list of MonotoneTransform, or None
        One transform per column, or None if the data are untransformed.
    raw : LatentData
        The untransformed data.
    """

    transforms: list[MonotoneTransform] | None
    raw: LatentData

    @cached_property
    def data(self) -> LatentData:
        """The transformed rows, and the background density in their coordinates."""
        transforms = self.transforms
        raw = self.raw
        if transforms is None:
            return raw
        rows, log_jacobians = transform_columns(transforms, raw.rows)
        data = replace(raw, rows=rows)
        if raw.noise is not None:
            data.noise = rows - transform_columns(transforms, raw.rows - raw.noise)[0]
        if raw.intervals is not None:
            lower, upper, log_jacobians = transform_intervals(transforms, *raw.intervals)
            data.intervals = np.array([lower, upper])
        data.log_background = raw.log_background - log_jacobians
        return data

    def wrap_density(self, density: Density) -> Density:
        """Return the density of the raw data, given the `density` of the transformed data."""
        return TransformedDensity(self.transforms, density) if self.transforms else density

    @property
    def single_t(self) -> TMixture:
        """One t fitted to all rows, with a sparse scatter, which exists at any sample size."""
        return self._single_t_results[0]

    @property
    def completed(self) -> LatentData:
        """`data`, with the values that are not exact drawn from `single_t`."""
        return self.data if self.data.intervals is None else self._single_t_results[1]

    @cached_property
    def _single_t_results(self) -> tuple[TMixture, LatentData]:
        n_samples, dim = self.data.rows.shape
        prior_size = float(dim) if n_samples > 2 * dim else INFINITE_PRIOR_SIZE
        structure = CovarianceStructure(INFINITE_PRIOR_SIZE, sparse_prior_size=prior_size)
        iterations = 12 if dim < 100 else 3
        round_count = iterations
        if self.data.intervals is not None:
            iterations *= 3  # The degrees of freedom are updated in every third iteration.
        responsibilities = np.ones((1, n_samples))
        rng = np.random.default_rng(0)
        return run_stochastic_em(
            self.data, structure, responsibilities, iterations, round_count, rng
        )

    @cached_property
    def single_t_filter(self) -> CensoredFilter:
        """`single_t`, for conditioning on censored rows."""
        fit = self.single_t
        return CensoredFilter(fit.weights, fit.centers, fit.scatters, np.array([fit.df]))

    @cached_property
    def moments(self) -> tuple[Array, Array, Array]:
        """The mean, standard deviations and correlations under the case weights of `single_t`.

        Their shapes are (dim,), (dim,) and (dim, dim).
        """
        rows = self.completed.rows
        case_weights = self.single_t.compute_case_weights(self.data.sample_weight)[0]
        center = case_weights @ rows / case_weights.sum()
        root_weights = np.sqrt(case_weights / case_weights.sum())
        weighted_residuals = (rows - center) * root_weights[:, None]
        scatter = weighted_residuals.T @ weighted_residuals
        # A refit to a few rows can have a constant column. It gets the variance of all rows, 1.
        scatter += np.diag(scatter.diagonal() == 0)
        scales = np.sqrt(scatter.diagonal())
        return center, scales, scatter / scales / scales[:, None]

    def compute_squared_radii(self, lower: Array, upper: Array) -> Array:
        """Return the squared distance under `single_t` of the nearest point of each raw box."""
        if self.transforms:
            lower, upper, _ = transform_intervals(self.transforms, lower, upper)
        center = self.single_t.centers[0]
        scatter = self.single_t.scatters[0] * (1 + TUNING.redraw_ridge * np.eye(len(center)))
        whitening = Whitening.from_scatter(center, scatter)
        points = center.clip(lower, upper)
        precision = whitening.inverse_root @ whitening.inverse_root.T
        inexact_columns = np.flatnonzero((lower < upper).any(axis=0))
        for j in np.tile(inexact_columns, TUNING.nearest_point_sweeps):  # Coordinate descent.
            minimizers = points[:, j] - (points - center) @ precision[j] / precision[j, j]
            points[:, j] = minimizers.clip(lower[:, j], upper[:, j])
        return whitening.compute_squared_radii(points)


def fit_transforms(raw: TransformedData, names: Collection[str]) -> dict[str, TransformedData]:
    """Fit and apply the marginal transforms.

    Parameters
    ----------
    raw : TransformedData
        The untransformed data.
    names : collection of str
        The required transforms, from `TRANSFORM_NAMES`.

    Returns
    -------
    dict of str to TransformedData
        An entry for each of `TRANSFORM_NAMES`. Entries that would be equal are the same object.
    """
    transformed = dict.fromkeys(TRANSFORM_NAMES, raw)
    data = raw.data
    if set(names) <= {RAW}:
        return transformed
    pairs = []
    for j, column in enumerate(data.rows.T):
        noise = np.zeros(len(column)) if data.noise is None else data.noise[:, j]
        if data.intervals is not None:
            is_observed = np.isfinite(data.intervals[:, :, j]).any(axis=0)
            column = column[is_observed]
            noise = noise[is_observed]
        pairs.append(fit_marginal_transforms(column, noise, NORMAL_SCORES in names, data.bounds[j]))
    asinh_transforms, score_transforms = map(list, zip(*pairs, strict=True))
    if asinh_transforms != [IDENTITY_TRANSFORM] * data.dim:
        transformed[ASINH] = TransformedData(asinh_transforms, data)
    if score_transforms == asinh_transforms:
        transformed[NORMAL_SCORES] = transformed[ASINH]
    else:
        transformed[NORMAL_SCORES] = TransformedData(score_transforms, data)
    return transformed
