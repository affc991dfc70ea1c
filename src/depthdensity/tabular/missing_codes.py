"""Detect numeric codes for a missing value, such as -9.99."""

import re

import numpy as np

from depthdensity.core.validation import Array

# A value in fewer rows is an ordinary outlier. In a short file, a tenth of the rows suffices.
MIN_CODE_COUNT = 5
MAX_CODES_PER_TAIL = 3  # As in a survey's 97, 98 and 99.
# A customary code, such as -1, 99, -999 or -9.99, is suspect in as few as two rows.
CUSTOMARY_CODE_PATTERN = r"-[19]|-?9[9.]*[789]|-?(77+|88+)|-10+"
# With fewer other values, their spacing says little, so only a customary code is suspect.
MIN_DISTINCT_VALUES = 10
RATING_CODE = 9  # It is customary only beside one-digit ratings.


def detect_missing_codes(column: Array) -> dict[float, int]:
    """Find the extreme values that occur in many rows and are far from the other values.

    Parameters
    ----------
    column : ndarray of shape (n_rows,)
        Finite values.

    Returns
    -------
    dict of float to int
        The number of rows with each suspected code.
    """
    if not len(column):
        return {}
    sorted_column = np.sort(column)
    min_count = min(MIN_CODE_COUNT, max(2, len(column) // 10))
    codes: dict[float, int] = {}
    # The upper tail is searched as the lower tail of the negated values.
    for sign, values in ((1, sorted_column), (-1, -sorted_column[::-1])):
        candidates = {}
        start = 0
        for _ in range(MAX_CODES_PER_TAIL):
            candidate = values[start]
            stop = int(np.searchsorted(values, candidate, "right"))
            remaining = values[stop:]
            if not len(remaining) or remaining[0] == remaining[-1]:
                break
            spacings = np.diff(remaining)
            is_customary = re.fullmatch(CUSTOMARY_CODE_PATTERN, f"{sign * candidate:.15g}")
            if stop - start < (2 if is_customary else min_count):
                break
            has_few_values = np.count_nonzero(spacings) + 1 < MIN_DISTINCT_VALUES
            if has_few_values and not (is_customary or sign * candidate == RATING_CODE):
                break
            candidates[float(sign * candidate)] = stop - start
            min_distance = 2 * np.median(spacings[spacings > 0])
            is_last_negative = sign == 1 and candidate < 0 <= remaining[0]
            if not is_last_negative:
                iqr = remaining[3 * len(remaining) // 4] - remaining[len(remaining) // 4]
                min_distance = max(iqr, min_distance)
            if remaining[0] - candidate > min_distance:
                codes |= candidates
            start = stop
    return codes
