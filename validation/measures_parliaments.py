"""End-to-end checks on the Spanish Congress and on raw parliamentary records."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

import dissensus
from validation.metric import Metric, get_data_path

RAW_SAMPLES = ("parlparse/commons", "parlparse/lords", "parlamint-tei", "parlamint-text")


def check_spanish_congress() -> Iterator[Metric]:
    """Yield the accuracy of each party pair, and check the chair filter and the tokenization of accented words."""
    speeches = pl.read_parquet(get_data_path("speeches/congreso-2016-2019.parquet"))
    run = dissensus.measure_speeches(speeches, parties=["PP", "PSOE", "Cs", "UP"], workers=1)
    series = run.frame("polarization").filter(measure="new_speaker_accuracy", period="term12")
    yield Metric("pairs of four parties", series.height, 6, 6)
    for first, second, value in series.select("party_a", "party_b", "value").iter_rows():
        yield Metric(f"new_speaker_accuracy of {first} and {second} in the 12th term", value)
    alone = dissensus.measure_speeches(speeches.filter(session="term12"), parties=["PP", "PSOE"], workers=1)
    expected = alone.frame("polarization").filter(measure="new_speaker_accuracy")["value"].item()
    actual = series.filter(party_a="PP", party_b="PSOE")["value"].item()
    yield Metric(
        f"PP and PSOE in the 12th term, minus {expected:.3f} when run alone", actual - expected, -0.02, 0.02
    )
    chair = speeches.filter(role="chair")["speech_id"].implode()
    scored_count = run.frame("speech_scores")["speech_id"].is_in(chair).sum()
    yield Metric("speeches of the chair that were scored", scored_count, at_most=0)
    vocabulary = run.frame("vocabulary")["term"]
    term_count = vocabulary.is_in(["señorías", "españa", "constitución"]).sum()
    yield Metric("of señorías, españa and constitución, in the vocabulary", term_count, at_least=3)
    yield Metric("their fragments", vocabulary.is_in(["espa", "constituci"]).sum(), at_most=0)


def check_raw_records() -> Iterator[Metric]:
    """Check that `dissensus run` on each raw sample accounts for every row, or fails with "Too little data"."""
    for sample in RAW_SAMPLES:
        with tempfile.TemporaryDirectory() as output_directory:
            command = [Path(sys.executable).with_name("dissensus"), "run", "--set", "cluster.workers=1"]
            command += ["--speeches", get_data_path(f"formats/{sample}"), "--out", output_directory]
            process = subprocess.run(command, capture_output=True, text=True)
            if process.returncode:
                is_expected_error = process.returncode == 2 and "Too little data" in process.stderr
                yield Metric(f"{sample}: rejected as too little data", is_expected_error, at_least=1)
                continue
            run = dissensus.open_run(output_directory)
            metadata = run.manifest["speeches"]
            missing_count = (
                metadata["rows_read"] - metadata["rows_used"] - run.frame("exclusions")["count"].sum()
            )
            yield Metric(
                f"{sample}: speeches used of {' and '.join(metadata['parties'])}", metadata["rows_used"], 1
            )
            yield Metric(f"{sample}: rows not accounted for", missing_count, 0, 0)
