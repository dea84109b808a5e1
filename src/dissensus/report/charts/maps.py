"""Maps of voters by bloc: over all periods, and in one period."""

from collections.abc import Iterator

import numpy as np
import polars as pl
lazy import altair as alt

from dissensus.report.blocs import load_period_blocs, summarize_blocs
from dissensus.report.charts.marks import (
    SELECTABLE,
    combine_layers,
    create_layer,
    encode_x,
    encode_y,
)
from dissensus.report.charts.style import COLOURS, IS_NARROW, SHAPES, TEXT_COLOUR
from dissensus.report.data import RunData
from dissensus.report.figure import Figure

_STYLE_COUNT = 2 * len(COLOURS)
"""Filled and hollow shapes. The blocs that do not fit share the last style."""
_NO_BLOC_STYLE = _STYLE_COUNT
_MAP_HEIGHT = 380
_LABEL_COUNTS = {290: 14, 520: 36}
"""The width of the plot on a phone and on a desktop -> the maximum number of labels."""
_MAX_LABEL_CANDIDATES = 120
_COLUMNS = {"voter": "Voter", "group": "Bloc", "across": "Horizontal", "up": "Vertical"}


def build_map_figures(data: RunData) -> Iterator[Figure]:
    """Yield the figures `ideal_points` and `period_map`, as far as the vote tables of `data` support them."""
    if data.load_voter_table("ideal_points").height and data.dimensions.height:
        yield _build_overall_map(data)
    if data.load_voter_table("ideal_point_paths").height and data.periods["votes"].table.height > 1:
        yield _build_period_map(data)


def _build_overall_map(data: RunData) -> Figure:
    points = data.load_voter_table("ideal_points").join(data.voters.select("voter", "bloc"), on="voter")
    rows = points.filter(dimension=1).select("short", "bloc", voter="label", across="mean")
    keys, y_title = [], None
    if data.dimensions.height > 1:
        keys, y_title = ["dimension"], "{dimension}"
        others = points.filter(pl.col("dimension") > 1).select(
            pl.col("dimension").replace_strict(data.dimension_names), voter="label", up="mean"
        )
        rows = others.join(rows, on="voter")
    blocs = summarize_blocs(data.voters).with_columns(style=pl.int_range(pl.len()).clip(0, _STYLE_COUNT - 1))
    rows, legend = _add_bloc_styles(rows, blocs, [])
    return Figure(
        name="ideal_points",
        title="A map of the voters over all periods",
        caption="Each voter's mean ideal point, in standard deviations from the mean voter, marked by the bloc in "
        "which it cast most votes. Selected voters are circled.",
        data={"rows": _add_label_widths(rows, keys), "legend": legend},
        columns=_COLUMNS | {"across": "Dimension 1", "up": "Vertical dimension"},
        selectors={key: key for key in keys},
        chart=_build_map_chart(data.dimension_names[1], y_title),
    )


def _build_period_map(data: RunData) -> Figure:
    rank = pl.col("mean").rank("ordinal", descending=True).over("period")
    ranks = data.load_table("salience").select("period", "dimension", rank=rank).filter(pl.col("rank") <= 2)
    paths = data.load_voter_table("ideal_point_paths").join(ranks, on=["period", "dimension"])
    name = pl.col("dimension").replace_strict(data.dimension_names, return_dtype=pl.String)
    rows = paths.filter(rank=1).select("period", "short", voter="label", across="mean", across_dimension=name)
    y_title = None
    if data.dimensions.height > 1:
        y_title = "{up_dimension}"
        second = paths.filter(rank=2).select("period", voter="label", up="mean", up_dimension=name)
        rows = rows.join(second, on=["period", "voter"])
    members = load_period_blocs(data)
    rows = rows.join(members.select("period", "bloc", voter="label"), on=["period", "voter"], how="left")
    blocs = summarize_blocs(members, "period")
    blocs = blocs.with_columns(
        style=pl.col("bloc").replace_strict(_assign_styles(blocs), return_dtype=pl.Int64)
    )
    rows, legend = _add_bloc_styles(rows, blocs, ["period"])
    return Figure(
        name="period_map",
        title="A map of the voters in the period",
        caption="Each voter's ideal point on the period's most salient dimensions, marked by its bloc in that period. "
        "Selected voters are circled.",
        data={"rows": _add_label_widths(rows, ["period"]), "legend": legend},
        columns=_COLUMNS,
        selectors={"vote_period": "period"},
        chart=_build_map_chart("{across_dimension}", y_title),
    )


def _assign_styles(blocs: pl.DataFrame) -> dict[int, int]:
    """Map each bloc to the first style that no lower-numbered bloc in one of its periods has."""
    styles: dict[int, int] = {}
    used: dict[str, set[int]] = {period: set() for period in blocs["period"]}
    for bloc, periods in blocs.group_by("bloc").agg("period").sort("bloc").iter_rows():
        unavailable = {*used[period] for period in periods}
        styles[bloc] = min(set(range(_STYLE_COUNT - 1)) - unavailable, default=_STYLE_COUNT - 1)
        for period in periods:
            used[period].add(styles[bloc])
    return styles


