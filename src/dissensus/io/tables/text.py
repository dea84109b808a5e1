"""Decode text tables, and split them into byte ranges."""

import codecs
from collections.abc import Generator

from dissensus.errors import InputError
from dissensus.io import limits
from dissensus.io.compression import open_input
from dissensus.io.source import PART_BYTES, InputFile
from dissensus.io.tables.table import Part
from dissensus.settings.readers import ReaderSettings

ROW_LIMIT_MESSAGE = f"the row is longer than {limits.MAX_ROW_BYTES // limits.MEGABYTE} MB, which is the limit"


def _get_codec_name(settings: ReaderSettings) -> str:
    name = codecs.lookup(settings.text_encoding).name
    return "utf-8-sig" if name == "utf-8" else name


def iter_text_blocks(
    file: InputFile, settings: ReaderSettings, block_size: int, start: int = 0, stop: int | None = None
) -> Generator[str]:
    """Decode the byte range `start` to `stop` of `file` in `settings.encoding`, `block_size` bytes at a time.

    Raises:
        InputError: The bytes are invalid in that encoding.
    """
    with open_input(file) as stream:
        if start:
            stream.seek(start)

        def read_block() -> bytes:
            return stream.read(block_size if stop is None else min(block_size, stop - stream.tell()))

        try:
            yield from codecs.iterdecode(iter(read_block, b""), _get_codec_name(settings))
        except UnicodeError:
            raise InputError(
                f"{file.name} is not {settings.text_encoding} text. Set {settings.prefix}encoding to its encoding, "
                "such as cp1252 or utf-16, or save it as UTF-8."
            ) from None


def split_byte_ranges(file: InputFile, settings: ReaderSettings) -> list[tuple[Part, int]]:
    """Split `file` into equal byte ranges of about `PART_BYTES`, and return each with its estimated text size.

    The last range may extend past the end. A compressed file, or one whose `settings.encoding` is not UTF-8, is
    not split.
    """
    with open_input(file) as stream:
        if not stream.seekable() or _get_codec_name(settings) != "utf-8-sig":
            return [(None, file.size * 4)]
    if (part_count := round(file.size / PART_BYTES)) < 2:
        return [(None, file.size)]
    step = -(-file.size // part_count)
    return [((start, start + step), step) for start in range(0, file.size, step)]


def format_line_location(file: InputFile, settings: ReaderSettings, start: int, line_index: int) -> str:
    """Return `NAME, line N` for the line of `file` that is `line_index` lines after byte offset `start`."""
    blocks = iter_text_blocks(file, settings, limits.MEGABYTE, stop=start) if start else ()
    line_number = sum(block.count("\n") for block in blocks) + line_index + 1
    return f"{file.name}, line {line_number:,}"
