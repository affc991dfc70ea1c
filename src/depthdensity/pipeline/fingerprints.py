"""Fingerprints and checksums of the code and the files that a result depends on."""

import ast
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution, packages_distributions, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from depthdensity.files import PACKAGE
from depthdensity.study import r_process
from depthdensity.study.datasets import get_source_version
from depthdensity.study.grid import Entry
from depthdensity.study.metric_names import parse_metric_name

# Distribution names, by import name.
LIBRARIES = {
    "numpy": "numpy",
    "scipy": "scipy",
    "numba": "numba",
    "sklearn": "scikit-learn",
    "pandas": "pandas",
}
# Code that cannot change a replicate's scores.
PRESENTATION_PACKAGES = ("report", "papers", "theory", "plotting", "workflow", "cli", "pipeline")
VERSIONED_ELSEWHERE = (*LIBRARIES, "depthdensity", "__main__")
SCRIPT_SUFFIXES = (".py", ".r")
# A file of this many bytes is slow to read, and cannot be rewritten within one tick of the clock.
CHECKSUM_CACHE_THRESHOLD = 10**8
IMPORT_PATH_PATTERN = re.compile(r"(\w+)[.:][\w.:]+")
QUOTED_STRING = re.compile(r"""(?=["']([^"'\n\0]{1,200})["'])""")


def compute_fingerprint(*values: Any) -> str:
    """Return 16 hexadecimal digits of the SHA-256 of `values` as JSON."""
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:16]


def compute_file_checksum(file: str | Path) -> str | None:
    """Return the file's SHA-256, or None if it does not exist."""
    if not os.path.exists(file):
        return None
    status = os.stat(file)
    read = _compute_sha256 if status.st_size < CHECKSUM_CACHE_THRESHOLD else _compute_cached_sha256
    return read(os.path.abspath(file), status.st_ctime_ns)


