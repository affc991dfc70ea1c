"""Groups of dependent rows: in held-out scores, in tuning, and inferred from the row order."""

import numpy as np
import pytest
from helpers import sample_normal
from scipy.signal import lfilter
from scipy.stats import norm
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, load_wine

from depthdensity import (
    DepthDensity,
    DepthEnsemble,
    DepthKDE,
    DepthMixture,
    KNNDensity,
    ProductKDE,
    ProjectionPursuit,
)
from depthdensity.estimators.radial.parametric import FittedNormal
from depthdensity.model_selection.folds import compute_held_out_scores
from depthdensity.model_selection.groups import compute_design_effect, get_record_groups
from depthdensity.model_selection.held_out import HeldOutStrategy
from depthdensity.model_selection.serial_dependence import find_dependent_blocks
from depthdensity.smoothing.kernels import KERNELS


def sample_subjects(subject_count, reading_count, noise, dim=2, seed=0):
    """Return repeated measures in subject order, and each row's subject."""
    rng = np.random.default_rng(seed)
    groups = np.arange(subject_count).repeat(reading_count)
    means = rng.normal(size=(subject_count, dim))
    return means[groups] + noise * rng.normal(size=(len(groups), dim)), groups


@pytest.mark.parametrize(
    ("groups", "message"),
    [([0, 1], "has shape"), ([7] * 6, "only one label"), ([0, 1, None] * 2, "missing in row 2")],
)
def test_invalid_groups_are_rejected(groups, message):
    with pytest.raises(ValueError, match=message):
        ProductKDE().fit(sample_normal(6, 2), groups=groups)


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_a_fixed_kernel_scores_each_row_without_its_group(kernel):
    rows, groups = sample_subjects(11, 50, 0.5)  # A group spans two tiles.
    order = np.random.default_rng(0).permutation(len(rows))
    rows = rows[order]
    groups = groups[order]
    weights = np.arange(len(rows)) % 3 + 1
    model = ProductKDE(kernel, 3.0).fit(rows, sample_weight=weights, groups=groups.astype(str))
    terms = KERNELS[kernel]((rows[:, None] - rows) / 3).prod(axis=2) / 9
    included = weights * (groups[:, None] != groups)
    expected = np.log((terms * included).sum(axis=1) / included.sum(axis=1))
    assert model.loo_score_samples() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("model", [KNNDensity(3), ProductKDE(bandwidth=0.3), FittedNormal()])
@pytest.mark.parametrize("has_duplicate", [False, True])
def test_held_out_scores_exclude_the_group_and_its_duplicates(model, has_duplicate):
    rows, groups = sample_subjects(6, 4, 0.05)
    if has_duplicate:
        rows[-1] = rows[0]
    training = rows[4 : len(rows) - has_duplicate]
    expected = clone(model).fit(training).score_samples(rows[1:4])
    assert clone(model).fit(rows, groups=groups).loo_score_samples()[1:4] == pytest.approx(expected)


def test_first_order_scores_do_not_apply_to_groups():
    rows, groups = sample_subjects(3, 2000, 1.0)
    model = FittedNormal().fit(rows)
    strategy = HeldOutStrategy(model.refit_density, first_order_scores=np.zeros(len(rows)))
    expected = compute_held_out_scores(
        lambda mask: model.refit_density(mask).logpdf(rows[mask]), rows, 3, 0, groups
    )
    assert strategy.compute_scores(model.density_, rows, 0, groups) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        ProductKDE(),
        ProductKDE("epanechnikov", "lscv", sphere=True),
        DepthKDE(bandwidth="cv", boundary="reflect"),
        DepthDensity(),
        DepthMixture(max_components=4),
        ProjectionPursuit(max_directions=2),
    ],
)
def test_repeated_measures_do_not_collapse_the_tuning(model):
    rows, groups = sample_subjects(30, 10, 0.02)
    points = sample_normal(500, 2, seed=1)
    model = clone(model).fit(rows, groups=groups)
    held_out = np.arange(len(rows)) < 20
    for density in (model.density_, model.refit_density(held_out)):
        assert np.median(density.logpdf(points) - norm.logpdf(points).sum(axis=1)) > -0.25


def test_half_samples_keep_groups_whole():
    rows, groups = sample_subjects(20, 10, 0.01, dim=1)
    model = KNNDensity(40).fit(rows, groups=groups)
    masks = []
    model.refit_density = lambda mask: masks.append(mask) or model.estimate_
    model.interval([[0.0]])
    assert not np.ptp(np.reshape(masks, (30, 20, 10)).astype(int), axis=2).any()


def test_a_record_takes_its_lowest_group():
    groups = get_record_groups(np.array([5, 2, 7, 1]), np.array([0, 0, 1, 4]), 5)
    assert groups.tolist() == [2, 7, 7, 7, 1]


def test_the_design_effect_of_copies_is_their_number():
    rows, groups = sample_subjects(20, 4, 0.0)
    assert compute_design_effect(rows, groups) == pytest.approx(4)
    assert compute_design_effect(rows, np.arange(80)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("subject_count", "reading_count"), [(100, 3), (20, 25), (60, np.arange(60) % 9 + 1)]
)
def test_blocks_keep_subjects_whole(subject_count, reading_count):
    rows, groups = sample_subjects(subject_count, reading_count, 0.1, dim=5)
    blocks = find_dependent_blocks(np.column_stack([np.arange(len(rows)), rows]))
    assert blocks.max() >= 4
    assert np.diff(groups)[np.flatnonzero(np.diff(blocks))].all()


def test_blocks_grow_with_the_range_of_the_dependence():
    noise = sample_normal(2000, 3)
    is_missing = sample_normal(2000, 3, seed=1) > 1
    short, long = (
        find_dependent_blocks(np.where(is_missing, np.nan, lfilter([1], [1, -rho], noise, axis=0)))
        for rho in (0.6, 0.95)
    )
    assert short.max() >= 3 * long.max()


def test_independent_or_sorted_rows_have_no_blocks():
    rng = np.random.default_rng(0)
    tables = [rng.normal(size=(n, dim)) for n in (5, 40, 200) for dim in (1, 3) for _ in range(10)]
    x = np.sort(rng.normal(size=500))
    classes = rng.permutation(25).repeat(20)
    counts = rng.poisson(2, (500, 4)).astype(float)
    towns, town_indices = sample_subjects(100, 5, 0.1)
    digits = load_digits()
    tables += [
        np.column_stack([x, x**2 + 0.1 * rng.normal(size=500)]),
        np.column_stack([classes, rng.normal(classes)]),
        np.column_stack([x[town_indices], towns]),
        counts[np.lexsort(counts.T)],
        load_iris().data,
        load_wine().data[np.argsort(load_wine().target + rng.random(178))],
        digits.data[np.argsort(digits.target + rng.random(len(digits.data)))],
    ]
    assert [i for i, table in enumerate(tables) if find_dependent_blocks(table) is not None] == []


@pytest.mark.slow
def test_only_the_ensemble_infers_groups_from_the_row_order():
    rows, _ = sample_subjects(100, 3, 0.1)
    points, _ = sample_subjects(1000, 1, 0.1, seed=1)
    model = DepthEnsemble().fit(rows)
    assert (model.hdr_probability(points) <= 0.95).mean() > 0.9
    assert model.loo_score_samples().mean() == pytest.approx(model.score(points) / 1000, abs=0.3)
    assert ProductKDE().fit(rows).groups_ is DepthDensity().fit(rows).groups_ is None
    assert DepthEnsemble().fit(rows, groups=np.arange(300)).groups_.max() == 299
