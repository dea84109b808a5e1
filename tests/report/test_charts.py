"""The report and figures render for every combination of tables that a run can publish."""

import re
from dataclasses import replace
from datetime import date
from xml.etree import ElementTree

import altair as alt
import numpy as np
import polars as pl
import pytest

import dissensus
from dissensus.report import build_report
from dissensus.simulation.votes import simulate_chamber
from dissensus.store.schemas import TABLES
from tests.report.runs import EVENT, HTML_INJECTION, add_tables, modify_run, replace_tables

SPEECH_FIGURES = {"polarization", "classifiers", "terms", "speeches"}
PARTY_FIGURES = {"party_gap", "party_linked_gap", "party_cohesion"}
VOTER_FIGURES = {"ideal_points", "ideal_point_density", "positions", "voter_path", "neighbours"}


def render_figure_texts(run, names=None):
    """Return the SVG texts of the figures `names` of `run`, asserting that each has marks and no invalid numbers."""
    html = run.report()
    assert all(f'<figure id="{name}"' in html for name in run.figure_names)
    texts = {}
    for name in names or run.figure_names:
        svg = run.figure(name).render("svg").decode()
        assert re.search(r"role-mark[^>]*><path", svg), name
        assert not re.search(r"NaN|undefined|>null<", svg), name
        texts[name] = list(ElementTree.fromstring(svg).itertext())
    return texts


def test_figures_render_single_period(parliament):
    figures = render_figure_texts(dissensus.measure_speeches(parliament.filter(session="2003"), folds=3))
    assert figures.keys() == SPEECH_FIGURES | {"members", "leave_out"}
    assert {"New-speaker accuracy", "Speech accuracy", "Placebo"} <= set(figures["polarization"])


def test_figures_render_without_speakers_or_dates(parliament):
    run = dissensus.measure_speeches(
        parliament.select("party", "text", session="S" + pl.col("session")), folds=3
    )
    figures = render_figure_texts(run)
    assert figures.keys() == SPEECH_FIGURES | {"measures"}
    assert {"S2001", "S2005", "Speech accuracy"} <= set(figures["polarization"])
    assert "Placebo" not in figures["polarization"]
    assert "treat speakers" not in run.report()


def test_report_describes_preset(parliament):
    run = dissensus.measure_speeches(parliament, preset="peterson-spirling", min_documents=5, folds=3)
    assert "Member accuracy" in render_figure_texts(run, ["measures"])["measures"]
    assert "scaled by their maxima" in run.report()
    assert "Placebos average" not in run.report()


def test_figures_show_annotations_and_outside_series(three_party_run):
    periods = {str(year): {"format": "old" if year < 2003 else "new"} for year in range(2001, 2006)}
    run = modify_run(three_party_run, speeches={"periods": periods})
    figures = render_figure_texts(run, ["polarization", "pairs", "outside"])
    assert {EVENT, "Election", "Source changes"} <= set(figures["polarization"])
    datasets = run.figure("polarization").data
    assert datasets["governments"]["name"].to_list() == ["right", HTML_INJECTION]
    assert datasets["elections"]["note"].to_list() == ["Election: 2001-06-07", "Election: 2005-05-05"]
    assert datasets["sources"].rows() == [(2002.5, "old to new")]
    assert "several sources (old and new)" in run.report()
    assert "=third and right" in figures["pairs"]
    assert "Smoothed" in figures["outside"]


def test_polarization_figure_positions_break_between_periods(demo_run):
    breaks = demo_run.figure("polarization").data["breaks"]
    assert breaks.height
    assert (breaks["x"] == breaks["after"].cast(pl.Float64) + 0.5).all()


def test_figures_render_minimal_vote_fit():
    votes = simulate_chamber(
        voters=24, periods=1, roll_calls=40, dimensions=1, blocs=2, abstentions=False
    ).votes
    run = dissensus.fit_votes(votes.drop("description", "date"), dimensions=1, period="all", workers=1)
    figures = render_figure_texts(run)
    assert figures.keys() == VOTER_FIGURES | PARTY_FIGURES | {"f1", "vote_fit", "surprising_votes"}
    assert "Abstain" not in figures["f1"]
    assert "The fit has a single dimension of voting. It sets Bloc " in " ".join(run.summary())


