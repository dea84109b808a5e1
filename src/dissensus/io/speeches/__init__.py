"""Discovery and reading of speeches in every supported format."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from dissensus.io.columns import list_attribute_columns, list_requested_attributes
from dissensus.io.discovery import FileSearch
from dissensus.io.inventory import build_inventory, drop_skipped_files
from dissensus.io.members import is_members_file
from dissensus.io.source import SPEECH_COLUMNS, Inventory, RowBatch, Source
from dissensus.io.speeches import germaparl, hein, parlamint_tei, parlamint_text, parlparse, politicalmashup
from dissensus.io.speeches.tables import TABLE_READERS, match_speech_columns, read_speech_table
from dissensus.io.tables import TABLE_FORMAT_NAMES, wrap_frame
from dissensus.io.values import conform_columns, trim_text
from dissensus.settings.readers import SpeechReaderSettings

READERS = (
    *(
        module.READER
        for module in (parlparse, politicalmashup, germaparl, parlamint_tei, parlamint_text, hein)
    ),
    *TABLE_READERS,
)
_FORMAT_NAMES = (
    f"tables ({TABLE_FORMAT_NAMES}), the XML of TheyWorkForYou, Political Mashup, ParlaMint and GermaParl, and the "
    "text files of ParlaMint and the Congressional Record"
)


def find_speeches(
    paths: Iterable[str | Path], settings: SpeechReaderSettings, temporary_directory: Path
) -> Inventory:
    """Detect the format of each file under `paths` from its first bytes, and return the inventory.

    Downloads and extracted archives are written to `temporary_directory`. Raises InputError if a file has an
    unknown format or a table lacks a required column, unless `settings.skip_bad_files` is set.
    """
    search = FileSearch(settings, temporary_directory)
    inventory = build_inventory(paths, READERS, _FORMAT_NAMES, search, is_members_file)
    if inventory.members or settings.members:
        return inventory
    for source in inventory.sources:  # Without a member file, each table needs a party column.
        if (
            source.format == "table"
            and not (detected := search.detected_files[source.file.url]).is_large_r_file
        ):
            with search.skip_on_error(source.file.name):
                match_speech_columns(detected.table, settings, has_members=False)
    return drop_skipped_files(inventory, search.skipped)


def read_speeches(source: Source, settings: SpeechReaderSettings) -> Iterator[RowBatch]:
    """Yield the canonical rows of `source` in batches, opening only the `url` of its files.

    If `settings` refer to a column that is not canonical, the rows also have attribute columns. The rows of a
    superseded source are counted as excluded. Raises InputError if a file is malformed.
    """
    reader = next(reader for reader in READERS if reader.format == source.format)
    for rows in reader.read(source, settings):
        if source.superseded:
            yield RowBatch(SPEECH_COLUMNS.to_frame(), +Counter({source.superseded: rows.rows_read}))
        else:
            yield _normalize_batch(rows, settings)


def read_speech_frame(frame: Any, settings: SpeechReaderSettings) -> RowBatch:
    """Convert the pandas, polars or Arrow table `frame` to canonical rows.

    Raises InputError if a required column is missing or a date cannot be parsed.
    """
    table = wrap_frame(frame)
    match_speech_columns(table, settings, has_members=bool(settings.members))
    batches = [_normalize_batch(rows, settings) for rows in read_speech_table(table, settings)]
    return RowBatch.concat(batches, batches[0].data.schema if batches else SPEECH_COLUMNS)


def _normalize_batch(rows: RowBatch, settings: SpeechReaderSettings) -> RowBatch:
    attributes = list_attribute_columns(rows.data.columns) if list_requested_attributes(settings) else []
    schema = pl.Schema(SPEECH_COLUMNS | dict.fromkeys(attributes, pl.String()))
    data = conform_columns(rows.data, schema).with_columns(trim_text(pl.col("speech_id", "text")))
    rows = RowBatch(data, +rows.excluded, rows.notices)
    return rows.exclude("no text", pl.col("text").is_null()) if data["text"].has_nulls() else rows
