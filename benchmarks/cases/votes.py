"""Benchmark cases for the vote analysis, and their inputs: baselines, threads and turnover."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import xxhash

from benchmarks.harness import BASELINES, PROBE, Harness, find_rscript, parse_metrics, require_data_path
from benchmarks.product import measure_run
from benchmarks.results import Metrics
from dissensus.io import read_votes
from dissensus.settings.votes import VoteSettings
from dissensus.simulation.votes import simulate_chamber
from dissensus.toolchain import build_once, get_cache_directory, install_conda_environment
from dissensus.votes.inference.cmdstan import CMDSTAN_SPEC

LITERAL_MODEL = BASELINES / "literal_votes.stan"


def build_un_votes(root: Path, scale: float) -> Path:
    """Write the first `scale` of the UN roll calls under `root` once, and return the Parquet file.

    Its sibling `holdout.parquet` lists up to 1,000 votes of each value. Raises UnavailableError without the data.
    """

    def write_votes(directory: Path) -> None:
        with TemporaryDirectory() as temporary_directory:
            votes = read_votes([source], VoteSettings(), Path(temporary_directory)).data
        votes = votes.sort("date", "roll_call", "voter")
        roll_calls = votes["roll_call"].unique(maintain_order=True)
        selected = roll_calls.head(max(100, round(scale * len(roll_calls))))
        votes = votes.filter(pl.col("roll_call").is_in(selected.implode()))
        votes.write_parquet(directory / "votes.parquet")
        samples = [
            group.sample(min(1000, group.height // 20), seed=1) for group in votes.partition_by("vote")
        ]
        pl.concat(samples).select("roll_call", "voter").write_parquet(directory / "holdout.parquet")

    source = require_data_path("votes/unga")
    return build_once(root / f"votes/un-{scale:g}", write_votes) / "votes.parquet"


def compile_literal_model() -> tuple[Path, dict[str, str]]:
    """Compile `LITERAL_MODEL` once with CmdStan's default flags. Return the executable and CmdStanPy's variables."""
    binaries = install_conda_environment(CMDSTAN_SPEC) / "bin"
    compiler = min([*binaries.glob("*-g++"), *binaries.glob("*-clang++")])
    variables = {"CMDSTAN": str(binaries / "cmdstan"), "MAKE": str(binaries / "make"), "CXX": str(compiler)}

    def run_make(directory: Path) -> None:
        target = LITERAL_MODEL.copy_into(directory).with_suffix("")
        # The last two options keep build products out of the CmdStan directory, and do not change the program.
        options = ["STAN_THREADS=true", "PRECOMPILED_HEADERS=false", f"CMDSTAN_MAIN_O={directory}/main.o"]
        command = [variables["MAKE"], "--silent", *options, target]
        subprocess.run(
            command, cwd=variables["CMDSTAN"], env=os.environ | variables, stdout=sys.stderr, check=True
        )

    key = xxhash.xxh64_hexdigest(LITERAL_MODEL.read_bytes() + CMDSTAN_SPEC.encode())
    return build_once(
        get_cache_directory() / f"models/literal-{key}", run_make
    ) / LITERAL_MODEL.stem, variables


def measure_un_fit(harness: Harness) -> None:
    """Fit the UN votes once, with the baseline's hold-out, and retain the store.

    `harness` runs the commands and records the measurements.
    """
    for trial in harness.iter_trials("un"):
        shutil.rmtree(store := harness.get_store_path("un"), ignore_errors=True)
        measure_run(trial, *_build_un_arguments(harness), store=store)


def measure_default_un_run(harness: Harness) -> None:
    """Run the default settings on the UN votes, which adds a second fit to score a hold-out.

    `harness` runs the commands and records the measurements.
    """
    for trial in harness.iter_trials("un-two-fits"):
        measure_run(trial, "--votes", build_un_votes(harness.directory, harness.scale))


def measure_single_thread_fit(harness: Harness) -> None:
    """Run the case `un` on one thread.

    `harness` runs the commands and records the measurements.
    """
    for trial in harness.iter_trials("un-one-thread"):
        measure_run(trial, *_build_un_arguments(harness), "--set=cluster.workers=1")


def measure_advi_iterations(harness: Harness) -> None:
    """Time an ADVI iteration on the UN votes, with one and two threads.

    `harness` runs the commands and records the measurements.
    """
    for thread_count in (1, 2):
        for trial in harness.iter_trials(f"iterations.{thread_count}"):
            path = build_un_votes(harness.directory, harness.scale)
            trial.measure_command([*PROBE, "time_advi_iteration", path, thread_count])


def measure_literal_baseline(harness: Harness) -> None:
    """Fit the literal implementation of the paper's model with Stan's default ADVI.

    `harness` runs the commands and records the measurements.
    """
    for trial in harness.iter_trials("literal"):
        path, (executable, variables) = (
            build_un_votes(harness.directory, harness.scale),
            compile_literal_model(),
        )
        script = [sys.executable, "-u", BASELINES / "literal_votes.py"]
        command = [*script, executable, path, path.with_name("holdout.parquet"), "."]
        trial.measure_command(command, _parse_advi_log, variables=variables)


def measure_turnover_scaling(harness: Harness) -> None:
    """Fit a simulated chamber of 100 seats with 20% turnover per term, over 10 and 40 terms.

    `harness` runs the commands and records the measurements.
    """
    for term_count in (10, 40):
        for trial in harness.iter_trials(f"turnover.{term_count}"):
            directory = harness.directory / f"votes/chamber-{term_count}-{harness.scale:g}"
            build_once(directory, partial(_write_chamber, term_count, harness.scale))
            measure_run(trial, "--votes", directory / "votes.parquet", "--set=votes.holdout=0")


def measure_nuts(harness: Harness) -> None:
    """Time a NUTS gradient on all UN votes, and count gradients per effective draw on a subset.

    `harness` runs the commands and records the measurements.
    """
    for trial in harness.iter_trials("nuts.gradient"):
        trial.measure_command(
            [*PROBE, "time_nuts_gradient", build_un_votes(harness.directory, harness.scale)]
        )
    for trial in harness.iter_trials("nuts.mixing"):
        trial.measure_command([*PROBE, "measure_nuts_mixing", build_un_votes(harness.directory, 1)])


def measure_mcmcpack_baseline(harness: Harness) -> None:
    """Extrapolate MCMCordfactanal in six dimensions from a short chain on a tenth of the roll calls.

    `harness` runs the commands and records the measurements.
    """
    for trial in harness.iter_trials("mcmcpack"):
        command = [find_rscript("MCMCpack"), BASELINES / "mcmcpack.R", "votes.csv"]
        votes = pl.read_parquet(build_un_votes(harness.directory, harness.scale))
        coded = votes.with_columns(pl.col("vote").replace_strict({"no": 1, "abstain": 2, "yes": 3}))
        matrix = coded.pivot("roll_call", index="voter", values="vote").drop("voter")
        matrix.write_csv(trial.directory / "votes.csv")
        trial.measure_command(command)


def _write_chamber(term_count: int, scale: float, directory: Path) -> None:
    roll_call_count = max(10, round(100 * scale))
    chamber = simulate_chamber(voters=100, periods=term_count, roll_calls=roll_call_count, turnover=0.2)
    chamber.votes.write_parquet(directory / "votes.parquet")


def _build_un_arguments(harness: Harness) -> list[str]:
    path = build_un_votes(harness.directory, harness.scale)
    return [f"--votes={path}", f"--set=votes.holdout_file={path.with_name('holdout.parquet')}"]


def _parse_advi_log(log: str) -> Metrics:
    """Extract the scores and Stan's progress from `log`, which may be of a run that failed or timed out."""
    metrics = parse_metrics(log)
    if gradient := re.search(r"Gradient evaluation took (\S+) seconds", log):
        metrics["seconds for the first gradient"] = float(gradient[1])
    if adaptation := re.findall(r"Iteration: +(\d+) / \d+ .*Adaptation", log):
        metrics["adaptation iterations"] = int(adaptation[-1])
    if progress := re.findall(r"(?m)^(?:Chain \[1\])? +(\d+00) +(-\d\S+) ", log):
        metrics |= {"iterations": int(progress[-1][0]), "ELBO": float(progress[-1][1])}
    return metrics
