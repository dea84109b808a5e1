"""Label speech groups with what a run compares: the values of `speeches.group`, the strata and the topics.

The later stages call the compared values parties, whichever column they come from.
"""

import polars as pl

from dissensus.errors import SettingsError
from dissensus.io.columns import format_list
from dissensus.io.filters import describe_mismatch
from dissensus.io.values import MISSING_VALUE_LABELS, fold_label
from dissensus.pipeline.attributes import get_keyword_column, get_labels
from dissensus.pipeline.parties import get_party_keys, is_party_label, list_party_labels
from dissensus.pipeline.speech_filter import SpeechFilter, build_too_little_data_error
from dissensus.settings import SpeechSettings

MAX_TOPICS = 50
_MAX_SHARE_WITHOUT_VALUE = 0.05
_TOPIC_PREFIX = "topic:"


def list_comparison_columns(frame: pl.DataFrame) -> list[str]:
    """Return the columns of `frame` that `add_strata` and `add_topics` added."""
    return [name for name in frame.columns if name == "stratum" or name.startswith(_TOPIC_PREFIX)]


def add_party_labels(speeches: SpeechFilter, settings: SpeechSettings) -> None:
    """Add `party_label`, the value of `settings.group`, and drop the `speeches` without one.

    If `settings.parties` are parties but the group is another column, the speeches of other parties are dropped first.
    """
    labels = (
        get_labels(speeches.groups, settings.group, settings.party_aliases).drop_nulls().unique().to_list()
    )
    if settings.parties and not settings.compares_parties and not has_configured_label(settings, labels):
        parties = get_labels(speeches.groups, "party", settings.party_aliases)
        if has_configured_label(settings, known := parties.drop_nulls().unique().sort().to_list()):
            is_selected = parties.is_in(_match_parties(settings, known, "party")).fill_null(False)
            speeches.drop_groups("another party", ~pl.lit(is_selected))
        else:
            _match_parties(settings, sorted(labels), settings.group)
    _add_labels(speeches, settings.group, "party_label", settings)


def has_configured_label(settings: SpeechSettings, labels: list[str]) -> bool:
    """Return whether any of `settings.parties` is one of `labels`."""
    keys = get_party_keys(settings.parties, settings.party_aliases).values()
    return not set(keys).isdisjoint(map(fold_label, labels))


def add_strata(speeches: SpeechFilter, settings: SpeechSettings) -> None:
    """Add `stratum`, the combined values of `settings.within`, and drop the `speeches` that lack one of them."""
    if not settings.within:
        return
    columns = [f"within:{index}" for index in range(len(settings.within))]
    for name, column in zip(settings.within, columns, strict=True):
        _add_labels(speeches, name, column, settings)
        if "NA" in speeches.groups[column]:
            speeches.notices.append(
                f"speeches.within: the {name} 'NA' is a stratum. If it means a missing value, leave those cells "
                'empty: in R, write the file with na = "".'
            )
    speeches.groups = speeches.groups.with_columns(stratum=pl.concat_str(columns, separator="\t")).drop(
        columns
    )
    speeches.notices.append(
        f"Only the standardized measures hold {' and '.join(settings.within)} fixed. Read leave_out, speech_accuracy "
        "and member_accuracy against their placebos, which are shuffled inside the strata."
    )


def _add_labels(speeches: SpeechFilter, name: str, column: str, settings: SpeechSettings) -> None:
    """Add the labels of the input column `name` as `column`, and drop the `speeches` without one."""
    total_count, name = speeches.speech_count, name.strip().lower()
    speeches.groups = speeches.groups.with_columns(
        get_labels(speeches.groups, name, settings.party_aliases).alias(column)
    )
    if (
        count := speeches.drop_groups(f"no {name}", pl.col(column).is_null())
    ) > _MAX_SHARE_WITHOUT_VALUE * total_count:
        speeches.notices.insert(
            0,
            f"{count:,} speeches ({count / total_count:.0%}) have no {name} and were excluded, which can bias every "
            f"measure. Supply {'parties' if name == 'party' else 'it'} with a table of speaker, {name}, from and to in "
            "speeches.members.",
        )


