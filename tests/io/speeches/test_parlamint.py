import re
from datetime import date

import polars as pl
import pytest

from dissensus.errors import InputError
from tests.io.speeches.fixtures import TEI, build_tei_xml, build_utterance_xml, read_records, write_file

PERSONS = """
  <person xml:id="A"><persName><forename>Member</forename><surname>A</surname></persName>
    <affiliation role="member" ref="#house" from="2020-03-01"/>
    <affiliation role="member" ref="#party.Old" from="2010" to="2020-03"/>
    <affiliation role="member" ref="#party.New" from="2020-03-04T00:00:00"/></person>
  <person xml:id="B"><persName>Member B</persName>
    <affiliation role="member" ref="#group.Joint"/><affiliation role="member" ref="#party.New" from="2019"/></person>"""
ORGANIZATIONS = """
  <org xml:id="house" role="parliament"/><org xml:id="party.Old" role="politicalParty"/>
  <org xml:id="party.New" role="politicalParty">
    <orgName full="yes">The New</orgName><orgName full="abb">N</orgName></org>
  <org xml:id="group.Joint" role="parliamentaryGroup"/>"""
INCLUDE = '<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="{}"/>'


def write_corpus(directory, inline=False):
    segments = """<seg>One<note>aside</note>two <vocal><desc>Noise</desc></vocal> three.</seg>
      <gap><desc>Unheard</desc></gap><seg>Four.</seg>"""
    write_file(
        directory / "2020/ParlaMint-XX_2020-03-03.xml",
        build_tei_xml(build_utterance_xml(1, segments), day="2020-03-03"),
    )
    utterances = [
        build_utterance_xml(2, "<seg>b</seg>"),
        build_utterance_xml(3, "<seg>c</seg>", "B", "chair"),
        build_utterance_xml(4, "<seg>d</seg>", None, "guest"),
    ]
    write_file(directory / "2020/ParlaMint-XX_2020-03-04.xml", build_tei_xml(*utterances))
    if not inline:
        write_file(
            directory / "ParlaMint-XX-listPerson.xml",
            f'<listPerson {TEI} xml:id="ParlaMint-XX-listPerson">{PERSONS}</listPerson>',
        )
        write_file(
            directory / "ParlaMint-XX-listOrg.xml",
            f'<listOrg {TEI} xml:id="ParlaMint-XX-listOrg">{ORGANIZATIONS}</listOrg>',
        )
    lists = f"<listOrg>{ORGANIZATIONS}</listOrg><listPerson>{PERSONS}</listPerson>" if inline else ""
    included_paths = [f"2020/ParlaMint-XX_2020-03-0{day}.xml" for day in (3, 4, 5)] + ["../outside.xml"]
    includes = "".join(map(INCLUDE.format, included_paths))
    write_file(
        directory / "ParlaMint-XX.xml",
        f'<teiCorpus {TEI} xml:id="ParlaMint-XX"><teiHeader>{lists}</teiHeader>{includes}</teiCorpus>',
    )
    write_file(
        directory.parent / "outside.xml", build_tei_xml(build_utterance_xml(9, "<seg>Not part of it.</seg>"))
    )
    return directory


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize("input_path", ["", "2020", "ParlaMint-XX.xml"])
def test_parlamint_tei_reads_corpus(tmp_path, inline, input_path):
    rows = read_records(write_corpus(tmp_path / "corpus", inline) / input_path)
    assert rows.data.select("body", "session", "debate").unique().rows() == [("xx-lower", "5", "First item")]
    assert rows.data.select("date", "speaker_id", "speaker", "party", "role", "text").rows() == [
        (date(2020, 3, 3), "A", "Member A", "Old", "regular", "One two three.\nFour."),
        (date(2020, 3, 4), "A", "Member A", "N", "regular", "b"),
        (date(2020, 3, 4), "B", "Member B", "Joint", "chair", "c"),
        (date(2020, 3, 4), None, None, None, "guest", "d"),
    ]
    assert any("2 of the 4 sittings" in notice for notice in rows.notices) == input_path.endswith(".xml")


