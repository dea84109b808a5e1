"""GermaParl's TEI."""

from datetime import date

import pytest

from tests.io.speeches.fixtures import TEI, read_records, write_file


def write_sitting(directory, *speeches, namespace=""):
    return write_file(
        directory / "BT_09_001.xml",
        f"""<TEI {namespace}><teiHeader><fileDesc>
          <titleStmt><legislativePeriod>9</legislativePeriod><sessionNo>1</sessionNo></titleStmt>
          <editionStmt><date>2017-01-01</date></editionStmt>
          <publicationStmt><date when="">1981-03-04</date></publicationStmt></fileDesc></teiHeader>
        <text><body><div desc="Haushalt">{"".join(speeches)}</div></body></text></TEI>""",
    )


@pytest.mark.parametrize("namespace", ["", TEI])
def test_germaparl_reads_sitting(tmp_path, namespace):
    path = write_sitting(
        tmp_path,
        '<sp name="A" role="presidency" party="NA"><speaker>Präsident A:</speaker><p>Eins.</p></sp>',
        '<sp name="B" role="government" party="SPD" parliamentary_group="NA">'
        "<p>Zwei.</p><stage>(Beifall)</stage><p>Drei.</p></sp>",
        '<sp name="C" role="mp" party="NA" parliamentary_group="PDS"><p>Vier.</p></sp>',
        '<sp name="D" role="federal_council" party="CSU"><p>Fünf.</p></sp>',
        namespace=namespace,
    )
    rows = read_records(path).data
    assert rows.select("body", "date", "session", "debate").unique().rows() == [
        ("de-bundestag", date(1981, 3, 4), "9", "Haushalt")
    ]
    assert rows.select("speaker", "party", "role", "text").rows() == [
        ("A", None, "chair", "Eins."),
        ("B", "SPD", "minister", "Zwei.\nDrei."),
        ("C", "PDS", "regular", "Vier."),
        ("D", "CSU", "guest", "Fünf."),
    ]


def test_germaparl_unifies_party_spellings(tmp_path):
    parties = ["GRÜNE", "GRUENE", "Grüne", "Bündnis 90/Die Grünen", "F.D.P.", "LINKE", "DIE LINKE."]
    path = write_sitting(tmp_path, *(f'<sp party="{party}"><p>Text.</p></sp>' for party in parties))
    assert read_records(path).data["party"].to_list() == [*["GRÜNE"] * 4, "FDP", *["DIE LINKE"] * 2]
