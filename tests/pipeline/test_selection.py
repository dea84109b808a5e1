"""Test speech selection and period assignment. Expected counts are computed from the input."""

from datetime import date

import polars as pl
import pytest

from dissensus import SettingsError, TooLittleDataError, measure_speeches
from validation.runs import assert_same_tables, get_exclusions

row_index = pl.int_range(pl.len())
session = pl.col("session")


def run_analysis(frame, **settings):
    """Run `measure_speeches` on `frame`, and assert that rows read equal rows used plus rows excluded."""
    run = measure_speeches(frame, folds=3, **settings)
    summary = run.manifest["speeches"]
    assert summary["rows_read"] == len(frame) == summary["rows_used"] + sum(get_exclusions(run).values())
    return run


def get_periods(run):
    rows = run.frame("polarization").filter(measure="speech_accuracy")
    return rows.select("period", "n_speeches", "complete", "thin")


def set_values(frame, where, **values):
    """Return `frame` with the columns in `values` overwritten in the rows that match `where`."""
    return frame.with_columns(
        pl.when(where).then(pl.lit(value)).otherwise(name).alias(name) for name, value in values.items()
    )


@pytest.fixture(scope="module")
def speeches(parliament):
    return parliament.filter(session <= "2003", pl.col("text").str.len_chars() >= 40)


@pytest.fixture(scope="module")
def baseline_run(speeches):
    return run_analysis(speeches)


def test_exclusions_count_each_reason(speeches, baseline_run):
    extra = speeches.head(21).with_columns(speech_id="x" + pl.col("speech_id"))
    for rows, values in {
        (0, 1): {"role": "Chair"},
        (1, 3): {"text": "Hear, hear."},
        (3, 6): {"text": "?! " * 20},
        (6, 10): {"party": None, "speaker_id": "nobody"},
        (10, 15): {"party": "centre", "speaker_id": "centrist"},
        (15, 21): {"speaker_id": None, "speaker": None},
    }.items():
        extra = set_values(extra, row_index.is_between(*rows, closed="left"), **values)
    run = run_analysis(pl.concat([speeches, extra]))
    assert get_exclusions(run) == {
        "role: chair": 1, "under 40 characters": 2, "no words": 3, "no party": 4, "another party": 5, "no speaker": 6,
    }  # fmt: skip
    assert_same_tables(run, baseline_run, ["polarization", "vocabulary", "speech_scores"])


def test_party_labels_merge_aliases_case_and_whitespace(speeches, baseline_run):
    left = pl.col("party") == "left"
    renamed = set_values(
        set_values(speeches, left & (row_index % 5 == 0), party=" LEFT "),
        left & (row_index % 5 == 1),
        party="L/Co-op",
    )
    assert_same_tables(
        run_analysis(renamed, party_aliases={"l/co-op": "Left"}, parties=["Right", "LEFT"]), baseline_run
    )


def test_party_pair_has_one_training_size(speeches):
    three_parties = set_values(speeches, pl.col("speaker_id").str.contains("[048]$"), party="centre")
    run = run_analysis(three_parties, parties=["left", "right", "centre"])
    rows = run.frame("polarization").filter(measure="new_speaker_accuracy")
    assert rows.select("party_a", "party_b").unique(maintain_order=True).rows() == [
        ("centre", "left"), ("centre", "right"), ("left", "right"),
    ]  # fmt: skip
    assert sorted(
        rows.filter("complete").select("party_a", "party_b", "n_training").unique().rows()
    ) == sorted((*pair["parties"], pair["training_size"]) for pair in run.manifest["speeches"]["pairs"])


def test_degenerate_periods_are_excluded(parliament):
    frame = parliament.filter(
        pl.col("text").str.len_chars() >= 40, (session != "2002") | (pl.col("party") == "left")
    )
    unique = pl.format("q" * 40 + "{}", row_index).str.replace_many(list("0123456789"), list("abcdefghij"))
    frame = frame.with_columns(text=pl.when(session == "2003").then(unique).otherwise("text"))
    run = run_analysis(frame)
    assert get_periods(run)["period"].to_list() == ["2001", "2004", "2005"]
    excluded = {reason.split(":")[0]: count for reason, count in get_exclusions(run).items()}
    assert excluded == {f"period {year}": len(frame.filter(session == year)) for year in ("2002", "2003")}


