"""The line or plane on which a contour figure evaluates a density."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from depthdensity.core.validation import Array
from depthdensity.densities.base import Density
from depthdensity.densities.importance_sampling import IntegratedMarginal
from depthdensity.report.contour_plan import ContourOptions
from depthdensity.study.fitted_replicate import FittedReplicate
from depthdensity.study.samples import Replicate

# Grid points per axis. A curve must resolve the Marron-Wand comb densities, and each point of an
# integrated marginal costs a thousand evaluations of the density.
CURVE_GRID_SIZE = 601
PLANE_GRID_SIZE = 91
INTEGRATED_GRID_SIZE = 37
REFERENCE_SAMPLE_SIZE = 4000
# The greatest distance from the median to plot, in interquartile ranges, so that a heavy tail
# does not compress the centre of the figure.
MAX_PLOT_RADIUS = 4
# A slice is cropped to where the true density is within this factor of its maximum.
MAX_SLICE_DENSITY_RATIO = 200


@dataclass(frozen=True, eq=False, repr=False)
class _DensityAdapter(Density):
    """A `Density` for a model that only evaluates log densities, such as a user-defined one.

    Sampling returns `reference_sample`, which locates the region of numerical integration.
    """

    fit: FittedReplicate
    reference_sample: Array

    @property
    def dim(self) -> int:
        return self.reference_sample.shape[1]

    def _logpdf(self, points: Array) -> Array:
        return self.fit.compute_log_density(points)

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.reference_sample


class DensityGrid(NamedTuple):
    """A log density on a regular grid in one or two dimensions.

    Attributes
    ----------
    grid : list of ndarray of shape (n_steps,)
        The coordinates along each plotted axis.
    log_density : ndarray of shape (n_steps,) or (n_steps, n_steps)
        The values, with one array axis per element of `grid`.
    is_integrated : bool
        Whether the values are those of a numerically integrated marginal.
    """

    grid: list[Array]
    log_density: Array
    is_integrated: bool


@dataclass(frozen=True)
class Window:
    """A range of one or two coordinates, with the others fixed or integrated out.

    Attributes
    ----------
    axes : list of int
        The plotted coordinates, numbered from 0.
    limits : ndarray of shape (len(axes), 2)
        The lower and upper limit of each plotted coordinate.
    slice_point : ndarray of shape (dim,) or None
        A point that fixes the other coordinates, or None to integrate them out.
    reference_sample : ndarray of shape (n_samples, dim)
        Draws from the true density, or the rows of a data set.
    """

    axes: list[int]
    limits: Array
    slice_point: Array | None
    reference_sample: Array

    @property
    def dim(self) -> int:
        """The dimension of the full density."""
        return self.reference_sample.shape[1]

    @property
    def other_axes(self) -> list[int]:
        """The coordinates that are not plotted."""
        return [axis for axis in range(self.dim) if axis not in self.axes]

    def evaluate_density(self, source: Density | FittedReplicate) -> DensityGrid:
        """Evaluate the slice or the marginal of a density on a regular grid.

        Parameters
        ----------
        source : Density or FittedReplicate
            A density, or a fitted model, in `dim` dimensions.

        Returns
        -------
        DensityGrid
            The grid and the log density on it.
        """
        density = source if isinstance(source, Density) else self._get_density(source)
        if self.slice_point is None:
            density = density.marginal(self.axes)
        is_integrated = isinstance(density, IntegratedMarginal)
        if is_integrated:
            step_count = INTEGRATED_GRID_SIZE
        else:
            step_count = CURVE_GRID_SIZE if self.dim == 1 else PLANE_GRID_SIZE
        grid = [np.linspace(low, high, step_count) for low, high in self.limits]
        points = np.stack(np.meshgrid(*grid, indexing="ij"), axis=-1).reshape(-1, len(grid))
        if self.slice_point is not None:
            points = self.embed_points(points)
        log_density = density.logpdf(points).reshape([step_count] * len(grid))
        return DensityGrid(grid, log_density, is_integrated)

    def embed_points(self, coordinates: Array) -> Array:
        """Complete plotted coordinates to points on the slice.

        Parameters
        ----------
        coordinates : ndarray of shape (n_points, len(axes))
            The values of the plotted coordinates.

        Returns
        -------
        ndarray of shape (n_points, dim)
            Points whose other coordinates are those of `slice_point`.
        """
        points = np.tile(np.asarray(self.slice_point, dtype=float), (len(coordinates), 1))
        points[:, self.axes] = coordinates
        return points

    def _get_density(self, fit: FittedReplicate) -> Density:
        """Return a built-in model's smooth density for a marginal, and otherwise an adapter."""
        density = None if fit.is_user_defined else getattr(fit.model, "density_", None)
        if isinstance(density, Density) and self.slice_point is None:
            return fit.model.estimate_
        return _DensityAdapter(fit, self.reference_sample)


