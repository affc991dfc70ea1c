from dataclasses import replace

import numpy as np
import pytest
from helpers import sample_normal
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.spatial import Delaunay
from scipy.special import gamma

from depthdensity import DepthKDE
from depthdensity.distributions.elliptical import make_normal
from depthdensity.estimators.radial import level_scales
from depthdensity.estimators.radial.liebscher import LiebscherKDE
from depthdensity.smoothing.boundary_kde import BOUNDARIES
from depthdensity.smoothing.kernels import KERNELS
from depthdensity.study.fitting import fit_replicate
from depthdensity.study.samples import simulate_replicate


def compute_level_volume(q, dim):
    return np.pi ** (dim / 2) * q ** (dim / 2 - 1) / gamma(dim / 2)


def compute_numerator(q, values, h, kernel_name, boundary):
    kernel = KERNELS[kernel_name]
    u = (q - values) / h
    support_radius = 1 if kernel.compact else 12
    a = [
        quad(lambda t, j=j: t**j * kernel(t), -support_radius, min(q / h, support_radius))[0]
        for j in range(3)
    ]
    terms = {
        "none": kernel(u),
        "reflect": kernel(u) + kernel((q + values) / h),
        "renormalise": kernel(u) / a[0],
        "linear": (a[2] - a[1] * u) * kernel(u) / (a[0] * a[2] - a[1] ** 2),
    }
    return max(terms[boundary].mean() / h, 0)


def compute_squared_distances(points, data):
    residuals = points - data.mean(axis=0)
    return (residuals @ np.linalg.inv(np.cov(data.T)) * residuals).sum(axis=1)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
@pytest.mark.parametrize(("size", "dim"), [(50, 2), (50, 5), (3000, 2)])
def test_equals_the_papers_formula(boundary, kernel, size, dim):
    data = sample_normal(size, dim) @ sample_normal(dim, dim)
    points = sample_normal(12, dim, seed=1) @ sample_normal(dim, dim)
    points *= np.linspace(0.1, 1, 12)[:, None]
    model = DepthKDE("mahalanobis", 1.5, kernel, boundary, "exact", normalise=False).fit(data)
    values = compute_squared_distances(data, data)
    sqrt_determinant = np.sqrt(np.linalg.det(np.cov(data.T)))
    expected = [
        compute_numerator(q, values, 1.5, kernel, boundary)
        / (sqrt_determinant * compute_level_volume(q, dim))
        for q in compute_squared_distances(points, data)
    ]
    assert_allclose(model.pdf(points), expected, rtol=1e-5 if size > 2000 else 1e-8)


@pytest.mark.parametrize("dim", [1, 3, 10])
def test_the_smoothed_denominator_equals_its_integral(dim):
    data = sample_normal(40, dim)
    points = np.outer([0, 0.3, 1, 3], np.eye(dim)[0])
    model = DepthKDE(bandwidth=2, center=0, scatter=1, normalise=False).fit(data)
    h_f = 2 * 0.65
    kernel = KERNELS["gaussian"]
    for point, actual in zip(points, model.pdf(points), strict=True):
        q = point @ point
        expected_denominator = quad(
            lambda s, q=q: kernel((q - s) / h_f) / h_f * compute_level_volume(s, dim), 0, q + 30
        )[0]
        expected_numerator = compute_numerator(q, (data**2).sum(axis=1), 2, "gaussian", "none")
        assert actual == pytest.approx(expected_numerator / expected_denominator, rel=1e-6)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("denominator", ["exact", "smoothed"])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize(("dim", "bandwidth"), [(1, 0.3), (2, 0.3), (2, 8), (5, 2), (20, 30)])
def test_is_normalised(boundary, denominator, kernel, dim, bandwidth):
    model = DepthKDE("mahalanobis", bandwidth, kernel, boundary, denominator, center=0, scatter=1)
    model.fit(sample_normal(30, dim))
    radii = (np.arange(20_000) + 0.5) / 1000
    densities = model.pdf(np.outer(radii, np.eye(dim)[0]))
    assert (
        densities * compute_level_volume(radii**2, dim) * 2 * radii
    ).sum() / 1000 == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("dim", [1, 5, 10])
