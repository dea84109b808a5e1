"""Speech stage 6: assemble the periods' results into tables, detect breaks, and reconcile the row counts."""

from collections import Counter, defaultdict
from datetime import date
from functools import partial
from typing import Any

import polars as pl

from dissensus.io.series import read_outside_series
from dissensus.pipeline.analysis import AnalysisResult, TablePart
from dissensus.pipeline.measures import IN_MEMORY_TABLES, Measurements, PairResult, Supplement
from dissensus.pipeline.partitions import SpeechPartitions
from dissensus.pipeline.sampling import describe_designs
from dissensus.pipeline.selection import Selection
from dissensus.pipeline.speech_filter import build_too_little_data_error
from dissensus.pipeline.speech_input import SpeechInput
from dissensus.polarization.breaks import MIN_PERIOD_COUNT, find_breaks
from dissensus.polarization.changes import SIGNIFICANCE_LEVEL, estimate_changes
from dissensus.polarization.measures import INFLUENCE_TABLE, MAIN_MEASURE
from dissensus.polarization.outside import match_outside_series
from dissensus.polarization.turnover import TURNOVER_TABLES, decompose_step
from dissensus.store.cache import Cache, compute_digest
from dissensus.store.schemas.speech_questions import TURNOVER
from dissensus.store.schemas.speeches import CHANGES, POLARIZATION, SPEECH_SCORES


def build_speech_tables(
    inputs: SpeechInput,
    cache: Cache,
    partitions: SpeechPartitions,
    measurements: Measurements,
    *supplements: Supplement,
) -> AnalysisResult:
    """Return the tables of `measurements` and `supplements`, with the notices and the manifest's metadata.

    `inputs` and `partitions` describe what was read. `speech_scores` is loaded from `cache` when it is written.
    Raises TooLittleDataError if no period could be measured.
    """
    corpus, selection, outside_settings = (
        measurements.corpus,
        measurements.corpus.selection,
        inputs.settings.outside,
    )
    results = [result for result in measurements.period_results if not result.entry["skip_reason"]]
    rows_used, excluded = _count_used_speeches(measurements, results)
    if not results:
        reasons = {pair.skip_reason for pair in measurements.pairs}
        if len(corpus.summaries) > 1 and len(reasons) == 1 and None not in reasons:
            raise build_too_little_data_error(
                f"no period can be measured, since in each {reasons.pop()}. Longer periods may help, up to "
                'speeches.period = "all"',
                selection.excluded,
            )
        raise build_too_little_data_error("no period can be measured", excluded)

    tables: dict[str, list[TablePart]] = {
        name: [
            result.pair.add_period_columns(result.entry[name]) for result in results if name in result.entry
        ]
        for name in IN_MEMORY_TABLES
    }
    tables[SPEECH_SCORES.name] = [partial(_load_speech_scores, cache, result) for result in results]
    results += measurements.step_results
    polarization = pl.concat(
        POLARIZATION.validate_frame(result.pair.add_period_columns(result.entry[POLARIZATION.name]))
        for result in results
        if POLARIZATION.name in result.entry
    ).sort("party_a", "party_b", "period_order", "measure")
    breaks, notices = _detect_breaks(polarization)
    changes = _build_changes(polarization, results, inputs.settings.events)
    notices += [
        f"The event {label!r} ({day}) was not tested: that takes a full period before it and one after it."
        for label, day in inputs.settings.events.items()
        if changes.filter(kind="event", label=label).is_empty()
    ]
    tables |= {POLARIZATION.name: [polarization], "breaks": breaks, "vocabulary": [corpus.vocabulary]}
    tables[CHANGES.name] = [changes]
    if turnover := _build_turnover(changes, measurements):
        tables[TURNOVER.name] = turnover
    tables |= {name: [table] for supplement in supplements for name, table in supplement.tables.items()}
    notices += [*supplement.notices for supplement in supplements]
    outside = None
    if outside_settings.path:
        outside = read_outside_series(outside_settings.path, outside_settings, selection.parties)
        matches, correlations = match_outside_series(outside, polarization)
        tables |= {"outside_series": [matches], "outside_correlations": [correlations]}
        if correlations.is_empty():
            notices.append("Too few dates of the outside series lie near a full period to correlate the two.")

    if skipped_periods := [reason for reason in sorted(excluded) if reason.startswith("period ")]:
        suffix = (
            f", and {len(skipped_periods) - 1} more. `exclusions` lists them" if skipped_periods[1:] else ""
        )
        notices.append(f"Excluded: {skipped_periods[0]}{suffix}.")
    missing_measures = _describe_missing_measures(results)
    excluded.update(dict.fromkeys(missing_measures, 0))
    notices = [*selection.notices, *(f"{text[0].upper()}{text[1:]}." for text in missing_measures), *notices]
    metadata = {
        "bodies": selection.bodies,
        "parties": selection.parties,
        "period": selection.period_kind,
        "tokenizer_version": inputs.tokenizer_version,
        "min_documents": corpus.min_documents,
        "vocabulary_from": inputs.pinned.run_id if inputs.pinned else None,
        **_get_design_metadata(measurements),
        **{**supplement.metadata for supplement in supplements},
        "governments": selection.governments,
        "periods": {
            period.label: _get_period_metadata(period.label, selection) for period in selection.periods
        },
        "tables_given": {
            "members": compute_digest(inputs.roster.fingerprint),
            "calendar": compute_digest(inputs.calendar),
            "governments": compute_digest(inputs.governments),
            "outside": compute_digest(outside),
        },
    }
    result = AnalysisResult("speeches", tables, partitions.rows_read, rows_used, excluded, notices, metadata)
    return result.add_inventory(inputs.inventory, partitions.skipped)


