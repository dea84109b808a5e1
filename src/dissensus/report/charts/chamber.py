"""Figures of the whole chamber, the party map, topics and turnover."""

from collections.abc import Iterator
from typing import Any

import polars as pl
lazy import altair as alt

from dissensus.report.charts.marks import (
    INTERVAL_COLUMNS,
    SELECTABLE,
    Categories,
    build_reference_line,
    build_series_chart,
    build_series_panels,
    combine_layers,
    create_layer,
    encode_x,
    encode_y,
)
from dissensus.report.charts.series import describe_uncertainty, get_estimate_columns, select_estimates
from dissensus.report.charts.timeline import Timeline
from dissensus.report.data import RunData
from dissensus.report.figure import Figure
from dissensus.report.periods import select_headline_periods

_MAX_TOPICS = 18
_COMPONENT_LABELS = {"adaptation": "Continuing members changed", "replacement": "Members were replaced"}


def build_chamber_figures(data: RunData) -> Iterator[Figure]:
    """Yield the figure of each of `chamber_polarization`, `party_map`, `topic_polarization` and `turnover`."""
    builders = {
        "chamber_polarization": _build_chamber_figure,
        "party_map": _build_party_map_figure,
        "topic_polarization": _build_topics_figure,
        "turnover": _build_turnover_figure,
    }
    for name, build_figure in builders.items():
        if (table := data.load_table(name)).height:
            yield build_figure(data, table)


def _build_chamber_figure(data: RunData, chamber: pl.DataFrame) -> Figure:
    timeline = Timeline.from_periods(chamber)
    rows = select_estimates(timeline, chamber).join(
        chamber.select("period", "n_parties"), on="period", maintain_order="left"
    )
    return Figure(
        name="chamber_polarization",
        title="Polarization of the whole chamber",
        caption=f"New-speaker accuracy averaged over all pairs of sizeable {data.grouping.plural}, weighted by their "
        f"numbers of speakers.{describe_uncertainty(data, rows)}",
        data={"rows": rows},
        columns=get_estimate_columns("Mean accuracy") | {"n_parties": data.grouping.plural.capitalize()},
        chart=build_series_chart(timeline, rows, "Mean new-speaker accuracy", height=240),
    )


def _build_party_map_figure(data: RunData, party_map: pl.DataFrame) -> Figure:
    # The column `x` is reserved for the time axis.
    rows = party_map.sort("party", "period_order").select(
        "period", "party", "x_low", "x_high", "y_low", "y_high", "n_speakers", across="x", up="y"
    )
    paths = select_headline_periods(party_map).select("party", "period_order", across="x", up="y")
    parties = Categories("party", data.parties, has_legend=False)
    x_scale, y_scale = _get_equal_scales(party_map)
    x, y = encode_x("across", "First axis", **x_scale), encode_y("up", "Second axis", **y_scale)
    path = create_layer(dataset="paths").mark_line(opacity=0.3, strokeWidth=1)
    intervals = create_layer().mark_rule(strokeWidth=1.4)
    label = create_layer().mark_text(align="left", dx=8, dy=-9, fontSize=12, fontWeight="bold", limit=110)
    return Figure(
        name="party_map",
        title=f"A map of the {data.grouping.plural} by their words",
        caption=f"Nearby {data.grouping.plural} use similar words. Crosses are 95% intervals, and faint lines are "
        "the paths over all full periods. Only distances have a meaning, and they include the effect of office.",
        data={"rows": rows, "paths": paths},
        columns={
            "party": data.grouping.singular.capitalize(),
            "period": "Period",
            "across": "First axis",
            "up": "Second axis",
            "n_speakers": "Speakers",
        },
        selectors={"period": "period"},
        decimal_count=3,
        chart=combine_layers(
            path.encode(x, y, alt.Order(field="period_order", type="quantitative"), **parties.encode()),
            intervals.encode(
                encode_x("x_low", "First axis", **x_scale), alt.X2(field="x_high"), y, **parties.encode()
            ),
            intervals.encode(
                x, encode_y("y_low", "Second axis", **y_scale), alt.Y2(field="y_high"), **parties.encode()
            ),
            create_layer(name=SELECTABLE)
            .mark_point(filled=True, size=90)
            .encode(x, y, **parties.encode("shape")),
            label.encode(x, y, alt.Text(field="party", type="nominal")),
            height=340,
        ),
    )


