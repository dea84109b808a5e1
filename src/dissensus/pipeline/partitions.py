"""Read speeches in batches into cache entries partitioned by year, for a run and for `dissensus ingest`.

Small files share a batch. A batch whose files are all unchanged keeps its cache key, so a new file is read alone.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from dissensus.errors import InputError, SettingsError
from dissensus.io import read_speeches
from dissensus.io.inventory import drop_skipped_files
from dissensus.io.source import InputFile, Inventory, RowBatch, Source
from dissensus.io.speeches.deduplication import PARTITION_KEY, add_provenance
from dissensus.pipeline.executor import CachedExecutor
from dissensus.settings.readers import SpeechReaderSettings
from dissensus.store.cache import Cache, CacheEntry, compute_digest
from dissensus.store.filesystem import Store

MAX_BATCH_BYTES = 48 * 2**20
MAX_BATCH_FILES = 500


@dataclass(frozen=True)
class PartEncoder:
    """The conversion of a part (the speeches of one batch and one partition) to its cache entry."""

    label: str
    """The name of the jobs in progress reports."""
    digest: str
    """A digest of the settings and code that determine the entries."""
    encode: Callable[[pl.DataFrame], CacheEntry]


@dataclass(frozen=True)
class SpeechPartitions:
    """The cache keys of all speeches that were read, with the readers' row counts and notices."""

    part_keys: list[list[str]]
    """The keys of the parts of each partition: a year, or a session without dates."""
    rows_read: int
    excluded: Counter[str]
    notices: list[str]
    skipped: tuple[tuple[str, str], ...]
    """The name and the error of each file that `skip_bad_files` skipped."""


def partition_files(
    inventory: Inventory, settings: SpeechReaderSettings, executor: CachedExecutor, encoder: PartEncoder
) -> SpeechPartitions:
    """Read the files of `inventory` on `executor`, store each part through `encoder`, and return the parts' keys.

    Raises InputError for an unreadable file or, under `settings.skip_bad_files`, if no file is readable.
    """
    batches = _plan_batches(inventory.sources, executor, encoder.digest)
    cached = {
        key: summary if _is_summary_valid(summary, executor) else None
        for key, summary in executor.find_entries(batches).items()
    }
    missing = {key: batches[key] for key, summary in cached.items() if summary is None}
    file_count = len({source.file for batch in missing.values() for source in batch})
    if not executor.executor.shares_filesystem:
        missing = _upload_sources(missing, executor.cache.store)
    jobs = {
        key: partial(_read_batch, executor.cache, key, batch, settings, encoder)
        for key, batch in missing.items()
    }
    summaries = executor.run_jobs(encoder.label, jobs, cached=cached).values()
    executor.usage.stages[encoder.label].setdefault("files", file_count)

    # A bad file contributes no rows, not even from its readable parts, so its batches are read again without it.
    errors = {**summary["errors"] for summary in summaries}
    if skipped := {
        s.file.name: errors[s.file.fingerprint] for s in inventory.sources if s.file.fingerprint in errors
    }:
        return partition_files(drop_skipped_files(inventory, skipped), settings, executor, encoder)
    return _merge_summaries(summaries, inventory, executor)


