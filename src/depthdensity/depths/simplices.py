"""Count the closed simplices that contain a point, in three or more dimensions."""

from itertools import chain, combinations
from math import comb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from depthdensity.core.jit import jit
from depthdensity.core.threads import map_blocks
from depthdensity.core.validation import Array, Indices, Mask
from depthdensity.depths.coordinates import RobustStandardizer, Singles, convert_to_single

SIMD_LANES = 32
POINTS_PER_TILE = 512
MAX_BLOCKS = 16
MAX_CACHED_COEFFICIENTS = 2**21  # 16 MB
# Allows for the round-off error of solving for a simplex's facets.
TOLERANCE_FACTOR = 16


class _SimplexBlock(NamedTuple):
    """Some of the simplices, prepared for counting.

    Attributes
    ----------
    facets : ndarray of shape (n_full_rank, dim + 1, dim + 1)
        The barycentric coordinates of the full-rank simplices, as affine functions.
    unit_facets : ndarray of float32, or None
        The same functions, scaled to signed distances.
    degenerate_simplices, tolerances : ndarray
        The vertices of the other simplices, and their round-off bounds.
    """

    facets: Array
    unit_facets: Singles | None
    degenerate_simplices: Array
    tolerances: Array


class SimplexCounter:
    """A set of simplices whose vertices are rows of a sample.

    Parameters
    ----------
    data
        The sample, shape (n_samples, dim).
    n_simplices
        The number of random simplices. If no more than this exist, all are enumerated.
    rng
        The generator for the random simplices.
    whitened
        Whether the sample is already whitened.
    """

    def __init__(
        self, data: Array, n_simplices: int, rng: np.random.Generator, whitened: bool
    ) -> None:
        n_samples, dim = data.shape
        n_vertices = dim + 1
        if comb(n_samples, n_vertices) <= n_simplices:
            indices = chain.from_iterable(combinations(range(n_samples), n_vertices))
            self.vertex_indices = np.fromiter(indices, dtype=np.intp).reshape(-1, n_vertices)
        else:
            # Sample lexicographic ranks, so that the result is independent of the row order.
            ranks = _sample_subsets(n_samples, n_vertices, n_simplices, rng)
            self.vertex_indices = np.lexsort(data.T)[ranks]
        self.whitened = whitened
        self.standardizer = RobustStandardizer(data, whitened=whitened, decorrelate=False)
        self.standardized_data, tolerances = self.standardizer.transform(data)
        self.tolerances = TOLERANCE_FACTOR * tolerances
        # An estimator makes several calls, and the facets cost more than a call's counts.
        self.should_cache = whitened and len(self) * n_vertices**2 <= MAX_CACHED_COEFFICIENTS
        self.cached_facets: dict[int, _SimplexBlock] = {}
        # `_is_separated` must cost less than the counts, and excludes few unwhitened points.
        self.should_test_hull = whitened and n_samples <= len(self)

    def __len__(self) -> int:
        return len(self.vertex_indices)

    def compute_counts(self, points: Array) -> Indices:
        """Return the number of closed simplices that contain each point, shape (n_points,)."""
        standardized, _ = self.standardizer.transform(points)
        if not self.should_test_hull:
            return self._count_standardized(standardized)
        n_samples, dim = self.standardized_data.shape
        # These find a separating hyperplane for most points outside the hull.
        n_iterations = min(dim, len(self) // n_samples)
        is_candidate = ~_is_separated(
            standardized,
            np.ascontiguousarray(self.standardized_data.T),
            self.tolerances,
            n_iterations,
        )
        counts = np.zeros(len(points), dtype=np.intp)
        counts[is_candidate] = self._count_standardized(standardized[is_candidate])
        return counts

    def _count_standardized(self, standardized: Array) -> Indices:
        axes = tuple(range(standardized.shape[1]))
        single_points, max_errors = convert_to_single(standardized)

        def count_block(block: slice) -> Indices:
            result = self.cached_facets.get(block.start) or self._factorize_block(block)
            if self.should_cache:
                self.cached_facets[block.start] = result
            facets, unit_facets, degenerate_simplices, tolerances = result
            counts = np.zeros(len(standardized), dtype=np.intp)
            in_doubt = np.ones(len(standardized), dtype=bool)
            if unit_facets is not None:
                counts, max_counts = _bound_counts(unit_facets, single_points, max_errors, axes)
                in_doubt = counts != max_counts
            if len(points := standardized[in_doubt]):
                _, counts[in_doubt] = _bound_counts(facets, points, np.zeros(len(points)), axes)
            if len(degenerate_simplices):
                counts += _count_degenerate_simplices(
                    degenerate_simplices, tolerances, standardized
                )
            return counts

        block_size = max(1024, len(self) // MAX_BLOCKS)
        return np.sum(map_blocks(count_block, len(self), block_size), axis=0)

    def _factorize_block(self, block: slice) -> _SimplexBlock:
        vertex_indices = self.vertex_indices[block]
        simplices = self.standardized_data[vertex_indices]
        tolerances = self.tolerances[vertex_indices].max(axis=1)
        facets, is_full_rank = _compute_facets(simplices, tolerances)
        facets = facets[is_full_rank]
        unit_facets = None
        # Single precision cannot decide at a vertex, and only an estimator's points rarely are one.
        if self.whitened:
            gradients = facets[:, :, :-1]
            norms = np.sqrt(np.einsum("ijk,ijk->ij", gradients, gradients))
            with np.errstate(over="ignore"):  # An infinite intercept keeps its sign.
                unit_facets = (facets / norms[:, :, None]).astype(np.float32)
        return _SimplexBlock(
            facets, unit_facets, simplices[~is_full_rank], tolerances[~is_full_rank]
        )


def _sample_subsets(
    population_size: int, subset_size: int, n_subsets: int, rng: np.random.Generator
) -> Indices:
    """Run Floyd's algorithm for all subsets at once; shape (n_subsets, subset_size)."""
    subsets = np.empty((n_subsets, subset_size), dtype=np.intp)
    for k, max_index in enumerate(range(population_size - subset_size, population_size)):
        candidates = rng.integers(max_index + 1, size=n_subsets)
        is_duplicate = (subsets[:, :k] == candidates[:, None]).any(axis=1)
        subsets[:, k] = np.where(is_duplicate, max_index, candidates)
    return subsets


@jit(fastmath={"contract"})
def _is_separated(points: Array, columns: Array, tolerances: Array, n_iterations: int) -> Mask:
    """Return whether a hyperplane is found between each point and the rows, `columns.T`.

    Its normal is the residual from a point of the hull, which Frank-Wolfe steps bring nearer.
    """
    dim, n_rows = columns.shape
    is_separated = np.zeros(len(points), dtype=np.bool_)
    normal = np.empty(dim)
    projections = np.empty(n_rows)
    for i in range(len(points)):
        for axis in range(dim):
            normal[axis] = points[i, axis]
        for _ in range(n_iterations):
            squared_norm = 0.0
            threshold = 0.0
            for axis in range(dim):
                squared_norm += normal[axis] ** 2
                threshold += normal[axis] * points[i, axis]
            margin = TOLERANCE_FACTOR * np.sqrt(squared_norm)
            for j in range(n_rows):
                projections[j] = margin * tolerances[j]
            for axis in range(dim):
                component = normal[axis]
                for j in range(n_rows):
                    projections[j] += component * columns[axis, j]
            farthest = 0
            maximum = projections[0]
            for j in range(1, n_rows):
                if projections[j] > maximum:
                    farthest = j
                    maximum = projections[j]
            if maximum < threshold:
                is_separated[i] = True
                break
            slope = 0.0
            curvature = 0.0
            for axis in range(dim):
                edge = columns[axis, farthest] - points[i, axis] + normal[axis]
                slope += edge * normal[axis]
                curvature += edge * edge
            step = min(slope / curvature, 1.0)
            for axis in range(dim):
                normal[axis] -= step * (columns[axis, farthest] - points[i, axis] + normal[axis])
    return is_separated


@jit(fastmath={"contract"})
def _bound_counts(
    facets: NDArray[Any], points: NDArray[Any], max_errors: NDArray[Any], axes: tuple[int, ...]
) -> tuple[Indices, Indices]:
    """Count the simplices that contain each point beyond round-off, and those that may contain it.

    The arrays are all in single or all in double precision.
    A tuple's length is a compile-time constant, so the sum over `axes` stays in registers.
    """
    dim = len(axes)
    min_counts = np.empty(len(points), dtype=np.intp)
    max_counts = np.empty(len(points), dtype=np.intp)
    tile = np.zeros((dim, POINTS_PER_TILE), points.dtype)
    tile_errors = np.zeros(POINTS_PER_TILE, points.dtype)
    minima = np.full(POINTS_PER_TILE, np.inf, points.dtype)
    inside_counts = np.empty(POINTS_PER_TILE, np.int32)
    outside_counts = np.empty(POINTS_PER_TILE, np.int32)
    for start in range(0, len(points), POINTS_PER_TILE):
        tile_size = min(POINTS_PER_TILE, len(points) - start)
        n_padded = -(-tile_size // SIMD_LANES) * SIMD_LANES
        for i in range(tile_size):
            tile_errors[i] = max_errors[start + i]
            inside_counts[i] = 0
            outside_counts[i] = 0
            for k in range(dim):
                tile[k, i] = points[start + i, k]
        for simplex in range(len(facets)):
            for facet in range(dim):
                for i in range(n_padded):
                    distance = facets[simplex, facet, dim]
                    for k in range(dim):
                        distance += facets[simplex, facet, k] * tile[k, i]
                    minima[i] = minima[i] if minima[i] < distance else distance
            for i in range(n_padded):  # The last facet shares a pass with the counts.
                distance = facets[simplex, dim, dim]
                for k in range(dim):
                    distance += facets[simplex, dim, k] * tile[k, i]
                distance = minima[i] if minima[i] < distance else distance
                minima[i] = np.inf
                inside_counts[i] += distance > tile_errors[i]
                outside_counts[i] += distance < -tile_errors[i]
        for i in range(tile_size):
            min_counts[start + i] = inside_counts[i]
            max_counts[start + i] = len(facets) - outside_counts[i]
    return min_counts, max_counts


@jit()
def _factorize_simplex(vertices: Array, tolerance: float, basis: Array, facets: Array) -> int:
    """Return the dimension of the vertices' affine hull, by Gram-Schmidt.

    Fill `basis` with an orthonormal basis of the edges, and `facets` with the barycentric
    coordinates as affine functions, whose intercepts are raised to allow a shift of `tolerance`.
    """
    dim = vertices.shape[1]
    rank = 0
    for vertex in range(1, len(vertices)):
        if rank == dim:
            break
        residual = basis[rank]
        _compute_residual(vertices[vertex], vertices[0], basis, rank, residual)
        error_factor = 1.0
        for k in range(1, rank + 1):
            facets[k, dim] = _dot(facets[k], vertices[vertex]) - _dot(facets[k], vertices[0])
            error_factor += abs(facets[k, dim])
        residual_norm = np.sqrt(_dot(residual, residual))
        if residual_norm <= tolerance * error_factor:
            continue
        rank += 1
        for axis in range(dim):
            residual[axis] /= residual_norm
            facets[rank, axis] = residual[axis] / residual_norm
            for k in range(1, rank):
                facets[k, axis] -= facets[k, dim] * facets[rank, axis]
    facets[0] = 0.0
    for k in range(1, rank + 1):
        for axis in range(dim):
            facets[0, axis] -= facets[k, axis]
    for k in range(rank + 1):
        gradient_norm = np.sqrt(_dot(facets[k], facets[k, :dim]))
        facets[k, dim] = (k == 0) - _dot(facets[k], vertices[0]) + 2 * tolerance * gradient_norm
    return rank


@jit()
def _dot(coefficients: Array, vector: Array) -> float:
    """Return the inner product over the first `len(vector)` coefficients."""
    total = 0.0
    for axis in range(len(vector)):
        total += coefficients[axis] * vector[axis]
    return total


@jit()
def _compute_residual(point: Array, origin: Array, basis: Array, rank: int, out: Array) -> None:
    """Write the part of point - origin orthogonal to `basis[:rank]`, with reorthogonalization."""
    for axis in range(len(out)):
        out[axis] = point[axis] - origin[axis]
    for step in range(2 * rank):
        unit_vector = basis[step % rank]
        projection = _dot(unit_vector, out)
        for axis in range(len(out)):
            out[axis] -= projection * unit_vector[axis]


@jit()
def _compute_facets(simplices: Array, tolerances: Array) -> tuple[Array, Mask]:
    """Return each simplex's barycentric coordinate functions, and whether it has full rank."""
    n_simplices, n_vertices, dim = simplices.shape
    facets = np.zeros((n_simplices, n_vertices, n_vertices))
    is_full_rank = np.empty(n_simplices, dtype=np.bool_)
    basis = np.empty((dim, dim))
    for i in range(n_simplices):
        is_full_rank[i] = _factorize_simplex(simplices[i], tolerances[i], basis, facets[i]) == dim
    return facets, is_full_rank


@jit()
def _count_degenerate_simplices(simplices: Array, tolerances: Array, points: Array) -> Indices:
    """Treat each as the union of the simplices on its independent subsets (Caratheodory)."""
    n_simplices, n_vertices, dim = simplices.shape
    counts = np.zeros(len(points), dtype=np.intp)
    basis = np.empty((dim, dim))
    facets = np.zeros((n_vertices, n_vertices))
    residual = np.empty(dim)
    candidates = np.empty(len(points), dtype=np.intp)
    subset = np.empty((n_vertices, dim))
    for simplex in range(n_simplices):
        vertices = simplices[simplex]
        tolerance = tolerances[simplex]
        rank = _factorize_simplex(vertices, tolerance, basis, facets)
        # One normal to the affine hull excludes most points, at the cost of one inner product.
        _compute_residual(np.cos(np.arange(1.0, dim + 1)), np.zeros(dim), basis, rank, residual)
        normal = residual.copy()
        offset = _dot(normal, vertices[0])
        max_distance = TOLERANCE_FACTOR * tolerance
        n_candidates = 0
        for i in range(len(points)):
            if abs(_dot(normal, points[i]) - offset) <= max_distance * dim:
                _compute_residual(points[i], vertices[0], basis, rank, residual)
                candidates[n_candidates] = i
                n_candidates += _dot(residual, residual) <= max_distance**2
        bitmask = (1 << (rank + 1)) - 1
        while n_candidates and bitmask < 1 << n_vertices:
            subset_size = 0
            for vertex in range(n_vertices):
                if bitmask >> vertex & 1:
                    for axis in range(dim):
                        subset[subset_size, axis] = vertices[vertex, axis]
                    subset_size += 1
            if _factorize_simplex(subset[:subset_size], tolerance, basis, facets) == rank:
                for index in range(n_candidates - 1, -1, -1):
                    i = candidates[index]
                    is_inside = True
                    for k in range(subset_size):
                        is_inside &= _dot(facets[k], points[i]) + facets[k, dim] >= 0
                    if is_inside:
                        counts[i] += 1
                        n_candidates -= 1
                        candidates[index] = candidates[n_candidates]
            # The next integer with the same number of set bits (Gosper's hack).
            lowest_bit = bitmask & -bitmask
            carried = bitmask + lowest_bit
            bitmask = ((bitmask ^ carried) >> 2) // lowest_bit | carried
    return counts
