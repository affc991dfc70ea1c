"""A small study with a user's estimator that can fail, hang or crash on request."""

import signal
import subprocess
import time

import yaml

PLUGIN = """
import os, subprocess, sys, time
from pathlib import Path
from joblib import Parallel, delayed
from scipy.stats import multivariate_normal
from helper import SCALE

class Fragile:
    def fit(self, X):
        assert os.environ["OMP_NUM_THREADS"] == "1"
        if Path("hang").exists():
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
            Path("hanging").touch()
            while Path("hang").exists():
                time.sleep(0.05)
        if Path("pool").exists():
            Parallel(2)(delayed(abs)(value) for value in X[0])
        if Path("abort").exists() and X[0, 0] > 0:
            os.abort()
        if Path("exhaust").exists():
            raise MemoryError("no memory")
        if X[0, 0] > 0:
            raise RuntimeError("no fit,\\ntoday")
        self.normal = multivariate_normal(X.mean(axis=0), SCALE)

    def score_samples(self, X):
        return self.normal.logpdf(X)
"""
USER_ESTIMATORS = {"mine": {"method": "plugin:Fragile"}}
TABLE = "results/mine/replicates.csv"
TIMEOUT_SECONDS = 120


def write_config(project, **changes):
    study = {
        "distributions": {"NA": {"family": "normal"}},
        "dims": [2],
        "sizes": [30],
        "replicates": 6,
        "estimators": {"kernel": {"method": "product_kde", "bandwidth": "ase"}},
        "metrics": ["l1"],
    } | changes
    config = {"seed": 5, "run": ["mine"], "studies": {"mine": study}}
    (project.directory / "config/config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def write_user_study(project, **changes):
    (project.directory / "plugin.py").write_text(PLUGIN)
    (project.directory / "helper.py").write_text("SCALE = 1")
    # `chunk` keeps the six replicates in one job.
    write_config(project, estimators=USER_ESTIMATORS, chunk=6, **changes)


def read_rows(project, table=TABLE):
    return (project.directory / table).read_text().splitlines()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"not true after {TIMEOUT_SECONDS} s"
        time.sleep(0.05)


def start_hanging_run(project, *arguments):
    """Return Snakemake's process, once a fit of the user's estimator is blocked."""
    (project.directory / "hang").touch()
    command = project.build_command("--forceall", TABLE, *arguments)
    process = subprocess.Popen(
        command,
        cwd=project.directory,
        start_new_session=True,
        # A shell ignores SIGINT in its background commands, and their children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: (project.directory / "hanging").exists() or process.poll() is not None)
    (project.directory / "hanging").unlink()
    return process
