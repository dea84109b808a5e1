"""Measure `dissensus run`, and extract accuracy and stage timings from the run that it publishes."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from benchmarks.harness import DISSENSUS, PROBE, ROOT, Trial, parse_metrics
from benchmarks.results import Metrics
from dissensus.store.runs import load_run
from infra.stack import Stack

_DIAGNOSTIC_LABELS = {
    "n_votes": "votes",
    "n_voters": "voters",
    "n_roll_calls": "roll calls",
    "macro_f1": "macro F1",
    "log_loss": "log loss",
    "iterations": "iterations",
}


def measure_run(trial: Trial, *arguments: object, store: Path | None = None) -> None:
    """Measure `dissensus run` with `arguments`. `store` defaults to a directory that is deleted after `trial`."""
    store = store or trial.directory / "store"
    trial.measure_command(
        [DISSENSUS, "run", *arguments, "--out", store],
        lambda log: read_run_metrics(store) if "Published run" in log else {},
    )


def measure_stack_run(trial: Trial, stack: Stack, command: Sequence[object], store_url: str) -> None:
    """Measure `command`, which publishes to `store_url` in MinIO, together with the services of `stack`."""

    def fetch_metrics(_log: str) -> Metrics:
        # Only a subprocess has the stack's credentials in its environment.
        probe = [*PROBE, "read_run_metrics", store_url]
        process = subprocess.run(probe, cwd=ROOT, env=stack.environment, capture_output=True, text=True)
        return parse_metrics(process.stdout)

    trial.measure_command(command, fetch_metrics, stack=stack)


def read_run_metrics(store: str | Path) -> Metrics:
    """Return the input sizes, mean measures, fit diagnostics and stage timings of the latest run in `store`."""
    run, metrics = load_run(store), {}
    if speeches := run.manifest.get("speeches"):
        metrics |= {"speeches": speeches["rows_used"], "terms": run.count_rows("vocabulary")}
        metrics |= run.frame("polarization").group_by("measure").agg(pl.mean("value")).sort("measure").rows()
    if votes := run.manifest.get("votes"):
        diagnostics = votes["diagnostics"]
        metrics |= {
            label: diagnostics[key] for key, label in _DIAGNOSTIC_LABELS.items() if key in diagnostics
        }
        metrics["Stan's seconds"] = diagnostics["seconds"]["stan"]
        metrics["initialization seconds"] = diagnostics["seconds"]["start"]
    stages = run.manifest["timings"]["stages"]
    metrics["jobs"] = sum(stage["done"] for stage in stages.values())
    metrics["seconds in stages"] = sum(stage["seconds"] for stage in stages.values())
    return metrics | {f"{name} (s)": stage["seconds"] for name, stage in stages.items() if stage["done"]}
