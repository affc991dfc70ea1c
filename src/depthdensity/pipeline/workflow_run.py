"""One invocation of Snakemake: what its rules call, from the lock to the closing summary.

It uses no `onstart` or `onsuccess` handler, since Snakemake keeps only one of each, ignores those
of a module, and skips them under `--no-hooks`.
"""

import atexit
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir
from functools import cache
from pathlib import Path
from typing import Any

lazy from filelock import FileLock, Timeout

from depthdensity.core.process import raise_garbage_collection_threshold
from depthdensity.pipeline import fork_server
lazy from depthdensity.pipeline.cleaning import find_obsolete_outputs, find_superseded_files
lazy from depthdensity.pipeline.fingerprints import compute_fingerprint
lazy from depthdensity.pipeline.graph import Pipeline
lazy from depthdensity.pipeline.jobs import SCRATCH_DIRECTORY, TEMPORARY_DIRECTORY, Job
lazy from depthdensity.pipeline.manifests import back_up_edited_outputs, is_current, read_manifest
lazy from depthdensity.pipeline.score_index import write_index
lazy from depthdensity.pipeline.simulation import Scheduling
lazy from depthdensity.pipeline.snakemake_config import load_workflow_config
lazy from depthdensity.pipeline.store import LocalStore, RemoteStore, open_store
lazy from depthdensity.study.yaml_file import ConfigError

LOCK_PATH = ".snakemake/run.lock"


