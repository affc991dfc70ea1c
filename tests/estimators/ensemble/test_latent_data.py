"""The completion that replaces rows with very many censored values."""

import numpy as np
from numpy.testing import assert_array_equal

from depthdensity.estimators.ensemble.latent_data import LatentData
from depthdensity.estimators.ensemble.tuning import TUNING


def make_censored_data(dim):
    lower = np.floor(np.random.default_rng(0).normal(size=(3, dim)))
    bounds = np.tile([-np.inf, np.inf], (dim, 1))
    intervals = np.array([lower, lower + 1])
    return LatentData.from_intervals(intervals, np.ones(3), np.zeros((3, dim)), bounds, None)


def test_only_rows_above_the_limit_are_replaced_by_their_draws():
    narrow = make_censored_data(TUNING.max_integrated_values)
    assert narrow.limit_censoring() is narrow
    wide = make_censored_data(TUNING.max_integrated_values + 1)
    completed = wide.limit_censoring()
    assert completed.intervals is None
    assert_array_equal(completed.rows, wide.rows)
