from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy import stats

from dissensus.errors import InputError
from dissensus.io.series import read_outside_series
from dissensus.polarization.outside import fit_lowess, match_outside_series
from dissensus.settings.speeches import OutsideSettings
from dissensus.store.schemas.speeches import OUTSIDE_CORRELATIONS, OUTSIDE_SERIES

# The layout of the Manifesto Project's main data set. The scores are synthetic.
MANIFESTO_CSV = """country,countryname,edate,date,party,partyname,partyabbrev,rile
51,United Kingdom,01/05/1997,199705,51320,Labour Party,Labour,5
51,United Kingdom,01/05/1997,199705,51620,Conservative Party,Conservatives,25.5
51,United Kingdom,01/05/1997,199705,51421,Liberal Democrats,LibDems,-5
51,United Kingdom,07/06/2001,200106,51320,Renamed Party,,10
51,United Kingdom,07/06/2001,200106,51620,Conservative Party,Conservatives,-2
51,United Kingdom,05/05/2005,200505,51320,Labour Party,Labour,NA
51,United Kingdom,05/05/2005,200505,51620,Conservative Party,Conservatives,1
53,Ireland,06/06/1997,199706,53320,Labour Party,Labour,-20
"""
PAIR = ["labour", "conservative"]


@pytest.fixture
def series_reader(tmp_path):
    def read_text(text, parties=PAIR, **settings):
        (tmp_path / "outside.csv").write_text(text)
        return read_outside_series(str(tmp_path / "outside.csv"), OutsideSettings(**settings), parties)

    return read_text


def test_read_outside_series_computes_absolute_manifesto_distance(series_reader):
    assert series_reader(MANIFESTO_CSV).rows() == [
        ("conservative", "labour", date(1997, 5, 1), 20.5, 25.5, 5),
        ("conservative", "labour", date(2001, 6, 7), 12, -2, 10),
    ]
    assert series_reader(MANIFESTO_CSV, date_format="%d/%m/%Y").equals(series_reader(MANIFESTO_CSV))
    assert series_reader(MANIFESTO_CSV, []).is_empty()


def test_read_outside_series_accepts_party_codes(tmp_path):
    (tmp_path / "m.csv").write_text(MANIFESTO_CSV)
    series = read_outside_series(
        str(tmp_path / "m.csv"), OutsideSettings(parties={"LD": 51421}), [*PAIR, "ld"]
    )
    assert series.filter(party_b="ld").select("party_a", "value").rows() == [
        ("conservative", 30.5),
        ("labour", 10),
    ]


def test_read_outside_series_requires_country_if_ambiguous(series_reader):
    text = MANIFESTO_CSV + "53,Ireland,06/06/1997,199706,53999,Conservative Party,,20\n"
    with pytest.raises(InputError, match=r"'Ireland', 'United Kingdom'.*outside\.country"):
        series_reader(text)
    assert (
        series_reader(text, country="ireland")["value"].to_list()
        == series_reader(text, country=53)["value"].to_list()
        == [40]
    )


@pytest.mark.parametrize(
    ("text", "expected_date"),
    [
        ("year,gap\n1997,1.5\n1998,\n", date(1997, 7, 1)),
        ("Month;Gap\n1997-05;1,5\n", date(1997, 5, 15)),
        ("Date,note,value\n25/05/1997,late,1.5\n", date(1997, 5, 25)),
    ],
)
def test_read_outside_series_parses_date_formats(series_reader, text, expected_date):
    assert series_reader(text).rows() == [("conservative", "labour", expected_date, 1.5, None, None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("when,gap\n1997,1\n", "date_column"),
        ("year,month,value\n1997,5,1\n", "splits its dates"),
        ("year,gap,other\n1997,1,2\n", "value_column"),
        ("year,gap\n1997,1\n1997,2\n", "two values"),
        ("year,gap\n1997,1\n,2\n", "without a date"),
        ("date,gap\n01/02/1997,1\n", r"speeches\.outside\.date_format"),
        (MANIFESTO_CSV.replace("Conservative", "Other"), "no rows for 'conservative'"),
    ],
)
def test_read_outside_series_rejects_ambiguous_input(series_reader, text, message):
    with pytest.raises(InputError, match=message):
        series_reader(text)