def test_salience_figure_renders_single_period(demo_run):
    last = demo_run.frame("dimensionality")["period"][-1]
    run = modify_run(
        demo_run,
        lambda _, table: table.filter(period=last) if "period" in table.columns else table,
        ["votes"],
    )
    assert "entropy" not in run.figure_names
    assert "Salience" in render_figure_texts(run, ["salience"])["salience"]


def test_report_accepts_empty_tables(demo_run):
    retained_tables = ("polarization", "dimensionality")
    run = modify_run(demo_run, lambda name, table: table if name in retained_tables else table.clear())
    assert run.figure_names == ["polarization", "measures", "leave_out"]
    assert "New-speaker accuracy is" in run.report()
    assert "<h2>Methods" in build_report(modify_run(demo_run, lambda _, table: table.clear()))


def test_build_report_reads_tables_once_and_skips_speech_scores(demo_run):
    read_names = []
    run = replace(demo_run, read=lambda run_id, name: read_names.append(name) or demo_run.read(run_id, name))
    assert build_report(run) == demo_run.report()
    assert "speech_scores.parquet" not in read_names
    read_names.remove("exclusions.parquet")  # Each analysis has its own.
    assert len(read_names) == len(set(read_names)) > 10


def test_report_stays_under_size_limit_for_many_periods(demo_run):
    days = pl.date_range(date(1935, 1, 1), date(2018, 4, 1), "1mo", eager=True)
    months = pl.DataFrame({"start_date": days}).with_columns(
        period=pl.col("start_date").dt.strftime("%Y-%m"),
        end_date=pl.col("start_date").dt.month_end(),
        period_order=pl.int_range(pl.len()) + 1,
    )
    copies = pl.DataFrame({"copy": range(-(-2000 // demo_run.count_rows("blocs")))})

    def repeat_table_rows(name, table):
        if name in ("changes", "turnover"):
            return table.clear()
        if "party_a" in table.columns and "period_order" in table.columns and name != "speech_scores":
            return table.filter(period="2005").drop(months.columns, strict=False).join(months, how="cross")
        if name in ("blocs", "positions", "ideal_points", "similarity"):
            voter_columns = [column for column in ("voter", "other") if column in table.columns]
            return table.join(copies, how="cross").with_columns(
                pl.format("{}-{}", c, "copy").alias(c) for c in voter_columns
            )
        return table.clear() if name == "breaks" else table

    run = modify_run(demo_run, repeat_table_rows, speeches={"bodies": ["uk-commons"]})
    run.manifests["speeches"]["settings"]["speeches"]["governments"] = None
    assert (months.height, run.count_rows("blocs") >= 2000) == (1000, True)
    assert len(run.report().encode()) < 10e6
    assert {"1950", "Election", "Conservative"} <= set(
        run.figure("polarization").render("svg").decode().replace("<", ">").split(">")
    )


def test_report_stays_under_size_limit_for_650_seats(demo_run):
    """80 sessions of a chamber whose 650 members each sit for about 15, with values that do not compress."""
    rng, years = np.random.default_rng(0), range(1940, 2020)
    periods = pl.DataFrame({"period": map(str, years), "period_order": range(1, len(years) + 1)})
    seats = periods.join(pl.DataFrame({"seat": range(650)}), how="cross").with_columns(
        member=pl.format("Member {} of seat {}", (pl.col("period_order") + pl.col("seat")) // 15, "seat")
    )
    members = seats.select(pl.col("member").unique())

    def expand_table(name, table):
        keys = [column for column in ("voter", "speaker_id") if column in table.columns]
        is_periodic = "period_order" in table.columns
        if name in (
            "changes",
            "breaks",
            "turnover",
            "position_draws",
            "distances",
            "speech_scores",
            "roll_calls",
            "example_speeches",
            "surprising_votes",
            "holdout_predictions",
        ):
            return table.clear()
        if is_periodic:
            table = table.filter(period="2005").drop(periods.columns)
            dates = {column: pl.lit(None) for column in ("start_date", "end_date") if column in table.columns}
            table = table.with_columns(**dates)
        if not keys:
            return table.join(periods, how="cross") if is_periodic else table
        table = table.filter(pl.col(keys[0]) == table[keys[0]].drop_nulls().first()).head(10)
        table = table.join(seats if is_periodic else members, how="cross")
        labels = {"voter", "voter_name", "speaker_id", "speaker"} & set(table.columns)
        floats = [column for column, dtype in table.schema.items() if dtype.is_float()]
        table = table.with_columns(
            *(pl.col("member").alias(column) for column in labels),
            *(pl.Series(column, rng.random(table.height)) for column in floats),
        )
        if name == "similarity":
            table = table.with_columns(
                other=members["member"].sample(table.height, with_replacement=True, seed=0)
            )
        return table.unique(TABLES[name].key) if name == "similarity" else table

    run = modify_run(demo_run, expand_table)
    assert run.count_rows("positions") == run.count_rows("speaker_scores") == 52_000
    assert run.figure("period_map").rows.height == 650
    assert len(run.report().encode()) < 10e6


def test_every_figure_is_valid_altair_chart(joint_run):
    for name in joint_run.figure_names:
        # Validation takes time in proportion to the rows, which do not affect the result.
        figure = joint_run.figure(name)
        chart = replace(figure, data={key: rows.head(1) for key, rows in figure.data.items()}).to_altair()
        assert isinstance(chart, alt.LayerChart | alt.FacetChart), name


def test_figures_ignore_active_altair_theme(demo_run):
    with alt.theme.enable("dark"):
        themed = replace(demo_run).figure("entropy").spec
    assert themed == demo_run.figure("entropy").spec


def test_salience_figure_shows_every_leading_dimension(demo_run):
    # Each of 17 dimensions leads in one period or none, and only the last never exceeds 0.05.
    periods = demo_run.frame("dimensionality").select("period", "period_order")
    salience = periods.join(pl.DataFrame({"dimension": range(1, 18)}), how="cross").with_columns(
        mean=pl.when((pl.col("dimension") + 1) // 2 == pl.col("period_order")).then(0.3).otherwise(0.4 / 15),
        low=0,
        high=0.5,
    )
    figure = add_tables(modify_run(demo_run, analyses=["votes"]), salience=salience).figure("salience")
    assert figure.rows["dimension"].n_unique() == 16
    assert "Not shown: 1 whose salience never exceeds 0.05" in figure.caption


def test_party_gap_figure_shows_standardized_gap(demo_run):
    stored = demo_run.frame("party_polarization")
    for name, measure in (("party_gap", "standardized_gap"), ("party_linked_gap", "gap")):
        assert sorted(demo_run.figure(name).rows["value"]) == sorted(stored.filter(measure=measure)["value"])


@pytest.mark.parametrize("bloc_count", [1, 16, 30])
def test_ideal_points_figure_distinguishes_blocs_in_greyscale(demo_run, bloc_count):
    table = demo_run.frame("blocs").with_columns(
        bloc=pl.int_range(pl.len()) % bloc_count + 1, party=pl.lit("the only party")
    )
    figure = modify_run(demo_run, replace_tables(blocs=table), ["votes"]).figure("ideal_points")
    (encoding,) = (layer["encoding"] for layer in figure.spec["layer"] if layer.get("name") == "selectable")
    shapes, fills = (encoding[channel]["scale"]["range"] for channel in ("shape", "fill"))
    legend = figure.data["legend"]
    styles = {(shapes[style % len(shapes)], fills[style] == "white") for style in legend["style"]}
    descriptions = {entry.partition(": ")[2] for entry in legend["entry"]}
    assert len(styles) == len(descriptions) == legend.height == min(bloc_count, 16)


def test_figure_rejects_pair_without_primary_measure(three_party_run):
    is_removed_pair = (pl.col("party_a") != "=third") & (pl.col("party_b") == "right")
    polarization = three_party_run.frame("polarization").remove(
        is_removed_pair, measure="new_speaker_accuracy"
    )
    run = modify_run(three_party_run, replace_tables(polarization=polarization))
    assert "=third" in run.summary()[0]
    assert "New-speaker accuracy" in run.summary()[0]
    assert run.figure("measures", parties=[HTML_INJECTION, "right"]).rows.height
    with pytest.raises(dissensus.InputError, match="not measured for this choice"):
        run.figure("polarization", parties=[HTML_INJECTION, "right"])
