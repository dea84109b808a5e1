"""The findings on change in the speech measures: the trend, events, breaks and turnover."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from dissensus.report.data import RunData
from dissensus.report.formatting import (
    MEASURE_LABELS,
    SIGNIFICANCE_LEVEL,
    format_enumeration,
    format_estimate,
    format_p_value,
)
from dissensus.report.summary.finding import Finding

_MIN_SERIAL_PERIOD_COUNT = 5


def select_overall_test(data: RunData, pair: str, measure: str) -> dict[str, Any] | None:
    """Return the one row of `changes` that says whether `measure` of `pair` moved, or None if there is none.

    It is the trend or, in a series too short for one, the first step between full periods. The choice does not depend
    on any p-value, so the verdict has the error rate of a single test.
    """
    changes = data.load_table("changes").filter(pl.col("kind") != "event", pair=pair, measure=measure)
    ranked = changes.sort(pl.col("kind") != "trend", ~pl.col("complete"), "period_order")
    return ranked.row(0, named=True) if ranked.height else None


def get_direction(test: dict[str, Any]) -> str | None:
    """Return `rose` or `fell` if the row `test` of `changes` is significant, and otherwise None."""
    if test["p_value"] is None or test["p_value"] >= SIGNIFICANCE_LEVEL:
        return None
    return "rose" if test["estimate"] > 0 else "fell"


def describe_verdict(data: RunData, test: dict[str, Any]) -> str:
    """Return the predicate for the row `test` of `changes`, such as `rose from 2001 to 2010`."""
    periods = data.periods["speeches"]
    span = f"from {periods.format_phrase(test['first_period'])} to {periods.format_row(test)}"
    return f"{get_direction(test) or 'cannot be shown to have risen or fallen'} {span}"


def describe_change(data: RunData, pair: str, measure: str) -> Iterator[Finding]:
    """Yield whether `measure` of `pair` rose or fell, if the run tested that."""
    if not (test := select_overall_test(data, pair, measure)):
        if "changes" in data.run.table_names:
            yield Finding("change", "A change cannot be tested: that takes two periods that are not thin.")
        return
    subject = f"Polarization between {data.grouping.describe_pair(pair)}"
    unit = f" {test['label']}" if test["kind"] == "trend" else ""
    evidence = f"{MEASURE_LABELS[measure]} changes by {_format_test(test, unit)}."
    if measure == "speech_accuracy":
        subject = f"The separability of {pair} speeches"
        evidence += " This measure also rises with the number and the length of speeches."
    if get_direction(test) and test["n_periods"] < _MIN_SERIAL_PERIOD_COUNT:
        evidence += " With so few periods, a change of agenda can explain this."
    yield Finding("change", f"{subject} {describe_verdict(data, test)}.", evidence)


def describe_events(data: RunData, pair: str, measure: str) -> Iterator[Finding]:
    """Yield one finding for each event that the run tested on `measure` of `pair`."""
    events = data.load_table("changes").filter(kind="event", pair=pair, measure=measure)
    verdicts = {"rose": "is higher than", "fell": "is lower than", None: "cannot be shown to differ from"}
    for row in events.sort("period_order", "label").iter_rows(named=True):
        yield Finding(
            "change",
            f"After {row['label']}, {MEASURE_LABELS[measure].lower()} {verdicts[get_direction(row)]} before.",
            f"The difference is {_format_test(row)}.",
        )


def describe_breaks(data: RunData, pair: str, measure: str) -> Iterator[Finding]:
    """Yield the finding on the breaks in `measure` of `pair`, if there are any."""
    breaks, periods = data.load_table("breaks").filter(pair=pair, measure=measure), data.periods["speeches"]
    if breaks.is_empty():
        return
    shifts = [
        f"from {row['mean_before']:.2f} to {row['mean_after']:.2f} after {periods.format_phrase(row['period'])}"
        + (f" (95% interval {row['low']} to {row['high']})" if row["low"] != row["high"] else "")
        for row in breaks.iter_rows(named=True)
    ]
    evidence = (
        "Neither a steady trend nor serially correlated noise explains this "
        f"({format_p_value(max(breaks['p_value']))})."
        if "p_value" in breaks
        else "This run did not test its breaks: noise or a steady trend can also cause them."
    )
    yield Finding("change", f"The mean shifts {format_enumeration(shifts, 6)}.", evidence)


def describe_turnover(data: RunData, pair: str) -> Iterator[Finding]:
    """Yield how much of the change in `pair` is due to continuing members and to replacement, if that is known."""
    steps = data.load_table("turnover").filter(pair=pair).sort("period_order")
    steps = steps.filter("complete") if steps["complete"].any() else steps
    if steps.is_empty():
        return
    components = [steps.filter(component=name) for name in ("adaptation", "replacement")]
    step_count, periods = components[0].height, data.periods["speeches"]
    if step_count == 1:
        amounts = [
            format_estimate(rows.row(0, named=True), "estimate", number_format="+z.3f") for rows in components
        ]
        evidence = ""
    else:
        amounts = [f"{rows['estimate'].sum():+z.3f}" for rows in components]
        counts = [rows.filter((pl.col("low") > 0) | (pl.col("high") < 0)).height for rows in components]
        evidence = (
            f"These are sums over {step_count} steps, and have no test. Significant steps: {counts[0]} for continuing "
            f"members, and {counts[1]} for replacement."
        )
    yield Finding(
        "replacement",
        f"From {periods.format_phrase(steps['first_period'][0])} to {periods.format_phrase(steps['period'][-1])}, "
        f"accuracy changed by {amounts[0]} among continuing members, and by {amounts[1]} through replacement.",
        evidence,
    )


def _format_test(row: dict[str, Any], unit: str = "") -> str:
    if row["p_value"] is None:
        return f"{row['estimate']:+z.3f}{unit}, with no interval since the speakers are unknown"
    interval = f"95% interval {row['low']:+z.3f} to {row['high']:+z.3f}"
    return f"{row['estimate']:+z.3f}{unit} ({interval}, {format_p_value(row['p_value'])})"
