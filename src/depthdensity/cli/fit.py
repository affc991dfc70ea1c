"""`depthdensity fit`: fit a density to a table, and score its rows or those of another table."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
lazy from matplotlib import rc_context
lazy from matplotlib.figure import Figure

from depthdensity.cli.comparison import summarize_held_out_scores
from depthdensity.cli.fit_options import (
    build_model,
    check_paths,
    resolve_method,
    select_given_columns,
    select_plot_columns,
    split_list_option,
)
from depthdensity.cli.formatting import format_count, format_table
from depthdensity.cli.outlier_summary import summarize_outliers
from depthdensity.cli.outlyingness import compute_outlyingness
from depthdensity.cli.parser import DEFAULT_METHOD
from depthdensity.cli.progress import show_stage
from depthdensity.core.atomic_write import write_atomically
from depthdensity.core.validation import Array
from depthdensity.tabular import NumericTable, read_new_rows, read_training_table
from depthdensity.tabular.column_parser import ColumnParser
from depthdensity.tabular.numeric_table import prefix_errors
from depthdensity.tabular.output import check_output_limits, spill_to_disk, write_table
lazy from depthdensity.plotting.pairs import plot_pairs
lazy from depthdensity.plotting.style import STYLE, save_figure

SCORE_COLUMNS = (
    "log_density",
    "depth",
    "hdr_probability",
    "loo_log_density",
    "outlyingness",
    "outlier_score",
    "outlier_column",
)
MAX_CONFIDENCE_BAND_ROWS = 5000  # The band needs up to 30 refits.


def run_command(arguments: Namespace) -> None:
    """Fit the model, print a summary, and write the scores and any plot."""
    check_paths(arguments)
    method = resolve_method(arguments)
    training, query = _read_tables(arguments, is_numeric_only=method != DEFAULT_METHOD)
    given = select_given_columns(arguments.given, training)
    output_path = Path(arguments.output)
    check_output_limits(query, len(SCORE_COLUMNS), output_path)
    plot_columns = select_plot_columns(arguments.plot_columns, training)

    with ExitStack() as pending_outputs:  # Either both files are created, or neither.
        with spill_to_disk(query.raw, output_path.resolve().parent):
            with show_stage(f"Fitting {method}"):
                # This imports the estimator's libraries, now that the fields are out of memory.
                model = build_model(method, arguments, training, query)
                _fit_model(model, training)
            print(*_describe_model(method, model, training), sep="\n", flush=True)
            with show_stage("Scoring"):
                scores = _compute_scores(model, training, query, given)
                lines = summarize_held_out_scores(method, model, training)
                lines += summarize_outliers(model, query, scores, given)
            print(*lines, sep="\n", flush=True)
            if arguments.plot:
                with show_stage("Plotting"):
                    plot_path = pending_outputs.enter_context(write_atomically(arguments.plot))
                    _save_plot(model, method, training, query, plot_columns, plot_path)
                print(_describe_plot_columns(plot_columns, training.names))
            del model  # Free its copies of the data before the fields are reloaded.
        added_names = _choose_score_names(query.raw.names)
        added_columns = dict(
            zip(added_names, (scores[name] for name in SCORE_COLUMNS), strict=True)
        )
        with show_stage(f"Writing {output_path}"):
            temporary_path = pending_outputs.enter_context(write_atomically(output_path))
            write_table(query, added_columns, output_path, temporary_path)
    print(f"Wrote {' and '.join(filter(None, [arguments.output, arguments.plot]))}")


def _read_tables(arguments: Namespace, is_numeric_only: bool) -> tuple[NumericTable, NumericTable]:
    """Return the training table and the table to score: one object, unless `--score` is given."""
    header = {"yes": True, "no": False}.get(arguments.header)
    options = (header, arguments.missing, arguments.separator)
    with show_stage(f"Reading {arguments.data}"), prefix_errors(arguments.data):
        training = read_training_table(
            ColumnParser(Path(arguments.data), *options),
            is_numeric_only=is_numeric_only,
            columns=split_list_option(arguments.columns),
            exclude=split_list_option(arguments.exclude),
            given=split_list_option(arguments.given),
            groups=arguments.groups,
            weights=arguments.weights,
        )
    print(*training.describe(), sep="\n", flush=True)
    if not arguments.score:
        return training, training
    training.raw.columns.clear()  # These fields are not written back.
    with show_stage(f"Reading {arguments.score}"), prefix_errors(arguments.score):
        parser = ColumnParser(Path(arguments.score), *options)
        query = read_new_rows(parser, training, is_numeric_only)
    counts = f"{len(query.rows)} rows to score; {query.incomplete_row_count} with missing values"
    for line in [*query.raw.notes, counts, *query.notes, *query.describe_missing_codes()]:
        print(f"{arguments.score}: {line}", flush=True)
    return training, query


def _fit_model(model: Any, training: NumericTable) -> None:
    options = {"groups": training.groups, "sample_weight": training.weights}
    model.fit(
        training.to_frame(), **{name: value for name, value in options.items() if value is not None}
    )


def _compute_scores(
    model: Any, training: NumericTable, query: NumericTable, given: list[str] | None
) -> dict[str, Array]:
    """Return the `SCORE_COLUMNS`, each of shape (n_query_rows,).

    Held-out scores come from a fit that excludes the row. For a new row, that is the full fit.
    """
    frame = query.to_frame()
    log_density = model.score_samples(frame)
    depth = model.depth_of(frame) if hasattr(model, "depth_of") else np.full(len(frame), np.nan)
    if query is training:
        hdr_probability = model.loo_hdr_probability(given)
        loo_log_density = model.loo_score_samples()
    else:
        hdr_probability = model.hdr_probability(frame, given=given)
        loo_log_density = log_density
    outlyingness = compute_outlyingness(training, query)
    new_rows = None if query is training else frame
    return {
        "log_density": log_density,
        "depth": depth,
        "hdr_probability": hdr_probability,
        "loo_log_density": loo_log_density,
        "outlyingness": outlyingness,
        "outlier_score": model.outlier_score(new_rows, given),
        "outlier_column": model.outlier_column(new_rows, given),
    }


def _describe_model(method: str, model: Any, training: NumericTable) -> list[str]:
    lines = []
    if column_types := getattr(model, "column_types_", None):
        lines.append("Column types:")
        rows = []
        for (name, column_type), column in zip(column_types.items(), training.rows.T, strict=True):
            details = [f"{len(training.levels[name])} levels"] if name in training.levels else []
            if missing_count := np.isnan(column).sum():
                details.append(f"{missing_count} missing")
            rows.append((name, column_type, ", ".join(details)))
        lines += format_table(rows, "<<<")
    if training.groups is None and model.groups_ is not None:
        lines.append(
            f"Groups: adjacent rows are dependent, so {len(np.unique(model.groups_))} blocks of "
            "consecutive rows are each held out whole (--groups names a column of subjects "
            "instead, and --groups none turns this off)"
        )
    title = f"Method: {method}"
    if hasattr(model, "n_components_"):
        title += f", {format_count(model.n_components_, 'component')}"
    elif hasattr(model, "depth"):
        title += f", {model.depth} depth"
    derived = [
        f"Derived column: {name} is a linear function of {', '.join(parents)}, so it is not fitted"
        for name, parents in getattr(model, "derived_columns_", {}).items()
    ]
    return [*lines, title, *derived, *(model.describe() if hasattr(model, "describe") else [])]


def _choose_score_names(input_names: list[str]) -> list[str]:
    """Return the `SCORE_COLUMNS`, with "_fit" appended to any that the input already has."""
    output_names = []
    for name in SCORE_COLUMNS:
        output_name = name
        while output_name in input_names:
            output_name += "_fit"
        if output_name != name:
            print(f"The input has a column {name!r} already, so the new one is {output_name!r}.")
        output_names.append(output_name)
    return output_names


def _describe_plot_columns(plot_columns: list[str], all_columns: list[str]) -> str:
    line = f"Columns plotted: {', '.join(plot_columns)}"
    if plot_columns != all_columns:
        line += f" ({len(plot_columns)} of {len(all_columns)}; choose with --plot-columns)"
    return line


def _save_plot(
    model: Any,
    method: str,
    training: NumericTable,
    query: NumericTable,
    columns: list[str],
    path: Path,
) -> None:
    with rc_context(STYLE | {"savefig.bbox": "tight"}):
        figure = plot_pairs(
            model,
            training.to_frame(),
            columns,
            marked=None if query is training else query.to_frame(),
            band=0.95 if len(training.rows) <= MAX_CONFIDENCE_BAND_ROWS else None,
            title=f"Fitted by {method}.",
            figure=Figure(),
        )
        save_figure(figure, path)
