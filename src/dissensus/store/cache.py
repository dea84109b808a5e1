"""A content-addressed cache of intermediate results, through which workers also exchange data.

An entry is a ZIP file of Arrow tables, NumPy arrays and JSON values. Each member can be read separately, and has a
checksum that detects corruption.
"""

import errno
import io
import json
import zipfile
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import polars as pl
from xxhash import xxh3_128_hexdigest

from dissensus.errors import StoreError
from dissensus.store.filesystem import Store

type CacheEntry = dict[str, Any]


class MissingCacheEntryError(StoreError):
    """A cache entry that an earlier stage wrote or verified is missing or corrupt."""


def compute_digest(*values: Any) -> str:
    """Return a 128-bit hexadecimal hash of `values`, which are JSON values or DataFrames."""

    def serialize_value(value: Any) -> str:
        if isinstance(value, pl.DataFrame):  # CSV is independent of the memory layout.
            return xxh3_128_hexdigest(value.write_csv().encode())
        return str(value)

    return xxh3_128_hexdigest(json.dumps(values, sort_keys=True, default=serialize_value).encode())


@dataclass(frozen=True)
class Cache:
    """The entries under `cache/` in `store`."""

    store: Store

    def put(self, key: str, entry: Mapping[str, Any]) -> None:
        """Write `entry`, a mapping from member name to DataFrame, array or JSON value, under `key`."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, value in entry.items():
                archive.writestr(*_encode_member(name, value))
            archive.writestr("index", "\n".join(archive.namelist()))
        self.store.write(f"cache/{key}", buffer.getvalue(), durable=False)

    def find(
        self, key: str, names: Collection[str] | None = None, verify_all_members: bool = False
    ) -> CacheEntry | None:
        """Return the entry `key`, or None if it is missing or a member that is read is corrupt.

        `names` restricts the result to those members. With `verify_all_members`, the checksums of the other members are
        verified too.
        """
        if names is None or verify_all_members:  # One request instead of several per member.
            content = self.store.read(f"cache/{key}")
            return None if content is None else _decode_entry(io.BytesIO(content), names, verify_all_members)
        return self.store.apply_reader(f"cache/{key}", lambda file: _decode_entry(file, names))

    def get(self, key: str, names: Collection[str] | None = None) -> CacheEntry:
        """Return the entry `key`, or its members `names`. Raises MissingCacheEntryError if `find` returns None."""
        if (entry := self.find(key, names)) is None:
            raise MissingCacheEntryError(
                f"The cache entry {key} was deleted or corrupted during the run. Run again."
            )
        return entry


def _encode_member(name: str, value: Any) -> tuple[str, bytes]:
    buffer = io.BytesIO()
    if isinstance(value, pl.DataFrame):
        value.write_ipc(buffer, compression="lz4", compat_level=pl.CompatLevel.oldest())
        return f"{name}.arrow", buffer.getvalue()
    if isinstance(value, np.ndarray):
        np.save(buffer, value, allow_pickle=False)
        return f"{name}.npy", buffer.getvalue()
    return f"{name}.json", json.dumps(value).encode()


_DECODERS: dict[str, Any] = {"arrow": pl.read_ipc, "npy": np.load, "json": json.load}


def _decode_entry(
    file: IO[bytes], names: Collection[str] | None, verify_all_members: bool = False
) -> CacheEntry | None:
    entry = {}
    try:
        with zipfile.ZipFile(file) as archive:
            # The ZIP central directory has no checksum, so corruption there could omit a member.
            for member in archive.read("index").decode().splitlines():
                name, _, extension = member.rpartition(".")
                if names is None or name in names:
                    entry[name] = _DECODERS[extension](io.BytesIO(archive.read(member)))
                elif verify_all_members:
                    archive.read(member)
    except zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, RuntimeError:
        return None
    except OSError as error:
        if error.errno != errno.EINVAL:  # A corrupt offset can point before the start of the file.
            raise
        return None
    return entry
