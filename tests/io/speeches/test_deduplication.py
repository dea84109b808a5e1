from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissensus.errors import InputError
from dissensus.io.members import Roster
from dissensus.io.source import SPEECH_COLUMNS, InputFile, Source
from dissensus.io.speeches.deduplication import PROVENANCE_COLUMNS, add_provenance, deduplicate_speeches
from tests.io.speeches.fixtures import read_records

DAY = date(2011, 3, 1)


def build_row(text, speaker="Member A", **fields):
    return {"text": text, "speaker": speaker, "party": "red", "date": DAY} | fields


def build_file_rows(name, speeches, format="table"):
    source = Source(format, InputFile(name, name, 1, fingerprint=name))
    return add_provenance(pl.DataFrame(speeches, schema=SPEECH_COLUMNS), source)


def deduplicate_frames(*files):
    rows = pl.concat(files)
    result = deduplicate_speeches(rows, Roster())
    assert result.data.height + result.excluded.total() == rows.height
    assert not result.data["speech_id"].has_nulls()
    return result


LONG = [build_row(f"Speech number {number} goes on. " * 6, f"Member {number % 3}") for number in range(6)]
SHORT = [build_row("Hear, hear.")] * 3 + [build_row("No.", "Member B")] * 2


def test_digest_and_generated_ids_are_stable():
    # The published XXH3 hash of empty input.
    assert build_file_rows("a", [build_row("")])["digest"][0] == 0x2D06800538D394C2
    assert deduplicate_frames(build_file_rows("a", [build_row("Hear, hear.")] * 2)).data[
        "speech_id"
    ].to_list() == [
        "2011-03-01.41c242d186cbbe08",
        "2011-03-01.41c242d186cbbe08~2",
    ]


@given(order=st.permutations(LONG + SHORT), files=st.lists(st.integers(0, 3), min_size=11, max_size=11))
def test_deduplication_ignores_row_order_and_file_split(order, files):
    parts = [
        build_file_rows(
            str(n), [row for row, file_index in zip(order, files, strict=True) if file_index == n]
        )
        for n in range(4)
    ]
    whole = deduplicate_frames(build_file_rows("whole", LONG + SHORT)).data.drop(PROVENANCE_COLUMNS)
    assert whole["speech_id"].n_unique() == 11
    assert deduplicate_frames(*parts).data.drop(PROVENANCE_COLUMNS).equals(whole)


def test_deduplication_preserves_extra_columns_without_text():
    rows = build_file_rows("a", LONG + SHORT).with_row_index("row")
    assert deduplicate_frames(rows.drop("text")).data.equals(deduplicate_frames(rows).data.drop("text"))


@pytest.mark.parametrize("copy", [LONG + SHORT, LONG[:2] + SHORT[:2]])
@pytest.mark.parametrize("with_ids", [False, True])
def test_deduplication_drops_file_overlaps(copy, with_ids):
    first = [row | {"speech_id": str(n) if with_ids else None} for n, row in enumerate(LONG + SHORT)]
    result = deduplicate_frames(build_file_rows("a", first), build_file_rows("b", copy))
    assert result.excluded == {"speech given twice": len(copy)}
    assert result.data.drop(PROVENANCE_COLUMNS).equals(
        deduplicate_frames(build_file_rows("a", first)).data.drop(PROVENANCE_COLUMNS)
    )


def test_deduplication_prefers_row_with_party():
    result = deduplicate_frames(
        build_file_rows("a", [build_row("Yes.", speech_id="1", party=None)]),
        build_file_rows("b", [build_row("Yes.", speech_id="1")]),
    )
    assert result.data["party"].to_list() == ["red"]


def test_deduplication_suffixes_colliding_ids():
    morning, evening = (
        [row | {"speech_id": str(n)} for n, row in enumerate(rows)] for rows in (LONG[:2], LONG[2:])
    )
    result = deduplicate_frames(build_file_rows("a", morning), build_file_rows("b", evening))
    assert result.data["speech_id"].to_list() == ["0", "1", "2", "3", "0~2", "1~2"]
    assert "share an id" in result.notices[0]


def test_deduplication_rejects_conflicting_versions():
    first = [row | {"speech_id": str(n)} for n, row in enumerate(LONG)]
    corrected = [*first[:-1], first[-1] | {"text": "As corrected."}]
    with pytest.raises(InputError, match="different versions of 2011-03-01: speech '5'"):
        deduplicate_frames(build_file_rows("a", first), build_file_rows("b", corrected))


@pytest.mark.parametrize(("party", "expected_format"), [("red", "parlparse"), (None, "table")])
@pytest.mark.parametrize("body", ["uk-commons", None])
def test_deduplication_keeps_one_format_per_day(party, expected_format, body):
    record = build_file_rows("a", [build_row("As printed.", body="uk-commons", party=party)], "parlparse")
    table = build_file_rows(
        "b", [build_row("As typed.", body=body), build_row("Next day.", body=body, date=date(2011, 3, 2))]
    )
    result = deduplicate_frames(record, table)
    assert result.data["format"].to_list() == [expected_format, "table"]
    assert result.excluded == {"another source covers the day": 1}


def test_deduplication_keeps_two_bodies_on_one_day():
    commons = build_file_rows("a", [build_row("Order.", body="uk-commons")], "parlparse")
    lords = build_file_rows("b", [build_row("Order.", speech_id="uk.org.publicwhip/lords/2011-03-01a.1.0")])
    assert not deduplicate_frames(commons, lords).excluded


def test_deduplication_fills_sessions_and_speaker_ids():
    rows = [
        build_row("a", body="uk-lords"),
        build_row("b", body="uk-lords", session="own"),
        build_row("c", body="es-lower"),
    ]
    actual = deduplicate_frames(build_file_rows("a", rows)).data.sort("text")
    assert actual["session"].to_list() == ["2010-12", "own", None]
    assert set(actual["speaker_id"]) == {"Member A"}


def test_deduplication_drops_overlap_of_lords_samples(real_data):
    part, whole = (
        real_data / "speeches/lords/2017-19.parquet",
        real_data / "speeches/lords-2017-19/speeches.parquet",
    )
    result = read_records(part, whole)
    assert result.data.height == 55_574
    assert result.excluded == {"speech given twice": pl.read_parquet(part, columns=["date"]).height}
