"""Each table format and variant yields the expected rows, or an error that names the required setting."""

import bz2
import csv
import gzip
import json
import lzma
import struct
from datetime import date, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rdata
import xlsxwriter

from dissensus.errors import InputError, SettingsError
from dissensus.io import read_speech_frame, read_table
from dissensus.io.source import SPEECH_COLUMNS
from dissensus.settings.readers import SpeechReaderSettings
from tests.io.helpers import (
    EXPECTED_ROWS,
    HEADER,
    TEXT_ROWS,
    build_csv,
    load_speech_rows,
    load_speeches,
    write_file,
)

JSON_LINES = "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in TEXT_ROWS)
FRAME = pl.DataFrame(EXPECTED_ROWS, HEADER, orient="row")


def build_csv_with_dates(*dates):
    return build_csv([HEADER, *([row[0], day, *row[2:]] for row, day in zip(TEXT_ROWS, dates, strict=True))])


def build_quoted_table(delimiter, escape='""'):
    rows = (
        delimiter.join('"' + cell.replace('"', escape) + '"' for cell in row) for row in (HEADER, *TEXT_ROWS)
    )
    return "\n".join(rows)


FILE_VARIANTS = {
    "clean.csv": build_csv(),
    "bom.csv": "\ufeff" + build_csv(),
    "windows.CSV": build_csv().replace("\n", "\r\n"),
    "old mac.csv": build_csv(lineterminator="\r"),
    "semicolons.csv": build_csv(delimiter=";"),
    "hint.csv": "sep=;\n" + build_csv(delimiter=";"),
    "pipes.txt": build_csv(delimiter="|"),
    "tabs.tsv": build_csv(delimiter="\t"),
    "dataverse.tab": build_quoted_table("\t", '\\"'),
    "spaced.csv": build_quoted_table(", "),
    "all quoted.csv": build_csv(quoting=csv.QUOTE_ALL),
    "names.csv": build_csv([[" Speech ID", "DATE ", "speakerName", "Party", "Speech Text"], *TEXT_ROWS]),
    "padded.csv": build_csv([HEADER, *([f" {cell}\u00a0" for cell in row] for row in TEXT_ROWS)]),
    "nfd.csv": build_csv().replace("é", "e\u0301"),
    "blank rows.csv": build_csv(
        [[], HEADER, [], TEXT_ROWS[0], [""] * 5, ["  "], *TEXT_ROWS[1:], [""] * 5, [""] * 2]
    ),
    "title.csv": build_csv([["Speeches by party, with text", "", "", "", ""], [], HEADER, *TEXT_ROWS]),
    "notes.csv": "# Source: Hansard, by date, party\n" + build_csv(),
    "trailing.csv": build_csv([HEADER, *([*row, ""] for row in TEXT_ROWS)]),
    "index.csv": build_csv([["", *HEADER], *([index, *row] for index, row in enumerate(TEXT_ROWS))]),
    "day first.csv": build_csv_with_dates("31/01/2020", "3/2/2020", "04.02.2020"),
    "month first.csv": build_csv_with_dates("1/31/2020", "2/3/2020 2:30 PM", "02-04-2020"),
    "month names.csv": build_csv_with_dates("Friday, 31st January 2020", "Feb. 3, 2020", "04feb2020"),
    "year first.csv": build_csv_with_dates("20200131", "2020/2/3", "2020-02-04T23:30:00-05:00"),
    "déjà [2020] (copy)/a b [1].csv": build_csv(),
    "compressed.csv.gz": gzip.compress(build_csv().encode()),
    "compressed.csv.bz2": bz2.compress(build_csv().encode()),
    "compressed.csv.xz": lzma.compress(build_csv().encode()),
    "compressed.csv.zst": pa.compress(build_csv().encode(), "zstd", asbytes=True),
    "clean.jsonl": JSON_LINES,
    "windows.ndjson": "\ufeff"
    + JSON_LINES.replace("\n", "\r\n\r\n").replace('"party"', '"Party "', 1).strip(),
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_read_speeches_accepts_text_table_variants(tmp_path, name):
    assert load_speech_rows(write_file(tmp_path / name, FILE_VARIANTS[name])) == EXPECTED_ROWS


def test_unquoted_tsv_preserves_quotation_marks(tmp_path):
    file = write_file(
        tmp_path / "a.tsv", 'date\tparty\ttext\n2020-01-01\tA\t"No", he said\n2020-01-01\tB\t"Open\n'
    )
    assert load_speeches(file).data["text"].to_list() == ['"No", he said', '"Open']


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_read_speeches_requires_setting_for_other_encodings(tmp_path, encoding):
    file = write_file(tmp_path / "a.csv", build_csv().encode(encoding))
    with pytest.raises(InputError, match=r"a\.csv is not utf-8 text.*speeches\.encoding"):
        load_speech_rows(file)
    assert load_speech_rows(file, encoding=encoding) == EXPECTED_ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "UTF8", "utf-8-sig"])
