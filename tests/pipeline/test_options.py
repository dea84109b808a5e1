"""Test the effect of speech settings and input variants on the published tables."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest

from dissensus import measure_speeches
from dissensus.errors import TooLittleDataError
from dissensus.simulation.speeches import simulate_parliament
from validation.runs import assert_same_tables, get_exclusions, run_in_process


def run_analysis(frame, **settings):
    return measure_speeches(frame, folds=3, **settings)


@pytest.fixture(scope="module")
def speeches(parliament):
    return parliament.filter(pl.col("session") == "2005", pl.col("text").str.len_chars() >= 40)


@pytest.fixture(scope="module")
def baseline_run(speeches):
    return run_analysis(speeches)


def test_outside_correlation_uses_complete_periods(parliament, tmp_path):
    (tmp_path / "index.csv").write_text(
        "Year;Index\n2000;9,0\n2001;1,5\n2002;2,5\n2003;2,7\n2004;4,1\n2005;0,5\n"
    )
    run = run_analysis(parliament, outside={"path": tmp_path / "index.csv"})
    values = run.frame("polarization").filter("complete", measure="leave_out")["value"]
    correlations = run.frame("outside_correlations").filter(measure="leave_out")
    assert correlations["correlation"].item() == pytest.approx(
        np.corrcoef(values, [1.5, 2.5, 2.7, 4.1])[0, 1]
    )


def test_stop_phrase_is_removed_before_counting(speeches, baseline_run):
    address = pl.when(party="left").then(pl.lit("My noble Friend, ")).otherwise(pl.lit(""))
    with_address = speeches.with_columns(text=address + pl.col("text"))
    assert "noble" in run_analysis(with_address).frame("terms")["term"]
    filtered = run_analysis(with_address, stop_words="my noble friend")
    assert_same_tables(filtered, baseline_run, ["vocabulary", "polarization", "speech_scores"])


def test_bigram_counts_match_reference(speeches):
    counts = Counter()
    for text in speeches["text"]:
        words = re.findall(r"\w+", text.lower())
        counts.update({*words, *map(" ".join, pairwise(words))})
    vocabulary = run_analysis(speeches, bigrams=True).frame("vocabulary")
    assert dict(vocabulary.select("term", "n_speeches").rows()) == {t: n for t, n in counts.items() if n >= 5}
    assert vocabulary["term"].str.contains(" ").any()


def test_boosted_setting_adds_only_its_measure(speeches, baseline_run):
    run = run_analysis(speeches, boosted=True)
    series, boosted = run.frame("polarization"), pl.col("measure") == "boosted_accuracy"
    folds = run.frame("classifier_scores").filter(classifier="boosted_trees")
    assert series.filter(boosted)["value"].item() == pytest.approx(folds["accuracy"].mean())
    assert series.filter(~boosted).equals(baseline_run.frame("polarization"))


def test_members_table_supplies_parties(speeches, baseline_run, tmp_path):
    speeches.select("speaker_id", "party").unique().write_csv(tmp_path / "members.csv")
    assert_same_tables(run_analysis(speeches.drop("party"), members=tmp_path / "members.csv"), baseline_run)


def test_edited_members_file_invalidates_cache(speeches, tmp_path):
    speeches.drop("party").write_csv(tmp_path / "speeches.csv")
    defector = pl.col("speaker_id") == speeches["speaker_id"][0]
    edited = speeches.with_columns(party=pl.when(defector).then(pl.lit("centre")).otherwise("party"))
    for members, expected in ((speeches, {}), (edited, {"another party": len(speeches.filter(defector))})):
        members.select("speaker_id", "party").unique().write_csv(tmp_path / "members.csv")
        run = run_in_process(tmp_path / "store", "speeches.folds=3", speeches=[tmp_path / "speeches.csv"])
        assert get_exclusions(run) == expected


def test_pandas_dtypes_do_not_change_results(speeches, baseline_run):
    frame = speeches.to_pandas()
    frame = frame.assign(
        party=frame["party"].map({"left": 100.0, "right": 200.0}).astype("category"),
        session=pd.PeriodIndex(frame["session"], freq="Y"),
        date=frame["date"].dt.strftime("%Y-%m-%d 23:30:00 CEST"),
        text=frame["text"].map(lambda text: np.array(text.split(" ", 1))),
        notes=pd.Categorical([1, *["a"] * (len(frame) - 1)]),
    )
    run = run_analysis(frame, parties=[100, 200])
    assert run.frame("vocabulary").equals(baseline_run.frame("vocabulary"))
    columns = ["period", "start_date", "measure", "value"]
    assert run.frame("polarization")[columns].equals(baseline_run.frame("polarization")[columns])


def test_duplicate_long_speech_is_counted_once(speeches):
    without_ids = speeches.drop("speech_id")
    long = without_ids.filter(pl.col("text").str.len_bytes() >= 500)
    short = without_ids.filter(pl.col("text").str.len_bytes() < 500).head(3)
    run = run_analysis(pl.concat([without_ids, long, short]))
    assert get_exclusions(run) == {"speech given twice": len(long)}
    assert_same_tables(run, run_analysis(pl.concat([short, without_ids])), ["polarization", "speech_scores"])


@pytest.mark.parametrize("words", [("हिन्दी", "सरकार"), ("κυβέρνηση", "βουλή")])
def test_non_latin_words_are_not_split(speeches, words):
    party_word = pl.col("party").replace(dict(zip(("left", "right"), words, strict=True)))
    assert set(words) <= set(
        run_analysis(speeches.with_columns(text=party_word + " " + pl.col("text"))).frame("terms")["term"]
    )


def test_short_step_series_yields_significant_break():
    steps = simulate_parliament(
        [0.0] * 8 + [1.0] * 7, speakers_per_party=6, speeches_per_speaker=6, n_words=100
    )
    run = run_analysis(steps.speeches)
    assert "2008" in run.frame("breaks").filter(measure="leave_out")["period"]
    assert run.frame("breaks")["p_value"].max() <= 0.05


def test_period_all_pools_parties_from_disjoint_periods(speeches, baseline_run):
    disjoint = speeches.with_columns(session="party").drop("date")
    with pytest.raises(TooLittleDataError, match=r'in each only one party spoke.*period = "all"'):
        run_analysis(disjoint)
    pooled = run_analysis(disjoint, period="all").frame("polarization")
    assert pooled.select("period", "complete").unique().rows() == [("all", True)]
    assert pooled["n_speeches"].to_list() == baseline_run.frame("polarization")["n_speeches"].to_list()
