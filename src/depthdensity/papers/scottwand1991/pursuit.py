"""Scott and Wand (1991): projection pursuit is "clearly superior" for knowing where to slice."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from depthdensity.papers.scottwand1991.example import Slice, draw_slices
from depthdensity.papers.verdicts import (
    Claim,
    build_claims_table,
    compute_wilson_interval,
    judge_interval,
)
from depthdensity.plotting.style import add_caption
from depthdensity.report.labels import label_key_values, label_variant
from depthdensity.report.render import ReportContext
from depthdensity.report.tables import Table, format_interval, format_number
from depthdensity.study.labels import join_labels
from depthdensity.study.refit import refit_model, regenerate_replicate
from depthdensity.study.summary import compute_paired_ratio

MIN_PLANE_COSINE = 0.9  # the least cosine between two planes that count as the same


def build_report(context: ReportContext) -> tuple[dict[str, Table], dict[str, Figure]]:
    """Return the verdicts, and the slices of the median replicate."""
    study = context.study
    pursuit_variant = next(
        v for v in study.list_variants() if v.entry["method"] == "projection_pursuit"
    )
    rows = context.replicates
    rows = rows.assign(
        own=[study.find_variant(row).key == pursuit_variant.key for row in rows.to_dict("records")],
        base=[
            study.find_variant(row).key == study.baseline_variant.key
            for row in rows.to_dict("records")
        ],
        family=[study.find_scenario(row).entry["family"] for row in rows.to_dict("records")],
    )
    note = (
        "The first two directions span the true plane if both cosines between the planes are "
        f"above {MIN_PLANE_COSINE}. A failed fit counts against the claim. Ranges are 95% "
        "intervals."
    )
    table = build_claims_table(
        "Projection pursuit on the 1991 example.", _evaluate_claims(context, rows), note
    )
    return {"claims": table}, {"slices": _draw_figure(context, rows[rows.family == "scott_wand"])}


def _get_metric_values(rows: pd.DataFrame, metric: str) -> pd.Series:
    return rows[rows.metric == metric].set_index("replicate").value


def _evaluate_proportion_claim(
    claim: str, printed: str, successes: pd.Series, minimum: float
) -> Claim:
    proportion, low, high = compute_wilson_interval(successes.sum(), len(successes))
    recomputed = f"in {successes.sum()} of {len(successes)} samples ({low:.0%} to {high:.0%})"
    return Claim(claim, printed, recomputed, proportion, judge_interval(low, high, minimum=minimum))


def _evaluate_claims(context: ReportContext, rows: pd.DataFrame) -> Iterator[Claim]:
    columns = context.study.design_point_columns
    for _, group in rows[rows.own | rows.base].groupby(columns, sort=False):
        name = label_key_values(context.study, group.iloc[0], columns)
        pursuit_rows = group[group.own]
        baseline_rows = group[group.base]
        if group.family.iloc[0] == "normal":
            claim = f"{name}: it finds nothing in 9 samples of 10"
            yield _evaluate_proportion_claim(
                claim, "not discussed", _get_metric_values(pursuit_rows, "directions") == 0, 0.9
            )
        elif group.family.iloc[0] == "scott_wand":
            claim = f"{name}: it finds the plane of the modes in 9 samples of 10"
            yield _evaluate_proportion_claim(
                claim,
                "clearly superior",
                _get_metric_values(pursuit_rows, "plane_cosine") > MIN_PLANE_COSINE,
                0.9,
            )
            errors = pd.concat(
                [_get_metric_values(pursuit_rows, "l1"), _get_metric_values(baseline_rows, "l1")],
                axis=1,
            ).dropna()
            if len(errors):
                ratio, low, high = compute_paired_ratio(*errors.to_numpy().T)
                means = " against ".join(map(format_number, errors.mean()))
                claim = f"{name}: its L1 error is at most half that of {context.baseline_label}"
                recomputed = f"{means}: {format_interval(ratio, low, high, 2)}"
                yield Claim(
                    claim, "not measured", recomputed, ratio, judge_interval(low, high, maximum=0.5)
                )


def _draw_figure(context: ReportContext, rows: pd.DataFrame) -> Figure:
    """The first cell's replicate with pursuit's median error."""
    study = context.study
    columns = context.study.design_point_columns
    rows = rows[(rows[columns] == rows.iloc[0][columns]).all(axis=1) & (rows.metric == "l1")]
    ranked = rows[rows.own].sort_values("value", kind="stable")
    pursuit_row = ranked.iloc[max(ranked.value.count() - 1, 0) // 2]
    baseline_row = rows[rows.base].iloc[0]
    replicate = regenerate_replicate(study, context.seed, pursuit_row)
    pursuit, kernel = (refit_model(study, row, replicate) for row in (pursuit_row, baseline_row))
    axes = np.eye(int(pursuit_row.dim))
    truth = replicate.truth
    assert truth is not None
    true_plane = getattr(truth, "rotation", axes)[:2]
    # The found plane, filled up with the data's axes, and turned to face as the true one does.
    estimated_plane = np.linalg.qr(np.vstack([pursuit.directions_, axes])[:2].T)[0].T
    left, _, right = np.linalg.svd(true_plane @ estimated_plane.T)
    estimated_plane = left @ right @ estimated_plane
    kernel_label = label_variant(study, baseline_row)
    slices = [
        Slice("true density; true plane", truth.logpdf, true_plane),
        Slice(join_labels(kernel_label, "; first two axes"), kernel.score_samples, axes[:2], False),
        Slice(join_labels(kernel_label, "; plane found"), kernel.score_samples, estimated_plane),
        Slice(
            join_labels(label_variant(study, pursuit_row), "; plane found"),
            pursuit.score_samples,
            estimated_plane,
        ),
    ]
    figure = draw_slices(slices, ("first axis of the slice", "second axis of the slice"))
    add_caption(
        figure,
        f"{label_key_values(study, pursuit_row, columns)}: replicate {pursuit_row.replicate}, "
        "which has pursuit's median L1 error. Each slice passes through the origin. The plane "
        "that pursuit found is turned within itself to match the true one.",
    )
    return figure
