"""Columns and rows that resemble votes, keys or labels but are not."""

import random

import polars as pl
import pytest

from dissensus.errors import InputError
from tests.io.helpers import build_csv, get_vote_tuples, load_speeches, load_votes, write_file

CODES = {"1": "yes", "0": "no"}
VOTERS = [f"Member {letter}" for letter in "ABCDEF"]
ROLL_CALLS = [f"V{number}" for number in range(1, 9)]
RNG = random.Random(3)
MATRIX = [[RNG.choice("01") for _ in ROLL_CALLS] for _ in VOTERS]
EXPECTED = sorted(
    (roll_call, voter, CODES[code])
    for voter, row in zip(VOTERS, MATRIX, strict=True)
    for roll_call, code in zip(ROLL_CALLS, row, strict=True)
)
VOTE_COLUMNS = dict(zip(ROLL_CALLS, zip(*MATRIX, strict=True), strict=True))
FLAGS = "010110"


def load_columns(directory, columns, **options):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return load_votes(write_file(directory / "a.csv", build_csv(rows)), codes=CODES, **options)


def build_long_columns(roll_call, voter):
    return dict(zip((roll_call, voter, "vote"), zip(*EXPECTED, strict=True), strict=True))


@pytest.mark.parametrize(("column", "key"), [("vote_id", "roll_call"), ("voter_id", "voter")])
def test_long_table_rejects_row_id_as_key(tmp_path, column, key):
    names = ("case", "name") if key == "roll_call" else ("division", "judge")
    columns = {column: range(len(EXPECTED)), **build_long_columns(*names)}
    with pytest.raises(InputError, match=rf"'{column}' has a different value.*votes\.columns\.{key}="):
        load_columns(tmp_path, columns)


def test_long_table_skips_row_id_for_next_alias(tmp_path):
    columns = {"vote_id": range(len(EXPECTED)), **build_long_columns("division", "name")}
    assert get_vote_tuples(load_columns(tmp_path, columns)) == EXPECTED


def test_long_table_accepts_one_file_per_voter(tmp_path):
    for voter in VOTERS:
        rows = [("roll_call", "voter", "vote"), *(row for row in EXPECTED if row[1] == voter)]
        write_file(tmp_path / f"{voter}.csv", build_csv(rows))
    assert get_vote_tuples(load_votes(tmp_path)) == EXPECTED


@pytest.mark.parametrize(
    "columns",
    [
        {"dist": FLAGS, "place": ["North", "South"] * 3, "eh1": FLAGS, "name": VOTERS},
        {"name": VOTERS, "Female": FLAGS},
        {"ID": [0, 1, 2, 3, 4, 5], "name": VOTERS},
        {"flag": "111111", "name": VOTERS},
        {"": range(1, 7), "Abgeordnete": VOTERS},
        {"": [3, 9, 27, 4, 50, 8], "Abgeordnete": VOTERS},
        {"index": range(0, 12, 2), "Nom": VOTERS},
        {"name": VOTERS, "Republican": FLAGS},
        {"nr": range(6), "Land": ["North"] * 6, "Abgeordnete": VOTERS},
    ],
)
def test_matrix_separates_labels_from_votes(tmp_path, columns):
    assert get_vote_tuples(load_columns(tmp_path, columns | VOTE_COLUMNS)) == EXPECTED


@pytest.mark.parametrize("heading", ["result", "Vote Outcome", "Passed?", "yea_count"])
def test_matrix_ignores_result_column_and_row(tmp_path, heading):
    rows = load_columns(
        tmp_path, {"roll_call": ROLL_CALLS, **dict(zip(VOTERS, MATRIX, strict=True)), heading: "01011001"}
    )
    assert get_vote_tuples(rows) == EXPECTED
    assert f"ignored: '{heading}'" in rows.notices[0]
    columns = {"name": [*VOTERS, heading], **{name: [*codes, "1"] for name, codes in VOTE_COLUMNS.items()}}
    assert get_vote_tuples(load_columns(tmp_path, columns)) == EXPECTED


@pytest.mark.parametrize(
    "heading", ["Key vote", "Final status", "Government position", "is_main", "Amendment"]
)
def test_matrix_ignores_roll_call_attribute_only_among_voters(tmp_path, heading):
    columns = {"roll_call": ROLL_CALLS, heading: "01011001", **dict(zip(VOTERS, MATRIX, strict=True))}
    assert get_vote_tuples(load_columns(tmp_path, columns)) == EXPECTED
    columns = {"name": VOTERS, heading: FLAGS, "Budget": FLAGS, "Farm bill": FLAGS}
    assert heading in load_columns(tmp_path, columns).data["roll_call"]


