"""Detect numeric columns that identify rows and are not measurements."""

import re

import numpy as np

from depthdensity.core.validation import Array

INDEX_NAME_PATTERN = r"|index( level)?|row|rowid|row ?names|unnamed"
# A counter with such a name is an index, whatever its first value.
COUNTER_NAME_PATTERN = (
    r"\b(id|idx|index|n|no|nr|num|number|row|obs|case|record|sample|subject|patient)\b"
)
# A counter with such a name is a measurement.
MEASUREMENT_NAME_PATTERN = (
    r"\b(year|yr|quarter|month|week|day|hour|minute|second|time|age|dose)s?\b"
)
MIN_COUNTER_ROWS = 5
# The fraction of successive differences that must equal 1. A counter may skip values or restart.
MIN_UNIT_INCREMENT_FRACTION = 0.9


def is_index_column(name: str, column: Array) -> bool:
    """Decide whether a column holds integer identifiers or a row counter.

    Parameters
    ----------
    name : str
        The column's name in the file, which may be empty.
    column : ndarray of shape (n_rows,)
        Its values, with NaN where missing.

    Returns
    -------
    bool
        True for integers with a name such as "id", and for a counter that starts at 0 or 1 or
        has a name such as "case".
    """
    values = column[~np.isnan(column)]
    if not (values == values.round()).all():
        return False
    words = normalize_name(name)
    if re.fullmatch(INDEX_NAME_PATTERN, words or name) and len(np.unique(values)) == len(values):
        return True
    if re.search(r"\bid$", words):  # It need not be unique: repeated measurements share an ID.
        return True
    if len(values) < MIN_COUNTER_ROWS:
        return False
    if (np.diff(values) == 1).mean() < MIN_UNIT_INCREMENT_FRACTION:
        return False
    if re.search(MEASUREMENT_NAME_PATTERN, words):
        return False
    return values.min() in (0, 1) or re.search(COUNTER_NAME_PATTERN, words) is not None


def normalize_name(name: str) -> str:
    """Return the alphabetic words of `name` in lower case: "patientID_2" gives "patient id"."""
    without_camel_case = re.sub("(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+", without_camel_case)).lower()
