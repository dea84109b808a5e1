"""`terms` and `example_speeches`, which come from models that exclude the speaker."""

import polars as pl
import pytest

from dissensus import measure_speeches
from dissensus.simulation.speeches import simulate_parliament

PARLIAMENT = simulate_parliament([0.8], n_words=300, speaker_sd=0.2)
BUSIEST = PARLIAMENT.speeches["speaker_id"].mode().min()
SPEECHES = PARLIAMENT.speeches.with_columns(
    text=pl.when(speaker_id=BUSIEST).then("catchphrase " * 3 + pl.col("text")).otherwise("text")
)


@pytest.fixture(scope="module")
def run():
    return measure_speeches(SPEECHES, folds=5, top_terms=15, workers=1)


def test_stable_terms_are_planted_party_words(run):
    terms = run.frame("terms")
    stable = terms.filter(pl.col("stability") >= 0.8).join(PARLIAMENT.words, on="term", how="left")
    assert stable.height >= 8
    assert stable["party"].to_list() == stable["party_right"].to_list()
    assert terms.filter(pl.col("stability") > 0.5, term="catchphrase").is_empty()


def test_examples_quote_speeches_of_distinct_speakers(run):
    examples = run.frame("example_speeches").join(SPEECHES, on="speech_id")
    assert examples["speaker_id"].n_unique() == examples.height == 10
    for row in examples.iter_rows(named=True):
        assert row["text"].startswith(row["excerpt"].removesuffix("…")) and len(row["excerpt"]) <= 300
        assert (row["probability"] > 0.5) == (row["party_right"] == "left")
        assert (row["debate"], row["date"]) == (row["debate_right"], row["date_right"])


def test_speakers_own_words_do_not_make_examples():
    # Nothing but a word of their own tells the speakers apart, which a model that trained on them would learn.
    speeches = simulate_parliament([0], n_words=300, speaker_sd=0, speakers_per_party=10).speeches
    own_word = (
        pl.col("speaker_id").rank("dense").map_elements(lambda index: f" {'z' * (index + 2)}" * 30, pl.String)
    )
    run = measure_speeches(speeches.with_columns(pl.col("text") + own_word), folds=5, workers=1)
    assert (run.frame("speech_scores")["probability"] - 0.5).abs().median() > 0.2
    assert (run.frame("example_speeches")["probability"] - 0.5).abs().max() < 0.06
