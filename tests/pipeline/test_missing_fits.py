"""A revised config runs only the fits that are not stored. Jobs run here, without Snakemake."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml

from depthdensity.cli import main
from depthdensity.pipeline.cleaning import find_superseded_files
from depthdensity.pipeline.graph import Pipeline
from depthdensity.pipeline.score_index import partition_fits, write_index
from depthdensity.pipeline.simulation import Scheduling
from depthdensity.pipeline.store import LocalStore
from depthdensity.study.config import load_config

ESTIMATOR = """
import os

class Counted:
    def fit(self, X):
        with open("fits.txt", "a") as file:
            file.write(".")
        if os.path.exists("exhaust") and X[0, 0] > 0:
            raise MemoryError
        self.mean = X.mean(axis=0)

    def score_samples(self, X):
        return -((X - self.mean) ** 2).sum(axis=1) / 2 - X.shape[1]
"""
COUNTED = {"method": "counted_estimator.Counted"}
STUDY = {
    "distributions": {"normal": {"family": "normal"}},
    "dims": [1],
    "sizes": [20],
    "replicates": 10,
    "fresh_points": 500,
    "estimators": {"first": COUNTED},
    "metrics": ["l1", "kl"],
}
STORE = LocalStore()


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("counted_estimator.py").write_text(ESTIMATOR)
    yield
    for module in ("counted_estimator", "user_metric"):
        sys.modules.pop(module, None)


def load_pipeline(changes, **scheduling):
    study = {key: value for key, value in (STUDY | changes).items() if value is not None}
    Path("c.yaml").write_text(yaml.safe_dump({"seed": 1, "studies": {"s": study}}, sort_keys=False))
    return Pipeline(load_config(["c.yaml"]), partial(Scheduling, **scheduling))


def run_job(job):
    for name in job.products:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
    job.run(job.inputs, job.products)


def count_executed_fits(changes, **scheduling):
    """Run the jobs that Snakemake would, and return the number of calls of `Counted.fit`."""
    Path("fits.txt").write_text("")
    pipeline = load_pipeline(changes, **scheduling)
    simulation = pipeline.simulations["s"]
    write_index(STORE, "s", simulation.index)
    for job in simulation.jobs:
        if job.manifest or not Path(job.outputs[0]).exists():
            run_job(job)
    for name in [*find_superseded_files(STORE, pipeline, "s")]:
        STORE.remove_file(name)
    return len(Path("fits.txt").read_text())


def read_tables():
    return {path.name: path.read_bytes() for path in Path("results/s").glob("*.csv")}


def compute_fresh_tables(changes):
    Path("results").rename("revised")
    count_executed_fits(changes)
    return read_tables()


@pytest.mark.slow
def test_each_revision_runs_only_its_new_fits():
    grown = {"replicates": 12, "sizes": [30, 20]}
    final = grown | {"replicates": 13, "sizes": [30], "metrics": ["kl", "ase"]}
    revisions = [
        ({}, 10),
        ({"replicates": 12}, 2),
        (grown, 12),
        (grown | {"metrics": ["kl"]}, 0),
        ({"replicates": 3, "sizes": [30]}, 0),
        (grown | {"chunk": 5, "probe": [1]}, 0),
        (grown | {"estimators": {"second": COUNTED}}, 24),
        (grown | {"estimators": {"first": COUNTED | {"label": "A"}, "second": COUNTED}}, 0),
        (grown | {"sizes": [30], "metrics": ["ase"]}, 12),
        (final, 1),
    ]
    fit_counts = [count_executed_fits(changes, core_count=3) for changes, _ in revisions]
    assert fit_counts == [expected for _, expected in revisions]
    assert read_tables() == compute_fresh_tables(final)


@pytest.mark.slow
@pytest.mark.parametrize("is_dataset", [False, True])
def test_only_the_fits_that_ran_out_of_memory_are_repeated(is_dataset):
    changes = {}
    if is_dataset:
        # The first training row is positive in every fold but the one that holds out the 9.
        Path("data.csv").write_text("x\n9\n" + "".join(f"-{i}.5\n" for i in range(29)))
        changes = dict.fromkeys(["distributions", "dims", "sizes", "replicates", "metrics"])
        changes["datasets"] = {"data": {"file": "data.csv"}}
    Path("exhaust").touch()
    assert count_executed_fits(changes) == 10
    failed_count = read_tables()["replicates.csv"].count(b"MemoryError") // (1 if is_dataset else 2)
    assert 0 < failed_count < 10
    assert count_executed_fits(changes) == failed_count
    Path("exhaust").unlink()
    assert [count_executed_fits(changes) for _ in range(2)] == [failed_count, 0]
    assert len([*Path("results/s/cells").rglob("*.csv")]) == 2
    assert read_tables() == compute_fresh_tables(changes)


def test_an_edited_metric_is_computed_again_only_while_it_is_listed():
    changes = {"replicates": 2, "metrics": ["l1", "user_metric.score"]}
    code = "def score(model, truth, sample, fresh): return 1"
    Path("user_metric.py").write_text(code)
    assert count_executed_fits(changes) == 2
    Path("user_metric.py").write_text(code + "0")
    assert count_executed_fits(changes | {"metrics": ["l1"]}) == 0
    assert count_executed_fits(changes) == 2
    assert len([*Path("results/s/cells").rglob("*.csv")]) == 1


def test_a_node_builds_the_main_processes_jobs_while_they_end():
    count_executed_fits({"replicates": 2})
    changes = {"replicates": 12}
    simulation = load_pipeline(changes, core_count=3).simulations["s"]
    write_index(STORE, "s", simulation.index)
    assert len(simulation.jobs) == 5
    for job in simulation.jobs[:3]:
        run_job(job)
        node_jobs = load_pipeline(changes, is_main_process=False).simulations["s"].jobs
        assert node_jobs == simulation.jobs
    # The run is killed before its last fit job.
    assert count_executed_fits(changes) == simulation.jobs[3].spec["fits"]


@pytest.mark.parametrize(
    ("changes", "expected_fit_counts"),
    [
        ({}, [25] * 4),
        ({"chunk": 60}, [60, 40]),
        ({"dims": [1, 2, 3, 4, 5]}, [100] * 5),
        ({"estimators": {"cheap": {"method": "product_kde"}}}, [100]),
    ],
)
def test_slow_fits_are_split_over_the_cores(changes, expected_fit_counts):
    pipeline = load_pipeline(changes | {"replicates": 100}, core_count=4)
    jobs = pipeline.simulations["s"].jobs
    assert [job.spec["fits"] for job in jobs if "fits" in job.spec] == expected_fit_counts


def test_a_partition_has_each_selected_fit_once():
    rng = np.random.default_rng(0)
    for part_count in range(1, 20):
        mask = rng.random((3, 12)) < rng.uniform(0.2, 1)
        parts = [*partition_fits(mask, [0, 1, 2], 100, part_count)]
        counts = np.zeros(mask.shape, int)
        for n, start, stop in (fit_range for part in parts for fit_range in part):
            counts[n, start - 100 : stop - 100] += 1
        assert len(parts) <= part_count
        assert (counts == mask).all()


@pytest.mark.slow
def test_plan_counts_the_stored_fits(capsys):
    count_executed_fits({})
    load_pipeline({"replicates": 12})
    assert main(["plan", "s", "--configfile", "c.yaml", "--seconds", "1e-9"]) == 0
    assert "Stored fits: 10; still to run: 2." in capsys.readouterr().out
