from datetime import date

import polars as pl
import pytest

from dissensus.errors import InputError
from dissensus.io.calendar import UK_SESSIONS, get_builtin_calendar, get_calendar_events, read_calendar
from dissensus.settings.readers import SpeechReaderSettings
from tests.io.speeches.fixtures import write_file


def get_period_labels(calendar, *days):
    return calendar.assign_periods(pl.Series(days, dtype=pl.String).str.to_date()).to_list()


def load_calendar(tmp_path, content, **settings):
    return read_calendar(
        str(write_file(tmp_path / "calendar.csv", content)), SpeechReaderSettings(**settings)
    )


def test_uk_sessions_match_official_list(real_data):
    expected = pl.read_csv(real_data / "reference/uk-calendar/uk_sessions.csv", try_parse_dates=True)
    expected = expected.filter(pl.col("start") >= date(1929, 6, 1))
    assert [period.label for period in UK_SESSIONS.periods] == expected["label"].to_list()
    differences = {
        period.label: ((period.start - start).days, (period.end - end).days)
        for period, (start, end) in zip(
            UK_SESSIONS.periods, expected.select("start", "end").rows(), strict=True
        )
        if (period.start, period.end) != (start, end)
    }
    # The calendar has the prorogations of 1948 and 2015, and the State Opening of 2000.
    assert differences == {"1947-48": (0, 8), "2000-01": (1, 0), "2014-15": (0, -4)}


def test_uk_elections_match_official_list(real_data):
    expected = pl.read_csv(real_data / "reference/uk-calendar/uk_elections.csv", try_parse_dates=True)
    elections = get_calendar_events("uk-lords").filter(pl.col("date") >= date(1935, 1, 1), kind="election")
    assert elections["date"].to_list() == expected["election"].to_list()


def test_uk_sessions_match_lords_sample(real_data):
    days = pl.read_parquet(real_data / "speeches/lords/*.parquet", columns=["date", "session"]).unique()
    assert UK_SESSIONS.assign_periods(days["date"]).to_list() == days["session"].to_list()


def test_uk_calendar_labels_dates_outside_sessions():
    days = ["2010-05-18", "2010-05-17", "1925-03-01", "2090-01-01", None]
    last = UK_SESSIONS.periods[-1].label
    assert get_period_labels(UK_SESSIONS, *days) == ["2010-12", "2009-10", "1925", f"after {last}", None]
    assert f'"after {last}"' in UK_SESSIONS.get_notices(pl.Series([date(2090, 1, 1)]))[0]
    assert not UK_SESSIONS.get_notices(pl.Series([date(2020, 1, 1), None]))
    assert [UK_SESSIONS.get_period_end(period) for period in ("2010-12", last, "x")] == [
        date(2012, 5, 1),
        None,
        None,
    ]
    assert len({period.label for period in UK_SESSIONS.periods}) == len(UK_SESSIONS.periods)


def test_get_builtin_calendar_returns_none_for_other_bodies():
    assert get_builtin_calendar("uk-commons") is UK_SESSIONS
    assert get_builtin_calendar("es-lower") is get_builtin_calendar(None) is None
    assert get_calendar_events("es-lower").is_empty()


def test_user_calendar_assigns_null_to_gaps(tmp_path):
    calendar = load_calendar(tmp_path, "period,start,end\n007,2003,2004\nNA,2001-02-01,2001-06\n")
    days = ["2001-01-31", "2001-02-01", "2001-06-30", "2001-07-01", "2004-12-31", "2005-01-01"]
    assert get_period_labels(calendar, *days) == [None, "NA", "NA", None, "007", "after 007"]


def test_read_calendar_ends_open_period_before_next(tmp_path):
    calendar = load_calendar(
        tmp_path, "\ufeffSession;From;To\r\nI;01/02/2001;\r\nII;25/03/2002;01/04/2003\r\nIII;01/04/2003;\r\n"
    )
    days = ["2001-01-02", "2002-03-24", "2003-03-31", "2003-04-01", "2050-01-01"]
    assert get_period_labels(calendar, *days) == [None, "I", "II", "III", "III"]
    assert (calendar.get_period_end("I"), calendar.get_period_end("III")) == (date(2002, 3, 24), None)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,2001-01-01,2002-06-01\nb,2002-01-01,2003-01-01", "'a' and 'b' overlap"),
        ("a,2001-01-01,2001-06-01\na,2002-01-01,2003-01-01", "two periods named 'a'"),
        ("a,2001-01-01,2000-01-01", "before it starts"),
        ("a,,2000-01-01", "without a start"),
        ("a,01/02/2001,03/04/2002", "speeches.date_format"),
        ("", "needs rows"),
    ],
)
def test_read_calendar_rejects_invalid_periods(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        load_calendar(tmp_path, f"period,start,end\n{rows}\n")
