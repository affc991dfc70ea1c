"""Tune a parameter against the true density, which only a simulation knows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from depthdensity.core.registry import require_choice
from depthdensity.core.validation import Array, is_finite_number
from depthdensity.preprocessing.robust_scaling import compute_median_and_scale
from depthdensity.study.failures import is_resource_error
from depthdensity.study.fitted_replicate import FittedReplicate, SignedLog
from depthdensity.study.metric_names import format_metric_name
from depthdensity.study.metrics import get_metric
from depthdensity.study.samples import Replicate
from depthdensity.study.scalar_minimization import (
    Optimum,
    minimize_expensive_loss,
    minimize_vectorized_loss,
)

# One of these parameters set to one of these metrics, such as `bandwidth: l1`, is shorthand for
# an oracle whose search range depends on the sample.
SMOOTHING_PARAMETERS = ("bandwidth", "k")
SHORTHAND_METRICS = ("ase", "relative_ase", "ise", "l1")
BANDWIDTH_MULTIPLIERS = np.geomspace(0.01, 100, 41)  # Of a rule-of-thumb bandwidth.
NEIGHBOR_GRID_SIZE = 400
TUNING_POINT_COUNT = 1000
# Fits the estimator to a replicate with a value of the parameter, or with its default for None.
type FitFunction = Callable[[float | None, Replicate], FittedReplicate]


class Oracle(NamedTuple):
    """The parameter to tune, the metric to optimize, and the search range if one is given."""

    parameter: str
    metric: str
    between: tuple[float, float] | None = None


def parse_oracle(options: Any) -> Oracle:
    """Return the oracle that an entry's `oracle` key describes, or raise ValueError."""
    if not isinstance(options, Mapping):
        options = {}
    for key in options:
        require_choice("oracle key", key, Oracle._fields)
    parameter = options.get("parameter")
    metric = options.get("metric")
    between = options.get("between")
    if not (isinstance(parameter, str) and metric and between):
        raise ValueError(
            "write an oracle as {parameter: bandwidth, between: [0.01, 10], metric: l1}"
        )
    metric = format_metric_name(metric)
    is_pair = isinstance(between, list) and len(between) == 2
    if not (is_pair and all(map(is_finite_number, between)) and between[0] < between[1]):
        raise ValueError(f"between must be two numbers, the lower first, not {between}")
    if not get_metric(metric).comparison or metric == "seconds":
        raise ValueError(f"an oracle needs an error or a likelihood as its metric, not {metric}")
    return Oracle(parameter, metric, tuple(between))


def has_smoothing_path(factory: Any) -> bool:
    """Return whether the oracle may use the class's `smoothing_path` instead of refitting.

    A user's subclass must define its own, since an inherited one ignores the subclass's `fit`.
    """
    if getattr(factory, "__module__", "").startswith("depthdensity."):
        return hasattr(factory, "smoothing_path")
    return "smoothing_path" in vars(factory)


def find_oracle_optimum(
    oracle: Oracle, fit: FitFunction, replicate: Replicate, has_path: bool
) -> Optimum:
    """Find the value of the oracle's parameter that optimizes its metric on one replicate.

    Parameters
    ----------
    oracle
        The parameter, the metric and the search range.
    fit
        Fits the estimator with a value of the parameter.
    replicate
        The replicate. Tuning uses points that are independent of its test points.
    has_path
        Whether the estimator's `smoothing_path` may be used.

    Returns
    -------
    Optimum
        The best value, and whether it is on the boundary of the range.
    """
    # The ASE needs no test points, and reuses the cached true log density at the sample.
    if not get_metric(oracle.metric).scores_sample:
        replicate = replace(replicate, stream="tuning", test_point_count=TUNING_POINT_COUNT)
    if (
        has_path
        and oracle.parameter in SMOOTHING_PARAMETERS
        and get_metric(oracle.metric).is_vectorized
        and (oracle.between is None or oracle.between[0] > 0)
    ):
        return _search_smoothing_path(oracle, fit, replicate)
    return _search_by_refitting(oracle, fit, replicate)


