"""Convex polygons, given by their vertices in counterclockwise order.

A polygon may be degenerate: a segment has two vertices, a point has one, and the empty set none.
"""

import numpy as np

from depthdensity.core.geometry import compute_squared_norms, normalize_rows
from depthdensity.core.jit import jit
from depthdensity.core.validation import Array, Indices, Mask


@jit()
def intersect_lines(normals: Array, offsets: Array, first: int, second: int) -> tuple[float, float]:
    """Return the point on two lines normal'x = offset. It is not finite if they are parallel.

    Its distance from each line is of the order of round-off, however small their angle.
    """
    x, y = normals[first]
    cosine = x * normals[second, 0] + y * normals[second, 1]
    sine = x * normals[second, 1] - y * normals[second, 0]
    position = (offsets[second] - offsets[first] * cosine) / sine
    return offsets[first] * x - position * y, offsets[first] * y + position * x


@jit()
def compute_corners(normals: Array, offsets: Array) -> Array:
    """Return the intersection of each line with the previous one, shape (n_lines, 2)."""
    corners = np.empty((len(offsets), 2))
    for i in range(len(offsets)):
        # Assigning a whole row would compile numba's shape checks, which takes seconds.
        corners[i, 0], corners[i, 1] = intersect_lines(normals, offsets, i - 1, i)
    return corners


@jit()
def intersect_halfplanes(normals: Array, offsets: Array) -> tuple[Array, Indices]:
    """Intersect the half-planes normal'x <= offset, by clipping with each in turn.

    Parameters
    ----------
    normals : ndarray of shape (n_halfplanes, 2)
        Unit vectors. The first four are those of a rectangle, counterclockwise.
    offsets : ndarray of shape (n_halfplanes,)

    Returns
    -------
    vertices : ndarray of shape (vertex_count, 2)
    edges : ndarray of shape (vertex_count,)
        The index of the half-plane that bounds the edge from each vertex to the next.
    """
    corners = compute_corners(normals[:4], offsets[:4])
    polygon = [(corners[i, 0], corners[i, 1], i) for i in range(4)]
    if offsets[0] + offsets[2] < 0 or offsets[1] + offsets[3] < 0:
        polygon.clear()
    for line in range(4, len(offsets)):
        normal_x, normal_y = normals[line]
        is_redundant = True
        for x, y, _ in polygon:
            is_redundant &= normal_x * x + normal_y * y <= offsets[line]
        if is_redundant:
            continue
        clipped = polygon[:0]
        for i, (x, y, edge) in enumerate(polygon):
            next_x, next_y, _ = polygon[(i + 1) % len(polygon)]
            is_inside = normal_x * x + normal_y * y <= offsets[line]
            if is_inside:
                clipped.append((x, y, edge))
            if is_inside != (normal_x * next_x + normal_y * next_y <= offsets[line]):
                new_x, new_y = intersect_lines(normals, offsets, edge, line)
                # Round-off can put the intersection of nearly parallel lines outside the edge.
                if not (new_x - x) * (new_x - next_x) + (new_y - y) * (new_y - next_y) <= 0:
                    is_nearer = np.hypot(new_x - x, new_y - y) < np.hypot(
                        new_x - next_x, new_y - next_y
                    )
                    new_x, new_y = (x, y) if is_nearer else (next_x, next_y)
                clipped.append((new_x, new_y, line if is_inside else edge))
        polygon = clipped
    vertices = np.empty((len(polygon), 2))
    edges = np.empty(len(polygon), np.intp)
    for i, vertex in enumerate(polygon):
        vertices[i, 0], vertices[i, 1], edges[i] = vertex
    return vertices, edges


@jit()
def find_contained_points(points: Array, tolerances: Array, normals: Array, offsets: Array) -> Mask:
    """Return whether each point is within its tolerance of every half-plane normal'x <= offset."""
    is_contained = np.ones(len(points), np.bool_)
    for i in range(len(points)):
        for j in range(len(offsets)):
            projection = normals[j, 0] * points[i, 0] + normals[j, 1] * points[i, 1]
            if projection > offsets[j] + tolerances[i]:
                is_contained[i] = False
                break
    return is_contained


