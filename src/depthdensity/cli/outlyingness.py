"""Compute the `outlyingness` column of a table that may have categories and missing values."""

import numpy as np
lazy import pandas as pd

from depthdensity.core.validation import Array
from depthdensity.depths.outlyingness import Outlyingness
from depthdensity.preprocessing.missing_values import impute_conditional_means
from depthdensity.tabular import NumericTable

# Imputed values have too little scatter, so a column with more of them has no reliable MAD.
MAX_IMPUTED_FRACTION = 0.25
MIN_EIGENVALUE = 0.01  # Pairwise correlations need not form a positive definite matrix.


def compute_outlyingness(training: NumericTable, query: NumericTable) -> Array:
    """Return the outlyingness of each query row in the numeric columns, shape (n_query_rows,).

    The reference rows are the complete training rows, if those are the majority. A missing value
    is replaced by its linear prediction from the rest of its row, which is not outlying.
    """
    is_missing = np.isnan(training.rows)
    if not (training.levels or is_missing.any() or np.isnan(query.rows).any()):
        return Outlyingness(training.rows)(query.rows)
    is_used = np.array([name not in training.levels for name in training.names])
    is_reference = ~is_missing[:, is_used].any(axis=1)
    if is_reference.mean() <= 0.5:
        is_used &= is_missing.mean(axis=0) <= MAX_IMPUTED_FRACTION
        is_reference[:] = True
    reference = training.rows[is_reference]
    is_used &= np.fmax.reduce(reference) > np.fmin.reduce(reference)
    if not is_used.any():
        return np.full(len(query.rows), np.nan)
    reference = reference[:, is_used]
    outlyingness = Outlyingness(_impute_linearly(reference, reference))
    return outlyingness(_impute_linearly(query.rows[:, is_used], reference))


def _impute_linearly(rows: Array, reference: Array) -> Array:
    """Replace NaN by its conditional mean under a normal fit to the winsorized `reference`."""
    is_missing = np.isnan(rows)
    if not is_missing.any():
        return rows
    winsorized = pd.DataFrame(reference.clip(*np.nanquantile(reference, [0.01, 0.99], axis=0)))
    means = winsorized.mean().to_numpy()
    scales = winsorized.std().replace(0, 1).to_numpy()
    eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(winsorized.corr()))
    precision = eigenvectors / np.maximum(eigenvalues, MIN_EIGENVALUE) @ eigenvectors.T
    z_scores = impute_conditional_means((rows - means) / scales, np.zeros(len(means)), precision)
    return np.where(is_missing, means + scales * z_scores, rows)
