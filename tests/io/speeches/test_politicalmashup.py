import re
from collections import Counter
from datetime import date
from xml.etree import ElementTree

from tests.io.speeches.fixtures import build_mashup_xml, read_records, write_file


def test_politicalmashup_reads_parties_roles_and_text(tmp_path):
    day = build_mashup_xml(
        """<speech pm:id="1" pm:speaker="Member A" pm:party="Labour/Co-operative" pm:role="mp" pm:member-ref="uk.m.1">
          <p>To <tagged><tagged-entity/>my friend</tagged>, yes.</p>
          <stage-direction><p>Interruption.</p>
            <speech pm:id="2" pm:speaker="Mr Speaker" pm:party="SPK" pm:role="mp"><p>Order.</p></speech>
          </stage-direction><p>Again.</p></speech>""",
        '<speech pm:id="3" pm:party-ref="uk.p.Con" pm:role="government" pm:member-ref="uk.m.3"><p>No.</p></speech>',
    )
    actual = read_records(write_file(tmp_path / "day.xml", day)).data
    assert actual.select("body", "date", "session", "debate").unique().rows() == [
        ("uk-commons", date(1955, 2, 1), "1954-55", "Coal")
    ]
    assert actual.select("speaker_id", "party", "role", "text").rows() == [
        ("uk.m.1", "Labour", "regular", "To my friend, yes.\nAgain."),
        ("Mr Speaker", "SPK", "chair", "Order."),
        ("uk.m.3", "Con", "government", "No."),
    ]


def test_politicalmashup_matches_elementtree_on_real_day(real_data):
    path = real_data / "formats/politicalmashup/uk.proc.d.2013-12-11.xml"
    rows = read_records(path)
    assert (rows.data.height, rows.excluded) == (339, {})
    assert Counter(rows.data["party"].drop_nulls()) == Counter(
        re.findall(r'pm:party="([^"]+)"', path.read_text())
    )
    assert rows.data.filter(role="chair")["party"].to_list() == ["SPK"] * 14
    assert rows.data.select("body", "date", "session").unique().rows() == [
        ("uk-commons", date(2013, 12, 11), "2013-14")
    ]
    namespace = "{http://www.politicalmashup.nl}"
    assert {speech_id: text.split() for speech_id, text in rows.data.select("speech_id", "text").rows()} == {
        speech.get(namespace + "id"): "".join(speech.itertext()).split()
        for speech in ElementTree.parse(path).iter(namespace + "speech")
    }
