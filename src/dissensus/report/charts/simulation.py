"""The figures of Peterson and Spirling's two simulations."""

from collections.abc import Iterator

import polars as pl
lazy import altair as alt

from dissensus.report.charts.marks import (
    Categories,
    build_facets,
    build_reference_line,
    create_layer,
    encode_x,
    encode_y,
)
from dissensus.report.figure import Figure

_VARIANTS = {"described": "As the paper describes it", "released": "As its released code runs"}


def build_simulation_figures(accuracy: pl.DataFrame, members: pl.DataFrame) -> Iterator[Figure]:
    """Yield the separation figure if `accuracy` has rows, and the noise figure if `members` has rows."""
    if accuracy.height:
        yield _build_separation_figure(accuracy)
    if members.height:
        yield _build_noise_figure(members)


def _build_separation_figure(accuracy: pl.DataFrame) -> Figure:
    rows = accuracy.select(pl.col("variant").replace(_VARIANTS), "noise", "separation", "accuracy")
    variants = rows["variant"].unique(maintain_order=True).to_list()
    position = (encode_x("separation", "Separation", tick_count=5), encode_y("accuracy", "Accuracy"))
    noises = Categories("noise", rows["noise"].unique().sort().to_list(), legend_title="Share of noise")
    layers = [
        create_layer().mark_line().encode(*position, **noises.encode_lines()),
        create_layer().mark_point(filled=True, size=35).encode(*position, **noises.encode("shape")),
    ]
    return Figure(
        name="separation",
        title="Accuracy against separation",
        caption="The best classifier's cross-validated accuracy in simulated parliaments, as the parties move apart.",
        data={"rows": rows},
        columns={},
        chart=build_facets(layers, "variant", variants, columns=len(variants), height=220),
    )


def _build_noise_figure(members: pl.DataFrame) -> Figure:
    rows = members.sort("noise", "variant", "member").select(
        "variant",
        "noise",
        "party",
        "probability",
        panel=pl.format("Noise {}, {} variant", "noise", "variant"),
    )
    parties = Categories("party", rows["party"].unique().sort().to_list())
    position = (
        encode_x("value", "Probability of the right-wing party", tick_count=5, domain=[0, 1]),
        encode_y("density", zero=True).axis(None),
    )
    layers = [
        build_reference_line("x", 0.5),
        create_layer().mark_area(fillOpacity=0.17).encode(*position, **parties.encode(symbol="stroke")),
        create_layer().mark_line().encode(*position, **parties.encode("strokeDash", symbol="stroke")),
    ]
    panels = rows["panel"].unique(maintain_order=True).to_list()
    chart = build_facets(layers, "panel", panels, columns=rows["variant"].n_unique(), height=70)
    density = alt.DensityTransform(
        "probability", groupby=["panel", "party"], extent=[0, 1], bandwidth=0.02, steps=150
    )
    chart.transform = [density]
    return Figure(
        name="noise",
        title="Members' probabilities against noise",
        caption="The density of members' probabilities in simulated parliaments, as noise rises. Each panel has its "
        "own vertical scale.",
        data={"rows": rows},
        columns={},
        chart=chart.resolve_scale(y="independent"),
    )
