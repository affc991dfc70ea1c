from dataclasses import replace

import numpy as np
import pytest
from helpers import sample_family, sample_normal
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from depthdensity import DepthDensity, ProductKDE
from depthdensity.depths import DEPTHS
from depthdensity.distributions import make_distribution
from depthdensity.distributions.elliptical import make_student_t
from depthdensity.estimators.radial import depth_density_fit, multivariate_t, volume_radius
from depthdensity.estimators.radial.parametric import FittedNormal, FittedT


@pytest.mark.slow
@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize(("dim", "df"), [(1, 3), (3, 1), (10, 30)])
def test_is_positive_and_integrates_to_one(depth, dim, df):
    data, _ = sample_family("t", dim, 150, df=df)
    model = DepthDensity(depth).fit(data)
    elliptical = DepthDensity().fit(data)
    heavy_tailed = make_student_t(dim, 0.7)
    draw_count = 30_000
    points = np.vstack(
        [
            elliptical.sample(2 * draw_count, 0),
            heavy_tailed.sample(draw_count, np.random.default_rng(0)),
        ]
    )
    proposal_density = (2 * elliptical.pdf(points) + np.exp(heavy_tailed.logpdf(points))) / 3
    ratios = model.pdf(points) / proposal_density
    assert ratios.mean() == pytest.approx(1, abs=0.01 + 2 * stats.sem(ratios))
    assert (model.pdf(np.outer([0, 10, 1e6], np.ones(dim))) > 0).all()


@pytest.mark.parametrize("family", ["normal", "t", "power_exponential", "shell", "uniform_ball"])
def test_error_is_under_half_that_of_the_whitened_kde(family):
    depth_errors = []
    kde_errors = []
    for seed in range(4):
        data, compute_error = sample_family(family, 6, 300, seed, correlation=0.9)
        depth_errors.append(compute_error(DepthDensity().fit(data)))
        bandwidths = np.geomspace(0.3, 1, 8)
        kde_errors.append(
            min(compute_error(ProductKDE(bandwidth=h, sphere=True).fit(data)) for h in bandwidths)
        )
    assert np.mean(depth_errors) < np.mean(kde_errors) / 2


def test_fits_a_radial_density_outside_the_parametric_start():
    rings = [{"family": "shell", "concentration": 30, "scale": scale} for scale in (1, 2)]
    data, compute_error = sample_family("mixture", 2, 4000, components=rings)
    assert compute_error(DepthDensity().fit(data)) < 0.2


@pytest.mark.slow
def test_works_in_a_hundred_dimensions():
    data, compute_error = sample_family("normal", 100, 20_000, correlation=0.5)
    assert compute_error(DepthDensity().fit(data)) < 1.05 * compute_error(FittedNormal().fit(data))
    small_sample_model = DepthDensity().fit(data[:150])
    assert np.isfinite(small_sample_model.score_samples(data[150:300])).all()


@pytest.mark.parametrize("family", ["normal", "t", "uniform_ball"])
@pytest.mark.parametrize("dim", [2, 10])
def test_is_robust_to_an_outlier_and_to_duplicates(family, dim):
    data, compute_error = sample_family(family, dim, 225, correlation=0.9)
    clean_error = compute_error(DepthDensity().fit(data))
    for distance in (30, 1e9):
        assert (
            compute_error(DepthDensity().fit(np.vstack([data, np.full(dim, distance)])))
            < 1.2 * clean_error
        )
    assert compute_error(DepthDensity().fit(np.tile(data, (2, 1)))) == pytest.approx(clean_error)


@pytest.mark.parametrize("dim", [2, 5])
def test_outperforms_the_kde_with_a_point_mass(dim):
    data, _ = sample_family("t", dim, 4000, df=3)
    data[::100] = 0.3
    scores = [model.fit(data[:2000]).score(data[2000:]) for model in (DepthDensity(), ProductKDE())]
    assert scores[0] > scores[1]


@pytest.mark.slow
@pytest.mark.parametrize("dim", [2, 5, 10])
@pytest.mark.parametrize("distance", [12, 100])
@pytest.mark.parametrize("scale", [0.2, 1])
def test_ranks_an_outlying_cluster_lowest(dim, distance, scale):
    data = sample_normal(500, dim)
    data[:100] = scale * data[:100] + distance / np.sqrt(dim)
    model = DepthDensity().fit(data)
    for scores in (model.score_samples(data), model.loo_score_samples()):
        assert scores[:100].max() < scores[100:].min()


@pytest.mark.parametrize("dim", [1, 2])
def test_rounded_data_give_no_spikes(dim):
    data, compute_error = sample_family("normal", dim, 5000)
    assert compute_error(DepthDensity().fit((2 * data).round() / 2)) < 0.08


