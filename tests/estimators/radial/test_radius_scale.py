"""`DepthKDE` on the volume-equivalent radius, and its cross-validated bandwidth."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import sample_normal
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.spatial import Delaunay

from depthdensity import DepthKDE
from depthdensity.depths.registry import DEPTHS
from depthdensity.depths.simplices import SimplexCounter
from depthdensity.distributions.elliptical import make_normal
from depthdensity.distributions.registry import make_distribution
from depthdensity.estimators.radial.tuning import DEPTH_KDE_TUNING as TUNING
from depthdensity.smoothing.kernels import KERNELS
from depthdensity.study.fitting import fit_replicate
from depthdensity.study.metrics import METRICS
from depthdensity.study.samples import simulate_replicate

SAMPLED_DEPTHS = [name for name in DEPTHS if name != "mahalanobis"]


def fit_entry(entry, true_density, row_count):
    replicate = replace(simulate_replicate(0, "", true_density, row_count, 0), test_point_count=500)
    return fit_replicate({"method": "depth_kde", **entry}, "", "", replicate)


@pytest.mark.parametrize("kernel_name", ["gaussian", "biweight"])
@pytest.mark.parametrize("dim", [1, 3, 10])
def test_is_proportional_to_the_papers_formula(dim, kernel_name):
    kernel = KERNELS[kernel_name]
    h = 0.2 / kernel.variance**0.5
    h_f = h * TUNING.radius_bandwidth_ratio
    model = DepthKDE(bandwidth=h, kernel=kernel_name, scale="radius").fit(sample_normal(80, dim))
    smoother = model._smoother
    levels = np.array([0.8, 1.0, 1.3])
    radii = np.exp(smoother.log_median) * np.sinh(levels)

    def compute_ratio(s):
        def compute_integrand(t):
            return kernel((s - t) / h_f) * np.sinh(t) ** (dim - 1) * np.cosh(t)

        denominator = quad(compute_integrand, 0, 4, points=[s - h_f, s + h_f])[0]
        return kernel((s - smoother.numerator.values) / h).mean() / denominator

    expected = np.array([compute_ratio(s) for s in levels])
    actual = model.pdf(smoother.whitening.unwhiten(np.outer(radii, np.eye(dim)[0])))
    assert_allclose(actual / actual[0], expected / expected[0], rtol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("depth", SAMPLED_DEPTHS)
def test_has_a_lower_l1_error_than_the_sphered_kernel(depth):
    true_density = make_distribution({"family": "t", "df": 4, "correlation": 0.9}, 5)
    kernel = {"method": "product_kde", "sphere": True, "bandwidth": "l1"}
    baseline = METRICS["l1"].compute(fit_entry(kernel, true_density, 225))
    assert METRICS["l1"].compute(fit_entry({"depth": depth}, true_density, 225)) < 0.7 * baseline


@pytest.mark.slow
@pytest.mark.parametrize("depth", SAMPLED_DEPTHS)
def test_decreases_from_the_center_with_few_rows_per_column(depth):
    fitted = fit_entry({"depth": depth, "bandwidth": "ase"}, make_normal(10), 50)
    whitening = fitted.model.density_.whitening
    densities = fitted.model.pdf(whitening.unwhiten(np.outer([0, 1, 2, 3, 4], np.eye(10)[0])))
    assert (np.diff(densities) <= 0).all()
    assert METRICS["relative_ase"].compute(fitted) < 1


def test_keeps_a_significant_dip_at_the_center():
    data = sample_normal(300, 2)
    data *= (1 + 3 / np.hypot(*data.T))[:, None]
    center, ring = DepthKDE("spatial").fit(data).pdf([[0, 0], [4, 0]])
    assert center < 0.01 * ring


@pytest.mark.parametrize("depth", ["mahalanobis", "tukey"])
def test_cross_validation_does_not_collapse_on_duplicates_or_ties(depth):
    data = sample_normal(150, 2)
    with_point_mass = data.copy()
    with_point_mass[:15] = 0.3
    model = DepthKDE(depth, "cv")
    expected = model.fit(data).bandwidth_
    assert model.fit(np.repeat(data, 2, axis=0)).bandwidth_ == pytest.approx(expected, rel=0.05)
    for tied in (data.round(1), data.round(), with_point_mass):
        assert model.fit(tied).bandwidth_ > expected / 2


def test_cross_validation_resolves_two_narrow_rings():
    data = sample_normal(400, 2)
    radii = np.tile([1, 2], 200) + 0.03 * sample_normal(400, 1, seed=1)[:, 0]
    data *= (radii / np.hypot(*data.T))[:, None]
    reference = DepthKDE(scale="radius").fit(data).bandwidth_
    assert DepthKDE(bandwidth="cv", scale="radius").fit(data).bandwidth_ < reference / 2


def test_apl_gamma_is_fixed_by_default():
    data = sample_normal(60, 3)
    expected = DepthKDE({"name": "apl", "gamma": 2}).fit(data).pdf(data)
    assert_array_equal(DepthKDE("apl").fit(data).pdf(data), expected)


def test_an_option_of_the_depth_scale_selects_it():
    data = sample_normal(40, 2)
    assert DepthKDE("tukey").fit(data).pdf([[3, 3]]) > 0
    assert DepthKDE("tukey", denominator="smoothed").fit(data).pdf([[3, 3]]) == 0
    with pytest.raises(ValueError, match="boundary needs scale='depth'"):
        DepthKDE("tukey", boundary="none", scale="radius").fit(data)


@pytest.mark.parametrize("depth", ["tukey", "simplicial"])
def test_zero_depth_is_the_fraction_outside_the_hull(depth):
    fitted = fit_entry({"depth": depth}, make_normal(4), 60)
    replicate = fitted.replicate
    expected = (Delaunay(replicate.sample).find_simplex(replicate.test_points) < 0).mean()
    assert METRICS["zero_depth"].compute(fitted) == expected


def test_the_hull_test_does_not_change_simplex_counts():
    data = sample_normal(30, 4)
    points = np.vstack([data, sample_normal(300, 4, seed=1)])
    counter = SimplexCounter(data, 500, np.random.default_rng(0), whitened=True)
    actual = counter.compute_counts(points)
    counter.should_test_hull = False
    assert_array_equal(actual, counter.compute_counts(points))


@pytest.mark.parametrize("scale", [1, 1e35])
def test_single_precision_does_not_change_simplex_counts(scale):
    data = sample_normal(30, 4)
    data[:5] *= scale
    # The scaled rows differ from the rows by less than single precision resolves.
    points = np.vstack([data, data * (1 - 2e-8), sample_normal(600, 4, seed=1) / 2])
    single, double = (SimplexCounter(data, 500, np.random.default_rng(0), True) for _ in range(2))
    double.whitened = False
    assert_array_equal(single.compute_counts(points), double.compute_counts(points))
