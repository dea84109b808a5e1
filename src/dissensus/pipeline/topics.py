"""Optional speech stage: measure each topic in each period, with one sampling design for all topics."""

from collections import defaultdict
from dataclasses import asdict, replace
from functools import partial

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
    shorten_documents,
)
from dissensus.pipeline.selection import PartyPair
from dissensus.pipeline.speech_input import SpeechInput
from dissensus.pipeline.vocabulary import Corpus, PeriodSummary, load_period_data
from dissensus.polarization import SamplingDesign
from dissensus.polarization.measures import MAIN_MEASURE, measure_topic
from dissensus.settings import SpeechSettings
from dissensus.store.cache import Cache, CacheEntry, compute_digest
from dissensus.store.schemas.speech_questions import TOPIC_POLARIZATION
from dissensus.store.schemas.speeches import POLARIZATION


def measure_topics(inputs: SpeechInput, executor: CachedExecutor, corpus: Corpus) -> Supplement:
    """Return `topic_polarization` for the topics of `corpus`, measured on `executor` with the settings of `inputs`.

    One topic in one period is treated as a period: it is thin, and sets the design, relative to all the others.
    """
    settings, columns = inputs.settings, corpus.selection.topics
    summaries = [_select_topic(summary, *topic) for summary in corpus.summaries for topic in columns.items()]
    pairs = [*build_period_pairs(summaries, parties, settings) for parties in corpus.selection.party_pairs]
    measurable = group_measurable_periods(pairs)
    designs = choose_designs(inputs.select_pinned_design("topics"), measurable)
    # One job measures all topics of a period, which it loads once.
    batches: dict[tuple[PartyPair, int], dict[str, PeriodPartyPair]] = defaultdict(dict)
    for pair in (*periods for periods in measurable.values()):
        batches[pair.parties, pair.summary.period.order][pair.summary.topic or ""] = pair
    jobs, batches_by_key, digest = {}, {}, compute_measure_digest(inputs, corpus)
    for (parties, _), batch in batches.items():
        topic_designs = {
            columns[topic]: shorten_documents(pair, designs[parties]) for topic, pair in batch.items()
        }
        pair = next(iter(batch.values()))
        options = {column: asdict(design) for column, design in topic_designs.items()}
        key = f"topics/{compute_digest(digest, pair.summary.fingerprint, parties, options)}"
        batches_by_key[key] = batch
        jobs[key] = partial(
            _measure_period_topics,
            executor.cache,
            corpus.vocabulary_key,
            pair.groups,
            parties,
            topic_designs,
            settings,
            inputs.seed,
        )
    entries = executor.run_jobs("Measuring topics", jobs)
    rows = [
        TOPIC_POLARIZATION.validate_frame(
            pair.add_period_columns(entries[key][columns[topic]]).with_columns(topic=pl.lit(topic))
        )
        for key, batch in batches_by_key.items()
        for topic, pair in batch.items()
        if columns[topic] in entries[key]
    ]
    table = pl.concat([TOPIC_POLARIZATION.create_empty_frame(), *rows]).sort(
        "party_a", "party_b", "topic", "period_order"
    )
    notices = []
    if incomplete := [
        topic for topic in columns if table.filter(topic=topic)["period"].n_unique() < len(corpus.summaries)
    ]:
        notices.append(
            f"Some periods have no {MAIN_MEASURE} for {format_list(incomplete, 5)}: too few named speakers of a party "
            "spoke on the topic. Longer periods may help."
        )
    return Supplement(
        {TOPIC_POLARIZATION.name: table}, notices, {"topics": describe_designs(designs)} if designs else {}
    )


def _select_topic(summary: PeriodSummary, topic: str, column: str) -> PeriodSummary:
    """Return `summary` with the `speakers` and `tokens` of `topic`, whose speeches the boolean `column` marks."""
    tokens = summary.tokens.filter(column)
    speakers = tokens.group_by("party", "speaker_id").agg(pl.col("n_speeches").sum())
    return replace(summary, topic=topic, speakers=speakers, tokens=tokens)


def _measure_period_topics(
    cache: Cache,
    vocabulary_key: str,
    groups: pl.DataFrame,
    parties: PartyPair,
    designs: dict[str, SamplingDesign],
    settings: SpeechSettings,
    seed: int,
) -> CacheEntry:
    """Return the row of `polarization` for each topic column in `designs` that can be measured."""
    period = load_period_data(cache, vocabulary_key, groups, parties, settings)
    results = {
        column: measure_topic(period.select_rows(pl.col(column)), settings, design, seed)
        for column, design in designs.items()
    }
    return {column: result.tables[POLARIZATION.name] for column, result in results.items() if result.tables}
