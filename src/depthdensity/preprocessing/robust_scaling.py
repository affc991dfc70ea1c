"""Location, scale and scatter estimates that are robust to outliers."""

import numpy as np
from scipy.special import chdtri

from depthdensity.core.geometry import compute_squared_norms
from depthdensity.core.validation import Array, ColumnNames, Mask
from depthdensity.preprocessing.whitening import Whitening, require_enough_rows

EPSILON = float(np.finfo(float).eps)
# The probability that a normal sample has any row that is flagged as a gross outlier.
FAMILYWISE_ERROR_RATE = 1e-3
HALF_NORMAL_90TH_PERCENTILE = 1.645


def compute_median_and_scale(data: Array, quantile_level: float = 0.5) -> tuple[Array, Array]:
    """Compute a robust location and scale for each column.

    Parameters
    ----------
    data : ndarray of shape (n_samples, dim)
        The sample.
    quantile_level : float, default=0.5
        The quantile of the absolute deviations that is the scale; 0.5 gives the MAD.

    Returns
    -------
    median : ndarray of shape (dim,)
        The upper median, which is one of the column's values.
    scale : ndarray of shape (dim,)
        That quantile of the non-zero absolute deviations from it. A constant column gets its
        absolute value, so that the scale is always positive.
    """
    n_samples, dim = data.shape
    deviations = np.array(data, float, order="F")  # One copy, with contiguous columns.
    deviations.partition(n_samples // 2, axis=0)
    median = deviations[n_samples // 2].copy()
    deviations -= median
    np.abs(deviations, out=deviations).sort(axis=0)
    # Deviations that are only round-off count as zero.
    zero_counts = (deviations <= 8 * EPSILON * np.abs(median)).sum(axis=0)
    ranks = zero_counts + (quantile_level * (n_samples - zero_counts)).astype(int)
    scale = deviations[np.minimum(ranks, n_samples - 1), np.arange(dim)]
    return median, np.where(zero_counts < n_samples, scale, np.maximum(np.abs(median), 1e-300))


def compute_center_and_scale(column: Array) -> tuple[float, float]:
    """Return a median, and a standard deviation that is robust to outliers and to many ties."""
    (median,), (deviation,) = compute_median_and_scale(column[:, None], quantile_level=0.9)
    return median, deviation / HALF_NORMAL_90TH_PERCENTILE


def clip_norms(rows: Array, quantile_level: float = 0.5, multiplier: float = 2.0) -> Array:
    """Winsorize radially: scale down each row whose norm exceeds a limit.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, dim)
        Centered rows.
    quantile_level, multiplier : float
        The limit is `multiplier` times the `quantile_level` quantile of the non-zero norms.

    Returns
    -------
    ndarray of shape (n_samples, dim)
        The rows, with their directions unchanged.
    """
    norms = np.sqrt(compute_squared_norms(rows))
    positive_norms = np.sort(norms[norms > 0])
    max_norm = multiplier * positive_norms[int(quantile_level * len(positive_norms))]
    return rows * (max_norm / np.maximum(norms, max_norm))[:, None]


def fit_robust_whitening(data: Array, names: ColumnNames = None) -> Whitening:
    """Fit a whitening to the mean and covariance of the radially winsorized rows.

    Parameters
    ----------
    data : ndarray of shape (n_samples, dim)
        The sample.
    names : sequence, optional
        The column names, for error messages.

    Returns
    -------
    Whitening
        The transform, in the units of `data`.

    Raises
    ------
    SingularScatterError
        If the columns are linearly dependent.
    """
    require_enough_rows(*data.shape)
    median, scale = compute_median_and_scale(data)
    standardized = (data - median) / scale
    # Winsorize about a row of the sample, so that rows in a hyperplane stay in it.
    central_index = compute_squared_norms(standardized).argmin()
    winsorized = clip_norms(standardized - standardized[central_index])
    whitening = Whitening.from_moments(winsorized, names)
    return Whitening(
        data[central_index] + whitening.center * scale,
        whitening.root * scale,
        whitening.inverse_root / scale[:, None],
        whitening.log_volume + np.log(scale).sum(),
    )


def find_gross_outliers(data: Array, names: ColumnNames = None) -> Mask:
    """Flag rows too distant to occur in a normal sample, which would dominate the moments.

    Parameters
    ----------
    data : ndarray of shape (n_samples, dim)
        The sample.
    names : sequence, optional
        The column names, for error messages.

    Returns
    -------
    ndarray of bool, shape (n_samples,)
        The outlier mask. It is all False if at most `dim` rows would remain.
    """
    n_samples, dim = data.shape
    squared_radii = fit_robust_whitening(data, names).compute_squared_radii(data)
    max_ratio = chdtri(dim, FAMILYWISE_ERROR_RATE / n_samples) / chdtri(dim, 0.5)
    median_squared_radius = np.partition(squared_radii, n_samples // 2)[n_samples // 2]
    is_outlier = squared_radii > max_ratio * median_squared_radius
    return is_outlier if n_samples - is_outlier.sum() > dim else np.zeros(n_samples, dtype=bool)
