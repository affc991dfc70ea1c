"""The metrics that score an estimate. A new metric is a function here and an item in `METRICS`."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cache, partial
from inspect import Parameter, signature
from typing import Any, NamedTuple

import numpy as np

from depthdensity.core.global_seeds import seed_global_generators
from depthdensity.core.registry import is_import_path, load_object, require_choice
from depthdensity.core.validation import Array, is_finite_number
from depthdensity.depths.registry import depth, get_depth_class
from depthdensity.study.fitted_replicate import FittedReplicate, SignedLog, UndefinedMetricError
from depthdensity.study.grid import format_config_value
from depthdensity.study.metric_names import parse_metric_name

COVERAGE_LEVEL = 0.95


def _compute_mean_squared_error(
    estimate: SignedLog, true_log_densities: Array, log_scale: Array | float = 0.0
) -> Array:
    """Return the mean of ((g - f) / exp(log_scale))² along the last axis."""
    errors = estimate.divide_by_exp(log_scale) - np.exp(true_log_densities - log_scale)
    return (errors**2).mean(axis=-1)


def compute_l1_error(log_densities: Array, true_log_densities: Array) -> Array:
    """Estimate the L1 error of an estimate with unit mass, at draws from the true density.

    Parameters
    ----------
    log_densities : ndarray of shape (..., n_points)
        The log of the estimate.
    true_log_densities : ndarray of shape (n_points,)
        The log of the true density.

    Returns
    -------
    ndarray of shape (...)
        A value from 0 to 2.
    """
    return -2 * np.expm1(np.minimum(log_densities - true_log_densities, 0)).mean(axis=-1)


def pad_probe_point(probe: Sequence[float], dim: int) -> Array:
    """Return `probe` padded with zeros, shape (dim,)."""
    return np.pad(np.array(probe, dtype=float), (0, dim - len(probe)))


# The first line of each docstring below is the metric's definition in a study's design.md: f is
# the true density, g the estimate, and Y a test point.


def _compute_ase(fitted: FittedReplicate) -> Array:
    """The mean of (g - f)² at the sample."""
    replicate = fitted.replicate
    estimate = fitted.evaluate_estimate(replicate.sample)
    return _compute_mean_squared_error(estimate, replicate.sample_log_densities)


def _compute_relative_ase(fitted: FittedReplicate) -> Array:
    """The ASE over the mean of f² at the sample, which is the ASE of the estimate 0."""
    replicate = fitted.replicate
    true_log_densities = replicate.sample_log_densities
    log_scale = true_log_densities.max()  # At large d, f² itself underflows.
    estimate = fitted.evaluate_estimate(replicate.sample)
    mean_squared_density = np.exp(2 * (true_log_densities - log_scale)).mean()
    return (
        _compute_mean_squared_error(estimate, true_log_densities, log_scale) / mean_squared_density
    )


def _compute_test_ase(fitted: FittedReplicate) -> Array:
    """E (g(Y) - f(Y))²."""
    return _compute_mean_squared_error(fitted.test_estimate, fitted.replicate.test_log_densities)


def _compute_ise(fitted: FittedReplicate) -> Array:
    """The integral of (g - f)², by importance sampling.

    Half of the points come from f. The others come from g or, if g cannot be sampled, from a
    proposal fitted to the sample.
    """
    replicate = fitted.replicate
    can_sample = fitted.has_unit_mass and not (fitted.is_user_defined or fitted.has_background)
    if can_sample:
        rng = replicate.derive_generator("ise")
        points = fitted.model.estimate_.sample(len(replicate.test_points), rng)  # No point masses.
        true_log_densities = np.append(
            replicate.test_log_densities, replicate.compute_true_log_density(points)
        )
    else:
        points, true_log_densities, proposal_log_densities = replicate.importance_sample
    halves = zip(fitted.test_estimate, fitted.evaluate_estimate(points), strict=True)
    estimate = SignedLog(*(np.concatenate(pair, axis=-1) for pair in halves))
    if can_sample:
        proposal_log_densities = estimate.log_magnitudes
    # Dividing f and g by the square root of the mixture density weights their squared difference.
    log_root_mixture = (np.logaddexp(true_log_densities, proposal_log_densities) - np.log(2)) / 2
    return _compute_mean_squared_error(estimate, true_log_densities, log_root_mixture)


def _compute_l1(fitted: FittedReplicate) -> Array:
    """The integral of |g - f|, as 2 E max(0, 1 - g(Y)/f(Y))."""
    fitted.require_unit_mass()
    log_densities = fitted.test_estimate.log_positive_part
    # Where g < 0, max(0, f - g) exceeds max(0, f - max(0, g)) by |g|, whether or not f is 0 there.
    excess = 2 * fitted.negative_mass
    return compute_l1_error(log_densities, fitted.replicate.test_log_densities) + excess


def _compute_hellinger(fitted: FittedReplicate) -> Array:
    """1 - E sqrt(g(Y)/f(Y))."""
    log_ratios = fitted.normalized_log_densities - fitted.replicate.test_log_densities
    return 1 - np.exp(log_ratios / 2).mean(axis=-1)


def _compute_kl(fitted: FittedReplicate) -> Array:
    """E log(f(Y)/g(Y))."""
    return (fitted.replicate.test_log_densities - fitted.normalized_log_densities).mean(axis=-1)


def _compute_log_likelihood(fitted: FittedReplicate) -> Array:
    """The mean of log g at fresh points, or at a data set's held-out rows."""
    return fitted.normalized_log_densities.mean(axis=-1)


