"""Failed fits: which to try again, and how to summarize them."""

import errno
from collections.abc import Iterator

lazy import pandas as pd

from depthdensity.study.columns import VARIANT_COLUMNS

RETRY_SUFFIX = " (out of resources; the next run tries again)"
RESOURCE_ERROR_NUMBERS = (errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.EAGAIN)
OUTCOME_COLUMNS = ("metric", "value", "status", "note")


def is_resource_error(error: BaseException | None) -> bool:
    """Return whether `error`, or its cause, depends on the host rather than on the fit."""
    if error is None:
        return False
    return (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno in RESOURCE_ERROR_NUMBERS)
        or is_resource_error(error.__cause__ or error.__context__)
    )


def select_retried_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `replicates.csv` that failed for lack of resources."""
    return rows[rows.note.str.endswith(RETRY_SUFFIX)]


def describe_failures(rows: pd.DataFrame) -> Iterator[str]:
    """Yield a line for each estimator and depth with failed fits, from rows of `replicates.csv`.

    A fit counts as failed if any of its metrics has.
    """
    fit_columns = [column for column in rows if column not in OUTCOME_COLUMNS]
    for names, group in rows.groupby(list(VARIANT_COLUMNS), sort=False):
        reasons = group[group.status == "failed"].drop_duplicates(fit_columns).note
        if reasons.empty:
            continue
        # Reasons that differ only in their numbers are one reason.
        patterns = reasons.str.replace(r"[-+]?\d[\d.e+-]*", "0", regex=True)
        most_common = reasons[patterns == patterns.value_counts().index[0]]
        fit_count = len(group.drop_duplicates(fit_columns))
        yield (
            f"{', '.join(filter(None, names))}: {len(reasons)} of {fit_count} fits failed; "
            f"the most common reason ({len(most_common)}) is {most_common.iloc[0]}"
        )
