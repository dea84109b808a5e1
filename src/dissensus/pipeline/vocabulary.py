"""Speech stage 4: count document frequencies and speakers by period, and build one vocabulary for all periods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np
import polars as pl

from dissensus.io.values import unify_spellings
from dissensus.pipeline.comparison import list_comparison_columns
from dissensus.pipeline.executor import CachedExecutor
from dissensus.pipeline.periods import Period
from dissensus.pipeline.selection import PartyPair, Selection
from dissensus.pipeline.speech_filter import build_too_little_data_error
from dissensus.pipeline.speech_input import SpeechInput, dump_tokenizer_settings
from dissensus.polarization import PeriodData
from dissensus.polarization.documents import fill_missing_speakers
from dissensus.provenance import compute_code_fingerprint
from dissensus.settings import SpeechSettings
from dissensus.store.cache import Cache, CacheEntry, compute_digest
from dissensus.text import (
    TermCounts,
    Vocabulary,
    apply_max_abs_scaling,
    apply_tfidf,
    assemble_count_matrix,
    count_document_frequencies,
    get_default_min_documents,
    merge_frequencies,
)

PAPER_MIN_DOCUMENTS = 200
_UNNAMED_SPEAKER = "(unnamed)"
_COUNT_MEMBERS = ("terms", "indptr", "indices", "counts")


@dataclass(frozen=True)
class PeriodSummary:
    """The speech groups and speakers of one period, without its speeches."""

    period: Period
    groups: pl.DataFrame
    speakers: pl.DataFrame
    """`party`, `speaker_id` and `n_speeches`."""
    tokens: pl.DataFrame
    """`party`, `speaker_id`, `is_minister`, any stratum and topic columns, `n_speeches` and `n_tokens`. Unknown
    speakers are filled by `fill_missing_speakers`."""
    fingerprint: str
    """A digest of the speeches' content, independent of the files that held them."""
    topic: str | None = None
    """The topic to which `speakers` and `tokens` are restricted, if any."""

    def count_speeches(self, party: str) -> int:
        """Return the number of speeches by `party`."""
        return int(self.speakers.filter(party=party)["n_speeches"].sum())


@dataclass(frozen=True)
class Corpus:
    """The selected speeches by period, and their vocabulary."""

    selection: Selection
    summaries: list[PeriodSummary]
    vocabulary: pl.DataFrame
    vocabulary_key: str
    min_documents: int | None


def build_vocabulary(inputs: SpeechInput, executor: CachedExecutor, selection: Selection) -> Corpus:
    """Summarize each period of `selection` on `executor`, and return the corpus with its vocabulary.

    The vocabulary is `inputs.pinned` if given. Raises TooLittleDataError if no term reaches `min_documents`.
    """
    settings, cache = inputs.settings, executor.cache
    groups_by_period = selection.groups.partition_by("period", as_dict=True)
    period_groups = [
        groups_by_period[period.label,].drop("period", "n_speeches") for period in selection.periods
    ]
    jobs = {
        f"periods/{compute_digest(groups)}": partial(_summarize_period, cache, groups)
        for groups in period_groups
    }
    entries = executor.run_jobs("Counting document frequencies", jobs, ["speakers", "tokens", "fingerprint"])
    tokenizer_digest = compute_digest(
        dump_tokenizer_settings(settings), inputs.tokenizer_version, compute_code_fingerprint("speeches")
    )
    summaries = [
        PeriodSummary(
            period,
            groups,
            entry["speakers"],
            entry["tokens"],
            compute_digest(entry["fingerprint"], tokenizer_digest),
        )
        for period, groups, entry in zip(selection.periods, period_groups, entries.values(), strict=True)
    ]

    if inputs.pinned and inputs.pinned.vocabulary is not None:
        vocabulary, min_documents = inputs.pinned.vocabulary, inputs.pinned.min_documents
    else:
        speech_count = int(selection.groups["n_speeches"].sum())
        min_documents = settings.min_documents or (
            PAPER_MIN_DOCUMENTS if settings.preset else get_default_min_documents(speech_count)
        )
        key = f"merges/{compute_digest([summary.fingerprint for summary in summaries], min_documents)}"
        job = partial(_select_terms, cache, list(jobs), speech_count, min_documents)
        vocabulary = executor.run_jobs("Building the vocabulary", {key: job})[key]["vocabulary"]
        if vocabulary.is_empty():
            cause = (
                f"no word occurs in {min_documents} of the {speech_count:,} speeches (speeches.min_documents)"
            )
            raise build_too_little_data_error(cause, selection.excluded)
    vocabulary = vocabulary.select(
        "term", pl.col("n_speeches").cast(pl.Int64), pl.col("idf").cast(pl.Float64)
    )
    key = f"vocabularies/{compute_digest(vocabulary)}"
    executor.put_if_missing(key, {"vocabulary": vocabulary})
    return Corpus(selection, summaries, vocabulary, key, min_documents)


