import pickle
from datetime import date

import numpy as np
import polars as pl
import pytest

from dissensus.errors import InputError, SettingsError, TooLittleDataError
from dissensus.io.source import VOTE_COLUMNS
from dissensus.settings.votes import VoteSettings
from dissensus.simulation.votes import simulate_chamber
from dissensus.votes import build_chamber

VOTES = simulate_chamber(voters=12, periods=4, roll_calls=24).votes
NO_DATES = VOTES.with_columns(date=pl.lit(None, pl.Date))


def build_test_chamber(votes=VOTES, holdout_table=None, seed=1, **settings):
    return build_chamber(votes, VoteSettings(**settings), seed, holdout_table)


def test_simulate_chamber_returns_canonical_schema():
    assert VOTES.schema == VOTE_COLUMNS


def test_chamber_preserves_votes_after_pickling():
    chamber = pickle.loads(pickle.dumps(build_test_chamber(VOTES.sample(fraction=1, shuffle=True, seed=1))))
    rows = zip(
        chamber.roll_calls["roll_call"][chamber.roll_call_index],
        chamber.voters["voter"][chamber.voter_index],
        strict=True,
    )
    actual = {(*row, ("no", "abstain", "yes")[vote]) for row, vote in zip(rows, chamber.vote, strict=True)}
    assert actual == set(VOTES.select("roll_call", "voter", "vote").rows())


def test_holdout_is_stratified_and_seeded():
    chamber = build_test_chamber(holdout=3)
    assert np.bincount(chamber.vote[chamber.is_held_out]).tolist() == [3, 3, 3]
    assert (chamber.is_held_out != build_test_chamber(holdout=3, seed=2).is_held_out).any()
    assert 0.04 < build_test_chamber().is_held_out.mean() <= 0.05


def test_periods_sort_by_date_or_natural_order():
    labels = {"2001": "9", "2002": "10", "2003": "ES-1", "2004": "11"}
    expected = {"dated": ["9", "10", "ES-1", "11"], "undated": ["9", "10", "11", "ES-1"]}
    for name, votes in (("dated", VOTES), ("undated", NO_DATES)):
        chamber = build_test_chamber(votes.with_columns(pl.col("session").replace(labels)), period="session")
        assert chamber.periods["period"].to_list() == expected[name]


def test_periods_flag_thin_and_incomplete():
    periods = build_test_chamber(
        VOTES.filter(~pl.col("roll_call").is_between(pl.lit("2002-0003"), pl.lit("2003-9")))
    ).periods
    assert periods.select("period", "period_order", "thin", "complete").rows() == [
        ("2001", 1, False, True),
        ("2002", 2, True, True),
        ("2004", 3, False, False),
    ]


def test_build_chamber_counts_undated_votes_as_excluded():
    is_undated = pl.col("roll_call") == "2001-0001"
    chamber = build_test_chamber(VOTES.with_columns(date=pl.when(~is_undated).then("date")))
    assert chamber.excluded == {"no date": VOTES.filter(is_undated).height}
    assert len(chamber.vote) + chamber.excluded.total() == VOTES.height
    assert "no date" in chamber.notices[0]


def test_splits_create_voters_with_same_country_codes():
    votes = VOTES.with_columns(
        pl.col("voter", "voter_name").replace({"Member 01": "Cuba"}), body=pl.lit("un-general-assembly")
    )
    chamber = build_test_chamber(votes, splits={"CUB": [date(2004, 1, 15), date(2002, 1, 1)]})
    assert chamber.voters.head(3).select("voter", "voter_name", "iso3", "ccode").rows() == [
        (voter, "Cuba", "CUB", 40) for voter in ("Cuba", "Cuba from 2002-01-01", "Cuba from 2004-01-15")
    ]
    periods = [
        set(chamber.period_index[chamber.roll_call_index[chamber.voter_index == row]]) for row in range(3)
    ]
    assert periods == [{0}, {1, 2}, {3}]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (
            {"anchors": "Membre 03"},
            SettingsError,
            "votes.anchors names 'Membre 03'.*Did you mean 'Member 03'",
        ),
        ({"distances_to": "Nobody"}, SettingsError, "votes.distances_to"),
        ({"splits": {"Nobody": [date(2002, 1, 1)]}}, SettingsError, "votes.splits names 'Nobody'"),
        ({"splits": {"Member 01": [date(1902, 1, 1)]}}, SettingsError, "its votes run from 2001"),
        ({"votes": NO_DATES}, SettingsError, 'no dates. Set it to "session"'),
        ({"votes": NO_DATES.with_columns(session=pl.lit(None, pl.String))}, SettingsError, 'Set it to "all"'),
        (
            {"votes": NO_DATES, "period": "session", "splits": {"Member 01": [date(2002, 1, 1)]}},
            SettingsError,
            "needs dates",
        ),
        (
            {"votes": VOTES.with_columns(voter_name=pl.lit("A")), "anchors": "A"},
            SettingsError,
            "choose among",
        ),
        (
            {"votes": VOTES.with_columns(pl.col("roll_call").str.slice(5))},
            InputError,
            "unique identifier",
        ),
        ({"holdout_table": pl.DataFrame({"roll_call": ["x"]})}, InputError, "needs a column voter"),
        (
            {"holdout_table": pl.DataFrame({"roll_call": [7], "voter": ["Member 01"]})},
            InputError,
            "roll call '7'",
        ),
        ({"holdout_table": VOTES}, TooLittleDataError, "Apart from held-out votes"),
        ({"holdout_table": VOTES.clear()}, InputError, "lists no vote"),
        ({"votes": VOTES.clear()}, TooLittleDataError, "No vote"),
        ({"votes": VOTES.with_columns(vote=pl.lit("yes"))}, TooLittleDataError, "not unanimous"),
    ],
)
def test_build_chamber_rejects_invalid_input(arguments, error, message):
    with pytest.raises(error, match=message):
        build_test_chamber(**arguments)


