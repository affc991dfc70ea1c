"""Expand an entry's `vary` into the scenarios and variants that a study runs."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from math import prod
from typing import Any, NamedTuple

from depthdensity.depths import resolve_depth_alias
from depthdensity.study.columns import RESULT_COLUMNS

Entry = Mapping[str, Any]
MAX_COMBINATIONS = 10_000


class Scenario(NamedTuple):
    """One true density: a distribution's entry with one value for each key that it varies.

    Attributes
    ----------
    name : str
        The name of the entry.
    varied : dict
        The values of the varied keys, as text, by result column.
    entry : dict
        The entry with those values, and without `vary` and `dims`.
    """

    name: str
    varied: dict[str, str]
    entry: dict[str, Any]

    @property
    def key(self) -> tuple[str, ...]:
        """An identifier that does not depend on the order of the varied keys."""
        return self.name, *sorted(_format_settings(self.varied))

    @property
    def label(self) -> str:
        """The text that identifies it in a report."""
        return ", ".join([self.name, *_format_settings(self.varied)])


class Variant(NamedTuple):
    """An estimator's entry with one depth, and one value for each key that it varies.

    Attributes
    ----------
    estimator : str
        The name of the entry.
    depth : str
        The label of the depth; empty if the estimator uses none.
    varied, entry : dict
        As for `Scenario`.
    """

    estimator: str
    depth: str
    varied: dict[str, str]
    entry: dict[str, Any]

    @property
    def key(self) -> tuple[str, ...]:
        """An identifier that does not depend on the order of the varied keys."""
        return self.estimator, self.depth, *sorted(_format_settings(self.varied))

    @property
    def label(self) -> str:
        """The text that identifies it in a report."""
        return ", ".join(filter(None, [self.estimator, self.depth, *_format_settings(self.varied)]))


def _format_settings(varied: Mapping[str, str]) -> list[str]:
    return [f"{column} = {text}" for column, text in varied.items()]


def format_config_value(value: Any) -> str:
    """Return `value` in YAML's flow style."""
    if isinstance(value, dict):
        items = ", ".join(f"{key}: {format_config_value(item)}" for key, item in value.items())
        return f"{{{items}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(format_config_value, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value)


def format_depth_label(depth: Any, with_options: bool = True) -> str:
    """Return the value of the `depth` column, such as `apl` or `apl(gamma=0.5)`."""
    depth = resolve_depth_alias(depth)
    if not isinstance(depth, dict):
        return str(depth)
    options = [f"{key}={format_config_value(depth[key])}" for key in sorted(depth) if key != "name"]
    name = str(depth.get("name"))
    return f"{name}({', '.join(options)})" if options and with_options else name


def flatten_nested_vary(entry: Entry) -> dict[str, Any]:
    """Return `entry` with each nested `vary` moved to the top level.

    For example, `contaminate: {vary: {share: [...]}}` becomes `vary: {contaminate.share: [...]}`.
    """
    flattened = dict(entry)
    for key, nested in entry.items():
        outer_vary = flattened.get("vary", {})
        nested_vary = nested.get("vary") if isinstance(nested, dict) else None
        if isinstance(outer_vary, dict) and isinstance(nested_vary, dict):
            flattened[key] = {name: value for name, value in nested.items() if name != "vary"}
            prefixed = {f"{key}.{name}": values for name, values in nested_vary.items()}
            flattened["vary"] = outer_vary | prefixed
    return flattened


def check_vary(entry: Entry) -> None:
    """Raise ValueError unless the entry's `vary` maps keys to lists of distinct values."""
    vary = entry.get("vary", {})
    if not isinstance(vary, dict):
        raise ValueError("vary must map keys to lists of values, such as {df: [3, 5]}")
    for key, values in vary.items():
        if key in ("dims", "vary"):
            raise ValueError(f"{key} cannot be varied")
        if key in entry:
            raise ValueError(f"{key} is both given and varied; keep one")
        if not isinstance(values, list) or not values:
            raise ValueError(
                f"vary needs a list of values for {key}, not {format_config_value(values)}"
            )
        for value in values[:MAX_COMBINATIONS]:
            if isinstance(value, str):
                validate_label(value)
    if (count := prod(map(len, vary.values()))) > MAX_COMBINATIONS:
        raise ValueError(f"vary has {count} combinations, past the limit of {MAX_COMBINATIONS}")
    for key, values in vary.items():
        validate_label(key)
        validate_unique(values)
        validate_unique([format_config_value(value) for value in values])


def validate_label(name: str) -> str:
    """Return `name` if it is one printable line that a spreadsheet would not run as a formula."""
    if not name.isprintable() or not name or name[0] in "=+-@ ":
        raise ValueError(
            f"a name must be one line that does not start with = + - @ or a space, not {name!r}"
        )
    return name


def validate_unique(values: list[Any]) -> list[Any]:
    """Return `values`, or raise ValueError if one is repeated."""
    for index, value in enumerate(values):
        if value in values[:index]:
            raise ValueError(f"{value!r} is listed twice")
    return values


def list_varied_keys(entries: Iterable[Entry]) -> list[str]:
    """Return the keys that any entry varies, in order of first appearance."""
    return list(dict.fromkeys(key for entry in entries for key in entry.get("vary", {})))


def assign_column_names(
    keys: Iterable[str], prefix: str, reserved: Iterable[str] = ()
) -> dict[str, str]:
    """Name the result column of each varied key.

    Parameters
    ----------
    keys
        The varied keys.
    prefix
        Prepended to a key that is already the name of a column.
    reserved
        Names in use, besides `RESULT_COLUMNS`.

    Returns
    -------
    dict
        The column name, by key.
    """
    reserved = {*reserved, *RESULT_COLUMNS}
    return {key: f"{prefix}_{key}" if key in reserved else key for key in keys}


def expand_vary(entry: Entry) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield each combination of the varied values, and the entry with those values."""
    vary = entry.get("vary", {})
    for values in product(*vary.values()):
        combination = dict(zip(vary, values, strict=True))
        expanded = {key: value for key, value in entry.items() if key not in ("vary", "dims")}
        for path in sorted(combination):  # A key sorts before the keys nested in it.
            expanded = replace_value(expanded, path, combination[path])
        yield combination, dict(sorted(expanded.items()))


def replace_value(entry: dict[str, Any], path: str, value: Any) -> dict[str, Any]:
    """Return a copy of `entry` with `value` at the dotted key `path`."""
    key, _, nested_path = path.partition(".")
    if not nested_path:
        return entry | {key: value}
    nested = entry.get(key)
    if key == "depth" and isinstance(nested, str):
        nested = {"name": nested}
    if not isinstance(nested, dict):
        raise ValueError(f"to set {path}, give {key} as a mapping of its other keys")
    return entry | {key: replace_value(nested, nested_path, value)}
