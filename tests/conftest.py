import gc
import os
import subprocess
import sys
from pathlib import Path

import forked_python
import pytest

from depthdensity.cli import main

# Tests run side by side, one thread each, as jobs do.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_finish():
    gc.freeze()  # Garbage collections then skip the imported modules and the test items.


class Project:
    """A directory made by `depthdensity init`, run from an environment whose path has a space."""

    def __init__(self, directory):
        self.directory = directory
        environment = directory.with_name(f"{directory.name} environment")
        environment.symlink_to(sys.prefix)
        self.python = environment / Path(sys.executable).relative_to(sys.prefix)
        assert main(["init", str(directory)]) == 0

    def build_command(self, *arguments):
        return [self.python, "-m", "snakemake", "--cores", "2", *arguments]

    def run_snakemake(self, *arguments, check=True, new_interpreter=False):
        """Return the output. With `new_interpreter`, the run also starts its own job server."""
        command = self.build_command(*arguments)
        if new_interpreter:
            result = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
        else:
            result = forked_python.run_snakemake(self.python, command[3:], self.directory)
        assert (result.returncode == 0) == check, result.stdout + result.stderr
        return result.stdout + result.stderr

    def find_files(self, pattern):
        return {file.relative_to(self.directory): file for file in self.directory.glob(pattern)}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "a directory")


@pytest.fixture
def repository():
    return Path(__file__).parents[1]
