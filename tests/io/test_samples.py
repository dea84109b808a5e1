"""Compare each published format with an independent read by `csv`, DuckDB or `rdata.read_rda`."""

import csv
import gzip
from collections import Counter
from datetime import date, timedelta

import duckdb
import pytest
import rdata

from tests.io.helpers import get_vote_tuples, load_speeches, load_votes

pytestmark = pytest.mark.filterwarnings("ignore:Missing constructor")


def read_csv_rows(file, **csv_options):
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", newline="", encoding="utf-8") as text:
        return list(csv.reader(text, **csv_options))


def read_csv_dicts(file, **csv_options):
    header, *rows = read_csv_rows(file, **csv_options)
    return [dict(zip(header, row, strict=False)) for row in rows]


def test_parquet_speeches_match_duckdb(real_data):
    file = real_data / "speeches/lords/2010-12.parquet"
    columns = "speech_id, date, session, speaker_id, party, text"
    expected = duckdb.sql(f"select {columns} from '{file}'").fetchall()
    assert load_speeches(file).data.select(columns.split(", ")).rows() == expected


def test_lipad_speeches_match_csv_module(real_data):
    lines = [row for file in sorted(real_data.glob("formats/lipad/*")) for row in read_csv_dicts(file)]
    speech_rows = [
        row for row in lines if row["speakerposition"] not in ("topic", "subtopic", "stagedirection")
    ]
    rows = load_speeches(real_data / "formats/lipad")
    assert rows.rows_read == len(lines)
    assert rows.data.select("speech_id", "party", "text").rows() == [
        (row["basepk"], row["speakerparty"] or None, row["speechtext"].strip().replace("\r\n", "\n"))
        for row in speech_rows
    ]
    chairs = {row["basepk"] for row in speech_rows if "Speaker" in row["speakeroldname"]}
    assert set(rows.data.filter(role="chair")["speech_id"]) == chairs
    assert set(rows.data.filter(speaker="Michael Holcombe Wilson")["role"]) == {"minister"}
    assert set(rows.data.filter(speaker="Some Hon. Members:")["speaker_id"]) == {None}


def test_parlspeech_speeches_match_rdata(real_data):
    file = real_data / "formats/parlspeech/uk_immigration.rda"
    (frame,) = rdata.read_rda(file).values()
    assert load_speeches(file).data.select("body", "role", "date", "speaker", "party", "text").rows() == [
        (
            "uk-commons",
            "regular",
            date(1970, 1, 1) + timedelta(row.date),
            row.speaker,
            row.party,
            row.text.strip(),
        )
        for row in frame.itertuples()
    ]


def test_unvotes_rdata_and_parquet_match_duckdb(real_data):
    directory = real_data / "votes/unga"
    expected = duckdb.sql(
        f"select rcid::text as roll_call, country as voter, vote::text as vote, date, session::int::text as session "
        f"from '{directory}/un_votes.parquet' join '{directory}/un_roll_calls.parquet' using (rcid) order by 1, 2"
    ).pl()
    for path in (directory, real_data / "formats/unvotes/un_votes.rda"):
        rows = load_votes(path)
        assert (rows.data.height, rows.excluded) == (870_109, {})
        assert rows.data.select(expected.columns).equals(expected)


def test_unvotes_csv_matches_csv_module(real_data):
    file = real_data / "formats/unvotes/unvotes.csv"
    rows = load_votes(file)
    assert get_vote_tuples(rows) == sorted(
        (row["rcid"], row["country"], row["vote"]) for row in read_csv_dicts(file)
    )
    assert rows.data.filter(roll_call="3387").select("date", "session", "description").unique().rows() == [
        (date(1989, 10, 3), "44", "Cooperation between UN and the League of Arab States")
    ]


