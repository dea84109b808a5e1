"""The temporary directory of a run, which a later run deletes if this one is killed."""

import contextlib
import fcntl
import os
import shutil
import socket
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

_PREFIX = f"dissensus-run-{os.getuid()}-{zlib.crc32(socket.gethostname().encode()):08x}-"
"""A lock is visible only on its own host, so hosts that share the temporary directory use different prefixes."""
_MIN_AGE_SECONDS = 60  # A new directory is not locked yet.


@contextlib.contextmanager
def create_run_directory() -> Iterator[Path]:
    """Delete the temporary directories of killed runs, then yield a new one and delete it on exit.

    Each directory is locked while in use, and the kernel releases the lock however the process ends.
    """
    for directory in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # A live run holds the lock.
            if time.time() - directory.lstat().st_mtime > _MIN_AGE_SECONDS:
                with _lock_directory(directory):
                    shutil.rmtree(directory)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX) as name,
        contextlib.ExitStack() as stack,
    ):
        with contextlib.suppress(
            OSError
        ):  # On a filesystem without locks, no other run can delete it either.
            stack.enter_context(_lock_directory(Path(name)))
        yield Path(name)


@contextlib.contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
