"""Read, merge and validate config files, before any job runs."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from depthdensity.core.registry import MissingDependencyError, allow_local_imports, require_choice
from depthdensity.depths import get_depth_factory
from depthdensity.distributions import exists_in_dimension, make_distribution
from depthdensity.study.config_schema import Config, Count, OneOrMany, Study
from depthdensity.study.datasets import check_dataset_entry
from depthdensity.study.estimator_validation import check_estimator_entry
from depthdensity.study.grid import Entry, format_config_value
from depthdensity.study.metrics import get_metric
from depthdensity.study.yaml_file import ConfigError, KeyPath, parse_scalars, read_yaml

STUDY_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")
MAX_JOBS = 200_000
LIST_VALUED_KEYS = ("dims", "center", "scale", "covariance", "scatter", "components")
# Checks one of a study's reports, given its name and options.
ReportCheck = Callable[[str, Mapping[str, Any], Study], object]
# `_locate_errors`, with the locations and the study's key path bound.
ErrorLocator = Callable[..., AbstractContextManager[None]]


class UnavailableStudyError(ConfigError):
    """A study needs a package, a program or a data set that is not on this machine."""


def load_config(
    files: Sequence[str | Path],
    overrides: Mapping[str, Any] | None = None,
    check_report: ReportCheck | None = None,
) -> Config:
    """Read, merge and validate config files.

    Parameters
    ----------
    files, overrides
        As for `merge_config_files`.
    check_report
        As for `validate_config`.

    Returns
    -------
    Config
        The validated config.
    """
    return validate_config(*merge_config_files(files, overrides), check_report)


def merge_config_files(
    files: Sequence[str | Path], overrides: Mapping[str, Any] | None
) -> tuple[dict[str, Any], dict[KeyPath, str]]:
    """Read config files and merge them, without validation.

    Parameters
    ----------
    files
        YAML files; later ones take precedence. Within a study, a key replaces the whole of its
        earlier value.
    overrides
        Values from the command line, which are merged last.

    Returns
    -------
    merged : dict
        The merged content.
    locations : dict
        The file and line of each key path.
    """
    merged: dict[str, Any] = {}
    locations: dict[KeyPath, str] = {}
    for file in files:
        content, file_locations = read_yaml(file)
        merged = _merge_content(merged, content)
        locations = _remove_replaced_locations(locations, content) | file_locations
    if overrides:
        merged = _merge_content(merged, parse_scalars(dict(overrides)))
        locations = _remove_replaced_locations(locations, overrides)
    return merged, locations


def validate_config(
    merged: Mapping[str, Any],
    locations: dict[KeyPath, str],
    check_report: ReportCheck | None,
    on_unavailable: Callable[[str, ConfigError], None] | None = None,
) -> Config:
    """Validate merged content, and the entries of each study that it runs.

    Parameters
    ----------
    merged, locations
        The result of `merge_config_files`.
    check_report
        Called with each report's name, options and study. If None, reports are not checked.
    on_unavailable
        Called with the name and the error of each study that lacks a dependency, which is then
        removed from `run`. If None, or if no study remains, the error is raised.

    Returns
    -------
    Config
        The validated config.

    Raises
    ------
    ConfigError
        With the key path and the location of the first invalid value.
    """
    allow_local_imports()
    if isinstance(merged.get("studies"), dict):
        merged = {"run": list(merged["studies"]), **merged}
    with _locate_errors(locations):
        config = Config.model_validate(merged)
    errors: dict[str, ConfigError] = {}
    for index, name in enumerate(config.run):
        with _locate_errors(locations, "run", index):
            require_choice("study", name, config.studies)
            if not STUDY_NAME_PATTERN.fullmatch(name) or name.lower() == "reference":
                raise ValueError(
                    f"the study name {name!r} is not a valid directory name: "
                    "use letters, digits, _ and -, and not 'reference'"
                )
        locate_errors = partial(_locate_errors, locations, "studies", name)
        try:
            _check_study(config.studies[name], locate_errors, check_report)
        except UnavailableStudyError as error:
            errors[name] = error
    available_names = [name for name in config.run if name not in errors]
    for name, reason in errors.items():
        if not on_unavailable or not available_names:
            raise reason
        on_unavailable(name, reason)
    return config.model_copy(update={"run": available_names})


def _merge_content(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    merged = old | new
    if isinstance(old.get("studies"), dict) and isinstance(new.get("studies"), dict):
        merged["studies"] = dict(old["studies"])
        for name, study in new["studies"].items():
            old_study = old["studies"].get(name)
            are_mappings = isinstance(old_study, dict) and isinstance(study, dict)
            merged["studies"][name] = old_study | study if are_mappings else study
        if "run" not in new and isinstance(old.get("run"), list):
            added_names = [name for name in new["studies"] if name not in old["studies"]]
            merged["run"] = old["run"] + added_names
    return merged


def _remove_replaced_locations(
    locations: dict[KeyPath, str], new: Mapping[str, Any]
) -> dict[KeyPath, str]:
    def is_replaced(key_path: KeyPath) -> bool:
        merge_depth = 3 if key_path[0] == "studies" else 1
        content: Any = new
        for key in key_path[:merge_depth]:
            if not isinstance(content, Mapping):
                break
            if key not in content:
                return False
            content = content[key]
        return True

    return {path: location for path, location in locations.items() if not is_replaced(path)}


@contextmanager
def _locate_errors(locations: dict[KeyPath, str], *key_path: str | int) -> Iterator[None]:
    """Convert an error in the block to a ConfigError at `key_path`."""
    try:
        yield
    except ValidationError as error:
        first_error = error.errors()[0]
        message = first_error["msg"].removeprefix("Value error, ")
        raise _make_config_error((*key_path, *first_error["loc"]), message, locations) from None
    except MissingDependencyError as error:
        located_error = _make_config_error(key_path, str(error), locations)
        raise UnavailableStudyError(*located_error.args) from None
    except (ValueError, TypeError) as error:
        raise _make_config_error(key_path, str(error), locations) from None


def _make_config_error(
    key_path: KeyPath, message: str, locations: dict[KeyPath, str]
) -> ConfigError:
    """Prefix `message` with `key_path` and the location of its longest known prefix."""
    if unknown_key := re.match(r"unknown key '(.*?)';", message):
        key_path = (*key_path, unknown_key[1])
    prefixes = (key_path[:length] for length in range(len(key_path), 0, -1))
    location = next((locations[prefix] for prefix in prefixes if prefix in locations), "config")
    dotted_path = ".".join(key for key in key_path if isinstance(key, str) and key != "[key]")
    return ConfigError(": ".join(filter(None, [location, dotted_path, message])))


@contextmanager
def _suggest_vary(entry: Entry) -> Iterator[None]:
    """Add a hint to a ValueError, since a list in place of a scalar usually means `vary`."""
    try:
        yield
    except MissingDependencyError:
        raise
    except ValueError as error:
        for key, value in entry.items():
            if isinstance(value, list) and key not in LIST_VALUED_KEYS:
                hint = f"to try several values, write vary: {format_config_value({key: value})}"
                raise ValueError(f"{error}; {hint}") from None
        raise


def _get_entry_dims(entry: Entry, study: Study) -> list[int]:
    """Return the study's dimensions that the entry's `dims` allows."""
    dims = TypeAdapter(OneOrMany[Count]).validate_python(entry.get("dims", study.dims))
    if "dims" in entry and not set(dims) & set(study.dims):
        raise ValueError(f"{dims} has none of the study's dims, {study.dims}")
    return [dim for dim in study.dims if dim in dims]


def _check_study(
    study: Study, locate_errors: ErrorLocator, check_report: ReportCheck | None
) -> None:
    for name, entry in study.distributions.items():
        with locate_errors("distributions", name, "dims"):
            dims = _get_entry_dims(entry, study)
        with locate_errors("distributions", name), _suggest_vary(entry):
            for scenario in study.expand_distribution(name):
                unsupported = [dim for dim in dims if not exists_in_dimension(scenario.entry, dim)]
                if unsupported == dims or (unsupported and "dims" in entry):
                    make_distribution(scenario.entry, unsupported[0])  # Raises with the reason.
    for index, file in enumerate(study.inputs):
        with locate_errors("inputs", index):
            if not Path(file).is_file():
                raise MissingDependencyError(f"there is no file {file!r}")
    for name, entry in study.datasets.items():
        with locate_errors("datasets", name):
            check_dataset_entry(entry)
    for index, depth in enumerate(study.depths):
        with locate_errors("depths", index):
            get_depth_factory(depth)
    for index, metric in enumerate(study.metrics):
        with locate_errors("metrics", index):
            if get_metric(metric).needs_true_density and study.datasets:
                raise ValueError(f"{metric} needs a true density, which a data set does not have")
    with locate_errors("probe"):
        if len(study.probe) > (min_dim := min(study.dims, default=0)):
            raise ValueError(
                f"has {len(study.probe)} values, more than the smallest dimension, {min_dim}"
            )
    for name, entry in study.estimators.items():
        with locate_errors("estimators", name, "dims"):
            dims = _get_entry_dims(entry, study)
        with locate_errors("estimators", name), _suggest_vary(entry):
            for variant in study.expand_estimator(name):
                check_estimator_entry(
                    variant.entry, dims, study.sizes, study.fresh_points, study.scores
                )
    with locate_errors("replicates"):
        study.check_size()
    with locate_errors("chunk"):
        _check_job_count(study)
    if check_report:
        for name, options in study.reports.items():
            with locate_errors("reports", name):
                check_report(name, options or {}, study)


def _check_job_count(study: Study) -> None:
    jobs_per_chunk = sum(
        len(study.list_scenarios(dim)) * len(study.list_variants(dim)) for dim in study.dims
    )
    job_count = len(range(0, study.replicates, study.batch_size)) * jobs_per_chunk
    if job_count > MAX_JOBS:
        raise ValueError(
            f"chunk = {study.batch_size} gives {job_count} jobs, past the limit of {MAX_JOBS}; "
            "increase chunk"
        )
