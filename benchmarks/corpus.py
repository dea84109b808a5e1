"""Generate a seeded corpus of the size of Peterson and Spirling's, in three file layouts."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from joblib import cpu_count

from benchmarks.corpus_kernel import generate_speech_bytes
from dissensus.toolchain import build_once

SPEECH_COUNT, SESSION_COUNT, SITTINGS_PER_SESSION, SEAT_COUNT = 3_573_778, 78, 193, 600
SEED = FIRST_YEAR = 1935
QUANTILE_LEVELS = (0, 0.05, 0.25, 0.5, 0.75, 0.85, 0.9, 0.95, 0.99, 0.998, 1)
LENGTH_QUANTILES = (7, 18, 53, 83, 142, 276, 446, 672, 1429, 2398, 9037)
"""Quantiles of the word counts of 1,815 Commons speeches of 40 characters or more, from six days of 1940 to 2023."""
TURNOVER = 0.05
SPEECHES_PER_DEBATE = 16


def compute_session_sizes(scale: float) -> list[int]:
    """Return the speech count of each session. A lower `scale` drops sessions, and shrinks only the last two."""
    if SESSION_COUNT * scale < 2:
        return [round(SPEECH_COUNT * scale / 2)] * 2
    size, remainder = divmod(SPEECH_COUNT, SESSION_COUNT)
    return [size + (index < remainder) for index in range(round(SESSION_COUNT * scale))]


def simulate_session(index: int, size: int, extra_day: int = 0) -> pl.DataFrame:
    """Return `size` speeches of session `index`. A positive `extra_day` dates them after the last sitting."""
    rng = np.random.default_rng([SEED, index, extra_day])
    speakers, weights, leanings = _simulate_members(index)
    seat = rng.choice(SEAT_COUNT, size, p=weights / weights.sum())
    day = np.arange(size) * SITTINGS_PER_SESSION // size
    if extra_day:
        day[:] = SITTINGS_PER_SESSION - 1 + extra_day
    debate = np.cumsum((rng.random(size) < 1 / SPEECHES_PER_DEBATE) | (np.diff(day, prepend=-1) > 0))
    topic = (5 * index + rng.integers(300, size=debate.max() + 1))[debate]
    lengths = np.exp(np.interp(rng.random(size), QUANTILE_LEVELS, np.log(LENGTH_QUANTILES))).astype(int)
    separation, era = 0.05 + 0.02 * np.sin(2 * np.pi * (index - 35) / 70), index // 10
    content, offsets = generate_speech_bytes(
        rng.integers(2**31),
        lengths,
        topic,
        speakers[seat],
        leanings[seat],
        separation,
        era,
        *_build_lexicon(),
    )
    text = pa.LargeStringArray.from_buffers(size, pa.py_buffer(offsets), pa.py_buffer(content))
    year, party = FIRST_YEAR + index, np.where(_is_first_party(seat), "conservative", "labour")
    return pl.DataFrame({"day": day, "member": speakers[seat], "debate": debate, "text": text}).select(
        speech_id=pl.format(f"{year}.{{}}.{{}}", "day", pl.int_range(size)),
        date=pl.lit(date(year, 11, 1)) + pl.duration(days="day"),
        session=pl.lit(f"{year}-{(year + 1) % 100:02}"),
        speaker_id=pl.format("m{}", "member"),
        speaker=pl.format("Member {}", "member"),
        party=pl.Series(party),
        debate=pl.format("Debate {}.{}", "day", "debate"),
        text="text",
    )


def build_corpus(root: Path, scale: float, layout: str = "sessions") -> Path:
    """Write the corpus at `scale` under `root` once, and return its directory.

    `layout` is `sessions` (one file per session), `single-file` or `small-files` (one file per sitting).
    """
    directory = root / f"corpus/{layout}-{scale:g}"
    if layout == "sessions":
        return build_once(directory, partial(_write_sessions, compute_session_sizes(scale)))
    write_layout = {"single-file": _write_single_file, "small-files": _write_sittings}[layout]
    return build_once(directory, partial(write_layout, sorted(build_corpus(root, scale).glob("*.parquet"))))


def write_extra_sitting(root: Path, scale: float, extra_day: int) -> Path:
    """Write a sitting `extra_day` days after the end of the corpus at `scale`, and return its path under `root`."""
    sizes, path = compute_session_sizes(scale), root / f"corpus/day-{scale:g}-{extra_day}.parquet"
    simulate_session(len(sizes) - 1, max(1, sizes[-1] // SITTINGS_PER_SESSION), extra_day).write_parquet(path)
    return path


def _write_sessions(sizes: list[int], directory: Path) -> None:
    def write_session(index: int, size: int) -> None:
        speeches = simulate_session(index, size)
        speeches.write_parquet(directory / f"{speeches['session'][0]}.parquet", compression_level=1)

    _build_lexicon()  # Fill the cache before the threads start.
    with ThreadPoolExecutor(cpu_count()) as pool:
        list(pool.map(write_session, range(len(sizes)), sizes))


def _write_single_file(paths: list[Path], directory: Path) -> None:
    pl.scan_parquet(paths).sink_parquet(directory / "speeches.parquet", compression_level=1)


def _write_sittings(paths: list[Path], directory: Path) -> None:
    for path in paths:
        for (day,), speeches in pl.read_parquet(path).group_by("date"):
            speeches.write_parquet(directory / f"{day}.parquet", compression_level=1)


def _is_first_party(seats: np.ndarray) -> np.ndarray:
    return seats % 20 < 11


def _simulate_members(session_index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each seat's speaker ID, sampling weight and first-party word probability in `session_index`."""
    rng, seats, shape = np.random.default_rng(SEED), np.arange(SEAT_COUNT), (SESSION_COUNT, SEAT_COUNT)
    successions = (rng.random(shape) < TURNOVER)[:session_index].sum(axis=0)
    weights, loyalty = (
        rng.lognormal(0, 1.1, shape)[successions, seats],
        rng.beta(8, 2, shape)[successions, seats],
    )
    return successions * SEAT_COUNT + seats, weights, np.where(_is_first_party(seats), loyalty, 1 - loyalty)


@cache
def _build_lexicon(word_count: int = 2**21) -> tuple[np.ndarray, np.ndarray]:
    """Return the bytes and the byte count of `word_count` words. Rarer words are longer, and some are non-ASCII."""
    rng = np.random.default_rng(SEED)
    spellings = rng.integers(ord("a"), ord("z") + 1, (word_count, 16), np.uint8)
    sizes = 1.6 + 0.66 * np.log1p(np.arange(word_count)) + rng.normal(0.3, 1.2, word_count)
    sizes = sizes.clip(2, 16).astype(np.uint8)
    accented = np.arange(5000, word_count, 150)
    spellings[accented, 1:3], sizes[accented] = list("é".encode()), np.maximum(sizes[accented], 6)
    return spellings, sizes
