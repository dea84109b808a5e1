"""The report's tables of text: example speeches and roll calls, blocs, shifts and unexpected votes."""

from collections.abc import Iterator

import polars as pl

from dissensus.report.blocs import load_period_blocs, summarize_blocs
from dissensus.report.charts.marks import PERCENTILE_COLUMNS
from dissensus.report.charts.speakers import BY_PAIR_AND_PERIOD, PROBABILITY_TITLE
from dissensus.report.data import ACTIVE_SALIENCE, RunData
from dissensus.report.figure import View

_EXAMPLE_COUNT = 3
_MAX_DESCRIPTION_LENGTH = 220
_BY_VOTE_PERIOD = {"vote_period": "period"}


def build_listings(data: RunData, people: pl.DataFrame) -> dict[str, View]:
    """Return each listing that has rows in `data`, by name. `people` supplies the names of speakers."""
    views = [_list_example_speeches(data, people)]
    if data.dimensions.height:
        views += [
            _list_dimension_ends(data),
            _list_bloc_members(data),
            _list_example_roll_calls(data),
            _list_shifts(data),
            *_list_unexpected_votes(data),
        ]
    return {view.name: view for view in views if view.rows.height}


def _describe_roll_call() -> pl.Expr:
    text = pl.coalesce("description", "roll_call")
    is_long = text.str.len_chars() > _MAX_DESCRIPTION_LENGTH
    return (
        pl.when(is_long)
        .then(text.str.head(_MAX_DESCRIPTION_LENGTH - 1) + "…")
        .otherwise(text)
        .alias("description")
    )


def _list_example_speeches(data: RunData, people: pl.DataFrame) -> View:
    rows = (
        data.load_table("example_speeches")
        .join(people.select("speaker_id", "person"), on="speaker_id", how="left")
        .sort("pair", "period_order", "rank", "party")
        .with_columns(member=pl.coalesce("person", "speaker", "speaker_id"))
        .select("pair", "period", "speech_id", "member", "party", "date", "debate", "probability", "excerpt")
    )
    return View(
        name="example_speeches",
        title="The most typical speeches",
        caption="The start of each side's most typical speeches, by models that were not trained on the speaker.",
        data={"rows": rows},
        columns={
            "member": "Member",
            "party": data.grouping.singular.capitalize(),
            "date": "Date",
            "probability": PROBABILITY_TITLE,
            "debate": "Debate",
            "excerpt": "Excerpt",
        },
        selectors=BY_PAIR_AND_PERIOD,
    )


def _list_dimension_ends(data: RunData) -> View:
    label = pl.col("label")
    ends = (
        data.load_voter_table("ideal_points")
        .sort("mean", "label")
        .group_by("dimension")
        .agg(
            lowest=label.head(_EXAMPLE_COUNT).str.join("; "),
            highest=label.reverse().head(_EXAMPLE_COUNT).str.join("; "),
        )
    )
    rows = data.dimensions.filter(pl.col("dimension").is_in(data.active_dimensions))
    rows = rows.join(ends, on="dimension", maintain_order="left")
    return View(
        name="dimension_ends",
        title="The two ends of each dimension",
        caption="The voters at the ends of the map's axes, including those with few votes. The words mark the "
        "dimension's strongest roll calls.",
        data={"rows": rows.select("name", "peak_periods", "lowest", "highest")},
        columns={
            "name": "Dimension",
            "peak_periods": "Most salient in",
            "lowest": "Lowest",
            "highest": "Highest",
        },
    )


def _list_bloc_members(data: RunData) -> View:
    is_by_period = "period_blocs" in data.run.table_names
    blocs = (
        summarize_blocs(load_period_blocs(data), "period") if is_by_period else summarize_blocs(data.voters)
    )
    return View(
        name="bloc_members",
        title="The members of each bloc" if is_by_period else "The members of each bloc, over all periods",
        caption="A bloc keeps its number while it lasts. A period without evidence of blocs has none."
        * is_by_period,
        data={"rows": blocs.drop("description")},
        columns={"bloc": "Bloc", "n_members": "Size", "parties": "Parties", "members": "Members"},
        selectors=_BY_VOTE_PERIOD if is_by_period else {},
    )


def _list_example_roll_calls(data: RunData) -> View:
    salience, keys = pl.col("mean"), ["period", "dimension"]
    rank = salience.rank("ordinal", descending=True).over("period")
    leading = data.load_table("salience").filter(rank <= _EXAMPLE_COUNT, salience > ACTIVE_SALIENCE)
    roll_calls = data.load_table("roll_calls")
    tallies = {
        f"n_{vote}": vote.capitalize()
        for vote in ("yes", "no", "abstain")
        if f"n_{vote}" in roll_calls and roll_calls[f"n_{vote}"].sum()
    }
    # The discrimination, weighted by the dimension's share of it, is highest for a vote on that dimension alone.
    squared = pl.col("discrimination") ** 2
    rows = (
        roll_calls.with_columns(score=(squared / squared.sum().over("roll_call").sqrt()).round(8).fill_nan(0))
        .join(leading.select(*keys, "mean"), on=keys)
        .sort("period_order", -salience, "dimension", -pl.col("score"), "roll_call")
        .with_columns(_describe_roll_call())
        .unique([*keys, "description"], keep="first", maintain_order=True)
        .filter(pl.int_range(pl.len()).over(keys) < _EXAMPLE_COUNT)
        .select("period", "dimension", "roll_call", "date", *tallies, "description")
    )
    return View(
        name="example_roll_calls",
        title="Example roll calls",
        caption="For each of the period's leading dimensions, the roll calls that divide most clearly along it.",
        data={"rows": rows},
        columns={"dimension": "Dimension", "date": "Date", **tallies, "description": "Roll call"},
        selectors=_BY_VOTE_PERIOD,
    )


def _list_shifts(data: RunData) -> View:
    shifts = data.load_voter_table("shifts").sort(-pl.col("change").abs(), "period_order", "label")
    return View(
        name="shifts",
        title="Significant shifts, the largest first",
        caption="Changes of position since the voter's previous period, in standard deviations, that hold at a 5% "
        "false discovery rate.",
        data={"rows": shifts.select(pl.col("label").alias("voter"), "period", "change", "low", "high")},
        columns={"voter": "Voter", "period": "Period", "change": "Change"} | PERCENTILE_COLUMNS,
    )


def _list_unexpected_votes(data: RunData) -> Iterator[View]:
    rows = (
        data.load_voter_table("surprising_votes")
        .sort("probability", "roll_call", "label")
        .select(
            pl.col("label").alias("voter"),
            *("period", "party", "roll_call", "date", "vote", "expected_vote", "probability"),
            _describe_roll_call(),
        )
    )
    columns = {
        "date": "Date",
        "vote": "Vote",
        "expected_vote": "Expected",
        "probability": "Probability of the vote",
        "description": "Roll call",
    }
    yield View(
        name="unexpected_votes",
        title="The least expected votes",
        caption="Votes that the model misclassifies, the least probable first. Some may be errors in the record.",
        data={"rows": rows},
        columns={"voter": "Voter"} | columns,
        selectors=_BY_VOTE_PERIOD,
        decimal_count=4,
    )
    yield View(
        name="voter_unexpected_votes",
        title="The voter's least expected votes",
        caption="Those that are among the least expected votes of their period.",
        data={"rows": rows},
        columns={"period": "Period"} | columns,
        selectors={"person": "voter"},
        decimal_count=4,
    )
