"""Comparison of several runs: their series in one table and figure, and a one-line answer."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from dissensus.errors import InputError
from dissensus.report.charts.marks import Categories, build_dot_plot, build_series_chart
from dissensus.report.charts.style import COLOURS, HEIGHT
from dissensus.report.charts.timeline import Timeline
from dissensus.report.comparability import find_comparability_warnings
from dissensus.report.data import RunData, rank_pairs
from dissensus.report.figure import Figure, View
from dissensus.report.formatting import MEASURE_LABELS, define_measures, format_enumeration, get_decimal_count
from dissensus.report.page import render_page
from dissensus.report.periods import select_headline_periods
from dissensus.report.titles import describe_body
from dissensus.store.runs import Run

_COLUMNS = (
    *("run", "party_a", "party_b", "measure", "period", "period_order", "value", "low", "high", "placebo"),
    *("start_date", "end_date", "complete", "thin"),
)
_VOTE_MEASURES = {
    "effective_dimensions": (
        "Effective dimensions",
        "The number of independent directions in which fitted votes vary.",
    ),
    "entropy": (
        "Entropy of salience",
        "Entropy rises as conflict spreads over more dimensions. Intervals are 90%.",
    ),
}
"""Column of `dimensionality` -> title and caption."""


@dataclass(frozen=True)
class RunComparison:
    """The combined series, figures and comparability warnings of several runs."""

    title: str
    answer: str
    """One line that says which run is highest, and whether the levels are comparable."""
    table: pl.DataFrame
    """Each run's time series of one speech measure for every party pair, and of the dimensionality of votes."""
    figures: dict[str, Figure]
    means: View
    warnings: list[str]
    """A warning for each difference between the runs that makes their levels incomparable."""

    def render_html(self) -> str:
        """Return the comparison as a self-contained HTML page."""
        script_data = {
            "defaults": {"voter": [], "person": []},
            "menus": {},
            "pairs": [],
            "periodLabels": {},
            "scopes": {"comparison": self.title},
        }
        views = self.figures | {self.means.name: self.means}
        return render_page(
            "comparison.html",
            views,
            script_data,
            title=self.title,
            answer=self.answer,
            warnings=self.warnings,
        )


def compare_runs(runs: Mapping[str, Run], measure: str | None = None) -> RunComparison:
    """Compare `runs`, keyed by label, on the speech `measure` and on the dimensionality of votes.

    `measure` defaults to the first measure that all speech runs have. Raises InputError unless there are 2 to 8
    runs, two of them share an analysis, and all speech runs have `measure`.
    """
    if not 2 <= len(runs) <= len(COLOURS):
        raise InputError(f"Expected from 2 to {len(COLOURS)} stores or runs to compare, got {len(runs)}.")
    data = {label: RunData(run) for label, run in runs.items()}
    speeches, votes = (
        {label: data[label].load_table(name) for label, run in runs.items() if analysis in run.manifests}
        for analysis, name in (("speeches", "polarization"), ("votes", "dimensionality"))
    )
    if len(speeches) < 2 and len(votes) < 2:
        raise InputError("There is nothing to compare: one run measured speeches, and the other votes.")
    names = {label: _name_run(label, run_data) for label, run_data in data.items()}
    tables, plotted = [], {}
    if len(speeches) > 1:
        measure = _select_shared_measure(speeches, measure)
        speeches = {label: table.filter(measure=measure) for label, table in speeches.items()}
        tables.append(_concatenate_runs(speeches))
        caption = f"{define_measures([measure])} Intervals are 95%."
        plotted["polarization"] = (_select_pair_per_run(speeches), MEASURE_LABELS[measure], caption)
    for name, (title, caption) in _VOTE_MEASURES.items() if len(votes) > 1 else ():
        nulls = dict.fromkeys(["party_a", "party_b"], pl.lit(None, pl.String))
        nulls |= dict.fromkeys(["placebo"] + ["low", "high"] * (name != "entropy"), pl.lit(None, pl.Float64))
        rows = _concatenate_runs(
            {
                label: table.with_columns(measure=pl.lit(name), value=name, **nulls)
                for label, table in votes.items()
            }
        )
        tables.append(rows)
        plotted[name] = (rows.with_columns(series="run"), title, caption)
    table, warnings = pl.concat(tables), find_comparability_warnings(data, measure)
    leading_rows, leading_title, _ = next(iter(plotted.values()))
    return RunComparison(
        f"Comparing {format_enumeration(names.values(), len(COLOURS))}",
        _build_answer(leading_rows, leading_title, names, warnings),
        table,
        {name: _build_figure(name, *arguments) for name, arguments in plotted.items()},
        _list_means(table, names),
        warnings,
    )


def _name_run(label: str, data: RunData) -> str:
    """Return the body of `data` followed by its `label`, or `label` alone if the body adds nothing."""
    body = describe_body(data)
    return label if not body or body == f"“{label}”" else f"{body} ({label})"


def _select_shared_measure(speeches: dict[str, pl.DataFrame], measure: str | None) -> str:
    shared = [name for name in MEASURE_LABELS if all(name in table["measure"] for table in speeches.values())]
    if not shared or measure not in (None, *shared):
        raise InputError(
            f"Not every run has {measure or 'the same measure'}. They share {', '.join(shared) or 'none'}."
        )
    return measure or shared[0]


