import math
from collections import Counter
from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, log_loss

from dissensus.settings.votes import VoteSettings
from dissensus.simulation.votes import simulate_chamber
from dissensus.votes.data import VOTE_LABELS, build_chamber
from dissensus.votes.summaries import fit_statistics
from dissensus.votes.summaries.probabilities import VotePredictor


def build_tables(votes):
    """Return the chamber of `votes`, a predictor with random parameters, and their fit tables."""
    chamber, rng = build_chamber(votes, VoteSettings(holdout=0), seed=0), np.random.default_rng(0)
    upper = rng.normal(size=len(chamber.roll_calls))
    predictor = VotePredictor(
        chamber.build_paths(),
        chamber.period_index,
        rng.normal(size=(len(chamber.voter_periods), 2)),
        rng.normal(size=(len(upper), 2)),
        upper - 1.5,
        upper,
    )
    return chamber, predictor, fit_statistics.build_fit_tables(chamber, predictor)


@pytest.mark.parametrize("batch_size", [170, 50_000])
def test_fit_tables_match_scikit_learn(monkeypatch, batch_size):
    monkeypatch.setattr(fit_statistics, "_BATCH_SIZE", batch_size)
    votes = simulate_chamber(voters=20, periods=3, roll_calls=25, turnover=0.2).votes
    chamber, predictor, tables = build_tables(votes)
    probabilities = predictor.compute_probabilities(chamber.voter_index, chamber.roll_call_index)
    periods = chamber.roll_calls["period"].to_numpy()[chamber.roll_call_index]
    voters = chamber.voters["voter"].to_numpy()[chamber.voter_index]
    assert tables["vote_fit"].height == 3 + 3 * 20
    for row in tables["vote_fit"].iter_rows(named=True):
        mask = (periods == row["period"]) & ((voters == row["voter"]) | (row["level"] == "period"))
        actual, predicted = chamber.vote[mask], probabilities[mask].argmax(axis=1)
        assert row["n_votes"] == mask.sum()
        assert row["classification"] == pytest.approx(accuracy_score(actual, predicted))
        assert row["gmp"] == pytest.approx(math.exp(-log_loss(actual, probabilities[mask], labels=[0, 1, 2])))
        if row["level"] == "period":
            counts = votes.filter(session=row["period"]).group_by("roll_call").agg("vote")["vote"]
            minority = sum(len(cast) - max(Counter(cast).values()) for cast in counts)
            assert row["apre"] == pytest.approx((minority - (actual != predicted).sum()) / minority)
            expected = np.sort(probabilities[mask][np.arange(len(actual)), actual][actual != predicted])[:100]
            assert np.array_equal(
                tables["surprising_votes"].filter(period=row["period"])["probability"], expected
            )
    surprising = tables["surprising_votes"]
    assert surprising.join(votes, on=["roll_call", "voter", "vote", "party", "date"]).height == 300


def test_roll_call_tallies_count_votes(chamber):
    roll_calls = build_chamber(chamber, VoteSettings(), seed=0).roll_calls
    counts = Counter(chamber.select("roll_call", "vote").rows())
    for row in roll_calls.iter_rows(named=True):
        assert [row[f"n_{vote}"] for vote in VOTE_LABELS] == [
            counts[row["roll_call"], v] for v in VOTE_LABELS
        ]


def test_absences_count_only_roll_calls_during_membership():
    votes = simulate_chamber(voters=10, periods=4, roll_calls=12, absence=0).votes  # One roll call a month.
    attended = [
        date(2001, 3, 15),
        date(2001, 10, 15),
        date(2002, 6, 15),
        date(2004, 2, 15),
        date(2004, 5, 15),
    ]
    votes = votes.filter((pl.col("voter") != "Member 01") | pl.col("date").is_in(attended))
    fit = build_tables(votes)[2]["vote_fit"]
    expected = [("2001", 8), ("2002", 5), ("2004", 2)]
    assert fit.filter(pl.col("n_absences") > 0).select("period", "n_absences").rows() == expected * 2
