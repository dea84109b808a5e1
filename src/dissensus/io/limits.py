"""Input size limits. Each far exceeds the size of real parliamentary data; docs/input.md lists them."""

from dissensus.errors import InputError

MEGABYTE = 2**20

MAX_COMPRESSION_RATIO = 500
"""Maximum ratio of decompressed to stored size. Hansard's ratio is about 5."""
UNRESTRICTED_UNPACKED_BYTES = 256 * MEGABYTE
"""Decompressed size up to which `MAX_COMPRESSION_RATIO` is not enforced."""
MAX_ARCHIVE_MEMBERS = 500_000
MAX_ARCHIVE_DEPTH = 2
"""Maximum nesting depth of archives, counting the outermost."""
MAX_ROW_BYTES = 64 * MEGABYTE
MAX_COLUMNS = 100_000
MAX_SHEET_CELLS = 100_000_000
MAX_IN_MEMORY_BYTES = 8 * 1024 * MEGABYTE
"""Maximum decompressed size of an R, Stata or SPSS file or a workbook, which cannot be streamed."""


def get_max_unpacked_bytes(stored_size: int) -> int:
    """Return the maximum decompressed size, in bytes, of a file of `stored_size` bytes."""
    return max(UNRESTRICTED_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * stored_size)


def build_compression_ratio_error(file_name: str) -> InputError:
    """Return the error to raise when `file_name` exceeds `MAX_COMPRESSION_RATIO`."""
    return InputError(
        f"{file_name} decompresses to over {MAX_COMPRESSION_RATIO} times its size, which is the limit. "
        "If you trust the file, decompress it first."
    )


def build_size_error(file_name: str) -> InputError:
    """Return the error to raise when `file_name` exceeds `MAX_IN_MEMORY_BYTES`."""
    return InputError(
        f"{file_name} decompresses to over {MAX_IN_MEMORY_BYTES // 2**30} GB, which is the limit for a format "
        "that cannot be streamed. Save it as Parquet or CSV."
    )
