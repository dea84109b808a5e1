"""Reader of the divisions in TheyWorkForYou XML, which lie between the speeches of a sitting day."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from dissensus.io.calendar import get_builtin_calendar
from dissensus.io.members import is_members_file
from dissensus.io.reader import DetectedFile, Reader, SiblingFinder
from dissensus.io.source import VOTE_COLUMNS, InputFile, Inventory, RowBatch, Source
from dissensus.io.speeches import parlparse
from dissensus.io.votes import layout
from dissensus.io.xml import Element, get_element_text
from dissensus.settings.readers import VoteReaderSettings

_BOTH_WAYS = "voted both ways"
_COUNT_NOTICE_PREFIX = "A division's names differ from its printed count: "
_CODES = {
    "both": _BOTH_WAYS,
    "abstentions": "abstain",
    "didnotvote": layout.ABSENT,
    **dict.fromkeys(("spoiled votes", "spoiledvotes"), "spoiled vote"),
}
_COUNT_ATTRIBUTES = {"aye": "ayes", "no": "noes"}
"""A list's `vote` -> its attribute in `divisioncount`, where the two differ."""
_VOTER_PATH = "*[@vote]/*"
"""`mpname` in `mplist`, `lord` in `lordlist`, and their equivalents in the devolved parliaments."""
_SCHEMA = {name: VOTE_COLUMNS[name] for name in VOTE_COLUMNS if name not in ("session", "party")}


def _plan_sources(files: Sequence[DetectedFile], find_siblings: SiblingFinder) -> Inventory:
    """Plan `files` as for speeches, and attach the user's member tables, which are not tables of votes."""
    inventory = parlparse.plan_sources(files, find_siblings)
    tables = tuple(match.file for match in find_siblings.unrecognized if is_members_file(match))
    sources = tuple(replace(source, companions=tables) for source in inventory.sources)
    return replace(inventory, sources=sources, members=(*inventory.members, *tables))


def _read_source(source: Source, settings: VoteReaderSettings) -> Iterator[RowBatch]:
    rows, notices = [], []
    for division, debate in parlparse.iter_debate_elements(source.file, "division"):
        roll_call, body, date = parlparse.parse_element_id(division, source.file)
        rows += [
            (
                roll_call,
                parlparse.get_member_id(voter, "id"),
                _get_vote(voter),
                body,
                date,
                debate,
                get_element_text(voter),
            )
            for voter in division.iterfind(_VOTER_PATH)
        ]
        notices += _compare_counts(division, source.file)
        notices += parlparse.get_reissue_notices(division, source)
    if not rows:
        yield RowBatch(VOTE_COLUMNS.to_frame(), notices=tuple(notices))
        return
    votes = pl.DataFrame(rows, _SCHEMA, orient="row")
    if calendar := get_builtin_calendar(votes["body"][0]):
        votes = votes.with_columns(session=calendar.assign_periods(votes["date"]))
    # A member who walks through both lobbies takes neither side.
    is_both = pl.col("voter").is_not_null() & (pl.col("vote").n_unique().over("roll_call", "voter") > 1)
    batch = layout.decode_votes(votes, _CODES, settings, source.file.name).exclude(_BOTH_WAYS, is_both)
    yield replace(batch, notices=tuple(notices))


def _get_vote(voter: Element) -> str:
    return voter.getparent().get("vote")


def _compare_counts(division: Element, file: InputFile) -> list[str]:
    """Return a notice if a list of `division` differs from its `divisioncount` both with and without the tellers."""
    if (counts := division.find("divisioncount")) is None:
        return []
    voters = division.findall(_VOTER_PATH)
    names = Counter(map(_get_vote, voters))
    tellers = Counter(_get_vote(voter) for voter in voters if voter.get("teller") == "yes")
    differences = [
        f"{names[vote]} names for {vote}, against a count of {count[:10]}"
        for vote in ("aye", "no", "content", "not-content", "for", "against")
        if (count := counts.get(_COUNT_ATTRIBUTES.get(vote, vote)))
        and count not in (str(names[vote]), str(names[vote] - tellers[vote]))
    ]
    return (
        [f"{_COUNT_NOTICE_PREFIX}{file.name}, line {division.sourceline}, has {differences[0]}."]
        if differences
        else []
    )


def merge_count_notices(notices: Sequence[str]) -> tuple[str, ...]:
    """Return `notices` with those about differing counts merged into one, since a century of days has many."""
    matches = [notice for notice in notices if notice.startswith(_COUNT_NOTICE_PREFIX)]
    others = tuple(notice for notice in notices if not notice.startswith(_COUNT_NOTICE_PREFIX))
    if not matches:
        return others
    return (*others, f"{matches[0]} Divisions that differ: {len(matches):,}. The listed names were used.")


READER = Reader(parlparse.READER.format, parlparse.READER.can_read, _read_source, _plan_sources)
