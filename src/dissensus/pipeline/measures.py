"""Speech stage 5: compute the measures for each period and pair of parties."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from dissensus.pipeline.executor import CachedExecutor
from dissensus.pipeline.office import OfficeAdjustment, plan_office_adjustment
from dissensus.pipeline.period_loader import PeriodLoader
from dissensus.pipeline.sampling import (
    PeriodPartyPair,
    build_period_pairs,
    choose_designs,
    group_measurable_periods,
    shorten_documents,
)
from dissensus.pipeline.selection import PartyPair
from dissensus.pipeline.speech_input import SpeechInput, dump_cache_settings
from dissensus.pipeline.term_counts import load_excerpts
from dissensus.pipeline.vocabulary import Corpus
from dissensus.polarization import PeriodResult, SamplingDesign, measure_period
from dissensus.polarization.measures import INFLUENCE_TABLE, MAIN_MEASURE, measure_step
from dissensus.polarization.turnover import TURNOVER_TABLES
from dissensus.settings.speeches import MeasureSettings
from dissensus.store.cache import Cache, CacheEntry, compute_digest
from dissensus.store.schemas.speech_questions import EXAMPLE_SPEECHES
from dissensus.store.schemas.speeches import SPEECH_SCORES, SPEECH_TABLES

IN_MEMORY_TABLES = [table.name for table in (*SPEECH_TABLES, EXAMPLE_SPEECHES) if table is not SPEECH_SCORES]
_LOADED_MEMBERS = [*IN_MEMORY_TABLES, INFLUENCE_TABLE, *TURNOVER_TABLES, "missing_measures", "skip_reason"]

type _Window = tuple[tuple[PeriodPartyPair, ...], dict[str, bool]]
"""The periods of one job, and the keyword arguments of its measure."""


@dataclass(frozen=True)
class PairResult:
    """The cached result of measuring one `PeriodPartyPair`."""

    pair: PeriodPartyPair
    cache_key: str
    entry: CacheEntry
    """`IN_MEMORY_TABLES`, `INFLUENCE_TABLE`, `TURNOVER_TABLES`, `missing_measures` (measure -> reason) and
    `skip_reason`."""

    @property
    def main_influence(self) -> pl.DataFrame | None:
        """The speakers' influences on `MAIN_MEASURE`, or None if the period lacks that measure."""
        table = self.entry.get(INFLUENCE_TABLE)
        return (
            table.filter(measure=MAIN_MEASURE)
            if table is not None and MAIN_MEASURE in table["measure"]
            else None
        )


@dataclass(frozen=True)
class Measurements:
    """The results of every period and pair of parties in `corpus`."""

    corpus: Corpus
    pairs: list[PeriodPartyPair]
    period_results: list[PairResult]
    step_results: list[PairResult]
    """The transfer measures and the turnover into each period."""
    designs: dict[PartyPair, SamplingDesign]
    """For each pair of parties with a measurable period, the one with most speeches first."""
    adjustments: dict[PartyPair, OfficeAdjustment]


@dataclass(frozen=True)
class Supplement:
    """The tables, notices and manifest keys of an optional stage. It is empty if the stage does not apply."""

    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)


