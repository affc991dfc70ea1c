"""The registry of depths, and the public function that evaluates one by name."""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from depthdensity.core.registry import load_object
from depthdensity.core.threads import limit_blas_threads
from depthdensity.core.validation import (
    Array,
    Seed,
    convert_labeled_point,
    convert_table,
    get_column_names,
    validate_points,
    validate_queries,
)
from depthdensity.depths.base import Depth
from depthdensity.depths.function import FunctionDepth

DEPTHS = {
    "mahalanobis": "depthdensity.depths.mahalanobis:MahalanobisDepth",
    "tukey": "depthdensity.depths.tukey:TukeyDepth",
    "simplicial": "depthdensity.depths.simplicial:SimplicialDepth",
    "apl": "depthdensity.depths.apl:APLDepth",
    "projection": "depthdensity.depths.projection:ProjectionDepth",
    "spatial": "depthdensity.depths.spatial:SpatialDepth",
    "zonoid": "depthdensity.depths.zonoid:ZonoidDepth",
    "mcd": "depthdensity.depths.mcd:MCDDepth",
}
DEPTH_ALIASES = {"halfspace": "tukey"}

# A registered name, an import path, a `Depth` subclass or a function of (points, data); or a
# mapping of one of those, under "name", and its options.
type DepthChoice = str | Callable[..., Any] | Mapping[str, Any]
# The library passes these to every depth, so they cannot be options.
RESERVED_PARAMETERS = ("names", "random_state", "whitened")


def resolve_depth_alias(choice: Any) -> Any:
    """Return `choice`, a `DepthChoice`, with an alias replaced by the depth's registered name."""
    if isinstance(choice, Mapping) and "name" in choice:
        return {**choice, "name": resolve_depth_alias(choice["name"])}
    return DEPTH_ALIASES.get(choice, choice) if isinstance(choice, str) else choice


def get_depth_factory(choice: DepthChoice, /, **options: Any) -> Callable[..., Depth]:
    """Resolve a depth and validate its options.

    Parameters
    ----------
    choice
        A registered name, an import path, a `Depth` subclass or a function of (points, data); or
        a mapping of one of those, under `"name"`, and its options.
    **options
        Further options, which override those of a mapping.

    Returns
    -------
    callable
        A factory with the signature of `Depth`. Without options it is the subclass itself.
    """
    choice = resolve_depth_alias(choice)
    if isinstance(choice, Mapping):
        options = {**choice, **options}
        if "name" not in options:
            raise ValueError(f"the depth {dict(choice)} needs a name, such as name: apl")
        return get_depth_factory(options.pop("name"), **options)
    target: Any = load_object("depth", choice, DEPTHS) if isinstance(choice, str) else choice
    if not callable(target):
        raise ValueError(f"the depth {choice!r} is not a function of (points, data)")
    is_class = isinstance(target, type) and issubclass(target, Depth)
    if options:
        name = getattr(choice, "__name__", choice)
        _require_known_options(options, target, name, array_count=1 if is_class else 2)
    if not is_class:
        return partial(FunctionDepth, function=target, options=options)
    for key, validate_option in target.option_checks.items():
        if options.get(key) is not None:
            validate_option(key, options[key])
    return partial(target, **options) if options else target


def get_depth_class(choice: DepthChoice) -> tuple[type[Depth], Mapping[str, Any]]:
    """Return the `Depth` subclass that `choice` selects, and the keyword arguments given to it."""
    factory: Any = get_depth_factory(choice)
    return getattr(factory, "func", factory), getattr(factory, "keywords", {})


def _require_known_options(
    options: Mapping[str, Any], target: Any, name: Any, array_count: int
) -> None:
    """Check `options` against the parameters of `target` after its first `array_count`."""
    parameters = list(signature(target).parameters.values())[array_count:]
    known = [
        parameter.name for parameter in parameters if parameter.name not in RESERVED_PARAMETERS
    ]
    has_var_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    for key in options:
        if key in RESERVED_PARAMETERS or not (has_var_keyword or key in known):
            hint = f"choose from {', '.join(known)}" if known else "it takes none"
            raise ValueError(f"the {name} depth has no option {key}; {hint}")


def depth(
    points: ArrayLike,
    data: ArrayLike,
    name: DepthChoice = "mahalanobis",
    *,
    random_state: Seed = 0,
    **options: Any,
) -> Array:
    """Compute the depth of each point with respect to a sample.

    Parameters
    ----------
    points
        The query points, shape (n_points, n_features). A vector is one point, or one value per
        point if the data have one column. A Series is matched to a data frame's columns by label.
    data
        The sample, shape (n_samples, n_features) or (n_samples,).
    name
        `"mahalanobis"`, `"tukey"` (or `"halfspace"`), `"simplicial"`, `"apl"`, `"projection"`,
        `"spatial"`, `"zonoid"` or `"mcd"`; a function of (points, data), a `Depth` subclass, or the
        import path of either; or a mapping of one of those, under `"name"`, and its options.
    random_state
        The seed for the directions or simplices of an approximation, or the starts of `"mcd"`.
    **options
        The options of the depth.

        - `directions`, for `"tukey"` and `"projection"`: compute an upper bound from this many
          random directions.
        - `exact`, for `"tukey"`: require the exact depth (True) or an upper bound (False). By
          default it is exact up to d = 3, and up to 341 distinct rows at d = 4, 104 at d = 5 and
          54 at d = 6. Beyond that it is an upper bound from a local search at each point.
        - `simplices`, for `"simplicial"`: the number of random simplices. The depth is exact if
          this is at least the number that exist.
        - `gamma`, for `"apl"`: the kernel bandwidth on the whitened data.
        - `support_fraction`, for `"mcd"`: the fraction of the rows, from 0.5 to 1, in the raw
          subset. The subset has at least (n + d + 1) // 2 rows, which is the default.

    Returns
    -------
    Array
        The depths, shape (n_points,). A larger depth is more central.

    Examples
    --------
    >>> square = [[0, 0], [2, 0], [2, 2], [0, 2]]
    >>> depth([[1, 1], [1, 0], [3, 3]], square, "tukey").tolist()
    [0.5, 0.25, 0.0]
    """
    factory = get_depth_factory(name, **options)
    data = convert_table(data)
    column_names = get_column_names(data)
    if np.ndim(data) == 1:
        data = np.reshape(np.asarray(data), (-1, 1))
    sample = validate_points(data)
    dim = sample.shape[1]
    points = convert_labeled_point(convert_table(points), column_names)
    if np.ndim(points) < 2:
        points = np.reshape(np.asarray(points), (-1, 1) if dim == 1 else (1, -1))
    queries = validate_queries(points, dim, column_names, "the data")
    with limit_blas_threads(sample.size + queries.size):
        return factory(sample, names=column_names, random_state=random_state)(queries)
