"""Text extraction and batching shared by the XML speech formats."""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import polars as pl
from lxml import etree

from dissensus.errors import InputError
from dissensus.io.columns import get_attribute_column
from dissensus.io.limits import MEGABYTE
from dissensus.io.source import SPEECH_COLUMNS, InputFile, RowBatch
from dissensus.io.xml import Element

PARAGRAPH_SEPARATOR = "\N{PARAGRAPH SEPARATOR}"
"""Terminates a paragraph, because a newline in XML is ordinary whitespace."""

BATCH_BYTES = 4 * MEGABYTE
_METADATA_BYTES_PER_SPEECH = 200


class Speech(NamedTuple):
    """One row of `SPEECH_COLUMNS` and its `topic`, with `text` as UTF-8 bytes before whitespace normalization."""

    speech_id: str | None
    body: str | None
    date: dt.date
    session: str | None = None
    speaker_id: str | None = None
    speaker: str | None = None
    party: str | None = None
    role: str | None = None
    debate: str | None = None
    text: bytes = b""
    topic: str | None = None


def extract_text(element: Element, separators: Mapping[str, str], excluded_tags: Iterable[str] = ()) -> bytes:
    """Return the text of `element` as UTF-8, without the content of `excluded_tags`.

    `separators` maps a tag to the string inserted after each descendant with that tag. Modifies `element` in place.
    """
    for descendant in element.iterdescendants(*separators):
        descendant.tail = separators[descendant.tag] + (descendant.tail or "")
    if excluded_tags:
        etree.strip_elements(element, *excluded_tags, with_tail=False)
    return etree.tostring(element, method="text", encoding="utf-8", with_tail=False)


def parse_sitting_date(value: str | None, file: InputFile) -> dt.date:
    """Parse the ISO date at the start of `value`. Raises InputError, naming `file`, if it is missing or invalid."""
    try:
        return dt.date.fromisoformat((value or "").strip()[:10])
    except ValueError:
        cause = f'has an invalid sitting date, "{value[:40]}"' if value else "has no sitting date"
        raise InputError(f"{file.name} {cause}.") from None


def batch_speeches(speeches: Iterable[Speech]) -> Iterator[RowBatch]:
    """Yield `speeches` in batches of about `BATCH_BYTES`, with single spaces and a newline between paragraphs."""
    batch: list[Speech] = []
    byte_count = 0
    for speech in speeches:
        batch.append(speech)
        byte_count += len(speech.text) + _METADATA_BYTES_PER_SPEECH
        if byte_count > BATCH_BYTES:
            yield _build_batch(batch)
            batch, byte_count = [], 0
    if batch:
        yield _build_batch(batch)


def _build_batch(speeches: list[Speech]) -> RowBatch:
    columns = dict(zip(Speech._fields, zip(*speeches, strict=True), strict=True))
    frame = pl.DataFrame(columns, schema=SPEECH_COLUMNS | {"text": pl.Binary(), "topic": pl.String()})
    frame = (
        frame.rename({"topic": get_attribute_column("topic")})
        if frame["topic"].count()
        else frame.drop("topic")
    )
    text = frame["text"].cast(pl.String).str.replace_all(r" [ \t\r\n]+|[\t\r\n][ \t\r\n]*", " ")
    text = text.str.replace_all(f" ?{PARAGRAPH_SEPARATOR}[ {PARAGRAPH_SEPARATOR}]*", "\n")
    return RowBatch(frame.with_columns(text.str.strip_chars()))
