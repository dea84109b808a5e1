"""Simulate a speech table, together with the true parameters that a run should recover."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import product

import numpy as np
import polars as pl
from scipy.special import softmax

from dissensus.simulation.language import LanguageModel, SimulatedSpeeches, sample_speeches

_FIRST_YEAR = 2001
_SYLLABLES = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou")]
_SPEECHES_PER_DEBATE = 25


@dataclass(frozen=True)
class SimulatedParliament:
    """Simulated speeches and their true parameters."""

    speeches: pl.DataFrame
    """The canonical speech table."""
    sessions: pl.DataFrame
    """Columns `session`, `separation` and `government`."""
    words: pl.DataFrame
    """Columns `term`, `party` and `side` (government or opposition). The last two are null for neutral terms."""

    @property
    def governments(self) -> pl.DataFrame:
        """The table for `speeches.governments`: `party`, `from` and `to`, with one row per session."""
        year = pl.col("session").cast(pl.Int32)
        return self.sessions.select(
            pl.col("government").alias("party"),
            pl.date(year, 1, 1).alias("from"),
            pl.date(year, 12, 31).alias("to"),
        )


def simulate_parliament(
    separations: Sequence[float] = (0.3, 0.3, 0.3, 0.3, 0.7, 0.7, 0.7, 0.7),
    *,
    office: float = 0.0,
    government_changes: Sequence[int] = (),
    parties: tuple[str, str] = ("left", "right"),
    speakers_per_party: int = 40,
    speeches_per_speaker: float = 10,
    words_per_speech: float = 80,
    n_words: int = 800,
    speaker_sd: float = 0.35,
    seed: int = 0,
) -> SimulatedParliament:
    """Simulate yearly sessions with a synthetic vocabulary and a fixed set of speakers.

    Args:
        separations: Per session, the log ratio between the two parties' rates of a party word. 0 means no difference;
            at about 1.5, speeches are almost always classified correctly.
        office: The same log ratio for government and opposition words.
        government_changes: 0-based indices of the sessions at whose start the government changes.
        parties: The party names. The first governs initially.
        speakers_per_party: Number of speakers in each party.
        speeches_per_speaker: Mean speech count per speaker and session.
        words_per_speech: Mean speech length.
        n_words: Vocabulary size.
        speaker_sd: Standard deviation of each speaker's word logits around those of the party.
        seed: Random seed.

    Returns:
        The speeches and the true parameters.
    """
    rng = np.random.default_rng(seed)
    model, words = LanguageModel.from_prior(n_words, speaker_sd, rng), _generate_words(n_words, rng)
    speakers = model.draw_speakers((speakers_per_party, speakers_per_party), rng)
    tables, sessions, is_first_in_office = [], [], True
    for index, separation in enumerate(separations):
        is_first_in_office ^= index in government_changes
        probabilities = model.compute_probabilities(
            speakers, separation, office if is_first_in_office else -office
        )
        speeches = sample_speeches(
            probabilities, rng.poisson(speeches_per_speaker * speakers.speech_rates), words_per_speech, rng
        )
        party = np.where(speakers.labels[speeches.speakers], *parties)
        tables.append(_build_session_table(_FIRST_YEAR + index, speeches, party, words, rng))
        sessions.append((str(_FIRST_YEAR + index), float(separation), parties[not is_first_in_office]))
    word_table = words.to_frame("term").with_columns(
        party=pl.Series([(None, *parties)[direction] for direction in model.party_directions]),
        side=pl.Series(
            [(None, "government", "opposition")[direction] for direction in model.office_directions]
        ),
    )
    session_table = pl.DataFrame(sessions, ["session", "separation", "government"], orient="row")
    return SimulatedParliament(pl.concat(tables), session_table, word_table)


def simulate_speeches(
    design: pl.DataFrame,
    *,
    speeches_per_row: int = 6,
    words_per_speech: float = 80,
    n_words: int = 500,
    speaker_sd: float = 0.35,
    seed: int = 0,
) -> pl.DataFrame:
    """Simulate the speeches of speakers with known positions, for any number of parties, groups and topics.

    Args:
        design: `year`, `speaker`, and the positions `x` and (optionally) `y` on two sets of words. A distance between
            positions has the unit of `separations` in `simulate_parliament`. A speaker can have several rows, and has
            the same habits in all of them.
        speeches_per_row: The number of speeches for each row of `design`.
        words_per_speech: Mean speech length.
        n_words: Vocabulary size.
        speaker_sd: Standard deviation of each speaker's word logits around those of their position.
        seed: Random seed.

    Returns:
        The speeches, with `date`, `text` and the columns of `design` other than `year`, `x` and `y`.
    """
    rng = np.random.default_rng(seed)
    model, words = LanguageModel.from_prior(n_words, speaker_sd, rng), _generate_words(n_words, rng)
    speakers = design["speaker"].rank("dense").to_numpy() - 1
    logits = model.log_frequencies + speaker_sd * rng.standard_normal((speakers.max() + 1, n_words))[speakers]
    for axis, directions in (("x", model.party_directions), ("y", model.office_directions)):
        if axis in design:
            logits += np.outer(design[axis], directions)
    speeches = sample_speeches(
        softmax(logits, axis=1), np.full(design.height, speeches_per_row), words_per_speech, rng
    )
    rows = design[speeches.speakers].with_columns(text=_join_words(speeches, words))
    return rows.with_columns(date=pl.date("year", 12, 31)).drop("year", "x", "y", strict=False)


def _join_words(speeches: SimulatedSpeeches, words: pl.Series) -> pl.Series:
    speech_indices = np.arange(len(speeches.lengths)).repeat(speeches.lengths)
    tokens = pl.DataFrame({"speech": speech_indices, "word": words.gather(speeches.tokens)})
    return tokens.group_by("speech", maintain_order=True).agg(pl.col("word").str.join(" "))["word"]


def _generate_words(word_count: int, rng: np.random.Generator) -> pl.Series:
    """Return `word_count` distinct words of three syllables, such as `bakoru`."""
    shape = (len(_SYLLABLES),) * 3
    indices = np.unravel_index(rng.choice(np.prod(shape), word_count, replace=False), shape)
    return pl.Series(["".join(_SYLLABLES[index] for index in word) for word in zip(*indices, strict=True)])


def _build_session_table(
    year: int, speeches: SimulatedSpeeches, party: np.ndarray, words: pl.Series, rng: np.random.Generator
) -> pl.DataFrame:
    """Return `speeches` in the canonical columns, shuffled, with dates distributed evenly over `year`."""
    texts = _join_words(speeches, words)
    frame = pl.DataFrame({"member": speeches.speakers + 1, "party": party, "text": texts})
    row_index = pl.int_range(pl.len())
    debate = row_index // _SPEECHES_PER_DEBATE
    day_count = (date(year, 12, 31) - date(year, 1, 1)).days
    return frame[rng.permutation(frame.height)].select(
        speech_id=pl.format(f"{year}-{{}}", (row_index + 1).cast(pl.String).str.zfill(5)),
        body=pl.lit("simulated"),
        date=pl.lit(date(year, 1, 1)) + pl.duration(days=debate * day_count // debate.max().clip(1)),
        session=pl.lit(str(year)),
        speaker_id=pl.format("member-{}", pl.col("member").cast(pl.String).str.zfill(3)),
        speaker=pl.format("Member {}", "member"),
        party="party",
        role=pl.lit(None, pl.String),
        debate=pl.format(f"Debate {{}} of {year}", debate + 1),
        text=pl.col("text") + ".",
    )
