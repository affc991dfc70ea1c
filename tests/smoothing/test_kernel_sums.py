import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from depthdensity.smoothing.kernel_sums import TILE_SIZE, KernelSums


@pytest.mark.parametrize("power", [0, 1, 3])
@pytest.mark.parametrize("dim", [1, 4, 5, 8])
def test_leave_group_out_equals_the_direct_sum_near_and_far_from_the_center(power, dim):
    rng = np.random.default_rng([power, dim])
    row_count = 2 * TILE_SIZE + 70
    # A dense cluster, a sparse one, and clusters at which an expanded square would cancel.
    data = rng.normal(size=(row_count, dim)) * rng.choice([0.2, 1], (row_count, 1))
    data += rng.choice([0, 0, 0, 0, 10, 1e4], (row_count, 1))
    weights = 1e100 * rng.lognormal(0, 5, row_count)
    groups = np.unique(data[:, 0].round(2), return_inverse=True)[1]
    indices = rng.choice(row_count, 61)
    squares = (data[indices, None] - data) ** 2
    with np.errstate(divide="ignore"):
        log_kernels = power * np.log(np.maximum(1 - squares, 0)) if power else -squares / 2
    is_kept = groups[indices, None] != groups
    expected = logsumexp(np.where(is_kept, log_kernels.sum(axis=2), -np.inf), 1, weights)
    sums = KernelSums(data, weights, np.ones(dim), power, groups)
    actual = sums.compute_leave_one_out(indices)
    assert_allclose(actual, expected, rtol=0, atol=1e-10)
    assert_array_equal(sums.compute_leave_one_out(indices[1:]), actual[1:])
