"""The baseline's gain in held-out log-likelihood over its best competitors, on each data set."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from depthdensity.estimators import METHODS
from depthdensity.report.render import ReportContext
from depthdensity.report.significance import describe_tests, is_significantly_worse
from depthdensity.report.tables import MISSING_VALUE, Table, format_with_error
from depthdensity.study.labels import Label, join_labels

# The keys are columns of league.csv: "own" for built-in estimators, and "peer" for all others.
GROUP_HEADINGS = {"peer": "Best external", "own": "Best built-in"}


def build_report(context: ReportContext) -> tuple[dict[str, Table], dict[str, Figure]]:
    """Return the table of gains, with one row per data set, and no figures."""
    data = _compute_gains(context)
    study = context.study
    columns: dict[str | tuple[str, str], list[str]] = {
        "Data set": [study.get_label("distribution", name) for name in data.table],
        "d": list(map(str, data.dim)),
    }
    for group, heading in GROUP_HEADINGS.items():
        gains = zip(data[f"{group}_gain"], data[f"{group}_error"], strict=True)
        columns[heading, "Estimator"] = list(data.pop(f"{group}_label"))
        columns[heading, "Gain"] = [format_with_error(*gain, decimals=2) for gain in gains]
        if group == "peer":
            columns[heading, "Outcome"] = [
                outcome or MISSING_VALUE for outcome in data.peer_outcome
            ]
    formatted = pd.DataFrame(np.array(list(columns.values()), object).T, dtype=object)
    formatted.columns = pd.Index(list(columns), dtype=object, tupleize_cols=False)
    note = (
        f"Standard errors and tests are over {context.replicates_label}, each of which holds out "
        "whole groups or blocks if the data set has them. "
        "A competitor that failed in any fold is excluded for that data set."
    )
    outcomes = data.peer_outcome[data.peer_outcome != ""].to_list()
    if outcomes:
        note += (
            f" Against the best external estimator, by {describe_tests(context)}, the baseline is "
            f"significantly better on {outcomes.count('win')} of {len(outcomes)} data sets, "
            f"significantly worse on {outcomes.count('loss')}, and tied on {outcomes.count('tie')}."
        )
        # Where the baseline failed, its gain ranks below all others.
        median_gain = np.median(data.peer_gain[data.peer_outcome != ""].fillna(-np.inf))
        note += f" Its median gain over all {len(outcomes)} is {median_gain:.2f} per row."
    caption = join_labels(
        "Held-out log-likelihood per row of ",
        context.baseline_label,
        ", minus its best competitor's.",
    )
    return {"league": Table(caption, data, formatted, note, key_count=1)}, {}


def _compute_gains(context: ReportContext) -> pd.DataFrame:
    rows = context.replicates.query("metric == 'log_likelihood'")
    rows = rows.assign(
        label=context.format_estimator_names(rows), value=rows.value.where(rows.status == "ok")
    )
    builtin_names = [
        name for name, entry in context.study.estimators.items() if entry["method"] in METHODS
    ]
    records = []
    labels = context.map_estimator_labels(rows)
    for name, dataset_rows in rows.groupby("distribution", sort=False):
        is_baseline = context.is_baseline(dataset_rows)
        baseline_scores = dataset_rows[is_baseline].set_index("replicate").value
        competitors = dataset_rows[~is_baseline]
        is_builtin = competitors.estimator.isin(builtin_names)
        records.append(
            {
                "table": name,
                "dim": dataset_rows.dim.iloc[0],
                **_compare_with_best("peer", baseline_scores, competitors[~is_builtin], labels),
                **_compare_with_best("own", baseline_scores, competitors[is_builtin], labels),
            }
        )
    return pd.DataFrame(records, dtype=object).astype(
        {f"{group}_{name}": float for group in GROUP_HEADINGS for name in ("gain", "error")}
    )


def _compare_with_best(
    group: str, baseline_scores: pd.Series, competitors: pd.DataFrame, labels: dict[str, Label]
) -> dict[str, str | float]:
    """Return the best competitor, the mean gain over it with its error, and the tests' outcome."""
    scores = competitors.pivot(index="replicate", columns="label", values="value")
    means = scores.mean(skipna=False).dropna()
    best = ""
    outcome = ""
    gains = pd.Series([np.nan])
    if len(means):
        best = means.idxmax()
        gains = baseline_scores - scores[best]
        baseline_losses = -baseline_scores.fillna(-np.inf).to_numpy()
        best_losses = -scores[best].to_numpy()
        # The estimator with the higher mean cannot lose, and a failed baseline cannot win.
        if gains.mean(skipna=False) > 0:
            outcome = "win" if is_significantly_worse(best_losses, baseline_losses) else "tie"
        else:
            outcome = "loss" if is_significantly_worse(baseline_losses, best_losses) else "tie"
    return {
        group: best,
        f"{group}_gain": gains.mean(skipna=False),
        f"{group}_error": gains.sem(),
        f"{group}_outcome": outcome,
        f"{group}_label": labels.get(best, MISSING_VALUE),
    }
