"""Find clusters that an ensemble misses because they hold a very small fraction of the rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, logsumexp

from depthdensity.core.validation import Array, Indices
from depthdensity.densities.base import Density
from depthdensity.densities.student_mixture import StudentMixture
from depthdensity.estimators.ensemble.latent_data import LatentData
from depthdensity.estimators.ensemble.tuning import TUNING


class Cluster(NamedTuple):
    """A t distribution, and the fraction of the rows that it adds to the ensemble."""

    weight: float
    density: StudentMixture


def find_small_clusters(
    raw: LatentData, weights: Array, runs: Sequence[Density], rng: np.random.Generator
) -> list[Cluster]:
    """Fit a t wherever the rows are much denser than the ensemble predicts.

    Clusters are detected against the harmonic mean of the runs, which is low if any run misses
    one. Their weights are then fitted against the ensemble, which may already have a part of them.

    Parameters
    ----------
    raw : LatentData
        The untransformed rows.
    weights : ndarray of shape (n_runs,)
        The weights of the runs, which sum to 1.
    runs : sequence of Density
        The densities that the ensemble averages.
    rng : numpy.random.Generator

    Returns
    -------
    list of Cluster
    """
    complete = np.arange(len(raw.rows))
    if raw.intervals is not None:  # The draw of a missing value says nothing about the fit.
        complete = complete[np.isfinite(raw.intervals).any(axis=0).all(axis=1)]
    n_samples = len(complete)
    dim = raw.dim
    if n_samples < TUNING.cluster_neighborhood_rows:
        return []

    def compute_log_reference(indices: Indices) -> Array:
        data = raw.select_rows(indices)
        log_densities = [data.compute_log_density(run) for run in runs]
        # The background bounds the effect of one run with light tails.
        log_inverses = -np.logaddexp(log_densities, data.log_background)
        log_reference = -logsumexp(log_inverses, axis=0, b=weights[:, None])
        return log_reference + data.compute_log_draw_density()

    # In sorted order, consecutive queries read nearby nodes of the tree.
    seeds = np.sort(rng.permutation(complete)[: n_samples // TUNING.rows_per_cluster_seed])
    tree = KDTree(raw.rows[complete], balanced_tree=False)
    # An exact search would take quadratic time in many dimensions.
    radii = tree.query(raw.rows[seeds], [TUNING.cluster_seed_neighbors], eps=dim / 3)[0][:, 0]
    log_expected_counts = compute_log_reference(seeds) + dim * np.log(radii + 1e-300)
    seeds = seeds[np.argsort(log_expected_counts, kind="stable")]

    clusters: list[Cluster] = []
    is_visited = np.zeros(len(raw.rows), bool)
    for _ in range(TUNING.max_small_clusters):
        if not (seeds := seeds[~is_visited[seeds]]).size:
            break
        indices = complete[tree.query(raw.rows[seeds[0]], TUNING.cluster_neighborhood_rows)[1]]
        is_visited[indices[: 2 * TUNING.cluster_seed_neighbors]] = True
        neighborhood = raw.select_rows(indices)
        log_intensity = compute_log_reference(indices) + np.log(n_samples)
        for weight, density in clusters:
            log_term = density._logpdf(neighborhood.rows) + np.log(weight * n_samples)
            log_intensity = np.logaddexp(log_intensity, log_term)
        if (fit := _fit_cluster(neighborhood, log_intensity, n_samples)) is None:
            continue
        density, responsibilities = fit
        is_visited[indices[responsibilities > 0.5]] = True
        members = neighborhood.select_rows(responsibilities > TUNING.min_weight)
        log_terms = [
            np.log(weight) + members.compute_log_density(part)
            for weight, part in [*zip(weights, runs, strict=True), *clusters]
        ]
        log_ratios = members.compute_log_density(density) - np.logaddexp.reduce(log_terms)
        count = _fit_count(log_ratios - np.log(n_samples), members.sample_weight)
        if count > TUNING.cluster_seed_neighbors / 4 * members.sample_weight.mean():
            clusters.append(Cluster(count / n_samples, density))
    return clusters


def _fit_cluster(
    data: LatentData, log_intensity: Array, n_samples: int
) -> tuple[StudentMixture, Array] | None:
    """Add a t to a fixed Poisson intensity by EM, starting from the first rows of `data`.

    Return the t and its responsibilities, or None if it gains too little.
    """
    dim = data.dim
    df = TUNING.small_cluster_df
    responsibilities = (np.arange(len(data.rows)) < TUNING.cluster_seed_neighbors).astype(float)
    for _ in range(TUNING.randomized_iterations):
        if (row_count := responsibilities.sum()) < TUNING.cluster_seed_neighbors / 2:
            return None
        probabilities = responsibilities / row_count
        center = probabilities @ data.rows
        residuals = data.rows - center
        scatter = residuals.T * probabilities @ residuals
        variances = scatter.diagonal() + 1e-24 * (1 + center**2)
        if data.noise is not None:
            min_variances = TUNING.min_variance_per_noise * probabilities @ data.noise**2
            variances = np.maximum(variances, min_variances)
        scatter *= row_count / (row_count + dim)  # Shrink the correlations.
        np.fill_diagonal(scatter, variances)
        factor = np.linalg.cholesky(scatter)
        density = StudentMixture(np.ones(1), center[None], factor[None], np.array([df]))
        log_ratios = density._logpdf(data.rows) + np.log(row_count) - log_intensity
        responsibilities = expit(log_ratios)
    gain = np.logaddexp(log_ratios, 0).sum() - row_count
    if data.groups is not None:  # The rows of one group are one observation.
        group_sizes = np.bincount(np.unique(data.groups, return_inverse=True)[1], responsibilities)
        if responsibilities.sum() ** 2 < TUNING.min_cluster_groups * group_sizes @ group_sizes:
            return None
    # AIC's penalty, plus the cost of selecting the cluster's position and size.
    penalty = (dim + 1) * (dim + 2) / 2 + 2 * np.log(n_samples)
    return (density, responsibilities) if gain > penalty else None


def _fit_count(log_ratios: Array, sample_weight: Array) -> float:
    """Return the m that maximizes sum(sample_weight * log(1 + m * ratio)) - m, by EM."""
    count = sample_weight.sum()
    for _ in range(TUNING.stacking_iterations):
        count = sample_weight @ expit(log_ratios + np.log(count + 1e-300))
    return float(count)
