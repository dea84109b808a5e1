"""The governments, elections and events that fall within a run's speeches."""

import polars as pl

from dissensus.io.calendar import get_calendar_events
from dissensus.report.data import RunData
from dissensus.report.formatting import format_enumeration

_COLUMNS = ("kind", "date", "label")


def load_calendar(data: RunData) -> pl.DataFrame:
    """Return the `kind` (`government`, `election`, `event`), `date` and `label` of what happened during the speeches.

    The built-in calendar applies if all bodies share it. Otherwise governments come from the manifest.
    """
    metadata = data.get_metadata("speeches")
    first, *others = map(get_calendar_events, metadata["bodies"] or [None])
    builtin = (first if all(first.equals(other) for other in others) else first.clear()).select(*_COLUMNS)
    if data.get_settings("speeches").get("governments"):
        builtin = builtin.remove(kind="government")
    rows = [("event", day, label) for label, day in data.get_settings("speeches").get("events", {}).items()]
    if "government" not in builtin["kind"]:
        rows += [
            ("government", *change) for change in _list_government_changes(metadata.get("governments") or [])
        ]
    recorded = pl.DataFrame(rows, dict.fromkeys(_COLUMNS, pl.String), orient="row")
    return pl.concat([builtin, recorded.with_columns(pl.col("date").str.to_date())]).sort(
        "date", maintain_order=True
    )


def _list_government_changes(terms: list[dict[str, str | None]]) -> list[tuple[str, str]]:
    """Return (ISO date, governing parties) for each date on which the parties in office in `terms` change."""
    spans = [(term["party"], term["from"] or "0001-01-01", term["to"] or "9999-12-31") for term in terms]
    changes: list[tuple[str, str]] = []
    for day in sorted({*(start, end) for _, start, end in spans}):
        label = format_enumeration(sorted({str(party) for party, start, end in spans if start <= day < end}))
        if not changes or label != changes[-1][1]:
            changes.append((day, label))
    return changes
