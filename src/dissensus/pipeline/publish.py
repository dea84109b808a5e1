"""The last stage: write a run's tables, manifest and report to a local directory, then upload them."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from dissensus.pipeline.analysis import AnalysisResult, check_result
from dissensus.pipeline.context import RunContext
from dissensus.pipeline.executor import CacheUsage
from dissensus.pipeline.speech_input import PINNED
from dissensus.provenance import compute_code_fingerprint, get_library_versions
from dissensus.report import build_report
from dissensus.store.cache import Cache
from dissensus.store.maintenance import get_usage_key
from dissensus.store.runs import FORMAT_VERSION, Run, get_analysis_manifests, upload_run, write_table
from dissensus.store.schemas import EXCLUSIONS, TABLES
lazy from dissensus.pipeline.members import JoinResult

_WRITER_THREAD_COUNT = 3


def publish_run(
    context: RunContext, results: Sequence[AnalysisResult], join: JoinResult | None, usage: CacheUsage
) -> str:
    """Write `results`, their `join`, a report and `usage` to the leased store of `context`, and return the run's id.

    Raises the errors of `write_run`, and StoreError if the store cannot be written or the lease was lost.
    """
    assert context.lease
    directory = context.temporary_directory / "run"
    run = write_run(context, results, join, usage, directory)
    (directory / "report.html").write_text(build_report(run), encoding="utf-8")
    Cache(context.store).put(get_usage_key(run.run_id), {"keys": sorted(usage.keys)})
    speeches = context.speeches
    pin_vocabulary = bool(speeches and speeches.settings.vocabulary_from == PINNED and not speeches.pinned)
    upload_run(context.lease, directory, run.manifest, pin_vocabulary=pin_vocabulary)
    return run.run_id


def write_run(
    context: RunContext,
    results: Sequence[AnalysisResult],
    join: JoinResult | None,
    usage: CacheUsage,
    directory: Path,
) -> Run:
    """Check `results`, write their tables and those of `join` to the new `directory`, and return a run that reads it.

    `context` and `usage` supply the manifest. Raises CheckError for an invalid table or result, and InputError if
    the input shrank since the previous run.
    """
    settings = context.settings
    for result in results:
        check_result(result, context.previous_manifests.get(result.name), settings)
    timings = {"seconds": round(time.monotonic() - context.start_time, 2), "stages": usage.stages}
    directory.mkdir()
    parts_by_table = {**result.tables for result in results} | (join.tables if join else {})

    def write_parts(name: str) -> dict[str, Any]:
        parts = (part() if callable(part) else part for part in parts_by_table[name])
        return write_table(TABLES[name], parts, directory)

    with ThreadPoolExecutor(_WRITER_THREAD_COUNT) as pool:
        tables = dict(zip(parts_by_table, pool.map(write_parts, parts_by_table), strict=True))
    tables[EXCLUSIONS.name] = write_table(EXCLUSIONS, map(_build_exclusions_table, results), directory)
    manifest = {
        "format_version": FORMAT_VERSION,
        "run_id": context.lease.run_id if context.lease else "in-memory",
        "created": datetime.now(UTC).isoformat(timespec="microseconds"),
        "seed": settings.seed,
        "settings": settings.model_dump(mode="json"),
        "versions": get_library_versions(),
        "tables": tables,
        "timings": timings,
        **{result.name: _build_manifest_section(result) for result in results},
        **({"members": join.metadata} if join else {}),
    }
    return Run(manifest, get_analysis_manifests(manifest), lambda _, name: (directory / name).read_bytes())


def _build_exclusions_table(result: AnalysisResult) -> pl.DataFrame:
    rows = [(result.name, reason, count) for reason, count in result.excluded.items()]
    schema = {"source": pl.String, "reason": pl.String, "count": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row").sort("count", "reason", descending=[True, False])


def _build_manifest_section(result: AnalysisResult) -> dict[str, Any]:
    return {
        "rows_read": result.rows_read,
        "rows_used": result.rows_used,
        "rows_excluded": result.excluded.total(),
        "notices": result.notices,
        "code": compute_code_fingerprint(result.name),
        **result.metadata,
    }
