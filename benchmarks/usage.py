"""Measure the wall time, CPU time and peak memory of a command's process tree."""

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

SAMPLING_INTERVAL = 0.1

type Status = Literal["done", "failed", "timeout"]


@dataclass(frozen=True)
class Usage:
    """The exit status of a command, its `wall` and `cpu` time in seconds, and its peak `memory` in GB.

    `memory` sums proportional set sizes (PSS), so a page that processes share is counted once.
    """

    status: Status
    wall: float
    cpu: float
    memory: float


class _ProcessTreeSampler:
    """Tracks the descendants of `root`, including those that exit or are re-parented."""

    def __init__(self, root: psutil.Process) -> None:
        self.root = root
        self.cpu_seconds: dict[psutil.Process, float] = {}
        self.peak_pss = self._peak_rss = 0

    def sample_usage(self) -> None:
        with contextlib.suppress(psutil.Error):
            for process in [self.root, *self.root.children(recursive=True)]:
                if process.pid != os.getpid():
                    self.cpu_seconds.setdefault(process, 0)
        running, rss, pss = [process for process in self.cpu_seconds if process.is_running()], 0, 0
        for process in running:
            with contextlib.suppress(psutil.Error):
                self.cpu_seconds[process] = sum(process.cpu_times()[:2])
                rss += process.memory_info().rss
        # Reading PSS scans every page and slows the job, so it is read only at a new peak of RSS.
        if rss > 1.01 * self._peak_rss:
            for process in running:
                with contextlib.suppress(psutil.Error):
                    pss += process.memory_full_info().pss
            self.peak_pss, self._peak_rss = max(self.peak_pss, pss), rss


def measure_usage(
    command: Sequence[object],
    log_path: Path,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = float("inf"),
    include_services: bool = False,
) -> Usage:
    """Run `command` in `cwd` with `env`, write its output to `log_path`, and return its resource usage.

    The process tree is killed after `timeout` seconds. With `include_services`, the other child processes of the
    caller are included while the command runs.
    """
    sampler = _ProcessTreeSampler(psutil.Process())
    if include_services:
        sampler.sample_usage()
    initial_cpu, finished, start_time = sum(sampler.cpu_seconds.values()), threading.Event(), time.monotonic()
    with log_path.open("wb") as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    root = psutil.Process(process.pid)
    if not include_services:
        sampler.root = root

    def sample_until_finished() -> None:
        while not finished.wait(SAMPLING_INTERVAL):
            sampler.sample_usage()
            if time.monotonic() - start_time > timeout:
                _kill_process_tree(root)

    sampling_thread = threading.Thread(target=sample_until_finished, daemon=True)
    sampling_thread.start()
    try:
        _, wait_status, rusage = os.wait4(process.pid, 0)
        wall, process.returncode = time.monotonic() - start_time, os.waitstatus_to_exitcode(wait_status)
    finally:
        finished.set()
        sampling_thread.join()
        _kill_process_tree(root)
    # Sampling omits short-lived processes, and rusage omits children that were not reaped.
    cpu = max(sum(sampler.cpu_seconds.values()) - initial_cpu, rusage.ru_utime + rusage.ru_stime)
    status: Status = "done" if not process.returncode else "timeout" if wall > timeout else "failed"
    return Usage(status, wall, cpu, sampler.peak_pss / 1e9)


def _kill_process_tree(root: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        for process in [*root.children(recursive=True), root]:
            with contextlib.suppress(psutil.Error):
                process.kill()
