"""Every estimator, on tables with mixed column types, ties and outliers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from depthdensity import DepthDensity, DepthEnsemble, DepthKDE, ProductKDE
from depthdensity.core.registry import load_object
from depthdensity.estimators import METHODS
from depthdensity.estimators.radial.parametric import FittedNormal
from depthdensity.preprocessing.dequantization import dequantize

COLUMN_GENERATORS = {
    "continuous": lambda z, rng: z,
    "rounded": lambda z, rng: (3 * z).round() / 10,
    "count": lambda z, rng: rng.poisson(np.exp(z / 2)),
    "binary": lambda z, rng: z > rng.uniform(0, 1.3),
    "zero-inflated": lambda z, rng: np.exp(z / 2) * (rng.random(len(z)) > rng.uniform(0.3, 0.8)),
}
MODELS = [load_object("method", name, METHODS)() for name in METHODS]
MODELS += [ProductKDE(sphere=True), DepthDensity("spatial"), DepthKDE("apl")]
MODELS = [m.set_params(max_components=3) if hasattr(m, "max_components") else m for m in MODELS]


def make_mixed_table(seed):
    """`seed` selects the first column's type. Odd seeds add outliers, and all add duplicates."""
    rng = np.random.default_rng(seed)
    size = 160
    column_types = [
        list(COLUMN_GENERATORS)[seed],
        *rng.choice(list(COLUMN_GENERATORS), 1 + seed % 3),
    ]
    common_factor = rng.normal(size=size)
    columns = [
        COLUMN_GENERATORS[column_type](0.6 * common_factor + 0.8 * rng.normal(size=size), rng)
        for column_type in column_types
    ]
    table = np.column_stack(columns).astype(float)
    table[: 2 * (seed % 2), 0] += 40
    return np.vstack([table, table[rng.choice(size, 20)]]), rng


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_fit_is_robust_to_one_extreme_value(model):
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.normal(size=90).round(1), rng.normal(size=90)])
    table[:45, 1] += 6
    table[:12] = [np.median(table[:, 0]), 3]
    table[-1, 0] = 1e9
    model = clone(model).fit(table)
    extreme_points = np.column_stack(
        [np.geomspace(1e9, 1e12, 20) + 1e6, np.geomspace(1e12, 1e9, 20)]
    )
    assert model.score_samples(extreme_points).max() < model.score_samples(table[:-1]).min() - 10
    if model.has_unit_mass and not isinstance(model, FittedNormal):
        draws = model.sample(20_000, 0)
        assert (draws[:, 1] == 3).mean() == pytest.approx(12 / 90, abs=0.025)
        quartiles = np.quantile(table, [0.25, 0.75], axis=0)
        errors = (draws[:, None] <= quartiles).mean(axis=0) - (table[:, None] <= quartiles).mean(
            axis=0
        )
        assert np.abs(errors).max() < (0.06 if isinstance(model, DepthEnsemble) else 0.15)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(COLUMN_GENERATORS)))
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_fit_is_valid_order_invariant_and_scale_equivariant(model, seed):
    table, rng = make_mixed_table(seed)
    model = clone(model).fit(table)
    dim = table.shape[1]
    scores = model.score_samples(table)
    assert not np.isnan(scores).any()
    assert np.isfinite(np.quantile(scores, 0.2))
    assert_allclose(clone(model).fit(rng.permutation(table)).score_samples(table), scores, 1e-9)
    if not model.has_unit_mass:  # The nearest-neighbor estimate is not scale equivariant.
        return
    units = 10.0 ** rng.integers(-6, 6, dim)
    rescaled = clone(model).fit(table * units).score_samples(table * units)
    assert_allclose(rescaled + np.log(units).sum(), scores, atol=1e-4)

    smooth_estimate = model.estimate_  # Its draws have no point masses, so `pdf` is their density.
    draws = smooth_estimate.sample(4000, 0)
    expected = np.quantile(table, [0.25, 0.5, 0.75], axis=0)
    if isinstance(model, FittedNormal):  # By definition, it is not robust to outliers or skewness.
        expected = table.mean(axis=0) + np.outer([-0.6745, 0, 0.6745], table.std(axis=0))
    errors = np.abs(np.quantile(draws, [0.25, 0.5, 0.75], axis=0) - expected)
    # A draw may lie anywhere in a quantization interval, and a symmetric fit has quartiles 0.7 SD
    # from its median even where the data's quartiles coincide.
    tolerance = 0.75 * table[table[:, 0] < 30].std(axis=0) + dequantize(table).resolutions / 2
    assert (errors < tolerance).all()
    if isinstance(model, DepthEnsemble):  # Its point masses have no density to integrate.
        return

    # Integrate by importance sampling from an equal mixture of the fit and an oversmoothed KDE.
    oversmoothed = ProductKDE(bandwidth=2 * draws.std(axis=0)).fit(draws[:300])
    points = np.vstack([smooth_estimate.sample(8000, 1), oversmoothed.sample(8000, 1)])
    density = model.pdf(points)
    assert (2 * density / (density + oversmoothed.pdf(points))).mean() == pytest.approx(1, abs=0.02)