def test_read_speeches_decodes_bom_with_any_utf8_alias(tmp_path, encoding):
    file = write_file(tmp_path / "a.jsonl", JSON_LINES.encode("utf-8-sig"))
    assert load_speech_rows(file, encoding=encoding) == EXPECTED_ROWS


def test_json_lines_reader_preserves_number_text_and_accepts_nan(tmp_path):
    file = write_file(tmp_path / "a.jsonl", '{"id": 1.10}\n{"id": 12345678901234567890123}\n{"id": NaN}\n')
    assert read_table(file)["id"].to_list() == ["1.10", "12345678901234567890123"]


def test_read_speeches_rejects_invalid_utf8_after_sample(tmp_path):
    file = write_file(
        tmp_path / "a.csv", b"date,party,text\n" + b"2020-01-01,A,plain\n" * 30_000 + b"2020-01-01,A,\xe9\n"
    )
    with pytest.raises(InputError, match=r"speeches\.encoding"):
        load_speech_rows(file)


def test_read_speeches_requires_format_for_ambiguous_dates(tmp_path):
    file = write_file(tmp_path / "a.csv", build_csv_with_dates("01/02/2020", "03/02/2020", "04/02/2020"))
    with pytest.raises(InputError, match=r"'01/02/2020'.*day or its month first.*speeches\.date_format"):
        load_speech_rows(file)
    assert load_speech_rows(file, date_format="%m/%d/%Y")[1][1] == date(2020, 3, 2)
    assert (
        load_speech_rows(
            write_file(file, build_csv_with_dates("43861", "43864.5", "43865")), date_format="excel"
        )
        == EXPECTED_ROWS
    )


def test_parquet_reader_casts_column_types(tmp_path):
    timestamps = pl.col("date").cast(pl.Datetime).dt.offset_by("23h").dt.replace_time_zone("America/New_York")
    typed = FRAME.with_columns(
        timestamps, pl.col("party").cast(pl.Categorical), session=pl.Series([70.0, None, 71.0])
    )
    typed.with_columns(unused=pl.lit([[1]]), text=pl.col("text").str.split("\n")).write_parquet(
        tmp_path / "a.parquet"
    )
    assert load_speech_rows(tmp_path) == EXPECTED_ROWS
    assert load_speeches(tmp_path).data["session"].to_list() == ["70", None, "71"]


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index + 1, 1, row)
    return path


def test_workbook_reader_skips_notes_sheet_and_title(tmp_path):
    file = write_workbook(
        tmp_path / "a.xlsx", Notes=[["About"], ["this"]], Data=[["Speeches"], [], HEADER, *EXPECTED_ROWS]
    )
    assert load_speech_rows(file) == EXPECTED_ROWS


def test_workbook_reader_requires_setting_for_tied_sheets(tmp_path):
    file = write_workbook(
        tmp_path / "a.xlsx", First=[HEADER, EXPECTED_ROWS[0]], Second=[HEADER, *EXPECTED_ROWS[1:]]
    )
    with pytest.raises(InputError, match=r"'First', 'Second'.*speeches\.sheet"):
        load_speech_rows(file)
    assert load_speech_rows(file, sheet="second") == EXPECTED_ROWS[1:]


@pytest.mark.parametrize("compression", ["gzip", "xz", None])
def test_r_reader_reads_rds_and_rdata(tmp_path, compression):
    frame = pd.DataFrame(TEXT_ROWS, columns=HEADER, dtype=object).astype({"party": "category"})
    frame["session"] = pd.array([3, None, 4], dtype="Int32")
    rdata.write_rds(tmp_path / "a.rds", frame, compression=compression)
    rdata.write_rda(tmp_path / "a.RData", {"note": "text", "speeches": frame}, compression=compression)
    assert load_speech_rows(tmp_path / "a.rds") == load_speech_rows(tmp_path / "a.RData") == EXPECTED_ROWS
    assert load_speeches(tmp_path / "a.rds").data["session"].to_list() == ["3", None, "4"]


