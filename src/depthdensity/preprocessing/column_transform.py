"""The transform between a column's values and a continuous latent variable.

A value maps to a point of the latent variable, or to an interval: a point mass to an interval with
its probability, a value beside a bound to a tail, and a missing value to the whole line.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from depthdensity.core.validation import Array, Indices
from depthdensity.preprocessing.column_support import ColumnSupport

# Beside a density, a point mass is scored as its probability over this many standard deviations.
# The score then scales with the column's units, and a mass of 5% is as typical as a normal's mode.
POINT_MASS_WIDTH = 1 / 8
# A boundary cell's shape is evaluated no nearer to the bound than this fraction of its length.
MIN_CELL_FRACTION = 1e-6


@dataclass(frozen=True, eq=False)
class PiecewiseLinear:
    """An increasing function, with linear interpolation and extrapolation.

    Attributes
    ----------
    knots, images : ndarray of shape (n_knots,)
        At least two increasing points, and the function's values there.
    breaks : ndarray of shape (n_breaks,)
        The knots at which the function that this approximates is not smooth.
    """

    knots: Array
    images: Array
    breaks: Array = field(default_factory=lambda: np.empty(0))

    def forward(self, x: Array) -> Array:
        """Return the images of `x`."""
        return _interpolate(x, self.knots, self.images)

    def inverse(self, images: Array) -> Array:
        """Return the points with these images."""
        return _interpolate(images, self.images, self.knots)

    def compute_log_slopes(self, x: Array) -> Array:
        """Return the log derivative at `x`, smoothed so that it jumps only at `breaks`."""
        indices, fractions = _locate(x, self.knots)
        left, right = self._end_log_slopes[:, indices]
        return left + fractions.clip(0, 1) * (right - left)

    @cached_property
    def _end_log_slopes(self) -> Array:
        """The log derivative at the left and the right end of each piece, shape (2, n_pieces)."""
        log_slopes = np.log(np.diff(self.images) / np.diff(self.knots))
        lengths = np.diff(self.knots)
        means = log_slopes[:-1] + np.diff(log_slopes) * lengths[:-1] / (lengths[:-1] + lengths[1:])
        is_break = np.isin(self.knots[1:-1], self.breaks)
        left = np.append(log_slopes[0], np.where(is_break, log_slopes[1:], means))
        right = np.append(np.where(is_break, log_slopes[:-1], means), log_slopes[-1])
        return np.array([left, right])


def _locate(x: Array, knots: Array) -> tuple[Indices, Array]:
    indices = np.searchsorted(knots[1:-1], x, "right")
    return indices, (x - knots[indices]) / np.diff(knots)[indices]


def _interpolate(x: Array, knots: Array, images: Array) -> Array:
    with np.errstate(over="ignore"):
        indices, fractions = _locate(x, knots)
        return images[indices] + fractions * np.diff(images)[indices]


class BoundaryCell(NamedTuple):
    """The values next to a bound, which share the latent variable's whole tail.

    Attributes
    ----------
    bound, end : float
        The limits of the cell. At an upper bound, `end` is below `bound`.
    exponent : float
        The cell's probability within a distance t of the bound is proportional to t^exponent.
    log_outside_factor : float
        Multiplies the latent density beyond the bound. It is -inf for a declared bound.
    """

    bound: float
    end: float
    exponent: float
    log_outside_factor: float


@dataclass(frozen=True, eq=False)
class ColumnTransform:
    """The transform of one column.

    Attributes
    ----------
    support : ColumnSupport
        The values that the column can take.
    density_map : PiecewiseLinear
        Maps values to the latent variable, for the density.
    sampling_map : PiecewiseLinear
        The same, for draws and probabilities. It also reproduces heaps and boundary cells.
    boundary_cells : tuple of BoundaryCell
        At most one for each bound.
    level_positions : ndarray of shape (n_levels,) or None
        For categories, the position of each code along the latent variable.
    unseen_levels : ndarray of shape (n_unseen,)
        The codes that the fit did not see. Such a value says nothing about the other columns.
    log_unseen_probability : float
        The log probability of each of them, and of a new category.
    """

    support: ColumnSupport
    density_map: PiecewiseLinear
    sampling_map: PiecewiseLinear
    boundary_cells: tuple[BoundaryCell, ...] = ()
    level_positions: Indices | None = None
    unseen_levels: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    log_unseen_probability: float = 0.0

    def encode(self, values: Array) -> tuple[Array, Array, Array]:
        """Map values, with NaN where one is missing, to the latent variable.

        Parameters
        ----------
        values : ndarray of shape (n_points,)

        Returns
        -------
        lower, upper : ndarray of shape (n_points,)
            The limits of each latent interval. They are equal for a point.
        log_factors : ndarray of shape (n_points,)
            A value's log density minus the latent log density, or log probability, there.
        """
        support = self.support
        is_missing = np.isnan(values)
        x = np.where(is_missing, support.center, values)
        is_unseen = np.zeros(len(x), bool)
        if self.level_positions is not None:
            is_unseen = ((x < 0) | np.isin(x, self.unseen_levels)) & ~is_missing
            x = self.level_positions[np.maximum(x, 0).astype(int)]

        if support.has_probabilities:
            lower, upper = self.density_map.forward(support.get_cells(x).T)
            log_factors = np.full(len(x), -np.log(support.step))
        else:
            lower = self.density_map.forward(x)
            upper = lower.copy()
            log_factors = self.density_map.compute_log_slopes(x)
            if support.is_discrete:
                indices = support.find_point_mass_indices(x)
                is_mass = indices >= 0
                cells = support.cells[indices[is_mass]]
                lower[is_mass], upper[is_mass] = self.density_map.forward(cells.T)
                log_factors[is_mass] = -np.log(POINT_MASS_WIDTH * support.scale)

        for cell in self.boundary_cells:
            length = cell.end - cell.bound
            fractions = (x - cell.bound) / length
            is_inside = (fractions >= 0) & (fractions < 1)
            outer, inner = (lower, upper) if length > 0 else (upper, lower)
            outer[is_inside] = -np.inf * length
            inner[is_inside] = self.density_map.forward(np.array(cell.end))
            log_shapes = (cell.exponent - 1) * np.log(fractions[is_inside].clip(MIN_CELL_FRACTION))
            log_factors[is_inside] = log_shapes + np.log(cell.exponent / abs(length))
            log_factors[fractions < 0] += cell.log_outside_factor
        log_factors[(x < support.bounds[0]) | (x > support.bounds[1])] = -np.inf

        lower[is_missing | is_unseen] = -np.inf
        upper[is_missing | is_unseen] = np.inf
        log_factors[is_missing] = 0
        log_factors[is_unseen] = self.log_unseen_probability
        return lower, upper, log_factors

    def decode(self, latent: Array) -> Array:
        """Return the column's values at values of the latent variable, in the same shape."""
        values = self.support.with_heaps.round_values(self.sampling_map.inverse(latent))
        if self.level_positions is None:
            return values
        return np.argsort(self.level_positions)[values.astype(int)].astype(float)

    def encode_range(self, lower: float, upper: float) -> Array:
        """Return the latent intervals that decode to [lower, upper], shape (n_intervals, 2)."""
        ranges = [(lower, upper)]
        if self.level_positions is not None:
            codes = np.arange(len(self.level_positions))
            positions = np.sort(self.level_positions[(lower <= codes) & (codes <= upper)])
            runs = np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1)
            ranges = [(run[0], run[-1]) for run in runs if len(run)]
        limits = np.reshape(
            [self.support.with_heaps.widen_range(*limits) for limits in ranges], (-1, 2)
        )
        intervals = self.sampling_map.forward(limits)
        return intervals[intervals[:, 0] < intervals[:, 1]]
