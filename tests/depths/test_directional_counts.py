import pickle

import numpy as np
import pytest
from helpers import sample_normal
from numpy.testing import assert_array_equal

from depthdensity.depths.directional_counts import DirectionalCounter


def count_directly(counter, points):
    directions = counter.directions
    standardized, tolerances = directions.standardizer.transform(points)
    offsets = (directions.standardized_data[:, None] - standardized) @ directions.unit_vectors.T
    limits = 4 * tolerances[:, None]
    return np.minimum((offsets < limits).sum(axis=0), (offsets >= -limits).sum(axis=0)).min(axis=1)


@pytest.mark.parametrize("dim", [1, 2, 5, 7])
@pytest.mark.parametrize("kind", ["normal", "lattice", "point mass", "extreme"])
def test_counts_equal_a_direct_count(dim, kind):
    data = sample_normal(40, dim)
    if kind == "lattice":
        data = data.round()
    elif kind == "point mass":
        data[:30] = 1
    elif kind == "extreme":
        data[:12] *= np.repeat([1e20, 1e36, 1e60], 4)[:, None]
    # The scaled rows differ from the rows by less than single precision resolves.
    points = np.vstack([data, data * (1 + 2e-8), data / 3, sample_normal(13, dim, seed=1)])
    counter = DirectionalCounter(data, 530, 0, whitened=True)
    assert_array_equal(counter.compute_counts(points), count_directly(counter, points))


def test_cached_projections_are_reused_and_not_pickled():
    data = sample_normal(200, 3)
    counter = DirectionalCounter(data, None, 0, whitened=True)
    unused_size = len(pickle.dumps(counter))
    counts = counter.compute_counts(data)
    assert len(pickle.dumps(counter)) == unused_size
    assert_array_equal(counter.compute_counts(data[::-1].copy()), counts[::-1])
    assert_array_equal(pickle.loads(pickle.dumps(counter)).compute_counts(data), counts)
