"""Speaker resolution and removal of duplicate speeches, per body and day. docs/records.md specifies the rules."""

from collections import Counter
from collections.abc import Iterator

import polars as pl
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from dissensus.errors import InputError
from dissensus.io.calendar import get_builtin_calendar
from dissensus.io.columns import list_attribute_columns
from dissensus.io.members import Roster
from dissensus.io.source import RowBatch, Source

PROVENANCE_COLUMNS = ("format", "origin", "digest", "text_bytes")

PARTITION_KEY = pl.coalesce(
    pl.col("date").dt.year().cast(pl.String), "session " + pl.col("session"), pl.lit("")
)
"""The year, or the session of undated rows: a key that groups complete days into batches that fit in memory."""

REISSUED = "day was re-issued"
_OTHER_SOURCE = "another source covers the day"
_DUPLICATE = "speech given twice"

_FORMAT_PRIORITY = (
    "parlamint-tei",
    "parlamint-text",
    "germaparl",
    "politicalmashup",
    "parlparse",
    "hein",
    "lipad",
    "parlspeech",
)
"""Formats that record each speech's party rank first. Other tables rank last."""

# Thresholds on what two files share on one day, above which one is a copy of the other and not its continuation.
_MIN_OVERLAP_SHARE = 0.5
_MIN_OVERLAP_BYTES = 200
_MIN_OVERLAP_SPEECHES = 3
_MIN_SHARED_ID_SHARE = 0.9
_MIN_LONG_SPEECH_BYTES = 500

_HAS_ID = pl.col("speech_id").is_not_null()
_DAY_KEY = ("body", "_day")


def add_provenance(rows: pl.DataFrame, source: Source | None) -> pl.DataFrame:
    """Return `rows` with `PROVENANCE_COLUMNS` added, so that `deduplicate_speeches` does not need `text`.

    `source` is None for an in-memory table.
    """
    texts = rows["text"].fill_null("")
    return rows.with_columns(
        format=pl.lit(source.format if source else "table"),
        origin=pl.lit(xxh3_64_intdigest(source.file.fingerprint.encode()) if source else 0, pl.UInt64),
        digest=pl.Series(list(map(xxh3_64_intdigest, texts.cast(pl.Binary).to_list())), dtype=pl.UInt64),
        text_bytes=texts.str.len_bytes(),
    )


def deduplicate_speeches(rows: pl.DataFrame, roster: Roster) -> RowBatch:
    """Fill in sessions, resolve speakers with `roster`, and drop duplicate speeches.

    Args:
        rows: All rows of one or more days, with `PROVENANCE_COLUMNS`. Days are processed independently, so the
            result does not depend on how they are grouped.
        roster: The members' parties and roles.

    Returns:
        The remaining rows, sorted, with exclusion counts and notices. Each `speech_id` is unique within its day;
        ids that the input repeats on other days are unchanged.

    Raises:
        InputError: Two files contain different versions of one day.
    """
    columns = list(dict.fromkeys([*rows.columns, *roster.attribute_columns]))
    rows, notices = _fill_sessions(rows)
    rows = roster.resolve_speakers(rows).with_columns(
        pl.col("speaker_id").fill_null(pl.col("speaker")),
        _day=pl.coalesce(pl.col("date").cast(pl.String), "session", pl.lit("")),
    )
    excluded: Counter[str] = Counter()
    for reason, drop_rows in (
        (REISSUED, _drop_earlier_issues),
        (_OTHER_SOURCE, _drop_lower_priority_formats),
        (_DUPLICATE, _drop_duplicate_ids),
        (_DUPLICATE, _drop_file_overlaps),
        (_DUPLICATE, _drop_long_duplicates),
    ):
        row_count, rows = rows.height, drop_rows(rows)
        excluded[reason] += row_count - rows.height
    if excluded[_OTHER_SOURCE]:
        notices.append("Some days are in two sources. One source was used for each, and the other excluded.")
    notices += _iter_notices(rows, roster)
    # Shorter ids sort first, so that numeric ids are in spoken order.
    sort_key = ["date", "session", "body", pl.col("speech_id").str.len_bytes(), "speech_id"]
    return RowBatch(_assign_unique_ids(rows).sort(sort_key).select(columns), +excluded, tuple(notices))


def _list_content_columns(rows: pl.DataFrame) -> list[str]:
    canonical = ["speaker_id", "digest", "party", "role", "speaker", "debate", "session"]
    return canonical + list_attribute_columns(rows.columns)


