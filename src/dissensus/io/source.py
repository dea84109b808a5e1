"""Data types shared by all readers: canonical schemas, input files, sources and row batches."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

SPEECH_COLUMNS = pl.Schema(
    {
        "speech_id": pl.String,
        "body": pl.String,
        "date": pl.Date,
        "session": pl.String,
        "speaker_id": pl.String,
        "speaker": pl.String,
        "party": pl.String,
        "role": pl.String,
        "debate": pl.String,
        "text": pl.String,
    }
)

VOTE_COLUMNS = pl.Schema(
    {
        "roll_call": pl.String,
        "voter": pl.String,
        "vote": pl.String,
        "body": pl.String,
        "date": pl.Date,
        "session": pl.String,
        "description": pl.String,
        "voter_name": pl.String,
        "party": pl.String,
    }
)

PART_BYTES = 48 * 2**20
"""The target size of one source, in bytes of text."""


def strip_compression_suffix(name: str) -> str:
    """Return `name` without a final `.gz`, `.bz2`, `.xz` or `.zst`."""
    stem, _, suffix = name.rpartition(".")
    return stem if stem and suffix.lower() in ("gz", "bz2", "xz", "zst") else name


@dataclass(frozen=True)
class InputFile:
    """One input file. Readers open only `url`, so a remote worker can be given a copy in the store."""

    name: str
    """The path as the user gave it, for messages and for metadata encoded in the file name."""
    url: str
    size: int
    fingerprint: str
    """A content hash or an ETag."""
    block_digests: bytes | None = field(default=None, repr=False, compare=False)
    """The concatenated hashes of the content's blocks, which reading verifies. None for an ETag."""

    @property
    def basename(self) -> str:
        """`name` without its directories and compression suffix."""
        name = self.name.partition("#")[0] if self.name.startswith(("http://", "https://")) else self.name
        return strip_compression_suffix(name.rpartition("/")[2])

    @property
    def suffix(self) -> str:
        """The lower-case extension before any compression suffix, such as `.csv`."""
        _, dot, suffix = self.basename.lower().rpartition(".")
        return dot + suffix if dot else ""


@dataclass(frozen=True)
class Source:
    """An independently readable unit of input: a file or a part of one, with its companion files."""

    format: str
    file: InputFile
    companions: tuple[InputFile, ...] = ()
    part: tuple[int, int] | None = None
    """The range of `file` to read, in reader-defined units. None selects the entire file."""
    size: int = 0
    """The estimated size in bytes of text, for batching."""
    superseded: str | None = None
    """The exclusion reason for all its rows, such as a re-issued day or a duplicate file."""


@dataclass(frozen=True)
class Inventory:
    """The sources and member files at the input paths."""

    sources: tuple[Source, ...]
    members: tuple[InputFile, ...] = ()
    """Party membership files. They are applied after reading, so a change does not invalidate term counts."""
    notices: tuple[str, ...] = ()
    skipped: tuple[tuple[str, str], ...] = ()
    """The name and error message of each file skipped under `skip_bad_files`."""


@dataclass(frozen=True)
class RowBatch:
    """Canonical rows with the counts of excluded rows: rows read = rows in `data` + rows excluded."""

    data: pl.DataFrame
    excluded: Counter[str] = field(default_factory=Counter)
    """Exclusion reason -> row count."""
    notices: tuple[str, ...] = ()
    """Messages for the user, as complete sentences."""

    @property
    def rows_read(self) -> int:
        """Rows in `data` plus excluded rows."""
        return self.data.height + self.excluded.total()

    def exclude(self, reason: str, predicate: pl.Expr) -> RowBatch:
        """Return a batch without the rows where `predicate` is true, counting them under `reason`."""
        mask = self.data.select(predicate.fill_null(False)).to_series()
        if not (row_count := int(mask.sum())):
            return self
        return RowBatch(self.data.filter(~mask), self.excluded + Counter({reason: row_count}), self.notices)

    @staticmethod
    def concat(batches: Iterable[RowBatch], schema: pl.Schema) -> RowBatch:
        """Concatenate `batches` of `schema`, summing their exclusion counts and deduplicating their notices."""
        frames, excluded, notices = [schema.to_frame()], Counter[str](), list[str]()
        for batch in batches:
            frames.append(batch.data)
            excluded += batch.excluded
            notices += batch.notices
        return RowBatch(pl.concat(frames), excluded, tuple(dict.fromkeys(notices)))
