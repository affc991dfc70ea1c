"""Bandwidths, whitening and leave-one-out scores of the product kernel estimate."""

import numpy as np
from numpy.typing import ArrayLike

from depthdensity.core.validation import Array, ColumnNames, Indices
from depthdensity.densities.kernel import KernelDensity
from depthdensity.estimators.kernel.tuning import TUNING
from depthdensity.model_selection.groups import get_record_groups
from depthdensity.preprocessing.dequantization import dequantize, dequantize_full_rank
from depthdensity.preprocessing.duplicates import find_distinct_rows
from depthdensity.preprocessing.robust_scaling import find_gross_outliers
from depthdensity.preprocessing.whitening import Whitening
from depthdensity.smoothing.bandwidth_selection import (
    compute_scott_bandwidths,
    cross_validate_bandwidths,
)
from depthdensity.smoothing.kernel_sums import KernelSums
from depthdensity.smoothing.kernels import Kernel


def fit_kernel_density(
    data: Array,
    counts: Array | None,
    column_names: ColumnNames,
    kernel: Kernel,
    bandwidth: ArrayLike | str,
    whiten: bool,
    groups: Indices | None = None,
) -> KernelDensity:
    """Fit a product kernel estimate.

    The kernels are centered on the observed rows. Only bandwidth selection uses dequantized rows.

    Parameters
    ----------
    data : ndarray of shape (n_samples, dim)
        The training data.
    counts : ndarray of shape (n_samples,) or None
        Positive frequency weights, or None for unit weights.
    column_names : list or None
        The names to use in error messages.
    kernel : Kernel
        The univariate kernel.
    bandwidth : float, array-like of shape (dim,) or str
        The bandwidths, or the name of a selection rule.
    whiten : bool
        Whether the kernel is a product in whitened coordinates.
    groups : ndarray of shape (n_samples,) or None, default=None
        Rows with equal labels are left out together in cross-validation.

    Returns
    -------
    KernelDensity
        The estimate.
    """
    row_count, dim = data.shape
    if isinstance(bandwidth, str):
        whitening, standard_deviations = _select_bandwidths(
            data, counts, column_names, kernel, bandwidth, whiten, groups
        )
        bandwidths = standard_deviations / kernel.variance**0.5
    else:
        whitening = Whitening.from_moments(data, column_names, counts) if whiten else None
        bandwidths = np.array(bandwidth, dtype=float)
        if bandwidths.shape not in ((), (dim,)):
            raise ValueError(f"bandwidth has {bandwidths.size} values for {dim} columns")
    weights = np.broadcast_to(1 / row_count, row_count) if counts is None else counts / counts.sum()
    return KernelDensity(data, weights, bandwidths * np.ones(dim), kernel, whitening)


def _select_bandwidths(
    data: Array,
    counts: Array | None,
    column_names: ColumnNames,
    kernel: Kernel,
    rule: str,
    whiten: bool,
    groups: Indices | None = None,
) -> tuple[Whitening | None, Array]:
    """Return the whitening, if any, and the kernel's standard deviations, shape (dim,)."""
    counts = np.ones(len(data)) if counts is None else counts
    multiplicities = None if (counts == 1).all() else counts
    if whiten:
        dequantized = dequantize_full_rank(data, column_names, multiplicities)
    else:
        dequantized = dequantize(data, multiplicities)
    rows = data if rule == "scott" else dequantized.rows
    weights = counts if rule == "scott" else dequantized.weights
    min_bandwidths = TUNING.min_bandwidth_per_resolution * dequantized.resolutions
    whitening = None
    if whiten:
        inliers = slice(None) if rule == "scott" else ~find_gross_outliers(rows, column_names)
        whitening = Whitening.from_moments(rows[inliers], column_names, weights[inliers])
        min_bandwidths = np.linalg.norm(min_bandwidths[:, None] * whitening.inverse_root, axis=0)
        rows = whitening.whiten(rows)
    if rule == "scott":
        return whitening, np.maximum(compute_scott_bandwidths(rows, weights), min_bandwidths)
    if groups is not None:
        groups = get_record_groups(groups, dequantized.inverse, len(rows))
    return whitening, cross_validate_bandwidths(rule, rows, weights, kernel, min_bandwidths, groups)


def compute_leave_group_out(
    density: KernelDensity,
    groups: Indices,
    indices: Indices | slice = slice(None),
    are_duplicates: bool = True,
) -> Array:
    """Evaluate the log density at kernel centers, each without the kernels of its group.

    Parameters
    ----------
    density : KernelDensity
        The estimate.
    groups : ndarray of shape (n_centers,)
        The group index of each center.
    indices : ndarray of shape (n_selected,) or slice, default=slice(None)
        The centers at which to evaluate.
    are_duplicates : bool, default=True
        Whether each group is some or all of a set of equal centers. Otherwise a group may have any
        centers, but equal centers must share a group.

    Returns
    -------
    ndarray of shape (n_selected,)
        The log densities, with the remaining weights renormalized.
    """
    first_indices, inverse, _ = find_distinct_rows(density.centers)
    distinct_weights = np.bincount(inverse, density.weights)
    group_weights = np.bincount(groups, density.weights)[groups[indices]]
    distinct_indices = inverse[indices]
    distinct_centers = density.whiten(density.centers[first_indices])
    sums = KernelSums(
        distinct_centers,
        distinct_weights,
        density.bandwidths,
        density.kernel.power,
        None if are_duplicates else groups[first_indices],
    )
    # Equal centers in other groups contribute their whole weight.
    with np.errstate(divide="ignore"):
        log_tied_sums = np.log(np.maximum(distinct_weights[distinct_indices] - group_weights, 0))
    requested, requested_inverse = np.unique(distinct_indices, return_inverse=True)
    log_untied_sums = sums.compute_leave_one_out(requested)[requested_inverse]
    log_sums = np.logaddexp(log_untied_sums, log_tied_sums)
    return log_sums + density.log_peak - np.log1p(-group_weights)
