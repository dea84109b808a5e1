"""Measure the speed and scaling of the table and vote readers, and cross-check releases of the UN votes."""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil
import xlsxwriter
lazy import rdata

from dissensus.io import find_speeches, read_speeches, read_votes
from dissensus.settings.readers import SpeechReaderSettings, VoteReaderSettings
from validation.metric import Metric, get_data_path

_WIDE_CODES = {"1": "yes", "6": "no", "7": "abstain", "9": "missing"}
_VOTE_SAMPLES: dict[str, tuple[str, dict[str, Any]]] = {
    "unvotes, Parquet": ("votes/unga", {}),
    "unvotes, RData": ("formats/unvotes/un_votes.rda", {}),
    "Voeten, RData": ("formats/voeten/UNVotesPublished.RData", {}),
    "Voteview": ("formats/voteview", {}),
    "Public Whip": ("formats/publicwhip", {}),
    "a matrix": ("formats/wide/wnominate_UN.csv", {"codes": _WIDE_CODES}),
}


@dataclass(frozen=True)
class ReadMeasurement:
    """The cost of reading one input. Times are CPU seconds, which depend little on machine load."""

    discovery_seconds: float
    read_seconds: float
    text_megabytes: float
    peak_megabytes: float
    """The peak increase in resident memory."""

    @property
    def speed(self) -> float:
        """Megabytes of text per CPU second."""
        return self.text_megabytes / (self.discovery_seconds + self.read_seconds)


def measure_speech_reading(path: Path) -> ReadMeasurement:
    """Measure finding and reading the speeches at `path` in a new process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure_speech_reading, path).result()


def _measure_speech_reading(path: Path) -> ReadMeasurement:
    settings, process, size = SpeechReaderSettings(), psutil.Process(), 0
    initial_rss = peak_rss = process.memory_info().rss
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.process_time()
        inventory = find_speeches([path], settings, Path(directory))
        discovered = time.process_time()
        for source in inventory.sources:
            for rows in read_speeches(source, settings):
                size += int(rows.data["text"].str.len_bytes().sum())
                peak_rss = max(peak_rss, process.memory_info().rss)
    return ReadMeasurement(
        discovered - start_time, time.process_time() - discovered, size / 1e6, (peak_rss - initial_rss) / 1e6
    )


def measure_vote_reading(path: Path, **settings: Any) -> tuple[int, float]:
    """Read the votes at `path` with `settings`, and return the row count and the CPU seconds."""
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.process_time()
        rows = read_votes([path], VoteReaderSettings(**settings), Path(directory))
    return rows.rows_read, time.process_time() - start_time


def build_lords_speeches(speech_count: int) -> pl.DataFrame:
    """Return `speech_count` Lords speeches, cycling through the corpus with unique ids and text suffixes."""
    lords = pl.read_parquet(get_data_path("speeches/lords-2017-19"))
    index = pl.int_range(pl.len()).cast(pl.String)
    return lords[np.arange(speech_count) % lords.height].with_columns(
        speech_id=index, text=pl.col("text") + index
    )


def write_speech_table(frame: pl.DataFrame, path: Path) -> Path:
    """Write `frame` to `path` in the format given by its suffix, and return `path`."""
    if path.suffix == ".parquet":
        frame.write_parquet(path, row_group_size=frame.height, use_pyarrow=True)
    elif path.suffix == ".jsonl":
        frame.write_ndjson(path)
    elif path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path, {"strings_to_urls": False}) as workbook:
            frame.write_excel(workbook)
    elif path.suffix == ".rds":
        rdata.write_rds(path, frame.cast(pl.String).fill_null("").to_pandas().astype(object))
    else:
        frame.write_csv(path, separator="\t" if path.suffix == ".tsv" else ",")
    return path


def check_speech_table_speed() -> Iterator[Metric]:
    """Yield the read throughput of each speech table format."""
    sizes = {"parquet": 50_000, "csv": 50_000, "tsv": 50_000, "jsonl": 50_000, "xlsx": 10_000, "rds": 10_000}
    with tempfile.TemporaryDirectory() as directory:
        for suffix, speech_count in sizes.items():
            measurement = measure_speech_reading(
                write_speech_table(build_lords_speeches(speech_count), Path(directory, f"speeches.{suffix}"))
            )
            yield Metric(f"{suffix}: MB of text per CPU second", measurement.speed)
    for name in ("lipad", "parlspeech"):
        measurement = measure_speech_reading(get_data_path(f"formats/{name}"))
        yield Metric(f"{name}, a small sample: MB of text per CPU second", measurement.speed)


def check_speech_table_growth() -> Iterator[Metric]:
    """Yield the growth in time and memory from 60,000 to 600,000 speeches, in one file and one row group."""
    for suffix in ("parquet", "csv", "jsonl"):
        with tempfile.TemporaryDirectory() as directory:
            small, large = (
                measure_speech_reading(
                    write_speech_table(
                        build_lords_speeches(speech_count), Path(directory, f"{speech_count}.{suffix}")
                    )
                )
                for speech_count in (60_000, 600_000)
            )
        growth = (large.discovery_seconds + large.read_seconds) / (
            small.discovery_seconds + small.read_seconds
        )
        yield Metric(f"{suffix}: time at ten times the input", growth, at_most=11)
        yield Metric(f"{suffix}: MB of memory at {small.text_megabytes:.0f} MB of text", small.peak_megabytes)
        yield Metric(
            f"{suffix}: and at ten times that", large.peak_megabytes, at_most=2 * small.peak_megabytes
        )
        yield Metric(f"{suffix}: seconds to find and fingerprint the larger", large.discovery_seconds)


def check_small_file_overhead() -> Iterator[Metric]:
    """Yield the per-file cost of finding and reading 1,500 files of 20 speeches."""
    frame = build_lords_speeches(30_000)
    for suffix in ("parquet", "csv"):
        with tempfile.TemporaryDirectory() as directory:
            for index, day in enumerate(frame.iter_slices(20)):
                write_speech_table(day, Path(directory, f"{index}.{suffix}"))
            measurement = measure_speech_reading(Path(directory))
        yield Metric(
            f"{suffix}: milliseconds to find one of 1,500 small files", measurement.discovery_seconds / 1.5
        )
        yield Metric(f"{suffix}: and to read it", measurement.read_seconds / 1.5)


def check_vote_speed() -> Iterator[Metric]:
    """Yield the read throughput of each vote format."""
    for name, (path, settings) in _VOTE_SAMPLES.items():
        rows, seconds = measure_vote_reading(get_data_path(path), **settings)
        yield Metric(f"{name}: thousand rows per CPU second", rows / seconds / 1000)


def check_voeten_against_unvotes() -> Iterator[Metric]:
    """Compare Voeten's votes with two unvotes releases, pairing each country code with the most similar voter."""
    with tempfile.TemporaryDirectory() as directory:
        voeten, same_release, later_release = (
            read_votes([get_data_path(path)], VoteReaderSettings(), Path(directory)).data.select(
                "roll_call", "voter", "vote"
            )
            for path in (
                "formats/voeten/UNVotesPublished.RData",
                "votes/unga-2015",
                "formats/unvotes/un_votes.rda",
            )
        )
    for name, unvotes in (("2015", same_release), ("2021", later_release)):
        yield from _compare_votes(voeten, unvotes, f"unvotes of {name}")


