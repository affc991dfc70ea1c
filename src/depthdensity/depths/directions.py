"""Projections of a sample on random directions, computed in batches."""

from collections.abc import Iterator

import numpy as np

from depthdensity.core.geometry import sample_directions
from depthdensity.core.limits import check_operation_limit
from depthdensity.core.validation import Array, Seed, validate_positive_integer
from depthdensity.depths.coordinates import RobustStandardizer

VALUES_PER_BATCH = 2**17
MAX_DIRECTIONS = 10**6
DEFAULT_DIRECTIONS = 1000
# An estimator evaluates tens of thousands of points, so its defaults are smaller.
ESTIMATOR_DIRECTIONS = 512
ESTIMATOR_PLANAR_DIRECTIONS = 90


def check_direction_count(name: str, n_directions: object) -> None:
    """Raise ValueError unless the option `name` is an integer from 1 to MAX_DIRECTIONS."""
    if validate_positive_integer(name, n_directions) > MAX_DIRECTIONS:
        raise ValueError(f"{name} = {n_directions} is past the limit of {MAX_DIRECTIONS}")


def check_projection_size(n_rows: int, n_directions: int) -> None:
    """Raise ValueError if this many projections exceed the operation limit."""
    task = f"projecting {n_rows} rows on {n_directions} directions"
    check_operation_limit(n_rows * n_directions, task, "use fewer directions")


class RandomDirections:
    """Directions that are uniform on the sphere in standardized coordinates.

    In the plane they are equally spaced, with a random offset.

    Parameters
    ----------
    data
        The sample, shape (n_samples, dim).
    n_directions
        The number of directions, or None for the default.
    seed
        The seed for the directions.
    whitened
        Whether an estimator has already whitened the sample.
    """

    def __init__(self, data: Array, n_directions: int | None, seed: Seed, whitened: bool) -> None:
        dim = data.shape[1]
        rng = np.random.default_rng(seed)
        if n_directions is None:
            estimator_default = ESTIMATOR_PLANAR_DIRECTIONS if dim == 2 else ESTIMATOR_DIRECTIONS
            n_directions = estimator_default if whitened else DEFAULT_DIRECTIONS
        if dim == 1:
            self.unit_vectors = np.ones((1, 1))
        elif dim == 2:
            angles = np.pi * (np.arange(n_directions) + rng.random()) / n_directions
            self.unit_vectors = np.column_stack([np.cos(angles), np.sin(angles)])
        else:
            self.unit_vectors = sample_directions(n_directions, dim, rng)
        self.standardizer = RobustStandardizer(data, whitened=whitened)
        self.standardized_data, self.tolerances = self.standardizer.transform(data)

    def __len__(self) -> int:
        return len(self.unit_vectors)

    def check_size(self, n_points: int) -> None:
        """Raise ValueError if projecting the sample and `n_points` exceeds the operation limit."""
        check_projection_size(len(self.standardized_data) + n_points, len(self))

    def iterate_sorted_projections(self, block: slice) -> Iterator[tuple[Array, Array]]:
        """Project the sample on one batch of directions at a time.

        Parameters
        ----------
        block
            The range of directions.

        Yields
        ------
        unit_vectors : Array
            The directions, shape (batch_size, dim).
        projections : Array
            The sample's sorted projections on each, shape (batch_size, n_samples).
        """
        batch_size = max(1, VALUES_PER_BATCH // len(self.standardized_data))
        for start in range(block.start, block.stop, batch_size):
            unit_vectors = self.unit_vectors[start : min(start + batch_size, block.stop)]
            projections = unit_vectors @ self.standardized_data.T
            projections.sort(axis=1)
            yield unit_vectors, projections
