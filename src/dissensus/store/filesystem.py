"""Atomic file operations on a local directory or an S3 prefix, with retries after transient errors."""

import json
import re
import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Self

import fsspec

from dissensus.atomic import replace_atomically
from dissensus.credentials import redact_url
from dissensus.errors import InputError, StoreError
from dissensus.retry import (
    RETRY_TIMEOUT_SECONDS,
    has_transient_status,
    is_replaced_object_error,
    is_storage_error,
    is_transient_error,
    retry_operation,
)


@dataclass(frozen=True)
class Store:
    """The root directory or S3 prefix of a store. It contains no credentials, so it can be sent to a worker.

    Each `name` parameter is a path relative to `url`. Methods raise StoreError if storage fails.
    """

    url: str
    retry_timeout: float = field(default=RETRY_TIMEOUT_SECONDS, compare=False)
    """Seconds for which to retry after transient errors."""

    @classmethod
    def from_location(cls, location: str | Path) -> Self:
        """Return the store at `location`, a local path or `s3://bucket/prefix`.

        Raises InputError if `location` has another protocol or contains credentials.
        """
        url = str(location).removeprefix("file://")
        if "://" not in url:
            return cls(str(Path(url).expanduser().resolve()))
        protocol, _, path = url.partition("://")
        if re.match(r"[^/]*[:@]", path):
            raise InputError("The store URL must be s3://bucket/prefix. Set credentials in the environment.")
        if protocol != "s3" or not path.strip("/"):
            raise InputError(f"Invalid store {redact_url(url)}: expected a directory or s3://bucket/prefix.")
        return cls(url.rstrip("/"))

    @property
    def is_local(self) -> bool:
        """Whether `url` is a local directory."""
        return "://" not in self.url

    @property
    def filesystem(self) -> fsspec.AbstractFileSystem:
        """The fsspec filesystem for `url`."""
        if self.is_local:
            return fsspec.filesystem("file", auto_mkdir=True)
        # A cached listing would omit objects written by other processes.
        return fsspec.filesystem("s3", use_listings_cache=False)

    def get_url(self, name: str) -> str:
        """Return the absolute path or URL of the file `name`."""
        return f"{self.url}/{name}"

    def check_writable(self) -> None:
        """Write and delete a probe file. A transient HTTP status is retried, but a connection error is not.

        Raises InputError for a wrong endpoint, a missing bucket, invalid credentials or a read-only directory.
        """
        try:
            replace(self, retry_timeout=0).write_probe()
        except StoreError as error:
            if not has_transient_status(error):
                raise InputError(str(error)) from None
            self.write_probe()

    def write_probe(self) -> None:
        """Write and delete a uniquely named file under `locks/`."""
        probe_name = f"locks/probe-{uuid.uuid4().hex}"
        self.write(probe_name, b"probe")
        self.delete(probe_name)

    def read(self, name: str) -> bytes | None:
        """Return the content of the file `name`, or None if it does not exist."""
        return self.apply_reader(name, lambda file: file.read())

    def read_json(self, name: str) -> Any:
        """Return the parsed file `name`, or None if it does not exist. Raises StoreError for invalid JSON."""
        if (content := self.read(name)) is None:
            return None
        try:
            return json.loads(content)
        except ValueError as error:
            raise StoreError(f"{self.get_url(name)} is not valid JSON: {error}.") from None

    def apply_reader[T](self, name: str, reader: Callable[[IO[bytes]], T]) -> T | None:
        """Open the file `name` and return `reader(file)`, or None if the file does not exist."""

        def read_file() -> T | None:
            url = self.get_url(name)
            try:
                with self.filesystem.open(url, "rb", block_size=2**18, cache_type="readahead") as file:
                    return reader(file)
            except FileNotFoundError, NotADirectoryError:
                return None

        return self.call_with_retry("read", read_file)

    def write(self, name: str, content: bytes | Path, durable: bool = True) -> None:
        """Atomically replace the file `name` with `content`: bytes, or the path of a local file to copy.

        With `durable`, a local file is flushed to disk, so that it persists after a power failure.
        """
        url = self.get_url(name)

        def write_file() -> None:
            if self.is_local:
                with replace_atomically(Path(url), fsync=durable) as temporary_path:
                    if isinstance(content, bytes):
                        temporary_path.write_bytes(content)
                    else:
                        shutil.copyfile(content, temporary_path)
            elif isinstance(content, bytes):
                self.filesystem.pipe_file(url, content)
            else:
                self.filesystem.put_file(str(content), url)

        self.call_with_retry("write to", write_file)

    def write_json(self, name: str, value: Any) -> None:
        """Atomically write `value` to the file `name` as JSON. Raises ValueError for NaN or infinity."""
        self.write(name, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False).encode())

    def create_exclusive(self, name: str, content: bytes) -> bool:
        """Write `content` to the file `name` unless it exists, and return whether it now contains `content`."""

        def create_file() -> bool:
            try:
                self.filesystem.pipe_file(self.get_url(name), content, mode="create")
            except OSError:  # s3fs raises a generic OSError when the precondition fails.
                if (existing_content := self.read(name)) is None:
                    raise
                return existing_content == content
            return True

        return self.call_with_retry("write to", create_file)

    def list_files(self, directory: str) -> dict[str, int]:
        """Return the size in bytes of each file under `directory`, keyed by its path relative to `url`."""
        entries = self.call_with_retry(
            "list", lambda: self.filesystem.find(self.get_url(directory), detail=True)
        )
        root = self.filesystem._strip_protocol(self.url)
        return {path[len(root) + 1 :]: info["size"] for path, info in sorted(entries.items())}

    def delete(self, name: str) -> None:
        """Delete the file `name` if it exists, and a local run directory that becomes empty."""

        def delete_file() -> None:
            if self.is_local:
                path = Path(self.get_url(name))
                path.unlink(missing_ok=True)
                if name.startswith("runs/") and not any(path.parent.iterdir()):
                    path.parent.rmdir()
            else:
                self.filesystem.rm_file(self.get_url(name))

        self.call_with_retry("delete from", delete_file)

    def call_with_retry[T](self, action: str, operation: Callable[[], T]) -> T:
        """Return `operation()`, retrying transient errors every second for `retry_timeout` seconds.

        Raises StoreError ("Cannot `action` the store") after the timeout, or immediately for any other
        storage error. Exceptions unrelated to storage propagate unchanged.
        """
        try:
            return retry_operation(
                operation,
                # Each heartbeat replaces a lock file, possibly during a read.
                lambda error: is_replaced_object_error(error) or is_transient_error(error),
                f"{action} the store {self.url}",
                self.retry_timeout,
            )
        except Exception as error:
            if is_storage_error(error):
                message = f"Cannot {action} the store {self.url}: {self._describe_error(error)}."
                raise StoreError(message) from error
            raise

    def _describe_error(self, error: Exception) -> str:
        cause = (getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")
        if not self.is_local and (isinstance(error, PermissionError) or "credentials" in cause):
            return f"{cause}. Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        return cause
