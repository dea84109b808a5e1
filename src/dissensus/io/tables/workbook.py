"""Read Excel and OpenDocument workbooks."""

import io
import re
import zipfile
import zlib
from datetime import date
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from dissensus.errors import InputError
from dissensus.io import limits
from dissensus.io.compression import read_all_bytes
from dissensus.io.source import InputFile
from dissensus.io.tables.table import InputTable, find_header_index, select_table, wrap_columns
from dissensus.settings.readers import ReaderSettings

_CELL_REFERENCE = re.compile(rb"""\sr=["']([A-Z]+)(\d+)["']""")
_PARSE_ERRORS = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def open_workbook(file: InputFile, settings: ReaderSettings) -> InputTable:
    """Read the workbook `file`, and return the sheet that `select_table` selects under `settings`.

    Raises:
        InputError: `file` is corrupt, exceeds a limit of `_validate_size`, or has no unambiguous sheet.
    """
    content, tables = read_all_bytes(file), {}
    try:
        if content.startswith(b"PK"):
            _validate_size(content, file)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            rows = [list(map(_format_cell, row)) for row in sheet.to_python()]
            if (index := find_header_index(rows, settings)) is not None:
                columns = [pl.Series(cells[1:], dtype=pl.String) for cells in zip(*rows[index:], strict=True)]
                tables[name] = wrap_columns(file.name, rows[index], columns)
    except InputError:
        raise
    except _PARSE_ERRORS as error:
        raise InputError(
            f"{file.name} is truncated, corrupt or not a workbook: {str(error)[:120]!r}."
        ) from None
    return select_table(tables, file, settings)


def _validate_size(content: bytes, file: InputFile) -> None:
    """Raise InputError if `content` exceeds `MAX_COMPRESSION_RATIO`, `MAX_IN_MEMORY_BYTES` or `MAX_SHEET_CELLS`.

    Call this before parsing, because calamine allocates a dense array up to a sheet's last cell.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > limits.get_max_unpacked_bytes(file.size):
            raise limits.build_compression_ratio_error(file.name)
        if size > limits.MAX_IN_MEMORY_BYTES:
            raise limits.build_size_error(file.name)
        for member in (name for name in archive.namelist() if "/worksheets/" in name):
            width, height, window = 0, 0, b""
            with archive.open(member) as sheet:
                while block := sheet.read(limits.MEGABYTE):
                    window = window[-40:] + block
                    cells = _CELL_REFERENCE.findall(window)
                    width = max([width, *map(_parse_column_letters, {letters for letters, _ in cells})])
                    height = max([height, *(int(row[:12]) for row in {row for _, row in cells})])
            if width * height > limits.MAX_SHEET_CELLS:
                raise InputError(
                    f"{file.name} has a sheet that spans over {limits.MAX_SHEET_CELLS:,} cells, which is the limit. "
                    "Delete the cells outside the table, or save it as CSV."
                )


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters[:8])))


def _format_cell(value: Any) -> str:
    if isinstance(value, date):
        return value.isoformat()[:10]
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).lower() if isinstance(value, bool) else str(value)
