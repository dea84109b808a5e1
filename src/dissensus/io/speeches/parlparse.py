"""Reader of TheyWorkForYou XML, written by the ParlParse scraper: one file per issue of a sitting day."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from dissensus.errors import InputError
from dissensus.io.members import find_member_files, get_chair_role
from dissensus.io.reader import DetectedFile, Reader, SiblingFinder
from dissensus.io.source import SPEECH_COLUMNS, InputFile, Inventory, RowBatch, Source
from dissensus.io.speeches import transcript
from dissensus.io.speeches.deduplication import REISSUED
from dissensus.io.speeches.transcript import PARAGRAPH_SEPARATOR, Speech
from dissensus.io.xml import Element, get_element_text, get_root_tag, iter_elements
from dissensus.settings.readers import ReaderSettings

_BODIES = {
    "debate": "uk-commons",
    "lords": "uk-lords",
    "westminhall": "uk-westminster-hall",
    "ni": "northern-ireland-assembly",
    "spor": "scottish-parliament",
    "senedd": "welsh-parliament",
}
_ELEMENT_ID = re.compile(r"uk\.org\.publicwhip/(\w+)/.*?(\d{4}-\d\d-\d\d)")
_ISSUE_FILE_NAME = re.compile(r"([a-z]+\d{4}-\d\d-\d\d)([a-z])\.xml$")
_SEPARATORS = dict.fromkeys(["p", "tr", "li"], PARAGRAPH_SEPARATOR) | dict.fromkeys(["br", "td", "th"], " ")
_MEMBER_FILE_PATTERNS = [
    directory + name
    for directory in ("", "members/", "../", "../members/", "../../members/")
    for name in (
        "people.json",
        "ministers.json",
        "ministers-2010.json",
        "memberships.parquet",
        "persons.parquet",
    )
]


def plan_sources(files: Sequence[DetectedFile], find_siblings: SiblingFinder) -> Inventory:
    """Return `files` with all but a day's last issue superseded, and the member files that `find_siblings` finds."""
    issues = [_ISSUE_FILE_NAME.search(detected.file.basename.lower()) for detected in files]
    last_letter_by_day = dict(sorted((issue[1], issue[2]) for issue in issues if issue))
    sources = []
    for detected, issue in zip(files, issues, strict=True):
        reason = REISSUED if issue and issue[2] < last_letter_by_day[issue[1]] else None
        sources.append(Source("parlparse", detected.file, size=detected.file.size, superseded=reason))
    return Inventory(tuple(sources), find_member_files(files, find_siblings, _MEMBER_FILE_PATTERNS))


def iter_debate_elements(file: InputFile, tag: str) -> Iterator[tuple[Element, str | None]]:
    """Yield each element `tag` of `file` with the title of its debate. Raises InputError for malformed XML."""
    major_heading = debate = None
    for element in iter_elements(file, {tag, "major-heading", "minor-heading"}):
        if element.tag == "major-heading":
            major_heading = debate = get_element_text(element)
        elif element.tag == "minor-heading":  # It can be only a stage, such as "Second Reading".
            debate = " - ".join(filter(None, [major_heading, get_element_text(element)])) or None
        else:
            yield element, debate


def parse_element_id(element: Element, file: InputFile) -> tuple[str, str, dt.date]:
    """Return the id of `element`, and the body and date in it. Raises InputError, naming `file`, if it has neither."""
    element_id = element.get("id", "")
    if not (match := _ELEMENT_ID.match(element_id)):
        raise InputError(
            f"{file.name}, line {element.sourceline}: the {element.tag} id has no house and date."
        )
    return element_id, _BODIES.get(match[1], f"uk-{match[1]}"), transcript.parse_sitting_date(match[2], file)


def get_member_id(element: Element, membership_attribute: str) -> str | None:
    """Return the `person_id` of `element` or else, as in older files, the membership id in `membership_attribute`."""
    values = element.get("person_id"), element.get(membership_attribute)
    return next((value for value in values if value and value != "unknown"), None)


def get_reissue_notices(element: Element, source: Source) -> list[str]:
    """Return a notice if the file of `element` says that it was re-issued, but `source` is not superseded."""
    if element.getparent().get("latest") != "no" or source.superseded:
        return []
    return [f"{source.file.name} has been re-issued, and the input lacks its last issue."]


def _read_source(source: Source, settings: ReaderSettings) -> Iterator[RowBatch]:
    excluded: Counter[str] = Counter()
    notices: set[str] = set()

    def iter_speeches() -> Iterator[Speech]:
        for element, debate in iter_debate_elements(source.file, "speech"):
            if speech := _parse_speech(element, debate, source.file):
                notices.update(get_reissue_notices(element, source))
                yield speech
            else:
                excluded["procedure, with no speaker"] += 1

    yield from transcript.batch_speeches(iter_speeches())
    if excluded or notices:
        yield RowBatch(SPEECH_COLUMNS.to_frame(), excluded, tuple(notices))


def _parse_speech(element: Element, debate: str | None, file: InputFile) -> Speech | None:
    """Convert the speech `element` of `debate` in `file`, or return None if it has no speaker."""
    speaker = element.get("speakername")
    has_speaker = speaker or element.get("person_id") or element.get("speakerid")
    if element.get("nospeaker", "false") != "false" or not has_speaker:
        return None
    return Speech(
        *parse_element_id(element, file),
        speaker_id=get_member_id(element, "speakerid"),
        speaker=speaker,
        role=get_chair_role(speaker),
        debate=debate,
        text=transcript.extract_text(element, _SEPARATORS),
    )


READER = Reader("parlparse", lambda file: get_root_tag(file.head) == "publicwhip", _read_source, plan_sources)