def _concatenate_runs(tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(
        table.with_columns(run=pl.lit(label)).select(_COLUMNS).sort("party_a", "party_b", "period_order")
        for label, table in tables.items()
    )


def _select_pair_per_run(speeches: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Return the rows of `speeches` for a party pair that all runs share, or else for each run's largest pair."""
    pairs = {label: list(rank_pairs(table)) for label, table in speeches.items()}
    shared = [pair for pair in next(iter(pairs.values())) if all(pair in values for values in pairs.values())]
    rows = _concatenate_runs(
        {label: speeches[label].filter(pair=(shared or pairs[label])[0]) for label in speeches}
    )
    return rows.with_columns(series=pl.format("{}: {} and {}", "run", "party_a", "party_b"))


def _build_answer(rows: pl.DataFrame, title: str, names: dict[str, str], warnings: list[str]) -> str:
    """Return one sentence on the means of the runs in `rows`, over the periods that they share if there are any."""
    series = [select_headline_periods(frame) for frame in rows.partition_by("run")]
    shared = set.intersection(*(set(frame["period"]) for frame in series))
    shares_periods = bool(shared) and any(frame.height > len(shared) for frame in series)
    means = pl.concat(
        frame.filter(pl.col("period").is_in(shared) | (not shared)).select(
            pl.first("run"), pl.mean("value", "low", "high")
        )
        for frame in series
    ).sort("value", descending=True, maintain_order=True)
    digits = get_decimal_count(rows["measure"][0])
    values = format_enumeration(
        (f"{value:.{digits}f} in {names[run]}" for run, value in means.select("run", "value").rows()),
        len(COLOURS),
    )
    # The mean of the periods' bounds is an interval for the mean under the strongest correlation of their errors.
    overlaps = None not in (means["low"][0], means["high"][-1]) and means["low"][0] <= means["high"][-1]
    if warnings:
        qualifier = ", but the runs differ in ways that move these levels"
    else:
        qualifier = ", which is within their intervals" * overlaps
    scope = (
        f"Over the {len(shared)} periods that all runs share, the"
        if len(shared) > 1
        else f"In {min(shared or [''])}, the"
    )
    return f"{scope if shares_periods else 'The'} mean of {title.lower()} is {values}{qualifier}."


def _list_means(table: pl.DataFrame, names: dict[str, str]) -> View:
    rows = []
    for (run, measure, *parties), series in table.group_by(
        "run", "measure", "party_a", "party_b", maintain_order=True
    ):
        full = select_headline_periods(series)
        title = (
            f"{MEASURE_LABELS[measure]}, {' and '.join(parties)}"
            if parties[0]
            else _VOTE_MEASURES[measure][0]
        )
        span = " to ".join(dict.fromkeys(full["period"][[0, -1]]))
        rows.append((names[run], title, span, *full.select("value", "placebo").mean().row(0)))
    columns = {"run": "Run", "series": "Series", "periods": "Periods", "mean": "Mean", "placebo": "Placebo"}
    return View(
        name="means",
        title="Means over all periods",
        caption="Thin and unfinished periods are excluded from a mean, unless there is no other.",
        data={
            "rows": pl.DataFrame(rows, list(columns), schema_overrides={"placebo": pl.Float64}, orient="row")
        },
        columns=columns,
        decimal_count=max(3, get_decimal_count(table["measure"][0])),
    )


def _build_figure(name: str, rows: pl.DataFrame, title: str, caption: str) -> Figure:
    decimal_count = get_decimal_count(rows["measure"][0])
    rows = rows if rows["low"].count() else rows.drop("low", "high")
    if rows.select(pl.len().over("series").max()).item() == 1:
        rows = rows.with_columns(series=pl.format("{}, {}", "series", "period"))
        chart = build_dot_plot(rows, "series", title)
    else:
        categories = Categories("series", rows["series"].unique(maintain_order=True).to_list())
        # Without dates, equal period labels get the same x coordinate in every run.
        longest_first = rows.sort(pl.len().over("series"), descending=True, maintain_order=True)
        order = (
            pl.col("period").cast(pl.Enum(longest_first["period"].unique(maintain_order=True))).to_physical()
        )
        rows = rows.with_columns(period_order=order.cast(pl.Int32))
        timeline = Timeline.from_periods(rows)
        # Disable gap detection: it would split a yearly series that is plotted with a monthly one.
        rows = timeline.add_coordinates(rows, "series").with_columns(
            segment_index=0, is_isolated=~pl.col("full") | (pl.col("full").sum().over("series") == 1)
        )
        chart = build_series_chart(timeline, rows, title, categories, height=HEIGHT)
        caption += " Hollow points are thin or unfinished periods." * (not rows["full"].all())
    return Figure(
        name=name,
        title=title,
        caption=caption,
        data={"rows": rows},
        columns={
            "series": "Run",
            "period": "Period",
            "value": title,
            "low": "Interval from",
            "high": "to",
            "placebo": "Placebo",
        },
        decimal_count=decimal_count,
        chart=chart,
    )
