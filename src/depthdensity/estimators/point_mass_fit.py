"""Restore the point masses that a smooth estimate spreads over intervals.

A column with a point mass is cut into bins: one per point mass, and quantile bins of its other
values. Comparing each bin's frequency with its probability under the estimate gives a map for
draws, and a factor for the scores that rank rows.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from math import isqrt

import numpy as np

from depthdensity.core.threads import limit_blas_threads
from depthdensity.core.validation import Array, Mask
from depthdensity.densities.base import Density
from depthdensity.preprocessing.dequantization import dequantize
from depthdensity.preprocessing.duplicates import fill_missing_values, find_distinct_rows
from depthdensity.preprocessing.point_masses import (
    MIN_POINT_MASS_FRACTION,
    MIN_POINT_MASS_ROWS,
    find_point_masses,
)
lazy from depthdensity.densities.kernel import sort_kernel_centers
lazy from depthdensity.densities.point_mass import PointMassDensity
lazy from depthdensity.estimators.ensemble.column_fit import compute_segment_masses, make_increasing
lazy from depthdensity.preprocessing.column_support import ColumnSupport, infer_support
lazy from depthdensity.preprocessing.column_transform import (
    POINT_MASS_WIDTH,
    ColumnTransform,
    PiecewiseLinear,
)

DRAW_COUNT = 2**15  # A bin's probability then has a standard error of at most 0.003.


class PointMassFit:
    """The point masses of an estimate's training data. Everything is computed on first use.

    Parameters
    ----------
    estimate : Density
        The smooth estimate. One with a schema has its point masses already.
    rows : ndarray of shape (n_samples, dim)
        The training data.
    weights : ndarray of shape (n_samples,)
        Their sample weights.
    has_unit_mass : bool
        Whether `estimate` can be sampled. If not, the dequantized rows represent it.
    is_enabled : bool
        If False, the data are treated as having no point masses.
    """

    def __init__(
        self, estimate: Density, rows: Array, weights: Array, has_unit_mass: bool, is_enabled: bool
    ) -> None:
        self._estimate = estimate
        self._rows = rows
        self._weights = weights
        self._has_unit_mass = has_unit_mass
        self._is_enabled = is_enabled

    @cached_property
    def density(self) -> Density:
        """The estimate with its point masses; the estimate itself if there are none."""
        if not self._bins:
            return self._estimate
        transforms = [
            self._bins[j].transform if j in self._bins else None for j in range(self._estimate.dim)
        ]
        return PointMassDensity(self._estimate, transforms, columns=self._estimate.columns)

    @cached_property
    def frequent_row_mask(self) -> Mask:
        """Whether each training row is a point mass in all columns together."""
        first, labels, _ = find_distinct_rows(fill_missing_values(self._rows))
        if len(first) == len(labels) or not self._is_enabled:
            return np.zeros(len(labels), bool)
        return find_point_masses(labels, self._weights, np.arange(len(first)))[labels]

    def correct_scores(self, points: Array, scores: Array, given: Collection[int]) -> Array:
        """Return the log densities `scores`, raised at a point mass and lowered beside one.

        The columns `given` are left out, because a conditional score does not depend on their
        marginal distribution.
        """
        for j, bins in self._bins.items():
            if bins.transform.support.is_discrete and j not in given:
                scores = scores + bins.compute_log_factors(points[:, j])
        return scores

    @cached_property
    def _bins(self) -> dict[int, _ColumnBins]:
        if self._estimate.schema or not self._is_enabled:
            return {}
        is_used = self._weights > 0
        rows = self._rows if is_used.all() else self._rows[is_used]
        weights = self._weights[is_used]
        indices = [j for j, column in enumerate(rows.T) if _has_point_mass(column, weights)]
        if not indices:
            return {}
        with limit_blas_threads():
            if self._has_unit_mass:
                draws = sort_kernel_centers(self._estimate).sample(DRAW_COUNT, 0)
            else:
                draws = dequantize(rows).rows
        return {j: _ColumnBins(rows[:, j], weights, np.sort(draws[:, j])) for j in indices}


class _ColumnBins:
    """The bins of one column, from its values and the sorted draws of the smooth estimate."""

    def __init__(self, values: Array, weights: Array, draws: Array) -> None:
        support = infer_support(values, weights, np.array([-np.inf, np.inf]))
        self._edges = _select_edges(support, values)
        frequencies = _compute_frequencies(support, self._edges, values, weights)

        # The draws do not resolve a smaller tail than this, so the range ends at the point mass.
        is_closed = frequencies[[0, -1]] < 1 / len(draws)
        limits = np.where(is_closed, [values.min(), values.max()], support.limits)
        images = np.quantile(draws, frequencies.cumsum()[:-1].clip(0, 1))
        images = make_increasing((images - support.center) / support.scale)
        # Beyond the outer edges the map is a shift.
        sampling_map = PiecewiseLinear(
            np.hstack(
                [self._edges[0] - support.scale, self._edges, self._edges[-1] + support.scale]
            ),
            support.center + support.scale * np.hstack([images[0] - 1, images, images[-1] + 1]),
        )
        self.transform = ColumnTransform(
            replace(support, limits=limits), sampling_map, sampling_map
        )

        # A point mass is scored as a density over the same width as in `ColumnTransform`.
        mass_bins = np.searchsorted(self._edges, support.point_masses, "right")
        width = support.step if support.has_probabilities else POINT_MASS_WIDTH * support.scale
        intervals = np.array([np.append(-np.inf, self._edges), np.append(self._edges, np.inf)])
        intervals[:, mass_bins] = support.point_masses + width * np.array([[-0.5], [0.5]])
        (draw_counts,) = np.diff(np.searchsorted(draws, intervals), axis=0)
        # An empty bin counts as one row, or a training row would outrank a new one in its bin.
        ratios = np.maximum(frequencies, 1 / len(values)) * len(draws) / np.maximum(draw_counts, 1)
        # No other value is raised, so an outlier stays one.
        self._log_factors = np.minimum(np.log(ratios), 0)
        self._log_factors[mass_bins] = np.log(ratios[mass_bins])

    def compute_log_factors(self, values: Array) -> Array:
        """Return the log of each value's bin frequency over the bin's smooth probability."""
        return self._log_factors[np.searchsorted(self._edges, values, "right")]


def _has_point_mass(column: Array, weights: Array) -> bool:
    sorted_column = np.sort(column)
    min_row_count = int(MIN_POINT_MASS_FRACTION * weights.sum() / weights.max())
    lag = max(min_row_count, MIN_POINT_MASS_ROWS) - 1
    if not (sorted_column[lag:] == sorted_column[:-lag]).any():  # No value is frequent enough.
        return False
    return bool(find_point_masses(column, weights, np.unique(sorted_column)).any())


def _select_edges(support: ColumnSupport, values: Array) -> Array:
    """Return the limits of the point masses' cells, and order statistics of the other values."""
    breaks = np.unique(support.cells)
    others = np.sort(values[support.find_point_mass_indices(values) < 0])
    edges = [breaks]
    # Every segment's extremes are edges, so a gap beside a point mass is a bin of its own.
    for segment in np.split(others, np.searchsorted(others, breaks)):
        if len(segment):
            ranks = np.linspace(0, len(segment) - 1, isqrt(len(segment)) + 1).round().astype(int)
            edges.append(segment[ranks])
    return np.unique(np.concatenate(edges))


def _compute_frequencies(
    support: ColumnSupport, edges: Array, values: Array, weights: Array
) -> Array:
    """Return each bin's frequency, shape (n_edges + 1,). A value on an edge is half in each bin."""
    totals = np.full(len(edges) + 1, 1e-9 * weights.mean())
    for side in ("left", "right"):
        totals += np.bincount(np.searchsorted(edges, values, side), weights, len(totals))
    segments = np.searchsorted(np.unique(support.cells), np.append(-np.inf, edges), "right")
    factors = compute_segment_masses(support, values, weights) / np.bincount(segments, totals)
    return totals * factors[segments]
