"""Read Feather tables, which are Arrow IPC files from version 2."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import polars as pl
import pyarrow as pa
from pyarrow import feather, ipc

from dissensus.errors import InputError
from dissensus.io import limits
from dissensus.io.compression import open_seekable
from dissensus.io.source import InputFile
from dissensus.io.tables.table import InputTable, Part

_TYPES_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


@contextmanager
def _open_batches(file: InputFile) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    with open_seekable(file) as stream:
        try:
            if stream.read(4) == b"FEA1":  # Version 1 is not compressed, and has no streaming reader.
                table = feather.read_table(io.BytesIO(b"FEA1" + stream.read()))
                yield table.schema, iter(table.to_batches())
            else:
                reader = ipc.open_file(stream)
                yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        except (pa.ArrowException, OSError, UnicodeError, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"{file.name} is truncated, corrupt or not Feather: {str(error)[:120]!r}."
            ) from None


def open_feather(file: InputFile) -> InputTable:
    """Return the Feather `file` as a table of one part.

    Raises InputError, here or during reading, if it is corrupt or exceeds `limits.MAX_COMPRESSION_RATIO`.
    """
    with _open_batches(file) as (schema, _):
        header = tuple(schema.names)
    return InputTable(file.name, header, partial(_iter_chunks, file), lambda: [(None, 2 * file.size)])


def _iter_chunks(file: InputFile, column_indices: Sequence[int], part: Part) -> Iterator[pl.DataFrame]:
    remaining_bytes = limits.get_max_unpacked_bytes(file.size)
    with _open_batches(file) as (_, batches):
        for batch in batches:
            columns = batch.select(column_indices).rename_columns(list(map(str, column_indices)))
            columns.validate(full=True)  # The IPC reader validates neither offsets nor UTF-8.
            if (remaining_bytes := remaining_bytes - columns.nbytes) < 0:
                raise limits.build_compression_ratio_error(file.name)
            # Arrow does not validate the string view of a null value, but polars dereferences it.
            arrays = [
                array.cast(_TYPES_WITHOUT_VIEWS.get(array.type, array.type)) for array in columns.columns
            ]
            yield pl.DataFrame(pa.table(arrays, columns.column_names))
