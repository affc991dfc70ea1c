"""Find the files that the pipeline wrote for an earlier config, and no file of the user's."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from depthdensity.pipeline.graph import REPLICATION_MANIFEST, Pipeline
from depthdensity.pipeline.jobs import FINGERPRINTED_NAME
from depthdensity.pipeline.manifests import read_manifest
from depthdensity.pipeline.score_index import get_index_name
from depthdensity.pipeline.store import LocalStore

# What `atomic` leaves if its process is killed: .STEM.PROCESS_ID.SUFFIX
TEMPORARY_NAME = re.compile(r"(?P<directory>.+)/\.(?P<stem>.+)\.\d+(?P<suffix>\.\w+)")
FIRST_REPLICATE = re.compile(r"-r\d+(?=/|$)")


def find_obsolete_outputs(store: LocalStore, pipeline: Pipeline) -> Iterator[str]:
    """Yield the unedited tables and figures that no job makes now, and then their manifests."""
    manifest_names = [
        name
        for study in pipeline.plans
        for name in store.list_files(f"results/{study}/stamps")
        if name.endswith(".json")
    ]
    page_inputs = read_manifest(store, REPLICATION_MANIFEST)["read"]
    if any(PurePosixPath(name).parent.name in pipeline.plans for name in page_inputs):
        manifest_names.append(REPLICATION_MANIFEST)
    targets = set(pipeline.targets)
    for manifest_name in manifest_names:
        # A manifest that was copied from another study lists that study's files.
        study_parts = PurePosixPath(manifest_name).parts[1:-2]
        directories = {PurePosixPath(top, *study_parts) for top in ("results", "figures")}
        for name, checksum in read_manifest(store, manifest_name)["wrote"].items():
            is_obsolete = name not in targets and PurePosixPath(name).parent in directories
            if is_obsolete and store.compute_checksum(name) == checksum:
                yield name
        if manifest_name not in pipeline.manifest_names:
            yield manifest_name


def find_superseded_files(store: LocalStore, pipeline: Pipeline, study: str) -> Iterator[str]:
    """Yield other versions of the study's samples, scores and logs, and killed jobs' temporaries.

    The scores of anything that has left the config stay, for when it returns.
    """
    jobs = (job for job in pipeline.jobs.values() if job.study == study)
    current_names = {name for job in jobs for name in (*job.products, job.log)}
    current_names.update(pipeline.simulations[study].list_retained_files(), [get_index_name(study)])
    current_stems = {_remove_version(name) for name in current_names}
    for top in ("results", "figures", "logs"):
        for name in store.list_files(f"{top}/{study}"):
            temporary = TEMPORARY_NAME.fullmatch(name)
            final_name = (
                temporary.expand(r"\g<directory>/\g<stem>\g<suffix>") if temporary else name
            )
            if name not in current_names and _remove_version(final_name) in current_stems:
                yield name


def _remove_version(name: str) -> str:
    """Remove the fingerprint, and the batch's first replicate, which depends on `chunk`."""
    if not (match := FINGERPRINTED_NAME.fullmatch(name)):
        return name
    return f"{FIRST_REPLICATE.sub('', match['stem'])}.*{PurePosixPath(name).suffix}"
