"""Reader of Political Mashup XML, used by Peterson and Spirling: one file per day, with a party on each speech."""

from collections.abc import Iterator

from dissensus.io.members import get_chair_role
from dissensus.io.reader import DetectedFile, Reader
from dissensus.io.source import InputFile
from dissensus.io.speeches import transcript
from dissensus.io.speeches.transcript import PARAGRAPH_SEPARATOR, Speech, batch_speeches
from dissensus.io.xml import Element, get_root_tag, iter_elements

_PM = "{http://www.politicalmashup.nl}"
_DC = "{http://purl.org/dc/elements/1.1/}"
_SEPARATORS = dict.fromkeys([_PM + "p", _PM + "stage-direction"], PARAGRAPH_SEPARATOR)
_EXCLUDED_TAGS = (_PM + "stage-direction", _PM + "speech")
_ROLES = {"mp": "regular"}


def _is_transcript(detected: DetectedFile) -> bool:
    return get_root_tag(detected.head) == "root" and b"politicalmashup.nl" in detected.head


def _iter_speeches(file: InputFile) -> Iterator[Speech]:
    date = country = house = None
    for element in iter_elements(file, {_DC + "date", _DC + "identifier", _PM + "house", _PM + "speech"}):
        if element.tag == _DC + "date":
            date = date or element.text
        elif element.tag == _DC + "identifier":  # Such as uk.proc.d.2013-12-11
            country = country or (element.text or "").strip().partition(".")[0]
        elif element.tag == _PM + "house":
            house = element.get(_PM + "house")
        else:
            party, speaker, role = (
                _get_party(element),
                element.get(_PM + "speaker"),
                element.get(_PM + "role"),
            )
            titles = (ancestor.get(_PM + "title") for ancestor in element.iterancestors())
            yield Speech(
                element.get(_PM + "id"),
                "-".join(filter(None, [country, house])) or None,
                transcript.parse_sitting_date(date, file),
                speaker_id=element.get(_PM + "member-ref"),
                speaker=speaker,
                party=party,
                role="chair" if party == "SPK" else get_chair_role(speaker) or _ROLES.get(role, role),
                debate=next(filter(None, titles), None),
                text=transcript.extract_text(element, _SEPARATORS, _EXCLUDED_TAGS),
            )


def _get_party(speech: Element) -> str | None:
    """Return the `party` attribute of `speech`, or else the last component of its `party-ref` (`uk.p.Con`)."""
    party = speech.get(_PM + "party") or speech.get(_PM + "party-ref", "").rpartition(".")[2]
    return "Labour" if party.startswith("Labour") and "Co-op" in party else party or None


READER = Reader(
    "politicalmashup", _is_transcript, lambda source, _: batch_speeches(_iter_speeches(source.file))
)
