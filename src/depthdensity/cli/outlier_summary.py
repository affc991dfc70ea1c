"""List the rows with the highest outlier scores, and their reasons."""

from typing import Any

import numpy as np

from depthdensity.cli.formatting import format_table
from depthdensity.core.validation import Array
from depthdensity.tabular import NumericTable

# The list has every row above the threshold, within these limits on its length.
SCORE_THRESHOLD = 5.0
ROW_COUNT_LIMITS = (5, 10)


def summarize_outliers(
    model: Any, query: NumericTable, scores: dict[str, Array], given: list[str] | None
) -> list[str]:
    """Tabulate the most outlying rows, in decreasing order of `outlier_score`.

    Parameters
    ----------
    model : DensityEstimator
        The fit, which explains only the listed rows.
    query : NumericTable
        The table that was scored.
    scores : dict of str to ndarray of shape (n_query_rows,)
        The "outlier_score" and "hdr_probability".
    given : list of str or None
        The columns to condition on.

    Returns
    -------
    list of str
        The lines to print.
    """
    outlier_count = np.count_nonzero(scores["outlier_score"] > SCORE_THRESHOLD)
    row_count = np.clip(outlier_count, *ROW_COUNT_LIMITS)
    indices = np.argsort(-scores["outlier_score"], kind="stable")[:row_count]
    reasons = model.outlier_report(query.to_frame().iloc[indices], given)["outlier_reason"]
    table = [(query.raw.location_label, "outlier_score", "hdr_probability", "mainly because")]
    table += [
        (
            str(query.get_line_number(i)),
            f"{round(scores['outlier_score'][i], 1):g}",
            f"{scores['hdr_probability'][i]:.4f}",
            reason,
        )
        for i, reason in zip(indices, reasons, strict=True)
    ]
    title = "Most outlying rows"
    if outlier_count > row_count:
        title += f" ({outlier_count} have an outlier_score above {SCORE_THRESHOLD:g})"
    return [f"{title}:", *format_table(table, ">>><")]
