"""The stage after both analyses: join speakers to voters, and compare their words with their positions."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from dissensus.agreement import MIN_MEMBERS, MIN_TOKENS, measure_agreement
from dissensus.io.columns import format_list
from dissensus.io.votes.speaker_ids import list_speaker_ids
from dissensus.pipeline.executor import CachedExecutor
from dissensus.pipeline.identity import HAS_ID, Links, assign_person_ids, link_by_id, link_by_table
from dissensus.pipeline.periods import assign_periods
from dissensus.pipeline.selection import Selection
from dissensus.pipeline.speech_input import SpeechInput
from dissensus.pipeline.vocabulary import Corpus, load_speeches, load_term_counts
from dissensus.pipeline.votes import VoteInput
from dissensus.provenance import compute_code_fingerprint
from dissensus.store.cache import Cache, CacheEntry, compute_digest
from dissensus.store.schemas.members import (
    CHAMBER_SCOPE,
    MEMBERS,
    SPEECH_VOTE_AGREEMENT,
    WITHIN_PARTIES_SCOPE,
)
from dissensus.text import Vocabulary, assemble_count_matrix
from dissensus.votes.data import get_unsplit_voter

_NOT_JOINED = "Speeches and votes were not compared member by member"
_SPEAKER_TABLE_HINT = "To join them, set votes.speakers to a table of speaker_id (or speaker) and voter."


@dataclass(frozen=True)
class JoinResult:
    """The tables of the join, which are absent if nobody was joined, and its section of the manifest."""

    tables: dict[str, list[pl.DataFrame]]
    metadata: dict[str, Any]


def join_members(
    speeches: SpeechInput, corpus: Corpus, votes: VoteInput, positions: pl.DataFrame, executor: CachedExecutor
) -> JoinResult:
    """Return `members` and `speech_vote_agreement`, with one job on `executor` per period of `corpus`.

    Args:
        speeches: Supplies the seed and the member files.
        corpus: The speeches of every party, and the vocabulary.
        votes: The votes, and the tables that link their ids.
        positions: The table `positions` of their fit.
        executor: Runs and caches the jobs.
    """
    selection = corpus.selection
    cast_votes = _assign_votes(votes, selection)
    if cast_votes.is_empty():
        return JoinResult({}, {"notices": [f"{_NOT_JOINED}: no roll call lies in a period of the speeches."]})
    groups = {label: frame for (label,), frame in selection.all_party_groups.group_by("period")}
    if not groups:
        return JoinResult({}, {"notices": [f"{_NOT_JOINED}: the speeches have no speakers."]})
    speakers = _list_speakers(groups, executor)
    voters = votes.chamber.voters.with_row_index("voter_index").with_columns(source=get_unsplit_voter())
    links = _link_people(speakers, voters, speeches, votes)
    people, notices = _drop_ambiguous_people(assign_person_ids(links.pairs), voters, cast_votes)
    speakers = speakers.join(people.select("speaker_id", "person").unique(), on="speaker_id", how="left")
    voters = _summarize_votes(cast_votes, voters, positions).join(
        people.select("person", source="voter").unique(), on="source", how="left"
    )
    members = _merge_people(speakers, voters)
    metadata = _count_people(speakers, voters, members)
    notices = [*links.notices, *notices, _describe_join(metadata)]
    if members.is_empty():
        return JoinResult({}, metadata | {"notices": notices})

    jobs, periods = {}, [period for period in selection.periods if period.label in members["period"]]
    for period in periods:
        # `person` is omitted, so that a new member in one period does not change the keys of the others.
        arguments = (
            corpus.vocabulary_key,
            groups[period.label],
            members.filter(period=period.label).drop("person"),
        )
        digest = compute_digest(
            *arguments[:2],
            arguments[2].explode("speaker_ids"),
            speeches.seed,
            compute_code_fingerprint("members"),
        )
        jobs[f"members/{digest}"] = partial(_measure_period, executor.cache, *arguments, speeches.seed)
    entries = executor.run_jobs("Predicting positions from speeches", jobs).values()
    tables = {
        name: [
            entry[name].with_columns(period=pl.lit(period.label), period_order=period.order)
            for period, entry in zip(periods, entries, strict=True)
        ]
        for name in (MEMBERS.name, SPEECH_VOTE_AGREEMENT.name)
    }
    if labels := [part["period"][0] for part in tables[MEMBERS.name] if not part["speech_position"].count()]:
        notices.append(
            f"There is no speech_position in {format_list(labels, 5)}: it requires {MIN_MEMBERS} members who have "
            f"{MIN_TOKENS} tokens and are not thin in votes."
        )
    return JoinResult(tables, metadata | {"notices": notices})


def _assign_votes(votes: VoteInput, selection: Selection) -> pl.DataFrame:
    """Return `period`, `vote_period`, `roll_call_index` and `voter_index` of the `votes` in periods of `selection`.

    A session, or a calendar's period, lasts from its first speech to its last. Other roll calls match by session.
    """
    chamber = votes.chamber
    sessions = votes.rows.data.select("roll_call", "session").unique("roll_call")
    roll_calls = chamber.roll_calls.join(sessions, on="roll_call", maintain_order="left")
    periods = pl.DataFrame(
        [(period.label, period.start, period.end) for period in selection.periods],
        {"label": pl.String, "start": pl.Date, "end": pl.Date},
        orient="row",
    )
    if selection.period_kind in ("year", "month"):
        labels = assign_periods(roll_calls, selection.period_kind, None)
    else:
        days = roll_calls.select(pl.col("date").drop_nulls().unique().sort()).join_asof(
            periods.drop_nulls().sort("start", "label"), left_on="date", right_on="start"
        )
        days = days.filter(pl.col("date") <= pl.col("end"))
        labels = roll_calls.join(days, on="date", how="left", maintain_order="left")["label"]
    is_undated = pl.col("date").is_null() | periods["start"].has_nulls()
    fallback = (
        pl.when(is_undated).then(pl.lit("all")) if selection.period_kind == "all" else pl.col("session")
    )
    roll_calls = roll_calls.select(
        pl.coalesce(labels, fallback).cast(pl.Enum(periods["label"]), strict=False).alias("period"),
        vote_period=pl.col("period").cast(pl.Enum(chamber.periods["period"])),
    )
    return (
        roll_calls[chamber.roll_call_index]
        .with_columns(
            roll_call_index=chamber.roll_call_index, voter_index=chamber.voter_index.astype(np.uint32)
        )
        .drop_nulls("period")
    )


def _list_speakers(groups: dict[str, pl.DataFrame], executor: CachedExecutor) -> pl.DataFrame:
    """Return the speech counts of each period in `groups`, by `speaker_id`, `name` and `party`."""
    jobs = {
        f"speakers/{compute_digest(frame)}": partial(_count_speeches, executor.cache, frame)
        for frame in groups.values()
    }
    entries = executor.run_jobs("Listing speakers", jobs).values()
    return pl.concat(
        entry["speakers"].with_columns(period=pl.lit(label))
        for label, entry in zip(groups, entries, strict=True)
    )


def _count_speeches(cache: Cache, groups: pl.DataFrame) -> CacheEntry:
    speeches = load_speeches(cache, groups)
    return {"speakers": speeches.group_by("speaker_id", "party", name="speaker").len("n_speeches")}


def _link_people(
    speakers: pl.DataFrame, voters: pl.DataFrame, speeches: SpeechInput, votes: VoteInput
) -> Links:
    aliases = pl.concat([speeches.roster.aliases, votes.roster.aliases])
    speakers = speakers.select("speaker_id", "name").unique()
    voters = voters.select("voter_name", voter="source").unique()
    if votes.speaker_table is not None:
        return link_by_table(speakers, voters, votes.speaker_table, aliases)
    speaker_ids = list_speaker_ids(voters["voter"], votes.inventory, votes.settings)
    return link_by_id(speakers, voters, speaker_ids, aliases)


def _drop_ambiguous_people(
    people: pl.DataFrame, voters: pl.DataFrame, cast_votes: pl.DataFrame
) -> tuple[pl.DataFrame, list[str]]:
    """Drop the `people` who would have two of `cast_votes` on one roll call, and return a notice about them."""
    candidates = (
        people.filter(pl.col("voter").n_unique().over("person") > 1).select("person", source="voter").unique()
    )
    votes = cast_votes.join(
        voters.select("voter_index", "source").join(candidates, on="source"), on="voter_index"
    )
    ambiguous = votes.filter(pl.struct("person", "roll_call_index").is_duplicated())["person"].unique()
    is_ambiguous = pl.col("person").is_in(ambiguous.implode())
    if ambiguous.is_empty():
        return people, []
    names = people.filter(is_ambiguous)["speaker_id"].unique().sort()
    return people.filter(~is_ambiguous), [
        f"These speakers were not joined, since each is linked to two voters on one roll call: {format_list(names, 5)}."
    ]


def _summarize_votes(cast_votes: pl.DataFrame, voters: pl.DataFrame, positions: pl.DataFrame) -> pl.DataFrame:
    """Count `cast_votes` by voter, period of the speeches and period of the votes, and add the latter's `positions`."""
    counts = cast_votes.group_by("period", "vote_period", "voter_index").len("n_votes")
    return (
        counts.cast({"period": pl.String, "vote_period": pl.String})
        .join(voters.drop("party"), on="voter_index")
        .join(
            positions.select("voter", "party", "position", vote_period="period"), on=["voter", "vote_period"]
        )
    )


