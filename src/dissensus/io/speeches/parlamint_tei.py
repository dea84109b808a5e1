"""Reader of ParlaMint TEI: one file per sitting. Parties come from the corpus's `listPerson` and `listOrg`."""

import glob
import re
from collections.abc import Iterator, Sequence

from dissensus.io.members import find_member_files
from dissensus.io.reader import DetectedFile, Reader, SiblingFinder
from dissensus.io.source import InputFile, Inventory, Source
from dissensus.io.speeches import transcript
from dissensus.io.speeches.transcript import PARAGRAPH_SEPARATOR, Speech
from dissensus.io.xml import TEI, XML_ID, Element, get_element_text, get_root_tag, iter_elements

_EXCLUDED_TAGS = tuple(TEI + tag for tag in ("note", "vocal", "kinesic", "incident", "gap"))
_SEPARATORS = {TEI + "seg": PARAGRAPH_SEPARATOR} | dict.fromkeys(_EXCLUDED_TAGS, " ")
_ROLES = ("chair", "guest", "regular")
_MEMBER_FILE_PATTERNS = [
    directory + name
    for directory in ("", "../")
    for name in ("*listPerson.xml", "*listOrg.xml", "ParlaMint-??.xml", "ParlaMint-??-??.xml")
]


def parse_body(text_id: str, chamber: str) -> str | None:
    """Return a body such as `es-lower` from a `text_id` such as `ParlaMint-ES_...` and the `chamber` description.

    Returns None if `text_id` does not start with a corpus name.
    """
    if not (corpus := re.match(r"ParlaMint-([A-Z]{2}(?:-[A-Z]{2})?)", text_id)):
        return None
    kind = next((kind for kind in ("committee", "lower", "upper") if kind in chamber.lower()), "parliament")
    body = f"{corpus[1].lower()}-{kind}"
    return {"gb-lower": "uk-commons", "gb-upper": "uk-lords"}.get(body, body)


def _resolve_includes(corpus: DetectedFile, find_siblings: SiblingFinder) -> list[list[DetectedFile]]:
    """Return the files that match each top-level XInclude of `corpus`. Paths outside its directory match none."""
    includes = iter_elements(corpus.file, {"{http://www.w3.org/2001/XInclude}include"})
    paths = [include.get("href", "") for include in includes if include.getparent().getparent() is None]
    matches = [re.fullmatch(r"(?:\w[\w.-]*/)*\w[^/:]*", path) for path in paths]
    return [find_siblings(corpus, glob.escape(match[0])) if match else [] for match in matches]


def _plan_sources(files: Sequence[DetectedFile], find_siblings: SiblingFinder) -> Inventory:
    corpora = [detected for detected in files if get_root_tag(detected.head) == TEI + "teiCorpus"]
    notices = []
    if len(corpora) == len(files):  # The input has only corpus root files: expand them to their sittings.
        for corpus in corpora:
            includes = _resolve_includes(corpus, find_siblings)
            files = [*files, *(*matches for matches in includes)]
            if missing_count := includes.count([]):
                notices.append(
                    f"{missing_count:,} of the {len(includes):,} sittings in {corpus.file.name} are missing."
                )
    annotated_names = (
        re.sub(r"(?i)\.xml|$", r".ana\g<0>", detected.file.basename, count=1) for detected in files
    )
    reasons = dict.fromkeys(annotated_names, "annotated copy of a sitting")
    sources = tuple(
        Source("parlamint-tei", file, size=file.size, superseded=reasons.get(file.basename))
        for file in (detected.file for detected in files)
    )
    member_files = find_member_files(files, find_siblings, _MEMBER_FILE_PATTERNS)
    members = dict.fromkeys([*(corpus.file for corpus in corpora), *member_files])
    return Inventory(sources, tuple(members), tuple(notices))


def _parse_header(header: Element) -> tuple[str | None, str | None, str | None]:
    """Return the body, date and legislative term in the `teiHeader` element `header`."""
    meetings = list(header.iter(TEI + "meeting"))
    term_meetings = (meeting for meeting in meetings if "#parla.term" in meeting.get("ana", ""))
    terms = (meeting.get("n") or get_element_text(meeting) for meeting in term_meetings)
    chamber = " ".join(meeting.get("ana", "") for meeting in meetings)
    dates = (date.get("when") or date.get("from") for date in header.iterfind(f".//{TEI}setting/{TEI}date"))
    return parse_body(header.getparent().get(XML_ID, ""), chamber), next(dates, None), next(terms, None)


def _iter_speeches(file: InputFile) -> Iterator[Speech]:
    body = date = term = debate = None
    for element in iter_elements(file, {TEI + "teiHeader", TEI + "head", TEI + "u"}):
        if element.tag == TEI + "teiHeader":
            (body, date, term), debate = _parse_header(element), None
        elif element.tag == TEI + "head":
            debate = get_element_text(element)
        else:
            annotations = element.get("ana", "").split()
            yield Speech(
                element.get(XML_ID),
                body,
                transcript.parse_sitting_date(date, file),
                term,
                speaker_id=element.get("who", "").removeprefix("#") or None,
                role=next((role for role in _ROLES if f"#{role}" in annotations), None),
                debate=debate,
                text=transcript.extract_text(element, _SEPARATORS, _EXCLUDED_TAGS),
                topic=next(
                    (tag.removeprefix("topic:") for tag in annotations if tag.startswith("topic:")), None
                ),
            )


READER = Reader(
    "parlamint-tei",
    lambda detected: get_root_tag(detected.head) in (TEI + "TEI", TEI + "teiCorpus"),
    lambda source, _: transcript.batch_speeches(_iter_speeches(source.file)),
    _plan_sources,
    lambda detected: get_root_tag(detected.head) == TEI + "taxonomy",
)
