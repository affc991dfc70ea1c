"""Benchmarks of studies and whole commands. A command uses every core, and reports wall time."""

import json
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import reference_study
from comparison import Comparison, check_agreement
from inputs import make_normal
from timing import time_call, time_command

from depthdensity.files import shipped
from depthdensity.pipeline.graph import Pipeline
from depthdensity.study.config import load_config
from depthdensity.study.runner import score_replicate
from depthdensity.study.samples import generate_samples, iterate_replicates

REPLICATE_COUNT = 1000
# The reference script takes the same time for each replicate, so a tenth of them is timed.
REFERENCE_REPLICATE_COUNT = 100
TABLE2_CONFIG = {
    "run": ["fraiman1997"],
    # The reference script computes only the ASE, and the study's report would add other metrics.
    "studies": {
        "fraiman1997": {
            "replicates": REPLICATE_COUNT,
            "metrics": ["ase", "bandwidth"],
            "reports": {},
        }
    },
}
SIX_DEPTH_STUDY = {
    "dims": [2, 3, 5, 10],
    "depths": ["mahalanobis", "tukey", "simplicial", "projection", "spatial", "apl"],
}
PANDAS_COPY_SCRIPT = "import pandas; pandas.read_csv('data.csv').to_csv('copy.csv', index=False)"


@cache
def load_table2_plan():
    """Return the plan of the 1997 Table 2 study."""
    config = load_config([shipped("config") / "config.yaml"], TABLE2_CONFIG)
    return Pipeline(config).plans["fraiman1997"]


@cache
def time_reference_study():
    """Return the reference script's seconds for all replicates, and each estimator's mean ASE."""
    (batch,) = load_table2_plan().batches.values()
    samples = [sample for _, sample in generate_samples(batch)][:REFERENCE_REPLICATE_COUNT]
    seconds, mean_errors = time_call(lambda: reference_study.compute_mean_ases(samples))
    return seconds * REPLICATE_COUNT / REFERENCE_REPLICATE_COUNT, mean_errors


def compare_with_reference_study(seconds, errors):
    """Compare the time, and the ASEs in `errors`, of shape (n_estimators, n_replicates)."""
    reference_seconds, reference_errors = time_reference_study()
    mean_errors = np.mean([row[:REFERENCE_REPLICATE_COUNT] for row in errors], axis=1)
    check = check_agreement(mean_errors / reference_errors, 1, "the peer's ASEs, relatively", 5e-3)
    return Comparison(seconds, {"scipy, statsmodels": reference_seconds}, *check)


def compare_table2_in_process():
    """Time the jobs' computation. Imports are excluded, as they are for the reference script."""
    plan = load_table2_plan()
    (batch,) = plan.batches.values()
    specs = [spec | {"metrics": ["ase"]} for spec in plan.fits.values()]

    def compute_errors():
        replicates = list(iterate_replicates(batch, dict(generate_samples(batch)), 0))
        return [
            [next(score_replicate(spec, replicate))["value"] for replicate in replicates]
            for spec in specs
        ]

    return compare_with_reference_study(*time_call(compute_errors))


@contextmanager
def create_project(config):
    """Yield a directory from `init`, and a function that times Snakemake there with `config`."""
    with tempfile.TemporaryDirectory() as directory:
        time_command(["-m", "depthdensity", "init", "."], directory)
        Path(directory, "benchmark.yaml").write_text(json.dumps(config))

        def time_snakemake(*arguments):
            command = ["-m", "snakemake", "--configfile", "benchmark.yaml", *arguments]
            return time_command(command, directory)

        yield Path(directory), time_snakemake


def time_six_depth_workflow():
    """Time the default config, with four dimensions and six depths in the 1997 study."""
    with create_project({"studies": {"fraiman1997": SIX_DEPTH_STUDY}}) as (_, time_snakemake):
        return time_snakemake("--cores", "2")


def compare_table2_in_snakemake():
    """Time the workflow up to the summary, on one core like the reference script."""
    with create_project(TABLE2_CONFIG) as (directory, time_snakemake):
        arguments = ["--cores", "1", "--forceall", "--", "results/fraiman1997/summary.csv"]
        seconds = min(time_snakemake(*arguments)[0] for _ in range(2))
        rows = pd.read_csv(directory / "results/fraiman1997/replicates.csv")
    rows = rows[rows.metric == "ase"].sort_values("replicate")
    errors = [rows.value[rows.estimator == name].to_numpy() for name in ("kernel", "depth")]
    return compare_with_reference_study(seconds, errors)


@contextmanager
def create_data_file(data):
    """Yield a directory with `data` in data.csv, and a function that times `fit` on it."""
    with tempfile.TemporaryDirectory() as directory:
        header = ",".join(f"x{j}" for j in range(data.shape[1]))
        np.savetxt(Path(directory, "data.csv"), data, "%.9g", ",", header=header, comments="")
        command = ["-m", "depthdensity", "fit", "data.csv", "--output", "scores.csv"]
        yield directory, lambda *options: time_command([*command, *options], directory)


def compare_large_file():
    """Compare `fit` on a large file with pandas, which only reads and writes it."""
    with create_data_file(make_normal(10**6, 10)) as (directory, time_fit):
        seconds, megabytes = time_fit("--method", "depth_density")
        pandas_seconds, pandas_megabytes = time_command(["-c", PANDAS_COPY_SCRIPT], directory)
    message = f"{megabytes:.0f} MB, peer's {pandas_megabytes:.0f}"
    return Comparison(seconds, {"pandas, copying it": pandas_seconds}, message)


def generate_tasks():
    """Yield each row's title, and a function that returns its Comparison."""
    title = f"1997 Table 2 study, {REPLICATE_COUNT} replicates"
    yield f"{title}, in one process", compare_table2_in_process
    yield f"{title}, by Snakemake", compare_table2_in_snakemake
    yield "`fit --method depth_density`, 10^6 x 10", compare_large_file
