"""Benchmark cases for the speech analysis: baselines, incremental runs and scaling."""

import shutil
import sys
from itertools import product
from pathlib import Path

import polars as pl

from benchmarks.corpus import build_corpus, write_extra_sitting
from benchmarks.harness import BASELINES, PAPER_PRESET, PROBE, Harness, find_rscript, require_data_path
from benchmarks.product import measure_run
from dissensus.store.runs import load_run

SKLEARN = (sys.executable, BASELINES / "sklearn_speeches.py")
PINNED_VOCABULARY = "--set=speeches.vocabulary_from=pinned"
LORDS_SESSION = "speeches/lords-2017-19/speeches.parquet"
SMALL_SESSION = "speeches/lords/2014-15.parquet"
_FUNCTION_SCRIPT = """
import sys, dissensus, polars
dissensus.measure_speeches(polars.read_parquet(sys.argv[1]), preset="peterson-spirling")
"""


def measure_paper_preset(harness: Harness) -> None:
    """Run the preset `peterson-spirling` on the corpus.

    `harness` runs the commands and records the measurements.
    """
    _measure_corpus_run(harness, "paper", PAPER_PRESET)


def measure_sklearn_baseline(harness: Harness) -> None:
    """Run the scikit-learn implementation of the paper's analysis on the corpus.

    `harness` runs the commands and records the measurements.
    """
    for trial in harness.iter_trials("sklearn"):
        trial.measure_command([*SKLEARN, build_corpus(harness.directory, harness.scale), "tables"])


def measure_default_run(harness: Harness) -> None:
    """Run the default settings with a pinned vocabulary on the corpus, and retain the store.

    `harness` runs the commands and records the measurements.
    """
    for trial in harness.iter_trials("default"):
        shutil.rmtree(store := harness.get_store_path("default"), ignore_errors=True)
        corpus = build_corpus(harness.directory, harness.scale)
        measure_run(trial, "--speeches", corpus, PINNED_VOCABULARY, store=store)


def measure_cached_run(harness: Harness) -> None:
    """Rerun on the store of the case `default` with unchanged input.

    `harness` runs the commands and records the measurements.
    """
    _measure_rerun(harness, "unchanged", add_sitting=False)


def measure_incremental_run(harness: Harness) -> None:
    """Rerun on the store of the case `default` with one additional sitting.

    `harness` runs the commands and records the measurements.
    """
    _measure_rerun(harness, "new-day", add_sitting=True)


def measure_tfidf(harness: Harness) -> None:
    """Compare TF-IDF with TfidfVectorizer on one core, on a simulated and a real session.

    `harness` runs the commands and records the measurements.
    """
    single_thread = {"POLARS_MAX_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
    for name in ("tfidf", "tfidf.lords"):
        for trial in harness.iter_trials(name):
            path = require_data_path(LORDS_SESSION) if "lords" in name else _get_first_session(harness)
            trial.measure_command([*PROBE, "time_tfidf", path], variables=single_thread)


def measure_quanteda_baseline(harness: Harness) -> None:
    """Compute TF-IDF of the first simulated session with quanteda in R.

    `harness` runs the commands and records the measurements.
    """
    for trial in harness.iter_trials("quanteda"):
        command = [find_rscript("quanteda"), BASELINES / "quanteda.R", "texts.txt", 20]
        texts = pl.read_parquet(_get_first_session(harness))["text"]
        (trial.directory / "texts.txt").write_text("\n".join(texts) + "\n", encoding="utf-8")
        trial.measure_command(command)


def measure_lords_runs(harness: Harness) -> None:
    """Time the preset `peterson-spirling`, the scikit-learn baseline and the default settings on 23 Lords sessions.

    `harness` runs the commands and records the measurements.
    """
    directory = require_data_path("speeches/lords")
    for trial in harness.iter_trials("lords.paper"):
        measure_run(trial, "--speeches", directory, PAPER_PRESET)
    for trial in harness.iter_trials("lords.sklearn"):
        trial.measure_command([*SKLEARN, directory, "tables"])
    for trial in harness.iter_trials("lords.default"):
        measure_run(trial, "--speeches", directory)


def measure_small_session(harness: Harness) -> None:
    """Time the preset on one Lords session by the command, by the Python function in a new process, and the baseline.

    `harness` runs the commands and records the measurements.
    """
    path = require_data_path(SMALL_SESSION)
    for trial in harness.iter_trials("session.paper"):
        measure_run(trial, "--speeches", path, PAPER_PRESET)
    for trial in harness.iter_trials("session.function"):
        trial.measure_command([sys.executable, "-c", _FUNCTION_SCRIPT, path])
    for trial in harness.iter_trials("session.sklearn"):
        path.copy_into(trial.directory)
        trial.measure_command([*SKLEARN, ".", "tables"])


def measure_single_worker(harness: Harness) -> None:
    """Run the case `default` with one worker.

    `harness` runs the commands and records the measurements.
    """
    _measure_corpus_run(harness, "one-worker", PINNED_VOCABULARY, "--set=cluster.workers=1")


def measure_tenth_scale(harness: Harness) -> None:
    """Run the cases `paper` and `default` on a tenth of the sessions.

    `harness` runs the commands and records the measurements.
    """
    _measure_corpus_run(harness, "tenth.paper", PAPER_PRESET, divisor=10)
    _measure_corpus_run(harness, "tenth.default", PINNED_VOCABULARY, divisor=10)


def measure_file_layouts(harness: Harness) -> None:
    """Run the case `paper` on a single file and on one file per sitting, at a tenth and at full scale.

    `harness` runs the commands and records the measurements.
    """
    for layout, (size, divisor) in product(("single-file", "small-files"), (("tenth", 10), ("full", 1))):
        _measure_corpus_run(harness, f"{layout}.{size}", PAPER_PRESET, divisor=divisor, layout=layout)


def _measure_corpus_run(
    harness: Harness, name: str, *arguments: str, divisor: int = 1, layout: str = "sessions"
) -> None:
    for trial in harness.iter_trials(name):
        measure_run(
            trial, "--speeches", build_corpus(harness.directory, harness.scale / divisor, layout), *arguments
        )


def _measure_rerun(harness: Harness, name: str, *, add_sitting: bool) -> None:
    for trial in harness.iter_trials(name):
        store = harness.require_store("default")
        paths = list(load_run(store).manifest["settings"]["speeches"]["paths"])
        if add_sitting:
            paths.append(write_extra_sitting(harness.directory, harness.scale, len(paths)))
        measure_run(trial, *(f"--speeches={path}" for path in paths), PINNED_VOCABULARY, store=store)


def _get_first_session(harness: Harness) -> Path:
    return min(build_corpus(harness.directory, harness.scale).glob("*.parquet"))
