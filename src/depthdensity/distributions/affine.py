"""Affine transforms of a true density: correlation, scale, translation and rotation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from depthdensity.core.seeds import derive_generator
from depthdensity.core.validation import Array, Indices, is_finite_number
from depthdensity.densities.base import Density
from depthdensity.densities.elliptical import EllipticalDensity
from depthdensity.densities.mixture import MixtureDensity
from depthdensity.distributions.base import DimensionError
from depthdensity.preprocessing.whitening import Whitening


def apply_affine_transform(
    base: Density,
    covariance: Any = None,
    correlation: float = 0.0,
    center: float | Sequence[float] = 0.0,
    scale: float | Sequence[float] = 1.0,
    rotate: bool = False,
    equicorrelation: float = 0.0,
) -> Density:
    """Correlate, scale, translate and rotate a density, in that order.

    Parameters
    ----------
    base
        The density to transform.
    covariance
        A positive definite (dim, dim) matrix as nested lists. Its Cholesky factor is applied.
    correlation
        In place of `covariance`, the r of the matrix with entries r^|i-j|.
    center
        A number, or a list that is padded with zeros to length dim.
    scale
        A number, or a list that is padded with its last value to length dim.
    rotate
        Whether to apply a fixed pseudo-random orthogonal matrix.
    equicorrelation
        In place of `covariance`, the correlation of every pair of axes.

    Returns
    -------
    Density
        The transformed density.
    """
    dim = base.dim
    scatter = _build_scatter(dim, covariance, correlation, equicorrelation)
    if not isinstance(rotate, bool):
        raise ValueError(
            f"rotate must be true, false or, for a whole sample, fresh; not {rotate!r}"
        )
    scales = _expand_to_axes("scale", scale, dim, repeat_last=True)
    if not (scales > 0).all():
        raise ValueError(f"scale must be above 0, not {scale!r}")
    root = np.linalg.cholesky(scatter).T * scales
    location = _expand_to_axes("center", center, dim, repeat_last=False)
    if not rotate:
        return AffineTransformed(base, make_whitening(location, root))
    rotation = np.linalg.qr(derive_generator(0, "rotation").normal(size=(dim, dim))).Q
    return Rotated(base, make_whitening(location @ rotation, root @ rotation), rotation)


def make_whitening(center: Array, root: Array) -> Whitening:
    """Return the inverse of z -> z @ root + center, for shapes (dim,) and (dim, dim)."""
    return Whitening(center, root, np.linalg.inv(root), np.linalg.slogdet(root)[1])


@dataclass(frozen=True, eq=False, repr=False)
class AffineTransformed(Density):
    """The density of `z @ whitening.root + whitening.center`, for z drawn from `base`."""

    base: Density
    whitening: Whitening

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self.base.dim

    def _logpdf(self, points: Array) -> Array:
        return self.base._logpdf(self.whitening.whiten(points)) - self.whitening.log_volume

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Array:
        return self.whitening.unwhiten(self.base._sample(n_samples, rng))

    def _marginal(self, kept: Indices) -> Density:
        if closed_form := _find_closed_form(self.base, self.whitening):
            return closed_form._marginal(kept)
        # Without rotation the root is triangular, so leading axes depend only on leading axes.
        root = self.whitening.root[:, kept]
        base_axes = np.flatnonzero(root.any(axis=1))
        if len(base_axes) > len(kept):
            return super()._marginal(kept)
        whitening = make_whitening(self.whitening.center[kept], root[base_axes])
        return AffineTransformed(self.base._marginal(base_axes), whitening)

    def _conditional(self, given: Indices, values: Array) -> tuple[Density, float]:
        if closed_form := _find_closed_form(self.base, self.whitening):
            return closed_form._conditional(given, values)
        return super()._conditional(given, values)

    def _probability(self, lower: Array, upper: Array) -> float:
        if closed_form := _find_closed_form(self.base, self.whitening):
            return closed_form._probability(lower, upper)
        return super()._probability(lower, upper)


@dataclass(frozen=True, eq=False, repr=False)
class Rotated(AffineTransformed):
    """An affine transform whose last step is `x @ rotation`, of shape (dim, dim)."""

    rotation: Array


def _find_closed_form(density: Density, outer: Whitening) -> Density | None:
    """Return the transformed density as an elliptical density or a mixture, if it is one.

    Its draws differ from those of `AffineTransformed` by round-off.
    """
    if isinstance(density, MixtureDensity):
        components = [AffineTransformed(component, outer) for component in density.components]
        return MixtureDensity(density.weights, components)
    if not isinstance(density, EllipticalDensity | AffineTransformed):
        return None
    inner = density.whitening
    composition = make_whitening(outer.unwhiten(inner.center), inner.root @ outer.root)
    if isinstance(density, AffineTransformed):
        return _find_closed_form(density.base, composition)
    return EllipticalDensity(composition, density.spherical)


def _build_scatter(dim: int, covariance: Any, correlation: float, equicorrelation: float) -> Array:
    """Return the (dim, dim) matrix that at most one of the three keys specifies."""
    given_keys = [] if covariance is None else ["covariance"]
    for key, value in {"correlation": correlation, "equicorrelation": equicorrelation}.items():
        if not is_finite_number(value) or not -1 < value < 1:
            raise ValueError(f"{key} must lie between -1 and 1, not {value!r}")
        if value:
            given_keys.append(key)
    if len(given_keys) > 1:
        raise ValueError(f"specify {given_keys[0]} or {given_keys[1]}, not both")
    if covariance is not None:
        return _validate_covariance(covariance, dim)
    lags = np.abs(np.subtract.outer(np.arange(dim), np.arange(dim)))
    if not equicorrelation:
        return float(correlation) ** lags
    if 1 + (dim - 1) * equicorrelation <= dim * np.finfo(float).eps:  # An eigenvalue.
        raise DimensionError(
            f"equicorrelation must be above -1 / (d - 1) = {-1 / (dim - 1):.4g} at d = {dim}, "
            f"not {equicorrelation:.4g}"
        )
    return np.where(lags == 0, 1.0, equicorrelation)


def _validate_covariance(covariance: Any, dim: int) -> Array:
    rows = covariance if isinstance(covariance, list) else []
    is_square = all(isinstance(row, list) and len(row) == len(rows) for row in rows)
    if not (rows and is_square and all(is_finite_number(value) for row in rows for value in row)):
        raise ValueError(
            "covariance must be a square matrix of numbers, as in [[1, 0.5], [0.5, 2]]"
        )
    matrix = np.array(rows, dtype=float)
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError("covariance must be positive definite") from None
    if not np.allclose(matrix, matrix.T, atol=0):
        raise ValueError("covariance must be symmetric")
    if len(matrix) != dim:
        raise DimensionError(f"covariance has shape {matrix.shape}, but the dimension is {dim}")
    return matrix


def _expand_to_axes(
    name: str, value: float | Sequence[float], dim: int, repeat_last: bool
) -> Array:
    """Broadcast a number, or pad a list, to shape (dim,)."""
    values = list(value) if isinstance(value, list | tuple) else [value] * dim
    if not values or not all(map(is_finite_number, values)):
        raise ValueError(f"{name} must be a number or a list of numbers, not {value!r}")
    if len(values) > dim:
        raise ValueError(f"{name} has {len(values)} values, but the dimension is {dim}")
    fill_value = values[-1] if repeat_last else 0
    return np.array(values + [fill_value] * (dim - len(values)), dtype=float)
