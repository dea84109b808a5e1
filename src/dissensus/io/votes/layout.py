"""The declaration of a vote table layout, and the column and vote code handling that layouts share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from dissensus.errors import InputError
from dissensus.io.columns import ColumnAliases, format_list, has_columns, match_columns, rename_columns
from dissensus.io.dates import parse_dates
from dissensus.io.inventory import deduplicate_files
from dissensus.io.reader import DetectedFile, Reader, SiblingFinder
from dissensus.io.source import Inventory, RowBatch, Source
from dissensus.io.tables import InputTable, open_table
from dissensus.io.values import (
    MISSING_VALUE_LABELS,
    map_distinct_values,
    normalize_id,
    resolve_missing_labels,
)
from dissensus.io.votes.filtering import match_filter_columns, merge_filter_values
from dissensus.settings.readers import VoteReaderSettings

REQUIRED_COLUMNS = ("roll_call", "voter", "vote")
CAST_VOTES = ("yes", "abstain", "no")
ABSENT = "absent or not voting"
NOT_A_MEMBER = "not a member"

type VoteCodes = Mapping[str, str]
"""Lower-case code -> `yes`, `abstain`, `no` or an exclusion reason."""

# `A` and `present` are omitted: sources disagree on whether they mean an abstention.
_WORD_CODES: VoteCodes = {
    **dict.fromkeys(("yes", "y", "yea", "aye", "for", "in favour", "in favor", "content"), "yes"),
    **dict.fromkeys(("ja", "oui", "pour", "sí", "si", "sì", "sim"), "yes"),
    **dict.fromkeys(("no", "n", "nay", "noe", "against", "not content", "not-content"), "no"),
    **dict.fromkeys(("nein", "nee", "nej", "non", "contre", "não"), "no"),
    **dict.fromkeys(("abstain", "abstained", "abstaining", "abstention"), "abstain"),
    **dict.fromkeys(("enthaltung", "abstención"), "abstain"),
    **dict.fromkeys(("absent", "not voting", "non-voting", "did not vote", "missing", "excused"), ABSENT),
    **dict.fromkeys(("paired", "not_voting", "did_not_vote", *MISSING_VALUE_LABELS), ABSENT),
    NOT_A_MEMBER: NOT_A_MEMBER,
}


@dataclass(frozen=True)
class VoteLayout:
    """A column layout of vote tables, with its detection and its conversion to canonical rows."""

    format: str
    matches_table: Callable[[InputTable, VoteReaderSettings], bool]
    convert_table: Callable[[InputTable, Sequence[InputTable], VoteReaderSettings], RowBatch]
    """Takes the vote table, its companion tables in order of precedence, and the settings."""
    find_companions: Callable[[DetectedFile, SiblingFinder], list[DetectedFile]] = lambda *_: []
    is_companion: Callable[[DetectedFile], bool] = lambda _: False

    def build_reader(self) -> Reader:
        """Return the `Reader` of files in this layout."""
        return Reader(
            self.format, self._is_vote_file, self._read_source, self._plan_sources, self.is_companion
        )

    def _is_vote_file(self, detected: DetectedFile) -> bool:
        assert isinstance(detected.settings, VoteReaderSettings)
        is_candidate = detected.is_table and not self.is_companion(detected)
        return is_candidate and self.matches_table(detected.table, detected.settings)

    def _plan_sources(self, files: Sequence[DetectedFile], find_siblings: SiblingFinder) -> Inventory:
        sources = []
        for detected in files:
            companions = deduplicate_files(
                match.file for match in self.find_companions(detected, find_siblings)
            )
            sources.append(Source(self.format, detected.file, companions, size=detected.file.size))
        return Inventory(tuple(sources))

    def _read_source(self, source: Source, settings: VoteReaderSettings) -> Iterator[RowBatch]:
        companions = [open_table(file, settings) for file in source.companions]
        yield self.convert_table(open_table(source.file, settings), companions, settings)


def require_columns(*names: str) -> Callable[[InputTable, VoteReaderSettings], bool]:
    """Return a `matches_table` predicate that is true for a table with all the columns `names`."""
    return lambda table, _: has_columns(table.names, *names)


def read_columns(
    table: InputTable, aliases: ColumnAliases, settings: VoteReaderSettings, use_overrides: bool = False
) -> pl.DataFrame:
    """Read the columns of `table` that match `aliases` under their canonical names. Unmatched columns are null.

    The columns of `settings.filter` are read too. `settings.columns` applies only with `use_overrides`.
    Raises InputError if a match is ambiguous or a row malformed.
    """
    settings = settings if use_overrides else settings.model_copy(update={"columns": {}})
    matched = match_columns(table.names, aliases, settings, table.name)
    return read_matched_columns(table, matched, aliases, settings)


def read_matched_columns(
    table: InputTable, matched: Mapping[str, str], names: Iterable[str], settings: VoteReaderSettings
) -> pl.DataFrame:
    """Read the canonical columns `names` of `table` through `matched`, and those that `settings.filter` names."""
    further = match_filter_columns(table.names, settings)
    mapping = {**matched, **further}
    return rename_columns(table.read_frame(list(mapping.values())), mapping, [*names, *further])


def normalize_keys(frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Return `frame` with `normalize_id` applied to `columns`, so that they can be join keys."""
    return frame.with_columns(map_distinct_values(frame[column], normalize_id) for column in columns)


