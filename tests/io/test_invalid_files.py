"""Truncated, malformed and oversized input raises an error that names the file."""

import gzip
import os
import resource
import tarfile
import zipfile
from compression import zstd
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rdata
import xlsxwriter

from dissensus.errors import InputError
from dissensus.io import find_speeches, limits
from dissensus.io.compression import open_input
from dissensus.io.integrity import fingerprint_local_file
from dissensus.settings.readers import SpeechReaderSettings
from tests.io.helpers import (
    EXPECTED_ROWS,
    HEADER,
    TEXT_ROWS,
    build_csv,
    build_tar,
    build_zip,
    load_speech_rows,
    write_file,
)

CSV_PREFIX = 'date,party,text\n2020-01-01,A,"Two\nlines"\n'
JSON_LINE = '{"date": "2020-01-01", "party": "A", "text": "Words"}\n'


INVALID_FILES = {
    "empty.csv": ("", "is empty"),
    "blank.csv": ("\n \n", "is empty"),
    "empty.parquet": ("", "is empty"),
    "empty.xml": ("", "is empty"),
    "open quote.csv": (CSV_PREFIX + '2020-01-01,B,"Cut sho', "line 4: a quoted cell is never closed"),
    "open quote.tsv": (
        (CSV_PREFIX + '2020-01-01,B,"Cut sho').replace(",", "\t"),
        "line 4: a quoted cell is never",
    ),
    "merged.csv": (
        CSV_PREFIX + '2020-01-01,B,"Open\n2020-01-01,A,"Next"\n',
        "line 4: a quoted cell is not closed",
    ),
    "short.csv": (CSV_PREFIX + "2020-01-01,B", "line 4: the header has 3 cells, but this row has 2"),
    "long.csv": (
        CSV_PREFIX + "2020-01-01,B,One, two\n",
        "line 4: the header has 3 cells, but this row has 4",
    ),
    "twice.csv": ("date,party,text,Text\n2020-01-01,A,a,b\n", "2 columns named text"),
    "utf-16 without BOM.csv": ("session,party,text\n1,A,Words\n".encode("utf-16-be"), "\\x00"),
    "undated.csv": ("party,speaker,text\nA,Member A,Words\n", "no column for date or session"),
    "no date.csv": (CSV_PREFIX + "2020-02-30,B,Words\n", "'2020-02-30' in column date is not a date"),
    "two orders.csv": (CSV_PREFIX + "13/01/2020,B,Words\n01/13/2020,B,Words\n", "'01/13/2020'"),
    "century.csv": (CSV_PREFIX + "13/01/20,B,Words\n", "date_format"),
    "cut.jsonl": (JSON_LINE + JSON_LINE[:-8], "line 2: unterminated string"),
    "list.jsonl": (JSON_LINE + "[1]\n", "line 2: it is not an object"),
    "deep.jsonl": (JSON_LINE + "[" * 200_000, "line 2: it is nested too deeply"),
    "surrogate.jsonl": (JSON_LINE.replace("Words", r"\ud800"), "not valid Unicode"),
    "late key.jsonl": (
        JSON_LINE * 30_000 + JSON_LINE.replace("{", '{"role": "chair", '),
        "'role' only after",
    ),
    "text.parquet": (CSV_PREFIX, "not Parquet"),
    "text.xlsx": (CSV_PREFIX, "not a workbook"),
    "text.rds": (CSV_PREFIX, "not in the default format of R"),
    "paper.pdf": ("%PDF-1.7", "in no format"),
    "wide.csv": ("text," + ",".join(map(str, range(limits.MAX_COLUMNS))) + "\n", "over 100,000 columns"),
    "up.zip": (build_zip({"../up.csv": CSV_PREFIX}), "outside the extraction directory"),
    "root.tar": (build_tar({"/root.csv": CSV_PREFIX.encode()}), "outside the extraction directory"),
    "link.tar": (build_tar({"a.csv": b""}, type=tarfile.SYMTYPE, linkname="../b"), "a link"),
    "between.tar": (
        build_tar({"a.csv": CSV_PREFIX.encode(), "b.csv": CSV_PREFIX.encode()})[:1024],
        "truncated",
    ),
    "duplicate.zip": (build_zip({"a/b.csv": CSV_PREFIX, "a\\b.csv": CSV_PREFIX}), "two files named"),
    "nested.zip": (
        build_zip({"a.zip": build_zip({"b.zip": build_zip({"c.csv": CSV_PREFIX})})}),
        "inside 2 other archives",
    ),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_read_speeches_reports_file_name_and_cause(tmp_path, name):
    content, expected_message = INVALID_FILES[name]
    with pytest.raises(InputError) as error_info:
        load_speech_rows(write_file(tmp_path / name, content))
    assert name in str(error_info.value)
    assert expected_message in str(error_info.value)


@pytest.mark.parametrize(
    "name", ["a.parquet", "a.xlsx", "a.rds", "a.csv.gz", "a.csv.zst", "a.zip", "a.tar.gz"]
)
def test_read_speeches_rejects_truncated_binary_file(tmp_path, name):
    file, frame = tmp_path / name, pl.DataFrame(TEXT_ROWS, HEADER, orient="row")
    {
        "a.parquet": lambda: frame.write_parquet(file),
        "a.xlsx": lambda: frame.write_excel(file),
        "a.rds": lambda: rdata.write_rds(
            file, pd.DataFrame(TEXT_ROWS, columns=HEADER, dtype=object), compression=None
        ),
        "a.csv.gz": lambda: write_file(file, gzip.compress(build_csv().encode())),
        "a.csv.zst": lambda: write_file(file, zstd.compress(build_csv().encode())),
        "a.zip": lambda: write_file(file, build_zip({"a.csv": build_csv()})),
        "a.tar.gz": lambda: write_file(file, gzip.compress(build_tar({"a.csv": build_csv().encode()}))),
    }[name]()
    assert load_speech_rows(file) == EXPECTED_ROWS
    content = file.read_bytes()
    for length in [*range(1, len(content), len(content) // 40), len(content) - 1]:
        with pytest.raises(InputError, match=name):
            load_speech_rows(write_file(file, content[:length]))


def test_open_workbook_rejects_invalid_central_directory_offset(tmp_path):
    pl.DataFrame(TEXT_ROWS, HEADER, orient="row").write_excel(file := tmp_path / "a.xlsx")
    content = bytearray(file.read_bytes())
    content[-4] = 0x7F  # In the offset of the zip's directory.
    with pytest.raises(InputError, match=r"a\.xlsx is truncated, corrupt"):
        load_speech_rows(write_file(file, bytes(content)))


def test_find_speeches_lists_skipped_files(tmp_path):
    for name in ("empty.csv", "paper.pdf", "up.zip", "undated.csv"):
        write_file(tmp_path / "in" / name, INVALID_FILES[name][0])
    write_file(tmp_path / "in/good.csv", build_csv())
    inventory = find_speeches(
        [tmp_path / "in"], SpeechReaderSettings(skip_bad_files=True), tmp_path / "temporary"
    )
    assert [source.file.basename for source in inventory.sources] == ["good.csv"]
    assert [Path(name).name for name, _ in inventory.skipped] == [
        "empty.csv",
        "paper.pdf",
        "undated.csv",
        "up.zip",
    ]
    assert not list(tmp_path.rglob("up.csv"))


def test_find_speeches_rejects_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "a.csv")
    with pytest.raises(InputError, match="a pipe"):
        load_speech_rows(tmp_path)


def write_oversized_row(file):
    write_file(
        file, gzip.compress((CSV_PREFIX + '2020-01-01,A,"').encode()) + gzip.compress(b"a" * 2**24) * 200
    )


def write_gzip_bomb(file):
    write_file(file, gzip.compress(CSV_PREFIX.encode()) + gzip.compress(b"\n" * 2**24) * 200)


def write_zip_bomb(file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("a.csv", "w") as member:
        for _ in range(17):
            member.write(bytes(2**24))


def write_oversized_sheet(file):
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write("XFD1048576", "stray")


def write_dictionary_bomb(file):
    text = pa.DictionaryArray.from_arrays([0] * 60_000, ["a" * 500_000])
    table = pa.table({"session": ["1"] * 60_000, "party": ["A"] * 60_000, "text": text})
    pq.write_table(table, file, store_schema=False)


@pytest.mark.parametrize(
    ("name", "write_input"),
    [
        ("a.csv.gz", write_oversized_row),
        ("b.csv.gz", write_gzip_bomb),
        ("a.zip", write_zip_bomb),
        ("a.xlsx", write_oversized_sheet),
        ("a.parquet", write_dictionary_bomb),
    ],
)
def test_ingest_rejects_oversized_input_within_resource_limits(tmp_path, cli, name, write_input):
    def set_resource_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    write_input(tmp_path / name)
    environment = {
        **os.environ,
        "POLARS_MAX_THREADS": "1",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    result = cli("ingest", "speeches", tmp_path / name, preexec_fn=set_resource_limits, env=environment)
    assert result.returncode == 2, result.stderr
    assert name in result.stderr
    assert "which is the limit" in result.stderr


def test_compression_ratio_is_checked_before_parsing(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNRESTRICTED_UNPACKED_BYTES", 0)
    file = write_file(tmp_path / "a.csv.gz", gzip.compress(b"a" * 10_000_000) * 15)
    with (
        open_input(fingerprint_local_file(file.name, str(file))) as stream,
        pytest.raises(InputError, match="500 times"),
    ):
        stream.read(20_000_000)  # Below the limit of about 65 MB.