def test_exclusions_list_period_emptied_by_filters(speeches):
    run = run_analysis(set_values(speeches, session == "2002", text="?" * 50))
    assert get_exclusions(run) == {
        "no words": len(speeches.filter(session == "2002")),
        "period 2002: no speech of these parties is left": 0,
    }


def test_training_size_ignores_thin_and_incomplete_periods(speeches, baseline_run):
    subsampled = speeches.filter((session != "2002") | (row_index % 6 == 0))
    run = run_analysis(subsampled)
    assert get_periods(run).drop("n_speeches").rows() == [
        ("2001", True, False),
        ("2002", True, True),
        ("2003", False, False),
    ]
    expected = run_analysis(speeches.filter(session == "2001")).manifest["speeches"]
    assert all(run.manifest["speeches"][key] == expected[key] for key in ("training_size", "document_tokens"))


def test_year_is_complete_when_input_reaches_its_end(speeches):
    by_year = run_analysis(speeches.drop("session"))
    assert by_year.manifest["speeches"]["period"] == "year"
    assert get_periods(by_year)["complete"].to_list() == [True, True, True]
    truncated = run_analysis(speeches, period="year", since="2002-01-01", until="2003-10-01")
    assert get_periods(truncated).select("period", "complete").rows() == [("2002", True), ("2003", False)]
    assert get_exclusions(truncated) == {
        "before 2002-01-01": len(speeches.filter(session == "2001")),
        "after 2003-10-01": len(speeches.filter(pl.col("date") > date(2003, 10, 1))),
    }


def test_periods_support_months_and_custom_calendar(speeches, tmp_path):
    first = speeches.filter(session == "2001")
    months = run_analysis(first.with_columns(date=pl.date(2001, 9 + row_index % 2, 5)), period="month")
    assert get_periods(months)["period"].to_list() == ["2001-09", "2001-10"]
    (tmp_path / "eras.csv").write_text(
        "period,start,end\nwar,2001-01-01,2002-06-30\npeace,2002-07-01,2003-12-31\n"
    )
    eras = get_periods(run_analysis(speeches, calendar=tmp_path / "eras.csv"))
    war = len(speeches.filter(pl.col("date") <= date(2002, 6, 30)))
    assert eras.select("period", "n_speeches", "complete").rows() == [
        ("war", war, True),
        ("peace", len(speeches) - war, True),
    ]


def test_body_setting_selects_session_calendar(speeches):
    run = run_analysis(speeches.drop("body", "session"), body="uk-commons", until="2002-11-07")
    assert run.manifest["speeches"]["bodies"] == ["uk-commons"]
    assert get_periods(run).select("period", "complete").rows() == [("2000-01", True), ("2001-02", True)]


def test_speaker_names_match_case_insensitively(speeches, baseline_run):
    mixed_case = pl.when(row_index % 3 == 0).then(pl.col("speaker").str.to_uppercase()).otherwise("speaker")
    run = run_analysis(speeches.drop("speaker_id").with_columns(speaker=mixed_case))
    assert run.frame("polarization")["n_speakers"].equals(baseline_run.frame("polarization")["n_speakers"])


def test_missing_session_is_filled_from_date(speeches, baseline_run):
    assert get_periods(run_analysis(set_values(speeches, row_index % 50 == 30, session=None))).equals(
        get_periods(baseline_run)
    )


def test_undated_sessions_sort_numerically(speeches):
    terms = speeches.drop("date").with_columns(
        session.replace({"2001": "term9", "2002": "term10", "2003": "term11"})
    )
    assert get_periods(run_analysis(terms))["period"].to_list() == ["term9", "term10", "term11"]


