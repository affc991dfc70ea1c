"""A study detects faults in users' estimators, depths, families and metrics, and only faults."""

import random
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from studies import compute_scores, load_study, make_replicate, run_study

from depthdensity import ProductKDE
from depthdensity.study.fitting import fit_replicate
from depthdensity.study.samples import Replicate

pytestmark = pytest.mark.usefixtures("importable_module")


@pytest.fixture
def importable_module(monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])


class Normal:
    """A normal of a given scale, with one of several faults."""

    def __init__(self, scale=1, fault=""):
        self.scale = scale
        self.fault = fault

    def fit(self, rows):
        if self.fault == "exits":
            sys.exit(3)
        self.center = 0
        if self.fault == "random":
            self.center = random.random() + np.random.random()  # noqa: NPY002
        if self.fault == "edits":
            rows *= 0

    def score_samples(self, points):
        log_densities = stats.norm.logpdf(points, self.center, self.scale).sum(axis=1)
        if self.fault == "edits":
            points *= 0
        if self.fault == "random":
            log_densities -= random.random() + np.random.random()  # noqa: NPY002
        faulty_scores = {
            "densities": np.exp(log_densities),
            "twice": log_densities + np.log(2),
            "a tenth": log_densities + 0.1,
            "infinite": log_densities + np.inf,
            "column": log_densities[:, None],
        }
        return faulty_scores.get(self.fault, log_densities)


@pytest.mark.parametrize("metric", ["l1", "ase", "seconds"])
@pytest.mark.parametrize("test_point_count", [5, 2000])
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("densities", "E[g/f] cannot exceed 1"),
        ("twice", "is 2, but E[g/f] cannot exceed 1"),
        ("a tenth", "E[g/f] cannot exceed 1"),
        ("infinite", "+inf"),
        ("column", "one log density per row"),
        ("exits", "SystemExit: 3"),
    ],
)
def test_a_fault_is_a_failed_row_with_its_reason(fault, reason, metric, test_point_count):
    row = compute_scores(
        {"method": "mine.Normal", "fault": fault}, [metric], test_point_count=test_point_count
    )[metric]
    assert row["status"] == "failed"
    assert reason in row["note"]


@pytest.mark.parametrize(
    ("fault", "status"), [("", "ok"), ("densities", "failed"), ("twice", "failed")]
)
def test_scores_are_checked_without_a_true_density(fault, status):
    rows = make_replicate(size=120).sample
    fold = Replicate(0, "", 120, 0, rows[20:], None, 0, rows[:20])
    entry = {"method": "mine.Normal", "fault": fault}
    assert compute_scores(entry, ["log_likelihood"], fold)["log_likelihood"]["status"] == status


@pytest.mark.slow
@pytest.mark.parametrize("dim", [1, 10])
@pytest.mark.parametrize("scale", [0.05, 0.9, 1, 1.5, 4])
def test_a_valid_density_passes_despite_heavy_tailed_ratios(scale, dim):
    entry = {"method": "mine.Normal", "scale": scale}
    rows = [
        compute_scores(entry, dim=dim, size=2, number=i, test_point_count=500)["l1"]
        for i in range(40)
    ]
    assert {row["status"] for row in rows} == {"ok"}


def test_mutating_arguments_changes_no_score():
    shared = make_replicate()
    metrics = ["ase", "ise", "l1", "mine.mutate_arguments"]
    plain = compute_scores({"method": "mine.Normal", "scale": 2}, metrics[:3])
    for fault in ("edits", ""):
        rows = compute_scores(
            {"method": "mine.Normal", "scale": 2, "fault": fault}, metrics[::-1], shared
        )
        assert rows.pop("mine.mutate_arguments")["status"] == "ok"
        assert rows == plain


def mutate_arguments(model, truth, sample, fresh):
    sample *= 0
    fresh *= 0
    model.scale = 9
    return 0


def compute_noisy_depth(points, data):
    noise = np.random.random() + random.random()  # noqa: NPY002
    return 1 / (1 + (np.abs(points) ** (2 + noise / 1000)).sum(axis=1))


def compute_noisy_metric(model, truth, sample, fresh):
    return np.random.random() + random.random()  # noqa: NPY002


class NoisyFamily:
    def __init__(self, dim):
        self.dim = dim
        self.center = random.random()

    def sample(self, count, rng):
        return np.random.normal(self.center, size=(count, self.dim))  # noqa: NPY002

    def logpdf(self, points):
        points -= self.center
        return stats.norm.logpdf(points).sum(axis=1)


@pytest.mark.parametrize(
    ("entry", "family"),
    [
        ({"method": "mine.Normal", "fault": "random"}, "normal"),
        ({"method": "depth_kde", "depth": "mine.compute_noisy_depth"}, "normal"),
        ({"method": "normal"}, "mine.NoisyFamily"),
    ],
)
def test_global_generators_are_seeded(entry, family):
    def score_noisy_entry(number, metrics):
        np.random.random(), random.random()  # noqa: NPY002
        return compute_scores(
            entry, metrics, distribution={"family": family}, size=20, number=number
        )

    first = score_noisy_entry(0, ["ase", "ise", "l1", "mine.compute_noisy_metric"])
    assert {row["status"] for row in first.values()} == {"ok"}
    assert first == score_noisy_entry(0, ["mine.compute_noisy_metric", "l1", "ise", "ase"])
    assert first["l1"]["value"] != score_noisy_entry(1, ["l1"])["l1"]["value"]


