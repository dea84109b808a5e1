"""Test successive runs on one store: the cache, the pinned vocabulary, the checks, `diff`, `runs` and `prune`."""

import json
import shutil
from types import SimpleNamespace

import polars as pl
import pytest

from dissensus import InputError, StoreError, open_run
from dissensus.store.filesystem import Store
from dissensus.store.lease import acquire_lease
from validation.runs import assert_same_tables, get_job_counts, run_in_process

PINNED = "speeches.vocabulary_from=pinned"


@pytest.fixture(scope="module")
def history(inputs, parliament, tmp_path_factory):
    """A store with two runs: both analyses without the last sitting, and then only speeches, with that sitting."""
    directory = tmp_path_factory.mktemp("history")
    speeches, store = directory / "speeches", directory / "store"
    shutil.copytree(inputs / "speeches", speeches)
    last, is_new = parliament.filter(session="2005"), pl.col("date") == pl.col("date").max()
    last.filter(~is_new).write_parquet(speeches / "2005.parquet")
    first = run_in_process(store, PINNED, speeches=[speeches], votes=[inputs / "votes.csv"])
    last.filter(is_new).write_csv(speeches / "new-day.csv")
    second = run_in_process(store, PINNED, speeches=[speeches])
    return SimpleNamespace(speeches=speeches, store=store, first=first, second=second)


@pytest.fixture
def store(history, tmp_path):
    return shutil.copytree(history.store, tmp_path / "store")


def test_new_sitting_recomputes_only_its_file_and_period(history):
    assert get_job_counts(history.second) == {
        "Counting speech terms": 1,
        "Counting speech groups": 1,
        "Counting document frequencies": 1,
        "Measuring periods": 1,
        "Computing transfer accuracy": 1,
    }
    assert history.second.manifest["timings"]["stages"]["Counting speech terms"]["files"] == 1
    before, after = (run.frame("polarization") for run in (history.first, history.second))
    earlier = pl.col("period") < "2005"
    assert after.filter(earlier).equals(before.filter(earlier))
    assert after.filter(~earlier)["n_speeches"][0] > before.filter(~earlier)["n_speeches"][0]


def test_incremental_run_equals_uncached_run(history, store):
    shutil.rmtree(store / "cache")
    uncached = run_in_process(store, PINNED, speeches=[history.speeches])
    assert get_job_counts(uncached)["Measuring periods"] == 5
    assert_same_tables(uncached, history.second)


def test_pinned_vocabulary_keeps_office_adjusted_history(inputs, tmp_path):
    governments = tmp_path / "governments.csv"
    governments.write_text("party,from,to\nleft,2001-01-01,2001-12-31\nright,2002-01-01,2009-12-31\n")
    paths, settings = (
        sorted((inputs / "speeches").iterdir()),
        (PINNED, "speeches.folds=3", f"speeches.governments={governments}"),
    )
    # The pinned run spans no change of government, so the second run fixes the office direction.
    _, second, third = (
        run_in_process(tmp_path / "store", *settings, speeches=paths[:count]) for count in (1, 3, 4)
    )
    assert get_job_counts(third)["Measuring periods"] == 1
    before, after = (run.frame("polarization").filter(pl.col("period") < "2003") for run in (second, third))
    assert "office_adjusted_accuracy" in before["measure"]
    assert after.equals(before)


def test_speech_only_run_retains_latest_votes(history):
    latest = json.loads((history.store / "latest.json").read_text())
    assert latest == {
        "run_id": history.second.run_id,
        "speeches": history.second.run_id,
        "votes": history.first.run_id,
    }
    assert_same_tables(open_run(history.store), history.first, ["salience"])
    with pytest.raises(InputError, match="no table salience"):
        history.second.table("salience")


def test_unchanged_input_hits_cache_after_prune(cli, history, inputs, store):
    assert cli("prune", "--out", store, "--keep", 1).returncode == 0
    run = run_in_process(store, PINNED, speeches=[history.speeches], votes=[inputs / "votes.csv"])
    job_counts = get_job_counts(run)
    assert job_counts.pop("Listing speakers") == 1  # No earlier run joined the new sitting to the votes.
    assert "Fitting ideal points" in job_counts and not any(job_counts.values())


