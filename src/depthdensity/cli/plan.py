"""`depthdensity plan`: estimate a study's run time and required replicates from a pilot."""

import math
import os
import time
from argparse import Namespace
from importlib import import_module

import numpy as np
import pandas as pd
from scipy.special import chdtri

from depthdensity.cli.formatting import format_count
from depthdensity.cli.replay import load_plan
from depthdensity.core.threads import limit_blas_threads
from depthdensity.core.validation import validate_positive_number
from depthdensity.pipeline.fork_server import PRELOADED_MODULES
from depthdensity.pipeline.pilot import Pilot
from depthdensity.study.metrics import get_metric

# Without --mcse, the target Monte Carlo standard error is this fraction of each mean.
DEFAULT_RELATIVE_MCSE = 0.02


def run_command(arguments: Namespace) -> None:
    """Run the pilot, and print the estimates."""
    for name in ("mcse", "cores", "seconds"):
        if getattr(arguments, name) is not None:
            validate_positive_number(f"--{name}", getattr(arguments, name))
    core_count = arguments.cores or os.cpu_count() or 1
    pilot = _run_pilot(arguments)
    study = pilot.plan.study

    replicate_count = pilot.plan.replicate_count
    noun = "folds" if study.datasets else "replicates"
    fit_count = sum(spec["fits"] for spec in pilot.plan.fits.values())
    print(
        f"{arguments.study}: {fit_count:,} fits, {replicate_count:,} {noun} per design point; "
        f"the pilot ran {pilot.rounds}."
    )
    if (missing_count := pilot.count_missing_fits()) < fit_count:
        print(f"Stored fits: {fit_count - missing_count:,}; still to run: {missing_count:,}.")
    print(f"Expected run time: {_format_run_time(pilot, core_count, replicate_count)}.")
    for line in _describe_failures(pd.DataFrame(pilot.rows)):
        print(line)
    if study.datasets:
        return

    if arguments.metric:
        metrics = [arguments.metric]
    else:
        error_metrics = [metric for metric in study.scores if get_metric(metric).comparison]
        metrics = error_metrics or list(study.scores)
    target = f"{arguments.mcse:g}" if arguments.mcse else f"{DEFAULT_RELATIVE_MCSE:.0%} of the mean"
    print(f"Replicates for a Monte Carlo error of {target} at every design point:")
    for metric in metrics:
        _print_required_replicates(pilot, metric, arguments.mcse, core_count)
    # The required count is proportional to the variance, so its chi-squared interval applies.
    degrees_of_freedom = pilot.rounds - 1
    low, high = degrees_of_freedom / chdtri(degrees_of_freedom, [0.025, 0.975])
    print(
        f"With SDs from {pilot.rounds} replicates, a design point may need {low:.2g} to "
        f"{high:.2g} times its count (95%, for normal scores)."
    )


def _run_pilot(arguments: Namespace) -> Pilot:
    """Time the imports that a job makes, then run the study's first replicates."""
    os.environ["OMP_NUM_THREADS"] = "1"  # As in a job.
    for module in PRELOADED_MODULES:
        import_module(module)
    startup_seconds = time.process_time()
    plan = load_plan(arguments)
    metrics = plan.study.scores
    if arguments.metric not in (None, *metrics):
        raise ValueError(f"the study has no metric {arguments.metric}: {', '.join(metrics)}")
    user_import_seconds = time.process_time() - startup_seconds
    pilot = Pilot(arguments.study, plan, startup_seconds, user_import_seconds)
    with limit_blas_threads():
        pilot.run(arguments.seconds)
    return pilot


def _print_required_replicates(
    pilot: Pilot, metric: str, mcse: float | None, core_count: int
) -> None:
    """Print the replicate count with which every mean of `metric` attains the target `mcse`."""
    study = pilot.plan.study
    summary = pilot.summary[pilot.summary.metric == metric].reset_index()
    target_mcse = mcse or DEFAULT_RELATIVE_MCSE * summary["mean"].abs()
    # A failed fit gives no value, so divide by the fraction of fits that succeeded.
    required = (summary.sd / target_mcse) ** 2 * pilot.rounds / summary.replicates
    required = required.replace(np.inf, np.nan)
    if required.isna().all():
        print(f"  {metric}: unknown, since the pilot has no finite values")
        return
    required_count = max(2, math.ceil(required.max()))
    worst = summary.loc[required.idxmax()]
    keys = [*study.design_point_columns, *study.variant_columns]
    label = ", ".join(f"{key} {worst[key]}" for key in keys if worst[key] != "")
    print(
        f"  {metric}: {required_count:,} replicates, "
        f"{_format_run_time(pilot, core_count, required_count)}. The worst case ({label}) has a "
        f"mean of {worst['mean']:.3g} and an SD of {worst.sd:.3g}, so with {study.replicates:,} "
        f"its error is {worst.sd / math.sqrt(study.replicates):.2g}."
    )
    if unknown_count := required.isna().sum():
        print(f"  {metric}: unknown in {unknown_count} of {len(summary)} cases, with no finite SD")


def _describe_failures(rows: pd.DataFrame) -> list[str]:
    return [
        f"{name}: {len(failed)} of its {(rows.estimator == name).sum()} scores failed in the "
        f"pilot, first with {failed.note.iloc[0]}"
        for name, failed in rows[rows.status == "failed"].groupby("estimator", sort=False)
    ]


def _format_run_time(pilot: Pilot, core_count: int, replicate_count: int) -> str:
    seconds = pilot.expected_seconds(core_count, replicate_count)
    return f"{_format_duration(seconds)} on {format_count(core_count, 'core')}"


def _format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:,.1f} h"
