"""Map a variable to approximate z-scores, by extrapolating each tail from two inner quantiles."""

import numpy as np
from scipy.special import ndtr

from depthdensity.core.jit import jit
from depthdensity.core.validation import Array
from depthdensity.core.vector_math import approximate_log

# The quantiles are at 1 and 2 times this z-score, so 5% of the values on a side may be errors.
KNOT_Z_SCORE = 0.8
# The limits of the outer quantile spacing over the inner one, which is 1 for a normal variable and
# 2.2 for a standard lognormal. They keep ties and errors from defining a tail.
MIN_SPACING_RATIO = 0.5
MAX_SPACING_RATIO = 3.0
MAX_DEVIATION = 1e100  # in spacings; no sum of squares overflows


class TailScale:
    """An increasing map that is unchanged by the variable's origin and unit.

    A side whose quantile spacings grow is extrapolated as a lognormal tail, and any other side as
    a normal tail. Values at the median are left out, so a point mass there does not set the scale.

    Parameters
    ----------
    values : ndarray of shape (n_samples,)
        The sample. Values that are not finite are ignored.
    """

    def __init__(self, values: Array) -> None:
        values = np.sort(values[np.isfinite(values)])
        middle = values[(len(values) - 1) // 2 : len(values) // 2 + 1]
        self._median = float(middle.mean()) if len(values) else 0.0
        deviations = values - self._median
        deviations = deviations[np.abs(deviations) > 1e-12 * abs(self._median)]
        sides = [-deviations[deviations < 0][::-1], deviations[deviations > 0]]
        # A side with one value cannot say whether that value is an error.
        if min(map(len, sides)) <= 1:
            pooled = np.sort(np.abs(deviations)) if len(deviations) else np.ones(1)
            sides = [side if len(side) > 1 else pooled for side in sides]
        self._sides = np.array([_fit_side(side) for side in sides])

    def transform(self, values: Array) -> Array:
        """Return the signed z-scores of `values`, shape (n_values,). NaN stays NaN."""
        return _transform_values(np.ascontiguousarray(values), self._median, self._sides)


@jit(fastmath={"contract"})
def _transform_values(values: Array, median: float, sides: Array) -> Array:
    lower = _get_side_parameters(sides[0, 0], sides[0, 1])
    upper = _get_side_parameters(sides[1, 0], sides[1, 1])
    z_scores = np.empty(len(values))
    for i in range(len(values)):
        deviation = values[i] - median
        inner, spacing, growth, factor = upper if deviation > 0 else lower
        inside = min(abs(deviation) / inner, 1.0)
        beyond = min(max((abs(deviation) - inner) / spacing, 0.0), MAX_DEVIATION)
        # log(1 + x) = x log(u) / (u - 1), where u is 1 + x rounded, is accurate for small x too.
        u = 1 + growth * beyond
        beyond *= factor * (approximate_log(u) / (u - 1) if u > 1 else 1.0)
        z_score = KNOT_Z_SCORE * (inside + beyond)
        z_scores[i] = z_score if deviation > 0 else -z_score if deviation < 0 else deviation
    return z_scores


@jit()
def _get_side_parameters(inner: float, spacing: float) -> tuple[float, float, float, float]:
    """Return the arguments, the spacings' growth g, and g / log(1 + g)."""
    growth = min(max(spacing / inner, 1.0), MAX_SPACING_RATIO) - 1
    return inner, spacing, growth, growth / np.log1p(growth) if growth > 0 else 1.0


def _fit_side(deviations: Array) -> tuple[float, float]:
    """Return the inner quantile of sorted positive `deviations`, and the spacing to the outer."""
    levels = 2 * ndtr(KNOT_Z_SCORE * np.array([1, 2])) - 1
    inner, outer = deviations[(levels * (len(deviations) - 1)).astype(int)]
    # On a lattice the quantiles can tie, so the spacing is at least one step.
    steps = np.diff(deviations[deviations <= outer], prepend=0)
    step = steps[steps > 1e-9 * inner].min()
    return inner, max(outer - inner, MIN_SPACING_RATIO * inner, step)
