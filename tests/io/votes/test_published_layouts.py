"""pscl objects, `.ord` files, the Supreme Court Database, and separate tables of roll calls and members."""

from datetime import date

import pytest

from dissensus.errors import InputError
from tests.io.helpers import build_csv, get_vote_tuples, load_votes, write_file
from validation.fuzz_seeds import build_rollcall_rds, serialize_r_object

ORD = (
    " 999990799 0USA     20000PRESIDENT  169\r\n"
    " 99  12341{0}NORTH D 10001MEMBER A   369\r\n"
    " 991456742{0}SOUTH  500001MÉMBER B   510\r\n"
)


def test_rollcall_object_uses_its_codes(tmp_path):
    rows = load_votes(write_file(tmp_path / "a.rds", build_rollcall_rds()))
    assert rows.data.select("roll_call", "voter", "vote", "party", "date").rows() == [
        ("V1", "A", "yes", "red", date(1970, 1, 1)),
        ("V1", "B", "no", "blue", date(1970, 1, 1)),
        ("V2", "A", "no", "red", date(1970, 1, 2)),
        ("V3", "B", "yes", "blue", date(1970, 1, 3)),
    ]
    assert rows.excluded == {"not a member": 1, "absent or not voting": 1}


def test_rollcall_object_reads_party_from_matrix(tmp_path):
    serialize = serialize_r_object
    names = serialize([serialize(["A", "B"]), serialize(["region", "party"])])
    legislators = serialize(["North", "South", "tan", "teal"], dim=serialize([2, 2]), dimnames=names)
    rows = load_votes(write_file(tmp_path / "a.rds", build_rollcall_rds(**{"legis.data": legislators})))
    assert rows.data["party"].to_list() == ["tan", "teal", "tan", "teal"]


@pytest.mark.parametrize(
    ("district", "body", "prefix"), [(" 0", "us-senate", "RS"), ("12", "us-house", "RH")]
)
def test_ord_reads_fixed_width_fields(tmp_path, district, body, prefix):
    rows = load_votes(write_file(tmp_path / "a.ord", ORD.format(district)))
    assert rows.data.select("roll_call", "voter", "vote", "voter_name", "party").rows() == [
        (f"{prefix}0990001", "123", "yes", "MEMBER A", "Democrat"),
        (f"{prefix}0990001", "14567", "no", "MÉMBER B", "5000"),
        (f"{prefix}0990002", "123", "no", "MEMBER A", "Democrat"),
        (f"{prefix}0990002", "14567", "yes", "MÉMBER B", "5000"),
    ]
    assert rows.data.select("body", "session").unique().rows() == [(body, "99")]
    assert rows.excluded == {"the president's position": 2, "absent or not voting": 2, "not a member": 1}


def test_ord_rejects_truncated_line(tmp_path):
    with pytest.raises(InputError, match="line 3, has 2 votes"):
        load_votes(write_file(tmp_path / "a.ord", ORD.format(" 0")[:-3]))


def test_supreme_court_reads_term_with_thousands_separator(tmp_path):
    content = 'caseId,term,justiceName,vote\n2001-001,"{}",A,1\n'
    assert load_votes(write_file(tmp_path / "a.csv", content.format("2,001"))).data["session"][0] == "2001"
    with pytest.raises(InputError, match=r"'2\.001' where the year of a term is expected"):
        load_votes(write_file(tmp_path / "a.csv", content.format("2.001")))


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("5,Senate.,1", "'Senate.' where House or Senate"),
        ("5th,Senate,1", "'5th' where the number of a Congress"),
        ("5,Senate,1.001", "'1.001' where a roll number"),
    ],
)
def test_voteview_rejects_malformed_key(tmp_path, key, message):
    content = f"congress,chamber,rollnumber,icpsr,cast_code\n{key},10,1\n"
    with pytest.raises(InputError, match=message):
        load_votes(write_file(tmp_path / "a.csv", content))


def test_supreme_court_counts_each_case_once(tmp_path):
    records = {
        "2001-001-01-01-01": "1427",
        "2001-001-02-01-01": "1111",
        "2001-002-01-01-01": ["8", "8", "", ""],
    }
    rows = [
        [record[:8], f"{record}-0{index}", "3/4/2002", 2001, "A v. B", f"Judge{index}", code]
        for record, codes in records.items()
        for index, code in enumerate(codes, 1)
    ]
    header = ["caseId", "voteId", "dateDecision", "term", "caseName", "justiceName", "vote"]
    actual = load_votes(write_file(tmp_path / "a.csv", build_csv([header, *rows])))
    assert actual.data["vote"].to_list() == ["yes", "yes", "no", "no"]
    assert actual.data.row(0)[:7] == (
        "2001-001",
        "Judge1",
        "yes",
        "us-supreme-court",
        date(2002, 3, 4),
        "2001",
        "A v. B",
    )
    assert actual.excluded == {
        "another docket, issue or vote of the case": 4,
        "the court was equally divided": 2,
        "absent or not voting": 2,
    }


