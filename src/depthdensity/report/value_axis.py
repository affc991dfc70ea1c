"""The scale and the limits of the axis on which a chart shows its values."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from depthdensity.core.validation import Array
from depthdensity.plotting.style import format_tick, set_plain_log_axis

# Positive values that differ by more than this factor get a log scale.
LOG_SCALE_RATIO = 4
# A box or a panel's data that span less than this fraction of a linear axis cannot be read.
MIN_SPAN_FRACTION = 1 / 30
# Replaces infinity in a box plot, so that quantiles are defined and ranges do not overflow.
MAX_MAGNITUDE = 1e150


def set_value_axis(
    ax: Axes,
    axis_name: str,
    rows: pd.DataFrame,
    reference: float | None,
    is_nonnegative: bool,
) -> None:
    """Choose a linear, log or symmetric log scale, and limits that contain the intervals.

    Parameters
    ----------
    ax : Axes
        The axes to change.
    axis_name : {"x", "y"}
        The axis of the values.
    rows : DataFrame
        The rows of a `Chart` on this axis. For a box plot, `low` and `high` are the whiskers.
    reference : float or None
        A value that the limits must contain.
    is_nonnegative : bool
        Whether the quantity cannot be negative.
    """
    axis = getattr(ax, f"{axis_name}axis")
    is_boxplot = "box" in rows
    centers = _select_finite(rows.y)
    references = [] if reference is None else [reference]
    values = _select_finite(np.concatenate([rows.y, rows.low, rows.high, references]))
    outliers = np.array([])
    if is_boxplot:
        outliers = _select_finite(np.concatenate([box["fliers"] for box in rows.box]))
    if not len(values):
        return
    is_positive = is_nonnegative and (values if is_boxplot else centers).min() > 0
    scale: dict[str, Any] = {"value": "linear"}
    if is_positive and len(centers) and centers.max() > LOG_SCALE_RATIO * centers.min():
        scale = {"value": "log"}
    elif is_boxplot and (threshold := _find_linear_threshold(rows, np.ptp(values))):
        scale = (
            {"value": "log"}
            if is_positive
            else {"value": "symlog", "linthresh": threshold, "linscale": 1.5}
        )
    if scale["value"] == "log" and not is_boxplot:
        # An interval that contains 0 extends beyond the axis.
        values = values[values >= centers.min() / 10]
        values = np.append(values, [*references, np.fmax(rows.low, rows.y / 10).min()])
    getattr(ax, f"set_{axis_name}scale")(**scale)
    transform = axis.get_transform()
    limits = _compute_limits(transform.transform(values), transform.transform(outliers))
    lower, upper = transform.inverted().transform(limits)
    getattr(ax, f"set_{axis_name}lim")(max(lower, 0) if is_nonnegative else lower, upper)
    if scale["value"] == "log":
        set_plain_log_axis(ax, axis_name)
    elif scale["value"] == "symlog":
        axis.get_major_locator().set_params(numticks=7)
        axis.set_minor_locator(NullLocator())
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3))
    axis.set_major_formatter(FuncFormatter(format_tick))


def _select_finite(values: Any) -> Array:
    values = np.asarray(values, dtype=float)
    return values[
        np.abs(values) < MAX_MAGNITUDE / 1e3
    ]  # A quantile may interpolate to the maximum.


def _find_linear_threshold(rows: pd.DataFrame, span: float) -> float | None:
    """Return a power of 10 near the thinnest box's values, or None if a linear scale shows it."""
    quartiles = np.array([[box["q1"], box["q3"]] for box in rows.box])
    widths = np.ptp(quartiles, axis=1)
    is_thin = (widths > 0) & (widths < MIN_SPAN_FRACTION * span)
    magnitude = np.abs(quartiles[is_thin]).max(axis=1).min(initial=np.inf)
    # A log scale does not widen boxes that are thin only because they are far from 0.
    return 10 ** np.round(np.log10(magnitude)) if magnitude < span / LOG_SCALE_RATIO else None


def _compute_limits(values: Array, outliers: Array) -> Array:
    """Return padded limits that contain `values`, and the outliers within half their range."""
    span = np.ptp(values)
    if span > 0:
        outliers = outliers[np.abs(outliers - (values.min() + span / 2)) <= span]
    values = np.append(values, outliers)
    padding = (np.ptp(values) or abs(values[0]) or 1) / 14
    return np.array([values.min() - padding, values.max() + padding])
