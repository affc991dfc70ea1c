"""The replicates of a study: the sample that an estimator is fitted to, and its test points."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from depthdensity.core.atomic_write import write_atomically
from depthdensity.core.seeds import derive_generator
from depthdensity.core.validation import Array, Indices
from depthdensity.densities.base import Density
from depthdensity.distributions import make_distribution
from depthdensity.distributions.observed import SamplingModel
from depthdensity.study.datasets import load_rows_and_folds
from depthdensity.study.grid import Scenario
from depthdensity.study.proposal import fit_proposal

# A job specification: the part of a study that one job depends on, as plain data.
Spec = Mapping[str, Any]


@dataclass
class Replicate:
    """One simulated sample, or one cross-validation fold of a data set.

    Attributes
    ----------
    seed : int
        The config's seed.
    distribution : str
        The name of the distribution or data set.
    n : int
        The sample size; for a data set, the number of rows in all folds.
    number : int
        The index of the replicate or fold.
    sample : ndarray of shape (n_samples, n_features)
        The training data.
    truth : Density or None
        The true density; None for a data set.
    test_point_count : int
        The number of test points to draw from the true density.
    held_out : ndarray of shape (n_points, n_features), or None
        A data set's test points.
    varied : mapping
        The scenario's varied values, as text, by result column.
    stream : str
        The name of the test points' random stream. An oracle tunes on another stream than the one
        that scores it.
    groups : ndarray of shape (n_samples,), or None
        The group of each training row, if the data set has `groups`.
    """

    seed: int
    distribution: str
    n: int
    index: int
    sample: Array
    truth: Density | None
    test_point_count: int = 0
    held_out: Array | None = None
    varied: Mapping[str, str] = field(default_factory=dict)
    stream: str = "fresh"
    groups: Indices | None = None

    @property
    def key(self) -> tuple[str, int, int, int]:
        """The values of the columns `distribution`, `dim`, `n` and `replicate`."""
        return self.distribution, self.sample.shape[1], self.n, self.index

    def derive_generator(self, *purpose: str) -> np.random.Generator:
        """Return a new generator that depends only on `seed`, `key` and `purpose`."""
        return derive_generator(self.seed, *self.key, *purpose)

    def draw_points(self, purpose: str, count: int) -> Array:
        """Draw from the true density on the stream `purpose`, shape (count, n_features)."""
        assert self.truth is not None
        return self.truth.sample(count, self.derive_generator(purpose))

    def compute_true_log_density(self, points: Array) -> Array:
        """Return the true log density at `points`, shape (n_points,)."""
        assert self.truth is not None
        return self.truth.logpdf_validated(points)

    @cached_property
    def test_points(self) -> Array:
        """Draws from the true density, or the held-out rows, shape (n_points, n_features)."""
        if self.held_out is not None:
            return self.held_out
        return self.draw_points(self.stream, self.test_point_count)

    @cached_property
    def test_log_densities(self) -> Array:
        """The true log density at the test points, shape (n_points,)."""
        return self.compute_true_log_density(self.test_points)

    @cached_property
    def sample_log_densities(self) -> Array:
        """The true log density at the sample, shape (n_samples,)."""
        return self.compute_true_log_density(self.sample)

    @cached_property
    def importance_sample(self) -> tuple[Array, Array, Array]:
        """Draws from a proposal fitted to the sample, for an estimate that cannot be sampled.

        Returns
        -------
        points : ndarray of shape (n_points, n_features)
            As many draws as there are test points.
        true_log_densities, proposal_log_densities : ndarray of shape (2 * n_points,)
            At the test points, followed by `points`.
        """
        rng = self.derive_generator(self.stream, "cover")
        proposal = fit_proposal(self.sample, rng)
        points = proposal.sample(len(self.test_points), rng)
        true_log_densities = np.append(
            self.test_log_densities, self.compute_true_log_density(points)
        )
        return (
            points,
            true_log_densities,
            proposal.logpdf_validated(np.vstack([self.test_points, points])),
        )


def simulate_replicate(
    seed: int, name: str, true_density: Density, n: int, index: int, test_point_count: int = 0
) -> Replicate:
    """Simulate one replicate.

    Parameters
    ----------
    seed, name
        The config's seed and the distribution's name, from which the random streams derive.
    true_density
        The density to sample. A `SamplingModel` may rotate it and contaminate the sample.
    n
        The sample size.
    index
        The index of the replicate.
    test_point_count
        The number of test points.

    Returns
    -------
    Replicate
        With a sample of shape (n, n_features).
    """
    true_density = _apply_random_rotation(seed, name, true_density, n, index)
    rng = derive_generator(seed, name, true_density.dim, n, index, "sample")
    if isinstance(true_density, SamplingModel):
        sample = true_density.sample_observed(n, rng)
    else:
        sample = true_density.sample(n, rng)
    return Replicate(seed, name, n, index, sample, true_density, test_point_count)


def _apply_random_rotation(seed: int, name: str, density: Density, n: int, index: int) -> Density:
    """Return `density`, rotated if its entry asks for a new rotation per replicate."""
    if isinstance(density, SamplingModel) and density.rotates:
        rng = derive_generator(seed, name, density.dim, n, index, "rotation")
        return density.rotate_randomly(rng)
    return density


def _iterate_design_points(spec: Spec) -> Iterator[tuple[str, Scenario, Density, int]]:
    """Yield the prefix of the arrays' names, the scenario, the true density and the sample size."""
    for index, fields in enumerate(spec["scenarios"]):
        scenario = Scenario(**fields)
        true_density = make_distribution(scenario.entry, spec["dim"])
        for n in spec["sizes"]:
            yield f"{index}-{n}", scenario, true_density, n


