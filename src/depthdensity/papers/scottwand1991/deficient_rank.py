"""Scott and Wand's (1991) conclusion: that data near a subspace are the curse of dimension."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from depthdensity.papers.verdicts import (
    Claim,
    build_claims_table,
    judge_interval,
)
from depthdensity.report.figure_options import FigureOptions
from depthdensity.report.general_figure import plot_figure
from depthdensity.report.labels import label_key_values
from depthdensity.report.render import ReportContext
from depthdensity.report.tables import Table, format_interval, format_number
from depthdensity.study.summary import compute_paired_ratio

# An error counts as worse once it is this many times another.
MIN_ERROR_RATIO = 1.2


def build_report(context: ReportContext) -> tuple[dict[str, Table], dict[str, Figure]]:
    """Return the verdicts, and a figure of the L1 error against the thickness."""
    study = context.study
    rows = context.replicates
    rows = rows[(rows.metric == "l1") & (rows.status == "ok")]
    surfaces = [key for key in study.design_point_columns if key not in ("thickness", "dim", "n")]
    surfaces.append("n")
    labels = context.map_estimator_labels(rows)
    rows = rows.assign(
        label=context.format_estimator_names(rows),
        thickness=pd.to_numeric(rows.thickness),
        method=[study.find_variant(row).entry["method"] for row in rows.to_dict("records")],
    )
    # The dimension at which the most estimators ran.
    main_rows = rows[rows.dim == rows.groupby("dim").label.nunique().idxmax()]
    claims = [
        claim
        for _, surface in rows.groupby(surfaces, sort=False)
        for claim in _evaluate_claims(
            label_key_values(study, surface.iloc[0], surfaces),
            surface,
            main_rows.dim.iloc[0],
            study.baseline_variant.label,
            labels,
        )
    ]
    note = (
        "Mean L1 errors, and their ratio with its 95% interval. Thin is a thickness of "
        f"{rows.thickness.min():g}, and thick of {rows.thickness.max():g}; d = "
        f"{main_rows.dim.iloc[0]} unless it is given. An estimator suffers if its error grows "
        f"over {MIN_ERROR_RATIO} times. A cure keeps the error on thin data within "
        f"{MIN_ERROR_RATIO} times the baseline's on thick data."
    )
    table = build_claims_table("Scott and Wand (1991) on data of deficient rank.", claims, note)
    options = FigureOptions(
        metric="l1",
        x="thickness",
        where={"dim": [str(main_rows.dim.iloc[0])]},
        caption="An L1 error of 2 is the worst possible.",
    )
    return {"claims": table}, {"thickness": plot_figure(context, options)}


def _evaluate_claims(
    name: str, rows: pd.DataFrame, dim: int, baseline: str, labels: Mapping[str, str]
) -> Iterator[Claim]:
    ends = rows.thickness.min(), rows.thickness.max()
    thin, thick = (
        dict(
            list(rows[rows.thickness == end].set_index("replicate").groupby(["label", "dim"]).value)
        )
        for end in ends
    )

    def compare(
        claim: str, printed_text: str, one: tuple, other: tuple, **bounds: Any
    ) -> list[Claim]:
        if one not in thin or other not in thick:
            return []
        pair = pd.concat([thin[one], thick[other]], axis=1).dropna()
        ratio, low, high = compute_paired_ratio(*pair.to_numpy().T)
        recomputed = (
            f"{' against '.join(map(format_number, pair.mean()))}: "
            f"{format_interval(ratio, low, high)}"
        )
        verdict = judge_interval(low, high, **bounds)
        return [Claim(f"{name}: {claim}", printed_text, recomputed, ratio, verdict)]

    dims = rows.dim[rows.label == baseline]
    if dims.nunique() > 1:
        min_dim = dims.min()
        max_dim = dims.max()
        claim = (
            f"for {labels[baseline]}, thin data at d = {min_dim} are as hard as thick data at "
            f"d = {max_dim}"
        )
        yield from compare(
            claim, "yes", (baseline, min_dim), (baseline, max_dim), minimum=1 / MIN_ERROR_RATIO
        )
    for row in rows[rows.dim == dim].drop_duplicates("label").itertuples():
        key = row.label, dim
        if row.method.endswith("ProjectedKernel"):
            yield from compare(
                f"{labels[row.label]} cures it",
                "yes",
                key,
                (baseline, dim),
                maximum=MIN_ERROR_RATIO,
            )
        else:
            printed_text = (
                "yes" if row.method in ("product_kde", "projection_pursuit") else "not discussed"
            )
            yield from compare(
                f"{labels[row.label]} suffers on thin data",
                printed_text,
                key,
                key,
                minimum=MIN_ERROR_RATIO,
            )
