"""The rows read do not depend on how a file is split into parts and chunks."""

import csv
import json
import random
from datetime import date

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dissensus.errors import InputError
from dissensus.io import find_speeches, read_table
from dissensus.io.tables import delimited, json_lines, parquet
from dissensus.io.tables import text as text_tables
from dissensus.settings.readers import SpeechReaderSettings
from tests.io.helpers import build_csv, load_speeches, write_file

HEADER = ["date", "party", "text"]
allow_function_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
cell_strategy = st.text('ab é",;\t|\n\\', max_size=8)


@pytest.fixture
def small_parts(monkeypatch):
    for module in (text_tables, parquet):
        monkeypatch.setattr(module, "PART_BYTES", 10_000)
    for module in (delimited, json_lines, parquet):
        monkeypatch.setattr(module, "CHUNK_BYTES", 3_001)
    monkeypatch.setattr(delimited, "_LOOKAHEAD_BYTES", 1_000)
    monkeypatch.setattr(json_lines, "_HEADER_SEARCH_LENGTH", 1_000)


def generate_multiline_rows(seed, row_count=600):
    """Return `row_count` speeches that contain quotes, delimiters and lines that parse as CSV rows."""
    rng = random.Random(seed)
    fragments = ["\n", "\n2020-01-01,A,inner\n", '"', '","', ",", "é", " word ", "x" * 30]
    texts = (f"{row} {''.join(rng.choices(fragments, k=rng.randrange(25)))}." for row in range(row_count))
    return [("2020-01-01", rng.choice("AB"), text) for text in texts]


def write_rows(rows, file):
    if file.suffix == ".parquet":
        group_size = 35 if "groups" in file.name else len(rows)
        pl.DataFrame(rows, HEADER, orient="row").write_parquet(
            file, row_group_size=group_size, use_pyarrow=True
        )
    elif file.suffix == ".jsonl":
        write_file(
            file,
            "\n".join(json.dumps(dict(zip(HEADER, row, strict=True)), ensure_ascii=False) for row in rows),
        )
    else:
        write_file(
            file, build_csv([HEADER, *rows], lineterminator="\r\n" if "windows" in file.name else "\n")
        )
    return file


@pytest.mark.parametrize("name", ["a.csv", "windows.csv", "a.jsonl", "one group.parquet", "groups.parquet"])
@pytest.mark.parametrize("seed", range(3))
def test_read_speeches_concatenates_parts_to_original_rows(tmp_path, small_parts, name, seed):
    rows = generate_multiline_rows(seed)
    file = write_rows(rows, tmp_path / name)
    assert len(find_speeches([file], SpeechReaderSettings(), tmp_path).sources) >= 4
    assert load_speeches(file).data.select("party", "text").rows() == [row[1:] for row in rows]


def test_delimited_part_without_row_start_merges_into_previous_part(tmp_path, small_parts):
    texts = [f'a {row}" pipe' if 1000 < row < 2500 else f"row {row}" for row in range(4000)]
    file = write_file(
        tmp_path / "a.csv", "date,party,text\n" + "".join(f"2020-01-01,A,{text}\n" for text in texts)
    )
    assert load_speeches(file).data["text"].to_list() == texts


def test_delimited_part_boundary_inside_quoted_cell_raises(tmp_path, small_parts):
    file = write_rows([("2020-01-01", "A", "2020-01-01,B,inner\n" * 3000)], tmp_path / "a.csv")
    with pytest.raises(InputError, match="quoted cell"):
        load_speeches(file)


def test_date_order_is_detected_across_all_parts(tmp_path, small_parts):
    rows = [("02/03/2020", "A", "Words " * 10)] * 1000 + [("02/13/2020", "A", "Words")]
    frame = load_speeches(write_rows(rows, tmp_path / "a.csv")).data
    assert frame["date"].unique().sort().to_list() == [date(2020, 2, 3), date(2020, 2, 13)]


@pytest.mark.parametrize("name", ["a.csv", "windows.csv", "a.jsonl"])
def test_error_line_number_includes_previous_parts(tmp_path, small_parts, name):
    file = write_rows(generate_multiline_rows(0), tmp_path / name)
    text = "\ufeff" + file.read_bytes().decode().removesuffix("\n") + "\n"
    with pytest.raises(InputError, match=f"line {text.count(chr(10)) + 1:,}:"):
        load_speeches(write_file(file, text + "2020-01-01,A"))


@allow_function_fixtures
@given(
    st.lists(st.tuples(cell_strategy, cell_strategy, cell_strategy), max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff", "A title\n\n"]),
)
def test_read_table_round_trips_csv_writer_output(tmp_path, rows, delimiter, quoting, line_end, start):
    text = start + build_csv([HEADER, *rows], delimiter=delimiter, quoting=quoting, lineterminator=line_end)
    expected = [tuple(value.strip() or None for value in row) for row in rows]
    assert read_table(write_file(tmp_path / "a.csv", text)).rows() == [row for row in expected if any(row)]


@allow_function_fixtures
@given(st.sampled_from(["", "date,party,text\n", "a\tb\n"]), st.text('a1 ",;\t\r\n\\\0#', max_size=30))
def test_read_table_raises_only_input_error(tmp_path, header, text):
    try:
        frame = read_table(write_file(tmp_path / "a.csv", header + text))
    except InputError as error:
        assert "a.csv" in str(error)
    else:
        assert frame.height <= len((header + text).splitlines())