def test_corrupt_cache_entries_are_recomputed(history, store):
    # Corrupt only the large archive members, which a cache lookup does not read.
    for path in (store / "cache").glob("*/*"):
        content = bytearray(path.read_bytes())
        for member in (b"speech_scores.arrow", b"speeches.arrow", b"indices.npy"):
            if (start := content.find(member)) >= 0:
                content[start + 200] ^= 0xFF
        path.write_bytes(content)
    assert_same_tables(run_in_process(store, PINNED, speeches=[history.speeches]), history.second)


def test_diff_reports_changes_and_causes(cli, history, store):
    process = cli("diff", "--out", store, "--format", "json")
    assert {(row["period"], row["change"], row["cause"]) for row in json.loads(process.stdout)} == {
        ("2005", "revised", "input")
    }
    assert "new-day.csv added" in process.stderr
    run_in_process(store, PINNED, "seed=2", speeches=[history.speeches])
    changes = json.loads(cli("diff", "--out", store, "--format", "json").stdout)
    assert {row["cause"] for row in changes} == {"settings"}


def test_run_rejects_shrunken_input_unless_allowed(cli, history, store):
    speeches = [history.speeches / "2001.parquet"]
    with pytest.raises(InputError, match=r"checks\.max_shrinkage=1"):
        run_in_process(store, PINNED, speeches=speeches)
    assert open_run(store).run_id == history.second.run_id
    run_in_process(store, PINNED, "checks.max_shrinkage=1", speeches=speeches)
    changes = json.loads(cli("diff", "--out", store, "--format", "json").stdout)
    removed = {row["period"] for row in changes if row["change"] == "removed"}
    assert removed == {"2002", "2003", "2004", "2005"}


def test_run_rejects_changed_default_parties(parliament, store, tmp_path):
    path = tmp_path / "new.parquet"
    parliament.with_columns(pl.col("party").replace("right", "centre")).write_parquet(path)
    with pytest.raises(InputError) as error:
        run_in_process(store, speeches=[path])
    assert all(part in str(error.value) for part in ("centre and left", "left and right", "speeches.parties"))


def test_pinned_vocabulary_rejects_changed_tokenizer(history, store):
    with pytest.raises(InputError, match=r"bigrams.*--unpin"):
        run_in_process(store, PINNED, "speeches.bigrams=true", speeches=[history.speeches])


def test_prune_retains_referenced_runs_and_user_files(cli, history, store):
    in_use, old, pinned, unfinished = (f"2000010{day}T000000Z-abcdef" for day in range(1, 5))
    first, last = history.first.run_id, history.second.run_id
    for run_id in (in_use, old, pinned, unfinished):
        directory = shutil.copytree(store / "runs" / last, store / "runs" / run_id)
        manifest = history.second.manifest | {"run_id": run_id, "created": "2000-01-01"}
        (directory / "manifest.json").write_text(json.dumps(manifest))
    (directory / "manifest.json").unlink()
    for user_path in ("runs/user/manifest.json", "cache/user/model.bin"):
        Store.from_location(store).write(user_path, b"user data")
    shutil.rmtree(store / "locks")
    (store / "latest.json").write_text(json.dumps({"run_id": last, "speeches": last}))
    cli("runs", "--out", store, "--unpin", first)  # It is still the source of a vocabulary.
    rows = json.loads(cli("runs", "--out", store, "--pin", pinned, "--format", "json").stdout)
    assert {row["run_id"]: row["pinned"] for row in rows} == dict.fromkeys([in_use, old, first, last]) | {
        pinned: "yes"
    }

    def list_contents():
        return {path.name for path in (store / "runs").iterdir()}, len(
            Store.from_location(store).list_files("cache")
        )

    retained, cache_entry_count = {first, last, pinned, "user"}, list_contents()[1]
    assert cli("prune", "--out", store, "--keep", 1, "--dry-run").stdout.split() == [in_use, old, unfinished]
    with acquire_lease(Store.from_location(store), wait_seconds=0, reads_run=in_use):
        cli("prune", "--out", store, "--keep", 1)
    assert list_contents() == (retained | {in_use, unfinished}, cache_entry_count)
    cli("prune", "--out", store, "--keep", 1)
    assert list_contents()[0] == retained and list_contents()[1] < cache_entry_count
    assert (store / "cache/user/model.bin").exists()


def test_open_run_detects_modified_table(history, store):
    history.first.frame("polarization").write_parquet(
        store / "runs" / history.second.run_id / "polarization.parquet"
    )
    with pytest.raises(StoreError, match="changed since the run"):
        open_run(store).table("polarization")
