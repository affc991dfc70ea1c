"""The kinds of base estimator in an ensemble, and how each is fitted."""

from typing import NamedTuple

import numpy as np

from depthdensity.core.validation import Array
from depthdensity.estimators.ensemble.covariance import CORRELATION_ESTIMATORS
from depthdensity.estimators.ensemble.latent_data import LatentData, run_stochastic_em
from depthdensity.estimators.ensemble.transforms import TransformedData
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.estimators.mixture.k_means import run_k_means
from depthdensity.estimators.mixture.m_step import CovarianceStructure
from depthdensity.estimators.mixture.t_mixture import MixtureData, TMixture, encode_one_hot, run_em
from depthdensity.estimators.radial.depth_density_fit import DepthFit, fit_elliptical
from depthdensity.estimators.radial.ellipsoid import fit_ellipsoid
from depthdensity.preprocessing.dequantization import DequantizedData

# The values of `DepthEnsemble.members_.kind`. Each key of CORRELATION_ESTIMATORS is a further kind,
# which is a single t.
ELLIPTICAL = "elliptical"  # DepthDensity
CLUSTERS = "clusters"  # a t mixture from DepthMixture's search
HIGH_SHRINKAGE = "firm mixture"
LOW_SHRINKAGE = "loose mixture"
KERNEL = "kernel"
LOCAL = "local mixtures"  # a low-shrinkage mixture for each partition of a large sample
INDEPENDENT = "independent"  # the standard normal: the product of the transforms' own marginals
RANDOMIZED_KINDS = (HIGH_SHRINKAGE, LOW_SHRINKAGE, KERNEL)


class BaseEstimatorConfig(NamedTuple):
    """The hyperparameters that identify a base estimator.

    Attributes
    ----------
    transform : str
        One of `TRANSFORM_NAMES`.
    kind : str
        The type of density.
    size : int
        The number of components, or of factors.
    """

    transform: str
    kind: str
    size: int = 1

    @property
    def is_randomized(self) -> bool:
        """Whether the fit depends on a random initialization."""
        return self.kind in RANDOMIZED_KINDS and self.size > 1

    def estimate_cost(self, n_samples: int, dim: int) -> float:
        """Return a fit's nominal seconds. Budgets use these, so no result depends on a clock."""
        iteration_cost = n_samples * (4 + 0.045 * (dim + 2) ** 2) + 0.4 * dim**3
        if self.kind in CORRELATION_ESTIMATORS:
            component_iterations = 1
        else:
            component_iterations = TUNING.randomized_iterations * self.size
        kernel_iterations = n_samples / 2 if self.kind == KERNEL else 0
        return 1e-9 * iteration_cost * (component_iterations + kernel_iterations)


class MixtureParameters(NamedTuple):
    """The parameters of a t mixture.

    Attributes
    ----------
    weights : ndarray of shape (n_components,)
    centers : ndarray of shape (n_components, dim)
    scatters : ndarray of shape (n_components, dim, dim)
    df : float
    """

    weights: Array
    centers: Array
    scatters: Array
    df: float


