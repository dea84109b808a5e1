"""Stata, SPSS and Feather tables."""

import gzip
from datetime import date

import pandas as pd
import polars as pl
import pyreadstat
import pytest
from pyarrow import feather

from dissensus.errors import InputError
from tests.io.helpers import EXPECTED_ROWS, HEADER, get_vote_tuples, load_speech_rows, load_votes, write_file

FRAME = pl.DataFrame(EXPECTED_ROWS, HEADER, orient="row")


def write_stata(path, version):
    frame = FRAME.to_pandas().astype({"party": "category"})
    frame.to_stata(path, version=version, write_index=False, convert_dates={"date": "td"})


WRITERS = {
    "114.dta": lambda path: write_stata(path, 114),
    "118.dta": lambda path: write_stata(path, 118),
    "a.sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "a.zsav": lambda path: pyreadstat.write_sav(FRAME, path, compress=True),
    "1.feather": lambda path: feather.write_feather(FRAME.to_arrow(), path, version=1),
    "2.feather": lambda path: FRAME.cast({"party": pl.Categorical}).write_ipc(path, compression="zstd"),
}


@pytest.mark.filterwarnings("ignore:Feather V1")
@pytest.mark.parametrize("name", WRITERS)
def test_binary_table_is_read_and_truncation_is_rejected(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    content = path.read_bytes()
    assert load_speech_rows(path) == EXPECTED_ROWS
    assert load_speech_rows(write_file(tmp_path / f"{name}.gz", gzip.compress(content))) == EXPECTED_ROWS
    with pytest.raises(InputError, match=f"{name} is truncated"):
        load_speech_rows(write_file(path, content[: len(content) * 4 // 5]))


def test_value_labels_apply_unless_ambiguous(tmp_path):
    frame = pd.DataFrame(
        {"roll_call": 1.0, "voter": [7, 8, 9], "vote": [1, 2, None], "date": date(2020, 1, 31)}
    )
    labels = {"vote": {1: "Yea", 2: "Nay"}, "voter": {7: "Member A", 8: "Member B", 9: "Member B"}}
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", variable_value_labels=labels)
    assert get_vote_tuples(load_votes(path)) == [("1", "8", "no"), ("1", "Member A", "yes")]


@pytest.mark.parametrize(
    ("load", "expected"), [(load_votes, r"Stata.*\.ord"), (load_speech_rows, "SPSS.*GermaParl")]
)
def test_unknown_format_error_lists_formats(tmp_path, load, expected):
    with pytest.raises(InputError, match=expected):
        load(write_file(tmp_path / "a.pdf", "%PDF-1.7"))


def test_feather_ignores_corrupt_view_of_null_string(tmp_path):
    frame = pl.DataFrame({"session": "1", "party": ["red", None], "text": ["One", "Two"]})
    frame.write_ipc(path := tmp_path / "a.feather", compression="uncompressed")
    view, content = b"\3\0\0\0red".ljust(16, b"\0"), path.read_bytes()
    assert view + bytes(16) in content
    write_file(path, content.replace(view + bytes(16), view + b"\x7f" * 16))
    assert [row[3:] for row in load_speech_rows(path)] == [("red", "One"), (None, "Two")]
