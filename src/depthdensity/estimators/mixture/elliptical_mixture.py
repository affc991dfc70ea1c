"""Fit a mixture of elliptical components with nonparametric radial densities."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from depthdensity.core.geometry import compute_log_radii
from depthdensity.core.limits import warn_unconverged
from depthdensity.core.validation import Array, ColumnNames, Indices, Seed
from depthdensity.densities.elliptical import EllipticalDensity
from depthdensity.densities.mixture import MixtureDensity, normalize_log_terms
from depthdensity.densities.spherical import compute_t_log_density
from depthdensity.estimators.mixture.mixture_search import run_checked_em, search_t_mixtures
from depthdensity.estimators.mixture.t_mixture import (
    COVARIANCE_STRUCTURES,
    MixtureData,
    TMixture,
    encode_one_hot,
)
from depthdensity.estimators.mixture.tuning import TUNING
from depthdensity.estimators.radial.depth_density_fit import fit_elliptical
from depthdensity.estimators.radial.ellipsoid import Ellipsoid, fit_ellipsoid
from depthdensity.estimators.radial.radial_density import Radii, fit_radial_density
from depthdensity.preprocessing.dequantization import DequantizedData
from depthdensity.preprocessing.whitening import (
    SingularScatterError,
    Whitening,
    compute_held_out_squared_radii,
)


@dataclass
class EllipticalMixtureFit:
    """A fitted mixture of elliptical densities.

    Attributes
    ----------
    structure_name : str
        A key of `COVARIANCE_STRUCTURES`.
    weights : ndarray of shape (n_components,)
    components : list of EllipticalDensity
    parameter_count : float
        The number of parameters that BIC penalizes.
    loo_log_density : ndarray of shape (n_samples,)
        A first-order approximation to each row's leave-one-out log density.
    converged : bool
        Whether EM converged.
    """

    structure_name: str
    weights: Array
    components: list[EllipticalDensity]
    parameter_count: float
    loo_log_density: Array
    converged: bool = True

    @property
    def density(self) -> MixtureDensity:
        """The mixture's density."""
        return MixtureDensity(self.weights, self.components)

    def compute_bic(self, data: DequantizedData) -> float:
        """Return the Bayesian information criterion on `data`; lower is better."""
        log_likelihood = data.weights @ self.density.logpdf_validated(data.rows)
        return self.parameter_count * np.log(data.weights.sum()) - 2 * log_likelihood


def fit_elliptical_mixture(
    data: DequantizedData,
    column_names: ColumnNames,
    component_counts: range,
    random_state: Seed,
    groups: Indices | None = None,
    full_fit: EllipticalMixtureFit | None = None,
) -> EllipticalMixtureFit:
    """Fit elliptical mixtures, and select one by BIC.

    Parameters
    ----------
    data : DequantizedData
    column_names : ColumnNames
        The names for error messages.
    component_counts : range
        The numbers of components to try.
    random_state : int, numpy.random.Generator or None
        Seeds the subsample and the initializations.
    groups : ndarray of shape (n_samples,) or None, default=None
        Rows with equal labels are held out together to select the radial bandwidths.
    full_fit : EllipticalMixtureFit or None, default=None
        A fit to a superset of the rows. EM then starts from its partition, with its covariance
        structure, and the search runs only if a component collapses.

    Returns
    -------
    EllipticalMixtureFit

    Raises
    ------
    ValueError
        If the data support none of `component_counts`.
    """
    ellipsoid = fit_ellipsoid(data, column_names, groups)
    fits = []
    if full_fit and len(full_fit.weights) == 1:
        fits = [_fit_single_component(ellipsoid)]
    elif full_fit:
        standardized = _standardize(data, ellipsoid.whitening)
        labels = full_fit.density.compute_log_terms(data.rows).argmax(axis=1)
        structure = COVARIANCE_STRUCTURES[full_fit.structure_name]
        fit = run_checked_em(standardized, structure, encode_one_hot(labels, len(full_fit.weights)))
        if fit.log_likelihood > -np.inf:
            fits = _fit_candidates(data, ellipsoid, [fit])
    if not fits:
        fits = _search_mixtures(data, ellipsoid, component_counts, random_state)
    if not fits:
        raise ValueError(
            f"{len(data.rows)} distinct rows do not support {component_counts.start} components: "
            "a component collapsed onto too few rows in every fit. Decrease n_components."
        )
    best = min(fits, key=lambda fit: fit.compute_bic(data))
    if not best.converged:
        warn_unconverged(
            f"EM for {len(best.weights)} components did not converge within the limit of "
            f"{TUNING.max_iterations} iterations."
        )
    return best


