from dataclasses import replace

import numpy as np
import pytest
from helpers import sample_normal
from scipy.stats import kstest, multivariate_normal

from depthdensity import DepthDensity, DepthKDE
from depthdensity.densities.elliptical import EllipticalDensity
from depthdensity.densities.importance_sampling import IntegratedMarginal
from depthdensity.densities.integration import Proposal, sample_by_rejection, stratify_ratios
from depthdensity.densities.mixture import MixtureDensity
from depthdensity.densities.spherical import SphericalStudentT
from depthdensity.estimators.radial import depth_density_fit
from depthdensity.preprocessing.whitening import Whitening


def make_data_with_one_sided_tail(dim):
    rows = sample_normal(300, dim)
    rows[:, -1] = np.exp(rows[:, -1]) * (np.arange(300) % 10 < 3)
    return rows


@pytest.mark.parametrize("dim", [1, 2, 3, 5])
def test_proposal_samples_match_its_density(dim):
    rows = sample_normal(200, dim)
    rows[:20, 0] += 9
    proposal = Proposal(rows)
    points = proposal.make_sobol_sampler(np.random.default_rng(0))(2**16)
    for offset in (0, 2):  # One target at the center, and one towards the outermost rows.
        target = multivariate_normal(offset * np.eye(dim)[0], 0.6)
        ratios = np.exp(target.logpdf(points) - proposal.log_density(points))
        assert ratios.mean() == pytest.approx(1, abs=0.02)


def test_stratified_rejection_is_unbiased_and_needs_fewer_evaluations():
    rng = np.random.default_rng(0)
    proposal = Proposal(2 * sample_normal(200, 3))
    target = multivariate_normal([1, 0, 0], 0.5)
    points = proposal.make_sobol_sampler(rng)(2**14)
    ratios = np.exp(target.logpdf(points) - proposal.log_density(points))
    evaluation_counts = []

    def compute_log_target(points):
        evaluation_counts[-1] += len(points)
        return target.logpdf(points)

    for strata in (ratios[None], stratify_ratios(ratios, np.linalg.norm(points, axis=1))):
        evaluation_counts.append(0)
        draws = sample_by_rejection(
            compute_log_target,
            proposal.log_density,
            proposal.sample_at_quantiles,
            strata,
            5000,
            rng,
        )
        assert kstest(((draws - target.mean) ** 2).sum(axis=1) / 0.5, "chi2", [3]).pvalue > 1e-3
    assert evaluation_counts[1] < evaluation_counts[0] / 2


@pytest.mark.parametrize("dim", range(3, 9))
def test_integrated_marginal_equals_the_closed_form(dim):
    whitening = Whitening.from_moments(sample_normal(3 * dim, dim))
    density = EllipticalDensity(whitening, SphericalStudentT(dim, 8))
    points = sample_normal(10, 2, seed=1)
    actual = IntegratedMarginal(density, np.array([0, 1])).pdf(points)
    assert actual == pytest.approx(density.marginal([0, 1]).pdf(points), rel=0.01)


def test_marginal_of_narrow_clusters_is_refined():
    def make_component(center):
        whitening = Whitening(center, 0.3 * np.eye(5), np.eye(5) / 0.3, 5 * np.log(0.3))
        return EllipticalDensity(whitening, SphericalStudentT(5, 30))

    centers = np.random.default_rng(0).normal(size=(12, 5))
    density = MixtureDensity(np.full(12, 1 / 12), [make_component(center) for center in centers])
    points = centers[:, :2]
    actual = IntegratedMarginal(density, np.array([0, 1])).pdf(points)
    assert actual == pytest.approx(density.marginal([0, 1]).pdf(points), rel=0.15)


@pytest.mark.slow
def test_concentrated_directions_halve_the_rejection_envelope(monkeypatch):
    def compute_envelope():
        model = DepthDensity("tukey").fit(make_data_with_one_sided_tail(2))
        return np.quantile(model.estimate_.ratios, 0.999)

    tuning = replace(depth_density_fit.TUNING, elongated_point_count=10**12)
    monkeypatch.setattr(depth_density_fit, "TUNING", tuning)
    concentrated = compute_envelope()
    monkeypatch.setattr(Proposal, "_compute_concentration", lambda self, log_radii: 0 * log_radii)
    assert concentrated < compute_envelope() / 2


@pytest.mark.parametrize("model", [DepthDensity, DepthKDE])
@pytest.mark.parametrize(
    ("depth", "row_count", "dim", "message"),
    [
        ("tukey", 500, 60, "above 50 dimensions"),
        ("simplicial", 500, 21, "limited to 20"),
        ({"name": "apl", "gamma": 1}, 10**6, 2, "past the limit"),
        ("spatial", 10**6, 2, "past the limit"),
    ],
)
def test_check_size_rejects_large_problems(model, depth, row_count, dim, message):
    model(depth="mahalanobis").check_size(row_count, dim, 1000)
    with pytest.raises(ValueError, match=message):
        model(depth=depth).check_size(row_count, dim, 1000)
