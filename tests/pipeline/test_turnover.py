"""`turnover`, from the input to the published table."""

import polars as pl
import pytest

from dissensus import measure_speeches
from validation.questions_data import simulate_turnover


def measure_components(speeches):
    run = measure_speeches(speeches, folds=5, workers=1)
    step = run.frame("changes").filter(kind="step", measure="new_speaker_accuracy")["estimate"].item()
    components = dict(run.frame("turnover").select("component", "estimate").rows())
    assert sum(components.values()) == pytest.approx(step)
    return {name: estimate / step for name, estimate in components.items()}


@pytest.mark.parametrize(
    ("separations", "component"), [((0.3, 0.3, 1.6), "replacement"), ((0.3, 0.9, 0.9), "adaptation")]
)
def test_step_is_attributed_to_its_cause(separations, component):
    assert measure_components(simulate_turnover(*separations, party_size=200))[component] > 0.8


@pytest.mark.parametrize(("replaced_share", "component"), [(0, "adaptation"), (1, "replacement")])
def test_step_has_one_component_if_everyone_or_no_one_continues(replaced_share, component):
    assert measure_components(simulate_turnover(0.2, 0.8, 0.8, replaced_share, party_size=20))[component] == 1


def test_step_across_thin_period_is_split():
    first, last = simulate_turnover(0.2, 0.8, 0.8, party_size=30).partition_by("date")
    thin = last.sample(30, seed=0)
    speeches = pl.concat([first, thin, last.with_columns(pl.col("date").dt.offset_by("1y"))])
    table = measure_speeches(speeches, folds=3, workers=1).frame("turnover")
    assert table.select("first_period", "period", "n_continuing").unique().rows() == [("2001", "2003", 30)]


@pytest.mark.parametrize("change", ["between periods", "within period", "letter case"])
def test_changed_ids_are_not_replacement(change):
    speeches = simulate_turnover(0.2, 0.8, 0.8, replaced_share=0, party_size=20)
    is_later, speaker = pl.col("date").dt.year() == 2002, pl.col("speaker")
    if change == "letter case":
        speeches = speeches.with_columns(
            speaker=pl.when(is_later).then(speaker.str.to_uppercase()).otherwise(speaker)
        )
    else:
        has_new_id = is_later & (pl.int_range(pl.len()) % 2 == 0) if change == "within period" else is_later
        speeches = speeches.with_columns(speaker_id=pl.format("{} {}", has_new_id, speaker))
    run = measure_speeches(speeches, folds=3)
    assert "turnover" not in run.table_names
    assert any("same names but other ids" in notice for notice in run.notices)


def test_one_namesake_does_not_prevent_decomposition():
    speeches = simulate_turnover(0.2, 0.8, 0.8, replaced_share=1, party_size=20)
    speeches = speeches.with_columns(
        speaker_id="speaker", speaker=pl.col("speaker").replace("left 0 new", "left 0")
    )
    assert measure_components(speeches)["replacement"] == 1
