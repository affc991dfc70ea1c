"""Memory and run time to ask of a cluster, from the size of a job.

They are several times what one core of a current machine needs: a job that is killed costs more
than one that waits. Each estimate takes the job's `spec` and the `plan` of its study.
"""

from collections.abc import Callable
from itertools import cycle
from math import ceil, log2
from pathlib import Path
from typing import Any

from depthdensity.core.registry import load_object
from depthdensity.depths import get_depth_factory
from depthdensity.study.fitting import STUDY_METHODS, takes_depth
from depthdensity.study.metric_names import is_user_defined_metric
from depthdensity.study.plan import Plan
from depthdensity.study.samples import Spec

# Slurm's plugin runs Snakemake twice beside the job itself, and each loads the libraries.
BASE_MEGABYTES = 2000
BASE_MINUTES = 3
SAFETY_FACTOR = 5
# For an estimator without a `cost`: seconds per fit, and per pair of a row and a scored point.
DEFAULT_METHOD_COST = (2.0, 1e-6)
# The same for a depth, where the points are those of the integration.
DEFAULT_DEPTH_COST = (1.0, 2e-8)
INTEGRATION_POINT_COUNT = 2**16
# About how many fits a search for the best value of a parameter makes.
ORACLE_FIT_COUNT = 30
# A report may fit each variant again, to at most this many replicates.
MAX_REPORT_REFITS = 200


def _get_sample_shapes(samples: Spec) -> list[tuple[int, int]]:
    """Return (n, d) for each sample size of a batch; for a data set, a guess from its file."""
    if "dataset" not in samples:
        return [(n, samples["dim"]) for n in samples["sizes"]]
    file = samples["entry"].get("file")
    return [(Path(file).stat().st_size // 20 + 100 if file else 600, 10)]


def _estimate_sample_megabytes(samples: Spec, fresh_points: int = 0) -> int:
    """A job holds one replicate at a time."""
    values = max((n + fresh_points) * (dim + 4) for n, dim in _get_sample_shapes(samples))
    return BASE_MEGABYTES + ceil(values * 8 * 12 / 2**20)


def estimate_generate_megabytes(samples: Spec, plan: Plan) -> int:
    """Return the memory for generating a batch of samples."""
    return _estimate_sample_megabytes(samples)


def estimate_fit_megabytes(spec: Spec, plan: Plan) -> int:
    """Return the memory for fitting and scoring one replicate at a time."""
    return _estimate_sample_megabytes(spec["samples"], spec["fresh_points"])


def estimate_generate_minutes(samples: Spec, plan: Plan) -> int:
    """Return the run time for generating a batch of samples."""
    start, stop = samples["replicates"]
    return _convert_to_minutes(
        (stop - start) * sum(1e-3 + 1e-7 * n * dim for n, dim in _get_sample_shapes(samples))
    )


def estimate_fit_minutes(spec: Spec, plan: Plan) -> int:
    """Return the run time for a job's fits."""
    return _convert_to_minutes(_estimate_fit_seconds(spec))


def estimate_parallel_seconds(spec: Spec) -> float:
    """Return the time of a job's fits and metrics, to decide whether it is worth splitting."""
    seconds = _estimate_fit_seconds(spec)
    if any(
        map(is_user_defined_metric, spec["metrics"])
    ):  # A user's metric may be as slow as a fit.
        return max(seconds, spec["fits"] * DEFAULT_METHOD_COST[0])
    return seconds


def _convert_to_minutes(seconds: float) -> int:
    return BASE_MINUTES + ceil(SAFETY_FACTOR * seconds / 60)


def _get_cost(factory: Callable[..., Any], default: tuple[float, float]) -> tuple[float, float]:
    """A user's subclass may do anything, so it does not inherit its parent's."""
    kind = getattr(factory, "func", factory)
    is_builtin = getattr(kind, "__module__", "").startswith("depthdensity.")
    cost = (
        getattr(kind, "cost", None)
        if is_builtin or "cost" in getattr(kind, "__dict__", {})
        else None
    )
    return cost if isinstance(cost, tuple) else default


def _estimate_fit_seconds(spec: Spec) -> float:
    entry = spec["entry"]
    shapes = _get_sample_shapes(spec["samples"])
    if "sizes" in spec["samples"]:
        shapes = [(n, spec["samples"]["dim"]) for n, _, _ in spec["ranges"]]
    fixed, per_pair = _get_cost(
        load_object("method", entry["method"], STUDY_METHODS), DEFAULT_METHOD_COST
    )
    depth_fixed, per_depth_pair = (
        _get_cost(get_depth_factory(entry["depth"]), DEFAULT_DEPTH_COST)
        if takes_depth(entry)
        else (0, 0)
    )
    fit_seconds = [
        (fixed + depth_fixed + 1e-7 * n * dim * log2(n)) * max(1, dim / 10) ** 2
        + per_pair * n * (min(n, 10**4) + spec["fresh_points"])
        + per_depth_pair * n * (n + INTEGRATION_POINT_COUNT)
        for n, dim in shapes
    ]
    # A data set has one shape for all ranges.
    seconds = sum(
        (stop - start) * each for (_, start, stop), each in zip(spec["ranges"], cycle(fit_seconds))
    )
    return seconds * (ORACLE_FIT_COUNT if "oracle" in entry else 1)


def estimate_aggregate_megabytes(spec: Spec, plan: Plan) -> int:
    """Return the memory for all of the study's result rows."""
    return BASE_MEGABYTES + ceil(plan.row_count / 1000)


def estimate_aggregate_minutes(spec: Spec, plan: Plan) -> int:
    """Return the run time for aggregating the study's result rows."""
    return BASE_MINUTES + ceil(plan.row_count / 500_000)


def estimate_render_megabytes(spec: Spec, plan: Plan) -> int:
    """Return the memory for the result rows and the largest fit, which a report may repeat."""
    fit_megabytes = max(estimate_fit_megabytes(fit, plan) for fit in plan.fits.values())
    return estimate_aggregate_megabytes(spec, plan) - BASE_MEGABYTES + fit_megabytes


def estimate_render_minutes(spec: Spec, plan: Plan) -> int:
    """Return the run time of a report. All but the overview may refit or simulate."""
    table_minutes = estimate_aggregate_minutes(spec, plan)
    if spec["options"] is None:
        return 2 * table_minutes + len(plan.batches) // 10
    refit_fraction = min(1, MAX_REPORT_REFITS / plan.study.replicates) if spec["study"] else 0
    seconds = refit_fraction * sum(map(_estimate_fit_seconds, plan.fits.values()))
    return (
        2 * table_minutes + _convert_to_minutes(seconds) + spec["options"].get("samples", 0) // 200
    )
