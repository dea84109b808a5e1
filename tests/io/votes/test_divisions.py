from datetime import date

import pytest

from dissensus import InputError
from tests.io.helpers import get_vote_tuples, load_votes
from tests.io.speeches.fixtures import (
    MEMBER,
    PERSON,
    build_membership,
    build_parlparse_xml,
    build_people_json,
    build_speech_xml,
    write_file,
)

DIVISION = "uk.org.publicwhip/debate/2010-06-01b.2.0"


def build_division_xml(ayes, noes, counts="", division_id=DIVISION):
    """Return a Commons division. `ayes` and `noes` have the attributes of each voter."""
    lists = (
        f'<mplist vote="{vote}">{"".join(f"<mpname {voter}>A Member</mpname>" for voter in voters)}</mplist>'
        for vote, voters in (("aye", ayes), ("no", noes))
    )
    return f'<division id="{division_id}"><divisioncount {counts}/>{"".join(lists)}</division>\n'


def build_voters(*numbers):
    return [f'person_id="{PERSON}{number}"' for number in numbers]


def test_divisions_resolve_members_and_skip_earlier_issues(tmp_path):
    ayes = [f'id="{MEMBER}10"', *build_voters(3), f'person_id="{PERSON}4" teller="yes"']
    division = build_division_xml(ayes, [*build_voters(2, 3), 'id="unknown"'], 'ayes="2" noes="3"')
    day = build_parlparse_xml("<major-heading>Trade</major-heading>", build_speech_xml(1, "Words."), division)
    write_file(tmp_path / "debates/debates2010-06-01b.xml", day)
    write_file(tmp_path / "debates/debates2010-06-01a.xml", build_parlparse_xml(build_division_xml(ayes, [])))
    write_file(
        tmp_path / "debates/debates2010-06-02a.xml", build_parlparse_xml(build_speech_xml(1, "No vote."))
    )
    memberships = build_membership(9, 1, "green", "2005", "2009"), build_membership(10, 1, "labour", "2010")
    write_file(tmp_path / "members/people.json", build_people_json(*memberships))
    write_file(tmp_path / "parties.csv", f"speaker_id,party,from,to\n{PERSON}2,liberal,2001,\n")
    rows = load_votes(tmp_path)
    common = "uk-commons", date(2010, 6, 1), "2010-12", "Trade", "A Member"
    assert rows.data.rows() == [
        (DIVISION, f"{PERSON}1", "yes", *common, "labour"),
        (DIVISION, f"{PERSON}2", "no", *common, "liberal"),
        (DIVISION, f"{PERSON}4", "yes", *common, None),
    ]
    assert rows.excluded == {"day was re-issued": 3, "voted both ways": 2, "no roll call or no voter": 1}
    assert not rows.notices
    assert load_votes(tmp_path / "debates").data["party"].to_list() == ["labour", None, None]


def test_divisions_report_differences_from_printed_counts_once(tmp_path):
    divisions = (
        build_division_xml(build_voters(1, 2), build_voters(3), 'ayes="5" noes="1"', f"{DIVISION}{index}")
        for index in range(3)
    )
    rows = load_votes(write_file(tmp_path / "debates2010-06-01b.xml", build_parlparse_xml(*divisions)))
    (notice,) = rows.notices
    assert "2 names for aye, against a count of 5" in notice and "Divisions that differ: 3" in notice
    assert rows.data.height == 9


@pytest.mark.parametrize(
    ("house", "list_tag", "tag", "codes"),
    [
        ("lords", "lordlist", "lord", ("content", "not-content")),
        ("spor", "msplist", "mspname", ("for", "against")),
    ],
)
def test_divisions_read_other_houses(tmp_path, house, list_tag, tag, codes):
    lists = (f'<{list_tag} vote="{code}"><{tag} person_id="{code}">A</{tag}></{list_tag}>' for code in codes)
    roll_call = f"uk.org.publicwhip/{house}/2010-06-01a.1.0"
    day = build_parlparse_xml(f'<division id="{roll_call}">{"".join(lists)}</division>')
    actual = get_vote_tuples(load_votes(write_file(tmp_path / "day.xml", day)))
    assert set(actual) == {(roll_call, codes[0], "yes"), (roll_call, codes[1], "no")}


def test_divisions_reject_id_without_date(tmp_path):
    day = build_parlparse_xml(build_division_xml(build_voters(1), [], division_id="7"))
    with pytest.raises(InputError, match="line 2: the division id has no house and date"):
        load_votes(write_file(tmp_path / "day.xml", day))