def test_voeten_votes_match_reference_counts(real_data):
    codes = {"1": "yes", "2": "abstain", "3": "no"}
    lines = read_csv_dicts(real_data / "formats/voeten/UNVotes-excerpt.csv")
    expected = sorted(
        (row["rcid"], row["ccode"], codes[row["vote"]]) for row in lines if row["vote"] in codes
    )
    excerpt = load_votes(real_data / "formats/voeten/UNVotes-excerpt.csv")
    assert (get_vote_tuples(excerpt), excerpt.rows_read) == (expected, len(lines))
    assert set(excerpt.data.filter(roll_call="850")["date"]) == {date(1963, 9, 6)}

    # The counts are those of rdata's own conversion, which takes most of a minute.
    release = load_votes(real_data / "formats/voeten/UNVotesPublished.RData")
    assert Counter(release.data["vote"]) == {"yes": 588_800, "abstain": 95_099, "no": 54_865}
    assert release.excluded == {"not a member": 254_521, "absent or not voting": 73_328}
    assert release.data.join(excerpt.data, on=["roll_call", "voter"], how="semi").equals(excerpt.data)
    assert set(release.data.filter(roll_call="4262")["description"]) == {
        "Zone of peace and cooperation of the South Atlantic"
    }


def test_un_digital_library_sample_yields_expected_row(real_data):
    rows = load_votes(real_data / "formats/undl")
    assert rows.data.drop("description").rows() == [
        ("4025240", "AFG", "yes", "un-general-assembly", date(2023, 10, 27), "ES-10", "AFGHANISTAN", None)
    ]
    assert rows.excluded == {"absent or not voting": 1}


def test_voteview_votes_match_duckdb(real_data):
    directory = real_data / "formats/voteview"
    expected = duckdb.sql(
        f"""select format('RS{{:03d}}{{:04d}}', v.congress, rollnumber) as roll_call, v.icpsr::int::text as voter,
                   if(cast_code < 4, 'yes', 'no') as vote, date, replace(bioname, '  ', ' ') as voter_name
            from read_csv('{directory}/*_votes.csv.gz', union_by_name = true) v
            join read_csv('{directory}/*_rollcalls.csv.gz', union_by_name = true) using (congress, rollnumber)
            join read_csv('{directory}/*_members.csv.gz', union_by_name = true) m
                on m.congress = v.congress and m.icpsr = v.icpsr
            where cast_code between 1 and 6 and m.chamber = 'Senate' order by 1, 2"""
    ).pl()
    rows = load_votes(directory)
    assert rows.data.select(expected.columns).equals(expected)
    assert rows.rows_read == sum(len(read_csv_rows(file)) - 1 for file in directory.glob("*_votes.csv.gz"))


def test_public_whip_votes_match_csv_module(real_data):
    file = real_data / "formats/publicwhip/votematrix-2010.dat"
    lines = read_csv_dicts(file, delimiter="\t", quoting=csv.QUOTE_NONE)
    matrix_cells = [
        (row["rowid"], key[4:], row[key]) for row in lines for key in row if key.startswith("mpid")
    ]
    codes = {"1": "yes", "2": "yes", "4": "no", "5": "no"}
    rows = load_votes(file)
    assert get_vote_tuples(rows) == sorted(
        (*key, codes[code]) for *key, code in matrix_cells if code in codes
    )
    assert rows.rows_read == len(matrix_cells)
    assert rows.data.filter(voter="40289").select("body", "voter_name", "party").unique().rows() == [
        ("uk-commons", "Diane Abbott", "Lab")
    ]


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("country_by_rcid_1940", {"1": "yes", "-1": "no", "0": "missing"}),
        ("wnominate_UN", {"1": "yes", "6": "no", "7": "abstain", "9": "missing"}),
    ],
)
def test_vote_matrices_match_csv_module(real_data, name, codes):
    lines = read_csv_rows(file := real_data / f"formats/wide/{name}.csv")
    if name == "wnominate_UN":
        matrix_cells = [(str(n), row[0].strip(), code) for row in lines for n, code in enumerate(row[2:], 1)]
    else:
        matrix_cells = [(lines[0][n][:-2], row[0], row[n]) for row in lines[1:] for n in range(1, len(row))]
    rows = load_votes(file, codes=codes)
    assert get_vote_tuples(rows) == sorted(
        (*key, codes[code]) for *key, code in matrix_cells if codes[code] != "missing"
    )
    assert rows.rows_read == len(matrix_cells)
