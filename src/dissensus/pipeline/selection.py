"""Speech stage 3: select the speeches to measure, assign their periods, and count each exclusion by reason."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import polars as pl

from dissensus.io.bodies import UNNAMED_BODY, select_bodies
from dissensus.io.calendar import get_builtin_calendar
from dissensus.io.values import fold_label
from dissensus.pipeline.attributes import check_columns, get_labels
from dissensus.pipeline.comparison import (
    add_party_labels,
    add_strata,
    add_topics,
    has_configured_label,
    is_default_label,
    select_parties,
)
from dissensus.pipeline.governments import (
    add_government_status,
    describe_governments,
    get_coverage_notices,
    load_government_terms,
)
from dissensus.pipeline.parties import check_party_names, list_party_labels
from dissensus.pipeline.periods import (
    Period,
    assign_periods,
    get_overlap_notices,
    order_periods,
    resolve_period_kind,
)
from dissensus.pipeline.speech_filter import SpeechFilter, filter_columns, filter_dates, filter_roles
from dissensus.pipeline.speech_groups import GroupCounts
from dissensus.pipeline.speech_input import SpeechInput
from dissensus.settings import SpeechSettings

type PartyPair = tuple[str, str]

_MIN_PARTY_SHARE = 0.03
"""The minimum share of a period's speeches at which a party counts as sizeable."""


@dataclass(frozen=True)
class Selection:
    """The speech groups to measure, with their periods and parties."""

    periods: list[Period]
    groups: pl.DataFrame
    """Rows of `GroupCounts.groups`, with `period`, `party_label`, `in_government` and `period_has_speakers`, and
    any `stratum` and topic columns. `party_label` is the value of `speeches.group`."""
    parties: list[str]
    bodies: list[str]
    period_kind: str
    excluded: Counter[str]
    notices: list[str]
    topics: dict[str, str]
    """Each topic's label -> its boolean column in `groups`."""
    governments: list[dict[str, Any]]
    """The known terms in government, for the manifest."""
    all_party_groups: pl.DataFrame
    """The groups with speakers in `periods` that pass every filter but that of party. `load_speeches` accepts them."""
    chamber: Selection | None = None
    """The speeches of all sizeable parties, if `parties` are the default two and a period has more."""

    @property
    def party_pairs(self) -> list[PartyPair]:
        """Every pair of `parties`."""
        return list(combinations(self.parties, 2))


