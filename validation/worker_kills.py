"""Validate recovery from the SIGKILL of a local Dask worker at any time.

The flow runs in this process, on one Prefect server for all runs. Each run has a new cluster and an empty store.
"""

import contextlib
import faulthandler
import os
import random
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from dissensus import DissensusError, open_run
from dissensus.flows.local import _start_server
from dissensus.pipeline.context import open_context
from dissensus.settings import Settings, load_settings
from dissensus.simulation.speeches import simulate_parliament
from dissensus.simulation.votes import simulate_chamber
from infra.processes import wait_until
from validation.metric import Metric
from validation.runs import find_tagged_processes, has_same_tables
lazy from dissensus.flows.measure import run_flow  # Prefect reads its environment on import.
lazy from dissensus.tasks.executor import DaskExecutor

_RUN_TIMEOUT_SECONDS = 900
_POLL_SECONDS = 0.1
_STAN_KILL_INTERVAL = 4
"""Every fourth kill waits for a CmdStan process and targets its worker."""


@dataclass
class _WorkerKiller:
    """Kills one worker when the workers and their descendants have used `kill_time` CPU seconds.

    Unlike elapsed time, CPU time identifies the same stage under any system load.
    """

    rng: random.Random
    kill_time: float
    requires_stan: bool = False
    cpu_seconds: float = 0
    stan_cpu_seconds: float = 0
    """The last value of `cpu_seconds` at which CmdStan was running."""
    stage: str = "Starting workers"
    killed_stage: str | None = None
    is_finished: threading.Event = field(default_factory=threading.Event)

    def record_progress(self, label: str, completed: int, total: int) -> None:
        """Set `stage` to `label`."""
        self.stage = label

    def poll_workers(self) -> None:
        """Poll the workers until one is killed or `is_finished` is set."""
        while not (self.killed_stage or self.is_finished.wait(_POLL_SECONDS)):
            with contextlib.suppress(psutil.Error):  # A process exited during this poll.
                self._kill_if_due()

    def _kill_if_due(self) -> None:
        workers = [
            child for child in psutil.Process().children() if "--multiprocessing-fork" in child.cmdline()
        ]
        trees = {worker: [worker, *worker.children(recursive=True)] for worker in workers}
        cpu_seconds = sum(sum(process.cpu_times()[:4]) for tree in trees.values() for process in tree)
        self.cpu_seconds = max(self.cpu_seconds, cpu_seconds)
        stan_workers = [
            worker
            for worker, tree in trees.items()
            if any("method=variational" in item.cmdline() for item in tree)
        ]
        if stan_workers:
            self.stan_cpu_seconds = self.cpu_seconds
        if self.cpu_seconds >= self.kill_time and (
            candidates := stan_workers if self.requires_stan else workers
        ):
            (worker := self.rng.choice(candidates)).kill()
            self.killed_stage = "CmdStan" if worker in stan_workers else self.stage


def _run_flow(settings: Settings, killer: _WorkerKiller, starts_workers_early: bool) -> None:
    """Run the flow while `killer` polls. A hang prints every thread's stack and exits with status 1.

    Raises the run's DissensusError, or TimeoutError if one of its processes remains.
    """
    tag = os.environ["TEST_PROCESS_TAG"] = uuid.uuid4().hex
    faulthandler.dump_traceback_later(_RUN_TIMEOUT_SECONDS, exit=True)
    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as stack:
        pool.submit(killer.poll_workers)
        stack.callback(faulthandler.cancel_dump_traceback_later)
        stack.callback(killer.is_finished.set)
        context = stack.enter_context(open_context(settings, killer.record_progress))
        executor = stack.push(DaskExecutor(context))
        if starts_workers_early:
            executor.start_workers()
        run_flow(context, executor, create_artifact=False)
    if killer.killed_stage:
        wait_until(lambda: not find_tagged_processes(tag), 60)


def check_worker_kills(kill_count: int = 50, seed: int = 15) -> Iterator[Metric]:
    """Kill a worker in each of `kill_count` runs of both analyses, at times drawn from `seed`, and yield the counts."""
    rng = random.Random(seed)
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "WARNING")
    with TemporaryDirectory() as directory, _start_server() as wait_for_server:
        speeches, votes = Path(directory, "speeches.parquet"), Path(directory, "votes.parquet")
        parliament = simulate_parliament(
            (0.3, 0.6, 0.9), speakers_per_party=16, speeches_per_speaker=8, n_words=300
        )
        parliament.speeches.write_parquet(speeches)
        simulate_chamber(voters=30, periods=3, roll_calls=40).votes.write_parquet(votes)
        inputs = {"speeches": {"paths": str(speeches)}, "votes": {"paths": str(votes)}}

        def run_flow_in_new_store(killer: _WorkerKiller, index: int) -> str:
            store = str(Path(directory, uuid.uuid4().hex))
            _run_flow(load_settings(out=store, cluster={"workers": 2}, **inputs), killer, index % 3 > 0)
            return store

        wait_for_server()
        for _ in range(2):  # The first run can compile Stan and numba code.
            reference = open_run(run_flow_in_new_store(timing := _WorkerKiller(rng, float("inf")), 1))
        stages, equal_count = [], 0
        for index, stratum in enumerate(rng.sample(range(kill_count), kill_count)):
            requires_stan = index % _STAN_KILL_INTERVAL == 0
            duration = timing.stan_cpu_seconds if requires_stan else timing.cpu_seconds
            kill_time, killer, outcome = duration * (stratum + rng.random()) / kill_count, None, ""
            while not (killer and killer.killed_stage):  # A run that finishes first is repeated.
                killer, kill_time = _WorkerKiller(rng, kill_time, requires_stan), 0.8 * kill_time
                try:
                    is_equal = has_same_tables(open_run(run_flow_in_new_store(killer, index)), reference)
                    outcome = "same tables" if is_equal else "different tables"
                except (DissensusError, TimeoutError) as error:
                    outcome = repr(error)
                    break
            equal_count += outcome == "same tables"
            stages.append(killer.killed_stage)
            print(
                f"  Kill {index + 1} at {killer.cpu_seconds:.1f} CPU s ({stages[-1]}): {outcome}", flush=True
            )
        yield Metric(
            "kills while workers started", stages.count("Starting workers"), at_least=kill_count // 10
        )
        yield Metric(
            "kills of the worker that ran CmdStan", stages.count("CmdStan"), at_least=kill_count // 5
        )
        yield Metric("runs with the tables of an undisturbed run", equal_count, at_least=kill_count)
