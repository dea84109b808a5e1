"""Resolve paths, globs, archives and URLs to input files."""

import logging
import posixpath
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

import polars as pl
lazy import httpx

from dissensus.credentials import redact_url, restore_url
from dissensus.errors import InputError, SettingsError
from dissensus.io import limits
from dissensus.io.compression import ARCHIVE_SUFFIXES, extract_archive
from dissensus.io.filesystem import PathEntry, expand_location, list_directory, walk_files
from dissensus.io.reader import DetectedFile
from dissensus.io.source import InputFile, strip_compression_suffix
from dissensus.io.tables import open_table
from dissensus.io.tables.table import is_unnamed
from dissensus.settings.readers import ReaderSettings

_TOTAL_ROW_LABELS = ("total", "totals", "grand total")


@contextmanager
def skip_on_input_error(name: str, settings: ReaderSettings, skipped: dict[str, str]) -> Iterator[None]:
    """If `settings.skip_bad_files` is set, suppress an InputError and store its message in `skipped[name]`.

    A SettingsError always propagates.
    """
    try:
        yield
    except InputError as error:
        if isinstance(error, SettingsError) or not settings.skip_bad_files:
            raise
        skipped[name] = str(error)


@dataclass
class FileSearch:
    """The state of one search for input files. It caches directory listings and implements `SiblingFinder`."""

    settings: ReaderSettings
    temporary_directory: Path
    """The destination of downloads and extracted archives."""
    companions: list[DetectedFile] = field(default_factory=list)
    unrecognized: list[DetectedFile] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """File name -> error message, under `skip_bad_files`."""
    detected_files: dict[str, DetectedFile] = field(default_factory=dict)
    """URL -> file, for every file fingerprinted so far."""
    _listings: dict[str, list[PathEntry]] = field(default_factory=dict)
    _siblings: dict[tuple[str, str], list[DetectedFile]] = field(default_factory=dict)
    _download_directories: dict[str, Path] = field(default_factory=dict)
    _remaining_archive_bytes: int = 0
    """The decompression budget shared by the current outermost archive and the archives nested in it."""

    def skip_on_error(self, file_name: str) -> AbstractContextManager[None]:
        """Return `skip_on_input_error` for `file_name`, recording into `skipped`."""
        return skip_on_input_error(file_name, self.settings, self.skipped)

    def iter_files(self, locations: Iterable[str | Path]) -> Iterator[DetectedFile]:
        """Yield the files at `locations`, with archives extracted. A file listed twice is yielded twice.

        Raises:
            InputError: A location has an unsupported URL scheme, is unreadable or contains no files.
        """
        for location in (redact_url(str(location)).removeprefix("file://") for location in locations):
            scheme = location.partition("://")[0] if "://" in location else None
            if scheme not in (None, "s3", "http", "https"):
                raise InputError(f"Cannot read {location}: a URL must start with s3:// or https://.")
            is_http = scheme in ("http", "https")
            if not (entries := [self._download_file(location)] if is_http else expand_location(location)):
                raise InputError(f"There is no file or directory {location}.")
            if not (files := [*walk_files(entry) for entry in entries]):
                raise InputError(f"{location} contains no input files.")
            yield from self._expand_archives(files, depth=0)

    def _expand_archives(self, entries: Iterable[PathEntry], depth: int) -> Iterator[DetectedFile]:
        for entry in entries:
            with self.skip_on_error(entry.name):
                detected = self._get_detected_file(entry)
                if detected.file.suffix not in ARCHIVE_SUFFIXES:
                    yield detected
                    continue
                if depth == limits.MAX_ARCHIVE_DEPTH:
                    raise InputError(f"{entry.name} is inside {depth} other archives, which is the limit.")
                if depth == 0:
                    self._remaining_archive_bytes = limits.get_max_unpacked_bytes(detected.file.size)
                directory = self._create_directory()
                size = extract_archive(detected.file, directory, self._remaining_archive_bytes)
                self._remaining_archive_bytes -= size
                members = walk_files(PathEntry(entry.name, str(directory), is_directory=True))
                yield from self._expand_archives(members, depth + 1)

    def _get_detected_file(self, entry: PathEntry) -> DetectedFile:
        if entry.url not in self.detected_files:
            self.detected_files[entry.url] = DetectedFile(entry.to_input_file(), self.settings)
        return self.detected_files[entry.url]

    def _create_directory(self) -> Path:
        """Create `nested/input` in a new temporary directory, so that `../` patterns match no other temporary file."""
        self.temporary_directory.mkdir(parents=True, exist_ok=True)
        directory = Path(tempfile.mkdtemp(dir=self.temporary_directory.absolute()), "nested", "input")
        directory.mkdir(parents=True)
        return directory

    def _download_file(self, url: str) -> PathEntry:
        """Download `url`. URLs with the same parent share a local directory, so that they remain siblings."""
        parent, _, name = url.partition("#")[0].rpartition("/")
        name = unquote(name).replace("/", "_").replace("\0", "").strip(".")[-60:] or "index"
        if parent not in self._download_directories:
            self._download_directories[parent] = self._create_directory()
        if (path := self._download_directories[parent] / name).exists():
            path = self._create_directory() / name
        try:
            with (
                _disable_httpx_logging(),
                httpx.stream("GET", restore_url(url), follow_redirects=True, timeout=60) as response,
            ):
                if response.status_code != httpx.codes.OK:
                    raise InputError(f"Cannot download {url}: HTTP status {response.status_code}.")
                with path.open("wb") as stream:
                    for data in response.iter_bytes():
                        stream.write(data)
                        if stream.tell() > limits.get_max_unpacked_bytes(response.num_bytes_downloaded):
                            raise limits.build_compression_ratio_error(url)
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:  # The message may contain credentials.
            raise InputError(f"Cannot download {url}: {type(error).__name__}.") from None
        return PathEntry(url, str(path), is_directory=False)

    def __call__(self, detected: DetectedFile, pattern: str) -> list[DetectedFile]:
        """Return the files that match `pattern` relative to `detected`, as `SiblingFinder` specifies."""
        relative_path, _, name_pattern = pattern.rpartition("/")
        name, url = (
            _resolve_relative_path(path, relative_path) for path in (detected.file.name, detected.file.url)
        )
        if url not in self._listings:
            entries = list_directory(PathEntry(name, url, is_directory=True))
            self._listings[url] = [entry for entry in entries if not (entry.is_ignored or entry.is_directory)]
        name_pattern = strip_compression_suffix(name_pattern).lower()
        if (url, name_pattern) not in self._siblings:
            self._siblings[url, name_pattern] = [
                self._get_detected_file(entry)
                for entry in self._listings[url]
                if fnmatchcase(strip_compression_suffix(entry.basename).lower(), name_pattern)
            ]
        return list(self._siblings[url, name_pattern])


