"""Time series figures of the speech measures."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl
lazy import altair as alt

from dissensus.report.charts.annotations import build_annotations
from dissensus.report.charts.marks import (
    INTERVAL_COLUMNS,
    SELECTABLE,
    Categories,
    build_legend_layers,
    build_series_chart,
    build_series_panels,
    build_time_series,
    combine_layers,
    create_layer,
    encode_y,
)
from dissensus.report.charts.style import DASHES, GREY, HEIGHT, TEXT_COLOUR
from dissensus.report.charts.timeline import Timeline
from dissensus.report.data import RunData, list_measures
from dissensus.report.figure import Figure
from dissensus.report.formatting import CLASSIFIER_LABELS, MEASURE_LABELS, define_measures, get_decimal_count

_MAX_PAIRS = 12
_PERIOD_COLUMNS = ("period", "period_order", "start_date", "end_date", "complete", "thin")
_BY_PAIR = {"pair": "pair"}


def get_estimate_columns(title: str) -> dict[str, str]:
    """Return the column titles of a speech measure named `title`."""
    return {
        "period": "Period",
        "value": title,
        **INTERVAL_COLUMNS,
        "placebo": "Placebo",
        "n_speeches": "Speeches",
    }


def select_estimates(timeline: Timeline, table: pl.DataFrame, *series: str) -> pl.DataFrame:
    """Return the estimates in `table`, with the coordinates on `timeline` of each of `series`."""
    estimates = table.select(*series, *_PERIOD_COLUMNS, "value", "low", "high", "placebo", "n_speeches")
    return timeline.add_coordinates(estimates, *series)


def describe_uncertainty(data: RunData, rows: pl.DataFrame) -> str:
    """Return the caption's sentences on the intervals and the placebo, as far as `rows` has them."""
    placebo = f" The placebo is the same measure with {data.grouping.plural} shuffled among speakers."
    return " Intervals are 95%." * bool(rows["low"].count()) + placebo * bool(rows["placebo"].count())


def build_series_figures(data: RunData) -> Iterator[Figure]:
    """Yield each time series figure that the speech tables of `data` support."""
    polarization = data.load_table("polarization")
    if polarization.is_empty():
        return
    timeline, measures = Timeline.from_periods(polarization), list_measures(polarization)
    rows = select_estimates(timeline, polarization, "pair", "measure")
    periods = polarization.unique(["pair", "period"]).select("pair", *_PERIOD_COLUMNS)
    accuracies = [measure for measure in measures if measure != "leave_out"]
    if timeline.is_single_period:
        yield replace(_build_measures_figure(data, timeline, rows, accuracies), name="polarization")
    else:
        yield _build_polarization_figure(data, timeline, rows, measures[0])
    if len(data.pairs) > 1:
        yield _build_pairs_figure(data, timeline, rows, measures[0])
    if len(accuracies) > 1 and not timeline.is_single_period:
        yield _build_measures_figure(data, timeline, rows, accuracies)
    if "leave_out" in measures:
        yield _build_leave_out_figure(data, timeline, rows)
    if (scores := data.load_table("classifier_scores")).height:
        yield _build_classifiers_figure(timeline, scores, periods)
    variances = (
        data.load_table("speaker_summary").select("pair", "period", value="mean_variance").drop_nulls()
    )
    if variances.height and not timeline.is_single_period:
        yield _build_mean_variance_figure(timeline, variances.join(periods, on=["pair", "period"]))
    if (outside := data.load_table("outside_series")).height:
        yield _build_outside_figure(data, outside)


def _select_labelled_measures(rows: pl.DataFrame, measures: list[str]) -> pl.DataFrame:
    ranked = rows.filter(pl.col("measure").is_in(measures)).sort(
        pl.col("measure").cast(pl.Enum(measures)), "pair", "x"
    )
    return ranked.with_columns(pl.col("measure").replace(MEASURE_LABELS))


def _build_polarization_figure(data: RunData, timeline: Timeline, rows: pl.DataFrame, measure: str) -> Figure:
    rows, title = rows.filter(measure=measure), MEASURE_LABELS[measure]
    breaks = data.load_table("breaks").filter(measure=measure)
    annotations = build_annotations(data, timeline, breaks)
    caption = f"{define_measures([measure], data.grouping.singular)} Chance is 0.5.{describe_uncertainty(data, rows)}"
    if "breaks" in annotations.data:
        caption += (
            " A break is a shift in the mean that is significant at 5%."
            if "p_value" in breaks
            else " A break is where a shift in the mean fits best, which noise or a trend can also cause."
        ) + " The bar at its foot is the 95% interval of its date."
    return Figure(
        name="polarization",
        title="Polarization over time",
        caption=caption + " The labels at the top say who governed." * ("governments" in annotations.data),
        data={"rows": rows, **annotations.data},
        columns=get_estimate_columns(title),
        selectors=_BY_PAIR,
        chart=combine_layers(
            *annotations.layers,
            *build_time_series(timeline, rows, title),
            *build_legend_layers(rows, *annotations.legend_entries),
            height=HEIGHT,
        ),
    )


def _build_pairs_figure(data: RunData, timeline: Timeline, rows: pl.DataFrame, measure: str) -> Figure:
    title, pairs = MEASURE_LABELS[measure], list(data.pairs)
    visible = sorted(pairs if timeline.is_single_period else pairs[:_MAX_PAIRS])
    rows = rows.filter(pl.col("pair").is_in(visible), measure=measure)
    scope = (
        "each pair"
        if len(visible) == len(pairs)
        else f"the {len(visible)} of {len(pairs)} pairs with most speeches"
    )
    return Figure(
        name="pairs",
        title=f"Each pair of {data.grouping.plural}",
        caption=f"{title} for {scope}.{describe_uncertainty(data, rows)}",
        data={"rows": rows.sort(-pl.col("value"), "pair") if timeline.is_single_period else rows},
        columns={"pair": "Pair"} | get_estimate_columns(title),
        chart=build_series_panels(timeline, rows, "Accuracy", "pair", visible),
    )


