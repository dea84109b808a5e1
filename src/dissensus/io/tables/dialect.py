"""Detect the dialect of a delimited file, and validate its row boundaries.

The library readers accept malformed files without an error: Arrow merges rows after an unclosed quote, polars pads
a short row with nulls, and DuckDB's sniffer switches to another dialect and drops or splits rows. So Arrow is given
only rows that match the grammar here. The `csv` module, which parses the sample, is too slow for entire files.
"""

import csv
import re
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from statistics import mode

from dissensus.errors import InputError
from dissensus.io import limits
from dissensus.io.columns import count_known_columns
from dissensus.io.source import InputFile
from dissensus.io.tables.table import HEADER_SEARCH_ROWS, find_header_index
from dissensus.io.tables.text import ROW_LIMIT_MESSAGE, iter_text_blocks
from dissensus.settings.readers import ReaderSettings

_DELIMITERS = "\t;,|"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\n|\r)|[^\r\n]+")
_QUOTED_CELL_PATTERNS = {
    "doubled": r'"[^"]*+(?:""[^"]*+)*+"',
    "backslash": r'"(?:[^"\\]++|\\[\s\S])*+"',
}
_UNQUOTED_WORD = re.compile(r"\b(?!(?:NA|NaN|Inf|TRUE|FALSE)\b)[^\W\d]")
_SAMPLE_BYTES = 256 * 1024

csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))


@dataclass(frozen=True)
class Dialect:
    """The delimiter, header and quoting style of a delimited file. Its methods take UTF-8 bytes."""

    delimiter: str
    header: tuple[str, ...]
    data_offset: int
    """The offset of the first data row in the decoded text, in UTF-8 bytes."""
    has_initial_space: bool
    """Whether a space follows each delimiter."""
    quotes_all_strings: bool
    """Whether every string is quoted, as by R's `write.csv`, so that an unquoted `NA` is a missing value."""
    quotes: str = "doubled"

    def _build_cell_pattern(self, allow_inner_quotes: bool = True) -> str:
        unquoted = rf"[^{self.delimiter}\r\n]*+"
        if self.quotes == "none":
            return unquoted
        padding = " *+" if self.has_initial_space else ""
        unquoted = unquoted if allow_inner_quotes else rf'[^"{self.delimiter}\r\n]*+'
        return rf'(?:{padding}{_QUOTED_CELL_PATTERNS[self.quotes]} *+|(?!{padding}"){unquoted})'

    def _compile_rows_pattern(self, cell: str) -> re.Pattern[bytes]:
        row = rf"(?:{cell}[{self.delimiter}]){{{len(self.header) - 1}}}+{cell}"
        return re.compile(rf"(?:[ \t{self.delimiter}\r\n]*[\r\n]|{row}[\r\n])*+".encode())

    @cached_property
    def _rows_pattern(self) -> re.Pattern[bytes]:
        return self._compile_rows_pattern(self._build_cell_pattern())

    @cached_property
    def _strict_rows_pattern(self) -> re.Pattern[bytes]:
        return self._compile_rows_pattern(self._build_cell_pattern(allow_inner_quotes=False))

    def find_rows_end(self, data: bytes, start: int, *, strict: bool = False) -> int:
        """Return the offset in `data` after the complete rows and blank lines that begin at `start`.

        With `strict`, a quote in an unquoted cell ends the match. That detects a `start` inside a quoted cell.
        """
        match = (self._strict_rows_pattern if strict else self._rows_pattern).match(data, start)
        return match.end() if match else start

    def strip_initial_spaces(self, rows: bytes) -> bytes:
        """Remove the spaces before each quoted cell in `rows`, since Arrow reads a quote after a space as text."""
        if not self.has_initial_space or self.quotes == "none":
            return rows
        pattern = rf"(?<![^{self.delimiter}\r\n]) *+({_QUOTED_CELL_PATTERNS[self.quotes]})"
        return re.sub(pattern.encode(), rb"\1", rows)

    def find_row_error(self, remainder: bytes) -> str | None:
        """Return why the first row of `remainder` is invalid, or None if more data could complete it."""
        cell_pattern, offset, cell_count = re.compile(self._build_cell_pattern().encode()), 0, 0
        while (match := cell_pattern.match(remainder, offset)) and match.end() < len(remainder):
            offset, cell_count = match.end() + 1, cell_count + 1
            if remainder[match.end()] in b"\r\n":
                return f"the header has {len(self.header):,} cells, but this row has {cell_count:,}"
            if remainder[match.end()] != ord(self.delimiter):
                return "a quoted cell is not closed, or text follows its closing quotation mark"
            if cell_count > len(self.header) + limits.MAX_COLUMNS:
                return f"the header has {len(self.header):,} cells, but this row has over {cell_count:,}"
        return ROW_LIMIT_MESSAGE if len(remainder) > limits.MAX_ROW_BYTES else None


