"""Job execution: the `Executor` protocol, a thread pool that implements it, and caching on top of it."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

lazy from joblib import cpu_count

from dissensus.store.cache import Cache, CacheEntry
from dissensus.threads import run_with_threads

type Progress = Callable[[str, int, int], None]
"""A callback that receives a label, the completed count and the total count."""


def ignore_progress(label: str, completed: int, total: int) -> None:
    """Discard the progress report of `completed` out of `total` for `label`."""


class Executor(Protocol):
    """Runs jobs on a Dask cluster or in this process."""

    @property
    def shares_filesystem(self) -> bool:
        """Whether jobs can open this process's local files."""

    def run_parallel_jobs(self, label: str, jobs: Sequence[Callable[[], None]]) -> None:
        """Run `jobs` in parallel, report progress under `label`, and raise the first error.

        Each job has one thread, unless there are fewer jobs than cores: see `run_with_threads`.
        """

    def run_exclusive_job(self, label: str, job: Callable[[int, Progress], None]) -> None:
        """Call `job(thread_count, progress)` on reserved cores of one node. `label` names the job."""


@dataclass(frozen=True)
class ThreadExecutor:
    """An `Executor` on local threads. The numba kernels and scikit-learn's solvers release the GIL."""

    thread_count: int | None = None
    """By default one per core."""
    progress: Progress = ignore_progress
    shares_filesystem: bool = True

    def run_parallel_jobs(self, label: str, jobs: Sequence[Callable[[], None]]) -> None:
        """Run `jobs` on `thread_count` threads, report progress under `label`, and raise the first error."""
        thread_count = self.thread_count or cpu_count()
        run_job = partial(run_with_threads, thread_count=thread_count // max(len(jobs), 1))
        with ThreadPoolExecutor(thread_count) as pool:
            for completed, _ in enumerate(pool.map(run_job, jobs), 1):
                self.progress(label, completed, len(jobs))

    def run_exclusive_job(self, label: str, job: Callable[[int, Progress], None]) -> None:
        """Call `job(thread_count, progress)` on the calling thread. `label` is unused."""
        job(self.thread_count or cpu_count(), self.progress)


@dataclass(frozen=True)
class CacheUsage:
    """The cache keys that a run used, for `prune`, and its job counts and timings, for the manifest."""

    keys: set[str] = field(default_factory=set)
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)

    def record_jobs(self, label: str, executed_count: int, total_count: int, start_time: float) -> None:
        """Add `executed_count` of `total_count` jobs, and the time since `start_time`, to stage `label`."""
        record = self.stages.setdefault(label, {"done": 0, "reused": 0, "seconds": 0.0})
        record["done"] += executed_count
        record["reused"] += total_count - executed_count
        record["seconds"] = round(record["seconds"] + time.monotonic() - start_time, 2)


@dataclass(frozen=True)
class CachedExecutor:
    """Runs only the jobs whose key is missing from `cache`. Each job writes its result there."""

    cache: Cache
    executor: Executor
    usage: CacheUsage = field(default_factory=CacheUsage)
    verify_checksums: bool = False
    """Whether a lookup verifies every member of an entry, and not only the requested ones."""

    def find_entries(
        self, keys: Collection[str], members: Collection[str] | None = None, *, verify: bool = False
    ) -> dict[str, CacheEntry | None]:
        """Return the `members` (by default all) of the entry of each of `keys`, or None if missing or corrupt.

        With `verify`, the checksums of the other members are verified too.
        """
        self.usage.keys.update(keys)
        with ThreadPoolExecutor(2 if self.verify_checksums else 8) as pool:
            entries = pool.map(
                lambda key: self.cache.find(key, members, verify or self.verify_checksums), keys
            )
            return dict(zip(keys, entries, strict=True))

    def run_jobs(
        self,
        label: str,
        jobs: Mapping[str, Callable[[], CacheEntry]],
        members: Collection[str] | None = None,
        *,
        cached: Mapping[str, CacheEntry | None] | None = None,
    ) -> dict[str, CacheEntry]:
        """Run the uncached jobs in parallel, and return the result of every key.

        Args:
            label: The name in progress reports and in the manifest's timings.
            jobs: Cache key -> job, in order of priority.
            members: The members of each entry to load. By default all.
            cached: The result of `find_entries`, if the caller has done the lookup.

        Raises:
            MissingCacheEntryError: An entry that a job needs, or has written, cannot be read.
        """
        if cached is None:
            cached = self.find_entries(jobs, members)
        start_time = time.monotonic()
        missing = [key for key, entry in cached.items() if entry is None]
        if missing:
            self.executor.run_parallel_jobs(
                label, [partial(_run_job, self.cache, key, jobs[key]) for key in missing]
            )
        self.usage.record_jobs(label, len(missing), len(cached), start_time)
        return {
            key: self.cache.get(key, members) if entry is None else entry for key, entry in cached.items()
        }

    def run_exclusive_job(
        self, label: str, key: str, job: Callable[[int, Progress], CacheEntry]
    ) -> CacheEntry:
        """Return the entry `key`, after running `job` under `label` on reserved cores if it is missing."""
        start_time = time.monotonic()
        entry = self.find_entries([key])[key]
        if entry is None:
            self.executor.run_exclusive_job(label, partial(_run_job, self.cache, key, job))
        self.usage.record_jobs(label, entry is None, 1, start_time)
        return entry or self.cache.get(key)

    def put_if_missing(self, key: str, entry: CacheEntry) -> None:
        """Write `entry` under `key`, for jobs to read, unless the cache already has it."""
        if self.find_entries([key])[key] is None:
            self.cache.put(key, entry)


def _run_job(cache: Cache, key: str, job: Callable[..., CacheEntry], *arguments: Any) -> None:
    cache.put(key, job(*arguments))
