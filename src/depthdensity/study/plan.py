"""Partition a study into jobs, each with the part of the config that it depends on."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from depthdensity.study.columns import DATASET_SIZE
from depthdensity.study.config_schema import Study
from depthdensity.study.grid import Scenario, Variant
from depthdensity.study.samples import Replicate, Spec, generate_samples, iterate_replicates

# [n, start, stop]: the fits to the replicates from start to stop - 1 at the sample size n.
type FitRange = Sequence[int]


def count_fits(ranges: Iterable[FitRange]) -> int:
    """Return the number of fits in `ranges`."""
    return sum(stop - start for _, start, stop in ranges)


def make_slug(*names: str) -> str:
    """Return a file name for any text, with a hash that distinguishes case and punctuation."""
    text = "-".join(filter(None, names))
    digest = hashlib.sha256(repr(names).encode()).hexdigest()[:6]
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', text)[:60].strip('-')}-{digest}"


@dataclass
class Plan:
    """The specifications of a study's jobs.

    A batch is one chunk of replicates of one scenario in one dimension, or one data set. A fit job
    is one variant on one batch; the pipeline narrows its `ranges` to the fits that are missing.

    Attributes
    ----------
    seed : int
        The config's seed.
    study : Study
        The validated study.
    batches : dict
        The specification of each job that generates samples, by batch name.
    fits : dict
        The specification of each fit job, by batch name and variant name.
    """

    seed: int
    study: Study
    batches: dict[str, Spec] = field(default_factory=dict)
    fits: dict[tuple[str, str], Spec] = field(default_factory=dict)
    _variant_specs_by_dim: dict[int | None, dict[str, dict[str, Any]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        study = self.study
        for name, entry in study.datasets.items():
            spec = {"dataset": name, "entry": entry, "folds": study.folds}
            self._add_batch(make_slug(name), spec | {"replicates": [0, study.folds]})
        for dim in study.dims:
            for scenario in map(_sort_entry_keys, study.list_scenarios(dim)):
                # Sorted, so that reordering the config recomputes nothing.
                design = {"scenarios": [scenario._asdict()], "sizes": sorted(study.sizes)}
                for start in range(0, study.replicates, study.batch_size):
                    stop = min(start + study.batch_size, study.replicates)
                    self._add_batch(
                        f"{make_slug(*scenario.key)}-d{dim}-r{start}",
                        design | {"dim": dim, "replicates": [start, stop]},
                    )

    @property
    def replicate_count(self) -> int:
        """The number of replicates or folds per design point."""
        return self.study.folds if self.study.datasets else self.study.replicates

    @property
    def row_count(self) -> int:
        """The number of rows in replicates.csv."""
        return sum(spec["fits"] * len(spec["metrics"]) for spec in self.fits.values())

    def _add_batch(self, batch_name: str, batch_spec: dict[str, Any]) -> None:
        batch_spec = batch_spec | {"seed": self.seed}
        self.batches[batch_name] = batch_spec
        ranges = [[n, *batch_spec["replicates"]] for n in batch_spec.get("sizes", [DATASET_SIZE])]
        extent = {"samples": batch_spec, "ranges": ranges, "fits": count_fits(ranges)}
        for variant_name, spec in self._get_variant_specs(batch_spec.get("dim")).items():
            self.fits[batch_name, variant_name] = spec | extent

    def _get_variant_specs(self, dim: int | None) -> dict[str, dict[str, Any]]:
        if dim not in self._variant_specs_by_dim:
            variants = map(_sort_entry_keys, self.study.list_variants(dim))
            self._variant_specs_by_dim[dim] = {
                make_slug(*variant.key): self.study.build_fit_spec(variant) for variant in variants
            }
        return self._variant_specs_by_dim[dim]


def generate_replicate(fit_spec: Spec, index: int) -> Iterator[Replicate]:
    """Yield replicate `index` at each design point of a fit job."""
    batch_spec = {**fit_spec["samples"], "replicates": [index, index + 1]}
    arrays = dict(generate_samples(batch_spec))
    return iterate_replicates(batch_spec, arrays, fit_spec["fresh_points"])


def _sort_entry_keys[Item: (Scenario, Variant)](item: Item) -> Item:
    return item._replace(entry=dict(sorted(item.entry.items())))
