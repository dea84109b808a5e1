"""Differences between two runs, and their causes: input, settings or code."""

import codecs
from dataclasses import dataclass
from typing import Any

import polars as pl

from dissensus.store.runs import Manifest, Run

_TOLERANCE = 1e-9
_INPUT_SETTINGS = {"paths", "members"}  # A change to these is reported as an input change.
_SERIES = {
    "speeches": ("polarization", pl.format("{} ({} / {})", "measure", "party_a", "party_b"), "value"),
    "votes": ("dimensionality", pl.lit("entropy"), "entropy"),
}


@dataclass(frozen=True)
class RunDiff:
    """The changed values between two runs, and messages that summarize them and their causes."""

    values: pl.DataFrame
    """`half, series, period, change, before, after, cause`: one row per new, removed or revised value."""
    messages: list[str]


def diff_runs(before: Run, after: Run) -> RunDiff:
    """Return the changes from `before` to `after` in polarization and entropy, for the analyses in both runs."""
    values, messages = [], []
    for analysis in _SERIES:
        if analysis in before.manifests and analysis in after.manifests:
            causes = _find_causes(analysis, before.manifests[analysis], after.manifests[analysis])
            cause = pl.lit(", ".join(causes) or "unknown")
            values.append(_find_changed_values(analysis, before, after).with_columns(cause=cause))
            messages.append(f"{analysis.capitalize()}: {_describe_changes(values[-1])}.")
            messages += [f"The {kind} changed: {details}." for kind, details in causes.items()]
    if not values:
        return RunDiff(pl.DataFrame(), ["One run measured speeches and the other votes."])
    return RunDiff(pl.concat(values), messages)


def _find_changed_values(analysis: str, before: Run, after: Run) -> pl.DataFrame:
    table, series, value = _SERIES[analysis]
    old, new = (
        run.frame(table).select("period", "period_order", series=series, value=value)
        for run in (before, after)
    )
    joined = new.join(old, on=["series", "period"], how="full", coalesce=True, suffix="_before")
    change = (
        pl.when(pl.col("value_before").is_null()).then(pl.lit("new"))
        .when(pl.col("value").is_null()).then(pl.lit("removed"))
        .when((pl.col("value") - pl.col("value_before")).abs() > _TOLERANCE).then(pl.lit("revised"))
    )  # fmt: skip
    return (
        joined.sort(pl.coalesce("period_order", "period_order_before"), "period", "series")
        .select(
            pl.lit(analysis).alias("half"),
            "series",
            "period",
            change=change,
            before="value_before",
            after="value",
        )
        .drop_nulls("change")
    )


def _describe_changes(values: pl.DataFrame) -> str:
    phrases = []
    for change in ("new", "removed", "revised"):
        if periods := values.filter(change=change)["period"].unique(maintain_order=True).to_list():
            phrases.append(
                f"{change} values in {', '.join(periods) if len(periods) < 5 else f'{len(periods)} periods'}"
            )
    if max_difference := (values["after"] - values["before"]).abs().max():
        phrases[-1] += f", by up to {max_difference:.2g}"  # type: ignore[str-bytes-safe]
    return "; ".join(phrases) or "no value changed"


def _find_causes(analysis: str, before: Manifest, after: Manifest) -> dict[str, str]:
    """Map each of `input`, `settings` and `code` that differs between `before` and `after` to a description."""
    causes = {}
    old_files, new_files = (
        {file["fingerprint"]: file["name"] for file in manifest[analysis]["inputs"]}
        for manifest in (before, after)
    )
    added_names = {new_files[fingerprint] for fingerprint in new_files.keys() - old_files.keys()}
    removed_names = {old_files[fingerprint] for fingerprint in old_files.keys() - new_files.keys()}
    files = {
        "added": added_names - removed_names,
        "changed": added_names & removed_names,
        "removed": removed_names - added_names,
    }
    changes = [f"{_describe_files(sorted(names))} {verb}" for verb, names in files.items() if names]
    changes += [
        f"the table {name}"
        for name in _find_changed_keys(before[analysis]["tables_given"], after[analysis]["tables_given"])
    ]
    if changes:
        causes["input"] = ", ".join(changes)
    changed_keys = _find_changed_keys(
        *(_normalize_settings(run["settings"][analysis]) for run in (before, after))
    )
    settings = [f"{analysis}.{key}" for key in changed_keys if key not in _INPUT_SETTINGS]
    if settings := settings + ["seed"] * (before["seed"] != after["seed"]):
        causes["settings"] = ", ".join(settings)
    if before[analysis]["code"] != after[analysis]["code"]:
        causes["code"] = ", ".join(_find_changed_keys(before["versions"], after["versions"])) or "dissensus"
    if (
        not causes
        and analysis == "speeches"
        and before["tables"]["vocabulary"] != after["tables"]["vocabulary"]
    ):
        causes["settings"] = "another vocabulary is pinned"
    return causes


def _normalize_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` with `encoding` as a codec name. Manifests record its default as `utf-8` or as null."""
    return settings | {"encoding": codecs.lookup(settings.get("encoding") or "utf-8").name}


def _find_changed_keys(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return sorted(key for key in before.keys() & after.keys() if before[key] != after[key])


def _describe_files(files: list[str]) -> str:
    return files[0].rpartition("/")[2] if len(files) == 1 else f"{len(files)} files"
