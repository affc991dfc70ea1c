"""Coverage and held-out scores on dependent rows, averaged over simulated samples.

Usage: python benchmarks/groups.py [REPLICATES]
"""

import sys
from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter

from depthdensity import DepthEnsemble

POINT_COUNT = 1000
AUTOCORRELATION = 0.95
BURN_IN = 300


def simulate_designs(seed: int) -> Iterator[tuple[str, np.ndarray, np.ndarray | None, np.ndarray]]:
    """Yield each design's name, rows, groups if they are passed, and independent new rows."""
    rng = np.random.default_rng(seed)
    for subject_count, reading_count, noise, dim in [
        (100, 3, 0.1, 2),
        (50, 5, 0.5, 5),
        (20, 25, 0.3, 2),
    ]:
        groups = np.arange(subject_count).repeat(reading_count)
        rows = rng.normal(rng.normal(size=(subject_count, dim))[groups], noise)
        points = rng.normal(0, np.hypot(1, noise), (POINT_COUNT, dim))
        name = f"{subject_count} x {reading_count}, noise {noise}, d = {dim}"
        yield f"{name}, groups", rows, groups, points
        yield f"{name}, row order", rows, None, points
    for row_count, dim in [(300, 1), (300, 5), (2000, 2)]:
        innovations = rng.normal(0, np.sqrt(1 - AUTOCORRELATION**2), (BURN_IN + row_count, dim))
        rows = lfilter([1], [1, -AUTOCORRELATION], innovations, axis=0)[BURN_IN:]
        yield f"AR(1), n = {row_count}, d = {dim}", rows, None, rng.normal(size=(POINT_COUNT, dim))


def main() -> None:
    """Print the coverage of the 95% region, and the held-out score minus that of new rows."""
    results: dict[str, list[tuple[float, float]]] = {}
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 20):
        for name, rows, groups, points in simulate_designs(seed):
            model = DepthEnsemble().fit(rows, groups=groups)
            coverage = np.mean(model.hdr_probability(points) <= 0.95)
            optimism = model.loo_score_samples().mean() - model.score_samples(points).mean()
            results.setdefault(name, []).append((coverage, optimism))
    for name, values in results.items():
        means = np.mean(values, axis=0)
        sds = np.std(values, axis=0, ddof=1)
        print(
            f"{name:40} coverage {means[0]:.3f} (SD {sds[0]:.3f}), "
            f"optimism {means[1]:+.2f} (SD {sds[1]:.2f})"
        )


if __name__ == "__main__":
    main()
