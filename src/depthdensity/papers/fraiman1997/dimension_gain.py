"""Whether the 1997 estimate's gain over the baseline grows with the dimension, as predicted."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from depthdensity.papers.verdicts import Claim, build_claims_table, judge_interval
from depthdensity.report.labels import label_key_values, label_variant
from depthdensity.report.render import ReportContext
from depthdensity.report.tables import Table, format_interval, format_number


def build_report(context: ReportContext) -> tuple[dict[str, Table], dict[str, Figure]]:
    """Return a table of verdicts on the growth of the gain."""
    study = context.study
    note = (
        f"The gain is the {study.get_label('metric', study.scores[0])} of {context.baseline_label} "
        "over the estimator's. Ranges are 95% intervals."
    )
    caption = "Fraiman, Liu and Meloche (1997) on the gain in higher dimensions."
    return {"claims": build_claims_table(caption, _evaluate_claims(context), note)}, {}


def _evaluate_claims(context: ReportContext) -> Iterator[Claim]:
    study = context.study
    rows = context.comparisons
    rows = rows[(rows.metric == study.scores[0]) & (rows.ratio > 0)].sort_values(
        "dim", kind="stable"
    )
    key_columns = [column for column in study.design_point_columns if column != "dim"]
    for _, series in rows.groupby([*key_columns, *study.variant_columns], sort=False):
        first = series.iloc[0]
        variant = study.find_variant(series.iloc[0])
        if variant.entry["method"] != "depth_kde":
            continue
        # Three dimensions fixed in advance: choosing the peak would bias the verdict.
        selected_rows = series.iloc[np.unique([0, len(series) // 2, len(series) - 1])]
        for k in range(1, len(selected_rows)):
            yield _evaluate_growth_claim(
                f"{label_variant(study, first)}; {label_key_values(study, first, key_columns)}",
                selected_rows.iloc[k - 1 : k + 1],
            )


def _evaluate_growth_claim(name: str, pair: pd.DataFrame) -> Claim:
    (lower, higher) = pair.dim
    (before, after) = pair.ratio
    half_width = float(np.linalg.norm(np.log(pair.ratio_high / pair.ratio)))
    growth, low, high = after / before * np.exp([0, -half_width, half_width])
    return Claim(
        f"The gain grows from d = {lower} to {higher}: {name}",
        "it should",
        f"from {format_number(before)} to {format_number(after)}, a factor of "
        f"{format_interval(growth, low, high)}",
        growth,
        judge_interval(low, high, minimum=1, reason="it falls"),
    )
