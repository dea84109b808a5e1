"""Deletion of old runs and unused cache entries."""

import re
from dataclasses import dataclass

from dissensus.store.cache import Cache
from dissensus.store.filesystem import Store
from dissensus.store.lease import RUN_ID_PATTERN, LockRecord, StoreBusyError, acquire_lease
from dissensus.store.runs import Manifest, list_pinned_runs, list_runs, read_latest

# Only matching files are deleted: a store directory can also hold user files, such as `runs/notes.txt`.
_RUN_FILE = re.compile(rf"runs/{RUN_ID_PATTERN}/[^/]+")
_CACHE_FILE = re.compile(rf"cache/[a-z]+/\.?([0-9a-f]{{32}}|{RUN_ID_PATTERN})[^/]*")


@dataclass(frozen=True)
class PruneResult:
    """The run ids, file count and bytes that `prune_store` deleted, and whether a run held the lease."""

    run_ids: list[str]
    file_count: int
    byte_count: int
    run_in_progress: bool


def get_usage_key(run_id: str) -> str:
    """Return the key of the cache entry that lists the cache keys used by `run_id`."""
    return f"usage/{run_id}"


def prune_store(store: Store, keep: int, dry_run: bool = False) -> PruneResult:
    """Delete old runs from `store`, and the cache entries that the latest runs did not use.

    The newest `keep` runs, the latest run of each analysis, pinned runs and the sources of their vocabularies
    are retained. While another run holds the lease, so is the cache. With `dry_run`, nothing is deleted.
    """
    try:
        with acquire_lease(store, wait_seconds=0):
            return _prune_files(store, keep, dry_run, None)
    except StoreBusyError as error:
        return _prune_files(store, keep, dry_run, error.lock)


def _prune_files(store: Store, keep: int, dry_run: bool, active_lock: LockRecord | None) -> PruneResult:
    manifests = {manifest["run_id"]: manifest for manifest in list_runs(store)}
    latest_ids = set(read_latest(store).values())
    retained_ids = {*list(manifests)[::-1][:keep], *latest_ids, *list_pinned_runs(store)}
    if active_lock:
        retained_ids |= {active_lock.get("run_id"), active_lock.get("reads_run")}
    while (
        sources := {_get_vocabulary_source(manifests.get(run_id)) for run_id in retained_ids} - retained_ids
    ):
        retained_ids |= sources

    sizes = {
        name: size
        for name, size in store.list_files("runs").items()
        if _RUN_FILE.fullmatch(name) and name.split("/")[1] not in retained_ids
    }
    if active_lock is not None:  # An incomplete run, and any cache entry, can belong to the active run.
        sizes = {name: size for name, size in sizes.items() if name.split("/")[1] in manifests}
    run_ids = sorted({name.split("/")[1] for name in sizes})
    if active_lock is None:
        sizes |= _list_unused_cache_files(store, latest_ids)
    if not dry_run:
        # Delete manifests first, so that a partly deleted run is never listed as complete.
        for name in sorted(sizes, key=lambda name: not name.endswith("/manifest.json")):
            store.delete(name)
    return PruneResult(run_ids, len(sizes), sum(sizes.values()), active_lock is not None)


def _get_vocabulary_source(manifest: Manifest | None) -> str | None:
    return ((manifest or {}).get("speeches") or {}).get("vocabulary_from")


def _list_unused_cache_files(store: Store, run_ids: set[str]) -> dict[str, int]:
    used_keys = set()
    for key in (get_usage_key(run_id) for run_id in run_ids if run_id):
        used_keys |= {key, *(Cache(store).find(key) or {"keys": []})["keys"]}
    return {
        name: size
        for name, size in store.list_files("cache").items()
        if _CACHE_FILE.fullmatch(name) and name.removeprefix("cache/") not in used_keys
    }