def generate_samples(spec: Spec) -> Iterator[tuple[str, Array]]:
    """Yield the name and value of each array that stores the replicates of the batch `spec`."""
    if "dataset" in spec:
        arrays = load_rows_and_folds(spec["entry"], spec["dataset"], spec["folds"], spec["seed"])
        yield from arrays.items()
        return
    for prefix, scenario, true_density, n in _iterate_design_points(spec):
        for index in range(*spec["replicates"]):
            replicate = simulate_replicate(spec["seed"], scenario.name, true_density, n, index)
            yield f"{prefix}-{index}", replicate.sample


def iterate_replicates(
    spec: Spec, arrays: Mapping[str, Array], test_point_count: int
) -> Iterator[Replicate]:
    """Reconstruct a batch's replicates from its stored arrays.

    Parameters
    ----------
    spec
        The specification of the batch.
    arrays
        The arrays of `generate_samples(spec)`, by name.
    test_point_count
        The number of test points per simulated replicate.

    Yields
    ------
    Replicate
        In the order of scenario, sample size and index.
    """
    seed = spec["seed"]
    if "dataset" in spec:
        rows = arrays["rows"]
        folds = arrays["folds"]
        for fold in range(*spec["replicates"]):
            is_training = folds != fold
            groups = None
            if "groups" in arrays:  # A test row may have a duplicate in another group.
                records = arrays["records"]
                is_training = ~np.isin(records, records[folds == fold])
                groups = arrays["groups"][is_training].astype(np.intp)
            yield Replicate(
                seed,
                spec["dataset"],
                len(rows),
                fold,
                rows[is_training],
                None,
                held_out=rows[folds == fold],
                groups=groups,
            )
        return
    for prefix, scenario, true_density, n in _iterate_design_points(spec):
        for index in range(*spec["replicates"]):
            sample = arrays[f"{prefix}-{index}"]
            rotated = _apply_random_rotation(seed, scenario.name, true_density, n, index)
            yield Replicate(
                seed,
                scenario.name,
                n,
                index,
                sample,
                rotated,
                test_point_count,
                varied=scenario.varied,
            )


def write_samples(spec: Spec, input_paths: Sequence[str], output_paths: Sequence[str]) -> None:
    """Write a batch's samples, one array at a time.

    Parameters
    ----------
    spec
        The specification of the batch.
    input_paths
        Unused; every job has this signature.
    output_paths
        One .npz file.
    """
    (path,) = output_paths
    with write_atomically(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, array in generate_samples(spec):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