def load_speeches(cache: Cache, groups: pl.DataFrame) -> pl.DataFrame:
    """Return the speeches of `groups` from `cache`, without text, in an order that depends only on their content.

    Raises MissingCacheEntryError if a partition's entry is missing or corrupt.
    """
    partitions = []
    for (key,), partition_groups in groups.group_by("partition_key"):
        partition = cache.get(key, ["speeches"])["speeches"]
        columns = [name for name in groups.columns if name in partition]
        partitions.append(
            partition.join(partition_groups, on=columns, nulls_equal=True, maintain_order="left")
        )
    speeches = pl.concat(partitions, how="diagonal").sort("date", "session", maintain_order=True)
    # Where the name is the id, SMITH and Smith must be one speaker, or that speaker would be in two folds.
    names = unify_spellings(
        speeches.select(pl.when(speaker_id=pl.col("speaker")).then("speaker")).to_series()
    )
    has_speakers = pl.col("period_has_speakers")
    return speeches.with_columns(
        party="party_label",
        is_minister=pl.col("role").eq_missing("minister"),
        speaker_id=pl.when(has_speakers).then(pl.coalesce(names, "speaker_id", pl.lit(_UNNAMED_SPEAKER))),
        speaker=pl.when(has_speakers).then(pl.coalesce(names, "speaker")),
    )


def load_term_counts(cache: Cache, speeches: pl.DataFrame) -> Iterator[tuple[TermCounts, np.ndarray]]:
    """Yield each part in `cache` that contains some of `speeches`, with their row indices, in order of `part_key`.

    Raises MissingCacheEntryError if a part's entry is missing or corrupt.
    """
    for key, row_indices in speeches.group_by("part_key").agg("row_index").sort("part_key").iter_rows():
        yield TermCounts.from_arrays(cache.get(key, _COUNT_MEMBERS)), np.array(row_indices)


def load_period_data(
    cache: Cache, vocabulary_key: str, groups: pl.DataFrame, parties: PartyPair, settings: SpeechSettings
) -> PeriodData:
    """Return the speeches of `groups` from `cache`, in the columns of the vocabulary at `vocabulary_key`.

    `groups` hold the two `parties` in one period, and `settings.preset` selects the term weights. Raises
    MissingCacheEntryError if an entry is missing or corrupt.
    """
    vocabulary = Vocabulary.from_frame(cache.get(vocabulary_key)["vocabulary"])
    speeches = load_speeches(cache, groups)
    parts, stored_order = list(load_term_counts(cache, speeches)), _get_stored_order(speeches)
    counts = assemble_count_matrix(parts, vocabulary, stored_order)
    features = (
        apply_max_abs_scaling(counts, speeches["debate"])
        if settings.preset
        else apply_tfidf(counts, vocabulary)
    )
    token_counts = np.concatenate([part.count_tokens(rows) for part, rows in parts])[stored_order]
    rows = speeches.select(*_list_content_columns(speeches), "part_key", "row_index", n_tokens=token_counts)
    return PeriodData(rows, counts, vocabulary.idf, parties, features, vocabulary.terms)


def _list_content_columns(speeches: pl.DataFrame) -> list[str]:
    canonical = ["speech_id", "speaker_id", "speaker", "party", "date", "is_minister", "debate"]
    return canonical + list_comparison_columns(speeches)


def _get_stored_order(speeches: pl.DataFrame) -> np.ndarray:
    """Return the index of each of `speeches` among the rows that `load_term_counts` yields."""
    return speeches["part_key"].rank("ordinal").to_numpy() - 1


def _summarize_period(cache: Cache, groups: pl.DataFrame) -> CacheEntry:
    speeches = load_speeches(cache, groups)
    content = speeches.select(*_list_content_columns(speeches), "digest")
    frequencies, token_counts = [], []
    for part, rows in load_term_counts(cache, speeches):
        frequencies.append(count_document_frequencies(part, rows))
        token_counts.append(part.count_tokens(rows))
    tokens = fill_missing_speakers(speeches).with_columns(
        n_tokens=np.concatenate(token_counts)[_get_stored_order(speeches)]
    )
    keys = ("party", "speaker_id", "is_minister", *list_comparison_columns(speeches))
    return {
        "speakers": speeches.group_by("party", "speaker_id").len("n_speeches").sort("party", "speaker_id"),
        "tokens": tokens.group_by(keys).agg(pl.col("n_tokens").sum(), n_speeches=pl.len()).sort(keys),
        "fingerprint": compute_digest(content),
        "frequencies": merge_frequencies(frequencies),
    }


def _select_terms(
    cache: Cache, period_keys: Sequence[str], speech_count: int, min_documents: int
) -> CacheEntry:
    merged: list[pl.DataFrame] = []
    for keys in batched(period_keys, 16, strict=False):  # With bigrams, each period has millions of terms.
        merged = [
            merge_frequencies(merged + [cache.get(key, ["frequencies"])["frequencies"] for key in keys])
        ]
    return {"vocabulary": Vocabulary.from_frequencies(merged[0], speech_count, min_documents).to_frame()}
