"""An `Executor` on a Dask cluster, shared by many single-threaded jobs and one multi-threaded Stan fit."""

import contextlib
import itertools
import logging
import queue
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from typing import Any, Self

from distributed import Client, Future, KilledWorker, fire_and_forget

from dissensus.errors import ClusterError
from dissensus.pipeline.context import RunContext
from dissensus.pipeline.executor import Progress
from dissensus.tasks.clients import (
    MAX_ATTEMPTS,
    STAN_RESOURCE,
    connect_local_cluster,
    connect_remote_cluster,
    select_stan_workers,
)
from dissensus.tasks.worker import preload_speech_code, reserve_thread, run_cancellable_job
from dissensus.threads import run_with_threads

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
IDLE_TIMEOUT_SECONDS = 30.0
MAX_SMALL_RUN_BYTES = 20 * 10**6


class _StalledError(Exception):
    """Submitted tasks cannot finish on the workers to which they are assigned."""


def can_run_in_process(context: RunContext) -> bool:
    """Return whether worker processes would take longer to start than they would save on the jobs of `context`.

    That holds for votes alone, whose fit is one job with its own threads, and for up to `MAX_SMALL_RUN_BYTES` of
    speeches alone with the batched solvers. An explicit `cluster.workers` always counts processes.
    """
    settings = context.settings
    if settings.cluster.address or settings.cluster.workers or (context.votes and context.speeches):
        return False
    if not context.speeches:
        return True
    speeches = settings.speeches
    is_batched = speeches.solver == "batched" and not (speeches.boosted or speeches.classifiers)
    return (
        is_batched
        and sum(source.size for source in context.speeches.inventory.sources) <= MAX_SMALL_RUN_BYTES
    )


