import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from matplotlib.path import Path

from depthdensity.cli import main
from depthdensity.distributions import make_distribution
from depthdensity.study.metrics import compute_l1_error

FIVE_POINTS = np.array([[0, 0], [1, 0], [0, 2], [3, 1], [2, 4]], dtype=float)


def sample_normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def sample_family(family, dim, size, seed=0, **options):
    """A sample, and a function that gives a fitted model's L1 error."""
    truth = make_distribution({"family": family, **options}, dim)
    rng = np.random.default_rng(seed)
    sample = truth.sample(size, rng)
    test_points = truth.sample(3000, rng)
    return sample, lambda model: compute_l1_error(
        model.score_samples(test_points), truth.logpdf(test_points)
    )


def make_plane_grid(half_width, grid_size):
    """Cell centres of a square grid, and the area of a cell."""
    axis = (np.arange(grid_size) + 0.5) / grid_size * 2 * half_width - half_width
    return np.dstack(np.meshgrid(axis, axis)).reshape(-1, 2), (2 * half_width / grid_size) ** 2


def evaluate_in_r(package, expression, data, directory):
    """Return the numbers of an R expression in `data`. Skip the test without R or `package`."""
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    missing_status = 3
    np.savetxt(directory / "data.txt", data)
    (directory / "script.R").write_text(f"""
        if (!require({package})) quit(status = {missing_status})
        data <- as.matrix(read.table("data.txt"))
        writeBin(as.double({{{expression}}}), "result")
    """)
    process = subprocess.run(["Rscript", "script.R"], cwd=directory, capture_output=True, text=True)
    if process.returncode == missing_status:
        pytest.skip(f"the R package {package} is not installed")
    assert process.returncode == 0, process.stderr
    return np.fromfile(directory / "result")


def get_contour_paths(ax):
    """Return the paths, outermost first."""
    (contours,) = [artist for artist in ax.collections if isinstance(artist, ContourSet)]
    return contours.get_paths()


def compute_coverage(contour, points):
    polygons = contour.to_polygons(closed_only=True)
    return (sum(Path(polygon).contains_points(points) for polygon in polygons) % 2).mean()


def run_fit(options):
    assert main(["fit", "data.csv", "--output", "out.csv", *options.split()]) == 0
    return pd.read_csv("out.csv")
