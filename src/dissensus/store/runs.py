"""Reading, publishing and pinning the runs of a store."""

import hashlib
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dissensus.errors import InputError, StoreError
from dissensus.store.filesystem import Store
from dissensus.store.lease import RUN_ID_PATTERN, Lease
from dissensus.store.schemas import ANALYSIS_BY_TABLE, ANALYSIS_TABLES, EXCLUSIONS, TABLES
from dissensus.store.schemas.base import TableSchema

FORMAT_VERSION = 1
type Manifest = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Run:
    """The result tables and manifests of a run."""

    manifest: Manifest
    manifests: dict[str, Manifest]
    """For each analysis (`speeches`, `votes`), the manifest of the run that supplies its tables."""
    read: Callable[[str, str], bytes | None]
    """A function from a run id and a file name to the file's content, or None if it does not exist."""

    @property
    def run_id(self) -> str:
        """The id in `manifest`."""
        return self.manifest["run_id"]

    @property
    def join_metadata(self) -> dict[str, Any]:
        """The manifest's `members` section, with the counts and notices of the join of speeches to votes, or {}."""
        return (self._joint_manifest or {}).get("members", {})

    @property
    def _joint_manifest(self) -> Manifest | None:
        """The manifest of the run that supplies both analyses. A later run of only one invalidates the join."""
        speeches, votes = self.manifests.get("speeches"), self.manifests.get("votes")
        return votes if speeches and votes and speeches["run_id"] == votes["run_id"] else None

    @property
    def table_names(self) -> list[str]:
        """The names that `table` accepts."""
        return [name for name in TABLES if name == EXCLUSIONS.name or self._find_manifest(name)]

    def table(self, name: str) -> pa.Table:
        """Return the table `name` as an Arrow table. Convert it with `.to_pandas()` or `polars.from_arrow`.

        Raises InputError if `name` is not in `table_names`, and StoreError if its file is missing or fails
        its checksum.
        """
        if name == EXCLUSIONS.name:
            tables = {source: self._read_table(manifest, name) for source, manifest in self.manifests.items()}
            return pa.concat_tables(
                table.filter((pl.Series(table["source"]) == source).to_arrow())
                for source, table in tables.items()
            )
        if manifest := self._find_manifest(name):
            return self._read_table(manifest, name)
        raise InputError(f"Run {self.run_id} has no table {name}. It has {', '.join(self.table_names)}.")

    def frame(self, name: str) -> pl.DataFrame:
        """Return the table `name` as a polars DataFrame. Raises the same exceptions as `table`."""
        return pl.DataFrame(self.table(name))

    def count_rows(self, name: str) -> int:
        """Return the row count of the table `name`. Raises InputError if it is not in `table_names`."""
        manifest = None if name == EXCLUSIONS.name else self._find_manifest(name)
        return manifest["tables"][name]["rows"] if manifest else len(self.table(name))

    def _find_manifest(self, table_name: str) -> Manifest | None:
        analysis = ANALYSIS_BY_TABLE.get(table_name)
        manifest = self.manifests.get(analysis) if analysis else self._joint_manifest
        return manifest if manifest and table_name in manifest["tables"] else None

    def _read_table(self, manifest: Manifest, name: str) -> pa.Table:
        run_id = manifest["run_id"]
        content = self.read(run_id, f"{name}.parquet")
        if content is None or hashlib.sha256(content).hexdigest() != manifest["tables"][name]["sha256"]:
            raise StoreError(f"Table {name} of run {run_id} is missing, or changed since the run.")
        return pq.ParquetFile(pa.BufferReader(content)).read()  # `pq.read_table` has a slow first call.

    def __repr__(self) -> str:
        return f"<dissensus run {self.run_id}: {', '.join(self.table_names)}>"


def get_analysis_manifests(manifest: Manifest) -> dict[str, Manifest]:
    """Map the name of each analysis that `manifest` contains to `manifest`, as in `Run.manifests`."""
    return {analysis: manifest for analysis in ANALYSIS_TABLES if manifest.get(analysis)}


def open_store(location: str | Path) -> Store:
    """Return the store at `location` for interactive use, without retries.

    Raises InputError if `location` is invalid or has no published run.
    """
    store = Store(Store.from_location(location).url, retry_timeout=0)
    if not read_latest(store):
        raise InputError(f"No run is published in {store.url}.")
    return store


def load_run(location: str | Path | Store, run_id: str | None = None) -> Run:
    """Return the run `run_id` of the store at `location`; by default, the latest tables of each analysis.

    Raises InputError if the run does not exist or has a newer format version.
    """
    store = location if isinstance(location, Store) else open_store(location)

    def read_file(run_id: str, name: str) -> bytes | None:
        return store.read(f"runs/{run_id}/{name}")

    if run_id is not None:
        manifest = read_manifest(store, run_id)
        return Run(manifest, get_analysis_manifests(manifest), read_file)
    latest = read_latest(store)
    manifests = {run_id: read_manifest(store, run_id) for run_id in set(latest.values()) if run_id}
    by_analysis = {analysis: manifests[latest[analysis]] for analysis in ANALYSIS_TABLES if latest[analysis]}
    return Run(manifests[latest["run_id"]], by_analysis, read_file)