def require_format(values: pl.Series, pattern: str, expected: str, table_name: str) -> None:
    """Raise InputError if one of `values` does not match `pattern`, as `expected` in the published `table_name`."""
    distinct = map_distinct_values(values.unique(), normalize_id).drop_nulls().sort()
    if len(invalid := distinct.filter(~distinct.str.contains(f"^(?:{pattern})$"))):
        raise InputError(f"{table_name} has {format_list(invalid, 3)} where {expected} is expected.")


def join_metadata(votes: pl.DataFrame, metadata: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Return `votes` with the columns of `metadata`, joined on `keys`. Non-null values in `votes` take precedence."""
    metadata = merge_filter_values(metadata, *keys).sort(pl.all(), nulls_last=True).unique(keys, keep="first")
    joined = votes.select(keys).join(metadata, on=keys, how="left", maintain_order="left").drop(keys)
    return votes.with_columns(votes[new.name].fill_null(new) if new.name in votes else new for new in joined)


def normalize_codes(values: pl.Series) -> pl.Series:
    """Return the vote codes `values` in lower case, with ASCII minus signs and integers without a decimal point."""
    return map_distinct_values(values, lambda code: normalize_id(code.replace("−", "-")).lower())


def merge_codes(layout_codes: VoteCodes, settings: VoteReaderSettings) -> VoteCodes:
    """Return all known codes. `settings.codes` overrides `layout_codes`, which overrides the common vote words."""
    user_codes = normalize_codes(pl.Series(list(settings.codes), dtype=pl.String))
    meanings = (ABSENT if meaning == "missing" else meaning for meaning in settings.codes.values())
    return {**_WORD_CODES, **layout_codes, **dict(zip(user_codes, meanings, strict=True))}


def decode_votes(
    frame: pl.DataFrame, layout_codes: VoteCodes, settings: VoteReaderSettings, file_name: str
) -> RowBatch:
    """Map the `vote` column of `frame` to `yes`, `abstain` or `no`, and count the other rows as excluded.

    Raises InputError, naming `file_name`, for a code that is not in `merge_codes(layout_codes, settings)`.
    If `frame` has a `column` column, with the heading of each vote in a matrix, the message names those too.
    """
    codes, values = merge_codes(layout_codes, settings), normalize_codes(frame["vote"])
    if unknown := sorted(set(values.drop_nulls().unique()) - codes.keys()):
        example = ", ".join(f'"{code[:20]}"="…"' for code in unknown[:6] if code.isprintable())
        location = ""
        if "column" in frame:
            headings = frame["column"].filter(values.is_in(unknown)).drop_nulls().unique(maintain_order=True)
            location = f" (in the columns {format_list(headings, 3)})"
        raise InputError(
            f"{file_name} has unknown vote codes: {format_list(unknown, 10)}{location}. Declare each as yes, "
            f"abstain, no or missing: --set 'votes.codes={{{example}}}'."
        )
    votes = values.replace_strict(dict(codes), default=ABSENT, return_dtype=pl.String)
    is_cast = votes.is_in(CAST_VOTES)
    excluded = Counter(dict(votes.filter(~is_cast).value_counts().rows()))
    return RowBatch(frame.with_columns(vote=votes).filter(is_cast), excluded)


def convert_generic_votes(votes: pl.DataFrame, table: InputTable, settings: VoteReaderSettings) -> RowBatch:
    """Parse the dates, missing labels and vote codes of `votes`, which has the canonical columns of `table`.

    Returns the cast votes. Raises InputError for a date or a code that `settings` does not determine.
    """
    if "date" in votes:
        votes = votes.with_columns(parse_dates(votes["date"], settings, table.name))
    votes, notices = resolve_missing_labels(votes, table.name, table.is_na_ambiguous)
    return replace(decode_votes(votes, {}, settings, table.name), notices=notices)