def select_parties(speeches: SpeechFilter, settings: SpeechSettings) -> list[str]:
    """Keep the `speeches` whose `party_label` is compared under `settings`, and return those labels, sorted.

    Raises:
        SettingsError: One of `settings.parties` has no speech, or no stratum has two of the labels.
        TooLittleDataError: Fewer than two labels remain.
    """
    labels, name = list_party_labels(speeches.groups, "party_label"), settings.group.strip().lower()
    if settings.parties and (settings.compares_parties or has_configured_label(settings, labels)):
        parties = _match_parties(settings, labels, name)
    else:
        parties = _select_default_parties(speeches, labels, settings)
    if len(parties) < 2:
        raise build_too_little_data_error(f"all speeches are by one {name}, {parties[0]}", speeches.excluded)
    speeches.drop_groups(f"another {name}", ~pl.col("party_label").is_in(parties))
    if settings.within and speeches.groups.n_unique(["stratum", "party_label"]) == speeches.groups.n_unique(
        "stratum"
    ):
        raise SettingsError(
            f"speeches.within: each value of {' and '.join(settings.within)} has only one {name}, so there is "
            "nothing to compare inside it."
        )
    return sorted(parties, key=fold_label)


def _match_parties(settings: SpeechSettings, labels: list[str], name: str) -> list[str]:
    """Return those of `labels`, the values of the column `name`, that `settings.parties` select."""
    keys = get_party_keys(settings.parties, settings.party_aliases)
    if missing := [party for party, key in keys.items() if key not in map(fold_label, labels)]:
        raise SettingsError(
            f"speeches.parties: no speech by {', '.join(describe_mismatch(party, labels) for party in missing)} is "
            f"left. The values of {name} include {', '.join(labels[:12])}."
        )
    return [label for label in labels if fold_label(label) in keys.values()]


def is_default_label(label: str, settings: SpeechSettings) -> bool:
    """Return whether `label` of `settings.group` can be compared without being named in `speeches.parties`."""
    return (
        is_party_label(label) if settings.compares_parties else label.casefold() not in MISSING_VALUE_LABELS
    )


def _select_default_parties(speeches: SpeechFilter, labels: list[str], settings: SpeechSettings) -> list[str]:
    """Return the first two of `labels` that can be a default, and add a notice if one of the first two cannot."""
    parties = [label for label in labels if is_default_label(label, settings)][:2]
    if skipped := [label for label in labels[:2] if label not in parties]:
        message = (
            f"{format_list(skipped)} is never a default party. To measure it, name it in speeches.parties"
        )
        if len(parties) < 2:
            raise build_too_little_data_error(
                f"fewer than two labels are parties. {message}", speeches.excluded
            )
        speeches.notices.append(f"{message}.")
    return parties


def add_topics(speeches: SpeechFilter, settings: SpeechSettings) -> dict[str, str]:
    """Add a boolean column to `speeches` for each of `settings.topics`, and return the columns by label.

    Raises SettingsError if none of `speeches` has a topic's keywords, or a value in the column of topics.
    """
    topics: dict[str, pl.Series] = {}
    if isinstance(settings.topics, dict):
        topics = {
            label: speeches.groups[get_keyword_column(index)] for index, label in enumerate(settings.topics)
        }
        if unmatched := [label for label, is_match in topics.items() if not is_match.any()]:
            raise SettingsError(
                f"speeches.topics: no selected speech has a keyword of {format_list(unmatched)}. Keywords match "
                "whole words, and * matches the rest of a word."
            )
    elif settings.topics:
        values = get_labels(speeches.groups, settings.topics, settings.party_aliases)
        labels = list_party_labels(speeches.groups.select("n_speeches", topic=values), "topic")
        if not (labels := [label for label in labels if label.casefold() not in MISSING_VALUE_LABELS]):
            raise SettingsError(f"speeches.topics: no selected speech has a value of {settings.topics}.")
        if len(labels) > MAX_TOPICS:
            speeches.notices.append(
                f"{settings.topics} has {len(labels):,} values. Only the {MAX_TOPICS} with most speeches are topics."
            )
        topics = {label: values.eq_missing(label) for label in sorted(labels[:MAX_TOPICS])}
    columns = {label: f"{_TOPIC_PREFIX}{index}" for index, label in enumerate(topics)}
    speeches.groups = speeches.groups.with_columns(
        topics[label].alias(column) for label, column in columns.items()
    )
    return columns