def test_parlamint_tei_excludes_annotated_copy(tmp_path):
    directory = write_corpus(tmp_path / "corpus")
    annotated = build_tei_xml(
        build_utterance_xml(1, "<seg><s><w>One</w>\n<w>two</w></s></seg>"), day="2020-03-03"
    )
    write_file(directory / "2020/ParlaMint-XX_2020-03-03.ana.xml", annotated)
    assert read_records(directory).excluded == {"annotated copy of a sitting": 1}


def test_parlamint_tei_requires_organization_list(tmp_path):
    (write_corpus(tmp_path / "corpus") / "ParlaMint-XX-listOrg.xml").unlink()
    with pytest.raises(InputError, match="listOrg"):
        read_records(tmp_path / "corpus/2020")


METADATA = (
    "ID\tDate\tBody\tTerm\tSpeaker_role\tSpeaker_party\tSpeaker_ID\tSpeaker_name\n"
    'ParlaMint-GB_x.u1\t2020-03-04\tUpper house\t58\tChairperson\t-\tA\tA, "Member\n'
    "ParlaMint-GB_x.u2\t2020-03-04\tUpper house\t58\tRegular\tNA\tB\t-\n"
)
TEXTS = 'ParlaMint-GB_x.u1\t"Order. [[Noise]] Order.\nParlaMint-GB_x.u2\tSí\tand no.\n'


def test_parlamint_text_reads_sitting(tmp_path):
    write_file(tmp_path / "ParlaMint-GB_x.txt", "\ufeff" + TEXTS.replace("\n", "\r\n"))
    write_file(tmp_path / "ParlaMint-GB_x-meta-en.tsv", METADATA)
    write_file(tmp_path / "ParlaMint-GB_x-meta.tsv", METADATA.replace("Chairperson", "Presidencia"))
    rows = read_records(tmp_path)
    assert rows.data.select("body", "date", "session").unique().rows() == [
        ("uk-lords", date(2020, 3, 4), "58")
    ]
    assert rows.data.select("speaker_id", "speaker", "party", "role", "text").rows() == [
        ("A", 'A, "Member', None, "chair", '"Order. Order.'),
        ("B", None, "NA", "regular", "Sí\tand no."),
    ]


@pytest.mark.parametrize(("text_suffix", "metadata_suffix"), [(".ana", ""), ("", ".ana")])
def test_parlamint_text_reads_published_quirks(tmp_path, text_suffix, metadata_suffix):
    header = "ID Date Speaker_role Speaker_MP Speaker_party Party_status Speaker_ID Speaker_name Speaker_birth Topic"
    rows = [
        "Regular - - - - - Health",  # No speaker, and one field too few.
        "Regular MP red;red - A A - Health",
        "Regular MP red;blue - B B - Health",
    ]
    lines = [
        header,
        *(f"ParlaMint-XX_x{metadata_suffix}.u{n} 2020-03-04 {row}" for n, row in enumerate(rows)),
    ]
    write_file(tmp_path / "ParlaMint-XX_x-meta.tsv", "\n".join(lines).replace(" ", "\t") + "\n")
    write_file(tmp_path / "ParlaMint-XX_x-ana-meta.tsv", "ID\tParent_ID\tElement\n")
    texts = (f"ParlaMint-XX_x{text_suffix}.u{n}\tText {n}.\n" for n in range(3))
    write_file(tmp_path / "ParlaMint-XX_x.txt", "".join(texts))
    actual = read_records(tmp_path)
    assert actual.data.sort("speech_id").select("speech_id", "speaker_id", "party").rows() == [
        ("ParlaMint-XX_x.u0", None, None),
        ("ParlaMint-XX_x.u1", "A", "red"),
        ("ParlaMint-XX_x.u2", "B", None),
    ]
    assert "several parties" in actual.notices[0]


def test_parlamint_tei_ignores_schema_directory(tmp_path):
    directory = write_corpus(tmp_path / "ParlaMint-XX.TEI")
    expected = read_records(directory).data
    for name in ("ParlaMint.rng", "ParlaMint.odd.sch", "Makefile", "compile.log"):
        write_file(directory / "Schema" / name, "<grammar/>")
    assert read_records(directory).data.equals(expected)


