"""Access a project's files by name, wherever a module's prefix or a storage provider puts them."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from depthdensity.core.atomic_write import write_atomically, write_text
from depthdensity.pipeline.fingerprints import compute_file_checksum


class LocalStore:
    """Files on this file system. `resolve` maps a name, such as `results/x`, to its path."""

    def __init__(self, resolve: Callable[[str], Any] = str) -> None:
        self.resolve = resolve

    def get_location(self, name: str) -> str:
        """Return the path or URL at which a user finds the file."""
        return str(self.resolve(name))

    @contextmanager
    def retrieve_file(self, name: str) -> Iterator[Path]:
        """Yield a local path with the file's content; the path is absent if the file is."""
        yield Path(self.resolve(name))

    def cache_reads(self) -> Self:
        """Return a copy that reads and hashes each file once, for use before any job runs."""
        store = copy(self)
        vars(store).update(
            read_bytes=cache(self.read_bytes), compute_checksum=cache(self.compute_checksum)
        )
        return store

    def read_bytes(self, name: str) -> bytes:
        """Return the file's content, or raise FileNotFoundError."""
        with self.retrieve_file(name) as path:
            return path.read_bytes()

    def compute_checksum(self, name: str) -> str | None:
        """Return the file's SHA-256, or None if it does not exist."""
        with self.retrieve_file(name) as path:
            return compute_file_checksum(path)

    def list_files(self, directory: str) -> list[str]:
        """Return the names of the files under `directory`, at any depth."""
        root = Path(self.resolve(f"{directory}/"))
        paths = (path for path in root.rglob("*") if path.is_file())
        return [f"{directory}/{path.relative_to(root).as_posix()}" for path in paths]

    def write_text(self, name: str, text: str) -> None:
        """Write the file atomically, and create its directory."""
        path = Path(self.resolve(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, text)

    def copy_file(self, source: str, destination: str) -> None:
        """Copy the file named `source` to the name `destination`."""
        with write_atomically(self.resolve(destination)) as temporary_path:
            shutil.copy2(self.resolve(source), temporary_path)

    def remove_file(self, name: str) -> None:
        """Remove the file, if it exists."""
        Path(self.resolve(name)).unlink(missing_ok=True)


class RemoteStore(LocalStore):
    """Files behind a storage provider, through the interface that its plugin implements."""

    def _get_storage_object(self, name: str) -> Any:
        return self.resolve(name).flags["storage_object"]

    def get_location(self, name: str) -> str:
        """Return the object's URL, without secrets."""
        return self._get_storage_object(name).print_query

    @contextmanager
    def retrieve_file(self, name: str) -> Iterator[Path]:
        """Yield the path of a downloaded copy, which is absent if the file is."""
        storage_object = self._get_storage_object(name)
        with TemporaryDirectory() as directory:
            storage_object.set_local_path(Path(directory, Path(name).name))
            if storage_object.exists():
                storage_object.retrieve_object()
            yield storage_object.local_path()

    def list_files(self, directory: str) -> list[str]:
        """Return the names of the objects under `directory`, at any depth."""
        pattern = self._get_storage_object(f"{directory}/{{name}}")
        prefix = pattern.query.removesuffix("{name}")
        queries = map(str, pattern.list_candidate_matches())  # Some plugins give paths.
        return [
            f"{directory}/{query[len(prefix) :]}" for query in queries if query.startswith(prefix)
        ]

    def write_text(self, name: str, text: str) -> None:
        """Upload `text` as the object `name`."""
        storage_object = self._get_storage_object(name)
        with TemporaryDirectory() as directory:
            storage_object.set_local_path(Path(directory, Path(name).name))
            write_text(storage_object.local_path(), text)
            storage_object.store_object()

    def copy_file(self, source: str, destination: str) -> None:
        """Copy the object named `source` to the name `destination`."""
        storage_object = self._get_storage_object(destination)
        with self.retrieve_file(source) as path:
            storage_object.set_local_path(path)
            storage_object.store_object()

    def remove_file(self, name: str) -> None:
        """Remove the object, if it exists."""
        if (storage_object := self._get_storage_object(name)).exists():
            storage_object.remove()


def open_store(resolve: Callable[[str], Any]) -> LocalStore:
    """Return the store for the paths that Snakemake's `resolve` function gives."""
    is_remote = "storage_object" in getattr(resolve("results"), "flags", {})
    return RemoteStore(resolve) if is_remote else LocalStore(resolve)
