"""The report's account of the input: notices, excluded rows, and the diagnostics of the vote model."""

from typing import Any

import polars as pl

from dissensus.report.data import RunData
from dissensus.report.formatting import format_count, format_enumeration
from dissensus.report.periods import IS_FULL_PERIOD

_DIAGNOSTIC_LABELS = {
    "method": "Method",
    "converged": "Converged",
    "iterations": "Iterations",
    "chains": "Chains",
    "draws": "Draws",
    "r_hat": "Largest R-hat",
    "effective_sample_size": "Smallest effective sample size",
    "divergences": "Divergent draws",
    "n_dimensions": "Dimensions kept",
    "n_blocs": "Blocs",
    "n_held_out": "Votes held out",
    "macro_f1": "Macro F1 on those",
    "log_loss": "Log loss on those",
}


def describe_input(data: RunData, analysis: str) -> str:
    """Return the size of the input of `analysis`, such as `1,200 votes by 30 voters in 4 periods`."""
    metadata = data.get_metadata(analysis)
    periods = format_count(data.periods[analysis].table.height, "period")
    if analysis == "speeches":
        noun, authors = "speech", format_enumeration(metadata["parties"])
    else:
        noun, authors = "vote", format_count(metadata["diagnostics"]["n_voters"], "voter")
    return f"{format_count(metadata['rows_used'], noun)} by {authors} in {periods}"


def list_caveats(data: RunData, analysis: str) -> list[str]:
    """Return the notices of `analysis`, and caveats on thin or unfinished periods and on changes of source."""
    metadata = data.get_metadata(analysis)
    periods = data.load_table("polarization" if analysis == "speeches" else "dimensionality").sort(
        "period_order"
    )
    if analysis == "speeches" and data.pairs:
        periods = periods.filter(pair=next(iter(data.pairs)))
    flagged = {
        "Thin, with too little data to compare": periods.filter("thin"),
        "Unfinished, as far as the input tells": periods.filter(~pl.col("complete")),
    }
    sentences = [
        f"{flag}: {format_enumeration(map(data.periods[analysis].format_phrase, labels), 8)}."
        for flag, rows in flagged.items()
        if len(labels := rows["period"].unique(maintain_order=True))
    ]
    if sentences and periods.select(IS_FULL_PERIOD.any()).item():
        sentences.append("Such periods are drawn hollow, and are excluded from averages, trends and breaks.")
    caveats = [*metadata["notices"], *([" ".join(sentences)] if sentences else [])]
    formats = dict.fromkeys(period["format"] for period in metadata.get("periods", {}).values())
    if len(formats) > 1:
        caveats.append(
            f"The record comes from several sources ({format_enumeration(formats)}). A step where the source changes "
            "may be a difference in transcription, not in politics."
        )
    return caveats


def format_diagnostics(data: RunData) -> dict[str, str]:
    """Return the label and the formatted value of each diagnostic of the vote model, if `data` has one."""
    diagnostics = data.vote_diagnostics if "votes" in data.run.manifests else {}
    return {
        label: _format_diagnostic(diagnostics[name])
        for name, label in _DIAGNOSTIC_LABELS.items()
        if diagnostics.get(name) is not None
    }


def _format_diagnostic(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value.upper()
    return f"{value:.3f}" if isinstance(value, float) and value < 100 else f"{value:,.0f}"
