"""The keys that declared tables and figures share, and their check against the study."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

# Planning a run checks the declarations, and must not pay for importing pandas.
lazy import pandas as pd

from depthdensity.core.registry import require_choice
from depthdensity.study.config_schema import MetricName, OneOrMany, Section, Study
from depthdensity.study.grid import format_config_value

# The widths of a column and of the text in a two-column article, in inches.
WIDTH_INCHES = {"column": 3.1, "text": 6.5}
MIN_WIDTH_INCHES = 1.5
MAX_WIDTH_INCHES = 20
NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,79}")
Design = list[dict[str, str]]


def _validate_name(name: str) -> str:
    if not NAME_PATTERN.fullmatch(name):
        raise ValueError(f"{name!r} is not a valid file name: use letters, digits, _ and -")
    return name


def _validate_width(width: Any) -> str | float:
    is_number = isinstance(width, int | float) and MIN_WIDTH_INCHES <= width <= MAX_WIDTH_INCHES
    if not (is_number or width in list(WIDTH_INCHES)):
        raise ValueError(
            f"unknown width {width!r}; choose column, text, or a number of inches from "
            f"{MIN_WIDTH_INCHES} to {MAX_WIDTH_INCHES}"
        )
    return width


DeclarationName = Annotated[str, BeforeValidator(str), AfterValidator(_validate_name)]
# A value as the result files have it.
KeyValue = Annotated[str, BeforeValidator(format_config_value)]


class Declaration(Section):
    """The keys of any entry of `tables` or `figures`. config/README.md documents them.

    Validation with the context `{"study": study}` also checks the entry against that study.
    """

    module: ClassVar[str]

    metric: MetricName | None = None
    where: dict[str, Annotated[OneOrMany[KeyValue], Field(min_length=1)]] = {}
    scale: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1
    caption: str = ""
    width: Annotated[Any, AfterValidator(_validate_width)] = "text"

    @property
    def width_inches(self) -> float:
        """`width` as a number."""
        return WIDTH_INCHES.get(self.width, self.width)

    def get_metric_name(self, study: Study) -> str:
        """Return `metric` or, by default, the study's first metric."""
        return study.find_metric(self.metric) if self.metric else study.scores[0]

    @model_validator(mode="after")
    def _check_against_study(self, info: ValidationInfo) -> Self:
        if info.context:
            study = info.context["study"]
            self.get_metric_name(study)  # Raises if the study lacks the metric.
            self.check_layout(study, self.select_design(study))
        return self

    def check_layout(self, study: Study, design: Design) -> None:
        """Raise ValueError unless the entry can show `design`, the result of `select_design`."""
        raise NotImplementedError

    def select_design(self, study: Study) -> Design:
        """Return the key values of each design point and variant that `where` selects.

        Raises
        ------
        ValueError
            If `where` has a key or a value that the study does not, or selects nothing.
        """
        design = list_design(study)
        require_keys(self.where, design)
        for key, values in self.where.items():
            choices = [value for value in dict.fromkeys(row[key] for row in design) if value]
            for value in values:
                require_choice(key, value, choices)
        selected = [
            row
            for row in design
            if all(row[key] in ("", *values) for key, values in self.where.items())
        ]
        if not selected:
            raise ValueError(f"the study runs nothing where {format_config_value(self.where)}")
        return selected


def list_design(study: Study) -> Design:
    """Return the key values, as text, of each design point and variant that the study runs.

    A data set determines its own `dim` and `n`, so those are not keys of a study of data sets.
    """
    keys = [*study.design_point_columns, *study.variant_columns]
    if study.datasets:
        keys = [key for key in keys if key not in ("dim", "n")]
    design = []
    dims: Sequence[int | None] = study.dims or [None]
    for dim in dims:
        design_points = [{"distribution": name} for name in study.datasets] or [
            {"distribution": scenario.name, **scenario.varied, "dim": str(dim), "n": str(size)}
            for scenario in study.list_scenarios(dim)
            for size in study.sizes
        ]
        variants = [
            {"estimator": variant.estimator, "depth": variant.depth, **variant.varied}
            for variant in study.list_variants(dim)
        ]
        design += [
            dict.fromkeys(keys, "") | design_point | variant
            for design_point in design_points
            for variant in variants
        ]
    return design


def require_keys(keys: Iterable[str], design: Design) -> None:
    """Raise ValueError unless each of `keys` is a key of `design`, and occurs once."""
    keys = list(keys)
    for key in keys:
        require_choice("result key", key, design[0])
        if keys.count(key) > 1:
            raise ValueError(f"the key {key!r} is used twice; keep one")


def list_unassigned_keys(assigned_keys: Sequence[str], design: Design) -> list[str]:
    """Return the other keys that vary while `assigned_keys` are constant, in the order of `design`.

    A layout must show these too, or else one entry of it would stand for several results.
    """
    keys = list(assigned_keys)
    for key in design[0]:
        combinations = {tuple(row[name] for name in [*keys, key]) for row in design}
        if len(combinations) > len({combination[:-1] for combination in combinations}):
            keys.append(key)
    return keys[len(assigned_keys) :]


def filter_rows(rows: pd.DataFrame, where: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """Keep the rows of results that have one of the values of each key of `where`.

    A row to which a key does not apply, such as a kernel estimator's to `depth`, is kept.
    """
    for key, values in where.items():
        rows = rows[rows[key].astype(str).isin(["", *map(str, values)])]
    return rows
