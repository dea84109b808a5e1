"""Reader of GermaParl's TEI: one file per sitting of the Bundestag, with a party and a role on each speech."""

import re
from collections.abc import Iterator

from dissensus.io.reader import DetectedFile, Reader
from dissensus.io.source import InputFile
from dissensus.io.speeches import transcript
from dissensus.io.speeches.transcript import PARAGRAPH_SEPARATOR, Speech
from dissensus.io.values import normalize_label
from dissensus.io.xml import TEI, Element, get_element_text, get_root_tag, iter_elements

_NAMESPACES = ("", TEI)
_EXCLUDED_TAGS = tuple(prefix + tag for prefix in _NAMESPACES for tag in ("speaker", "stage"))
_SEPARATORS = {prefix + "p": PARAGRAPH_SEPARATOR for prefix in _NAMESPACES} | dict.fromkeys(
    _EXCLUDED_TAGS, " "
)
_ROLES = {"presidency": "chair", "government": "minister", "mp": "regular"}
_PARTY_PATTERNS = {
    "GRÜNE": re.compile(r"((bündnis|buendnis|b)90)?(die)?gr(ü|ue)nen?|(bündnis|buendnis)90"),
    "DIE LINKE": re.compile("(die)?linke"),
    "FDP": re.compile("fdp"),
}
"""A party's label -> its spellings, in lower case and without spaces or punctuation."""


def _is_transcript(detected: DetectedFile) -> bool:
    return get_root_tag(detected.head) in ("TEI", TEI + "TEI") and b"<legislativePeriod" in detected.head


def _get_attribute(element: Element, *names: str) -> str | None:
    """Return the value of the first of `names` that `element` has. GermaParl writes `NA` for none."""
    values = (element.get(name, "").strip() for name in names)
    return next((value for value in values if value not in ("", "NA")), None)


def _get_party(speech: Element) -> str | None:
    """Return the party of `speech`. The group is only a fallback, because ministers and the chair have none."""
    party = _get_attribute(speech, "party", "parliamentary_group")
    key = re.sub(r"\W", "", normalize_label(party or "").lower())
    return next((label for label, pattern in _PARTY_PATTERNS.items() if pattern.fullmatch(key)), party)


def _parse_header(header: Element) -> list[str | None]:
    """Return the legislative period, the sitting number and the date in `header`."""
    paths = ("{*}legislativePeriod", "{*}sessionNo", "{*}publicationStmt/{*}date")
    elements = (header.find(f".//{path}") for path in paths)
    return [None if item is None else get_element_text(item) or item.get("when") for item in elements]


def _iter_speeches(file: InputFile) -> Iterator[Speech]:
    period = sitting = date = None
    speech_count = 0
    for element in iter_elements(
        file, {prefix + tag for prefix in _NAMESPACES for tag in ("teiHeader", "sp")}
    ):
        if element.tag.endswith("teiHeader"):
            period, sitting, date = _parse_header(element)
            continue
        speech_count += 1
        role = _get_attribute(element, "role")
        titles = (_get_attribute(ancestor, "desc") for ancestor in element.iterancestors())
        yield Speech(
            f"BT_{period}_{sitting}.{speech_count:04}" if period and sitting else None,
            "de-bundestag",
            transcript.parse_sitting_date(date, file),
            period,
            speaker=_get_attribute(element, "name", "who"),
            party=_get_party(element),
            role=role and _ROLES.get(role, "guest"),
            debate=next(filter(None, titles), None),
            text=transcript.extract_text(element, _SEPARATORS, _EXCLUDED_TAGS),
        )


READER = Reader(
    "germaparl", _is_transcript, lambda source, _: transcript.batch_speeches(_iter_speeches(source.file))
)
