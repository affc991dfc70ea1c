"""Fit one variant to a job's replicates. A failure is recorded as a row, and the job continues."""

import csv
import io
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

import numpy as np

from depthdensity.core.atomic_write import write_text
from depthdensity.core.process import log_current_task, log_message
from depthdensity.core.registry import allow_local_imports
from depthdensity.study.columns import REPLICATE_COLUMNS
from depthdensity.study.failures import RETRY_SUFFIX, is_resource_error
from depthdensity.study.fitted_replicate import UndefinedMetricError
from depthdensity.study.fitting import fit_replicate
from depthdensity.study.metric_names import is_user_defined_metric
from depthdensity.study.metrics import get_metric
from depthdensity.study.samples import Replicate, Spec, iterate_replicates

PROGRESS_INTERVAL_SECONDS = 30


def score_replicate(spec: Spec, replicate: Replicate) -> Iterator[dict[str, Any]]:
    """Fit a variant to a replicate, and compute its metrics.

    Parameters
    ----------
    spec
        The specification of a fit job.
    replicate
        One of the job's replicates.

    Yields
    ------
    dict
        One row of replicates.csv per metric, with the status "ok", "undefined" or "failed".
    """
    key = (*replicate.key, spec["estimator"], spec["depth"])
    varied = {**replicate.varied, **spec["varied"]}
    for outcome in _compute_outcomes(spec, replicate):
        yield dict(zip(REPLICATE_COLUMNS, key + outcome, strict=True)) | varied


def _describe_fit(spec: Spec, replicate: Replicate) -> str:
    key = (*replicate.key, spec["estimator"], spec["depth"])
    fields = dict(zip(REPLICATE_COLUMNS, key, strict=False)) | {
        **replicate.varied,
        **spec["varied"],
    }
    return ", ".join(f"{column} {value}" for column, value in fields.items() if value != "")


def _compute_outcomes(spec: Spec, replicate: Replicate) -> Iterator[tuple[Any, ...]]:
    """Yield the name, value, status and note of each metric."""
    task = _describe_fit(spec, replicate)
    log_current_task(task)
    arguments = (spec["entry"], spec["estimator"], spec["depth"], replicate, spec["probe"])
    try:
        fitted = fit_replicate(*arguments, warm_up="seconds" in spec["metrics"])
        if fitted.is_user_defined:
            fitted.check_scores()
    except (Exception, SystemExit) as error:
        note = _log_failure(error, task)
        yield from ((metric, "", "failed", note) for metric in spec["metrics"])
        return
    # Users' metrics come last, so that one that mutates the model changes no built-in metric.
    for metric in sorted(spec["metrics"], key=is_user_defined_metric):
        try:
            value = float(get_metric(metric).compute(fitted))
            if np.isnan(value):
                raise ValueError(f"{metric} is NaN")
            yield metric, value, "ok", fitted.note
        except UndefinedMetricError as error:
            yield metric, "", "undefined", str(error)
        except (Exception, SystemExit) as error:
            yield metric, "", "failed", _log_failure(error, task)


def _log_failure(error: BaseException, task: str) -> str:
    """Log `error`, and return its one-line description for the `note` column."""
    note = " ".join(f"{type(error).__name__}: {error}".split())
    if is_resource_error(error):
        note += RETRY_SUFFIX
    log_message(f"failed at {task}: {note}")
    return note


def write_rows(rows: Iterable[dict[str, Any]], file: TextIO, specs: Iterable[Spec]) -> None:
    """Write rows of results as CSV, with a header.

    Parameters
    ----------
    rows
        Rows from `score_replicate`.
    file
        The destination.
    specs
        The specifications of the jobs that produce the rows, which determine the varied columns.
    """
    varied_columns: dict[str, None] = {}
    for spec in specs:
        for scenario in spec["samples"].get("scenarios", []):
            varied_columns |= dict.fromkeys(scenario["varied"])
        varied_columns |= dict.fromkeys(spec["varied"])
    writer = csv.DictWriter(file, [*REPLICATE_COLUMNS, *varied_columns], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)


def write_scores(spec: Spec, input_paths: Sequence[str], output_paths: Sequence[str]) -> None:
    """Run a fit job, reporting its progress on standard error.

    Parameters
    ----------
    spec
        The specification of the job.
    input_paths
        One .npz file, from `write_samples`.
    output_paths
        One CSV file.
    """
    allow_local_imports()
    (samples_path,) = input_paths
    (output_path,) = output_paths
    # Buffered, so that an estimator that aborts the process leaves no temporary file.
    buffer = io.StringIO()
    with np.load(samples_path) as arrays:
        replicates = (
            replicate
            for n, start, stop in spec["ranges"]
            for replicate in iterate_replicates(
                spec["samples"] | {"sizes": [n], "replicates": [start, stop]},
                arrays,
                spec["fresh_points"],
            )
        )
        write_rows(_score_with_progress(spec, replicates), buffer, [spec])
    write_text(output_path, buffer.getvalue())


def _score_with_progress(spec: Spec, replicates: Iterable[Replicate]) -> Iterator[dict[str, Any]]:
    last_report_time = time.monotonic()
    for completed_count, replicate in enumerate(replicates):
        if time.monotonic() - last_report_time > PROGRESS_INTERVAL_SECONDS:
            last_report_time = time.monotonic()
            progress = f"{completed_count} of {spec['fits']} fits"
            print(f"{_describe_fit(spec, replicate)}: {progress}", file=sys.stderr, flush=True)
        yield from score_replicate(spec, replicate)