def _fill_sessions(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Fill null sessions in `rows` from each body's built-in calendar. Also return the calendars' notices."""
    notices: dict[str, None] = {}
    unassigned = rows.filter(pl.col("session").is_null()).select("body", "date")
    for body in unassigned["body"].unique().sort():
        if calendar := get_builtin_calendar(body):
            session = pl.when(body=body).then(calendar.assign_periods(rows["date"]))
            rows = rows.with_columns(pl.col("session").fill_null(session))
            notices |= dict.fromkeys(calendar.get_notices(unassigned.filter(body=body)["date"]))
    return rows, list(notices)


def _drop_earlier_issues(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep each ParlParse day's last issue in `rows`, by the letter in `speech_id`, independent of file names."""
    if not (rows["format"] == "parlparse").any():
        return rows
    letter = pl.when(format="parlparse").then(pl.col("speech_id").str.extract(r"-\d\d([a-z])\."))
    issue = pl.col("_issue")
    return rows.with_columns(_issue=letter).filter(
        issue.is_null() | (issue == issue.max().over("body", "date"))
    )


def _drop_lower_priority_formats(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep one format per body and day of `rows`.

    Formats with a party in at least 50% of their rows take precedence, and `_FORMAT_PRIORITY` breaks ties.
    """
    formats = rows["format"].unique().sort().to_list()
    if len(formats) < 2:
        return rows
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys([*_FORMAT_PRIORITY, *formats]))}
    # A null `body` is inferred from `speech_id`, or else is the day's only other body.
    house = pl.col("speech_id").str.extract(r"^uk\.org\.publicwhip/(lords|debate)/")
    body = pl.coalesce("body", "uk-" + house.replace("debate", "commons"))
    only_body = pl.when(body.min() == body.max()).then(body.min()).over("_day")
    lacks_parties = pl.col("party").is_null().mean().over("_body", "_day", "format") > 0.5
    return (
        rows.with_columns(_body=pl.coalesce(body, only_body))
        .with_columns(_rank=pl.col("format").replace_strict(ranks) + len(ranks) * lacks_parties)
        .filter(pl.col("date").is_null() | (pl.col("_rank") == pl.col("_rank").min().over("_body", "_day")))
    )


def _drop_duplicate_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep one of the `rows` with the same day, id, speaker and text, preferring non-null metadata."""
    if not rows["speech_id"].drop_nulls().is_duplicated().any():
        return rows
    _reject_conflicting_versions(rows)
    is_first = pl.struct(*_DAY_KEY, "speech_id", "speaker_id", "digest").is_first_distinct()
    return rows.sort(*_list_content_columns(rows), "origin", nulls_last=True).filter(~_HAS_ID | is_first)


def _reject_conflicting_versions(rows: pl.DataFrame) -> None:
    """Raise InputError if two files in `rows` have the same ids and speakers for a day, but different texts."""
    speech_key = [*_DAY_KEY, "speech_id", "speaker_id"]
    speeches = (
        rows.filter(_HAS_ID)
        .select(*speech_key, "origin", "digest", row_count=pl.len().over(*_DAY_KEY, "origin"))
        .unique([*speech_key, "origin"], keep="none")
    )
    shared_count = pl.len().over(*_DAY_KEY, "origin", "origin_other")
    row_counts = ("row_count", "row_count_other")
    conflicts = (
        speeches.join(speeches, on=speech_key, suffix="_other", nulls_equal=True)
        .filter(pl.col("origin") < pl.col("origin_other"))
        .filter(
            shared_count >= _MIN_SHARED_ID_SHARE * pl.min_horizontal(row_counts),
            (shared_count >= _MIN_OVERLAP_SPEECHES) | (shared_count == pl.max_horizontal(row_counts)),
            pl.col("digest") != pl.col("digest_other"),
            # Without speakers, files that each number their rows from 1 would match.
            pl.col("speaker_id").is_not_null(),
        )
    )
    if conflicts.height:
        day, speech_id = conflicts.select("_day", "speech_id").sort(pl.all()).row(0)
        raise InputError(
            f"Two files hold different versions of {day}: speech {speech_id!r} has a different text in each. "
            'Remove one file, or set speeches.columns.speech_id="" if these ids do not identify speeches.'
        )


def _drop_file_overlaps(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop duplicate `rows` without an id, if their file overlaps another file on that day.

    The overlap must reach `_MIN_OVERLAP_SHARE` of the smaller file's bytes on that day, and `_MIN_OVERLAP_BYTES` or
    `_MIN_OVERLAP_SPEECHES`. "Hear, hear" in each of two files does not, so a table can be split within a day.
    """
    if not rows["speech_id"].has_nulls() or rows["origin"].n_unique() < 2:
        return rows
    speech_key, file_pair_key = [*_DAY_KEY, "author", "digest"], [*_DAY_KEY, "origin", "origin_other"]
    author, text_bytes = pl.coalesce("speaker_id", "party"), pl.col("text_bytes")
    speeches = (
        rows.select(*_DAY_KEY, "origin", "digest", text_bytes, author=author, has_id=_HAS_ID)
        .with_row_index("row_index")
        .filter(pl.col("origin").n_unique().over(_DAY_KEY) > 1)
        .with_columns(occurrence=pl.int_range(pl.len()).over(*speech_key, "origin"))
        .with_columns(file_bytes=text_bytes.sum().over(*_DAY_KEY, "origin"))
    )
    is_first, smaller_file_bytes = (
        pl.col("occurrence") == 0,
        pl.min_horizontal("file_bytes", "file_bytes_other"),
    )
    copies = (
        speeches.join(speeches, on=[*speech_key, "occurrence"], suffix="_other", nulls_equal=True)
        .filter(pl.col("origin") != pl.col("origin_other"))
        .filter(~pl.col("has_id"), pl.col("has_id_other") | (pl.col("origin") > pl.col("origin_other")))
        .filter(
            text_bytes.sum().over(file_pair_key) >= _MIN_OVERLAP_SHARE * smaller_file_bytes,
            ((text_bytes * is_first).sum().over(file_pair_key) >= _MIN_OVERLAP_BYTES)
            | (is_first.sum().over(file_pair_key) >= _MIN_OVERLAP_SPEECHES),
        )
    )
    return rows.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(copies["row_index"].implode()))


def _drop_long_duplicates(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop same-day duplicates in `rows` that have no id and at least `_MIN_LONG_SPEECH_BYTES` of text.

    Such duplicates leak across cross-validation folds.
    """
    is_long = ~_HAS_ID & pl.col("date").is_not_null() & (pl.col("text_bytes") >= _MIN_LONG_SPEECH_BYTES)
    key = pl.struct("body", "date", "speaker_id", "party", "digest", is_long=is_long)
    if not rows.filter(is_long).select(key.is_duplicated().any()).item():
        return rows
    return rows.sort(*_list_content_columns(rows), "origin", nulls_last=True).filter(
        ~is_long | key.is_first_distinct()
    )


def _iter_notices(rows: pl.DataFrame, roster: Roster) -> Iterator[str]:
    formats = set(rows["format"].unique())
    if rows.select("_day", "speech_id").drop_nulls().is_duplicated().any():
        yield "Different speeches of one day share an id. All were kept, with the suffixes ~2, ~3 and so on."
    if roster.is_empty and formats & {"parlparse", "parlamint-tei"}:
        yield (
            "These files have speakers but no parties, and no member file was found. "
            "Set speeches.members to TheyWorkForYou's people.json, or to ParlaMint's listPerson and listOrg."
        )
    if "parlparse" in formats and "chair" not in roster.user_terms["role"]:
        yield (
            "TheyWorkForYou does not mark most Deputy Speakers, so their speeches from the chair remain. "
            "To exclude them, set speeches.members to a table of speaker, role, from and to."
        )


def _assign_unique_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill each null `speech_id` of `rows` with a hash, and add `~2`, `~3`, ... to ids that repeat within a day."""
    if rows["speech_id"].has_nulls():
        fields = (pl.col(name).cast(pl.String).fill_null("") for name in ("body", "speaker_id", "digest"))
        content = rows.select(pl.concat_str(fields, separator="\t").cast(pl.Binary)).to_series()
        hashes = pl.Series(list(map(xxh3_64_hexdigest, content.to_list())), dtype=pl.String)
        rows = rows.with_columns(pl.col("speech_id").fill_null(pl.col("_day") + "." + pl.lit(hashes)))
    is_duplicate = rows.select(pl.struct("_day", "speech_id").is_duplicated()).to_series()
    if not is_duplicate.any():
        return rows
    occurrence = pl.int_range(1, pl.len() + 1).over("_day", "speech_id")
    suffix = pl.when(occurrence > 1).then("~" + occurrence.cast(pl.String)).otherwise(pl.lit(""))
    duplicates = rows.filter(is_duplicate).sort("body", *_list_content_columns(rows))
    return pl.concat([rows.filter(~is_duplicate), duplicates.with_columns(pl.col("speech_id") + suffix)])