def _fit_single_component(ellipsoid: Ellipsoid) -> EllipticalMixtureFit:
    fit = fit_elliptical(ellipsoid)
    dim = ellipsoid.radii.dim
    total_weight = ellipsoid.radii.weights.sum()
    scales = np.sqrt(ellipsoid.whitening.scatter.diagonal())
    # Correlations that BIC would drop must not count against a single component, or a mixture of
    # diagonal components would be selected on uncorrelated data.
    diagonal_deviance = 2 * total_weight * (np.log(scales).sum() - ellipsoid.whitening.log_volume)
    correlation_count = min(dim * (dim - 1) / 2, diagonal_deviance / np.log(total_weight))
    parameter_count = (
        COVARIANCE_STRUCTURES["diagonal"].count_parameters(1, dim)
        + correlation_count
        + TUNING.radial_parameter_count
    )
    component = EllipticalDensity(ellipsoid.whitening, fit.radial_density.table)
    return EllipticalMixtureFit("full", np.ones(1), [component], parameter_count, fit.held_out)


def _search_mixtures(
    data: DequantizedData, ellipsoid: Ellipsoid, component_counts: range, random_state: Seed
) -> list[EllipticalMixtureFit]:
    """Return the candidates of the search over `component_counts`."""
    fits = [_fit_single_component(ellipsoid)] if 1 in component_counts else []
    if larger_counts := range(max(component_counts.start, 2), component_counts.stop):
        standardized = _standardize(data, ellipsoid.whitening)
        whitened_rows = ellipsoid.whitening.whiten(data.rows)
        rng = np.random.default_rng(random_state)
        t_mixtures = search_t_mixtures(standardized, whitened_rows, larger_counts, rng)
        fits += _fit_candidates(data, ellipsoid, t_mixtures)
    return fits


def _fit_candidates(
    data: DequantizedData, ellipsoid: Ellipsoid, t_mixtures: list[TMixture]
) -> list[EllipticalMixtureFit]:
    """Fit a pooled radial density to each t mixture, and separate ones if it is small or best."""
    groups = ellipsoid.radii.groups
    inputs = []
    for fit in t_mixtures:
        with suppress(SingularScatterError):  # Skip a fit whose clusters lie in a hyperplane.
            inputs.append(_sort_components(fit, ellipsoid.whitening))
    candidates = [_fit_radial_densities(data, *parts, True, groups) for parts in inputs]
    bics = [candidate.compute_bic(data) for candidate in candidates]
    for (fit, whitenings), bic in zip(inputs, bics, strict=True):
        if bic == min(bics) or len(whitenings) <= TUNING.max_exhaustive_components:
            candidates.append(_fit_radial_densities(data, fit, whitenings, False, groups))
    return candidates


def _standardize(data: DequantizedData, whitening: Whitening) -> MixtureData:
    """Standardize each column, and add a Cauchy background with the mixing weight 1 / n."""
    scales = np.sqrt(whitening.scatter.diagonal())
    log_background = compute_t_log_density(
        whitening.compute_squared_radii(data.rows), 1, len(scales)
    )
    log_background += np.log(scales).sum() - whitening.log_volume - np.log(data.weights.sum())
    return MixtureData((data.rows - whitening.center) / scales, data.weights, log_background)


