"""A mixture of multivariate t components with common degrees of freedom, fitted by EM."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from depthdensity.core.geometry import compute_squared_norms
from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.estimators.mixture import em_steps
from depthdensity.estimators.mixture.e_step import compute_squared_radii, evaluate_mixture
from depthdensity.estimators.mixture.m_step import INFINITE_PRIOR_SIZE, CovarianceStructure
from depthdensity.estimators.mixture.tuning import TUNING
from depthdensity.estimators.radial.multivariate_t import DEGREES_OF_FREEDOM_GRID
from depthdensity.preprocessing.robust_scaling import clip_norms

COVARIANCE_STRUCTURES = {
    "shared diagonal": CovarianceStructure(INFINITE_PRIOR_SIZE, diagonal=True),
    "shared": CovarianceStructure(INFINITE_PRIOR_SIZE),
    "proportional diagonal": CovarianceStructure(
        INFINITE_PRIOR_SIZE, diagonal=True, proportional=True
    ),
    "proportional": CovarianceStructure(INFINITE_PRIOR_SIZE, proportional=True),
    "diagonal": CovarianceStructure(diagonal=True),
    "full": CovarianceStructure(),
}


@dataclass
class MixtureData:
    """The standardized data to which a mixture is fitted.

    Attributes
    ----------
    rows : ndarray of shape (n_samples, dim)
    sample_weight : ndarray of shape (n_samples,)
    log_background : ndarray of shape (n_samples,)
        The log of a heavy-tailed density times its small mixing weight. It takes the
        responsibility for gross outliers, so that they do not affect the components.
    """

    rows: Array
    sample_weight: Array
    log_background: Array

    def select_rows(self, index: Indices | Mask) -> MixtureData:
        """Return the subset that the integer or boolean `index` selects."""
        return MixtureData(self.rows[index], self.sample_weight[index], self.log_background[index])

    @property
    def dim(self) -> int:
        """The number of features."""
        return self.rows.shape[1]

    @cached_property
    def columns(self) -> Array:
        """The contiguous transpose of `rows`, shape (dim, n_samples)."""
        return np.ascontiguousarray(self.rows.T)

    @cached_property
    def robust_weights(self) -> Array:
        """The sample weights for a first M-step, shape (n_samples,).

        Rows with a large norm are downweighted, or one outlier would inflate its component.
        """
        clipped_squared_norms = compute_squared_norms(clip_norms(self.rows, TUNING.clip_quantile))
        squared_norms = compute_squared_norms(self.rows)
        return self.sample_weight * (clipped_squared_norms + 1e-100) / (squared_norms + 1e-100)

    @cached_property
    def k_means_columns(self) -> Array:
        """The result of `prepare_k_means_columns`, shape (dim, n_samples)."""
        return prepare_k_means_columns(self.rows)


@dataclass
class TMixture:
    """A fitted t mixture, with the results of its last E-step.

    Attributes
    ----------
    structure : CovarianceStructure
    weights : ndarray of shape (n_components,)
    centers : ndarray of shape (n_components, dim)
    scatters : ndarray of shape (n_components, dim, dim)
    df : float
    log_likelihood : float
    converged : bool
    squared_radii : ndarray of shape (n_components, n_samples)
        The squared Mahalanobis distances.
    responsibilities : ndarray of shape (n_components, n_samples)
        A sample's sum is 1 minus the background's responsibility.
    """

    structure: CovarianceStructure
    weights: Array
    centers: Array
    scatters: Array
    df: float
    log_likelihood: float
    converged: bool
    squared_radii: Array
    responsibilities: Array

    def compute_criterion(self, penalty: float) -> float:
        """Return penalty * n_parameters - 2 * log_likelihood: BIC, if `penalty` is log n."""
        parameter_count = self.structure.count_parameters(*self.centers.shape)
        return parameter_count * penalty - 2 * self.log_likelihood

    def compute_case_weights(self, sample_weight: Array) -> Array:
        """Return responsibility * t weight * sample_weight, shape (n_components, n_samples)."""
        dim = self.centers.shape[1]
        case_weights = self.squared_radii + self.df
        np.divide(self.responsibilities, case_weights, out=case_weights)
        case_weights *= (self.df + dim) * sample_weight
        return case_weights

    def run_e_step(self, data: MixtureData) -> TMixture:
        """Return a copy with the log-likelihood, radii and responsibilities of `data`."""
        squared_radii, log_volumes = compute_squared_radii(
            data.columns, self.centers, self.scatters
        )
        log_coefficients = np.log(self.weights) - log_volumes
        log_density, responsibilities = evaluate_mixture(
            squared_radii, log_coefficients, data.log_background, data.dim, self.df, 1.0
        )
        return replace(
            self,
            log_likelihood=float(data.sample_weight @ log_density),
            squared_radii=squared_radii,
            responsibilities=responsibilities,
        )


def run_em(
    data: MixtureData,
    structure: CovarianceStructure,
    initialization: TMixture | Array,
    max_iterations: int,
    min_component_size: float = 0.0,
) -> TMixture:
    """Fit a t mixture by EM (Peel and McLachlan, 2000).

    Parameters
    ----------
    data : MixtureData
    structure : CovarianceStructure
    initialization : TMixture or ndarray of shape (n_components, n_samples)
        A mixture whose last E-step was on `data`, or responsibilities.
    max_iterations : int
    min_component_size : float
        The minimum sum of responsibility * sample weight in a component.

    Returns
    -------
    TMixture
        Its log-likelihood is -inf if a component fell below `min_component_size`.
    """
    if isinstance(initialization, TMixture):
        responsibilities = initialization.responsibilities
        case_weights = initialization.compute_case_weights(data.sample_weight)
        df = initialization.df
    else:
        responsibilities = initialization
        case_weights = initialization * data.robust_weights
        df = DEGREES_OF_FREEDOM_GRID[TUNING.initial_df_index]
    e_step = np.empty((2, *case_weights.shape))
    totals = case_weights.sum(axis=1, keepdims=True) + em_steps.MIN_TOTAL_WEIGHT
    centers = case_weights @ data.rows / totals
    sample_weight = np.array([data.sample_weight], dtype=float)
    weights, scatters, df, log_likelihood, status = em_steps.run_em_iterations(
        (data.columns, sample_weight, data.log_background[None] / structure.temperature),
        np.ascontiguousarray(case_weights),
        responsibilities @ data.sample_weight,
        centers,
        structure,
        df,
        DEGREES_OF_FREEDOM_GRID[TUNING.min_df_index :],
        max_iterations,
        TUNING.tolerance * data.sample_weight.sum(),
        float(min_component_size),
        e_step,
    )
    if status == em_steps.COLLAPSED:
        log_likelihood = -np.inf
    converged = status == em_steps.CONVERGED
    return TMixture(structure, weights, centers, scatters, df, log_likelihood, converged, *e_step)


def encode_one_hot(labels: Indices, n_components: int) -> Array:
    """Return the responsibilities of a hard partition, shape (n_components, n_samples)."""
    return (labels == np.arange(n_components)[:, None]).astype(float)


def prepare_k_means_columns(rows: Array) -> Array:
    """Return the transposed rows with clipped norms, shape (dim, n_samples).

    Without clipping, each outlier would become a k-means cluster.
    """
    clipped = clip_norms(rows, TUNING.clip_quantile, TUNING.k_means_clip_multiple)
    return np.ascontiguousarray(clipped.T)
