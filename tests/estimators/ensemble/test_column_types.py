"""DepthEnsemble on point masses, counts, categories, bounds and derived columns."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.signal import find_peaks

from depthdensity import DepthEnsemble

pytestmark = pytest.mark.slow


def draw_survey(size, seed=0):
    rng = np.random.default_rng(seed)
    is_female = rng.random(size) < 0.4
    region = rng.choice(["north", "south", "west"], size, p=[0.5, 0.2, 0.3])
    height = rng.normal(178 - 13 * is_female + 8 * (region == "south"), 6)
    return pd.DataFrame(
        {
            "sex": np.where(is_female, "female", "male"),
            "region": pd.Categorical(region),
            "smokes": rng.random(size) < 0.3,
            "height": height,
            "visits": rng.poisson(np.where(is_female, 1.2, 0.4)),
            "cost": np.where(rng.random(size) < 0.6, 0, rng.lognormal(size=size)),
        }
    )


@pytest.fixture(scope="module")
def survey():
    return draw_survey(200)


@pytest.fixture(scope="module")
def model(survey):
    return DepthEnsemble().fit(survey)


def test_draws_have_the_columns_own_types_and_values(model, survey):
    draws = model.sample(20_000, random_state=0, as_frame=True)
    types = ["categorical"] * 3 + ["continuous", "integer", "continuous"]
    assert model.column_types_ == dict(zip(survey, types, strict=True))
    assert draws.dtypes.equals(survey.dtypes)
    assert draws[["visits", "cost"]].min().tolist() == [0, 0]
    assert np.isfinite(model.score_samples(model.sample(50, random_state=0))).all()
    for column in ["sex", "region", "smokes", "visits", "cost"]:
        frequencies = survey[column].value_counts(normalize=True)
        for value, frequency in frequencies[frequencies >= 0.05].items():
            limits = {column: value}
            assert model.probability(limits, limits) == pytest.approx(frequency, abs=0.002)
            assert (draws[column] == value).mean() == pytest.approx(frequency, abs=0.015)


def test_discrete_probabilities_sum_to_one_and_match_boxes(model):
    pair = model.marginal(["region", "visits"])
    table = pair.pdf_grid([["north", "south", "west"], np.arange(40)])
    assert table.sum() == pytest.approx(1, abs=1e-4)
    limits = {"region": "south", "visits": 1}
    assert table[1, 1] == pytest.approx(model.probability(limits, limits), rel=0.03)
    # Every pair of levels, whichever are adjacent in the latent order.
    first_two = model.probability({"region": "north"}, {"region": "south"})
    last_two = model.probability({"region": "south"}, {"region": "west"})
    assert_allclose([first_two, last_two], [table[:2].sum(), table[1:].sum()], atol=0.005)


def test_conditional_on_a_category_is_the_joint_over_the_marginal(model, survey):
    pair = model.marginal(["sex", "height"])
    heights = np.linspace(150, 185, 8)
    expected = pair.pdf_grid([["female"], heights])[0] / model.marginal("sex").pdf(["female"])
    assert_allclose(pair.conditional({"sex": "female"}).pdf(heights), expected, rtol=0.06)
    draws = model.conditional({"sex": "female", "cost": 0}).sample(4000, 0, as_frame=True)
    assert draws.height.mean() == pytest.approx(
        survey.height[survey.sex == "female"].mean(), abs=2.5
    )
    with pytest.raises(ValueError, match="did you mean 'female'"):
        model.conditional({"sex": "Female"})


def test_unseen_values_have_a_finite_low_score(model, survey):
    rows = survey.iloc[[0] * 4].astype({"region": str}).reset_index(drop=True)
    rows.loc[1, "region"] = "east"
    rows.loc[2, "visits"] = 30
    rows.loc[3, "cost"] = -1
    scores = model.score_samples(rows)
    assert np.isfinite(scores).all()
    assert (scores[1:] < scores[0] - 4).all()


def test_units_and_the_order_of_columns_change_no_ranking(model, survey):
    changed = survey.assign(cost=1000 * survey.cost).iloc[:, ::-1]
    other = DepthEnsemble().fit(changed)
    assert_allclose(
        other.score_samples(changed) + np.log(1000), model.score_samples(survey), atol=1e-6
    )
    assert_array_equal(
        other._table_fit.label_records(other.rows_), model._table_fit.label_records(model.rows_)
    )
    assert_array_equal(pickle.loads(pickle.dumps(other)).pdf(changed), other.pdf(changed))


def test_a_point_mass_beside_a_density():
    values = np.append(np.zeros(80), np.random.default_rng(0).normal(size=20))
    model = DepthEnsemble().fit(values[:, None])
    assert model.probability(0, 0) == pytest.approx(0.8, abs=0.002)
    assert model.probability(-0.1, 0.1) == pytest.approx(0.816, abs=0.01)
    grid = np.linspace(-30, 30, 60_000)
    assert np.trapezoid(model.marginal(0).pdf(grid), grid) == pytest.approx(0.2, abs=0.003)


def test_counts_bounded_by_zero_have_their_probabilities():
    counts = np.random.default_rng(0).poisson(0.5, (400, 3))
    model = DepthEnsemble(dict.fromkeys(range(3), (0, None))).fit(counts)
    assert_allclose(model.pdf([[0, 0, 0], [-1, 0, 0]]), [np.exp(-1.5), 0], atol=0.04)


def test_heaps_keep_their_frequencies_and_leave_one_mode():
    rng = np.random.default_rng(0)
    weights = rng.normal(130, 20, 400)
    steps = rng.choice([1, 5, 10], 400, p=[0.4, 0.2, 0.4])
    weights = (weights / steps).round() * steps
    model = DepthEnsemble().fit(weights[:, None])
    assert model.probability(130, 130) == pytest.approx((weights == 130).mean(), abs=0.002)
    density = model.marginal(0).pdf(np.linspace(85, 175, 500))
    assert len(find_peaks(density, prominence=0.01 * density.max())[0]) == 1


def test_declared_types_override_the_inferred_ones():
    grades = np.random.default_rng(0).choice([3, 6, 7], (60, 1))
    categorical = DepthEnsemble(column_types={0: "categorical"}).fit(grades)
    assert categorical.probability(upper=6.5) == pytest.approx((grades < 7).mean(), abs=0.002)
    assert set(categorical.sample(500, 0)[:, 0]) == {3, 6, 7}
    assert (DepthEnsemble(column_types={0: "continuous"}).fit(grades).sample(50, 0) % 1).all()


@pytest.mark.parametrize(
    ("column", "column_types", "message"),
    [
        (np.arange(40) / 7, {"x": "integer"}, "column 'x' is declared integer"),
        (np.arange(40), {"x": "count"}, "unknown column type 'count'"),
        (np.arange(40), {"y": "integer"}, "unknown column 'y'"),
        ([*map(str, range(39)), "n/a"], None, "column 'x' must hold numbers.*n/a"),
        (pd.date_range("2024", periods=40), None, "column 'x' holds datetime"),
        ([np.nan] * 40, None, "column 'x' has only missing values"),
        (["a", None] * 20, None, "constant column 'x'"),
        ([*range(39), np.inf], None, "row 39, column 'x' is infinity"),
    ],
)
def test_an_unusable_column_is_named(column, column_types, message):
    with pytest.raises(ValueError, match=message):
        DepthEnsemble(column_types=column_types).fit(pd.DataFrame({"x": column}))


@pytest.mark.parametrize(("shape", "dim"), [(1, 2), (1, 4), (3, 2)])
def test_true_bounds_give_the_right_density_at_corners(shape, dim):
    truth = stats.beta(1, shape)
    data = truth.rvs((400, dim), random_state=0)
    model = DepthEnsemble(dict.fromkeys(range(dim), (0, 1))).fit(data)
    corners = list(itertools.product([0, 1 if shape == 1 else 0.3], repeat=dim))
    assert np.abs(model.score_samples(corners) - truth.logpdf(corners).sum(axis=1)).max() < np.log(
        2
    )
    points = truth.rvs((2000, dim), random_state=1)
    assert (truth.logpdf(points).sum(axis=1) - model.score_samples(points)).mean() < 0.03


def test_the_density_vanishes_at_a_bound_if_the_data_do():
    samples = np.random.default_rng(0).gamma(3, size=(5, 300, 1))
    densities = [DepthEnsemble({0: (0, None)}).fit(data).pdf([[0.05]]) for data in samples]
    assert 0.4 < np.median(densities) / stats.gamma(3).pdf(0.05) < 2.5


@pytest.mark.parametrize("unit", [1e-9, 1e6])
def test_a_derived_column_is_named_restored_and_checked(unit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(unit * rng.normal(size=(100, 3)), columns=["x", "w", "y"])
    frame["total"] = frame.x + frame.y
    frame.loc[0, "total"] += 0.3 * unit
    model = DepthEnsemble().fit(frame)
    assert model.derived_columns_ == {"total": ["x", "y"]}
    assert model.score_samples(frame).argmin() == 0
    draws = model.conditional({"x": unit}).sample(50, 0, as_frame=True)
    assert_allclose(draws.total, unit + draws.y, atol=1e-6 * unit)
    assert model.probability(upper={"total": 0}) == pytest.approx(
        (frame.total < 0).mean(), abs=0.08
    )
    assert_allclose(model.impute(frame[1:5].assign(y=np.nan)).y, frame.y[1:5], rtol=1e-6)


def test_sample_weights_act_by_their_ratios():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"is_case": np.arange(200) % 2 == 0, "x": rng.normal(size=200)})
    frame["x"] += 3 * frame.is_case
    weights = np.where(frame.is_case, 1, 9)
    model = DepthEnsemble().fit(frame, sample_weight=weights)
    assert model.probability({"is_case": True}) == pytest.approx(0.1, abs=0.002)
    assert model.probability({"x": 1.5}) == pytest.approx(
        np.average(frame.x > 1.5, weights=weights), abs=0.03
    )
    padded = pd.concat([frame, frame[:20].assign(x=50.0)])
    other = DepthEnsemble().fit(padded, sample_weight=np.append(weights / 7, np.zeros(20)))
    assert_allclose(other.pdf(frame), model.pdf(frame), rtol=1e-6)