def _get_equal_scales(party_map: pl.DataFrame) -> list[dict[str, Any]]:
    """Return the options of x and y scales that have one unit and contain every interval of `party_map`."""
    limits = [party_map.select(pl.min(f"{axis}_low"), pl.max(f"{axis}_high")).row(0) for axis in "xy"]
    (left, right), (bottom, top) = limits
    unit = f"max({right - left} / (width - 70), {top - bottom} / (height - 40), 1e-9)"
    return [
        {
            "nice": False,
            "domain": [alt.ExprRef(f"{(low + high) / 2} {sign} {unit} * {size} / 2") for sign in "-+"],
        }
        for (low, high), size in zip(limits, ("width", "height"), strict=True)
    ]


def _build_topics_figure(data: RunData, topics: pl.DataFrame) -> Figure:
    sizes = topics.group_by("topic").agg(pl.sum("n_speeches"), pl.mean("value").round(10))
    order = (
        sizes.sort(-pl.col("n_speeches"), "topic").head(_MAX_TOPICS).sort(-pl.col("value"), "topic")["topic"]
    )
    timeline = Timeline.from_periods(topics)
    rows = select_estimates(timeline, topics.filter(pl.col("topic").is_in(order.to_list())), "pair", "topic")
    scope = (
        "each topic" if len(order) == sizes.height else f"the {len(order)} largest of {sizes.height} topics"
    )
    return Figure(
        name="topic_polarization",
        title="Polarization by topic",
        caption=f"New-speaker accuracy on the speeches of {scope}, the most polarized first. Topics share one training "
        f"size, so they compare with each other but not with all speeches.{describe_uncertainty(data, rows)}",
        data={"rows": rows.sort(pl.col("topic").cast(pl.Enum(order)), maintain_order=True)},
        columns={"topic": "Topic"} | get_estimate_columns("New-speaker accuracy"),
        selectors={"pair": "pair"},
        chart=build_series_panels(timeline, rows, "Accuracy", "topic", order.to_list(), reference=0.5),
    )


def _build_turnover_figure(data: RunData, turnover: pl.DataFrame) -> Figure:
    timeline = Timeline.from_periods(data.load_table("polarization"))
    steps = turnover.select(
        "pair",
        pl.col("component").replace(_COMPONENT_LABELS),
        *("first_period", "period", "period_order", "complete", "low", "high"),
        *("n_continuing", "n_leaving", "n_entering"),
        value="estimate",
        thin=False,
    )
    rows = timeline.add_coordinates(steps, "pair", "component")
    components = Categories("component", list(_COMPONENT_LABELS.values()))
    x, title = timeline.encode_x(), "Change in accuracy"
    offset = alt.ExprRef(f"datum.component == {components.domain[0]!r} ? -3 : 3")
    intervals = create_layer().mark_rule(opacity=0.6, xOffset=offset)
    points = create_layer(name=SELECTABLE).mark_point(filled=True, size=40, xOffset=offset)
    return Figure(
        name="turnover",
        title="Each change in polarization, split by its source",
        caption="The change in new-speaker accuracy since the previous period is the sum of two parts: the change "
        "among members who speak in both periods, and the change due to those who enter or leave. Intervals are 95%.",
        data={"rows": rows},
        columns={"component": "Source", "first_period": "From", "period": "To", "value": title}
        | INTERVAL_COLUMNS
        | {"n_continuing": "Continuing", "n_leaving": "Leaving", "n_entering": "Entering"},
        selectors={"pair": "pair"},
        decimal_count=3,
        chart=combine_layers(
            build_reference_line("y", 0),
            intervals.encode(x, encode_y("low", title), alt.Y2(field="high"), **components.encode()),
            points.encode(x, encode_y("value", title), **components.encode("shape")),
            height=220,
        ),
    )
