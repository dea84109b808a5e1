"""The interface that each input format implements. docs/contributing.md shows how to add a format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from dissensus.errors import InputError
from dissensus.io import limits
from dissensus.io.columns import normalize_name
from dissensus.io.compression import open_input
from dissensus.io.source import InputFile, Inventory, RowBatch, Source
from dissensus.io.tables import InputTable, detect_table_format, open_table
from dissensus.settings.readers import ReaderSettings

HEAD_BYTES = 16_384
_LARGE_R_FILE_BYTES = 32 * limits.MEGABYTE


@dataclass(frozen=True)
class DetectedFile:
    """An input file during format detection. Its properties read the content lazily and cache the result."""

    file: InputFile
    settings: ReaderSettings

    @cached_property
    def head(self) -> bytes:
        """The first `HEAD_BYTES` of the decompressed content."""
        with open_input(self.file) as stream:
            return stream.read(HEAD_BYTES)

    @cached_property
    def table(self) -> InputTable:
        """The file opened as a table. Raises InputError if it is not a valid table."""
        return open_table(self.file, self.settings, self.head)

    @cached_property
    def is_table(self) -> bool:
        """Whether the magic number or the suffix is that of a table format."""
        return detect_table_format(self.file, self.head) is not None

    @cached_property
    def columns(self) -> frozenset[str]:
        """The column names in snake case. Empty for an invalid table or if `is_large_r_file` is true."""
        try:
            names = self.table.names if self.is_table and not self.is_large_r_file else ()
        except InputError:
            return frozenset()
        return frozenset(map(normalize_name, names))

    @property
    def is_large_r_file(self) -> bool:
        """Whether this is an R file above `_LARGE_R_FILE_BYTES`, which format detection does not parse.

        R stores column names after the data.
        """
        return self.file.size > _LARGE_R_FILE_BYTES and detect_table_format(self.file, self.head) == "r"

    def clear_head_cache(self) -> None:
        """Release the cached `head`. The next access reads it again."""
        vars(self).pop("head", None)


class SiblingFinder(Protocol):
    """Look-up of files relative to another file, in a directory, archive or bucket, even outside the input paths."""

    companions: list[DetectedFile]
    """All companion files within the input paths."""
    unrecognized: list[DetectedFile]
    """The input tables that lack a required column. Each is an error unless a plan attaches it to a source."""

    def __call__(self, detected: DetectedFile, pattern: str, /) -> list[DetectedFile]:
        """Return the files that match `pattern`, such as `../members/*.parquet`, sorted by name.

        `pattern` is relative to the directory of `detected`. Only its last component may contain wildcards, and
        that component ignores letter case and compression suffixes. Directory listings are cached.
        """


@dataclass(frozen=True)
class Reader:
    """One input format. Readers are tried in order, and the first that accepts a file reads it."""

    format: str
    can_read: Callable[[DetectedFile], bool]
    """Return whether the file's structure matches this format."""
    read: Callable[[Source, Any], Iterator[RowBatch]]
    """Stream a source with the given reader settings. The caller adds missing columns and trims values."""
    plan: Callable[[Sequence[DetectedFile], SiblingFinder], Inventory] | None = None
    """Convert the accepted files to sources and list their member files. The default is one source per file.

    It attaches companion files, splits large files and marks superseded sources.
    """
    is_companion: Callable[[DetectedFile], bool] = lambda detected: False
    """Return whether the file belongs to this format without being a source: a companion, or a file to ignore."""
