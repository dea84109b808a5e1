"""List and fingerprint files on the local filesystem and on S3."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from fsspec.core import url_to_fs

from dissensus.errors import InputError
from dissensus.io.integrity import access_input, fingerprint_local_file, get_object_version
from dissensus.io.source import InputFile
from dissensus.retry import has_transient_status

# Hidden files, editor locks and backups, operating system metadata, documentation, settings, and XML and CSV schemas.
_IGNORED_NAME = re.compile(
    r"\..*|#.*#|~\$.*|.*~|__macosx|__pycache__|_success|_(common_)?metadata|thumbs\.db|desktop\.ini"
    r"|(00)?read_?me([-_. ].*)?|(licen[cs]e|copying|codebook|changelog)(\.\w+)?|.*\.(md|toml)|dissensus-(out|demo)"
    r"|schema|.*\.(rng|rnc|xsd|dtd)|(.*\.)?csv-metadata\.json|datapackage\.json",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class PathEntry:
    """A listed file or directory. `name` is the path for messages; `size` and `etag` are set on S3 only."""

    name: str
    url: str
    is_directory: bool
    size: int = 0
    etag: str | None = None

    @property
    def basename(self) -> str:
        """The last component of `url`."""
        return self.url.rpartition("/")[2]

    @property
    def is_ignored(self) -> bool:
        """Whether directory listings omit this entry, as they do a hidden file or a README."""
        return bool(_IGNORED_NAME.fullmatch(self.basename))

    def to_input_file(self) -> InputFile:
        """Return the file with its fingerprint: the ETag on S3, otherwise a hash of the content.

        Raises:
            InputError: The entry is unreadable or is not a regular file.
        """
        if self.etag:
            return InputFile(self.name, self.url, self.size, self.etag)
        if not Path(self.url).is_file():
            raise InputError(f"{self.name} is a broken link, a pipe or a device, not a file.")
        return access_input(self.name, partial(fingerprint_local_file, self.name, self.url))


def _build_remote_entry(parent_url: str, info: dict[str, Any]) -> PathEntry:
    url = f"{parent_url.partition('://')[0]}://{info['name'].strip('/')}"
    return PathEntry(url, url, info["type"] == "directory", info.get("size") or 0, get_object_version(info))


def _build_local_entry(path: str) -> PathEntry:
    return PathEntry(str(Path(path)), os.path.abspath(path), Path(path).is_dir())  # noqa: PTH100


def _match_location(location: str) -> tuple[list[PathEntry], bool]:
    """Return the entries that `location` matches, and whether it was used as a glob."""
    patterns = [location.replace("[", "[[]"), location] if re.search(r"[*?[]", location) else []
    if "://" in location:
        filesystem, path = url_to_fs(location)
        filesystem.invalidate_cache()
        try:
            return [_build_remote_entry(location, filesystem.info(path))], False
        except FileNotFoundError:
            matches = (filesystem.glob(pattern, detail=True).values() for pattern in patterns)
        return [_build_remote_entry(location, info) for info in next(filter(None, matches), ())], True
    if os.path.lexists(location):
        return [_build_local_entry(location)], False
    paths = (glob.glob(pattern, recursive=True) for pattern in patterns)  # noqa: PTH207
    return [_build_local_entry(path) for path in next(filter(None, paths), ())], True


def expand_location(location: str) -> list[PathEntry]:
    """Return the entry at `location` or, if none exists, the entries that it matches as a glob, sorted by name.

    Brackets are matched literally first, then as character classes. Errors are those of `access_input`.
    """
    # A connection error at the first request usually means a wrong endpoint, so it is not retried.
    entries, is_glob = access_input(location, partial(_match_location, location), has_transient_status)
    if not is_glob:
        return entries
    literal_depth = len(Path(re.split(r"[*?]", location)[0] + "x").parts) - 1
    return [
        entry
        for entry in sorted(entries, key=attrgetter("name"))
        if not any(map(_IGNORED_NAME.fullmatch, Path(entry.name).parts[literal_depth:]))
        and not (entry.is_directory and "**" in location)  # `**` also matches the directory's files.
    ]


def list_directory(directory: PathEntry) -> list[PathEntry]:
    """Return the entries of `directory` sorted by name, or an empty list if it does not exist."""
    return sorted(access_input(directory.name, partial(_list_entries, directory)), key=attrgetter("name"))


def _list_entries(directory: PathEntry) -> list[PathEntry]:
    prefix = "" if directory.name == "." else directory.name.rstrip("/") + "/"
    try:
        if "://" in directory.url:
            filesystem, path = url_to_fs(directory.url)
            infos = [info for info in filesystem.ls(path, detail=True) if info["name"].strip("/") != path]
            return [_build_remote_entry(directory.url, info) for info in infos]
        with os.scandir(directory.url) as items:
            return [PathEntry(prefix + item.name, item.path, item.is_dir()) for item in items]
    except FileNotFoundError, NotADirectoryError:
        return []


def walk_files(entry: PathEntry, ancestors: frozenset[str] = frozenset()) -> Iterator[PathEntry]:
    """Yield the files under `entry` recursively, omitting ignored names and result stores.

    `ancestors` contains the resolved paths of the enclosing directories, to break symbolic link cycles.
    """
    if not entry.is_directory:
        yield entry
        return
    real_path = entry.url if "://" in entry.url else os.path.realpath(entry.url)
    children = [] if real_path in ancestors else list_directory(entry)
    names = {child.basename for child in children}
    if {"runs", "latest.json"} <= names or {"locks"} <= names <= {"locks", "cache", "runs", "pins"}:
        return
    for child in children:
        if not child.is_ignored:
            yield from walk_files(child, ancestors | {real_path})
