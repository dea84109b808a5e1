"""Decompress files and extract archives within the size limits."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, BinaryIO, cast

from dissensus.errors import InputError
from dissensus.io import limits
from dissensus.io.integrity import open_verified
from dissensus.io.source import InputFile

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz")

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
}
_DECOMPRESSION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_LOOKAHEAD_RATIO = 100
_LOOKAHEAD_MIN_BYTES = 4 * limits.MEGABYTE


class _SizeLimitedReader(io.RawIOBase):
    """Wrapper of a decompression stream that enforces `limits.get_max_unpacked_bytes` on the stored bytes read so far.

    Parsing is much slower than decompressing. With `look_ahead`, once the ratio exceeds `_LOOKAHEAD_RATIO`, the
    entire file is checked before the caller parses more of it.
    """

    def __init__(
        self, stream: IO[bytes], stored_stream: IO[bytes], file: InputFile, look_ahead: bool
    ) -> None:
        self.stream, self.stored_stream, self.file = stream, stored_stream, file
        self.look_ahead, self.byte_count = look_ahead, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self.stream.read(min(len(buffer), limits.MEGABYTE))
        except (OSError, *_DECOMPRESSION_ERRORS) as error:
            raise InputError(f"{self.file.name} is truncated or corrupt: {error}.") from None
        self.byte_count += len(data)
        if self.byte_count > limits.get_max_unpacked_bytes(stored_count := self.stored_stream.tell()):
            raise limits.build_compression_ratio_error(self.file.name)
        if self.look_ahead and self.byte_count > max(_LOOKAHEAD_MIN_BYTES, _LOOKAHEAD_RATIO * stored_count):
            self.look_ahead = False
            _check_unpacked_size(self.file)
        buffer[: len(data)] = data
        return len(data)


def _check_unpacked_size(file: InputFile) -> None:
    with _open_decompressed(file, look_ahead=False) as stream:
        while stream.read(limits.MEGABYTE):
            pass


def open_input(file: InputFile) -> AbstractContextManager[BinaryIO]:
    """Open `file` as a binary stream, decompressed according to its magic number.

    The stream is seekable only if `file` is not compressed.

    Raises:
        InputError: `file` cannot be opened, is corrupt, or exceeds `limits.MAX_COMPRESSION_RATIO`.
        InputChangedError: The content differs from the fingerprinted content.
    """
    return _open_decompressed(file, look_ahead=True)


@contextmanager
def _open_decompressed(file: InputFile, *, look_ahead: bool) -> Iterator[BinaryIO]:
    with ExitStack() as stack:
        stream = stack.enter_context(open_verified(file))
        head = stream.read(6)
        stream.seek(0)
        for magic_number, open_compressed in _DECOMPRESSORS.items():
            if head.startswith(magic_number):
                decompressed = stack.enter_context(open_compressed(stream))
                reader = _SizeLimitedReader(decompressed, stream, file, look_ahead)
                stream = cast(BinaryIO, io.BufferedReader(reader))
        yield stream


@contextmanager
def open_seekable(file: InputFile) -> Iterator[BinaryIO]:
    """Open `file` as `open_input` does, but decompress it into memory if necessary, so that the stream can seek."""
    with open_input(file) as stream:
        yield stream if stream.seekable() else io.BytesIO(read_all_bytes(file))


def read_all_bytes(file: InputFile) -> bytes:
    """Return the decompressed content of `file`. Raises InputError above `limits.MAX_IN_MEMORY_BYTES`."""
    content = io.BytesIO()
    with open_input(file) as stream:
        while data := stream.read(16 * limits.MEGABYTE):
            content.write(data)
            if content.tell() > limits.MAX_IN_MEMORY_BYTES:
                raise limits.build_size_error(file.name)
    return content.getvalue()


def extract_archive(archive: InputFile, directory: Path, max_bytes: int) -> int:
    """Extract the zip or tar file `archive` into `directory`, and return the number of bytes written.

    Raises:
        InputError: `archive` is empty or corrupt, exceeds `max_bytes` or `limits.MAX_ARCHIVE_MEMBERS`, or contains
            a link, a duplicate name or a path outside `directory`.
    """
    member_count = total_bytes = 0

    def validate_member(name: str, size: int) -> str:
        nonlocal member_count, total_bytes
        # zipfile and tarfile both stop reading a member at its declared size.
        member_count, total_bytes = member_count + 1, total_bytes + size
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise InputError(f"{archive.name} contains {name!r}, a path outside the extraction directory.")
        if member_count > limits.MAX_ARCHIVE_MEMBERS:
            raise InputError(f"{archive.name} has over {member_count - 1:,} files, which is the limit.")
        if total_bytes > max_bytes:
            raise limits.build_compression_ratio_error(archive.name)
        if (directory / path).exists():
            raise InputError(f"{archive.name} contains two files named {name!r}.")
        return str(path)

    try:
        (_extract_zip if archive.suffix == ".zip" else _extract_tar)(archive, directory, validate_member)
    except (tarfile.TarError, zipfile.BadZipFile, *_DECOMPRESSION_ERRORS) as error:
        raise InputError(f"{archive.name} is truncated or corrupt: {error}.") from None
    except (OSError, RuntimeError) as error:  # A full disk, encryption or an unsupported compression method.
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot extract {archive.name}: {reason}.") from None
    if not member_count:
        raise InputError(f"{archive.name} is empty.")
    return total_bytes


def _extract_zip(archive: InputFile, directory: Path, validate_member: Callable[[str, int], str]) -> None:
    with open_verified(archive) as stream, zipfile.ZipFile(stream) as zip_file:
        for member in zip_file.infolist():
            if not member.is_dir():
                member.filename = validate_member(member.filename, member.file_size)
                zip_file.extract(member, directory)


def _extract_tar(archive: InputFile, directory: Path, validate_member: Callable[[str, int], str]) -> None:
    with open_input(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar_file:
        for member in tar_file:
            if member.isfile():
                member.name = validate_member(member.name, member.size)
                tar_file.extract(member, directory, set_attrs=False, filter="data")
            elif not member.isdir():
                raise InputError(f"{archive.name} contains {member.name!r}, which is a link or a device.")
        # tarfile treats a missing or corrupt header as the end of the archive, so check the zero block.
        if tar_file.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("the end-of-archive marker is missing")
        # The decompressor verifies its checksum at the end of the stream.
        while stream.read(limits.MEGABYTE):
            pass
