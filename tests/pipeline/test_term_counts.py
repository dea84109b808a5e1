"""Test that a pinned vocabulary is used with the tokenization rules that built it."""

from pathlib import Path

import polars as pl

from dissensus.io import read_speech_frame
from dissensus.io.source import Inventory
from dissensus.pipeline.executor import CachedExecutor, ThreadExecutor, ignore_progress
from dissensus.pipeline.speech_input import load_pinned_vocabulary, load_speech_input
from dissensus.pipeline.term_counts import count_speech_terms
from dissensus.settings import load_settings
from dissensus.store.cache import Cache
from dissensus.store.filesystem import Store
from dissensus.text import TermCounts

RELEASED_STORE = Path(__file__).parents[1] / "store" / "release-0.1.0" / "store"


def test_pinned_vocabulary_of_release_keeps_its_tokenization(tmp_path):
    settings = load_settings(speeches={"vocabulary_from": "pinned"})
    frame = pl.DataFrame({"date": ["2001-01-01"], "party": ["left"], "text": ["委员会 Işık sınırı"]})
    rows = read_speech_frame(frame, settings.speeches)

    def get_terms(pinned):
        store = Store(str(tmp_path / ("pinned" if pinned else "new")))
        executor = CachedExecutor(Cache(store), ThreadExecutor(1, ignore_progress))
        inputs = load_speech_input(settings, Inventory(()), rows=rows, pinned=pinned)
        [[key]] = count_speech_terms(inputs, executor).part_keys
        return TermCounts.from_arrays(executor.cache.get(key)).terms.to_list()

    assert get_terms(None) == ["委员", "员会", "ışık", "sınırı"]
    pinned = load_pinned_vocabulary(Store(str(RELEASED_STORE)), settings.speeches)
    assert get_terms(pinned) == ["委员会", "işık", "sınırı"]
