"""Choose the separator of a text file."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, NamedTuple

from depthdensity.tabular.fields import is_number, is_number_like

# In order of precedence. A comma can also be a decimal mark, and a space can be part of any text.
SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
# The number of rows from which the separator, the column count and the header are inferred.
INSPECTED_ROW_COUNT = 200
COMMENT_PREFIX = "#"
# A line drawn across a table, such as "-----", "=== ===" or "|---|--:|". It has a run of two
# strokes or five asterisks, because "-" and "***" mark missing values.
_STROKES = "-=_~\N{EN DASH}\N{EM DASH}\N{BOX DRAWINGS LIGHT HORIZONTAL}"
_RULE_CHARACTERS = rf"[{_STROKES}*+|:;,\s]*"
RULE_PATTERN = rf"{_RULE_CHARACTERS}([{_STROKES}]{{2}}|\*{{5}}){_RULE_CHARACTERS}"


class _SplitQuality(NamedTuple):
    """How well a separator splits a file, most important first. A flag describes most rows."""

    consistent_row_count: int
    has_no_stray_quotes: bool
    has_numbers: bool
    isolates_numbers: bool


def resolve_separator(name: str) -> str:
    r"""Return the character for a key or value of `SEPARATORS` or "\t", or raise ValueError."""
    separator = SEPARATORS.get(name.lower(), name.replace(r"\t", "\t"))
    if separator not in SEPARATORS.values():
        raise ValueError(f"the separator must be one of {', '.join(SEPARATORS)}, not {name!r}")
    return separator


def make_csv_reader(lines: Iterable[str], separator: str) -> Any:
    """Return a `csv.reader`. A space as `separator` stands for any run of spaces and tabs."""
    if separator == " ":
        lines = (re.sub(r"^ +|(?<! ) +(?=[\r\n]*$)", "", line.replace("\t", " ")) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def infer_separator(text: str) -> str:
    """Return the separator that splits the most rows into equally many fields.

    Parameters
    ----------
    text : str
        The first lines of the file.

    Returns
    -------
    str
        One of the values of `SEPARATORS`; a comma if none splits most rows. If two split the rows
        equally well, and each leaves numbers inside other fields, ValueError is raised.
    """
    lines = io.StringIO(text, newline="").readlines()
    table_lines = [
        line
        for line in lines
        if line.strip()
        and not line.lstrip().startswith(COMMENT_PREFIX)
        and not re.fullmatch(RULE_PATTERN, line)
    ]
    if len(table_lines) < 2:  # The rows start with labels such as "#12".
        table_lines = lines
    rows = {name: _split_sample(table_lines, separator) for name, separator in SEPARATORS.items()}
    qualities = {name: quality for name in rows if (quality := _rate_split(rows[name]))}
    # Spaces occur in titles and in text, so they separate only what nothing else does.
    if space := qualities.pop("space", None):
        is_split = any(other.has_numbers and other.isolates_numbers for other in qualities.values())
        is_only_split = not qualities and space.consistent_row_count == len(rows["space"])
        if is_only_split or (space.has_numbers and not is_split):
            qualities["space"] = space
    best = max(qualities, key=qualities.__getitem__, default="comma")
    for name, quality in qualities.items():
        if quality == qualities[best] and not quality.isolates_numbers and rows[name] != rows[best]:
            raise ValueError(
                f"cannot tell whether a {best} or a {name} separates the fields; add "
                f"--separator {best} or --separator {name} (separator: in a config)"
            )
    return SEPARATORS[best]


def _split_sample(lines: list[str], separator: str) -> list[list[str]]:
    rows = ([field.strip() for field in row] for row in make_csv_reader(lines, separator))
    return list(islice(filter(any, rows), INSPECTED_ROW_COUNT))


def _rate_split(rows: list[list[str]]) -> _SplitQuality | None:
    """Return the quality of the split, or None if the last rows are mostly not split."""
    last_rows = rows[len(rows) // 2 :]  # The others may be titles.
    field_counts = Counter(len(row) for row in last_rows if len(row) > 1)
    if not field_counts or 2 * field_counts.total() < len(last_rows):
        return None
    [(column_count, _)] = field_counts.most_common(1)

    def is_in_most_rows(predicate: Callable[[str], bool]) -> bool:
        return 2 * sum(any(map(predicate, row)) for row in last_rows) >= len(last_rows)

    return _SplitQuality(
        consistent_row_count=sum(len(row) == column_count for row in rows),
        has_no_stray_quotes=not is_in_most_rows(lambda field: '"' in field),
        has_numbers=is_in_most_rows(_is_quantity),
        isolates_numbers=not is_in_most_rows(_has_unsplit_number),
    )


def _is_quantity(field: str) -> bool:
    """Return whether `field` is a plain or formatted number, and not a word such as "1st"."""
    return is_number_like(field) and not field[-1].isalpha()


def _has_unsplit_number(field: str) -> bool:
    """Return whether another separator would split a number off `field`, as in "a;1" or "1 2"."""
    if is_number(field):
        return False
    words = field.split()
    if len(words) > 1 and all(map(is_number, words)):
        return True
    # A comma that is followed by exactly three digits may separate thousands.
    parts = re.split(r"[\t;|]|,(?![0-9]{3}(?![0-9]))", field)
    return len(parts) > 1 and any(is_number(part.strip()) for part in parts)
