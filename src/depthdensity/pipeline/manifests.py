"""Compare outputs that have fixed names with the manifest of the job that wrote them."""

import json
from collections.abc import Iterator
from itertools import count
from pathlib import PurePosixPath
from typing import Any

from depthdensity.pipeline.jobs import Job
from depthdensity.pipeline.store import LocalStore


def read_manifest(store: LocalStore, name: str | None) -> dict[str, Any]:
    """Return the manifest's content. A missing or damaged manifest records no file."""
    empty: dict[str, Any] = {"fingerprint": None, "read": {}, "wrote": {}, "details": None}
    try:
        return empty | json.loads(store.read_bytes(str(name)))
    except FileNotFoundError, ValueError, TypeError:
        return empty


def is_current(store: LocalStore, job: Job) -> bool:
    """Return whether the outputs are the bytes that this job wrote, from the present inputs."""
    manifest = read_manifest(store, job.manifest)
    checksums = manifest["read"] | manifest["wrote"]
    names = [*job.outputs, *job.checked_inputs]
    return manifest["fingerprint"] == job.fingerprint and all(
        name in checksums and checksums[name] == store.compute_checksum(name) for name in names
    )


def back_up_edited_outputs(store: LocalStore, job: Job) -> Iterator[tuple[str, str]]:
    """Copy each output that differs from the manifest, and yield its name with the copy's.

    An output that already has an identical copy is skipped.
    """
    recorded_checksums = read_manifest(store, job.manifest)["wrote"]
    for name in job.outputs:
        checksum = store.compute_checksum(name)
        if checksum in (None, recorded_checksums.get(name)):
            continue
        path = PurePosixPath(name)
        for number in count(1):
            backup_name = str(path.with_stem(f"{path.stem}.edited-{number}"))
            if (backup_checksum := store.compute_checksum(backup_name)) is None:
                store.copy_file(name, backup_name)
                yield name, backup_name
            if backup_checksum in (None, checksum):
                break
