"""Construct and fit the estimator that an entry of the config describes."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache
from inspect import Parameter, signature
from typing import Any

import numpy as np

from depthdensity.core.cpu_time import measure_cpu_seconds
from depthdensity.core.global_seeds import seed_global_generators
from depthdensity.core.registry import is_import_path, load_object
from depthdensity.core.validation import is_finite_number, validate_positive_number
from depthdensity.estimators import METHODS
from depthdensity.study.fitted_replicate import FittedReplicate
from depthdensity.study.grid import Entry, format_depth_label, replace_value
from depthdensity.study.oracle import (
    SHORTHAND_METRICS,
    SMOOTHING_PARAMETERS,
    Oracle,
    find_oracle_optimum,
    has_smoothing_path,
    parse_oracle,
)
from depthdensity.study.samples import Replicate

STUDY_METHODS = METHODS | {"r": "depthdensity.study.r_process:RDensity"}
# The keys that the study interprets, unless the estimator's constructor has such a parameter.
STUDY_KEYS = ("method", "oracle", "floor")
# The first fit of an entry at a design point includes the time of imports and compilation.
_warmed_up: set[tuple[Any, ...]] = set()


@cache
def _load_method(name: str) -> tuple[Any, Mapping[str, Parameter]]:
    """Return the estimator's constructor, and the parameters of its signature."""
    factory = load_object("method", name, STUDY_METHODS)
    return factory, signature(factory).parameters


def takes_depth(entry: Entry) -> bool:
    """Return whether the method has a `depth` parameter that defaults to a name.

    Any other `depth`, such as a tree's, is not a statistical depth.
    """
    if not isinstance(entry.get("method"), str):
        raise ValueError(f"needs a method: an import path, or one of {', '.join(STUDY_METHODS)}")
    _, parameters = _load_method(entry["method"])
    return "depth" in parameters and isinstance(parameters["depth"].default, str)


class EstimatorSpecification:
    """An estimator's entry, split into constructor arguments and the study's options.

    Parameters
    ----------
    entry
        The entry of one variant.
    n
        The sample size, for arguments of the form `{constant: c, exponent: e}`.

    Attributes
    ----------
    factory : callable
        The constructor.
    parameters : mapping
        The parameters of its signature.
    arguments : dict
        Its keyword arguments.
    is_builtin : bool
        Whether the method is one of `METHODS`.
    is_user_defined : bool
        Whether the method is not, or its depth is an import path.
    has_background : bool
        The value of `floor`.
    oracle : Oracle or None
        The parameter to tune against the true density.
    """

    def __init__(self, entry: Entry, n: int) -> None:
        self.factory, self.parameters = _load_method(entry["method"])
        self.is_builtin = entry["method"] in METHODS
        depth = format_depth_label(entry.get("depth", ""), with_options=False)
        self.is_user_defined = not self.is_builtin or is_import_path(depth)
        option_keys = [key for key in STUDY_KEYS if key == "method" or key not in self.parameters]
        options = {key: entry[key] for key in option_keys if key in entry}
        arguments = {key: value for key, value in entry.items() if key not in option_keys}
        self.has_background = options.get("floor", False)
        oracles = [parse_oracle(options["oracle"])] if "oracle" in options else []
        for key in SMOOTHING_PARAMETERS:
            if arguments.get(key) in SHORTHAND_METRICS:
                oracles.append(Oracle(key, arguments.pop(key)))
        if len(oracles) > 1:
            raise ValueError("an estimator can have one oracle; vary the other parameter")
        self.oracle = oracles[0] if oracles else None
        self.arguments = _evaluate_power_laws(arguments, n)

    def build_model(self, oracle_value: float | None = None) -> Any:
        """Construct the estimator.

        Parameters
        ----------
        oracle_value
            The value of the oracle's parameter. If None, the model is a pilot with a default value.

        Returns
        -------
        object
            The unfitted estimator.
        """
        arguments = deepcopy(self.arguments) if self.is_user_defined else self.arguments
        if self.oracle:
            key = self.oracle.parameter
            if oracle_value is None:
                if self.is_builtin and key == "bandwidth":
                    return self.factory(**arguments, bandwidth="scott")
                if key in self.parameters and self.parameters[key].default is Parameter.empty:
                    oracle_value = 2 if key == "k" else 1.0
            if oracle_value is not None:
                arguments = replace_value(arguments, key, oracle_value)
        return self.factory(**arguments)