def choose_window(replicate: Replicate, options: ContourOptions) -> Window:
    """Choose the window from the true density or, for a data set, from the training rows.

    Parameters
    ----------
    replicate : Replicate
        The plotted replicate.
    options : ContourOptions
        The report's options.

    Returns
    -------
    Window
        A window that does not depend on any estimate.
    """
    true_density = replicate.truth
    dim = replicate.sample.shape[1]
    if true_density is None:
        sample = replicate.sample
    else:
        sample = replicate.draw_points("window", REFERENCE_SAMPLE_SIZE)
    axes = list(range(dim)) if dim <= 2 else [axis - 1 for axis in options.axes]
    if max(axes) >= dim:
        raise ValueError(
            f"contours: {replicate.distribution} has no axis {max(axes) + 1} "
            f"(axes={options.axes}, d = {dim})"
        )
    low, lower_quartile, median, upper_quartile, high = np.quantile(
        sample, [0.002, 0.25, 0.5, 0.75, 0.998], axis=0
    )
    fallback_scale = np.where(high > low, high - low, 1)
    iqr = upper_quartile - lower_quartile
    scale = np.where(upper_quartile > lower_quartile, iqr, fallback_scale)
    lower_limits = np.maximum(low, median - MAX_PLOT_RADIUS * scale)
    upper_limits = np.minimum(high, median + MAX_PLOT_RADIUS * scale)
    limits = (np.column_stack([lower_limits, upper_limits]) + np.outer(scale / 3, [-1, 1]))[axes]

    if dim > 2 and options.view == "marginal":
        return Window(axes, limits, None, sample)
    if options.at is not None:
        slice_point = np.r_[options.at, [0] * dim][:dim]
        return _crop_window(Window(axes, limits, slice_point, sample), replicate)
    if true_density is None:
        return Window(axes, limits, median, sample)

    # Round the median, so that sampling noise does not move the slice off a centre such as 0.
    magnitude = 10 ** np.floor(np.log10(scale))
    rounded_median = (median / magnitude).round(1) * magnitude
    slice_point = np.where(np.abs(median) < scale / 10, 0, rounded_median)
    window = Window(axes, limits, slice_point, sample)
    log_density = true_density.logpdf(sample)
    slice_log_density = true_density.logpdf(window.embed_points(sample[:, axes]))
    if slice_log_density.max() < np.median(log_density):  # The centre lies between the modes.
        window = replace(window, slice_point=sample[log_density.argmax()])
    return _crop_window(window, replicate)


def _crop_window(window: Window, replicate: Replicate) -> Window:
    """Fit the limits to the slice, which under correlation is narrower than the marginal."""
    if window.dim <= 2 or replicate.truth is None:
        return window
    grid, log_density, _ = window.evaluate_density(replicate.truth)
    if not np.isfinite(log_density.max()):
        raise ValueError(
            f"contours: the density of {replicate.distribution} is 0 on this slice; "
            "set at to a point in its support"
        )
    indices = np.argwhere(log_density > log_density.max() - np.log(MAX_SLICE_DENSITY_RATIO))
    index_ranges = zip(grid, indices.min(axis=0), indices.max(axis=0), strict=True)
    limits = np.array([[values[first], values[last]] for values, first, last in index_ranges])
    margins = np.maximum(np.ptp(limits, axis=1), np.ptp(window.limits, axis=1) / 20) / 5
    return replace(window, limits=limits + np.outer(margins, [-1, 1]))
