"""The findings of the speech analysis."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from dissensus.report.data import RunData, list_measures
from dissensus.report.formatting import MEASURE_LABELS, format_count, format_enumeration, format_estimate
from dissensus.report.periods import IS_FULL_PERIOD, get_latest_row, select_headline_periods
from dissensus.report.summary.changes import (
    describe_breaks,
    describe_change,
    describe_events,
    describe_turnover,
)
from dissensus.report.summary.finding import Finding
from dissensus.report.summary.office import describe_office

_EXCEEDS_PLACEBO = pl.col("low") > pl.max_horizontal("placebo", 0.5)
_QUOTED_TERM_COUNT = 4
_MIN_STABILITY = 0.5


def build_findings(data: RunData) -> list[Finding]:
    """Return the speech findings on `data`. They concern the pair with most speeches, unless they say otherwise."""
    if not data.pairs:
        return []
    pair = next(iter(data.pairs))
    rows = data.load_table("polarization").filter(pair=pair)
    measure = list_measures(rows)[0]
    series = select_headline_periods(rows.filter(measure=measure))
    return [
        *describe_change(data, pair, measure),
        *describe_events(data, pair, measure),
        *describe_breaks(data, pair, measure),
        _describe_latest_period(data, series),
        *_describe_range(data, series),
        *describe_office(data, pair),
        *_describe_chamber(data),
        *_describe_party_map(data),
        *_describe_other_pairs(data, measure),
        *_describe_topics(data, pair),
        *describe_turnover(data, pair),
        *_describe_terms(data, series.row(-1, named=True)),
        *_describe_example_speeches(data, series.row(-1, named=True)),
        *_describe_outside_correlation(data, pair, measure),
        *_describe_speech_accuracy(data, rows, series.row(-1, named=True)),
    ]


def _describe_latest_period(data: RunData, series: pl.DataFrame) -> Finding:
    row = series.with_columns(is_clear=_EXCEEDS_PLACEBO).row(-1, named=True)
    period, pair = data.periods["speeches"].format_row(row), data.grouping.describe_pair(row["pair"])
    label = MEASURE_LABELS[row["measure"]]
    if row["placebo"] is None:
        return Finding(
            "level",
            f"In {period}, for {pair}, {label.lower()} is {format_estimate(row)}.",
            "It has no placebo here. It also rises when one side speaks more or when speakers have habits of their "
            "own, so its level is no proof of polarization.",
        )
    verdict = "can be told apart" if row["is_clear"] else "cannot be reliably told apart"
    return Finding(
        "level",
        f"In {period}, {pair} {verdict} by their words.",
        f"{label} is {format_estimate(row)}, against a placebo of {row['placebo']:.2f} with {data.grouping.plural} "
        "shuffled among speakers.",
    )


def _describe_range(data: RunData, series: pl.DataFrame) -> Iterator[Finding]:
    if series.height < 2:
        return
    lowest, highest = (
        f"{row['value']:.2f} in {data.periods['speeches'].format_phrase(row['period'])}"
        for row in series.sort("value", "period_order")[[0, -1]].iter_rows(named=True)
    )
    noun = "full period" if series.select(IS_FULL_PERIOD.all()).item() else "period"
    evidence = (
        f"Over {format_count(series.height, noun)} it averages {series['value'].to_numpy().mean():.2f}."
    )
    if not series["placebo"].has_nulls():
        count = series.filter(_EXCEEDS_PLACEBO).height
        share = {0: "none of them", series.height: "every one"}.get(count, f"{count:,} of them")
        evidence += f" Its interval lies above the placebo in {share}."
    label = MEASURE_LABELS[series["measure"][0]]
    yield Finding("level", f"{label} ranges from {lowest} to {highest}.", evidence)


def _describe_chamber(data: RunData) -> Iterator[Finding]:
    if (chamber := data.load_table("chamber_polarization")).is_empty():
        return
    series, periods = select_headline_periods(chamber), data.periods["speeches"]
    first, latest = series.with_columns(is_clear=_EXCEEDS_PLACEBO)[[0, -1]].iter_rows(named=True)
    verdict = "can be told apart" if latest["is_clear"] else "cannot be reliably told apart"
    placebo = "" if latest["placebo"] is None else f", against a placebo of {latest['placebo']:.2f}"
    earlier = (
        f" In {periods.format_row(first)} it was {format_estimate(first)}, "
        f"over {first['n_parties']} {data.grouping.plural}." * (series.height > 1)
    )
    yield Finding(
        "chamber",
        f"In {periods.format_row(latest)}, the chamber's {latest['n_parties']} sizeable {data.grouping.plural} "
        f"{verdict} on average.",
        f"Their mean accuracy is {format_estimate(latest)}{placebo}.{earlier}",
    )


def _describe_party_map(data: RunData) -> Iterator[Finding]:
    if (party_map := data.load_table("party_map")).is_empty():
        return
    latest = get_latest_row(party_map)
    points = party_map.filter(period=latest["period"]).select("party", "x", "y")
    distance = (pl.col("x") - pl.col("x_right")) ** 2 + (pl.col("y") - pl.col("y_right")) ** 2
    pairs = points.join(points, how="cross").filter(pl.col("party") < pl.col("party_right"))
    labels = [f"{a} and {b}" for a, b in pairs.sort(distance, "party").select("party", "party_right").rows()]
    if len(labels) > 1:
        yield Finding(
            "chamber",
            f"On the map of {data.periods['speeches'].format_row(latest)}, {labels[-1]} are furthest apart, and "
            f"{labels[0]} are closest.",
        )


def _compute_series_means(rows: pl.DataFrame, key: str) -> list[tuple[float, str]]:
    """Return the mean over the headline periods, and the label, for each value of `key` in `rows`, lowest first."""
    return sorted(
        (select_headline_periods(series)["value"].to_numpy().mean(), label)
        for (label,), series in rows.group_by(key)
    )


def _describe_other_pairs(data: RunData, measure: str) -> Iterator[Finding]:
    rows = data.load_table("polarization").filter(measure=measure)
    if len(means := _compute_series_means(rows, "pair")) > 1:
        (min_mean, closest), (max_mean, furthest) = means[0], means[-1]
        has_unequal_sizes = rows.group_by("pair").agg(pl.max("n_training"))["n_training"].n_unique() > 1
        yield Finding(
            "chamber",
            f"Across {len(means)} pairs of {data.grouping.plural}, mean {MEASURE_LABELS[measure].lower()} runs from "
            f"{min_mean:.2f} ({closest}) to {max_mean:.2f} ({furthest}).",
            "Pairs with fewer speeches train on less, which lowers their values." * has_unequal_sizes,
        )


def _describe_topics(data: RunData, pair: str) -> Iterator[Finding]:
    rows = data.load_table("topic_polarization").filter(pair=pair)
    if not (means := _compute_series_means(rows, "topic")):
        return
    # If a topic's interval exceeds the placebo with probability 0.025 in each period, it does so in half of its
    # periods with a probability of at most 0.05, however the periods are correlated (Markov's inequality).
    dividing = [
        f"“{topic}” ({mean:.2f})"
        for mean, topic in reversed(means)
        if select_headline_periods(rows.filter(topic=topic))
        .select(_EXCEEDS_PLACEBO.fill_null(False).mean())
        .item()
        >= 0.5
    ]
    evidence = (
        "The test is whether a topic's interval lies above its placebo in at least half of the periods."
    )
    if not dividing:
        yield Finding("topics", f"No topic can be shown to divide {pair}.", evidence)
        return
    yield Finding(
        "topics",
        f"On {len(dividing)} of {format_count(len(means), 'topic')}, {pair} can be told apart. By mean accuracy: "
        f"{format_enumeration(dividing, 4)}.",
        evidence + f" The lowest mean is {means[0][0]:.2f}, on “{means[0][1]}”." * (len(means) > 1),
    )


def _describe_terms(data: RunData, latest: dict[str, Any]) -> Iterator[Finding]:
    terms = (
        data.load_table("terms").filter(pair=latest["pair"], period=latest["period"]).sort("party", "rank")
    )
    has_stability = "stability" in terms and terms["stability"].count() > 0
    stable = terms.filter(pl.col("stability") >= _MIN_STABILITY) if has_stability else terms
    clauses = [
        f"{format_enumeration(f'“{term}”' for term in rows['term'][:_QUOTED_TERM_COUNT])} for {party}"
        for (party,), rows in stable.group_by("party", maintain_order=True)
    ]
    period = data.periods["speeches"].format_row(latest)
    evidence = (
        f"Of the {terms.height} leading terms, {stable.height} recur in most subsamples of the speakers."
    )
    if clauses:
        answer = f"In {period}, the strongest {'stable ' * has_stability}terms are {'; and '.join(clauses)}."
        yield Finding("words", answer, evidence * has_stability)
    elif terms.height:
        yield Finding("words", f"In {period}, no term is a stable marker of either side.", evidence)


def _describe_example_speeches(data: RunData, latest: dict[str, Any]) -> Iterator[Finding]:
    examples = data.load_table("example_speeches").filter(
        pair=latest["pair"], period=latest["period"], rank=1
    )
    clauses = [
        f"{row['speaker'] or row['speaker_id']} for {row['party']}"
        + (f" ({row['date']})" if row["date"] else "")
        for row in examples.sort("party").iter_rows(named=True)
    ]
    if clauses:
        period = data.periods["speeches"].format_row(latest)
        yield Finding("words", f"The most typical speeches of {period} are by {' and by '.join(clauses)}.")


def _describe_speech_accuracy(data: RunData, rows: pl.DataFrame, latest: dict[str, Any]) -> Iterator[Finding]:
    speech_accuracy = rows.filter(measure="speech_accuracy", period=latest["period"]).drop_nulls("placebo")
    if latest["measure"] != "speech_accuracy" and speech_accuracy.height:
        value, placebo = speech_accuracy.select("value", "placebo").row(0)
        yield Finding(
            "checks",
            f"Peterson and Spirling's speech accuracy is {value:.2f} in {data.periods['speeches'].format_row(latest)}, "
            f"against a placebo of {placebo:.2f}.",
            "Its placebo exceeds 0.5 because it also learns individual speakers." * (placebo > 0.55),
        )


def _describe_outside_correlation(data: RunData, pair: str, measure: str) -> Iterator[Finding]:
    for row in (
        data.load_table("outside_correlations").filter(pair=pair, measure=measure).iter_rows(named=True)
    ):
        verdict = "rises" if row["low"] > 0 else "falls" if row["high"] < 0 else "cannot be shown to move"
        yield Finding(
            "checks",
            f"{MEASURE_LABELS[measure]} {verdict} with the outside series.",
            f"Their correlation is {format_estimate(row, 'correlation')} over {row['n_periods']} periods.",
        )
