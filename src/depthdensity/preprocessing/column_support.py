"""The values that a column can take: its lattice, its point masses and its bounds."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from depthdensity.core.validation import Array
from depthdensity.preprocessing.duplicates import merge_near_duplicates
from depthdensity.preprocessing.point_masses import (
    MIN_HEAP_COUNT_RATIO,
    compute_heap_spacings,
    find_heaps,
    find_point_masses,
)
from depthdensity.preprocessing.robust_scaling import compute_center_and_scale
from depthdensity.preprocessing.table_schema import is_whole

# With at most this many distinct values and a point mass, every repeated value is a point mass.
MAX_DISCRETE_LEVELS = 20
# On a lattice with more steps than this per standard deviation, a value has a density and not a
# probability. Otherwise the row's score would be dominated by whether it has a point mass.
MAX_STEPS_PER_SCALE = 100
# Relative to the step. It allows for values that were stored in single precision.
LATTICE_TOLERANCE = 1e-3
# The smallest distance between values that is resolved, relative to the column's range or scale.
MIN_RELATIVE_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class ColumnSupport:
    """What is known about a column's values, apart from their frequencies.

    Attributes
    ----------
    center, scale : float
        The median, and the 90th percentile of the absolute deviations over the standard normal's.
    step : float
        The spacing of the lattice of values through `center`, or 0 if there is none.
    point_masses : ndarray of shape (n_point_masses,)
        The values whose probability must equal their frequency, in increasing order.
    cell_length : float
        The length of the interval that stands for a point mass.
    is_discrete : bool
        Whether the point masses are part of the distribution. If not they are due to rounding,
        and affect draws and probabilities but not the density.
    bounds : ndarray of shape (2,)
        The declared bounds, beyond which the density is 0.
    limits : ndarray of shape (2,)
        The limits of a draw: `bounds`, and 0 for a column without negative values.
    is_categorical : bool
        Whether the values are the codes of categories.
    heaps : ndarray of shape (n_heaps,)
        Further values that are too frequent for a smooth distribution. Draws and probabilities
        reproduce their frequencies, but the density does not.
    """

    center: float
    scale: float
    step: float
    point_masses: Array
    cell_length: float
    is_discrete: bool
    bounds: Array
    limits: Array
    is_categorical: bool = False
    heaps: Array = field(default_factory=lambda: np.empty(0))

    @cached_property
    def with_heaps(self) -> ColumnSupport:
        """The support of draws, in which the heaps are point masses too."""
        return replace(
            self, point_masses=np.union1d(self.point_masses, self.heaps), heaps=np.empty(0)
        )

    @property
    def has_probabilities(self) -> bool:
        """Whether the density at every lattice point is its probability divided by `step`."""
        is_coarse = self.scale <= MAX_STEPS_PER_SCALE * self.step
        return self.is_categorical or (self.is_discrete and is_coarse)

    @property
    def cells(self) -> Array:
        """The interval of each point mass, shape (n_point_masses, 2)."""
        return self.get_cells(self.point_masses)

    def get_cells(self, values: Array) -> Array:
        """Return the limits of the cell that contains each value, shape (n_values, 2)."""
        offsets = np.array([-0.5, 0.5])
        if not self.step:
            return values[:, None] + self.cell_length * offsets
        return self.center + self.step * (self._get_lattice_indices(values)[:, None] + offsets)

    def find_point_mass_indices(self, values: Array) -> Array:
        """Return the index of the point mass at each value, or -1, in the shape of `values`."""
        starts, ends = self.cells.T
        indices = np.searchsorted(starts, values, "right") - 1
        return np.where(values < np.append(ends, -np.inf)[indices], indices, -1)

    def round_values(self, values: Array) -> Array:
        """Return the values that the column can take nearest to `values`."""
        values = values.clip(*self.limits)
        indices = self.find_point_mass_indices(values)
        if self.step:
            decimals = max(6 - int(np.floor(np.log10(self.step))), 0)
            lattice_points = self.center + self.step * self._get_lattice_indices(values)
            values = np.round(lattice_points, decimals).clip(*self.limits) + 0.0  # No -0.0.
        return np.where(indices >= 0, np.append(self.point_masses, 0)[indices], values)

    def widen_range(self, lower: float, upper: float) -> tuple[float, float]:
        """Return the interval of the values that `round_values` maps into [lower, upper]."""
        if self.step:
            first = np.ceil((lower - self.center) / self.step - LATTICE_TOLERANCE)
            last = np.floor((upper - self.center) / self.step + LATTICE_TOLERANCE)
            start, end = self.center + self.step * np.array([first - 0.5, last + 0.5])
        else:
            # A limit inside a cell includes the cell, unless the point mass is clearly outside.
            start, end = lower, upper
            first, last = self.find_point_mass_indices(np.array([lower, upper]))
            tolerance = 1e-9 * self.cell_length
            if first >= 0:
                start = self.cells[first, int(lower > self.point_masses[first] + tolerance)]
            if last >= 0:
                end = self.cells[last, int(upper >= self.point_masses[last] - tolerance)]
        if end <= self.limits[0] or start >= self.limits[1]:
            return 0.0, 0.0
        return (
            -np.inf if lower <= self.limits[0] < end else start,
            np.inf if upper >= self.limits[1] > start else end,
        )

    def _get_lattice_indices(self, values: Array) -> Array:
        return np.floor((values - self.center) / self.step + 0.5)


def describe_categories(level_count: int) -> ColumnSupport:
    """Return the support of the codes 0 to `level_count` - 1."""
    codes = np.arange(level_count, dtype=float)
    unbounded = np.array([-np.inf, np.inf])
    return ColumnSupport(0, 1, 1, codes, 1, True, unbounded, codes[[0, -1]], is_categorical=True)


def infer_support(
    values: Array, weights: Array, bounds: Array, step: float | None = None
) -> ColumnSupport:
    """Infer the support of a numeric column.

    Parameters
    ----------
    values : ndarray of shape (n_observed,)
        The values that are not missing. They must not all be equal.
    weights : ndarray of shape (n_observed,)
        Their sample weights.
    bounds : ndarray of shape (2,)
        The declared bounds, which may be infinite.
    step : float, optional
        The spacing of the lattice, if it is known. 0 also rules out point masses.

    Returns
    -------
    ColumnSupport
    """
    merged, distinct_values, counts = merge_near_duplicates(values)
    center, scale = compute_center_and_scale(merged)
    allows_masses = step != 0
    is_point_mass = find_point_masses(merged, weights, distinct_values) & allows_masses
    if step is None:
        step = _find_lattice_step(distinct_values) if counts.max() > 1 else 0.0
        step = step or float(is_whole(values))

    is_discrete = False
    if is_point_mass.any() and len(distinct_values) <= MAX_DISCRETE_LEVELS:
        is_point_mass |= counts > 1
        is_discrete = True
    elif is_point_mass.any():
        is_heap = (
            compute_heap_spacings(
                distinct_values, counts, scale, distinct_values, MIN_HEAP_COUNT_RATIO * counts
            )
            > 0
        )
        is_heap[[0, -1]] = False
        is_discrete = bool((is_point_mass & ~is_heap).any())
    cell_length = step or min(MIN_RELATIVE_STEP * scale, np.diff(distinct_values).min() / 2)
    cell_length = max(cell_length, 16 * np.spacing(abs(center)))

    limits = bounds.copy()
    if bounds[0] == -np.inf and distinct_values[0] >= 0:
        limits[0] = 0
    if step:  # The limits move inwards to the lattice.
        indices = (limits - center) / step
        inner_indices = [
            np.ceil(indices[0] - LATTICE_TOLERANCE),
            np.floor(indices[1] + LATTICE_TOLERANCE),
        ]
        lattice_limits = center + step * np.array(inner_indices)
        is_on_lattice = np.isclose(lattice_limits, limits, 0, LATTICE_TOLERANCE * step)
        limits = np.where(is_on_lattice, limits, lattice_limits)
    point_masses = distinct_values[is_point_mass]
    heaps = distinct_values[
        find_heaps(distinct_values, counts, step) & ~is_point_mass & allows_masses
    ]
    return ColumnSupport(
        center, scale, step, point_masses, cell_length, is_discrete, bounds, limits, heaps=heaps
    )


def _find_lattice_step(distinct_values: Array) -> float:
    """Return the greatest common divisor of the spacings, by Euclid's algorithm, or else 0."""
    offsets = distinct_values - distinct_values[0]
    spacings = np.diff(distinct_values)
    step = spacings.min()
    while step > MIN_RELATIVE_STEP * offsets[-1]:
        multiples = np.round(spacings / step)
        remainders = np.abs(spacings - step * multiples)
        is_multiple = remainders < LATTICE_TOLERANCE * step
        if is_multiple.all():
            return float(offsets[-1] / multiples.sum())
        step = remainders[~is_multiple].min()
    return 0.0
