"""The schema of a config. config/README.md documents each key."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from depthdensity.core.registry import is_import_path, require_choice
from depthdensity.depths import resolve_depth_alias
from depthdensity.distributions import exists_in_dimension
from depthdensity.study.columns import DESIGN_POINT_COLUMNS, VARIANT_COLUMNS
from depthdensity.study.grid import (
    Entry,
    Scenario,
    Variant,
    assign_column_names,
    check_vary,
    expand_vary,
    flatten_nested_vary,
    format_config_value,
    format_depth_label,
    list_varied_keys,
    validate_label,
    validate_unique,
)
from depthdensity.study.labels import Label, split_label
from depthdensity.study.metric_names import format_metric_name, parse_metric_name

# Lazy, because jobs that only read a study need no estimator.
lazy from depthdensity.study.fitting import takes_depth
lazy from depthdensity.study.metrics import get_metric

MAX_DIM = 1000
MAX_SAMPLE_VALUES = 10**8
DEFAULT_BATCH_SIZE = 1000
MAX_REPLICATES = 10**7
MAX_STORED_TERABYTES = 1
MAX_RESULT_ROWS = 10**8  # One job aggregates them in memory.
# The keys of a nested mapping that hold a built-in name.
NESTED_NAME_KEYS = ("name", "metric", "family")
LABELED_SECTIONS = {
    "distributions": "distribution",
    "datasets": "distribution",
    "estimators": "estimator",
}
Item = TypeVar("Item")


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _reject_text_and_booleans(value: Any) -> Any:
    if isinstance(value, str | bool):
        raise ValueError(
            f"{value!r} is not an integer; write one without quotes, and several as [1, 2, 3]"
        )
    return value


def _convert_names_to_lowercase(value: Any) -> Any:
    """Convert built-in names, which are case-insensitive, to lower case."""
    if isinstance(value, dict):
        return {
            key: _convert_names_to_lowercase(item) if key in NESTED_NAME_KEYS else item
            for key, item in value.items()
        }
    return value.lower() if isinstance(value, str) and not is_import_path(value) else value


def _normalize_depth(value: Any) -> Any:
    return resolve_depth_alias(_convert_names_to_lowercase(value))


def _normalize_entry(entry: dict[str, Any]) -> dict[str, Any]:
    entry = flatten_nested_vary(entry)
    check_vary(entry)
    name_keys = {"family", "method", "depth", "sklearn", "oracle", "contaminate", "rotate"}
    if not is_import_path(method := str(entry.get("method"))) and method.lower() != "r":
        name_keys |= {"kernel", "bandwidth", "k", "boundary", "denominator"}
    entry = {
        key: _convert_names_to_lowercase(value) if key in name_keys else value
        for key, value in entry.items()
    }
    if "vary" in entry:
        entry["vary"] = {
            key: validate_unique([*map(_convert_names_to_lowercase, values)])
            if key in name_keys
            else values
            for key, values in entry["vary"].items()
        }
        # The values keep their spelling, which a user-defined estimator may require.
        validate_unique([*map(resolve_depth_alias, entry["vary"].get("depth", []))])
    return entry


def _move_labels(content: dict[str, Any]) -> dict[str, Any]:
    """Move each `label` and `latex` of a study to `labels`, out of reach of seeds and fits."""
    content = deepcopy(content)
    labels = content.get("labels", {})

    def remove_label(key: str, entry: Any, name: Any = None, with_options: bool = True) -> Any:
        entry, label_fields = split_label(entry)
        if label_fields:
            if key == "depth":
                name = format_depth_label(_convert_names_to_lowercase(entry), with_options)
            elif key == "metric":
                name = format_metric_name(entry)
            if labels.setdefault(key, {}).setdefault(name, label_fields) != label_fields:
                raise ValueError(f"the {key} {name!r} has two different labels; keep one")
        return entry

    for section, key in LABELED_SECTIONS.items():
        if isinstance(entries := content.get(section), dict):
            content[section] = {name: remove_label(key, entries[name], name) for name in entries}
    for key in ("depth", "metric"):
        if (items := content.get(f"{key}s")) is not None:
            content[f"{key}s"] = [remove_label(key, item) for item in _wrap_in_list(items)]
    estimators = content.get("estimators")
    for entry in estimators.values() if isinstance(estimators, dict) else []:
        match entry:
            case {"depth": depth}:
                entry["depth"] = remove_label("depth", depth, with_options=False)
            case {"vary": {"depth": list(depths)}}:
                entry["vary"]["depth"] = [remove_label("depth", depth) for depth in depths]
    return content | {"labels": labels} if labels else content


def _allows_dimension(entry: Entry, dim: int | None) -> bool:
    return dim is None or dim in _wrap_in_list(entry.get("dims", dim))


Count = Annotated[int, BeforeValidator(_reject_text_and_booleans), Field(ge=1)]
Choice = Annotated[str, BeforeValidator(_convert_names_to_lowercase)]
MetricName = Annotated[str, BeforeValidator(format_metric_name)]
OneOrMany = Annotated[list[Item], BeforeValidator(_wrap_in_list), AfterValidator(validate_unique)]
Entries = dict[
    Annotated[str, AfterValidator(validate_label)],
    Annotated[dict[str, Any], AfterValidator(_normalize_entry)],
]


class Section(BaseModel):
    """An immutable part of a config, which rejects an unknown key and suggests the nearest."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, content: Any) -> Any:
        for key in content if isinstance(content, dict) else []:
            require_choice("key", key, cls.model_fields)
        return content