@pytest.mark.slow
def test_error_is_small_in_a_large_sample():
    data, compute_error = sample_family("t", 3, 100_000)
    assert compute_error(DepthDensity().fit(data)) < 0.02


def test_accepts_a_user_defined_depth():
    def compute_euclidean_depth(points, data):
        return 1 / (1 + np.linalg.norm(points - data.mean(axis=0), axis=1))

    data, compute_error = sample_family("normal", 3, 300)
    assert compute_error(DepthDensity(compute_euclidean_depth).fit(data)) < 1.2 * compute_error(
        DepthDensity().fit(data)
    )


def test_parametric_baselines():
    data, compute_error = sample_family("t", 3, 5000, df=4, correlation=0.5)
    expected = stats.multivariate_normal(data.mean(axis=0), np.cov(data.T)).logpdf(data[:9])
    assert_allclose(FittedNormal().fit(data).score_samples(data[:9]), expected)
    t_model = FittedT().fit(data)
    assert t_model.df_ == pytest.approx(4, rel=0.2)
    assert compute_error(t_model) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize(("family", "dim"), [("normal", 10), ("normal", 20), ("t", 10)])
def test_the_mode_has_no_spike_in_high_dimension(family, dim):
    true_density = make_distribution({"family": family}, dim)
    ratios = []
    t_ratios = []
    for seed in range(100):
        model = DepthDensity().fit(true_density.sample(225, np.random.default_rng(seed)))
        true_peak = np.exp(true_density.logpdf(np.zeros((1, dim))))
        t_model = FittedT().fit(model.rows_)
        ratios.append(model.pdf([model.center_]) / true_peak)
        t_ratios.append(t_model.pdf([t_model.density_.whitening.center]) / true_peak)
    assert 0.5 < np.median(ratios) < 2
    assert np.quantile(ratios, 0.99) < 1.5 * np.quantile(t_ratios, 0.99)


def test_samples_have_no_extreme_values():
    assert np.abs(DepthDensity().fit(sample_normal(150, 4)).sample(100_000, 0)).max() < 12


def test_scale_is_preserved_when_most_rows_lie_in_a_hyperplane():
    data = sample_normal(300, 3)
    data[:240, 2] = data[:240, 0] + data[:240, 1]
    draws = DepthDensity().fit(data).sample(4000, 0)
    assert_allclose(stats.iqr(draws, axis=0), stats.iqr(data, axis=0), rtol=0.4)


def test_rejects_dim_plus_one_rows():
    with pytest.raises(ValueError, match="at least 7 distinct rows"):
        DepthDensity().fit(sample_normal(6, 5))


def test_warns_at_the_iteration_and_integration_limits(monkeypatch):
    monkeypatch.setattr(multivariate_t, "MAX_EM_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning, match="EM iterations"):
        FittedT().fit(sample_normal(50, 2))
    monkeypatch.undo()
    monkeypatch.setattr(volume_radius, "MAX_INTEGRATION_POINTS", 1)
    monkeypatch.setattr(
        depth_density_fit, "TUNING", replace(depth_density_fit.TUNING, target_error=0)
    )
    with pytest.warns(ConvergenceWarning, match="standard error"):
        DepthDensity("tukey").fit(sample_normal(50, 2))


def test_a_thin_outer_shell_is_not_taken_for_a_cluster():
    dim = 5
    shell = {"family": "shell", "concentration": 100, "scale": 3}
    truth = make_distribution(
        {"family": "mixture", "components": [{"family": "normal"}, shell]}, dim
    )
    rng = np.random.default_rng(0)
    model = DepthDensity().fit(truth.sample(1600, rng))
    points = truth.sample(2000, rng)
    ratios = np.exp(model.score_samples(points) - truth.logpdf(points))
    assert 2 * np.maximum(1 - ratios, 0).mean() < 0.6  # The L1 error; 0.86 without the shell.


@pytest.mark.slow
def test_confining_elongated_regions_saves_points_and_raises_the_likelihood(monkeypatch):
    cauchy, _ = sample_family("t", 4, 1100, df=1)
    confined = DepthDensity("zonoid").fit(cauchy[:100])
    point_count = confined.estimate_.ratios.size
    tuning = replace(depth_density_fit.TUNING, elongated_point_count=10**12)
    monkeypatch.setattr(depth_density_fit, "TUNING", tuning)
    monkeypatch.setattr(volume_radius, "MAX_INTEGRATION_POINTS", point_count)
    with pytest.warns(ConvergenceWarning):
        elongated = DepthDensity("zonoid").fit(cauchy[:100])
    gains = confined.score_samples(cauchy[100:]) - elongated.score_samples(cauchy[100:])
    assert gains.mean() > 0.2
