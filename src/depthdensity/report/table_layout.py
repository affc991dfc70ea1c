"""Arrange formatted results in a table, with some keys in its rows and others in its columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from depthdensity.report.labels import (
    COLUMN_HEADINGS,
    NAMED_KEYS,
    label_key_values,
    sort_design_columns,
)
from depthdensity.report.tables import MISSING_VALUE, Table
from depthdensity.study.config_schema import Study
from depthdensity.study.labels import Label, join_labels


def arrange_table(
    study: Study,
    data: pd.DataFrame,
    fields: Mapping[str, Sequence[str | None]],
    title: str,
    row_keys: Sequence[str] = (),
    column_keys: Sequence[str] = (),
    bold: Mapping[str, np.ndarray] | None = None,
) -> Table:
    """Pivot formatted results into a table, in the config's order and with its labels.

    Any other key that varies is added to the rows, so that an entry never stands for several
    results. A depth or a varied parameter instead becomes a part of the estimator's label.

    Parameters
    ----------
    study : Study
        The study.
    data : DataFrame of shape (n_results, n_columns)
        One row per result, with its keys. It is the content of the CSV file.
    fields : mapping of str to sequence of shape (n_results,)
        The text of each result under each heading, or None to omit it. A single heading is not
        shown under the heading of a key.
    title : str
        The start of the caption, which ends with the values of the keys that are constant.
    row_keys, column_keys : sequence of str
        The keys of the rows and of the columns, from the outermost.
    bold : mapping of str to ndarray of bool of shape (n_results,), optional
        Which of `fields` are bold.

    Returns
    -------
    Table
        The table, whose note explains a dash if a combination of the keys was not run.
    """
    keys = _TableKeys(study, data, row_keys, column_keys)
    row_indices, row_records = keys.group_results(keys.row_keys)
    column_indices, column_records = keys.group_results(column_keys)
    headings: list[Any] = [keys.get_heading(key) for key in keys.row_keys]
    columns = [[keys.get_label(key, row) for row in row_records] for key in keys.row_keys]
    masks = [np.zeros(len(row_records), bool) for _ in columns]
    field_arrays = {name: np.array(texts, object) for name, texts in fields.items()}
    for column_index, record in enumerate(column_records):
        spanning_headings = keys.list_column_headings(column_keys, record)
        for name, texts in field_arrays.items():
            is_shown = (column_indices == column_index) & pd.notna(texts)
            if not is_shown.any():
                continue
            column = np.full(len(row_records), MISSING_VALUE, object)
            column[row_indices[column_indices == column_index]] = ""
            column[row_indices[is_shown]] = texts[is_shown]
            masks.append(np.zeros(len(row_records), bool))
            if bold and name in bold:
                masks[-1][row_indices[is_shown]] = bold[name][is_shown]
            path = spanning_headings + [name] * (len(fields) > 1 or not spanning_headings)
            headings.append(tuple(path) if len(path) > 1 else path[0])
            columns.append(list(column))
    formatted = pd.DataFrame(np.array(columns, object).T, dtype=object)
    formatted.columns = pd.Index(headings, dtype=object, tupleize_cols=False)
    constant_label = keys.format_constants()
    caption = join_labels(title, ": " if constant_label else "", constant_label, ".")
    is_complete = len(data) == len(row_records) * len(column_records)
    note = "" if is_complete else "A dash: not run."
    return Table(caption, data, formatted, note, np.array(masks).T, key_count=len(keys.row_keys))


def join_sentences(*sentences: str) -> Label:
    """Join the sentences that are not empty with spaces."""
    return join_labels(*[part for text in sentences if text for part in (" ", text)][1:])


class _TableKeys:
    """Where each key of the results goes in a table, and how its values are shown."""

    def __init__(
        self, study: Study, data: pd.DataFrame, row_keys: Sequence[str], column_keys: Sequence[str]
    ) -> None:
        self.study = study
        self.data = data
        self.row_keys = list(row_keys)
        assigned_keys = {*row_keys, *column_keys}
        design_keys = [
            key for key in sort_design_columns(study.design_point_columns) if key in data
        ]
        if study.datasets:  # A data set determines these.
            design_keys = [key for key in design_keys if key not in ("dim", "n")]
        self.label_keys = [key for key in study.variant_columns[1:] if key not in assigned_keys]
        # The estimators without a depth are then listed among the depths of the one that has them.
        self.is_depth_merged = (
            "depth" in assigned_keys
            and "estimator" not in assigned_keys
            and self._count_values(data[data.depth != ""], "estimator") == 1
        )
        has_variants = not self.is_depth_merged and any(
            self._count_values(data, key) > 1 for key in ["estimator", *self.label_keys]
        )
        order = ["metric"] * ("metric" in data) + [*design_keys, *study.variant_columns]
        self.constant_keys = []
        for index, key in enumerate(order):
            if key in assigned_keys or key in study.variant_columns[1:]:
                continue
            if has_variants if key == "estimator" else self._count_values(data, key) > 1:
                positions = [i for i, other in enumerate(self.row_keys) if other in order[index:]]
                self.row_keys.insert(min(positions, default=len(self.row_keys)), key)
            elif key != "metric":
                self.constant_keys.append(key)
        if not self.row_keys and "distribution" in self.constant_keys:
            self.constant_keys.remove("distribution")
            self.row_keys.append("distribution")

    @staticmethod
    def _count_values(data: pd.DataFrame, key: str) -> int:
        return len(set(data[key]) - {""})

    def group_results(self, keys: Sequence[str]) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """Return each result's index among the sorted combinations of `keys`, and one of each."""
        ranks = [np.zeros(len(self.data), int)]
        for key in keys:
            ranks += map(self._rank_values, self._expand_key(key))
        _, first_indices, indices = np.unique(ranks, axis=1, return_index=True, return_inverse=True)
        return indices, self.data.iloc[first_indices].to_dict("records")

    def _expand_key(self, key: str) -> list[str]:
        """Return the keys whose values the label of `key` shows."""
        if key == "estimator":
            return [key, *self.label_keys]
        if key == "depth" and self.is_depth_merged:
            return ["estimator", key, *self.label_keys]
        return [key]

    def _rank_values(self, key: str) -> np.ndarray:
        values = self.data[key]
        if key == "estimator":
            return values.map(list(self.study.estimators).index).to_numpy()
        return pd.factorize(values, sort=key in ("dim", "n"))[0]

    def get_heading(self, key: str) -> str:
        """Return the heading of the column of a row key."""
        if key in ("dim", "n"):
            return Label(COLUMN_HEADINGS[key], f"${COLUMN_HEADINGS[key]}$")
        if key == "distribution" and self.study.datasets:
            return "Data set"
        if key == "depth" and self.is_depth_merged and (self.data.depth == "").any():
            return "Estimator or depth"
        return key.capitalize() if key in NAMED_KEYS else key

    def get_label(self, key: str, record: Mapping[str, Any]) -> str:
        """Return how the value of `key` in a result is shown."""
        if key not in NAMED_KEYS:
            return str(record[key])
        keys = self._expand_key(key)
        if key == "depth" and self.is_depth_merged:
            keys.remove("estimator" if record["depth"] else "depth")
        return label_key_values(self.study, record, keys)

    def _format_setting(self, key: str, record: Mapping[str, Any]) -> str:
        """Return a name, "key = value", or "" if `key` does not apply to the result."""
        label = self.get_label(key, record)
        if key in NAMED_KEYS or not label:
            return label
        if key in ("dim", "n"):
            text = f"{COLUMN_HEADINGS[key]} = {label}"
            return Label(text, f"${text}$")
        return f"{key} = {label}"

    def list_column_headings(self, keys: Sequence[str], record: Mapping[str, Any]) -> list[str]:
        """Return the headings above a result, from the top."""
        headings = [text for key in keys if (text := self._format_setting(key, record))]
        return headings or [f"no {key}" for key in keys[:1]]

    def format_constants(self) -> Label:
        """Return a label such as "normal, d = 2" for the keys that no row or column shows."""
        parts = []
        for key in self.constant_keys:
            if key == "estimator" and self.is_depth_merged:
                name = self.data.estimator[self.data.depth != ""].iloc[0]
                parts += [
                    "; ",
                    "the depths are those of the estimator ",
                    self.study.get_label(key, name),
                ]
                continue
            for record in self.data[self.data[key] != ""].head(1).to_dict("records"):
                parts += [", ", self._format_setting(key, record)]
        return join_labels(*parts[1:])
