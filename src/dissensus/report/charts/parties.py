"""Figures of the gaps between parties' positions, and of parties' cohesion."""

from collections.abc import Iterator

import polars as pl

from dissensus.report.charts.marks import PERCENTILE_COLUMNS, Categories, build_series_chart
from dissensus.report.charts.timeline import Timeline
from dissensus.report.data import RunData
from dissensus.report.figure import Figure

_MAX_PAIRS = 3
_MIN_RELATIVE_SIZE = 0.1
"""A pair is plotted if its smaller party has this share of the members of the leading pair's smaller party."""
_PERIOD_COLUMNS = ("period", "period_order", "complete", "thin")
# Measure -> figure name, title, axis title and caption.
_GAP_FIGURES = {
    "standardized_gap": (
        "party_gap",
        "How far apart the parties vote",
        "Standardized gap",
        "The distance between two parties' mean positions, in standard deviations within the parties. It rises when "
        "the parties move apart, and when each becomes more united. Intervals are 90%.",
    ),
    "gap": (
        "party_linked_gap",
        "The gap on the linked scale",
        "Gap, in standard deviations",
        "The same distance in standard deviations of all positions. The scale is linked by continuing members, so "
        "this gap does not change when all of them move apart together. Intervals are 90%.",
    ),
}


def build_party_figures(data: RunData) -> Iterator[Figure]:
    """Yield the figures of the gaps and the cohesion of the largest parties, if the votes of `data` have parties."""
    if (ranked := data.load_party_gaps("gap")).is_empty():
        return
    timeline = Timeline.from_periods(data.load_table("dimensionality"))
    size = pl.min_horizontal("n_members_a", "n_members_b").sum().over("pair")
    sizeable = ranked.filter(size >= _MIN_RELATIVE_SIZE * size.max())
    pairs = sizeable.unique("pair", keep="first", maintain_order=True).head(_MAX_PAIRS)
    categories = Categories("parties", pairs["pair"].to_list())
    for measure, (name, title, axis_title, caption) in _GAP_FIGURES.items():
        gaps = data.load_party_gaps(measure).filter(pl.col("pair").is_in(categories.domain))
        if gaps.is_empty():
            continue
        rows = timeline.add_coordinates(
            gaps.select(*_PERIOD_COLUMNS, "value", "low", "high", parties="pair"), "parties"
        )
        yield Figure(
            name=name,
            title=title,
            caption=caption,
            data={"rows": rows},
            columns={"parties": "Parties", "period": "Period", "value": axis_title} | PERCENTILE_COLUMNS,
            chart=build_series_chart(timeline, rows, axis_title, categories, zero=True),
        )
    parties = list(dict.fromkeys([*pair for pair in pairs.select("party_a", "party_b").rows()]))
    cohesion = data.add_vote_period_flags(
        data.load_table("party_cohesion").filter(pl.col("party").is_in(parties))
    )
    if cohesion.height:
        rows = timeline.add_coordinates(
            cohesion.select("party", *_PERIOD_COLUMNS, value="agreement_index"), "party"
        )
        yield Figure(
            name="party_cohesion",
            title="How united each party votes",
            caption="The agreement index is 1 if all of a party's members cast the same vote. It also depends on what "
            "is voted on.",
            data={"rows": rows},
            columns={"party": "Party", "period": "Period", "value": "Agreement index"},
            chart=build_series_chart(
                timeline, rows, "Agreement index", Categories("party", parties), height=190
            ),
        )
