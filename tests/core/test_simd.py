"""Compare the compiled SIMD operations with their NumPy definitions."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from depthdensity.core import simd
from depthdensity.core.simd import LANE_COUNT, load, store
from depthdensity.core.vector_math import approximate_exp, approximate_log


def apply_operations(values, out):
    x = load(values, (0, 1))
    y = load(values, (1, 0))
    store(out, (0, 0), -(2 - x) * y / (x + 3))
    store(out, (1, 0), simd.select_if_less(x, y, simd.maximum(x, 0.5), simd.minimum(-1, -y)))
    store(out, (2, 0), simd.sqrt(x) + simd.load_broadcast(values, (1, 2)))
    store(out, (3, 0), simd.broadcast(simd.sum_lanes(x)))
    store(out, (4, 0), simd.scale_by_power_of_two(x, simd.get_offset_exponent(y)))


@pytest.mark.slow
def test_compiled_operations_match_their_definitions():
    values = np.random.default_rng(0).lognormal(0, 2, (2, LANE_COUNT + 1))
    actual, expected = np.empty((2, 5, LANE_COUNT))
    apply_operations(values, expected)
    numba.njit(apply_operations)(values, actual)
    assert_allclose(actual, expected, rtol=1e-14)


@pytest.mark.slow
def test_approximations_hold_over_the_whole_range():
    for x in [*np.geomspace(1e-300, 1e300, 201), *np.linspace(0.5, 2, 200)]:
        assert approximate_log(x) == pytest.approx(np.log(x), rel=0, abs=1e-12)
    for x in np.linspace(-200, 0, 501):
        assert approximate_exp(x) == pytest.approx(np.exp(x), rel=1e-11, abs=0)