def partition_rows(rows: RowBatch, executor: CachedExecutor, encoder: PartEncoder) -> SpeechPartitions:
    """Store the in-memory `rows` through `encoder`, and return the parts' keys.

    The keys do not depend on the content, so the cache of `executor` must be private to these rows.
    """
    slice_count = 1 + int(rows.data["text"].str.len_bytes().cast(pl.Int64).sum()) // (MAX_BATCH_BYTES // 2)
    slices = rows.data.iter_slices(1 + rows.data.height // slice_count)
    chunks = [replace(rows, data=rows.data.clear()), *map(RowBatch, slices)]
    jobs = {
        f"parts/{index}": partial(_write_parts, executor.cache, f"parts/{index}", [(chunk, None)], encoder)
        for index, chunk in enumerate(chunks)
    }
    return _merge_summaries(executor.run_jobs(encoder.label, jobs).values(), Inventory(()), executor)


def _plan_batches(
    sources: Sequence[Source], executor: CachedExecutor, digest: str
) -> dict[str, list[Source]]:
    """Keep each previous batch whose sources are all unchanged, and pack the other `sources` into new ones."""
    sources_by_id, occurrences = {}, Counter[str]()
    for source in sources:
        files = [(file.basename, file.fingerprint) for file in (source.file, *source.companions)]
        source_id = compute_digest(source.format, files, source.part, source.superseded)
        occurrences[source_id] += 1
        sources_by_id[f"{source_id}-{occurrences[source_id]}"] = source
    plan_key = f"batches/{digest}"
    previous_plan = (executor.find_entries([plan_key])[plan_key] or {"batches": []})["batches"]
    plan = [batch for batch in previous_plan if sources_by_id.keys() >= set(batch)]
    planned_ids = {*batch for batch in plan}
    batch_bytes = MAX_BATCH_BYTES
    for source_id, source in sources_by_id.items():
        if source_id not in planned_ids:
            if batch_bytes + max(source.size, 1) > MAX_BATCH_BYTES or len(plan[-1]) >= MAX_BATCH_FILES:
                plan.append([])
                batch_bytes = 0
            plan[-1].append(source_id)
            batch_bytes += source.size
    if plan != previous_plan:
        executor.cache.put(plan_key, {"batches": plan})
    return {f"parts/{compute_digest(digest, batch)}": [sources_by_id[id_] for id_ in batch] for batch in plan}


def _is_summary_valid(summary: CacheEntry | None, executor: CachedExecutor) -> bool:
    """Return whether the cached `summary` is reusable. One with a read error is not: the cause may be temporary."""
    if summary is None or summary["errors"]:
        return False
    return not executor.verify_checksums or all(map(executor.cache.find, summary["parts"]))


def _upload_sources(batches: dict[str, list[Source]], store: Store) -> dict[str, list[Source]]:
    """Copy the local files of `batches` into `store`, for remote workers, and return batches of the copies."""
    uploads: dict[str, Path] = {}

    def redirect_file(file: InputFile) -> InputFile:
        if "://" in (path := file.url.removeprefix("file://")):
            return file
        name = f"cache/inputs/{compute_digest(file.fingerprint)}{''.join(Path(path).suffixes[-2:])}"
        uploads[name] = Path(path)
        return replace(file, url=store.get_url(name))

    redirected = {
        key: [
            replace(s, file=redirect_file(s.file), companions=tuple(map(redirect_file, s.companions)))
            for s in batch
        ]
        for key, batch in batches.items()
    }
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(partial(store.write, durable=False), uploads, uploads.values()))
    return redirected


def _read_batch(
    cache: Cache, key: str, sources: Sequence[Source], settings: SpeechReaderSettings, encoder: PartEncoder
) -> CacheEntry:
    errors = {}

    def iter_chunks() -> Iterator[tuple[RowBatch, Source]]:
        for source in sources:
            try:
                yield from ((rows, source) for rows in read_speeches(source, settings))
            except InputError as error:
                if not settings.skip_bad_files or isinstance(error, SettingsError):
                    raise
                errors[source.file.fingerprint] = str(error)

    return _write_parts(cache, key, iter_chunks(), encoder) | {"errors": errors}


def _write_parts(
    cache: Cache, key: str, chunks: Iterable[tuple[RowBatch, Source | None]], encoder: PartEncoder
) -> CacheEntry:
    """Write `chunks` as one entry per partition and full buffer, and return a summary that lists the entries."""
    parts: dict[str, str] = {}
    buffer: list[pl.DataFrame] = []
    buffer_bytes = rows_read = 0
    excluded, notices = Counter[str](), list[str]()

    def flush_buffer() -> None:
        for (partition,), speeches in pl.concat(buffer, how="diagonal").group_by(
            PARTITION_KEY, maintain_order=True
        ):
            part_key = f"{key}-{len(parts)}"
            cache.put(part_key, encoder.encode(speeches))
            parts[part_key] = partition
        buffer.clear()

    for rows, source in chunks:
        rows_read += rows.rows_read
        excluded += rows.excluded
        notices += rows.notices
        buffer.append(add_provenance(rows.data, source))
        buffer_bytes += int(buffer[-1]["text_bytes"].sum())
        if buffer_bytes > 1.5 * MAX_BATCH_BYTES:
            flush_buffer()
            buffer_bytes = 0
    if buffer:
        flush_buffer()
    return {
        "parts": parts,
        "rows_read": rows_read,
        "excluded": excluded,
        "notices": list(dict.fromkeys(notices)),
    }


def _merge_summaries(
    summaries: Collection[CacheEntry], inventory: Inventory, executor: CachedExecutor
) -> SpeechPartitions:
    part_keys: dict[str, list[str]] = {}
    for summary in summaries:
        executor.usage.keys.update(summary["parts"])
        for part_key, partition in summary["parts"].items():
            part_keys.setdefault(partition, []).append(part_key)
    return SpeechPartitions(
        [sorted(keys) for _, keys in sorted(part_keys.items())],
        rows_read=sum(summary["rows_read"] for summary in summaries),
        excluded=sum((Counter(summary["excluded"]) for summary in summaries), Counter()),
        notices=[*inventory.notices, *sorted([*summary["notices"] for summary in summaries])],
        skipped=inventory.skipped,
    )
