"""Reader of Stanford's Congressional Record (hein-daily, hein-bound): three pipe-delimited files per Congress."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from dissensus.errors import InputError
from dissensus.io.columns import select_attributes
from dissensus.io.reader import DetectedFile, Reader, SiblingFinder
from dissensus.io.source import InputFile, Inventory, RowBatch, Source
from dissensus.io.speeches.keyed_text import get_first_line, read_metadata, read_texts
from dissensus.io.values import normalize_id_column
from dissensus.settings.readers import ReaderSettings

_PUBLISHED_ENCODING = "iso-8859-1"
_BODIES = {"H": "us-house", "S": "us-senate", "E": "us-extensions"}  # E is the Extensions of Remarks.
_CHAIR_PATTERN = r"(?i)^the\s+(acting\s+)?(speaker|chair|presiding|president|vice\s+president)"
_COMPANION_HEADERS = (b"speech_id|chamber|", b"speakerid|speech_id|", b"speakerid|phrase|", b"party|phrase|")


def _plan_sources(files: Sequence[DetectedFile], find_siblings: SiblingFinder) -> Inventory:
    sources = []
    for detected in files:
        match = re.search(r"speeches_(\d+)", detected.file.basename.lower())
        names = (f"descr_{match[1]}.txt", f"{match[1]}_SpeakerMap.txt") if match else ()
        companions = tuple(sibling.file for name in names for sibling in find_siblings(detected, name)[:1])
        file = detected.file
        sources.append(Source("hein", file, companions, size=file.size))
    return Inventory(tuple(sources))


def _read_descriptions(file: InputFile, encoding: str) -> pl.DataFrame:
    table = read_metadata(file, "|", encoding, ["speech_id", "chamber", "date", "speaker"])
    date = normalize_id_column(pl.col("date")).str.to_date("%Y%m%d", strict=False)
    if (invalid_rows := table.filter(date.is_null())).height:
        speech_id, value = invalid_rows.select("speech_id", "date").sort("speech_id").row(0)
        raise InputError(f'{file.name}: speech {speech_id} has the date "{value}"; expected YYYYMMDD.')
    body = pl.col("chamber").replace_strict(_BODIES, default=None, return_dtype=pl.String)
    role = pl.when(pl.col("speaker").str.contains(_CHAIR_PATTERN)).then(pl.lit("chair"))
    return table.select("speech_id", "speaker", body=body, date=date, role=role)


def _join_speaker_map(
    metadata: pl.DataFrame, file: InputFile, encoding: str, settings: ReaderSettings
) -> pl.DataFrame:
    speakers = read_metadata(
        file, "|", encoding, ["speech_id", "speakerid", "firstname", "lastname", "party"]
    )
    full_name = pl.concat_str("firstname", "lastname", separator=" ")
    speakers = speakers.with_columns(sex="gender") if "gender" in speakers else speakers
    attributes = select_attributes(speakers.columns, settings, file.name)
    speakers = speakers.select("speech_id", "party", speaker_id="speakerid", name=full_name, **attributes)
    metadata = metadata.join(speakers, on="speech_id", how="left")
    return metadata.with_columns(speaker=pl.coalesce("name", "speaker")).drop("name")


def _read_source(source: Source, settings: ReaderSettings) -> Iterator[RowBatch]:
    encoding, name, notices = settings.encoding or _PUBLISHED_ENCODING, source.file.name, []
    companions = {
        "map" if "speakermap" in file.basename.lower() else "descr": file for file in source.companions
    }
    if "descr" not in companions:
        raise InputError(
            f"{name} needs its Congress's descr file, under its published name, in its directory."
        )
    metadata = _read_descriptions(companions["descr"], encoding)
    if "map" in companions:
        metadata = _join_speaker_map(metadata, companions["map"], encoding, settings)
    else:
        notices.append(f"{name} has no SpeakerMap file in its directory, so its speeches have no party.")
    if "map" in companions and not metadata["party"].count():
        notices.append(f"{companions['map'].name} lists no speech of {name}, so its speeches have no party.")
    # A speech id is the Congress number followed by seven digits.
    session = pl.col("speech_id").str.head(-7).str.strip_chars_start("0").alias("session")
    yield from read_texts(source.file, "|", encoding, metadata, [session], notices)


READER = Reader(
    "hein",
    lambda detected: get_first_line(detected.head) == b"speech_id|speech",
    _read_source,
    _plan_sources,
    lambda detected: get_first_line(detected.head).startswith(_COMPANION_HEADERS),
)
