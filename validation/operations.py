"""Validate recovery from SIGKILL, and incremental runs on real speeches."""

import shutil
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from dissensus import open_run
from dissensus.simulation.speeches import simulate_parliament
from validation.metric import Metric, get_data_path
from validation.runs import (
    PROBE_ENVIRONMENT,
    RunProcess,
    get_job_counts,
    has_same_tables,
)


def _time_run(*arguments: object) -> float:
    start_time = time.monotonic()
    exit_code, stderr = RunProcess(*arguments).wait_for_exit()
    assert exit_code == 0, stderr
    return time.monotonic() - start_time


def check_sigkill_recovery() -> Iterator[Metric]:
    """Kill a run after ten delays and before ten of its writes, and yield metrics of the store's consistency."""
    with TemporaryDirectory() as directory:
        speeches, store, reference = (
            Path(directory, name) for name in ("speeches.parquet", "store", "reference")
        )
        simulate_parliament().speeches.write_parquet(speeches)
        _time_run("--speeches", speeches, "--out", store)
        arguments = ["--speeches", speeches, "--set", "speeches.bigrams=true", "--out"]
        seconds = _time_run(*arguments, reference)
        before, after = open_run(store), open_run(reference)

        delays = [seconds * step / 13 for step in range(1, 11)]
        writes = [f"{count}:/runs/" for count in (1, 2, 3, 5, 7, 9, 10)]
        killed_count = consistent_count = 0
        for trigger in [*delays, *writes, "1:report.html", "1:manifest.json", "1:latest.json"]:
            if isinstance(trigger, str):
                process = RunProcess(*arguments, store, variables=PROBE_ENVIRONMENT | {"PROBE_KILL": trigger})
            else:
                shutil.rmtree(
                    store / "cache", ignore_errors=True
                )  # A cached run would exit before the delay.
                process = RunProcess(*arguments, store)
                time.sleep(trigger)
                process.kill()
            killed_count += process.wait_for_exit()[0] == -signal.SIGKILL
            consistent_count += any(
                has_same_tables(open_run(store), expected) for expected in (before, after)
            )
        _time_run(*arguments, store)
        final = open_run(store)
        yield Metric("runs killed, with no orphan process", killed_count, at_least=20)
        yield Metric("kills after which latest.json named a complete run", consistent_count, at_least=20)
        yield Metric("cache misses of the next run", sum(get_job_counts(final).values()), at_most=0)
        yield Metric("tables equal those of an uninterrupted run", has_same_tables(final, after), at_least=1)


def check_incremental_lords_run() -> Iterator[Metric]:
    """Add one sitting to the Lords corpus, and yield the timings, job counts and equality with a full rerun."""
    with TemporaryDirectory() as directory:
        speeches, store = Path(directory, "speeches"), Path(directory, "store")
        speeches.mkdir()
        *earlier_paths, last_path = sorted(get_data_path("speeches/lords").glob("*.parquet"))
        for path in earlier_paths:
            path.copy_into(speeches)
        session, is_new = pl.read_parquet(last_path), pl.col("date") == pl.col("date").max()
        session.filter(~is_new).write_parquet(speeches / last_path.name)
        arguments = ["--speeches", speeches, "--out", store, "--set", "speeches.vocabulary_from=pinned"]
        yield Metric("first run, seconds", _time_run(*arguments))
        before = open_run(store).frame("polarization").filter("complete")
        session.filter(is_new).write_parquet(speeches / "new-day.parquet")
        yield Metric("with one new day, seconds", _time_run(*arguments))
        incremental = open_run(store)
        after = incremental.frame("polarization").filter("complete")
        yield Metric(
            "files counted", incremental.manifest["timings"]["stages"]["Counting speech terms"]["files"], 1, 1
        )
        yield Metric("periods fitted", get_job_counts(incremental)["Measuring periods"], 1, 1)
        yield Metric("earlier periods are unchanged", after.equals(before), at_least=1)
        shutil.rmtree(store / "cache")
        _time_run(*arguments)
        yield Metric(
            "tables equal those from an empty cache", has_same_tables(open_run(store), incremental), 1
        )
