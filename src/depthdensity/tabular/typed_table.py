"""Give each column of a file a role in `depthdensity fit`: number, category, groups or weights."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.tabular.column_parser import (
    MAX_SUGGESTED_MARKERS,
    ColumnParser,
    format_missing_options,
)
from depthdensity.tabular.fields import NUMBER_PATTERN, Column, match_pattern
from depthdensity.tabular.formatted_numbers import (
    choose_below_limit_value,
    match_formatted_number,
    parse_formatted_numbers,
)
from depthdensity.tabular.identifiers import (
    MIN_GROUP_COUNT,
    SUBJECT_NAME_PATTERN,
    LabelKind,
    find_label_kind,
)
from depthdensity.tabular.index_columns import normalize_name
from depthdensity.tabular.numeric_table import (
    NumericTable,
    build_numeric_table,
    remove_constant_columns,
)
from depthdensity.tabular.summary_rows import reject_summary_rows

NO_GROUPS = "none"
MAX_CATEGORIES = 60  # It admits the states of the US, and the weeks of a year.
# A column that is mostly missing is fitted only if it has this many values.
MIN_SPARSE_VALUE_COUNT = 10
# Numbers with more text than this, such as "0", "1" and "2+", are labels and not typing errors.
MAX_ERROR_FRACTION = 0.1
MAX_NUMERIC_LEVELS = 20
GENOTYPE_PATTERN = r"(?i)(([a-z])\2)+"  # Such as Aa or AaBb, in which the case matters.


def read_training_table(
    parser: ColumnParser,
    *,
    is_numeric_only: bool = False,
    columns: Sequence[str] = (),
    exclude: Sequence[str] = (),
    given: Sequence[str] = (),
    groups: str | None = None,
    weights: str | None = None,
) -> NumericTable:
    """Select and convert the columns to fit.

    Parameters
    ----------
    parser : ColumnParser
        The fields of the file.
    is_numeric_only : bool
        Whether to omit categories and incomplete rows, which the estimator does not accept.
    columns : sequence of str
        The columns to use. By default, all but labels, and constant or nearly empty columns.
    exclude : sequence of str
        The columns to omit. They do not become the groups either.
    given : sequence of str
        Further columns that must be used.
    groups : str, optional
        The column of group labels, or "none". By default, an identifier that repeats.
    weights : str, optional
        The column of weights.

    Returns
    -------
    NumericTable
        It has at least two rows, and no constant column.
    """
    candidates, reasons = parser.select_columns(columns, exclude)
    given_indices = [parser.find_column(name) for name in given]
    required = {*(candidates if columns else ()), *given_indices}
    has_no_groups = groups == NO_GROUPS and NO_GROUPS not in parser.labels
    group_index = None if groups is None or has_no_groups else parser.find_column(groups)
    weight_index = None if weights is None else parser.find_column(weights)
    for j in given_indices:
        if reasons[j] == "excluded" or j in (group_index, weight_index):
            raise ValueError(
                f"--given needs the column {parser.labels[j]!r} to be fitted, but --exclude, "
                "--groups or --weights names it too"
            )

    reader = _ColumnReader(parser)
    if groups is None:
        group_index = reader.find_group_column(
            [j for j in reasons if reasons[j] != "excluded" and j not in {*required, weight_index}]
        )
    roles = {group_index: "the groups", weight_index: "the weights"}
    reasons |= {j: role for j, role in roles.items() if j is not None}
    selected = [j for j in dict.fromkeys([*candidates, *given_indices]) if j not in roles]
    for j in selected:
        if reason := reader.add_column(j, j in required, is_numeric_only):
            reasons[j] = reason
    parser.reject_invalid_fields(reader.invalid_indices, needed=given_indices)
    if is_numeric_only:
        reasons |= remove_constant_columns(reader.values, parser.labels, required)
    table = reader.build_table(reasons, is_numeric_only)

    if weight_index is not None:
        table.weights = reader.read_weights(weight_index, table)
    if group_index is not None:
        table.groups = _encode_groups(parser.get_labels(group_index))[table.used_row_mask]
        table.notes.append(_describe_groups(parser.labels[group_index], table.groups, not groups))
    elif has_no_groups and not is_numeric_only:  # This disables the test of the row order.
        table.groups = np.arange(len(table.rows))
    return table


def read_new_rows(
    parser: ColumnParser, training: NumericTable, is_numeric_only: bool = False
) -> NumericTable:
    """Convert rows to score as the columns of `training` were converted.

    Parameters
    ----------
    parser, is_numeric_only
        As in `read_training_table`.
    training : NumericTable
        The table that the model is fitted to.

    Returns
    -------
    NumericTable
        It has at least one row. Its columns may be constant, empty or have new categories.
    """
    reader = _ColumnReader(parser)
    indices, _ = parser.select_columns(training.names, exclude=())
    for j, name, column in zip(indices, training.names, training.rows.T, strict=True):
        parser.labels[j] = name  # The file's name may differ in case.
        if name in training.levels:
            reader.add_categories(j, training.levels[name])
            continue
        below_limit_value = training.below_limit_values.get(name)
        if j not in reader.numbers and below_limit_value is None:
            below_limit_value = choose_below_limit_value(column)
        if not reader.add_numbers(j, below_limit_value):
            reader.invalid_indices.append(j)
    parser.reject_invalid_fields(reader.invalid_indices)
    return reader.build_table({}, is_numeric_only)


class _ColumnReader:
    """Converts columns one at a time, and collects their values and notes."""

    def __init__(self, parser: ColumnParser) -> None:
        self.parser = parser
        self.numbers = parser.parse_columns()
        self.values: dict[int, Array] = {}
        self.invalid_indices: list[int] = []
        self._levels: dict[int, list[str]] = {}
        self._below_limit_values: dict[str, float] = {}
        self._notes: dict[int, list[str]] = {}
        self._label_kinds: dict[int, LabelKind | None] = {}

    def find_group_column(self, indices: Sequence[int]) -> int | None:
        """Return an identifier that repeats: the first that names a subject, or else the first."""
        repeating = []
        for j in indices:
            if self._get_label_kind(j) == LabelKind.IDENTIFIER:
                fields = self.parser.get_fields(j)
                if MIN_GROUP_COUNT <= pc.count_distinct(fields).as_py() < pc.count(fields).as_py():
                    repeating.append(j)
        names = {j: normalize_name(self.parser.labels[j]) for j in repeating}
        subjects = [j for j in repeating if re.search(SUBJECT_NAME_PATTERN, names[j])]
        return next(iter(subjects + repeating), None)

    def add_column(self, index: int, is_required: bool, is_numeric_only: bool) -> str | None:
        """Convert a column to fit, or return the reason to omit it."""
        if not is_required and (kind := self._get_label_kind(index)):
            return kind.value
        if not self.add_numbers(index):
            labels = self.parser.get_labels(index).drop_null()
            has_errors = self.parser.is_mostly_numeric(index) and not _has_numeric_labels(labels)
            if has_errors:
                self.invalid_indices.append(index)
                return None
            reason = _find_text_omission_reason(labels)
            if is_required and pc.count_distinct(labels).as_py() <= MAX_CATEGORIES:
                reason = None
            if is_numeric_only and not reason:
                reason = "categories, which only depth_ensemble fits"
            if reason and is_required:
                raise ValueError(
                    f"the column {self.parser.labels[index]!r} holds {reason}; remove it from "
                    "--columns and --given"
                )
            if reason:
                return reason
            self.add_categories(index)
        column = self.values[index]
        value_count = np.count_nonzero(~np.isnan(column))
        is_sparse = 2 * value_count < len(column) and not is_required
        reason = None
        if not value_count:
            reason = "empty"
        elif is_sparse and (is_numeric_only or value_count < MIN_SPARSE_VALUE_COUNT):
            reason = "mostly missing"
        elif len(column) == 1:
            raise ValueError("the table has 1 row, but a fit needs at least 2")
        elif np.nanmin(column) == np.nanmax(column):
            reason = "constant"
        if reason:
            if is_required:
                raise ValueError(f"the column {self.parser.labels[index]!r} is {reason}")
            del self.values[index]
        return reason

    def add_numbers(self, index: int, below_limit_value: float | None = None) -> bool:
        """Convert a column of plain or formatted numbers, and return whether it is one."""
        if index in self.numbers:
            self.values[index] = self.numbers[index]
            return True
        parsed = parse_formatted_numbers(self.parser.get_fields(index), below_limit_value)
        if parsed is None:
            return False
        self.values[index] = self.parser.mask_codes(index, parsed.values)
        self._notes[index] = parsed.notes
        if parsed.below_limit_value is not None:
            self._below_limit_values[self.parser.labels[index]] = parsed.below_limit_value
        return True

    def add_categories(self, index: int, known_levels: Sequence[str] = ()) -> None:
        """Encode a column of text. A label is spelled as in `known_levels`, or as most often."""
        labels = self.parser.get_labels(index)
        counts = pa.RecordBatch.from_struct_array(pc.value_counts(labels.drop_null()))
        distinct_labels = counts.sort_by([("counts", "descending"), ("values", "ascending")])[
            "values"
        ]
        spellings: dict[str, str] = {}
        for label in [*known_levels, *distinct_labels.to_pylist()]:
            spellings.setdefault(_normalize_label(label), label)
        replacements = {
            label: spellings[_normalize_label(label)] for label in distinct_labels.to_pylist()
        }
        self._notes[index] = [
            f"{label!r} is read as {level!r}"
            for label, level in replacements.items()
            if label != level
        ]
        levels = list(replacements.values())
        new_levels = sorted(set(levels) - set(known_levels))
        self._levels[index] = [*known_levels, *new_levels]
        codes = pc.index_in(pa.array(levels, pa.string()), pa.array(self._levels[index]))
        self.values[index] = np.array(codes.take(pc.index_in(labels, distinct_labels)), float)
        if known_levels and new_levels:
            count = (self.values[index] >= len(known_levels)).sum()
            self._notes[index] += [
                f"{count} values, such as {new_levels[0]!r}, are not among the fitted categories"
            ]

    def read_weights(self, index: int, table: NumericTable) -> Array:
        """Return the weight of each row of `table`, or raise ValueError at an invalid one."""
        if not self.add_numbers(index):
            self.parser.reject_invalid_fields([index], needed=[index])
        self.parser.check_decimal_marks({index} & self.numbers.keys())
        weights = self.values[index][table.used_row_mask]
        if not (is_valid := weights >= 0).all():
            raise ValueError(
                f"{table.format_location(int(is_valid.argmin()))}: the weight in the column "
                f"{self.parser.labels[index]!r} is missing or negative; write 0 to give a row no "
                "weight"
            )
        return weights

    def build_table(self, reasons: dict[int, str], is_numeric_only: bool) -> NumericTable:
        """Check the converted columns together, and stack them."""
        parser = self.parser
        numeric_indices = self.values.keys() - self._levels.keys()
        parser.check_decimal_marks(numeric_indices & self.numbers.keys())
        table = build_numeric_table(parser, self.values, reasons, not is_numeric_only)
        self._reject_summary_rows(numeric_indices, table.used_row_mask)
        for j in self.values:
            name = parser.labels[j]
            table.notes += [f"Column {name}: {note}" for note in self._notes.get(j, [])]
            if j in self._levels:
                table.levels[name] = self._levels[j]
        table.below_limit_values = self._below_limit_values
        return table

    def _reject_summary_rows(self, indices: Collection[int], used_row_mask: Mask) -> None:
        """Search the mostly observed columns of `indices`, with formatted numbers as plain text."""
        values = {j: self.values[j] for j in indices if np.isnan(self.values[j]).mean() <= 0.5}
        if values:
            columns = list(self.parser.raw.columns)
            for j in values.keys() - self.numbers.keys():
                columns[j] = pa.array(values[j]).cast(pa.string())
            reject_summary_rows(replace(self.parser.raw, columns=columns), values, used_row_mask)

    def _get_label_kind(self, index: int) -> LabelKind | None:
        if index in self.parser.raw.index_columns:
            self._label_kinds[index] = LabelKind.ROW_INDEX
        if index not in self._label_kinds:
            numbers = self.numbers.get(index)
            if numbers is None:
                fields = self.parser.get_fields(index).drop_null()
            else:
                fields = self.parser.raw.columns[index]
                if not (is_observed := ~np.isnan(numbers)).all():
                    fields = fields.filter(is_observed)
                    numbers = numbers[is_observed]
            name = self.parser.raw.names[index]
            kind = find_label_kind(name, fields, numbers) if len(fields) else None
            self._label_kinds[index] = kind
        return self._label_kinds[index]


def _normalize_label(label: str) -> str:
    """Return `label` without the differences that typing makes: case, spaces and a final period."""
    label = " ".join(unicodedata.normalize("NFKC", label).split()).removesuffix(".")
    return label if re.fullmatch(GENOTYPE_PATTERN, label) else label.casefold()


def _has_numeric_labels(labels: Column) -> bool:
    """Return whether a mostly numeric column holds labels, such as "2+" or "A/5 21171"."""
    distinct_count = pc.count_distinct(labels).as_py()
    if distinct_count <= min(MAX_NUMERIC_LEVELS, len(labels) / 4):
        return bool(pc.mean(match_pattern(labels, NUMBER_PATTERN)).as_py() < 1 - MAX_ERROR_FRACTION)
    words = labels.filter(pc.invert(match_formatted_number(labels)))
    word_count = pc.count_distinct(words).as_py()
    return bool(word_count > max(MAX_SUGGESTED_MARKERS, MAX_ERROR_FRACTION * distinct_count))


def _find_text_omission_reason(labels: Column) -> str | None:
    """Return why a column of text, without its missing values, does not hold categories."""
    distinct_labels = pc.unique(labels)
    words = distinct_labels.filter(pc.invert(match_formatted_number(distinct_labels)))
    if len(words) <= MAX_SUGGESTED_MARKERS and len(distinct_labels) > MAX_NUMERIC_LEVELS:
        if options := format_missing_options(words.to_pylist()):
            return f"numbers among text, which {options} would make missing"
        return "text"
    if len(distinct_labels) > max(1, len(labels) / 2):
        return "text"
    if len(distinct_labels) > MAX_CATEGORIES:
        return f"text with more than {MAX_CATEGORIES} values"
    return None


def _encode_groups(labels: Column) -> Indices:
    """Return the rank of each label. A row without a label forms a group of its own."""
    groups = np.array(pc.rank(labels, tiebreaker="dense"), np.intp)
    is_missing = np.array(labels.is_null())
    groups[is_missing] += np.arange(is_missing.sum())
    return groups


def _describe_groups(name: str, groups: Indices, is_inferred: bool) -> str:
    """Return the line that reports the groups, or raise ValueError if there is only one."""
    group_count = len(np.unique(groups))
    if group_count < 2:
        raise ValueError(f"the column {name!r} has only one group; use --groups {NO_GROUPS}")
    line = f"Groups: {name}, with {group_count} groups, each held out whole"
    if is_inferred:
        line += f" (it is an identifier that repeats; --groups {NO_GROUPS} turns this off)"
    return line
