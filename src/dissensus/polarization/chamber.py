"""The polarization of a chamber of several parties: the mean of `new_speaker_accuracy` over its pairs."""

import math
from collections.abc import Mapping

import numpy as np
import polars as pl

from dissensus.polarization.documents import SamplingDesign
from dissensus.polarization.intervals import compute_accuracy_interval
from dissensus.polarization.party_map import estimate_party_distances
from dissensus.polarization.period import PeriodData, PeriodResult
from dissensus.polarization.speaker_cv import cross_validate_speakers, sum_influence
from dissensus.settings.speeches import MeasureSettings

_MAX_SAMPLE_COUNT = 2
"""Training samples per repetition. With 2 half samples, 2 shuffles and 10 folds, the 60 fits use 4 solver batches."""


def measure_chamber(
    period: PeriodData,
    settings: MeasureSettings,
    designs: Mapping[tuple[str, str], SamplingDesign],
    seed: int,
) -> PeriodResult:
    """Measure all pairs of parties in one period.

    A pair's weight is the product of its parties' speaker counts, so the value is the expected accuracy for two
    speakers drawn from different parties. Each speaker is scored against every other party, so a pair needs fewer
    repetitions the more parties there are.

    Args:
        period: The speeches of all the parties, with speakers.
        settings: The measure settings.
        designs: The design of each pair to measure. All have the same document length.
        seed: Random seed.

    Returns:
        One row of `chamber_polarization` and the `party_distances` of `estimate_party_distances`, with `party_sizes`.
        If no pair has enough speakers, the reason instead.
    """
    document_tokens = next(iter(designs.values())).document_tokens
    pools = period.pool_speakers(document_tokens, settings.folds, seed, pl.lit(True))
    pairs = {parties: pair for parties in designs if not (pair := pools.select_pair(parties)).shortage_reason}
    if not pairs:
        return PeriodResult(absent={"chamber_polarization": "no two parties have enough speakers"})
    rows = period.rows.filter(pl.col("party").is_in({*parties for parties in pairs}))
    sizes = rows.group_by("party").agg(n_speakers=pl.col("speaker_id").n_unique()).sort("party")
    speaker_counts = dict(sizes.rows())
    weights = np.array([speaker_counts[first] * speaker_counts[second] for first, second in pairs], float)
    weights /= weights.sum()
    rng = np.random.default_rng([seed, *b"chamber"])
    estimates = [
        cross_validate_speakers(
            pair,
            pair,
            training_size=designs[parties].training_size,
            speaker_documents=designs[parties].speaker_documents,
            repetition_count=math.ceil(settings.shuffles / sizes.height),
            office_directions=None,
            rng=rng,
            max_sample_count=_MAX_SAMPLE_COUNT,
        )[0]
        for parties, pair in pairs.items()
    ]
    influences = pl.concat(
        estimate.influence.with_columns(weight * pl.col("influence"))
        for weight, estimate in zip(weights, estimates, strict=True)
        if estimate.influence is not None
    )
    influence = sum_influence(influences["speaker_id"], influences["influence"].to_numpy())["influence"]
    value = min(float(weights @ [estimate.value for estimate in estimates]), 1.0)
    low, high = compute_accuracy_interval(value, influence.to_numpy(), np.ones(len(influence)))
    placebos = np.ma.masked_invalid(np.array([estimate.placebo for estimate in estimates], float))
    row = {
        "value": value,
        "low": low,
        "high": high,
        "placebo": float(np.ma.average(placebos, weights=weights)) if placebos.count() else None,
        "n_parties": sizes.height,
        "n_speeches": rows.height,
        "n_speakers": rows["speaker_id"].n_unique(),
    }
    return PeriodResult(
        {
            "chamber_polarization": pl.DataFrame([row]),
            "party_sizes": sizes,
            "party_distances": estimate_party_distances(pools, list(pairs), rng),
        }
    )
