"""Figures of voters' positions, nearest neighbours and density."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl
lazy import altair as alt

from dissensus.report.charts.marks import (
    PERCENTILE_COLUMNS,
    SELECTABLE,
    Categories,
    build_dot_plot,
    build_facets,
    build_time_series,
    combine_layers,
    create_layer,
    encode_x,
    encode_y,
)
from dissensus.report.charts.style import BLUE, GREY, HEIGHT, TEXT_COLOUR
from dissensus.report.charts.timeline import Timeline
from dissensus.report.data import RunData
from dissensus.report.figure import Figure

_MAX_DENSITY_DIMENSIONS = 6
_NEIGHBOUR_COUNT = 10
_BIN_WIDTH = 0.25


def build_voter_figures(data: RunData) -> Iterator[Figure]:
    """Yield each figure of voters that the vote tables of `data` support."""
    if data.load_table("ideal_point_density").height and data.dimensions.height:
        yield _build_density_figure(data)
    if data.load_table("positions").height:
        yield from _build_position_figures(data)
    if data.load_table("similarity").height:
        yield _build_neighbours_figure(data)


def _build_density_figure(data: RunData) -> Figure:
    density, points = (
        data.load_table(name).filter(pl.col("dimension") <= _MAX_DENSITY_DIMENSIONS)
        for name in ("ideal_point_density", "ideal_points")
    )
    names = [data.dimension_names[dimension] for dimension in density["dimension"].unique().sort()]
    start = (pl.col("mean") / _BIN_WIDTH).floor() * _BIN_WIDTH
    bars = points.group_by("dimension", ideal_point=start).agg(
        voters=pl.len() / points["voter"].n_unique() / _BIN_WIDTH
    )
    rows = pl.concat([density, bars.sort("dimension", "ideal_point")], how="diagonal")
    x, y = (
        encode_x("ideal_point", "Ideal point", tick_count=5, nice=False),
        encode_y("density", "Density", zero=True),
    )
    is_curve = "isValid(datum.density)"
    layers = [
        create_layer("isValid(datum.voters)")
        .transform_calculate(until=f"datum.ideal_point + {_BIN_WIDTH}")
        .mark_rect(color=GREY, opacity=0.3)
        .encode(x, alt.X2(field="until"), encode_y("voters", "Density", zero=True), alt.Y2Datum(0)),
        create_layer(is_curve)
        .mark_area(color=BLUE, opacity=0.16)
        .encode(x, encode_y("low", "Density", zero=True), alt.Y2(field="high")),
        create_layer(is_curve).mark_line(color=BLUE, strokeWidth=1.4).encode(x, y),
        create_layer(is_curve, name=SELECTABLE).mark_point(opacity=0, size=10).encode(x, y),
    ]
    columns, height = (3, 90) if len(names) > 4 else (min(2, len(names)), 130)
    return Figure(
        name="ideal_point_density",
        title="The distribution of ideal points",
        caption="Bars count the voters' mean ideal points on the leading dimensions. The curve is the model's mixture "
        "of first ideal points, with its 90% interval.",
        data={"rows": rows.with_columns(pl.col("dimension").replace_strict(data.dimension_names))},
        columns={"dimension": "Dimension", "ideal_point": "Ideal point", "density": "Density"}
        | PERCENTILE_COLUMNS
        | {"voters": "Density of voters"},
        chart=build_facets(layers, "dimension", names, columns=columns, height=height),
    )


def _build_position_figures(data: RunData) -> Iterator[Figure]:
    """Yield `positions`, of several voters, and `voter_path`, of one. They share their data."""
    timeline, keys = Timeline.from_periods(data.load_table("dimensionality")), ["period", "voter"]
    positions = (
        data.add_vote_period_flags(data.load_voter_table("positions"))
        .join(data.load_table("period_blocs").select(*keys, "bloc"), on=keys, how="left")
        .join(data.load_table("shifts").select(*keys, shift="change"), on=keys, how="left")
    )
    series = positions.select(
        pl.col("label").alias("voter"),
        *("period", "period_order", "complete", "thin", "low", "high", "bloc", "shift"),
        value="position",
    )
    rows, value = timeline.add_coordinates(series, "voter"), pl.col("value")
    title = "Position, in standard deviations" if "drift" in data.vote_diagnostics else "Position, in logits"
    caption = "Positions on each period's main line of conflict. Intervals are 90%."
    if timeline.is_single_period:
        everyone = rows.select(position="value")
        rug = create_layer(dataset="everyone").mark_tick(color=TEXT_COLOUR, opacity=0.35, size=9, y=-6)
        chart = path_chart = build_dot_plot(rows, "voter", title, rug.encode(encode_x("position", title)))
        caption += " The marks at the top are all the voters."
    else:
        everyone = (
            rows.group_by("x")
            .agg(low=value.quantile(0.1, "linear"), high=value.quantile(0.9, "linear"))
            .sort("x")
        )
        band = create_layer(dataset="everyone").mark_area(color=GREY, opacity=0.1)
        band = band.encode(timeline.encode_x(), encode_y("low", title), alt.Y2(field="high"))
        voters = Categories("voter", "voter_slots", "voters")
        chart = combine_layers(band, *build_time_series(timeline, rows, title, voters), height=HEIGHT)
        path_chart = combine_layers(band, *build_time_series(timeline, rows, title), height=220)
        caption += " The grey area holds the middle 80% of voters. " + (
            "The scale is linked by continuing voters, so a move that they all share is not seen."
            if data.vote_diagnostics.get("drift")
            else "Ideal points are fixed, so positions move with what is voted on, and may miss a change of side."
        )
    figure = Figure(
        name="positions",
        title="Positions of the selected voters",
        caption=caption,
        data={"rows": rows, "everyone": everyone},
        columns={"voter": "Voter", "period": "Period", "value": "Position"}
        | PERCENTILE_COLUMNS
        | {"bloc": "Bloc", "shift": "Significant shift"},
        selectors={"voter": "voter"},
        chart=chart,
    )
    yield figure
    yield replace(
        figure,
        name="voter_path",
        title="The voter's position",
        selectors={"person": "voter"},
        chart=path_chart,
    )


def _build_neighbours_figure(data: RunData) -> Figure:
    rows = (
        data.load_voter_table("similarity")
        .sort("voter", -pl.col("similarity"), "other")
        .filter(pl.int_range(pl.len()).over("voter") < _NEIGHBOUR_COUNT)
        .join(data.voters.select(other="voter", neighbour="label"), on="other", maintain_order="left")
        .select(voter="label", neighbour="neighbour", value="similarity")
    )
    return Figure(
        name="neighbours",
        title="Nearest neighbours",
        caption="The voters whose fitted votes are most alike. Similarity is a cosine, at most 1.",
        data={"rows": rows},
        columns={"neighbour": "Neighbour", "value": "Similarity"},
        selectors={"person": "voter"},
        decimal_count=3,
        chart=build_dot_plot(
            rows, "neighbour", "Similarity to {voter}", domain=alt.DomainUnionWith([0.99, 1])
        ),
    )
