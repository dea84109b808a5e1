"""Figures that compare members' speeches with their votes."""

from collections.abc import Iterator

import polars as pl

from dissensus.report.charts.marks import (
    INTERVAL_COLUMNS,
    SELECTABLE,
    Categories,
    build_series_panels,
    combine_layers,
    create_layer,
    encode_x,
    encode_y,
)
from dissensus.report.charts.style import COLOURS
from dissensus.report.charts.timeline import Timeline
from dissensus.report.data import RunData
from dissensus.report.figure import Figure
from dissensus.store.schemas.members import CHAMBER_SCOPE, WITHIN_PARTIES_SCOPE

_SCOPE_LABELS = {CHAMBER_SCOPE: "All members", WITHIN_PARTIES_SCOPE: "Within parties"}
_MAX_PARTY_PANELS = 4
_OTHER_PARTIES = "Others"


def build_agreement_figures(data: RunData, people: pl.DataFrame) -> Iterator[Figure]:
    """Yield the figures `speech_position` and `speech_vote_agreement`, if `data` joins speeches to votes."""
    members = data.load_table("members").filter(~pl.col("thin")).drop_nulls("speech_position")
    if members.height:
        yield _build_scatter_figure(data, members, people)
    if (agreement := data.load_table("speech_vote_agreement")).height:
        yield _build_correlation_figure(data, agreement)


def _build_scatter_figure(data: RunData, members: pl.DataFrame, people: pl.DataFrame) -> Figure:
    by_size = (
        members["party"].drop_nulls().value_counts().sort("count", "party", descending=[True, False])["party"]
    )
    # The parties of the speech figures come first, so that they keep their colours.
    parties = [party for party in dict.fromkeys([*data.parties, *by_size]) if party in by_size][
        : len(COLOURS) - 1
    ]
    rows = (
        members.join(people.select("voter", member="person"), on="voter")
        .sort("period_order", "position", "member")
        .select(
            *("period", "member", "party", "position", "speech_position", "n_speeches", "n_votes"),
            style=pl.when(pl.col("party").is_in(parties)).then("party").otherwise(pl.lit(_OTHER_PARTIES)),
        )
    )
    categories = Categories("style", parties + [_OTHER_PARTIES] * (_OTHER_PARTIES in rows["style"]))
    x, y = (
        encode_x("position", "Position in votes", padding=10),
        encode_y("speech_position", "Position predicted from speech", padding=10),
    )
    points = create_layer(name=SELECTABLE).mark_point(filled=True, opacity=0.7, size=36)
    return Figure(
        name="speech_position",
        title="Members' positions in speech and in votes",
        caption="Each point is a member. The prediction uses only their words, and a model that was not trained on "
        "them. Members with few words or few votes are not shown.",
        data={"rows": rows},
        columns={
            "member": "Member",
            "party": "Party",
            "position": "Position in votes",
            "speech_position": "Predicted from speech",
            "n_speeches": "Speeches",
            "n_votes": "Votes",
        },
        selectors={"period": "period"},
        chart=combine_layers(points.encode(x, y, **categories.encode("shape")), height=340),
    )


def _build_correlation_figure(data: RunData, agreement: pl.DataFrame) -> Figure:
    sizes = (
        agreement.group_by("scope")
        .agg(pl.sum("n_members"))
        .sort("n_members", "scope", descending=[True, False])
    )
    parties = [scope for scope in sizes["scope"] if scope not in _SCOPE_LABELS][:_MAX_PARTY_PANELS]
    labels = {scope: label for scope, label in _SCOPE_LABELS.items() if scope in sizes["scope"]}
    labels |= {party: f"Within {party}" for party in parties}
    polarization = data.load_table("polarization")
    series = (
        data.add_speech_period_flags(agreement.filter(pl.col("scope").is_in(list(labels))))
        .with_columns(pl.col("scope").replace(labels))
        .rename({"correlation": "value"})
    )
    timeline = Timeline.from_periods(
        polarization.join(series, on="period", how="semi") if series.height else polarization
    )
    rows = timeline.add_coordinates(series, "scope")
    return Figure(
        name="speech_vote_agreement",
        title="The correlation of speech with votes",
        caption="The correlation of members' predicted and actual positions. A value above zero within parties means "
        "that words tell more than the party label does. Intervals are 95%. The placebo uses shuffled positions.",
        data={"rows": rows},
        columns={"scope": "Scope", "period": "Period", "value": "Correlation"}
        | INTERVAL_COLUMNS
        | {"placebo": "Placebo", "n_members": "Members"},
        chart=build_series_panels(timeline, rows, "Correlation", "scope", list(labels.values()), reference=0),
    )