def _sort_components(fit: TMixture, whitening: Whitening) -> tuple[TMixture, list[Whitening]]:
    """Return the standardized `fit` by decreasing weight, and its whitenings in data units."""
    scales = np.sqrt(whitening.scatter.diagonal())
    order = np.argsort(-fit.weights.round(9), kind="stable")
    centers = whitening.center + fit.centers * scales
    scatters = fit.scatters * np.outer(scales, scales)
    sorted_fit = replace(
        fit,
        weights=fit.weights[order],
        centers=fit.centers[order],
        scatters=fit.scatters[order],
        squared_radii=fit.squared_radii[order],
        responsibilities=fit.responsibilities[order],
    )
    return sorted_fit, [Whitening.from_scatter(centers[k], scatters[k]) for k in order]


def _fit_radial_densities(
    data: DequantizedData,
    fit: TMixture,
    whitenings: list[Whitening],
    pooled: bool,
    row_groups: Indices | None,
) -> EllipticalMixtureFit:
    """Fit one radial density to all components, or one to each, weighting by responsibility."""
    n_components, dim = fit.centers.shape
    component_indices = np.arange(n_components)
    log_radii = compute_log_radii(_compute_loo_squared_radii(fit, data.weights))

    # A row that is assigned to the background becomes an outlier of its nearest component.
    total_responsibility = fit.responsibilities.sum(axis=0)
    is_background = total_responsibility < 0.5
    is_nearest = fit.squared_radii.argmin(axis=0) == component_indices[:, None]
    normalized = fit.responsibilities / np.maximum(total_responsibility, 0.5)
    responsibilities = np.where(is_background, is_nearest, normalized)
    row_weights = responsibilities * data.weights
    outlier_mask = np.broadcast_to(is_background, log_radii.shape)

    tables = []
    loo_log_terms = np.empty_like(log_radii)
    groups = [component_indices] if pooled else component_indices[:, None]
    for group in groups:
        in_group = np.isin(component_indices, group)[:, None]
        included = in_group & (responsibilities > TUNING.min_responsibility)
        labels = None if row_groups is None else row_groups[included.nonzero()[1]]
        radii = Radii(
            log_radii[included], row_weights[included], outlier_mask[included], dim, labels
        )
        radial_density = fit_radial_density(radii, is_anisotropic=lambda row_mask: True)
        loo_log_terms[group] = radial_density.table.log_density(log_radii[group])
        loo_log_terms[included] = radial_density.held_out
        tables += [radial_density.table] * len(group)
    weights = row_weights.sum(axis=1) / row_weights.sum()
    log_volumes = [whitening.log_volume for whitening in whitenings]
    loo_log_terms += (np.log(weights) - log_volumes)[:, None]

    parameter_count = fit.structure.count_parameters(n_components, dim)
    parameter_count += TUNING.radial_parameter_count * len(groups)
    components = list(map(EllipticalDensity, whitenings, tables, strict=True))
    structure_name = next(
        name for name, structure in COVARIANCE_STRUCTURES.items() if structure == fit.structure
    )
    loo_log_density = normalize_log_terms(loo_log_terms.T)[1]
    return EllipticalMixtureFit(
        structure_name, weights, components, parameter_count, loo_log_density, fit.converged
    )


def _compute_loo_squared_radii(fit: TMixture, sample_weight: Array) -> Array:
    """Approximate the leave-one-out squared radii, shape (n_components, n_samples)."""
    structure = fit.structure
    case_weights = fit.compute_case_weights(np.ones(len(sample_weight)))
    totals = case_weights @ sample_weight
    if not structure.is_shared and not structure.diagonal:
        components = zip(fit.squared_radii, case_weights, totals, strict=True)
        return np.array(
            [compute_held_out_squared_radii(*component, ddof=0) for component in components]
        )
    recentered = fit.squared_radii / np.maximum(1 - case_weights / totals[:, None], 0.1) ** 2
    if structure.diagonal:
        return recentered
    return compute_held_out_squared_radii(recentered, case_weights, totals.sum(), ddof=0)