class DaskExecutor:
    """Runs the jobs of `context` on its cluster. Exiting this context manager aborts the jobs in progress.

    A remote cluster is validated on entry. A local one starts with `start_workers` or else with the first job.
    """

    def __init__(self, context: RunContext) -> None:
        self._settings, self._progress = context.settings.cluster, context.progress
        self._has_speeches = context.speeches is not None
        self.shares_filesystem = self._settings.address is None
        self._is_in_process = can_run_in_process(context)
        if self.shares_filesystem:
            self._connection = connect_local_cluster(
                self._settings, context.temporary_directory, in_process=self._is_in_process
            )
        else:
            self._connection = connect_remote_cluster(
                self._settings, context.store, needs_stan=bool(context.votes)
            )
        self._exit_stack = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._client: Client | None = None
        self._is_closed = False

    def __enter__(self) -> Self:
        if not self.shares_filesystem:
            self._get_client()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_closed = True
            self._exit_stack.close()

    def start_workers(self) -> None:
        """Start the cluster before the first job, and load the code of the speech stages on its workers.

        Raises ClusterError if the cluster does not start.
        """
        with ThreadPoolExecutor(1) as pool:  # Ctrl-C on this thread would leave a partly started cluster.
            client = pool.submit(self._get_client).result()
        if self._has_speeches and self._is_in_process:
            preload_speech_code()
        elif self._has_speeches:
            for address in client.nthreads():
                fire_and_forget(client.submit(preload_speech_code, workers=[address], pure=False))

    def run_parallel_jobs(self, label: str, jobs: Sequence[Callable[[], None]]) -> None:
        """Run `jobs`, with priority to earlier ones, and report progress under `label`.

        Raises the first error of a job, or ClusterError if the cluster fails.
        """
        self._progress(label, 0, len(jobs))
        thread_count = self._count_host_threads() // max(len(jobs), 1)
        pending = {index: partial(run_with_threads, job, thread_count) for index, job in enumerate(jobs)}

        def run_pending_jobs() -> None:
            with contextlib.ExitStack() as stack:
                indices = {self._submit_task(stack, label, job, priority=-i): i for i, job in pending.items()}
                for future in self._iter_completed(list(indices)):
                    del pending[indices[future]]
                    self._progress(label, len(jobs) - len(pending), len(jobs))

        _resubmit_when_stalled(label, run_pending_jobs)

    def run_exclusive_job(self, label: str, job: Callable[[int, Progress], None]) -> None:
        """Call `job(thread_count, progress)` as task `label`, on reserved workers of one host.

        Raises the job's error, or ClusterError if the cluster fails.
        """
        topic = f"dissensus-{uuid.uuid4().hex}"
        self._get_client().subscribe_topic(topic, lambda event: self._progress(*event[1]))
        _resubmit_when_stalled(label, lambda: self._run_on_reserved_workers(label, job, topic))

    def _count_host_threads(self) -> int:
        """Return the worker threads on the host that has fewest, which is what all jobs of a stage may use together."""
        counts = Counter[str]()
        for info in self._wait_for_workers().values():
            counts[info["host"]] += info["nthreads"]
        return min(counts.values())

    def _run_on_reserved_workers(self, label: str, job: Callable[[int, Progress], None], topic: str) -> None:
        """Run `job` on one worker while placeholder tasks occupy the other threads that it will use.

        Dask's work stealing moves the jobs that were queued on these workers to the others.
        """
        workers = select_stan_workers(self._wait_for_workers(STAN_RESOURCE))
        if (
            self.shares_filesystem and self._has_speeches
        ):  # On one machine, each analysis gets half the cores.
            workers = dict(list(workers.items())[: max(1, len(workers) // 2)])
        leader, *placeholders = [address for address, count in workers.items() for _ in range(count)]
        with contextlib.ExitStack() as stack:
            # The job outranks every placeholder, so that two runs on one cluster cannot deadlock.
            arguments = run_cancellable_job, job, sum(workers.values()), topic
            future = self._submit_task(
                stack, label, *arguments, workers=[leader], resources={STAN_RESOURCE: 1}, priority=2
            )
            for address in placeholders:
                self._submit_task(stack, "Reserving a thread", reserve_thread, workers=[address], priority=1)
            list(self._iter_completed([future], required_worker=leader))

    def _submit_task(self, stack: contextlib.ExitStack, label: str, *call: Any, **options: Any) -> Future:
        """Submit `call` (a function and its arguments). Closing `stack` releases or cancels the task."""
        key = f"{label.lower().replace(' ', '_')}-{uuid.uuid4().hex}"
        future = self._get_client().submit(*call, key=key, **options)
        stack.callback(future.release)
        return future

    def _iter_completed(
        self, futures: Sequence[Future], required_worker: str | None = None
    ) -> Iterator[Future]:
        """Yield `futures` as they succeed.

        `distributed.as_completed` has no timeout per item, and blocks indefinitely on a cluster without workers.
        """
        completed = queue.SimpleQueue[Future]()
        for future in futures:
            future.add_done_callback(completed.put)
        remaining_count, idle_seconds = len(futures), 0.0
        while remaining_count:
            try:
                future = completed.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                workers = self._wait_for_workers()
                if required_worker and required_worker not in workers:
                    raise _StalledError(
                        f"worker {required_worker} died or paused, possibly out of memory"
                    ) from None
                relevant = [workers[required_worker]] if required_worker else workers.values()
                idle_seconds = 0 if any(map(_is_executing, relevant)) else idle_seconds + _POLL_SECONDS
                if idle_seconds > IDLE_TIMEOUT_SECONDS:
                    raise _StalledError(
                        f"no worker started a job for {IDLE_TIMEOUT_SECONDS:g} seconds"
                    ) from None
            else:
                _raise_if_failed(future)
                remaining_count, idle_seconds = remaining_count - 1, 0
                yield future

    def _wait_for_workers(self, resource: str | None = None) -> dict[str, dict[str, Any]]:
        """Return the info of each available worker (with `resource`), by address.

        A worker that Dask has paused for its memory use is available only until its current job ends. Raises
        ClusterError after `cluster.wait_seconds` without an available worker.
        """
        wait_seconds, start_time = self._settings.wait_seconds, time.monotonic()
        for attempt in itertools.count():
            workers = self._get_client().scheduler_info(n_workers=-1).get("workers", {})
            workers = {
                key: info for key, info in workers.items() if not resource or info["resources"].get(resource)
            }
            available = {
                key: info
                for key, info in workers.items()
                if info["status"] == "running" or _is_executing(info)
            }
            if available:
                break
            problem = (
                f"The cluster has no available worker{f' with the resource {resource}' if resource else ''}"
            )
            if paused_count := sum(info["status"] == "paused" for info in workers.values()):
                problem += f" ({paused_count} paused for memory)"
            if time.monotonic() - start_time > wait_seconds:
                raise ClusterError(f"{problem}, after {wait_seconds:g} seconds (cluster.wait_seconds).")
            if not attempt:
                logger.warning("%s. Waiting for %g seconds.", problem, wait_seconds)
            time.sleep(_POLL_SECONDS)
        return available

    def _get_client(self) -> Client:
        with self._lock:
            if self._is_closed:
                raise ClusterError("The run was stopped.")
            if self._client is None:
                self._client = self._exit_stack.enter_context(self._connection)
            return self._client


def _is_executing(worker_info: dict[str, Any]) -> bool:
    return bool(worker_info["metrics"].get("task_counts", {}).get("executing"))


def _resubmit_when_stalled(label: str, submit_and_wait: Callable[[], None]) -> None:
    """Call `submit_and_wait` up to `MAX_ATTEMPTS` times. Resubmitted jobs use only running workers."""
    for attempt in range(1, MAX_ATTEMPTS + 1):
        try:
            submit_and_wait()
            return
        except _StalledError as error:
            if attempt == MAX_ATTEMPTS:
                raise ClusterError(f"{label} failed {MAX_ATTEMPTS} times: {error}.") from None
            logger.warning("%s: %s. Submitting it again.", label, error)


def _raise_if_failed(future: Future) -> None:
    try:
        future.result()
    except KilledWorker as error:
        raise ClusterError(
            f"Workers died repeatedly on task {error.task}, possibly out of memory. "
            "Lower cluster.workers, or use shorter periods."
        ) from None
    except CancelledError as error:
        raise ClusterError(f"The Dask scheduler cancelled a job: {error}") from None
