"""Optional speech stage: measure a chamber of more than two parties as a whole, and map its parties."""

from collections import defaultdict
from dataclasses import asdict, replace
from functools import partial
from itertools import combinations

import polars as pl

from dissensus.io.columns import format_list
from dissensus.pipeline.executor import CachedExecutor
from dissensus.pipeline.measures import Supplement, compute_measure_digest
from dissensus.pipeline.sampling import (
    PeriodPartyPair,
    build_period_pairs,
    choose_designs,
    describe_designs,
    group_measurable_periods,
)
from dissensus.pipeline.selection import PartyPair
from dissensus.pipeline.speech_input import SpeechInput
from dissensus.pipeline.vocabulary import Corpus, PeriodSummary, build_vocabulary, load_period_data
from dissensus.polarization import SamplingDesign
from dissensus.polarization.chamber import measure_chamber
from dissensus.polarization.documents import MIN_SPEAKERS_PER_PARTY
from dissensus.polarization.party_map import build_party_map
from dissensus.settings import SpeechSettings
from dissensus.store.cache import Cache, CacheEntry, compute_digest
from dissensus.store.schemas.speech_questions import CHAMBER_POLARIZATION, CHAMBER_VOCABULARY, PARTY_MAP


def measure_whole_chamber(inputs: SpeechInput, executor: CachedExecutor, corpus: Corpus) -> Supplement:
    """Return `chamber_polarization` and `party_map`, measured on `executor` with the settings of `inputs`.

    The parties are those of `corpus.selection.chamber` or, without it, of `corpus`. The former get a separate
    vocabulary, so that they do not change the values of the main pair. The result is empty unless a period has three
    parties with enough speakers.
    """
    if chamber := corpus.selection.chamber:
        pinned = inputs.pinned and replace(inputs.pinned, vocabulary=inputs.pinned.chamber_vocabulary)
        corpus = build_vocabulary(replace(inputs, pinned=pinned), executor, chamber)
    eligible = {summary.period.order: _list_eligible_parties(summary) for summary in corpus.summaries}
    if max(map(len, eligible.values())) <= 2:
        return Supplement()
    pairs = [
        *build_period_pairs(
            [summary for summary in corpus.summaries if eligible[summary.period.order] >= set(parties)],
            parties,
            inputs.settings,
        )
        for parties in combinations(corpus.selection.parties, 2)
    ]
    measurable = group_measurable_periods(pairs)
    designs = choose_designs(inputs.select_pinned_design("chamber"), measurable)
    periods: dict[int, list[PeriodPartyPair]] = defaultdict(list)
    for pair in (*measurable[parties] for parties in designs):
        periods[pair.summary.period.order].append(pair)

    jobs, main_pairs, digest = {}, {}, compute_measure_digest(inputs, corpus)
    for _, period_pairs in sorted(periods.items()):
        summary = period_pairs[0].summary
        period_designs = {
            parties: designs[parties] for parties in sorted(pair.parties for pair in period_pairs)
        }
        options = [(parties, asdict(design)) for parties, design in period_designs.items()]
        key = f"chamber/{compute_digest(digest, summary.fingerprint, options)}"
        main_pairs[key] = period_pairs[0]  # The pair with most speeches determines `thin`.
        jobs[key] = partial(
            _measure_period,
            executor.cache,
            corpus.vocabulary_key,
            summary.groups,
            period_designs,
            inputs.settings,
            inputs.seed,
        )
    entries = executor.run_jobs("Measuring the chamber", jobs)
    results = [(main_pairs[key], entry) for key, entry in entries.items() if entry]
    if not any(entry["party_sizes"].height > 2 for _, entry in results):
        return Supplement()
    tables = _build_tables(results) | {CHAMBER_VOCABULARY.name: corpus.vocabulary}
    measured, notices = {pair.summary.period for pair, _ in results}, []
    if missing := [summary.period.label for summary in corpus.summaries if summary.period not in measured]:
        notices.append(
            f"No {CHAMBER_POLARIZATION.name} in {format_list(missing, 5)}: no two parties have enough speakers."
        )
    return Supplement(tables, notices, {"chamber": describe_designs(designs)})


def _list_eligible_parties(summary: PeriodSummary) -> set[str]:
    speakers = summary.speakers.filter(pl.col("speaker_id").count().over("party") >= MIN_SPEAKERS_PER_PARTY)
    return set(speakers["party"])


def _measure_period(
    cache: Cache,
    vocabulary_key: str,
    groups: pl.DataFrame,
    designs: dict[PartyPair, SamplingDesign],
    settings: SpeechSettings,
    seed: int,
) -> CacheEntry:
    period = load_period_data(cache, vocabulary_key, groups, next(iter(designs)), settings)
    return dict(measure_chamber(period, settings, designs, seed).tables)


def _build_tables(results: list[tuple[PeriodPartyPair, CacheEntry]]) -> dict[str, pl.DataFrame]:
    """Return the tables of `results`, which are in the order of periods."""
    # The axes are those of the first full period with more than two parties, so new periods do not move them.
    priorities = [(entry["party_sizes"].height <= 2, pair.is_thin) for pair, entry in results]
    maps = build_party_map(
        [entry["party_distances"] for _, entry in results], priorities.index(min(priorities))
    )
    return {
        CHAMBER_POLARIZATION.name: pl.concat(
            CHAMBER_POLARIZATION.validate_frame(pair.add_period_columns(entry[CHAMBER_POLARIZATION.name]))
            for pair, entry in results
        ),
        PARTY_MAP.name: pl.concat(
            pair.add_period_columns(positions.join(entry["party_sizes"], on="party", maintain_order="left"))
            for (pair, entry), positions in zip(results, maps, strict=True)
        ),
    }