def _add_bloc_styles(
    rows: pl.DataFrame, blocs: pl.DataFrame, keys: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `rows` with the `style` and the label (`group`) of their bloc, and the entries of the legend."""
    label = pl.format("Bloc {} ({}): {}", "bloc", "n_members", "description")
    is_shared = pl.len().over(*keys, "style") > 1
    blocs = blocs.select(
        *keys,
        "bloc",
        "style",
        group=label,
        entry=pl.when(is_shared).then(pl.lit("Smaller blocs")).otherwise(label),
    )
    rows = rows.join(blocs, on=[*keys, "bloc"], how="left").with_columns(
        pl.col("style").fill_null(_NO_BLOC_STYLE), pl.col("group", "entry").fill_null("No bloc")
    )
    legend = (
        rows.sort(*keys, "bloc", nulls_last=True).select(*keys, "style", "entry").unique(maintain_order=True)
    )
    return rows.drop("entry"), legend


def _add_label_widths(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Sort `rows`, and add `label_width`: the smallest plot width at which a point's label is shown, or null.

    `keys` identify the separate maps. Without the column `up`, it is a jitter within each bloc's strip.
    """
    rows = rows.sort(*keys, "across", "voter")
    if "up" not in rows:
        strip = pl.col("style").rank("dense").cast(pl.Int64)
        jitter = pl.int_range(pl.len()).over(*keys, "style") * 0.618034 % 1
        rows = rows.with_columns(jitter=0.7 * jitter - (strip.over(keys) if keys else strip))
    planes = rows.partition_by(keys, maintain_order=True) if keys else [rows]
    widths = np.concatenate([_find_label_widths(plane) for plane in planes])
    return rows.with_columns(label_width=pl.Series(widths).replace(0, None))


def _find_label_widths(plane: pl.DataFrame) -> np.ndarray:
    """Return the smallest key of `_LABEL_COUNTS` at which each point of `plane` is labelled, or 0.

    The ends of both axes come first, then the outermost points. A label must not overlap another label, nor, except
    at those ends, a point.
    """
    points = plane.select("across", "up" if "up" in plane else "jitter").to_numpy()
    points = (points - np.median(points, axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    priority = np.hypot(*points.T)
    ends = np.union1d(points.argmin(axis=0), points.argmax(axis=0))
    priority[ends] += 10
    candidates = np.argsort(-priority, kind="stable")[:_MAX_LABEL_CANDIDATES]
    half_widths = 3.2 * plane["short"].str.len_chars().to_numpy()[candidates, None] + 3
    dx, dy = (
        np.abs(points[:, 0] - points[candidates, :1]),
        _MAP_HEIGHT * (points[:, 1] - points[candidates, 1:]),
    )
    widths = np.zeros(len(points), np.int32)
    for width, max_count in _LABEL_COUNTS.items():
        is_blocked = ((width * dx < half_widths) & (dy > 1) & (dy < 17)).any(axis=1)
        is_blocked[: len(ends)] = False
        overlaps = (width * dx[:, candidates] < half_widths + half_widths.T) & (
            np.abs(dy[:, candidates]) < 11
        )
        is_labelled = widths[candidates] > 0
        is_blocked |= overlaps[is_labelled].any(axis=0)
        for _ in range(max_count - is_labelled.sum()):
            if is_blocked.all():
                break
            index = is_blocked.argmin()
            widths[candidates[index]] = width
            is_blocked |= overlaps[index]
    return widths


def _build_map_chart(x_title: str, y_title: str | None) -> alt.LayerChart:
    """Return a map with the axis titles `x_title` and `y_title`. Without `y_title`, each bloc is a strip."""
    x = encode_x("across", x_title, tick_count=7, padding=26)
    y = (
        encode_y("up", y_title, padding=18)
        if y_title
        else encode_y("jitter", padding=18, nice=False).axis(None)
    )
    legend = alt.Legend(
        values=alt.ExprRef("pluck(data('legend'), 'style')"),
        labelExpr="pluck(data('legend'), 'entry')[indexof(pluck(data('legend'), 'style'), datum.value)]",
        columns=alt.ExprRef(f"{IS_NARROW} ? 1 : 2"),
        labelLimit=alt.ExprRef(f"(page_width - 50) / ({IS_NARROW} ? 1 : 2) - 30"),
        symbolSize=60,
    )
    ranges = {
        alt.Stroke: [*COLOURS, *COLOURS[2:], *COLOURS[:2], COLOURS[-1]],
        alt.Fill: [*COLOURS, *["white"] * len(COLOURS), COLOURS[-1]],
        alt.Shape: SHAPES,
    }
    domain = list(range(_NO_BLOC_STYLE + 1))
    styles = [
        channel(field="style", type="nominal", scale=alt.Scale(domain=domain, range=values), legend=legend)
        for channel, values in ranges.items()
    ]
    is_selected, name = "indexof(voters, datum.voter) >= 0", alt.Text(field="short", type="nominal")
    is_labelled = f"datum.label_width && (datum.label_width == {min(_LABEL_COUNTS)} || !({IS_NARROW}))"
    selected_label = create_layer(is_selected).mark_text(dy=-15, fontSize=12, fontWeight="bold")
    halo = create_layer(is_selected).mark_text(
        dy=-15, fontSize=12, fontWeight="bold", stroke="white", strokeWidth=4
    )
    return combine_layers(
        create_layer("false", dataset="legend").mark_point(),  # Vega-Lite drops a dataset that no layer uses.
        create_layer(name=SELECTABLE)
        .mark_point(opacity=0.85, size=36, strokeWidth=1.1)
        .encode(x, y, *styles),
        create_layer(f"{is_labelled} && !({is_selected})").mark_text(dy=-9, fontSize=9.5).encode(x, y, name),
        create_layer(is_selected).mark_point(size=210, stroke=TEXT_COLOUR, strokeWidth=1.6).encode(x, y),
        halo.encode(x, y, name),
        selected_label.encode(x, y, name),
        height=_MAP_HEIGHT,
    )
