"""The metric `seconds` includes the CPU time of an estimator's worker processes."""

import multiprocessing
import os
import subprocess
import sys

import psutil
import pytest
from studies import compute_scores

WORKER_SECONDS = 0.5
TICK_TOLERANCE = 0.05  # The operating system counts another process's time in ticks of 0.01 s.
ESTIMATOR = f"""
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from joblib.externals.loky import get_reusable_executor


def consume_cpu():
    deadline = time.process_time() + {WORKER_SECONDS}
    while time.process_time() < deadline:
        pass


class PoolEstimator:
    def __init__(self, pool):
        self.pool = pool

    def fit(self, X):
        if self.pool == "loky":
            get_reusable_executor(1).submit(consume_cpu).result()
        elif self.pool:
            with ProcessPoolExecutor(1, get_context(self.pool)) as executor:
                executor.submit(consume_cpu).result()
"""
# In a process of its own, so that no pool or fork server outlives the test.
SCRIPT = """
import sys
from studies import make_replicate
from depthdensity.study.fitting import fit_replicate

for pool in sys.argv[1], "":
    entry = {"method": "pool_estimator:PoolEstimator", "pool": pool}
    print(fit_replicate(entry, "pool", "", make_replicate()).seconds)
"""


@pytest.mark.slow
@pytest.mark.parametrize("pool", sorted({*multiprocessing.get_all_start_methods(), "loky"}))
def test_worker_cpu_time_is_counted_in_its_own_fit_only(pool, tmp_path, monkeypatch, request):
    (tmp_path / "pool_estimator.py").write_text(ESTIMATOR)
    monkeypatch.setenv("PYTHONPATH", str(request.path.parents[1]), prepend=os.pathsep)
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, pool], cwd=tmp_path)
    with_pool, without_pool = map(float, output.split())
    assert with_pool >= WORKER_SECONDS - TICK_TOLERANCE
    assert without_pool < with_pool / 2


def test_a_built_in_estimator_is_timed_without_listing_processes(monkeypatch):
    monkeypatch.delattr(psutil.Process, "children")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
        assert compute_scores({"method": "normal"}, ["seconds"])["seconds"]["value"] > 0
