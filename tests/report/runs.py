"""Runs with replaced tables or manifest values, for cases that are slow or rare in a real run."""

import copy
import hashlib
import io

import polars as pl

from dissensus.api import Results
from dissensus.store.schemas import ANALYSIS_BY_TABLE, TABLES

HTML_INJECTION = "</script><b>x"
EVENT = "reform '\"\\]$&"
"""A label that would end a string or an array in a Vega expression."""


def build_run(manifests, tables):
    """Return a run of copies of `manifests` whose tables are exactly `tables`: name -> frame."""
    manifests, files = copy.deepcopy(manifests), {}
    for manifest in manifests.values():
        manifest["tables"] = {}
    for name, frame in tables.items():
        table = TABLES[name].validate_frame(frame)
        table.write_parquet(content := io.BytesIO())
        files[f"{name}.parquet"] = content.getvalue()
        entry = {"rows": table.height, "sha256": hashlib.sha256(content.getvalue()).hexdigest()}
        for manifest in manifests.values():
            manifest["tables"][name] = entry
            manifest["run_id"] = "modified"
    return Results(next(iter(manifests.values())), manifests, lambda _, name: files.get(name))


def load_tables(run):
    return {name: run.frame(name) for name in run.table_names}


def modify_run(run, transform=lambda name, table: table, analyses=("speeches", "votes"), **metadata):
    """Return `run` restricted to `analyses`, with `transform` applied to each table and `metadata` in the manifests."""
    manifests = {
        analysis: manifest | {analysis: manifest[analysis] | metadata.get(analysis, {})}
        for analysis, manifest in run.manifests.items()
        if analysis in analyses
    }
    tables = {
        name: transform(name, table)
        for name, table in load_tables(run).items()
        if name == "exclusions" or ANALYSIS_BY_TABLE.get(name) in manifests or len(manifests) == 2
    }
    return build_run(manifests, tables)


def add_tables(run, **tables):
    return build_run(run.manifests, load_tables(run) | tables)


def replace_tables(**tables):
    return lambda name, table: tables.get(name, table)


def replace_series(run, *rows, metadata=None, **tables):
    """Return a speech run whose `polarization` table contains only `rows`, each merged with default values."""
    defaults = {
        "party_a": "left",
        "party_b": "right",
        "measure": "new_speaker_accuracy",
        "value": 0.7,
        "placebo": 0.5,
        "n_speeches": 900,
        "n_speakers": 40,
        "n_training": 500,
        "classifier": "logistic",
        "start_date": None,
        "end_date": None,
        "complete": True,
        "thin": False,
    }
    full_rows = [defaults | row for row in rows]
    order = sorted({row["period"] for row in full_rows})
    polarization = pl.DataFrame(
        [
            {
                "low": row["value"] - 0.05,
                "high": row["value"] + 0.05,
                "period_order": order.index(row["period"]) + 1,
            }
            | row
            for row in full_rows
        ]
    )
    manifest = run.manifests["speeches"]
    manifest = manifest | {"speeches": manifest["speeches"] | {"pairs": []} | (metadata or {})}
    retained = {name: run.frame(name) for name in ("vocabulary", "exclusions")}
    return build_run({"speeches": manifest}, retained | tables | {"polarization": polarization})


def replace_strings(run, names):
    """Return `run` with the mapping `names` applied to every string column."""
    return modify_run(run, lambda _, table: table.with_columns(pl.col(pl.String).replace(names)))
