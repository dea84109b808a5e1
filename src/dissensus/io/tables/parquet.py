"""Read Parquet tables in batches of bounded size."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dissensus.errors import InputError
from dissensus.io import limits
from dissensus.io.compression import open_seekable
from dissensus.io.source import PART_BYTES, InputFile
from dissensus.io.tables.table import CHUNK_BYTES, InputTable, Part

# A row group is decoded from its start, so each additional part decodes more rows that it then discards.
_MAX_PARTS_PER_ROW_GROUP = 4
_MAX_BATCH_ROWS = 65_536


@contextmanager
def _open_file(file: InputFile, dictionary_columns: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
    with open_seekable(file) as stream:
        try:
            yield pq.ParquetFile(
                stream,
                buffer_size=4 * limits.MEGABYTE,
                pre_buffer=False,
                read_dictionary=dictionary_columns,
                page_checksum_verification=True,
            )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"{file.name} is truncated, corrupt or not Parquet: {str(error)[:120]!r}."
            ) from None


def open_parquet(file: InputFile) -> InputTable:
    """Open the Parquet `file`. Raises InputError if it is corrupt or exceeds `limits.MAX_COMPRESSION_RATIO`."""
    with _open_file(file) as parquet:
        header, metadata = tuple(parquet.schema_arrow.names), parquet.metadata
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        group_sizes = [(group.num_rows, group.total_byte_size) for group in groups]
    if sum(size + 8 * row_count for row_count, size in group_sizes) > limits.get_max_unpacked_bytes(
        file.size
    ):
        raise limits.build_compression_ratio_error(file.name)
    iter_chunks = partial(_iter_chunks, file, metadata, header, group_sizes)
    return InputTable(file.name, header, iter_chunks, partial(_split_row_ranges, group_sizes))


def _split_row_ranges(group_sizes: list[tuple[int, int]]) -> list[tuple[Part, int]]:
    """Merge and split row groups, with `group_sizes` as (rows, bytes), into row ranges of about `PART_BYTES`."""
    boundaries, row_count, size = [(0, 0)], 0, 0
    for group_rows, group_size in group_sizes:
        part_count = max(1, min(round(group_size / PART_BYTES), _MAX_PARTS_PER_ROW_GROUP))
        for index in range(1, part_count + 1):
            boundary = (row_count + group_rows * index // part_count, size + group_size * index // part_count)
            if boundary[1] - boundaries[-1][1] >= PART_BYTES * 2 // 3:
                boundaries.append(boundary)
        row_count, size = row_count + group_rows, size + group_size
    if boundaries[-1][0] < row_count:
        boundaries.append((row_count, size))
    if len(boundaries) <= 2:
        return [(None, size)]
    return [((start[0], end[0]), end[1] - start[1]) for start, end in pairwise(boundaries)]


def _iter_chunks(
    file: InputFile,
    metadata: pq.FileMetaData,
    header: Sequence[str],
    group_sizes: list[tuple[int, int]],
    column_indices: Sequence[int],
    part: Part,
) -> Iterator[pl.DataFrame]:
    total_rows, total_size = sum(rows for rows, _ in group_sizes), sum(size for _, size in group_sizes)
    start, stop = part or (0, total_rows)
    groups, group_start, batch_start = [], 0, 0
    for index, (row_count, _) in enumerate(group_sizes):
        if group_start + row_count <= start:
            batch_start = group_start + row_count
        elif group_start < stop:
            groups.append(index)
        group_start += row_count
    columns = [header[index] for index in column_indices]
    batch_rows = max(1, min(_MAX_BATCH_ROWS, total_rows * CHUNK_BYTES // (total_size + 1)))
    remaining_bytes = max(limits.MAX_IN_MEMORY_BYTES, limits.get_max_unpacked_bytes(file.size))
    with _open_file(file, _find_dictionary_columns(metadata, groups, columns)) as parquet:
        for batch in parquet.iter_batches(batch_rows, groups, columns, use_threads=False) if groups else ():
            rows = batch[max(0, start - batch_start) : stop - batch_start].select(columns)
            rows.validate(full=True)  # The Parquet reader does not validate UTF-8.
            size = sum(map(_compute_decoded_size, rows.columns))
            if (remaining_bytes := remaining_bytes - size) < 0:
                raise limits.build_compression_ratio_error(file.name)
            step = max(1, len(rows) * CHUNK_BYTES // (size + 1))
            for index in range(0, len(rows), step):
                arrays = [_decode_dictionary(array) for array in rows[index : index + step].columns]
                yield pl.DataFrame(pa.table(arrays, columns))
            if (batch_start := batch_start + len(batch)) >= stop:
                return


def _find_dictionary_columns(
    metadata: pq.FileMetaData, groups: Sequence[int], columns: Sequence[str]
) -> list[str]:
    """Return the dictionary-encoded string `columns` whose decoded size may exceed `16 * CHUNK_BYTES`.

    Their size must be measured before decoding.
    """
    names = set()
    for group in map(metadata.row_group, groups):
        for chunk in map(group.column, range(group.num_columns)):
            may_be_large = chunk.total_uncompressed_size * chunk.num_values > 16 * CHUNK_BYTES
            if may_be_large and chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
                dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset
                if chunk.total_compressed_size - dictionary_bytes < 4 * chunk.num_values + 1024:
                    names.add(chunk.path_in_schema)
    return [column for column in columns if column in names]


def _compute_decoded_size(array: pa.Array) -> int:
    if not pa.types.is_dictionary(array.type):
        return 0
    lengths = pc.binary_length(array.dictionary.cast(pa.large_binary()))
    return pc.sum(lengths.take(array.indices)).as_py() or 0


def _decode_dictionary(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
