"""The mean integrated squared error (MISE), split into integrated squared bias and variance."""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import stdtrit

from depthdensity.core.validation import Array
from depthdensity.plotting.style import add_caption
from depthdensity.report.chart import Chart
from depthdensity.report.figure_options import Layout
from depthdensity.report.general_figure import arrange_chart, assign_scale_groups
from depthdensity.report.labels import sort_design_columns
from depthdensity.report.render import ReportContext
from depthdensity.report.table_layout import arrange_table
from depthdensity.report.tables import Table, format_with_error
from depthdensity.study.fitted_replicate import FittedReplicate
from depthdensity.study.proposal import fit_proposal
from depthdensity.study.refit import regenerate_replicate

TERM_HEADINGS = {"squared_bias": "Squared bias", "variance": "Variance", "mise": "MISE"}
# The variation between independent batches of fits gives the Monte Carlo standard errors.
MAX_BATCHES = 20


def build_report(context: ReportContext) -> tuple[dict[str, Table], dict[str, Figure]]:
    """Return the table and the figure of the decomposition, by file name."""
    study = context.study
    replicate_count = min(context.options.replicates, study.replicates)
    keys = context.summary[[*study.design_point_columns, *study.variant_columns]].drop_duplicates()
    design_points = context.options.list_design_points(study)
    rows = pd.concat([context.select_rows(keys, point) for point in design_points]).sort_index()
    data = pd.DataFrame(
        [_estimate_terms(context, row, replicate_count) for _, row in rows.iterrows()]
    )
    table = _build_table(context, data, replicate_count)
    figure = _plot_terms(context, data, replicate_count)
    return {"mise": table}, {"mise": figure}


def compute_weighted_errors(fits: list[FittedReplicate], point_count: int) -> Array:
    """Evaluate each fit's error at common importance-sampling points.

    Half of the points are drawn from the true density f and half from the estimates g, so that no
    narrow peak of an estimate is missed. If the estimates cannot be sampled, a proposal fitted to
    each training sample replaces them.

    Parameters
    ----------
    fits : list of FittedReplicate
        Fits of one estimator to independent samples from f.
    point_count : int
        The number of points, which is rounded up to a multiple of `2 * len(fits)`.

    Returns
    -------
    ndarray of shape (n_fits, n_points)
        (g - f) / sqrt(q), where q is the density of the points. The mean of the product of two
        rows therefore estimates the integral of the product of the two errors.
    """
    first_fit = fits[0]
    replicate = first_fit.replicate
    rng = replicate.derive_generator("mise")
    points_per_fit = ceil(point_count / 2 / len(fits))
    can_sample = first_fit.has_unit_mass and not (
        first_fit.is_user_defined or first_fit.has_background
    )
    proposals = [
        fit.model.estimate_ if can_sample else fit_proposal(fit.replicate.sample, rng)
        for fit in fits
    ]
    true_points = replicate.draw_points("mise", points_per_fit * len(fits))
    proposal_points = [proposal.sample(points_per_fit, rng) for proposal in proposals]
    points = np.vstack([true_points, *proposal_points])

    log_true = replicate.compute_true_log_density(points)
    estimates = [fit.evaluate_estimate(points) for fit in fits]
    if can_sample:
        log_proposals = [estimate.log_magnitudes for estimate in estimates]
    else:
        log_proposals = [proposal.logpdf(points) for proposal in proposals]
    log_mean_proposal = np.logaddexp.reduce(log_proposals, axis=0) - np.log(len(fits))
    log_sqrt_mixture = (np.logaddexp(log_true, log_mean_proposal) - np.log(2)) / 2
    weighted = np.array([estimate.divide_by_exp(log_sqrt_mixture) for estimate in estimates])
    return weighted - np.exp(log_true - log_sqrt_mixture)


def decompose_mise(errors: Array) -> tuple[float, float, float]:
    """Estimate the MISE and its two terms without bias.

    Parameters
    ----------
    errors : ndarray of shape (n_fits, n_points)
        The result of `compute_weighted_errors`.

    Returns
    -------
    squared_bias, variance, mise : float
        The integrated squared bias, the integrated variance and their sum.
    """
    mise = (errors**2).mean()
    variance = errors.var(axis=0, ddof=1).mean()
    return mise - variance, variance, mise


def _estimate_terms(context: ReportContext, row: pd.Series, replicate_count: int) -> dict[str, Any]:
    """Refit one estimator to the study's samples in batches, and return its row of mise.csv."""
    results = context.select_rows(context.replicates, row.to_dict())
    # A fit that raises no exception may still have failed the study's checks, such as unit mass.
    is_usable = (results.status != "failed") & (results.replicate < replicate_count)
    indices = results.replicate[is_usable].unique()
    batch_terms = []
    fit_count = 0
    note = ""
    for batch in np.array_split(indices, np.clip(len(indices) // 2, 1, MAX_BATCHES)):
        replicates = (
            regenerate_replicate(context.study, context.seed, {**row, "replicate": index})
            for index in batch
        )
        try:
            fits = [context.refit_replicate(row, replicate) for replicate in replicates]
            if len(fits) > 1:
                errors = compute_weighted_errors(fits, context.options.points)
                batch_terms.append(decompose_mise(errors))
                fit_count += len(fits)
        except Exception as error:  # A fit can fail at the new points; its whole batch then fails.
            note = " ".join(f"{type(error).__name__}: {error}".split())
    terms = pd.DataFrame(batch_terms, columns=list(TERM_HEADINGS), dtype=float)
    return {
        **row,
        **terms.mean(),
        **terms.sem().add_suffix("_mcse"),
        "groups": len(batch_terms),
        "replicates": fit_count,
        "failures": replicate_count - fit_count,
        "note": note,
    }


def _build_table(context: ReportContext, data: pd.DataFrame, replicate_count: int) -> Table:
    fields = {
        heading: list(map(format_with_error, data[term], data[f"{term}_mcse"], strict=True))
        for term, heading in TERM_HEADINGS.items()
    }
    if data.failures.any():
        fields["Failures"] = list(map(str, data.failures))
    title = (
        "The MISE as integrated squared bias plus integrated variance (Monte Carlo error), over "
        f"{replicate_count:,} replicates"
    )
    table = arrange_table(context.study, data, fields, title, ["estimator"])
    table.note = (
        "The errors include that of the integration. The estimate of the squared bias is itself "
        "unbiased, so it can fall below 0."
    )
    return table


def _plot_terms(context: ReportContext, data: pd.DataFrame, replicate_count: int) -> Figure:
    study = context.study
    term_rows = []
    for term, heading in TERM_HEADINGS.items():
        margins = stdtrit(data.groups - 1, 0.975) * data[f"{term}_mcse"]
        values = data[term]
        term_rows.append(
            data.assign(
                term=heading, y=values.clip(lower=0), low=values - margins, high=values + margins
            )
        )
    rows = pd.concat(term_rows, ignore_index=True)
    chart = Chart(rows.assign(is_incomplete=rows.failures > 0), "", "integrated squared error")
    panel_keys = sort_design_columns(study.design_point_columns)
    notes = arrange_chart(chart, study, Layout(["term"], study.variant_columns, panel_keys))
    chart.x_label = ""
    notes += assign_scale_groups(chart, "dim")
    figure = chart.draw()
    description = (
        f"The MISE and its terms over {replicate_count:,} replicates. Bars are 95% intervals. "
        "A negative estimate of the squared bias is drawn at 0."
    )
    add_caption(figure, " ".join([description, *notes]))
    return figure
