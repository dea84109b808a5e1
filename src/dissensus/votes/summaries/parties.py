"""Build the tables of party polarization and party cohesion."""

from itertools import combinations

import numpy as np
import polars as pl

from dissensus.votes.data import ABSTAIN, NO, YES, Chamber
from dissensus.votes.posterior import summarize_draws

MEASURES = ("gap", "standardized_gap", "overlap")
MIN_PARTY_SIZE = 2


def build_party_polarization_table(chamber: Chamber, positions: np.ndarray) -> pl.DataFrame:
    """Return `MEASURES` for each period of `chamber` and pair of parties, from draws of linked `positions`.

    Thin voters are excluded, and so are parties with fewer than `MIN_PARTY_SIZE` other members in the period.
    """
    parties = (
        chamber.voter_periods.with_row_index("rows")
        .filter(pl.col("party").is_not_null() & ~pl.col("thin"))
        .group_by("period", "period_order", "party")
        .agg("rows")
        .filter(pl.col("rows").list.len() >= MIN_PARTY_SIZE)
        .sort("period_order", "party")
    )
    keys, values = [], [np.empty((len(positions), 0))]
    for period, members in parties.group_by("period", "period_order", maintain_order=True):
        for (party_a, rows_a), (party_b, rows_b) in combinations(members.select("party", "rows").rows(), 2):
            keys += [(*period, party_a, party_b, measure, len(rows_a), len(rows_b)) for measure in MEASURES]
            values.append(compute_party_measures(positions[:, rows_a], positions[:, rows_b]))
    schema = {"period": pl.String, "period_order": pl.Int32} | dict.fromkeys(
        ("party_a", "party_b", "measure"), pl.String
    )
    table = pl.DataFrame(keys, schema | {"n_members_a": pl.Int32, "n_members_b": pl.Int32}, orient="row")
    return table.with_columns(**summarize_draws("value", np.hstack(values)))


def compute_party_measures(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return `MEASURES` as columns, for two parties' positions `first` and `second` of shape (draws, members).

    Every draw is measured from the party with the lower posterior mean, so the interval of a gap can include zero.
    """
    left, right = sorted((first, second), key=np.mean)
    gap, both = right.mean(axis=1) - left.mean(axis=1), np.hstack([left, right])
    pooled_variance = (left.shape[1] * left.var(axis=1) + right.shape[1] * right.var(axis=1)) / (
        both.shape[1] - 2
    )
    is_overlapping = (both >= right.min(axis=1, keepdims=True)) & (both <= left.max(axis=1, keepdims=True))
    return np.column_stack([gap, gap / np.sqrt(pooled_variance + 1e-24), is_overlapping.mean(axis=1)])


def build_party_cohesion_table(chamber: Chamber) -> pl.DataFrame:
    """Return each party's mean Rice and agreement indices in each period of `chamber`, from the votes themselves.

    A roll call counts if at least `MIN_PARTY_SIZE` of the party's members voted; for the Rice index, yes or no.
    """
    no, abstain, yes = ((pl.col("vote") == code).sum().cast(pl.Float64) for code in (NO, ABSTAIN, YES))
    return (
        pl.DataFrame(
            {"roll_call": chamber.roll_call_index, "party": chamber.party_index, "vote": chamber.vote}
        )
        .filter(pl.col("party") >= 0)
        .group_by("roll_call", "party")
        .agg(no=no, abstain=abstain, yes=yes, size=pl.len())
        .filter(pl.col("size") >= MIN_PARTY_SIZE)
        .sort("roll_call", "party")
        .with_columns(decided=pl.col("yes") + pl.col("no"))
        .select(
            period=pl.lit(chamber.roll_calls["period"]).gather("roll_call"),
            period_order=pl.lit(chamber.roll_calls["period_order"]).gather("roll_call"),
            party=pl.lit(pl.Series(chamber.parties, dtype=pl.String)).gather("party"),
            rice_index=pl.when(pl.col("decided") >= MIN_PARTY_SIZE).then(
                (pl.col("yes") - pl.col("no")).abs() / pl.col("decided")
            ),
            agreement_index=(3 * pl.max_horizontal("no", "abstain", "yes") / pl.col("size") - 1) / 2,
        )
        .group_by("period", "period_order", "party")
        # Rounding removes the effect of the order of summation, which depends on the thread count.
        .agg(pl.mean("rice_index", "agreement_index").round(10), n_roll_calls=pl.len().cast(pl.Int32))
        .sort("period_order", "party")
    )
