import pickle
from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissensus.errors import InputError
from dissensus.io.members import Roster, load_roster
from dissensus.io.source import SPEECH_COLUMNS, Inventory
from dissensus.settings.readers import SpeechReaderSettings
from tests.io.speeches.fixtures import (
    MEMBER,
    PERSON,
    build_membership,
    build_parlparse_xml,
    build_people_json,
    build_speech_xml,
    read_records,
    write_file,
)

MEMBERSHIPS = [
    build_membership(10, 1, "conservative", "2005-05-05", "2007-06-25"),
    build_membership(11, 1, "labour", "2007-06-26", "2009"),
    build_membership(20, 2, "speaker", "2005"),
    build_membership(30, 3, None, "1950-02-23", "1951-10-05"),
    build_membership(31, 3, None, "1951-10-25", "1955-05-06"),
    build_membership(40, 4, "dup", "2005-05-05"),
    build_membership(90040, 4, "speaker", "2006-01-01"),
    {"id": f"{MEMBER}12", "redirect": f"{MEMBER}11"},
]
PERSONS = [{"id": f"{PERSON}8", "redirect": f"{PERSON}9"}, {"id": f"{PERSON}9", "redirect": f"{PERSON}1"}]


def write_debates(directory, *appearances):
    """Write one speech for each (date, speaker id) in `appearances`."""
    speeches = (
        build_speech_xml(n, "Words.", f"{day}a", f'speakerid="{speaker_id}" speakername="Member {n}"')
        for n, (day, speaker_id) in enumerate(appearances)
    )
    return write_file(directory / "debates/days.xml", build_parlparse_xml(*speeches))


@pytest.mark.parametrize("file_format", ["json", "parquet"])
def test_roster_assigns_party_by_date(tmp_path, file_format):
    members = write_file(tmp_path / "members/people.json", build_people_json(*MEMBERSHIPS, persons=PERSONS))
    if file_format == "parquet":
        members.unlink()
        pl.DataFrame(MEMBERSHIPS).write_parquet(members.with_name("memberships.parquet"))
        pl.DataFrame(PERSONS).write_parquet(members.with_name("persons.parquet"))
    expected = {
        ("2007-06-25", f"{PERSON}1"): (f"{PERSON}1", "conservative", None),
        ("2007-06-26", f"{MEMBER}10"): (f"{PERSON}1", "labour", None),
        ("2008-01-01", f"{MEMBER}12"): (f"{PERSON}1", "labour", None),
        ("2009-12-31", f"{PERSON}8"): (f"{PERSON}1", "labour", None),
        ("2010-01-01", f"{PERSON}1"): (f"{PERSON}1", None, None),
        ("2010-01-02", f"{MEMBER}20"): (f"{PERSON}2", "speaker", "chair"),
        ("2010-01-03", f"{PERSON}4"): (f"{PERSON}4", "dup", None),  # Also the chair of another assembly
    }
    rows = read_records(write_debates(tmp_path, *expected))
    assert rows.data.select("speaker_id", "party", "role").rows() == list(expected.values())


def test_user_table_overrides_published_terms(tmp_path):
    write_file(tmp_path / "members/people.json", build_people_json(*MEMBERSHIPS, persons=PERSONS))
    table = write_file(
        tmp_path / "user.csv",
        f"speaker,party,role,from,to\n{MEMBER}30,liberal,,,\n{PERSON}9,green,,2008,2008\n"
        "MEMBER  3,,Deputy Speaker,2009-01-01,present\n",
    )
    appearances = [("1950-06-01", f"{MEMBER}30"), ("1952-06-01", f"{MEMBER}31")]
    appearances += [("2008-12-31", f"{MEMBER}11"), ("2009-01-01", f"{MEMBER}11")]
    rows = read_records(write_debates(tmp_path, *appearances), members=table)
    assert rows.data.select("party", "role").rows() == [
        ("liberal", None),
        (None, None),
        ("green", None),
        ("labour", "chair"),
    ]
    assert not any("Deputy" in notice for notice in rows.notices)


def test_user_table_is_detected_in_input_directory(tmp_path):
    write_file(
        tmp_path / "speeches.csv",
        "date,speaker,text\n2001-01-01,Member A,a\n2002-02-13,Member A,b\n2003-01-01,Member B,c\n",
    )
    write_file(
        tmp_path / "who.csv",
        "Person ID;Name;Party;From;To\r\n1;Member A;NA;;12/02/2002\r\n1;Member A;Blue;13/02/2002;\r\n"
        "2;Member B;Blue;;\r\n3;Member B;Red;;\r\n",
    )
    assert read_records(tmp_path).data["party"].to_list() == ["NA", "Blue", None]


