"""The contract of every registered estimator, with every registered depth."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import FIVE_POINTS, make_plane_grid, sample_normal
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from depthdensity import DepthDensity, DepthKDE, DepthMixture, ProductKDE
from depthdensity.core.registry import load_object
from depthdensity.depths import DEPTHS
from depthdensity.estimators import METHODS

DEFAULTS = [load_object("method", name, METHODS)() for name in METHODS]
WITH_DEPTHS = [
    clone(model).set_params(depth=depth)
    for model in DEFAULTS
    if hasattr(model, "depth")
    for depth in DEPTHS
    if depth != model.depth
]
MODELS = [*DEFAULTS, *WITH_DEPTHS, ProductKDE("biweight", "lscv", sphere=True), DepthMixture(2)]
DENSITIES = [model for model in MODELS if model.has_unit_mass]
NO_SCATTER = ("KNNDensity", "NormalMixture", "DepthEnsemble")
NEED_SCATTER = [
    model
    for model in MODELS
    if type(model).__name__ not in NO_SCATTER and getattr(model, "sphere", True)
]
DATA = sample_normal(70, 2) @ [[1, 0.5], [0, 0.8]]


def parametrize_models(models):
    return pytest.mark.parametrize("model", models, ids=repr)


def limit_components(model):
    return clone(model).set_params(max_components=2) if hasattr(model, "max_components") else model


@pytest.mark.slow
@parametrize_with_checks([limit_components(model) for model in DEFAULTS])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@parametrize_models(DENSITIES)
def test_integrates_to_one_and_samples_from_itself(model):
    model = clone(model).fit(DATA)
    grid, area = make_plane_grid(9, 300)
    masses = model.pdf(grid) * area
    assert masses.sum() == pytest.approx(1, abs=0.01)
    draws = model.sample(20_000, random_state=0)
    for region in (lambda x: x[:, 0] > 0.6, lambda x: np.abs(x).max(axis=1) < 0.9):
        assert region(draws).mean() == pytest.approx(masses[region(grid)].sum(), abs=0.015)
    assert_array_equal(model.sample(5, random_state=1), model.sample(5, random_state=1))


@pytest.mark.slow
@parametrize_models(DENSITIES)
def test_is_location_and_scale_equivariant(model):
    points = sample_normal(30, 2, seed=1) / 2
    units = np.array([1e-4, 1e5])
    expected = clone(model).fit(DATA).score_samples(points)
    scaled = clone(model).fit(DATA * units).score_samples(points * units)
    assert_allclose(scaled + np.log(units).sum(), expected, atol=1e-8)
    assert_allclose(clone(model).fit(DATA + 1e6).score_samples(points + 1e6), expected, atol=1e-5)


@parametrize_models(
    [ProductKDE(), ProductKDE(bandwidth="lscv"), DepthKDE(), DepthDensity(), DepthMixture()]
)
def test_five_points_scale_exactly(model):
    small = clone(model).fit(FIVE_POINTS).pdf(FIVE_POINTS + 0.1)
    large = clone(model).fit(1000 * FIVE_POINTS).pdf(1000 * (FIVE_POINTS + 0.1))
    assert_allclose(large * 1000**2, small, rtol=1e-9)


@parametrize_models(MODELS)
def test_pickles_and_copies_its_data(model):
    data = DATA.copy()
    model = clone(model).fit(data)
    assert_array_equal(data, DATA)
    expected = model.score_samples(DATA + 0.1)
    data[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).score_samples(DATA + 0.1), expected)


@pytest.mark.slow
@parametrize_models(MODELS)
def test_duplicated_outlier_has_the_lowest_held_out_score(model):
    data = np.vstack([DATA, [[6, -6]] * 2])
    scores = clone(model).fit(data).loo_score_samples()
    assert scores[-1] == scores[-2] == scores.min()
    assert np.isfinite(np.median(scores))


@parametrize_models(DEFAULTS)
class TestInput:
    def test_errors_locate_invalid_values(self, model):
        frame = pd.DataFrame(DATA, columns=["x", "y"])
        with pytest.raises(ValueError, match="constant column 'z'"):
            clone(model).fit(frame.assign(z=0.1))
        for value, description in [(np.nan, "NaN"), (np.inf, "infinity")]:
            frame.loc[3, "y"] = value
            if np.isnan(value) and get_tags(model).input_tags.allow_nan:
                assert np.isfinite(clone(model).fit(frame).score_samples(frame)).all()
                continue
            with pytest.raises(ValueError, match=f"row 3, column 'y' is {description}"):
                clone(model).fit(frame)

    def test_masked_values_and_extreme_scales_raise(self, model):
        masked = np.ma.masked_greater(DATA, 1.5)
        cases = [(DATA * 1e-170, "underflow"), (DATA * 1e170, "overflow")]
        if get_tags(model).input_tags.allow_nan:
            assert_array_equal(np.isnan(clone(model).fit(masked).rows_), masked.mask)
        else:
            cases.append((masked, "missing"))
        for data, cause in cases:
            with pytest.raises(ValueError, match=cause):
                clone(model).fit(data)

    def test_queries_must_match_the_training_columns(self, model):
        frame = pd.DataFrame(DATA, columns=["x", "y"])
        model = clone(model).fit(frame)
        assert_array_equal(model.pdf(frame), model.pdf(DATA))
        assert_array_equal(model.pdf(frame[["y", "x"]].assign(note="a")), model.pdf(DATA))
        for query in (DATA.T, DATA[0], frame[["y"]], frame.set_axis(["a", "b"], axis=1)):
            with pytest.raises(ValueError, match=r"feature|2D array"):
                model.pdf(query)

    def test_a_failed_fit_leaves_no_model(self, model):
        model = clone(model).fit(DATA)
        with pytest.raises(ValueError, match="constant"):
            model.fit(DATA * [1, 0])
        with pytest.raises(NotFittedError):
            model.pdf(DATA)


@parametrize_models(NEED_SCATTER)
def test_singular_scatter_raises(model):
    frame = pd.DataFrame(sample_normal(60, 3), columns=["x", "w", "y"])
    for scale, shift in [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e6)]:
        transformed = frame * scale + shift
        with pytest.raises(ValueError, match="columns 'x', 'y', 'sum' are linearly dependent"):
            clone(model).fit(transformed.assign(sum=transformed.x + transformed.y))
    with pytest.raises(ValueError, match="n = 4, d = 4"):
        clone(model).fit(sample_normal(4, 4))


@parametrize_models([model for model in DEFAULTS if hasattr(model, "bandwidth")])
@pytest.mark.parametrize("bandwidth", [0, -1, np.nan, np.inf, True, "ase"])
def test_invalid_bandwidths_raise(model, bandwidth):
    with pytest.raises(ValueError, match="bandwidth"):
        clone(model).set_params(bandwidth=bandwidth).fit(DATA)


@parametrize_models([model for model in MODELS if hasattr(model, "smoothing_path")])
def test_the_smoothing_path_equals_refitting(model):
    name, values = ("k", [3, 9]) if hasattr(model, "k") else ("bandwidth", [0.2, 1.3])
    points = sample_normal(20, 2, seed=1)
    path = clone(model).fit(DATA).smoothing_path(points)(np.array(values))
    for value, log_density in zip(values, path, strict=True):
        refitted = clone(model).set_params(**{name: value}).fit(DATA)
        assert_allclose(log_density, refitted.score_samples(points), rtol=1e-8, atol=1e-8)


@pytest.mark.slow
@parametrize_models(DEFAULTS)
@pytest.mark.filterwarnings("error")
def test_extreme_points_have_low_density_and_no_nan(model):
    model = clone(model).fit(DATA)
    points = np.outer([1e80, 1e139, 1e160, 1.7e308], [1, 1])
    assert (model.score_samples(points) < -300).all()
    assert (model.hdr_probability(points) == 1).all()
    if hasattr(model, "depth_of"):
        assert_allclose(model.depth_of(points), 0, atol=1e-3)


def test_grid_search_uses_sample_weight_in_scores():
    data = np.vstack([sample_normal(100, 1) / 4, 30 * sample_normal(100, 1)])
    weights = np.repeat([1, 0], 100)
    search = GridSearchCV(
        ProductKDE(), {"bandwidth": [0.1, 10]}, cv=KFold(shuffle=True, random_state=0)
    )
    assert search.fit(data, sample_weight=weights).best_params_ == {"bandwidth": 0.1}


def test_pipeline_and_grid_search():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), ProductKDE()), {"productkde__bandwidth": [0.02, 0.5, 9]}
    )
    assert search.fit(DATA).best_params_ == {"productkde__bandwidth": 0.5}
