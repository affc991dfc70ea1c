"""Two remarks of Fraiman, Liu and Meloche (1997): how fast depths converge, and their shape."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from depthdensity.core.seeds import derive_generator
from depthdensity.core.validation import Array
from depthdensity.depths import depth
from depthdensity.depths.normal_law import NORMAL_DEPTHS
from depthdensity.papers.verdicts import (
    Claim,
    build_claims_table,
    compute_margin_of_error,
    judge_interval,
)
from depthdensity.plotting.style import add_caption
from depthdensity.report.chart import REFERENCE_STYLE, Chart
from depthdensity.report.declarations import WIDTH_INCHES
from depthdensity.report.rates import fit_log_log_slope
from depthdensity.report.render import ReportContext
from depthdensity.report.tables import Table, format_interval, format_number
from depthdensity.study.summary import compute_mean_interval

DEPTH_NAMES = ("mahalanobis", "tukey", "simplicial", "apl", "projection", "spatial")
POINT_COUNT = 400
# The depths are not estimators, so they avoid the styles of a study's first estimators.
FIRST_STYLE_INDEX = 7
MAX_RADIUS = 3.0
# A slope counts as -1/2 if it is clear of the smoother's own rate of -2/5.
SLOPE_TOLERANCE = 0.1


def build_report(context: ReportContext) -> tuple[dict[str, Table], dict[str, Figure]]:
    """Return the verdicts, and a figure of each depth's supremum error against n."""
    options = context.options
    errors = pd.DataFrame(_simulate_supremum_errors(context), columns=["depth", "n", "error"])
    means = errors.groupby(["depth", "n"], sort=False).error.agg(["mean", "sem"]).reset_index()
    rates = (
        _evaluate_rate_claim(rows, options.samples)
        for _, rows in means.groupby("depth", sort=False)
    )
    table = build_claims_table(
        "What Fraiman, Liu and Meloche (1997) say of the depths.",
        [*rates, _evaluate_convexity_claim(context)],
        "The error is the largest difference between the sample's depth and the population's, "
        f"over {POINT_COUNT} points within {MAX_RADIUS:g} of the centre, for {options.samples} "
        f"samples of standard normal data in the plane. APL depth has gamma = {options.gamma:g}. "
        f"Ranges are 95% intervals; a slope agrees if it is within {SLOPE_TOLERANCE} of -0.5.",
    )
    return {"depth_errors": table}, {"depth_errors": _draw_figure(means, options.samples)}


def _simulate_supremum_errors(context: ReportContext) -> Iterator[tuple[str, int, float]]:
    # A sunflower spiral covers the disc evenly.
    radii = MAX_RADIUS * np.sqrt(np.arange(POINT_COUNT) / (POINT_COUNT - 1))
    angles = np.arange(POINT_COUNT) * np.pi * (3 - 5**0.5)
    points = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    for name in DEPTH_NAMES:
        population_depth = NORMAL_DEPTHS[name]
        depth_options = {"gamma": context.options.gamma} if name == "apl" else {}
        for n in context.options.sizes:
            for sample_index in range(context.options.samples):
                rng = derive_generator(context.seed, "depth errors", n, sample_index)
                sample_depths = depth(
                    points, rng.standard_normal((n, 2)), name, random_state=rng, **depth_options
                )
                yield (
                    name,
                    n,
                    np.abs(sample_depths - population_depth(radii, 2, **depth_options)).max(),
                )


def _evaluate_rate_claim(rows: pd.DataFrame, sample_count: int) -> Claim:
    slope, error = fit_log_log_slope(rows.n, rows["mean"], rows["sem"])
    low = slope - compute_margin_of_error(error, sample_count)
    high = slope + compute_margin_of_error(error, sample_count)
    ends = " to ".join(
        f"{format_number(row.mean, 2)} at n = {row.n:,}" for row in rows.iloc[[0, -1]].itertuples()
    )
    return Claim(
        f"{rows.depth.iloc[0]}: the largest error falls at the root-n rate",
        "slope -0.5",
        f"{format_interval(slope, low, high, 2)}; from {ends}",
        slope,
        judge_interval(low, high, -0.5 - SLOPE_TOLERANCE, -0.5 + SLOPE_TOLERANCE),
    )


def _evaluate_convexity_claim(context: ReportContext) -> Claim:
    """Five clusters on a pentagon should give the depth the shape of a five-pointed star."""
    angles = np.arange(5) * 2 * np.pi / 5
    options = context.options
    centers = 10 * np.column_stack([np.cos(angles), np.sin(angles)])
    points = 0.7 * np.vstack([centers[:2], centers[:2].mean(axis=0)])

    def simulate_depths(sample_index: int) -> Array:
        rng = derive_generator(context.seed, "convexity", sample_index)
        size = min(options.sizes)
        return depth(points, rng.choice(centers, size) + rng.normal(size=(size, 2)), "simplicial")

    # A sample's simplicial depth is unbiased, and by symmetry the two ends have the same.
    sample_depths = np.array(
        [simulate_depths(sample_index) for sample_index in range(options.samples)]
    )
    difference, low, high = compute_mean_interval(
        sample_depths[:, 2] - sample_depths[:, :2].mean(axis=1)
    )
    return Claim(
        "The contours of simplicial depth are convex",
        "they must be",
        "among five normal clusters on a pentagon, two points have the depth "
        f"{format_number(sample_depths[:, :2].mean())}; their midpoint's differs by "
        f"{format_interval(difference, low, high, 2)}",
        difference,
        judge_interval(low, high, minimum=0, reason="not for this law"),
    )


def _draw_figure(means: pd.DataFrame, sample_count: int) -> Figure:
    margins = compute_margin_of_error(1, sample_count) * means["sem"]
    rows = means.assign(
        panel="",
        series=means.depth,
        style=FIRST_STYLE_INDEX + means.depth.map(DEPTH_NAMES.index),
        x=means.n,
        y=means["mean"],
        low=means["mean"] - margins,
        high=means["mean"] + margins,
    )
    y_label = "mean largest error of the depth"
    figure = Chart(rows, "sample size n", y_label, WIDTH_INCHES["column"], is_log_x=True).draw()
    (ax,) = figure.axes
    sizes = np.geomspace(means.n.min(), means.n.max())
    ax.plot(sizes, rows.y.max() * np.sqrt(sizes[0] / sizes), **REFERENCE_STYLE)
    add_caption(
        figure,
        f"Normal data in the plane. Bars are 95% intervals from {sample_count} samples. "
        "The grey line falls at the root-n rate.",
    )
    return figure