def select_speeches(inputs: SpeechInput, counts: GroupCounts) -> Selection:
    """Filter the groups of `counts` by the settings of `inputs`, and return them with their periods.

    Raises:
        SettingsError: A configured body, column, value, party, alias, governing party or period kind does not
            match the input.
        TooLittleDataError: No speech, or only one party, remains.
    """
    settings, calendar, speeches = inputs.settings, inputs.calendar, SpeechFilter(counts)
    labels = list_party_labels(counts.groups)
    check_party_names(settings.party_aliases, labels, "speeches.party_aliases")
    check_columns(counts.groups, counts.column_names, settings)
    bodies = select_bodies(speeches.groups["body"].unique().to_list(), settings.body, "speeches.body")
    speeches.drop_groups("another body", ~pl.col("body").is_in(bodies, nulls_equal=True))
    until = settings.until or pl.date(9999, 1, 1)
    max_date = speeches.groups.select(pl.col("date").max().clip(upper_bound=until)).item()
    filter_columns(speeches, settings)
    filter_dates(speeches, settings)
    filter_roles(speeches, settings)
    groups_of_all_parties = speeches.groups
    speeches.drop_groups(f"under {settings.min_characters} characters", ~pl.col("has_min_length"))
    speeches.drop_groups("no words", ~pl.col("has_words"))
    unlabelled_groups = speeches.groups
    add_party_labels(speeches, settings)
    add_strata(speeches, settings)
    candidates = speeches.groups
    parties = select_parties(speeches, settings)

    # `speeches.body` also names the body of an input that has no such column.
    body_names = [body for body in bodies if body] or [
        body.lower() for body in settings.body if body != UNNAMED_BODY
    ]
    builtin_calendar = get_builtin_calendar(body_names[0]) if body_names else None
    if not calendar and settings.period in (None, "session") and speeches.groups["session"].is_null().all():
        calendar = builtin_calendar
    kind = resolve_period_kind(speeches.groups, settings, calendar)
    speeches.groups = speeches.groups.with_columns(period=assign_periods(speeches.groups, kind, calendar))
    speeches.drop_groups("in no period", pl.col("period").is_null())
    # A period in which most speeches have no speaker is measured without speakers.
    has_speakers = (pl.col("n_speeches") * pl.col("has_speaker")).sum() >= pl.col("n_speeches").sum() / 2
    speeches.groups = speeches.groups.with_columns(period_has_speakers=has_speakers.over("period"))
    if not settings.preset:
        speeches.drop_groups("no speaker", pl.col("period_has_speakers") & ~pl.col("has_speaker"))

    periods = order_periods(speeches.groups, kind, calendar or builtin_calendar, max_date)
    empty_periods = set(assign_periods(groups_of_all_parties, kind, calendar).drop_nulls())
    empty_periods -= {period.label for period in periods}
    speeches.excluded.update(
        {f"period {label}: no speech of these parties is left": 0 for label in empty_periods}
    )
    speeches.notices += (
        calendar.get_notices(speeches.groups["date"]) if calendar else get_overlap_notices(periods)
    )
    # The three bodies of the UK Parliament have the same governments.
    government_bodies = ["uk-commons"] if counts.has_westminster_ids else body_names
    terms = load_government_terms(inputs, labels, government_bodies)
    topics = add_topics(speeches, settings)
    # Only parties govern, so other groups have no office adjustment.
    groups = add_government_status(
        speeches.groups, terms if settings.compares_parties else terms.clear(), labels, settings.party_aliases
    )
    if not settings.preset:
        speeches.notices += get_coverage_notices(groups)
    governments = describe_governments(terms, parties, settings.party_aliases)
    selection = Selection(
        periods,
        groups.sort(pl.all()),
        parties,
        body_names,
        kind,
        speeches.excluded,
        speeches.notices,
        topics,
        governments,
        unlabelled_groups.with_columns(
            period=assign_periods(unlabelled_groups, kind, calendar),
            party_label=get_labels(unlabelled_groups, "party", settings.party_aliases),
            period_has_speakers=True,
        )
        .filter("has_speaker", pl.col("period").is_in([period.label for period in periods]))
        .sort(pl.all()),
    )
    if settings.preset or has_configured_label(settings, parties):
        return selection
    candidates = candidates.with_columns(period=assign_periods(candidates, kind, calendar))
    return replace(selection, chamber=_select_chamber(selection, candidates, settings))


def _select_chamber(
    selection: Selection, candidates: pl.DataFrame, settings: SpeechSettings
) -> Selection | None:
    """Return the `candidates` of the sizeable parties in the periods of `selection`, if a period has more than two."""
    labels = [label for label in candidates["party_label"].unique() if is_default_label(label, settings)]
    periods = selection.groups.filter("period_has_speakers")["period"].unique()
    speech_count = pl.col("n_speeches").sum()
    groups = candidates.filter(
        "has_speaker", pl.col("party_label").is_in(labels), pl.col("period").is_in(periods.implode())
    ).filter(speech_count.over("period", "party_label") >= _MIN_PARTY_SHARE * speech_count.over("period"))
    if not groups.select((pl.col("party_label").n_unique().over("period") > 2).any()).item():
        return None
    return replace(
        selection,
        periods=[period for period in selection.periods if period.label in groups["period"]],
        groups=groups.with_columns(period_has_speakers=True).sort(pl.all()),
        parties=sorted(groups["party_label"].unique(), key=fold_label),
        topics={},
    )
