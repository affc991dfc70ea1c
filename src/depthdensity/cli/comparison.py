"""Compare a model's held-out log-likelihood with that of simpler estimators."""

from contextlib import suppress
from typing import Any

import numpy as np

from depthdensity.cli.formatting import format_table
from depthdensity.cli.parser import DEFAULT_METHOD
from depthdensity.core.registry import load_object
from depthdensity.core.validation import Array, Indices
from depthdensity.estimators import METHODS
from depthdensity.preprocessing.duplicates import find_distinct_rows
from depthdensity.tabular import NumericTable

# The (n_samples, n_features) at which cross-validating each baseline takes about 0.5 s.
MAX_SHAPE_BY_BASELINE = {"depth_density": (10**5, 100), "product_kde": (600, 30)}


def summarize_held_out_scores(method: str, model: Any, training: NumericTable) -> list[str]:
    """Report the mean held-out log density and, for the default method, that of the baselines.

    Parameters
    ----------
    method : str
        The name of the estimator.
    model : DensityEstimator
        The estimator, fitted to `training`.
    training : NumericTable
        The training data.

    Returns
    -------
    list of str
        The lines to print. An estimate that does not integrate to 1 has none.
    """
    if not model.has_unit_mass:
        return []
    log_densities = {method: model.loo_score_samples()}
    notes = []
    if method == DEFAULT_METHOD:
        is_free = [name not in model.derived_columns_ for name in training.names]
        if cause := _find_incomparability(model, training, np.flatnonzero(is_free)):
            notes.append(f"It is not compared with other methods, because {cause}.")
        else:
            rows = training.rows if all(is_free) else training.rows[:, is_free]
            log_densities |= _score_baselines(rows, model.groups_)
    return _format_comparison(log_densities, model, training.rows) + notes


def _find_incomparability(model: Any, training: NumericTable, indices: Indices) -> str | None:
    """Return why the baselines' scores would not be of the ensemble's rows and measure."""
    for j in indices.tolist():
        if model.density_.get_support(j).is_discrete:
            return f"it scores {training.names[j]} by probabilities, and they by a density"
    if training.incomplete_row_count:
        return "they cannot fit rows with missing values"
    return None if training.weights is None else "not all of them take weights"


def _score_baselines(rows: Array, groups: Indices | None) -> dict[str, Array]:
    """Return the held-out log densities of each baseline that is cheap to fit to `rows`."""
    log_densities = {}
    for method, max_shape in MAX_SHAPE_BY_BASELINE.items():
        if np.less_equal(rows.shape, max_shape).all():
            with suppress(ValueError):  # For example, too few rows for a scatter matrix.
                model = load_object("method", method, METHODS)()
                log_densities[method] = model.fit(rows, groups=groups).loo_score_samples()
    return log_densities


def _format_comparison(log_densities: dict[str, Array], model: Any, rows: Array) -> list[str]:
    """Tabulate each method's mean, and its difference from the first's, where all are finite.

    A group or, without groups, a set of duplicates is one observation in the standard errors.
    """
    is_finite = np.isfinite(list(log_densities.values())).all(axis=0)
    if not is_finite.any():
        return []
    method, *baselines = log_densities
    model_scores = log_densities[method][is_finite]
    subset_note = "" if is_finite.all() else f", on the {is_finite.sum()} rows where it is finite"
    if not baselines:
        mean = np.average(model_scores, weights=model.sample_weight_[is_finite])
        return [f"Held-out log-likelihood per row{subset_note}: {mean:.3f}"]
    groups = find_distinct_rows(rows).inverse if model.groups_ is None else model.groups_
    clusters = groups[is_finite]
    table = [
        ("method", "mean", f"minus {method}'s"),
        (method, _format_mean(model_scores, clusters), ""),
    ]
    for baseline in baselines:
        scores = log_densities[baseline][is_finite]
        differences = scores - model_scores
        table.append(
            (baseline, _format_mean(scores, clusters), _format_mean(differences, clusters))
        )
    title = f"Held-out log-likelihood per row (standard error){subset_note}:"
    return [title, *format_table(table, "<>>")]


def _format_mean(values: Array, groups: Indices) -> str:
    """Format the mean with its cluster-robust standard error."""
    residual_sums = np.bincount(groups, values - values.mean())
    standard_error = np.linalg.norm(residual_sums) / len(values)
    return f"{values.mean():.3f} ({standard_error:.3f})"
