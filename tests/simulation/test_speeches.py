import numpy as np
import polars as pl
import pytest

from dissensus.simulation.speeches import simulate_parliament


def estimate_log_ratio(speeches, first_party, first_terms, second_terms):
    """Return half the log odds ratio of `first_terms` to `second_terms` for `first_party` against the rest."""
    words = speeches.select("party", word=pl.col("text").str.extract_all("[a-z]+")).explode("word")
    odds = [
        party_words["word"].is_in(first_terms.implode()).sum()
        / party_words["word"].is_in(second_terms.implode()).sum()
        for party_words in (words.filter(party=first_party), words.remove(party=first_party))
    ]
    return np.log(odds[0] / odds[1]) / 2


def test_simulate_parliament_encodes_separation_and_government_change():
    parliament = simulate_parliament([0, 1], office=0.5, government_changes=[1], speaker_sd=0)
    assert parliament.sessions.rows() == [("2001", 0, "left"), ("2002", 1, "right")]
    left, right = (parliament.words.filter(party=party)["term"] for party in ("left", "right"))
    government_terms, opposition_terms = (
        parliament.words.filter(side=side)["term"] for side in ("government", "opposition")
    )
    for session, separation, government in parliament.sessions.rows():
        speeches = parliament.speeches.filter(session=session)
        assert estimate_log_ratio(speeches, "left", left, right) == pytest.approx(separation, abs=0.06)
        assert estimate_log_ratio(speeches, government, government_terms, opposition_terms) == pytest.approx(
            0.5, abs=0.06
        )


def test_simulate_parliament_returns_deterministic_speech_table():
    speeches, repeated, other = (simulate_parliament([0.5, 0.5], seed=seed).speeches for seed in (1, 1, 2))
    assert speeches.equals(repeated)
    assert not speeches.equals(other)
    assert speeches["speech_id"].is_unique().all()
    assert (speeches["date"].dt.year().cast(pl.String) == speeches["session"]).all()
    assert speeches.select("speaker_id", "party").n_unique() == speeches["speaker_id"].n_unique() == 80
    assert speeches["text"].str.len_chars().min() >= 40
