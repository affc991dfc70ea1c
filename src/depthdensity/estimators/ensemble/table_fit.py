"""Fit an ensemble to a table: transform its columns, fit the latent density, and calibrate."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from math import ceil

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.stats import rankdata

from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.densities.base import Density
from depthdensity.densities.derived import DerivedDensity
from depthdensity.densities.table import TableDensity, encode_rows
from depthdensity.estimators.ensemble.base_estimators import ELLIPTICAL
from depthdensity.estimators.ensemble.boundary_cells import add_boundary_cell
from depthdensity.estimators.ensemble.column_fit import (
    LatentMarginal,
    calibrate_map,
    compute_segment_masses,
    fit_initial_transform,
    order_levels,
)
from depthdensity.estimators.ensemble.ensemble_fit import fit_ensemble
from depthdensity.estimators.ensemble.ensemble_search import select_ensemble
from depthdensity.estimators.ensemble.large_sample_search import extend_ensemble
from depthdensity.estimators.ensemble.latent_data import LatentData
from depthdensity.estimators.ensemble.transforms import ASINH, TransformedData, fit_transforms
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.preprocessing.column_support import ColumnSupport
from depthdensity.preprocessing.column_transform import ColumnTransform, PiecewiseLinear
from depthdensity.preprocessing.dequantization import dequantize
from depthdensity.preprocessing.derived_columns import fill_determined_values, find_linear_relations

type Predictor = TableDensity | DerivedDensity


class TableFit:
    """Select an ensemble for a table, and fit it to all or some of the rows.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, dim)
        The encoded table, with NaN where a value is missing.
    weights : ndarray of shape (n_samples,)
        Positive sample weights.
    groups : ndarray of shape (n_samples,) or None
        Rows with equal labels are held out together.
    supports : sequence of ColumnSupport
        The values that each column can take.
    unordered_columns : collection of int
        The categorical columns whose levels may be arranged in any order.
    rng : numpy.random.Generator

    Attributes
    ----------
    relations : list of LinearRelation
        The derived columns, which the latent density omits.
    specification : EnsembleSpecification
        The selected base estimators.
    density : Density
        The fit to all rows.
    """

    def __init__(
        self,
        rows: Array,
        weights: Array,
        groups: Indices | None,
        supports: Sequence[ColumnSupport],
        unordered_columns: Collection[int],
        rng: np.random.Generator,
    ) -> None:
        self._supports = supports
        self.relations = find_linear_relations(rows)
        derived = [relation.columns[-1] for relation in self.relations]
        self._level_positions = {
            j: order_levels(rows, j, supports) if j in unordered_columns else np.arange(level_count)
            for j, support in enumerate(supports)
            if support.is_categorical and (level_count := len(support.point_masses))
        }
        # The column of each latent variable. Their order does not depend on the table's.
        self._columns = np.setdiff1d(np.arange(len(supports)), derived)
        self._columns = self._columns[order_columns(self._arrange_values(rows))]
        self._seed = int(rng.integers(2**62))
        sample = self._prepare_sample(rows, weights, groups)
        self.specification = extend_ensemble(select_ensemble(sample.data, rng), sample.data, rng)
        self.density = self._fit_sample(sample)
        # The mean log density of the columns minus that of their latent variables.
        self.mean_log_factor = float(np.average(sample.log_factors, weights=sample.weights))

    def refit(self, rows: Array, weights: Array) -> Predictor:
        """Fit the same base estimators, with the same weights and tails, to other rows."""
        if len(rows) < 2:
            raise ValueError(f"{len(rows)} rows are too few: at least 2 are needed")
        return self._fit_sample(self._prepare_sample(rows, weights, None))

    def label_records(self, rows: Array) -> Indices:
        """Return labels that duplicates share, whatever the order of the columns."""
        return dequantize(self._arrange_values(rows)).inverse

    def compute_squared_radii(self, rows: Array, weights: Array, points: Array) -> Array:
        """Return the squared distances of `points`, under one t for the asinh-transformed `rows`.

        A value that is not exact counts as its most central possibility.
        """
        sample = self._prepare_sample(rows, weights, None)
        stride = ceil(len(sample.weights) / (5 * TUNING.max_training_rows))
        subsample = sample.data.select_rows(np.arange(0, len(sample.weights), stride))
        lower, upper, _ = encode_rows(sample.transforms, self._arrange_values(points))
        return fit_transforms(TransformedData(None, subsample), [ASINH])[
            ASINH
        ].compute_squared_radii(lower, upper)

    def _arrange_values(self, rows: Array) -> Array:
        """Return the free columns in latent order, with each category replaced by its position."""
        values = fill_determined_values(rows, self.relations)
        for j, positions in self._level_positions.items():
            is_known = (values[:, j] >= 0) & (values[:, j] < len(positions))
            codes = np.where(is_known, values[:, j], 0).round().astype(int)
            values[:, j] = np.where(is_known, positions[codes.clip(max=len(positions) - 1)], np.nan)
        return values[:, self._columns]

    def _prepare_sample(self, rows: Array, weights: Array, groups: Indices | None) -> _Sample:
        supports = [self._supports[j] for j in self._columns]
        return _Sample(self._arrange_values(rows), weights, groups, supports)

    def _fit_sample(self, sample: _Sample) -> Predictor:
        latent_density = fit_ensemble(self.specification, sample.raw, self._seed)
        kinds = {config.kind for config in self.specification.weights}
        allows_cells = latent_density.dim == 1 or ELLIPTICAL not in kinds
        transforms = []
        for index in np.argsort(self._columns):
            transform = sample.fit_final_transform(index, latent_density, allows_cells)
            if (positions := self._level_positions.get(self._columns[index])) is not None:
                transform = replace(
                    transform,
                    level_positions=positions,
                    unseen_levels=np.flatnonzero(~np.isin(positions, sample.values[:, index])),
                    log_unseen_probability=np.log(TUNING.unseen_value_decay / len(sample.values)),
                )
            transforms.append(transform)
        density = TableDensity(transforms, np.argsort(self._columns), latent_density)
        if not self.relations:
            return density
        return DerivedDensity(density, self.relations, self._supports, _fit_draws)


def _fit_draws(draws: Array, supports: Sequence[ColumnSupport]) -> Density:
    rng = np.random.default_rng(0)
    return TableFit(draws, np.ones(len(draws)), None, supports, [], rng).density


def order_columns(values: Array) -> Indices:
    """Sort the columns by features that depend on neither their units nor the order of the rows."""

    def standardize(column: Array) -> Array:
        centered = np.nan_to_num(column - np.nanmean(column), copy=False)
        centered /= max(np.abs(centered).max(), 1e-300)
        return centered / max(centered.std(), 1e-300)

    columns = [standardize(column) for column in values.T]
    # The second key separates columns with the same distribution.
    row_norms = sum(map(np.abs, columns)) / len(columns)
    keys = [(row_norms @ column / len(values), np.abs(column).mean()) for column in columns]
    return np.lexsort(np.round(keys, 6).T)


class _Sample:
    """The rows of one fit, without duplicates or ties, and their latent variables."""

    def __init__(
        self, values: Array, weights: Array, groups: Indices | None, supports: list[ColumnSupport]
    ) -> None:
        dequantized = dequantize(values, removes_all_ties=True)
        sources = np.empty(len(dequantized.rows), np.intp)
        sources[dequantized.inverse] = np.arange(len(values))
        self.values = values[sources]
        self.dequantized = dequantized.rows
        del values  # On a large table, each copy of the rows raises the peak memory.
        if np.array_equal(self.values, self.dequantized):
            self.values = self.dequantized
        totals = np.bincount(dequantized.inverse, weights)
        self.weights = totals / totals.mean()

        self.transforms: list[ColumnTransform] = []
        points = self.dequantized.copy()
        for j, support in enumerate(supports):
            self.transforms.append(fit_initial_transform(support, *self._get_observed(j)))
            if support.is_discrete:  # Noise must not move a value into another segment.
                segments = np.searchsorted(
                    np.unique(support.cells), [points[:, j], self.values[:, j]]
                )
                is_restored = (segments[0] != segments[1]) | support.has_probabilities
                points[is_restored, j] = self.values[is_restored, j]
        *intervals, log_factors = encode_rows(self.transforms, points)
        del points
        limits = np.array(intervals)
        del intervals
        self.log_factors = np.where(np.isfinite(log_factors), log_factors, 0)
        scales = np.array([support.scale for support in supports])
        is_continuous = np.array([not support.is_discrete for support in supports])
        bounds = [
            transform.density_map.forward(support.bounds + support.step * np.array([-0.5, 0.5]))
            for transform, support in zip(self.transforms, supports, strict=True)
        ]
        self.data = LatentData.from_intervals(
            limits,
            self.weights,
            self._compute_noise_sds(is_continuous) / scales,
            np.where(is_continuous[:, None], bounds, [-np.inf, np.inf]),
            None if groups is None else groups[sources],
        )
        self.raw = TransformedData(None, self.data)

    def fit_final_transform(
        self, index: int, density: Density, allows_cells: bool
    ) -> ColumnTransform:
        """Adapt the transform of the latent variable `index` to the fitted latent `density`."""
        transform = self.transforms[index]
        support = transform.support
        values, dequantized, weights = self._get_observed(index)

        @cache
        def get_marginal() -> LatentMarginal:
            latent = np.sort(self.data.rows[:, index])
            ranks = np.linspace(0, 1, TUNING.marginal_grid_size // 4) ** 3 * (len(latent) - 1)
            indices = np.append(ranks, len(latent) - 1 - ranks).astype(int)
            limits = self.transforms[index].density_map.forward(support.limits)
            return LatentMarginal(
                density._marginal(np.array([index])), np.append(latent[indices], limits)
            )

        def calibrate(mapping: PiecewiseLinear, support: ColumnSupport) -> PiecewiseLinear:
            masses = compute_segment_masses(support, values, weights)
            masses *= self._compute_missingness_factors(index, support)
            return calibrate_map(mapping, support, masses, get_marginal())

        if support.is_discrete:
            mapping = calibrate(transform.density_map, support)
            transform = replace(transform, density_map=mapping, sampling_map=mapping)
        if support.heaps.size or (support.point_masses.size and not support.is_discrete):
            mapping = calibrate(transform.density_map, support.with_heaps)
            transform = replace(transform, sampling_map=mapping)
        if not support.is_categorical:
            for side in np.flatnonzero(np.isfinite(support.limits)).tolist():
                transform = add_boundary_cell(
                    transform,
                    side,
                    np.where(
                        support.with_heaps.find_point_mass_indices(values) >= 0, values, dequantized
                    ),
                    get_marginal if allows_cells else None,
                    partial(self._compute_unexplained_fraction, index),
                )
        return transform

    def _compute_noise_sds(self, is_continuous: Mask) -> Array:
        """Return the local standard deviation of the dequantization noise at each value."""
        noise = np.nan_to_num(is_continuous * (self.dequantized - self.values), copy=False)
        for j in np.flatnonzero(noise.any(axis=0)):
            order = np.argsort(self.dequantized[:, j])[
                : np.count_nonzero(~np.isnan(self.values[:, j]))
            ]
            window = ceil(TUNING.noise_window_fraction * len(order)) | 1
            noise[order, j] = np.sqrt(uniform_filter1d(noise[order, j] ** 2, window).clip(0))
        return noise

    def _get_observed(self, index: int) -> tuple[Array, Array, Array]:
        is_observed = ~np.isnan(self.values[:, index])
        if not is_observed.any():
            raise ValueError("a column has only missing values in these rows")
        columns = (self.values[:, index], self.dequantized[:, index], self.weights)
        return columns[0][is_observed], columns[1][is_observed], columns[2][is_observed]

    def _compute_missingness_factors(self, index: int, support: ColumnSupport) -> Array | float:
        """Return each segment's probability in all rows, over that in the rows with a value.

        The observed frequencies are biased where missingness depends on the other columns. One t
        predicts the probabilities.
        """
        stride = ceil(len(self.values) / TUNING.max_kernel_rows)
        is_observed = ~np.isnan(self.values[::stride, index])
        if self.data.intervals is None or is_observed.all() or not is_observed.any():
            return 1.0
        lower, upper = self.data.intervals[:, ::stride].copy()
        lower[:, index] = -np.inf
        upper[:, index] = np.inf
        count = TUNING.missingness_draws
        latent, _ = self.raw.single_t_filter.predict_column(lower, upper, index, count)
        thresholds = self.transforms[index].density_map.forward(np.unique(support.cells))
        segments = np.searchsorted(thresholds, latent).ravel()
        totals = [
            np.bincount(segments, weights.repeat(count) / weights.mean(), len(thresholds) + 1)
            + count
            for weights in (self.weights[::stride], self.weights[::stride] * is_observed)
        ]
        return totals[0] / totals[1]

    def _compute_unexplained_fraction(self, index: int) -> float:
        """Return 1 minus a column's squared multiple rank correlation with the others."""
        ranks = rankdata(self.data.rows[:: ceil(len(self.values) / TUNING.max_kernel_rows)], axis=0)
        ranks -= ranks.mean(axis=0)
        ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-300)
        correlations = ranks.T @ ranks
        identity = np.eye(len(correlations))
        return 1 / np.linalg.solve(correlations + 1e-6 * identity, identity[index])[index]
