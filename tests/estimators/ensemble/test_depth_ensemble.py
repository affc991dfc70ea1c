import numpy as np
import pandas as pd
import pytest
from helpers import sample_family, sample_normal
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import cumulative_trapezoid

from depthdensity import DepthDensity, DepthEnsemble, DepthMixture
from depthdensity.densities.student_mixture import StudentMixture
from depthdensity.densities.transformed import TransformedDensity
from depthdensity.estimators.ensemble.marginal_transforms import fit_marginal_transforms
from depthdensity.estimators.ensemble.stacking import (
    fit_stacking_weights,
    fit_tiered_stacking_weights,
)

GRID = np.sinh(np.linspace(-7, 7, 4001)) / 5


def draw_skewed_clusters(size, seed=0):
    data = sample_normal(size, 3, seed=seed) @ [[1, 0.5, 0.3], [0, 1, 0.4], [0, 0, 1]]
    data[::3, 1] += 6
    data[:, 0] = np.exp(data[:, 0] / 1.5)
    return pd.DataFrame(data, columns=["a", "b", "c"])


@pytest.fixture(scope="module")
def model():
    return DepthEnsemble().fit(draw_skewed_clusters(200))


@pytest.mark.slow
def test_outperforms_single_estimators_on_skewed_clusters(model):
    test_points = draw_skewed_clusters(1500, seed=1)
    for baseline in (DepthDensity(), DepthMixture()):
        baseline_score = baseline.fit(draw_skewed_clusters(200)).score(test_points)
        assert model.score(test_points) > baseline_score + 0.05 * len(test_points)


@pytest.mark.slow
def test_marginals_conditionals_probabilities_and_draws_agree(model):
    pair = model.marginal(["b", "a"])
    draws = model.sample(20_000, random_state=0)
    joint_pdf = pair.pdf_grid([[0.5], GRID])[0]
    evidence = model.marginal("b").pdf([0.5])[0]
    assert np.trapezoid(joint_pdf, GRID) == pytest.approx(evidence, rel=1e-3)
    assert_allclose(pair.conditional({"b": 0.5}).pdf(GRID), joint_pdf / evidence, rtol=1e-8)
    cdf = cumulative_trapezoid(model.marginal("a").pdf(GRID), GRID, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=1e-3)
    assert model.probability(upper={"a": GRID[2600]}) == pytest.approx(cdf[2600], abs=1e-3)
    in_box = (draws[:, 0] > 1) & (draws[:, 1] < 2) & (np.abs(draws[:, 2]) < 1)
    assert model.probability([1, None, -1], [None, 2, 1]) == pytest.approx(in_box.mean(), abs=0.01)


@pytest.mark.slow
def test_reports_base_estimators_and_depths(model):
    members = model.members_
    assert members.weight.sum() == pytest.approx(1)
    assert members.query("view != 'raw'").weight.sum() > 0.25
    assert members.held_out.max() == pytest.approx(model.loo_score_samples().mean(), abs=0.15)
    assert [line.split(":")[0] for line in model.describe()] == ["Weight by view", "Weight by kind"]
    depths = model.depth_of([[1, 2, 0], [1, 2, 3], [1, 2, 1e300]])
    assert depths[0] > 0.5 > depths[1] > depths[2] == pytest.approx(0)


@pytest.mark.parametrize("transform_index", [0, 1])
def test_marginal_transform_is_a_change_of_variables(transform_index):
    column = np.append(np.exp(sample_normal(300)), 4 + sample_normal(100, seed=1) / 20)
    transforms = fit_marginal_transforms(column, 0.0, True)
    assert transforms[0] is not transforms[1]
    transform = transforms[transform_index]
    student_t = StudentMixture(np.ones(1), np.zeros((1, 1)), np.ones((1, 1, 1)), np.array([9.0]))
    density = TransformedDensity([transform], student_t)
    fine_grid = np.sinh(np.linspace(-7, 7, 40_001)) / 5
    assert np.trapezoid(density.pdf(fine_grid), fine_grid) == pytest.approx(1, abs=1e-3)
    assert_allclose(transform.inverse(transform.forward(GRID)[0]), GRID, atol=1e-9)


@pytest.mark.parametrize(
    ("family", "dim", "baseline"),
    [("shell", 5, DepthDensity()), ("scott_wand", 10, DepthMixture())],
)
@pytest.mark.slow
def test_error_is_close_to_a_correctly_specified_estimator(family, dim, baseline):
    data, compute_error = sample_family(family, dim, 225)
    assert compute_error(DepthEnsemble().fit(data)) < 1.1 * compute_error(baseline.fit(data))


