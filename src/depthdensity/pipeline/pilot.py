"""A short run of a study's first replicates, to estimate its cost and its Monte Carlo errors."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from depthdensity.core.progress import track_progress
from depthdensity.estimators import METHODS
from depthdensity.pipeline.jobs import AGGREGATE_TABLES
from depthdensity.pipeline.reports import build_render_spec, list_study_reports
from depthdensity.pipeline.simulation import Scheduling, Simulation
from depthdensity.report.definitions import Report
from depthdensity.report.render import write_report
from depthdensity.study.plan import Plan, generate_replicate
from depthdensity.study.runner import score_replicate, write_rows
from depthdensity.study.samples import Spec
from depthdensity.study.summary import aggregate_scores, read_results

# The first round also pays for imports and compiling, and an SD needs a few more.
MIN_ROUNDS = 3
MAX_ROUNDS = 100
# Measured: Snakemake's handling of one job, and its own start-up, over this command's start-up.
JOB_OVERHEAD_RATIO = 0.07
STARTUP_OVERHEAD_RATIO = 1.5
# A report is timed_report on this many figures and simulated samples, and scaled up.
TIMED_FIGURES = 2
TIMED_SAMPLES = 100


def _call_timed(function: Callable[[], Any]) -> tuple[Any, float]:
    """Return the result and the wall time, which includes that of an R process."""
    start = time.perf_counter()
    return function(), time.perf_counter() - start


@dataclass
class Pilot:
    """Timings and scores of a study's first replicates.

    `start_up` is the time to import the libraries, and `own_imports` the user's code, in seconds.
    """

    study_name: str
    plan: Plan
    start_up: float
    own_imports: float
    rounds: int = 0
    rows: list[dict[str, Any]] = field(default_factory=list)
    seconds: dict[tuple[str, str], list[float]] = field(default_factory=dict)
    report_seconds: list[float] = field(default_factory=list)
    summary: pd.DataFrame = field(default_factory=pd.DataFrame)

    def run(self, budget: float) -> None:
        """Score one replicate of every job per round, until `budget` seconds have passed."""
        study = self.plan.study
        deadline = time.perf_counter() + budget
        first = {
            key: fit for key, fit in self.plan.fits.items() if not fit["samples"]["replicates"][0]
        }
        for replicate_index in track_progress(
            range(study.folds if study.datasets else MAX_ROUNDS), "pilot"
        ):
            if replicate_index >= MIN_ROUNDS and time.perf_counter() > deadline:
                break
            for key, fit in first.items():
                rows, seconds = _call_timed(partial(_score_job_replicate, fit, replicate_index))
                self.rows += rows
                self.seconds.setdefault(key, []).append(seconds)
            self.rounds += 1
        with TemporaryDirectory() as directory:
            self._time_reports(Path(directory))

    def _time_reports(self, directory: Path) -> None:
        study = self.plan.study
        scores_path = directory / "scores_path.csv"
        with scores_path.open("w", encoding="utf-8", newline="") as file:
            write_rows(self.rows, file, self.plan.fits.values())
        tables = [str(directory / f"{name}.csv") for name in AGGREGATE_TABLES]
        aggregate_scores(
            study.aggregation | {"replicates": self.rounds}, [str(scores_path)], tables
        )
        self.summary = read_results(directory / "summary.csv")
        self.report_seconds = [
            self._time_report(directory, report, options)
            for _, report, options in list_study_reports(study)
        ]

    def _time_report(self, directory: Path, report: Report, options: Any) -> float:
        study = self.plan.study
        timed_report = report._replace(figures=dict(islice(report.figures.items(), TIMED_FIGURES)))
        scale = max(1, len(report.figures) / TIMED_FIGURES)
        refits = 0.0
        if options and options.get("samples", 0) > TIMED_SAMPLES:
            scale *= options["samples"] / TIMED_SAMPLES
            options = options | {"samples": TIMED_SAMPLES}
        if options and "replicates" in options:
            refits = min(options["replicates"], study.replicates) * self.round_seconds
            options = options | {"replicates": MIN_ROUNDS}
        design = study.model_dump(exclude_unset=True)
        spec = build_render_spec(report, options, self.plan.seed, design)
        files = [str(directory / Path(file).name) for file in timed_report.list_outputs("")]

        def render_report() -> None:
            with suppress(Exception):  # A report may fail on so few replicates.
                write_report(spec, [str(directory / "summary.csv")], files)

        return scale * _call_timed(render_report)[1] + refits

    @property
    def round_seconds(self) -> float:
        """The time for one replicate of every job."""
        return sum(fmean(times[1:]) for times in self.seconds.values())

    def count_missing_fits(self) -> int:
        """Return the number of the study's fits that are not stored."""
        pending_jobs = Simulation(self.study_name, self.plan, Scheduling()).pending_jobs
        return sum(job.spec["fits"] for jobs in pending_jobs.values() for job in jobs)

    def expected_seconds(self, cores: int, replicates: int) -> float:
        """Return the time of a run with this many replicates, without the fits that are stored."""
        study = self.plan.study
        # A required count can be too large to plan, so further replicates are extrapolated.
        planned_count = min(replicates, max(study.replicates, study.batch_size))
        plan = self.plan
        if not study.datasets:
            plan = Plan(plan.seed, study.model_copy(update={"replicates": planned_count}))
        simulation = Simulation(self.study_name, plan, Scheduling(core_count=cores))
        once, loading_seconds = self._estimate_loading_seconds()
        job_overhead = JOB_OVERHEAD_RATIO * self.start_up
        timed_keys = {simulation.groups[key].fingerprint: key for key in self.seconds}
        job_seconds = []
        for key, jobs in simulation.pending_jobs.items():
            group = simulation.groups[key]
            timed_key = timed_keys[group.fingerprint]
            fit_seconds = fmean(self.seconds[timed_key][1:]) / len(group.sizes)
            overhead = job_overhead + loading_seconds.get(timed_key, 0)
            job_seconds += [overhead + job.spec["fits"] * fit_seconds for job in jobs]
        fits = sum(job_seconds) + job_overhead * len(
            {batch for batch, _ in simulation.pending_jobs}
        )
        if fits:
            fits += once
        if not study.datasets:
            fits += (replicates - planned_count) * self.round_seconds
        reports = self.report_seconds
        return float(
            STARTUP_OVERHEAD_RATIO * self.start_up
            + max(fits / cores, max(job_seconds, default=0))
            + max(sum(reports) / cores, *reports)
        )

    def _estimate_loading_seconds(self) -> tuple[float, dict[tuple[str, str], float]]:
        """Return the seconds per run, to compile, and per job, to start R or import user code."""
        once = 0.0
        slowest = defaultdict[str, float](float)
        user_methods = {}
        for key, times in self.seconds.items():
            entry = self.plan.fits[key]["entry"]
            extra = max(0, times[0] - fmean(times[1:]))
            if entry["method"] in METHODS:
                once += extra
            else:
                code = f"{entry['method']} {entry.get('script')}"
                user_methods[key] = code
                slowest[code] = max(slowest[code], extra + self.own_imports)
        return once, {key: slowest[code] for key, code in user_methods.items()}


def _score_job_replicate(fit: Spec, replicate_index: int) -> list[dict[str, Any]]:
    cases = generate_replicate(fit, replicate_index)
    return [row for replicate in cases for row in score_replicate(fit, replicate)]
