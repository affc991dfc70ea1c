"""The jobs that generate a study's samples, run its missing fits and aggregate its scores."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from depthdensity.depths import DEPTHS
from depthdensity.estimators import METHODS
from depthdensity.pipeline.fingerprints import (
    SourceFinder,
    cache_source_finder,
    compute_fingerprint,
    compute_library_fingerprint,
)
from depthdensity.pipeline.jobs import Job, get_aggregate_names, get_manifest_name
from depthdensity.pipeline.manifests import read_manifest
from depthdensity.pipeline.resources import estimate_parallel_seconds
from depthdensity.pipeline.score_index import (
    FitGroup,
    FitMask,
    IndexEntry,
    partition_fits,
    read_index,
)
from depthdensity.pipeline.store import LocalStore
from depthdensity.study.grid import Scenario, Variant
from depthdensity.study.plan import Plan, count_fits
from depthdensity.study.samples import Spec

# The least estimated time of a job that results from a split. A local job costs about 0.1 s to
# start, and a cluster's several seconds; the estimates are several times too high.
MIN_LOCAL_JOB_SECONDS = 5
MIN_CLUSTER_JOB_SECONDS = 30


@dataclass(frozen=True)
class Scheduling:
    """What a run's fit jobs depend on, besides the config.

    Attributes
    ----------
    store : LocalStore
        The project's files.
    core_count : int
        The number of jobs that can run at once.
    is_cluster : bool
        Whether jobs are submitted to a cluster.
    is_forced : bool
        Whether stored fits run again.
    is_main_process : bool
        If false, the jobs are those that the main process wrote to the index.
    """

    store: LocalStore = field(default_factory=LocalStore)
    core_count: int = 1
    is_cluster: bool = False
    is_forced: bool = False
    is_main_process: bool = True


class Simulation:
    """A study's generate, fit and aggregate jobs, given the scores that are stored.

    Attributes
    ----------
    jobs : list of Job
        In the order of the stages. A stored file that this config would not write has no job.
    index : dict
        The entries of the stored files and of those that the run will write.
    groups : dict
        The `FitGroup` of each key of `plan.fits`; the batches of a scenario have the same one.
    pending_jobs : dict
        The fit jobs that have to run, for each key of `plan.fits` that has any.
    """

    def __init__(
        self,
        study: str,
        plan: Plan,
        scheduling: Scheduling,
        find_sources: SourceFinder | None = None,
    ) -> None:
        self._study = study
        self._plan = plan
        self._scheduling = scheduling
        self._find_sources = find_sources or cache_source_finder()
        self._generate_jobs = {batch: self._create_generate_job(batch) for batch in plan.batches}
        self._groups_by_fingerprint: dict[str, FitGroup] = {}
        self.groups = {key: self._get_group(*key) for key in plan.fits}
        self.index = read_index(scheduling.store, study)
        stored_names = set()
        if scheduling.is_main_process:
            stored_names = set(scheduling.store.list_files(f"results/{study}"))
            self.index = {name: self.index[name] for name in self.index if name in stored_names}
        for name, entry in self.index.items():
            if group := self._groups_by_fingerprint.get(entry.group):
                group.add_entry(name, entry)
        pending_names = set(self._index_missing_fits()) if scheduling.is_main_process else set()

        score_names = [
            name
            for group in self._groups_by_fingerprint.values()
            for name in group.list_used_files()
        ]
        keys = {
            (self._generate_jobs[key[0]].outputs[0], group.fingerprint): key
            for key, group in self.groups.items()
        }
        self.jobs = list(self._generate_jobs.values())
        self.pending_jobs: dict[tuple[str, str], list[Job]] = {}
        for name in score_names:
            entry = self.index[name]
            key = keys.get((entry.samples, entry.group))
            if not key or entry.metrics != self.groups[key].metrics:
                continue
            job = self._create_fit_job(*key, name)
            if name in pending_names:
                self.pending_jobs.setdefault(key, []).append(job)
            # Snakemake would repeat a stored file's job if it generated the job's samples again.
            elif scheduling.is_main_process and entry.samples not in stored_names:
                continue
            self.jobs.append(job)
        self.jobs.append(self._create_aggregate_job(score_names))

    def list_retained_files(self) -> Iterator[str]:
        """Yield the names of the scores files that are still valid, and of their logs."""
        for group in self._groups_by_fingerprint.values():
            for name in group.list_retained_files():
                yield from (name, self._get_fit_log_name(name))

    def _create_generate_job(self, batch: str) -> Job:
        spec = self._plan.batches[batch]
        entries = [scenario["entry"] for scenario in spec.get("scenarios", [spec])]
        sources = self._find_sources(entries, [], self._plan.study.inputs)
        fingerprint = compute_fingerprint(
            self._study, spec, compute_library_fingerprint(), sources.fingerprint
        )
        return Job(
            function="depthdensity.study.samples:write_samples",
            spec=spec,
            fingerprint=fingerprint,
            description=f"generate {self._study}: {self._describe_samples(spec)}",
            log=f"logs/{self._study}/generate/{batch}.{fingerprint}.log",
            study=self._study,
            outputs=[f"results/{self._study}/samples/{batch}.{fingerprint}.npz"],
            sources=sources.files,
        )

    def _get_group(self, batch: str, variant: str) -> FitGroup:
        spec = self._plan.fits[batch, variant]
        samples = spec["samples"]
        entries = [scenario["entry"] for scenario in samples.get("scenarios", [samples])]
        fingerprint = compute_fingerprint(
            self._study,
            {key: samples[key] for key in samples if key not in ("sizes", "replicates")},
            [spec[key] for key in (*Variant._fields, "fresh_points")],
            compute_library_fingerprint(),
            self._find_sources(entries, [], self._plan.study.inputs).fingerprint,
            self._find_sources([spec["entry"]]).fingerprint,
        )
        if fingerprint not in self._groups_by_fingerprint:
            metrics = {
                metric: compute_fingerprint(
                    self._find_sources([], [metric]).fingerprint,
                    metric == "point_error" and spec["probe"],
                )
                for metric in spec["metrics"]
            }
            sizes = [n for n, _, _ in spec["ranges"]]
            group = FitGroup(fingerprint, sizes, self._plan.replicate_count, metrics)
            self._groups_by_fingerprint[fingerprint] = group
        return self._groups_by_fingerprint[fingerprint]

    def _index_missing_fits(self) -> Iterator[str]:
        """Add an entry for each job that has to run, and yield the name of its file."""
        manifest = read_manifest(
            self._scheduling.store, get_manifest_name(self._study, "aggregate")
        )
        retried_fits = (manifest["details"] or {}).get("retried_fits", {})
        group_masks = {
            fingerprint: group.find_missing_fits(retried_fits) | self._scheduling.is_forced
            for fingerprint, group in self._groups_by_fingerprint.items()
        }
        masks = {}
        for key, spec in self._plan.fits.items():
            replicates = slice(*spec["samples"]["replicates"])
            if (mask := group_masks[self.groups[key].fingerprint][:, replicates]).any():
                masks[key] = mask
        for (batch, variant), job_count in self._count_jobs(masks).items():
            group = self.groups[batch, variant]
            samples_name = self._generate_jobs[batch].outputs[0]
            start, _ = self._plan.batches[batch]["replicates"]
            # A retry must not have the name of the file whose rows it replaces.
            retried_names = [name for name in retried_fits if name in group.entries]
            for ranges in partition_fits(masks[batch, variant], group.sizes, start, job_count):
                entry = IndexEntry(group.fingerprint, samples_name, ranges, group.metrics)
                fingerprint = compute_fingerprint(entry, retried_names)
                name = f"results/{self._study}/cells/{batch}/{variant}.{fingerprint}.csv"
                self.index.pop(name, None)
                self.index[name] = entry
                group.add_entry(name, entry)
                yield name

    def _count_jobs(self, masks: Mapping[tuple[str, str], FitMask]) -> dict[tuple[str, str], int]:
        """Return the number of jobs for the missing fits of each batch and variant.

        Any variant may be the slow one, so each gets enough jobs for all cores. That adds fewer
        than `core_count` jobs per variant, however many batches there are.
        """
        scheduling = self._scheduling
        if self._plan.study.chunk or scheduling.core_count == 1:
            return dict.fromkeys(masks, 1)
        min_seconds = MIN_CLUSTER_JOB_SECONDS if scheduling.is_cluster else MIN_LOCAL_JOB_SECONDS
        seconds = {}
        variant_seconds = defaultdict[str, float](float)
        for key, mask in masks.items():
            seconds[key] = mask.mean() * estimate_parallel_seconds(self._plan.fits[key])
            variant_seconds[key[1]] += seconds[key]
        return {
            key: min(
                ceil(scheduling.core_count * (seconds[key] / variant_seconds[key[1]])),
                max(1, int(seconds[key] / min_seconds)),
            )
            for key in masks
        }

    def _create_fit_job(self, batch: str, variant: str, name: str) -> Job:
        ranges = self.index[name].ranges
        spec = {**self._plan.fits[batch, variant], "ranges": ranges, "fits": count_fits(ranges)}
        generate_job = self._generate_jobs[batch]
        sizes, starts, stops = zip(*ranges, strict=True)
        extent = {"sizes": sorted(set(sizes)), "replicates": [min(starts), max(stops)]}
        description = self._describe_samples(spec["samples"] | extent)
        if spec["fits"] < len(extent["sizes"]) * (max(stops) - min(starts)):
            description += f" ({spec['fits']} missing fits)"
        label = Variant(*(spec[key] for key in Variant._fields)).label
        return Job(
            function="depthdensity.study.runner:write_scores",
            spec=spec,
            fingerprint=name.split(".")[-2],
            description=f"fit {self._study}: {description}: {label}",
            log=self._get_fit_log_name(name),
            study=self._study,
            inputs=generate_job.outputs,
            outputs=[name],
            sources=generate_job.sources
            | self._find_sources([spec["entry"]], spec["metrics"]).files,
            preloaded_modules=_get_builtin_modules(spec),
        )

    def _get_fit_log_name(self, scores_name: str) -> str:
        stem = scores_name.removeprefix(f"results/{self._study}/cells/").removesuffix(".csv")
        return f"logs/{self._study}/fit/{stem}.log"

    def _create_aggregate_job(self, score_names: list[str]) -> Job:
        spec = self._plan.study.aggregation
        return Job(
            function="depthdensity.study.summary:aggregate_scores",
            spec=spec,
            fingerprint=compute_fingerprint(spec, score_names),
            description=f"aggregate {self._study}",
            log=f"logs/{self._study}/aggregate.log",
            study=self._study,
            inputs=score_names,
            outputs=get_aggregate_names(self._study),
            manifest=get_manifest_name(self._study, "aggregate"),
        )

    def _describe_samples(self, spec: Spec) -> str:
        if "dataset" in spec:
            parts = [spec["dataset"]]
        else:
            parts = [
                *(Scenario(**fields).label for fields in spec["scenarios"]),
                f"d = {spec['dim']}",
                f"n = {'/'.join(map(str, spec['sizes']))}",
            ]
        start, stop = spec["replicates"]
        if stop - start < self._plan.replicate_count:
            parts.append(f"{'folds' if 'dataset' in spec else 'replicates'} {start} to {stop - 1}")
        return ", ".join(parts)


def _get_builtin_modules(fit_spec: Mapping[str, Any]) -> list[str]:
    method_path = METHODS.get(fit_spec["entry"]["method"])
    depth_path = DEPTHS.get(fit_spec["depth"].partition("(")[0])
    return [path.partition(":")[0] for path in (method_path, depth_path) if path]
