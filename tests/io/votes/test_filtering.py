import polars as pl
import pytest

from dissensus import SettingsError
from dissensus.io import read_vote_frame
from dissensus.io.source import VOTE_COLUMNS
from dissensus.settings.readers import VoteReaderSettings
from tests.io.helpers import load_votes, write_file

LAYOUTS = {
    "long table": {"a.csv": "roll_call,voter,vote,Bill Type\n1,A,yes,tax\n1,B,no,tax\n2,A,no,war\n2,B,no,\n"},
    "lookup table": {
        "a.csv": "roll_call,voter,vote\n1,A,yes\n1,B,no\n2,A,no\n2,B,no\n",
        "topics.csv": "roll_call,bill_type\n1,war\n1,tax\n2,war\n",
    },
    "matrix": {"a.csv": "roll_call,bill_type,A,B\n1,tax,yes,no\n2,war,no,no\n"},
    "unvotes": {
        "un_votes.csv": "rcid,country,vote\n1,A,yes\n1,B,no\n2,A,no\n2,B,no\n",
        "un_roll_calls.csv": "rcid,date,bill_type\n1,2001-01-01,tax\n2,2001-01-02,war\n",
    },
    "voteview": {
        "S005_votes.csv": "congress,chamber,rollnumber,icpsr,cast_code\n"
        "5,Senate,1,10,1\n5,Senate,1,11,6\n5,Senate,2,10,6\n5,Senate,2,11,6\n",
        "S005_rollcalls.csv": "congress,chamber,rollnumber,date,vote_desc,bill_type\n"
        "5,Senate,1,1797-05-19,A,tax\n5,Senate,2,1797-05-19,B,war\n",
    },
    "public whip": {
        "a.dat": "rowid\tdate\tvoteno\tbill_type\tmpid1\tmpid2\n"
        "1\t2010-06-01\t1\ttax\t2\t4\n2\t2010-06-01\t2\twar\t4\t4\n"
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_filter_uses_further_column(tmp_path, layout):
    for name, content in LAYOUTS[layout].items():
        write_file(tmp_path / name, content)
    rows = load_votes(tmp_path, filter={"bill_type": ["Tax"]})
    assert rows.data.schema == VOTE_COLUMNS
    assert rows.data["vote"].to_list() == ["yes", "no"]
    assert rows.excluded == {"filter: bill_type": 2}


def test_filter_matches_any_issue_of_roll_call(tmp_path):
    votes = write_file(tmp_path / "un_votes.csv", "rcid,country,vote\n1,A,yes\n2,A,no\n3,A,no\n4,A,no\n")
    issues = (
        "rcid,short_name,issue\n1,co,Colonialism\n1,hr,Human rights\n2,hr,Human rights\n3,co,Colonialism\n"
    )
    write_file(tmp_path / "un_roll_call_issues.csv", issues)
    for conditions in ({"issue": ["human rights"]}, {"issue": "^Human"}, {"short_name": "hr"}):
        assert load_votes(votes, filter=conditions).data["roll_call"].to_list() == ["1", "2"]


def test_filter_reads_issue_ids_with_thousands_separators(tmp_path):
    write_file(tmp_path / "un_votes.csv", "rcid,country,vote\n1,A,yes\n1004,A,no\n")
    write_file(tmp_path / "issues.csv", 'rcid,issue\n"1,004",Colonialism\n')
    assert load_votes(tmp_path, filter={"issue": "Colonialism"}).data["roll_call"].to_list() == ["1004"]


def test_filter_uses_column_of_member_table(tmp_path):
    votes = write_file(tmp_path / "a.csv", LAYOUTS["long table"]["a.csv"])
    members = write_file(tmp_path / "other/table.csv", "speaker_id,sex\nA,F\nB,M\n")
    assert load_votes(votes, members=members, filter={"sex": ["F"]}).data["voter"].to_list() == ["A", "A"]


def test_filter_counts_each_vote_under_one_condition(chamber):
    frame = chamber.with_columns(is_final=pl.col("roll_call").str.ends_with("0"))
    rows = read_vote_frame(frame, VoteReaderSettings(filter={"date": "^2002", "is_final": True}))
    assert rows.data.equals(frame.filter("is_final", session="2002").drop("is_final"))
    assert rows.excluded["filter: date"] == chamber.filter(pl.col("session") != "2002").height
    assert rows.rows_read == chamber.height


@pytest.mark.parametrize(
    ("conditions", "message"),
    [({"bil_type": "tax"}, "'bil_type' .nearest: 'bill_type'"), ({"bill_type": ["taxes"]}, "nearest: 'tax'")],
)
def test_filter_names_nearest_match(tmp_path, conditions, message):
    with pytest.raises(SettingsError, match=message):
        load_votes(write_file(tmp_path / "a.csv", LAYOUTS["long table"]["a.csv"]), filter=conditions)
