"""`speeches.group`, `within`, `filter` and `topics`, from the input to the published tables."""

import polars as pl
import pytest

from dissensus import SettingsError, measure_speeches
from validation.questions_data import simulate_sexes, simulate_topics
from validation.runs import assert_same_tables, get_exclusions, run_in_process

TOPICS = simulate_topics({"tax": 0.8, "farms": 0, "roads": 0})
SEXES = simulate_sexes(effect=0)


def run_analysis(speeches, **settings):
    return measure_speeches(speeches, folds=3, workers=1, **settings)


def get_new_speaker_accuracy_row(run):
    return run.frame("polarization").filter(measure="new_speaker_accuracy").row(0, named=True)


def test_within_removes_confounding_and_keeps_planted_effect():
    confounded, fixed = (
        get_new_speaker_accuracy_row(run_analysis(SEXES, group="sex")),
        run_analysis(SEXES, group="sex", within="party"),
    )
    assert (confounded["party_a"], confounded["party_b"]) == ("F", "M")
    assert confounded["low"] > 0.6
    assert get_new_speaker_accuracy_row(fixed)["value"] == pytest.approx(0.5, abs=0.06)
    # The paper's measures are not stratified, so their placebos keep the effect of party.
    leave_out = fixed.frame("polarization").filter(measure="leave_out").row(0, named=True)
    assert leave_out["high"] > leave_out["placebo"] > leave_out["low"] > 0.5
    planted = get_new_speaker_accuracy_row(
        run_analysis(simulate_sexes(effect=0.6), group="sex", within="party")
    )
    assert planted["low"] > 0.65
    assert planted["placebo"] == pytest.approx(0.5, abs=0.04)


def test_group_from_member_table_in_files_equals_column_in_frame(tmp_path):
    SEXES.drop("sex").write_csv(tmp_path / "speeches.csv")
    SEXES.select("speaker", Sex="sex").unique().write_csv(tmp_path / "sexes.csv")
    settings = ["group=sex", "within=party", "folds=3", f"members={tmp_path / 'sexes.csv'}"]
    run = run_in_process(
        tmp_path / "store",
        *(f"speeches.{setting}" for setting in settings),
        speeches=[tmp_path / "speeches.csv"],
    )
    assert_same_tables(run, run_analysis(SEXES, group="sex", within="party"))


def test_parties_restrict_speeches_when_group_is_another_column():
    third = SEXES.head(100).with_columns(party=pl.lit("third"), speaker="third " + pl.col("speaker"))
    unknown = SEXES.tail(7).with_columns(sex=None, speaker=pl.lit("unknown"))
    speeches = pl.concat([SEXES, third, unknown], how="vertical_relaxed")
    run = run_analysis(speeches, group="sex", parties=["left", "right"])
    assert get_exclusions(run) == {"another party": 100, "no sex": 7}


def test_stratum_na_has_notice():
    run = run_analysis(SEXES.with_columns(pl.col("sex").replace("M", "NA")), within="sex")
    assert any("the sex 'NA' is a stratum" in notice for notice in run.notices)


def test_group_needs_no_party_column():
    assert get_new_speaker_accuracy_row(run_analysis(SEXES.drop("party"), group="sex"))["party_a"] == "F"


def test_filter_equals_measuring_filtered_table():
    run = run_analysis(TOPICS, filter={"Area": "^t", "party": ["LEFT", "right"]})
    assert get_exclusions(run) == {"filter: Area": TOPICS.remove(area="tax").height}
    assert_same_tables(run, run_analysis(TOPICS.filter(area="tax")), ["polarization", "terms"])


def test_filter_matches_text():
    speeches = TOPICS.with_columns(text=pl.col("text") + " On " + pl.col("area") + ".")
    assert get_exclusions(run_analysis(speeches, filter={"text": "on (tax|roads)"})) == {"filter: text": 480}


def test_only_planted_topic_is_polarized():
    # `topic` is also an alias of the canonical column `debate`.
    table = run_analysis(TOPICS.rename({"area": "topic"}), topics="topic").frame("topic_polarization")
    assert table.select("topic", pl.col("low") > 0.5).rows() == [
        ("farms", False),
        ("roads", False),
        ("tax", True),
    ]
    assert table["n_training"].n_unique() == 1


def test_keywords_match_text_or_debate_title():
    is_tax = pl.col("area") == "tax"
    speeches = TOPICS.with_columns(
        debate=pl.when(is_tax).then(pl.lit("Taxation Bill")), text=pl.col("text") + " Rural " + pl.col("area")
    )
    run = run_analysis(speeches, topics={"money": "taxat*", "country": ["rural farms", "rural roads"]})
    rows = run.frame("topic_polarization").select("topic", "n_speeches", pl.col("low") > 0.5).rows()
    assert rows == [("country", 960, False), ("money", 480, True)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"group": "aera"}, "speeches.group.*'aera' .nearest: 'area'"),
        ({"within": "debate"}, "speeches.within.*no values in a column 'debate'"),
        ({"topics": "text"}, "cannot be the text"),
        ({"filter": {"area": ["taxs"]}}, "no area matches 'taxs' .nearest: 'tax'"),
        ({"filter": {"text": "(x"}}, "not a valid regular expression"),
        ({"topics": {"war": ["tanks"]}}, "no selected speech has a keyword of 'war'"),
        ({"group": "area", "parties": ["tax", "farm"]}, "'farm' .nearest: 'farms'"),
        ({"within": "speaker"}, "has only one party"),
        ({"within": "Party"}, "cannot hold party fixed"),
        ({"topics": "area", "preset": "peterson-spirling"}, "standardized measures"),
    ],
)
def test_setting_that_matches_nothing_is_rejected(settings, message):
    with pytest.raises(SettingsError, match=message):
        run_analysis(TOPICS, **settings)
