"""Vote layouts, and the rules for merging files."""

import random
from datetime import date

import pandas as pd
import pytest

from dissensus.errors import InputError, SettingsError
from dissensus.io import read_vote_frame
from dissensus.io.source import VOTE_COLUMNS
from dissensus.settings.readers import VoteReaderSettings
from tests.io.helpers import build_csv, get_vote_tuples, load_votes, write_file

EXPECTED = [("1", "A", "yes"), ("1", "B", "no"), ("2", "A", "abstain"), ("3", "A", "no"), ("3", "B", "no")]
CODES = {"1": "yes", "6": "No", "7": "abstain", "9": "missing"}
LAYOUTS = {
    "long": "Vote ID,Voter,Vote\n3,B,Nay\n1.0,A,YES\n1,b,against\n2,A,Abstain\n2,B,\n3,A,6.0\n",
    "voters down": "voter,party,1,2,3\nA,Red,1,7,6\nB,Blue,6,9,6\n",
    "voters across": "roll_call,date,A,B\n1,2020-01-01,aye,no\n2,2020-01-02,abstain,NA\n3,2020-01-02,no,no\n",
    "no heading": ",1.0,2.0,3.0\nA,1,7,6\nB,6,9,6\n",
    "row numbers": '"","voter","1","2","3"\n"1","A",1,7,6\n"2","B",6,NA,6\n',
    "no header": "B ,West,6,9,6\nA ,East,1,7,6\n",
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_read_votes_reads_generic_layouts(tmp_path, name):
    rows = load_votes(write_file(tmp_path / "a.csv", LAYOUTS[name]), codes=CODES)
    assert rows.data.schema == VOTE_COLUMNS
    assert [(roll_call, voter.upper(), vote) for roll_call, voter, vote in get_vote_tuples(rows)] == EXPECTED
    assert rows.data["voter"].n_unique() == 2
    assert rows.excluded == {"absent or not voting": 1}


def test_read_vote_frame_reads_pandas_matrix():
    matrix = pd.DataFrame([[1, 7, 6], [6, None, 6]], index=["A", "B"], columns=[1, 2, 3])
    assert get_vote_tuples(read_vote_frame(matrix, VoteReaderSettings(codes=CODES))) == EXPECTED


@pytest.mark.parametrize("name", ["long", "voters down", "no header"])
def test_read_votes_rejects_undeclared_numeric_codes(tmp_path, name):
    with pytest.raises(InputError, match=r"""a\.csv has unknown vote codes.*votes\.codes=\{.*"6"="""):
        load_votes(write_file(tmp_path / "a.csv", LAYOUTS[name]))


@pytest.mark.parametrize(
    ("content", "missing"),
    [
        ("roll_call,voter,stimme\n1,A,ja\n", "vote"),
        ("nr,voter,vote\n1,A,yes\n", "roll_call"),
        ("a,b\nx,yy\n", "vote"),
    ],
)
def test_read_votes_names_missing_column(tmp_path, content, missing):
    with pytest.raises(InputError, match=rf"votes\.columns\.{missing}="):
        load_votes(write_file(tmp_path / "a.csv", content))


def test_merge_votes_counts_duplicates_and_conflicts(tmp_path):
    write_file(
        tmp_path / "a.csv", "roll_call,voter,vote\n1,A,yes\n1,A,yes\n1,B,yes\n1,C,no\n1,C,absent\n1,,no\n"
    )
    write_file(tmp_path / "b.csv", "roll_call,voter,vote\n1,B,no\n2,A,no\n")
    rows = load_votes(tmp_path, tmp_path / "b.csv")
    assert get_vote_tuples(rows) == [("1", "A", "yes"), ("1", "C", "no"), ("2", "A", "no")]
    assert rows.excluded == {
        "the same vote given twice": 1,
        "conflicting votes by one voter": 2,
        "absent or not voting": 1,
        "no roll call or no voter": 1,
        "file given twice": 2,
    }


def build_chamber_csv(seed, **columns):
    rng = random.Random(seed)
    rows = [[n, f"V{v}", rng.choice(["yes", "no"]), *columns.values()] for n in range(10) for v in range(10)]
    return build_csv([["roll_call", "voter", "vote", *columns], *rows])


@pytest.mark.parametrize("column", ["session", "date"])
def test_merge_votes_prefixes_restarting_ids(tmp_path, column):
    for seed in (1, 2):
        write_file(tmp_path / f"{seed}.csv", build_chamber_csv(seed, **{column: f"202{seed}-01-01"}))
    rows = load_votes(tmp_path)
    assert (rows.data.height, rows.data["roll_call"].n_unique(), rows.excluded) == (200, 20, {})
    assert rows.data["roll_call"][0] == "2021-01-01/0"


def test_merge_votes_rejects_id_collisions(tmp_path):
    for seed in (1, 2):
        write_file(tmp_path / f"{seed}.csv", build_chamber_csv(seed))
    with pytest.raises(InputError, match="share their ids"):
        load_votes(tmp_path)


def test_merge_votes_ignores_row_order_and_file_split(tmp_path):
    header, *lines = (
        build_chamber_csv(1, party="Red") + "3,V3,abstain,RED\n4,v11,no,Red\n4,V11,no,Blue\n"
    ).splitlines(True)
    whole = load_votes(write_file(tmp_path / "whole.csv", header + "".join(lines)))
    random.Random(1).shuffle(lines)
    for start in range(3):
        write_file(tmp_path / f"split/{start}.csv", header + "".join(lines[start::3]))
    split = load_votes(tmp_path / "split")
    assert split.data.equals(whole.data)
    assert split.excluded == whole.excluded


@pytest.fixture
def voteview_directory(tmp_path):
    header = "congress,chamber,rollnumber,icpsr,cast_code\n"
    write_file(
        tmp_path / "votes/S005_votes.csv",
        header + "5,Senate,1,10.0,1.0\n5,Senate,1,99870,1\n5,Senate,2,10,9\n",
    )
    write_file(tmp_path / "votes/H005_votes.csv", header + "5,House,1,20,5\n5,House,1,21,0\n")
    write_file(
        tmp_path / "rollcalls/S005_rollcalls.csv",
        "congress,chamber,rollnumber,date,vote_desc,dtl_desc\n5,Senate,1,1797-05-19,,To pass a bill\n",
    )
    write_file(
        tmp_path / "members/S005_members.csv",
        "congress,chamber,icpsr,party_code,bioname\n5,Senate,10,100,Member A\n",
    )
    return tmp_path


def test_voteview_finds_companions_in_site_layout(voteview_directory):
    rows = load_votes(voteview_directory / "votes/S005_votes.csv")
    assert rows.data.rows() == [
        (
            "RS0050001",
            "10",
            "yes",
            "us-senate",
            date(1797, 5, 19),
            "5",
            "To pass a bill",
            "Member A",
            "Democrat",
        )
    ]
    assert rows.excluded == {"the president's position": 1, "absent or not voting": 1}


def test_merge_votes_requires_body_for_two_chambers(voteview_directory):
    with pytest.raises(SettingsError, match=r"us-house, us-senate.*votes\.body"):
        load_votes(voteview_directory)
    house = load_votes(voteview_directory, body="us-house")
    assert (get_vote_tuples(house), house.excluded["another body"]) == ([("RH0050001", "20", "no")], 1)
    assert load_votes(voteview_directory, body=["us-house", "us-senate"]).data.height == 2


def test_merge_votes_takes_roll_call_from_one_release(tmp_path):
    header = "rcid,country,country_code,vote\n"
    write_file(tmp_path / "new.csv", header + "3,Czechia,CZ,yes\n3,Namibia,NA,no\n4,Namibia,NA,no\n")
    write_file(tmp_path / "old.csv", header + "3,Czech Republic,CZ,yes\n3,Namibia,NA,yes\n")
    rows = load_votes(tmp_path)
    assert get_vote_tuples(rows) == [("3", "Czechia", "yes"), ("3", "Namibia", "no"), ("4", "Namibia", "no")]
    assert rows.excluded == {"another file has the roll call": 2}
    assert load_votes(tmp_path / "new.csv", columns={"voter": "country_code"}).data["voter"][1] == "NA"


def test_merge_votes_rejects_two_publishers_of_one_body(tmp_path):
    write_file(tmp_path / "a.csv", "rcid,country,country_code,vote\n3,Canada,CA,yes\n")
    voeten = write_file(
        tmp_path / "b.tab", 'rcid\tccode\tvote\tdate\tdescr\n3\t20\t2\t"1/2/1946"\t"On \\"rules\\""\n'
    )
    assert load_votes(voeten).data.row(0)[:7] == (
        *("3", "20", "abstain", "un-general-assembly"),
        *(date(1946, 1, 2), None, 'On "rules"'),
    )
    with pytest.raises(InputError, match="'unvotes', 'voeten'"):
        load_votes(tmp_path)


def test_read_votes_skips_malformed_file(tmp_path):
    write_file(tmp_path / "a.csv", LAYOUTS["voters across"])
    write_file(tmp_path / "b.csv", "roll_call,voter,vote\n9,A,yes\n9,B")
    rows = load_votes(tmp_path, skip_bad_files=True)
    assert get_vote_tuples(rows) == EXPECTED
    assert "b.csv, line 3" in rows.notices[0]


def test_long_table_prefers_member_to_country_as_voter(tmp_path):
    file = write_file(
        tmp_path / "a.csv", "vote_id,country,name,position\n1,Malta,Member A,FOR\n1,Malta,Member B,AGAINST\n"
    )
    assert get_vote_tuples(load_votes(file)) == [("1", "Member A", "yes"), ("1", "Member B", "no")]


def test_matrix_reports_ignored_label_columns(tmp_path):
    rows = load_votes(write_file(tmp_path / "a.csv", "voter,region,1,2\nA,North,yes,no\nB,South,no,no\n"))
    assert rows.data.height == 4
    assert "ignored: 'region'" in rows.notices[0]


def test_long_table_reads_european_parliament_columns():
    table = {
        "Vote ID": [1, 1, 1],
        "MEP": ["Member A", "Member B", "Member C"],
        "Country": ["ES"] * 3,
        "Political group": ["red", "blue", "red"],
        "Position": ["FOR", "AGAINST", "DID_NOT_VOTE"],
    }
    rows = read_vote_frame(pd.DataFrame(table), VoteReaderSettings())
    assert rows.data.select("voter", "party", "vote").rows() == [
        ("Member A", "red", "yes"),
        ("Member B", "blue", "no"),
    ]
    assert rows.excluded == {"absent or not voting": 1}


COURT = {"North": [1, 1, 6, 1, 6, 6], "South": [6, 1, 6, 6, 1, 1], "West": [1, 6, 6, 1, 1, 6]}


def test_matrix_rejects_ambiguous_row_numbers(tmp_path):
    pd.DataFrame(COURT).to_csv(file := tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"voters or roll calls.*votes.columns.roll_call=\.\.\.1,"):
        load_votes(file, codes=CODES)
    assert set(load_votes(file, codes=CODES, columns={"roll_call": "...1"}).data["voter"]) == set(COURT)


def test_matrix_rejects_vote_column_as_key():
    with pytest.raises(InputError, match="Add a first column, voter or roll_call"):
        read_vote_frame(pd.DataFrame(COURT), VoteReaderSettings(codes=CODES))


def test_matrix_ignores_numeric_label_columns():
    table = {"roll_call": range(1, 7), "item": range(11, 17), **COURT, "time": [1, 2, 3, 4, 5, 6]}
    rows = read_vote_frame(pd.DataFrame(table), VoteReaderSettings(codes=CODES))
    assert set(rows.data["voter"]) == set(COURT)
    assert "ignored: 'item', 'time'" in rows.notices[0]
