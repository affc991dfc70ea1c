"""Fit a t mixture with many components to many rows, as a sum of small mixtures.

Each row is assigned to one component of a coarse mixture, at random with the probabilities r_k(x)
of its responsibilities. Partition k is then a sample from the smooth density r_k(x) f(x) / w_k, and
those densities, weighted by w_k, sum to f. So the partitions are fitted separately, with no
discontinuity between them, and EM evaluates a row under only the components of its own partition.
"""

from collections.abc import Iterator
from math import ceil

import numpy as np

from depthdensity.core.threads import map_blocks
from depthdensity.core.validation import Indices
from depthdensity.densities.censored_t import CensoredFilter
from depthdensity.densities.mixture import normalize_log_terms
from depthdensity.estimators.ensemble.base_estimators import (
    LOW_SHRINKAGE,
    BaseEstimatorConfig,
    MixtureParameters,
    fit_base_estimator,
)
from depthdensity.estimators.ensemble.latent_data import LatentData
from depthdensity.estimators.ensemble.transforms import RAW, TransformedData
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.estimators.mixture.e_step import compute_squared_radii, evaluate_mixture
from depthdensity.preprocessing.monotone_transform import MonotoneTransform

MIN_SD = 1e-12
ROWS_PER_BLOCK = 4096


def fit_local_mixtures(
    data: LatentData, component_count: int, rng: np.random.Generator
) -> Iterator[MixtureParameters]:
    """Partition the rows, and fit a t mixture to each partition.

    Parameters
    ----------
    data : LatentData
    component_count : int
        The approximate number of components in all partitions.
    rng : numpy.random.Generator

    Yields
    ------
    MixtureParameters
        The mixture of one partition. The weights of all the mixtures sum to 1.
    """
    n_samples = len(data.rows)
    total_weight = data.sample_weight.sum()
    partition_count = min(component_count // TUNING.components_per_partition, TUNING.max_partitions)
    coarse = None
    labels = np.zeros(n_samples, np.intp)
    if partition_count > 1:
        subsample = data.select_rows(rng.permutation(n_samples)[: TUNING.max_training_rows])
        coarse = _fit_mixture(subsample, partition_count, rng)
        labels = _draw_labels(coarse, data, rng)
    for label in np.unique(labels):
        indices = np.flatnonzero(labels == label)
        if coarse and len(indices) < TUNING.min_partition_rows_per_column * data.dim:
            weight = data.sample_weight[indices].sum(keepdims=True) / total_weight
            yield MixtureParameters(
                weight, coarse.centers[[label]], coarse.scatters[[label]], coarse.df
            )
            continue
        size = max(round(component_count * len(indices) / n_samples), 1)
        batch_count = ceil(len(indices) * (size + data.dim) / TUNING.max_batch_values)
        for batch in np.array_split(rng.permutation(indices), batch_count):
            partition = data.select_rows(batch)
            if coarse and partition.intervals is not None:
                # A column may have no observed value here, and equal values would stay equal.
                sds = np.sqrt(coarse.scatters[label].diagonal())
                draws = rng.normal(coarse.centers[label], sds, partition.rows.shape)
                np.copyto(partition.rows, draws, where=np.isinf(partition.intervals).all(axis=0))
            fit = _fit_mixture(partition, size, rng)
            yield fit._replace(weights=fit.weights * data.sample_weight[batch].sum() / total_weight)


def _fit_mixture(data: LatentData, size: int, rng: np.random.Generator) -> MixtureParameters:
    """Fit standardized columns, so that k-means also splits those that are narrow in `data`."""
    medians = np.median(data.rows, axis=0)
    sds = np.maximum(data.rows.std(axis=0), MIN_SD)
    transforms = [
        MonotoneTransform(np.array([median]), np.zeros(1), np.array([1 / sd]))
        for median, sd in zip(medians, sds, strict=True)
    ]
    config = BaseEstimatorConfig(RAW, LOW_SHRINKAGE, size)
    seed = int(rng.integers(2**62))
    fit = fit_base_estimator(
        config, TransformedData(transforms, data), seed, None, TUNING.local_iteration_multiple
    )
    return fit._replace(
        centers=medians + sds * fit.centers, scatters=np.outer(sds, sds) * fit.scatters
    )


def _draw_labels(mixture: MixtureParameters, data: LatentData, rng: np.random.Generator) -> Indices:
    """Draw each row's component, given its observed values."""
    weights, centers, scatters, df = mixture
    censored_filter = CensoredFilter(weights, centers, scatters, np.full(len(weights), df))
    uniforms = rng.random(len(data.rows))

    def draw_block(block: slice) -> Indices:
        if data.intervals is None:
            columns = np.ascontiguousarray(data.rows[block].T)
            squared_radii, log_volumes = compute_squared_radii(columns, centers, scatters)
            no_background = np.full(columns.shape[1], -1e300)
            _, responsibilities = evaluate_mixture(
                squared_radii, np.log(weights) - log_volumes, no_background, data.dim, df, 1.0
            )
        else:
            log_terms = censored_filter.filter_rows(*data.intervals[:, block]).log_terms
            responsibilities = normalize_log_terms(log_terms)[0].T
        return (responsibilities[:-1].cumsum(axis=0) < uniforms[block]).sum(axis=0)

    return np.concatenate(map_blocks(draw_block, len(data.rows), ROWS_PER_BLOCK))
