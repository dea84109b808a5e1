"""The differences between runs that make their levels incomparable."""

from collections.abc import Iterator, Mapping
from typing import Any

from dissensus.report.data import RunData
from dissensus.report.formatting import format_enumeration
from dissensus.report.methods import describe_filter
from dissensus.report.titles import describe_body

_FIXED_TRAINING_SIZE_MEASURES = (
    "new_speaker_accuracy",
    "office_adjusted_accuracy",
    "transfer_accuracy",
    "office_adjusted_transfer",
)
_DIFFERENT_BODY_WARNING = (
    "Language, procedure and the length of speeches all move the level, so compare how the series move."
)
_SETTING_EFFECTS = {
    "speeches": {
        "preset": "words are weighted differently",
        "bigrams": "the classifiers see different terms",
        "stop_words": "the classifiers see different terms",
        "roles": "ministers and chairs are easy to recognise",
        "exclude_roles": "ministers and chairs are easy to recognise",
        "min_characters": "longer speeches are easier to classify",
        "group": "other groups are compared",
        "within": "other differences are held fixed",
        "filter": "other speeches are measured",
        "solver": "the paper's classifiers are fitted differently, which affects only the measures that use them",
        "classifiers": "speech accuracy comes from other classifiers",
        "folds": "more folds leave more to train on",
    },
    "votes": {
        "preset": "priors and the scale of salience differ",
        "dimensions": "entropy cannot exceed the log of this",
        "filter": "other roll calls are modelled",
        "period": "longer periods mix more issues",
        "method": "the intervals are made differently",
    },
}
_SETTINGS_OF_OLDER_RUNS: dict[str, Any] = {
    "group": "party",
    "within": [],
    "filter": {},
    "solver": "scikit-learn",
    "classifiers": {},
}
"""The values in effect in runs whose manifest lacks the setting."""


def find_comparability_warnings(runs: Mapping[str, RunData], measure: str | None) -> list[str]:
    """Return a warning for each difference between `runs` that affects the level of `measure` or of entropy."""
    warnings: list[str] = []
    for analysis, reasons in _SETTING_EFFECTS.items():
        metadata = {
            label: data.get_metadata(analysis)
            for label, data in runs.items()
            if analysis in data.run.manifests
        }
        warnings += (
            _compare_speech_metadata(runs, metadata, measure)
            if analysis == "speeches"
            else _compare_vote_metadata(metadata)
        )
        for name, reason in reasons.items():
            values = {
                label: (_SETTINGS_OF_OLDER_RUNS | runs[label].get_settings(analysis))[name]
                for label in metadata
            }
            warnings += _describe_difference(
                f"{analysis}.{name} differs", values, f"Levels are not comparable: {reason}."
            )
    return warnings


