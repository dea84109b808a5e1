"""Readers of speech tables: any table with known column names, and the ParlSpeech and Lipad layouts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import polars as pl

from dissensus.io.columns import (
    SPEECH_COLUMN_ALIASES,
    ColumnAliases,
    build_missing_column_error,
    has_columns,
    match_attributes,
    match_columns,
    normalize_name,
    rename_columns,
    select_attributes,
)
from dissensus.io.dates import detect_date_order, parse_dates
from dissensus.io.identifiers import validate_speaker_ids
from dissensus.io.members import is_members_file
from dissensus.io.reader import DetectedFile, Reader, SiblingFinder
from dissensus.io.source import Inventory, RowBatch, Source
from dissensus.io.tables import InputTable, open_table
from dissensus.io.tables.table import Part
from dissensus.io.values import normalize_id_column, resolve_missing_labels
from dissensus.settings.readers import ReaderSettings

_MEMBER_FILE_PATTERNS = (
    "*member*",
    "*speaker*",
    "*people*",
    "*person*",
    "*mps*",
    "members/*",
    "../members/*",
)
_ROLE_BY_CHAIR_FLAG = {
    **dict.fromkeys(("true", "t", "yes", "1", "1.0"), "chair"),
    **dict.fromkeys(("false", "f", "no", "0", "0.0"), "regular"),
}


@dataclass(frozen=True)
class SpeechLayout:
    """A column layout of speech tables, with its conversion to canonical rows."""

    format: str
    signature_columns: tuple[str, ...]
    """The columns that identify the layout."""
    column_aliases: ColumnAliases
    """The columns to read: the canonical ones, and any that `convert_frame` requires."""
    convert_frame: Callable[[pl.DataFrame], RowBatch]


def _apply_chair_flag(frame: pl.DataFrame) -> RowBatch:
    """Set `role` from the boolean `chair` column of `frame`, where that has a value."""
    if frame["chair"].count():
        role = pl.col("chair").str.to_lowercase().replace_strict(_ROLE_BY_CHAIR_FLAG, default=None)
        frame = frame.with_columns(role=pl.coalesce(pl.when(role == "chair").then(role), "role", role))
    return RowBatch(frame)


def _convert_parlspeech(frame: pl.DataFrame) -> RowBatch:
    body = pl.col("body").str.to_lowercase().replace("uk-houseofcommons", "uk-commons")
    default_id = pl.concat_str(
        body.fill_null("parlspeech"),
        "date",
        normalize_id_column(pl.col("number")).str.zfill(4),
        separator=".",
    )
    # R writes a missing value to CSV as NA.
    labels = pl.col("speaker", "party", "debate").replace("NA", None)
    return _apply_chair_flag(frame.with_columns(pl.col("speech_id").fill_null(default_id), labels, body))


def _convert_lipad(frame: pl.DataFrame) -> RowBatch:
    """Derive `role` in `frame` from `position`, and from `printed_name` because later years have no position."""
    position = pl.col("position").str.to_lowercase()
    is_chair = position.str.contains(
        r"(^|; )((assistant )?(deputy )?(speaker|chair(man)? of committees)|acting speaker)"
    ) | pl.col("printed_name").str.contains(
        r"(?i)^(the|mr\.?|madam) (acting |assistant )?(deputy )?(speaker|chair(man)?)\b"
    )
    is_minister = position.str.contains(r"(^|; )((deputy )?prime minister|minister|secretary of state)")
    role = pl.when(is_chair).then(pl.lit("chair")).when(is_minister).then(pl.lit("minister"))
    frame = frame.with_columns(
        pl.col("body").fill_null("ca-commons"),
        pl.col("role").fill_null(role.otherwise(pl.lit("regular"))),
        pl.col("speaker_id").replace(["intervention", "unmatched"], None),
    )
    is_heading = position.is_in(["topic", "subtopic", "stagedirection"])
    return RowBatch(frame).exclude("heading or stage direction", is_heading)


_LAYOUTS = (
    SpeechLayout(
        "parlspeech",
        ("speechnumber", "chair", "agenda", "text"),
        {**SPEECH_COLUMN_ALIASES, "session": ("session",), "chair": ("chair",), "number": ("speechnumber",)},
        _convert_parlspeech,
    ),
    SpeechLayout(
        "lipad",
        ("basepk", "speechtext", "speakerposition"),
        {
            **SPEECH_COLUMN_ALIASES,
            "speech_id": ("basepk",),
            "speaker_id": ("pid",),
            "debate": ("maintopic",),
            "position": ("speakerposition",),
            "printed_name": ("speakeroldname",),
        },
        _convert_lipad,
    ),
    SpeechLayout("table", (), {**SPEECH_COLUMN_ALIASES, "chair": ("chair", "is_chair")}, _apply_chair_flag),
)


def _detect_layout(table: InputTable) -> SpeechLayout:
    return next(layout for layout in _LAYOUTS if has_columns(table.names, *layout.signature_columns))


def match_speech_columns(
    table: InputTable, settings: ReaderSettings, has_members: bool = True
) -> dict[str, str]:
    """Return the mapping from canonical names to the columns of `table`.

    Raises InputError if there is no column for the text, for the date or session, or for the party. With
    `has_members`, a speaker column can replace the party column. No party is needed unless `settings` refer to it.
    """
    matched = match_columns(table.names, _detect_layout(table).column_aliases, settings, table.name)
    is_session_a_year = normalize_name(matched.get("session", "")) == "year"
    if is_session_a_year and "date" in matched and "session" not in settings.columns:
        del matched["session"]
    if "text" not in matched:
        raise build_missing_column_error("text", table.names, settings, table.name)
    if not matched.keys() & {"date", "session"}:
        raise build_missing_column_error("date or session", table.names, settings, table.name)
    has_party = "party" in matched or (has_members and matched.keys() & {"speaker", "speaker_id"})
    if not has_party and has_columns(settings.column_names, "party"):
        hint = ", or give the speakers' parties in speeches.members"
        raise build_missing_column_error("party", table.names, settings, table.name, hint)
    return matched


def read_speech_table(table: InputTable, settings: ReaderSettings, part: Part = None) -> Iterator[RowBatch]:
    """Yield the range `part` of `table`, or all rows, under canonical column names.

    Raises InputError if a required column is missing or a date cannot be parsed.
    """
    layout, matched = _detect_layout(table), match_speech_columns(table, settings)
    get_order = cache(
        lambda: detect_date_order(frame.to_series() for frame in table.iter_frames([matched["date"]]))
    )
    attribute_sources = filter(None, match_attributes(table.names, settings, table.name).values())
    attributes = select_attributes(table.names, settings, table.name)
    for frame in table.iter_frames([*matched.values(), *attribute_sources], part):
        attribute_values = frame.with_columns(**attributes).select(list(attributes))
        if "date" in matched:
            frame = frame.with_columns(parse_dates(frame[matched["date"]], settings, table.name, get_order))
        renamed = rename_columns(frame, matched, layout.column_aliases)
        rows = layout.convert_frame(renamed.hstack(attribute_values.get_columns()))
        data, notices = resolve_missing_labels(rows.data, table.name, table.is_na_ambiguous)
        validate_speaker_ids(data, matched.get("speaker_id"), table.name)
        yield replace(rows, data=data, notices=notices)


def _build_reader(layout: SpeechLayout) -> Reader:
    def has_layout(detected: DetectedFile) -> bool:
        if not detected.is_table or detected.is_large_r_file:
            return detected.is_table and not layout.signature_columns
        table = detected.table
        return _detect_layout(table) is layout and bool(match_speech_columns(table, detected.settings))

    def plan_sources(files: Sequence[DetectedFile], find_siblings: SiblingFinder) -> Inventory:
        sources, files_without_party = [], {}  # One file per directory.
        for detected in files:
            parts = (
                [(None, detected.file.size * 4)] if detected.is_large_r_file else detected.table.list_parts()
            )
            sources += [Source(layout.format, detected.file, part=part, size=size) for part, size in parts]
            if not detected.is_large_r_file and "party" not in match_speech_columns(
                detected.table, detected.settings
            ):
                files_without_party[detected.file.url.rpartition("/")[0]] = detected
        siblings = (
            *find_siblings(detected, pattern)
            for detected in files_without_party.values()
            for pattern in _MEMBER_FILE_PATTERNS
        )
        return Inventory(
            tuple(sources), tuple(sibling.file for sibling in siblings if is_members_file(sibling))
        )

    def read_source(source: Source, settings: ReaderSettings) -> Iterator[RowBatch]:
        return read_speech_table(open_table(source.file, settings), settings, source.part)

    return Reader(layout.format, has_layout, read_source, plan_sources)


TABLE_READERS = tuple(map(_build_reader, _LAYOUTS))
