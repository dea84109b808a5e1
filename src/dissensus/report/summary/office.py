"""The findings on whether the speech measures reflect party or office."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from dissensus.report.calendar import load_calendar
from dissensus.report.data import RunData
from dissensus.report.formatting import format_enumeration
from dissensus.report.periods import select_headline_periods
from dissensus.report.summary.changes import describe_verdict, select_overall_test
from dissensus.report.summary.finding import Finding

_ADJUSTED_MEASURE = "office_adjusted_accuracy"
_IS_REVERSED = (pl.col("measure") == "transfer_accuracy") & (pl.col("high") < 0.5)
# The office status in the manifest -> the cause and the remedy.
_CONFOUNDING_CAUSES = {
    "preset": "The paper's measures do not separate them. A run without the preset can.",
    "no speakers": "Separating them takes the speakers' names and speeches.governments.",
    "unknown": "The input does not say who governed throughout. A table of party, from and to in "
    "speeches.governments would separate them, if the speeches span a change of government.",
    "confounded": "{governing_party} governed throughout. Speeches from both sides of a change of government "
    "(speeches.governments) would separate them.",
    "insufficient": "Separating them takes more speeches on one side of the change of government.",
}


def describe_office(data: RunData, pair: str) -> Iterator[Finding]:
    """Yield the findings on office for `pair`: the adjusted measure or the input that it needs, and transfer."""
    if data.grouping.is_party:
        yield from _describe_adjustment(data, pair)
        yield from _describe_transfer(data, pair)
        yield from _describe_other_transfers(data, pair)


def _describe_adjustment(data: RunData, pair: str) -> Iterator[Finding]:
    designs = data.get_metadata("speeches").get("pairs", ())
    if not (design := next((entry for entry in designs if " and ".join(entry["parties"]) == pair), None)):
        return
    rows, status = data.load_table("polarization").filter(pair=pair), design["office"]
    if data.get_settings("speeches")["preset"]:
        status = "preset"
    elif not rows["n_speakers"].count():
        status = "no speakers"
    adjusted = select_headline_periods(rows.filter(measure=_ADJUSTED_MEASURE))
    if status == "equal":
        yield Finding(
            "office", "Office does not explain the divide: neither party governed without the other."
        )
    elif status in _CONFOUNDING_CAUSES or adjusted.is_empty():
        cause = _CONFOUNDING_CAUSES.get(status, "Separating them takes more speakers who are not ministers.")
        yield Finding("office", "Office and party are confounded.", cause.format_map(design))
    else:
        unadjusted = rows.filter(
            pl.col("period").is_in(adjusted["period"].implode()), measure="new_speaker_accuracy"
        )
        means = [frame["value"].to_numpy().mean() for frame in (adjusted, unadjusted)]
        sizes = [frame["n_training"].to_numpy().max() for frame in (adjusted, unadjusted)]
        test = select_overall_test(data, pair, _ADJUSTED_MEASURE)
        evidence = [f"Office-adjusted accuracy {describe_verdict(data, test)}."] if test else []
        if sizes[0] < sizes[1]:
            evidence.append(
                f"It trains on {sizes[0]:,} documents instead of {sizes[1]:,}, which also lowers it."
            )
        yield Finding(
            "office",
            f"Without the language of government and opposition, accuracy averages {means[0]:.2f} instead of "
            f"{means[1]:.2f}.",
            " ".join(evidence),
        )


def _describe_transfer(data: RunData, pair: str) -> Iterator[Finding]:
    """Yield the finding on transfer accuracy below 0.5 for `pair`. A thin period needs its interval below 0.5."""
    periods = data.periods["speeches"]
    previous_starts = periods.table.select("period", since=pl.col("start_date").shift())
    transfer = data.load_table("polarization").filter(pair=pair, measure="transfer_accuracy")
    transfer = transfer.join(previous_starts, on="period").sort("period_order")
    if (reversals := transfer.filter(_IS_REVERSED)).is_empty():
        if len(labels := select_headline_periods(transfer).filter(pl.col("value") < 0.5)["period"]):
            yield Finding(
                "office",
                f"The parties may have swapped ways of speaking on entering "
                f"{format_enumeration(map(periods.format_phrase, labels))}.",
                "Transfer accuracy is below 0.5 there, but its interval includes 0.5.",
            )
        return
    government_dates = load_calendar(data).filter(kind="government")["date"]

    def format_reversal(row: dict[str, Any]) -> str:
        is_dated = row["since"] and row["end_date"]
        has_change = (
            is_dated and government_dates.is_between(row["since"], row["end_date"], closed="right").any()
        )
        return periods.format_row(row) + ", across a change of government" * bool(has_change)

    yield Finding(
        "office",
        "The parties swapped ways of speaking on entering "
        f"{format_enumeration(map(format_reversal, reversals.iter_rows(named=True)))}.",
        f"The previous period's model scores {format_enumeration(f'{value:.2f}' for value in reversals['value'])}, "
        "below chance, so the language of office and not of party drives the measure there.",
    )


def _describe_other_transfers(data: RunData, pair: str) -> Iterator[Finding]:
    reversals = data.load_table("polarization").filter(_IS_REVERSED, pl.col("pair") != pair)
    format_row = data.periods["speeches"].format_row
    descriptions = [
        f"{other} on entering {format_enumeration(map(format_row, rows.iter_rows(named=True)), 3)}"
        for (other,), rows in reversals.sort("pair", "period_order").group_by("pair", maintain_order=True)
    ]
    if descriptions:
        remainder = f"; and {len(descriptions) - 3} more pairs" * (len(descriptions) > 4)
        yield Finding(
            "office",
            "Other pairs swapped ways of speaking.",
            f"Transfer accuracy is below chance for {'; '.join(descriptions[: 3 if remainder else 4])}{remainder}.",
        )
