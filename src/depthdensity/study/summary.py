"""Concatenate the jobs' rows, and summarize them with Monte Carlo errors and paired comparisons."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from depthdensity.core.atomic_write import write_atomically
from depthdensity.core.registry import allow_local_imports
from depthdensity.core.validation import Array
from depthdensity.study.columns import (
    COMPARISON_COLUMNS,
    DATASET_SIZE,
    DESIGN_POINT_COLUMNS,
    GROUP_COLUMNS,
    REPLICATE_COLUMNS,
    RESULT_COLUMNS,
    SUMMARY_COLUMNS,
    VARIANT_COLUMNS,
)
from depthdensity.study.failures import describe_failures, select_retried_rows
from depthdensity.study.metrics import get_metric

TEXT_COLUMNS = {
    *("distribution", *VARIANT_COLUMNS, "metric"),
    *("status", "note", "baseline", "baseline_depth"),
}


def read_results(path: str | Path) -> pd.DataFrame:
    """Read a CSV file of results, with exact floating-point values.

    Parameters
    ----------
    path
        A study's replicates, summary or comparisons, or a report's table.

    Returns
    -------
    DataFrame
        Names are strings, even "NA" or "1". So are the varied values in a study's three files;
        in a report's table, they may be numbers.
    """
    frame = pd.read_csv(path, dtype=object, na_filter=False)
    standard_columns = [name for name in frame if name in RESULT_COLUMNS]
    text_columns = TEXT_COLUMNS
    if standard_columns in (REPLICATE_COLUMNS, SUMMARY_COLUMNS, COMPARISON_COLUMNS):
        text_columns = text_columns | (set(frame) - RESULT_COLUMNS)
    return pd.DataFrame(
        {
            name: fields.astype(str) if name in text_columns else _parse_column(fields)
            for name, fields in frame.items()
        }
    )


def _parse_column(fields: pd.Series) -> Any:
    """Return integers, floats (by Python's parser, which is exact), booleans, or else strings."""
    with suppress(ValueError, OverflowError):
        return fields.to_numpy().astype(int)
    with suppress(ValueError):
        return np.where(fields == "", "nan", fields).astype(float)
    if fields.isin(["True", "False"]).all():
        return fields.map({"True": True, "False": False})
    return fields.astype(str)


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` to `path` atomically, without its index."""
    with write_atomically(path) as temporary:
        frame.to_csv(temporary, index=False, lineterminator="\n")


def aggregate_scores(
    spec: Mapping[str, Any], input_paths: Sequence[str], output_paths: Sequence[str]
) -> dict[str, Any]:
    """Write the replicates, the summary and the comparisons, in the config's order.

    Parameters
    ----------
    spec
        The study's `aggregation`.
    input_paths
        The CSV files of the fit jobs. Rows that `spec` does not request are dropped, and of two
        files that have a row, the later one supplies it.
    output_paths
        The paths of replicates.csv, summary.csv and comparisons.csv.

    Returns
    -------
    dict
        `failures` has a line for each estimator with failed fits. `retried_fits` has, by the index
        of the input, the [n, start, stop] ranges of the fits that ran out of resources.
    """
    allow_local_imports()
    replicates_path, summary_path, comparisons_path = output_paths
    job_frames = [read_results(path) for path in input_paths]
    scenarios = pd.DataFrame(spec["scenarios"]).fillna("")
    variants = pd.DataFrame(spec["variants"]).fillna("")
    metrics = pd.DataFrame({"metric": spec["metrics"]})
    varied = [column for column in (*scenarios, *variants) if column not in REPLICATE_COLUMNS]
    rows = pd.concat(job_frames, keys=range(len(job_frames)))
    rows = rows.reindex(columns=[*REPLICATE_COLUMNS, *varied], fill_value="")
    rows = rows.fillna(dict.fromkeys(varied, ""))
    is_requested = rows.metric.isin(spec["metrics"]) & (rows.replicate < spec["replicates"])
    if spec["sizes"]:
        is_requested &= rows.n.isin(spec["sizes"])
    rows = rows[is_requested].drop_duplicates([*GROUP_COLUMNS, "replicate", *varied], keep="last")
    retried_fits: dict[int, list[list[int]]] = {}
    retried_rows = select_retried_rows(rows)[["n", "replicate"]]
    for (input_index, _), n, index in retried_rows.itertuples():
        size = n if spec["sizes"] else DATASET_SIZE
        retried_fits.setdefault(input_index, []).append([size, index, index + 1])
    rows = rows.reset_index(drop=True)

    def rank_rows(levels: pd.DataFrame) -> Array:
        """Return the index in `levels` of each row's values, shape (n_rows,)."""
        row_index = pd.MultiIndex.from_frame(rows[levels.columns])
        return pd.MultiIndex.from_frame(levels).get_indexer(row_index)

    sort_keys = [rank_rows(scenarios), rows.dim, rows.n, rows.replicate]
    sort_keys += [rank_rows(variants), rank_rows(metrics)]
    rows = rows.iloc[np.lexsort(sort_keys[::-1])]
    write_csv(rows, replicates_path)
    write_csv(summarize_replicates(rows), summary_path)
    baseline = variants.iloc[spec["baseline"]].to_dict()
    write_csv(compare_with_baseline(rows, baseline), comparisons_path)
    return {"failures": list(describe_failures(rows)), "retried_fits": retried_fits}


def _list_varied_columns(rows: pd.DataFrame) -> list[str]:
    return [column for column in rows if column not in REPLICATE_COLUMNS]


def summarize_replicates(rows: pd.DataFrame) -> pd.DataFrame:
    """Summarize each metric of each variant at each design point.

    Parameters
    ----------
    rows
        The content of replicates.csv.

    Returns
    -------
    DataFrame
        The content of summary.csv. `replicates` counts the values in the mean, and an infinite
        value makes the mean infinite.
    """
    varied = _list_varied_columns(rows)
    group_columns = [*GROUP_COLUMNS, *varied]
    records = []
    for key, group in rows.groupby(group_columns, sort=False):
        values = group.value[group.status == "ok"].to_numpy()
        sd = values.std(ddof=1) if len(values) > 1 and np.isfinite(values).all() else np.nan
        records.append(
            dict(zip(group_columns, key, strict=True))
            | {
                "mean": values.mean() if len(values) else np.nan,
                "sd": sd,
                "mcse": sd / np.sqrt(max(len(values), 1)),
                "failures": (group.status == "failed").sum(),
                "replicates": len(values),
                "infinite_share": np.isinf(values).mean() if len(values) else np.nan,
                "on_edge": ((group.status == "ok") & (group.note != "")).sum(),
            }
        )
    return pd.DataFrame(records, columns=[*SUMMARY_COLUMNS, *varied])


def compare_with_baseline(rows: pd.DataFrame, baseline: Mapping[str, str]) -> pd.DataFrame:
    """Compare each variant with the baseline, on the replicates in which both succeeded.

    Parameters
    ----------
    rows
        The content of replicates.csv.
    baseline
        The baseline's value in each column that identifies a variant.

    Returns
    -------
    DataFrame
        The content of comparisons.csv: baseline / variant and baseline - variant, of their means,
        with 95% intervals.
    """
    columns = [*COMPARISON_COLUMNS, *_list_varied_columns(rows)]
    return pd.DataFrame(_iterate_comparisons(rows, baseline), columns=columns)


def _iterate_comparisons(
    rows: pd.DataFrame, baseline: Mapping[str, str]
) -> Iterator[tuple[Any, ...]]:
    scored = rows[rows.status == "ok"]
    varied = _list_varied_columns(rows)
    is_baseline = (scored[list(baseline)] == list(baseline.values())).all(axis=1)
    scenario_columns = [name for name in varied if name not in baseline]
    join_columns = [*DESIGN_POINT_COLUMNS, "replicate", "metric", *scenario_columns]
    baseline_rows = scored[is_baseline][[*join_columns, "value"]]
    paired = scored[~is_baseline].merge(
        baseline_rows.rename(columns={"value": "baseline"}), on=join_columns
    )
    baseline_names = (baseline["estimator"], baseline["depth"])
    for key, group in paired.groupby([*GROUP_COLUMNS, *varied], sort=False):
        values = group.value.to_numpy()
        baseline_values = group.baseline.to_numpy()
        group_key = key[: len(GROUP_COLUMNS)]
        varied_values = key[len(GROUP_COLUMNS) :]
        comparison = get_metric(group_key[-1]).comparison
        if not comparison or not np.isfinite([values, baseline_values]).all():
            continue
        ratio = np.full(3, np.nan)
        if comparison == "ratio":
            ratio = compute_paired_ratio(baseline_values, values)
        difference = compute_mean_interval(baseline_values - values)
        yield *group_key, *baseline_names, len(values), *ratio, *difference, *varied_values


def compute_mean_interval(values: Array) -> Array:
    """Return the mean of `values` and the limits of its 95% t interval, shape (3,)."""
    count = len(values)
    margin = np.nan
    if count > 1:
        margin = stdtrit(count - 1, 0.975) * values.std(ddof=1) / np.sqrt(count)
    return values.mean() + np.array([0, -margin, margin])


def compute_paired_ratio(numerators: Array, denominators: Array) -> Array:
    """Estimate a ratio of means, with a 95% interval by the delta method on the log scale.

    Parameters
    ----------
    numerators, denominators : ndarray of shape (n_pairs,)
        Paired observations.

    Returns
    -------
    ndarray of shape (3,)
        The ratio, and its lower and upper limits; NaN if either mean is not positive.
    """
    if min(numerators.mean(), denominators.mean()) <= 0:
        return np.full(3, np.nan)
    influence_values = numerators / numerators.mean() - denominators / denominators.mean()
    _, lower, upper = compute_mean_interval(influence_values)
    return numerators.mean() / denominators.mean() * np.exp([0, lower, upper])
