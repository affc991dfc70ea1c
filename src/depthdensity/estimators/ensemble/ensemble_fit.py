"""Fit the selected base estimators to all rows, and combine them into one density."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from depthdensity.densities.base import Density
from depthdensity.densities.mixture import MixtureDensity
from depthdensity.densities.student_mixture import StudentMixture
from depthdensity.estimators.ensemble.base_estimators import (
    ELLIPTICAL,
    KERNEL,
    LOCAL,
    BaseEstimatorConfig,
    MixtureParameters,
    fit_base_estimator,
    fit_elliptical_estimator,
)
from depthdensity.estimators.ensemble.budget import compute_budget_multiplier, map_tasks
from depthdensity.estimators.ensemble.ensemble_search import EnsembleSpecification
from depthdensity.estimators.ensemble.latent_data import LatentData
from depthdensity.estimators.ensemble.local_mixtures import fit_local_mixtures
from depthdensity.estimators.ensemble.small_clusters import find_small_clusters
from depthdensity.estimators.ensemble.transforms import RAW, TransformedData, fit_transforms
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.estimators.mixture.scatter_matrices import MIN_RELATIVE_VARIANCE

MIN_COMPONENT_WEIGHT = 1e-6


def fit_ensemble(specification: EnsembleSpecification, raw: TransformedData, seed: int) -> Density:
    """Fit the base estimators of `specification`, and average them with its weights.

    Parameters
    ----------
    specification : EnsembleSpecification
    raw : TransformedData
        The untransformed latent data.
    seed : int
        Seeds the initializations and their subsamples.

    Returns
    -------
    Density
        The density of the latent variables.
    """
    n_samples, dim = raw.data.rows.shape
    transform_names = dict.fromkeys(config.transform for config in specification.weights)
    transformed = fit_transforms(raw, transform_names)
    runs = list(_allocate_runs(specification, raw.data))

    def fit_transform_runs(name: str) -> list[tuple[str, float, Density]]:
        # A local copy, so that the transformed rows are freed before the next transform's exist.
        source = replace(transformed[name]) if transformed[name].transforms else raw
        indices = [index for index, (config, _) in enumerate(runs) if config.transform == name]
        cost = sum(runs[index][0].estimate_cost(*source.data.rows.shape) for index in indices)

        def fit_part(index: int) -> tuple[str, float, Density]:
            config, weight = runs[index]
            rng = np.random.default_rng([seed, index])
            return name, weight, fit_run(specification, config, source, rng)

        return map_tasks(fit_part, indices, cost)

    parts = [part for name in transform_names for part in fit_transform_runs(name)]
    if n_samples > TUNING.max_search_rows:
        weights = np.array([weight for _, weight, _ in parts])
        densities = [transformed[name].wrap_density(fit) for name, _, fit in parts]
        rng = np.random.default_rng(seed)
        clusters = find_small_clusters(raw.data, weights, densities, rng)
        parts += [(RAW, *cluster) for cluster in clusters]
    parts.insert(0, (RAW, TUNING.background_rows / n_samples, _build_background(dim)))

    merged = []
    for name in dict.fromkeys(name for name, _, _ in parts):
        mixtures = [
            (weight, fit)
            for transform, weight, fit in parts
            if transform == name and isinstance(fit, StudentMixture)
        ]
        weight, mixture = _merge_mixtures(mixtures)
        merged.append((weight, transformed[name].wrap_density(mixture)))
    merged += [(weight, fit) for _, weight, fit in parts if not isinstance(fit, StudentMixture)]
    weights = np.array([weight for weight, _ in merged])
    return MixtureDensity(weights / weights.sum(), [density for _, density in merged])


def _allocate_runs(
    specification: EnsembleSpecification, data: LatentData
) -> Iterator[tuple[BaseEstimatorConfig, float]]:
    """Yield the base estimator and weight of each run. A randomized estimator may get several."""
    n_samples, dim = data.rows.shape
    randomized_weights = {
        config: weight for config, weight in specification.weights.items() if config.is_randomized
    }
    training_size = min(n_samples, TUNING.max_training_rows)
    cost_per_run = sum(
        weight * config.estimate_cost(training_size, dim)
        for config, weight in randomized_weights.items()
    )
    budget = TUNING.fit_budget * compute_budget_multiplier(n_samples, dim) ** 0.5
    max_runs = min(TUNING.max_initializations, budget / (cost_per_run + 1e-9))
    max_kernel_runs = min(max_runs, TUNING.max_kernels / n_samples)
    local_size = sum(
        weight * _scale_local_size(specification, config, n_samples)
        for config, weight in specification.weights.items()
        if config.kind == LOCAL
    )
    max_local_runs = min(
        TUNING.max_local_runs,
        TUNING.max_total_local_components / (local_size + 1),
        TUNING.max_local_run_values / data.rows.size,
    )
    if data.intervals is not None:
        max_local_runs /= TUNING.censored_scoring_cost_ratio**0.5
    # The elliptical estimator is last, so that it does not change the other runs' seeds.
    for config in sorted(specification.weights, key=lambda config: config.kind == ELLIPTICAL):
        weight = specification.weights[config]
        total_runs = max_kernel_runs if config.kind == KERNEL else max_runs
        if config.kind == LOCAL and config.size > 1:
            run_count = max(1, round(max_local_runs * weight))
        else:
            run_count = max(1, round(total_runs * randomized_weights.get(config, 0)))
        yield from [(config, weight / run_count)] * run_count


def _scale_local_size(
    specification: EnsembleSpecification, config: BaseEstimatorConfig, n_samples: int
) -> int:
    """Return the number of components of a `LOCAL` estimator that is fitted to `n_samples` rows."""
    if config.size < 2 * TUNING.components_per_partition:  # So few may be the true number.
        return config.size
    size = round(config.size * (n_samples / specification.training_size) ** 0.5)
    return min(size, TUNING.max_local_components)


def fit_run(
    specification: EnsembleSpecification,
    config: BaseEstimatorConfig,
    transformed: TransformedData,
    rng: np.random.Generator,
) -> Density:
    """Fit a base estimator from one initialization.

    Parameters
    ----------
    specification : EnsembleSpecification
    config : BaseEstimatorConfig
    transformed : TransformedData
        The data after `config.transform`. The kinds in `RANDOMIZED_KINDS` use a subsample.
    rng : numpy.random.Generator

    Returns
    -------
    Density
        The density of the transformed data: a `StudentMixture`, unless the kind is `ELLIPTICAL`.
    """
    n_samples = len(transformed.data.rows)
    if config.kind == ELLIPTICAL:
        return fit_elliptical_estimator(transformed.data).density
    if config.kind == LOCAL:
        size = _scale_local_size(specification, config, n_samples)
        fits = fit_local_mixtures(transformed.data, size, rng)
        return _merge_mixtures([(1.0, _build_mixture(fit)) for fit in fits])[1]
    if config.is_randomized and n_samples > TUNING.max_training_rows:
        indices = rng.choice(n_samples, TUNING.max_training_rows, replace=False)
        transformed = TransformedData(None, transformed.data.select_rows(indices))
    seed = int(rng.integers(2**62))
    fit = fit_base_estimator(config, transformed, seed, specification.cluster_fits.get(config))
    if tails := specification.tails.get(config):
        if config.is_randomized:
            tails = tails._replace(scale=tails.scale**TUNING.averaged_scale_exponent)
        scatters = fit.scatters * tails.compute_scatter_factor(fit.df)
        fit = fit._replace(scatters=scatters, df=tails.df)
    return _build_mixture(fit)


def _build_mixture(fit: MixtureParameters) -> StudentMixture:
    """Return the components of `fit` that are not empty, with their weights unchanged."""
    included = fit.weights > MIN_COMPONENT_WEIGHT * fit.weights.sum()
    dim = fit.centers.shape[1]
    scatters = fit.scatters[included] * (1 + MIN_RELATIVE_VARIANCE * dim * np.eye(dim))
    return StudentMixture(
        fit.weights[included],
        fit.centers[included],
        np.linalg.cholesky(scatters),
        np.full(len(scatters), fit.df),
    )


def _build_background(dim: int) -> Density:
    """Return the wide t that every ensemble includes."""
    return StudentMixture(
        np.ones(1),
        np.zeros((1, dim)),
        TUNING.background_scale * np.eye(dim)[None],
        np.array([TUNING.background_df]),
    )


def _merge_mixtures(mixtures: list[tuple[float, StudentMixture]]) -> tuple[float, StudentMixture]:
    """Return the total weight of the weighted `mixtures`, and one normalized mixture of them."""
    weights = np.concatenate([weight * mixture.weights for weight, mixture in mixtures])
    merged = StudentMixture(
        weights / weights.sum(),
        np.concatenate([mixture.centers for _, mixture in mixtures]),
        np.concatenate([mixture.cholesky_factors for _, mixture in mixtures]),
        np.concatenate([mixture.degrees_of_freedom for _, mixture in mixtures]),
    )
    return weights.sum(), merged
