"""Validate Snakemake's `config`, with the details that its YAML 1.1 parser loses.

That parser reads `1:10` as 70 and `1e-3` as text, hides repeated keys and drops line numbers. So
the config files are parsed again, and supply every value that Snakemake's `config` has unchanged
from them. Where a module, a Snakefile or an option has changed a value, `config` supplies it.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from depthdensity.pipeline.reports import check_report
from depthdensity.study.config import merge_config_files, validate_config
from depthdensity.study.config_schema import Config
from depthdensity.study.yaml_file import ConfigError, parse_scalars


def load_workflow_config(
    workflow: Any, config: Mapping[str, Any], on_unavailable: Callable[[str, ConfigError], None]
) -> Config:
    """Return the `config` of a Snakefile or a module, as `validate_config` does."""
    settings = workflow.config_settings
    default_files = [file for file in workflow.configfiles if file not in settings.configfiles]
    files = [*default_files, *settings.configfiles]
    strict_content, locations = merge_config_files(files, settings.config)
    layers = [yaml.safe_load(Path(file).read_bytes()) for file in files]
    baseline: dict[Any, Any] = {}
    for layer in [*layers, settings.config or {}]:
        _update_recursively(baseline, deepcopy(layer))
    # A module may be given one section of its parent's config.
    for key_path, section in _find_study_sections(baseline):
        if not key_path or section["studies"] == config.get("studies"):
            baseline = section
            for key in key_path:
                strict_content = strict_content[key]
            depth = len(key_path)
            locations = {
                path[depth:]: at for path, at in locations.items() if path[:depth] == key_path
            }
            break
    content = _apply_changes(strict_content, baseline, config)
    unchanged_locations = {
        key_path: location
        for key_path, location in locations.items()
        if _get_nested(content, key_path) == _get_nested(strict_content, key_path)
    }
    return validate_config(content, unchanged_locations, check_report, on_unavailable)


def _update_recursively(target: dict[Any, Any], layer: Mapping[Any, Any]) -> None:
    """Merge a config file as Snakemake does."""
    for key, value in layer.items():
        if isinstance(value, Mapping) and isinstance(target.get(key), dict):
            _update_recursively(target[key], value)
        else:
            target[key] = value


def _find_study_sections(
    content: Any, key_path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    if isinstance(content, dict) and "studies" in content:
        yield key_path, content
    elif isinstance(content, dict):
        for key, value in content.items():
            if isinstance(key, str):
                yield from _find_study_sections(value, (*key_path, key))


def _apply_changes(strict: Any, baseline: Any, actual: Any) -> Any:
    """Return `strict` with the changes that turn `baseline` into `actual`."""
    if not all(isinstance(value, Mapping) for value in (strict, baseline, actual)):
        return strict if baseline == actual else parse_scalars(actual)
    names = {key: _get_written_name(key, strict) for key in [*baseline, *actual]}
    result = dict(strict)
    for key, name in names.items():
        if key not in actual:
            result.pop(name, None)
        elif key in baseline and name in strict:
            result[name] = _apply_changes(strict[name], baseline[key], actual[key])
        elif key not in baseline or baseline[key] != actual[key]:
            result[name] = parse_scalars(actual[key])
    if [key for key in actual if key in baseline] != [key for key in baseline if key in actual]:
        return {names[key]: result[names[key]] for key in actual if names[key] in result}
    return result


def _get_written_name(key: Any, strict: Mapping[str, Any]) -> str:
    """Return the key as the file spells it: the name 0.90 reaches Snakemake as the number 0.9."""
    for name in [] if isinstance(key, str) else strict:
        with suppress(yaml.YAMLError):
            if repr(yaml.safe_load(name)) == repr(key):
                return name
    return str(key)


def _get_nested(content: Any, key_path: tuple[Any, ...]) -> Any:
    with suppress(LookupError, TypeError):
        for key in key_path:
            content = content[key]
        return content
    return None