def _count_used_speeches(measurements: Measurements, results: list[PairResult]) -> tuple[int, Counter[str]]:
    """Return the used count and the exclusions. A speech is used if a pair with its party is in `results`."""
    selection = measurements.corpus.selection
    used = {
        (result.pair.summary.period.label, party): result.pair.summary.count_speeches(party)
        for result in results
        for party in result.pair.parties
    }
    job_reasons = {
        (result.pair.summary.period.label, result.pair.parties): result.entry["skip_reason"]
        for result in measurements.period_results
    }
    excluded, counted = selection.excluded.copy(), set(used)
    for pair in measurements.pairs:
        label = pair.summary.period.label
        if reason := pair.skip_reason or job_reasons[label, pair.parties]:
            suffix = f" ({' and '.join(pair.parties)})" if len(selection.party_pairs) > 1 else ""
            uncounted = [party for party in pair.parties if (label, party) not in counted]
            excluded[f"period {label}{suffix}: {reason}"] = sum(map(pair.summary.count_speeches, uncounted))
            counted |= {(label, party) for party in uncounted}
    return sum(used.values()), excluded


def _load_speech_scores(cache: Cache, result: PairResult) -> pl.DataFrame:
    return result.pair.add_period_columns(
        cache.get(result.cache_key, [SPEECH_SCORES.name])[SPEECH_SCORES.name]
    )


def _detect_breaks(polarization: pl.DataFrame) -> tuple[list[TablePart], list[str]]:
    """Return the significant breaks in each series of `polarization`, and any notices."""
    rows: list[TablePart] = []
    full_periods = polarization.filter("complete", ~pl.col("thin"))
    eligible = full_periods.filter(pl.len().over("party_a", "party_b", "measure") >= MIN_PERIOD_COUNT)
    for _, series in eligible.group_by("party_a", "party_b", "measure", maintain_order=True):
        periods = series["period"]
        rows += [
            series[shift.index - 1].with_columns(
                low=pl.lit(periods[shift.low - 1]),
                high=pl.lit(periods[shift.high - 1]),
                mean_before=shift.mean_before,
                mean_after=shift.mean_after,
                p_value=shift.p_value,
            )
            for shift in find_breaks(series["value"], max_p_value=SIGNIFICANCE_LEVEL).breaks
        ]
    if eligible.is_empty():
        return rows, [f"No breaks were looked for: that takes {MIN_PERIOD_COUNT} full periods."]
    return rows, []


def _build_changes(
    polarization: pl.DataFrame, results: list[PairResult], events: dict[str, date]
) -> pl.DataFrame:
    influences: dict[tuple[str, ...], dict[str, pl.DataFrame]] = defaultdict(dict)
    for result in results:
        if INFLUENCE_TABLE in result.entry:
            for (measure,), frame in result.entry[INFLUENCE_TABLE].group_by("measure"):
                influences[*result.pair.parties, measure][result.pair.summary.period.label] = frame
    columns = ("party_a", "party_b", "measure")
    rows = [
        dict(zip(columns, key, strict=True)) | row
        for key, series in polarization.group_by(columns, maintain_order=True)
        for row in estimate_changes(series, influences[key], events)
    ]
    return pl.DataFrame(rows, CHANGES.create_empty_frame().schema)


def _build_turnover(changes: pl.DataFrame, measurements: Measurements) -> list[TablePart]:
    """Return the components of each step of the main measure in `changes` that `measurements` can split."""
    influences = {
        (result.pair.parties, result.pair.summary.period.label): influence
        for result in measurements.period_results
        if (influence := result.main_influence) is not None
    }
    entries = {
        (result.pair.parties, result.pair.summary.period.label): result.entry
        for result in measurements.step_results
        if TURNOVER_TABLES[0] in result.entry
    }
    rows: list[TablePart] = []
    for step in changes.filter(kind="step", measure=MAIN_MEASURE).iter_slices(1):
        row = step.row(0, named=True)
        before, after = (((row["party_a"], row["party_b"]), row[name]) for name in ("first_period", "period"))
        if after in entries:
            components = decompose_step(
                row["estimate"], (influences[before], influences[after]), entries[after]
            )
            rows.append(
                components.join(step.drop("estimate", "low", "high"), how="cross", maintain_order="left")
            )
    return rows


def _get_design_metadata(measurements: Measurements) -> dict[str, Any]:
    """Return the manifest's record of the designs in `measurements`, which `vocabulary_from` reuses."""
    metadata = describe_designs(measurements.designs)
    for pair, parties in zip(metadata["pairs"], measurements.designs, strict=True):
        office = measurements.adjustments[parties]
        pair |= {
            "office": office.status,
            "governing_party": office.governing_party,
            "office_periods": list(office.periods),
            "office_periods_final": office.is_final,
        }
    return metadata


def _describe_missing_measures(results: list[PairResult]) -> list[str]:
    """Return one exclusion reason per set of measures that `results` lack in the same periods for one cause."""
    periods: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for result in results:
        for measure, reason in result.entry["missing_measures"].items():
            periods[measure, reason][result.pair.summary.period.label] = None
    measures: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (measure, reason), labels in periods.items():
        measures[", ".join(labels) if len(labels) <= 4 else f"{len(labels)} periods", reason].append(measure)
    return [
        f"no {', '.join(names)} in {labels}: {reason.rstrip('.')}"
        for (labels, reason), names in measures.items()
    ]


def _get_period_metadata(label: str, selection: Selection) -> dict[str, Any]:
    groups = selection.groups.filter(period=label)
    formats = groups.group_by("format").agg(pl.col("n_speeches").sum()).sort("n_speeches", "format")
    return {"n_speeches": groups["n_speeches"].sum(), "format": formats["format"][-1]}
