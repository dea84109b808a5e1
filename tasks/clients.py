"""Dask clients: of a local cluster on loopback, or of a remote cluster that is validated before any job."""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import dask
import dask.system
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT
from threadpoolctl import threadpool_limits

from dissensus.errors import ClusterError
from dissensus.provenance import describe_installation
from dissensus.settings.run import ClusterSettings
from dissensus.store.filesystem import Store
from dissensus.tasks.worker import SINGLE_THREAD_ENVIRONMENT, prepare_worker

STAN_RESOURCE = "stan"
MAX_ATTEMPTS = 3
_MEMORY_PER_WORKER = 1.5e9
_STARTUP_TIMEOUT = 300
_LOOPBACK = "127.0.0.1"
# One malloc arena that retains freed memory: otherwise the kernel zeroes new pages for each period.
_MALLOC_TUNABLES = f"glibc.malloc.arena_max=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**30}"
_PRELOAD_SCRIPT = f"""
import atexit, gc, os, signal
if os.environ.get("GLIBC_TUNABLES") == "{_MALLOC_TUNABLES}":
    del os.environ["GLIBC_TUNABLES"]  # Each of Stan's threads needs its own arena.
signal.signal(signal.SIGINT, signal.SIG_IGN)  # The flow stops its workers.
gc.set_threshold(20_000)  # Garbage collection slows imports and the exit.
atexit.register(gc.freeze)
"""
_LOCAL_CONFIG = {
    # Numba and Stan block a thread for long, which Dask would log as an unresponsive event loop.
    "distributed.admin.tick.limit": "1h",
    # These unused metrics would take 2% of two cores.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.work-stealing-interval": "100ms",
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.nanny.pre-spawn-environ": {
        **SINGLE_THREAD_ENVIRONMENT,
        "MALLOC_TRIM_THRESHOLD_": None,
        "GLIBC_TUNABLES": _MALLOC_TUNABLES,
    },
}


@contextlib.contextmanager
def connect_local_cluster(
    settings: ClusterSettings, temporary_directory: Path, *, in_process: bool = False
) -> Iterator[Client]:
    """Start single-threaded workers with files in `temporary_directory`, and yield their client.

    There are `settings.workers` of them, or by default one per core and per `_MEMORY_PER_WORKER` bytes. Each is a
    process or, with `in_process`, a thread of this one. Raises ClusterError if the workers fail to start in each of
    `MAX_ATTEMPTS` attempts.
    """
    worker_count = settings.workers or max(
        1, min(dask.system.CPU_COUNT, int(MEMORY_LIMIT / _MEMORY_PER_WORKER))
    )
    with (
        _restore_environment(),
        dask.config.set(_LOCAL_CONFIG | {"temporary-directory": str(temporary_directory)}),
        threadpool_limits(1) if in_process else contextlib.nullcontext(),
        _start_local_cluster(worker_count, in_process) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _start_local_cluster(worker_count: int, in_process: bool) -> LocalCluster:
    for _ in range(MAX_ATTEMPTS):
        try:
            return LocalCluster(
                n_workers=worker_count,
                threads_per_worker=1,
                processes=not in_process,
                protocol="tcp://",  # The in-process protocol looks up this host's public address.
                host=_LOOPBACK,
                scheduler_port=0,
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                resources={STAN_RESOURCE: 1},
                memory_limit=None,
                preload=[] if in_process else [_PRELOAD_SCRIPT],
                death_timeout=_STARTUP_TIMEOUT,
                silence_logs=logging.CRITICAL,
            )
        except (RuntimeError, OSError) as error:
            cause = str(error).strip().partition("\n")[0]
    raise ClusterError(
        f"The local Dask workers failed to start {MAX_ATTEMPTS} times, possibly out of memory: {cause}"
    )


@contextlib.contextmanager
def _restore_environment() -> Iterator[None]:
    """Restore `os.environ` on exit, because Dask sets its workers' variables in this process too."""
    original = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - original.keys():
            del os.environ[name]
        os.environ.update(original)


@contextlib.contextmanager
def connect_remote_cluster(settings: ClusterSettings, store: Store, *, needs_stan: bool) -> Iterator[Client]:
    """Connect to `settings.address`, wait for `settings.workers` workers, and yield the client.

    Raises ClusterError if the scheduler is unreachable, the workers are missing after `settings.wait_seconds`, their
    versions differ, they cannot read `store`, or `needs_stan` is set and none has the Stan resource.
    """
    try:
        client = Client(settings.address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"No Dask scheduler answers at {settings.address}: {error}") from None
    with client:
        expected_count = settings.workers or 1
        try:
            # Dask treats a timeout of 0 as none.
            client.wait_for_workers(expected_count, timeout=max(settings.wait_seconds, 0.01))
        except TimeoutError:
            raise ClusterError(
                f"The cluster at {settings.address} has {len(client.nthreads())} of {expected_count} workers."
            ) from None
        _check_versions(client)
        _check_store_access(client, store)
        if needs_stan:
            select_stan_workers(client.scheduler_info(n_workers=-1)["workers"])
        yield client


def select_stan_workers(workers: Mapping[str, Mapping[str, Any]]) -> dict[str, int]:
    """Return address -> thread count of the Stan workers on the host where they have the most threads.

    `workers` is the scheduler's info by address. Raises ClusterError if none has the Stan resource.
    """
    hosts: dict[str, dict[str, int]] = {}
    for address, info in sorted(workers.items()):
        if info["resources"].get(STAN_RESOURCE):
            hosts.setdefault(info["host"], {})[address] = info["nthreads"]
    if not hosts:
        raise ClusterError(f"No worker can run the Stan fit. Start one with `--resources {STAN_RESOURCE}=1`.")
    return max(hosts.values(), key=lambda thread_counts: sum(thread_counts.values()))


def _check_versions(client: Client) -> None:
    local_versions = describe_installation()
    for address, worker_versions in client.run(prepare_worker, on_error="return").items():
        if isinstance(worker_versions, Exception):
            raise ClusterError(
                f"Worker {address} cannot run dissensus: {worker_versions}. Install the flow's version there."
            )
        for name, version in local_versions.items():
            if (worker_version := worker_versions.get(name)) != version:
                raise ClusterError(
                    f"Versions differ: {name} is {worker_version} on worker {address}, and {version} here."
                )


def _check_store_access(client: Client, store: Store) -> None:
    """Require each worker to list this run's lease file, which proves that it has the same `store` mounted."""
    lease_files = store.list_files("locks").keys()
    # `client.run` would run the blocking listing on the worker's event loop.
    list_files = Store(store.url, retry_timeout=0).list_files
    listings = {
        address: client.submit(list_files, "locks", workers=[address], pure=False)
        for address in client.nthreads()
    }
    for address, listing in listings.items():
        if (error := listing.exception()) or not lease_files & listing.result().keys():
            raise ClusterError(
                f"Worker {address} cannot see the store {store.url}. "
                + str(error or "Use s3://, or a directory that every worker has mounted.")
            )
