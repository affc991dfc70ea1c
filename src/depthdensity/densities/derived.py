"""The density of a table in which some columns are linear functions of the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from depthdensity.core.validation import Array, Indices, format_columns
from depthdensity.densities.base import Density
from depthdensity.densities.table import TableDensity
from depthdensity.preprocessing.column_support import ColumnSupport
from depthdensity.preprocessing.derived_columns import LinearRelation, fill_determined_values

PROBABILITY_DRAW_COUNT = 2**18  # gives a standard error of at most 0.001
REFIT_DRAW_COUNT = 2500
MAX_REJECTION_ROUNDS = 100


@dataclass(frozen=True, eq=False, repr=False)
class DerivedDensity(Density):
    """The density of the free columns, with the derived ones restored in draws.

    A row that violates a relation has a much lower density. Marginals and conditionals that involve
    a derived column have no closed form, so they are fitted to draws.

    Attributes
    ----------
    free_density : TableDensity
        The density of the columns that are not derived, in order.
    relations : list of LinearRelation
        One per derived column.
    supports : sequence of ColumnSupport
        The values that each column can take.
    fit_draws : callable
        Takes rows and the supports of their columns, and returns a density for them.
    """

    free_density: TableDensity
    relations: list[LinearRelation]
    supports: Sequence[ColumnSupport]
    fit_draws: Callable[[Array, Sequence[ColumnSupport]], Density]

    @property
    def dim(self) -> int:
        """The number of columns."""
        return len(self.supports)

    def get_support(self, index: int) -> ColumnSupport:
        """Return the values that column `index` can take."""
        return self.supports[index]

    @cached_property
    def _free_indices(self) -> Indices:
        return self._get_free_indices(
            np.array([relation.columns[-1] for relation in self.relations])
        )

    def predict_values(self, rows: Array, column: int, count: int) -> Array:
        """Return what `TableDensity.predict_values` does, with the values that relations give."""
        rows = rows.copy()
        rows[:, column] = np.nan
        rows = fill_determined_values(rows, self.relations)
        values = rows[:, [column]].repeat(count, axis=1)
        unknown = rows[np.isnan(rows[:, column])]
        if len(unknown) and column in self._free_indices:
            index = int(np.searchsorted(self._free_indices, column))
            predicted = self.free_density.predict_values(
                unknown[:, self._free_indices], index, count
            )
            values[np.isnan(rows[:, column])] = predicted
        elif len(unknown):  # Combine the missing terms as if they were independent.
            relation = next(item for item in self.relations if item.columns[-1] == column)
            totals = np.full((len(unknown), count), relation.intercept)
            for parent, coefficient in zip(
                relation.columns[:-1], relation.coefficients, strict=False
            ):
                terms = np.random.default_rng(parent).permutation(
                    self.predict_values(unknown, parent, count), axis=1
                )
                observed = unknown[:, [parent]]
                totals += coefficient * np.where(np.isnan(observed), terms, observed)
            values[np.isnan(rows[:, column])] = totals
        return self.supports[column].round_values(values)

    def _logpdf(self, points: Array) -> Array:
        filled = fill_determined_values(points, self.relations)
        for j in np.flatnonzero((np.isnan(points) != np.isnan(filled)).any(axis=0)).tolist():
            is_missing = np.isnan(points[:, j])
            filled[is_missing, j] = self.supports[j].round_values(filled[is_missing, j])
        log_density = self.free_density._logpdf(filled[:, self._free_indices])
        for relation in self.relations:
            ratios = np.abs(relation.compute_residuals(points)) / relation.tolerance
            log_density -= 2 * np.log(np.fmax(ratios, 1))
        return log_density

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        rows = np.empty((count, self.dim))
        pending = np.arange(count)
        for _ in range(MAX_REJECTION_ROUNDS):
            draws = np.full((len(pending), self.dim), np.nan)
            draws[:, self._free_indices] = self.free_density._sample(len(pending), rng)
            draws = fill_determined_values(draws, self.relations)
            is_impossible = np.zeros(len(pending), bool)
            for relation in self.relations:
                column = relation.columns[-1]
                rounded = self.supports[column].round_values(draws[:, column])
                is_impossible |= np.abs(rounded - draws[:, column]) > relation.tolerance
                draws[:, column] = rounded
            rows[pending] = draws
            pending = pending[is_impossible]
            if not pending.size:
                break
        return rows

    def _marginal(self, kept: Indices) -> Density:
        if np.isin(kept, self._free_indices).all():
            return self.free_density._marginal(np.searchsorted(self._free_indices, kept))
        return self._refit(kept)

    def _conditional(self, given: Indices, values: Array) -> tuple[Density, float]:
        free = self._get_free_indices(given)
        row = np.full((1, self.dim), np.nan)
        row[0, given] = values
        determined = free[~np.isnan(fill_determined_values(row, self.relations)[0, free])]
        if determined.size:
            raise ValueError(
                f"given determines {format_columns(determined, self.columns)}, which therefore has "
                "no density; take the marginal of the other columns first"
            )
        if not np.isin(given, self._free_indices).all():  # Make a free column the derived one.
            return self._refit(np.append(given, free))._conditional(np.arange(len(given)), values)
        indices = np.searchsorted(self._free_indices, given)
        density, log_evidence = self.free_density._conditional(indices, values)
        relations = []
        for relation in self.relations:
            is_free = np.isin(relation.columns, free)
            offset = np.nansum(row[0, relation.columns] * relation.coefficients)
            columns = np.searchsorted(free, relation.columns[is_free])
            coefficients = relation.coefficients[is_free]
            intercept = relation.intercept + offset
            relations.append(LinearRelation(columns, coefficients, intercept, relation.tolerance))
        supports = [self.supports[j] for j in free]
        return DerivedDensity(density, relations, supports, self.fit_draws), log_evidence

    def _probability(self, lower: Array, upper: Array) -> float:
        draws = self._sample(PROBABILITY_DRAW_COUNT, np.random.default_rng(0))
        return float(((lower <= draws) & (draws <= upper)).all(axis=1).mean())

    def _compute_box_probability(self, lower: Array, upper: Array, bounded: Indices) -> float:
        return self._probability(lower, upper)

    def _refit(self, kept: Indices) -> Density:
        if (key := tuple(kept.tolist())) not in self._refits:
            draws = self._sample(REFIT_DRAW_COUNT, np.random.default_rng(0))
            self._refits[key] = self.fit_draws(draws[:, kept], [self.supports[j] for j in key])
        return self._refits[key]

    @cached_property
    def _refits(self) -> dict[tuple[int, ...], Density]:
        return {}