@pytest.mark.parametrize("structure", ["independent", "chain", "factors", "nearly dependent"])
@pytest.mark.slow
def test_more_columns_than_rows(structure):
    loadings = sample_normal(2, 40, seed=2)
    cholesky_factor = {
        "independent": np.eye(40),
        "chain": np.linalg.cholesky(0.9 ** np.abs(np.subtract.outer(*[np.arange(40)] * 2))).T,
        "factors": np.linalg.cholesky(np.eye(40) + loadings.T @ loadings).T,
        "nearly dependent": np.column_stack([np.eye(40)[:, :39], [1, 1, *[0] * 37, 1e-5]]),
    }[structure]
    test_points = sample_normal(500, 40, seed=1)
    log_volume = np.log(cholesky_factor.diagonal()).sum()
    true_log_density = -(test_points**2 + np.log(2 * np.pi)).sum(axis=1) / 2 - log_volume
    scores = (
        DepthEnsemble()
        .fit(sample_normal(35, 40) @ cholesky_factor)
        .score_samples(test_points @ cholesky_factor)
    )
    assert 0 < (true_log_density - scores).mean() < 4


@pytest.mark.slow
def test_many_times_more_columns_than_rows():
    test_points = sample_normal(200, 200, seed=1)
    true_log_density = -(test_points**2 + np.log(2 * np.pi)).sum(axis=1) / 2
    # Fitting a mean and a variance from 30 rows costs about 0.04 per column.
    scores = DepthEnsemble().fit(sample_normal(30, 200)).score_samples(test_points)
    assert (true_log_density - scores).mean() < 12


@pytest.mark.slow
def test_bounds_contain_all_mass_and_boundary_density_is_accurate():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"wait": rng.exponential(size=1000), "proportion": rng.random(1000)})
    model = DepthEnsemble({"wait": (0, None), 1: (0, 1)}).fit(frame)
    draws = model.sample(20_000, random_state=0)
    assert draws.min() >= 0
    assert draws[:, 1].max() <= 1
    assert_array_equal(model.pdf([[-1e-9, 0.5], [1, 1 + 1e-9]]), 0)
    assert model.probability([0, 0], [None, 1]) == pytest.approx(1)
    assert_allclose(model.marginal("wait").pdf([0, 0.01]), 1, rtol=0.2)
    proportions = np.linspace(0, 1, 4001)
    marginal_pdf = model.marginal("proportion").pdf(proportions)
    assert_allclose(marginal_pdf[[0, -1]], 1, rtol=0.2)
    assert np.trapezoid(marginal_pdf, proportions) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"0": (0, None)}, "column 0 holds -.* outside its bounds 0 to inf"),
        ({0: (1, 1)}, "a lower and a greater upper"),
        ({0: 0}, "a lower and a greater upper"),
        ([(0, 1)], "bounds must be like"),
        ({5: (0, 1)}, "no column 5"),
    ],
)
def test_invalid_bounds_raise_value_error(bounds, message):
    with pytest.raises(ValueError, match=message):
        DepthEnsemble(bounds).fit(sample_normal(30, 2))


@pytest.mark.parametrize("shape", [0.3, 1])
def test_draws_of_a_positive_column_are_never_negative_or_extreme(shape):
    data = np.random.default_rng(0).gamma(shape, size=(120, 2))
    draws = DepthEnsemble().fit(data).sample(20_000, random_state=0)
    assert draws.min() >= 0
    assert np.quantile(draws, 0.999) < 5 * data.max()


@pytest.mark.slow
def test_result_is_independent_of_thread_count(monkeypatch):
    data = draw_skewed_clusters(600)
    scores = []
    for thread_count in (1, 2):
        monkeypatch.setattr(
            "depthdensity.core.threads.get_thread_count", lambda count=thread_count: count
        )
        scores.append(DepthEnsemble().fit(data).score_samples(data))
    assert_array_equal(*scores)


def test_stacking_finds_the_weights_and_ignores_chance_gains():
    x = sample_normal(4000) + 3 * (np.arange(4000) % 4 == 0)
    log_densities = -((x - np.array([[0], [3]])) ** 2) / 2
    weights = fit_stacking_weights(np.exp(log_densities), np.ones(4000))
    assert_allclose(weights, [0.75, 0.25], atol=0.02)
    log_densities = -((sample_normal(400) - np.array([[0], [0.2], [-0.2]])) ** 2) / 2
    assert fit_tiered_stacking_weights(log_densities, np.ones(400), np.array([0, 1, 1]))[0] > 0.9
