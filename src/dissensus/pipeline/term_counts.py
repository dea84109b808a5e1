"""Speech stage 1: tokenize every speech once, before any selection, and cache its term counts."""

from functools import partial

import numpy as np
import polars as pl

from dissensus.io.columns import list_requested_attributes
from dissensus.pipeline.attributes import add_text_matches, build_text_patterns
from dissensus.pipeline.executor import CachedExecutor
from dissensus.pipeline.partitions import PartEncoder, SpeechPartitions, partition_files, partition_rows
from dissensus.pipeline.speech_input import SpeechInput, dump_cache_settings, dump_tokenizer_settings
from dissensus.provenance import compute_code_fingerprint
from dissensus.settings import SpeechSettings
from dissensus.settings.readers import SpeechReaderSettings
from dissensus.store.cache import Cache, CacheEntry, compute_digest
from dissensus.text import count_terms

_EXCERPT_CHARACTERS = 300


def count_speech_terms(inputs: SpeechInput, executor: CachedExecutor) -> SpeechPartitions:
    """Read and tokenize the speeches of `inputs` on `executor`, and return the cache keys of their counts.

    Each entry holds `speeches` (every column but the text), their `excerpts` and the arrays of a `TermCounts`.
    Raises InputError for an unreadable file.
    """
    settings = inputs.settings
    patterns = build_text_patterns(settings)
    digest = compute_digest(
        list_requested_attributes(settings),
        patterns,
        dump_cache_settings(SpeechReaderSettings, settings),
        dump_tokenizer_settings(settings),
        inputs.tokenizer_version,
        compute_code_fingerprint("speeches"),
    )
    encoder = PartEncoder(
        "Counting speech terms",
        digest,
        partial(_count_part_terms, settings, inputs.tokenizer_version, patterns),
    )
    if inputs.rows is not None:
        return partition_rows(inputs.rows, executor, encoder)
    return partition_files(inputs.inventory, settings, executor, encoder)


def _count_part_terms(
    settings: SpeechSettings, tokenizer_version: int, patterns: dict[str, str], speeches: pl.DataFrame
) -> CacheEntry:
    counts = count_terms(
        speeches["text"], settings, paper=settings.preset is not None, version=tokenizer_version
    )
    speeches = add_text_matches(speeches, patterns).with_columns(
        character_count=pl.col("text").str.len_chars().fill_null(0),
        has_words=pl.Series(np.diff(counts.matrix.indptr) > 0),
    )
    excerpts = speeches.select(pl.col("text").str.head(_EXCERPT_CHARACTERS + 1))
    return {"speeches": speeches.drop("text"), "excerpts": excerpts, **counts.to_arrays()}


def load_excerpts(cache: Cache, speeches: pl.DataFrame) -> pl.Series:
    """Return the start of each of `speeches`, which have `part_key` and `row_index`, on one line, from `cache`.

    Raises MissingCacheEntryError if a part's entry is missing or corrupt.
    """
    excerpts = pl.Series("excerpt", dtype=pl.String).clear(speeches.height)
    for (key,), rows in speeches.with_row_index("position").group_by("part_key"):
        excerpts.scatter(
            rows["position"], cache.get(key, ["excerpts"])["excerpts"]["text"][rows["row_index"]]
        )
    truncated = excerpts.str.head(_EXCERPT_CHARACTERS - 1).str.replace(r"\s+\S{0,30}$", "") + "…"
    return truncated.zip_with(excerpts.str.len_chars() > _EXCERPT_CHARACTERS, excerpts).str.replace_all(
        r"\s+", " "
    )
