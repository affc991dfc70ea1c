"""The axis of one column, which may have categories, counts, point masses or bounds."""

from math import ceil
from typing import NamedTuple

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from depthdensity.core.seeds import derive_generator
from depthdensity.core.validation import Array, Mask
from depthdensity.densities.base import Density
from depthdensity.plotting.axes import compute_axis_limits, get_column_label
lazy from depthdensity.preprocessing.column_support import ColumnSupport

# With more lattice points than this on the axis, their strips would be too narrow to read.
MAX_SEPARATE_LEVELS = 20
# On a longer lattice, a point mass gets a strip if it is this many times as probable as each
# neighbor. The others are part of the curve.
MIN_PEAK_RATIO = 2
# A smaller mass gets no strip on such a lattice, and no curve, whose scale would magnify it.
MIN_VISIBLE_MASS = 0.01
# A strip's half-width, as a fraction of the distance between levels, or else of the axis.
LEVEL_STRIP_FRACTION = 0.46
AXIS_STRIP_FRACTION = 0.035
# The limits of a strip and of its plateau, in half-widths from the point mass. The density tapers
# to 0 outside the plateau, so that contours nest.
STRIP_SHAPE = np.array([-1, -0.6, 0.6, 1])
# At an end of the range the strip lies outside, where it hides no other value.
LOWER_END_STRIP_SHAPE = np.array([-1.6, -1.2, 0.01, 0.02])
# The density may be infinite at a bound, so it is evaluated this fraction of the axis inside.
BOUND_INSET_FRACTION = 0.005
MAX_LABEL_LENGTH = 15
CATEGORY_TICKS_PER_BIN = 3
LABEL_CHARACTERS_PER_BIN = 5  # With more, the labels of an x axis are rotated.


class AxisGrid(NamedTuple):
    """Points of an axis, each of shape (n_points,).

    The density at `values` is drawn at the increasing `positions`, and 0 where not `is_supported`.
    """

    positions: Array
    values: Array
    is_supported: Mask