class WorkflowRun:
    """The pipeline of one Snakefile or module, given Snakemake's `workflow` and `config`.

    Snakemake reruns a job whose outputs exist only if an input is newer, or if its own records
    differ, and a copied project has no records. So each job with a manifest has a trigger file as
    an input. The trigger is rewritten if the manifest does not match, and is `ancient` if it does.
    """

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        raise_garbage_collection_threshold()
        if workflow.is_main_process and not workflow.output_settings.dryrun:
            fork_server.start_server()
        self._workflow = workflow
        self._unavailable_messages: list[str] = []
        try:
            validated_config = load_workflow_config(workflow, config, self._report_unavailable)
            # The mapping that Snakemake applies to the paths of this module's rules.
            self._store = open_store(workflow.modifier.modify_path)
            self._initial_store = self._store.cache_reads()
            self.pipeline = Pipeline(
                validated_config, self._get_scheduling, self._unavailable_messages
            )
        except ConfigError as error:
            raise SystemExit(f"error: {error}") from None
        self._is_started = False
        self._is_stale_by_manifest: dict[str, bool] = {}
        self._indexed_studies: set[str] = set()
        # Snakemake caches a directory's listing, so every trigger must exist before the first job.
        for manifest_name in self.pipeline.manifest_names:
            if not (path := self._get_trigger_path(manifest_name)).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()

    def check_job(self, job: Job) -> tuple[str, bool]:
        """Return the path of the trigger of a job with a manifest, and whether the job is stale."""
        assert job.manifest
        trigger_path = self._get_trigger_path(job.manifest).as_posix()
        if not self._workflow.is_main_process:  # The main process has decided to run this job.
            return trigger_path, False
        self._save_index(job.study)
        if job.manifest not in self._is_stale_by_manifest:
            self._check_manifest(job)
        return trigger_path, self._is_stale_by_manifest[job.manifest]

    def get_fit_inputs(self, study: str, scores_name: str) -> list[str]:
        """Return the inputs of the job that writes a scores file.

        A stored file that has no job gets an input that no rule makes. Snakemake then discards
        the job, and uses the file as it is.
        """
        self._save_index(study)
        simulation = self.pipeline.simulations.get(study)
        if simulation and scores_name in simulation.index and scores_name not in self.pipeline.jobs:
            return [f"results/{study}/samples/superseded"]
        return self.pipeline.get_job(scores_name).inputs

    def build_command(self, job: Job, inputs: Sequence[str], outputs: Sequence[str]) -> list[str]:
        """Return the job's command, less the path of its log, for Snakemake's paths."""
        if job.manifest and self._may_change_files and not isinstance(self._store, RemoteStore):
            self._back_up_edits(self._store, job)  # Those made since the run began.
        path = job.write_specification(list(inputs)[: len(job.inputs)], list(outputs))
        modules = ",".join([job.function.partition(":")[0], *job.preloaded_modules])
        return [sys.executable, "-P", "-m", fork_server.__name__, modules, path.as_posix()]

    def _report_unavailable(self, study: str, error: ConfigError) -> None:
        self._unavailable_messages.append(f"{study}: NOT run; {error}")
        if self._workflow.is_main_process:
            print(self._unavailable_messages[-1], file=sys.stderr)

    @property
    def _may_change_files(self) -> bool:
        return self._is_started and not self._workflow.touch

    def _get_scheduling(self) -> Scheduling:
        """Start the run, which locks the stored files, and read Snakemake's options."""
        self._start()
        workflow = self._workflow
        resources = workflow.resource_settings
        is_cluster = resources.nodes not in (None, sys.maxsize)
        # A module may have added a prefix to a rule's name.
        forced_rules = {str(name).rpartition("_")[2] for name in workflow.dag_settings.forcerun}
        return Scheduling(
            self._initial_store,
            core_count=(resources.nodes if is_cluster else resources.cores) or 1,
            is_cluster=is_cluster,
            is_forced=workflow.dag_settings.forceall or bool(forced_rules & {"generate", "fit"}),
            is_main_process=workflow.is_main_process,
        )

    def _start(self) -> None:
        """Lock the project, unless Snakemake only describes the jobs."""
        workflow = self._workflow
        if not workflow.is_main_process or workflow.executor_plugin is None or workflow.dryrun:
            return
        _lock_directory(Path.cwd())
        self._is_started = True
        atexit.register(self._finish, Path.cwd())
        if self._may_change_files:
            for name in [*find_obsolete_outputs(self._initial_store, self.pipeline)]:
                self._store.remove_file(name)

    def _save_index(self, study: str | None) -> None:
        """Write the study's index once, before any of its jobs runs."""
        simulations = self.pipeline.simulations
        if self._may_change_files and study in simulations and study not in self._indexed_studies:
            self._indexed_studies.add(study)
            write_index(self._store, study, simulations[study].index)

    def _get_trigger_path(self, manifest_name: str) -> Path:
        return (
            SCRATCH_DIRECTORY
            / "triggers"
            / compute_fingerprint(self._store.get_location(manifest_name))
        )

    def _check_manifest(self, job: Job) -> None:
        assert job.manifest
        is_stale = not is_current(self._initial_store, job)
        self._is_stale_by_manifest[job.manifest] = is_stale
        if is_stale:
            if self._may_change_files:
                self._back_up_edits(self._initial_store, job)
            self._rewrite_trigger(job.manifest, job.products)

    def _rewrite_trigger(self, manifest_name: str, products: Sequence[str]) -> None:
        """Make the trigger newer than the oldest of `products`, as Snakemake requires."""
        trigger_path = self._get_trigger_path(manifest_name)
        # Snakemake ignores a newer input whose content it has recorded.
        trigger_path.write_text(str(time.time_ns()), encoding="ascii")
        paths = filter(os.path.exists, map(self._store.resolve, products))
        oldest_path = min(paths, key=os.path.getmtime, default=None)
        if oldest_path and os.path.getmtime(oldest_path) >= os.path.getmtime(trigger_path):
            os.utime(oldest_path)  # It was copied from a host whose clock is ahead.
            while os.path.getmtime(oldest_path) >= os.path.getmtime(trigger_path):
                time.sleep(0.01)
                trigger_path.touch()

    def _back_up_edits(self, store: LocalStore, job: Job) -> None:
        for names in back_up_edited_outputs(store, job):
            location, backup_location = map(self._store.get_location, names)
            print(
                f"{location} is not as the pipeline wrote it; your version is kept as "
                f"{backup_location}",
                file=sys.stderr,
            )

    def _finish(self, directory: Path) -> None:
        with chdir(directory):
            jobs = [self.pipeline.get_job(name) for name in self._is_stale_by_manifest]
            for study in self.pipeline.plans:
                if study_jobs := [job for job in jobs if job.study == study]:
                    print(*self._finish_study(study, study_jobs), sep="\n", file=sys.stderr)
        for message in self._unavailable_messages:
            print(message, file=sys.stderr)

    def _finish_study(self, study: str, jobs: Sequence[Job]) -> Iterator[str]:
        """Remove the study's superseded files if `jobs` are complete, and yield its summary."""
        manifests = [read_manifest(self._store, job.manifest) for job in jobs]
        for job, manifest in zip(jobs, manifests, strict=True):
            if manifest["fingerprint"] != job.fingerprint:
                yield f"{study}: NOT up to date; the job '{job.description}' has not run"
                return
        if self._may_change_files:
            superseded_names = set(find_superseded_files(self._store, self.pipeline, study))
            for name in superseded_names:
                self._store.remove_file(name)
            index = self.pipeline.simulations[study].index
            write_index(
                self._store,
                study,
                {name: index[name] for name in index if name not in superseded_names},
            )
        for manifest in manifests:
            for failure in (manifest["details"] or {}).get("failures", []):
                yield f"{study}: {failure}"
        locations = [
            f"{kind} in {self._store.get_location(f'{top}/{study}')}/"
            for kind, top in [("tables", "results"), ("figures", "figures")]
            if any(name.startswith(top) for job in jobs for name in job.outputs)
        ]
        yield f"{study}: {', '.join(locations)}"


@cache
def _lock_directory(directory: Path) -> FileLock:
    """Take a lock that the system releases, unlike Snakemake's, when this process is killed."""
    lock = FileLock(directory / LOCK_PATH)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise SystemExit(f"error: another run is using the directory {directory}") from None
    atexit.register(shutil.rmtree, directory / TEMPORARY_DIRECTORY, ignore_errors=True)
    threading.Thread(target=_cancel_timers_at_exit, daemon=True).start()
    return lock


def _cancel_timers_at_exit() -> None:
    """Python waits for timers at exit, and Snakemake's scheduler leaves one of up to a second."""
    threading.main_thread().join()
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.cancel()