def _compute_point_error(fitted: FittedReplicate) -> Array:
    """g - f at the probe point."""
    point = pad_probe_point(fitted.probe, fitted.replicate.sample.shape[1])[None]
    estimate = fitted.evaluate_estimate(point).divide_by_exp()
    true_density = np.exp(fitted.replicate.compute_true_log_density(point))
    return (estimate - true_density)[0]


def _compute_mean_bandwidth(fitted: FittedReplicate) -> Array:
    """The bandwidth in use (the geometric mean of several), or k."""
    return np.exp(np.log(fitted.get_model_attribute("bandwidth_", "k_")).mean())


def _get_oracle_value(fitted: FittedReplicate) -> float:
    """The value that the oracle chose for its parameter."""
    if fitted.oracle_value is None:
        raise UndefinedMetricError("the estimator has no oracle")
    return fitted.oracle_value


def _count_components(fitted: FittedReplicate) -> int:
    """A mixture's number of components."""
    return fitted.get_model_attribute("n_components_", "n_components")


def _compute_zero_depth_fraction(fitted: FittedReplicate) -> Array:
    """The proportion of test points whose exact depth is 0."""
    method = fitted.get_model_attribute("depth_of")
    model = fitted.model
    points = fitted.replicate.test_points
    is_sample_depth = not fitted.is_user_defined and getattr(model, "center", None) is None
    choice = getattr(model, "depth", "mahalanobis")
    if is_sample_depth and get_depth_class(choice)[0].zero_outside_hull:
        # Sampled directions give too few zeros, and sampled simplices too many. Zonoid depth is
        # exact, and is 0 at the same points.
        return (depth(points, fitted.replicate.sample, "zonoid") == 0).mean()
    return (fitted.call_method(method, points) == 0).mean()


def _count_directions(fitted: FittedReplicate) -> int:
    """The number of directions that projection pursuit found."""
    return len(fitted.get_model_attribute("directions_"))


def _compute_plane_cosine(fitted: FittedReplicate) -> float:
    """The lesser cosine between the first two directions' plane and the truth's first two axes."""
    directions = fitted.get_model_attribute("directions_")[:2]
    if len(directions) < 2:
        return 0.0
    true_axes = getattr(fitted.replicate.truth, "rotation", np.eye(directions.shape[1]))[:2]
    basis, _ = np.linalg.qr(directions.T)
    return np.linalg.svd(true_axes @ basis, compute_uv=False).min()


def _compute_coverage(fitted: FittedReplicate, level: float = COVERAGE_LEVEL) -> Array:
    """The proportion of test points whose pointwise 95% interval holds f(Y)."""
    lower, upper = fitted.compute_interval(level)
    true_densities = np.exp(fitted.replicate.test_log_densities)
    return ((lower <= true_densities) & (true_densities <= upper)).mean()


def _compute_interval_width(fitted: FittedReplicate, level: float = COVERAGE_LEVEL) -> float:
    """The mean width of the pointwise 95% intervals at fresh points."""
    return np.diff(fitted.compute_interval(level), axis=0).mean()


def _get_fit_seconds(fitted: FittedReplicate) -> float:
    """The CPU time of one fit in a warm process, without an oracle's search."""
    return fitted.seconds


class Metric(NamedTuple):
    """A metric's function, and how a study uses its values.

    Attributes
    ----------
    compute : callable
        Maps a `FittedReplicate` to a number.
    label : str
        Its name in tables and figures.
    comparison : str
        How two estimators are compared: by "ratio" if lower is better, by "difference" if higher
        is better, or "" for not at all.
    needs_true_density : bool
        Whether it is unavailable for data sets.
    signed : bool
        Whether it can be negative, so that it is never drawn on a log scale.
    is_vectorized : bool
        Whether it uses only log densities, along their last axis, so that it can score many
        bandwidths at once.
    scores_sample : bool
        Whether it evaluates the estimate at the whole sample.
    """

    compute: Callable[[FittedReplicate], Any]
    label: str
    comparison: str = "ratio"
    needs_true_density: bool = True
    signed: bool = False
    is_vectorized: bool = False
    scores_sample: bool = False

    @property
    def needs_density(self) -> bool:
        """Whether it evaluates the estimator's `score_samples` or `pdf`."""
        return self.is_vectorized or self.compute is _compute_point_error

    @property
    def definition(self) -> str:
        """The first line of the function's docstring, or else the label."""
        return (self.compute.__doc__ or self.label).strip().splitlines()[0]