def test_roster_assigns_undated_speech_only_unambiguous_party(tmp_path):
    speeches = write_file(tmp_path / "s.csv", "session,speaker,text\n1,A,a\n1,B,b\n1,C,c\n2,C,d\n")
    table = "speaker,party,session,from\nA,red,,2001\nB,red,,2001\nB,blue,,2002\nC,red,1,\nC,blue,2,\n"
    rows = read_records(speeches, members=write_file(tmp_path / "m.csv", table))
    assert rows.data.sort("text")["party"].to_list() == ["red", None, "red", "blue"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.csv", "speaker,party\nA,red\nA,blue\n", "more than one party at once: 'blue', 'red'"),
        ("m.csv", "speaker,party,from,to\nA,red,2002,2001\n", "before it starts"),
        ("m.csv", "speaker,party,from\nA,red,01/02/2002\n", "speeches.date_format"),
        ("m.csv", "speaker,seat\nA,North\n", "a column party or role"),
        ("m.csv", "speaker,party\n,red\n", "no speaker"),
        ("m.csv", "", "is empty"),
        ("people.json", build_people_json(*MEMBERSHIPS)[:-30], "line 1, is truncated"),
        ("people.json", '{"memberships": [1]}', "not a Popolo list"),
        ("people.json", '{"memberships": ' + "[" * 100_000, "not a Popolo list"),
    ],
    ids=lambda value: value[:20],
)
def test_load_roster_rejects_malformed_file(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_records(
            write_debates(tmp_path, ("2001-01-01", f"{PERSON}1")),
            members=write_file(tmp_path / name, content),
        )


def test_roster_terminates_on_redirect_cycle(tmp_path):
    cycle = [{"id": f"{PERSON}{n}", "redirect": f"{PERSON}{(n + 1) % 3}"} for n in range(3)]
    write_file(tmp_path / "members/people.json", build_people_json(persons=cycle))
    assert read_records(write_debates(tmp_path, ("2001-01-01", f"{PERSON}1"))).data["party"].to_list() == [
        None
    ]


@given(
    st.lists(
        st.tuples(st.integers(0, 20), st.integers(0, 10), st.sampled_from("abc")), min_size=1, max_size=5
    )
)
def test_roster_prefers_latest_starting_term(terms):
    days = [date(2000, 1, 1) + timedelta(n) for n in range(32)]
    table = pl.DataFrame(
        [
            {"key": "x", "start": days[start], "end": days[start + n], "party": party}
            for start, n, party in terms
        ]
    )
    roster = pickle.loads(pickle.dumps(Roster.merge_rosters([Roster.from_tables(published_terms=table)])))
    rows = pl.DataFrame([{"speaker_id": "X", "date": day} for day in days], schema=SPEECH_COLUMNS)
    for day, party in enumerate(roster.resolve_speakers(rows).sort("date")["party"]):
        active_terms = [(start, name) for start, n, name in terms if start <= day <= start + n]
        latest = {name for start, name in active_terms if start == max(active_terms)[0]}
        assert party == (latest.pop() if len(latest) == 1 else None)


def test_roster_fingerprint_follows_file_content(tmp_path):
    def get_fingerprint(party):
        table = write_file(tmp_path / "m.csv", f"speaker,party\nA,{party}\n")
        return load_roster(Inventory(()), SpeechReaderSettings(members=table)).fingerprint

    assert get_fingerprint("red") == get_fingerprint("red") != get_fingerprint("tan")


def test_detected_undated_table_only_fills_null_parties(tmp_path):
    (tmp_path / "speeches.csv").write_text(
        "date,speaker,party,text\n2001-01-01,Member A,red,a\n2002-01-01,Member A,blue,b\n2003-01-01,Member B,,c\n"
    )
    members = tmp_path / "Members.csv"
    members.write_text("name,party,constituency\nMember A,blue,North\nMember B,red,South\n")
    assert read_records(tmp_path).data["party"].to_list() == ["red", "blue", "red"]
    assert read_records(tmp_path, members=members).data["party"].to_list() == ["blue", "blue", "red"]
