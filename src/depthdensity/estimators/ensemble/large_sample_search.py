"""Extend the ensemble that a subsample selected with local mixtures, and stack on more rows."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from depthdensity.core.progress import track_progress
from depthdensity.core.validation import Array
from depthdensity.estimators.ensemble.base_estimators import LOCAL, BaseEstimatorConfig
from depthdensity.estimators.ensemble.budget import map_tasks
from depthdensity.estimators.ensemble.ensemble_fit import fit_run
from depthdensity.estimators.ensemble.ensemble_search import EnsembleSpecification
from depthdensity.estimators.ensemble.latent_data import LatentData
from depthdensity.estimators.ensemble.transforms import (
    TRANSFORM_NAMES,
    TransformedData,
    fit_transforms,
)
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.model_selection.folds import assign_folds


def extend_ensemble(
    specification: EnsembleSpecification, data: LatentData, rng: np.random.Generator
) -> EnsembleSpecification:
    """Add local mixtures, doubling their size while the held-out likelihood increases.

    Parameters
    ----------
    specification : EnsembleSpecification
        The result of `select_ensemble`.
    data : LatentData
    rng : numpy.random.Generator

    Returns
    -------
    EnsembleSpecification
        `specification` itself, if `select_ensemble` used all the rows.
    """
    if len(data.rows) <= TUNING.max_search_rows:
        return specification
    training, held_out = _split_rows(data, rng)
    specification = replace(specification, training_size=len(training.rows))
    transformed = fit_transforms(TransformedData(None, training), TRANSFORM_NAMES)
    seed = int(rng.integers(2**62))
    log_densities: dict[BaseEstimatorConfig, Array] = {}

    def score_held_out(config: BaseEstimatorConfig) -> Array:
        run_rng = np.random.default_rng(
            [seed, config.size, TRANSFORM_NAMES.index(config.transform)]
        )
        source = transformed[config.transform]
        density = source.wrap_density(fit_run(specification, config, source, run_rng))
        return np.logaddexp(held_out.compute_log_density(density), held_out.log_background)

    def add_candidates(configs: list[BaseEstimatorConfig]) -> tuple[Array, float]:
        log_densities.update(zip(configs, map_tasks(score_held_out, configs, np.inf), strict=True))
        return _maximize_likelihood(np.array(list(log_densities.values())), held_out.sample_weight)

    def compute_score(config: BaseEstimatorConfig) -> float:
        return float(np.average(log_densities[config], weights=held_out.sample_weight))

    _, log_likelihood = add_candidates(list(specification.weights))
    first = max(log_densities, key=compute_score)
    first = first._replace(kind=LOCAL, size=1 if first.kind == "factors" else first.size)
    max_size = min(TUNING.max_local_components, len(training.rows) // TUNING.min_rows_per_component)
    for doublings in track_progress(range((max_size // first.size).bit_length()), "adding rows"):
        previous = log_likelihood
        _, log_likelihood = add_candidates([first._replace(size=first.size << doublings)])
        if doublings and log_likelihood < previous + TUNING.chance_gain:
            break
    best = max((config for config in log_densities if config.kind == LOCAL), key=compute_score)
    other_names = {id(transformed[name]): name for name in reversed(TRANSFORM_NAMES)}
    del other_names[id(transformed[best.transform])]
    weights, _ = add_candidates([best._replace(transform=name) for name in other_names.values()])

    weights = np.where(weights >= TUNING.min_weight, weights, 0)
    pairs = zip(log_densities, weights / weights.sum(), strict=True)
    scores = {config: compute_score(config) for config in log_densities}
    return replace(
        specification,
        weights={config: weight for config, weight in pairs if weight},
        held_out_scores=specification.held_out_scores | scores,
    )


def _split_rows(data: LatentData, rng: np.random.Generator) -> tuple[LatentData, LatentData]:
    """Return the training rows and the held-out rows of one fold, each up to its limit."""
    groups = np.arange(len(data.rows)) if data.groups is None else data.groups
    folds = assign_folds(data.rows, TUNING.fold_count, rng, groups)
    # The fold of median size, since one group may hold nearly all rows.
    labels, counts = np.unique(folds, return_counts=True)
    is_held_out = folds == labels[np.argsort(counts, kind="stable")[(len(counts) - 1) // 2]]
    max_held_out_rows = TUNING.max_extension_rows // (TUNING.fold_count - 1)
    if data.intervals is not None:
        max_held_out_rows //= TUNING.censored_scoring_cost_ratio
    training = rng.permutation(np.flatnonzero(~is_held_out))[: TUNING.max_extension_rows]
    held_out = rng.permutation(np.flatnonzero(is_held_out))[:max_held_out_rows]
    return data.select_rows(training), data.select_rows(held_out)


def _maximize_likelihood(log_densities: Array, sample_weight: Array) -> tuple[Array, float]:
    """Return the stacking weights and their log-likelihood.

    With many rows, the candidates differ too little for the EM of `fit_stacking_weights` to
    converge. The objective's linear term makes the optimal weights sum to 1.
    """
    maxima = log_densities.max(axis=0)
    densities = np.exp(np.maximum(log_densities - maxima, -100))
    total_weight = sample_weight.sum()

    def compute_objective(weights: Array) -> tuple[float, Array]:
        stacked = weights @ densities
        value = total_weight * (weights.sum() - 1) - sample_weight @ np.log(stacked)
        return value, total_weight - densities @ (sample_weight / stacked)

    count = len(densities)
    result = minimize(
        compute_objective,
        np.full(count, 1 / count),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1 / total_weight, None)] * count,
        options={"ftol": 1e-12},
    )
    return result.x, float(sample_weight @ maxima - result.fun)
