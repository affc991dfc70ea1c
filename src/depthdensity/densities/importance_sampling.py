"""Marginals, conditionals and box probabilities of any density, by importance sampling.

The integration points are fixed, so every result is reproducible. docs/methods.md states the
errors.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import chdtri, logsumexp, ndtri, stdtrit

from depthdensity.core.geometry import compute_squared_norms, generate_sobol_points
from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.densities.base import Density
from depthdensity.densities.elliptical import EllipticalDensity
from depthdensity.densities.integration import sample_by_rejection
from depthdensity.densities.spherical import SphericalStudentT
from depthdensity.preprocessing.robust_scaling import fit_robust_whitening
from depthdensity.preprocessing.whitening import Whitening

PROPOSAL_FIT_SAMPLE_COUNT = 4096
# The t proposal's tails are heavy enough to dominate the density and light enough to be efficient.
PROPOSAL_DF = 4
# Integration points per value of a marginal, by the number of columns that are integrated out.
# These few columns get a lattice rule, which suffices where the proposal is close to the density.
LATTICE_POINT_COUNTS = {1: 256, 2: 509, 3: 509, 4: 1021, 5: 1021}
SOBOL_POINT_COUNT = 2**11
# With a lower effective number of points, a lattice has errors above 10%, so Sobol points are used.
MIN_EFFECTIVE_POINT_COUNT = 50
CONDITIONAL_POINT_COUNT = 2**15
BOX_SAMPLE_COUNT = 2**16  # gives a standard error of at most 0.002
POINTS_PER_BLOCK = 2**16


def _cache_per_density[Result](
    function: Callable[[Density], Result],
) -> Callable[[Density], Result]:
    """Cache each result for the lifetime of its density, since sampling can be expensive."""
    results: WeakKeyDictionary[Density, Result] = WeakKeyDictionary()

    def get_result(density: Density) -> Result:
        if density not in results:
            results[density] = function(density)
        return results[density]

    return get_result


@_cache_per_density
def _fit_proposal_whitening(density: Density) -> Whitening:
    """Estimate a robust location and scatter from a fixed sample of `density`."""
    samples = density._sample(PROPOSAL_FIT_SAMPLE_COUNT, np.random.default_rng(0))
    return fit_robust_whitening(samples)


@_cache_per_density
def _draw_box_samples(density: Density) -> Array:
    return density._sample(BOX_SAMPLE_COUNT, np.random.default_rng(0))


def _generate_lattice_columns(count: int, dim: int) -> Iterator[Array]:
    """Yield the columns of a shifted rank-1 lattice in the unit cube, each of shape (count,).

    Each column's multiplier minimizes the worst-case error in a Sobolev space, given the earlier
    columns. So `count` must be prime if `dim` > 1.
    """
    indices = np.arange(count)
    rng = np.random.default_rng(0)
    kernel = 1 + (indices / count) ** 2 - indices / count + 1 / 6
    products = kernel
    yield (indices + 0.5) / count
    for _ in range(1, dim):
        candidates = np.outer(indices[1 : count // 2], indices) % count
        # Rounded, so that the processor's round-off cannot decide between equivalent multipliers.
        column = candidates[(kernel[candidates] @ products).round(9).argmin()]
        products = products * kernel[column]
        yield ((column + rng.integers(count)) % count + 0.5) / count


@cache
def _generate_t_nodes(count: int, dim: int) -> tuple[Array, Array]:
    """Return quasi-random t points, shape (count, dim), and their log quadrature weights."""
    if dim == 1 or count < SOBOL_POINT_COUNT:
        nodes = np.zeros((count, dim))
        for axis, uniforms in enumerate(_generate_lattice_columns(count, dim)):
            df = PROPOSAL_DF + axis  # Given the earlier columns, each is a scaled t.
            scales = np.sqrt((PROPOSAL_DF + compute_squared_norms(nodes)) / df)
            nodes[:, axis] = scales * stdtrit(df, uniforms)
    else:
        uniforms = generate_sobol_points(count, dim + 1)
        nodes = ndtri(uniforms[:, 1:]) * np.sqrt(PROPOSAL_DF / chdtri(PROPOSAL_DF, uniforms[:, :1]))
    proposal = SphericalStudentT(dim, PROPOSAL_DF)
    return nodes, -proposal.compute_log_generator(compute_squared_norms(nodes)) - np.log(count)


def _integrate_free_columns(
    joint: Density, given: Indices, values: Array, count: int
) -> tuple[Array, Array]:
    """Build a quadrature of `joint` over the columns not in `given`, for each row of `values`.

    Return the nodes, shape (len(values), count, n_free), and their log masses, shape
    (len(values), count). The masses of a row sum to the marginal density at that row.
    """
    whitening = _fit_proposal_whitening(joint)
    free = joint._get_free_indices(given)
    given_whitening = whitening.marginal(given)
    free_whitening, slopes = whitening.conditional(given)
    nodes, log_weights = _generate_t_nodes(count, len(free))
    squared_radii = given_whitening.compute_squared_radii(values)
    scales = np.sqrt((PROPOSAL_DF + squared_radii) / (PROPOSAL_DF + len(given)))
    centers = free_whitening.center + (values - given_whitening.center) @ slopes
    # Consecutive points share a node, so on a grid they are close and their table lookups are too.
    points = np.empty((count, len(values), joint.dim))
    points[:, :, given] = values
    free_points = centers + scales[:, None] * (nodes @ free_whitening.root)[:, None]
    points[:, :, free] = free_points
    log_density = joint.logpdf_validated(points.reshape(-1, joint.dim)).reshape(count, -1).T
    log_jacobians = free_whitening.log_volume + len(free) * np.log(scales)
    return free_points.swapaxes(0, 1), log_density + log_weights + log_jacobians[:, None]


@dataclass(frozen=True, eq=False, repr=False)
class IntegratedMarginal(Density):
    """A marginal density that is evaluated by importance sampling.

    Attributes
    ----------
    joint : Density
        The density of all columns.
    kept : ndarray of shape (dim,)
        The indices in `joint` of the marginal's columns.
    """

    joint: Density
    kept: Indices

    @property
    def dim(self) -> int:
        """The number of columns."""
        return len(self.kept)

    def _logpdf(self, points: Array) -> Array:
        free_count = self.joint.dim - self.dim
        if free_count == 0:
            return self.joint._logpdf(points[:, np.argsort(self.kept)])
        node_count = LATTICE_POINT_COUNTS.get(free_count, SOBOL_POINT_COUNT)
        log_densities, effective_counts = self._integrate(points, node_count)
        is_inaccurate = effective_counts < MIN_EFFECTIVE_POINT_COUNT
        if node_count < SOBOL_POINT_COUNT and is_inaccurate.any():
            refined, _ = self._integrate(points[is_inaccurate], SOBOL_POINT_COUNT)
            log_densities[is_inaccurate] = refined
        return log_densities

    def _integrate(self, points: Array, node_count: int) -> Array:
        """Return the log densities and Kish's effective node counts, shape (2, n_points)."""
        block_count = -(-len(points) * node_count // POINTS_PER_BLOCK)
        results = []
        for block in np.array_split(points, block_count):
            _, log_masses = _integrate_free_columns(self.joint, self.kept, block, node_count)
            log_sums = logsumexp(log_masses, axis=1)
            with np.errstate(invalid="ignore"):  # NaN where the density is 0
                shares = np.exp(log_masses - log_sums[:, None])
            results.append([log_sums, 1 / compute_squared_norms(shares)])
        return np.hstack(results)

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.joint._sample(count, rng)[:, self.kept]

    def _marginal(self, kept: Indices) -> Density:
        return IntegratedMarginal(self.joint, self.kept[kept])

    def _conditional(self, given: Indices, values: Array) -> tuple[Density, float]:
        joint_given = self.kept[given]
        order = np.argsort(joint_given)
        conditional, log_evidence = self.joint._conditional(joint_given[order], values[order])
        joint_free = self.joint._get_free_indices(joint_given)
        kept = np.searchsorted(joint_free, np.delete(self.kept, given))
        return conditional._marginal(kept), log_evidence

    def _probability(self, lower: Array, upper: Array) -> float:
        bounds = np.full((2, self.joint.dim), [[-np.inf], [np.inf]])
        bounds[:, self.kept] = [lower, upper]
        return self.joint._probability(*bounds)


@dataclass(frozen=True, eq=False, repr=False)
class IntegratedConditional(Density):
    """A conditional density that is normalized by importance sampling.

    Attributes
    ----------
    joint : Density
        The density of all columns.
    given : ndarray of shape (n_given,)
        The indices in `joint` of the conditioning columns, in increasing order.
    values : ndarray of shape (n_given,)
        The values of those columns.
    """

    joint: Density
    given: Indices
    values: Array

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self.joint.dim - len(self.given)

    @cached_property
    def _quadrature(self) -> tuple[Array, Array]:
        """The nodes, shape (n_nodes, dim), and their unnormalized log masses, shape (n_nodes,)."""
        nodes, log_masses = _integrate_free_columns(
            self.joint, self.given, self.values[None], CONDITIONAL_POINT_COUNT
        )
        return nodes[0], log_masses[0]

    @cached_property
    def log_evidence(self) -> float:
        """The marginal log density of the conditioning columns at `values`."""
        _, log_masses = self._quadrature
        return float(logsumexp(log_masses))

    def _logpdf(self, points: Array) -> Array:
        insertion_indices = self.given - np.arange(len(self.given))
        joint_points = np.insert(points, insertion_indices, self.values, axis=1)
        return self.joint._logpdf(joint_points) - self.log_evidence

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        joint_proposal = EllipticalDensity(
            _fit_proposal_whitening(self.joint), SphericalStudentT(self.joint.dim, PROPOSAL_DF)
        )
        conditional, _ = joint_proposal._conditional(self.given, self.values)
        proposal = EllipticalDensity(
            conditional.whitening, SphericalStudentT(self.dim, PROPOSAL_DF)
        )
        _, log_masses = self._quadrature
        ratios = CONDITIONAL_POINT_COUNT * np.exp(log_masses - self.log_evidence)
        return sample_by_rejection(
            self._logpdf,
            proposal._logpdf,
            lambda uniforms, rng: proposal._sample(len(uniforms), rng),
            ratios[None],
            count,
            rng,
        )

    def _conditional(self, given: Indices, values: Array) -> tuple[Density, float]:
        all_given = np.append(self.given, self.joint._get_free_indices(self.given)[given])
        all_values = np.append(self.values, values)
        order = np.argsort(all_given)
        density, log_evidence = self.joint._conditional(all_given[order], all_values[order])
        return density, log_evidence - self.log_evidence

    def _probability(self, lower: Array, upper: Array) -> float:
        nodes, log_masses = self._quadrature
        return float(np.exp(log_masses - self.log_evidence) @ _is_in_box(nodes, lower, upper))


def estimate_box_probability(density: Density, lower: Array, upper: Array) -> float:
    """Estimate the probability of a box by the fraction of samples that fall in it.

    A finite box also gets Sobol points, which reduce the error of a small probability. The two
    point sets are combined by the balance heuristic of Veach and Guibas (1995).

    Parameters
    ----------
    density : Density
        The density to integrate.
    lower, upper : ndarray of shape (dim,)
        The bounds of the box, which may be infinite.

    Returns
    -------
    float
        The estimated probability.
    """
    samples = _draw_box_samples(density)
    samples_in_box = samples[_is_in_box(samples, lower, upper)]
    if not np.isfinite(upper - lower).all():
        return len(samples_in_box) / BOX_SAMPLE_COUNT
    sobol_points = lower + (upper - lower) * generate_sobol_points(BOX_SAMPLE_COUNT, density.dim)
    points = np.vstack([samples_in_box, sobol_points])
    log_ratios = density.logpdf_validated(points) + np.log(upper - lower).sum()
    return np.exp(log_ratios - np.logaddexp(0, log_ratios)).sum() / BOX_SAMPLE_COUNT


def _is_in_box(points: Array, lower: Array, upper: Array) -> Mask:
    return np.logical_and.reduce((lower <= points) & (points <= upper), axis=1)