def test_has_no_pole_or_zero_at_the_center(dim):
    entry = {"method": "depth_kde", "bandwidth": "ase"}
    true_density = make_normal(dim)
    center = np.zeros((1, dim))
    models = [
        fit_replicate(entry, "", "", simulate_replicate(0, "", true_density, 225, i)).model
        for i in range(21)
    ]
    ratio = np.median([model.pdf(center) for model in models]) / np.exp(true_density.logpdf(center))
    assert 0.5 < ratio < 2


@pytest.mark.parametrize("depth", ["tukey", "simplicial"])
def test_is_zero_exactly_outside_the_hull(depth):
    data = sample_normal(50, 2)
    points = 1.5 * sample_normal(2000, 2, seed=1)
    inside = Delaunay(data).find_simplex(points) >= 0
    assert ((DepthKDE(depth, scale="depth").fit(data).pdf(points) > 0) == inside).all()


@pytest.mark.parametrize("depth", ["tukey", "simplicial", "apl", "spatial"])
@pytest.mark.parametrize("bandwidth", ["scott", 0.1])
def test_integrates_to_one_with_an_outlier_or_zero_inflation(depth, bandwidth):
    with_outlier = sample_normal(100, 2)
    zero_inflated = sample_normal(100, 2, seed=1)
    with_outlier[0] = 9999
    zero_inflated[:70, 0] = 0
    nodes, step = np.linspace(-1.5, 1.5, 150, retstep=True)
    axis = np.tan(nodes)
    quadrature_weights = step / np.cos(nodes) ** 2
    for data in (with_outlier, zero_inflated):
        densities = DepthKDE(depth, bandwidth).fit(data).pdf_grid([axis, axis])
        assert quadrature_weights @ densities @ quadrature_weights == pytest.approx(1, abs=0.02)


def test_retries_with_max_points_if_the_integration_error_is_too_large(monkeypatch):
    tuning = replace(level_scales.TUNING, target_error=1, max_error=0.003)
    monkeypatch.setattr(level_scales, "TUNING", tuning)
    assert DepthKDE("tukey", scale="depth").fit(sample_normal(40, 2)).density_.ratios.size == 2**16


@pytest.mark.slow
def test_raises_if_the_integration_error_stays_too_large():
    with pytest.raises(ValueError, match=r"relative standard error .* above the limit"):
        DepthKDE({"name": "apl", "gamma": 0.8}, scale="depth").fit(sample_normal(200, 25))


def test_leave_one_out_with_known_moments():
    data = sample_normal(30, 2)
    model = DepthKDE(bandwidth=1, center=0, scatter=1, normalise=False)
    expected = [model.fit(np.delete(data, i, 0)).score_samples(data[[i]])[0] for i in range(30)]
    assert_allclose(model.fit(data).loo_score_samples(), expected)


def test_liebscher_equals_its_formula():
    data = sample_normal(60, 5)
    points = sample_normal(9, 5, seed=1)
    kernel = KERNELS["epanechnikov"]
    q = compute_squared_distances(points, data)
    point_psi = (1 + q[:, None] ** 2.5) ** 0.4 - 1
    data_psi = (1 + compute_squared_distances(data, data) ** 2.5) ** 0.4 - 1
    terms = kernel((point_psi - data_psi) / 2) + kernel((point_psi + data_psi) / 2)
    psi_density = terms.mean(axis=1) / 2
    slope = (1 + q**2.5) ** -0.6 * q**1.5
    expected = (
        psi_density * slope / compute_level_volume(q, 5) / np.sqrt(np.linalg.det(np.cov(data.T)))
    )
    assert_allclose(LiebscherKDE(2).fit(data).pdf(points), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scatter": [[1, 2], [2, 1]]}, "positive definite"),
        ({"center": [0, 0, 0]}, "center"),
        ({"depth": "tukey", "denominator": "exact"}, "need Mahalanobis"),
        ({"boundary": "renormalize"}, "did you mean 'renormalise'"),
    ],
)
def test_rejects_invalid_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        DepthKDE(**options).fit(sample_normal(20, 2))
