import shutil

import numpy as np
import polars as pl
import pytest

import dissensus
from dissensus.io import find_votes
from dissensus.io.members import Roster
from dissensus.io.votes.speaker_ids import list_speaker_ids, parse_speaker_table
from dissensus.pipeline.identity import assign_person_ids, link_by_id, link_by_table
from dissensus.settings import VoteSettings
from dissensus.simulation.members import simulate_members
from tests.io.helpers import write_file
from validation.members import measure_fit_difference
from validation.runs import assert_same_tables, get_job_counts, run_in_process

JOIN_TABLES = ["members", "speech_vote_agreement"]
REBEL_COUNT = 5
NO_ALIASES = Roster().aliases


@pytest.fixture(scope="module")
def legislature():
    """The speeches of one session over two years, votes of three years, and the planted rebel votes."""
    rng = np.random.default_rng(1)
    truth = simulate_members((40, 40), 1, rng)
    speeches = pl.concat(truth.sample_speech_table(year, rng) for year in (2001, 2002)).with_columns(
        session=pl.lit("first"),
        party=pl.when(speaker_id="m003").then(pl.lit("green")).otherwise("party"),
    )
    votes = pl.concat(truth.sample_vote_table(year, 50, rng) for year in (2001, 2002, 2003))
    # On the most partisan roll calls of 2002, one of the members furthest to the left votes with the right.
    cast = votes.join(truth.members, left_on="voter", right_on="speaker_id").filter(
        pl.col("date").dt.year() == 2002
    )
    partisan = (
        cast.group_by("roll_call")
        .agg(r=pl.corr(pl.col("vote") == "yes", "position").abs())
        .top_k(REBEL_COUNT, by="r")
    )
    rebels = partisan.select("roll_call", voter=truth.members.sort("position")["speaker_id"][:REBEL_COUNT])
    is_rebel = pl.struct("roll_call", "voter").is_in(rebels.to_struct().implode())
    votes = votes.with_columns(
        vote=pl.when(is_rebel).then(pl.col("vote").replace({"yes": "no", "no": "yes"})).otherwise("vote")
    )
    return speeches.filter(pl.col("speaker_id") != "m001"), votes.filter(pl.col("voter") != "m002"), rebels


@pytest.fixture(scope="module")
def directory(legislature, tmp_path_factory):
    directory = tmp_path_factory.mktemp("members")
    legislature[0].write_parquet(directory / "speeches.parquet")
    legislature[1].write_parquet(directory / "votes.parquet")
    return directory


def publish_run(directory, store, *assignments):
    votes = [directory / "votes.parquet"]
    return run_in_process(
        store, "votes.holdout=0", *assignments, speeches=[directory / "speeches.parquet"], votes=votes
    )


@pytest.fixture(scope="module")
def run(directory):
    return publish_run(directory, directory / "store")


def test_members_cover_every_party_on_the_periods_of_the_speeches(run):
    members = run.frame("members")
    assert members["speaker_id"].to_list() == [f"m{index:03}" for index in range(80) if index not in (1, 2)]
    assert members.filter(speaker_id="m003").select("period", "party", "n_votes").row(0) == (
        "first",
        "green",
        100,
    )
    positions = (
        run.frame("positions").filter(pl.col("period") < "2003").group_by("voter").agg(pl.mean("position"))
    )
    assert members["position"].to_list() == pytest.approx(
        positions.sort("voter").filter(pl.col("voter") != "m001")["position"].to_list()
    )
    assert [run.join_metadata[f"n_{key}"] for key in ("joined", "speakers_only", "voters_only")] == [78, 1, 1]


def test_planted_agreement_is_found_within_parties(run):
    agreement = run.frame("speech_vote_agreement")
    assert agreement["scope"].to_list() == ["chamber", "within parties", "left", "right"]
    assert (agreement["low"] > 0).all() and (agreement["placebo"].abs() < 0.15).all()


def test_planted_rebels_top_surprising_votes(run, legislature):
    top = run.frame("surprising_votes").filter(period="2002").head(REBEL_COUNT)
    assert top.join(legislature[2], on=["roll_call", "voter"]).height == REBEL_COUNT


def test_vote_fit_follows_from_published_parameters(run, legislature):
    assert measure_fit_difference(run, legislature[1]) < 1e-9


def test_measure_members_matches_pipeline_through_speaker_table(run, legislature):
    speeches, votes, _ = legislature
    ids = votes["voter"].unique()
    actual = dissensus.measure_members(
        speeches.reverse().to_pandas(),
        votes.with_columns(voter="v" + pl.col("voter")),
        speakers=pl.DataFrame({"Speaker ID": ids, "voter": "v" + ids}),
        vote_settings={"holdout": 0},
    )
    assert actual.frame("members").drop("voter", "name").equals(run.frame("members").drop("voter", "name"))
    assert_same_tables(actual, run, ["speech_vote_agreement"])
    assert actual.notices[-1].startswith("78 people both spoke and voted")


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("period=year", [("2001", 50), ("2002", 50)]),
        ("period=all", [("all", 100)]),
        ("group=side", [("first", 100)]),
    ],
)
def test_members_follow_speech_settings(run, directory, legislature, tmp_path, assignment, expected):
    store = shutil.copytree(directory / "store", tmp_path / "store")
    legislature[0].with_columns(side=pl.col("party")).write_parquet(tmp_path / "speeches.parquet")
    shutil.copy(directory / "votes.parquet", tmp_path)
    members = publish_run(tmp_path, store, f"speeches.{assignment}").frame("members").filter(party="green")
    assert members.select("period", "n_votes").rows() == expected


