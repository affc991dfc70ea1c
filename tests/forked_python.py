"""Run Python code in a fork of an interpreter that has imported the third-party libraries.

Those imports take longer than most examples and Snakemake runs do. The fork still imports
`depthdensity` itself, and has its own working directory, environment and exit handlers.
"""

import gc
import multiprocessing
import os
import runpy
import sys
import warnings
from functools import cache
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

from depthdensity.pipeline import fork_server

PRELOADED_MODULES = [
    "matplotlib.pyplot",
    "numba",
    "pandas",
    "ruamel.yaml",
    "scipy.stats",
    "sklearn.datasets",
    "sklearn.mixture",
    "sklearn.model_selection",
    "snakemake.cli",
    "snakemake.report.html_reporter",
]


def run_script(code):
    """Like `python -W error::UserWarning -c code`."""
    return _run_in_fork(_execute_script, [code], Path.cwd())


def run_snakemake(executable, arguments, directory):
    """Like `executable -m snakemake *arguments`, with one job server for all runs.

    What a job prints goes to that server's streams, so it is not in the result.
    """
    arguments = [str(executable), _start_job_server(), [*map(str, arguments)]]
    return _run_in_fork(_execute_snakemake, arguments, directory)


@cache
def _start_job_server():
    fork_server.start_server()
    return os.environ.pop(fork_server.ADDRESS_VARIABLE, "")


def _run_in_fork(function, arguments, directory):
    # As in `fork_server`, only Linux's system libraries are fork-safe.
    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(PRELOADED_MODULES)
    with TemporaryDirectory() as output_directory:
        stream_paths = [Path(output_directory, name) for name in ("stdout", "stderr")]
        process = context.Process(
            target=_call_in_child,
            args=(function, arguments, directory, dict(os.environ), stream_paths),
        )
        process.start()
        process.join()
        return CompletedProcess(arguments, process.exitcode, *map(Path.read_text, stream_paths))


def _call_in_child(function, arguments, directory, environment, stream_paths):
    gc.freeze()
    for descriptor, path in enumerate(stream_paths, start=1):
        with path.open("wb") as stream:
            os.dup2(stream.fileno(), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(directory)
    sys.path.insert(0, str(directory))
    function(*arguments)


def _execute_script(code):
    warnings.simplefilter("error", UserWarning)
    exec(code, {"__name__": "__main__"})


def _execute_snakemake(executable, server_address, arguments):
    os.environ[fork_server.ADDRESS_VARIABLE] = server_address
    fork_server.start_server = lambda: None
    sys.executable = executable
    sys.argv[1:] = arguments
    runpy.run_module("snakemake", run_name="__main__", alter_sys=True)
