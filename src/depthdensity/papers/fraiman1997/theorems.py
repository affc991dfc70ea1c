"""Table 1 and Theorems 1 and 2 of Fraiman, Liu and Meloche (1997), against simulation."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from depthdensity.core.validation import Array
from depthdensity.distributions import make_distribution
from depthdensity.papers.verdicts import (
    Claim,
    build_claims_table,
    compute_margin_of_error,
    judge_interval,
)
from depthdensity.plotting.style import add_caption
from depthdensity.report.chart import REFERENCE_STYLE, Chart
from depthdensity.report.figure_options import Layout
from depthdensity.report.general_figure import arrange_chart
from depthdensity.report.labels import label_key_values, label_variant
from depthdensity.report.rates import fit_log_log_slope
from depthdensity.report.render import ReportContext
from depthdensity.report.table_layout import arrange_table
from depthdensity.report.tables import Table, format_interval, format_number, format_with_error
from depthdensity.smoothing.kernels import get_kernel
from depthdensity.study.metrics import pad_probe_point
from depthdensity.theory.fraiman import Asymptotics, get_limiting_scale

# A limit counts as reached once the mean squared error is within this factor of it.
MAX_MSE_RATIO = 1.5
KNOWN_PARAMETERS = ("center", "scatter")


def build_report(context: ReportContext) -> tuple[dict[str, Table], dict[str, Figure]]:
    """Return the bias and variance table, the verdicts, and the normal quantile plots."""
    data = pd.DataFrame(_summarize_errors(context))
    if data.empty:
        raise ValueError("the theorems report needs a product_kde or depth_kde with 3 replicates")
    data["label"] = [str(label_variant(context.study, row)) for row in data.to_dict("records")]
    note = (
        "Table 1 is reached if the mean squared error about its bias is within a factor of "
        f"{MAX_MSE_RATIO} of its variance. The gap is the root mean square difference between the "
        "estimates with D estimated and known, in asymptotic SDs; Theorem 2 says that it tends to "
        "0. Ranges are 95% intervals."
    )
    caption = "The theorems of Fraiman, Liu and Meloche (1997)."
    tables = {
        "bias_variance": _build_table(context, data),
        "claims": build_claims_table(caption, _evaluate_claims(context, data), note),
    }
    return tables, {"normality": _draw_figure(context, data)}


def _summarize_errors(context: ReportContext) -> Iterator[dict[str, Any]]:
    keys = [*context.study.design_point_columns, *context.study.variant_columns]
    scored = context.replicates[context.replicates.status == "ok"]
    for key, group in scored.groupby(keys, sort=False):
        design_point = dict(zip(keys, key, strict=True))
        errors = group[group.metric == "point_error"].set_index("replicate").value
        theory = _compute_asymptotic_moments(
            context, design_point, group.value[group.metric == "bandwidth"].mean()
        )
        if theory is None or len(errors) < 3:
            continue
        standardized_errors = (errors - theory[0]) / np.sqrt(theory[1])
        yield design_point | {
            "bias": errors.mean(),
            "bias_mcse": errors.sem(),
            "asymptotic_bias": theory[0],
            "variance": errors.var(),
            "asymptotic_variance": theory[1],
            "variance_ratio": standardized_errors.var(),
            "variance_ratio_mcse": ((standardized_errors - standardized_errors.mean()) ** 2).sem(),
            "skewness": stats.skew(standardized_errors),
            "shapiro_p": stats.shapiro(standardized_errors.iloc[:5000]).pvalue,
            "coverage": (standardized_errors.abs() < stats.norm.ppf(0.975)).mean(),
            "z": standardized_errors,
        }


def _compute_asymptotic_moments(
    context: ReportContext, design_point: dict[str, Any], bandwidth: float
) -> tuple[float, float] | None:
    """Return Table 1's bias and variance, or None where the limit is not known."""
    entry = context.study.find_variant(design_point).entry
    dim = int(design_point["dim"])
    if entry["method"] not in ("product_kde", "depth_kde"):
        return None
    distribution_entry = context.study.find_scenario(design_point).entry
    kernel = get_kernel(entry.get("kernel", "gaussian"))
    smoothed_count = design_point["n"] * (1 - entry.get("preliminary_share", 0))
    theory = Asymptotics(kernel.variance, kernel.roughness, bandwidth, smoothed_count)
    logpdf = make_distribution(distribution_entry, dim).logpdf
    point = pad_probe_point(context.study.probe, dim)
    if entry["method"] == "product_kde":
        return theory.compute_kernel_moments(logpdf, point)
    scale: Callable[[Array], Array] | None = get_limiting_scale(
        entry["depth"], dim, distribution_entry["family"]
    )
    return theory.compute_depth_moments(logpdf, point, scale) if scale else None