def measure_periods(inputs: SpeechInput, executor: CachedExecutor, corpus: Corpus) -> Measurements:
    """Measure each period of `corpus`, then each pair of consecutive periods, on `executor`.

    `inputs` gives the settings, the seed and any pinned sampling design.
    """
    settings = inputs.settings
    pairs = [
        *build_period_pairs(corpus.summaries, parties, settings) for parties in corpus.selection.party_pairs
    ]
    measurable = group_measurable_periods(pairs)
    designs = choose_designs(inputs, measurable)
    adjustments = {
        parties: plan_office_adjustment(inputs, executor, corpus, measurable[parties], design)
        for parties, design in designs.items()
    }
    digest = compute_measure_digest(inputs, corpus)

    def run_measure(
        label: str, measure: Callable[..., CacheEntry], windows: list[_Window]
    ) -> list[PairResult]:
        """Run `measure` on each of `windows`, largest first."""
        planned = []
        for window, options in windows:
            parties, fingerprints = window[0].parties, [pair.summary.fingerprint for pair in window]
            design, office_key = designs[parties], adjustments[parties].cache_key
            if len(window) == 1 and (shortened := shorten_documents(window[0], design)) != design:
                design, office_key = shortened, None  # The office direction holds for one document length.
            key = f"measures/{compute_digest(digest, fingerprints, parties, asdict(design), office_key, options)}"
            # A model that is trained on a thin period is less accurate, so its transfer is thin too.
            last_pair = replace(window[-1], is_thin=any(pair.is_thin for pair in window))
            loaders = [PeriodLoader.from_pair(executor.cache, corpus, pair, settings) for pair in window]
            executor.usage.keys.update(loader.sums_key for loader in loaders)
            planned.append(
                (key, last_pair, partial(measure, *loaders, design, inputs.seed, office_key, **options))
            )
        jobs = {key: job for key, _, job in sorted(planned, key=lambda item: -item[1].speech_count)}
        # `speech_scores` is loaded only at publication, which is too late to recompute it, so it is verified now.
        cached = executor.find_entries(jobs, _LOADED_MEMBERS, verify=True)
        entries = executor.run_jobs(label, jobs, _LOADED_MEMBERS, cached=cached)
        return [PairResult(pair, key, entries[key]) for key, pair, _ in planned]

    results = run_measure(
        "Measuring periods", _measure_period, [((pair,), {}) for pair in pairs if not pair.skip_reason]
    )
    steps = (
        []
        if settings.preset
        else run_measure("Computing transfer accuracy", _measure_step, _plan_steps(results))
    )
    return Measurements(corpus, pairs, results, steps, designs, adjustments)


def _plan_steps(results: list[PairResult]) -> list[_Window]:
    """Return the windows of the consecutive periods of `results`, and of the steps that `changes` will have.

    These two kinds of window differ only around a period that is thin or lacks the main measure.
    """
    measured = [index for index, result in enumerate(results) if not result.entry["skip_reason"]]
    compared = [
        index
        for index in measured
        if not results[index].pair.is_thin and results[index].main_influence is not None
    ]
    transfers, turnovers = set(pairwise(measured)), set(pairwise(compared))
    return [
        (
            (results[first].pair, results[second].pair),
            {"transfer": (first, second) in transfers, "turnover": (first, second) in turnovers},
        )
        for first, second in sorted(transfers | turnovers)
        if results[first].pair.parties == results[second].pair.parties
    ]


def compute_measure_digest(inputs: SpeechInput, corpus: Corpus) -> str:
    """Return a digest of the measure settings and seed of `inputs`, and of the vocabulary of `corpus`."""
    return compute_digest(
        corpus.vocabulary_key, dump_cache_settings(MeasureSettings, inputs.settings), inputs.seed
    )


def _measure_period(
    loader: PeriodLoader, design: SamplingDesign, seed: int, office_key: str | None
) -> CacheEntry:
    period, cache = loader.load_data(), loader.cache
    if not period.counts.nnz:
        return {"skip_reason": "no word of the vocabulary", "missing_measures": {}}
    if not loader.settings.preset:
        loader.save_speaker_sums(period)
    result = measure_period(period, loader.settings, design, seed, _load_directions(cache, office_key))
    if (examples := result.tables.get(EXAMPLE_SPEECHES.name)) is not None:
        result.tables[EXAMPLE_SPEECHES.name] = examples.with_columns(load_excerpts(cache, examples))
    return _build_entry(result)


def _measure_step(
    previous: PeriodLoader,
    current: PeriodLoader,
    design: SamplingDesign,
    seed: int,
    office_key: str | None,
    **options: bool,
) -> CacheEntry:
    first, second = previous.load_speaker_sums(), current.load_speaker_sums()
    directions = _load_directions(current.cache, office_key)
    return _build_entry(measure_step(first, second, current.settings, design, seed, directions, **options))


def _load_directions(cache: Cache, office_key: str | None) -> np.ndarray | None:
    return cache.get(office_key)["directions"] if office_key else None


def _build_entry(result: PeriodResult) -> CacheEntry:
    return {"skip_reason": None, "missing_measures": result.absent, **result.tables}
