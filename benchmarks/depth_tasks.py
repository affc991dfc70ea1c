"""Benchmarks of depths against R packages, for n data rows and m query points in d dimensions."""

from functools import partial

import numpy as np
from comparison import Comparison, check_agreement
from inputs import make_normal
from timing import time_call, time_fastest_r_call, time_r_call

from depthdensity import compute_tukey_region, depth
from depthdensity.depths.bagplot import compute_bagplot

EXACT_R_EXPRESSIONS = {
    "tukey": "ddalpha::depth.halfspace(points, data, exact = TRUE)",
    "simplicial": "ddalpha::depth.simplicial(points, data, exact = TRUE)",
    "spatial": "ddalpha::depth.spatial(points, data)",
    "mahalanobis": "1 / (1 + mahalanobis(points, colMeans(data), cov(data)))",
    "zonoid": "ddalpha::depth.zonoid(points, data)",
}
DDALPHA_OVERFLOW_THRESHOLD = 1292  # From this n, ddalpha's count of triangles overflows.


def compute_simplicial_depth(point, data):
    """Return the planar simplicial depth of a point in general position, by a direct count."""
    n = len(data)
    x, y = (data - point).T
    # For each vertex, the rows within half a turn counterclockwise. With any two of them, it
    # forms a triangle that excludes the point.
    counts = np.array([np.count_nonzero(a * y - b * x > 0) for a, b in zip(x, y, strict=True)])
    return 1 - (counts * (counts - 1.0) / 2).sum() / (n * (n - 1) * (n - 2) / 6)


def compare_exact_depth(name, n, m, d):
    """Compare an exact depth at normal query points."""
    data = make_normal(n, d)
    points = make_normal(m, d, seed=1)
    seconds, depths = time_call(lambda: depth(points, data, name))
    r_seconds, r_depths = time_r_call(EXACT_R_EXPRESSIONS[name], data, points)
    competitor = "base R" if name == "mahalanobis" else "ddalpha"
    if name == "simplicial" and n >= DDALPHA_OVERFLOW_THRESHOLD:
        expected = [compute_simplicial_depth(point, data) for point in points[:10]]
        check = check_agreement(depths[:10], expected, "a direct count", 1e-10)
    else:
        # ddalpha's zonoid depths differ from those of scipy.optimize.linprog by about 1e-6.
        check = check_agreement(depths, r_depths, competitor, 1e-4 if name == "zonoid" else 1e-10)
    return Comparison(seconds, {competitor: r_seconds}, *check)


def compare_exact_tukey(n, d):
    """Compare at 10 data rows, and at 10 points near the centre, where no shortcut applies."""
    data = make_normal(n, d)
    points = np.vstack([data[:10], make_normal(10, d, seed=1) / 3])
    seconds, depths = time_call(lambda: depth(points, data, "tukey"))
    template = 'ddalpha::depth.halfspace(points, data, exact = TRUE, method = "{}")'
    expressions = map(template.format, ("plane", "recursive", "line"))
    r_seconds, r_depths = time_fastest_r_call(expressions, data, points)
    check = check_agreement(depths, r_depths, "ddalpha", 1e-10)
    return Comparison(seconds, {"ddalpha": r_seconds}, *check)


def compare_tukey_descent(n, d):
    """Compare with ddalpha's upper bound from its default 1000 directions, and at equal time."""
    data = make_normal(n, d)
    points = np.vstack([data[:20], make_normal(20, d, seed=1) / 3])
    seconds, bounds = time_call(lambda: depth(points, data, "tukey"))

    def time_r_bound(direction_count):
        expression = f"ddalpha::depth.halfspace(points, data, num.directions = {direction_count})"
        r_seconds, r_bounds = time_r_call(expression, data, points)
        return r_seconds, r_bounds.mean()

    r_seconds, default_bound = time_r_bound(1000)
    _, equal_time_bound = time_r_bound(max(20, round(1000 * seconds / r_seconds)))
    message = (
        f"mean bound {bounds.mean():.4f}, peer's {default_bound:.4f}, "
        f"and {equal_time_bound:.4f} at equal time"
    )
    return Comparison(seconds, {"ddalpha": r_seconds}, message, bounds.mean() < equal_time_bound)


