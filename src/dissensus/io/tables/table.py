"""The format-independent table type, with header detection and sheet selection."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import Any

import numpy as np
import polars as pl

from dissensus.errors import InputError
from dissensus.io import limits
from dissensus.io.columns import count_known_columns, format_list
from dissensus.io.source import InputFile
from dissensus.io.values import cast_to_text
from dissensus.settings.readers import ReaderSettings

type Part = tuple[int, int] | None
"""A range of bytes or rows, depending on the format. None selects the entire table."""

CHUNK_BYTES = 16 * limits.MEGABYTE
"""The target size of the chunk of a table that is in memory."""
HEADER_SEARCH_ROWS = 60
"""The number of leading rows that are searched for the header."""

_UNNAMED_PREFIX = "..."
_POLARS_SELECTOR = re.compile(r"\*|\^.*\$", re.DOTALL)  # polars expands such a column name as a pattern.
_MAX_HEADING_BYTES = 200
_NUMBER_OR_BLANK = re.compile(r"\s*[-+]?[\d.,]*([eE][-+]?\d+)?\s*")


@dataclass(frozen=True)
class InputTable:
    """A table with a parsed header, whose rows are read on demand."""

    name: str
    header: tuple[str, ...]
    """The original header cells, which may be empty or repeated."""
    iter_chunks: Callable[[Sequence[int], Part], Iterator[pl.DataFrame]]
    """Stream the columns at the given indices, with their stored types and arbitrary names."""
    list_parts: Callable[[], list[tuple[Part, int]]]
    """Return the independently readable ranges, each with its estimated size in bytes of text."""
    is_na_ambiguous: bool = False
    """Whether the format writes a missing value and the string `NA` identically."""

    def __post_init__(self) -> None:
        if len(self.header) > limits.MAX_COLUMNS:
            raise InputError(f"{self.name} has over {limits.MAX_COLUMNS:,} columns, which is the limit.")

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Unique column names. A duplicate or a pattern gets a suffix of punctuation, which matching ignores."""
        names: dict[str, None] = {}
        for index, cell in enumerate(self.header):
            name = cell.strip() or f"{_UNNAMED_PREFIX}{index + 1}"
            if name in names or _POLARS_SELECTOR.fullmatch(name):
                name += f" {index:b}".replace("0", ".").replace("1", ":")
            names[name] = None
        return tuple(names)

    def iter_frames(self, columns: Sequence[str] | None = None, part: Part = None) -> Iterator[pl.DataFrame]:
        """Stream `columns` (default: all) of `part` as trimmed strings.

        Rows that are null in all of `columns`, or that repeat the header, are omitted. Raises InputError for a
        malformed row, or a repeated header in another column order.
        """
        requested = set(self.names if columns is None else columns)
        indices = {name: index for index, name in enumerate(self.names) if name in requested}
        for chunk in self.iter_chunks(list(indices.values()), part):
            chunk = cast_to_text(chunk.rename(dict(zip(chunk.columns, indices, strict=True))), self.name)
            if all(column.has_nulls() for column in chunk):
                chunk = chunk.filter(pl.any_horizontal(pl.all().is_not_null()))
            yield self._drop_repeated_headers(chunk)

    def _drop_repeated_headers(self, chunk: pl.DataFrame) -> pl.DataFrame:
        """Remove the header rows that concatenating files leaves in `chunk`, with or without a byte order mark."""
        header = {name: cell.strip().lower() for name, cell in zip(self.names, self.header, strict=True)}
        words = {cell for cell in header.values() if _has_text([cell])}
        if (probe := next((name for name in reversed(chunk.columns) if header[name] in words), None)) is None:
            return chunk

        def normalize_cell(name: str) -> pl.Expr:
            return pl.nth(chunk.get_column_index(name)).str.strip_chars('\ufeff"').str.to_lowercase()

        short_cells = chunk[probe].filter(chunk[probe].str.len_bytes() < _MAX_HEADING_BYTES).unique()
        if not short_cells.str.strip_chars('\ufeff"').str.to_lowercase().is_in(words).any():
            return chunk
        cells = {name: normalize_cell(name) for name in chunk.columns if header[name]}
        is_header = pl.all_horizontal(cell.eq_missing(header[name]) for name, cell in cells.items())
        chunk = chunk.filter(~is_header)
        candidates = chunk.select(cells.values()).filter(pl.all_horizontal(pl.all().is_in(words))).unique()
        if len(cells) > 2 and any(len(set(row)) == len(cells) for row in candidates.iter_rows()):
            raise InputError(
                f"{self.name} repeats its header with the columns in another order. Save each table as its own file."
            )
        return chunk

    def read_frame(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Read `columns` (default: all) of the entire table into one frame of trimmed strings."""
        schema = {name: pl.String for name in self.names if columns is None or name in columns}
        return pl.concat([pl.DataFrame(schema=schema), *self.iter_frames(columns)])


def is_unnamed(column: str) -> bool:
    """Return whether `column` is a placeholder for an empty header cell, from `InputTable.names` or pandas."""
    return column.startswith((_UNNAMED_PREFIX, "Unnamed: "))


def wrap_frame(frame: Any, name: str = "The table") -> InputTable:
    """Wrap the polars, pandas or Arrow `frame` as a table called `name`. Raises InputError for another type."""
    if hasattr(frame, "reset_index"):
        has_labels = any(frame.index.names) or frame.index.dtype.kind not in "iu"
        frame = frame.reset_index(drop=not has_labels or bool(set(frame.index.names) & set(frame.columns)))
        header = tuple(map(str, frame.columns))
        columns = [_convert_pandas_column(frame.iloc[:, index]) for index in range(len(header))]
    elif isinstance(frame, pl.LazyFrame) or hasattr(frame, "__arrow_c_stream__"):
        columns = pl.DataFrame(frame.collect() if isinstance(frame, pl.LazyFrame) else frame).get_columns()
        header = tuple(column.name for column in columns)
    else:
        raise InputError(f"Expected a pandas, polars or Arrow table, not {type(frame).__name__}.")
    return wrap_columns(name, header, columns)


def _convert_pandas_column(column: Any) -> pl.Series:
    if column.dtype == object:  # pandas reads a list of paragraphs as an array.
        list_types = (list, np.ndarray)
        column = column.map(lambda cell: "\n".join(map(str, cell)) if isinstance(cell, list_types) else cell)
    if (
        column.dtype.kind == "O"
    ):  # Object and categorical columns can mix types, and polars has no Period type.
        column = column.astype("string")
    return pl.Series("column", column)


def wrap_columns(name: str, header: Sequence[str], columns: Sequence[pl.Series]) -> InputTable:
    """Wrap in-memory `columns` with their `header` as a single-part table called `name`."""
    size = int(sum(column.estimated_size() for column in columns))

    def iter_chunks(column_indices: Sequence[int], part: Part) -> Iterator[pl.DataFrame]:
        frame = pl.DataFrame([columns[index].alias(str(index)) for index in column_indices])
        yield from frame.iter_slices(max(1, frame.height * CHUNK_BYTES // (size + 1)))

    return InputTable(name, tuple(header), iter_chunks, lambda: [(None, size)])


def find_header_index(rows: Sequence[Sequence[str]], settings: ReaderSettings) -> int | None:
    """Return the index of the header in `rows`, below any title or notes, or None if all rows are blank.

    The header is the first row with the most column names known under `settings`. Without such a row, it is the
    first with more than half the modal count of non-empty cells. DuckDB's sniffer misdetects a padded title as the
    header.
    """
    cell_counts = {
        index: count
        for index, row in enumerate(rows[:HEADER_SEARCH_ROWS])
        if (count := sum(bool(cell.strip()) for cell in row)) and not row[0].startswith("# ")
    }
    if not (indices := list(cell_counts)):
        return None
    known_counts = {index: count_known_columns(rows[index], settings) for index in indices}
    if max(known_counts.values()) > 1:
        return max(indices, key=known_counts.__getitem__)
    width = mode(len(rows[index]) for index in reversed(indices))
    typical_count = mode(reversed(cell_counts.values()))
    for index in indices:
        row = rows[index]
        is_title = index + 1 not in cell_counts and any(_has_text(rows[n]) for n in indices[1:2] if n > index)
        if len(row) >= width - (width > 2) and 2 * cell_counts[index] > typical_count and not is_title:
            return index if _has_text(row) or width > 2 else indices[0]
        if not row[0].strip() and cell_counts[index] == typical_count - 1:  # Row labels often have no header.
            return index
    return indices[0]


def _has_text(row: Sequence[str]) -> bool:
    return not all(map(_NUMBER_OR_BLANK.fullmatch, row))


def select_table(tables: Mapping[str, InputTable], file: InputFile, settings: ReaderSettings) -> InputTable:
    """Select among the sheets or R objects `tables` by `settings.sheet`, then known column count, then column count.

    Raises:
        InputError: `file` has no table, several tables tie, or `settings.sheet` matches none of several.
    """
    if not tables:
        raise InputError(f"{file.name} contains no table.")
    for name, table in tables.items():
        if len(tables) == 1 or name.strip().casefold() == (settings.sheet or "").strip().casefold():
            return table
    scores = {
        name: (count_known_columns(table.header, settings), len(table.header))
        for name, table in tables.items()
    }
    best_score = max(scores.values())
    candidates = [
        name for name, score in scores.items() if score == best_score or score[0] == best_score[0] > 1
    ]
    if len(candidates) > 1 or settings.sheet:
        raise InputError(
            f"{file.name} contains several tables: {format_list(tables)}. Select one with {settings.prefix}sheet."
        )
    return tables[candidates[0]]
