"""Match table columns to canonical names, ignoring letter case, spacing and punctuation."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import polars as pl

from dissensus.errors import InputError, SettingsError
from dissensus.io.values import normalize_attribute_column
from dissensus.settings.readers import ReaderSettings

type ColumnAliases = Mapping[str, Sequence[str]]
"""Canonical name -> its aliases, in order of precedence."""

ATTRIBUTE_PREFIX = "attribute:"
"""Marks a column beside the canonical ones, such as a speaker's sex. Its values are strings."""

_BODY_ALIASES = ("body", "chamber", "house", "parliament")
_PARTY_ALIASES = (
    *("party", "party_name", "speaker_party", "political_party", "party_affiliation", "party_abbrev"),
    *(
        "party_abbr",
        "party_id",
        "party_code",
        "parliamentary_group",
        "political_group",
        "faction",
        "group_code",
    ),
)
_MEMBER_ID_ALIASES = ("person_id", "member_id", "mp_id", "mep_id", "politician_id")
_MEMBER_ALIASES = ("mp", "mep", "senator", "politician")
_SESSION_ALIASES = ("session", "parliamentary_session", "legislature", "congress", "term", "period", "year")

SPEECH_COLUMN_ALIASES: ColumnAliases = {
    "speech_id": ("speech_id", "doc_id", "text_id", "utterance_id", "id"),
    "body": _BODY_ALIASES,
    "date": ("date", "speech_date", "sitting_date", "datetime", "timestamp"),
    "session": _SESSION_ALIASES,
    "speaker_id": ("speaker_id", *_MEMBER_ID_ALIASES, "legislator_id", "bioguide_id"),
    "speaker": ("speaker", "speaker_name", "member_name", "member", *_MEMBER_ALIASES, "full_name", "name"),
    "party": _PARTY_ALIASES,
    "role": ("role", "speaker_role"),
    "debate": ("debate", "debate_title", "agenda", "heading", "topic", "title"),
    "text": ("text", "speech_text", "speech", "speech_content", "content", "utterance", "transcript"),
}

VOTE_COLUMN_ALIASES: ColumnAliases = {
    "roll_call": (
        *("roll_call", "roll_call_id", "rcid", "vote_id", "division_id", "division"),
        *("roll_number", "division_number", "vote_number", "resolution"),
    ),
    "voter": (
        *("voter", "voter_id", "legislator_id", "member_id", *_MEMBER_ID_ALIASES, "icpsr", "ccode"),
        *("legislator", *_MEMBER_ALIASES, "member", "voter_name", "member_name", "full_name", "name"),
        *("country", "country_name", "country_code"),
    ),
    "vote": ("vote", "vote_cast", "cast_code", "vote_choice", "choice", "position"),
    "body": _BODY_ALIASES,
    "date": ("date", "vote_date", "division_date", "datetime", "timestamp"),
    "session": _SESSION_ALIASES,
    "description": ("display_title", "description", "descr", "vote_desc", "title", "question", "subject"),
    "voter_name": ("voter_name", "member_name", "country_name", "full_name", "name"),
    "party": _PARTY_ALIASES,
}


