"""Read CSV, TSV and other delimited tables, and write canonical CSV."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import polars as pl
import pyarrow as pa
from pyarrow import csv

from dissensus.errors import InputError
from dissensus.export import format_csv
from dissensus.io import limits
from dissensus.io.compression import open_input
from dissensus.io.source import SPEECH_COLUMNS, VOTE_COLUMNS, InputFile
from dissensus.io.tables.dialect import Dialect, detect_dialect
from dissensus.io.tables.table import CHUNK_BYTES, InputTable, Part
from dissensus.io.tables.text import format_line_location, iter_text_blocks, split_byte_ranges
from dissensus.settings.readers import ReaderSettings

_LOOKAHEAD_BYTES = limits.MEGABYTE
_FORMULA_PREFIX = r"[=+\-@]"
_ESCAPED_FORMULA = re.compile(f"'{_FORMULA_PREFIX}".encode())


def open_delimited_file(file: InputFile, settings: ReaderSettings) -> InputTable:
    """Open the delimited `file` with `settings`. Reading a malformed row raises InputError with its line number."""
    dialect = detect_dialect(file, settings)
    iter_chunks = partial(_iter_chunks, file, settings, dialect)
    list_parts = partial(split_byte_ranges, file, settings)
    return InputTable(file.name, dialect.header, iter_chunks, list_parts, not dialect.quotes_all_strings)


def _find_row_start(file: InputFile, dialect: Dialect, offset: int) -> int | None:
    """Return the offset of a row start within `2 * _LOOKAHEAD_BYTES` after `offset`, or None if none is confirmed.

    A line break may be inside a quoted cell, so it is accepted only if `_LOOKAHEAD_BYTES` of valid rows follow.
    After a false positive the previous part ends inside a quoted cell, which raises instead of misreading.
    """
    with open_input(file) as stream:
        stream.seek(offset)
        window = stream.read(4 * _LOOKAHEAD_BYTES)
    start = 0
    while 0 < (start := window.find(b"\n", start) + 1) < 2 * _LOOKAHEAD_BYTES:
        end = dialect.find_rows_end(window, start, strict=True)
        if end - start >= _LOOKAHEAD_BYTES:
            return offset + start
        start = end
    return None


def _iter_chunks(
    file: InputFile, settings: ReaderSettings, dialect: Dialect, column_indices: Sequence[int], part: Part
) -> Iterator[pl.DataFrame]:
    start, stop = 0, None
    if part:  # A part without a confirmed row start is empty, and the previous part extends over it.
        if (row_start := part[0] and _find_row_start(file, dialect, part[0])) is None:
            return
        later_starts = (
            _find_row_start(file, dialect, n) for n in range(part[1], file.size, part[1] - part[0])
        )
        start, stop = row_start, next(filter(None, later_starts), None)
    header_bytes, remainder, line_index = 0 if start else dialect.data_offset, b"", 0
    for block in chain(map(str.encode, iter_text_blocks(file, settings, CHUNK_BYTES, start, stop)), [b""]):
        data = remainder + (block or b"\n")
        rows_start = min(header_bytes, len(data))
        is_blank = data.endswith(b"\n") and data.isspace()  # Much faster than the grammar on blank padding.
        rows_end = len(data) if is_blank else dialect.find_rows_end(data, rows_start)
        rows, remainder, header_bytes = data[rows_start:rows_end], data[rows_end:], header_bytes - rows_start
        line_index += data.count(b"\n", 0, rows_end) or data.count(b"\r", 0, rows_end)
        if (reason := dialect.find_row_error(remainder)) or (remainder and not block):
            reason = reason or "a quoted cell is never closed"
            hint = f", or it needs {settings.prefix}quotes set to backslash or none" * ("quot" in reason)
            location = format_line_location(file, settings, start, line_index)
            raise InputError(f"{location}: {reason}. The file is truncated or malformed{hint}.")
        if rows and not (is_blank or rows.isspace()):
            yield _parse_rows(rows, dialect, column_indices, file.name)


def _parse_rows(rows: bytes, dialect: Dialect, column_indices: Sequence[int], file_name: str) -> pl.DataFrame:
    rows = dialect.strip_initial_spaces(rows.replace(b"\r\n", b"\n") if b"\r" in rows else rows)
    names = [str(index) for index in range(len(dialect.header))]
    try:
        table = csv.read_csv(
            pa.BufferReader(rows),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(rows) + 1),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quotes != "none" and '"',
                escape_char=dialect.quotes == "backslash" and "\\",
                newlines_in_values=True,
                invalid_row_handler=lambda row: (
                    "error" if row.text.strip(f" \t{dialect.delimiter}") else "skip"
                ),
            ),
            csv.ConvertOptions(
                check_utf8=False,  # `rows` was encoded from decoded text.
                null_values=["NA"],
                strings_can_be_null=dialect.quotes_all_strings,
                quoted_strings_can_be_null=False,
                column_types=dict.fromkeys(names, pa.large_string()),
                include_columns=[names[index] for index in column_indices],
            ),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"{file_name} cannot be parsed: {str(error)[:200]!r}.") from None
    if dialect.header in (tuple(SPEECH_COLUMNS), tuple(VOTE_COLUMNS)) and _ESCAPED_FORMULA.search(rows):
        return pl.DataFrame(table).select(pl.all().str.replace(f"^'('*{_FORMULA_PREFIX})", "${1}"))
    return pl.DataFrame(table)


def format_canonical_csv(frame: pl.DataFrame) -> str:
    """Serialize the canonical table `frame` as CSV that escapes spreadsheet formulas and round-trips.

    `format_csv` prefixes a formula with an apostrophe, which the reader removes. A value that already starts like
    an escaped formula therefore gets one more apostrophe.
    """
    return format_csv(frame.with_columns(pl.col(pl.String).str.replace(f"^('+{_FORMULA_PREFIX})", "'${1}")))
