"""A density that is a function of a depth whose regions are not ellipsoids."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from depthdensity.core.geometry import compute_log_radii, compute_squared_norms
from depthdensity.core.validation import Array, Mask
from depthdensity.densities.base import Density
from depthdensity.densities.integration import Proposal, sample_by_rejection
from depthdensity.densities.spherical_base import BaseSpherical
from depthdensity.preprocessing.whitening import Whitening


@dataclass(frozen=True, eq=False, repr=False)
class DepthOrderedDensity(Density):
    """A function of depth inside a ball in whitened space, with an optional spherical tail.

    Attributes
    ----------
    whitening : Whitening
        The affine transform to whitened space.
    log_whitened_density : callable
        The log density of whitened points inside the ball, whose log radius is
        `proposal.log_bound`. It maps shape (n_points, dim) to (n_points,).
    proposal : Proposal
        The proposal distribution for rejection sampling inside the ball.
    ratios : ndarray of shape (n_strata, n_ratios)
        The importance ratios, density / proposal, at the points that normalized the density, from
        `stratify_ratios`.
    tail_distribution : BaseSpherical or None
        The density outside the ball. If None, the density there is 0.
    """

    whitening: Whitening
    log_whitened_density: Callable[[Array], Array]
    proposal: Proposal
    ratios: Array
    tail_distribution: BaseSpherical | None = None

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self.proposal.dim

    def _is_inside_ball(self, whitened: Array) -> Mask:
        return compute_log_radii(compute_squared_norms(whitened)) < self.proposal.log_bound

    def _logpdf(self, points: Array) -> Array:
        whitened = self.whitening.whiten(points)
        if self.tail_distribution:
            squared_radii = compute_squared_norms(whitened)
            log_density = self.tail_distribution.compute_log_generator(squared_radii)
        else:
            log_density = np.full(len(points), -np.inf)
        if (inside := self._is_inside_ball(whitened)).any():
            log_density[inside] = self.log_whitened_density(whitened[inside])
        return log_density - self.whitening.log_volume

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        if self.tail_distribution:
            whitened = self.tail_distribution.sample(count, rng)
        else:
            whitened = np.zeros((count, self.dim))
        inside = self._is_inside_ball(whitened)
        whitened[inside] = sample_by_rejection(
            self.log_whitened_density,
            self.proposal.log_density,
            self.proposal.sample_at_quantiles,
            self.ratios,
            int(inside.sum()),
            rng,
        )
        return self.whitening.unwhiten(whitened)
