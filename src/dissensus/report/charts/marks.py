"""The Altair encodings, layers and layouts that figures share.

Charts refer to their data by name, and to the selection through parameters, so that the report can filter them without
Python. In an axis title, `{column}` stands for that column of the first selected row.

Channels are given as objects, because Altair parses a shorthand string through its schema, which is slow.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import polars as pl
lazy import altair as alt

from dissensus.report.charts.style import BLUE, COLOURS, DASHES, GREY, IS_NARROW, RED, SHAPES, TEXT_COLOUR
from dissensus.report.charts.timeline import Timeline

SELECTABLE = "selectable"
"""The prefix of the names of layers whose marks the report selects by pointer and keyboard."""
INTERVAL_COLUMNS = {"low": "95% interval from", "high": "to"}
PERCENTILE_COLUMNS = {"low": "90% interval from", "high": "to"}
_TYPICAL_NAME_LENGTH = 28
_EXCLUDE_ZERO: dict[str, Any] = {"zero": False}

# Legend entry -> its shape, stroke and fill.
_LEGEND_SYMBOLS = {
    "Estimate": ("M-1.6,0H1.6M-.45,0a.45,.45 0 1 0 .9,0a.45,.45 0 1 0 -.9,0", BLUE, BLUE),
    "Placebo": ("M-1.7,0H-.4M.4,0H1.7", GREY, "white"),
    "Placebo value": ("M-.7,-.7L.7,.7M-.7,.7L.7,-.7", GREY, "white"),
    "Thin or unfinished": ("M-.6,0a.6,.6 0 1 0 1.2,0a.6,.6 0 1 0 -1.2,0", BLUE, "white"),
    "Break": ("M0,-1.2V1.2M-1,1.2H1", RED, "transparent"),
    "Election": ("M0,-.5L.55,.5H-.55Z", TEXT_COLOUR, TEXT_COLOUR),
    "Source changes": ("M0,-1.3V-.9M0,-.2V.2M0,.9V1.3", TEXT_COLOUR, "white"),
}


def skip_validation() -> AbstractContextManager[None]:
    """Return a context in which Altair does not validate each object that it creates."""
    return alt.utils.schemapi.debug_mode(False)


def create_layer(
    where: str | None = None, *, dataset: str | None = None, name: str | None = None
) -> alt.Chart:
    """Return a chart of the rows of `dataset` (by default the main frame) that satisfy the expression `where`."""
    return alt.Chart(
        alt.NamedData(dataset) if dataset else alt.Undefined,
        transform=[alt.FilterTransform(where)] if where else alt.Undefined,
        name=name or alt.Undefined,
    )


def combine_layers(*layers: alt.Chart, **properties: Any) -> alt.LayerChart:
    """Return `layers` on the dataset `rows`, with `properties` such as `height`."""
    chart = alt.LayerChart(data=alt.NamedData("rows"), **properties)
    chart.layer = list(
        layers
    )  # The constructor would copy each layer several times to merge their parameters.
    return chart


def build_facets(
    layers: Sequence[alt.Chart], field: str, order: Sequence[str], *, columns: int, height: int, **header: Any
) -> alt.FacetChart:
    """Repeat `layers` for each value of `field` in `order`, in `columns` columns of panels `height` points high."""
    label_limit = alt.ExprRef(
        f"(page_width - 60) / ({IS_NARROW} ? min({columns}, {columns - 1} || 1) : {columns})"
    )
    chart = alt.FacetChart(
        data=alt.NamedData("rows"),
        facet=alt.Facet(
            field=field, type="nominal", sort=list(order), header=alt.Header(labelLimit=label_limit, **header)
        ),
        spec=alt.LayerChart(),
        columns=columns,
    )
    chart.spec = combine_layers(*layers, height=height)
    chart.spec.data = alt.Undefined
    return chart


def encode_x(field: str, title: str | None = None, *, tick_count: int = 6, **scale: Any) -> alt.X:
    """Return a quantitative x channel of `field`, with the axis `title` and the `scale` options."""
    ticks = alt.ExprRef(f"{IS_NARROW} ? 4 : {tick_count}")
    axis = alt.Axis(title=title, tickCount=ticks, titleLimit=alt.ExprRef("page_width - 40"))
    return alt.X(field=field, type="quantitative", axis=axis, scale=alt.Scale(**_EXCLUDE_ZERO | scale))


def encode_y(field: str, title: str | None = None, **scale: Any) -> alt.Y:
    """Return a quantitative y channel of `field`, with the axis `title` and the `scale` options."""
    axis = alt.Axis(title=title, titleLimit=360)
    return alt.Y(
        field=field, type="quantitative", axis=axis, scale=alt.Scale(**_EXCLUDE_ZERO | scale), stack=None
    )


def encode_rows(field: str, **scale: Any) -> alt.Y:
    """Return a y channel with one line for each value of `field`, in the order of the data."""
    axis = alt.Axis(title=None, labelLimit=alt.ExprRef("page_width * 0.42"), grid=True)
    return alt.Y(field=field, type="nominal", sort=None, axis=axis, scale=alt.Scale(**scale))


@dataclass(frozen=True)
class Categories:
    """The styles of the values of `field`. A value's style follows from its index in `domain`."""

    field: str
    domain: Sequence[Any] | str
    """The values, or the name of a parameter that holds them."""
    legend_parameter: str | None = None
    """The parameter that holds the values to list in the legend. By default all of `domain`."""
    legend_title: str | None = None
    has_legend: bool = True

    def encode(self, *channels: str, symbol: str | None = None) -> dict[str, Any]:
        """Return the colour channel and the redundant `channels` (`shape`, `strokeDash`), with a legend of `symbol`."""
        labels = ["x" * _TYPICAL_NAME_LENGTH] if isinstance(self.domain, str) else map(str, self.domain)
        entry_width = 6 * max(map(len, labels), default=0) + 36
        legend = alt.Legend(
            values=alt.ExprRef(self.legend_parameter) if self.legend_parameter else alt.Undefined,
            columns=alt.ExprRef(f"max(1, floor((page_width - 50) / {entry_width}))"),
            labelLimit=alt.ExprRef(f"min({entry_width}, page_width - 80)"),
            symbolType=symbol or alt.Undefined,
            title=self.legend_title,
        )
        domain = alt.ExprRef(self.domain) if isinstance(self.domain, str) else list(self.domain)
        # With one shape fewer than colours, the combinations repeat only after 56 values.
        styles: dict[str, tuple[Any, list[Any]]] = {
            "color": (alt.Color, COLOURS),
            "shape": (alt.Shape, SHAPES[:-1]),
            "strokeDash": (alt.StrokeDash, DASHES),
        }
        return {
            name: channel(
                field=self.field,
                type="nominal",
                scale=alt.Scale(domain=domain, range=values),
                legend=legend if self.has_legend else None,
            )
            for name, (channel, values) in styles.items()
            if name in ("color", *channels)
        }

    def encode_lines(self) -> dict[str, Any]:
        """Return the colour and dash channels. The dash's domain differs, which keeps it out of the shapes' legend."""
        domain = alt.ExprRef(f"slice({self.domain})") if isinstance(self.domain, str) else [*self.domain, ""]
        scale = alt.Scale(domain=domain, range=DASHES)
        return self.encode() | {
            "strokeDash": alt.StrokeDash(field=self.field, type="nominal", scale=scale, legend=None)
        }