def test_missing_speakers_omit_speaker_measures_with_notice(speeches):
    run = run_analysis(speeches.drop("speaker_id", "speaker"))
    assert set(run.frame("polarization")["measure"]) == {"speech_accuracy", "transfer_accuracy"}
    assert any(
        "new_speaker_accuracy" in notice and "speaker" in notice
        for notice in run.manifest["speeches"]["notices"]
    )


def test_missing_party_notice_is_listed_first(speeches):
    run = run_analysis(set_values(speeches, pl.col("speaker_id").str.contains("[123]$"), party=None))
    assert "have no party" in run.manifest["speeches"]["notices"][0]


@pytest.mark.parametrize(
    ("change", "settings", "error", "message"),
    [
        ({"party": "left"}, {}, TooLittleDataError, "one party"),
        ({"text": "Aye."}, {}, TooLittleDataError, "under 40 characters"),
        ({}, {"min_documents": 10_000}, TooLittleDataError, "speeches.min_documents"),
        ({}, {"parties": ["left", "whig"]}, SettingsError, "no speech by 'whig'.*(left|right)"),
        ({}, {"roles": "minister"}, TooLittleDataError, "role: regular"),
        ({"date": None}, {"period": "month"}, SettingsError, "need a date"),
    ],
)
def test_empty_selection_raises_with_cause(speeches, change, settings, error, message):
    with pytest.raises(error, match=message):
        run_analysis(set_values(speeches, pl.lit(True), **change), **settings)


def test_multiple_bodies_require_body_setting(speeches, baseline_run):
    other = speeches.head(50).with_columns(body=pl.lit("upper"), speech_id="u" + pl.col("speech_id"))
    both = pl.concat([speeches, other])
    with pytest.raises(SettingsError, match=r"simulated, upper.*speeches\.body"):
        run_analysis(both)
    selected = run_analysis(both, body="simulated")
    assert get_exclusions(selected) == {"another body": 50}
    assert_same_tables(selected, baseline_run, ["polarization"])
    assert get_periods(run_analysis(both, body=["simulated", "upper"]))["n_speeches"].sum() == len(both)


def test_chair_role_synonyms_are_excluded(speeches, baseline_run):
    offices = ["Chairperson", "Deputy Speaker", "Speaker"]
    extra = speeches.head(3).with_columns(speech_id="x" + pl.col("speech_id"), role=pl.Series(offices))
    run = run_analysis(pl.concat([speeches, extra]))
    assert get_exclusions(run) == {f"role: {office.lower()}": 1 for office in offices}
    assert_same_tables(run, baseline_run, ["polarization"])
    assert get_exclusions(run_analysis(speeches.with_columns(role=pl.lit("Speaker")))) == {}
    foreign = run_analysis(set_values(speeches, row_index % 9 == 0, role="Präsident"))
    assert "präsident, regular is known as the chair" in foreign.manifest["speeches"]["notices"][0]


def test_reused_session_numbers_require_period_setting(speeches):
    renumbered = speeches.with_columns(session.replace({"2001": "1", "2002": "2", "2003": "1"}))
    with pytest.raises(SettingsError, match=r"Session 1 stops on 2001.*resumes on 2003.*speeches\.period"):
        run_analysis(renumbered)
    assert get_periods(run_analysis(renumbered, period="session"))["period"].to_list() == ["1", "2"]
    interleaved = speeches.with_columns(session=row_index % 2)
    mistyped = set_values(speeches, row_index == 0, date=date(2010, 1, 1))
    assert [len(get_periods(run_analysis(frame))) for frame in (interleaved, mistyped)] == [2, 3]


def test_undated_sessions_sort_by_roman_numeral(speeches):
    labels = {"2001": "Leg. VIII", "2002": "Leg. IX", "2003": "Leg. XIV"}
    run = run_analysis(speeches.drop("date").with_columns(session.replace(labels)))
    assert get_periods(run)["period"].to_list() == list(labels.values())
