"""Parsing of unquoted formats with an id and a text per line in one file, and metadata by id in another."""

import codecs
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import cast

import polars as pl

from dissensus.errors import InputError
from dissensus.io.compression import open_input
from dissensus.io.limits import MAX_ROW_BYTES, MEGABYTE
from dissensus.io.source import SPEECH_COLUMNS, InputFile, RowBatch
from dissensus.io.speeches.transcript import BATCH_BYTES
from dissensus.io.tables import open_table
from dissensus.settings.readers import ReaderSettings


def get_first_line(head: bytes) -> bytes:
    """Return the first line of `head` in lower case, from its first ASCII word character, for format detection."""
    return re.sub(rb"\A\W+", b"", head).partition(b"\n")[0].strip().lower()


def read_metadata(
    file: InputFile,
    separator: str,
    encoding: str,
    required: Sequence[str],
    short_row_suffix: str | None = None,
) -> pl.DataFrame:
    """Read `file` as trimmed string columns with lower-case names, and one row per value of the key `required[0]`.

    Fields are split at `separator`. A complete line that matches the regular expression `short_row_suffix` may lack
    one field, and its last column is then null. If the header has another delimiter, quotes or line ending, as after a
    spreadsheet saved it, `file` is read as an ordinary table. Raises InputError if `file` is not valid in `encoding`, a
    `required` column is missing, a line has the wrong field count, or a key has two different rows.
    """
    with open_input(file) as stream:
        header = stream.readline(MAX_ROW_BYTES).strip()
    if separator.encode() in header and not re.search(rb'["\r]', header):
        metadata = _split_lines(file, separator, encoding, short_row_suffix)
    else:
        deque(_iter_text_batches(file, encoding), maxlen=0)  # This validates the encoding.
        encoding = "utf-8" if header.startswith(codecs.BOM_UTF8) else encoding
        table = open_table(file, ReaderSettings(encoding=encoding))
        metadata = table.read_frame().select(pl.all().fill_null("").name.to_lowercase())
    if missing := [name for name in required if name not in metadata]:
        raise InputError(f"{file.name} lacks the columns {', '.join(missing)}.")
    metadata = metadata.with_columns(pl.col(required[0]).str.replace(r"^(\d+)\.0$", "${1}")).unique()
    metadata = metadata.filter(pl.any_horizontal(pl.all() != ""))
    if (duplicates := metadata.filter(pl.col(required[0]).is_duplicated())).height:
        raise InputError(f"{file.name} has two different rows for {duplicates[required[0]].min()!s}.")
    return metadata


def _split_lines(
    file: InputFile, separator: str, encoding: str, short_row_suffix: str | None
) -> pl.DataFrame:
    names: list[str] = []
    frames = []
    for lines in _iter_line_batches(file, encoding):
        lines = lines.with_columns(fields=pl.col("line").str.split(separator))
        if lines.height and not names:
            names, lines = [name.strip().lower() for name in lines["fields"][0]], lines[1:]
        fields = pl.col("fields").list
        is_valid = fields.len() == len(names)
        if short_row_suffix:
            is_short = (fields.len() == len(names) - 1) & pl.col("has_newline")
            is_valid |= is_short & pl.col("line").str.contains(short_row_suffix)
        _reject_lines(lines.filter(~is_valid), file, f"{len(names)} fields")
        values = (fields.get(index, null_on_oob=True).str.strip_chars() for index in range(len(names)))
        frames.append(lines.select(**dict(zip(names, values, strict=True))))
    return pl.concat(frames)


