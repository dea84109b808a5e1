"""Library versions and source fingerprints, for cache keys, manifests and worker compatibility checks."""

import importlib.util
import platform
import re
from functools import cache
from importlib import metadata
from pathlib import Path

from xxhash import xxh3_64

_SHARED_MODULES = ("io", "text", "ordering", "export", "store", "pipeline")
RESULT_MODULES = {
    "speeches": (*_SHARED_MODULES, "polarization"),
    "votes": (*_SHARED_MODULES, "votes", "stan"),
    "members": (*_SHARED_MODULES, "agreement"),
}
"""For each analysis and their join, the subpackages and modules of dissensus whose source can change its results."""

# Libraries for scheduling, transport and the terminal. Their versions cannot change a result.
_INFRASTRUCTURE_LIBRARIES = {
    *("dask", "distributed", "filelock", "fsspec", "httpx", "joblib", "prefect"),
    *("psutil", "rich", "s3fs", "tenacity", "tomlkit", "typer", "uvicorn"),
}


@cache
def get_library_versions() -> dict[str, str]:
    """Return the installed versions of Python, dissensus and its direct dependencies, by name."""
    requirements = (line for line in metadata.requires("dissensus") or () if ";" not in line)
    names = ["dissensus", *(re.split(r"[^\w.-]", line)[0] for line in requirements)]
    python_version = ".".join(platform.python_version_tuple()[:2])  # It determines the Unicode tables.
    return {"python": python_version} | {name: metadata.version(name) for name in names}


@cache
def compute_code_fingerprint(analysis: str) -> str:
    """Return a hash of the source files and library versions that can change the results of `analysis`."""
    fingerprint = xxh3_64(repr(_get_result_library_versions()).encode())
    for module in RESULT_MODULES[analysis]:
        spec = importlib.util.find_spec(f"dissensus.{module}")
        assert spec and spec.origin
        origin = Path(spec.origin)
        for path in sorted(origin.parent.rglob("*")) if spec.submodule_search_locations else [origin]:
            if path.suffix in (".py", ".stan", ".csv"):
                fingerprint.update(path.read_bytes())
    return fingerprint.hexdigest()


def describe_installation() -> dict[str, str]:
    """Return the versions and code fingerprints that must be equal in every process of a run."""
    return (
        _get_result_library_versions()
        | {name: get_library_versions()[name] for name in ("dask", "distributed")}
        | {
            f"dissensus' code for {analysis}": compute_code_fingerprint(analysis)
            for analysis in RESULT_MODULES
        }
    )


def _get_result_library_versions() -> dict[str, str]:
    return {
        name: version
        for name, version in get_library_versions().items()
        if name not in _INFRASTRUCTURE_LIBRARIES
    }