def compare_random_directions(name, n, d):
    """Compare upper bounds from 1000 directions each. The lower mean is the more accurate."""
    data = make_normal(n, d)
    if name == "tukey":
        expression = (
            "ddalpha::depth.space.halfspace(data, nrow(data), FALSE, num.directions = 1000)"
        )
    else:
        expression = "ddalpha::depth.projection(data, data, num.directions = 1000)"
    seconds, bounds = time_call(lambda: depth(data, data, name, directions=1000))
    r_seconds, r_bounds = time_r_call(expression, data, data[:2])
    message = f"mean bound {bounds.mean():.4f}, peer's {r_bounds.mean():.4f}"
    passed = bounds.mean() <= 1.03 * r_bounds.mean()
    return Comparison(seconds, {"ddalpha": r_seconds}, message, passed)


def compare_mcd(n, d):
    """Compare MCD depths of the rows, a tenth of which are outliers."""
    data = make_normal(n, d)
    data[: n // 10] += 6
    expression = "with(robustbase::covMcd(data), 1 / (1 + mahalanobis(points, center, cov)))"
    seconds, depths = time_call(lambda: depth(data, data, "mcd"))
    r_seconds, r_depths = time_r_call(expression, data, data)
    correlation = np.corrcoef(depths, r_depths)[0, 1]
    message = f"correlation {correlation:.3f} with the peer's depths"
    return Comparison(seconds, {"robustbase": r_seconds}, message, correlation > 0.98)


def compare_tukey_region(n, level):
    """Compare one region with aplpack's fastest call on all rows, which gives only their depths."""
    data = make_normal(n, 2)
    seconds, vertices = time_call(lambda: compute_tukey_region(data, level))
    r_seconds, _ = time_r_call("aplpack::hdepth(data, data)", data, data[:2])
    _, r_depths = time_r_call(EXACT_R_EXPRESSIONS["tukey"], data, data)
    is_inside = depth(data, vertices, "tukey") > 0
    error_count = np.count_nonzero(is_inside != (r_depths >= level))
    message = f"{error_count} rows on the wrong side, by ddalpha's exact depth"
    return Comparison(seconds, {"aplpack": r_seconds}, message, error_count == 0)


def compare_bagplot(n, subsample_size):
    """Compare the bagplot's geometry. aplpack subsamples data above its `approx.limit`."""
    data = make_normal(n, 2)
    seconds, bagplot = time_call(lambda: compute_bagplot(data))
    expression = f"aplpack::compute.bagplot(data, approx.limit = {subsample_size})$center"
    r_seconds, r_median = time_r_call(expression, data, data[:2])
    ours, theirs = depth([bagplot.median, r_median], data, "tukey")
    message = f"median's depth {ours:.3f}, peer's {theirs:.3f}"
    return Comparison(seconds, {"aplpack": r_seconds}, message, ours >= theirs)


def generate_tasks():
    """Yield each row's title, and a function that returns its Comparison."""
    for name, n, m, d in [
        ("tukey", 1000, 1000, 2),
        ("tukey", 10_000, 1000, 2),
        ("tukey", 200, 200, 3),
        ("simplicial", 1000, 1000, 2),
        ("simplicial", 10_000, 1000, 2),
        ("spatial", 10_000, 1000, 10),
        ("mahalanobis", 10_000, 10_000, 10),
        ("zonoid", 1000, 1000, 2),
        ("zonoid", 225, 225, 5),
        ("zonoid", 1000, 200, 10),
        *((name, 50, 50, 2) for name in EXACT_R_EXPRESSIONS),
        ("tukey", 50, 50, 3),
        ("simplicial", 50, 50, 3),
    ]:
        title = f"exact {name} depth, n = {n}, m = {m}, d = {d}"
        yield title, partial(compare_exact_depth, name, n, m, d)
    for n, d in [(225, 10), (5000, 5)]:
        yield f"mcd depth, n = m = {n}, d = {d}", partial(compare_mcd, n, d)
    yield "tukey region of depth 0.2, n = 1000", partial(compare_tukey_region, 1000, 0.2)
    for size in 1000, 300:
        yield f"bagplot, n = 1000, peer on {size} rows", partial(compare_bagplot, 1000, size)
    for n, d in [(100, 4), (50, 5)]:
        yield f"exact tukey depth, n = {n}, m = 20, d = {d}", partial(compare_exact_tukey, n, d)
    for n, d in [(1000, 5), (500, 20)]:
        title = f"tukey depth by descent, n = {n}, m = 40, d = {d}"
        yield title, partial(compare_tukey_descent, n, d)
    for name, n, d in [
        ("tukey", 10_000, 5),
        ("tukey", 10_000, 10),
        ("projection", 10_000, 10),
        ("tukey", 50, 5),
        ("projection", 50, 5),
    ]:
        title = f"{name} depth by 1000 directions, n = m = {n}, d = {d}"
        yield title, partial(compare_random_directions, name, n, d)