def _evaluate_power_laws(arguments: Entry, n: int) -> dict[str, Any]:
    """Replace each `{constant: c, exponent: e}` by c * n**e."""

    def evaluate_argument(key: str, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        is_power_law = value.keys() == {"constant", "exponent"}
        if not is_power_law and key != "bandwidth":
            return _evaluate_power_laws(value, n) if key == "depth" else value
        if not is_power_law or not is_finite_number(value["exponent"]):
            raise ValueError(
                f"a {key} that depends on n needs a constant and a finite exponent, not {value}"
            )
        return validate_positive_number("constant", value["constant"]) * n ** value["exponent"]

    return {key: evaluate_argument(key, value) for key, value in arguments.items()}


def _get_fit_options(model: Any, replicate: Replicate) -> dict[str, Any]:
    """Return the argument `groups`, if there are at least 2 and `model.fit` has that parameter."""
    groups = replicate.groups
    if groups is None and replicate.truth is None and getattr(model, "infers_groups", False):
        # The study's folds treat the rows as independent, so the estimator's own must too.
        groups = np.arange(len(replicate.sample))
    if groups is None or groups.min() == groups.max():
        return {}
    return {"groups": groups.copy()} if "groups" in signature(model.fit).parameters else {}


def fit_replicate(
    entry: Entry,
    name: str,
    depth: str,
    replicate: Replicate,
    probe: Sequence[float] = (),
    warm_up: bool = False,
) -> FittedReplicate:
    """Fit one variant to one replicate, after tuning its oracle's parameter if it has one.

    Parameters
    ----------
    entry
        The entry of the variant.
    name, depth
        Its `estimator` and `depth` columns, from which the seed of the fit derives.
    replicate
        The replicate to fit.
    probe
        The leading coordinates of the point at which `point_error` is evaluated.
    warm_up
        Whether to precede this process's first fit of `entry` at a design point by an untimed fit.

    Returns
    -------
    FittedReplicate
        The model, with the CPU time of one fit.
    """
    specification = EstimatorSpecification(entry, replicate.n)
    oracle = specification.oracle
    is_user_defined = specification.is_user_defined
    seed = int(replicate.derive_generator("fit", name, depth).integers(2**32))
    if "random_state" in specification.parameters:
        specification.arguments.setdefault("random_state", seed)
    pilot: FittedReplicate | None = None

    def fit_model(oracle_value: float | None, replicate: Replicate) -> FittedReplicate:
        if is_user_defined:
            seed_global_generators(seed)
        model = specification.build_model(oracle_value)
        sample = replicate.sample.copy()
        fit_options = _get_fit_options(model, replicate)
        seconds = measure_cpu_seconds(
            lambda: model.fit(sample, **fit_options), include_descendants=is_user_defined
        )
        return FittedReplicate(
            model,
            replicate,
            probe,
            is_user_defined=is_user_defined,
            seed=seed,
            has_background=specification.has_background,
            seconds=getattr(model, "fit_seconds_", seconds),
            oracle_value=oracle_value,
        )

    def fit_or_reuse_pilot(oracle_value: float | None, replicate: Replicate) -> FittedReplicate:
        """Reuse the pilot's depths and volumes, which do not depend on the bandwidth."""
        nonlocal pilot
        if pilot and oracle_value:
            model = pilot.model.with_bandwidth(oracle_value)
            return replace(pilot, model=model, replicate=replicate, oracle_value=oracle_value)
        fitted = fit_model(oracle_value, replicate)
        if oracle and oracle.parameter == "bandwidth" and not is_user_defined:
            pilot = fitted if hasattr(fitted.model, "with_bandwidth") else None
        return fitted

    oracle_value = None
    on_boundary = False
    if oracle:
        has_path = has_smoothing_path(specification.factory)
        oracle_value, on_boundary = find_oracle_optimum(
            oracle, fit_or_reuse_pilot, replicate, has_path
        )
    if warm_up and (key := (repr(entry), *replicate.key[:3])) not in _warmed_up:
        fit_model(oracle_value, replicate)
        _warmed_up.add(key)
    fitted = fit_or_reuse_pilot(oracle_value, replicate)
    if warm_up and pilot:
        fitted.seconds = fit_model(oracle_value, replicate).seconds
    if oracle and on_boundary:
        fitted.note = f"the best {oracle.parameter} is on the edge of the search"
    return fitted
