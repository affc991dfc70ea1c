"""Scott and Wand's Table 3 by simulation: the n at which each estimator reaches an L1 error."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

from depthdensity.plotting.style import add_caption
from depthdensity.report.chart import Chart
from depthdensity.report.figure_text import format_mathtext
from depthdensity.report.general_figure import get_style_indices
from depthdensity.report.labels import format_design_point, label_key_values, label_variant
from depthdensity.report.render import ReportContext
from depthdensity.report.tables import MISSING_VALUE, Table
from depthdensity.study.config_schema import Study
from depthdensity.theory import constants

ASYMPTOTIC = "kernel (asymptotic)"
KEYS = ["distribution", "dim", "label"]


def interpolate_sample_size(rows: pd.DataFrame, target: float) -> tuple[float, float, str]:
    """Return the n at which the mean error falls below `target` and stays there.

    The log error is interpolated on log n. The result is n, its Monte Carlo error, and "above" or
    "below" if n lies outside the simulated sizes (otherwise "").
    """
    rows = rows[rows.replicates > 0].sort_values("n")
    above = np.flatnonzero(rows["mean"] > target)
    if rows.empty:
        return np.nan, np.nan, ""
    if not above.size or above[-1] == len(rows) - 1:
        return (
            (rows.n.iloc[-1], np.nan, "above") if above.size else (rows.n.iloc[0], np.nan, "below")
        )
    pair = rows.iloc[above[-1] : above[-1] + 2]
    x = np.log(pair.n.to_numpy())
    y = np.log(pair["mean"].to_numpy())
    fraction = (np.log(target) - y[0]) / (y[1] - y[0])
    size = np.exp(x[0] + fraction * (x[1] - x[0]))
    error = np.linalg.norm([1 - fraction, fraction] * (pair.mcse / pair["mean"]).to_numpy())
    return size, size * error * abs((x[1] - x[0]) / (y[1] - y[0])), ""


def build_report(context: ReportContext) -> tuple[dict[str, Table], dict[str, Figure]]:
    """Return the table and the figure of the sample sizes that reach the target error."""
    target = context.options.l1
    rows = context.summary[context.summary.metric == "l1"]
    truths = rows[[key for key in context.study.design_point_columns if key not in ("dim", "n")]]
    names = [format_design_point(truth) for truth in truths.to_dict("records")]
    rows = rows.assign(scenario=names, label=context.format_estimator_names(rows))
    groups = rows.assign(distribution=names).groupby(KEYS, sort=False)
    records = [(*key, *interpolate_sample_size(group, target)) for key, group in groups]
    # The paper's target is the AMIAE of n = 50 in one dimension, which it prints as 0.2180.
    printed_target = constants(1).C * 50**-0.4
    exact_target = printed_target if round(printed_target, 3) == target else target
    for name, entry in context.study.distributions.items():
        for dim in context.study.dims if entry == {"family": "normal"} else []:
            records.append(
                (
                    name,
                    dim,
                    ASYMPTOTIC,
                    (constants(dim).C / exact_target) ** (dim / 2 + 2),
                    np.nan,
                    "",
                )
            )
    data = pd.DataFrame(records, columns=[*KEYS, "n", "mcse", "beyond"])
    scenario_labels = {
        name: label_key_values(context.study, truth, truths.columns)
        for name, truth in zip(names, truths.to_dict("records"), strict=True)
    }
    table = _build_table(data, scenario_labels, context.map_estimator_labels(rows), target)
    figure = _draw_figure(context.study, data, rows, target)
    return {"table3_simulated": table}, {"table3_simulated": figure}


def _build_table(
    data: pd.DataFrame,
    scenario_labels: Mapping[str, str],
    estimator_labels: Mapping[str, str],
    target: float,
) -> Table:
    def format_size(n: float, mcse: float, beyond: str) -> str:
        prefix = {"above": "> ", "below": "< ", "": ""}[beyond]
        return (
            MISSING_VALUE
            if np.isnan(n)
            else f"{prefix}{n:,.0f}" + (f" ({mcse:,.0f})" if mcse >= 0 else "")
        )

    fields = data.assign(
        text=[format_size(*row) for row in data[["n", "mcse", "beyond"]].to_numpy()]
    )
    wide = fields.pivot_table("text", ["distribution", "dim"], "label", "first", sort=False)
    formatted = wide.fillna(MISSING_VALUE).reset_index()
    formatted["distribution"] = pd.Series(
        [scenario_labels[name] for name in formatted.distribution], dtype=object
    )
    headings = [estimator_labels.get(name, name) for name in wide.columns]
    formatted.columns = pd.Index(["Distribution", "d", *headings], dtype=object)
    note = (
        "Monte Carlo errors in brackets; > means not reached by the largest size simulated, and a "
        "dash not simulated. The asymptotic column is the 1991 paper's AMIAE formula, not a "
        "simulation."
    )
    caption = f"The sample size at which the mean L1 error falls to {target:g}."
    return Table(caption, data.rename(columns={"label": "estimator"}), formatted, note)


def _draw_figure(study: Study, data: pd.DataFrame, results: pd.DataFrame, target: float) -> Figure:
    """`results` has the summary's rows, with the `label` and the `scenario` that `data` uses."""
    scenario_keys = [key for key in study.design_point_columns if key not in ("dim", "n")]
    style_indices = get_style_indices(study, results, study.variant_columns)
    titles = {}
    series = {ASYMPTOTIC: ASYMPTOTIC}
    styles = {ASYMPTOTIC: len(study.list_variants())}
    for row, style_index in zip(results.to_dict("records"), style_indices, strict=True):
        titles[row["scenario"]] = format_mathtext(label_key_values(study, row, scenario_keys))
        series[row["label"]] = format_mathtext(label_variant(study, row))
        styles[row["label"]] = style_index
    sizes = data.n.where(data.beyond == "")
    margins = ndtri(0.975) * data.mcse
    rows = data.assign(
        panel=data.distribution.map(titles),
        series=data.label.map(series),
        style=data.label.map(styles),
        x=data.dim,
        y=sizes,
        low=sizes - margins,
        high=sizes + margins,
    )
    figure = Chart(rows, "dimension d", f"n for a mean L1 error of {target:g}").draw()
    add_caption(figure, "Bars are 95% intervals. A size outside those simulated is left out.")
    return figure
