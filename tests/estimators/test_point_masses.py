"""The numeric estimators on data with point masses, text and categories."""

import numpy as np
import pandas as pd
import pytest
from helpers import sample_normal
from numpy.testing import assert_allclose, assert_array_equal

from depthdensity import DepthDensity, KNNDensity, ProductKDE, depth
from depthdensity.estimators.radial.parametric import FittedNormal


def make_zero_inflated_column(mean):
    return np.append(np.zeros(80), mean + sample_normal(20))[:, None]


def make_mixed_rows(count, seed=0):
    """A zero-inflated column, a normal one, counts and an indicator."""
    rng = np.random.default_rng(seed)
    inflated = (rng.random(count) < 0.5) * rng.normal(10, 1, count)
    others = [rng.normal(size=count), rng.poisson(1, count), rng.random(count) < 0.1]
    return np.column_stack([inflated, *others])


@pytest.mark.parametrize("model", [FittedNormal(), DepthDensity(), ProductKDE()], ids=repr)
def test_a_point_mass_has_its_frequency(model):
    rows = make_zero_inflated_column(0)
    model.fit(rows)
    assert model.probability(0, 0) == pytest.approx(0.8, abs=0.01)
    assert model.probability(-0.1, 0.1) == pytest.approx(0.81, abs=0.02)
    assert (model.sample(4000, 0) == 0).mean() == pytest.approx(0.8, abs=0.03)
    assert_array_equal(model.density_.pdf(rows), model.estimate_.pdf(rows))


def test_marginals_and_conditionals_keep_point_masses_and_gaps():
    rows = make_mixed_rows(300)
    model = FittedNormal().fit(rows)
    for column, value in [(0, 0), (2, 0), (2, 1), (2, 2), (3, 1)]:
        probability = model.marginal([column]).probability(value, value)
        assert probability == pytest.approx((rows[:, column] == value).mean(), abs=0.01)
    assert model.probability({0: 0.01}, {0: 6}) < 0.01
    assert model.probability({1: 0}, {1: 0}) == 0
    assert model.conditional({1: 0}).probability({0: 0}, {0: 0}) == pytest.approx(0.5, abs=0.1)
    assert set(model.sample(5000, 0)[:, 3]) == {0, 1}


@pytest.mark.slow
@pytest.mark.parametrize("model", [DepthDensity(), ProductKDE(), KNNDensity()], ids=repr)
def test_regions_contain_a_point_mass_and_no_value_beside_it(model):
    model.fit(make_zero_inflated_column(10))
    assert model.hdr_probability([[0]])[0] < 0.05
    assert model.loo_hdr_probability()[:80].max() < 0.05
    assert (model.hdr_probability([[-0.05], [0.05], [2]]) > 0.95).all()
    assert 0.75 < model.hdr_probability([[10]])[0] < 0.95
    assert (model.pdf([[0]]) >= model.hdr_levels([0.25, 0.5, 0.95])).all()


def test_regions_with_point_masses_cover_new_rows():
    model = FittedNormal().fit(make_mixed_rows(2000))
    probabilities = model.hdr_probability(make_mixed_rows(4000, seed=1))
    assert_allclose([(probabilities < p).mean() for p in (0.5, 0.95)], [0.5, 0.95], atol=0.03)


def test_point_masses_are_weighted_and_independent_of_row_order():
    rows = make_zero_inflated_column(0)
    weights = np.where(rows[:, 0] == 0, 1, 4)
    forward, backward = (
        ProductKDE(bandwidth="scott").fit(rows[::step], sample_weight=weights[::step])
        for step in (1, -1)
    )
    assert forward.probability(0, 0) == pytest.approx(0.5, abs=0.01)
    assert forward.probability(0, 1) == pytest.approx(backward.probability(0, 1), abs=1e-9)


def test_untied_data_and_a_fixed_bandwidth_keep_the_smooth_estimate():
    for model in (
        FittedNormal().fit(sample_normal(100, 2)),
        ProductKDE(bandwidth=1).fit(make_zero_inflated_column(0)),
    ):
        assert model.density_ is model.estimate_


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_a_text_or_category_column_is_named(dtype):
    frame = pd.DataFrame({"x": sample_normal(20), "sex": pd.Series(["f", "m"] * 10, dtype=dtype)})
    with pytest.raises(ValueError, match=r"column 'sex' holds .* use DepthEnsemble"):
        DepthDensity().fit(frame)
    with pytest.raises(ValueError, match=r"column 1 holds text .* use DepthEnsemble"):
        ProductKDE().fit(frame.to_numpy())


@pytest.mark.slow
def test_an_arrow_table_equals_its_data_frame():
    pyarrow = pytest.importorskip("pyarrow")
    frame = pd.DataFrame(sample_normal(30, 2), columns=["a", "b"])
    table = pyarrow.table(frame)
    queries = pyarrow.table(frame.assign(note="text")[["note", "b", "a"]])
    assert_array_equal(FittedNormal().fit(table).pdf(queries), FittedNormal().fit(frame).pdf(frame))
    assert_array_equal(depth(queries, table, "tukey"), depth(frame, frame, "tukey"))
    marginal = FittedNormal().fit(table).marginal("b")
    assert_array_equal(marginal.pdf(queries), marginal.pdf(frame.b))