def _compute_loss(oracle: Oracle, fitted: FittedReplicate) -> Array:
    """Return the metric, negated if higher is better, with NaN replaced by infinity."""
    metric = get_metric(oracle.metric)
    with np.errstate(over="ignore", invalid="ignore"):
        score = metric.compute(fitted)
    return np.fmin(-score if metric.comparison == "difference" else score, np.inf)


def _search_smoothing_path(oracle: Oracle, fit: FitFunction, replicate: Replicate) -> Optimum:
    pilot = fit(None, replicate)
    paths: dict[int, Any] = {}

    def compute_losses(values: Array) -> Array:
        fitted = _FittedPath(
            pilot.model, replicate, has_background=pilot.has_background, values=values, paths=paths
        )
        return _compute_loss(oracle, fitted)

    if oracle.parameter == "k":
        low, high = oracle.between or (2, replicate.n)
        grid = np.unique(np.geomspace(low, min(high, replicate.n), NEIGHBOR_GRID_SIZE).round())
        best_index = int(compute_losses(grid).argmin())
        return Optimum(int(grid[best_index]), on_boundary=best_index in (0, len(grid) - 1))
    if oracle.between:
        grid = np.geomspace(*oracle.between, len(BANDWIDTH_MULTIPLIERS))
    else:
        grid = BANDWIDTH_MULTIPLIERS * _compute_reference_bandwidth(pilot)
    return minimize_vectorized_loss(compute_losses, grid)


def _search_by_refitting(oracle: Oracle, fit: FitFunction, replicate: Replicate) -> Optimum:
    """Skip the values at which the fit fails; if none has a finite loss, raise the first error."""
    errors: list[Exception] = []

    def compute_loss(value: float) -> float:
        try:
            return float(_compute_loss(oracle, fit(value, replicate)))
        except Exception as error:
            if is_resource_error(error):  # Skipping the value would tie the result to the host.
                raise
            errors.append(error)
            return np.inf

    if oracle.between:
        low, high = oracle.between
        # [1, 10] may be a real or an integer range. It is the latter if the estimator raises an
        # error at both of two fractional values.
        is_integer = (
            type(low) is type(high) is int
            and all(np.isinf(compute_loss(value + 0.5)) for value in (low, (low + high) // 2))
            and len(errors) == 2
        )
        errors.clear()
    elif is_integer := oracle.parameter == "k":
        low = 2
        high = replicate.n
    else:
        reference_bandwidth = _compute_reference_bandwidth(fit(None, replicate))
        low, high = BANDWIDTH_MULTIPLIERS[[0, -1]] * reference_bandwidth
    try:
        return minimize_expensive_loss(compute_loss, low, high, is_integer)
    except ValueError as error:
        if not errors or is_resource_error(error):
            raise
    raise errors[0]  # No value gave a finite loss.


def _compute_reference_bandwidth(pilot: FittedReplicate) -> float:
    """Return the geometric mean of the pilot's bandwidths, or else of those of Scott's rule."""
    bandwidths = getattr(pilot.model, "bandwidth_", None)
    if bandwidths is None:
        sample = pilot.replicate.sample
        _, scale = compute_median_and_scale(sample)
        bandwidths = scale * len(sample) ** (-1 / (sample.shape[1] + 4))
    return np.exp(np.log(bandwidths).mean())


@dataclass(kw_only=True)
class _FittedPath(FittedReplicate):
    """A model at several `values` of its parameter; log densities are (n_values, n_points)."""

    values: Array
    paths: dict[int, Any]
    may_be_negative = False  # A smoothing path gives log densities.

    def evaluate_estimate(self, points: Array) -> SignedLog:
        if id(points) not in self.paths:  # The replicate keeps its points alive.
            self.paths[id(points)] = self.model.smoothing_path(points.copy())
        log_densities = self._mix_with_background(self.paths[id(points)](self.values), points)
        return SignedLog.from_log_densities(log_densities)

    def _check_mass(self, log_densities: Array, sampling_log_densities: Array) -> None:
        """Do nothing: only the final fit is checked."""
