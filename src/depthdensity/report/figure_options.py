"""The keys of an entry of `figures`."""

from collections import defaultdict
from collections.abc import Iterable
from math import isfinite
from typing import Annotated, ClassVar, NamedTuple

from pydantic import AfterValidator

from depthdensity.core.registry import require_choice
from depthdensity.report.declarations import (
    Declaration,
    Design,
    list_unassigned_keys,
    require_keys,
)
from depthdensity.report.labels import sort_design_columns
from depthdensity.study.config_schema import Choice, OneOrMany, Study
from depthdensity.study.metrics import get_metric

KINDS = ("line", "boxplot", "ratio")
MAX_PANELS = 60
# With more series than this, a line plot needs five x values to be preferred to a dot plot.
SERIES_COUNT_THRESHOLD = 9


class Layout(NamedTuple):
    """The keys that a figure shows along its x axis, as series and as panels."""

    x_keys: list[str]
    series_keys: list[str]
    panel_keys: list[str]


def _validate_kind(name: str) -> str:
    require_choice("kind", name, KINDS)
    return name


class FigureOptions(Declaration):
    """A figure of one metric. config/README.md documents each key."""

    module: ClassVar[str] = "depthdensity.report.general_figure"

    kind: Annotated[Choice, AfterValidator(_validate_kind)] = "line"
    x: str | None = None
    color: str = "estimator"
    panels: OneOrMany[str] = []

    def check_layout(self, study: Study, design: Design) -> None:
        """Raise ValueError unless the keys are in `design`, and `kind` suits the metric."""
        require_keys(filter(None, [self.x, *self.panels]), design)
        require_keys([self.color], design)
        if self.kind == "ratio":
            self._check_ratio(study, design)
        panel_keys = self.plan_layout(study).panel_keys
        panel_count = len({tuple(row[key] for key in panel_keys) for row in design})
        if panel_count > MAX_PANELS:
            raise ValueError(
                f"{panel_count} panels, one per {' and '.join(panel_keys)}, exceed the limit of "
                f"{MAX_PANELS}; select fewer with where"
            )

    def _check_ratio(self, study: Study, design: Design) -> None:
        metric_name = self.get_metric_name(study)
        if get_metric(metric_name).comparison != "ratio":
            raise ValueError(
                f"kind: ratio needs an error metric, which {metric_name} is not; "
                "choose from line, boxplot"
            )
        if self.scale != 1:
            raise ValueError(f"scale={self.scale:g} does not apply to a ratio; omit it")
        variant_keys = {study.find_variant(row).key for row in design}
        if variant_keys == {study.baseline_variant.key}:
            raise ValueError(
                f"kind: ratio needs an estimator other than the baseline, "
                f"{study.baseline_variant.label}; select one, or choose from line, boxplot"
            )

    def plan_layout(self, study: Study) -> Layout:
        """Assign each key that varies to the x axis, the series or the panels.

        An estimator's depth and varied parameters stay with it, unless they are assigned
        elsewhere. Any other key that the entry omits is added to the panels.
        """
        design = self.select_design(study)
        x = self.x or self._choose_x_key(study, design)
        variant_keys = [key for key in study.variant_columns if key not in self.panels]
        if x is None and "estimator" in self.panels:
            x_keys = [key for key in design[0] if key not in (*study.variant_columns, *self.panels)]
        elif x in (None, "estimator"):
            x_keys = [key for key in variant_keys if key == "estimator" or key != self.color]
        else:
            x_keys = [str(x)]
        series_keys = [self.color]
        if self.color == "estimator" and "estimator" in self.panels:
            series_keys = [key for key in study.variant_columns if key != x]
        elif self.color == "estimator":
            series_keys += [key for key in variant_keys if key not in ("estimator", x)]
        elif self.color in variant_keys and "estimator" not in (*x_keys, *self.panels):
            series_keys = [key for key in variant_keys if key != x]
        # A key that only some distributions vary has no meaning apart from their names.
        partial_keys = [
            key
            for key in study.design_point_columns
            if key not in (*self.panels, *x_keys, *series_keys)
            and any(row.get(key) == "" for row in design)
        ]
        if x == "distribution":
            x_keys += partial_keys
        if self.color == "distribution":
            series_keys += partial_keys
        assigned_keys = [*self.panels, *x_keys, *series_keys]
        panel_keys = [*self.panels, *list_unassigned_keys(assigned_keys, design)]
        # A distribution or an estimator that differs between panels is named in their titles.
        for key in ("estimator", "distribution"):
            if key not in (*assigned_keys, *panel_keys) and len({row[key] for row in design}) > 1:
                panel_keys.insert(0, key)
        return Layout(
            sort_design_columns(x_keys),
            series_keys,
            panel_keys if self.panels else sort_design_columns(panel_keys),
        )

    def _choose_x_key(self, study: Study, design: Design) -> str | None:
        """Return the numeric key with the most values per line, or None if it has too few."""
        value_counts = {}
        for key in reversed(design[0]):
            values_by_line = defaultdict(set)
            for row in design:
                if row[key]:
                    values_by_line[tuple((row | {key: ""}).values())].add(row[key])
            is_free = key not in (self.color, *self.panels, "distribution", "estimator")
            if is_free and values_by_line and all(map(are_numbers, values_by_line.values())):
                value_counts[key] = max(map(len, values_by_line.values()))
        for key in sorted(value_counts, key=lambda key: -value_counts[key]):
            series_keys = [other for other in study.variant_columns if other != key]
            series_count = len({tuple(row[other] for other in series_keys) for row in design})
            min_value_count = 3 if key in ("n", "dim") else 2
            if value_counts[key] >= (
                5 if series_count > SERIES_COUNT_THRESHOLD else min_value_count
            ):
                return key
        return None


def are_numbers(values: Iterable[str]) -> bool:
    """Return whether every value is the text of a finite number."""
    try:
        return all(isfinite(float(value)) for value in values)
    except ValueError:
        return False