def detect_dialect(file: InputFile, settings: ReaderSettings) -> Dialect:
    """Detect the dialect of `file` from its first `_SAMPLE_BYTES`, so that all its parts use the same one.

    `settings.quotes` overrides the quoting style. Raises InputError if `file` is blank or cannot be decoded.
    """
    sample, is_complete = _read_sample(file, settings)
    dialect = _match_first_line(sample, settings) or _select_delimiter(sample, is_complete, settings)
    if not dialect:
        raise InputError(f"{file.name} is empty.")
    if settings.quotes or dialect.delimiter != "\t":
        return replace(dialect, quotes=settings.quotes or "doubled")
    # TSV has no standard quoting style. Dataverse, whose suffix is .tab, escapes quotes with a backslash.
    styles = ("backslash", "doubled") if file.suffix == ".tab" else ("doubled", "backslash")
    data = sample.encode()
    for quotes in (*styles, "none"):
        candidate = replace(dialect, quotes=quotes)
        if not candidate.find_row_error(data[candidate.find_rows_end(data, candidate.data_offset) :]):
            return candidate
    return dialect


def _read_sample(file: InputFile, settings: ReaderSettings) -> tuple[str, bool]:
    """Return the first blocks of `file` that contain four line breaks, and whether they are the entire file."""
    sample, line_break_count = "", 0
    with closing(iter_text_blocks(file, settings, _SAMPLE_BYTES)) as blocks:
        for block in blocks:
            if line_break_count >= 4:
                return sample, False
            sample += block
            line_break_count += block.count("\n") + block.count("\r")
            if len(sample) > limits.MAX_ROW_BYTES:
                raise InputError(f"{file.name}: {ROW_LIMIT_MESSAGE}.")
    return sample, True


def _match_first_line(sample: str, settings: ReaderSettings) -> Dialect | None:
    """Return the dialect if the first line of `sample` has at least 3 known column names. This is the fast path."""
    lines = [match[0] for match in islice(_LINE.finditer(sample), 2)]
    for delimiter in _DELIMITERS:
        if len(lines) == 2 and delimiter in lines[0] and not lines[0].startswith("#"):
            rows, ends = _parse_sample(sample, delimiter, max_rows=2)
            if len(rows) == 2 and len(rows[0]) == len(rows[1]) and count_known_columns(rows[0], settings) > 2:
                return _build_dialect(sample, delimiter, rows, ends, header_index=0)
    return None


def _select_delimiter(sample: str, is_complete: bool, settings: ReaderSettings) -> Dialect | None:
    """Return the dialect of `sample` with the most known column names or else with the header's cell count per row."""
    scores = {}
    for delimiter in _DELIMITERS:
        rows, ends = _parse_sample(sample, delimiter, HEADER_SEARCH_ROWS)
        if not is_complete and len(rows) > 2:
            rows.pop()
        if (header_index := find_header_index(rows, settings)) is not None:
            dialect = _build_dialect(sample, delimiter, rows, ends, header_index)
            widths = [len(row) for row in rows[header_index:] if "".join(row).strip()]
            is_uniform = 2 * widths.count(len(dialect.header)) > len(widths)
            known_count = count_known_columns(dialect.header, settings)
            scores[dialect] = (
                known_count * (known_count > 1),
                is_uniform,
                len(dialect.header) > 1,
                -header_index,
            )
    return max(scores, key=scores.__getitem__, default=None)


def _parse_sample(sample: str, delimiter: str, max_rows: int) -> tuple[list[list[str]], list[int]]:
    """Return the first `max_rows` rows of `sample`, and the offset of the end of each."""
    line_end = 0

    def consume_line(match: re.Match[str]) -> str:
        nonlocal line_end
        line_end = match.end()
        return "" if match[0].lower().startswith(("sep=", '"sep=')) else match[0]  # Excel's delimiter hint.

    reader = csv.reader(map(consume_line, _LINE.finditer(sample)), delimiter=delimiter, skipinitialspace=True)
    records = [(row, line_end) for row in islice(reader, max_rows)]
    return [row for row, _ in records], [end for _, end in records]


def _build_dialect(
    sample: str, delimiter: str, rows: list[list[str]], ends: list[int], header_index: int
) -> Dialect:
    header, end = rows[header_index], ends[header_index]
    data_rows = [row for row in rows[header_index + 1 :] if "".join(row).strip()]
    extra_cells = mode(map(len, data_rows)) - len(header) if data_rows else 0
    if extra_cells == 1 and not any(row[-1].strip() for row in data_rows):
        header = [*header, ""]
    elif extra_cells == 1 and [row[0] for row in data_rows[:2]] == ["1", "2"] and sample.startswith('"'):
        header = ["", *header]  # R's write.table writes no header cell for the row numbers.
    elif extra_cells == -1 and not header[-1].strip():
        header = header[:-1]
    header_line = sample[ends[header_index - 1] if header_index else 0 : end]
    unquoted_text = re.sub(_QUOTED_CELL_PATTERNS["doubled"], "", header_line + sample[end : ends[-1]])
    quotes_all_strings = header_line.startswith('"') and not _UNQUOTED_WORD.search(
        unquoted_text.partition('"')[0]
    )
    return Dialect(
        delimiter,
        tuple(header),
        len(sample[:end].encode()),
        f"{delimiter} " in header_line,
        quotes_all_strings,
    )