class ColumnAxis:
    """The limits, ticks and grids of one column. A discrete value is drawn as a narrow strip.

    Parameters
    ----------
    density : Density
        The plotted density.
    index : int
        The index of the column.
    values, draws : ndarray of shape (n_samples,) and (n_draws,)
        The column's encoded data, with NaN where a value is missing, and draws from `density`.
    tail_probability : float
        Fraction of `draws` that may lie beyond each limit.
    limits : ndarray of shape (2,), optional
        The ends of the axis, if they are not to be computed.

    Attributes
    ----------
    label : str
    limits : ndarray of shape (2,)
    point_masses : ndarray of shape (n_point_masses,)
        The values that are drawn as strips, in increasing order.
    is_discrete : bool
        Whether the axis has no other values, or hardly any.
    strips : ndarray of shape (n_point_masses, 4)
        The start of each strip, the start and the end of its plateau, and its end.
    """

    def __init__(
        self,
        density: Density,
        index: int,
        values: Array,
        draws: Array,
        tail_probability: float,
        limits: Array | None = None,
    ) -> None:
        self.label = get_column_label(index, density.columns)
        self._index = index
        # Without a schema the density is smooth, whatever point masses its draws have.
        self._support = support = density.get_support(index) if density.schema else None
        self._levels = density.schema.levels[index] if density.schema else None
        observed = values[~np.isnan(values)]
        if limits is not None:
            self.limits = limits
        elif self._levels is not None:
            self.limits = np.array([-0.6, len(self._levels) - 0.4])
        elif not np.ptp(np.append(observed, draws)):  # A conditional can have a single value.
            self.limits = draws[0] + np.array([-1.0, 1.0])
        else:
            observed = observed if len(observed) else draws
            self.limits = compute_axis_limits(observed, draws, tail_probability)
        self.point_masses = np.empty(0)
        self.is_discrete = False
        self.strips = np.empty((0, 4))
        if support is None or not support.is_discrete:
            return
        is_short = np.ptp(self.limits) < (MAX_SEPARATE_LEVELS + 1) * support.step
        if support.is_categorical or (support.has_probabilities and is_short):
            self._add_level_strips(support)
            if limits is None:
                self.limits = self.point_masses[[0, -1]] + support.step * np.array([-0.6, 0.6])
        else:
            self._add_point_mass_strips(support, draws)

    def contains(self, values: Array) -> Mask:
        """Return whether each value is within the limits."""
        return (self.limits.min() <= values) & (values <= self.limits.max())

    def match_point_masses(self, values: Array) -> Mask:
        """Return whether each value is at each point mass, shape (n_point_masses, n_values)."""
        tolerance = self._support.cell_length / 2 if self._support else 0
        return np.abs(values - self.point_masses[:, None]) < tolerance

    def jitter(self, values: Array) -> Array:
        """Return `values`, with those at a point mass spread over the plateau of its strip."""
        starts, ends = (self.strips[:, 1:3].T - self.point_masses) @ self.match_point_masses(values)
        return values + derive_generator(0, "jitter", self._index).uniform(starts, ends)

    def build_curve_grid(self, positions: Array) -> AxisGrid:
        """Adapt increasing `positions` to the bounds and the lattice, without the point masses."""
        support = self._support
        if support is None:
            return AxisGrid(positions, positions, np.ones(len(positions), bool))
        inset = BOUND_INSET_FRACTION * np.ptp(self.limits)
        # The density drops to 0 at the outer edge of the last lattice point's cell.
        signs = np.array([-1, 1])
        ends = support.limits + signs * support.step / 2 * support.has_probabilities
        is_outside = (positions < ends[0]) | (positions > ends[1])
        is_reached = (positions[0] < ends) & (ends < positions[-1])
        inner = np.append(positions[~is_outside], ends[is_reached])
        if support.has_probabilities:
            inner = np.append(support.round_values(inner), ends[is_reached])
        outer = np.append(positions[is_outside], (ends + signs * inset / 10)[is_reached])
        positions = np.union1d(inner, outer)
        if support.has_probabilities:
            values = support.round_values(positions)
        else:
            values = positions.clip(*(support.limits - signs * inset))
        is_supported = (ends[0] <= positions) & (positions <= ends[1])
        is_kept = ~self.match_point_masses(values).any(axis=0)
        return AxisGrid(positions[is_kept], values[is_kept], is_supported[is_kept])

    def build_surface_grid(self, positions: Array) -> AxisGrid:
        """Return `build_curve_grid`, with a strip inserted at each point mass."""
        masses = self.point_masses
        curve = self.build_curve_grid(positions)
        if not masses.size:
            return curve
        is_plateau = np.tile([False, True, True, False], len(masses))
        strips = AxisGrid(self.strips.ravel(), masses.repeat(4), is_plateau)
        column = curve.positions[:, None]
        is_kept = ((column < self.strips[:, 0]) | (column > self.strips[:, 3])).all(axis=1)
        if self.is_discrete:
            is_kept &= ~self.contains(curve.positions)
        positions, values, is_supported = (
            np.append(old[is_kept], new) for old, new in zip(curve, strips, strict=True)
        )
        order = np.argsort(positions)
        return AxisGrid(positions[order], values[order], is_supported[order])

    def set_ticks(self, axis: Axis, max_bin_count: int) -> None:
        """Label `axis` with the categories, or else with round numbers."""
        if self._levels is None:
            is_integer = self._support is not None and self._support.step >= 1
            axis.set_major_locator(
                MaxNLocator(max_bin_count, steps=[1, 2, 5, 10], integer=is_integer)
            )
            return
        stride = ceil(len(self._levels) / (CATEGORY_TICKS_PER_BIN * max_bin_count))
        codes = np.arange(0, len(self._levels), stride)
        labels = [_shorten_label(format_level(level)) for level in self._levels[codes]]
        is_crowded = len(labels) * max(map(len, labels)) > LABEL_CHARACTERS_PER_BIN * max_bin_count
        rotation = 90 * (is_crowded and axis is axis.axes.xaxis)
        axis.set_ticks(codes, labels, rotation=rotation, parse_math=False)

    def _add_level_strips(self, support: ColumnSupport) -> None:
        """Give every lattice point on the axis a strip."""
        lattice = np.unique(
            support.round_values(np.arange(self.limits.min(), self.limits.max(), support.step / 2))
        )
        self.point_masses = lattice[self.contains(lattice)]
        self.strips = self.point_masses[:, None] + LEVEL_STRIP_FRACTION * support.step * STRIP_SHAPE
        self.is_discrete = True

    def _add_point_mass_strips(self, support: ColumnSupport, draws: Array) -> None:
        masses = support.point_masses[self.contains(support.point_masses)]
        if support.has_probabilities:
            distances = np.round(np.abs(draws - masses[:, None]) / support.step)
            side_counts = np.where(np.isin(masses, support.limits), 1, 2)
            neighbor_masses = (distances == 1).mean(axis=1) / side_counts
            thresholds = np.maximum(MIN_PEAK_RATIO * neighbor_masses, MIN_VISIBLE_MASS)
            masses = masses[(distances == 0).mean(axis=1) > thresholds]
        self.point_masses = masses
        curve_mass = 1 - float(self.match_point_masses(draws).any(axis=0).mean())
        self.is_discrete = curve_mass < MIN_VISIBLE_MASS
        spacings = np.diff(masses, prepend=-np.inf, append=np.inf)
        half_widths = np.minimum(
            AXIS_STRIP_FRACTION * np.ptp(self.limits),
            LEVEL_STRIP_FRACTION * np.minimum(spacings[:-1], spacings[1:]),
        )
        shapes = np.tile(STRIP_SHAPE, (len(masses), 1))
        if not (self.is_discrete or support.has_probabilities):
            lowest, highest = np.quantile(draws, [MIN_VISIBLE_MASS, 1 - MIN_VISIBLE_MASS])
            shapes[masses <= lowest] = LOWER_END_STRIP_SHAPE
            shapes[masses >= highest] = -LOWER_END_STRIP_SHAPE[::-1]
        self.strips = masses[:, None] + half_widths[:, None] * shapes


def format_level(level: object) -> str:
    """Return the label of a category."""
    return f"{level:.10g}" if isinstance(level, float) else str(level)


def _shorten_label(label: str) -> str:
    """Elide the middle of a long label, because labels often differ only at their ends."""
    half = MAX_LABEL_LENGTH // 2
    return label if len(label) <= MAX_LABEL_LENGTH else f"{label[:half]}…{label[-half:]}"
