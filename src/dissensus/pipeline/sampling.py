"""Which periods are thin, and the sampling design of each pair of parties."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import polars as pl

from dissensus.pipeline.selection import PartyPair
from dissensus.pipeline.speech_input import SpeechInput
from dissensus.pipeline.vocabulary import PeriodSummary
from dissensus.polarization import SamplingDesign, get_unmeasurable_reason
from dissensus.polarization.documents import (
    MIN_SPEAKERS_PER_PARTY,
    choose_document_size,
    compute_training_capacity,
    count_speaker_tokens,
    select_eligible_speakers,
)
from dissensus.settings import SpeechSettings

THIN_SHARE = 0.25


@dataclass(frozen=True)
class PeriodPartyPair:
    """One pair of parties in one period."""

    summary: PeriodSummary
    parties: PartyPair
    speech_count: int
    has_speakers: bool
    is_thin: bool
    skip_reason: str | None
    """Why no measure can be computed, judged from the speakers alone."""

    @property
    def groups(self) -> pl.DataFrame:
        """The period's speech groups of the two `parties`."""
        return self.summary.groups.filter(pl.col("party_label").is_in(self.parties))

    def add_period_columns(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return `frame` with the columns that identify and describe the period and the pair."""
        period = self.summary.period
        return frame.with_columns(
            period=pl.lit(period.label),
            period_order=period.order,
            party_a=pl.lit(self.parties[0]),
            party_b=pl.lit(self.parties[1]),
            start_date=pl.lit(period.start, pl.Date),
            end_date=pl.lit(period.end, pl.Date),
            complete=period.is_complete,
            thin=self.is_thin,
        )

    def count_tokens(self, *, include_ministers: bool = True) -> pl.DataFrame:
        """Return `count_speaker_tokens` of the two parties, without ministers' speeches unless `include_ministers`."""
        is_included = pl.col("party").is_in(self.parties) & (~pl.col("is_minister") | include_ministers)
        return count_speaker_tokens(self.summary.tokens.filter(is_included))


def build_period_pairs(
    summaries: list[PeriodSummary], parties: PartyPair, settings: SpeechSettings
) -> list[PeriodPartyPair]:
    """Return those of `summaries` in which one of `parties` spoke. `settings` decide which can be measured.

    A period is thin relative to the speech-weighted median period size. The unweighted median would be too low if most
    periods are small.
    """
    periods = []
    for summary in summaries:
        speakers = summary.speakers.filter(pl.col("party").is_in(parties))
        if speech_count := int(speakers["n_speeches"].sum()):
            speaker_count = min(speakers.filter(party=party)["speaker_id"].count() for party in parties)
            periods.append((summary, speakers, speech_count, speaker_count))
    if not periods:
        return []
    sizes = sorted((speech_count, speaker_count) for *_, speech_count, speaker_count in periods)
    totals = list(accumulate(speech_count for speech_count, _ in sizes))
    reference_speeches, reference_speakers = next(
        size for size, total in zip(sizes, totals, strict=True) if 2 * total >= totals[-1]
    )
    pairs = []
    for summary, speakers, speech_count, speaker_count in periods:
        has_speakers = not speakers["speaker_id"].has_nulls()
        is_thin = speech_count < THIN_SHARE * reference_speeches or (
            has_speakers and speaker_count < max(THIN_SHARE * reference_speakers, MIN_SPEAKERS_PER_PARTY)
        )
        skip_reason = get_unmeasurable_reason(speakers, settings)
        pairs.append(PeriodPartyPair(summary, parties, speech_count, has_speakers, is_thin, skip_reason))
    return pairs


def group_measurable_periods(pairs: list[PeriodPartyPair]) -> dict[PartyPair, list[PeriodPartyPair]]:
    """Return those of `pairs` that have no `skip_reason`, by their parties."""
    measurable: dict[PartyPair, list[PeriodPartyPair]] = {}
    for pair in pairs:
        if not pair.skip_reason:
            measurable.setdefault(pair.parties, []).append(pair)
    return measurable


def describe_designs(designs: dict[PartyPair, SamplingDesign]) -> dict[str, Any]:
    """Return the manifest's record of the non-empty `designs`, which `choose_designs` reads from a pinned run."""
    main_design = next(iter(designs.values()))
    return {
        "training_size": main_design.training_size or "all",
        "document_tokens": main_design.document_tokens,
        "speaker_documents": main_design.speaker_documents,
        "pairs": [
            {
                "parties": list(parties),
                "training_size": design.training_size,
                "office_training_size": design.office_training_size,
            }
            for parties, design in designs.items()
        ],
    }


def choose_designs(
    inputs: SpeechInput, periods: dict[PartyPair, list[PeriodPartyPair]]
) -> dict[PartyPair, SamplingDesign]:
    """Return the design of each pair in `periods` (its measurable periods), the pair with most speeches first.

    That pair sets the document length and the training size. A pair with a lower training capacity gets a smaller
    training size, without reducing that of the other pairs. The settings in `inputs` take precedence, then the values
    of a pinned vocabulary.
    """
    settings = inputs.settings
    ranked = sorted(
        periods,
        key=lambda parties: -sum(period.speech_count for period in periods[parties] if not period.is_thin),
    )
    full_periods = {parties: _select_full_periods(periods[parties]) for parties in ranked}
    pinned = [
        metadata
        for metadata in (inputs.pinned.metadata if inputs.pinned else ())
        if settings.document_tokens in (None, metadata["document_tokens"])
    ]
    if pinned:
        document_tokens, speaker_documents = pinned[0]["document_tokens"], pinned[0]["speaker_documents"]
    else:
        speaker_tokens = (period.count_tokens() for parties in ranked[:1] for period in full_periods[parties])
        document_tokens, speaker_documents = choose_document_size(speaker_tokens, settings.document_tokens)

    def compute_capacity(parties: PartyPair, limit: int | None, *, include_ministers: bool) -> int | None:
        capacities = (
            compute_training_capacity(
                period.count_tokens(include_ministers=include_ministers),
                document_tokens=document_tokens,
                speaker_documents=speaker_documents,
                fold_count=settings.folds,
                seed=inputs.seed,
            )
            for period in full_periods[parties]
        )
        return min(filter(None, [limit, *capacities]), default=None)

    pinned_pairs = {
        tuple(pair["parties"]): (pair["training_size"], pair["office_training_size"])
        for metadata in reversed(pinned)
        for pair in metadata["pairs"]
    }
    max_size = pinned[0]["pairs"][0]["training_size"] if pinned else None
    designs = {}
    for parties in ranked:
        if settings.training_size:
            size = office_size = None if settings.training_size == "all" else settings.training_size
        elif parties in pinned_pairs:
            size, office_size = pinned_pairs[parties]
        else:
            size = compute_capacity(parties, max_size, include_ministers=True)
            has_ministers = any(
                period.summary.tokens["is_minister"].any() for period in full_periods[parties]
            )
            office_size = compute_capacity(parties, size, include_ministers=False) if has_ministers else size
        max_size = max_size or size
        designs[parties] = SamplingDesign(document_tokens, speaker_documents, size, office_size)
    return designs


def shorten_documents(period: PeriodPartyPair, design: SamplingDesign) -> SamplingDesign:
    """Return `design`, with shorter documents if `period` is thin and too few speakers reach `document_tokens`.

    A thin period is displayed but never compared, so its document length can differ from that of other periods.
    """
    if not period.is_thin:
        return design
    speakers = period.count_tokens()
    eligible = select_eligible_speakers(speakers, design.document_tokens)
    if min(eligible.filter(party=party).height for party in period.parties) >= MIN_SPEAKERS_PER_PARTY:
        return design
    return replace(
        design, document_tokens=min(choose_document_size([speakers], None)[0], design.document_tokens)
    )


def _select_full_periods(periods: list[PeriodPartyPair]) -> list[PeriodPartyPair]:
    """Filter `periods` by has speakers, not thin and complete, in turn. Skip a filter that matches none."""
    periods = [period for period in periods if period.has_speakers] or periods
    periods = [period for period in periods if not period.is_thin] or periods
    return [period for period in periods if period.summary.period.is_complete] or periods
