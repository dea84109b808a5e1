"""Detect the format of a table file, and open it as an `InputTable`."""

from dissensus.errors import InputError
from dissensus.io.compression import open_input
from dissensus.io.source import InputFile
from dissensus.io.tables.delimited import open_delimited_file
from dissensus.io.tables.feather import open_feather
from dissensus.io.tables.json_lines import open_json_lines
from dissensus.io.tables.ord import open_ord
from dissensus.io.tables.parquet import open_parquet
from dissensus.io.tables.table import InputTable, wrap_frame
from dissensus.settings.readers import ReaderSettings
lazy from dissensus.io.tables.r_data import open_r_data  # Importing rdata takes about a second.
lazy from dissensus.io.tables.stata_spss import open_stata_spss
lazy from dissensus.io.tables.workbook import open_workbook

__all__ = ["TABLE_FORMAT_NAMES", "InputTable", "detect_table_format", "open_table", "wrap_frame"]

TABLE_FORMAT_NAMES = "Parquet, Feather, CSV, TSV, JSON Lines, Excel, R, Stata or SPSS"

_FORMATS_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".dat", ".txt", ".psv", ""), "delimited"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json_lines"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".rds", ".rda", ".rdata"), "r"),
    **dict.fromkeys((".feather", ".arrow"), "feather"),
    **dict.fromkeys((".dta", ".sav", ".zsav"), "stata_spss"),
    ".ord": "ord",
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook"),
}
_FORMATS_BY_MAGIC_NUMBER = {
    b"PAR1": "parquet",
    **dict.fromkeys((b"ARROW1", b"FEA1"), "feather"),
    **dict.fromkeys((b"<stata_d", b"$FL2", b"$FL3"), "stata_spss"),
    **dict.fromkeys((b"RDX2\n", b"RDX3\n", b"X\n\0\0\0"), "r"),
    **dict.fromkeys((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), "workbook"),
}


def detect_table_format(file: InputFile, head: bytes) -> str | None:
    """Return the table format given by the magic number in `head` or else by the suffix of `file`, or None."""
    by_suffix = _FORMATS_BY_SUFFIX.get(file.suffix)
    by_content = next(
        (name for magic, name in _FORMATS_BY_MAGIC_NUMBER.items() if head.startswith(magic)), None
    )
    if by_content == "workbook" and by_suffix is None:  # Other office documents use the same containers.
        return None
    if not file.suffix and head.startswith(b"{"):
        return "json_lines"
    return by_content or by_suffix


def open_table(file: InputFile, settings: ReaderSettings, head: bytes | None = None) -> InputTable:
    """Open `file` as a table with `settings`. Pass its first bytes as `head` to avoid reading them again.

    Raises:
        InputError: `file` is empty, malformed or not in a table format.
    """
    if head is None:
        with open_input(file) as stream:
            head = stream.read(8)
    if not head:
        raise InputError(f"{file.name} is empty.")
    match detect_table_format(file, head):
        case "delimited":
            return open_delimited_file(file, settings)
        case "json_lines":
            return open_json_lines(file, settings)
        case "parquet":
            return open_parquet(file)
        case "feather":
            return open_feather(file)
        case "stata_spss":
            return open_stata_spss(file, settings)
        case "ord":
            return open_ord(file, settings)
        case "r":
            return open_r_data(file, settings)
        case "workbook":
            return open_workbook(file, settings)
    raise InputError(f"{file.name} is not a table in {TABLE_FORMAT_NAMES} format.")
