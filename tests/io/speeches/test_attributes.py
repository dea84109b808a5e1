"""The columns beside the canonical ones, which settings such as `speeches.group` name."""

from datetime import date

import polars as pl
import pytest

from dissensus.errors import InputError
from dissensus.io import read_speech_frame
from dissensus.settings import SpeechSettings
from tests.io.speeches.fixtures import TEI, build_tei_xml, build_utterance_xml, read_records, write_file

SPEECHES = (
    "date,speaker,party,Home Region,text\n2001-01-01,A,p,north,a\n2003-01-01,A,p,,b\n2003-01-01,B,q,south,c\n"
)


def read_attribute(name, *paths, **settings):
    return (
        read_records(*paths, settings_type=SpeechSettings, within=name, **settings)
        .data.sort("text")[f"attribute:{name}"]
        .to_list()
    )


def test_table_column_is_read_only_when_named():
    frame = pl.DataFrame(
        {
            "date": [date(2001, 1, 1)],
            "party": ["p"],
            "text": ["a"],
            "Birth Year": [1950.0],
            "embedding": [[0.5, 1.0]],
        }
    )
    assert read_speech_frame(frame, SpeechSettings()).data.columns[-1] == "text"
    data = read_speech_frame(frame, SpeechSettings(group="birth_year")).data
    assert data.select("attribute:birth_year", "attribute:embedding").row(0) == ("1950", None)


def test_dated_member_table_overrides_speech_column(tmp_path):
    speeches = write_file(tmp_path / "speeches.csv", SPEECHES)
    members = write_file(tmp_path / "regions.csv", "speaker,home_region,from\na,east,2002-01-01\n")
    assert read_attribute("home_region", speeches) == ["north", None, "south"]
    assert read_attribute("home_region", speeches, members=members) == ["north", "east", "south"]


@pytest.mark.parametrize("marker", ["#N/A", "<NA>", "NULL", "."])
def test_exported_null_is_no_value(tmp_path, marker):
    speeches = write_file(tmp_path / "speeches.csv", SPEECHES.replace(",,", f",{marker},"))
    members = write_file(tmp_path / "regions.csv", f"speaker,home_region\nB,{marker}\nC,east\n")
    assert read_attribute("home_region", speeches, members=members) == ["north", None, "south"]


def test_member_table_with_two_values_at_once_is_rejected(tmp_path):
    speeches = write_file(tmp_path / "speeches.csv", SPEECHES)
    members = write_file(tmp_path / "sexes.csv", "speaker,sex\nA,F\nA,M\n")
    with pytest.raises(InputError, match="'a' has more than one sex at once"):
        read_attribute("sex", speeches, members=members)


@pytest.mark.parametrize(
    ("name", "expected"), [("sex", ["F", None]), ("birth_year", ["1952", None]), ("topic", ["educa", None])]
)
def test_parlamint_tei_keeps_sex_birth_year_and_topic(tmp_path, name, expected):
    utterances = build_utterance_xml(1, "a", role="regular topic:educa"), build_utterance_xml(2, "b", "B")
    write_file(tmp_path / "ParlaMint-XX_2020-03-04.xml", build_tei_xml(*utterances))
    persons = '<person xml:id="A"><sex value="F"/><birth when="1952-09-25"/></person><person xml:id="B"/>'
    write_file(tmp_path / "ParlaMint-XX-listPerson.xml", f"<listPerson {TEI}>{persons}</listPerson>")
    write_file(tmp_path / "ParlaMint-XX-listOrg.xml", f'<listOrg {TEI}><org xml:id="house"/></listOrg>')
    assert read_attribute(name, tmp_path) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [("sex", ["F", "M"]), ("birth_year", ["1952", None]), ("party_status", ["Coalition", None])],
)
def test_parlamint_text_keeps_metadata_columns(tmp_path, name, expected):
    write_file(tmp_path / "ParlaMint-XX_2020.txt", "u1\ta\nu2\tb\n")
    metadata = """ID,Date,Speaker_role,Speaker_party,Party_status,Speaker_gender,Speaker_birth
u1,2020-03-04,Regular,p,Coalition,F,1952
u2,2020-03-04,Regular,q,-,M,-
"""
    write_file(tmp_path / "ParlaMint-XX_2020-meta.tsv", metadata.replace(",", "\t"))
    assert read_attribute(name, tmp_path) == expected


def test_congressional_record_keeps_gender_as_sex(tmp_path):
    write_file(tmp_path / "speeches_097.txt", "speech_id|speech\n970000001|a\n")
    write_file(tmp_path / "descr_097.txt", "speech_id|chamber|date|speaker\n970000001|S|19810105|Ms. A\n")
    write_file(
        tmp_path / "097_SpeakerMap.txt",
        "speakerid|speech_id|lastname|firstname|gender|party\n97000011|970000001|A|B|F|R\n",
    )
    assert read_attribute("sex", tmp_path) == ["F"]
