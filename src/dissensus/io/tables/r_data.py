"""Read R data frames and pscl `rollcall` objects from RDS and RData files, without evaluating any R code."""

import struct
import warnings
from functools import lru_cache
from typing import Any, override

import numpy as np
import polars as pl
from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RObject, RObjectType
from rdata.parser._parser import parse_r_object_info
from rdata.parser._xdr import ParserXDR

from dissensus.errors import InputError
from dissensus.io import limits
from dissensus.io.columns import VOTE_COLUMN_ALIASES, find_column
from dissensus.io.compression import read_all_bytes
from dissensus.io.source import InputFile
from dissensus.io.tables.table import InputTable, select_table, wrap_columns
from dissensus.io.values import cast_to_text
from dissensus.settings.readers import ReaderSettings

_STRING_HEADER = struct.Struct(">ii")
_STRING_BATCH_SIZE = 20_000
_PSCL_CODE_NAMES = {"notInLegis": "not a member"}
"""pscl's other code groups, `yea`, `nay` and `missing`, are known vote words."""
_MAX_CACHED_FILE_BYTES = 8 * limits.MEGABYTE


class _ColumnarParser(ParserXDR):
    """rdata's XDR parser, modified to parse each character vector into one polars Series.

    The public `rdata.read_rda` creates several objects per string. It takes 55 CPU seconds for the 870,000 rows of
    unvotes, against 2 here, which is longer than fitting the vote model to them.
    """

    def __init__(self, content: bytes, offset: int, encoding: str) -> None:
        super().__init__(content, expand_altrep=False, altrep_constructor_dict=DEFAULT_ALTREP_MAP)  # type: ignore[arg-type]
        self.content, self.encoding = content, encoding
        self.file.seek(offset)

    @override
    def parse_R_object(self, reference_list: Any = None, *args: Any, **kwargs: Any) -> RObject:
        offset = self.file.tell()
        if any(args[1:]) or kwargs.get("info_int") or self.content[offset + 3] != RObjectType.STR.value:
            return super().parse_R_object(reference_list, *args, **kwargs)
        info, length = parse_r_object_info(self.parse_int()), self.parse_int()
        starts = range(0, length, _STRING_BATCH_SIZE)
        batches = [self._parse_strings(min(_STRING_BATCH_SIZE, length - start)) for start in starts]
        attributes = self.parse_R_object(reference_list) if info.attributes else None
        return RObject(info, pl.concat(batches or [pl.Series(dtype=pl.String)]), attributes)

    def _parse_strings(self, count: int) -> pl.Series:
        content, offset, unpack_header = self.content, self.file.tell(), _STRING_HEADER.unpack_from
        utf8_flag, latin1_flag = int(CharFlags.UTF8) << 12, int(CharFlags.LATIN1) << 12
        strings: list[str | None] = []
        for _ in range(count):
            flags, length = unpack_header(content, offset)
            offset += 8
            if length < 0:
                strings.append(None)
                continue
            encoding = "utf-8" if flags & utf8_flag else "latin-1" if flags & latin1_flag else self.encoding
            strings.append(content[offset : offset + length].decode(encoding))
            offset += length
        self.file.seek(offset)
        return pl.Series(strings, dtype=pl.String)


def open_r_data(file: InputFile, settings: ReaderSettings) -> InputTable:
    """Parse the R `file` and return its table. Strings without a declared encoding use `settings.encoding`.

    Detection has to parse the entire file to get the column names, so it is cached below `_MAX_CACHED_FILE_BYTES`.

    Raises:
        InputError: `file` is corrupt, cannot be decoded, or has no unambiguous data frame or `rollcall` object.
    """
    parse_tables = _parse_tables if file.size < _MAX_CACHED_FILE_BYTES else _parse_tables.__wrapped__
    try:
        tables = parse_tables(file, settings.text_encoding)
    except UnicodeError:
        raise InputError(
            f"{file.name} contains text that is not {settings.text_encoding}. "
            f"Set {settings.prefix}encoding to its encoding, such as cp1252."
        ) from None
    if not tables:
        raise InputError(
            f"{file.name} contains no data frame or pscl rollcall object. Convert a matrix or a list in R, with "
            "as.data.frame or pscl::rollcall."
        )
    return select_table(tables, file, settings)


@lru_cache(maxsize=4)
def _parse_tables(file: InputFile, encoding: str) -> dict[str, InputTable]:
    content = read_all_bytes(file)
    is_workspace = content.startswith(b"RDX")
    if not content.startswith(b"X\n", 5 * is_workspace):
        raise InputError(f"{file.name} is not in the default format of R's save or saveRDS.")
    try:
        with warnings.catch_warnings(action="ignore"):
            parser = _ColumnarParser(content, 2 + 5 * is_workspace, encoding)
            root = parser.parse_all().object
            parser.check_complete()
        converters = {"data.frame": _convert_data_frame, "rollcall": _convert_rollcall}
        return {
            name: convert(value, file)
            for name, value in (_convert_pairlist(root) if is_workspace else {"": root}).items()
            for class_name, convert in converters.items()
            if class_name in _get_attribute(value, "class")
        }
    except InputError, UnicodeError:
        raise
    except Exception as error:  # The parser raises arbitrary exception types on corrupt input.
        raise InputError(
            f"{file.name} is truncated, corrupt or contains an unsupported R object ({type(error).__name__})."
        ) from None


