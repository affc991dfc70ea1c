"""One column's fitted marginal over its data: a curve and a histogram, or bars of probability."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from depthdensity.core.validation import Array
from depthdensity.plotting.axes import compute_bin_edges
from depthdensity.plotting.column_axis import MIN_VISIBLE_MASS, ColumnAxis

HISTOGRAM_COLOR = "0.82"
FREQUENCY_COLOR = "0.7"
MAX_MASS_HEIGHT = 0.85  # Of the panel, which leaves space for the label.
MAX_MASS_LABELS = 3


def draw_curve(
    ax: Axes, axis: ColumnAxis, xs: Array, densities: Array, values: Array, weights: Array
) -> None:
    """Draw the density and the weighted histogram of the values that are not point masses.

    `weights` sum to 1, so the histogram's area is the frequency of those values.
    """
    is_binned = axis.contains(values) & ~axis.match_point_masses(values).any(axis=0)
    if len(edges := compute_bin_edges(values[is_binned])):
        frequencies = np.histogram(values[is_binned], edges, weights=weights[is_binned])[0]
        ax.stairs(frequencies / np.diff(edges), edges, fill=True, color=HISTOGRAM_COLOR)
    ax.plot(xs, densities, "k")


def draw_point_masses(
    ax: Axes, axis: ColumnAxis, probabilities: Array, values: Array, weights: Array
) -> None:
    """Draw each point mass's frequency as a bar, and its fitted probability as a stem.

    Beside a curve they have a scale of their own, so the largest are labeled.
    """
    frequencies = axis.match_point_masses(values) @ weights
    centers = axis.strips[:, 1:3].mean(axis=1)
    widths = 0.8 * np.ptp(axis.strips, axis=1)
    options: dict[str, Any] = {}
    scale = 1.0
    if not axis.is_discrete:
        # The y axis stays that of the curve, which ends below the labels.
        ax.set_ylim(0, ax.get_ylim()[1] / MAX_MASS_HEIGHT)
        options = {"transform": ax.get_xaxis_transform()}
        heights = np.maximum(frequencies, probabilities)
        scale = MAX_MASS_HEIGHT / max(heights.max(), MIN_VISIBLE_MASS)
        for index in np.argsort(-probabilities)[:MAX_MASS_LABELS]:
            label = f"{probabilities[index]:.0%}"
            label_height = scale * heights[index] + 0.03
            ax.text(centers[index], label_height, label, ha="center", size="small", **options)
    ax.bar(centers, scale * frequencies, widths, color=FREQUENCY_COLOR, **options)
    ax.vlines(centers, 0, scale * probabilities, "k", **options)
    ax.plot(centers, scale * probabilities, "ko", markersize=3, **options)
