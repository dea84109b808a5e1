"""The XML parser shared by all formats, including malformed and oversized input."""

import gzip
import subprocess
import sys
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dissensus.errors import InputError
from dissensus.io import xml
from tests.io.speeches.fixtures import (
    build_mashup_xml,
    build_parlparse_xml,
    build_speech_xml,
    build_tei_xml,
    build_utterance_xml,
    read_records,
    write_file,
)

DOCUMENTS = {
    "parlparse": build_parlparse_xml(build_speech_xml(1, "One."), build_speech_xml(2, "Two.")),
    "politicalmashup": build_mashup_xml('<speech pm:id="1"><p>One.</p></speech>'),
    "parlamint": build_tei_xml(build_utterance_xml(1, "<seg>One.</seg>")),
}


@pytest.mark.parametrize("format", DOCUMENTS)
def test_xml_rejects_truncation_at_any_offset(tmp_path, format):
    day = DOCUMENTS[format].strip()
    for length in [*range(0, len(day), 29), len(day) - 1]:
        with pytest.raises(InputError, match=r"day\.xml"):
            read_records(write_file(tmp_path / "day.xml", day[:length]))


def test_xml_error_names_file_and_line(tmp_path):
    write_file(tmp_path / "good.xml", build_parlparse_xml(build_speech_xml(1, "Sound.", "2010-06-02a")))
    write_file(
        tmp_path / "bad.xml", build_parlparse_xml(build_speech_xml(1, "One."), build_speech_xml(2, "<i>Two."))
    )
    with pytest.raises(InputError, match=r"bad\.xml, line 3, is truncated or is not valid XML"):
        read_records(tmp_path)


@pytest.mark.parametrize(
    "doctype",
    [
        '<!DOCTYPE publicwhip [<!ENTITY outside SYSTEM "{text}">]>',
        '<!DOCTYPE publicwhip [<!ENTITY % definitions SYSTEM "{dtd}"> %definitions;]>',
        '<!DOCTYPE publicwhip SYSTEM "{dtd}">',
    ],
)
def test_xml_does_not_load_external_entities(tmp_path, doctype):
    text, dtd = (
        write_file(tmp_path / "text", "PRIVATE"),
        write_file(tmp_path / "dtd", '<!ENTITY outside "PRIVATE">'),
    )
    prolog = doctype.format(text=text.as_uri(), dtd=dtd.as_uri())
    with pytest.raises(InputError, match=r"day\.xml") as error:
        read_records(
            write_file(
                tmp_path / "day.xml", build_parlparse_xml(build_speech_xml(1, "a &outside; b"), prolog=prolog)
            )
        )
    assert "PRIVATE" not in str(error.value)


def test_xml_ignores_external_dtd(tmp_path):
    day = build_parlparse_xml(build_speech_xml(1, "Yes."), prolog='<!DOCTYPE publicwhip SYSTEM "absent.dtd">')
    assert read_records(write_file(tmp_path / "day.xml", day)).data["text"].to_list() == ["Yes."]


_RLIMIT_SCRIPT = """
import resource, sys
from dissensus.errors import InputError
from dissensus.io.xml import iter_elements
from dissensus.io.source import InputFile
import psutil
memory_limit = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (memory_limit, memory_limit))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        print(sum(1 for _ in iter_elements(InputFile(path, path, 1, ""), {"speech"})))
    except InputError as error:
        print(error)
"""


def test_xml_enforces_limits_within_memory_and_cpu_rlimits(tmp_path):
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 12))
    documents = {
        "nested entities": build_parlparse_xml(
            build_speech_xml(1, "&e11;"), prolog=f'<!DOCTYPE publicwhip [<!ENTITY e0 "ha">{entities}]>'
        ),
        "repeated entity": build_parlparse_xml(
            build_speech_xml(1, "<i>&e;</i>" * 50_000),
            prolog=f'<!DOCTYPE publicwhip [<!ENTITY e "{"x" * 9000}">]>',
        ),
        "depth": build_parlparse_xml(build_speech_xml(1, "<i>" * 100_000 + "</i>" * 100_000)),
        "long text": build_parlparse_xml(build_speech_xml(1, "x" * 30_000_000)),
        "many elements": build_parlparse_xml(build_speech_xml(1, "<i>words</i>" * 3_000_000)),
        "long tag": "<publicwhip><speech " + "x" * 30_000_000,
    }
    paths = [
        write_file(tmp_path / f"{name}.xml.gz", gzip.compress(day.encode(), 1))
        for name, day in documents.items()
    ]
    process = subprocess.run(
        [sys.executable, "-c", _RLIMIT_SCRIPT, *paths], capture_output=True, text=True, timeout=120
    )
    assert process.returncode == 0, process.stderr
    for path, message in zip(paths, process.stdout.splitlines(), strict=True):
        assert message.startswith(str(path))
        assert "limit" in message.removeprefix(str(path))


def test_xml_reads_multi_megabyte_speech(tmp_path):
    text = "word " * 1_000_000 + "end"
    assert read_records(
        write_file(tmp_path / "day.xml", build_parlparse_xml(build_speech_xml(1, text)))
    ).data["text"].to_list() == [text]


_WORD_LISTS = st.lists(st.text("aé<&>'\"ह", min_size=1, max_size=5), min_size=1, max_size=4)


@settings(max_examples=30)
@given(
    speeches=st.lists(st.lists(_WORD_LISTS, min_size=1, max_size=3), min_size=1, max_size=5),
    separator=st.sampled_from([" ", "\n\t ", " <!-- note --> ", "<br/>", "\r\n<i> </i>"]),
    chunk_bytes=st.integers(30, 200),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_xml_preserves_text_with_any_markup_and_chunk_size(
    tmp_path_factory, speeches, separator, chunk_bytes, encoding
):
    def add_markup(paragraphs):
        return "</p>\n<p>".join(
            separator.join(f"<b>{escape(w[0])}</b>{escape(w[1:])}" for w in p) for p in paragraphs
        )

    day = build_parlparse_xml(
        *(build_speech_xml(number, add_markup(paragraphs)) for number, paragraphs in enumerate(speeches))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(xml, "_CHUNK_BYTES", chunk_bytes)
        rows = read_records(write_file(tmp_path_factory.mktemp("xml") / "day.xml", day, encoding))
    assert rows.data["text"].to_list() == ["\n".join(map(" ".join, paragraphs)) for paragraphs in speeches]