def read_texts(
    file: InputFile,
    separator: str,
    encoding: str,
    metadata: pl.DataFrame,
    columns: Sequence[pl.Expr],
    notices: Sequence[str],
    speech_id: pl.Expr | None = None,
) -> Iterator[RowBatch]:
    """Yield the texts of `file`, left-joined to `metadata` on `speech_id`, with the derived `columns` added.

    Lines are split at the first `separator`, and the expression `speech_id`, if given, rewrites their ids.
    A final, empty batch contains `notices` and the counts of unmatched ids, if there are any. Raises InputError if
    `file` is not valid in `encoding`, is truncated or has a malformed line.
    """
    metadata, notices = metadata.with_columns(has_metadata=True), list(notices)
    fields = pl.col("line").str.splitn(separator, 2).struct.rename_fields(["speech_id", "text"])
    is_header = pl.col("speech_id").str.to_lowercase() == "speech_id"
    # A listed id without a text, on a complete line, is an empty speech.
    is_valid = pl.col("text").is_not_null() | (pl.col("has_metadata").is_not_null() & pl.col("has_newline"))
    matched_count, unmatched_count, has_final_newline = 0, 0, True
    for lines in _iter_line_batches(file, encoding):
        rows = lines.with_columns(fields).unnest("line").filter(~is_header)
        rows = rows if speech_id is None else rows.with_columns(speech_id)
        rows = rows.join(metadata, on="speech_id", how="left", maintain_order="left")
        _reject_lines(rows.filter(~is_valid), file, "an id and a text")
        _reject_lines(rows.filter(pl.col("speech_id").str.starts_with('"')), file, "an id without quotes")
        matched_count += rows["has_metadata"].count()
        unmatched_count += rows["has_metadata"].null_count()
        has_final_newline = rows["has_newline"].all()
        yield RowBatch(rows.drop("line_number", "has_newline", "has_metadata").with_columns(columns))
    missing_count = max(0, metadata.height - matched_count)
    if missing_count and not (has_final_newline and matched_count + unmatched_count):
        raise InputError(
            f"{file.name} is truncated: it lacks {missing_count:,} speeches that its metadata lists."
        )
    if unmatched_count:
        notices.append(
            f"{file.name}: {unmatched_count:,} of its texts have no metadata row, and so no party."
        )
    if missing_count:
        notices.append(f"{file.name} has no text for {missing_count:,} of the speeches in its metadata.")
    if notices:
        yield RowBatch(SPEECH_COLUMNS.to_frame(), notices=tuple(notices))


def _iter_line_batches(file: InputFile, encoding: str) -> Iterator[pl.DataFrame]:
    """Yield the non-blank lines of `file` as frames of `line_number`, `line` and `has_newline`."""
    line, line_count = pl.col("line"), 0
    for text in _iter_text_batches(file, encoding):
        if not line_count and "\n" not in text and "\r" in text.strip():
            raise InputError(f"{file.name} has CR line endings. Save it with LF or CRLF.")
        lines = pl.DataFrame({"line": text.split("\n")})
        lines = lines.with_columns(line.str.strip_chars_end("\r"), has_newline=line.shift(-1).is_not_null())
        yield lines.with_row_index("line_number", line_count + 1).filter(line.str.contains(r"\S"))
        line_count += lines.height - 1


def _iter_text_batches(file: InputFile, encoding: str) -> Iterator[str]:
    """Decode `file` strictly in `encoding`, or in UTF-8 after its byte order mark, and yield complete lines.

    Any bytes are valid ISO-8859-1, so in that encoding a non-ASCII file that is valid UTF-8 is rejected.
    """
    codec, utf8_results = codecs.lookup(encoding).name, set[bool]()
    with open_input(file) as binary:
        if cast(io.BufferedReader, binary).peek(3).startswith(codecs.BOM_UTF8):
            codec, encoding = "utf-8-sig", "utf-8"
        stream = io.TextIOWrapper(binary, codec, newline="\n")
        try:
            while text := stream.read(BATCH_BYTES):
                if len(remainder := stream.readline(MAX_ROW_BYTES)) == MAX_ROW_BYTES:
                    raise InputError(
                        f"{file.name} has a line over the limit of {MAX_ROW_BYTES // MEGABYTE} MB."
                    )
                text += remainder
                if codec == "iso8859-1" and False not in utf8_results and not text.isascii():
                    utf8_results.add(_is_utf8(text.encode(codec)))
                yield text
        except UnicodeError:
            raise InputError(
                f"{file.name} is not {encoding} text. Set speeches.encoding to its encoding."
            ) from None
    if utf8_results == {True}:
        raise InputError(f"{file.name} is UTF-8 text, not {encoding}. Set speeches.encoding=utf-8.")


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeError:
        return False
    return True


def _reject_lines(invalid_lines: pl.DataFrame, file: InputFile, expected: str) -> None:
    if invalid_lines.height:
        line_number = invalid_lines["line_number"][0]
        raise InputError(f"{file.name}, line {line_number}, is truncated or malformed: expected {expected}.")
