"""Read Stata and SPSS tables with pyreadstat."""

import io
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import pyreadstat

from dissensus.errors import InputError
from dissensus.io import limits
from dissensus.io.compression import read_all_bytes
from dissensus.io.source import InputFile
from dissensus.io.tables.table import InputTable, Part, wrap_columns
from dissensus.io.values import cast_to_text, normalize_id
from dissensus.settings.readers import ReaderSettings


def open_stata_spss(file: InputFile, settings: ReaderSettings) -> InputTable:
    """Return the Stata or SPSS `file` as a table of one part, with value labels in place of their values.

    `settings.encoding` overrides the encoding that the file declares. Raises InputError, here or during reading,
    if the file is corrupt, cannot be decoded or exceeds a size limit in `limits`.
    """
    _, metadata = _parse_file(file, settings, metadataonly=True)
    header = tuple(name or "" for name in metadata.column_names)
    if 8 * (metadata.number_rows or 0) * len(header) > limits.get_max_unpacked_bytes(file.size):
        raise limits.build_compression_ratio_error(file.name)

    def iter_chunks(column_indices: Sequence[int], part: Part) -> Iterator[pl.DataFrame]:
        names = [header[index] for index in column_indices]
        frame, metadata = _parse_file(file, settings, usecols=names)
        if not set(names) <= set(frame.columns):
            raise InputError(f"{file.name} is corrupt: its column names are empty or repeated.")
        columns = [
            _apply_labels(frame[name], metadata.variable_value_labels.get(name), file) for name in names
        ]
        return wrap_columns(file.name, names, columns).iter_chunks(range(len(names)), part)

    return InputTable(file.name, header, iter_chunks, lambda: [(None, file.size)])


def _parse_file(file: InputFile, settings: ReaderSettings, **options: Any) -> tuple[pl.DataFrame, Any]:
    content = read_all_bytes(file)
    read: Any = pyreadstat.read_sav if content.startswith(b"$FL") else pyreadstat.read_dta
    try:
        with warnings.catch_warnings(action="ignore"):
            return read(io.BytesIO(content), encoding=settings.encoding, output_format="polars", **options)
    except Exception as error:  # The parser raises arbitrary exception types on corrupt input.
        raise InputError(
            f"{file.name} is truncated, corrupt or not a Stata or SPSS file, or needs {settings.prefix}encoding: "
            f"{str(error)[:120]!r}."
        ) from None


def _apply_labels(values: pl.Series, labels: dict[Any, str] | None, file: InputFile) -> pl.Series:
    """Replace `values` with their `labels`. A value with a non-unique label is unchanged, so ids stay distinct."""
    if not labels:
        return values
    counts = Counter(labels.values())
    by_text = {normalize_id(str(value)): label for value, label in labels.items() if counts[label] == 1}
    return cast_to_text(values.alias("value").to_frame(), file.name).to_series().replace(by_text)
