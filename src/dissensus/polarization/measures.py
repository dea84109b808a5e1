"""Select the measures that a period's data supports, compute them, and build the `polarization` table."""

from dataclasses import replace

import numpy as np
import polars as pl

from dissensus.polarization.documents import MIN_SPEAKERS_PER_PARTY, SamplingDesign
from dissensus.polarization.examples import build_term_table, select_example_speeches
from dissensus.polarization.leave_out import estimate_leave_out
from dissensus.polarization.period import Estimate, PeriodCounts, PeriodData, PeriodResult, Speakers
from dissensus.polarization.score_tables import build_score_tables
from dissensus.polarization.speaker_cv import cross_validate_speakers
from dissensus.polarization.speech_cv import cross_validate_speeches
from dissensus.polarization.turnover import measure_turnover
from dissensus.settings.speeches import MeasureSettings

INFLUENCE_TABLE = "speaker_influence"
"""The unpublished table of `measure`, `speaker_id` and `influence`, from which `changes` is computed."""
MAIN_MEASURE = "new_speaker_accuracy"
_PERIOD_MEASURES = (MAIN_MEASURE, "office_adjusted_accuracy")
_TRANSFER_MEASURES = ("transfer_accuracy", "office_adjusted_transfer")
_SCHEMA = {
    "measure": pl.String,
    **dict.fromkeys(("value", "low", "high", "placebo"), pl.Float64),
    **dict.fromkeys(("n_speeches", "n_speakers", "n_training"), pl.Int64),
    "classifier": pl.String,
}

type _Outcomes = dict[str, Estimate | str]
"""Measure -> its estimate, or the reason why it cannot be computed."""


def get_unmeasurable_reason(speakers: pl.DataFrame, settings: MeasureSettings) -> str | None:
    """Return the reason why no measure can be computed for a period, or None.

    `speakers` has the columns `party` and `n_speeches`. Each party needs at least `settings.folds` speeches.
    """
    speech_counts = speakers.group_by("party").agg(pl.col("n_speeches").sum())["n_speeches"].to_list()
    if len(speech_counts) < 2:
        return "only one party spoke" if speech_counts else "neither party spoke"
    if min(speech_counts) < settings.folds:
        return f"a party has fewer speeches than the {settings.folds} folds"
    return None


def measure_period(
    period: PeriodData,
    settings: MeasureSettings,
    design: SamplingDesign,
    seed: int,
    office_directions: np.ndarray | None = None,
) -> PeriodResult:
    """Compute every measure that depends on one period only.

    Args:
        period: The speeches of two parties.
        settings: The measure settings.
        design: The sizes of the standardized measures.
        seed: Random seed.
        office_directions: The result of `estimate_office_directions`. If None, no measure is adjusted for office.

    Returns:
        The `polarization` and score tables, and the reason for each measure that cannot be computed.

    Raises:
        FitError: A logistic regression does not converge.
    """
    corrected = (
        () if settings.preset else (*_PERIOD_MEASURES[: 1 + (office_directions is not None)], "leave_out")
    )
    if reason := _get_speech_shortage_reason(period, settings):
        boosted = ("boosted_accuracy",) if settings.boosted else ()
        return PeriodResult(
            absent=dict.fromkeys(("speech_accuracy", "member_accuracy", *boosted, *corrected), reason)
        )

    speech_cv = cross_validate_speeches(period, settings, seed)
    outcomes: _Outcomes = dict(speech_cv.estimates)
    if reason := _get_speaker_shortage_reason(period.speakers):
        outcomes |= {name: reason for name in ("member_accuracy", *corrected) if name not in outcomes}
    elif corrected:
        outcomes |= measure_documents(
            period, period, settings, design, seed, office_directions, keep_models=True
        )
        leave_out = estimate_leave_out(period, settings.shuffles, seed)
        outcomes["leave_out"] = leave_out or "too few speakers use terms that others use"
    tables = build_score_tables(period, speech_cv)
    if isinstance(estimate := outcomes.get(MAIN_MEASURE), Estimate) and (models := estimate.models):
        coefficients = models.coefficients.mean(axis=0)
        tables["terms"] = build_term_table(period, coefficients, settings.top_terms, models.half_coefficients)
        tables["example_speeches"] = select_example_speeches(
            period, models, document_tokens=design.document_tokens, fold_count=settings.folds, seed=seed
        )
    else:
        tables["terms"] = build_term_table(
            period, speech_cv.coefficients[: len(period.terms)], settings.top_terms
        )
    return _build_result(period, outcomes, tables)


def measure_topic(
    period: PeriodData, settings: MeasureSettings, design: SamplingDesign, seed: int
) -> PeriodResult:
    """Compute `MAIN_MEASURE` alone on `period`, the speeches of one topic. Other parameters: see `measure_period`."""
    if reason := _get_speech_shortage_reason(period, settings) or _get_speaker_shortage_reason(
        period.speakers
    ):
        return PeriodResult(absent={MAIN_MEASURE: reason})
    return _build_result(period, measure_documents(period, period, settings, design, seed), {})


