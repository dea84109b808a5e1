"""Determine whether the office effect is identifiable, and estimate the office direction of each party pair."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from dissensus.pipeline.executor import CachedExecutor
from dissensus.pipeline.sampling import THIN_SHARE, PeriodPartyPair
from dissensus.pipeline.selection import PartyPair
from dissensus.pipeline.speech_input import SpeechInput
from dissensus.pipeline.vocabulary import Corpus, load_period_data
from dissensus.polarization import SamplingDesign
from dissensus.polarization.documents import MIN_SPEAKERS_PER_PARTY
from dissensus.polarization.office import (
    compute_office_contrasts,
    estimate_office_directions,
    select_office_periods,
    sum_office_documents,
)
from dissensus.settings import SpeechSettings
from dissensus.store.cache import Cache, CacheEntry, compute_digest

_LABEL = "Estimating office directions"


@dataclass(frozen=True)
class OfficeAdjustment:
    """Whether one pair of parties has office-adjusted measures, and from which periods."""

    status: Literal["adjusted", "equal", "confounded", "insufficient", "unknown"]
    """`equal`: the parties were always both in or both out of government. `confounded`: one of them always
    governed without the other. `insufficient`: too few speeches on one side of a change."""
    governing_party: str | None = None
    """The party that always governed, if `status` is `confounded`."""
    periods: tuple[str, ...] = ()
    """The periods from which the direction is estimated."""
    is_final: bool = False
    """Whether all of `periods` are complete, so that a pinned vocabulary keeps them."""
    cache_key: str | None = None
    """The entry with the `directions`; None if the measures cannot be adjusted."""


def plan_office_adjustment(
    inputs: SpeechInput,
    executor: CachedExecutor,
    corpus: Corpus,
    periods: list[PeriodPartyPair],
    design: SamplingDesign,
) -> OfficeAdjustment:
    """Estimate the office direction of one pair of parties on `executor`, if it is identifiable.

    Args:
        inputs: The settings, the seed and any pinned vocabulary.
        executor: Runs and caches the jobs.
        corpus: The selected speech groups and the vocabulary.
        periods: The pair's measurable periods. At least one.
        design: The pair's sampling design.

    Returns:
        The adjustment. To keep published values fixed, it uses the periods of a pinned run, or else only complete ones,
        wherever these suffice.
    """
    settings, parties = inputs.settings, periods[0].parties
    if settings.preset or not any(period.has_speakers for period in periods):
        return OfficeAdjustment("unknown")
    by_label = {period.summary.period.label: period for period in periods}
    groups = corpus.selection.groups.select("period", "date", "in_government", party="party_label")
    contrasts = {label: compute_office_contrasts(groups.filter(period=label), parties) for label in by_label}
    days = pl.concat(frame.with_columns(period=pl.lit(label)) for label, frame in contrasts.items())

    def estimate_directions(sum_keys: list[str]) -> str:
        key = f"office/{compute_digest(corpus.vocabulary_key, settings.folds, sum_keys)}"
        job = partial(
            _estimate_directions, executor.cache, sum_keys, settings.folds, corpus.vocabulary.height
        )
        executor.run_jobs(_LABEL, {key: job})
        return key

    # Where the government is unknown it may have changed, so a constant contrast is inconclusive.
    dated = groups.filter(pl.col("period").is_in(list(by_label)), pl.col("party").is_in(parties)).drop_nulls(
        "date"
    )
    is_always_known = not dated["in_government"].has_nulls() and all(
        frame.height for frame in contrasts.values()
    )
    match days["office_contrast"].unique().to_list():
        case [] | [_] if not is_always_known:
            return OfficeAdjustment("unknown")
        case [0]:
            return OfficeAdjustment("equal", cache_key=estimate_directions([]))
        case [contrast]:
            return OfficeAdjustment("confounded", governing_party=parties[contrast < 0])

    complete = [label for label, period in by_label.items() if period.summary.period.is_complete]
    candidates = [
        *_get_pinned_periods(inputs, parties),
        select_office_periods(days.filter(pl.col("period").is_in(complete))),
        select_office_periods(days),
    ]
    options = design.document_tokens, design.speaker_documents, settings.folds, inputs.seed
    for candidate in candidates:
        labels = [label for label in candidate if label in by_label and by_label[label].has_speakers]
        jobs = {}
        for label in labels:
            period = by_label[label]
            digest = compute_digest(
                corpus.vocabulary_key, period.summary.fingerprint, parties, contrasts[label], options
            )
            jobs[f"office/{digest}"] = partial(
                _sum_period, executor.cache, corpus.vocabulary_key, period.groups, parties,
                contrasts[label], settings, design, inputs.seed,
            )  # fmt: skip
        entries = executor.run_jobs(_LABEL, jobs, ["sizes"])
        sizes = sum((Counter(entry["sizes"]) for entry in entries.values()), Counter[str]())
        if sum(size >= THIN_SHARE * (design.office_training_size or 0) for size in sizes.values()) >= 2:
            is_final = set(labels) <= set(complete)
            return OfficeAdjustment(
                "adjusted", None, tuple(labels), is_final, estimate_directions(list(jobs))
            )
    return OfficeAdjustment("insufficient")


def _get_pinned_periods(inputs: SpeechInput, parties: PartyPair) -> list[list[str]]:
    return [
        pair["office_periods"]
        for metadata in (inputs.pinned.metadata if inputs.pinned else ())
        for pair in metadata["pairs"]
        if tuple(pair["parties"]) == parties and pair["office_periods_final"]
    ]


def _sum_period(
    cache: Cache,
    vocabulary_key: str,
    groups: pl.DataFrame,
    parties: PartyPair,
    contrasts: pl.DataFrame,
    settings: SpeechSettings,
    design: SamplingDesign,
    seed: int,
) -> CacheEntry:
    """Return the `sums` of `groups` under each of `contrasts`, and the training documents of each as `sizes`."""
    period = load_period_data(cache, vocabulary_key, groups, parties, settings)
    sums, sizes = [], {}
    for (contrast,), days in contrasts.group_by("office_contrast", maintain_order=True):
        row_filter = pl.col("date").is_in(days["date"].implode()) & ~pl.col("is_minister")
        pools = period.pool_speakers(design.document_tokens, settings.folds, seed, row_filter)
        if np.bincount(pools.labels, minlength=2).min() >= MIN_SPEAKERS_PER_PARTY:
            sums.append(sum_office_documents(pools, contrast, np.random.default_rng([seed, *b"office"])))
            documents = np.minimum(np.bincount(pools.document_speakers), design.speaker_documents)
            sizes[str(contrast)] = 2 * int(np.bincount(pools.labels, documents).min())
    return {"sizes": sizes} | ({"sums": pl.concat(sums)} if sums else {})


def _estimate_directions(cache: Cache, keys: Sequence[str], fold_count: int, term_count: int) -> CacheEntry:
    entries = (cache.get(key) for key in keys)
    sums = (
        frame
        for entry in entries
        if "sums" in entry
        for frame in entry["sums"].partition_by("office_contrast")
    )
    return {"directions": estimate_office_directions(sums, fold_count=fold_count, term_count=term_count)}
