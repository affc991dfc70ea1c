"""Validate an estimator's entry without fitting it."""

from collections.abc import Sequence
from inspect import Parameter
from typing import Any

from depthdensity.core.registry import require_choice
from depthdensity.core.validation import require_boolean
from depthdensity.estimators import METHODS
from depthdensity.study.fitted_replicate import has_density
from depthdensity.study.fitting import STUDY_KEYS, EstimatorSpecification
from depthdensity.study.grid import Entry
from depthdensity.study.metrics import get_metric
from depthdensity.study.oracle import SMOOTHING_PARAMETERS, TUNING_POINT_COUNT

UNIT_MASS_METRICS = ("l1", "hellinger", "kl", "log_likelihood")
NOMINAL_SAMPLE_SIZE = 100  # For the checks that do not depend on n.


def check_estimator_entry(
    entry: Entry,
    dims: Sequence[int],
    sizes: Sequence[int],
    test_point_count: int,
    metrics: Sequence[str],
) -> None:
    """Raise ValueError if a variant has an invalid parameter, or exceeds a size limit.

    Parameters
    ----------
    entry
        The entry of one variant.
    dims, sizes
        The dimensions and sample sizes at which it runs; empty in a study of data sets.
    test_point_count
        The study's `fresh_points`.
    metrics
        The names of the study's metrics.
    """
    specification = EstimatorSpecification(entry, NOMINAL_SAMPLE_SIZE)
    oracle = specification.oracle
    parameters = specification.parameters
    require_boolean("floor", specification.has_background)
    if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in entry:
            require_choice("key", key, [*parameters, *STUDY_KEYS, "dims", "vary"])
        if oracle:
            require_choice("parameter", oracle.parameter.partition(".")[0], parameters)
    if oracle and not dims:
        raise ValueError("an oracle needs a true density, which a data set does not have")
    if oracle and oracle.parameter in specification.arguments:
        raise ValueError(f"{oracle.parameter} is both given and tuned by the oracle; keep one")
    for oracle_value in oracle.between if oracle and oracle.between else [None]:
        model = specification.build_model(oracle_value)
        if not hasattr(model, "fit"):
            raise ValueError(f"{entry['method']} needs the method fit")
        if hasattr(model, "check_parameters"):
            _check_parameters(model, entry)
    if not has_density(model):
        all_metrics = [*metrics, oracle.metric] if oracle else metrics
        uses = [f"the metric {name}" for name in all_metrics if get_metric(name).needs_density]
        uses += ["floor"] if specification.has_background else []
        if uses:
            raise ValueError(
                f"{uses[0]} needs a density, but {entry['method']} has neither score_samples nor "
                "pdf; define one of them, or list only metrics of your own under metrics"
            )
    if oracle and oracle.metric in UNIT_MASS_METRICS and not getattr(model, "has_unit_mass", True):
        raise ValueError(
            f"{oracle.metric} is not defined for an estimate without unit mass; tune by ase or ise"
        )
    if specification.is_builtin:
        _check_list_lengths(specification.arguments, dims)
        for dim in dims:
            _check_size(entry, max(sizes), dim, test_point_count, metrics)


def estimates_density(entry: Entry) -> bool:
    """Return whether the valid entry of a variant has `score_samples` or `pdf`."""
    specification = EstimatorSpecification(entry, NOMINAL_SAMPLE_SIZE)
    oracle = specification.oracle
    oracle_value = oracle.between[0] if oracle and oracle.between else None
    return specification.is_builtin or has_density(specification.build_model(oracle_value))


def _check_size(
    entry: Entry, n: int, dim: int, test_point_count: int, metrics: Sequence[str]
) -> None:
    """Check the estimator's limits against the largest set of points that it must score."""
    specification = EstimatorSpecification(entry, n)
    oracle_value: float | None = None
    point_counts = {"fresh_points": test_point_count}
    if oracle := specification.oracle:
        metrics = [*metrics, oracle.metric]
        point_counts["the oracle's tuning points"] = TUNING_POINT_COUNT
        if oracle.parameter == "k":  # The search queries its largest k.
            oracle_value = int(min(n, oracle.between[1])) if oracle.between else n
        elif oracle.between:
            oracle_value = oracle.between[0]
    point_counts |= {f"the metric {name}": n for name in metrics if get_metric(name).scores_sample}
    purpose = max(point_counts, key=point_counts.__getitem__)
    try:
        specification.build_model(oracle_value).check_size(n, dim, point_counts[purpose])
    except ValueError as error:
        raise ValueError(
            f"at n = {n}, d = {dim}, scoring {point_counts[purpose]} points for {purpose}: "
            f"{error}; an estimator may have its own dims"
        ) from None


def _check_parameters(model: Any, entry: Entry) -> None:
    """Call `model.check_parameters`, adding the oracle's shorthands to a smoothing rule's error."""
    try:
        model.check_parameters()
    except ValueError as error:
        rule_keys = [key for key in SMOOTHING_PARAMETERS if isinstance(entry.get(key), str)]
        if not rule_keys or entry["method"] not in METHODS:
            raise
        # If the entry is valid without these keys, one of them caused the error.
        remainder = {key: value for key, value in entry.items() if key not in rule_keys}
        EstimatorSpecification(remainder, NOMINAL_SAMPLE_SIZE).build_model().check_parameters()
        raise ValueError(f"{error}; in a study, also ase, ise or l1") from None


def _check_list_lengths(arguments: Entry, dims: Sequence[int]) -> None:
    for key in ("bandwidth", "center", "scatter"):
        if isinstance(value := arguments.get(key), list) and set(dims) - {len(value)}:
            raise ValueError(
                f"{key} has {len(value)} values; limit the estimator with dims: [{len(value)}]"
            )
