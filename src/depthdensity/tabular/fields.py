"""Classify the text of fields. Each pattern works in `re`, and on a whole column in Arrow."""

import re
from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

type Column = Any  # An Arrow array, chunked or not.

MINUS_SIGN = "\N{MINUS SIGN}"
DEFAULT_MISSING_MARKERS = frozenset(
    {"", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", "?", ".", "-"}
)
NUMBER_PATTERN = rf"[-+{MINUS_SIGN}]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?"
INFINITY_PATTERN = r"[-+]?(?i:inf(inity)?)"
THOUSANDS_SEPARATORS = "' \u2019\u00a0\u202f\u2009"  # Apostrophes and Unicode spaces.
# Such as 1,234.5 or 5% or $5 or (5): meant as a number, but its value is ambiguous.
FORMATTED_NUMBER_PATTERN = (
    rf"[-+{MINUS_SIGN}(<>$€£' ]*[0-9][0-9.,{THOUSANDS_SEPARATORS}]*([%$€£)-]|[a-zA-Z]{{1,3}})?"
)
NUMBER_LIKE_PATTERN = f"{NUMBER_PATTERN}|{INFINITY_PATTERN}|{FORMATTED_NUMBER_PATTERN}"
DATE_PATTERN = r"[0-9]{1,4}\.[0-9]{1,2}\.[0-9]{1,4}\.?"
# The comma could be a decimal mark or a thousands separator.
AMBIGUOUS_COMMA_PATTERN = r"[-+]?[1-9][0-9]{0,2},[0-9]{3}"


def is_number(field: str) -> bool:
    """Return whether `field` is a plain number, with a decimal point or a decimal comma."""
    return re.fullmatch(NUMBER_PATTERN, field) is not None


def is_number_like(field: str) -> bool:
    """Return whether `field` is a plain, infinite or formatted number, and not a date."""
    if re.fullmatch(NUMBER_LIKE_PATTERN, field) is None:
        return False
    return re.fullmatch(DATE_PATTERN, field) is None


def match_pattern(fields: Column, pattern: str) -> Column:
    """Return a boolean column that is true where the whole field matches `pattern`."""
    return pc.match_substring_regex(fields, f"^(?:{pattern})$")


def match_number_like(fields: Column) -> Column:
    """Return a boolean column with the result of `is_number_like` for each field."""
    return pc.and_not(
        match_pattern(fields, NUMBER_LIKE_PATTERN), match_pattern(fields, DATE_PATTERN)
    )


def mask_missing(fields: Column, markers: Collection[str] = DEFAULT_MISSING_MARKERS) -> Column:
    """Return `fields` with a null wherever the lower-cased field is one of `markers`."""
    is_missing = pc.is_in(pc.utf8_lower(fields), pa.array(markers, pa.string()))
    return pc.if_else(is_missing, None, fields)


def normalize_numbers(fields: Column) -> Column:
    """Return `fields` with decimal points for commas, and ASCII hyphens for minus signs."""
    return pc.replace_substring(pc.replace_substring(fields, ",", "."), MINUS_SIGN, "-")


def escape_formulas(fields: Column) -> Column:
    """Return `fields` with an apostrophe before any text that a spreadsheet would evaluate."""
    has_formula_prefix = pc.match_substring_regex(fields, r"(?s)^[-=+@].")
    is_amount = match_pattern(fields, f"(-[$€£])?{NUMBER_PATTERN} ?[%$€£]?")
    is_formula = pc.and_not(has_formula_prefix, is_amount)
    return pc.if_else(is_formula, pc.utf8_replace_slice(fields, 0, 0, "'"), fields)