@pytest.mark.parametrize(
    "columns",
    [
        {"roll_call": ROLL_CALLS, **dict(zip(VOTERS, MATRIX, strict=True)), "urban": "01011001"},
        {"name": VOTERS, "urban": FLAGS, **{f"Bill {letter}": FLAGS for letter in "ABCDE"}},
        {"name": VOTERS, "urban": FLAGS, **VOTE_COLUMNS},
        {"name": VOTERS, **VOTE_COLUMNS, "urban": FLAGS},
        {"urban": "01011001", "roll_call": ROLL_CALLS, **dict(zip(VOTERS, MATRIX, strict=True))},
    ],
)
def test_matrix_rejects_ambiguous_column(tmp_path, columns):
    with pytest.raises(InputError, match="'urban' could be votes or labels"):
        load_columns(tmp_path, columns)


def test_matrix_names_column_of_unknown_code(tmp_path):
    with pytest.raises(InputError, match=r"'present' \(in the columns 'V3'\)"):
        load_columns(tmp_path, {"name": VOTERS, **VOTE_COLUMNS, "V3": ["Present"] * 6})


def test_matrix_separates_duplicate_names_by_id(tmp_path):
    columns = {"id": range(901, 907), "name": ["Member B", *VOTERS[1:]], **VOTE_COLUMNS}
    names = {"Member A": "Member B (901)", "Member B": "Member B (902)"}
    expected = [(roll_call, names.get(voter, voter), vote) for roll_call, voter, vote in EXPECTED]
    assert get_vote_tuples(load_columns(tmp_path, columns)) == expected


def test_matrix_merges_duplicate_names_only_without_overlap(tmp_path):
    columns = {
        "name": ["A", "A", "B"],
        "party": ["red", "blue", "red"],
        "V1": ["1", "", "0"],
        "V2": ["", "1", "0"],
    }
    rows = load_columns(tmp_path, columns)
    assert rows.data.filter(voter="A")["party"].to_list() == ["red", "blue"]
    assert "several rows for 'A'" in rows.notices[0]
    with pytest.raises(InputError, match="share the name 'A'"):
        load_columns(tmp_path, columns | {"V1": "110"})
    rows = load_columns(tmp_path, columns | {"V1": "100", "session": "121"})
    assert rows.data["voter"].to_list().count("A") == 3


def test_long_table_separates_duplicate_names_by_id(tmp_path):
    votes = [vote for vote in EXPECTED if vote[1] > "Member B" or (vote[0] < "V5") == (vote[1] == "Member A")]
    roll_calls, voters, words = zip(*votes, strict=True)
    columns = {
        "id": range(len(votes)),
        "bill_id": [roll_call < "V3" for roll_call in roll_calls],
        "bioguide_id": [voter[-1] + "1" for voter in voters],
        "name": [voter.replace("A", "B") for voter in voters],
    }
    names = {"Member A": "Member B (A1)", "Member B": "Member B (B1)"}
    rows = load_columns(tmp_path, columns | {"roll_call": roll_calls, "vote": words})
    assert get_vote_tuples(rows) == [
        (roll_call, names.get(voter, voter), vote) for roll_call, voter, vote in votes
    ]


@pytest.mark.parametrize("is_split", [False, True])
@pytest.mark.parametrize(
    ("id_column", "later_ids", "expected"),
    [
        ("bioguide_id", ["S1", "S2"], ["Smith (S1)", "Smith (S2)"]),
        ("GovtrackID", ["S2"], ["Smith (S1)", "Smith (S2)"]),
        ("district_id", ["S2"], ["Smith"]),
        ("membership_id", ["S2"], ["Smith"]),
    ],
)
def test_duplicate_names_do_not_depend_on_files(tmp_path, id_column, later_ids, expected, is_split):
    header, others = ("roll_call", "name", id_column, "vote"), [("3rd Earl", "E"), ("Ann", "A"), ("Bob", "B")]
    years = [
        [
            (f"{year}-{number}", *person, "yes")
            for number in range(3)
            for person in [*others, *(("Smith", person_id) for person_id in ids)]
        ]
        for year, ids in ((2001, ["S1"]), (2002, later_ids))
    ]
    for index, rows in enumerate(years if is_split else [years[0] + years[1]]):
        write_file(tmp_path / f"{index}.csv", build_csv([header, *rows]))
    write_file(tmp_path / "divisions.csv", "roll_call,date\n2001-0,2001-01-31\n2002-0,2002-01-31\n")
    assert load_votes(tmp_path).data["voter"].unique().sort().to_list() == [
        "3rd Earl",
        "Ann",
        "Bob",
        *expected,
    ]


def test_ids_that_differ_between_files_do_not_split_voters(tmp_path):
    for year in (2001, 2002):
        rows = [(year * 10 + index, voter, "yes", "no") for index, voter in enumerate(VOTERS)]
        write_file(tmp_path / f"{year}.csv", build_csv([("id", "name", f"A{year}", f"B{year}"), *rows]))
    assert load_votes(tmp_path).data["voter"].unique().sort().to_list() == VOTERS


