"""Read JSON Lines tables.

The `json` module parses each line, because the columnar readers change or reject values: polars converts a lone
surrogate to NUL and the id 1.10 to 1.1, Arrow rejects long integers, and both reject the NaN that Python writes.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, groupby, takewhile
from typing import Any

import polars as pl

from dissensus.errors import InputError
from dissensus.io import limits
from dissensus.io.columns import count_known_columns, format_list, normalize_name
from dissensus.io.compression import open_input
from dissensus.io.source import InputFile
from dissensus.io.tables.table import CHUNK_BYTES, InputTable, Part
from dissensus.io.tables.text import (
    ROW_LIMIT_MESSAGE,
    format_line_location,
    iter_text_blocks,
    split_byte_ranges,
)
from dissensus.settings.readers import ReaderSettings

_HEADER_SEARCH_LENGTH = limits.MEGABYTE
# Numbers stay strings, because an identifier can have more digits than a float preserves.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda constant: None)


def open_json_lines(file: InputFile, settings: ReaderSettings) -> InputTable:
    """Open `file` with `settings` as a table whose columns are the keys before offset `_HEADER_SEARCH_LENGTH`.

    Raises InputError, here or during reading, for an invalid line or a known column that first occurs later.
    """
    keys: dict[str, str] = {}
    for _, record in takewhile(
        lambda item: item[0] < _HEADER_SEARCH_LENGTH, _iter_records(file, settings, None)
    ):
        for key in record:
            keys.setdefault(normalize_name(key), key)
    if not keys:
        raise InputError(f"{file.name} is empty.")
    if any(re.search(r"[\ud800-\udfff]", key) for key in keys.values()):
        raise InputError(f"{file.name} has a key that is not valid Unicode.")
    iter_chunks = partial(_iter_chunks, file, settings, header := tuple(keys.values()))
    return InputTable(file.name, header, iter_chunks, partial(split_byte_ranges, file, settings))


def _find_line_start(file: InputFile, offset: int) -> int:
    with open_input(file) as stream:
        stream.seek(offset - 1)
        return offset - 1 + len(stream.readline(4 * limits.MAX_ROW_BYTES))  # A character has at most 4 bytes.


def _iter_records(
    file: InputFile, settings: ReaderSettings, part: Part
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the object of each line that starts within the byte range `part`, with its character offset."""
    start, stop = (offset and _find_line_start(file, offset) for offset in part) if part else (0, None)
    offset, line_index, remainder = 0, 0, ""
    try:
        for block in chain(iter_text_blocks(file, settings, limits.MEGABYTE, start or 0, stop), ["\n"]):
            *lines, remainder = (remainder + block).split("\n")
            for line in lines:
                if line and not line.isspace():
                    if not isinstance(record := _DECODER.decode(line), dict):
                        raise json.JSONDecodeError("it is not an object", line, 0)
                    yield offset, record
                offset, line_index = offset + len(line) + 1, line_index + 1
            if len(remainder) > limits.MAX_ROW_BYTES:
                raise json.JSONDecodeError(ROW_LIMIT_MESSAGE, "", 0)
    except (json.JSONDecodeError, RecursionError) as error:
        reason = (
            getattr(error, "msg", "it is nested too deeply").removesuffix(" at").removesuffix(" starting")
        )
        raise InputError(
            f"{format_line_location(file, settings, start or 0, line_index)}: {reason[0].lower()}{reason[1:]}. "
            "JSON Lines requires one complete object on each line."
        ) from None


def _iter_chunks(
    file: InputFile,
    settings: ReaderSettings,
    header: Sequence[str],
    column_indices: Sequence[int],
    part: Part,
) -> Iterator[pl.DataFrame]:
    header_keys = {normalize_name(key): key for key in header}
    for _, items in groupby(_iter_records(file, settings, part), key=lambda item: item[0] // CHUNK_BYTES):
        records = [record for _, record in items]
        if extra_keys := set().union(*records).difference(header):
            new_keys = sorted(key for key in extra_keys if normalize_name(key) not in header_keys)
            if known_keys := [key for key in new_keys if count_known_columns([key], settings)]:
                raise InputError(
                    f"{file.name} has {format_list(known_keys)} only after its first megabyte. Add every key to "
                    "the first row, with null where it has no value."
                )
            records = [
                {header_keys.get(normalize_name(key), key): value for key, value in record.items()}
                for record in records
            ]
        try:
            yield pl.DataFrame(
                pl.Series(
                    str(index), [_format_value(record.get(header[index])) for record in records], pl.String
                )
                for index in column_indices
            )
        except TypeError, ValueError:
            raise InputError(f"{file.name} has a string that is not valid Unicode.") from None


def _format_value(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list) and all(isinstance(paragraph, str) for paragraph in value):
        return "\n".join(value)
    return json.dumps(value, ensure_ascii=False)
