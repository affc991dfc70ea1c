"""Time a Python call, an R call or a command."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numba.core.event import install_recorder

# A child's peak memory starts from its parent's, so a small intermediate process launches it.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def time_call(function, budget_seconds=0.5):
    """Return the minimum CPU seconds over several calls of `function`, and its result.

    A call that compiles is not counted. A call that exceeds `budget_seconds` is not repeated.
    """
    timings = []
    while sum(timings) < budget_seconds and (len(timings) < 3 or sum(timings[1:]) < 0.1):
        with install_recorder("numba:compile") as compilations:
            start = time.process_time()
            result = function()
            elapsed = time.process_time() - start
        if not compilations.buffer:
            timings.append(elapsed)
    return min(timings), result


def time_r_call(expression, data, points):
    """Return the seconds and the value of an R `expression` in the matrices `data` and `points`.

    R's start-up and the reading of the matrices are not timed.
    """
    script = Path(__file__).with_name("time_call.R")
    with tempfile.TemporaryDirectory() as directory:
        data.tofile(Path(directory, "data"))
        points.tofile(Path(directory, "points"))
        command = ["Rscript", script, directory, expression, str(data.shape[1])]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        result = np.fromfile(Path(directory, "result"))
    return result[0], result[1:]


def time_fastest_r_call(expressions, data, points):
    """Return the result of `time_r_call` for the fastest of equivalent `expressions`."""
    runs = [time_r_call(expression, data, points) for expression in expressions]
    return min(runs, key=lambda run: run[0])


def time_command(arguments, directory):
    """Return the wall seconds of `python ARGUMENTS` on all cores, and its largest process in MB."""
    environment = {
        name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")
    }
    process = subprocess.run(
        [sys.executable, "-c", LAUNCHER_SCRIPT, sys.executable, *arguments],
        cwd=directory,
        env=environment,
        capture_output=True,
        text=True,
    )
    if process.returncode:
        raise RuntimeError(process.stderr[-3000:])
    seconds, megabytes = map(float, process.stdout.split())
    return seconds, megabytes
