"""Functions that run on a Dask worker. This module imports no numerical library, so it can set their limits."""

import contextlib
import importlib
import os
import threading
import time
from collections.abc import Callable

import psutil
from distributed import get_worker
lazy import polars as pl

from dissensus.provenance import describe_installation
lazy from dissensus.settings.speeches import TokenizerSettings
lazy from dissensus.text import count_terms

# Dask gives each job one thread. These libraries would otherwise start a thread for every core.
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"],
    "1",
)
_POLL_SECONDS = 0.2


def prepare_worker() -> dict[str, str]:
    """Limit the numerical libraries to one thread, and return this worker's versions."""
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    return describe_installation()


def preload_speech_code() -> None:
    """Import the speech stages and start numba's runtime, which would otherwise delay the first job."""
    importlib.import_module("dissensus.pipeline.measures")
    count_terms(pl.Series(["text"]), TokenizerSettings())


def reserve_thread() -> None:
    """Occupy one worker thread until the client releases this task."""
    is_cancelled = _get_cancellation_check()
    while not is_cancelled():
        time.sleep(_POLL_SECONDS)


def run_cancellable_job(
    job: Callable[[int, Callable[[str, int, int], None]], None], thread_count: int, topic: str
) -> None:
    """Call `job(thread_count, progress)`, and publish its progress as events of `topic`.

    Dask cannot interrupt a thread. So on cancellation the job's child processes are killed, and its next progress
    report raises InterruptedError.
    """
    worker, is_cancelled, finished = get_worker(), _get_cancellation_check(), threading.Event()
    existing_children = set(psutil.Process().children(recursive=True))

    def report_progress(label: str, completed: int, total: int) -> None:
        if is_cancelled():
            raise InterruptedError("The run was cancelled.")
        worker.log_event(topic, (label, completed, total))

    def kill_children_on_cancellation() -> None:
        while not finished.wait(_POLL_SECONDS):
            if is_cancelled():
                for child in set(psutil.Process().children(recursive=True)) - existing_children:
                    with contextlib.suppress(psutil.Error):
                        child.kill()

    threading.Thread(target=kill_children_on_cancellation, daemon=True).start()
    try:
        job(thread_count, report_progress)
    finally:
        finished.set()


def _get_cancellation_check() -> Callable[[], bool]:
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    return lambda: task.state == "cancelled"