def _merge_people(speakers: pl.DataFrame, voters: pl.DataFrame) -> pl.DataFrame:
    """Return one row per period and `person` of both `speakers` and `voters`, with all the person's `speaker_ids`."""
    key = ["period", "person"]

    def add_modes(totals: pl.DataFrame, rows: pl.DataFrame, weight: str, *columns: str) -> pl.DataFrame:
        for column in columns:
            counts = rows.drop_nulls(column).group_by(*key, column).agg(pl.sum(weight)).sort(weight, column)
            totals = totals.join(counts.unique(key, keep="last").drop(weight), on=key, how="left")
        return totals

    spoken = speakers.group_by(key).agg(
        pl.sum("n_speeches"), speaker_ids=pl.col("speaker_id").unique().sort()
    )
    voted = (
        voters.sort("vote_period", "voter")  # The order fixes the rounding of the sum.
        .group_by(key)
        .agg(pl.sum("n_votes"), position=(pl.col("position") * pl.col("n_votes")).sum() / pl.sum("n_votes"))
    )
    return (
        add_modes(spoken, speakers, "n_speeches", "speaker_id", "name", "party")
        .join(add_modes(voted, voters, "n_votes", "voter", "voter_name", "party"), on=key)
        .with_columns(name=pl.coalesce("name", "voter_name"), party=pl.coalesce("party", "party_right"))
        .drop("voter_name", "party_right")
        .sort("period", "speaker_id")
    )


