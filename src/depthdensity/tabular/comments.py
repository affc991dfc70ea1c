"""Remove the comment lines and the rules from a table's rows."""

import numpy as np
import pyarrow.compute as pc

from depthdensity.core.validation import Mask
from depthdensity.tabular.delimited import RowBlock
from depthdensity.tabular.fields import Column, match_pattern
from depthdensity.tabular.separators import COMMENT_PREFIX, RULE_PATTERN

# A first field that starts like a comment but can be a value: "#", "#12", "#N/A" or "#ff0000".
VALUE_PATTERN = r"#+|# [0-9]+|#[\pL\pN][^.]*"
MAX_LISTED_RANGES = 5


def match_comment_prefix(block: RowBlock) -> Mask:
    """Return the mask of the rows whose first field starts with `COMMENT_PREFIX`."""
    return np.asarray(pc.starts_with(pc.list_element(block.rows, 0), COMMENT_PREFIX))


def match_rules(block: RowBlock) -> Mask:
    """Return the mask of the rows that match `RULE_PATTERN`."""
    is_rule = _match(pc.list_element(block.rows, 0), rf"{RULE_PATTERN}|\W?")
    is_rule[is_rule] = _match(pc.binary_join(block.filter(is_rule).rows, " "), RULE_PATTERN)
    return is_rule


def filter_blocks(
    blocks: list[RowBlock], column_count: int, separator: str
) -> tuple[list[RowBlock], list[RowBlock], list[RowBlock]]:
    """Separate the comments and the rules from the other rows.

    Parameters
    ----------
    blocks : list of RowBlock
        The rows of a file that are not blank.
    column_count : int
        The number of columns in the table. A row that fills them may start with "#".
    separator : str
        The field separator, or "" for a workbook.

    Returns
    -------
    table, comments, rules : list of RowBlock
        The rows of each kind.
    """
    table = []
    comments = []
    rules = []
    for i, block in enumerate(blocks):
        is_comment, is_rule = _classify_rows(block, column_count, separator, is_first_block=i == 0)
        table.append(block.filter(~(is_comment | is_rule)))
        comments.append(block.filter(is_comment))
        rules.append(block.filter(is_rule))
    return table, comments, rules


def _classify_rows(
    block: RowBlock, column_count: int, separator: str, is_first_block: bool
) -> tuple[Mask, Mask]:
    """Return the masks of the comments and of the rules."""
    is_rule = match_rules(block)
    is_comment = match_comment_prefix(block)
    if is_comment.any():
        first_fields = pc.list_element(block.rows, 0)
        other_text = pc.binary_join(pc.list_slice(block.rows, 1), "")
        is_value = _match(first_fields, VALUE_PATTERN)
        is_value &= np.asarray(pc.list_value_length(block.rows)) >= column_count
        is_value &= _match(pc.binary_join(pc.list_slice(block.rows, column_count), ""), "")
        is_value &= _match(other_text, ".+") | (column_count == 1)
        is_bare_prefix = _match(first_fields, "#+")
        if separator == " ":
            is_value &= ~is_bare_prefix
        if is_first_block:  # Words above the table are a comment, or the header behind a prefix.
            is_leading = np.logical_and.accumulate(is_comment | is_rule)
            is_value &= ~is_leading | is_bare_prefix | _match(other_text, "[^a-zA-Z]*[0-9].*")
        is_comment = is_comment & ~is_value
    return is_comment, is_rule


def _match(fields: Column, pattern: str) -> Mask:
    return np.array(match_pattern(fields, f"(?s){pattern}"))


def describe_skipped_lines(line_numbers: list[int], reason: str) -> list[str]:
    """Return a note such as "Skipped line 7, a rule.", or none if `line_numbers` is empty."""
    if not line_numbers:
        return []
    runs = np.split(line_numbers, np.flatnonzero(np.diff(line_numbers) > 1)[:MAX_LISTED_RANGES] + 1)
    ranges = [f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs]
    listed = ", ".join(ranges[:MAX_LISTED_RANGES])
    if len(runs) > MAX_LISTED_RANGES:
        listed += f" and {len(runs[-1])} more"
    if len(line_numbers) == 1:
        return [f"Skipped line {listed}, a {reason}."]
    return [f"Skipped lines {listed}, each a {reason}."]
