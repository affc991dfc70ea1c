"""Numba's cache on disk, shared by processes and by users."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest

MODULE_SOURCE = """
from depthdensity.core.jit import jit

@jit()
def double(x):
    return 2 * x
"""
# Each process waits for the other before it saves its cache index, so without a lock they collide.
CONCURRENT_SCRIPT = """
import sys, time
from pathlib import Path
from numba.core.caching import IndexDataCacheFile
from doubling import double

def wait_at_barrier(stage, timeout):
    Path(f"{stage}-{sys.argv[1]}").touch()
    deadline = time.monotonic() + timeout
    while len([*Path().glob(f"{stage}-*")]) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)

def save_after_barrier(self, overloads, save=IndexDataCacheFile._save_index):
    wait_at_barrier("saving", 2)
    save(self, overloads)

IndexDataCacheFile._save_index = save_after_barrier
wait_at_barrier("started", 60)
double(eval(sys.argv[1]))
"""
SCORES_SCRIPT = """
import json
import numpy as np
from depthdensity.core.registry import load_object
from depthdensity.depths import DEPTHS, depth
from depthdensity.estimators import METHODS

rng = np.random.default_rng(0)
values = {}
data = rng.normal(size=(20, 2))
for name in METHODS:
    model = load_object("method", name, METHODS)()
    values[name] = model.fit(data).score_samples(data[:3]).tolist()
for dim in 1, 2, 3, 4:
    data = rng.normal(size=(12, dim))
    for name in DEPTHS:
        values[f"{name}, d = {dim}"] = depth(data[:3] / 3, data, name).tolist()
for name, value in ("exact", False), ("directions", 20):
    values[f"tukey, {name}"] = depth(data[:3] / 3, data, "tukey", **{name: value}).tolist()
print(json.dumps(values))
"""


@pytest.fixture
def double(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "doubling.py").write_text(MODULE_SOURCE)
    spec = importlib.util.spec_from_file_location("doubling", tmp_path / "doubling.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "doubling", module)
    spec.loader.exec_module(module)
    return module.double


# This test and the last compile for a long time. In this order, two workers get one each.
@pytest.mark.slow
def test_the_compiling_process_gives_the_same_bits_as_later_ones(tmp_path):
    code = (
        "import numpy as np\n"
        "from depthdensity import DepthEnsemble\n"
        "data = np.random.default_rng(4).lognormal(size=(400, 4))\n"
        "print(DepthEnsemble().fit(data).score_samples(data).tolist())"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    outputs = [subprocess.check_output([sys.executable, "-c", code], env=environment) for _ in "ab"]
    assert outputs[0] == outputs[1]


@pytest.mark.slow
def test_concurrent_compilations_are_both_cached(double):
    jobs = [
        subprocess.Popen([sys.executable, "-c", CONCURRENT_SCRIPT, value]) for value in ("1", "1.5")
    ]
    assert [job.wait() for job in jobs] == [0, 0]
    assert (double(1), double(1.25)) == (2, 2.5)
    assert double.stats.cache_hits.total() == 2


@pytest.mark.slow
def test_editing_an_imported_function_invalidates_its_callers(tmp_path):
    caller_source = MODULE_SOURCE.replace("double", "call").replace("2 * x", "double(x)")
    (tmp_path / "caller.py").write_text("from doubling import double" + caller_source)
    command = [sys.executable, "-B", "-c", "from caller import call; print(call(1))"]
    for factor in (2, 30):
        (tmp_path / "doubling.py").write_text(MODULE_SOURCE.replace("2", str(factor)))
        assert int(subprocess.check_output(command, cwd=tmp_path)) == factor


def test_compiles_without_cache_when_another_user_owns_it(double, monkeypatch):
    # Root can open any file, so the PermissionError is simulated.
    def deny_lock_files(path, *arguments, original_open=os.open, **options):
        if str(path).endswith(".lock"):
            raise PermissionError(13, "Permission denied", path)
        return original_open(path, *arguments, **options)

    monkeypatch.setattr(os, "open", deny_lock_files)
    assert double(2) == 4


@pytest.mark.slow
def test_estimators_and_depths_give_the_same_values_with_jit_disabled():
    def compute_values(disabled):
        environment = os.environ | {"NUMBA_DISABLE_JIT": disabled}
        return json.loads(
            subprocess.check_output([sys.executable, "-c", SCORES_SCRIPT], env=environment)
        )

    compiled = compute_values("0")
    interpreted = compute_values("1")
    for name, expected in compiled.items():
        assert interpreted[name] == pytest.approx(expected, rel=1e-3), name
