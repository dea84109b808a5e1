"""Synchronization of the local copy of the public sources. Only a validated download replaces a file."""

import datetime as dt
import hashlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from dissensus.atomic import replace_atomically
from dissensus.errors import InputError, SettingsError
from dissensus.io.download.client import (
    DownloadClient,
    FetchError,
    RemoteFileError,
    RemoteFileNotFoundError,
    delete_partial_download,
)
from dissensus.io.download.publishers import COVERAGE_NOTICES, SPEECH_SOURCES, RemoteFile, list_remote_files
from dissensus.io.source import InputFile
from dissensus.settings.fetch import FetchSettings


@dataclass(frozen=True)
class FetchResult:
    """The file counts and output directories of one fetch."""

    new: int
    changed: int
    unchanged: int
    failed: tuple[str, ...]
    """One message per listed sitting day that was missing or corrupt. The next fetch retries it."""
    speeches: tuple[str, ...]
    """The directories to read as speeches."""
    votes: tuple[str, ...]
    """The directories to read as votes."""
    speech_notices: tuple[str, ...]
    """The limits of the coverage of `speeches`."""
    vote_notices: tuple[str, ...]
    """The limits of the coverage of `votes`."""

    @property
    def notices(self) -> tuple[str, ...]:
        """`speech_notices` and `vote_notices`."""
        return self.speech_notices + self.vote_notices


class Origin(BaseModel, frozen=True):
    """One line of `origins.jsonl`: the provenance of a downloaded file."""

    path: str
    url: str
    sha256: str
    size: int
    fetched_at: str
    version: str
    """The server's `ETag` or `Last-Modified` header."""
    stamp: str | None
    """The modification time in the publisher's change log or index."""
    modified_ns: int
    """The local file's modification time. If it is unchanged, the checksum is not recomputed."""

    def matches_file(self, path: Path) -> bool:
        """Return whether the file at `path` still has the downloaded content."""
        if not path.is_file() or path.stat().st_size != self.size:
            return False
        return path.stat().st_mtime_ns == self.modified_ns or _compute_sha256(path) == self.sha256


def fetch_sources(
    settings: FetchSettings, progress: Callable[[str, int, int], None] = lambda *_: None
) -> FetchResult:
    """Download the new and changed files of `settings.sources` into `settings.into`.

    Args:
        settings: The sources, output directory and HTTP options.
        progress: Called after each file with the source name, the completed count and the total count.

    Returns:
        The file counts, the sitting days that failed and the directories to read.

    Raises:
        SettingsError: No source is set, or the Congress range is empty.
        FetchError: The server or a file other than a sitting day fails, or the directory is locked or not writable.
    """
    if not settings.sources:
        raise SettingsError("Name a source to fetch: uk-commons, uk-lords, un-votes, us-house or us-senate.")
    directory, client = Path(settings.into), DownloadClient(settings)
    try:
        (directory / ".partial").mkdir(parents=True, exist_ok=True)
        with client.http, FileLock(directory / ".partial" / "lock", timeout=0):
            return _Mirror(directory, client).update_sources(settings, progress)
    except Timeout:
        raise FetchError(f"Another fetch is writing to {directory}.") from None
    except OSError as error:
        raise FetchError(f"Cannot write to {directory}: {error.strerror}.") from None


