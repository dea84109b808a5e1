"""Files that change between fingerprinting and reading."""

import gzip
import os
import random
from functools import partial

import polars as pl
import pytest

from dissensus.io import find_speeches, find_votes, read_speeches, read_vote_inventory
from dissensus.io.compression import open_input
from dissensus.io.integrity import BLOCK_BYTES, InputChangedError, fingerprint_local_file
from dissensus.io.members import load_roster
from dissensus.pipeline.executor import CachedExecutor, ThreadExecutor
from dissensus.pipeline.partitions import PartEncoder, partition_files
from dissensus.settings.readers import SpeechReaderSettings, VoteReaderSettings
from dissensus.store.cache import Cache
from dissensus.store.filesystem import Store
from tests.io.helpers import write_file

SPEECHES = "date,speaker,party,text\n2020-01-01,A,red,One\n"


def rewrite_file(path, old, new):
    """Replace `old` with `new` in `path`, and restore its modification time."""
    status = path.stat()
    path.write_bytes(path.read_bytes().replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("shares_filesystem", [True, False])
@pytest.mark.parametrize("skip_bad_files", [True, False])
def test_rewritten_speeches_are_not_cached(tmp_path, shares_filesystem, skip_bad_files):
    path, settings = (
        write_file(tmp_path / "a.csv", SPEECHES),
        SpeechReaderSettings(skip_bad_files=skip_bad_files),
    )
    cache = Cache(Store(str(tmp_path / "store")))
    executor = CachedExecutor(cache, ThreadExecutor(1, shares_filesystem=shares_filesystem))
    encoder = PartEncoder("Reading", "digest", lambda speeches: {"parties": speeches["party"].to_list()})
    read_partitions = partial(
        partition_files, find_speeches([path], settings, tmp_path), settings, executor, encoder
    )
    rewrite_file(path, b"red", b"tan")
    with pytest.raises(InputChangedError, match=r"a\.csv changed during the run"):
        read_partitions()
    rewrite_file(path, b"tan", b"red")
    assert cache.get(read_partitions().part_keys[0][0])["parties"] == ["red"]


@pytest.mark.parametrize("name", ["unvotes.csv", "roll_calls.csv"])
def test_rewritten_votes_or_companion_raise(tmp_path, name):
    write_file(tmp_path / "unvotes.csv", "rcid,country,vote\n3,Canada,yes\n")
    write_file(tmp_path / "roll_calls.csv", "rcid,session,descr\n3,1,On rules\n")
    inventory = find_votes([tmp_path], settings := VoteReaderSettings(skip_bad_files=True), tmp_path)
    rewrite_file(tmp_path / name, b"3", b"4")
    with pytest.raises(InputChangedError, match=name):
        read_vote_inventory(inventory, settings)


def test_rewritten_members_raise(tmp_path):
    write_file(tmp_path / "a.csv", SPEECHES)
    members = write_file(tmp_path / "members.csv", "speaker,party\nA,red\n")
    inventory = find_speeches([tmp_path], settings := SpeechReaderSettings(), tmp_path)
    rewrite_file(members, b"red", b"tan")
    with pytest.raises(InputChangedError, match=r"members\.csv"):
        load_roster(inventory, settings)


@pytest.mark.parametrize("suffix", [".parquet", ".csv.gz"])
@pytest.mark.parametrize("length", [0, 20, 10_000])
def test_truncated_or_extended_file_raises(tmp_path, suffix, length):
    path = write_file(tmp_path / f"a{suffix}", gzip.compress(SPEECHES.encode()))
    if suffix == ".parquet":
        pl.read_csv(SPEECHES.encode()).write_parquet(path)
    (source,) = find_speeches([path], settings := SpeechReaderSettings(), tmp_path).sources
    os.truncate(path, length)
    with pytest.raises(InputChangedError):
        list(read_speeches(source, settings))


def test_open_input_verifies_each_block_when_it_is_read(tmp_path):
    content = random.Random(1).randbytes(3 * BLOCK_BYTES + 5)
    path = write_file(tmp_path / "a", content)
    with open_input(fingerprint_local_file("a", str(path))) as stream:
        assert stream.read() == content
        stream.seek(BLOCK_BYTES - 3)
        assert stream.read(6) == content[BLOCK_BYTES - 3 : BLOCK_BYTES + 3]
        rewrite_file(path, content[-20:], bytes(20))
        with pytest.raises(InputChangedError):
            stream.read()