def _compare_speech_metadata(
    runs: Mapping[str, RunData], metadata: dict[str, Any], measure: str | None
) -> Iterator[str]:
    def collect_values(name: str) -> dict[str, Any]:
        return {label: values[name] for label, values in metadata.items()}

    sizes = {label: size or "all" for label, size in collect_values("training_size").items()}
    numbers = [size for size in sizes.values() if size != "all"]
    size_warning = "Accuracy rises with the amount of text trained on, so levels are not comparable."
    lengths = {label: values.get("document_tokens") for label, values in metadata.items()}
    if measure in _FIXED_TRAINING_SIZE_MEASURES:
        yield from _describe_difference(
            "The document length differs",
            {label: length or "whole speeches" for label, length in lengths.items()},
            "Longer documents are easier to classify, so levels are not comparable. Run each with --set "
            f"speeches.document_tokens={min(filter(None, lengths.values()), default=None)}.",
        )
        yield from _describe_difference(
            "speaker_documents differs",
            {label: values.get("speaker_documents") or "no limit" for label, values in metadata.items()},
            "Levels are not comparable: with more documents for each speaker, a model trains on fewer speakers.",
        )
        office_sizes = {label: _get_office_training_size(values) for label, values in metadata.items()}
        yield from _describe_difference(
            "office_training_size differs",
            {label: size for label, size in office_sizes.items() if size},
            "Accuracy rises with it, so the office-adjusted levels are not comparable.",
        )
    if measure in _FIXED_TRAINING_SIZE_MEASURES and numbers:
        remedy = f"Run each with --set speeches.training_size={min(numbers)}."
        yield from _describe_difference("The training size differs", sizes, f"{size_warning} {remedy}")
    elif measure != "leave_out":
        median_sizes = {
            label: _compute_median_size(periods) for label, periods in collect_values("periods").items()
        }
        if median_sizes and max(median_sizes.values()) > 1.1 * min(median_sizes.values()):
            yield from _describe_difference(
                "Each period trains on all its speeches, whose median number differs",
                median_sizes,
                size_warning,
            )
    yield from _describe_difference(
        "The bodies differ",
        {
            label: describe_body(runs[label], "speeches") if bodies else "unnamed"
            for label, bodies in collect_values("bodies").items()
        },
        _DIFFERENT_BODY_WARNING,
    )
    if not all(collect_values("bodies").values()):
        yield from _describe_difference(
            "The parties differ",
            collect_values("parties"),
            f"The parliaments may too. {_DIFFERENT_BODY_WARNING}",
        )
    yield from _describe_difference(
        "The periods differ", collect_values("period"), "Longer periods mix more topics and speakers."
    )
    vocabularies = {
        label: runs[label].run.manifests["speeches"]["tables"]["vocabulary"] for label in metadata
    }
    if len({entry["sha256"] for entry in vocabularies.values()}) > 1:
        terms = "; ".join(f"{label}: {entry['rows']:,} terms" for label, entry in vocabularies.items())
        yield (
            f"The vocabularies or their weights differ ({terms}), which moves levels. Within one language, "
            "speeches.vocabulary_from gives runs the same."
        )


def _get_office_training_size(metadata: dict[str, Any]) -> int | None:
    """Return the office-adjusted training size of the leading pair in `metadata`, or None if it has none."""
    return next((pair.get("office_training_size") for pair in metadata.get("pairs", ())), None)


def _compute_median_size(periods: dict[str, Any]) -> int:
    return sorted(period["n_speeches"] for period in periods.values())[len(periods) // 2]


def _compare_vote_metadata(metadata: dict[str, Any]) -> Iterator[str]:
    if unconverged := [label for label, values in metadata.items() if not values["diagnostics"]["converged"]]:
        yield f"The vote model has not converged in {format_enumeration(unconverged)}."
    yield from _describe_difference(
        "votes.drift differs",
        {label: values["diagnostics"].get("drift", False) for label, values in metadata.items()},
        "Levels are not comparable: fixed ideal points need more dimensions to imitate movement.",
    )
    yield from _describe_difference(
        "The definition of entropy differs",
        {
            label: "current" if "drift" in values["diagnostics"] else "version 0.1"
            for label, values in metadata.items()
        },
        "Levels are not comparable, even with votes.drift = false: a dimension that is absent from a period no longer "
        "adds to its entropy. Run the older input again.",
    )
    yield from _describe_difference(
        "The votes differ in number",
        {label: values["rows_used"] for label, values in metadata.items()},
        "More votes reveal more dimensions, which raises entropy.",
    )


def _describe_difference(subject: str, values: Mapping[str, Any], consequence: str) -> Iterator[str]:
    if len({_get_comparison_key(value) for value in values.values()}) > 1:
        yield (
            f"{subject} ({'; '.join(f'{label}: {_format_value(value)}' for label, value in values.items())}). "
            f"{consequence}"
        )


def _get_comparison_key(value: Any) -> str:
    """Return a string that is equal for values that differ only in the order of their items."""
    if isinstance(value, dict):
        return repr(sorted((key, _get_comparison_key(item)) for key, item in value.items()))
    return repr(sorted(value) if isinstance(value, list) else value)


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return describe_filter(value) or "none"
    if isinstance(value, list):
        return format_enumeration(value) or "none"
    return (
        f"{value:,}" if type(value) is int else str(value).lower() if value in (None, True, False) else value
    )
