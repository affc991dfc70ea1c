"""The density of a table, whose columns are transforms of continuous latent variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from depthdensity.core.validation import Array, Indices
from depthdensity.densities.base import MAX_QUERY_MAGNITUDE, Density
from depthdensity.preprocessing.column_support import ColumnSupport
from depthdensity.preprocessing.column_transform import ColumnTransform


@dataclass(frozen=True, eq=False, repr=False)
class TableDensity(Density):
    """A density whose columns may have point masses, categories and bounds.

    A row with missing values has the marginal density of its other values.

    Attributes
    ----------
    transforms : sequence of ColumnTransform
        One transform per column.
    latent_indices : ndarray of shape (dim,)
        The index of each column's variable in `latent_density`.
    latent_density : Density
        The density of the latent variables.
    """

    transforms: Sequence[ColumnTransform]
    latent_indices: Indices
    latent_density: Density

    @property
    def dim(self) -> int:
        """The number of columns."""
        return len(self.transforms)

    def get_support(self, index: int) -> ColumnSupport:
        """Return the values that column `index` can take."""
        return self.transforms[index].support

    def predict_values(self, rows: Array, column: int, count: int) -> Array:
        """Represent the conditional distribution of a column, given each row's other values.

        Parameters
        ----------
        rows : ndarray of shape (n_points, dim)
            Encoded rows, with NaN where a value is missing.
        column : int
            The index of the column, whose own values are ignored.
        count : int
            A power of 2.

        Returns
        -------
        ndarray of shape (n_points, count)
            Values of equal probability.
        """
        lower, upper, _ = self._encode(rows)
        index = self.latent_indices[column]
        lower[:, index] = -np.inf
        upper[:, index] = np.inf
        latent, _ = self.latent_density._predict_column(lower, upper, index, count)
        return self.transforms[column].decode(latent)

    def _encode(self, rows: Array) -> tuple[Array, Array, Array]:
        order = np.argsort(self.latent_indices)
        return encode_rows([self.transforms[j] for j in order], rows[:, order])

    def _logpdf(self, points: Array) -> Array:
        lower, upper, log_density = self._encode(points)
        is_exact = (lower == upper).all(axis=1)
        if is_exact.any():
            log_density[is_exact] += self.latent_density._logpdf(lower[is_exact])
        if not is_exact.all():
            limits = (lower[~is_exact], upper[~is_exact])
            log_density[~is_exact] += self.latent_density._compute_censored_log_density(*limits)
        return log_density

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        latent = self.latent_density._sample(count, rng)
        pairs = zip(self.transforms, self.latent_indices, strict=True)
        return np.column_stack([transform.decode(latent[:, index]) for transform, index in pairs])

    def _marginal(self, kept: Indices) -> TableDensity:
        return self._select(kept, self.latent_density._marginal(np.sort(self.latent_indices[kept])))

    def _conditional(self, given: Indices, values: Array) -> tuple[TableDensity, float]:
        order = np.argsort(self.latent_indices[given])
        indices = self.latent_indices[given[order]]
        transforms = [self.transforms[j] for j in given[order]]
        (lower,), (upper,), (log_evidence,) = encode_rows(transforms, values[None, order])
        density = self.latent_density
        is_exact = lower == upper
        if is_exact.any():
            density, log_density = density._conditional(indices[is_exact], lower[is_exact])
            log_evidence += log_density
        if not is_exact.all():
            censored = indices[~is_exact] - np.cumsum(is_exact)[~is_exact]
            density, log_mass = density._condition_on_box(
                censored, lower[~is_exact], upper[~is_exact]
            )
            log_evidence += log_mass
        return self._select(self._get_free_indices(given), density), log_evidence

    def _probability(self, lower: Array, upper: Array) -> float:
        order = np.argsort(self.latent_indices)
        intervals = [self.transforms[j].encode_range(lower[j], upper[j]) for j in order]
        return sum(
            self.latent_density._probability(*np.transpose(box)) for box in product(*intervals)
        )

    def _select(self, kept: Indices, latent_density: Density) -> TableDensity:
        """Return the columns `kept`, whose variables `latent_density` has in their old order."""
        ranks = np.argsort(np.argsort(self.latent_indices[kept]))
        return TableDensity([self.transforms[j] for j in kept], ranks, latent_density)


def encode_rows(transforms: Sequence[ColumnTransform], rows: Array) -> tuple[Array, Array, Array]:
    """Apply `ColumnTransform.encode` to each column, and sum the log factors of each row."""
    lower, upper = np.empty((2, *rows.shape))
    log_factors = np.zeros(len(rows))
    for j, transform in enumerate(transforms):
        low, high, column_log_factors = transform.encode(np.ascontiguousarray(rows[:, j]))
        is_exact = low == high
        low[is_exact] = high[is_exact] = low[is_exact].clip(
            -MAX_QUERY_MAGNITUDE, MAX_QUERY_MAGNITUDE
        )
        lower[:, j] = low
        upper[:, j] = high
        log_factors += column_log_factors
    return lower, upper, log_factors
