"""Goodness of fit by period and by voter, and the votes that the model expects least.

The probabilities are those of the posterior means, so users can recompute them from the published tables.
"""

from itertools import pairwise

import numpy as np
import polars as pl

from dissensus.votes.data import TALLY_COLUMNS, VOTE_LABELS, Chamber
from dissensus.votes.summaries.probabilities import VotePredictor

SURPRISING_VOTE_COUNT = 100
"""The maximum number of rows of `surprising_votes` per period."""
_BATCH_SIZE = 50_000
_MIN_PROBABILITY = 1e-15


def build_fit_tables(chamber: Chamber, predictor: VotePredictor) -> dict[str, pl.DataFrame]:
    """Return `vote_fit` and `surprising_votes` for the votes of `chamber`, with probabilities from `predictor`."""
    tallies = chamber.roll_calls.select(TALLY_COLUMNS).to_numpy()
    # APRE's baseline predicts each roll call's most frequent vote, and chooses at random among ties.
    is_modal = tallies == tallies.max(axis=1, keepdims=True)
    baseline_error = 1 - is_modal / is_modal.sum(axis=1, keepdims=True)
    row_count = len(chamber.voter_periods)
    sums, errors = np.zeros((3, row_count)), []
    paths, period_index = chamber.build_paths(), chamber.period_index
    period_starts = np.searchsorted(chamber.roll_call_index, np.unique(period_index, return_index=True)[1])
    # A batch lies within one period, so its least probable votes include those of the period.
    for start, stop in pairwise(
        np.union1d(period_starts, np.r_[0 : len(chamber.vote) : _BATCH_SIZE, len(chamber.vote)])
    ):
        vote, voter_index, roll_call_index = (
            array[start:stop] for array in (chamber.vote, chamber.voter_index, chamber.roll_call_index)
        )
        rows = paths.find_indices(voter_index, period_index[roll_call_index])
        probabilities = predictor.compute_probabilities(voter_index, roll_call_index)
        probability, expected_vote = np.choose(vote, probabilities.T), probabilities.argmax(axis=1)
        is_error = expected_vote != vote
        terms = is_error, baseline_error[roll_call_index, vote], np.log(probability.clip(_MIN_PROBABILITY))
        sums += [np.bincount(rows, term, row_count) for term in terms]
        indices = np.flatnonzero(is_error)
        indices = indices[np.argsort(probability[indices], kind="stable")[:SURPRISING_VOTE_COUNT]]
        errors.append((start + indices, rows[indices], probability[indices], expected_vote[indices]))
    return {
        "vote_fit": _build_fit_table(chamber, sums),
        "surprising_votes": _build_surprising_table(chamber, *map(np.concatenate, zip(*errors, strict=True))),
    }


def _build_fit_table(chamber: Chamber, sums: np.ndarray) -> pl.DataFrame:
    """Convert the `sums` of errors, baseline errors and log probabilities of each voter-period to `vote_fit`."""
    voters = chamber.voter_periods.with_columns(
        level=pl.lit("voter"),
        n_absences=_count_absences(chamber),
        **dict(zip(("errors", "baseline_errors", "log_probability"), sums, strict=True)),
    )
    periods = voters.group_by("period", "period_order", maintain_order=True).agg(
        pl.sum("n_votes", "n_absences", "errors", "baseline_errors", "log_probability"),
        level=pl.lit("period"),
    )
    return pl.concat([periods, voters], how="diagonal_relaxed").select(
        *(
            "level",
            "period",
            "period_order",
            "voter",
            "voter_name",
            "iso3",
            "ccode",
            "party",
            "n_votes",
            "n_absences",
        ),
        classification=1 - pl.col("errors") / pl.col("n_votes"),
        apre=pl.when(pl.col("baseline_errors") > 0).then(1 - pl.col("errors") / pl.col("baseline_errors")),
        gmp=(pl.col("log_probability") / pl.col("n_votes")).exp(),
    )


def _count_absences(chamber: Chamber) -> pl.Series:
    """Return the number of roll calls that each voter-period missed while the voter was a member.

    Membership starts on the day of the period's first vote, or with the period if the voter voted in the one before,
    and ends likewise. It always covers a roll call that has no date.
    """
    order, key = pl.col("period_order"), ["voter_index", "period_order"]
    spans = chamber.voter_periods.select(
        *key,
        "n_votes",
        start=pl.when((order - order.shift().over("voter_index")).ne_missing(1)).then("first_date"),
        end=pl.when((order.shift(-1).over("voter_index") - order).ne_missing(1)).then("last_date"),
    )
    days = chamber.roll_calls.group_by("period_order", "date").len()
    is_member = (pl.col("date") >= pl.col("start")).fill_null(True) & (
        pl.col("date") <= pl.col("end")
    ).fill_null(True)
    counts = (
        spans.join(days, on="period_order", maintain_order="left")
        .group_by(key, maintain_order=True)
        .agg(n_absences=pl.col("len").filter(is_member).sum().cast(pl.Int64) - pl.first("n_votes"))
    )
    return counts["n_absences"]


def _build_surprising_table(
    chamber: Chamber, votes: np.ndarray, rows: np.ndarray, probability: np.ndarray, expected_vote: np.ndarray
) -> pl.DataFrame:
    """Return the least probable of the misclassified `votes` in each period. `rows` index `chamber.voter_periods`."""
    labels = pl.Series(VOTE_LABELS)
    table = chamber.get_voter_period_columns(rows).with_columns(
        *chamber.roll_calls.select("roll_call", "date", "description")[chamber.roll_call_index[votes]],
        party=pl.Series([None, *chamber.parties], dtype=pl.String).gather(chamber.party_index[votes] + 1),
        vote=labels.gather(chamber.vote[votes]),
        expected_vote=labels.gather(expected_vote),
        probability=probability,
    )
    return table.sort("period_order", "probability", "roll_call", "voter").filter(
        pl.int_range(pl.len()).over("period_order") < SURPRISING_VOTE_COUNT
    )
