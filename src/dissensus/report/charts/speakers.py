"""Figures of speaker scores, speech scores and discriminative terms."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl
lazy import altair as alt

from dissensus.report.charts.marks import (
    SELECTABLE,
    Categories,
    build_reference_line,
    build_series_chart,
    combine_layers,
    create_layer,
    encode_rows,
    encode_x,
    encode_y,
)
from dissensus.report.charts.style import GREY
from dissensus.report.charts.timeline import Timeline
from dissensus.report.data import RunData
from dissensus.report.figure import Figure

PROBABILITY_TITLE = "Probability that a speech is by {party_a}"
BY_PAIR_AND_PERIOD = {"pair": "pair", "period": "period"}
_TERMS_PER_PARTY = 12
_GOLDEN_RATIO = 0.618034


def build_speaker_figures(data: RunData, people: pl.DataFrame) -> Iterator[Figure]:
    """Yield each figure of speakers, speeches and terms that `data` supports. `people` supplies the names."""
    polarization, scores = data.load_table("polarization"), data.load_table("speaker_scores")
    if polarization.is_empty():
        return
    parties, timeline = Categories("party", data.parties, "parties"), Timeline.from_periods(polarization)
    noun = data.grouping.singular
    if (terms := data.load_table("terms")).height:
        yield _build_terms_figure(terms, parties, noun)
    if (histogram := data.load_table("speech_histogram")).height:
        yield _build_speeches_figure(histogram, parties, noun)
    if scores.is_empty():
        return
    members = (
        scores.join(people.select("speaker_id", member="person"), on="speaker_id")
        .join(timeline.periods.select("period", "x"), on="period")
        .sort("pair", "period_order", "party", "speaker_id")
        .select("pair", "period", "x", "party_a", "member", "party", "n_speeches", "probability")
    )
    yield (members_figure := _build_members_figure(members, parties, noun))
    if not timeline.is_single_period:
        yield _build_spread_figure(timeline, scores, polarization, parties, noun)
        yield _build_speaker_path_figure(timeline, members_figure, parties)


def _build_spread_figure(
    timeline: Timeline, scores: pl.DataFrame, polarization: pl.DataFrame, parties: Categories, noun: str
) -> Figure:
    probability, keys = pl.col("probability"), ["pair", "period"]
    quantiles = scores.group_by("pair", "party_a", "party", "period", "period_order").agg(
        value=probability.median(),
        low=probability.quantile(0.1, "linear"),
        high=probability.quantile(0.9, "linear"),
    )
    flags = polarization.unique(keys).select(*keys, "complete", "thin")
    rows = timeline.add_coordinates(quantiles.join(flags, on=keys), "pair", "party")
    return Figure(
        name="member_spread",
        title="The spread of members",
        caption="A member's probability is the mean over their speeches, from a model that did not train on those "
        f"speeches. Lines follow each {noun}'s median member, and bands hold the middle 80% of its members.",
        data={"rows": rows},
        columns={
            "party": noun.capitalize(),
            "period": "Period",
            "value": f"{PROBABILITY_TITLE}: median member",
            "low": "10th percentile",
            "high": "90th percentile",
        },
        selectors={"pair": "pair"},
        chart=build_series_chart(timeline, rows, PROBABILITY_TITLE, parties, height=280, reference=0.5),
    )


def _build_terms_figure(terms: pl.DataFrame, parties: Categories, noun: str) -> Figure:
    optional = {"n_speakers": "Speakers", "stability": "Stability"}
    optional = {
        column: title for column, title in optional.items() if column in terms and terms[column].count()
    }
    rows = (
        terms.filter(pl.col("rank") <= _TERMS_PER_PARTY)
        .sort("pair", "period_order", -pl.col("score"), "term")
        .select(
            "pair",
            "period",
            "party",
            "term",
            "score",
            "n_speeches",
            *dict.fromkeys(["n_speakers", *optional]),
        )
    )
    x = encode_x("score", "Logistic coefficient", zero=True, padding=26, nice=False)
    y = alt.Y(field="term", type="nominal", sort=None, axis=None)

    def align_text(side: str, offset: int) -> dict[str, Any]:
        is_left = f"datum.score {'>' if side == 'inside' else '<='} 0"
        return {
            "align": alt.ExprRef(f"{is_left} ? 'right' : 'left'"),
            "dx": alt.ExprRef(f"{is_left} ? -{offset} : {offset}"),
        }

    caption = f"The terms that weigh most for each {noun}."
    bars = create_layer(name=SELECTABLE).mark_bar().encode(x, y, **parties.encode())
    if "stability" in optional:
        caption += (
            " Pale bars mark unstable terms: most models on subsamples of the speakers do not list them."
        )
        opacity = alt.ExprRef("isValid(datum.stability) && datum.stability < 0.5 ? 0.35 : 1")
        bars = bars.encode(alt.OpacityValue(opacity))
    words = create_layer().mark_text(fontSize=12, limit=150, **align_text("inside", 6))
    layers = [
        bars,
        words.encode(alt.XDatum(0, type="quantitative"), y, alt.Text(field="term", type="nominal")),
    ]
    if "n_speakers" in optional:
        caption += " Numbers count the speakers who use a term: a low count means a personal habit."
        counts = create_layer().mark_text(color=GREY, **align_text("outside", 4))
        layers.append(counts.encode(x, y, alt.Text(field="n_speakers", type="quantitative")))
    return Figure(
        name="terms",
        title="The most distinctive terms",
        caption=caption + " Words of asking and answering may only mark who governs." * (noun == "party"),
        data={"rows": rows},
        columns={"term": "Term", "party": noun.capitalize(), "score": "Coefficient", "n_speeches": "Speeches"}
        | optional,
        selectors=BY_PAIR_AND_PERIOD,
        chart=combine_layers(*layers, height=alt.Step(17)),
    )


def _build_speeches_figure(histogram: pl.DataFrame, parties: Categories, noun: str) -> Figure:
    count = pl.col("n_speeches")
    rows = histogram.sort("pair", "period_order", "party", "probability_from").select(
        *("pair", "period", "party_a", "party", "probability_from", "probability_to"),
        share=count / count.sum().over("pair", "period", "party"),
        x=(pl.col("probability_from") + pl.col("probability_to")) / 2,
    )
    share_title = f"Share of the {noun}'s speeches"
    position = (
        encode_x("x", PROBABILITY_TITLE, tick_count=5, domain=[0, 1]),
        encode_y("share", share_title, zero=True),
    )
    return Figure(
        name="speeches",
        title="How the speeches are classified",
        caption="The less the two distributions overlap, the better the two sides are told apart.",
        data={"rows": rows},
        columns={
            "party": noun.capitalize(),
            "probability_from": f"{PROBABILITY_TITLE}, from",
            "probability_to": "to",
            "share": share_title,
        },
        selectors=BY_PAIR_AND_PERIOD,
        chart=combine_layers(
            create_layer().mark_area(opacity=0.16).encode(*position, **parties.encode()),
            create_layer().mark_line().encode(*position, **parties.encode_lines()),
            create_layer(name=SELECTABLE)
            .mark_point(filled=True, size=22)
            .encode(*position, **parties.encode("shape")),
            height=190,
        ),
    )


def _encode_speech_count() -> alt.Size:
    return alt.Size(
        field="n_speeches", type="quantitative", scale=alt.Scale(type="sqrt", range=[10, 170]), legend=None
    )


def _build_members_figure(members: pl.DataFrame, parties: Categories, noun: str) -> Figure:
    # Multiples of the golden ratio give an even, deterministic jitter.
    points = (
        create_layer(name=SELECTABLE)
        .transform_window(row_number="row_number()")
        .transform_calculate(jitter=f"datum.row_number * {_GOLDEN_RATIO} % 1")
        .mark_point(filled=True, opacity=0.6)
        .encode(
            encode_x("probability", PROBABILITY_TITLE, padding=12),
            encode_rows("party", paddingInner=0.25, paddingOuter=0.15),
            alt.YOffset(field="jitter", type="quantitative"),
            _encode_speech_count(),
            **replace(parties, has_legend=False).encode("shape"),
        )
    )
    return Figure(
        name="members",
        title="How the members are classified",
        caption="Each point is the mean over one member's speeches, larger for more speeches. Members on the far side "
        f"of 0.5 sound like the other {noun}, or have said too little to judge by.",
        data={"rows": members},
        columns={
            "member": "Member",
            "party": noun.capitalize(),
            "n_speeches": "Speeches",
            "probability": PROBABILITY_TITLE,
        },
        selectors=BY_PAIR_AND_PERIOD,
        chart=combine_layers(build_reference_line("x", 0.5), points, height=200),
    )


def _build_speaker_path_figure(timeline: Timeline, members: Figure, parties: Categories) -> Figure:
    position = (timeline.encode_x(), encode_y("probability", PROBABILITY_TITLE, domain=[0, 1]))
    points = create_layer(name=SELECTABLE).mark_point(filled=True)
    return Figure(
        name="speaker_path",
        title="How a member's speeches are classified over time",
        caption="The mean over the member's speeches in each period. Points are larger for more speeches.",
        data=members.data,
        columns={"period": "Period"}
        | {name: title for name, title in members.columns.items() if name != "member"},
        selectors={"pair": "pair", "person": "member"},
        chart=combine_layers(
            build_reference_line("y", 0.5),
            create_layer().mark_line(color=GREY, strokeWidth=1).encode(*position),
            points.encode(*position, _encode_speech_count(), **parties.encode("shape")),
            height=270,
        ),
    )