def read_latest(store: Store) -> dict[str, Any]:
    """Return the run ids in `latest.json` under `run_id`, `speeches` and `votes`, or {} if `store` is empty.

    Raises InputError if the file has another structure.
    """
    latest = store.read_json("latest.json") or {}
    if latest and not (isinstance(latest, dict) and isinstance(latest.get("run_id"), str)):
        raise InputError(f"{store.get_url('latest.json')} was not written by dissensus. Use another --out.")
    return {key: latest.get(key) for key in ("run_id", *ANALYSIS_TABLES)} if latest else {}


def read_manifest(store: Store, run_id: str) -> Manifest:
    """Return the manifest of `run_id`. Raises InputError if it is missing or has a newer format version."""
    is_valid_id = re.fullmatch(RUN_ID_PATTERN, run_id)
    manifest = store.read_json(f"runs/{run_id}/manifest.json") if is_valid_id else None
    if manifest is None:
        raise InputError(f"There is no run {run_id} in {store.url}. `dissensus runs` lists them.")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"Run {run_id} has store format {manifest['format_version']}, and this dissensus reads up to "
            f"{FORMAT_VERSION}. Upgrade dissensus."
        )
    return manifest


def list_runs(store: Store) -> list[Manifest]:
    """Return the manifests in `store`, oldest first. A run directory without one is incomplete and skipped."""
    matches = (
        re.fullmatch(rf"runs/({RUN_ID_PATTERN})/manifest.json", name) for name in store.list_files("runs")
    )
    manifests = (read_manifest(store, match[1]) for match in matches if match)
    return sorted(manifests, key=lambda manifest: manifest["created"])


def write_table(schema: TableSchema, parts: Iterable[pl.DataFrame], directory: Path) -> dict[str, Any]:
    """Validate `parts` against `schema`, and write them to one Parquet file in `directory`.

    Each part is loaded while a background thread writes the previous one. Returns the manifest entry, with
    `rows` and `sha256`. Raises CheckError if a part violates `schema`.
    """

    def convert_frame(frame: pl.DataFrame) -> pa.Table:
        return schema.validate_frame(frame).rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())

    path = directory / f"{schema.name}.parquet"
    arrow_schema = convert_frame(schema.create_empty_frame()).schema
    # Dictionary encoding of unique values doubles the write time and increases the file size.
    dictionary_columns = [c.name for c in schema.columns if not c.type.is_float() and c.name != "speech_id"]
    row_count = 0
    with (
        pq.ParquetWriter(path, arrow_schema, compression="zstd", use_dictionary=dictionary_columns) as writer,
        ThreadPoolExecutor(1) as executor,
    ):
        pending_write = executor.submit(lambda: None)
        for part in map(convert_frame, parts):
            pending_write.result()
            pending_write = executor.submit(writer.write_table, part)
            row_count += len(part)
        pending_write.result()
    with path.open("rb") as file:
        return {"rows": row_count, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


def upload_run(lease: Lease, directory: Path, manifest: Manifest, pin_vocabulary: bool = False) -> None:
    """Publish the files in `directory` and `manifest` as the run of `lease`.

    `latest.json` is written last, so readers load the previous run until this one is complete.
    With `pin_vocabulary`, the run becomes the source of the store's pinned vocabulary.
    Raises StoreError if a write fails or the lease has expired.
    """
    store, run_id = lease.store, lease.run_id
    lease.check_ownership()
    for path in sorted(directory.iterdir()):
        store.write(f"runs/{run_id}/{path.name}", path)
    lease.check_ownership()
    store.write_json(f"runs/{run_id}/manifest.json", manifest)
    if pin_vocabulary:
        pin_run(store, run_id, vocabulary=True)
    latest = dict.fromkeys(["run_id", *ANALYSIS_TABLES]) | read_latest(store)
    latest |= dict.fromkeys(["run_id", *get_analysis_manifests(manifest)], run_id)
    store.write_json("latest.json", latest)


def list_pinned_runs(store: Store) -> dict[str, bool]:
    """Map the id of each pinned run in `store` to whether it is the source of the pinned vocabulary."""
    names = (name for name in store.list_files("pins") if name.endswith(".json"))
    return {Path(name).stem: store.read_json(name)["vocabulary"] for name in names}


def get_vocabulary_run_id(store: Store) -> str | None:
    """Return the id of the run that `vocabulary_from = "pinned"` refers to in `store`, or None."""
    return next((run_id for run_id, is_source in list_pinned_runs(store).items() if is_source), None)


def pin_run(store: Store, run_id: str, vocabulary: bool = False) -> None:
    """Exclude `run_id` from pruning. With `vocabulary`, also make it the source of the pinned vocabulary.

    Raises InputError if the run does not exist.
    """
    read_manifest(store, run_id)
    is_source = vocabulary or run_id == get_vocabulary_run_id(store)
    store.write_json(f"pins/{run_id}.json", {"vocabulary": is_source})


def unpin_run(store: Store, run_id: str) -> None:
    """Delete the pin of `run_id`. Raises InputError if the run is not pinned."""
    if run_id not in list_pinned_runs(store):
        raise InputError(f"Run {run_id} is not pinned in {store.url}.")
    store.delete(f"pins/{run_id}.json")