def measure_step(
    previous: PeriodCounts,
    current: PeriodCounts,
    settings: MeasureSettings,
    design: SamplingDesign,
    seed: int,
    office_directions: np.ndarray | None = None,
    *,
    transfer: bool,
    turnover: bool,
) -> PeriodResult:
    """Call `measure_transfer` if `transfer` and `measure_turnover` if `turnover`, with the other parameters."""
    arguments = previous, current, settings, design, seed
    first = measure_transfer(*arguments, office_directions) if transfer else PeriodResult()
    second = measure_turnover(*arguments) if turnover else PeriodResult()
    return PeriodResult(first.tables | second.tables, first.absent | second.absent)


def measure_transfer(
    previous: PeriodCounts,
    current: PeriodCounts,
    settings: MeasureSettings,
    design: SamplingDesign,
    seed: int,
    office_directions: np.ndarray | None = None,
) -> PeriodResult:
    """Compute `transfer_accuracy` and `office_adjusted_transfer` from `previous` to `current`.

    The other parameters, the result and the exceptions are those of `measure_period`. The result is empty under
    `settings.preset`.
    """
    if settings.preset:
        return PeriodResult()
    names = _TRANSFER_MEASURES[: 1 + (office_directions is not None)]
    for period, prefix in ((current, ""), (previous, "in the period before, ")):
        reason = _get_speech_shortage_reason(period, settings)
        if reason := reason or (_get_speaker_shortage_reason(period.speakers) if period.speakers else None):
            return PeriodResult(absent=dict.fromkeys(names, f"{prefix}{reason}"))
    if not np.any(previous.is_term_used & current.is_term_used):
        return PeriodResult(absent=dict.fromkeys(names, "it shares no terms with the period before"))
    return _build_result(
        current, measure_documents(previous, current, settings, design, seed, office_directions), {}
    )


def measure_documents(
    training: PeriodCounts,
    test: PeriodCounts,
    settings: MeasureSettings,
    design: SamplingDesign,
    seed: int,
    office_directions: np.ndarray | None = None,
    *,
    keep_models: bool = False,
) -> _Outcomes:
    """Compute the standardized measures on `test`, with models trained on `training`.

    These are the measures of one period if `training` is `test`, and else the transfer measures. With `keep_models`,
    the unadjusted estimate has its `models`. The other parameters and the exceptions are those of `measure_period`.

    Returns:
        Each measure's estimate, or the reason why it cannot be computed.
    """
    names = _PERIOD_MEASURES if training is test else _TRANSFER_MEASURES
    # Ministers speak by virtue of office alone, so the adjusted measure excludes their speeches.
    needs_own_models = design.office_training_size != design.training_size or any(
        period.rows["is_minister"].any() for period in (training, test)
    )

    def cross_validate(
        row_filter: pl.Expr, size: int | None, directions: np.ndarray | None, keep_models: bool
    ) -> list[Estimate | str]:
        options = design.document_tokens, settings.folds, seed, row_filter
        test_pools = test.pool_speakers(*options)
        training_pools = test_pools if training is test else training.pool_speakers(*options)
        for pools, prefix in ((test_pools, ""), (training_pools, "in the period before, ")):
            if pools.shortage_reason:
                return [prefix + pools.shortage_reason] * (1 + (directions is not None))
        estimates = cross_validate_speakers(
            training_pools,
            test_pools,
            training_size=size,
            speaker_documents=design.speaker_documents,
            repetition_count=settings.shuffles,
            office_directions=directions,
            rng=np.random.default_rng([seed, *names[0].encode()]),
            keep_models=keep_models,
        )
        if training.speakers is None or test.speakers is None:
            return [replace(each, low=None, high=None, placebo=None, influence=None) for each in estimates]
        return list(estimates)

    if office_directions is None or not needs_own_models:
        outcomes = cross_validate(pl.lit(True), design.training_size, office_directions, keep_models)
    else:
        outcomes = cross_validate(pl.lit(True), design.training_size, None, keep_models)
        outcomes += cross_validate(
            ~pl.col("is_minister"), design.office_training_size, office_directions, False
        )[1:]
    return dict(zip(names, outcomes, strict=False))


def _get_speech_shortage_reason(period: PeriodCounts, settings: MeasureSettings) -> str | None:
    if reason := get_unmeasurable_reason(period.speech_counts, settings):
        return reason
    return None if period.counts.nnz else "no speech uses a term of the vocabulary"


def _get_speaker_shortage_reason(speakers: Speakers | None) -> str | None:
    if speakers is None:
        return "the input names no speakers"
    return None if speakers.has_minimum_count else f"a party has fewer than {MIN_SPEAKERS_PER_PARTY} speakers"


def _build_result(period: PeriodCounts, outcomes: _Outcomes, tables: dict[str, pl.DataFrame]) -> PeriodResult:
    absent = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    estimates = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Estimate)}
    sizes = {
        "n_speeches": period.speech_counts["n_speeches"].sum(),
        "n_speakers": len(period.speakers) if period.speakers else None,
    }
    if rows := [{"measure": name, **vars(estimate), **sizes} for name, estimate in estimates.items()]:
        tables["polarization"] = pl.DataFrame(
            [[row[name] for name in _SCHEMA] for row in rows], _SCHEMA, orient="row"
        )
    if influences := [
        estimate.influence.with_columns(measure=pl.lit(name))
        for name, estimate in estimates.items()
        if estimate.influence is not None
    ]:
        tables[INFLUENCE_TABLE] = pl.concat(influences)
    return PeriodResult(tables, absent)
