import numpy as np
import pytest
from helpers import FIVE_POINTS, sample_normal
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import gaussian_kde

from depthdensity import KNNDensity, ProductKDE
from depthdensity.smoothing.kernels import KERNELS


def compute_direct_log_density(points, data, bandwidths, kernel="gaussian"):
    u = (points[:, None] - data) / bandwidths
    with np.errstate(divide="ignore"):
        log_kernels = (
            -(u**2 + np.log(2 * np.pi)) / 2 if kernel == "gaussian" else np.log(KERNELS[kernel](u))
        )
    return logsumexp((log_kernels - np.log(bandwidths)).sum(axis=2), axis=1) - np.log(len(data))


def compute_direct_leave_one_out(data, bandwidths, kernel="gaussian"):
    return np.array(
        [
            compute_direct_log_density(x[None], data[(data != x).any(axis=1)], bandwidths, kernel)[
                0
            ]
            for x in data
        ]
    )


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_constants(name):
    kernel = KERNELS[name]
    u, step = np.linspace(-9, 9, 180_001, retstep=True)
    integrals = [(f * step).sum() for f in (kernel(u), u**2 * kernel(u), kernel(u) ** 2)]
    assert_allclose(integrals, [1, kernel.variance, kernel.roughness], rtol=1e-6)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dim", [1, 2, 3, 6, 7, 10])
def test_equals_the_direct_sum(kernel, dim):
    data = sample_normal(600, dim) + 1e3
    points = 1.5 * sample_normal(40, dim, seed=1) + 1e3
    bandwidths = np.linspace(0.3, 0.5, dim) * (1 if kernel == "gaussian" else 1 + dim / 2)
    actual = ProductKDE(kernel, bandwidths).fit(data).score_samples(points)
    assert_allclose(
        actual, compute_direct_log_density(points, data, bandwidths, kernel), atol=1e-10, rtol=0
    )


def test_extreme_tails_do_not_underflow():
    model = ProductKDE(bandwidth=1).fit(FIVE_POINTS)
    assert model.score_samples([[100, 100]])[0] == pytest.approx(-9413.447315, abs=1e-6)
    data = sample_normal(225, 10)
    points = np.linspace(1, 9, 50)[:, None] * sample_normal(50, 10, seed=1)
    actual = ProductKDE(bandwidth=0.3).fit(data).score_samples(points)
    assert_allclose(actual, compute_direct_log_density(points, data, 0.3), rtol=1e-12)


def test_whitened_scott_estimate_matches_scipy():
    data = sample_normal(80, 3) @ sample_normal(3, 3)
    points = sample_normal(9, 3, seed=1)
    actual = ProductKDE(bandwidth="scott", sphere=True).fit(data).score_samples(points)
    assert_allclose(actual, gaussian_kde(data.T).logpdf(points.T))


@pytest.mark.parametrize("kernel", ["gaussian", "triweight"])
def test_leave_one_out(kernel):
    data = sample_normal(300, 2).round(1)
    model = ProductKDE(kernel, 0.85).fit(data)
    assert_allclose(
        model.loo_score_samples(), compute_direct_leave_one_out(data, 0.85, kernel), atol=1e-10
    )


@pytest.mark.parametrize(("row_count", "copy_count"), [(100, 1), (50, 2)])
def test_held_out_scores_keep_the_bandwidth_only_with_enough_distinct_rows(row_count, copy_count):
    data = sample_normal(row_count, 1).repeat(copy_count, axis=0)
    model = ProductKDE().fit(data)
    fixed_scores = compute_direct_leave_one_out(data, model.bandwidth_)
    assert np.allclose(model.loo_score_samples(), fixed_scores) == (copy_count == 1)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("rule", ["cv", "lscv"])
def test_cross_validation_finds_a_minimum(rule, kernel):
    data = sample_normal(60, 2) * [1, 30]

    def compute_loss(bandwidths):
        held_out = compute_direct_leave_one_out(data, bandwidths, kernel)
        if rule == "cv":
            return -held_out.mean()
        u, step = np.linspace(-8, 8, 4001, retstep=True)
        axes = [
            KERNELS[kernel]((u * s - x[:, None]) / h) / h
            for x, h, s in zip(data.T, bandwidths, [1, 30], strict=True)
        ]
        integrated_square = np.prod([a @ a.T * step for a in axes], axis=0).mean() * 30
        return integrated_square - 2 * np.exp(held_out).mean()

    bandwidths = ProductKDE(kernel, rule).fit(data).bandwidth_
    for direction in [*np.eye(2), *-np.eye(2)]:
        assert compute_loss(bandwidths) < compute_loss(bandwidths * np.exp(0.05 * direction))


@pytest.mark.parametrize("rule", ["cv", "lscv"])
def test_ties_do_not_collapse_the_bandwidths(rule):
    data = sample_normal(400, 2)
    untied_bandwidths = ProductKDE(bandwidth=rule).fit(data).bandwidth_
    assert_allclose(
        ProductKDE(bandwidth=rule).fit(np.tile(data, (2, 1))).bandwidth_,
        untied_bandwidths,
        rtol=0.3,
    )
    assert (ProductKDE(bandwidth=rule).fit(data.round(1)).bandwidth_ > 0.05).all()
    data[:, 0] = data[:, 0].round()
    assert ProductKDE(bandwidth=rule).fit(data).bandwidth_[0] > 0.5


@pytest.mark.parametrize("options", [{"bandwidth": 1}, {"bandwidth": "cv", "sphere": True}])
def test_integer_weights_equal_repeated_rows(options):
    data = FIVE_POINTS.copy()
    weights = np.arange(1.0, 6)
    weighted = ProductKDE(**options).fit(data, sample_weight=weights)
    repeated = ProductKDE(**options).fit(data.repeat([1, 2, 3, 4, 5], axis=0))
    assert_allclose(weighted.pdf(data + 0.3), repeated.pdf(data + 0.3))
    assert_array_equal(weights, [1, 2, 3, 4, 5])
    assert_array_equal(data, FIVE_POINTS)


def test_equal_fractional_weights_equal_no_weights():
    data = sample_normal(40, 2)
    weighted = ProductKDE(bandwidth="scott").fit(data, sample_weight=np.full(40, 1 / 40))
    assert_allclose(weighted.bandwidth_, data.std(axis=0, ddof=1) * 40 ** (-1 / 6))


def test_sum_above_the_operation_limit_raises():
    data = sample_normal(500_000, 1)
    with pytest.raises(ValueError, match="past the limit"):
        ProductKDE(bandwidth=1).fit(data).pdf(data)


def test_nearest_neighbor_estimate_equals_its_definition():
    data = sample_normal(50, 3)
    points = sample_normal(8, 3, seed=1)
    model = KNNDensity(5).fit(data)
    ball_volume = 4 / 3 * np.pi

    def compute_radii(points, rank):
        return np.sort(np.linalg.norm(points[:, None] - data, axis=2))[:, rank]

    assert_allclose(model.pdf(points), 5 / (50 * ball_volume * compute_radii(points, 4) ** 3))
    assert_allclose(
        np.exp(model.loo_score_samples()), 5 / (49 * ball_volume * compute_radii(data, 5) ** 3)
    )
    assert np.isfinite(KNNDensity(2).fit(np.tile(data, (3, 1))).pdf(data)).all()
    with pytest.raises(ValueError, match="infinite mass"):
        model.sample(1)
