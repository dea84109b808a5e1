"""Split a step in `new_speaker_accuracy` into adaptation and replacement.

Adaptation is the step in a chamber of the continuing speakers alone, and replacement is the rest (the decomposition of
Melitz and Polanec 2015). The models are trained again on those speakers. Scoring them with the whole chamber's models
would be biased: more extreme new speakers improve the models, which raises the accuracy on unchanged speakers.

The continuing speakers may not fill a training sample, and accuracy depends on its size. The whole chamber is therefore
measured again too, at their size and on the same documents. The difference between its step and the published one is
divided between the components in proportion to their squares.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from dissensus.polarization.changes import estimate_paired_error
from dissensus.polarization.documents import MIN_SPEAKERS_PER_PARTY, SamplingDesign, SpeakerPools
from dissensus.polarization.period import PeriodCounts, PeriodResult
from dissensus.polarization.speaker_cv import score_held_out, summarize_scores
from dissensus.polarization.strata import index_labels
from dissensus.polarization.training_samples import draw_training_sample
from dissensus.settings.speeches import MeasureSettings

TURNOVER_TABLES = ("turnover_steps", "turnover_influence")
"""The unpublished tables from which `decompose_step` computes `turnover`."""
_REPETITION_COUNT, _SAMPLE_COUNT = 2, 2
_MAX_NAMESAKE_SHARE = 0.25


def measure_turnover(
    previous: PeriodCounts,
    current: PeriodCounts,
    settings: MeasureSettings,
    design: SamplingDesign,
    seed: int,
) -> PeriodResult:
    """Measure the step from `previous` to `current` among all speakers and among the continuing ones.

    Both periods have a `new_speaker_accuracy` under `settings`, `design` and `seed`.

    Returns:
        `TURNOVER_TABLES`, or the reason why the step cannot be split. The first has one row, with the speaker counts
        and the steps `all` and `continuing`; these are absent if everyone or no one continues. The second has each
        speaker's influence on the two steps.
    """
    if _has_changed_ids(previous, current):
        return PeriodResult(absent={"turnover": "speakers have the same names but other ids than before"})
    periods = [
        period.pool_speakers(design.document_tokens, settings.folds, seed, pl.lit(True))
        for period in (previous, current)
    ]
    members = [pools.parties + "\n" + pools.speaker_ids for pools in periods]
    masks = [own.is_in(other.implode()).to_numpy() for own, other in (members, members[::-1])]
    counts = {
        "n_continuing": members[0].filter(masks[0]).n_unique(),
        "n_leaving": members[0].filter(~masks[0]).n_unique(),
        "n_entering": members[1].filter(~masks[1]).n_unique(),
    }
    if not counts["n_continuing"] or not counts["n_leaving"] + counts["n_entering"]:
        return PeriodResult({TURNOVER_TABLES[0]: pl.DataFrame([counts])})
    masks = [pools.restrict_to_mixed_strata(mask) for pools, mask in zip(periods, masks, strict=True)]
    continuing = [pools.select_speakers(mask) for pools, mask in zip(periods, masks, strict=True)]
    if any(pools.shortage_reason for pools in continuing):
        return PeriodResult(absent={"turnover": "too few speakers of a party are also in the period before"})
    capacity = min(pools.compute_capacity(design.speaker_documents) for pools in continuing)
    design = replace(design, training_size=min(capacity, design.training_size or capacity))

    # A speaker has the same rank in both periods, so that the choice of training speakers cancels in the steps.
    rng = np.random.default_rng([seed, *b"turnover"])
    speakers = index_labels(pl.concat(members))
    ranks = rng.random((_REPETITION_COUNT, _SAMPLE_COUNT, speakers.max() + 1))[..., speakers]
    steps, influences = dict.fromkeys(("all", "continuing"), 0.0), []
    for sign, pools, mask, period_ranks in zip(
        (-1, 1), periods, masks, np.split(ranks, [len(members[0])], axis=-1), strict=True
    ):
        for scope, (value, influence) in zip(
            steps, _measure_scopes(pools, mask, period_ranks, design), strict=True
        ):
            steps[scope] += sign * value
            influences.append(influence.with_columns(sign * pl.col("influence"), scope=pl.lit(scope)))
    tables = pl.DataFrame([counts | steps]), pl.concat(influences)
    return PeriodResult(dict(zip(TURNOVER_TABLES, tables, strict=True)))


def _has_changed_ids(previous: PeriodCounts, current: PeriodCounts) -> bool:
    """Return whether many of the names in both `previous` and `current` have other ids in one than in the other.

    Ids that are issued for each term change in the middle of an election year, so some of them still continue.
    """
    first, second = (
        period.rows.group_by(name=pl.col("speaker").str.to_lowercase()).agg(
            pl.col("speaker_id").unique().sort()
        )
        for period in (previous, current)
    )
    shared = first.join(second, on="name")
    changed_count = shared.filter(pl.col("speaker_id") != pl.col("speaker_id_right")).height
    return changed_count >= max(_MAX_NAMESAKE_SHARE * shared.height, MIN_SPEAKERS_PER_PARTY)


def _measure_scopes(
    pools: SpeakerPools,
    is_continuing: np.ndarray,
    ranks: np.ndarray,
    design: SamplingDesign,
) -> list[tuple[float, pl.DataFrame]]:
    """Return `summarize_scores` for all of `pools`, then for the continuing speakers alone."""
    repetitions = []
    for repetition, sample_ranks in enumerate(ranks):
        samples = [
            draw_training_sample(
                pools,
                pools.labels,
                speaker_ranks,
                folds=np.unique(pools.folds),
                training_size=design.training_size,
                speaker_documents=design.speaker_documents,
            )
            for speaker_ranks in (*sample_ranks, *np.where(is_continuing, sample_ranks, -1))
        ]
        samples += samples[-1].split_speakers(repetition, len(ranks))
        scores = score_held_out(pools, pools, samples, None, repetition)
        repetitions.append(pools.sign_scores(scores.test[0], pools.labels))
    all_scores, continuing_scores, half_scores = np.split(np.stack(repetitions), [_SAMPLE_COUNT, -2], axis=1)
    documents = is_continuing[pools.document_speakers]
    return [
        summarize_scores(pools, all_scores, half_scores),
        summarize_scores(
            pools.select_speakers(is_continuing),
            continuing_scores[..., documents],
            half_scores[..., documents],
        ),
    ]


def decompose_step(
    step: float, influences: tuple[pl.DataFrame, pl.DataFrame], tables: dict[str, pl.DataFrame]
) -> pl.DataFrame:
    """Split `step` into components that add up to it.

    Args:
        step: The later value of `new_speaker_accuracy` minus the earlier.
        influences: The speakers' influences on the earlier and on the later value.
        tables: The tables of `measure_turnover`.

    Returns:
        Two rows of `component`, `estimate`, `low`, `high` and the speaker counts.
    """
    row = tables[TURNOVER_TABLES[0]].row(0, named=True)
    # Each component is a weighted sum of the published step and the two remeasured ones.
    steps, frames = np.array([step, row.pop("all", 0), row.pop("continuing", 0)]), list(influences)
    if TURNOVER_TABLES[1] in tables:
        frames += [tables[TURNOVER_TABLES[1]].filter(scope=scope) for scope in ("all", "continuing")]
        share = steps[2] ** 2 / (steps[2] ** 2 + (steps[1] - steps[2]) ** 2 or 1)
        adaptation = np.array([share, -share, 1])
    else:
        adaptation = np.array([float(row["n_continuing"] > 0), 0, 0])
    rows = []
    for component, weights in (("adaptation", adaptation), ("replacement", [1, 0, 0] - adaptation)):
        estimate, half_width = float(weights @ steps), 0.0
        if weights.any():
            frame_weights = np.append(-weights[0], weights)[: len(frames)]
            half_width = estimate_paired_error(frames, frame_weights).compute_half_width()
        interval = {"estimate": estimate, "low": estimate - half_width, "high": estimate + half_width}
        rows.append({"component": component} | interval | row)
    return pl.DataFrame(rows)
