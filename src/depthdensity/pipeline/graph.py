"""The jobs that a config asks for, with their files and fingerprints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from depthdensity.pipeline.fingerprints import (
    cache_source_finder,
    compute_file_checksum,
    compute_fingerprint,
    compute_library_fingerprint,
)
from depthdensity.pipeline.jobs import Job, get_aggregate_names, get_manifest_name
from depthdensity.pipeline.provenance import build_provenance
from depthdensity.pipeline.reports import add_report_metrics, build_render_spec, list_study_reports
from depthdensity.pipeline.simulation import Scheduling, Simulation
from depthdensity.report.definitions import MATPLOTLIBRC, Report
from depthdensity.report.figure_text import warn_about_invalid_mathtext
from depthdensity.study.config_schema import Config
from depthdensity.study.plan import Plan
from depthdensity.study.yaml_file import ConfigError

REPLICATION_MARKDOWN = "results/replication.md"
REPLICATION_HTML = "results/replication.html"
REPLICATION_MANIFEST = "results/replication.stamp.json"
UNAVAILABLE_TARGET = "results/unavailable"  # Its job always fails.
REPLICATED_REPORTS = ("fraiman1997", "scottwand_tables", "scottwand_example")
# Matplotlib imports these only when it saves a figure.
DRAWING_MODULES = [
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_pdf",
    "fontTools.subset",
    "PIL.PngImagePlugin",
]


@dataclass
class Rendering:
    """One report of one study, with the job that renders it."""

    study: str
    name: str
    report: Report
    job: Job

    @property
    def titles(self) -> dict[str, str]:
        """The title of each output, by name."""
        return self.report.list_outputs(self.study)


class Pipeline:
    """The jobs of the studies that `config` runs.

    `get_scheduling` is called when a job is first needed, because Snakemake sets its options only
    after it has parsed the rules. `unavailable_messages` has a line for each study that was removed
    from `config.run` because it lacks a dependency.
    """

    def __init__(
        self,
        config: Config,
        get_scheduling: Callable[[], Scheduling] = Scheduling,
        unavailable_messages: Sequence[str] = (),
    ) -> None:
        self.unavailable_messages = unavailable_messages
        self.plans = {
            study: Plan(config.seed, add_report_metrics(config.studies[study]))
            for study in config.run
        }
        self._get_scheduling = get_scheduling
        self._report_jobs: dict[str, Job] = {}
        self.renderings: list[Rendering] = []
        self._find_sources = cache_source_finder()
        for study, plan in self.plans.items():
            self._add_report_jobs(study, plan)
        self._check_outputs_differ()
        self._add_replication_job()

    @cached_property
    def simulations(self) -> dict[str, Simulation]:
        """The jobs that compute each study's results."""
        scheduling = self._get_scheduling()
        return {
            study: Simulation(study, plan, scheduling, self._find_sources)
            for study, plan in self.plans.items()
        }

    @cached_property
    def jobs(self) -> dict[str, Job]:
        """Every job, by its first product."""
        simulations = self.simulations.values()
        jobs = {job.products[0]: job for simulation in simulations for job in simulation.jobs}
        return jobs | self._report_jobs

    @property
    def manifest_names(self) -> list[str]:
        """The names of all jobs' manifests."""
        return [
            *(get_manifest_name(study, "aggregate") for study in self.plans),
            *self._report_jobs,
        ]

    @property
    def targets(self) -> list[str]:
        """The default rule's inputs, which cannot be made if a study is unavailable."""
        return self.result_names + ([UNAVAILABLE_TARGET] if self.unavailable_messages else [])

    @property
    def result_names(self) -> list[str]:
        """The names of all tables, figures and pages."""
        tables = [name for study in self.plans for name in get_aggregate_names(study)]
        return tables + [name for job in self._report_jobs.values() for name in job.outputs]

    def get_job(self, product: str) -> Job:
        """Return the job whose first product has this name."""
        if product not in self.jobs:
            raise ConfigError(
                f"the config makes no {product}; if a run is under way, then its config or code "
                "has changed since it began"
            )
        return self.jobs[product]

    def _add_job(self, **fields: Any) -> Job:
        job = Job(**fields)
        self._report_jobs[job.products[0]] = job
        return job

    def _add_report_jobs(self, study: str, plan: Plan) -> None:
        design = plan.study.model_dump(exclude_unset=True, exclude={"chunk"})
        entries = [
            *plan.study.datasets.values(),
            *(scenario.entry for scenario in plan.study.list_scenarios()),
            *(variant.entry for variant in plan.study.list_variants()),
        ]
        sources = self._find_sources(entries, plan.study.scores, plan.study.inputs)
        warn_about_invalid_mathtext(plan.study)
        for name, report, options in list_study_reports(plan.study):
            # Only the overview describes the other reports.
            report_design = design if name == "overview" else design | {"reports": {}}
            spec = build_render_spec(report, options, plan.seed, report_design)
            job = self._add_job(
                function="depthdensity.report.render:write_report",
                spec=spec,
                fingerprint=compute_fingerprint(
                    spec,
                    compute_library_fingerprint(True),
                    report.uses_results and sources.fingerprint,
                    bool(report.figures) and compute_file_checksum(MATPLOTLIBRC),
                ),
                description=f"render {study}: {name}",
                log=f"logs/{study}/render/{name}.log",
                study=study,
                inputs=get_aggregate_names(study) if report.uses_results else [],
                outputs=list(report.list_outputs(study)),
                manifest=get_manifest_name(study, f"render_{name}"),
                sources=sources.files if report.uses_results else {},
                preloaded_modules=[report.module, *DRAWING_MODULES],
            )
            self.renderings.append(Rendering(study, name, report, job))
        record = build_provenance(study, plan.seed, plan.study, sources)
        self._add_job(
            function="depthdensity.pipeline.provenance:write_provenance",
            spec=record,
            fingerprint=compute_fingerprint(record, compute_library_fingerprint(True)),
            description=f"provenance {study}",
            log=f"logs/{study}/provenance.log",
            study=study,
            inputs=get_aggregate_names(study),
            outputs=[f"results/{study}/provenance.json"],
            manifest=get_manifest_name(study, "provenance"),
        )

    def _add_replication_job(self) -> None:
        """The page reads every study that makes one of the papers' reports."""
        spec: dict[str, Any] = {}
        inputs: list[str] = []
        for rendering in self.renderings:
            if rendering.name in REPLICATED_REPORTS:
                job = rendering.job
                run = {"input_index": len(inputs), "options": job.spec["options"]}
                spec.setdefault(rendering.name, []).append(run)
                inputs += job.outputs + job.inputs
        if spec:
            self._add_job(
                function="depthdensity.papers.replication:write_page",
                spec=spec,
                fingerprint=compute_fingerprint(spec, inputs, compute_library_fingerprint(True)),
                description="replication: a verdict on each printed result",
                log="logs/replication.log",
                inputs=inputs,
                outputs=[REPLICATION_MARKDOWN, REPLICATION_HTML],
                manifest=REPLICATION_MANIFEST,
            )

    def create_reference_job(self) -> Job:
        """Return the job that copies the targets to the reference directories."""
        spec = {"studies": list(self.plans), "names": self.result_names}
        return Job(
            function="depthdensity.pipeline.reference:copy_to_reference",
            spec=spec,
            fingerprint=compute_fingerprint(spec),
            description="reference: copy the results",
            log="logs/reference.log",
            inputs=self.result_names,
        )

    def _check_outputs_differ(self) -> None:
        report_by_output: dict[str, str] = {}
        for rendering in self.renderings:
            for name in rendering.job.outputs:
                first_report = report_by_output.setdefault(name, rendering.name)
                if first_report != rendering.name:
                    raise ConfigError(
                        f"the reports {first_report} and {rendering.name} both write {name}; "
                        "rename the declared one, or give each its own study"
                    )
