"""An exclusive write lease on a store, which expires if its holder is killed.

Locks are numbered JSON files under `locks/`, each created only if it does not exist. The lock with the highest
number is valid until it is released, its process exits, or it has no heartbeat for `HEARTBEAT_TIMEOUT_SECONDS`.
"""

import contextlib
import json
import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psutil

from dissensus.errors import StoreError
from dissensus.store.filesystem import Store

logger = logging.getLogger(__name__)

HEARTBEAT_INTERVAL_SECONDS = 5.0
HEARTBEAT_TIMEOUT_SECONDS = 90.0
_POLL_SECONDS = 0.5
RUN_ID_PATTERN = r"\d{8}T\d{6}Z-[0-9a-f]{6}"

type LockRecord = dict[str, Any]
"""The content of a lock file: `run_id`, `machine`, `process`, `reads_run`, and later `beat` or `released`."""


class StoreBusyError(StoreError):
    """Another run holds the lease. `lock` is the content of its lock file."""

    def __init__(self, message: str, lock: LockRecord | None = None) -> None:
        super().__init__(message)
        self.lock = lock or {}


@dataclass(frozen=True)
class Lease:
    """The exclusive write access of run `run_id` to `store`, held through the lock file `number`."""

    store: Store
    number: int
    run_id: str

    def check_ownership(self) -> None:
        """Raise StoreError if another run has created a lock with a higher `number`."""
        if _read_newest_lock(self.store)[0] != self.number:
            raise StoreError(f"The lease on {self.store.url} expired and another run acquired it. Run again.")


@contextlib.contextmanager
def acquire_lease(store: Store, wait_seconds: float, reads_run: str | None = None) -> Iterator[Lease]:
    """Yield a lease on `store` with a new run id, send heartbeats during the block, and release it on exit.

    `reads_run` is the id of an earlier run that must not be pruned while the lease is held.
    Raises StoreBusyError if a live run still holds the lease after `wait_seconds`.
    """
    number, lock = _wait_for_lock(store, wait_seconds, reads_run)
    stop_event = threading.Event()

    def update_lock(**changes: Any) -> None:
        with contextlib.suppress(StoreError):  # The run's own reads and writes report storage failures.
            Store(store.url, retry_timeout=0).write_json(_get_lock_name(number), lock | changes)

    def send_heartbeats() -> None:
        while not stop_event.wait(HEARTBEAT_INTERVAL_SECONDS):
            update_lock(beat=time.time())

    heartbeat_thread = threading.Thread(target=send_heartbeats, daemon=True)
    heartbeat_thread.start()
    try:
        yield Lease(store, number, lock["run_id"])
    finally:
        stop_event.set()
        heartbeat_thread.join()
        update_lock(released=True)


def _wait_for_lock(store: Store, wait_seconds: float, reads_run: str | None) -> tuple[int, LockRecord]:
    start_time, silent_seconds = time.monotonic(), 0.0
    initial_state = state = _read_newest_lock(store)
    has_logged = False
    while True:
        number, lock = state
        if silent_seconds > HEARTBEAT_TIMEOUT_SECONDS and not _is_writable(store):
            silent_seconds = 0
        if not number or _is_released(lock) or silent_seconds > HEARTBEAT_TIMEOUT_SECONDS:
            if new_lock := _create_lock(store, number + 1, reads_run):
                return number + 1, new_lock
        else:
            message = f"Run {lock.get('run_id', '(unknown)')} is writing to {store.url}"
            is_alive = state != initial_state or lock.get("machine") == _get_machine_id()
            if is_alive and time.monotonic() - start_time >= wait_seconds:
                raise StoreBusyError(f"{message}. Retry later, or increase checks.wait_minutes.", lock)
            if not has_logged:
                logger.info("%s. Waiting for it to end.", message)
                has_logged = True
            time.sleep(_POLL_SECONDS)
        # Only completed polls count, because the holder cannot send heartbeats during a storage outage either.
        # Timestamps are not compared, because the holder's clock can differ.
        silent_seconds += _POLL_SECONDS
        if (new_state := _read_newest_lock(store)) != state:
            state, silent_seconds = new_state, 0


def _is_writable(store: Store) -> bool:
    """Return whether a write to `store` succeeds on the first attempt.

    Otherwise retry for `store.retry_timeout` seconds, and raise StoreError if no attempt succeeds.
    """
    try:
        Store(store.url, retry_timeout=0).write_probe()
    except StoreError:
        store.write_probe()
        return False
    return True


def _create_lock(store: Store, number: int, reads_run: str | None) -> LockRecord | None:
    """Create lock `number` and delete older locks. Return None if another run created it or a higher one."""
    run_id = f"{datetime.now(UTC):%Y%m%dT%H%M%S}Z-{secrets.token_hex(3)}"
    lock = {"run_id": run_id, "machine": _get_machine_id(), "process": os.getpid(), "reads_run": reads_run}
    if not store.create_exclusive(_get_lock_name(number), json.dumps(lock).encode()):
        return None
    *older_numbers, newest_number = _list_lock_numbers(store)
    if newest_number != number:
        return None
    for older_number in older_numbers:
        store.delete(_get_lock_name(older_number))
    return lock


def _get_lock_name(number: int) -> str:
    return f"locks/{number}.json"


def _list_lock_numbers(store: Store) -> list[int]:
    stems = (Path(name).stem for name in store.list_files("locks"))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def _read_newest_lock(store: Store) -> tuple[int, LockRecord]:
    number = max(_list_lock_numbers(store), default=0)
    try:
        return number, json.loads(store.read(_get_lock_name(number)) or b"")
    except ValueError:  # The file exists, but its content is not written yet.
        return number, {}


def _get_machine_id() -> str:
    """Return the host name and PID namespace. Containers can share a host name but not process ids."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}/{namespace.stat().st_ino if namespace.exists() else 0}"


def _is_released(lock: LockRecord) -> bool:
    """Return whether `lock` is marked as released, or belongs to a process on this machine that has exited."""
    if lock.get("released") or lock.get("machine") != _get_machine_id():
        return bool(lock.get("released"))
    try:
        return psutil.Process(lock["process"]).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
