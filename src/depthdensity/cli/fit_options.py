"""Parse and validate the options of `depthdensity fit`, before anything is fitted."""

import csv
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
lazy from sklearn.utils.validation import has_fit_parameter

from depthdensity.cli.parser import DEFAULT_METHOD, METHOD_ALIASES
from depthdensity.core.atomic_write import require_writable
from depthdensity.core.registry import (
    allow_local_imports,
    is_import_path,
    load_object,
    require_choice,
)
from depthdensity.depths import resolve_depth_alias
from depthdensity.estimators import METHODS
from depthdensity.tabular import NumericTable
from depthdensity.tabular.column_parser import find_columns
from depthdensity.tabular.formats import infer_table_format

PLOT_SUFFIXES = (".png", ".pdf", ".svg")
MAX_PLOT_COLUMNS = 6


def split_list_option(values: list[str]) -> list[str]:
    """Return the items of a repeatable option, each of whose `values` is a comma-separated list."""
    rows = csv.reader([" ".join(value.split()) for value in values], skipinitialspace=True)
    return [item for row in rows for item in row if item]


def check_paths(arguments: Namespace) -> None:
    """Raise ValueError if an output is an input, is not writable or has an unsupported format."""
    input_paths = [Path(name) for name in (arguments.data, arguments.score) if name]
    output_path = Path(arguments.output)
    plot_path = Path(arguments.plot) if arguments.plot else None
    for path in [output_path, plot_path] if plot_path else [output_path]:
        if path.exists() and any(map(path.samefile, input_paths)):
            raise ValueError(f"{path} is the input file; choose another name to write to")
        require_writable(path)
    infer_table_format(output_path)
    if plot_path and plot_path.suffix.lower() not in PLOT_SUFFIXES:
        raise ValueError(f"--plot {plot_path} must end in one of {', '.join(PLOT_SUFFIXES)}")
    if arguments.plot_columns and not plot_path:
        raise ValueError("--plot-columns needs --plot")


def resolve_method(arguments: Namespace) -> str:
    """Return the method or alias that `--method` names, or else the default for `--depth`."""
    method = arguments.method or ("depth_density" if arguments.depth else DEFAULT_METHOD)
    method = method.lower().replace("-", "_")
    require_choice("method", method, [*METHODS, *METHOD_ALIASES])
    return method


def build_model(
    method: str, arguments: Namespace, training: NumericTable, query: NumericTable
) -> Any:
    """Construct the estimator, and check that it accepts the options and the size of the data.

    Parameters
    ----------
    method : str
        A key of `METHODS` or `METHOD_ALIASES`.
    arguments : Namespace
        The command's arguments, of which `depth`, `bounds`, `weights` and `given` are used.
    training, query : NumericTable
        The tables to fit and to score.

    Returns
    -------
    DensityEstimator
        The unfitted estimator.
    """
    allow_local_imports()
    registered_method, parameters = METHOD_ALIASES.get(method, (method, {}))
    model = load_object("method", registered_method, METHODS)(**parameters)
    for option in ("depth", "bounds"):
        if getattr(arguments, option) and option not in model.get_params():
            alternatives = " or ".join(_list_methods_with_parameter(option))
            raise ValueError(f"{method} takes no --{option}; use --method {alternatives}")
    if arguments.weights and not has_fit_parameter(model, "sample_weight"):
        alternatives = " or ".join(_list_methods_with_parameter("sample_weight"))
        raise ValueError(f"{method} takes no --weights; use --method {alternatives}")
    if depth := arguments.depth:
        model.set_params(
            depth=depth if is_import_path(depth) else resolve_depth_alias(depth.lower())
        )
    if arguments.bounds:
        model.set_params(bounds=_parse_bounds(arguments.bounds, training))
    model.check_parameters()
    if arguments.given and not model.has_unit_mass:
        raise ValueError(f"{method} has no conditional density, so it takes no --given")
    model.check_size(*training.rows.shape, max(len(training.rows), len(query.rows)))
    return model


def select_given_columns(values: list[str], table: NumericTable) -> list[str] | None:
    """Return the columns that the `values` of `--given` name, or None if there are none."""
    names = {
        table.names[_find_selected_column(name, table, "--given")]: None
        for name in split_list_option(values)
    }
    if len(names) == len(table.names):
        raise ValueError("--given names every column that is used, so none is left to score")
    return list(names) or None


def select_plot_columns(values: list[str], table: NumericTable) -> list[str]:
    """Return the columns that the `values` of `--plot-columns` name, or else the first few."""
    requested = [
        table.names[_find_selected_column(name, table, "--plot-columns")]
        for name in split_list_option(values)
    ]
    if len(requested) > MAX_PLOT_COLUMNS:
        raise ValueError(
            f"--plot-columns takes at most {MAX_PLOT_COLUMNS} columns, not {len(requested)}"
        )
    return list(dict.fromkeys(requested)) or table.names[:MAX_PLOT_COLUMNS]


def _list_methods_with_parameter(parameter: str) -> list[str]:
    models = {name: load_object("method", name, METHODS)() for name in METHODS}
    return [
        name
        for name, model in models.items()
        if hasattr(model, parameter) or has_fit_parameter(model, parameter)
    ]


def _find_selected_column(name: str, table: NumericTable, option: str) -> int:
    """Return the index of `name` in `table.names`. An error message names `option`."""
    try:
        return find_columns(name, table.names)[0]
    except ValueError as error:
        raise ValueError(f"{option} takes the columns that are used: {error}") from None


def _parse_bounds(values: list[str], table: NumericTable) -> dict[str, Any]:
    """Return (low, high) by column, and check that every row of `table` is within them."""
    bounds = {}
    for item in split_list_option(values):
        name, low, high = _parse_bounds_item(item)
        index = _find_selected_column(name, table, "--bounds")
        if table.names[index] in table.levels:
            raise ValueError(f"--bounds takes numeric columns, but {name!r} holds categories")
        if table.names[index] in bounds:
            raise ValueError(f"--bounds names {name!r} twice; give both sides as LOW:HIGH")
        lower_limit = -np.inf if low is None else low
        upper_limit = np.inf if high is None else high
        if not lower_limit < upper_limit:
            raise ValueError(f"in --bounds {item} the lower bound must be below the upper")
        column = table.rows[:, index]
        outside_rows = np.flatnonzero((column < lower_limit) | (column > upper_limit))
        if len(outside_rows):
            i = outside_rows[0]
            raise ValueError(
                f"{table.format_location(i)}: {column[i]:.15g} is outside --bounds {item}; "
                "correct it, or add --missing if it marks a missing value"
            )
        bounds[table.names[index]] = (low, high)
    return bounds


def _parse_bounds_item(item: str) -> tuple[str, float | None, float | None]:
    """Split COLUMN=LOW:HIGH into its three parts. An empty bound is None."""
    message = f"write --bounds as COLUMN=LOW:HIGH, as in ozone=0:, not {item!r}"
    name, _, interval = item.rpartition("=")
    if not name:
        raise ValueError(message)
    try:
        low, high = (float(bound) if bound.strip() else None for bound in interval.split(":"))
    except ValueError:
        raise ValueError(message) from None
    return name, low, high