def fit_base_estimator(
    config: BaseEstimatorConfig,
    transformed: TransformedData,
    seed: int,
    cluster_fit: TMixture | None,
    iteration_multiple: int = 1,
) -> MixtureParameters:
    """Fit a base estimator of any kind except `ELLIPTICAL` and `LOCAL`.

    Parameters
    ----------
    config : BaseEstimatorConfig
    transformed : TransformedData
        The training data, after the transform `config.transform`.
    seed : int
        Seeds the k-means++ initialization.
    cluster_fit : TMixture or None
        The initialization for the kind `CLUSTERS`, and None for other kinds.
    iteration_multiple : int, default=1
        The factor on the number of EM iterations from a random initialization.

    Returns
    -------
    MixtureParameters
        The t mixture, in the transformed coordinates.
    """
    data = transformed.completed
    if config.kind == INDEPENDENT:
        identity = np.eye(data.dim)[None]
        return MixtureParameters(np.ones(1), np.zeros((1, data.dim)), identity, TUNING.df_grid[-1])
    if config.kind in CORRELATION_ESTIMATORS:
        center, scales, correlations = transformed.moments
        residual_df = max(len(data.rows) - 1, 1)
        regularized = CORRELATION_ESTIMATORS[config.kind](correlations, residual_df, config.size)
        scatter = regularized * scales * scales[:, None]
        return MixtureParameters(np.ones(1), center[None], scatter[None], transformed.single_t.df)
    if cluster_fit is None:
        fit, data = _fit_randomized_mixture(config, data, seed, iteration_multiple)
    else:
        initialization = cluster_fit.run_e_step(data)
        fit = run_em(data, cluster_fit.structure, initialization, TUNING.cluster_iterations)
    parameters = MixtureParameters(fit.weights, fit.centers, fit.scatters, fit.df)
    if config.kind == KERNEL:
        parameters = _build_kernel_estimate(fit, data)
    if data.noise is None:
        return parameters
    # No component may be narrower than the rounding of its rows, or it would fit the heaps.
    sizes = fit.responsibilities.sum(axis=1, keepdims=True) + 1e-9
    min_variances = TUNING.min_variance_per_noise * fit.responsibilities @ data.noise**2 / sizes
    if config.kind == KERNEL:
        min_variances = min_variances[fit.responsibilities.argmax(axis=0)]
    deficits = np.maximum(min_variances - parameters.scatters.diagonal(0, 1, 2), 0)
    return parameters._replace(scatters=parameters.scatters + deficits[:, None] * np.eye(data.dim))


def fit_elliptical_estimator(data: LatentData) -> DepthFit:
    """Return `DepthDensity`'s fit to `data`, whose values must all be exact."""
    inverse = np.arange(len(data.rows))
    dequantized = DequantizedData(data.rows, data.sample_weight, inverse, np.zeros(data.dim))
    return fit_elliptical(fit_ellipsoid(dequantized, None))


def _fit_randomized_mixture(
    config: BaseEstimatorConfig, data: LatentData, seed: int, iteration_multiple: int
) -> tuple[TMixture, LatentData]:
    """Run a few EM iterations from a k-means++ initialization."""
    sparse_prior_size = TUNING.sparse_prior_size_per_column * data.dim
    if config.kind == LOW_SHRINKAGE:
        k_means_iterations = TUNING.low_shrinkage_k_means_iterations
        structure = CovarianceStructure(
            pooled_prior_size=TUNING.low_shrinkage_prior_size_per_column * data.dim,
            proportional=True,
            sparse_prior_size=sparse_prior_size,
        )
    else:
        k_means_iterations = 1
        structure = CovarianceStructure(
            pooled_prior_size=TUNING.high_shrinkage_prior_size_per_column * data.dim,
            proportional=True,
            variance_prior_size=TUNING.high_shrinkage_variance_prior_size,
            sparse_prior_size=sparse_prior_size,
            temperature=TUNING.high_shrinkage_temperature,
        )
    rng = np.random.default_rng(seed)
    uniforms = rng.random(config.size)
    _, labels = run_k_means(data.k_means_columns, uniforms, k_means_iterations)
    responsibilities = encode_one_hot(labels, config.size)
    iterations = iteration_multiple * TUNING.randomized_iterations
    round_count = iteration_multiple * TUNING.redraw_rounds
    return run_stochastic_em(data, structure, responsibilities, iterations, round_count, rng)


def _build_kernel_estimate(fit: TMixture, data: MixtureData) -> MixtureParameters:
    """Return one t kernel per row, with the shape of the row's most probable component."""
    weights = data.sample_weight / data.sample_weight.sum()
    labels = fit.responsibilities.argmax(axis=0)
    if len(fit.weights) == 1:  # The ordinary kernel estimate, with Scott's rule.
        squared_bandwidth = len(labels) ** (-2 / (data.dim + 4))
        scatters = fit.scatters[labels] * squared_bandwidth
        return MixtureParameters(weights, data.rows, scatters, fit.df)
    factor = TUNING.kernel_residual_factor
    centers = fit.centers[labels] + factor * (data.rows - fit.centers[labels])
    return MixtureParameters(weights, centers, (1 - factor**2) * fit.scatters[labels], fit.df)
