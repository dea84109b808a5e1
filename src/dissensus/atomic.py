"""Atomic replacement of a local file."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replace_atomically(path: Path, *, fsync: bool = False) -> Iterator[Path]:
    """Yield a temporary sibling path to write, and rename it to `path` if the block succeeds.

    Missing parent directories are created. With `fsync`, the content is flushed to disk before the rename.
    Raises OSError if the file cannot be written; `path` is then unchanged.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        yield temporary_path
        if fsync:
            with temporary_path.open("rb+") as file:
                os.fsync(file)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