def _count_people(speakers: pl.DataFrame, voters: pl.DataFrame, members: pl.DataFrame) -> dict[str, Any]:
    """Count the joined `members`, and the `speakers` and `voters` who are not among them in the periods with votes."""
    is_left_out = ~pl.col("person").is_in(members["person"].implode()).fill_null(False)
    speakers_only = speakers.filter(is_left_out, pl.col("period").is_in(voters["period"].unique().implode()))
    voters_only = voters.filter(is_left_out)
    return {
        "n_joined": members["person"].n_unique(),
        "n_speakers_only": speakers_only["speaker_id"].n_unique(),
        "n_unidentified": speakers_only.filter(~HAS_ID)["speaker_id"].n_unique(),
        "n_voters_only": voters_only["source"].n_unique(),
        "n_no_shared_period": voters_only["person"].drop_nulls().n_unique(),
    }


def _describe_join(counts: dict[str, Any]) -> str:
    unidentified = (
        f" {counts['n_unidentified']:,} speakers have no id, and names are never matched. {_SPEAKER_TABLE_HINT}"
        if counts["n_unidentified"]
        else ""
    )
    if not counts["n_joined"]:
        hint = unidentified or f" {_SPEAKER_TABLE_HINT}"
        return f"{_NOT_JOINED}: no speaker is linked to a voter of the same period.{hint}"
    return (
        f"{counts['n_joined']:,} people both spoke and voted in a period, and are in `members`. Left out of the "
        f"periods with votes: {counts['n_speakers_only']:,} speakers and {counts['n_voters_only']:,} voters, of whom "
        f"{counts['n_no_shared_period']:,} spoke only in other periods.{unidentified}"
    )


def _measure_period(
    cache: Cache, vocabulary_key: str, groups: pl.DataFrame, members: pl.DataFrame, seed: int
) -> CacheEntry:
    vocabulary = Vocabulary.from_frame(cache.get(vocabulary_key)["vocabulary"])
    ids = members.select(speaker_id="speaker_ids").with_row_index("member_index").explode("speaker_id")
    speeches = load_speeches(cache, groups).join(ids, on="speaker_id").sort("part_key", "row_index")
    order = np.arange(speeches.height)
    counts = assemble_count_matrix(list(load_term_counts(cache, speeches)), vocabulary, order)
    membership = sparse.csr_array(
        (np.ones(len(order), np.int64), (speeches["member_index"].to_numpy(), order))
    )
    totals = (membership @ counts).sorted_indices()
    members, agreement = measure_agreement(members.drop("speaker_ids"), totals, vocabulary.idf, seed)
    scope = pl.when("is_within").then(pl.lit(WITHIN_PARTIES_SCOPE)).otherwise(pl.lit(CHAMBER_SCOPE))
    agreement = agreement.with_columns(scope=pl.coalesce("party", scope))
    return {
        MEMBERS.name: members,
        SPEECH_VOTE_AGREEMENT.name: agreement.unique("scope", keep="first", maintain_order=True),
    }
