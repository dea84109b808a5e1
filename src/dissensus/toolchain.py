"""Installation of non-Python programs from conda-forge into the user's cache directory, on first use."""

import asyncio
import logging
import os
import re
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
lazy import rattler

from dissensus.errors import FitError

logger = logging.getLogger(__name__)


def get_cache_directory() -> Path:
    """Return the directory of installed and compiled programs: `DISSENSUS_CACHE`, or the platform's user cache."""
    return Path(os.environ.get("DISSENSUS_CACHE") or user_cache_path("dissensus")).expanduser().absolute()


def build_once(directory: Path, build: Callable[[Path], None]) -> Path:
    """Call `build(directory)` under a file lock unless an earlier call completed, and return `directory`.

    An interrupted build is deleted and repeated. The build runs in place, because installed programs record their
    own path. Raises FitError if it fails with OSError.
    """
    marker_path = directory / ".finished"
    if marker_path.exists():
        return directory
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_name(f"{directory.name}.lock")):
            if not marker_path.exists():
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                build(directory)
                marker_path.touch()
    except OSError as error:
        raise FitError(
            f"Cannot build {directory}: {error}. Set DISSENSUS_CACHE to another directory."
        ) from error
    return directory


def install_conda_environment(*specs: str) -> Path:
    """Install the conda-forge packages `specs`, such as `cmdstan=2.39.0`, once, and return the prefix.

    Executables are in its `bin` directory. Raises FitError if the installation fails.
    """

    def install_in_thread(prefix: Path) -> None:
        logger.warning("Installing %s from conda-forge into %s. This happens once.", ", ".join(specs), prefix)
        # The caller's thread may already run an event loop, as in a notebook.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, _install_packages(specs, prefix)).result()

    return build_once(
        get_cache_directory() / "conda" / re.sub(r"[^\w.-]+", "-", "-".join(sorted(specs))), install_in_thread
    )


async def _install_packages(specs: tuple[str, ...], prefix: Path) -> None:
    download_directory = get_cache_directory() / "downloads"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=download_directory / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=download_directory / "packages", show_progress=False)
    except Exception as error:  # rattler's errors share no base class.
        cause = " ".join(str(error).split())[:300]
        raise FitError(f"Cannot install {', '.join(specs)} from conda-forge: {cause}") from error
