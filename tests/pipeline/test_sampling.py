"""Thin periods, sampling designs, office and changes, from the input to the published tables and findings."""

from datetime import date

import polars as pl
import pytest

from dissensus import measure_speeches
from dissensus.simulation.speeches import simulate_parliament

HEADLINE, ADJUSTED = "new_speaker_accuracy", "office_adjusted_accuracy"


def measure(speeches, **settings):
    return measure_speeches(speeches, folds=3, workers=1, **settings)


def get_series(run, name=HEADLINE):
    return run.frame("polarization").filter(measure=name)


def write_governments(directory, *rows):
    path = directory / "governments.csv"
    pl.DataFrame(rows, ["party", "from", "to"], orient="row").write_csv(path)
    return str(path)


@pytest.fixture(scope="module")
def office_only():
    return simulate_parliament(
        [0, 0], office=0.8, government_changes=[1], speakers_per_party=80, n_words=400
    ).speeches


def test_tiny_periods_and_small_party_do_not_lower_training_size():
    speeches = simulate_parliament([0.5] * 4, n_words=200).speeches
    main = speeches.filter(session="2002")
    tiny = (
        speeches.remove(session="2002").group_by("session", maintain_order=True).head(60).select(main.columns)
    )
    third = main.head(50).with_columns(
        pl.col("speech_id", "speaker_id") + "c", party=pl.lit("small"), text=pl.col("text") + " c"
    )
    expected = get_series(measure(main)).row(0, named=True)
    series = get_series(measure(pl.concat([main, tiny, third]), parties=["left", "right", "small"]))
    main_pair = series.filter(party_a="left", party_b="right")
    assert main_pair["thin"].to_list() == [True, False, True, True]
    assert (
        main_pair["n_training"][1]
        == expected["n_training"]
        > series.filter(party_b="small")["n_training"].max()
    )
    assert main_pair["value"][1] == pytest.approx(expected["value"], abs=0.01)


def test_office_is_removed_when_government_changes_within_period(office_only, tmp_path):
    governments = write_governments(
        tmp_path, ("left", "2001-01-01", "2001-12-31"), ("right", "2002-01-01", "2002-12-31")
    )
    # Three quarters of the text is from the first government, so office does not cancel.
    speeches = office_only.filter(pl.col("date") < date(2002, 5, 1))
    run = measure(speeches, period="all", governments=governments)
    assert get_series(run)["low"].item() > 0.6
    assert get_series(run, ADJUSTED)["value"].item() == pytest.approx(0.5, abs=0.05)
    assert "confounded" not in " ".join(run.summary())


def test_office_finding_names_input_that_separates_office_from_party(office_only, tmp_path):
    speeches = office_only.filter(session="2001")
    governments = write_governments(tmp_path, ("left", "2000-01-01", "2005-12-31"))
    for settings, reason in (
        ({}, "does not say who governed"),
        ({"governments": governments}, "left governed throughout"),
    ):
        run = measure(speeches, **settings)
        assert get_series(run, ADJUSTED).is_empty()
        assert all(
            phrase in " ".join(run.summary()) for phrase in ("confounded", reason, "speeches.governments")
        )


def test_changes_report_trend_steps_and_events():
    speeches = simulate_parliament([0.9, 0.7, 0.5, 0.3], n_words=200, speaker_sd=0.2).speeches
    run = measure(
        speeches, period="year", events={"reform": "2003-01-01", "war": "1990-01-01"}, document_tokens=80
    )
    values, changes = get_series(run)["value"], run.frame("changes").filter(measure=HEADLINE)
    assert changes["kind"].to_list() == ["trend", "step", "step", "step", "event"]
    assert changes["estimate"][1:].to_list() == pytest.approx(
        [*values.diff()[1:], values[2:].mean() - values[:2].mean()]
    )
    assert run.summary()[0].startswith("Polarization between left and right fell from 2001 to 2004")
    assert any(finding.startswith("After reform, new-speaker accuracy is lower") for finding in run.summary())
    assert any("'war'" in notice for notice in run.notices)
    assert run.manifest["speeches"]["document_tokens"] == 80


def test_partly_known_government_is_not_reported_as_constant(office_only, tmp_path):
    governments = write_governments(tmp_path, ("left", "2000-01-01", "2001-06-30"))
    metadata = measure(office_only.filter(session="2001"), governments=governments).manifest["speeches"]
    assert (metadata["pairs"][0]["office"], metadata["pairs"][0]["governing_party"]) == ("unknown", None)
    assert metadata["governments"] == [{"party": "left", "from": "2000-01-01", "to": "2001-06-30"}]