def build_legend_layers(rows: pl.DataFrame, *extra_entries: str, placebo: str = "Placebo") -> list[alt.Chart]:
    """Return an empty layer whose legend explains the marks of `rows` and `extra_entries`, if one is needed."""
    required = {
        "Estimate": True,
        placebo: "placebo" in rows and rows["placebo"].count() > 0,
        "Thin or unfinished": placebo == "Placebo" and "full" in rows and not rows["full"].all(),
    }
    entries = [*(entry for entry, is_required in required.items() if is_required), *extra_entries]
    if len(entries) < 2:
        return []
    labels = [entry.removesuffix(" value") for entry in entries]
    columns = alt.ExprRef(f"{IS_NARROW} ? 3 : 6")
    legend = alt.Legend(symbolSize=130, symbolStrokeWidth=1.5, labelOffset=7, columns=columns)
    styles = zip(*(_LEGEND_SYMBOLS[entry] for entry in entries), strict=True)
    channels = [
        channel(field="key", type="nominal", scale=alt.Scale(domain=labels, range=list(style)), legend=legend)
        for channel, style in zip((alt.Shape, alt.Stroke, alt.Fill), styles, strict=True)
    ]
    return [create_layer("false").mark_point().encode(*channels)]


def build_reference_line(axis: str, value: float) -> alt.Chart:
    """Return a layer with a rule at `value` on `axis`, which is `x` or `y`."""
    channel = (alt.XDatum if axis == "x" else alt.YDatum)(
        value, type="quantitative", axis=alt.Axis(grid=axis == "y")
    )
    single_row = alt.AggregateTransform([alt.AggregatedFieldDef(op="count", **{"as": "row_count"})])
    return alt.Chart(transform=[single_row]).mark_rule(color=TEXT_COLOUR, strokeWidth=0.6).encode(channel)


