"""Background layers of the polarization figure: governments, elections, events, breaks and source changes."""

from dataclasses import dataclass

import polars as pl
lazy import altair as alt

from dissensus.report.calendar import load_calendar
from dissensus.report.charts.marks import SELECTABLE, create_layer
from dissensus.report.charts.style import GREY, RED, TEXT_COLOUR
from dissensus.report.charts.timeline import Timeline
from dissensus.report.data import RunData

_LEGEND_ENTRIES = {"breaks": "Break", "elections": "Election", "sources": "Source changes"}

type Layers = list[alt.Chart]  # The alias keeps the import of Altair lazy.


@dataclass(frozen=True)
class Annotations:
    """The datasets, layers and legend entries of a figure's annotations."""

    data: dict[str, pl.DataFrame]
    layers: Layers
    legend_entries: list[str]


def build_annotations(data: RunData, timeline: Timeline, breaks: pl.DataFrame) -> Annotations:
    """Return the annotations on `timeline` for the calendar, events and source formats of `data`, and `breaks`."""
    frames = _position_calendar(data, timeline) | {
        "breaks": _position_breaks(breaks, timeline),
        "sources": _position_source_changes(data, timeline),
    }
    frames = {name: frame for name, frame in frames.items() if frame.height}
    layers = [*_build_layers(name, timeline) for name in frames]
    return Annotations(frames, layers, [entry for name, entry in _LEGEND_ENTRIES.items() if name in frames])


def _build_layers(dataset: str, timeline: Timeline) -> Layers:
    x, until = timeline.encode_x(), alt.X2(field="until")
    layer, selectable = (
        create_layer(dataset=dataset),
        create_layer(dataset=dataset, name=f"{SELECTABLE}_{dataset}"),
    )
    match dataset:
        case "governments":
            # A name that does not fit is truncated to three letters (Con, Lab), or shown only on selection.
            width = "scale('x', datum.until) - scale('x', datum.x) - 5"
            name = f"{width} > 5.4 * length(datum.name) ? datum.name : {width} > 19 ? slice(datum.name, 0, 3) : '·'"
            shading = create_layer("datum.is_shaded", dataset=dataset).mark_rect(color=GREY, opacity=0.09)
            label = selectable.mark_text(text=alt.ExprRef(name), y=-6, dx=3, align="left", color=GREY)
            return [shading.encode(x, until), label.encode(x)]
        case "elections":
            foot = alt.ExprRef("height - 4")
            triangles = selectable.mark_point(
                y=foot, shape="triangle-up", filled=True, size=45, color=TEXT_COLOUR
            )
            return [triangles.encode(x)]
        case "events":
            is_right = "scale('x', datum.x) > width / 2"
            label = selectable.mark_text(
                y=alt.ExprRef("10 + 12 * datum.lane"),
                align=alt.ExprRef(f"{is_right} ? 'right' : 'left'"),
                dx=alt.ExprRef(f"{is_right} ? -4 : 4"),
                limit=130,
            )
            rule = layer.mark_rule(color=TEXT_COLOUR, strokeWidth=0.8)
            return [rule.encode(x), label.encode(x, alt.Text(field="label", type="nominal"))]
        case "breaks":
            bar = layer.mark_rule(color=RED, strokeWidth=2.5, y=alt.ExprRef("height - 12 - 5 * datum.lane"))
            rule = layer.mark_rule(color=RED, strokeWidth=1.3)
            return [rule.encode(x), bar.encode(timeline.encode_x(field="since"), until)]
    return [layer.mark_rule(color=TEXT_COLOUR, strokeDash=[2, 4], strokeWidth=1.2).encode(x)]


def _position_calendar(data: RunData, timeline: Timeline) -> dict[str, pl.DataFrame]:
    if timeline.shift is None:
        return {}
    first, last = timeline.domain
    calendar = load_calendar(data).with_columns(x=timeline.convert_date("date"))
    governments = (
        calendar.filter(kind="government")
        .with_columns(
            name=pl.col("label")
            .str.strip_suffix(" government")
            .str.replace(r".*-.* coalition$", "Coalition"),
            x=pl.col("x").clip(first, last),
            until=pl.col("x").shift(-1, fill_value=last).clip(first, last),
        )
        .filter(pl.col("until") > pl.col("x"), pl.col("name") != "")
        .select(
            "name",
            "x",
            "until",
            note=pl.format("In office: {}", "label"),
            is_shaded=pl.int_range(pl.len()) % 2 == 1,
        )
    )
    visible = calendar.filter(pl.col("x").is_between(first, last))
    return {
        "governments": governments,
        "elections": visible.filter(kind="election").select("x", note=pl.format("Election: {}", "date")),
        "events": visible.filter(kind="event").select(
            "x", "label", note=pl.format("{}: {}", "label", "date"), lane=pl.int_range(pl.len()) % 3
        ),
    }


def _position_breaks(breaks: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """Return the x coordinates of `breaks`, each midway between its period and the next."""
    after = (pl.col("x") + pl.col("x").shift(-1).fill_null(pl.col("x"))) / 2
    coordinates = dict(timeline.periods.select("period", after).iter_rows())
    x, since, until = (
        pl.col(name).replace_strict(coordinates, return_dtype=pl.Float64)
        for name in ("period", "low", "high")
    )
    return breaks.select(
        "pair", after="period", x=x, since=since, until=until, lane=pl.int_range(pl.len()).over("pair") % 3
    )


def _position_source_changes(data: RunData, timeline: Timeline) -> pl.DataFrame:
    metadata = data.get_metadata("speeches")["periods"]
    formats = pl.Series(
        [metadata.get(period, {}).get("format") for period in timeline.periods["period"]], dtype=pl.String
    )
    source = pl.col("source")
    return (
        timeline.periods.with_columns(source=formats)
        .select(
            x=(pl.col("x") + pl.col("x").shift()) / 2,
            source=pl.when(source != source.shift()).then(pl.format("{} to {}", source.shift(), source)),
        )
        .drop_nulls()
    )
