"""Discovery and reading of votes in every supported layout."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dissensus.io.discovery import FileSearch, skip_on_input_error
from dissensus.io.inventory import build_inventory, drop_skipped_files
from dissensus.io.members import is_published_or_configured, load_roster
from dissensus.io.reader import DetectedFile
from dissensus.io.source import VOTE_COLUMNS, Inventory, RowBatch
from dissensus.io.tables import TABLE_FORMAT_NAMES, wrap_frame
from dissensus.io.votes import (
    divisions,
    how_they_vote,
    long_table,
    matrix,
    public_whip,
    supreme_court,
    united_nations,
    voteview,
)
from dissensus.io.votes.filtering import filter_votes
from dissensus.io.votes.merging import merge_votes
from dissensus.settings.readers import VoteReaderSettings

_LAYOUTS = (
    *united_nations.LAYOUTS,
    voteview.LAYOUT,
    public_whip.LAYOUT,
    supreme_court.LAYOUT,
    how_they_vote.LAYOUT,
    long_table.LAYOUT,
    matrix.LAYOUT,
)
READERS = (divisions.READER, *(layout.build_reader() for layout in _LAYOUTS))
_FORMAT_NAMES = (
    f"tables ({TABLE_FORMAT_NAMES}), TheyWorkForYou's XML, pscl's rollcall objects and Voteview's .ord files"
)


def find_votes(
    paths: Iterable[str | Path], settings: VoteReaderSettings, temporary_directory: Path
) -> Inventory:
    """Detect the layout of each file under `paths` from its header, and return the inventory.

    Downloads and extracted archives are written to `temporary_directory`. Raises InputError if a file matches no
    layout, unless `settings.skip_bad_files` is set.
    """
    search = FileSearch(settings, temporary_directory)
    return build_inventory(paths, READERS, _FORMAT_NAMES, search, is_published_or_configured)


def read_vote_inventory(inventory: Inventory, settings: VoteReaderSettings, pool: bool = False) -> RowBatch:
    """Return the cast votes of `inventory`, sorted by roll call and voter, with its notices and skipped files.

    With `pool`, `settings.filter` is ignored, and all bodies are kept unless `settings.body` is set. Raises InputError
    if a file is malformed, the files cannot be merged (see `merge_votes`), or `settings.filter` matches nothing.
    """
    settings = settings.model_copy(update={"filter": {}}) if pool else settings
    readers = {reader.format: reader for reader in READERS}
    files: list[tuple[str, RowBatch]] = []
    skipped: dict[str, str] = {}
    for source in inventory.sources:
        with skip_on_input_error(source.file.name, settings, skipped):
            batches = list(readers[source.format].read(source, settings))
            if source.superseded:
                row_count = sum(rows.rows_read for rows in batches)
                batches = [RowBatch(VOTE_COLUMNS.to_frame(), Counter({source.superseded: row_count}))]
            files += [(source.format, rows) for rows in batches]
    notices = [f"Skipped a file. {reason}" for _, reason in drop_skipped_files(inventory, skipped).skipped]
    rows = merge_votes(files, settings, load_roster(inventory, settings), pool)
    rows = filter_votes(rows, settings, _iter_column_names(inventory, settings))
    return replace(rows, notices=(*inventory.notices, *notices, *divisions.merge_count_notices(rows.notices)))


def _iter_column_names(inventory: Inventory, settings: VoteReaderSettings) -> Iterator[str]:
    """Yield the column names of the tables of the first source of `inventory`, for an error message."""
    source = inventory.sources[0]
    for file in (source.file, *source.companions):
        yield from sorted(DetectedFile(file, settings).columns)


def read_votes(
    paths: Iterable[str | Path], settings: VoteReaderSettings, temporary_directory: Path
) -> RowBatch:
    """Return the cast votes under `paths`. Arguments and errors are those of `find_votes` and `read_vote_inventory`."""
    return read_vote_inventory(find_votes(paths, settings, temporary_directory), settings)


def read_vote_frame(frame: Any, settings: VoteReaderSettings) -> RowBatch:
    """Return the cast votes of the pandas, polars or Arrow table `frame`.

    Raises InputError if it matches no layout, has an undeclared vote code or fails `merge_votes`.
    """
    table = wrap_frame(frame)
    layout = next(layout for layout in _LAYOUTS if layout.matches_table(table, settings))
    files = [(layout.format, layout.convert_table(table, (), settings))]
    return filter_votes(
        merge_votes(files, settings, load_roster(Inventory(()), settings)), settings, table.names
    )
