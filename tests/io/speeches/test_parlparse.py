import gzip
import html
import re
import zipfile
from datetime import date

import polars as pl
import pytest

from dissensus.io.members import get_chair_role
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


def test_parlparse_reads_speakers_headings_and_text(tmp_path):
    old_prolog = (
        '<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE publicwhip [<!ENTITY mdash "&#8212;">]>'
    )
    day = build_parlparse_xml(
        "<major-heading>Trade</major-heading>",
        build_speech_xml(0, "The House met.", speaker_attributes='nospeaker="true"'),
        build_speech_xml(1, "Prayers.", speaker_attributes=""),
        build_speech_xml(
            2,
            "A <i>café</i>&mdash;and\n   more.<br/>Then</p><p>£5.",
            speaker_attributes=f'speakerid="{MEMBER}10" speakername="A"',
        ),
        "<minor-heading>\nCoal <i>Bill</i></minor-heading>",
        build_speech_xml(
            3, "Order.", speaker_attributes='speakerid="unknown" speakername="Mr. Deputy Speaker"'
        ),
        prolog=old_prolog,
    )
    write_file(tmp_path / "debates/debates2010-06-01a.xml", day, "iso-8859-1")
    write_file(
        tmp_path / "members/people.json",
        build_people_json(build_membership(10, 1, "labourco-operative", "2010-05-06")),
    )
    rows = read_records(tmp_path / "debates")
    assert rows.excluded == {"procedure, with no speaker": 2}
    assert rows.data.select("body", "date", "session").unique().rows() == [
        ("uk-commons", date(2010, 6, 1), "2010-12")
    ]
    assert rows.data.select("speaker_id", "party", "role", "debate", "text").rows() == [
        (f"{PERSON}1", "labour", None, "Trade", "A café—and more. Then\n£5."),
        ("Mr. Deputy Speaker", None, "chair", "Trade - Coal Bill", "Order."),
    ]


def test_parlparse_debate_keeps_subject_above_stage(tmp_path):
    headings = [
        "minor Prayers",
        "major Coal Bill",
        "minor Second Reading",
        "minor Division",
        "major Tea Bill",
        "minor ",
    ]
    elements = (
        f"<{level}-heading>{title}</{level}-heading>{build_speech_xml(index, 'Text.')}"
        for index, (level, title) in enumerate(heading.split(" ", 1) for heading in headings)
    )
    rows = read_records(write_file(tmp_path / "day.xml", build_parlparse_xml(*elements)))
    assert rows.data["debate"].to_list() == [
        *(
            "Prayers",
            "Coal Bill",
            "Coal Bill - Second Reading",
            "Coal Bill - Division",
            "Tea Bill",
            "Tea Bill",
        )
    ]


@pytest.mark.parametrize("name", ["debates2010-06-01{}.xml", "issue {}.xml"])
def test_parlparse_keeps_only_last_issue(tmp_path, name):
    write_file(
        tmp_path / name.format("a"),
        build_parlparse_xml(build_speech_xml(1, "Draft."), build_speech_xml(2, "Stray.")),
    )
    write_file(tmp_path / name.format("b"), build_parlparse_xml(build_speech_xml(1, "Final.", "2010-06-01b")))
    rows = read_records(tmp_path)
    assert (rows.data["text"].to_list(), rows.excluded) == (["Final."], {"day was re-issued": 2})


def test_parlparse_excludes_withdrawn_day(tmp_path):
    write_file(tmp_path / "debates2010-06-01a.xml", build_parlparse_xml(build_speech_xml(1, "Draft.")))
    write_file(tmp_path / "debates2010-06-01b.xml", build_parlparse_xml())
    write_file(
        tmp_path / "debates2010-06-02a.xml",
        build_parlparse_xml(build_speech_xml(1, "Old.", "2010-06-02a"), latest="no"),
    )
    rows = read_records(tmp_path)
    assert rows.data["text"].to_list() == ["Old."]
    notices = " ".join(rows.notices)
    assert "debates2010-06-02a.xml has been re-issued" in notices
    assert "no member file" in notices
    assert "Deputy Speakers" in notices