class DoubledBandwidthKDE(ProductKDE):
    """Its `bandwidth` is half of the one that it uses."""

    def fit(self, rows):
        super().fit(rows)
        self.inner_ = ProductKDE(bandwidth=2 * self.bandwidth_).fit(rows)

    def score_samples(self, points):
        return self.inner_.score_samples(points)


@pytest.mark.slow
def test_an_oracle_tunes_a_subclass_through_its_own_methods():
    doubled, plain = (
        fit_replicate({"method": method, "bandwidth": "l1"}, "", "", make_replicate()).oracle_value
        for method in ("mine.DoubledBandwidthKDE", "product_kde")
    )
    assert 2 * doubled == pytest.approx(plain, rel=0.03)


def compute_max_error(model, truth, sample, fresh):
    return np.abs(np.exp(model.score_samples(fresh)) - np.exp(truth.logpdf(fresh))).max()


@pytest.mark.parametrize("metric", ["l1", "ise", "log_likelihood", "mine.compute_max_error"])
@pytest.mark.parametrize("between", [[0.01, 100], [1, 10], [-2, 7]])
def test_an_oracle_finds_the_true_parameter(metric, between):
    oracle = {"parameter": "scale", "between": between, "metric": metric}
    distribution = {"family": "normal", "scale": 2.5}
    row = compute_scores(
        {"method": "mine.Normal", "oracle": oracle}, ["oracle_value"], distribution=distribution
    )
    assert row["oracle_value"]["value"] == pytest.approx(2.5, rel=0.04)
    assert row["oracle_value"]["note"] == ""


class IntegerScaleNormal(Normal):
    def __init__(self, tenths=1):
        super().__init__(len(range(tenths)) / 10)


@pytest.mark.parametrize(("between", "expected"), [([1, 200], 10), ([2, 12], 10), ([20, 90], 20)])
def test_an_oracle_searches_integers_if_fractions_fail(between, expected):
    oracle = {"parameter": "tenths", "between": between, "metric": "l1"}
    row = compute_scores({"method": "mine.IntegerScaleNormal", "oracle": oracle}, ["oracle_value"])[
        "oracle_value"
    ]
    assert (row["value"], "edge" in row["note"]) == (expected, expected in between)


def test_an_oracle_gives_the_estimators_own_error_if_nothing_fits():
    oracle = {"parameter": "scale", "between": [0.5, 2], "metric": "l1"}
    row = compute_scores({"method": "mine.Normal", "fault": "column", "oracle": oracle})["l1"]
    assert "one log density per row" in row["note"]


class WithInterval(Normal):
    def interval(self, points, level):
        densities = np.exp(self.score_samples(points))
        return densities * np.where(points[:, 0] > 0, level, 2), densities * (level + 2)


def test_coverage_and_width_of_an_interval():
    rows = compute_scores(
        {"method": "mine.WithInterval"}, ["coverage", "interval_width"], test_point_count=50_000
    )
    assert rows["coverage"]["value"] == pytest.approx(0.5, abs=0.01)
    assert rows["interval_width"]["value"] == pytest.approx(1.475 / (4 * np.pi), rel=0.02)


def test_the_background_has_the_weight_of_one_row():
    entry = {"method": "mine.Normal", "scale": 0.01}
    plain, mixed = (
        compute_scores(entry | {"floor": f}, ["kl"])["kl"]["value"] for f in (False, True)
    )
    assert plain > 1000
    assert mixed == pytest.approx(np.log(51) + 0.3, abs=0.2)


def test_a_users_metric_is_summarized_and_compared(tmp_path):
    study = load_study(
        distributions={"n": {"family": "normal"}},
        dims=[1],
        sizes=[5],
        replicates=3,
        estimators={"e": {"method": "mine.Normal", "vary": {"scale": [2, 0.5]}}},
        metrics=["mine.compute_max_error"],
    )
    _, summary, comparisons = run_study(tmp_path, study)
    assert summary["mean"].tolist() == pytest.approx([0.1995, 0.3989], abs=1e-3)
    assert comparisons.ratio.tolist() == pytest.approx([0.5], abs=1e-3)


ABORTING_SCRIPT = """
import os
from depthdensity.core.process import run_with_log
from depthdensity.study import runner, samples

class AbortingEstimator:
    fits = 0
    def fit(self, rows):
        AbortingEstimator.fits += 1
        if AbortingEstimator.fits == 3:
            os._exit(9)
    def score_samples(self, points):
        return -9 - (points**2).sum(axis=1)

scenario = {"name": "n", "varied": {}, "entry": {"family": "normal"}}
batch = {"seed": 0, "dim": 1, "sizes": [5], "replicates": [0, 9], "scenarios": [scenario]}
entry = {"method": "__main__.AbortingEstimator"}
fit = {"estimator": "e", "depth": "", "varied": {}, "entry": entry}
fit |= {"samples": batch, "metrics": ["l1"], "fresh_points": 9, "probe": [], "fits": 9}
fit["ranges"] = [[5, 0, 9]]
samples.write_samples(batch, [], ["samples.npz"])
run_with_log(lambda: runner.write_scores(fit, ["samples.npz"], ["out.csv"]), "log")
"""


@pytest.mark.slow
def test_an_abort_leaves_its_replicate_in_the_log_and_nothing_else(tmp_path):
    assert subprocess.run([sys.executable, "-c", ABORTING_SCRIPT], cwd=tmp_path).returncode == 9
    assert "replicate 2" in (tmp_path / "log").read_text()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["log", "samples.npz"]