def test_flow_without_shared_ids_has_a_notice_and_no_join(local_run):
    assert not set(JOIN_TABLES) & set(local_run.table_names)
    assert "no speaker is linked to a voter" in local_run.notices[-1]


def test_later_run_of_one_analysis_hides_the_join(run, directory, tmp_path):
    store = shutil.copytree(directory / "store", tmp_path / "store")
    run_in_process(store, speeches=[directory / "speeches.parquet"])
    latest = dissensus.open_run(store)
    assert (
        "positions" in latest.table_names and "members" not in latest.table_names and not latest.join_metadata
    )
    assert_same_tables(dissensus.open_run(store, run.run_id), run, JOIN_TABLES)


def test_join_recomputes_corrupt_entries(run, directory, tmp_path):
    store = shutil.copytree(directory / "store", tmp_path / "store")
    shutil.rmtree(store / "cache/members")
    for path in (store / "cache/parts").iterdir():
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    actual = publish_run(directory, store)
    assert_same_tables(actual, run, JOIN_TABLES)
    assert get_job_counts(actual)["Fitting ideal points"] == 0


def test_names_are_not_joined_without_a_table(run, directory, legislature, tmp_path):
    store = shutil.copytree(directory / "store", tmp_path / "store")
    speeches = legislature[0].with_columns(speaker="Member " + pl.col("speaker_id")).drop("speaker_id")
    speeches.write_parquet(tmp_path / "speeches.parquet")
    shutil.copy(directory / "votes.parquet", tmp_path)
    actual = publish_run(tmp_path, store)
    assert not set(JOIN_TABLES) & set(actual.table_names)
    assert "79 speakers have no id" in actual.join_metadata["notices"][0]

    rows = "Member m004,m004\nmember M005,m005\nMember m006,m006\nMember m006,m007\n"
    actual = publish_run(
        tmp_path, store, f"votes.speakers={write_file(tmp_path / 'ids.csv', 'speaker,voter\n' + rows)}"
    )
    assert actual.frame("members").select("voter", "speech_position").rows() == [
        ("m004", None),
        ("m005", None),
    ]
    assert "two voters on one roll call: 'Member m006'" in actual.join_metadata["notices"][0]


def link_ids(speakers, voters, speaker_ids=None, aliases=NO_ALIASES):
    voters = pl.DataFrame(voters, ["voter", "voter_name"], orient="row")
    if speaker_ids is None:
        speaker_ids = voters.select("voter", speaker_id="voter")
    return link_by_id(
        pl.DataFrame(speakers, ["speaker_id", "name"], orient="row"), voters, speaker_ids, aliases
    )


def test_link_by_id_refuses_equal_names_and_unrelated_numbers():
    assert link_ids([("Member A", "Member A")], [("Member A", "Member A")]).pairs.is_empty()
    speakers = [("1", "Ada North"), ("2", "Ben South")]
    assert link_ids(speakers, [("1", "NORTH, A."), ("2", "SOUTH, B.")]).pairs.height == 2
    links = link_ids(speakers, [("1", "SOUTH, B."), ("2", "NORTH, A.")])
    assert links.pairs.is_empty() and "1 is both 'Ada North', 'SOUTH, B.'" in links.notices[0]


def test_link_by_id_uses_bioguide_ids(tmp_path):
    write_file(tmp_path / "S005_votes.csv", "congress,chamber,rollnumber,icpsr,cast_code\n5,Senate,1,10,1\n")
    members = (
        "congress,chamber,icpsr,bioname,bioguide_id\n5,Senate,10.0,A,A000001\n5,Senate,90010,A,A000001\n"
    )
    write_file(tmp_path / "S005_members.csv", members)
    inventory = find_votes([tmp_path], settings := VoteSettings(), tmp_path / "temporary")
    speaker_ids = list_speaker_ids(pl.Series(["10", "90010"]), inventory, settings)
    pairs = link_ids([("A000001", "A"), ("B000001", "B")], [("10", "A"), ("90010", "A")], speaker_ids).pairs
    assert assign_person_ids(pairs).rows() == [("A000001", "10", 0), ("A000001", "90010", 0)]


def test_link_by_id_resolves_public_whip_memberships(tmp_path):
    write_file(tmp_path / "matrix.dat", "rowid\tdate\tvoteno\tmpid40\tmpid100001\n1\t2010-06-01\t1\t2\t4\n")
    inventory = find_votes([tmp_path], settings := VoteSettings(), tmp_path / "temporary")
    speaker_ids = list_speaker_ids(pl.Series(["40", "100001"]), inventory, settings)
    aliases = pl.DataFrame(
        {"alias": ["uk.org.publicwhip/member/40", "uk.org.publicwhip/lord/100001"], "person": ["p1", "p2"]}
    )
    pairs = link_ids([("p1", "A"), ("p2", "B")], [("40", "A"), ("100001", "B")], speaker_ids, aliases).pairs
    assert sorted(pairs.rows()) == [("p1", "40"), ("p2", "100001")]


def test_link_by_table_skips_name_of_two_speakers():
    speakers = pl.DataFrame({"speaker_id": ["s1", "s2", "s3"], "name": ["Member A", "Member A", "Member B"]})
    table = parse_speaker_table(
        pl.DataFrame({"speaker": ["Member A", "Member B"], "voter": ["1", "2.0"]}), "ids"
    )
    links = link_by_table(speakers, pl.DataFrame({"voter": ["1", "2"]}), table, NO_ALIASES)
    assert links.pairs.rows() == [("s3", "2")]
    assert "such as 'Member A', '1'" in links.notices[0]
    with pytest.raises(dissensus.InputError, match="ids needs a column voter"):
        parse_speaker_table(speakers, "ids")
