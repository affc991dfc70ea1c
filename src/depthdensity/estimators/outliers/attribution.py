"""Attribute each row to the value that is most probably wrong, and phrase the reason."""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm
lazy from pandas import Series
lazy from pandas.api.extensions import take

from depthdensity.core.threads import map_rows
from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.estimators.outliers.reference_table import EXTREME_Z_SCORE, ReferenceTable
from depthdensity.preprocessing.table_schema import UNSEEN_CODE

MAX_NAMED_COLUMNS = 4


class _Findings(NamedTuple):
    """Each row's column index, or -1, and the measures of its values that selected it."""

    indices: Indices
    predictions: Array
    z_scores: Array
    is_extreme: Mask
    is_broken: Mask
    violation_counts: Array
    is_impossible: Mask


class Attribution:
    """Explain rows by comparison with a reference.

    Parameters
    ----------
    reference : ReferenceTable
    """

    def __init__(self, reference: ReferenceTable) -> None:
        self._reference = reference
        self._names = list(reference.estimate.columns or range(reference.estimate.dim))

    def find_columns(self, rows: Array) -> np.ndarray:
        """Return the name or index of each row's column, or NaN if it has no value to score."""
        return self._name_columns(map_rows(lambda block: self._examine_rows(block).indices, rows))

    def explain_rows(self, rows: Array) -> tuple[np.ndarray, list[str]]:
        """Return `find_columns`, and each row's reason."""
        reference = self._reference
        indices, predictions, z_scores, is_extreme, is_broken, violation_counts, is_impossible = (
            self._examine_rows(rows)
        )
        reference_z_scores = reference.standardize(reference.rows)[1]
        likelier_values = np.transpose(
            [
                _find_nearest_values(*arguments)
                for arguments in zip(
                    reference.rows.T, reference_z_scores.T, predictions.T, strict=True
                )
            ]
        )
        reasons = []
        for i, j in enumerate(indices.tolist()):
            row = rows[i]
            reason = self._describe_value(j, row[j]) if j >= 0 else ""
            if j < 0:
                reason = "no value to score"
            elif is_impossible[i, j]:
                reason += "" if j in reference.categories.levels else ", outside its bounds"
            elif violation_counts[i, j]:
                reason = self._describe_relation(row, j, is_broken[i])
            elif is_extreme[i, j]:
                others = np.argsort(-z_scores[i])[: is_extreme[i].sum()]
                reason = self._describe_extreme_values(row, np.append(j, others[others != j]))
            elif likelier_values[i, j] != row[j]:
                reason += f", where {self._format_value(j, likelier_values[i, j])} is likelier"
            reasons.append(reason)
        return self._name_columns(indices), reasons

    def _name_columns(self, indices: Indices) -> np.ndarray:
        return take(Series(self._names).to_numpy(), indices, allow_fill=True)

    def _examine_rows(self, rows: Array) -> _Findings:
        reference = self._reference
        standardized = reference.standardize(rows)
        evidence, predictions = self._compute_evidence(rows, standardized)
        z_scores = reference.compute_column_z_scores(standardized)
        is_extreme = z_scores > EXTREME_Z_SCORE
        is_extreme &= is_extreme.sum(axis=1, keepdims=True) > 1
        is_broken = reference.find_broken_relations(rows)
        violation_counts = np.zeros(rows.shape)
        for relation, mask in zip(reference.relations, is_broken.T, strict=True):
            violation_counts[np.ix_(mask, relation.columns)] += 1
        is_impossible = reference.find_impossible_values(rows)

        # Each criterion decides only among the columns that tie on the earlier ones.
        is_candidate = reference.is_free & ~np.isnan(rows)
        for criterion in (is_impossible, violation_counts, is_extreme, evidence):
            masked = np.asfortranarray(np.where(is_candidate, criterion, -np.inf))
            is_candidate &= masked == masked.max(axis=1, keepdims=True)
        indices = np.where(is_candidate.any(axis=1), is_candidate.argmax(axis=1), -1)
        return _Findings(
            indices, predictions, z_scores, is_extreme, is_broken, violation_counts, is_impossible
        )

    def _compute_evidence(self, rows: Array, standardized: Array) -> tuple[Array, Array]:
        """Return the log odds that each value is wrong (plus a row constant), and its prediction.

        A wrong value has a flat density in z-scores, so the odds are proportional to the marginal
        density of the other values. The two standardizations are averaged.
        """
        reference = self._reference
        (linear_evidence, _), (tail_evidence, predictions) = (
            model.evaluate_replacements(z_scores)
            for model, z_scores in zip(reference.models, standardized, strict=True)
        )
        evidence = np.nan_to_num((linear_evidence + tail_evidence) / 2)
        for j, frequencies in reference.categories.frequencies.items():
            # A category's probability is the density times the length of its z-score interval,
            # which is short for a rare category between frequent ones.
            lengths = frequencies / norm.pdf(reference.categories.scores[j])
            corrections = np.maximum(-np.log(lengths * len(lengths)), 0)
            evidence[:, j] += corrections[np.nan_to_num(rows[:, j]).astype(int)]
        return evidence, predictions

    def _format_value(self, column: int, value: float) -> str:
        if (levels := self._reference.categories.levels.get(column)) is None or np.isnan(value):
            return f"{value:.7g}"
        return "an unseen category" if value == UNSEEN_CODE else str(levels[int(value)])

    def _format_name(self, column: int) -> str:
        name = self._names[column]
        return name if isinstance(name, str) else f"column {name}"

    def _describe_value(self, column: int, value: float) -> str:
        return f"{self._format_name(column)} is {self._format_value(column, value)}"

    def _describe_extreme_values(self, row: Array, columns: Indices) -> str:
        phrases = [self._describe_value(j, row[j]) for j in columns]
        return f"{_join_phrases(phrases)}, which are extreme together"

    def _describe_relation(self, row: Array, column: int, is_broken: Mask) -> str:
        relation = next(
            relation
            for relation, is_violated in zip(self._reference.relations, is_broken, strict=True)
            if is_violated and column in relation.columns
        )
        is_column = relation.columns == column
        residual = relation.compute_residuals(row[None])[0]
        coefficient = relation.coefficients[is_column][0]
        # Digits below the relation's tolerance are round-off.
        decimals = -int(np.floor(np.log10(relation.tolerance / abs(coefficient))))
        expected = round(row[column] - residual / coefficient, decimals) + 0.0
        others = _join_phrases([self._format_name(j) for j in relation.columns[~is_column]])
        return (
            f"{self._describe_value(column, row[column])}, but {expected:.7g} is derived from "
            f"{others}"
        )


def _join_phrases(phrases: list[str]) -> str:
    """Return "a, b and c", with a count for the phrases beyond `MAX_NAMED_COLUMNS`."""
    if len(phrases) > MAX_NAMED_COLUMNS:
        phrases = [*phrases[:MAX_NAMED_COLUMNS], f"{len(phrases) - MAX_NAMED_COLUMNS} more"]
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def _find_nearest_values(values: Array, z_scores: Array, targets: Array) -> Array:
    """Return, for each of `targets`, the element of `values` with the nearest z-score."""
    distinct, indices = np.unique(z_scores, return_index=True)
    midpoints = (distinct[1:] + distinct[:-1]) / 2  # A last NaN sorts after every target.
    return values[indices[np.searchsorted(midpoints, targets)]]
