"""The groups of rows that cross-validation must hold out together."""

import numpy as np
from numpy.typing import ArrayLike
lazy from pandas import Series, factorize
lazy from scipy.stats import rankdata

from depthdensity.core.validation import Array, Indices


def encode_groups(groups: ArrayLike, row_count: int) -> Indices:
    """Validate the labels of `row_count` rows, and return their ranks, shape (row_count,)."""
    if np.shape(groups) != (row_count,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but X has {row_count} rows")
    labels, distinct_labels = factorize(Series(groups), sort=True)
    if labels.min() < 0:
        raise ValueError(f"groups is missing in row {labels.argmin()}; give every row a label")
    if len(distinct_labels) < 2:
        raise ValueError("groups has only one label, so no group can be held out")
    return labels


def get_record_groups(groups: Indices, records: Indices, record_count: int) -> Indices:
    """Assign each record, a set of duplicate rows, to the lowest group of its rows.

    Parameters
    ----------
    groups, records : ndarray of shape (n_samples,)
        The group and the record of each row. `records` is the `inverse` of `dequantize`.
    record_count : int
        The number of records. Any that no row maps to joins the group of the record before it.

    Returns
    -------
    ndarray of shape (record_count,)
        The group of each record.
    """
    record_groups = np.full(record_count, groups.max())
    np.minimum.at(record_groups, records, groups)
    # Frequency weights expand a row into consecutive records, and it maps to the first.
    is_mapped = np.bincount(records, minlength=record_count) > 0
    return record_groups[np.maximum.accumulate(np.arange(record_count) * is_mapped)]


def compute_design_effect(rows: Array, groups: Indices) -> float:
    """Return the number of rows that carry the information of one independent row.

    It is 1 + (m - 1) r, where m is the mean size of a row's group, and r is the correlation of
    ranks within groups, averaged over the columns.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, dim)
        The data, with no constant column.
    groups : ndarray of shape (n_samples,)
        The group index of each row.

    Returns
    -------
    float
        At least 1.
    """
    centered = rankdata(rows, axis=0) - (len(rows) + 1) / 2
    ratios = [(np.bincount(groups, x) ** 2).sum() / (x @ x) for x in centered.T]
    return max(float(np.mean(ratios)), 1.0)
