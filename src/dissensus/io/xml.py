"""Streaming XML parsing in constant memory. Internal entities are expanded; external resources are never loaded."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache

from lxml import etree

from dissensus.errors import InputError
from dissensus.io.compression import open_input
from dissensus.io.limits import MEGABYTE
from dissensus.io.source import InputFile

type Element = etree._Element

TEI = "{http://www.tei-c.org/ns/1.0}"
XML_ID = "{http://www.w3.org/XML/1998/namespace}id"

MAX_ELEMENT_BYTES = 16 * MEGABYTE
"""The maximum size of one speech, or of the XML between two. libxml2 also limits depth and entity expansion."""

_CHUNK_BYTES = 2**16
_ERROR_SUFFIX = re.compile(r"(,? (use|try|see) (XML_PARSE|xmlCtxt).*)?(, line \d+, column \d+)?$", re.DOTALL)
_XML_ERR_RESOURCE_LIMIT = 114


class _EmptyResolver(etree.Resolver):
    """Blocks external DTDs, which libxml2 loads despite `load_dtd=False` when `collect_ids` is false."""

    def resolve(self, url: str, public_id: str | None, context: object) -> object:
        """Return an empty document for any `url`."""
        return self.resolve_string("", context)


def _create_parser(events: tuple[str, ...], tags: Collection[str] | None = None) -> etree.XMLPullParser:
    parser = etree.XMLPullParser(
        events,
        tag=tags,
        resolve_entities="internal",
        load_dtd=False,
        no_network=True,
        huge_tree=False,
        collect_ids=False,  # The id table would grow with the file.
        remove_comments=True,
        remove_pis=True,
    )
    parser.resolvers.add(_EmptyResolver())
    return parser


@lru_cache(maxsize=8)  # Each XML reader calls this on the same file.
def get_root_tag(head: bytes) -> str:
    """Return the root element's tag for a file that starts with `head`, or "" if it is not XML."""
    parser = _create_parser(("start",))
    with suppress(etree.XMLSyntaxError):  # `iter_elements` reports it.
        for offset in range(0, len(head), 1024):
            parser.feed(head[offset : offset + 1024])
            for _, element in parser.read_events():
                return element.tag
    for _, element in parser.read_events():
        return element.tag
    doctype = re.match(rb"\s*(?:<\?xml[^>]*>\s*)?<!DOCTYPE\s+(\w+)", head)
    return doctype[1].decode() if doctype else ""


def iter_elements(file: InputFile, tags: Collection[str]) -> Iterator[Element]:
    """Yield each complete element of `file` whose tag is in `tags`. Its ancestors retain only their attributes.

    Raises InputError if the XML is malformed or truncated, or exceeds `MAX_ELEMENT_BYTES` or a libxml2 limit.
    """
    root, open_element_count, pending_bytes = None, 0, 0
    with open_input(file) as stream:
        chunk = stream.read(_CHUNK_BYTES)
        parser = _create_parser(("start", "end"), [*tags, get_root_tag(chunk) or "*"])
        while True:
            _feed_parser(parser, chunk, file)
            pending_bytes += len(chunk)
            for event, element in parser.read_events():
                root = element if root is None else root
                if element.tag in tags:
                    open_element_count += 1 if event == "start" else -1
                    if event == "end":
                        yield element
                    if not open_element_count:
                        pending_bytes = 0
            if not chunk:
                return
            if pending_bytes > MAX_ELEMENT_BYTES:
                limit = f"{MAX_ELEMENT_BYTES // MEGABYTE} MB"
                raise InputError(
                    f"{file.name} exceeds the limit of {limit} of XML in one speech or between two."
                )
            _delete_closed_elements(root, tags)
            chunk = stream.read(_CHUNK_BYTES)


def get_element_text(element: Element) -> str | None:
    """Return the text of `element` with whitespace collapsed to single spaces, or None if it is blank."""
    return " ".join("".join(element.itertext()).split()) or None


def _feed_parser(parser: etree.XMLPullParser, chunk: bytes, file: InputFile) -> None:
    try:
        if chunk:
            parser.feed(chunk)
        else:
            parser.close()
    except etree.XMLSyntaxError as error:
        cause = " ".join(_ERROR_SUFFIX.sub("", error.msg).split()).rstrip(".")
        is_over_limit = error.code == _XML_ERR_RESOURCE_LIMIT
        summary = "exceeds an XML parser limit" if is_over_limit else "is truncated or is not valid XML"
        position = f", line {error.lineno}," if error.lineno else ""
        raise InputError(f"{file.name}{position} {summary}: {cause}.") from None


def _delete_closed_elements(element: Element | None, tags: Collection[str]) -> None:
    """Delete all but the last child at each level below `element`: only the last child can still be open."""
    while element is not None and element.tag not in tags and len(element):
        del element[:-1]
        element = element[0]