class MissingColumnError(InputError):
    """A table lacks a required column."""


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return the column name `name` in snake case: `Speaker ID` becomes `speaker_id`."""
    # NUL is not punctuation: a UTF-16 header decoded as UTF-8 must match no alias.
    return re.sub(r"(?:[^\w\0]|_)+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


@lru_cache(maxsize=4096)
def _get_match_key(name: str) -> str:
    return normalize_name(name).replace("_", "")


_ALIAS_KEYS = {
    *map(_get_match_key, names) for names in (*SPEECH_COLUMN_ALIASES.values(), *VOTE_COLUMN_ALIASES.values())
}


def count_known_columns(cells: Iterable[str], settings: ReaderSettings) -> int:
    """Count the distinct `cells` that match a column alias or a value of `settings.columns`."""
    keys = {_get_match_key(cell) for cell in cells if len(cell) < 200}
    return len(keys & _ALIAS_KEYS | keys.intersection(map(_get_match_key, settings.columns.values())))


def has_columns(columns: Iterable[str], *names: str) -> bool:
    """Return whether each of `names` matches one of `columns`."""
    return set(map(_get_match_key, names)) <= set(map(_get_match_key, columns))


def find_column(columns: Iterable[str], *names: str, table_name: str = "The table") -> str | None:
    """Return the one of `columns` that matches the earliest of `names`, or None.

    Raises:
        InputError: Several columns match that name. The message starts with `table_name`.
    """
    return _look_up_column(_index_columns(columns), names, table_name)


def _index_columns(columns: Iterable[str]) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for column in columns:
        index.setdefault(_get_match_key(column), []).append(column)
    return index


def _look_up_column(index: dict[str, list[str]], names: Iterable[str], table_name: str) -> str | None:
    for name in names:
        if matches := index.get(_get_match_key(name)):
            if len(matches) > 1:
                raise InputError(f"{table_name} has {len(matches)} columns named {name}. Rename all but one.")
            return matches[0]
    return None


def match_columns(
    columns: Sequence[str], aliases: ColumnAliases, settings: ReaderSettings, table_name: str
) -> dict[str, str]:
    """Map each canonical name in `aliases` to the matching one of `columns`, omitting names without a match.

    `settings.columns` takes precedence over `aliases`, and an empty value there disables a name. If a configured
    column is missing, the canonical name is tried, because one input can contain tables of several layouts.

    Raises:
        SettingsError: A key of `settings.columns` is not a canonical name.
        InputError: A configured column is missing from `table_name`, or a match is ambiguous.
    """
    configured = {normalize_name(name): column for name, column in settings.columns.items()}
    if unknown := sorted(configured.keys() - aliases.keys()):
        raise SettingsError(
            f"{settings.prefix}columns has no {unknown[0]}. Its keys are {', '.join(aliases)}."
        )
    index = _index_columns(columns)
    mapping = {
        name: match
        for name, column in configured.items()
        if column and (match := column if column in columns else _look_up_column(index, [column], table_name))
    }
    for name in aliases:
        if name in mapping or configured.get(name) == "":
            continue
        used_keys = set(map(_get_match_key, mapping.values()))
        candidates = [name] if name in configured else aliases[name]
        unused = (alias for alias in candidates if _get_match_key(alias) not in used_keys)
        if match := _look_up_column(index, unused, table_name):
            mapping[name] = match
        elif name in configured:
            raise MissingColumnError(
                f"{table_name} has no column {configured[name]!r}, which {settings.prefix}columns names. "
                f"It has {format_list(columns)}."
            )
    return mapping


def rename_columns(frame: pl.DataFrame, mapping: Mapping[str, str], names: Iterable[str]) -> pl.DataFrame:
    """Return the canonical columns `names`, taken from `frame` through `mapping`. Unmapped columns are null."""
    nulls = pl.Series(dtype=pl.String).clear(frame.height)
    return pl.DataFrame({name: frame[mapping[name]] if name in mapping else nulls for name in names})


def build_missing_column_error(
    name: str, columns: Sequence[str], settings: ReaderSettings, table_name: str, hint: str = ""
) -> MissingColumnError:
    """Return the error for a table whose `columns` lack the canonical column `name`, with `hint` appended."""
    return MissingColumnError(
        f"{table_name} has no column for {name}: it has {format_list(columns)}. "
        f"Specify it with {settings.prefix}columns.{name.split()[0]}=NAME{hint}."
    )


def format_list(values: Iterable[object], max_items: int = 15) -> str:
    """Join up to `max_items` of `values` for an error message, each quoted and truncated to 40 characters."""
    items = [repr(str(value)[:40]) for value in values]
    suffix = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(items[:max_items]) + suffix or "none"


def get_attribute_column(name: str) -> str:
    """Return the internal name of the input column `name`, when a setting refers to it."""
    return ATTRIBUTE_PREFIX + normalize_name(name)


def list_attribute_columns(columns: Iterable[str]) -> list[str]:
    """Return those of `columns` that start with `ATTRIBUTE_PREFIX`, sorted."""
    return sorted(column for column in columns if column.startswith(ATTRIBUTE_PREFIX))


def list_requested_attributes(settings: ReaderSettings) -> list[str]:
    """Return the normalized names in `settings.column_names` that are not canonical speech columns, sorted."""
    names = {normalize_name(name) for name in settings.column_names}
    return sorted(name for name in names if not has_columns(SPEECH_COLUMN_ALIASES, name))


def match_attributes(
    columns: Sequence[str], settings: ReaderSettings, table_name: str
) -> dict[str, str | None]:
    """Map the attribute column of each of `columns` to that column if `settings` refer to it, and else to None.

    A reader leaves the latter null: they are never decoded, and only their names appear, in error messages. The result
    is empty if `settings` refer to canonical columns only. Raises InputError if several of the `columns` of
    `table_name` match one name.
    """
    if not (requested := list_requested_attributes(settings)):
        return {}
    matches = {
        get_attribute_column(name): column
        for name in requested
        if (column := find_column(columns, name, table_name=table_name))
    }
    others = (column for column in columns if normalize_name(column) and column not in matches.values())
    return dict.fromkeys(map(get_attribute_column, others)) | matches


def select_attributes(
    columns: Sequence[str], settings: ReaderSettings, table_name: str
) -> dict[str, pl.Expr]:
    """Return an expression for each attribute column of `match_attributes`, which has the same parameters."""
    return {
        name: normalize_attribute_column(pl.col(column)) if column else pl.lit(None, pl.String)
        for name, column in match_attributes(columns, settings, table_name).items()
    }
