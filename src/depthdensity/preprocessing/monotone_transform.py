"""An increasing transform of one column onto the real line, with exact derivative and inverse."""

from dataclasses import dataclass

import numpy as np

from depthdensity.core.validation import Array


@dataclass(frozen=True, eq=False)
class MonotoneTransform:
    """An increasing quadratic spline, extrapolated linearly.

    Attributes
    ----------
    knots : ndarray of shape (n_knots,)
        The knots, in increasing order.
    values : ndarray of shape (n_knots,)
        The transform at the knots.
    slopes : ndarray of shape (n_knots,)
        Its derivative at the knots. The derivative is linear between them.
    """

    knots: Array
    values: Array
    slopes: Array

    @classmethod
    def from_slopes(
        cls, knots: Array, slopes: Array, anchor_index: int, anchor_value: float
    ) -> MonotoneTransform:
        """Construct a transform by integrating its derivative.

        Parameters
        ----------
        knots, slopes : ndarray of shape (n_knots,)
            The knots, and the derivative at each.
        anchor_index : int
            The index of the knot that fixes the constant of integration.
        anchor_value : float
            The transform at that knot.

        Returns
        -------
        MonotoneTransform
            The transform.
        """
        integrals = np.append(0, np.cumsum(np.diff(knots) * (slopes[1:] + slopes[:-1]) / 2))
        return cls(knots, integrals + (anchor_value - integrals[anchor_index]), slopes)

    def forward(self, x: Array) -> tuple[Array, Array]:
        """Return the images of `x` and the log derivatives there, each in the shape of `x`."""
        indices = np.maximum(np.searchsorted(self.knots, x) - 1, 0)
        slopes = np.interp(x, self.knots, self.slopes)
        with np.errstate(over="ignore"):
            mean_slopes = (slopes + self.slopes[indices]) / 2
            return self.values[indices] + (x - self.knots[indices]) * mean_slopes, np.log(slopes)

    def inverse(self, z: Array) -> Array:
        """Return the points whose images are `z`, in the shape of `z`."""
        indices = np.maximum(np.searchsorted(self.values, z) - 1, 0)
        max_slope = self.slopes.max()
        # The squared derivative is piecewise linear in z.
        slopes = max_slope * np.sqrt(np.interp(z, self.values, (self.slopes / max_slope) ** 2))
        mean_slopes = (slopes + self.slopes[indices]) / 2
        return self.knots[indices] + (z - self.values[indices]) / mean_slopes


IDENTITY_TRANSFORM = MonotoneTransform(np.zeros(1), np.zeros(1), np.ones(1))