def _compute_sha256(file: str, change_time_ns: int) -> str:
    """`change_time_ns` is only a key for the cache."""
    with open(file, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


_compute_cached_sha256 = cache(_compute_sha256)


@cache
def get_library_versions() -> dict[str, str]:
    """Return the versions of the numerical libraries, by distribution name."""
    return {name: version(name) for name in LIBRARIES.values()}


@cache
def compute_library_fingerprint(include_presentation: bool = False) -> str:
    """Return a fingerprint of this package's code and of its libraries' versions.

    It covers the code that computes scores and, with `include_presentation`, the rest too.
    """
    files = sorted(
        file
        for pattern in ("*.py", "*.csv", "*.R")
        for file in PACKAGE.rglob(pattern)
        if (file.relative_to(PACKAGE).parts[0] in PRESENTATION_PACKAGES) == include_presentation
    )
    base = (
        [compute_library_fingerprint(), version("matplotlib")]
        if include_presentation
        else get_library_versions()
    )
    return compute_fingerprint(base, [(file.name, compute_file_checksum(file)) for file in files])


class Sources(NamedTuple):
    """A job's dependencies outside this package: files' checksums and packages' versions."""

    files: dict[str, str | None]
    packages: dict[str, str]

    @property
    def fingerprint(self) -> str:
        """It ignores the directories of the files, so that a project can move."""
        named = sorted((os.path.basename(file), str(self.files[file])) for file in self.files)
        return compute_fingerprint(named, self.packages)


# `find_sources`, or a cache of it.
type SourceFinder = Callable[..., Sources]


def find_sources(
    entries: Sequence[Entry], metric_names: Iterable[str] = (), inputs: Iterable[str] = ()
) -> Sources:
    """Return the user's files and the packages that part of a config depends on.

    Any string may name a module or a script. Their dependencies are found by parsing them, so an
    import inside a function counts too.

    Parameters
    ----------
    entries
        Entries of distributions, estimators or data sets.
    metric_names
        The names of metrics, with their options.
    inputs
        The files that the study lists under `inputs`.
    """
    dataset_entries = [entry for entry in entries if not entry.keys() & {"family", "method"}]
    data_files = [*inputs, *(entry["file"] for entry in dataset_entries if "file" in entry)]
    scripts = [str(entry["script"]) for entry in entries if entry.get("method") == "r"]
    data_files += filter(os.path.isfile, scripts)
    metrics = [*map(parse_metric_name, metric_names)]
    pending = [
        found
        for text in {*_iterate_strings([entries, metrics, data_files])}
        for found in _resolve_reference(text)
    ]
    dependencies: set[Path | str] = {Path(file).absolute() for file in data_files}
    visited: set[Path | str] = set()
    while pending:
        if (item := pending.pop()) not in visited:
            visited.add(item)
            pending += _find_dependencies(item) if isinstance(item, Path) else []
    dependencies |= visited
    files = {
        _format_path(file): compute_file_checksum(file)
        for file in dependencies
        if isinstance(file, Path)
    }
    packages = dict(
        pair
        for name in dependencies
        if isinstance(name, str)
        for pair in _get_package_versions(name)
    )
    for entry in entries:
        if entry.get("method") == "r":
            packages[f"script {entry['script']}"] = r_process.get_versions(entry["script"])
        elif entry in dataset_entries and "file" not in entry:
            packages[f"data {entry.get('r') or entry.get('sklearn')}"] = get_source_version(entry)
    return Sources(dict(sorted(files.items())), dict(sorted(packages.items())))


def cache_source_finder() -> SourceFinder:
    """Return `find_sources` with a new cache, so that it reads each set of files once."""
    sources_by_key: dict[str, Sources] = {}

    def find_cached_sources(*parts: Any) -> Sources:
        if (key := compute_fingerprint(parts)) not in sources_by_key:
            sources_by_key[key] = find_sources(*parts)
        return sources_by_key[key]

    return find_cached_sources


def _format_path(file: Path) -> str:
    return (file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file).as_posix()


def _iterate_strings(spec: Any) -> Iterator[str]:
    if isinstance(spec, str):
        yield spec
    elif isinstance(spec, dict | list | tuple):
        for item in spec.values() if isinstance(spec, dict) else spec:
            yield from _iterate_strings(item)


def _resolve_reference(text: str) -> list[Path | str]:
    if os.path.isfile(text):
        return _find_scripts(text, [Path.cwd()])
    path = IMPORT_PATH_PATTERN.fullmatch(text)
    return _find_module(path[1], []) if path else []


def _find_scripts(text: str, directories: Iterable[Path]) -> list[Path | str]:
    paths = (
        directory / text for directory in directories if text.lower().endswith(SCRIPT_SUFFIXES)
    )
    return [Path(os.path.abspath(path)) for path in paths if os.path.isfile(path)]


def _find_module(name: str, directories: Iterable[Path]) -> list[Path | str]:
    """Return a user's source files for the module, or `name` if it is an installed package."""
    if name in VERSIONED_ELSEWHERE:
        return []
    candidates = [directory / f"{name}.py" for directory in directories]
    candidates += [
        directory / name
        for directory in directories
        if os.path.isfile(directory / name / "__init__.py")
    ]
    with suppress(ValueError):  # A module that was made in memory.
        if found := find_spec(name):
            origins = found.submodule_search_locations or [found.origin or name]
            candidates += [Path(origin).absolute() for origin in origins]
    if any(map(_is_installed, candidates)) and name in _get_installed_packages():
        return [name]
    candidates = [candidate for candidate in candidates if not _is_in_standard_library(candidate)]
    files = (file for candidate in candidates for file in (candidate, *candidate.rglob("*.py")))
    return [Path(os.path.abspath(file)) for file in files if os.path.isfile(file)]


def _is_installed(candidate: Path) -> bool:
    """An editable install keeps its metadata elsewhere, so it counts as source."""
    return any(candidate.parent.glob("*.dist-info")) or candidate.parent.name.endswith("-packages")


def _is_in_standard_library(path: Path) -> bool:
    return path.is_relative_to(Path(os.__file__).parent) and "site-packages" not in path.parts


def _find_dependencies(script: Path) -> list[Path | str]:
    """Return the script's imports, and the scripts that it names in strings.

    A directory that it names is searched too, since it may be added to `sys.path`.
    """
    if script.suffix.lower() not in SCRIPT_SUFFIXES:
        return []
    quoted, imported = _parse_references(script.read_bytes())
    directories = {Path.cwd(), script.parent}
    directories |= {
        base / text for base in directories for text in quoted if os.path.isdir(base / text)
    }
    used = [file for text in quoted for file in _find_scripts(text, directories)]
    return used + [found for name in imported for found in _find_module(name, directories)]


@cache
def _parse_references(code: bytes) -> tuple[set[str], set[str]]:
    """Return the quoted strings of a script and, for Python, its top-level imported names."""
    names = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None)
                names += [module] if module else [alias.name for alias in node.names]
    quoted = QUOTED_STRING.findall(code.decode(errors="replace"))
    return {*quoted}, {name.partition(".")[0] for name in names if name != "*"}


_get_installed_packages = cache(packages_distributions)


@cache
def _get_package_versions(module: str) -> list[tuple[str, str]]:
    """Each has a fingerprint of its files, since a package can change and keep its version."""
    found = []
    for package in map(distribution, _get_installed_packages()[module]):
        record = (package.read_text("RECORD") or "").splitlines()
        files = sorted(line for line in record if line.startswith(module) and ".py," in line)
        found.append((package.name, f"{package.version} ({compute_fingerprint(files)})"))
    return found
