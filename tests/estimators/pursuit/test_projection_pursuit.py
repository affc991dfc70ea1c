import numpy as np
import pytest
from helpers import make_plane_grid, sample_normal
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import subspace_angles

from depthdensity import ProjectionPursuit
from depthdensity.densities.normal_scores import NormalScoreTransform
from depthdensity.distributions import make_distribution
from depthdensity.study.metrics import compute_l1_error


def test_normal_scores_give_the_mixture_and_invert():
    weights = np.array([0.3, 0.7])
    means = np.array([[-4.0, 1], [2, 0]])
    sds = np.array([[0.1, 2], [1, 0.5]])
    transform = NormalScoreTransform(np.log(weights), means, sds)
    points = sample_normal(200, 3) * [6, 20, 1]
    transformed, log_jacobians = transform.forward(points)
    log_terms = stats.norm.logpdf(points[:, None, :2], means, sds).sum(axis=2) + np.log(weights)
    actual = stats.norm.logpdf(transformed[:, :2]).sum(axis=1) + log_jacobians
    assert_allclose(actual, np.logaddexp(*log_terms.T))
    draws = 4 * sample_normal(200, 3, seed=1)
    assert_allclose(transform.forward(transform.inverse(draws))[0], draws, atol=1e-9)


def test_normal_scores_of_one_component_are_z_scores_far_into_the_tails():
    transform = NormalScoreTransform(np.zeros(1), np.ones((1, 1)), np.full((1, 1), 2.0))
    z = np.outer([-1, 1], np.geomspace(1e-3, 1e9, 200)).reshape(-1, 1)
    assert_allclose(transform.forward(1 + 2 * z)[0], z, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("seed", range(4))
def test_finds_the_plane_of_the_rotated_example(seed):
    true_density = make_distribution({"family": "scott_wand"}, 10)
    rng = np.random.default_rng(seed)
    rotation = stats.ortho_group.rvs(10, random_state=rng)
    test_points = true_density.sample(2000, rng)
    model = ProjectionPursuit().fit(true_density.sample(225, rng) @ rotation)
    assert np.cos(subspace_angles(model.directions_[:2].T, rotation[:2].T)).min() > 0.9
    assert (
        compute_l1_error(
            model.score_samples(test_points @ rotation), true_density.logpdf(test_points)
        )
        < 1.31 / 2
    )


@pytest.mark.parametrize(("size", "dim"), [(60, 1), (225, 10), (100, 30), (1500, 3)])
def test_finds_no_direction_in_normal_data(size, dim):
    assert ProjectionPursuit().fit(sample_normal(size, dim)).directions_.shape == (0, dim)


@pytest.mark.slow
def test_multi_step_density_integrates_to_one_and_matches_its_samples():
    data = sample_normal(400, 2)
    data[:, 1] = 0.3 * data[:, 1] + 0.6 * data[:, 0] ** 2
    model = ProjectionPursuit().fit(np.column_stack([data[:, 0] + (data[:, 0] > 0), data[:, 1]]))
    grid, area = make_plane_grid(10, 500)
    masses = model.pdf(grid) * area
    draws = model.sample(20_000, 0)
    assert len(model.directions_) >= 2
    assert masses.sum() == pytest.approx(1, abs=0.003)
    inside = [(np.abs(x - [1, 0.5]) < 0.8).all(axis=1) for x in (grid, draws)]
    assert inside[1].mean() == pytest.approx(masses[inside[0]].sum(), abs=0.012)


@pytest.mark.slow
def test_directions_are_ordered_by_gain_and_in_data_coordinates():
    data = sample_normal(1500, 4)
    data[:, 1] += 3.5 * (np.arange(1500) % 2)
    data[:, 3] += 20 * (np.arange(1500) % 3 == 0)
    scales = np.array([1e3, 1, 1e-3, 10])
    model = ProjectionPursuit().fit(data * scales)
    loadings = np.abs(model.directions_[:2] * scales * data.std(axis=0))
    assert loadings.argmax(axis=1).tolist() == [3, 1]
    assert model.gains_[0] > model.gains_[1] > 0
    assert len(ProjectionPursuit(max_directions=1).fit(data).directions_) == 1


@pytest.mark.slow
@pytest.mark.parametrize("distance", [1e4, 1e15])
def test_finds_the_structure_despite_an_outlier(distance):
    data = sample_normal(200, 3)
    data[:100, 0] += 7
    model = ProjectionPursuit().fit(np.vstack([data, [distance] * 3]))
    assert model.directions_[0, 0] > 0.95
    assert model.score(data) > ProjectionPursuit().fit(data).score(data) - 0.4 * len(data)
    assert model.score_samples([[1e300, -1e200, 0]])[0] == -np.inf


@pytest.mark.parametrize("distance", [1e3, 1e9])
def test_fits_the_majority_despite_an_outlying_cluster(distance):
    data = sample_normal(150, 3)
    test_points = sample_normal(500, 3, seed=1)
    model = ProjectionPursuit().fit(np.vstack([data, sample_normal(30, 3, seed=2) + distance]))
    assert (
        model.score_samples(test_points).mean()
        > stats.norm.logpdf(test_points).sum(axis=1).mean() - 0.4
    )
