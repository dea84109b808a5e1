"""Decide which speakers and voters are the same person: by id, or by the user's table, and never by name alone."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from dissensus.io.columns import format_list
from dissensus.io.members.roster import normalize_speaker_key
from dissensus.votes.connectivity import label_connected_voters

_MIN_SHARE_OF_MATCHING_NAMES = 0.5
# A speech without an id has its speaker's name there. A word with a digit is an id under the heading of a name.
HAS_ID = pl.col("speaker_id").ne_missing(pl.col("name")) | pl.col("speaker_id").str.contains(r"^\S*\d\S*$")


@dataclass(frozen=True)
class Links:
    """Pairs of `speaker_id` and `voter`, with notices about the rejected pairs."""

    pairs: pl.DataFrame
    notices: list[str]


def link_by_table(
    speakers: pl.DataFrame, voters: pl.DataFrame, table: pl.DataFrame, aliases: pl.DataFrame
) -> Links:
    """Return the pairs that the user's `table` lists, with a notice about its other rows.

    Args:
        speakers: `speaker_id` and `name`. The table matches an id, or else a name that only one speaker has.
        voters: `voter`.
        table: `speaker_id` and `voter`, in any letter case.
        aliases: `alias` and `person`, from the member files.
    """
    names = (
        speakers.select("speaker_id", key=normalize_speaker_key("name")).unique().unique("key", keep="none")
    )
    ids = speakers.select("speaker_id", key=_get_person_key("speaker_id", aliases))
    pairs = (
        table.with_row_index()
        .select(
            "index", key=_get_person_key("speaker_id", aliases), voter_key=_get_person_key("voter", aliases)
        )
        .join(pl.concat([ids, names.join(ids, on="key", how="anti")]), on="key")
        .join(voters.select("voter", voter_key=_get_person_key("voter", aliases)), on="voter_key")
    )
    notices = []
    if (
        unmatched := table.with_row_index().join(pairs, on="index", how="anti", maintain_order="left")
    ).height:
        notices.append(
            f"{unmatched.height:,} rows of the table of speakers and voters match no speaker, several speakers or no "
            f"voter, such as {format_list(unmatched.select('speaker_id', 'voter').row(0))}."
        )
    return Links(pairs.select("speaker_id", "voter").unique(), notices)


def link_by_id(
    speakers: pl.DataFrame, voters: pl.DataFrame, speaker_ids: pl.DataFrame, aliases: pl.DataFrame
) -> Links:
    """Return the pairs whose ids refer to one person.

    Args:
        speakers: `speaker_id` and `name`.
        voters: `voter` and `voter_name`.
        speaker_ids: `voter`, and each `speaker_id` under which it can speak.
        aliases: `alias` and `person`, from the member files.
    """
    pairs = (
        speakers.filter(HAS_ID)
        .with_columns(key=_get_person_key("speaker_id", aliases))
        .join(speaker_ids.select("voter", key=_get_person_key("speaker_id", aliases)), on="key")
        .join(voters, on="voter")
        .sort("speaker_id", "voter", "name")
    )
    # Two sources can each number their members from 1.
    is_number = pl.col("key").str.contains(r"^\d+$")
    named = pairs.filter(
        is_number, pl.col("name") != pl.col("speaker_id"), pl.col("voter_name") != pl.col("voter")
    )
    words = (
        normalize_speaker_key(name).str.extract_all(r"\pL{3,}|^\pL+$") for name in ("name", "voter_name")
    )
    conflicts = named.filter(next(words).list.set_intersection(next(words)).list.len() == 0)
    notices = []
    if conflicts.height > (1 - _MIN_SHARE_OF_MATCHING_NAMES) * named.height:
        speaker_id, *names = conflicts.select("speaker_id", "name", "voter_name").row(0)
        notices.append(
            f"Speakers and voters share numbers as ids, but under different names: {speaker_id} is both "
            f"{format_list(names)}. These ids were not used."
        )
        pairs = pairs.filter(~is_number)
    return Links(pairs.select("speaker_id", "voter").unique(), notices)


def assign_person_ids(pairs: pl.DataFrame) -> pl.DataFrame:
    """Return `pairs` with a `person` for each connected set of ids, since a person can have several of each kind."""
    pairs = pairs.sort("speaker_id", "voter")
    voter_index, speaker_index = pairs.select(pl.col("voter", "speaker_id").rank("dense") - 1).to_numpy().T
    labels = (
        label_connected_voters(voter_index, speaker_index, pairs.height)
        if pairs.height
        else np.zeros(0, np.int32)
    )
    return pairs.with_columns(person=labels[voter_index])


def _get_person_key(column: str, aliases: pl.DataFrame) -> pl.Expr:
    keys = (
        aliases.select(map(normalize_speaker_key, ("alias", "person")))
        .sort(pl.all())
        .unique("alias", keep="first")
    )
    return normalize_speaker_key(column).replace(keys["alias"], keys["person"])