def test_parlamint_text_reports_empty_speech_and_untranslated_roles(tmp_path):
    write_file(tmp_path / "ParlaMint-GB_x.txt", TEXTS.replace("\tSí\tand no.", ""))
    write_file(tmp_path / "ParlaMint-GB_x-meta.tsv", METADATA.replace("Chairperson", "Presidencia"))
    rows = read_records(tmp_path)
    assert (rows.data.height, rows.excluded) == (1, {"no text": 1})
    assert "-meta-en.tsv" in rows.notices[0]


def test_parlamint_text_fills_sitting_of_unlisted_speech(tmp_path):
    write_file(tmp_path / "ParlaMint-GB_x.txt", TEXTS + "ParlaMint-GB_x.u3\tUnlisted.\n")
    write_file(tmp_path / "ParlaMint-GB_x-meta.tsv", METADATA)
    rows = read_records(tmp_path)
    assert rows.data.select("body", "date", "party").row(-1) == ("uk-lords", date(2020, 3, 4), None)
    assert "1 of its texts have no metadata" in rows.notices[0]


@pytest.mark.parametrize(
    ("texts", "metadata", "cause"),
    [
        (TEXTS, None, "x.txt needs its -meta.tsv"),
        (TEXTS[:25], METADATA, "x.txt is truncated"),
        (TEXTS, METADATA[:-12], "meta.tsv, line 3, is truncated"),
        (TEXTS.encode("cp1252"), METADATA, "x.txt is not utf-8.*speeches.encoding"),
    ],
)
def test_parlamint_text_rejects_malformed_files(tmp_path, texts, metadata, cause):
    write_file(tmp_path / "ParlaMint-GB_x.txt", texts)
    if metadata:
        write_file(tmp_path / "ParlaMint-GB_x-meta.tsv", metadata)
    with pytest.raises(InputError, match=cause):
        read_records(tmp_path)


def test_parlamint_tei_matches_spanish_sample(real_data):
    directory = real_data / "formats/parlamint-tei"
    rows = read_records(directory)
    assert not rows.excluded
    assert (
        rows.data.height
        == sum(len(re.findall(rb"<u\s", path.read_bytes())) for path in directory.iterdir())
        == 364
    )
    assert rows.data.select("body", "date", "session").unique().sort("date").rows() == [
        ("es-lower", date(2015, 1, 20), "10"),
        ("es-lower", date(2018, 2, 6), "12"),
        ("es-lower", date(2023, 2, 23), "14"),
    ]
    sample = pl.read_parquet(real_data / "speeches/congreso-2016-2019.parquet").filter(date=date(2018, 2, 6))
    # The sample names a party by its id, which is the short name in other case and punctuation.
    columns = [
        pl.col("speech_id", "speaker_id", "speaker"),
        pl.col("role").replace("minister", "regular"),  # The sample does not mark ministers.
        pl.col("party", "text").str.replace_all(r"\W", "").str.to_uppercase(),
    ]
    actual = rows.data.filter(date=date(2018, 2, 6))
    assert sample.height > 100
    assert actual.select(columns).sort("speech_id").rows() == sample.select(columns).sort("speech_id").rows()


def test_parlamint_text_reads_real_sitting(real_data):
    rows = read_records(real_data / "formats/parlamint-text")
    assert rows.data.select(
        "body", "date", "session", "speaker_id", "party", pl.col("text").str.head(16)
    ).rows() == [
        ("uk-commons", date(2022, 7, 21), "58", "RobertBlackman", "CON", "1. What progress"),
        ("uk-commons", date(2022, 7, 21), "58", "EleanorLaing", "CON", "As we approach t"),
    ]
    assert "no text for 2 of the speeches" in rows.notices[0]


def test_parlamint_tei_reads_upper_case_suffix(tmp_path):
    path = write_corpus(tmp_path / "corpus") / "2020/ParlaMint-XX_2020-03-03.xml"
    assert read_records(path.rename(path.with_suffix(".XML"))).data["party"].to_list() == ["Old"]