def _require_one_line(text: str) -> str:
    if not (text.strip() and text.isprintable()):
        raise ValueError(
            f"must be one line of text, not {text!r}; "
            "in YAML, write backslashes inside single quotes"
        )
    return text


class LabelFields(Section):
    """The keys that set how an entry is displayed."""

    label: Annotated[str, AfterValidator(_require_one_line)] | None = None
    latex: Annotated[str, AfterValidator(_require_one_line)] | None = None


class Study(Section):
    """One study: its distributions or data sets, estimators, metrics and reports."""

    aims: str = ""
    distributions: Entries = {}
    datasets: Entries = {}
    dims: OneOrMany[Annotated[Count, Field(le=MAX_DIM)]] = []
    sizes: OneOrMany[Annotated[Count, Field(ge=2)]] = []
    replicates: Annotated[Count, Field(le=MAX_REPLICATES)] = 100
    folds: Annotated[Count, Field(ge=2, le=1000)] = 10
    depths: Annotated[
        OneOrMany[Annotated[Any, BeforeValidator(_normalize_depth)]], Field(min_length=1)
    ] = ["mahalanobis"]
    estimators: Annotated[Entries, Field(min_length=1)]
    metrics: OneOrMany[MetricName] = []
    baseline: str | None = None
    fresh_points: Annotated[Count, Field(le=10**6)] = 2000
    probe: OneOrMany[float] = []
    inputs: OneOrMany[str] = []
    chunk: Count | None = None
    reports: dict[str, dict[str, Any] | None] = {}
    # By result column and value. `_move_labels` fills it from the entries.
    labels: dict[str, dict[str, LabelFields]] = {}

    @model_validator(mode="before")
    @classmethod
    def _collect_labels(cls, content: Any) -> Any:
        return _move_labels(content) if isinstance(content, dict) else content

    @model_validator(mode="after")
    def _check_design(self) -> Self:
        if bool(self.distributions) == bool(self.datasets):
            raise ValueError("a study needs either distributions or datasets")
        if self.distributions and not (self.dims and self.sizes):
            raise ValueError("a study of distributions needs dims and sizes")
        if self.datasets and (self.dims or self.sizes or "replicates" in self.model_fields_set):
            raise ValueError("a study of datasets takes folds, not dims, sizes or replicates")
        if max(self.dims, default=0) * max(self.sizes, default=0) > MAX_SAMPLE_VALUES:
            raise ValueError(
                f"size {max(self.sizes)} times dimension {max(self.dims)} is past the limit of "
                f"{MAX_SAMPLE_VALUES:.0e} values in one sample"
            )
        if self.baseline is not None:
            require_choice("baseline", self.baseline, self.estimators)
        return self

    def check_size(self) -> None:
        """Raise ValueError if the samples or the results are too large. Entries must be valid."""
        scenario_counts = {dim: len(self.list_scenarios(dim)) for dim in self.dims}
        column_count = sum(dim * count for dim, count in scenario_counts.items())
        terabytes = 8 * self.replicates * sum(self.sizes) * column_count / 1e12
        if terabytes > MAX_STORED_TERABYTES:
            raise ValueError(
                f"replicates = {self.replicates} with sizes = {self.sizes} and dims = {self.dims} "
                f"stores {terabytes:.3g} TB of samples over all distributions, past the limit of "
                f"{MAX_STORED_TERABYTES} TB"
            )
        if self.datasets:
            key = "folds"
            count = self.folds
            fit_count = len(self.datasets) * len(self.list_variants())
        else:
            key = "replicates"
            count = self.replicates
            fit_count = len(self.sizes) * sum(
                scenario_counts[dim] * len(self.list_variants(dim)) for dim in self.dims
            )
        if (row_count := count * fit_count * len(self.scores)) > MAX_RESULT_ROWS:
            raise ValueError(
                f"{key} = {count}, with {fit_count} fits each and metrics = {self.scores}, gives "
                f"{row_count:,} rows of results, past the limit of {MAX_RESULT_ROWS:,}"
            )

    @property
    def batch_size(self) -> int:
        """The number of replicates in a samples file, and the most in a fit job."""
        return self.chunk or DEFAULT_BATCH_SIZE

    @property
    def scores(self) -> list[str]:
        """The names in `metrics`, or the default metric for this kind of study."""
        return self.metrics or ["log_likelihood" if self.datasets else "ase"]

    def find_metric(self, name: str) -> str:
        """Return the item of `scores` that is `name`, or the only one that adds options to it."""
        if name in self.scores:
            return name
        matches = [score for score in self.scores if parse_metric_name(score)[0] == name]
        if len(matches) > 1:
            raise ValueError(
                f"the metric {name} is listed with several options; "
                f"choose from {', '.join(matches)}"
            )
        if not matches:
            require_choice("metric", name, self.scores)
        return matches[0]

    def get_label(self, key: str, value: Any) -> Label:
        """Return how a value of the result column `key` is displayed."""
        fields = self.labels.get(key, {}).get(value, LabelFields())
        default = get_metric(value).label if key == "metric" else str(value)
        return Label(fields.label or default, fields.latex)

    def list_scenarios(self, dim: int | None = None) -> list[Scenario]:
        """Return all scenarios or, given `dim`, those that run in that dimension."""
        return [
            scenario
            for name, entry in self.distributions.items()
            if _allows_dimension(entry, dim)
            for scenario in self.expand_distribution(name)
            if dim is None or exists_in_dimension(scenario.entry, dim)
        ]

    def expand_distribution(self, name: str) -> Iterator[Scenario]:
        """Yield the scenarios of the distribution `name`: one per varied combination."""
        columns = self._scenario_columns
        for combination, entry in expand_vary(self.distributions[name]):
            varied = {
                columns[key]: format_config_value(value) for key, value in combination.items()
            }
            yield Scenario(name, varied, entry)

    def list_variants(self, dim: int | None = None) -> list[Variant]:
        """Return all variants or, given `dim`, those that run in that dimension."""
        return [
            variant
            for name, entry in self.estimators.items()
            if _allows_dimension(entry, dim)
            for variant in self.expand_estimator(name)
        ]

    def expand_estimator(self, name: str) -> Iterator[Variant]:
        """Yield the variants of the estimator `name`: each varied combination and depth."""
        columns = self._variant_columns
        for combination, entry in expand_vary(self.estimators[name]):
            varied = {
                columns[key]: format_config_value(combination[key])
                for key in combination
                if key in columns
            }
            if not takes_depth(entry):
                if "depth" in combination:  # For example, a tree's depth.
                    yield Variant(name, format_config_value(combination["depth"]), varied, entry)
                else:
                    yield Variant(name, "", varied, entry)
            elif "depth" in entry:
                label = format_depth_label(entry["depth"], with_options="depth" in combination)
                yield Variant(name, label, varied, entry)
            else:
                for depth in self.depths:
                    yield Variant(name, format_depth_label(depth), varied, entry | {"depth": depth})

    @property
    def baseline_variant(self) -> Variant:
        """The first variant of `baseline` or, by default, of the first estimator."""
        return next(self.expand_estimator(self.baseline or next(iter(self.estimators))))

    @property
    def design_point_columns(self) -> list[str]:
        """The result columns that identify a true density, dimension and sample size."""
        return [*DESIGN_POINT_COLUMNS, *self._scenario_columns.values()]

    @property
    def variant_columns(self) -> list[str]:
        """The result columns that identify a variant."""
        return [*VARIANT_COLUMNS, *self._variant_columns.values()]

    def find_scenario(self, row: Mapping[str, Any]) -> Scenario:
        """Return the scenario of a row of results."""
        scenarios = self.expand_distribution(row["distribution"])
        return next(scenario for scenario in scenarios if _matches_row(scenario.varied, row))

    def find_variant(self, row: Mapping[str, Any]) -> Variant:
        """Return the variant of a row of results."""
        return next(
            variant
            for variant in self.expand_estimator(row["estimator"])
            if variant.depth == row["depth"] and _matches_row(variant.varied, row)
        )

    def build_fit_spec(self, variant: Variant) -> dict[str, Any]:
        """Return the part of a job specification that fits and scores `variant`."""
        return variant._asdict() | {
            "metrics": sorted(self.scores),
            "fresh_points": self.fresh_points,
            "probe": self.probe,
        }

    @property
    def aggregation(self) -> dict[str, Any]:
        """The specification of the job that sorts the rows in the config's order and pairs them."""
        variants = self.list_variants()
        scenarios = [
            {"distribution": scenario.name, **scenario.varied} for scenario in self.list_scenarios()
        ]
        return {
            "scenarios": scenarios + [{"distribution": name} for name in self.datasets],
            "variants": [
                {"estimator": variant.estimator, "depth": variant.depth, **variant.varied}
                for variant in variants
            ],
            "sizes": sorted(self.sizes),
            "replicates": self.folds if self.datasets else self.replicates,
            "baseline": variants.index(self.baseline_variant),
            "metrics": self.scores,
        }

    @property
    def _scenario_columns(self) -> dict[str, str]:
        return assign_column_names(list_varied_keys(self.distributions.values()), "distribution")

    @property
    def _variant_columns(self) -> dict[str, str]:
        keys = [key for key in list_varied_keys(self.estimators.values()) if key != "depth"]
        return assign_column_names(keys, "estimator", self._scenario_columns)


def _matches_row(varied: Mapping[str, str], row: Mapping[str, Any]) -> bool:
    return all(row[column] == text for column, text in varied.items())


class Config(Section):
    """A whole config: the seed, the studies, and the names of those to run."""

    seed: Annotated[int, BeforeValidator(_reject_text_and_booleans)]
    run: Annotated[OneOrMany[str], Field(min_length=1)]
    studies: dict[str, Study]