def _resolve_relative_path(location: str, relative_path: str) -> str:
    scheme, separator, path = location.rpartition("://")
    return scheme + separator + posixpath.normpath(posixpath.join(posixpath.dirname(path), relative_path))


@contextmanager
def _disable_httpx_logging() -> Iterator[None]:
    """Disable the httpx logger, which logs each request's full URL, including credentials."""
    logger = logging.getLogger("httpx")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def read_table(location: str | Path | InputFile, settings: ReaderSettings | None = None) -> pl.DataFrame:
    """Read the single table at `location` into memory, such as members, a calendar or a hold-out list.

    Returns:
        Trimmed string columns, without empty rows, empty unnamed columns or a final row of totals.

    Raises:
        InputError: `location` does not resolve to exactly one valid table, regardless of `skip_bad_files`.
    """
    settings = (settings or ReaderSettings()).model_copy(update={"skip_bad_files": False})
    with tempfile.TemporaryDirectory(prefix="dissensus-") as directory:
        if isinstance(location, InputFile):
            files = [location]
        else:
            files = [
                detected.file for detected in FileSearch(settings, Path(directory)).iter_files([location])
            ]
        if len(files) != 1:
            raise InputError(f"Expected one table, but found {len(files):,} files. Specify one of them.")
        frame = open_table(files[0], settings).read_frame()
    if frame.height and (frame.item(-1, 0) or "").casefold().rstrip(":") in _TOTAL_ROW_LABELS:
        frame = frame.head(-1)
    return pl.DataFrame([column for column in frame if column.count() or not is_unnamed(column.name)])
