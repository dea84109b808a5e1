"""`chamber_polarization` and `party_map`, from the input to the published tables."""

import polars as pl
import pytest

from dissensus import measure_speeches
from validation.questions_data import simulate_parties
from validation.runs import assert_same_tables, run_in_process

SIZES = {"centre": 30, "left": 40, "right": 15, "independent": 20}
SPEECHES = simulate_parties(
    {"centre": 0, "left": -0.4, "right": 0.5, "independent": 0}, SIZES.values(), years=(2001, 2002)
)


def run_analysis(speeches, **settings):
    return measure_speeches(speeches, folds=3, workers=1, **settings)


@pytest.fixture(scope="module")
def run():
    return run_analysis(SPEECHES)


def test_parties_on_line_are_mapped_in_order(run):
    table = run.frame("party_map").sort("period", "x")
    first, second = table.partition_by("period")
    assert first["party"].to_list() in (["left", "centre", "right"], ["right", "centre", "left"])
    assert second["party"].equals(first["party"])
    assert (first["x_high"][:2] < first["x_low"][1:]).all()
    assert table["y"].abs().max() < 0.25 * table["x"].max()


def test_chamber_is_member_weighted_mean_of_pairs(run):
    pairs = run_analysis(SPEECHES, parties=["left", "centre", "right"]).frame("polarization")
    weight = pl.col("party_a").replace_strict(SIZES) * pl.col("party_b").replace_strict(SIZES)
    expected = (
        pairs.filter(measure="new_speaker_accuracy")
        .group_by("period", maintain_order=True)
        .agg((pl.col("value") * weight).sum() / weight.sum())
    )
    actual = run.frame("chamber_polarization")
    assert actual["value"].to_list() == pytest.approx(expected["value"].to_list(), abs=0.02)
    assert actual["placebo"].to_list() == pytest.approx([0.5, 0.5], abs=0.05)
    assert actual["n_parties"].to_list() == [3, 3]


def test_chamber_reports_unmeasured_period():
    late = SPEECHES.filter(party="left", date=SPEECHES["date"].max()).with_columns(
        pl.col("date").dt.offset_by("1y"), pl.col("text") + " again"
    )
    run = run_analysis(pl.concat([SPEECHES, late]))
    assert "No chamber_polarization in '2003': no two parties have enough speakers." in run.notices


def test_chamber_does_not_change_main_pair(run):
    pair = run_analysis(SPEECHES, parties=["left", "centre"])
    assert "chamber_polarization" not in pair.table_names
    assert_same_tables(run, pair, ["polarization", "vocabulary"])


def test_pinned_vocabulary_keeps_chamber_and_topic_history(tmp_path):
    paths = [tmp_path / f"{year}.parquet" for year in (2001, 2002)]
    first, second = SPEECHES.with_columns(area=pl.lit("all")).partition_by("date")
    first.write_parquet(paths[0])
    second.sample(fraction=0.6, seed=0).write_parquet(paths[1])
    settings = "speeches.vocabulary_from=pinned", "speeches.folds=3", "speeches.topics=area"
    before, after = (
        run_in_process(tmp_path / "store", *settings, speeches=paths[:count]) for count in (1, 2)
    )
    for name in ("chamber_polarization", "party_map", "topic_polarization"):
        assert after.frame(name).filter(period="2001").equals(before.frame(name))
        assert "2002" in after.frame(name)["period"]