def build_yearly_estimates(values):
    """Return `values` as yearly estimates from 2000. The year 2003 is thin and the last year is incomplete."""
    year = pl.int_range(pl.len()) + 2000
    return pl.DataFrame({"value": values}).with_columns(
        period=year.cast(pl.String),
        period_order=year - 1999,
        party_a=pl.lit("conservative"),
        party_b=pl.lit("labour"),
        measure=pl.lit("leave_out"),
        start_date=pl.date(year, 2, 1),
        end_date=pl.date(year, 11, 30),
        thin=year == 2003,
        complete=year < year.max(),
    )


DATED_CSV = (
    "date,value\n1990-01-01,9\n2000-01-22,1\n2001-03-01,2\n2001-09-01,4\n2003-01-01,2\n2004-05-05,7\n2006-05-05,5\n"
    "2009-06-01,9\n"
)
VALUES = [0.5, 0.6, 0.55, 0.99, 0.8, 0.6, 0.6, 0.1]


def test_match_outside_series_returns_matches_and_correlations(series_reader):
    matches, correlations = match_outside_series(series_reader(DATED_CSV), build_yearly_estimates(VALUES))
    assert OUTSIDE_SERIES.validate_frame(matches).select("period", "days_apart").rows() == [
        *[("2000", 10), ("2001", 0), ("2001", 0), ("2002", 32), ("2004", 0), ("2006", 0)]
    ]
    samples = [0.5, 0.6, 0.55, 0.8, 0.6], [1, 3, 2, 7, 5]
    pearson = stats.pearsonr(*samples)
    count, correlation, low, high, rank_correlation = OUTSIDE_CORRELATIONS.validate_frame(correlations).row(
        0
    )[3:]
    expected = (5, pearson.statistic, stats.spearmanr(*samples).statistic)
    assert (count, correlation, rank_correlation) == pytest.approx(expected)
    assert -1 < low < pearson.confidence_interval().low < pearson.confidence_interval().high < high < 1


def test_outside_interval_is_wide_for_two_trending_series(series_reader):
    noise = np.random.default_rng(0).normal(0, 2, (2, 20))
    values, outside = np.arange(20) + noise
    text = "year,value\n" + "".join(f"{2000 + index},{value}\n" for index, value in enumerate(outside))
    _, correlations = match_outside_series(series_reader(text), build_yearly_estimates(values))
    assert correlations["low"].item() < 0.3 < 0.6 < stats.pearsonr(values, outside).confidence_interval().low


def test_match_outside_series_infers_dates_from_period_labels(series_reader):
    undated = build_yearly_estimates(VALUES).with_columns(
        start_date=pl.lit(None, pl.Date), end_date=pl.lit(None, pl.Date)
    )
    assert match_outside_series(series_reader(DATED_CSV), undated).matches["days_apart"].to_list() == [
        0,
        0,
        0,
        1,
        0,
        0,
    ]
    assert match_outside_series(
        series_reader(DATED_CSV), undated.with_columns(period="s" + pl.col("period"))
    ).matches.is_empty()


@pytest.mark.parametrize("values", [[0.5] * 8, VALUES[:4], VALUES[:1]])
def test_match_outside_series_omits_undefined_correlations(series_reader, values):
    matches, correlations = match_outside_series(series_reader(DATED_CSV), build_yearly_estimates(values))
    assert OUTSIDE_CORRELATIONS.validate_frame(correlations).is_empty()
    assert OUTSIDE_SERIES.validate_frame(matches).is_empty() == (len(values) == 1)


def test_fit_lowess_matches_reference_values():
    """The expected values are from statsmodels, with `frac=2/3, it=3`."""
    x, y = np.array([1, 2, 4, 5, 8, 9, 11, 15, 16, 20]), np.array([3, 1, 4, 1, 15, 9, 2, 6, 5, 3.0])
    expected = [2.4087, 2.3381, 2.1189, 1.9067, 4.9108, 5.2888, 6.1622, 5.0067, 4.7776, 3.3051]
    np.testing.assert_allclose(fit_lowess(x, y), expected, atol=1e-4)