def test_how_they_vote_joins_export(tmp_path):
    files = {
        "member_votes.csv": "vote_id,member_id,position,country_code,group_code\n1,1,FOR,DEU,EPP\n",
        "votes.csv": "id,timestamp,display_title,description,result\n1,2022-03-10 12:05:00,Budget,Am 1,ADOPTED\n",
        "members.csv": "id,first_name,last_name,country_code\n1,Member,A,DEU\n",
        "group_memberships.csv": "member_id,group_code,term,start_date,end_date\n1,NI,9,2019-07-02,\n",
        "geo_area_votes.csv": "vote_id,geo_area_code\n1,UKR\n",
        "votes.csv-metadata.json": '{\n  "url": "votes.csv"\n}',
        "last_updated.txt": "2025-01-01T00:00:00+00:00",
    }
    for name, content in files.items():
        write_file(tmp_path / name, content)
    for path in (tmp_path, tmp_path / "member_votes.csv"):
        assert load_votes(path).data.rows() == [
            ("1", "1", "yes", "european-parliament", date(2022, 3, 10), None, "Budget", "Member A", "EPP")
        ]


@pytest.mark.parametrize(
    "votes", ["division,member_id,vote\n1,1,yes\n1,2,no\n2,1,no\n", "member_id,1,2\n1,yes,no\n2,no,\n"]
)
def test_lookup_tables_complete_generic_votes(tmp_path, votes):
    write_file(tmp_path / "a.csv", votes)
    write_file(tmp_path / "agenda.csv", "division,date,session\n2,2021-02-03,II\n1,2020-01-31,I\n")
    write_file(
        tmp_path / "people.csv",
        "id,title,name,party,session\n1,Dr,A,red,I\n1,Dr,A,blue,II\n2,Mr,B,red,I\n2,Mr,B,tan,I\n",
    )
    rows = load_votes(tmp_path)
    assert get_vote_tuples(rows) == [("1", "1", "yes"), ("1", "2", "no"), ("2", "1", "no")]
    assert rows.data.select("date", "description", "voter_name", "party").rows() == [
        (date(2020, 1, 31), None, "A", "red"),
        (date(2020, 1, 31), None, "B", None),
        (date(2021, 2, 3), None, "A", "blue"),
    ]
    assert "several values of party" in rows.notices[-1]


def test_legiscan_export_joins_with_configured_voter_column(tmp_path):
    write_file(
        tmp_path / "votes.csv", "roll_call_id,people_id,vote,vote_desc\n5,7,1,Yea\n5,8,2,Nay\n5,9,3,NV\n"
    )
    write_file(tmp_path / "people.csv", "people_id,name,party\n7,A,D\n8,B,R\n")
    write_file(
        tmp_path / "rollcalls.csv", "bill_id,roll_call_id,date,description\n1,5,2020-01-31,Third reading\n"
    )
    rows = load_votes(tmp_path, columns={"voter": "people_id"}, codes={1: "yes", 2: "no", 3: "missing"})
    assert rows.data.select("voter_name", "vote", "description").rows() == [
        ("A", "yes", "Third reading"),
        ("B", "no", "Third reading"),
    ]


def test_table_with_unrelated_ids_is_not_joined(tmp_path):
    write_file(tmp_path / "a.csv", "division,member_id,vote\n1,1,yes\n")
    write_file(tmp_path / "bills.csv", "id,date,title\n1,2020-01-31,Budget\n")
    with pytest.raises(InputError, match=r"bills\.csv has no column for vote"):
        load_votes(tmp_path)
    assert load_votes(tmp_path, skip_bad_files=True).data["date"].to_list() == [None]


def test_r_file_without_table_names_conversion(tmp_path):
    content = build_rollcall_rds().replace(b"rollcall", b"matrices")
    with pytest.raises(InputError, match=r"no data frame or pscl rollcall object.*as\.data\.frame"):
        load_votes(write_file(tmp_path / "a.rds", content))
