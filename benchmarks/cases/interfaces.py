"""Benchmark cases for startup time, and for each command, reader and Python function on two input sizes."""

import gzip
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import polars as pl

from benchmarks.cases.votes import build_un_votes
from benchmarks.corpus import build_corpus
from benchmarks.harness import DISSENSUS, PROBE, Harness, require_data_path
from dissensus.store.runs import list_runs, open_store

SIZES = ("small", "large")


def measure_startup(harness: Harness) -> None:
    """Time --help, the import, and the demo after compilation.

    `harness` runs the commands and records the measurements.
    """
    for name, command in {
        "help": [DISSENSUS, "--help"],
        "import": [sys.executable, "-c", "import dissensus"],
        "demo": [DISSENSUS, "demo"],
    }.items():
        for trial in harness.iter_trials(f"startup.{name}"):
            trial.measure_command(command)


def measure_commands(harness: Harness) -> None:
    """Time the remaining commands on the demo store, and on the stores of the cases `default` and `un`.

    `harness` runs the commands and records the measurements.
    """
    for size in SIZES:
        for name, arguments in _build_command_arguments(harness, size).items():
            for trial in harness.iter_trials(f"{name}.{size}"):
                series = np.random.default_rng(1).normal(size=78 if size == "small" else 2000)
                pl.DataFrame({"value": series}).write_csv(trial.directory / "series.csv")
                trial.measure_command([DISSENSUS, *arguments], lambda _: {})


def _build_command_arguments(harness: Harness, size: str) -> dict[str, list[object]]:
    store = vote_store = demo_store = harness.build_demo_store()
    speeches, votes = store / "simulated/speeches.parquet", store / "simulated/votes.parquet"
    if size == "large":
        store, vote_store = harness.require_store("default"), harness.require_store("un")
        speeches, votes = build_corpus(harness.directory, harness.scale), require_data_path("votes/unga")
    run_ids = [manifest["run_id"] for manifest in list_runs(open_store(store))]
    return {
        "init": ["init", "--speeches", speeches] if size == "large" else ["init"],
        "ingest-speeches": ["ingest", "speeches", speeches],
        "ingest-votes": ["ingest", "votes", votes, "--to", "votes.parquet"],
        "show": ["show", "--out", store],
        "show-csv": ["show", "speech_scores", "--format", "csv", "--out", store],
        "runs": ["runs", "--out", store],
        "diff": ["diff", run_ids[0], run_ids[-1], "--out", store],
        "prune": ["prune", "--keep", 1, "--dry-run", "--out", store],
        "compare": ["compare", store, demo_store, "--label", "first", "--label", "second"],
        "report": ["report", "--out", store],
        **({"report-votes": ["report", "--out", vote_store]} if size == "large" else {}),
        "breaks": ["breaks", "series.csv", "--column", "value"],
        "simulate": ["simulate", *(["separation", "--separation", 0.1, "--noise", 0.5] * (size == "small"))],
    }


class _SilentRequestHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def measure_fetch(harness: Harness) -> None:
    """Time `dissensus fetch` from a loopback mirror, for 1 and for 100 copies of one Congress.

    `harness` runs the commands and records the measurements.
    """
    for size, congress_count in zip(SIZES, (1, max(2, round(100 * harness.scale))), strict=True):
        for trial in harness.iter_trials(f"fetch.{size}"):
            for table in ("members", "rollcalls", "votes"):
                content = gzip.decompress(
                    require_data_path(f"formats/voteview/S114_{table}.csv.gz").read_bytes()
                )
                (directory := trial.directory / "mirror/static/data/out" / table).mkdir(parents=True)
                for congress in range(1, congress_count + 1):
                    (directory / f"S{congress:03}_{table}.csv").write_bytes(content)
            handler = partial(_SilentRequestHandler, directory=trial.directory / "mirror")
            with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
                threading.Thread(target=server.serve_forever, daemon=True).start()
                congresses = ["--first-congress", 1, "--last-congress", congress_count]
                options = [
                    f"--base-url=http://127.0.0.1:{server.server_port}",
                    "--set=fetch.requests_per_second=1000",
                ]
                trial.measure_command([DISSENSUS, "fetch", "us-senate", *congresses, *options])
                server.shutdown()


def measure_readers(harness: Harness) -> None:
    """Measure the throughput of each speech reader on two sizes, and of each vote reader on real data.

    `harness` runs the commands and records the measurements.
    """
    require_data_path("formats")
    for trial in harness.iter_trials("readers"):
        trial.measure_command([*PROBE, "time_readers", harness.scale])


def measure_python_api(harness: Harness) -> None:
    """Time the Python functions on the demo input, and on a tenth of the corpus and the UN votes.

    `harness` runs the commands and records the measurements.
    """
    input_factories = {
        "measure_speeches.small": lambda: harness.build_demo_store() / "simulated/speeches.parquet",
        "fit_votes.small": lambda: harness.build_demo_store() / "simulated/votes.parquet",
        "open_run.small": harness.build_demo_store,
        "measure_speeches.large": lambda: build_corpus(harness.directory, harness.scale / 10),
        "fit_votes.large": lambda: build_un_votes(harness.directory, harness.scale),
        "open_run.large": lambda: harness.require_store("default"),
    }
    for name, build_input in input_factories.items():
        for trial in harness.iter_trials(name):
            trial.measure_command([*PROBE, "time_api_function", name.partition(".")[0], build_input()])
