import json
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissensus.errors import InputError
from dissensus.io.series import SeriesReaderSettings, read_series
from dissensus.polarization.breaks import Break, find_breaks

STEP_SERIES = [1.5, 1.25] * 10 + [3.5, 3.25] * 10


@given(st.integers(0, 1000), st.integers(8, 15), st.integers(2, 4))
def test_find_breaks_matches_exhaustive_search(seed, n, min_segment):
    series = np.random.default_rng(seed).normal(size=n)
    actual = find_breaks(series, min_segment, simulation_count=0)
    for count, (rss, partition) in enumerate(zip(actual.rss[:4], actual.partitions, strict=False)):
        candidates = [
            indices
            for indices in combinations(range(n), count)
            if np.diff([0, *indices, n]).min() >= min_segment
        ]
        costs = {
            indices: sum(part.var() * len(part) for part in np.split(series, indices))
            for indices in candidates
        }
        assert partition == min(costs, key=costs.get)
        assert rss == pytest.approx(costs[partition])


@pytest.mark.parametrize("standard_deviations", [(1, 1), (0.4, 1.3)])
def test_find_breaks_intervals_cover_true_break(standard_deviations):
    rng = np.random.default_rng(0)
    actual = [
        find_breaks(
            rng.normal(np.repeat([0, 1.5], 50), np.repeat(standard_deviations, 50)), simulation_count=0
        )
        for _ in range(200)
    ]
    single_breaks = [result.breaks[0] for result in actual if len(result.breaks) == 1]
    assert len(single_breaks) > 150
    assert np.mean([shift.low <= 50 <= shift.high for shift in single_breaks]) > 0.92
    assert np.median([shift.high - shift.low for shift in single_breaks]) < 15


def test_find_breaks_is_invariant_to_shift_and_scale():
    series = np.random.default_rng(1).normal(np.repeat([0, 2, 0], 20))
    original, rescaled = (find_breaks(values).breaks for values in (series, 0.5 + 1e-6 * series))
    assert [(b.index, b.low, b.high) for b in original] == [(b.index, b.low, b.high) for b in rescaled] != []


def test_find_breaks_handles_degenerate_series():
    assert not find_breaks(range(13)).searched
    assert not find_breaks([]).searched
    assert find_breaks(range(14)).searched
    assert find_breaks([0.1] * 30).breaks == find_breaks([0] * 30).breaks == ()
    assert find_breaks([0.25] * 20 + [0.75] * 10).breaks == (Break(20, 20, 20, 0.25, 0.75, 0.001),)
    (shift,) = find_breaks([0.25] * 20 + [0.75, 1.0] * 10).breaks
    assert shift.low <= shift.index == 20 == shift.high
    with pytest.raises(InputError, match="missing"):
        find_breaks([1.0, np.nan] * 10)
    with pytest.raises(InputError, match="too many"):
        find_breaks(range(5000), 2)


@pytest.mark.parametrize(("name", "column"), [("nile", "flow"), ("realint", "rate")])
def test_find_breaks_matches_strucchange(real_data, name, column):
    """The reference is R's `summary(breakpoints(y ~ 1))`, which rounds the BIC of `nile` to integers."""
    directory = real_data / "reference/strucchange"
    expected = json.loads((directory / "r_reference.json").read_text())[name]
    actual = find_breaks(pl.read_csv(directory / f"{name}.csv")[column])
    assert [list(indices) for indices in actual.partitions[1:]] == list(expected["breaks"].values())
    digits = 0 if name == "nile" else 1
    assert np.round([actual.rss, actual.bic], digits).tolist() == [expected["rss"], expected["bic"]]


def test_breaks_command_prints_one_row_per_break(cli, tmp_path):
    path = tmp_path / "series.csv"
    path.write_text(
        "Year;Value\n"
        + "".join(f"{1980 + index};{value}\n" for index, value in enumerate(STEP_SERIES)).replace(".", ",")
    )
    process = cli("breaks", path, "--column", "value", "--format", "json")
    assert json.loads(process.stdout) == [
        {"index": 20, "low": 19, "high": 21, "mean_before": 1.375, "mean_after": 3.375, "p_value": 0.001}
    ]
    rejected = cli("breaks", path, "--column", "value", "--min-segment", 21)
    assert (rejected.returncode, rejected.stdout) == (2, "")
    assert "too few for two segments of 21" in rejected.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("year,other\n1990,1\n", "no column 'value'"),
        ("year,value\n1990,1\n1991,\n1992,3\n", "row 2"),
        ("year,value\n1990,1\n1991,high\n", "'high'"),
    ],
)
def test_read_series_rejects_invalid_input(tmp_path, text, message):
    (tmp_path / "series.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_series(str(tmp_path / "series.csv"), "value", SeriesReaderSettings())
