"""Speech stage 2: resolve speakers, remove duplicates, and count speeches by every column that selection uses.

The counts have a few rows per day, so selection handles millions of speeches without loading any.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from dissensus.io.columns import list_attribute_columns
from dissensus.io.members import Roster
from dissensus.io.speeches.deduplication import deduplicate_speeches
from dissensus.pipeline.attributes import list_column_names, list_key_columns
from dissensus.pipeline.executor import CachedExecutor
from dissensus.pipeline.partitions import SpeechPartitions
from dissensus.pipeline.speech_input import SpeechInput
from dissensus.store.cache import Cache, CacheEntry, compute_digest

GROUP_COLUMNS = (
    "body",
    "date",
    "session",
    "party",
    "role",
    "format",
    "has_speaker",
    "has_min_length",
    "has_words",
)
_WESTMINSTER_ID = r"^uk\.org\.publicwhip/(lords|debate|westminhall)/"


@dataclass(frozen=True)
class GroupCounts:
    """Speech counts by group, with the exclusions and notices so far."""

    groups: pl.DataFrame
    """`GROUP_COLUMNS`, `list_key_columns`, `n_speeches`, and the `partition_key` of the speeches' cache entry."""
    excluded: Counter[str]
    notices: list[str]
    has_westminster_ids: bool
    """Whether every speech id is one of TheyWorkForYou's for the UK Parliament, as in tables without a body."""
    column_names: list[str] = field(default_factory=list)
    """The columns that a setting can name."""


def count_speech_groups(
    inputs: SpeechInput, executor: CachedExecutor, partitions: SpeechPartitions
) -> GroupCounts:
    """Apply the roster of `inputs` to each of `partitions` on `executor`, and return the counts by group."""
    roster, min_characters = inputs.roster, inputs.settings.min_characters
    columns = list(dict.fromkeys([*GROUP_COLUMNS, *list_key_columns(inputs.settings)]))
    jobs = {
        f"partitions/{compute_digest(keys, roster.fingerprint, min_characters, columns)}": partial(
            _count_partition_groups, executor.cache, keys, roster, min_characters, columns
        )
        for keys in partitions.part_keys
    }
    entries = executor.run_jobs(
        "Counting speech groups",
        jobs,
        ["groups", "excluded", "notices", "has_westminster_ids", "column_names"],
    )
    groups = [entry["groups"].with_columns(partition_key=pl.lit(key)) for key, entry in entries.items()]
    return GroupCounts(
        pl.concat(groups) if groups else pl.DataFrame(),
        sum((Counter(entry["excluded"]) for entry in entries.values()), partitions.excluded),
        partitions.notices + [*entry["notices"] for entry in entries.values()],
        all(entry["has_westminster_ids"] for entry in entries.values()),
        sorted({*entry["column_names"] for entry in entries.values()}),
    )


def _count_partition_groups(
    cache: Cache, keys: Sequence[str], roster: Roster, min_characters: int, columns: list[str]
) -> CacheEntry:
    parts = (
        cache.get(key, ["speeches"])["speeches"]
        .with_row_index("row_index")
        .with_columns(part_key=pl.lit(key))
        for key in keys
    )
    rows = deduplicate_speeches(pl.concat(parts, how="diagonal"), roster)
    speeches = rows.data.with_columns(
        has_speaker=pl.col("speaker_id").is_not_null(),
        has_min_length=pl.col("character_count") >= min_characters,
    )
    speeches = speeches.with_columns(
        pl.lit(None, pl.String).alias(name) for name in columns if name not in speeches
    )
    unused = [name for name in list_attribute_columns(speeches.columns) if name not in columns]
    groups = speeches.group_by(columns).len("n_speeches").cast({"n_speeches": pl.Int64})
    return {
        "speeches": speeches.drop("origin", "text_bytes", "character_count", *unused),
        "groups": groups.sort(columns),
        "column_names": list_column_names(rows.data),
        "excluded": rows.excluded,
        "notices": rows.notices,
        "has_westminster_ids": speeches["speech_id"].str.contains(_WESTMINSTER_ID).all(),
    }