def build_time_series(
    timeline: Timeline,
    rows: pl.DataFrame,
    title: str | None,
    categories: Categories | None = None,
    *,
    is_panel: bool = False,
    **y_scale: Any,
) -> list[alt.Chart]:
    """Return layers that plot `value` of `rows` on `timeline`, with one series for each of `categories`.

    A band from `low` to `high` is added if `rows` has those columns. A single series also gets its `placebo`, and
    a legend. `title` and `y_scale` apply to the y axis. `is_panel` selects smaller marks and fewer ticks.
    """
    x, segment = timeline.encode_x(3 if is_panel else 8), alt.Detail(field="segment_index", type="nominal")
    value, placebo = (encode_y(field, title, **y_scale) for field in ("value", "placebo"))
    colour = categories.encode() if categories else {"color": alt.ColorValue(BLUE)}
    period_count = timeline.periods.height
    is_dense = period_count > (30 if is_panel else 90)
    size = 14 if is_panel else 20 if period_count > 40 else 40
    # Layers without rows are omitted, because each adds rendering time.
    has_isolated_rows, layers = rows["is_isolated"].any(), []
    if "low" in rows:
        span = (x, encode_y("low", title, **y_scale), alt.Y2(field="high"))
        layers.append(create_layer("datum.full").mark_area(opacity=0.16).encode(*span, segment, **colour))
        if has_isolated_rows:
            layers.append(create_layer("datum.is_isolated").mark_rule(opacity=0.55).encode(*span, **colour))
    if "placebo" in rows and rows["placebo"].count() and not categories:
        line = create_layer("!datum.is_isolated").mark_line(color=GREY, strokeDash=[5, 3], strokeWidth=1.4)
        layers.append(line.encode(x, placebo, segment))
        if has_isolated_rows:
            dashes: dict[str, Any] = {
                "shape": _LEGEND_SYMBOLS["Placebo"][0],
                "size": size,
                "strokeWidth": 1.4,
            }
            layers.append(
                create_layer("datum.is_isolated").mark_point(color=GREY, **dashes).encode(x, placebo)
            )
    line = create_layer("datum.full").mark_line(strokeWidth=1.4 if is_dense else 1.8)
    layers.append(line.encode(x, value, segment, **(categories.encode_lines() if categories else colour)))
    styles = categories.encode("shape") if categories else colour
    # Transparent points remain selectable.
    opacity = alt.ExprRef(f"datum.full && (datum.is_isolated || {int(not is_dense)}) ? 1 : 0")
    points = create_layer(name=SELECTABLE).mark_point(filled=True, size=size)
    layers.append(points.encode(x, value, alt.OpacityValue(opacity), **styles))
    if not rows["full"].all():
        hollow = create_layer("!datum.full").mark_point(fill="white", size=size, strokeWidth=1.2)
        layers.append(hollow.encode(x, value, **styles))
    return layers


def build_dot_plot(
    rows: pl.DataFrame, field: str, title: str, *background: alt.Chart, **x_scale: Any
) -> alt.LayerChart:
    """Plot `value`, `low`, `high` and `placebo` of `rows` over `background`, on one line for each value of `field`.

    `title` and `x_scale` apply to the x axis.
    """
    y, scale = encode_rows(field), {"padding": 14} | x_scale
    layers = [*background]
    if "low" in rows:
        rule = create_layer().mark_rule(color=BLUE, strokeWidth=1.8)
        layers.append(rule.encode(encode_x("low", title, **scale), alt.X2(field="high"), y))
    if "placebo" in rows and rows["placebo"].count():
        cross = create_layer().mark_point(shape=_LEGEND_SYMBOLS["Placebo value"][0], size=130, color=GREY)
        layers += [
            cross.encode(encode_x("placebo", title, **scale), y),
            *build_legend_layers(rows, placebo="Placebo value"),
        ]
    points = create_layer(name=SELECTABLE).mark_point(filled=True, size=60, color=BLUE)
    return combine_layers(*layers, points.encode(encode_x("value", title, **scale), y), height=alt.Step(24))


def build_series_chart(
    timeline: Timeline,
    rows: pl.DataFrame,
    title: str,
    categories: Categories | None = None,
    *,
    height: int = 220,
    reference: float | None = None,
    **scale: Any,
) -> alt.LayerChart:
    """Return a time series of `rows` (see `build_time_series`), or a dot plot if `timeline` has a single period.

    `reference` adds a rule at that value.
    """
    is_dot_plot = timeline.is_single_period
    rule = [] if reference is None else [build_reference_line("x" if is_dot_plot else "y", reference)]
    if is_dot_plot:
        return build_dot_plot(rows, categories.field if categories else "period", title, *rule, **scale)
    legend = [] if categories else build_legend_layers(rows)
    return combine_layers(
        *rule, *build_time_series(timeline, rows, title, categories, **scale), *legend, height=height
    )


def build_series_panels(
    timeline: Timeline,
    rows: pl.DataFrame,
    title: str,
    field: str,
    order: Sequence[str],
    *,
    reference: float | None = None,
    **scale: Any,
) -> alt.LayerChart | alt.FacetChart:
    """Return one panel of `build_series_chart` for each value of `field` in `order`, on common scales."""
    if timeline.is_single_period:
        return build_series_chart(
            timeline, rows, title, Categories(field, order), reference=reference, **scale
        )
    layers = [
        *([] if reference is None else [build_reference_line("y", reference)]),
        *build_time_series(timeline, rows, title, is_panel=True, **scale),
        *build_legend_layers(rows),
    ]
    columns, height = (3, 105) if len(order) not in (1, 2, 4) else (min(2, len(order)), 150)
    return build_facets(
        layers, field, order, columns=columns, height=height, labelExpr="split(datum.value, '\\n')"
    )