def _evaluate_claims(context: ReportContext, data: pd.DataFrame) -> Iterator[Claim]:
    study = context.study
    design_point = [column for column in study.design_point_columns if column != "n"]
    for _, group in data.sort_values("n", kind="stable").groupby(design_point, sort=False):
        all_series = [series for _, series in group.groupby("label", sort=False)]
        entries = [study.find_variant(series.iloc[0]).entry for series in all_series]
        for series, entry in zip(all_series, entries, strict=True):
            setting = label_key_values(study, series.iloc[0], design_point)
            name = f"{setting}; {series.label.iloc[0]}"
            yield _evaluate_limit_claim(name, series.iloc[-1])
            for known, other in zip(all_series, entries, strict=True):
                if (
                    other != entry == _remove_known_parameters(other)
                    and len(known) == len(series) > 1
                ):
                    yield _evaluate_equivalence_claim(name, series, known)


def _remove_known_parameters(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in KNOWN_PARAMETERS}


def _evaluate_limit_claim(name: str, row: pd.Series) -> Claim:
    squares = row.z**2
    half_width = compute_margin_of_error(squares.sem() / squares.mean(), len(squares))
    ratio, low, high = squares.mean() * np.exp([0, -half_width, half_width])
    recomputed = f"{format_interval(ratio, low, high, 2)}; 95% limits cover {row.coverage:.0%}"
    claim = f"{name}: Table 1 is reached by n = {row.n:,}"
    return Claim(
        claim,
        "1 in the limit",
        recomputed,
        ratio,
        judge_interval(low, high, 1 / MAX_MSE_RATIO, MAX_MSE_RATIO),
    )


def _evaluate_equivalence_claim(name: str, estimated: pd.DataFrame, known: pd.DataFrame) -> Claim:
    squares = [(one - other) ** 2 for one, other in zip(estimated.z, known.z, strict=True)]
    mean_squares = pd.DataFrame([s.agg(["mean", "sem"]) for s in squares], index=estimated.index)
    slope, error = np.divide(
        fit_log_log_slope(estimated.n, mean_squares["mean"], mean_squares["sem"]), 2
    )
    half_width = compute_margin_of_error(error, min(s.count() for s in squares))
    ends = " to ".join(
        format_number(mean_square**0.5, 2) for mean_square in mean_squares["mean"].iloc[[0, -1]]
    )
    recomputed = (
        f"from {ends}; slope on log n "
        f"{format_interval(slope, slope - half_width, slope + half_width, 2)}"
    )
    verdict = judge_interval(slope - half_width, slope + half_width, maximum=0, reason="it grows")
    return Claim(f"{name}: the gap to D known shrinks", "to 0", recomputed, slope, verdict)


def _build_table(context: ReportContext, data: pd.DataFrame) -> Table:
    rows = list(data.itertuples())
    fields = {
        "Bias": [format_with_error(row.bias, row.bias_mcse) for row in rows],
        "Table 1 bias": [format_number(row.asymptotic_bias, 2) for row in rows],
        "Variance ratio": [
            format_with_error(row.variance_ratio, row.variance_ratio_mcse) for row in rows
        ],
        "Skewness": [f"{row.skewness:.2f}" for row in rows],
        "Normality p": [format_number(row.shapiro_p, 2) for row in rows],
        "Coverage": [f"{row.coverage:.1%}" for row in rows],
    }
    point = ", ".join(f"{value:g}" for value in context.study.probe)
    caption = f"Bias and variance at ({point}, 0, ...) over {context.study.replicates:,} replicates"
    table = arrange_table(
        context.study, data.drop(columns=["z", "label"]), fields, caption, ["estimator"]
    )
    table.note = (
        "Monte Carlo errors in brackets. Variance ratio: simulated over the 1997 Table 1's. "
        "Normality p: Shapiro-Wilk. Coverage: the share of errors within 1.96 asymptotic SDs of "
        "the asymptotic bias."
    )
    return table


def _draw_figure(context: ReportContext, data: pd.DataFrame) -> Figure:
    study = context.study
    data = data[data.n == data.n.max()]
    normal = np.linspace(-2.5, 2.5, 21)
    rows = data.assign(
        quantile=[normal] * len(data),
        y=[np.quantile(errors, stats.norm.cdf(normal)) for errors in data.z],
    ).explode(["quantile", "y"], ignore_index=True)
    rows = rows.astype({"y": float}).assign(low=np.nan, high=np.nan)
    chart = Chart(rows, "", "quantile of the standardised error", is_nonnegative=False)
    layout = Layout(["quantile"], study.variant_columns, study.design_point_columns)
    arrange_chart(chart, study, layout)
    chart.x_label = "standard normal quantile"
    figure = chart.draw()
    for ax in figure.axes:
        ax.axline((0, 0), slope=1, **REFERENCE_STYLE)
    add_caption(figure, "The error, less Table 1's bias, over its SD. The grey line is the limit.")
    return figure