class _Mirror:
    """The output directory and its `origins.jsonl`, which is appended per file so a crash loses at most one line."""

    def __init__(self, directory: Path, client: DownloadClient) -> None:
        self.directory, self.client, self.origins_path = directory, client, directory / "origins.jsonl"
        self.origins: dict[str, Origin] = {}
        if self.origins_path.exists():
            for line in self.origins_path.read_bytes().splitlines():
                with suppress(ValidationError):  # The file of a truncated line is downloaded again.
                    origin = Origin.model_validate_json(line)
                    self.origins[origin.path] = origin
            self._compact_origins()

    def update_sources(
        self, settings: FetchSettings, progress: Callable[[str, int, int], None]
    ) -> FetchResult:
        """Update every file of `settings.sources`, as `fetch_sources` documents."""
        sources = dict.fromkeys(settings.sources)
        statuses: dict[str, str] = {}
        errors = []
        for source in sources:
            files = list_remote_files(source, settings, self._download_listing)
            files = [file for file in files if file.path not in statuses]  # Both houses use one member file.
            (self.directory / source).mkdir(exist_ok=True)
            for completed_count, remote in enumerate(files, 1):
                try:
                    statuses[remote.path] = self._update_file(remote)
                except RemoteFileError as error:
                    delete_partial_download(self._get_partial_path(remote.path))
                    if remote.timestamp is not None:
                        errors.append(str(error))
                    elif not (remote.is_optional and isinstance(error, RemoteFileNotFoundError)):
                        raise
                progress(source, completed_count, len(files))
        self._compact_origins()
        counts = Counter(statuses.values())
        speech_sources = [source for source in sources if source in SPEECH_SOURCES]
        vote_sources = [source for source in sources if source not in SPEECH_SOURCES]
        return FetchResult(
            counts["new"],
            counts["changed"],
            counts["unchanged"],
            failed=tuple(errors),
            speeches=tuple(str(self.directory / source) for source in speech_sources),
            votes=tuple(str(self.directory / source) for source in vote_sources),
            speech_notices=tuple(filter(None, map(COVERAGE_NOTICES.get, speech_sources))),
            vote_notices=tuple(filter(None, map(COVERAGE_NOTICES.get, vote_sources))),
        )

    def _get_partial_path(self, relative_path: str) -> Path:
        return self.directory / ".partial" / relative_path.replace("/", "--")

    def _download_listing(self, public_url: str) -> str:
        """Return the text at `public_url`, or "" if it does not exist. Only its ASCII file names are used."""
        url, partial_path = self.client.resolve_url(public_url), self._get_partial_path("list")
        delete_partial_download(partial_path)
        try:
            self.client.download_file(url, partial_path)
            return partial_path.read_text(encoding="utf-8-sig", errors="replace")
        except RemoteFileNotFoundError:
            return ""
        finally:
            delete_partial_download(partial_path)

    def _update_file(self, remote: RemoteFile) -> str:
        """Download `remote` unless the local copy is current. Return "new", "changed" or "unchanged"."""
        path, partial_path = self.directory / remote.path, self._get_partial_path(remote.path)
        url, origin = self.client.resolve_url(remote.url), self.origins.get(remote.path)
        if origin and not origin.matches_file(path):
            origin = None
        if origin and remote.timestamp is not None and remote.timestamp == origin.stamp:
            return "unchanged"
        cached_version = origin.version if origin and origin.url == url and remote.timestamp is None else ""
        if not (download := self.client.download_file(url, partial_path, cached_version)):
            delete_partial_download(partial_path)
            return "unchanged"
        _validate_download(
            remote, url, partial_path, origin.size if origin and not download.has_framing else 0
        )
        sha256 = _compute_sha256(partial_path)
        status = "new" if not path.exists() else "unchanged" if _compute_sha256(path) == sha256 else "changed"
        if status != "unchanged":  # An identical file is not rewritten, so its cache entries stay valid.
            with replace_atomically(path, fsync=True) as temporary_path:
                partial_path.replace(temporary_path)
        delete_partial_download(partial_path)
        self.origins[remote.path] = origin = Origin(
            path=remote.path,
            url=url,
            sha256=sha256,
            size=path.stat().st_size,
            fetched_at=dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
            version=download.version,
            stamp=remote.timestamp,
            modified_ns=path.stat().st_mtime_ns,
        )
        with self.origins_path.open("a", encoding="utf-8") as stream:
            stream.write(origin.model_dump_json() + "\n")
        return status

    def _compact_origins(self) -> None:
        """Rewrite `origins.jsonl` with only the latest line of each file."""
        lines = (self.origins[path].model_dump_json() + "\n" for path in sorted(self.origins))
        with replace_atomically(self.origins_path) as temporary_path:
            temporary_path.write_text("".join(lines), encoding="utf-8")


def _validate_download(remote: RemoteFile, url: str, partial_path: Path, min_csv_size: int) -> None:
    """Raise RemoteFileError if `partial_path` fails `remote.validate_file` or is a CSV file below `min_csv_size`."""
    size = partial_path.stat().st_size
    try:
        remote.validate_file(InputFile(url, str(partial_path), size, fingerprint=""))
        if size < min_csv_size and remote.path.endswith(
            ".csv"
        ):  # CSV truncated at a row boundary still parses.
            raise InputError(
                f"{url} has no Content-Length and is shorter than before, so it may be truncated."
            )
    except InputError as error:
        raise RemoteFileError(f"{error} The download was discarded.") from None


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
