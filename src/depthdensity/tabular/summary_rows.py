"""Detect a spreadsheet's row of totals or means, which would be fitted as an observation."""

import re
from collections.abc import Callable
from decimal import Decimal

import numpy as np
import pyarrow.compute as pc

from depthdensity.core.validation import Array, Mask
from depthdensity.tabular.raw_table import RawTable

STATISTICS_BY_LABEL_PATTERN: dict[str, Callable[[Array], float]] = {
    r"(grand |sub)?totals?|sum": np.sum,
    "mean|average|avg|overall": np.mean,
    "median": np.median,
}
TRAILING_ROW_COUNT = 5
MIN_SUMMED_ROWS = 5
# In standard deviations. The values may have been rounded after their summary was computed.
SUMMARY_TOLERANCE = 0.005


def reject_summary_rows(raw: RawTable, values: dict[int, Array], used_row_mask: Mask) -> None:
    """Raise ValueError if the first used row, or one of the last, summarizes the others.

    Parameters
    ----------
    raw : RawTable
        The fields, which are searched for a label such as "Total".
    values : dict of int to ndarray of shape (n_rows,)
        The selected columns by index, with NaN where missing.
    used_row_mask : ndarray of shape (n_rows,)
        True for the rows that would be fitted. A summary may cover only some of the columns.
    """
    used_indices = np.flatnonzero(used_row_mask)
    if len(used_indices) < 2:
        return
    first_index = int(used_indices[0])
    for i in [first_index, *used_indices[1:][-TRAILING_ROW_COUNT:].tolist()]:
        other_rows = slice(i + 1, None) if i == first_index else slice(i)
        observed = {
            j: column
            for j, column in values.items()
            if not np.isnan(column[i]) and not np.isnan(column[other_rows]).all()
        }
        # Without a label, a few values could equal their columns' sums by chance.
        is_sum = 2 * len(observed) > len(values) and _is_sum(observed, i, other_rows)
        if is_sum or _is_labelled_summary(raw, observed, i, other_rows):
            raise ValueError(
                f"{raw.format_location(i)} looks like a total or an average of the other rows; "
                "delete it, or move it to the middle of the file if it is an observation"
            )


def _find_statistic(label: str) -> Callable[[Array], float] | None:
    for pattern, statistic in STATISTICS_BY_LABEL_PATTERN.items():
        if re.fullmatch(f"({pattern}):?", label, re.IGNORECASE):
            return statistic
    return None


def _is_labelled_summary(
    raw: RawTable, values: dict[int, Array], row_index: int, other_rows: slice
) -> bool:
    """Return whether the row has a unique label that names a statistic, and values to match.

    The label alone is not enough, since "average" may be a grade.
    """
    for fields in raw.columns:
        label = fields[row_index].as_py()
        statistic = _find_statistic(label)
        if statistic is None or pc.sum(pc.equal(fields, label)).as_py() > 1:
            continue
        if not values and statistic is np.sum:  # The totals are in columns that are left out.
            return True
        match_count = 0
        is_similar = np.ones(len(fields), dtype=bool)
        for j, column in values.items():
            value = column[row_index]
            terms = column[other_rows][~np.isnan(column[other_rows])]
            exponent = Decimal(raw.columns[j][row_index].as_py()).as_tuple().exponent
            resolution = 10.0 ** int(exponent)
            tolerance = max(resolution, SUMMARY_TOLERANCE * terms.std())
            is_large_total = statistic is np.sum and abs(value) > 2 * np.abs(terms).max()
            if is_large_total or abs(statistic(terms) - value) < tolerance:
                match_count += 1
                is_similar &= np.abs(column - value) < tolerance
        # In a categorical column, the label may be a category if another row matches as closely.
        labels = fields.filter(pc.not_equal(fields, ""))
        is_categorical = pc.count_distinct(labels).as_py() < len(labels)
        if 2 * match_count > len(values) and not (is_categorical and is_similar[other_rows].any()):
            return True
    return False


def _is_sum(values: dict[int, Array], row_index: int, other_rows: slice) -> bool:
    """Return whether the row equals the sum of `other_rows` in every column."""
    pairs = [(column[row_index], column[other_rows]) for column in values.values()]
    return (
        all(len(terms) >= MIN_SUMMED_ROWS for _, terms in pairs)
        and all(np.isclose(value, np.nansum(terms), rtol=1e-3, atol=0) for value, terms in pairs)
        # A sum no larger than its terms can match by chance, as it often does with small counts.
        and any(abs(value) > np.nanmax(np.abs(terms)) for value, terms in pairs)
    )