def _compare_votes(voeten: pl.DataFrame, unvotes: pl.DataFrame, name: str) -> Iterator[Metric]:
    roll_calls = sorted(set(voeten["roll_call"].unique()) & set(unvotes["roll_call"].unique()))
    voeten_matrix, unvotes_matrix = (
        _build_vote_matrix(voeten, roll_calls),
        _build_vote_matrix(unvotes, roll_calls),
    )
    agreement_counts = sum(
        (voeten_matrix == code).astype(np.float32) @ (unvotes_matrix == code).T for code in range(4)
    )
    paired_matrix = unvotes_matrix[np.argmax(agreement_counts, axis=1)]
    in_both = (voeten_matrix > 0) & (paired_matrix > 0)
    yield Metric(f"{name}: roll calls shared with Voeten", len(roll_calls))
    yield Metric(f"{name}: thousand votes in both", in_both.sum() / 1000)
    yield Metric(
        f"{name}: of those, votes that differ", (in_both & (voeten_matrix != paired_matrix)).sum(), at_most=0
    )
    yield Metric(f"{name}: votes that only Voeten has", (voeten_matrix > 0).sum() - in_both.sum())
    yield Metric(f"{name}: votes that only unvotes has", (unvotes_matrix > 0).sum() - in_both.sum())


def _build_vote_matrix(votes: pl.DataFrame, roll_calls: list[str]) -> np.ndarray:
    cells = votes.filter(pl.col("roll_call").is_in(roll_calls)).select(
        pl.col("voter").rank("dense") - 1,
        pl.col("roll_call").cast(pl.Enum(roll_calls)).to_physical(),
        pl.col("vote").replace_strict({"yes": 1, "abstain": 2, "no": 3}),
    )
    voter, roll_call, vote = cells.to_numpy().T
    matrix = np.zeros((voter.max() + 1, len(roll_calls)), np.int8)
    matrix[voter, roll_call] = vote
    return matrix
