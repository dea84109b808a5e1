"""Descriptions of blocs, for legends, listings and findings."""

import polars as pl

from dissensus.report.data import RunData

_DOMINANT_SHARE = 0.75
_EXAMPLE_COUNT = 3


def load_period_blocs(data: RunData) -> pl.DataFrame:
    """Return `period_blocs` with the `label` and the total `n_votes` of each voter."""
    voters = data.voters.select("voter", "label", "n_votes", "joined_party")
    members = data.load_table("period_blocs").join(voters, on="voter", maintain_order="left")
    return members.with_columns(pl.coalesce("party", "joined_party"))


def summarize_blocs(members: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Return one row for each bloc in `members` and value of the columns `keys`.

    Returns:
        `keys`, `bloc`, `n_members`, `parties` (their counts), `members` (all labels) and `description`: up to three
        parties that have over three quarters of the bloc, or else its most certain and most frequent voters.
    """
    groups = [*keys, "bloc"]
    members = members.drop_nulls("bloc").sort(-pl.col("probability").round(1), -pl.col("n_votes"), "label")
    count, party = pl.col("len"), pl.col("party")
    is_needed = count.cum_sum() - count <= _DOMINANT_SHARE * count.sum()
    parties = (
        members.drop_nulls("party")
        .group_by(*groups, "party")
        .len()
        .sort("len", "party", descending=[True, False])
        .group_by(groups)
        .agg(
            main_parties=party.filter(is_needed),
            main_party_size=count.filter(is_needed).sum(),
            known_party_count=count.sum(),
            parties=pl.format("{} ({})", party, count).str.join(", "),
        )
    )
    blocs = members.group_by(groups).agg(
        n_members=pl.len(),
        members=pl.col("label").sort().str.join("; "),
        examples=pl.col("label").head(_EXAMPLE_COUNT).str.replace(r", .*", "").str.join(", "),
    )
    size, main_parties = pl.col("n_members"), pl.col("main_parties")
    has_main_parties = (main_parties.list.len() <= _EXAMPLE_COUNT) & (2 * pl.col("known_party_count") > size)
    party_names = main_parties.list.join(", ").str.replace(r", ([^,]*)$", " and $1")
    description = (
        pl.when(has_main_parties, pl.col("main_party_size") == size)
        .then(party_names)
        .when(has_main_parties)
        .then(pl.format("mostly {}", party_names))
        .when(size > _EXAMPLE_COUNT)
        .then(pl.format("{} and others", "examples"))
        .otherwise("examples")
    )
    blocs = blocs.join(parties, on=groups, how="left").with_columns(description=description)
    # Two blocs of one party differ only in their members.
    is_ambiguous = (pl.len().over(*keys, "description") > 1) & has_main_parties
    return blocs.select(
        *groups,
        "n_members",
        "parties",
        "members",
        description=pl.when(is_ambiguous)
        .then(pl.format("{}, with {}", "description", "examples"))
        .otherwise("description"),
    ).sort(groups)