def _build_measures_figure(
    data: RunData, timeline: Timeline, rows: pl.DataFrame, measures: list[str]
) -> Figure:
    rows, labels = (
        _select_labelled_measures(rows, measures),
        [MEASURE_LABELS[measure] for measure in measures],
    )
    defined = measures if timeline.is_single_period else measures[1:]
    return Figure(
        name="measures",
        title="The measures of polarization",
        caption=define_measures(defined, data.grouping.singular) + describe_uncertainty(data, rows),
        data={"rows": rows},
        columns={"measure": "Measure"} | get_estimate_columns("Accuracy"),
        selectors=_BY_PAIR,
        chart=build_series_panels(timeline, rows, "Accuracy", "measure", labels, reference=0.5),
    )


def _build_leave_out_figure(data: RunData, timeline: Timeline, rows: pl.DataFrame) -> Figure:
    rows, title = _select_labelled_measures(rows, ["leave_out"]), MEASURE_LABELS["leave_out"]
    return Figure(
        name="leave_out",
        title=title,
        caption=f"{define_measures(['leave_out'], data.grouping.singular)} One word tells little, so it stays near "
        f"0.5.{describe_uncertainty(data, rows)}",
        data={"rows": rows},
        columns=get_estimate_columns(title),
        selectors=_BY_PAIR,
        decimal_count=get_decimal_count("leave_out"),
        chart=build_series_chart(timeline, rows, title, height=190),
    )


def _build_classifiers_figure(timeline: Timeline, scores: pl.DataFrame, periods: pl.DataFrame) -> Figure:
    present = scores["classifier"].unique().sort()
    order = [name for name in dict.fromkeys([*CLASSIFIER_LABELS, *present]) if name in present]
    means = scores.group_by("pair", pl.col("classifier").replace(CLASSIFIER_LABELS), "period").agg(
        value=pl.mean("accuracy").round(10)  # The order of a grouped sum depends on the threads.
    )
    rows = timeline.add_coordinates(means.join(periods, on=["pair", "period"]), "pair", "classifier")
    classifiers = Categories("classifier", [CLASSIFIER_LABELS.get(name, name) for name in order])
    return Figure(
        name="classifiers",
        title="Speech accuracy by classifier",
        caption="Each classifier's mean accuracy over folds of speeches. Speech accuracy is the best linear one's.",
        data={"rows": rows},
        columns={"classifier": "Classifier", "period": "Period", "value": "Accuracy"},
        selectors=_BY_PAIR,
        decimal_count=3,
        chart=build_series_chart(timeline, rows, "Speech accuracy", classifiers),
    )


def _build_mean_variance_figure(timeline: Timeline, variances: pl.DataFrame) -> Figure:
    rows = timeline.add_coordinates(variances, "pair")
    return Figure(
        name="mean_variance",
        title="Mean variance of members' estimates",
        caption="How much the probabilities of one member's speeches vary, averaged over members. If accuracy falls "
        "while this rises, the cause may be noisier speech and not moderation.",
        data={"rows": rows},
        columns={"period": "Period", "value": "Mean variance"},
        selectors=_BY_PAIR,
        decimal_count=4,
        chart=build_series_chart(timeline, rows, "Mean variance", height=170, zero=True),
    )


def _build_outside_figure(data: RunData, outside: pl.DataFrame) -> Figure:
    party_values = pl.concat(
        outside.select("pair", "date", party=f"party_{side}", value=f"value_{side}") for side in "ab"
    ).drop_nulls()
    name = "Gap between the parties" if party_values.height else "Outside series"
    lines = pl.concat(
        outside.select("pair", "date", series=pl.lit(series), value=column)
        for series, column in ((name, "value"), ("Smoothed", "smoothed"))
    )
    x = alt.X(
        field="date",
        type="temporal",
        title=None,
        scale=alt.Scale(type="utc", padding=10),
        axis=alt.Axis(tickCount=5),
    )
    y = encode_y("value", "Value")
    dash = alt.StrokeDash(
        field="series",
        type="nominal",
        scale=alt.Scale(range=DASHES[:2]),
        legend=alt.Legend(symbolStrokeColor=TEXT_COLOUR),
    )
    observations = create_layer("datum.series != 'Smoothed'", name=SELECTABLE)
    layers = [
        create_layer().mark_line(color=TEXT_COLOUR).encode(x, y, dash),
        observations.mark_point(filled=True, size=20, color=GREY).encode(x, y),
    ]
    if party_values.height:
        points = create_layer(dataset="parties", name=f"{SELECTABLE}_parties").mark_point(
            filled=True, size=45
        )
        layers.append(points.encode(x, y, **Categories("party", data.parties, "parties").encode("shape")))
    return Figure(
        name="outside",
        title="The outside series",
        caption="The series in speeches.outside, and a lowess of it."
        + " Coloured points are each party's own values." * bool(party_values.height),
        data={"rows": lines, "parties": party_values},
        columns={"series": "Series", "party": "Party", "date": "Date", "value": "Value"},
        selectors=_BY_PAIR,
        chart=combine_layers(*layers, height=220),
    )
