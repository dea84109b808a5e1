"""Test ministers and governments in the publishers' member files."""

import json
import pickle
from datetime import date

import polars as pl
import pytest

from dissensus.io import find_speeches
from dissensus.io.members import load_roster
from dissensus.io.source import SPEECH_COLUMNS, Inventory
from dissensus.io.values import conform_columns
from dissensus.settings.readers import SpeechReaderSettings
from tests.io.helpers import load_speeches, write_file

NAMESPACE = 'xmlns="http://www.tei-c.org/ns/1.0"'
PERSONS = """
<person xml:id="a"><affiliation role="member" ref="#A"/>
  <affiliation role="head" ref="#GOV" from="2010" to="2012-05-31"/></person>
<person xml:id="b"><affiliation role="member" ref="#B"/><affiliation role="head" ref="#GOV" from="2012-06-01"/></person>
<person xml:id="c"><affiliation role="head" ref="#C"/>
  <affiliation role="minister" ref="#GOV" from="2014" to="2014"/></person>
"""
ORGANIZATIONS = """
<org xml:id="GOV" role="government"/><org xml:id="A" role="politicalParty"/><org xml:id="B" role="politicalParty"/>
<org xml:id="C" role="parliamentaryGroup"/><org xml:id="D" role="parliamentaryGroup"/>
<listRelation>
  <relation name="coalition" mutual="#A #D" from="2010" to="2012"/>
  <relation name="opposition" active="#B #C" passive="#GOV" from="2010" to="2012"/>
  <relation name="representing" active="#C" passive="#A"/>
</listRelation>
"""


def load_members(*paths):
    roster = load_roster(Inventory(()), SpeechReaderSettings(members=list(map(str, paths))))
    return pickle.loads(pickle.dumps(roster))


def write_corpus(directory, corpus="ParlaMint-XX"):
    return [
        write_file(
            directory / f"{corpus}-{tag}.xml", f'<{tag} {NAMESPACE} xml:id="{corpus}-{tag}">{content}</{tag}>'
        )
        for tag, content in {"listPerson": PERSONS, "listOrg": ORGANIZATIONS}.items()
    ]


def resolve_role(roster, speaker_id, day, role=None):
    frame = pl.DataFrame({"speaker_id": [speaker_id], "date": [date.fromisoformat(day)], "role": [role]})
    return roster.resolve_speakers(conform_columns(frame, SPEECH_COLUMNS))["role"].item()


def get_governing_parties(governments, day):
    return sorted(governments.filter(pl.lit(date.fromisoformat(day)).is_between("start", "end"))["party"])


def test_parlamint_governments_follow_relations_unless_the_head_contradicts_them(tmp_path):
    governments = load_members(*write_corpus(tmp_path)).select_governments([])
    expected = {
        "2009-12-31": [],
        "2012-05-31": ["A", "D"],
        "2012-06-01": ["B"],
        "2014-12-31": ["B", "C"],
        "2030-01-01": ["B"],
    }
    assert {day: get_governing_parties(governments, day) for day in expected} == expected


def test_parlamint_governments_are_selected_by_corpus(tmp_path):
    roster = load_members(*write_corpus(tmp_path), *write_corpus(tmp_path, "ParlaMint-XX-YY"))
    assert set(roster.select_governments(["xx-yy-parliament"])["corpus"]) == {"ParlaMint-XX-YY"}
    assert roster.select_governments([]).is_empty()


def test_parlamint_ministers_replace_generic_roles_only(tmp_path):
    roster = load_members(*write_corpus(tmp_path))
    roles = [resolve_role(roster, "c", "2014-03-01", role) for role in (None, "regular", "guest", "chair")]
    assert roles == ["minister", "minister", "minister", "chair"]
    assert resolve_role(roster, "c", "2015-01-01", "regular") == "regular"
    assert resolve_role(roster, "b", "2015-01-01", "regular") == "minister"


def test_parlamint_text_has_ministers_and_the_governments_of_the_tei_edition(tmp_path):
    write_corpus(tmp_path / "ParlaMint-XX.TEI")
    directory = tmp_path / "ParlaMint-XX.txt" / "2011"
    write_file(directory / "ParlaMint-XX_1.txt", "u1\tFirst.\nu2\tSecond.\n")
    write_file(
        directory / "ParlaMint-XX_1-meta.tsv",
        "ID\tDate\tSpeaker_role\tSpeaker_minister\tSpeaker_party\n"
        "u1\t2011-01-01\tRegular\tMinister\tA\nu2\t2011-01-01\tRegular\tnotMinister\tB\n",
    )
    assert load_speeches(directory.parent).data["role"].to_list() == ["minister", "regular"]
    settings = SpeechReaderSettings()
    roster = load_roster(find_speeches([directory.parent], settings, tmp_path / "temporary"), settings)
    assert get_governing_parties(roster.governments, "2011-01-01") == ["A", "D"]


def test_spanish_government_changes_within_a_term(real_data):
    governments = load_members(*real_data.glob("formats/parlamint-tei/*-list*.xml")).select_governments([])
    for day, expected in {"2015-01-20": {"PP"}, "2018-02-06": {"PP"}, "2018-09-01": {"PSOE"}}.items():
        assert {"PP", "PSOE", "Cs", "UP"} & set(get_governing_parties(governments, day)) == expected


@pytest.mark.parametrize(
    ("post_id", "title", "organization", "expected"),
    [
        ("uk.parliament.data/Member/1/GovernmentPost/2", "Lord in Waiting", "house-of-commons", "minister"),
        ("uk.parliament.data/Member/1/OppositionPost/2", "Minister for Trade", "house-of-commons", None),
        ("uk.parliament.data/Member/1/Committee/2", None, "treasury-committee", None),
        ("uk.org.publicwhip/moffice/1", "Minister of State (Work)", "cabinet-office", "minister"),
        ("uk.org.publicwhip/moffice/1", "Assistant Whip", "hm-treasury", "minister"),
        ("uk.org.publicwhip/moffice/1", "Whip", "house-of-commons", None),
        ("uk.org.publicwhip/moffice/1", "PPS (Member B, Minister of State)", "hm-treasury", None),
        ("uk.org.publicwhip/moffice/1", "Shadow Minister", "home-office", None),
    ],
)
def test_mysociety_government_posts_are_ministers(tmp_path, post_id, title, organization, expected):
    person = "uk.org.publicwhip/person/1"
    post = {"id": post_id, "role": title, "organization_id": organization, "person_id": person}
    post |= {"start_date": "2005-01-01", "end_date": "2005-12-31"}
    roster = load_members(write_file(tmp_path / "ministers.json", json.dumps({"memberships": [post]})))
    assert resolve_role(roster, person, "2005-06-01") == expected
    assert resolve_role(roster, person, "2006-01-01") is None
