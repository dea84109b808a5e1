import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissensus.store.cache import Cache, MissingCacheEntryError, compute_digest
from dissensus.store.filesystem import Store

ENTRY = {
    "rows": pl.DataFrame({"term": ["é", None]}),
    "counts": np.arange(50, dtype=np.uint16),
    "metadata": {"n": 1},
}


def is_expected_entry(actual):
    return (
        actual.keys() == ENTRY.keys()
        and actual["rows"].equals(ENTRY["rows"])
        and actual["counts"].tobytes() == ENTRY["counts"].tobytes()
        and actual["metadata"] == ENTRY["metadata"]
    )


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    cache = Cache(Store.from_location(tmp_path_factory.mktemp("store [1]")))
    cache.put("valid", ENTRY)
    return cache


def test_get_returns_entry_or_selected_members(cache):
    assert is_expected_entry(cache.get("valid"))
    assert cache.get("valid", ["metadata"]) == {"metadata": {"n": 1}}
    assert cache.find("absent") is None
    with pytest.raises(MissingCacheEntryError):
        cache.get("absent")


@pytest.mark.parametrize("names", [None, list(ENTRY)])
def test_find_never_returns_wrong_entry_after_bit_flip(cache, names):
    content = cache.store.read("cache/valid")
    for index in range(len(content)):
        corrupted = bytearray(content)
        corrupted[index] ^= 1 << index % 8
        cache.store.write("cache/corrupted", bytes(corrupted), durable=False)
        actual = cache.find("corrupted", names)
        assert actual is None or is_expected_entry(actual), index


@given(st.floats(0, 1, exclude_max=True))
def test_find_returns_none_for_truncated_entry(cache, fraction):
    content = cache.store.read("cache/valid")
    cache.store.write("cache/truncated", content[: int(fraction * len(content))], durable=False)
    assert cache.find("truncated") is None
    assert cache.find("truncated", ["metadata"]) is None


def test_compute_digest_ignores_memory_layout():
    frame = pl.DataFrame({"a": ["x", "", None], "b": [1, 2, 3]})
    assert compute_digest(frame) == compute_digest(pl.concat([frame[:1], frame[1:]], rechunk=False))
    assert compute_digest(frame) != compute_digest(frame.fill_null(""))
    assert (
        compute_digest({"a": 1, "b": 2})
        == compute_digest({"b": 2, "a": 1})
        != compute_digest({"a": 2, "b": 1})
    )