def find_hull_vertices(points: Array, tolerances: Array) -> Indices:
    """Find the vertices of the convex hull, also where it is a segment or a point.

    Parameters
    ----------
    points : ndarray of shape (n_points, 2)
    tolerances : ndarray of shape (n_points,)
        A vertex this near the segment between its neighbors is removed, later points first.

    Returns
    -------
    ndarray of shape (vertex_count,)
        Indices into `points`, counterclockwise.
    """
    order = np.lexsort(points.T[::-1])
    if len(order) < 2:
        return order
    hull = np.concatenate([_trace_chain(points, order), _trace_chain(points, order[::-1].copy())])
    return hull[_simplify_polygon(points[hull], tolerances[hull], np.argsort(-hull))]


@jit()
def _trace_chain(points: Array, order: Indices) -> Indices:
    """Return one half of Andrew's monotone chain, without its last vertex."""
    chain = np.empty_like(order)
    count = 0
    for index in order:
        x, y = points[index]
        while count > 1:
            first_x, first_y = points[chain[count - 2]]
            last_x, last_y = points[chain[count - 1]]
            if (last_x - first_x) * (y - last_y) > (last_y - first_y) * (x - last_x):
                break
            count -= 1
        chain[count] = index
        count += 1
    return chain[: count - 1]


@jit()
def _simplify_polygon(vertices: Array, tolerances: Array, removal_order: Indices) -> Mask:
    """Return which vertices remain when those within tolerance of a chord are removed."""
    count = len(vertices)
    points = vertices[:, 0] + 1j * vertices[:, 1]
    previous = (np.arange(count) - 1) % count
    following = (np.arange(count) + 1) % count
    is_kept = np.ones(count, np.bool_)
    has_changed = True
    while has_changed:
        has_changed = False
        for i in removal_order:
            if not is_kept[i] or following[i] == i:
                continue
            backward = points[previous[i]] - points[i]
            forward = points[following[i]] - points[i]
            product = backward.conjugate() * forward
            distance = min(abs(backward), abs(forward))
            if product.real < 0:
                distance = abs(product.imag) / abs(forward - backward)
            if distance <= tolerances[i]:
                following[previous[i]] = following[i]
                previous[following[i]] = previous[i]
                is_kept[i] = False
                has_changed = True
    return is_kept


def compute_halfplanes(vertices: Array) -> tuple[Array, Array]:
    """Return the normals and offsets of half-planes whose intersection is a non-empty polygon."""
    following = np.roll(vertices, -1, axis=0)
    normals = normalize_rows((following - vertices)[:, ::-1] * [1, -1])
    # The endpoint nearer the origin has the smaller round-off.
    is_nearer = compute_squared_norms(vertices) < compute_squared_norms(following)
    offsets = np.einsum("ij,ij->i", normals, np.where(is_nearer[:, None], vertices, following))
    # The bounding box closes a segment or a point.
    return (
        np.vstack([normals, np.eye(2), -np.eye(2)]),
        np.concatenate([offsets, vertices.max(axis=0), -vertices.min(axis=0)]),
    )


def compute_centroid(vertices: Array) -> Array:
    """Return the centroid of a non-empty polygon, shape (2,)."""
    if len(vertices) <= 3:
        return vertices.mean(axis=0)
    spokes = vertices[1:] - vertices[0]
    x, y = (spokes / np.abs(spokes).max(axis=0)).T  # Scaled, so that areas cannot underflow.
    areas = x[:-1] * y[1:] - y[:-1] * x[1:]
    return vertices[0] + np.average(spokes[:-1] + spokes[1:], axis=0, weights=areas) / 3


def interpolate_polygons(first: Array, second: Array, fraction: float) -> Array:
    """Return the Minkowski sum (1 - fraction) * first + fraction * second of non-empty polygons.

    The result has shape (len(first) + len(second), 2), and may have redundant vertices.
    """
    edges = [np.roll(polygon, -1, axis=0) - polygon for polygon in (first, second)]
    x, y = np.concatenate(edges).T
    angles = np.arctan2(y, x)
    is_first = np.argsort(angles) < len(first)
    first_indices = angles[: len(first)].argmin() + np.cumsum(is_first)
    second_indices = angles[len(first) :].argmin() + np.cumsum(~is_first)
    starts = first[first_indices % len(first)]
    return starts + fraction * (second[second_indices % len(second)] - starts)
