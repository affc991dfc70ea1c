"""Select the best t mixture for each number of components, from many initializations."""

from collections.abc import Iterable

import numpy as np

from depthdensity.core.validation import Array
from depthdensity.estimators.mixture.initialization import (
    generate_k_means_initializations,
    generate_split_initializations,
    rotate_by_skewness,
)
from depthdensity.estimators.mixture.m_step import CovarianceStructure
from depthdensity.estimators.mixture.t_mixture import (
    COVARIANCE_STRUCTURES,
    MixtureData,
    TMixture,
    prepare_k_means_columns,
    run_em,
)
from depthdensity.estimators.mixture.tuning import TUNING

SINGLE_COMPONENT_STRUCTURES = ("diagonal", "full")
SHORT_RUN_STRUCTURES = ("shared diagonal", "shared", "proportional", "diagonal", "full")


def search_t_mixtures(
    data: MixtureData, whitened_rows: Array, component_counts: range, rng: np.random.Generator
) -> list[TMixture]:
    """Fit t mixtures with increasing numbers of components, until BIC stops improving.

    Parameters
    ----------
    data : MixtureData
    whitened_rows : ndarray of shape (n_samples, dim)
        The same rows, whitened as a single cluster.
    component_counts : range
        The numbers of components to try.
    rng : numpy.random.Generator
        Draws the subsample and the k-means initializations.

    Returns
    -------
    list of TMixture
        A fit for each count whose BIC is below that of every smaller count, or for the only count
        in `component_counts`. A count is omitted if a component collapses in all of its fits.
    """
    indices = np.sort(rng.permutation(len(data.rows))[: TUNING.max_search_rows])
    subsample = data.select_rows(indices)
    whitened_columns = prepare_k_means_columns(whitened_rows[indices])
    skewness_columns = rotate_by_skewness(whitened_columns)
    penalty = np.log(subsample.sample_weight.sum())

    single_component_fits = (
        run_checked_em(subsample, COVARIANCE_STRUCTURES[name], np.ones((1, len(indices))))
        for name in SINGLE_COMPONENT_STRUCTURES
    )
    latest = _select_best(single_component_fits, penalty)
    best_bic = latest.compute_criterion(penalty) if latest and len(component_counts) > 1 else np.inf
    selected = []
    fits: list[TMixture] = []
    no_improvement_count = 0
    for count in component_counts:
        representations = [
            subsample.k_means_columns,
            whitened_columns,
            skewness_columns[: count - 1],
        ]
        initializations = list(generate_k_means_initializations(representations, count, rng))
        if latest and len(latest.weights) == count - 1:
            initializations += generate_split_initializations(subsample, latest)
        if count > TUNING.max_exhaustive_components and latest and fits:
            structures = _rank_structures(fits, penalty)[: TUNING.structure_top_k]
        else:
            structures = [COVARIANCE_STRUCTURES[name] for name in SHORT_RUN_STRUCTURES]
        fits = _fit_structures(subsample, initializations, structures, penalty)
        latest = _select_best(fits, penalty)
        no_improvement_count += 1
        if latest and latest.compute_criterion(penalty) < best_bic:
            best_bic = latest.compute_criterion(penalty)
            no_improvement_count = 0
            selected.append(_select_best(fits, min(penalty, TUNING.structure_penalty)) or latest)
        if no_improvement_count == TUNING.max_no_improvement:
            break
    if len(indices) == len(data.rows):
        return selected
    return [
        run_em(data, fit.structure, fit.run_e_step(data), TUNING.max_iterations) for fit in selected
    ]


def run_checked_em(
    data: MixtureData,
    structure: CovarianceStructure,
    initialization: TMixture | Array,
    max_iterations: int = TUNING.max_iterations,
) -> TMixture:
    """Run EM with the minimum component size that `structure` requires."""
    min_component_size = structure.get_min_component_size(data.dim)
    return run_em(data, structure, initialization, max_iterations, min_component_size)


def _select_best(fits: Iterable[TMixture], penalty: float) -> TMixture | None:
    """Return the fit with the lowest criterion, or None if all have a collapsed component."""
    valid_fits = (fit for fit in fits if fit.log_likelihood > -np.inf)
    return min(valid_fits, key=lambda fit: fit.compute_criterion(penalty), default=None)


def _rank_structures(fits: list[TMixture], penalty: float) -> list[CovarianceStructure]:
    """Return the distinct structures of `fits`, from the lowest criterion to the highest."""
    ranked = sorted(fits, key=lambda fit: fit.compute_criterion(penalty))
    return list(dict.fromkeys(fit.structure for fit in ranked))


def _fit_structures(
    data: MixtureData,
    initializations: list[Array],
    structures: list[CovarianceStructure],
    penalty: float,
) -> list[TMixture]:
    """Continue each structure's best short EM run, then refit all structures from the best fit."""
    use_screening = data.rows.size * data.dim > TUNING.screening_threshold
    if use_screening:
        structure = COVARIANCE_STRUCTURES["proportional"]
        screening_runs = [
            run_checked_em(data, structure, initialization, TUNING.screening_iterations)
            for initialization in initializations
        ]
        ranking = np.argsort([-fit.log_likelihood for fit in screening_runs])
        initializations = [initializations[index] for index in ranking[: TUNING.screening_top_k]]

    best_short_runs = []
    for structure in structures:
        short_runs = (
            run_checked_em(data, structure, initialization, TUNING.short_run_iterations)
            for initialization in initializations
        )
        if best_short_run := _select_best(short_runs, penalty):
            best_short_runs.append(best_short_run)
    if use_screening:
        best_short_runs.sort(key=lambda fit: fit.compute_criterion(penalty))
        best_short_runs = best_short_runs[:1]

    fits = [run_checked_em(data, fit.structure, fit) for fit in best_short_runs]
    best = _select_best(fits, penalty)
    if best is None:
        return []
    refits = [
        run_checked_em(data, structure, best, TUNING.screening_iterations)
        for structure in COVARIANCE_STRUCTURES.values()
        if structure != best.structure
    ]
    # Only a refit that could become the best, under either penalty, continues to convergence.
    margin = 2 * TUNING.max_refit_gain * data.sample_weight.sum()
    for index, refit in enumerate(refits):
        if any(
            refit.compute_criterion(value) < best.compute_criterion(value) + margin
            for value in (penalty, TUNING.structure_penalty)
        ):
            refits[index] = run_checked_em(data, refit.structure, refit)
    return fits + refits
