"""Benchmark cases that use MinIO, Dask or Prefect on loopback, and include their CPU time and memory."""

import contextlib
import shutil
from collections.abc import Iterator

from benchmarks.cases.interfaces import SIZES
from benchmarks.cases.votes import build_un_votes
from benchmarks.corpus import build_corpus
from benchmarks.harness import DISSENSUS, PROBE, Harness
from benchmarks.product import measure_stack_run
from infra.stack import BUCKET, PREFECT_FILE, Stack


@contextlib.contextmanager
def _start_minio_stack(harness: Harness) -> Iterator[Stack]:
    harness.build_demo_store()  # Compile before the services start.
    shutil.rmtree(directory := harness.directory / "stack", ignore_errors=True)
    try:
        with Stack(directory) as stack:
            stack.start_minio()
            yield stack
    finally:
        shutil.rmtree(directory / "minio/data", ignore_errors=True)  # Retain the services' logs.


def measure_minio_run(harness: Harness) -> None:
    """Run both analyses, on the corpus and the UN votes, with the store in MinIO.

    `harness` runs the commands and records the measurements.
    """
    for trial in harness.iter_trials("minio"):
        speeches = build_corpus(harness.directory, harness.scale)
        votes, url = build_un_votes(harness.directory, harness.scale), f"s3://{BUCKET}/results"
        with _start_minio_stack(harness) as stack:
            command = [DISSENSUS, "run", "--speeches", speeches, "--votes", votes, "--out", url]
            measure_stack_run(trial, stack, command, url)


def measure_deployment_runs(harness: Harness) -> None:
    """Run `prefect deployment run` on a running cluster, with the demo input and with a tenth of both data sets.

    `harness` runs the commands and records the measurements.
    """
    if not any(harness.is_pending(f"deployment.{size}") for size in SIZES):
        return
    demo, scale = harness.build_demo_store() / "simulated", harness.scale / 10
    inputs = {
        "small": (demo / "speeches.parquet", demo / "votes.parquet"),
        "large": (build_corpus(harness.directory, scale), build_un_votes(harness.directory, scale)),
    }
    with _start_minio_stack(harness) as stack:
        stack.start_dask()
        stack.start_prefect(
            PREFECT_WORKER_QUERY_SECONDS="1"
        )  # The polling interval would inflate the wall time.
        PREFECT_FILE.copy_into(stack.directory)
        stack.run_prefect(
            "deploy", "--name", "on-demand", DISSENSUS_SPEECHES="unset", DISSENSUS_VOTES="unset"
        )
        command = [DISSENSUS.with_name("prefect"), "deployment", "run", "dissensus/on-demand", "--watch"]
        for size, (speeches, votes) in inputs.items():
            for trial in harness.iter_trials(f"deployment.{size}"):
                url = f"s3://{BUCKET}/{size}-{trial.repeat}"
                parameters = ["-p", f"speeches={speeches}", "-p", f"votes={votes}", "-p", f"out={url}"]
                measure_stack_run(trial, stack, [*command, "--watch-interval", "1", *parameters], url)


def measure_dask_overhead(harness: Harness) -> None:
    """Time the startup of a local Dask cluster, and its overhead per job.

    `harness` runs the commands and records the measurements.
    """
    for trial in harness.iter_trials("dask"):
        trial.measure_command([*PROBE, "time_dask_jobs"])