def _convert_data_frame(frame: RObject, file: InputFile) -> InputTable:
    header, columns = (
        _get_attribute(frame, "names"),
        [_convert_column(vector, file) for vector in frame.value],
    )
    row_names = _convert_pairlist(frame.attributes).get("row.names")
    if row_names is not None and row_names.info.type == RObjectType.STR:
        header, columns = ["", *header], [row_names.value, *columns]
    height = max(map(len, columns), default=0)
    # An unsupported column, such as a list, becomes null so that the other columns remain readable.
    columns = [column if len(column) == height else pl.repeat(None, height, eager=True) for column in columns]
    return wrap_columns(file.name, header, columns)


def _convert_rollcall(rollcall: RObject, file: InputFile) -> InputTable:
    """Return the pscl object `rollcall` as a long table, with each vote as the name of its group of codes."""
    fields = _convert_list(rollcall)
    voters, roll_calls = _get_dimension_names(fields["votes"])
    meanings = {
        code: _PSCL_CODE_NAMES.get(name, name)
        for name, codes in _convert_list(fields["codes"]).items()
        for code in _convert_to_text(codes, file).drop_nulls()
    }
    votes = _convert_to_text(fields["votes"], file).replace(meanings)
    cells = pl.int_range(len(votes), eager=True)  # R stores a matrix by column.
    columns = {"vote": votes}
    for key, labels, indices, field, names in (
        ("voter", voters, cells % len(voters), "legis.data", ["party"]),
        ("roll_call", roll_calls, cells // len(voters), "vote.data", ["date", "description"]),
    ):
        columns[key] = labels.gather(indices)
        metadata = _convert_metadata(fields.get(field), file)
        for name in names:
            if column := find_column(metadata.columns, *VOTE_COLUMN_ALIASES[name], table_name=file.name):
                columns[name] = metadata[column].gather(indices)
    return wrap_columns(file.name, list(columns), list(columns.values()))


def _convert_metadata(value: RObject | None, file: InputFile) -> pl.DataFrame:
    """Return the data frame or matrix `value` as strings, or an empty frame for any other object."""
    if value is not None and "data.frame" in _get_attribute(value, "class"):
        return pl.DataFrame(
            {name: _convert_to_text(column, file) for name, column in _convert_list(value).items()}
        )
    if value is None or not _get_attribute(value, "dim"):
        return pl.DataFrame()
    (rows, names), cells = _get_dimension_names(value), _convert_to_text(value, file)
    return pl.DataFrame({name: cells.slice(index * len(rows), len(rows)) for index, name in enumerate(names)})


def _get_dimension_names(matrix: RObject) -> list[pl.Series]:
    """Return the row names and the column names of `matrix`. Missing ones are numbers from 1."""
    sizes, dimnames = (
        map(int, _get_attribute(matrix, "dim")),
        _convert_pairlist(matrix.attributes).get("dimnames"),
    )
    cell_count = len(_convert_vector(matrix, limits.MAX_ROW_BYTES))
    names = [pl.int_range(1, min(size, cell_count) + 1, eager=True).cast(pl.String) for size in sizes]
    if len(names[0]) * len(names[1]) != cell_count:
        raise ValueError
    for axis, vector in enumerate(dimnames.value if dimnames else ()):
        if len(labels := _convert_vector(vector, cell_count)):
            names[axis] = labels.cast(pl.String)
    return names


def _convert_to_text(vector: RObject, file: InputFile) -> pl.Series:
    return cast_to_text(_convert_column(vector, file).alias("value").to_frame(), file.name).to_series()


def _convert_list(vector: RObject) -> dict[str, RObject]:
    return dict(zip(_get_attribute(vector, "names"), vector.value, strict=True))


def _convert_pairlist(node: RObject | None) -> dict[str, RObject]:
    items = {}
    while node is not None and node.info.type == RObjectType.LIST and node.tag:
        items[(node.tag.referenced_object or node.tag).value.value.decode()] = node.value[0]
        node = node.value[1]
    return items


def _get_attribute(vector: RObject, name: str) -> list[str]:
    attributes = vector.value[2] if vector.info.type == RObjectType.ALTREP else vector.attributes
    value = _convert_pairlist(attributes).get(name)
    return [] if value is None else _convert_vector(value, limits.MAX_ROW_BYTES).cast(pl.String).to_list()


def _convert_vector(vector: RObject, max_length: int) -> pl.Series:
    """Convert `vector`, expanding ALTREP wrappers and compact sequences of up to `max_length` elements."""
    if vector.info.type == RObjectType.ALTREP:
        state = vector.value[1]
        if state.info.type != RObjectType.REAL:
            return _convert_vector(state.value[0], max_length)
        length, start, step = map(int, state.value)
        if length > max_length:
            raise OverflowError
        return pl.int_range(length, eager=True) * step + start
    if isinstance(vector.value, np.ndarray):
        return pl.Series(np.ma.getdata(vector.value)).set(pl.Series(np.ma.getmaskarray(vector.value)), None)
    return vector.value if isinstance(vector.value, pl.Series) else pl.Series(dtype=pl.String)


def _convert_column(vector: RObject, file: InputFile) -> pl.Series:
    values = _convert_vector(vector, limits.get_max_unpacked_bytes(file.size) // 8)
    classes = _get_attribute(vector, "class")
    if "factor" in classes:
        return pl.Series(_get_attribute(vector, "levels"), dtype=pl.String).gather(values - 1)
    if "Date" in classes:
        return values.floor().cast(pl.Int32, strict=False).cast(pl.Date)
    if "POSIXct" in classes:
        times = (values * 1000.0).cast(pl.Int64, strict=False).cast(pl.Datetime("ms", "UTC"))
        return times.dt.convert_time_zone(next(filter(None, _get_attribute(vector, "tzone")), "UTC"))
    return values