METRICS = {
    "ase": Metric(_compute_ase, "ASE at the sample", is_vectorized=True, scores_sample=True),
    "relative_ase": Metric(
        _compute_relative_ase, "relative ASE", is_vectorized=True, scores_sample=True
    ),
    "fresh_ase": Metric(_compute_test_ase, "ASE at fresh points", is_vectorized=True),
    "ise": Metric(_compute_ise, "ISE", is_vectorized=True),
    "l1": Metric(_compute_l1, "L1 error", is_vectorized=True),
    "hellinger": Metric(_compute_hellinger, "squared Hellinger distance", is_vectorized=True),
    "kl": Metric(_compute_kl, "KL divergence", is_vectorized=True),
    "log_likelihood": Metric(
        _compute_log_likelihood,
        "held-out log-likelihood per row",
        comparison="difference",
        needs_true_density=False,
        signed=True,
        is_vectorized=True,
    ),
    "point_error": Metric(
        _compute_point_error, "error at the probe point", comparison="", signed=True
    ),
    "bandwidth": Metric(
        _compute_mean_bandwidth, "bandwidth", comparison="", needs_true_density=False
    ),
    "oracle_value": Metric(
        _get_oracle_value, "value chosen by the oracle", comparison="", signed=True
    ),
    "components": Metric(_count_components, "components", comparison="", needs_true_density=False),
    "zero_depth": Metric(
        _compute_zero_depth_fraction,
        "proportion of test points with depth 0",
        comparison="",
        needs_true_density=False,
    ),
    "directions": Metric(
        _count_directions, "directions found", comparison="", needs_true_density=False
    ),
    "plane_cosine": Metric(_compute_plane_cosine, "cosine with the true plane", comparison=""),
    "coverage": Metric(_compute_coverage, "coverage of 95% intervals", comparison=""),
    # Not compared, because a narrower interval is better only at equal coverage.
    "interval_width": Metric(
        _compute_interval_width, "width of 95% intervals", comparison="", needs_true_density=False
    ),
    "seconds": Metric(_get_fit_seconds, "CPU seconds per fit", needs_true_density=False),
}


@cache
def get_metric(name: str) -> Metric:
    """Look up a built-in metric, or import a user's.

    Parameters
    ----------
    name
        A key of `METRICS`, or the import path of a function of (model, truth, sample, fresh),
        with any options as `format_metric_name` writes them. The function may have the attributes
        `label` and `higher_is_better`.

    Returns
    -------
    Metric
        The metric, with its options bound.
    """
    function_name, options = parse_metric_name(name)
    if is_import_path(function_name):
        return _load_user_defined_metric(function_name, options)
    require_choice("metric", function_name, METRICS)
    metric = METRICS[function_name]
    if not options:
        return metric
    _check_options(function_name, metric.compute, ["fitted"], options)
    level = options["level"]  # No built-in metric has another option.
    if not (is_finite_number(level) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, not {level!r}")
    compute = partial(metric.compute, **options)
    default_text = f"{COVERAGE_LEVEL:.0%}"
    level_text = f"{100 * level:.10g}%"
    compute.__doc__ = metric.definition.replace(default_text, level_text)
    return metric._replace(compute=compute, label=metric.label.replace(default_text, level_text))


def _load_user_defined_metric(name: str, options: dict[str, Any]) -> Metric:
    function = load_object("metric", name, {})
    _check_options(name, function, ["model", "truth", "sample", "fresh"], options)

    def compute_metric(fitted: FittedReplicate) -> Any:
        replicate = fitted.replicate
        sample = replicate.sample.copy()
        test_points = replicate.test_points.copy()
        seed_global_generators(fitted.seed)
        return function(fitted.model, replicate.truth, sample, test_points, **deepcopy(options))

    compute_metric.__doc__ = function.__doc__
    comparison = "difference" if getattr(function, "higher_is_better", False) else "ratio"
    function_name = name.replace(":", ".").rpartition(".")[2]
    label = getattr(function, "label", function_name.replace("_", " "))
    if options:
        settings = (f"{key} = {format_config_value(value)}" for key, value in options.items())
        label = f"{label} ({', '.join(settings)})"
    return Metric(compute_metric, label, comparison, needs_true_density=False, signed=True)


def _check_options(
    name: str, function: Any, arguments: Sequence[str], options: dict[str, Any]
) -> None:
    """Raise ValueError unless `function` takes `arguments` by position, and then `options`."""
    try:
        parameters = signature(partial(function, *arguments)).parameters
    except TypeError, ValueError:
        raise ValueError(f"{name} must be a function of ({', '.join(arguments)})") from None
    if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()):
        if options and not parameters:
            raise ValueError(f"{name} takes no options, but has {', '.join(options)}")
        for key in options:
            require_choice("option", key, parameters)
    try:
        signature(function).bind(*arguments, **options)
    except TypeError as error:
        raise ValueError(
            f"{name} cannot be called with ({', '.join([*arguments, *options])}): {error}; "
            f"write its options as {{name: {name}, OPTION: VALUE}}"
        ) from None
