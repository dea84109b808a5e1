"""Run the pipeline as a subprocess or in-process, and compare published runs."""

import contextlib
import operator
import os
import signal
import subprocess
import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import psutil
from polars.testing import assert_frame_equal
from threadpoolctl import threadpool_limits

from dissensus.pipeline.context import open_context
from dissensus.pipeline.executor import ThreadExecutor, ignore_progress
from dissensus.pipeline.run import run_pipeline
from dissensus.settings import load_settings
from dissensus.settings.loading import override_locations
from dissensus.store.runs import Run, load_run
from infra.processes import wait_until

DISSENSUS = Path(sys.executable).with_name("dissensus")
PROBE_ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).with_name("probe"))}
"""Loads the audit hook in `probe/sitecustomize.py` into every Python process of a run."""


def find_tagged_processes(tag: str) -> list[psutil.Process]:
    """Return the live processes whose `TEST_PROCESS_TAG` variable is `tag`, including re-parented ones."""
    processes = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("TEST_PROCESS_TAG") == tag and process.status() != psutil.STATUS_ZOMBIE:
                processes.append(process)
    return processes


def is_stan_running(tag: str) -> bool:
    """Return whether a process with `tag` is a CmdStan fit."""
    for process in find_tagged_processes(tag):
        with contextlib.suppress(psutil.Error):
            if {"method=variational", "method=sample"} & set(process.cmdline()):
                return True
    return False


class RunProcess(subprocess.Popen):
    """`dissensus run` with `arguments` and extra environment `variables`, in a new process group as in a terminal."""

    def __init__(self, *arguments: object, variables: Mapping[str, str] | None = None) -> None:
        self.tag = uuid.uuid4().hex
        super().__init__(
            [DISSENSUS, "run", *map(str, arguments)],
            env={**os.environ, **(variables or {}), "TEST_PROCESS_TAG": self.tag},
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell's background job inherits SIG_IGN for SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def wait_for_condition[T](self, condition: Callable[[], T]) -> T:
        """Return the first truthy result of `condition`. Raises AssertionError if the process exits first."""

        def check_condition() -> T:
            assert self.poll() is None, self.stderr.read()
            return condition()

        return wait_until(check_condition, 600)

    def wait_for_exit(self) -> tuple[int, str]:
        """Return the exit status and standard error. Raises TimeoutError if a descendant remains after 20 s."""
        stderr = self.communicate(timeout=600)[1]
        wait_until(lambda: not find_tagged_processes(self.tag), 20)
        return self.returncode, stderr


def run_in_process(
    store: Path | str, *assignments: str, speeches: Sequence[Path], votes: Sequence[Path] = ()
) -> Run:
    """Publish a run of `speeches` and `votes` to `store` and return it, without starting Prefect and Dask.

    `assignments` are `key=value` settings, as for `--set`. Raises the pipeline's DissensusError.
    """
    locations = ([str(path) for path in paths] or None for paths in (speeches, votes))
    settings = override_locations(load_settings(None, assignments), *locations, str(store))
    with open_context(settings, ignore_progress) as context, threadpool_limits(1):
        return load_run(store, run_pipeline(context, contextlib.nullcontext(ThreadExecutor()), operator.call))


def assert_same_tables(actual: Run, expected: Run, names: Sequence[str] | None = None) -> None:
    """Assert that the tables `names`, by default all, have identical rows in identical order in both runs."""
    if names is None:
        assert actual.table_names == expected.table_names
    for name in names or actual.table_names:
        assert_frame_equal(actual.frame(name), expected.frame(name), check_exact=True)


def has_same_tables(actual: Run, expected: Run) -> bool:
    """Return whether `assert_same_tables` passes for `actual` and `expected`."""
    try:
        assert_same_tables(actual, expected)
    except AssertionError:
        return False
    return True


def get_job_counts(run: Run) -> dict[str, int]:
    """Return the number of jobs that each stage of `run` executed, excluding cache hits."""
    return {stage: record["done"] for stage, record in run.manifest["timings"]["stages"].items()}


def get_exclusions(run: Run) -> dict[str, int]:
    """Return the number of rows that `run` excluded, by reason."""
    return dict(run.frame("exclusions").select("reason", "count").iter_rows())
