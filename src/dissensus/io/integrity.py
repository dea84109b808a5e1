"""Open input files so that every byte read is verified against the file's fingerprint."""

import errno
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any, BinaryIO, cast, override

from fsspec.core import url_to_fs
from xxhash import xxh3_64_digest, xxh3_128

from dissensus.errors import DissensusError, InputError, StoreError
from dissensus.io.limits import MEGABYTE
from dissensus.io.source import InputFile
from dissensus.retry import (
    RETRY_TIMEOUT_SECONDS,
    is_replaced_object_error,
    is_transient_error,
    retry_operation,
)

BLOCK_BYTES = MEGABYTE
"""The unit of verification, so that reading a part of a large file does not read all of it."""
_DIGEST_BYTES = 8


class InputChangedError(DissensusError):
    """An input file changed after it was fingerprinted.

    It is not an InputError, so that neither `skip_bad_files` nor format detection suppresses it.
    """


def access_input[T](
    name: str, operation: Callable[[], T], is_retryable: Callable[[BaseException], bool] = is_transient_error
) -> T:
    """Return `operation()`, which lists or reads the input `name`, retrying the errors that `is_retryable` accepts.

    Raises:
        StoreError: Such an error outlasts the retries. It is not an InputError, so that neither `skip_bad_files`
            nor format detection omits a valid file.
        InputError: Storage fails with another error, such as a denied permission.
    """
    try:
        return retry_operation(operation, is_retryable, f"read {name}", RETRY_TIMEOUT_SECONDS)
    except Exception as error:  # The S3 client's credential, parameter and connection errors are not OSError.
        if isinstance(error, DissensusError):
            raise
        cause = (getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")
        raise (StoreError if is_retryable(error) else InputError)(f"Cannot read {name}: {cause}.") from None


def fingerprint_local_file(name: str, path: str) -> InputFile:
    """Return the file at `path`, called `name`, with the hashes of its content. Raises OSError if it is unreadable."""
    digest, block_digests = xxh3_128(), bytearray()
    with Path(path).open("rb") as stream:
        while block := stream.read(BLOCK_BYTES):
            digest.update(block)
            block_digests += xxh3_64_digest(block)
        return InputFile(name, path, stream.tell(), digest.hexdigest(), bytes(block_digests))


def get_object_version(info: dict[str, Any]) -> str:
    """Return the ETag in the S3 metadata `info` or, if the server sends none, the key, size and time."""
    etag = str(info.get("ETag", "")).strip('"')
    return etag or f"{info['name']} {info.get('size')} {info.get('LastModified')}"


def open_verified(file: InputFile) -> BinaryIO:
    """Return a seekable stream of the stored bytes of `file`. A local file without `block_digests` is not verified.

    Raises:
        InputError: `file` cannot be opened.
        StoreError: Here or on a read, if S3 stays unavailable.
        InputChangedError: Here or on a read, if the content differs from the fingerprinted content.
    """
    stream = access_input(file.name, partial(_open_stream, file))
    if file.block_digests is None and "://" not in file.url:
        return cast(BinaryIO, stream)
    return cast(BinaryIO, io.BufferedReader(_VerifyingReader(stream, file)))


def _build_changed_error(file: InputFile) -> InputChangedError:
    return InputChangedError(
        f"{file.name} changed during the run. Run again when it is no longer being written."
    )


def _open_stream(file: InputFile) -> IO[bytes]:
    """Open `file` on disk or on S3. s3fs sends the ETag that it receives here as `If-Match` with every read.

    `fsspec.open` is avoided because it expands `file.url` as a glob.
    """
    if "://" not in file.url:
        return Path(file.url).open("rb")
    filesystem, path = url_to_fs(file.url)
    stream = filesystem.open(path, "rb")
    if file.block_digests is None and get_object_version(stream.details) != file.fingerprint:
        filesystem.invalidate_cache()  # This process may have listed an earlier version.
        stream = filesystem.open(path, "rb")
        if get_object_version(stream.details) != file.fingerprint:
            raise _build_changed_error(file)
    return stream


class _VerifyingReader(io.RawIOBase):
    """A reader of `stream` that returns no byte before its block is verified against `file`."""

    def __init__(self, stream: IO[bytes], file: InputFile) -> None:
        self.stream, self.file = stream, file
        self.position, self.block_index, self.block = 0, -1, memoryview(b"")

    @override
    def readable(self) -> bool:
        return True

    @override
    def seekable(self) -> bool:
        return True

    @override
    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self.position, self.file.size)[whence]) < 0:
            raise OSError(errno.EINVAL, "negative seek position")
        self.position = position
        return position

    @override
    def readinto(self, buffer: Any) -> int:
        if self.position >= self.file.size:
            return 0
        index, offset = divmod(self.position, BLOCK_BYTES)
        if index != self.block_index:
            if (block := access_input(self.file.name, partial(self._read_block, index))) is None:
                raise _build_changed_error(self.file)
            self.block_index, self.block = index, memoryview(block)
        data = self.block[offset : offset + len(buffer)]
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

    @override
    def close(self) -> None:
        self.stream.close()
        super().close()

    def _read_block(self, index: int) -> bytes | None:
        """Return block `index`, or None if it has changed."""
        try:
            self.stream.seek(index * BLOCK_BYTES)
            block = self.stream.read(BLOCK_BYTES)
        except OSError as error:
            if not is_replaced_object_error(error):
                raise
            return None
        if (digests := self.file.block_digests) is None:
            return block
        return block if digests.startswith(xxh3_64_digest(block), index * _DIGEST_BYTES) else None
