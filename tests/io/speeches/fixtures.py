"""Builders of small records in each format, and a helper that reads and deduplicates them."""

import json
import tempfile
from pathlib import Path

import polars as pl

from dissensus.io import find_speeches, read_speeches
from dissensus.io.members import load_roster
from dissensus.io.source import RowBatch
from dissensus.io.speeches.deduplication import add_provenance, deduplicate_speeches
from dissensus.settings.readers import SpeechReaderSettings

PERSON = "uk.org.publicwhip/person/"
MEMBER = "uk.org.publicwhip/member/"
TEI = 'xmlns="http://www.tei-c.org/ns/1.0"'


def read_records(*paths, settings_type=SpeechReaderSettings, **settings):
    settings = settings_type(**settings)
    with tempfile.TemporaryDirectory() as directory:
        inventory = find_speeches(paths, settings, Path(directory))
        batches = [(rows, source) for source in inventory.sources for rows in read_speeches(source, settings)]
        roster = load_roster(inventory, settings)
    frames = [add_provenance(rows.data, source) for rows, source in batches]
    result = deduplicate_speeches(pl.concat(frames, how="diagonal"), roster)
    excluded = sum((rows.excluded for rows, _ in batches), result.excluded)
    notices = [notice for rows, _ in batches for notice in rows.notices]
    return RowBatch(result.data, excluded, (*inventory.notices, *notices, *result.notices))


def write_file(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def build_speech_xml(
    number, text, day="2010-06-01a", speaker_attributes=f'person_id="{PERSON}1" speakername="Member A"'
):
    return f'<speech id="uk.org.publicwhip/debate/{day}.1.{number}" {speaker_attributes}><p>{text}</p></speech>\n'


def build_parlparse_xml(*speeches, prolog="", latest="yes"):
    return f'{prolog}<publicwhip latest="{latest}">\n{"".join(speeches)}</publicwhip>\n'


def build_membership(number, person, party, start, end=None):
    fields = {
        "person_id": f"{PERSON}{person}",
        "on_behalf_of_id": party,
        "start_date": start,
        "end_date": end,
    }
    return {"id": f"{MEMBER}{number}"} | {name: value for name, value in fields.items() if value}


def build_people_json(*memberships, persons=()):
    return json.dumps({"memberships": memberships, "organizations": [], "persons": persons})


def build_tei_xml(*utterances, day="2020-03-04", corpus="XX", chamber="lower"):
    return f"""<TEI {TEI} xml:id="ParlaMint-{corpus}_{day}"><teiHeader>
      <fileDesc><titleStmt>
        <meeting n="77" ana="#parla.{chamber} #parla.session"/><meeting n="5" ana="#parla.{chamber} #parla.term"/>
      </titleStmt><publicationStmt><date when="2024-01-01"/></publicationStmt></fileDesc>
      <profileDesc><settingDesc><setting><date when="{day}"/></setting></settingDesc></profileDesc>
    </teiHeader><text><body><div><head>First item</head>{"".join(utterances)}</div></body></text></TEI>"""


def build_utterance_xml(number, content, speaker_id="A", role="regular"):
    speaker = f'who="#{speaker_id}"' if speaker_id else ""
    return f'<u xml:id="u{number}" {speaker} ana="#{role}">{content}</u>\n'


def build_mashup_xml(*speeches):
    return f"""<root xmlns:pm="http://www.politicalmashup.nl" xmlns:dc="http://purl.org/dc/elements/1.1/">
      <meta><dc:identifier>uk.proc.d.1955-02-01</dc:identifier><dc:date>1955-02-01</dc:date>
        <dc:subject><pm:house pm:house="commons"/></dc:subject></meta>
      <proceedings xmlns="http://www.politicalmashup.nl"><topic pm:title="Trade"><scene pm:title="Coal">
        {"".join(speeches)}
      </scene></topic></proceedings></root>"""
