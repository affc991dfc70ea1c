"""Search for the line or plane on which whitened rows are least normal.

The projection index is the log-likelihood ratio of a normal mixture to the normal in the
projection, which estimates its negentropy. EM maximizes it jointly over the mixture and the
directions.

With `rank` 1 for a line and 2 for a plane, the directions of many initializations have shape
(n_init, rank, n_features).
"""

from math import inf, log
from typing import NamedTuple

import numpy as np

from depthdensity.core.validation import Array
from depthdensity.estimators.pursuit.projection_em import run_em
from depthdensity.estimators.pursuit.tuning import TUNING, HalvingSchedule
from depthdensity.preprocessing.whitening import Whitening, compute_weighted_moments


class Projection(NamedTuple):
    """A line or plane, and a normal mixture with diagonal covariances fitted in it.

    Attributes
    ----------
    directions : ndarray of shape (rank, n_features)
        Unit vectors in whitened coordinates.
    mixture_weights : ndarray of shape (n_components,)
        Mixing proportions.
    means, sds : ndarray of shape (n_components, rank)
        Means and standard deviations of the components.
    gain : float
        The projection index.
    """

    directions: Array
    mixture_weights: Array
    means: Array
    sds: Array
    gain: float


class ProjectionSearch:
    """Maximize the projection index for one sample.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, n_features)
        The sample. The attribute `rows` and all directions are in whitened coordinates.
    weights : ndarray of shape (n_samples,)
        Row weights.
    rng : Generator
        Draws the initializations and the subsample.
    """

    def __init__(self, rows: Array, weights: Array, rng: np.random.Generator) -> None:
        self.weights = weights
        self.rng = rng
        self.total_weight = float(weights.sum())
        center, sum_of_squares = compute_weighted_moments(rows, weights)
        self.whitening = Whitening.from_scatter(center, sum_of_squares / self.total_weight)
        self.rows = self.whitening.whiten(rows)
        self.columns = np.ascontiguousarray(self.rows.T)

    def find_line(self) -> Projection:
        """Return the best projection of rank 1."""
        # Initial directions point at rows, which makes them affine equivariant.
        return self._select_mixture_size(self._draw_rows(TUNING.initialization_count)[:, None])

    def find_plane(self, best_direction: Array, next_direction: Array) -> Projection:
        """Find the best projection of rank 2.

        Parameters
        ----------
        best_direction : ndarray of shape (n_features,)
            Direction of the best line: the first axis of every initialization.
        next_direction : ndarray of shape (n_features,)
            Direction of the next best line. The second axis is near it in every fourth
            initialization, and random in the others.

        Returns
        -------
        Projection
            The plane with the largest penalized gain.
        """
        second_axes = self._draw_rows(TUNING.initialization_count // 2)
        second_axes[::4] += 100 * next_direction
        second_axes -= np.outer(second_axes @ best_direction, best_direction)
        first_axes = np.broadcast_to(best_direction, second_axes.shape)
        return self._select_mixture_size(np.stack([first_axes, second_axes], axis=1))

    def project_rows(self, projection: Projection) -> Array:
        """Return the coordinates of the rows in `projection`, shape (n_samples, rank)."""
        return self.rows @ projection.directions.T

    def compute_penalized_gain(self, projection: Projection) -> float:
        """Return the index minus the BIC penalty, with a small-sample factor as in AICc."""
        component_count, rank = projection.means.shape
        dim = projection.directions.shape[1]
        n = self.total_weight
        # The mean and covariance of the projection are already counted in the whitening.
        parameter_count = rank * (dim - rank) + (component_count - 1) * (2 * rank + 1)
        bic_penalty = parameter_count * np.log(n) / 2
        return projection.gain - bic_penalty * n / max(n - dim - component_count, 1)

    def compute_marginal_gains(self, projection: Projection) -> Array:
        """Return the index of each direction of `projection` on its own, shape (rank,)."""
        directions, mixture_weights, means, sds, _ = projection
        lines = [
            Projection(directions[[axis]], mixture_weights, means[:, [axis]], sds[:, [axis]], 0)
            for axis in range(len(directions))
        ]
        return np.array([self._optimize_projection(line, 0).gain for line in lines])

    def _search_globally(self, directions: Array) -> Projection:
        """Optimize initial `directions` with rank + 1 components, on a subsample and then all rows.

        That is the smallest mixture whose means span the projection.
        """
        schedule = TUNING.global_schedule
        component_count = directions.shape[1] + 1
        subsample_size = max(TUNING.min_subsample_size, 10 * self.rows.shape[1])
        if len(self.rows) > 2 * subsample_size:
            indices = self.rng.choice(len(self.rows), subsample_size, replace=False)
            subsearch = ProjectionSearch(self.rows[indices], self.weights[indices], self.rng)
            pilot = subsearch._search_globally(directions)
            pilot_directions = pilot.directions @ subsearch.whitening.inverse_root.T
            directions = np.repeat(pilot_directions[None], TUNING.restart_count, axis=0)
            schedule = TUNING.local_schedule
        directions = directions / np.linalg.norm(directions, axis=2, keepdims=True)
        return self._run_successive_halving(directions, component_count, schedule)

    def _select_mixture_size(self, initial_directions: Array) -> Projection:
        """Search globally, then add components while the penalized gain improves."""
        rank = initial_directions.shape[1]
        best = self._search_globally(initial_directions)
        latest = best
        no_improvement_count = 0
        for component_count in TUNING.component_counts[rank:]:
            restarts = np.repeat(latest.directions[None], TUNING.restart_count, axis=0)
            latest = self._run_successive_halving(restarts, component_count, TUNING.local_schedule)
            if self.compute_penalized_gain(latest) > self.compute_penalized_gain(best):
                best = latest
                no_improvement_count = 0
            else:
                no_improvement_count += 1
                if no_improvement_count == TUNING.max_no_improvement:
                    break
        return best

    def _draw_rows(self, *shape: int) -> Array:
        """Return perturbed random rows, shape (*shape, n_features)."""
        # A multiple of a second row is added, since a single row may equal the center.
        indices = self.rng.integers(len(self.rows), size=(2, *shape))
        return self.rows[indices[0]] + self.rows[indices[1]] / np.pi + 1e-9

    def _initialize_projections(self, directions: Array, component_count: int) -> list[Projection]:
        """Return mixtures whose components are centered at random rows."""
        means = self._draw_rows(len(directions), component_count) @ directions.mT
        sds = np.full(means.shape, component_count ** (-1 / directions.shape[1]))
        # Every fourth initialization has a wide and a narrow component at 0, for heavy tails.
        means[3::4, :2] = 0
        sds[3::4, 0] = 2
        mixture_weights = np.full(means.shape[:2], 1 / component_count)
        gains = np.zeros(len(directions))
        return list(map(Projection, directions, mixture_weights, means, sds, gains, strict=True))

    def _run_successive_halving(
        self, directions: Array, component_count: int, schedule: HalvingSchedule
    ) -> Projection:
        """Run EM from each initialization, keep the best after each round, and return the best."""
        projections = self._initialize_projections(directions, component_count)
        for fraction, iteration_count in schedule:
            retained = projections[: max(int(fraction * len(directions)), 1)]
            projections = [self._optimize_projection(p, iteration_count) for p in retained]
            projections.sort(key=lambda projection: -projection.gain)
        return projections[0]

    def _optimize_projection(self, projection: Projection, iteration_count: int) -> Projection:
        """Return the result of `iteration_count` EM iterations, with its index."""
        directions, mixture_weights, means, sds = (array.copy() for array in projection[:4])
        log_likelihood = run_em(
            self.columns,
            self.weights,
            directions,
            (mixture_weights, means, sds),
            iteration_count,
            TUNING.variance_pseudo_count,
        )
        rank = len(directions)
        squared_volume = 1 - (directions[0] @ directions[1]) ** 2 if rank == 2 else 1.0
        log_jacobian = log(squared_volume) / 2 if squared_volume > 0 else -inf
        gain = log_likelihood + self.total_weight * (rank / 2 + log_jacobian)
        return Projection(directions, mixture_weights, means, sds, gain)
