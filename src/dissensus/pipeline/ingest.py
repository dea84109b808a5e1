"""Read input as a run does, summarize it, and optionally write it as one canonical table."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from dissensus.atomic import replace_atomically
from dissensus.errors import InputError, SettingsError, TooLittleDataError
from dissensus.io import find_speeches, find_votes, read_vote_inventory
from dissensus.io.bodies import select_bodies
from dissensus.io.inventory import drop_skipped_files
from dissensus.io.members import load_roster
from dissensus.io.source import SPEECH_COLUMNS, VOTE_COLUMNS, Inventory
from dissensus.io.speeches.deduplication import deduplicate_speeches
from dissensus.io.tables.delimited import format_canonical_csv
from dissensus.io.values import get_canonical_spellings
from dissensus.pipeline.executor import CachedExecutor, ThreadExecutor
from dissensus.pipeline.partitions import MAX_BATCH_BYTES, PartEncoder, partition_files
from dissensus.pipeline.run_directory import create_run_directory
from dissensus.settings.readers import ReaderSettings, SpeechReaderSettings, VoteReaderSettings
from dissensus.store.cache import Cache, CacheEntry
from dissensus.store.filesystem import Store

_YEAR = pl.col("date").dt.year().cast(pl.String)


@dataclass(frozen=True)
class InputSummary:
    """The files, row counts and notices of an input."""

    inventory: Inventory
    groups: pl.DataFrame
    """`rows`, with their `first` and `last` date, for each `body`, `period`, `party` and `member`."""
    excluded: Counter[str]
    notices: tuple[str, ...]


def ingest_votes(settings: VoteReaderSettings, output_path: Path | None, *, by_session: bool) -> InputSummary:
    """Read the votes of `settings.paths`, write them to `output_path` if given, and return their summary.

    Periods are sessions if `by_session`, and else years. Raises InputError if the input is unreadable or empty, or
    if `output_path` is not writable.
    """
    with (
        create_run_directory() as directory,
        _open_output(output_path, VOTE_COLUMNS) as write,
    ):
        inventory = find_votes(settings.paths, settings, directory)
        _check_output_is_not_input(output_path, inventory)
        rows = read_vote_inventory(inventory, settings, pool=True)
        _check_not_empty(rows.rows_read, inventory)
        write(rows.data)
    groups = _count_groups(rows.data, "voter", by_session)
    return InputSummary(
        inventory, groups, rows.excluded, (*_get_body_notices(groups, settings), *rows.notices)
    )


def ingest_speeches(
    settings: SpeechReaderSettings, output_path: Path | None, *, by_session: bool
) -> InputSummary:
    """Read the speeches of `settings.paths`, write them to `output_path` if given, and return their summary.

    Peak memory is proportional to the largest year. Periods are sessions if `by_session`, and else years. Raises
    InputError if the input is unreadable or empty, or if `output_path` is not writable.
    """
    with (
        create_run_directory() as directory,
        _open_output(output_path, SPEECH_COLUMNS) as write,
    ):
        inventory = find_speeches(settings.paths, settings, directory)
        _check_output_is_not_input(output_path, inventory)
        roster, cache = load_roster(inventory, settings), Cache(Store(str(directory)))
        encoder = PartEncoder(
            "Reading speeches", "ingest", partial(_encode_part, include_text=bool(output_path))
        )
        partitions = partition_files(inventory, settings, CachedExecutor(cache, ThreadExecutor()), encoder)
        _check_not_empty(partitions.rows_read, inventory)

        bodies, party_counts = set[str | None](), Counter[str]()
        for key in (*keys for keys in partitions.part_keys):
            labels = cache.get(key, ["bodies", "party_counts"])
            bodies.update(labels["bodies"])
            party_counts.update(labels["party_counts"])
        selected = select_bodies(bodies, settings.body, "speeches.body") if settings.body else list(bodies)
        party = pl.col("party").replace(get_canonical_spellings(party_counts))

        groups = [_count_groups(SPEECH_COLUMNS.to_frame(), "speaker_id", by_session)]
        excluded = partitions.excluded.copy()
        notices = [*(f"Skipped a file. {error}" for _, error in partitions.skipped), *partitions.notices]
        for keys in partitions.part_keys:
            speeches = pl.concat((cache.get(key, ["speeches"])["speeches"] for key in keys), how="diagonal")
            rows = deduplicate_speeches(speeches.with_columns(party), roster)
            rows = rows.exclude(
                "another body", ~pl.col("body").fill_null("").is_in([body or "" for body in selected])
            )
            write(rows.data)
            groups.append(_count_groups(rows.data, "speaker_id", by_session))
            excluded += rows.excluded
            notices += rows.notices
    all_groups = pl.concat(groups)
    inventory = drop_skipped_files(inventory, dict(partitions.skipped))
    return InputSummary(
        inventory, all_groups, excluded, (*_get_body_notices(all_groups, settings), *dict.fromkeys(notices))
    )


def _encode_part(speeches: pl.DataFrame, include_text: bool) -> CacheEntry:
    return {
        "speeches": speeches if include_text else speeches.drop("text"),
        "bodies": speeches["body"].unique().to_list(),
        "party_counts": dict(speeches["party"].drop_nulls().value_counts().rows()),
    }


def _count_groups(rows: pl.DataFrame, member_column: str, by_session: bool) -> pl.DataFrame:
    period = pl.coalesce("session", _YEAR) if by_session else pl.coalesce(_YEAR, "session")
    return rows.group_by("body", "party", period=period, member=member_column).agg(
        rows=pl.len().cast(pl.Int64), first=pl.col("date").min(), last=pl.col("date").max()
    )


def _get_body_notices(groups: pl.DataFrame, settings: ReaderSettings) -> list[str]:
    try:
        select_bodies(groups["body"].unique(), settings.body, f"{settings.prefix}body")
    except SettingsError as error:
        return [f"A run would stop. {error}"]
    return []


def _check_not_empty(rows_read: int, inventory: Inventory) -> None:
    if not rows_read:
        raise TooLittleDataError(
            f"The input has no rows: {inventory.sources[0].file.name} contains only a header."
        )


def _check_output_is_not_input(path: Path | None, inventory: Inventory) -> None:
    files = [*inventory.members] + [*(source.file, *source.companions) for source in inventory.sources]
    if path and path.exists() and any("://" not in file.url and path.samefile(file.url) for file in files):
        raise InputError(f"{path} is part of the input, and would be overwritten. Give --to another path.")


@contextmanager
def _open_output(path: Path | None, schema: pl.Schema) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a function that appends rows to `path`, or discards them if it is None. The write is atomic."""

    def iter_slices(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        rows = rows.select(schema.names())
        return rows.iter_slices(1 + rows.height * MAX_BATCH_BYTES // (1 + int(rows.estimated_size())))

    if not path:
        yield lambda rows: None
        return
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"--to takes a file that ends in .parquet or .csv, not {path.name}.")
    try:
        with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            if path.suffix.lower() == ".csv":
                file.write((header := format_canonical_csv(schema.to_frame())).encode())
                yield lambda rows: file.writelines(
                    format_canonical_csv(part)[len(header) :].encode() for part in iter_slices(rows)
                )
                return
            with pq.ParquetWriter(file, schema.to_frame().to_arrow().schema, compression="zstd") as writer:

                def write_rows(rows: pl.DataFrame) -> None:
                    for part in iter_slices(rows):
                        writer.write_table(part.to_arrow())

                yield write_rows
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
