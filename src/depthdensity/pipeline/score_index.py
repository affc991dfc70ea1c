"""The index of a study's scores files: which fits each file holds, and which fits are missing.

The main process writes the index before it starts a job, with the files that it plans as well as
those that exist. So a process on a cluster node builds the same jobs from it, whichever have ended.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from depthdensity.pipeline.store import LocalStore
from depthdensity.study.plan import FitRange

# Whether each fit is selected, shape (n_sizes, n_replicates).
type FitMask = NDArray[np.bool_]


class IndexEntry(NamedTuple):
    """The content of one scores file.

    Attributes
    ----------
    group : str
        The fingerprint of its `FitGroup`.
    samples : str
        The name of the samples file that its job reads.
    ranges : list
        Its fits.
    metrics : dict
        The fingerprint of each of its metrics, by name.
    """

    group: str
    samples: str
    ranges: Sequence[FitRange]
    metrics: dict[str, str]


# By file name, oldest first. Where two files have a row, the later one supplies it.
type ScoreIndex = dict[str, IndexEntry]


def get_index_name(study: str) -> str:
    """Return the name of the study's index."""
    return f"results/{study}/cells/index.json"


def read_index(store: LocalStore, study: str) -> ScoreIndex:
    """Return the study's index. A missing or damaged index has no entry."""
    try:
        content = json.loads(store.read_bytes(get_index_name(study)))
        return {name: IndexEntry(**fields) for name, fields in content.items()}
    except FileNotFoundError, ValueError, TypeError, AttributeError:
        return {}


def write_index(store: LocalStore, study: str, index: ScoreIndex) -> None:
    """Write the study's index, unless it has this content already."""
    if list(read_index(store, study).items()) != list(index.items()):
        lines = (f'"{name}": {json.dumps(entry._asdict())}' for name, entry in index.items())
        store.write_text(get_index_name(study), "{\n" + ",\n".join(lines) + "\n}\n")


@dataclass
class FitGroup:
    """The fits of one variant to one scenario in one dimension, or to one data set.

    Attributes
    ----------
    fingerprint : str
        It covers all that the scores depend on, except the sizes, replicates and metrics.
    sizes, replicate_count, metrics
        What the config requests; `metrics` is as for `IndexEntry`.
    entries : dict
        The part of the index that is valid for this group.
    """

    fingerprint: str
    sizes: list[int]
    replicate_count: int
    metrics: dict[str, str]
    entries: ScoreIndex = field(default_factory=dict)

    def add_entry(self, name: str, entry: IndexEntry) -> None:
        """Add the entry as the latest, unless one of its metrics has changed since."""
        if all(self.metrics.get(metric, old) == old for metric, old in entry.metrics.items()):
            self.entries.pop(name, None)
            self.entries[name] = entry

    def find_missing_fits(self, retried_fits: Mapping[str, Sequence[FitRange]]) -> FitMask:
        """Return the fits that lack a metric. `retried_fits` are those to repeat, by file name."""
        is_missing = self._create_row_mask()
        for name, entry in self.entries.items():
            for ranges, value in [(entry.ranges, False), (retried_fits.get(name, []), True)]:
                for rows in self._locate_rows(entry, ranges):
                    is_missing[rows] = value
        return np.any(is_missing, axis=0)

    def list_used_files(self) -> list[str]:
        """Return the names of the files that supply a requested row, oldest first."""
        is_missing = self._create_row_mask()
        names: dict[str, None] = {}
        for name, entry in reversed(self.entries.items()):
            for rows in self._locate_rows(entry, entry.ranges):
                if is_missing[rows].any():
                    names[name] = None
                    is_missing[rows] = False
        return list(reversed(names))

    def list_retained_files(self) -> list[str]:
        """Return the used files, and those with a size, replicate or metric that may return."""
        return self.list_used_files() + [
            name
            for name, entry in self.entries.items()
            if entry.metrics.keys() - self.metrics.keys()
            or any(
                n not in self.sizes or stop > self.replicate_count for n, _, stop in entry.ranges
            )
        ]

    def _create_row_mask(self) -> NDArray[np.bool_]:
        return np.ones((len(self.metrics), len(self.sizes), self.replicate_count), bool)

    def _locate_rows(
        self, entry: IndexEntry, ranges: Sequence[FitRange]
    ) -> Iterator[tuple[list[int], int, slice]]:
        """Yield indices into the row mask, for the entry's requested metrics and sizes."""
        metric_indices = [i for i, metric in enumerate(self.metrics) if metric in entry.metrics]
        for n, start, stop in ranges:
            if n in self.sizes:
                yield metric_indices, self.sizes.index(n), slice(start, stop)


def partition_fits(
    mask: FitMask, sizes: Sequence[int], first_replicate: int, part_count: int
) -> Iterator[list[FitRange]]:
    """Yield the ranges of at most `part_count` parts of `mask`, with similar numbers of fits.

    A part has consecutive replicates at every size, since a fit's cost depends on its size.
    """
    fit_counts = mask.sum(axis=0)
    parts = (fit_counts.cumsum() - fit_counts) * part_count // fit_counts.sum()
    for part in np.unique(parts[fit_counts > 0]):
        ranges: list[FitRange] = []
        for n, is_selected in zip(sizes, mask & (parts == part), strict=True):
            edges = np.flatnonzero(np.diff(is_selected, prepend=False, append=False))
            ranges += [[n, *pair] for pair in (first_replicate + edges).reshape(-1, 2).tolist()]
        yield ranges
