"""One job: the function that it calls, its files, and the command that runs it."""

import json
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

from depthdensity.core.atomic_write import write_atomically, write_text
from depthdensity.core.process import run_with_log
from depthdensity.pipeline.fingerprints import compute_file_checksum, compute_fingerprint

# No result depends on this directory, so a project may be copied without it.
SCRATCH_DIRECTORY = Path(".snakemake/depthdensity")
# Job specifications and staged outputs. Each run removes it when it ends.
TEMPORARY_DIRECTORY = SCRATCH_DIRECTORY / "temporary"
FINGERPRINTED_NAME = re.compile(r"(?P<stem>.+/[\w-]+)\.[0-9a-f]{16}\.(?:npz|csv|log)")
AGGREGATE_TABLES = ("replicates", "summary", "comparisons")


def get_aggregate_names(study: str) -> list[str]:
    """Return the names of the study's replicates, summary and comparisons files."""
    return [f"results/{study}/{table}.csv" for table in AGGREGATE_TABLES]


def get_manifest_name(study: str, job_name: str) -> str:
    """Return the name of the manifest of one of the study's jobs."""
    return f"results/{study}/stamps/{job_name}.json"


@dataclass(kw_only=True)
class Job:
    """A call of `function(spec, input_paths, output_paths)`.

    `inputs`, `outputs`, `manifest` and `log` are names relative to the project. A module's prefix
    or a storage provider moves the files, so their paths come from Snakemake.

    A job either has `fingerprint` in the name of its output, or has a `manifest`: a file with the
    fingerprint, the checksums of the inputs and outputs, and the details that `function` returns:
    lines on its `failures`, and the `retried_fits` of each input, for the next run to repeat.

    `sources` has the checksums of the user's files that the fingerprint covers.
    """

    function: str
    spec: Any
    fingerprint: str
    description: str
    log: str
    study: str | None = None
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    manifest: str | None = None
    sources: dict[str, str | None] = field(default_factory=dict)
    preloaded_modules: list[str] = field(default_factory=list)

    @property
    def products(self) -> list[str]:
        """The outputs of the job's rule, in order."""
        return [self.manifest, *self.outputs] if self.manifest else self.outputs

    @property
    def checked_inputs(self) -> list[str]:
        """The inputs whose checksums the manifest holds. A fingerprint identifies the others."""
        return [name for name in self.inputs if not FINGERPRINTED_NAME.fullmatch(name)]

    def write_specification(self, input_paths: Sequence[str], product_paths: Sequence[str]) -> Path:
        """Write the file that `run_job` reads, and return its path."""
        specification = {
            "job": vars(self),
            "input_paths": input_paths,
            "product_paths": product_paths,
            "module_search_path": sys.path,
        }
        text = json.dumps(specification, default=str)
        path = TEMPORARY_DIRECTORY / f"{compute_fingerprint(text)}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_text(path, text)
        return path

    def run(self, input_paths: Sequence[str], product_paths: Sequence[str]) -> None:
        """Call the function in this process."""
        if not self.manifest:
            self._call_function(input_paths, product_paths)
            return
        manifest_path, *output_paths = product_paths
        TEMPORARY_DIRECTORY.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=TEMPORARY_DIRECTORY) as staging_directory:
            staged_paths = [str(Path(staging_directory, name)) for name in self.outputs]
            for path in staged_paths:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
            paths = dict(
                zip(self.inputs + self.outputs, [*input_paths, *staged_paths], strict=True)
            )
            input_checksums = {
                name: compute_file_checksum(paths[name]) for name in self.checked_inputs
            }
            details = self._call_function(input_paths, staged_paths)
            if details:
                details["retried_fits"] = {
                    self.inputs[index]: ranges for index, ranges in details["retried_fits"].items()
                }
            manifest = {
                "fingerprint": self.fingerprint,
                "read": input_checksums,
                "wrote": {name: compute_file_checksum(paths[name]) for name in self.outputs},
                "details": details,
            }
            # The manifest goes first, so that no output of a killed job looks edited by hand.
            write_text(manifest_path, json.dumps(manifest, indent=2) + "\n")
            for staged_path, output_path in zip(staged_paths, output_paths, strict=True):
                with write_atomically(output_path) as temporary_path:
                    shutil.move(staged_path, temporary_path)

    def _call_function(self, input_paths: Sequence[str], output_paths: Sequence[str]) -> Any:
        details = resolve_name(self.function)(self.spec, input_paths, output_paths)
        for source, checksum in self.sources.items():
            if compute_file_checksum(source) != checksum:
                for path in output_paths:
                    Path(path).unlink(missing_ok=True)
                raise RuntimeError(f"{source} changed during the run; run snakemake again")
        return details


def run_job(specification_path: str, log_path: str) -> str | None:
    """Run the job in a specification file, and return its error message if it fails."""
    specification = json.loads(Path(specification_path).read_bytes())
    # Snakemake and a user's Snakefile extend the path on which the config's modules were found.
    sys.path += [path for path in specification["module_search_path"] if path not in sys.path]
    job = Job(**specification["job"])
    return run_with_log(
        lambda: job.run(specification["input_paths"], specification["product_paths"]), log_path
    )
