from dataclasses import replace

import numpy as np
import pytest
from helpers import sample_family, sample_normal
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ortho_group
from sklearn.exceptions import ConvergenceWarning

from depthdensity import DepthDensity, DepthMixture
from depthdensity.distributions.mixture import EXAMPLE_MODES
from depthdensity.estimators.mixture.normal_mixture import NormalMixture
from depthdensity.estimators.mixture.tuning import TUNING


@pytest.mark.parametrize(("options", "max_error_ratio"), [({}, 1), ({"df": 4}, 0.6)])
@pytest.mark.slow
def test_error_is_below_normal_mixture_on_ten_dimensional_example(options, max_error_ratio):
    errors = []
    baseline_errors = []
    for seed in range(3):
        data, compute_error = sample_family("scott_wand", 10, 225, seed, **options)
        model = DepthMixture().fit(data)
        assert model.n_components_ == 3
        errors.append(compute_error(model))
        baseline_errors.append(compute_error(NormalMixture().fit(data)))
    assert np.mean(errors) < max_error_ratio * np.mean(baseline_errors)


@pytest.mark.parametrize("seed", range(8))
def test_finds_the_three_modes_under_any_rotation(seed):
    # This explains its lower error: when a normal mixture also finds the modes, the two tie.
    rotation = ortho_group.rvs(10, random_state=seed)
    model = DepthMixture().fit(sample_family("scott_wand", 10, 225, seed)[0] @ rotation)
    assert model.n_components_ == 3
    modes = np.pad(EXAMPLE_MODES, [(0, 0), (0, 8)]) @ rotation
    centers = model.centers_[model.predict(modes)] @ rotation.T
    assert_allclose(centers[:, :2], EXAMPLE_MODES, atol=0.5)


@pytest.mark.slow
def test_screening_initializations_preserves_accuracy(monkeypatch):
    data, compute_error = sample_family("scott_wand", 25, 1000, df=4)
    screened_error = compute_error(DepthMixture().fit(data))
    tuning = replace(TUNING, screening_threshold=np.inf)
    monkeypatch.setattr("depthdensity.estimators.mixture.mixture_search.TUNING", tuning)
    assert screened_error < 1.02 * compute_error(DepthMixture().fit(data))


@pytest.mark.slow
def test_refits_of_a_large_sample_omit_the_search_and_match_a_new_fit(monkeypatch):
    data = sample_family("scott_wand", 2, 1200)[0]
    held_out = np.arange(len(data)) % 2 == 0
    model = DepthMixture().fit(data)
    expected = DepthMixture().fit(data[~held_out]).score_samples(data[held_out])
    monkeypatch.setattr(
        "depthdensity.estimators.mixture.elliptical_mixture.search_t_mixtures", None
    )
    actual = model.refit_density(held_out).logpdf(data[held_out])
    assert (
        np.abs(actual - expected).mean()
        < 0.2 * np.abs(model.score_samples(data[held_out]) - expected).mean()
    )


def test_predicts_a_separate_component_at_each_mode():
    model = DepthMixture().fit(sample_family("scott_wand", 2, 300)[0])
    assert sorted(model.predict(EXAMPLE_MODES)) == [0, 1, 2]
    assert_allclose(model.centers_[model.predict(EXAMPLE_MODES)], EXAMPLE_MODES, atol=0.4)
    assert_allclose(model.predict_proba([[0, 0], [1e9, 0]]).sum(axis=1), 1)
    assert (model.depth_of(EXAMPLE_MODES) > 0.8).all()


@pytest.mark.parametrize("family", ["normal", "t", "uniform_ball", "shell"])
def test_one_component_equals_depth_density(family):
    data, _ = sample_family(family, 4, 300)
    assert_allclose(DepthMixture().fit(data).pdf(data), DepthDensity().fit(data).pdf(data))


def test_same_random_state_gives_same_fit():
    data, _ = sample_family("scott_wand", 3, 100)
    first, second = (DepthMixture(random_state=7).fit(data).pdf(data) for _ in range(2))
    assert_array_equal(first, second)


def contaminate_data(kind, data):
    data = data.copy()
    if kind == "a point mass":
        data[:30] = data[0]
    elif kind == "zeros in a column":
        data[::3, 0] = 0
    elif kind == "an outlier":
        data[0] = 1e8
    return {"duplicated": np.tile(data, (2, 1)), "rounded": data.round()}.get(kind, data)


@pytest.mark.parametrize(
    "kind", ["duplicated", "rounded", "a point mass", "zeros in a column", "an outlier"]
)
@pytest.mark.slow
def test_components_do_not_collapse_on_contaminated_data(kind):
    data, _ = sample_family("scott_wand", 3, 300)
    contaminated = contaminate_data(kind, data)
    clean_model = DepthMixture().fit(data)
    model = DepthMixture().fit(contaminated)
    assert model.score_samples(contaminated).max() < clean_model.score_samples(data).max() + 1.5
    assert model.n_components_ >= 3


@pytest.mark.slow
def test_finds_a_small_distant_cluster_among_many_rows():
    data = sample_normal(20_000, 2)
    data[:400] += 30
    assert_allclose(DepthMixture().fit(data).weights_, [0.98, 0.02], atol=1e-3)


def test_iteration_limit_warns(monkeypatch):
    tuning = replace(TUNING, tolerance=0.0)
    monkeypatch.setattr("depthdensity.estimators.mixture.t_mixture.TUNING", tuning)
    with pytest.warns(ConvergenceWarning, match="3 components did not converge .* 150 iterations"):
        DepthMixture(3).fit(sample_family("scott_wand", 2, 100)[0])


def test_too_many_components_raise_value_error():
    with pytest.raises(ValueError, match="do not support 9 components"):
        DepthMixture(9).fit(sample_normal(20, 2))
