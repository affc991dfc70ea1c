"""Detect the columns that label rows and are not variables: identifiers, dates and free text."""

import re
from enum import StrEnum

import numpy as np
import pyarrow.compute as pc

from depthdensity.core.validation import Array
from depthdensity.tabular.fields import DATE_PATTERN, Column, match_pattern
from depthdensity.tabular.index_columns import (
    COUNTER_NAME_PATTERN,
    INDEX_NAME_PATTERN,
    is_index_column,
    normalize_name,
)

# The name patterns are matched against `normalize_name`.
_SUBJECT = "subj|subject|patient|participant|person|respondent|individual|animal"
_ENTITY = (
    f"{_SUBJECT}|student|child|customer|client|user|member|employee|household|family|account"
    "|case|record|sample|order|invoice|serial|ticket|policy|site|school|hh|pt|pat|usubj"
)
SUBJECT_NAME_PATTERN = rf"\b({_SUBJECT}|usubj|mrn|seqn)(id)?\b"
IDENTIFIER_NAME_PATTERN = (
    rf"({_SUBJECT})|(.* )?(id|uuid|guid|uid|pid|mrn|seqn|ssn|isbn|identifier)"
    rf"|id ?({_ENTITY}|no|nr|num|number|code)|(.* )?({_ENTITY}) ?(id|no|nr|num|number|code|key)"
)
CONTACT_NAME_PATTERN = (
    r"(.* )?(zip|zip ?code|post(al)? ?code|plz|fips( code)?|(tele)?phone ?(no|number)?)"
)
FREE_TEXT_NAME_PATTERN = r"(.* )?(comment|note|remark|description)s?"
DATE_NAME_PATTERN = r"\b(date|dob|datetime|timestamp)\b"

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_TIME = "[0-9]{1,2}:[0-9]{2}.*"
TEXT_DATE_PATTERN = (
    rf"({DATE_PATTERN}|[0-9]{{4}}[-/][01][0-9]([-/][0-9]{{1,2}})?|[0-9]{{4}}[-/][0-9][-/][0-9]{{1,2}}"
    rf"|[0-9]{{1,2}}[-/][0-9]{{1,2}}[-/][0-9]{{2,4}}|[0-9]{{1,2}}[-/ ]?{_MONTH}[-/ ,]*[0-9]{{2,4}}"
    rf"|{_MONTH}[-. ]+([0-9]{{1,2}},? )?[0-9]{{2,4}})([T ]{_TIME})?|{_TIME}"
)
# 202401, 20240131, and the latter with a time. pandas appends ".0" if a value is missing.
COMPACT_DATE_PATTERN = (
    r"(19|20)[0-9]{2}(0[1-9]|1[0-2])((0[1-9]|[12][0-9]|3[01])([0-9]{4}|[0-9]{6})?)?(\.0)?"
)
SERIAL_LABEL_PATTERN = r"[a-zA-Z][-_ a-zA-Z]*[0-9]+"  # Such as S017.
# A fraction of the values, which allows for a few errors and missing-value codes.
MIN_MATCH_FRACTION = 0.9
MIN_SERIAL_DATE = 10_000  # 1927, in a spreadsheet's days. Unix times are larger.
# An identifier with fewer values, such as three sites, is a category.
MIN_GROUP_COUNT = 5
# Serial labels with at most this many values, such as Q1 to Q4, are categories.
MAX_SERIAL_LEVELS = 20
# This many leading values are matched against a pattern before the whole column is.
INSPECTED_FIELD_COUNT = 1000


class LabelKind(StrEnum):
    """Why a column is not a variable. Only an `IDENTIFIER` can become the groups."""

    ROW_INDEX = "a row index"
    IDENTIFIER = "an identifier"
    CODE = "a code"
    DATE = "a date or time"
    FREE_TEXT = "free text"


def find_label_kind(name: str, fields: Column, numbers: Array | None) -> LabelKind | None:
    """Decide from its name and its values whether a column labels the rows.

    Parameters
    ----------
    name : str
        The column's name in the file, which may be empty.
    fields : Column
        Its text without the missing values. It must not be empty.
    numbers : ndarray of shape (n_values,) or None
        The values of `fields`, if they are all plain numbers.

    Returns
    -------
    LabelKind or None
        None for a measurement or a category.
    """
    words = normalize_name(name)
    if numbers is None and _is_mostly_matched(fields, TEXT_DATE_PATTERN):
        return LabelKind.DATE
    if numbers is not None:
        if re.search(DATE_NAME_PATTERN, words) and np.median(numbers) >= MIN_SERIAL_DATE:
            return LabelKind.DATE
        if not (numbers == numbers.round()).all():
            return None
    distinct_count = pc.count_distinct(fields).as_py()
    is_unique = distinct_count == len(fields)
    if not is_unique and distinct_count < MIN_GROUP_COUNT:
        return LabelKind.DATE if _is_mostly_matched(fields, COMPACT_DATE_PATTERN) else None
    if re.fullmatch(CONTACT_NAME_PATTERN, words):
        return LabelKind.CODE
    is_counter = numbers is not None and is_index_column(name, numbers)
    if re.fullmatch(IDENTIFIER_NAME_PATTERN, words):
        # "Sample number" may restart in each batch, and then it identifies nothing.
        is_restarting = is_counter and not re.search(rf"id$|{SUBJECT_NAME_PATTERN}", words)
        return LabelKind.ROW_INDEX if is_restarting else LabelKind.IDENTIFIER
    if numbers is None:
        if re.fullmatch(FREE_TEXT_NAME_PATTERN, words):
            return LabelKind.FREE_TEXT
        is_serial = _is_mostly_matched(fields, SERIAL_LABEL_PATTERN)
        return LabelKind.IDENTIFIER if is_serial and distinct_count > MAX_SERIAL_LEVELS else None
    if _is_mostly_matched(fields, COMPACT_DATE_PATTERN):
        return LabelKind.DATE
    # A counter that restarts, such as a visit number, is a variable unless its name says otherwise.
    has_index_name = re.fullmatch(INDEX_NAME_PATTERN, words) or re.search(
        COUNTER_NAME_PATTERN, words
    )
    if is_counter and (has_index_name or 2 * distinct_count > len(fields)):
        return LabelKind.ROW_INDEX
    # A month or an hour may be padded to two digits.
    return LabelKind.CODE if pc.any(match_pattern(fields, "0[0-9]{2,}")).as_py() else None


def _is_mostly_matched(fields: Column, pattern: str) -> bool:
    return bool(
        pc.any(match_pattern(fields[:INSPECTED_FIELD_COUNT], pattern)).as_py()
        and pc.mean(match_pattern(fields, pattern)).as_py() >= MIN_MATCH_FRACTION
    )