def test_r_reader_converts_dates_times_and_compact_sequences(tmp_path):
    """Build the RDS bytes as specified in "R Internals", section 1.8, Serialization Formats."""

    def pack_integers(*values):
        return struct.pack(f">{len(values)}i", *values)

    def pack_string(text, flags=0x40009):
        return pack_integers(flags, len(text)) + text

    def pack_strings(*texts, flags=0x40009):
        return pack_integers(16, len(texts)) + b"".join(pack_string(text, flags) for text in texts)

    def pack_pairlist(**values):
        return b"".join(
            pack_integers(0x402, 1) + pack_string(tag.encode()) + value for tag, value in values.items()
        ) + pack_integers(254)

    def pack_doubles(*values, **attributes):
        flags = 0x30E if attributes else 14
        return (
            pack_integers(flags, len(values))
            + struct.pack(f">{len(values)}d", *values)
            + (pack_pairlist(**attributes) * bool(attributes))
        )

    altrep_info = (
        pack_integers(2, 1)
        + pack_string(b"compact_intseq")
        + pack_integers(2, 1)
        + pack_string(b"base")
        + pack_integers(2, 13, 1, 13, 254)
    )
    midnight = (datetime(2020, 6, 1) - datetime(1970, 1, 1)).total_seconds() - 7200
    columns = {
        b"n": pack_integers(238) + altrep_info + pack_doubles(2, 7, 1) + pack_integers(254),
        b"day": pack_doubles(-1, float("nan"), **{"class": pack_strings(b"Date")}),
        b"time": pack_doubles(
            midnight,
            midnight - 1,
            tzone=pack_strings(b"Europe/Madrid"),
            **{"class": pack_strings(b"POSIXct")},
        ),
        b"name": pack_strings(b"\xe9", b"NA", flags=0x4009),
    }
    frame = pack_integers(0x313, 4) + b"".join(columns.values())
    frame += pack_pairlist(names=pack_strings(*columns), **{"class": pack_strings(b"data.frame")})
    file = write_file(tmp_path / "a.rds", b"X\n" + pack_integers(2, 0x40000, 0x20300) + frame)
    assert read_table(file).rows() == [
        ("7", "1969-12-31", "2020-06-01", "é"),
        ("8", None, "2020-05-31", "NA"),
    ]


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.clone,
        pl.DataFrame.lazy,
        pl.DataFrame.to_arrow,
        pl.DataFrame.to_pandas,
        lambda frame: frame.to_pandas().astype(object).set_index("speech_id"),
        lambda frame: frame.to_pandas().astype({"party": "category"}),
    ],
)
def test_read_speech_frame_accepts_polars_pandas_and_arrow(convert):
    actual = read_speech_frame(convert(FRAME), SpeechReaderSettings()).data
    assert actual.schema == SPEECH_COLUMNS
    assert actual.select(HEADER).rows() == EXPECTED_ROWS


def test_columns_setting_overrides_aliases(tmp_path):
    file = write_file(tmp_path / "a.csv", build_csv([["id", "Tag", "name", "Fraktion", "Rede"], *TEXT_ROWS]))
    with pytest.raises(InputError, match=r"no column for text.*'Rede'.*speeches\.columns\.text"):
        load_speech_rows(file)
    columns = {"text": "rede", "party": "Fraktion", "date": "Tag"}
    assert load_speech_rows(file, columns=columns) == EXPECTED_ROWS
    assert load_speech_rows(file, columns={**columns, "speech_id": ""})[0][0] is None
    with pytest.raises(InputError, match="no column 'Redner'"):
        load_speech_rows(file, columns={**columns, "speaker": "Redner"})
    with pytest.raises(SettingsError, match="has no txt"):
        load_speech_rows(file, columns={"txt": "Rede"})


def test_read_speeches_requires_party_column_or_members(tmp_path):
    file = write_file(
        tmp_path / "a.csv", "date,speaker,text\n2020-01-01,Member A,Words\n2020-01-01,Member B, \n"
    )
    with pytest.raises(InputError, match=r"no column for party.*speeches\.members"):
        load_speech_rows(file)
    write_file(tmp_path / "members.csv", "speaker,party\nMember A,Red\n")
    rows = load_speeches(file)
    assert (rows.data.height, rows.excluded) == (1, {"no text": 1})


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("value\n1.5\n\n2\n", [("1.5",), ("2",)]),
        ("value\n1,5\n2,5\n", [("1,5",), ("2,5",)]),
        ("A series\n\nvalue\n1\n2\n", [("1",), ("2",)]),
        ("A series, 1990\n\nx;value;y\na;1,5;\nb;2,5;c\n", [("a", "1,5", None), ("b", "2,5", "c")]),
        ("x,value,\n1990,1,\n1991,2,\nTotal,3,\n", [("1990", "1"), ("1991", "2")]),
        ("x,value\n", []),
    ],
)
def test_read_table_detects_header_without_known_columns(tmp_path, content, rows):
    table = read_table(write_file(tmp_path / "a.csv", content))
    assert "value" in table.columns
    assert table.rows() == rows


def test_read_speeches_derives_role_from_chair_column(tmp_path):
    file = write_file(
        tmp_path / "a.csv",
        "date,year,party,chair,text\n2020-01-01,2020,A,TRUE,Order\n2020-01-01,2020,A,0,No\n",
    )
    assert load_speeches(file).data.select("role", "session", "text").rows() == [
        ("chair", None, "Order"),
        ("regular", None, "No"),
    ]


def test_read_speeches_normalizes_float_formatted_ids(tmp_path):
    ids = ["70.0", "1e+05", "７", "007", "1.5", "12e34"]
    file = write_file(
        tmp_path / "a.csv", build_csv([["session", "party", "text"], *([id, "A", "Words"] for id in ids)])
    )
    assert load_speeches(file).data["session"].to_list() == ["70", "100000", "7", "007", "1.5", "12e34"]
