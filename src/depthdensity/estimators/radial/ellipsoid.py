"""Robust location, scatter and leave-one-out radii: the first step of `DepthDensity`."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from depthdensity.core.geometry import compute_log_radii, compute_squared_norms, normalize_rows
from depthdensity.core.validation import Array, ColumnNames, Indices
from depthdensity.densities.radial_table import RadialTable
from depthdensity.estimators.radial.multivariate_t import fit_robust_t
from depthdensity.estimators.radial.radial_density import Radii
from depthdensity.estimators.radial.tuning import DEPTH_DENSITY_TUNING as TUNING
from depthdensity.preprocessing.dequantization import DequantizedData
from depthdensity.preprocessing.whitening import Whitening, require_enough_rows


@dataclass
class Ellipsoid:
    """A robust location and scatter estimate, with the radii of the training rows.

    Attributes
    ----------
    whitening : Whitening
        The center and the scatter matrix.
    radii : Radii
        Leave-one-out Mahalanobis radii.
    rows : ndarray of shape (n_samples, n_features)
        The training rows.
    """

    whitening: Whitening
    radii: Radii
    rows: Array

    def is_anisotropic(self, row_mask: Array) -> bool:
        """Return whether Rayleigh's or Bingham's test rejects uniform directions of some rows."""
        directions = normalize_rows(self.whitening.whiten(self.rows[row_mask]))
        row_count, dim = directions.shape
        rayleigh = row_count * dim * (directions.mean(axis=0) ** 2).sum()
        second_moments = directions.T @ directions / row_count
        bingham = row_count * dim * (dim + 2) / 2 * ((second_moments**2).sum() - 1 / dim)
        rayleigh_p_value = chdtrc(dim, rayleigh)
        bingham_p_value = chdtrc((dim - 1) * (dim + 2) / 2, bingham) if dim > 1 else 1
        return bool(min(rayleigh_p_value, bingham_p_value) < TUNING.anisotropy_significance)


def fit_ellipsoid(
    data: DequantizedData, names: ColumnNames, groups: Indices | None = None
) -> Ellipsoid:
    """Fit a robust t, and refine its center and shape if the radii are light-tailed or annular.

    Parameters
    ----------
    data : DequantizedData
        At least n_features + 2 distinct rows.
    names : column names or None
        For error messages.
    groups : ndarray of shape (n_samples,) or None, default=None
        The group of each row, which the radii keep.

    Returns
    -------
    Ellipsoid
        The whitening and the leave-one-out radii.
    """
    rows = data.rows
    weights = data.weights
    row_count, dim = rows.shape
    require_enough_rows(row_count, dim)
    if row_count == dim + 1:
        raise ValueError(
            f"{row_count} samples in {dim} dimensions: every leave-one-out scatter matrix is "
            f"singular; at least {dim + 2} distinct rows are needed"
        )
    t_fit, outlier_mask = fit_robust_t(rows, weights, names)
    whitening = t_fit.whitening
    loo_squared_radii = t_fit.compute_loo_squared_radii(
        whitening.compute_squared_radii(rows), weights * ~outlier_mask
    )
    radii = Radii(compute_log_radii(loo_squared_radii), weights, outlier_mask, dim, groups)
    start = radii.fit_start()
    has_enough_rows = row_count >= TUNING.min_scoring_rows_per_dimension * dim
    if start.sharp_boundary_weight > 0.5 and has_enough_rows:
        table = radii.build_table(start)
        whitening, loo_log_radii = _refine_by_fisher_scoring(rows, whitening, radii, table)
        radii = replace(radii, log_radii=loo_log_radii)
    return Ellipsoid(whitening, radii, rows)


def _refine_by_fisher_scoring(
    rows: Array, whitening: Whitening, radii: Radii, table: RadialTable
) -> tuple[Whitening, Array]:
    """Return the refined whitening and the first-order leave-one-out log radii.

    `table` is a light-tailed or annular radial density. Its sharp boundary determines the center
    and the shape far more precisely than sample moments or a t fit do.
    """
    dim = radii.dim
    weights = radii.weights * ~radii.outlier_mask
    knot_scores = -np.gradient(table.log_whitened_density, table.knots)
    squared_scores = weights * np.interp(radii.log_radii, table.knots, knot_scores) ** 2
    center_information = squared_scores @ np.exp(-2 * radii.log_radii) / dim
    shape_information = 2 * squared_scores.sum() / (dim * (dim + 2))

    def compute_log_likelihood(candidate: Whitening) -> float:
        return weights @ table.log_density(compute_log_radii(candidate.compute_squared_radii(rows)))

    log_likelihood = compute_log_likelihood(whitening)
    for _ in range(TUNING.max_scoring_iterations):
        whitened = whitening.whiten(rows)
        squared_radii = np.maximum(compute_squared_norms(whitened), 1e-12)
        scores = np.interp(compute_log_radii(squared_radii), table.knots, knot_scores)
        case_weights = weights * scores / squared_radii
        center_update = case_weights @ whitened / center_information
        isotropic_part = case_weights @ squared_radii / dim * np.eye(dim)
        shape_update = ((whitened.T * case_weights) @ whitened - isotropic_part) / shape_information
        eigenvalues, eigenvectors = np.linalg.eigh(shape_update)
        # Backtracking line search.
        for step_size in np.array([1, 0.5, 0.25, 0.1]) / max(1, np.abs(eigenvalues).max()):
            exponential = (eigenvectors * np.exp(step_size * eigenvalues)) @ eigenvectors.T
            root = exponential @ whitening.root
            center = whitening.unwhiten(step_size * center_update)
            candidate = Whitening.from_scatter(center, root.T @ root)
            candidate_log_likelihood = compute_log_likelihood(candidate)
            if candidate_log_likelihood > log_likelihood:
                whitening = candidate
                log_likelihood = candidate_log_likelihood
                break
        else:
            break

    squared_radii = np.maximum(whitening.compute_squared_radii(rows), 1e-12)
    log_radii = compute_log_radii(squared_radii)
    # Change in a row's own log radius per unit of its score, through the center and the shape.
    sensitivity = ~radii.outlier_mask * (
        1 / (squared_radii * center_information) + (1 - 1 / dim) / shape_information
    )
    score_slopes = np.interp(log_radii, table.knots, np.gradient(knot_scores, table.knots))
    leverage = np.clip(sensitivity * score_slopes, 0, 0.5)
    loo_shift = sensitivity * np.interp(log_radii, table.knots, knot_scores) / (1 - leverage)
    return whitening, log_radii + np.clip(loo_shift, -0.5, 0.5)