def test_splits_merge_aliases_of_one_voter():
    votes = VOTES.with_columns(voter_name="Dr " + pl.col("voter"))
    voters = build_test_chamber(
        votes, splits={"Member 01": "2003-01-01", "Dr Member 01": ["2002-01-01"]}
    ).voters
    assert voters["voter"][:3].to_list() == [
        "Member 01",
        *(f"Member 01 from {y}-01-01" for y in (2002, 2003)),
    ]


def rename_voters(condition):
    return VOTES.with_columns(voter=pl.when(condition).then("New " + pl.col("voter")).otherwise("voter"))


def test_build_chamber_rejects_disconnected_groups_in_one_period():
    with pytest.raises(InputError, match="In period 2001, voters fall into groups that share no roll call"):
        build_test_chamber(rename_voters(pl.col("date").dt.month() > 6))


def test_build_chamber_reports_disconnected_eras():
    assert (
        "2 eras with no voter in common"
        in build_test_chamber(rename_voters(pl.col("session") > "2002")).notices[0]
    )


def test_build_chamber_accepts_isolated_voter():
    isolated = VOTES.head(1).with_columns(roll_call=pl.lit("x"), voter=pl.lit("x"))
    assert not build_test_chamber(pl.concat([VOTES, isolated])).notices


def build_un_chamber(names, **settings):
    """Return a chamber in which each of `names` votes four times a year in 1970, 1989 and 1991."""
    days = [date(year, month, 1) for year in (1970, 1989, 1991) for month in (3, 6, 9, 12)]
    rows = [
        (str(day), name, ("yes", "no")[index % 2], day) for day in days for index, name in enumerate(names)
    ]
    votes = pl.DataFrame(rows, ["roll_call", "voter", "vote", "date"], orient="row").with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in ("session", "description", "voter_name", "party")),
        body=pl.lit("un-general-assembly"),
    )
    return build_chamber(votes, VoteSettings(**settings), 1)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["CHN", "Cuba", "Peru"], [("TWN", 713), ("CHN", 710), ("CHN", 710)]),
        (["China", "Taiwan", "Peru"], [("CHN", 710)] * 3),
        (["YEM", "YMD", "Peru"], [("YEM", 678), ("YEM", 678), ("YEM", 679)]),
        (["Germany", "DDR", "Peru"], [("DEU", 260), ("DEU", 260), ("DEU", 255)]),
        (["West Germany", "Cuba", "Peru"], [("DEU", 260), ("DEU", 260), ("DEU", 255)]),
    ],
)
def test_country_codes_follow_date(names, expected):
    assert (
        build_un_chamber(names).voter_periods.filter(voter=names[0]).select("iso3", "ccode").rows()
        == expected
    )


def test_split_keeps_one_row_per_ccode_and_period():
    table = build_un_chamber(["Cuba", "Peru", "Poland"], splits={"Poland": date(1989, 5, 1)}).voter_periods
    assert table.filter(ccode=290)["voter"].to_list() == ["Poland", *["Poland from 1989-05-01"] * 2]
    assert table.filter(pl.col("ccode").is_null()).select("period", "voter", "n_votes").rows() == [
        ("1989", "Poland", 1)
    ]


def test_periods_sort_roman_numerals_by_value():
    labels = {"2001": "IV", "2002": "V", "2003": "IX", "2004": "X"}
    chamber = build_test_chamber(NO_DATES.with_columns(pl.col("session").replace(labels)), period="session")
    assert chamber.periods["period"].to_list() == ["IV", "V", "IX", "X"]
