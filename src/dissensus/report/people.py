"""The index of a run's speakers and voters, for search and profiles."""

import polars as pl

from dissensus.report.blocs import load_period_blocs
from dissensus.report.data import RunData

_SEPARATOR = "\n"
"""Separates the items of `aliases` and `speech_parties`. `RunData.load_table` removes it from all text."""


def build_people_index(data: RunData) -> pl.DataFrame:
    """Return one row for each speaker or voter of `data`, sorted by the unique label `person`.

    A speaker and a voter share a row only if the table `members` joins them, or if both identifier and name are
    equal. `aliases` holds every name and code. The other text columns are the facts of the profile.
    """
    speakers, voters = _summarize_speakers(data), _summarize_voters(data)
    members = data.load_table("members").sort("period_order")
    identical = speakers.join(voters, left_on=["speaker_id", "speaker"], right_on=["voter", "voter_name"])
    links = pl.concat(
        [
            members.select("speaker_id", "voter"),
            identical.select("speaker_id", voter="speaker_id"),
        ]
    )
    links = links.join(voters, on="voter", how="semi", maintain_order="left")
    for column in ("speaker_id", "voter"):
        links = links.unique(column, keep="last", maintain_order=True)
    people = speakers.join(links, on="speaker_id", how="left").join(
        voters, on="voter", how="full", coalesce=True
    )
    joined = members.group_by("voter").agg(joined_name=pl.last("name"), joined_party=pl.last("party"))
    people = people.join(joined, on="voter", how="left")
    name = pl.coalesce("label", "speaker")
    is_ambiguous_speaker = name.is_duplicated() & pl.col("voter").is_null()
    names = pl.concat_str(
        "voter_name", "iso3", "speaker_names", "joined_name", separator=_SEPARATOR, ignore_nulls=True
    )
    return (
        people.with_columns(
            person=pl.when(is_ambiguous_speaker)
            .then(pl.format("{} (speaker {})", name, "speaker_id"))
            .otherwise(name),
            aliases=names,
            is_joined=pl.col("joined_name").is_not_null(),
            party=pl.coalesce(
                pl.col("speech_parties").str.replace_all(_SEPARATOR, ", "), "vote_parties", "joined_party"
            ),
        )
        .drop(
            "label", "speaker", "speaker_names", "voter_name", "vote_parties", "joined_name", "joined_party"
        )
        .sort(pl.col("person").str.to_lowercase(), "person")
    )


def _format_span(data: RunData, analysis: str) -> pl.Expr:
    """Return an aggregation of the first and the last `period` of chronological rows of `analysis`."""
    periods = data.periods[analysis]
    label = pl.col("period").replace({period: periods.format_label(period) for period in periods.years})
    first, last = label.first(), label.last()
    return pl.when(first == last).then(first).otherwise(pl.format("{} to {}", first, last))


def _join_distinct(values: pl.Expr, separator: str = ", ") -> pl.Expr:
    return values.drop_nulls().unique(maintain_order=True).str.join(separator).replace("", None)


def _summarize_speakers(data: RunData) -> pl.DataFrame:
    scores = data.load_table("speaker_scores").unique(["speaker_id", "period", "party"], maintain_order=True)
    name = pl.coalesce("speaker", "speaker_id")
    return (
        scores.sort("period_order", "party")
        .group_by("speaker_id")
        .agg(
            speaker=name.last(),
            speaker_names=_join_distinct(name, _SEPARATOR),
            speech_parties=_join_distinct(pl.col("party"), _SEPARATOR),
            speech_periods=_format_span(data, "speeches"),
            n_speeches=pl.sum("n_speeches"),
        )
    )


def _summarize_voters(data: RunData) -> pl.DataFrame:
    positions = data.load_table("positions").sort("period_order")
    careers = positions.group_by("voter").agg(
        vote_periods=_format_span(data, "votes"),
        vote_parties=_join_distinct(pl.col("party")) if "party" in positions else pl.lit(None, pl.String),
    )
    blocs = (
        load_period_blocs(data)
        .sort("period_order")
        .group_by("voter", pl.col("bloc").rle_id().over("voter").alias("spell"), maintain_order=True)
        .agg(text=pl.format("{} ({})", pl.first("bloc"), _format_span(data, "votes")))
        .group_by("voter")
        .agg(blocs=pl.col("text").str.join(", "))
    )
    change = pl.col("change").round(2)
    shifts = (
        data.load_table("shifts")
        .sort("period_order")
        .with_columns(sign=pl.when(change > 0).then(pl.lit("+")).otherwise(pl.lit("")))
        .group_by("voter")
        .agg(shifts=pl.format("{}{} in {}", "sign", change, "period").str.join(", "))
    )
    correct_share = (pl.col("classification") * pl.col("n_votes")).sum() / pl.sum("n_votes")
    fit = (
        data.load_table("vote_fit")
        .filter(level="voter")
        .group_by("voter")
        .agg(classification=pl.format("{}%", (100 * correct_share).round(1)))
    )
    voters = data.voters
    for facts in (careers, blocs, shifts, fit):
        voters = voters.join(facts, on="voter", how="left")
    return voters.with_columns(
        vote_parties=pl.coalesce("vote_parties", "party"),
        blocs=pl.coalesce("blocs", pl.col("bloc").cast(pl.String)),
    ).drop("party", "bloc", "probability", "ccode", "short", "joined_party")
