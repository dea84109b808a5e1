import csv
import gzip
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dissensus.errors import InputError
from dissensus.io.speeches import keyed_text
from dissensus.settings.readers import SpeechReaderSettings
from tests.io.helpers import build_csv
from tests.io.speeches.fixtures import read_records, write_file

DESCR = """speech_id|chamber|date|speaker|word_count
970000001|S|19810105|The PRESIDING OFFICER|1
970000002|S|19810106|Mr. A|3
"""
SPEAKER_MAP = "speakerid|speech_id|lastname|firstname|chamber|party\n97000011|970000002|A|MEMBER|S|R\n"
SPEECHES = 'speech_id|speech\n970000001|Order.\n970000002|"Café | and\x85 more\n'


def write_congress(directory, speeches=SPEECHES, descr=DESCR, speakers=SPEAKER_MAP, encoding="iso-8859-1"):
    for name, content in {
        "speeches_097.txt": speeches,
        "descr_097.txt": descr,
        "097_SpeakerMap.txt": speakers,
    }.items():
        if content is not None:
            write_file(directory / name, content, encoding)
    return directory


@pytest.mark.parametrize("is_compressed", [False, True])
def test_hein_reads_published_files(tmp_path, is_compressed):
    write_congress(tmp_path)
    for path in list(tmp_path.iterdir()) if is_compressed else ():
        write_file(path.with_suffix(".txt.gz"), gzip.compress(path.read_bytes()))
        path.unlink()
    assert read_records(tmp_path).data.select(
        "body", "date", "session", "speaker_id", "party", "role", "text"
    ).rows() == [
        ("us-senate", date(1981, 1, 5), "97", "The PRESIDING OFFICER", None, "chair", "Order."),
        ("us-senate", date(1981, 1, 6), "97", "97000011", "R", None, '"Café | and\x85 more'),
    ]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"descr": None}, "speeches_097.txt needs its Congress's descr file"),
        ({"speeches": SPEECHES[:30]}, "speeches_097.txt is truncated"),
        ({"speeches": SPEECHES[:17]}, "speeches_097.txt is truncated"),
        ({"speeches": SPEECHES + "a stray line\n"}, "speeches_097.txt, line 4"),
        ({"descr": DESCR[:-12]}, "descr_097.txt, line 3"),
        (
            {"descr": DESCR.replace("19810106", "19811306")},
            'descr_097.txt: speech 970000002 has the date "19811306"',
        ),
        ({"speakers": SPEAKER_MAP + "97000021|970000002|B|MEMBER|S|D\n"}, "two different rows for 970000002"),
    ],
)
def test_hein_rejects_malformed_files(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        read_records(write_congress(tmp_path, **files))


def test_hein_rejects_line_over_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(keyed_text, "BATCH_BYTES", 100)
    monkeypatch.setattr(keyed_text, "MAX_ROW_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        read_records(write_congress(tmp_path, SPEECHES + "970000003|" + "x" * 2000))


@settings(max_examples=25)
@given(
    texts=st.lists(st.text('ab|"\\é\x85\t ', max_size=30).map("<{}>".format), min_size=1, max_size=8),
    batch_bytes=st.integers(1, 80),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_hein_preserves_text_at_any_batch_size(tmp_path_factory, texts, batch_bytes, newline):
    ids = [str(970000000 + number) for number in range(len(texts))]
    speeches = newline.join(["speech_id|speech", *map("|".join, zip(ids, texts, strict=True)), ""])
    descr = "speech_id|chamber|date|speaker\n" + "".join(f"{speech_id}|H|19810105|A\n" for speech_id in ids)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keyed_text, "BATCH_BYTES", batch_bytes)
        assert (
            read_records(write_congress(tmp_path_factory.mktemp("hein"), speeches, descr, None))
            .data["text"]
            .to_list()
            == texts
        )


def test_hein_reads_real_speeches(real_data):
    rows = read_records(real_data / "formats/hein")
    assert rows.data.select("speech_id", "session", "party").rows() == [("1110000001", "111", None)]
    assert rows.data["text"][0].startswith("The Representativeselect and their guests")
    assert len(rows.notices) == 3


def test_hein_reads_real_speaker_map(real_data, tmp_path):
    lines = (real_data / "formats/hein/114_SpeakerMap.txt").read_text("iso-8859-1").splitlines()
    expected = list(csv.DictReader(lines, delimiter="|"))
    speeches = "speech_id|speech\n" + "".join(f"{row['speech_id']}|Words.\n" for row in expected)
    descr = "speech_id|chamber|date|speaker\n" + "".join(
        f"{row['speech_id']}|H|20150106|A\n" for row in expected
    )
    actual = read_records(write_congress(tmp_path, speeches, descr, "\n".join(lines))).data
    assert actual.select("speech_id", "speaker_id", "party").rows() == sorted(
        (row["speech_id"], row["speakerid"], row["party"]) for row in expected
    )


@pytest.mark.parametrize(
    ("file_encoding", "setting"),
    [("utf-8", "utf-8"), ("utf-8-sig", "utf-8"), ("utf-8", "UTF8"), ("cp1252", "cp1252")],
)
def test_hein_decodes_in_configured_encoding(tmp_path, file_encoding, setting):
    speeches, speakers = SPEECHES.replace("\x85", "—"), SPEAKER_MAP.replace("MEMBER", "JOSÉ")
    write_congress(tmp_path, speeches, speakers=speakers, encoding=file_encoding)
    rows = read_records(tmp_path, encoding=setting).data
    assert rows.select("speaker", "text").row(1) == ("JOSÉ A", '"Café | and— more')


@pytest.mark.parametrize("name", ["speeches_097.txt", "097_SpeakerMap.txt"])
def test_hein_rejects_converted_file_without_setting(tmp_path, name):
    path = write_congress(tmp_path, speakers=SPEAKER_MAP.replace("MEMBER", "JOSÉ")) / name
    path.write_bytes(path.read_bytes().decode("iso-8859-1").encode())
    with pytest.raises(InputError, match=rf"{name} is UTF-8 text.*speeches\.encoding=utf-8"):
        read_records(tmp_path)


def test_hein_rejects_published_file_as_utf8(tmp_path):
    with pytest.raises(InputError, match=r"speeches_097.txt is not utf-8 text.*speeches\.encoding"):
        read_records(write_congress(tmp_path), encoding="utf-8")


@pytest.mark.parametrize("file_encoding", ["iso-8859-1", "utf-8-sig"])
def test_hein_decodes_with_serialized_default_settings(tmp_path, file_encoding):
    rows = read_records(
        write_congress(tmp_path, encoding=file_encoding), **SpeechReaderSettings().model_dump()
    )
    assert rows.data["text"][1].startswith('"Café')


def test_hein_reads_resaved_metadata(tmp_path):
    expected = read_records(write_congress(tmp_path)).data
    speakers = SPEAKER_MAP.replace("970000002", "970000002.0")
    write_congress(tmp_path, descr=DESCR.replace("|", "| ") + "||||\n", speakers=speakers)
    assert read_records(tmp_path).data.equals(expected)
    write_congress(tmp_path, speakers=SPEAKER_MAP.replace("970000002", "980000002"))
    assert "lists no speech of" in read_records(tmp_path).notices[0]


@pytest.mark.parametrize(
    "options",
    [{"delimiter": ","}, {"delimiter": ";"}, {"quoting": csv.QUOTE_ALL}, {"lineterminator": "\r"}],
)
def test_hein_reads_metadata_saved_by_spreadsheet(tmp_path, options):
    descr, speakers = (
        build_csv([line.split("|") for line in text.splitlines()], **{"delimiter": "|"} | options)
        for text in (DESCR.replace("19810106", "1.9810106E+07"), SPEAKER_MAP)
    )
    rows = read_records(write_congress(tmp_path, descr=descr, speakers=speakers)).data
    assert rows.select("date", "speaker", "party").row(1) == (date(1981, 1, 6), "MEMBER A", "R")


def test_hein_requires_byte_order_mark_or_setting_for_resaved_utf8(tmp_path):
    speakers = SPEAKER_MAP.replace("|", ",").replace("MEMBER", "MÉMBER")
    write_congress(tmp_path)
    write_file(tmp_path / "097_SpeakerMap.txt", speakers, "utf-8-sig")
    assert read_records(tmp_path).data["speaker"][1] == "MÉMBER A"
    write_file(tmp_path / "097_SpeakerMap.txt", speakers, "utf-8")
    with pytest.raises(InputError, match="is UTF-8 text"):
        read_records(tmp_path)


def test_hein_rejects_quoted_ids(tmp_path):
    with pytest.raises(InputError, match="expected an id without quotes"):
        read_records(write_congress(tmp_path, SPEECHES.replace("970000002", '"970000002"')))