def test_parlparse_finds_members_in_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "hansard.zip", "w") as archive:
        archive.writestr(
            "debates/debates2010-06-01a.xml.gz",
            gzip.compress(build_parlparse_xml(build_speech_xml(1, "Yes.")).encode()),
        )
        archive.writestr("members/people.json", build_people_json(build_membership(10, 1, "green", "2010")))
    assert read_records(tmp_path / "hansard.zip").data.select("party", "text").rows() == [("green", "Yes.")]


def test_get_chair_role_matches_only_chair_titles():
    chairs = ["Mr. SPEAKER", "Madam Deputy Speaker (Member A)", "The Temporary Chair", "Mr. Deputy-Speaker"]
    chairs += ["The Chairman of Ways and Means", "The First Deputy Chairman", "The Lord Speaker"]
    others = [
        "Mr. Speakerman",
        "The Chairman of the Public Accounts Committee",
        "Member A",
        "Mr. De Chair",
        None,
    ]
    assert [get_chair_role(name) for name in chairs + others] == ["chair"] * len(chairs) + [None] * len(
        others
    )


def parse_with_regex(path):
    """Yield the id, attributes and non-space text of each speech in `path`, without an XML parser."""
    content = path.read_bytes()
    text = content.decode("iso-8859-1" if b"ISO-8859-1" in content[:60] else "utf-8")
    for attribute_text, inner in re.findall(r"<speech ([^>]*)>(.*?)</speech>", text, re.DOTALL):
        attributes = dict(re.findall(r'(\w+)="([^"]*)"', attribute_text))
        yield attributes["id"], attributes, re.sub(r"\s", "", html.unescape(re.sub("<[^>]*>", "", inner)))


@pytest.mark.parametrize(
    ("house", "replaced"), [("commons", "2009-10-27[abc]"), ("lords", "2006-03-01[ab]|2023-03-01a")]
)
def test_parlparse_matches_regex_parser_on_real_days(real_data, house, replaced):
    directory = real_data / "formats/parlparse"
    files = sorted((directory / house).iterdir())
    expected = {
        speech_id: (attributes, characters)
        for path in files
        if not re.search(replaced, path.name)
        for speech_id, attributes, characters in parse_with_regex(path)
        if "speakername" in attributes and "nospeaker" not in attributes
    }
    rows = read_records(directory / house)
    assert rows.data.height + rows.excluded.total() == sum(
        path.read_bytes().count(b"<speech ") for path in files
    )
    assert {row[0]: re.sub(r"\s", "", row[1]) for row in rows.data.select("speech_id", "text").rows()} == {
        speech_id: characters for speech_id, (_, characters) in expected.items()
    }
    # For a speech with a membership id, that membership's row has the expected person and party.
    memberships = {
        row["id"]: row for row in pl.read_parquet(directory / "members/memberships.parquet").to_dicts()
    }
    checked_count = 0
    for row in rows.data.to_dicts():
        membership = memberships.get(expected[row["speech_id"]][0].get("speakerid"))
        if (
            membership
            and membership["person_id"]
            and membership["start_date"] <= str(row["date"]) <= (membership["end_date"] or "9")
        ):
            party = membership["on_behalf_of_id"]
            assert (row["speaker_id"], row["party"]) == (
                membership["person_id"],
                party and party.removesuffix("co-operative"),
            )
            checked_count += 1
    assert checked_count > 200


def test_parlparse_matches_lords_sample(real_data):
    rows = read_records(real_data / "formats/parlparse/lords/daylord2023-03-01b.xml").data
    sample = pl.read_parquet(real_data / "speeches/lords/2022-23.parquet").filter(date=date(2023, 3, 1))
    columns = ["speech_id", "date", "session", "speaker", "party"]
    assert sample.height == 197
    assert rows.select(columns).sort("speech_id").equals(sample.select(columns).sort("speech_id"))
