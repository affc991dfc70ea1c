"""Parse numbers that have a currency, a unit, thousands separators or a detection limit."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from depthdensity.core.validation import Array
from depthdensity.tabular.fields import MINUS_SIGN, THOUSANDS_SEPARATORS, Column, match_pattern

CURRENCY_SYMBOLS = "$€£¥₹"
_CURRENCY = f"[{CURRENCY_SYMBOLS}]"
_SPACE = "[ \u00a0\u202f]*"
_SIGN = f"[-+{MINUS_SIGN}]?"
# Such as $1,234.50, -$5, ($5), 26,1 %, 12 kg or <0.5. Parentheses mark a negative amount.
FIELD_PATTERN = (
    rf"^(?P<relation>[<≤>≥]?)=?{_SPACE}(?P<sign>\(?{_SIGN})(?P<prefix>{_CURRENCY}?){_SPACE}"
    rf"(?P<inner_sign>{_SIGN})(?P<digits>[.,]?[0-9](?:[0-9.,{THOUSANDS_SEPARATORS}]*[0-9])?\.?"
    rf"(?:[eE][-+]?[0-9]+)?){_SPACE}(?P<suffix>{_CURRENCY}|%|[a-zA-Z]{{0,3}})\)?$"
)
BELOW_LIMIT_PATTERN = (
    r"(?i:< ?(l?lod|l?loq|[mi]?dl|ld|lq|rl|lor)|b(dl|lq|ld|loq|lod|ql)|n\.?d\.?|not detected"
    r"|below (lod|loq|(the )?detection( limit)?))"
)
# A column is parsed only if this many leading values match, so that text is rejected quickly.
INSPECTED_FIELD_COUNT = 100


class FormattedNumbers(NamedTuple):
    """The values of a column of formatted numbers.

    Attributes
    ----------
    values : ndarray of shape (n_rows,)
        NaN where missing, and `below_limit_value` below a detection limit.
    below_limit_value : float or None
        The value that stands for every field below a limit, if there is such a field.
    notes : list of str
        How the fields were interpreted.
    """

    values: Array
    below_limit_value: float | None
    notes: list[str]


def match_formatted_number(fields: Column) -> Column:
    """Return a boolean column that is true for a number in any format, or below a limit."""
    return match_pattern(fields, f"{FIELD_PATTERN}|{BELOW_LIMIT_PATTERN}")


def parse_formatted_numbers(
    fields: Column, below_limit_value: float | None = None
) -> FormattedNumbers | None:
    """Parse a column whose numbers all have the same format.

    Parameters
    ----------
    fields : Column
        The text, with nulls for missing values.
    below_limit_value : float, optional
        The value of a field such as "<LOD" or "<0.5". By default it is derived from the column.

    Returns
    -------
    FormattedNumbers or None
        None if a field is not a number, if the units differ, or if a comma is ambiguous.
    """
    for inspected in (fields[:INSPECTED_FIELD_COUNT], fields):
        if not pc.all(match_formatted_number(inspected), min_count=0).as_py():
            return None
    parts = pc.extract_regex(fields, FIELD_PATTERN)

    def join_parts(*names: str) -> Column:
        return pc.binary_join_element_wise(*(pc.struct_field(parts, name) for name in names), "")

    def find_matches(column: Column, regex: str) -> Array:
        return np.array(match_pattern(column, regex).fill_null(False))

    units = join_parts("prefix", "suffix")
    unit, *other_units = set(pc.unique(units).to_pylist()) - {"", None} or {""}
    values = None if other_units else _parse_digits(join_parts("digits"), unit)
    if values is None:
        return None
    values = np.where(
        find_matches(join_parts("sign", "inner_sign"), f".*[-({MINUS_SIGN}].*"), -values, values
    )
    is_below = find_matches(fields, f"[<≤].*|{BELOW_LIMIT_PATTERN}")
    is_above = find_matches(fields, "[>≥].*")
    is_measured = ~(np.isnan(values) | is_below | is_above)
    # 5% beside 0.05, or 5 kg beside 5000, may have another scale. So may (5) without a currency.
    is_unitless = find_matches(units, "") & is_measured & (values != 0)
    if unit not in CURRENCY_SYMBOLS and is_unitless.any():
        return None
    if (not unit or unit not in CURRENCY_SYMBOLS) and find_matches(fields, ".*[()].*").any():
        return None
    if np.isinf(values).any() or (below_limit_value is None and not is_measured.any()):
        return None

    notes = [f"read as numbers, without {unit!r}"] if unit else []
    if is_above.any():
        notes.append(f"{is_above.sum()} values above a limit are read as that limit")
    if not is_below.any():
        return FormattedNumbers(values, None, notes)
    if below_limit_value is None:
        below_limit_value = choose_below_limit_value(values)
    values[is_below] = below_limit_value
    example = fields[int(is_below.argmax())].as_py()
    notes.append(
        f"{is_below.sum()} values below a detection limit, such as {example!r}, are all read as "
        f"{below_limit_value:.6g}"
    )
    return FormattedNumbers(values, below_limit_value, notes)


def choose_below_limit_value(values: Array) -> float:
    """Return half of the least value or limit or, unless that is positive, a smaller value."""
    minimum = float(np.nanmin(values))
    if minimum > 0:
        return minimum / 2
    distinct_values = np.unique(values[~np.isnan(values)])
    return minimum - float(np.diff(distinct_values[:2]).sum() or 1)


def _parse_digits(digits: Column, unit: str) -> Array | None:
    """Return the values under the only decimal mark that suits every field, or else None."""
    readings = []
    for decimal_mark, other_mark in (".,", ",."):
        separator = f"[{other_mark}{THOUSANDS_SEPARATORS}]"
        integer_part = f"[0-9]*|[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+"
        pattern = f"({integer_part})([{decimal_mark}][0-9]*)?([eE].*)?"
        if pc.all(match_pattern(digits, pattern), min_count=0).as_py():
            plain = pc.replace_substring_regex(digits, separator, "")
            readings.append(np.array(pc.replace_substring(plain, ",", ".").cast(pa.float64())))
    if len(readings) == 2:  # Every mark precedes three digits, as in 1,234.
        if unit == "€":  # Either mark may separate thousands, and a euro has two decimals.
            return np.fmax(*readings)
        has_comma = pc.any(pc.match_substring(digits, ",")).as_py()
        if has_comma and (not unit or unit not in CURRENCY_SYMBOLS):
            return None
    return readings[0] if readings else None
