"""Reader of a user's member table: speaker, party, role or attributes, and optionally from, to, session and body."""

import polars as pl

from dissensus.errors import InputError
from dissensus.io.columns import (
    ATTRIBUTE_PREFIX,
    SPEECH_COLUMN_ALIASES,
    find_column,
    format_list,
    list_attribute_columns,
    match_attributes,
    select_attributes,
)
from dissensus.io.dates import (
    END_COLUMN_ALIASES,
    START_COLUMN_ALIASES,
    parse_date_ranges,
    validate_date_ranges,
)
from dissensus.io.discovery import read_table
from dissensus.io.members.roster import NAME_KEY_PREFIX, Roster, get_chair_role, normalize_speaker_key
from dissensus.io.reader import DetectedFile
from dissensus.io.source import InputFile
from dissensus.io.values import normalize_id_column
from dissensus.settings.readers import ReaderSettings

_COLUMN_ALIASES = {
    "speaker_id": (*SPEECH_COLUMN_ALIASES["speaker_id"], "speakerid", "membership_id"),
    "speaker": (*SPEECH_COLUMN_ALIASES["speaker"], "person"),
    "party": SPEECH_COLUMN_ALIASES["party"],
    "role": (*SPEECH_COLUMN_ALIASES["role"], "office"),
    "body": SPEECH_COLUMN_ALIASES["body"],
    "session": SPEECH_COLUMN_ALIASES["session"],
    "from": START_COLUMN_ALIASES,
    "to": END_COLUMN_ALIASES,
}
_FILE_STEMS = ("members", "speakers", "people", "persons", "mps")


def is_user_table(detected: DetectedFile) -> bool:
    """Return whether `detected` is unambiguously a member table.

    A table with extra columns needs a `from` or `to` column or a stem in `_FILE_STEMS`, so that a speech table
    with an unknown text column is not misclassified.
    """
    names, settings = detected.columns, detected.settings
    text_names = (*SPEECH_COLUMN_ALIASES["text"], *filter(None, [settings.columns.get("text")]))
    if not names or find_column(names, *text_names, *SPEECH_COLUMN_ALIASES["date"]):
        return False
    columns = _match_member_columns(sorted(names), settings)
    is_unambiguous = "from" in columns or "to" in columns or len(columns) == len(names)
    stem = detected.file.basename.partition(".")[0].casefold()
    return _has_required_columns(columns, sorted(names), settings) and (is_unambiguous or stem in _FILE_STEMS)


def read_user_table(file: InputFile, settings: ReaderSettings, is_configured: bool) -> Roster:
    """Return the roster in `file`. `is_configured` is whether `speeches.members` lists the file.

    Raises InputError if a required column is missing, a row has no speaker, or a date range is invalid.
    """
    table = read_table(file, settings)
    columns = _match_member_columns(table.columns, settings, file.name)
    if not _has_required_columns(columns, table.columns, settings):
        raise InputError(
            f"{file.name} needs a column speaker or speaker_id, and a column party or role, or one that "
            f"speeches.group, within, filter or topics names. It has {format_list(table.columns)}."
        )
    values = {name: normalize_id_column(pl.col(column)) for name, column in columns.items()}
    attributes = select_attributes(table.columns, settings, file.name)
    terms = table.select(
        *(values.get(name, pl.lit(None, pl.String)).alias(name) for name in _COLUMN_ALIASES), **attributes
    )
    terms = terms.filter(pl.any_horizontal(pl.col("party", "role", *attributes).is_not_null()))
    roles = {role: get_chair_role(role) or role.lower() for role in terms["role"].drop_nulls().unique()}
    terms = terms.hstack(parse_date_ranges(terms["from"], terms["to"], file.name, settings)).with_columns(
        pl.col("role").replace(roles),
        pl.col("body").str.to_lowercase(),
        key=pl.coalesce("speaker_id", "speaker"),
    )
    # An auto-detected undated table has one party per speaker, and must not override the party of a speech.
    if not is_configured and "party" in columns and not columns.keys() & {"from", "to", "session"}:
        terms = terms.with_columns(rank=-1)
    if terms["key"].has_nulls():
        raise InputError(f"{file.name} has a row with a party, a role or an attribute but no speaker.")
    validate_date_ranges(terms, "key", file.name)
    # A row with both an id and a name also matches speeches without an id, unless two members share the name.
    is_unique_name = pl.col("speaker_id").n_unique().over(normalize_speaker_key("speaker")) == 1
    name_terms = terms.drop_nulls(["speaker_id", "speaker"]).filter(is_unique_name)
    name_terms = name_terms.with_columns(key=NAME_KEY_PREFIX + pl.col("speaker"))
    return Roster.from_tables(user_terms=pl.concat([terms, name_terms]))


def reject_conflicting_terms(terms: pl.DataFrame, files: list[InputFile]) -> None:
    """Raise InputError, naming `files`, if `terms` give a speaker two values of one column with the same start.

    Other overlaps are not conflicts: the later term applies.
    """
    for column in ("party", "role", *list_attribute_columns(terms.columns)):
        values = pl.col(column).drop_nulls().str.to_lowercase()
        has_conflict = values.n_unique().over("key", "body", "session", "start") > 1
        if (conflicts := terms.filter(has_conflict, ~pl.col("key").str.starts_with(NAME_KEY_PREFIX))).height:
            speaker = conflicts["key"][0]
            labels = conflicts.filter(key=speaker)[column].drop_nulls().unique().sort()
            raise InputError(
                f"{', '.join(file.name for file in files)}: {speaker!r} has more than one "
                f"{column.removeprefix(ATTRIBUTE_PREFIX)} at once: {format_list(labels)}. Set from and to on each row."
            )


def _match_member_columns(
    names: list[str], settings: ReaderSettings, label: str = "The table"
) -> dict[str, str]:
    """Map canonical names to the column `names`. The mappings in `settings.columns` take precedence."""
    return {
        name: column
        for name, aliases in _COLUMN_ALIASES.items()
        if (
            column := find_column(
                names, *filter(None, [settings.columns.get(name)]), *aliases, table_name=label
            )
        )
    }


def _has_required_columns(columns: dict[str, str], names: list[str], settings: ReaderSettings) -> bool:
    has_values = columns.keys() & {"party", "role"} or any(
        match_attributes(names, settings, "The table").values()
    )
    return bool(columns.keys() & {"speaker", "speaker_id"} and has_values)