@pytest.mark.parametrize(
    "voters", [["Clark, H", "Key, J", "Has, K", "Little, A"], ["Kim", "Won", "Lee", "Park"]]
)
def test_matrix_keeps_voters_named_like_labels(tmp_path, voters):
    rows = load_columns(tmp_path, {"roll_call": ROLL_CALLS, **dict(zip(voters, MATRIX, strict=False))})
    assert set(rows.data["voter"]) == set(voters)


def test_merge_votes_rejects_duplicate_names_without_id(tmp_path):
    long_columns = build_long_columns("roll_call", "name")
    long_columns["name"] = [name.replace("A", "B") for name in long_columns["name"]]
    for columns in ({"name": ["Member B", *VOTERS[1:]], **VOTE_COLUMNS}, long_columns):
        with pytest.raises(InputError, match=r"share the name 'Member B'.*votes\.columns\.voter"):
            load_columns(tmp_path, columns)


def test_unquoted_na_is_missing_if_strings_are_quoted(tmp_path):
    content = '"date","session","party","text"\n2020-01-01,NA,NA,"One"\n2020-01-02,"1","NA","Two"\n'
    rows = load_speeches(write_file(tmp_path / "a.csv", content))
    assert (rows.data.select("session", "party").rows(), rows.notices) == ([(None, None), ("1", "NA")], ())
    content = '"","roll_call","country_code","vote","party"\n"1",1,"NA","yes",NA\n"2",1,"CA","no","red"\n'
    votes = load_votes(write_file(tmp_path / "b.csv", content)).data
    assert votes.select("voter", "party").rows() == [("CA", "red"), ("NA", None)]


@pytest.mark.parametrize("header", ["date,session,party,text", '"date","session","party","text"'])
def test_ambiguous_na_party_is_label_with_notice(tmp_path, header):
    rows = load_speeches(write_file(tmp_path / "a.csv", f"{header}\n2020-01-01,NA,NA,One\n"))
    assert rows.data.select("session", "party").rows() == [(None, "NA")]
    assert "has the party 'NA', which was read as a label" in rows.notices[0]


@pytest.mark.parametrize("label", ["#N/A", "#REF!", "<NA>", "nan", "NULL", "\\N", "."])
def test_exported_null_is_not_a_party_or_speaker(tmp_path, label):
    file = write_file(
        tmp_path / "a.csv", f"session,speaker,party,text\n1,{label},{label},One\n1,Nan,Null,Two\n"
    )
    assert load_speeches(file).data.select("speaker", "party").rows() == [(None, None), ("Nan", "Null")]


def test_speaker_id_must_not_be_row_id(tmp_path):
    rows = [("speaker_id", "speaker", "party", "session", "text")]
    rows += [(index, VOTERS[index % 6], "red", 1, f"Text {index}") for index in range(30)]
    file = write_file(tmp_path / "a.csv", build_csv(rows))
    with pytest.raises(InputError, match="'speaker_id' has a different value in nearly every row"):
        load_speeches(file)
    assert load_speeches(file, columns={"speaker_id": ""}).data["speaker"].n_unique() == 6


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms", "CET")])
def test_date_beyond_year_9999_is_rejected(tmp_path, dtype):
    dates = pl.Series([2**31 - 1 if dtype == pl.Date else 2**62]).cast(dtype)
    pl.DataFrame({"date": dates, "party": "red", "text": "One"}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="column date has a date outside the years 1 to 9999"):
        load_speeches(tmp_path)


@pytest.mark.parametrize("header", ["session,party,text", '\ufeff"Session","Party","Text"'])
def test_repeated_header_is_not_a_speech(tmp_path, header):
    file = write_file(tmp_path / "a.csv", f"session,party,text\n1,red,text\n{header}\n2,blue,Two\n")
    assert load_speeches(file).data.select("party", "text").rows() == [("red", "text"), ("blue", "Two")]


def test_repeated_header_in_another_order_is_rejected(tmp_path):
    file = write_file(tmp_path / "a.csv", "session,party,text\n1,red,One\nparty,session,text\nblue,2,Two\n")
    with pytest.raises(InputError, match="another order"):
        load_speeches(file)


@pytest.mark.parametrize("heading", ["*", "^V.*$"])
def test_heading_is_not_expanded_as_pattern(tmp_path, heading):
    rows = load_columns(tmp_path, {"name": VOTERS, **VOTE_COLUMNS, heading: ["Note"] * 6})
    assert get_vote_tuples(rows) == EXPECTED


def test_json_key_with_lone_surrogate_is_rejected(tmp_path):
    with pytest.raises(InputError, match="key that is not valid Unicode"):
        load_speeches(
            write_file(tmp_path / "a.jsonl", r'{"session": 1, "party": "red", "text": "One", "a\ud800": 1}')
        )


def test_matrix_rejects_session_column_as_voters(tmp_path):
    content = "congress,V1,V2,V3\n5,yes,no,yes\n6,no,no,yes\n"
    with pytest.raises(InputError, match="no column for voter"):
        load_votes(write_file(tmp_path / "a.csv", content))
