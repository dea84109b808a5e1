"""Drop speech groups by date, role and `speeches.filter`, and count each exclusion by reason."""

from collections import Counter

import polars as pl

from dissensus.errors import SettingsError, TooLittleDataError
from dissensus.io.columns import format_list
from dissensus.io.filters import build_filter_condition
from dissensus.io.members import get_chair_role
from dissensus.io.values import fold_label
from dissensus.pipeline.attributes import TEXT_FILTER_COLUMN, get_labels, get_source_column
from dissensus.pipeline.speech_groups import GroupCounts
from dissensus.settings import SpeechSettings

_STANDARD_ROLES = {"regular", "minister", "guest"}


class SpeechFilter:
    """Drops speech groups and counts each speech under the first exclusion reason that applies."""

    def __init__(self, counts: GroupCounts) -> None:
        self.groups = counts.groups
        self.excluded = counts.excluded.copy()
        self.notices = list(counts.notices)
        self._check_not_empty()

    @property
    def speech_count(self) -> int:
        """The number of remaining speeches."""
        return int(self.groups["n_speeches"].sum())

    def drop_groups(self, reason: str, condition: pl.Expr) -> int:
        """Drop the groups that match `condition`, count them under `reason`, and return their speech count."""
        previous_count = self.speech_count
        self.groups = self.groups.filter(~condition.fill_null(False))
        self.excluded += Counter({reason: previous_count - self.speech_count})
        self._check_not_empty()
        return previous_count - self.speech_count

    def _check_not_empty(self) -> None:
        if self.groups.is_empty():
            raise build_too_little_data_error("no speech is left", self.excluded)


def build_too_little_data_error(cause: str, excluded: Counter[str]) -> TooLittleDataError:
    """Return an error that states `cause` and the four most frequent reasons in `excluded`."""
    reasons = "; ".join(f"{reason} ({count:,})" for reason, count in (+excluded).most_common(4))
    return TooLittleDataError(f"Too little data: {cause}." + (f" Excluded: {reasons}." if reasons else ""))


def filter_dates(speeches: SpeechFilter, settings: SpeechSettings) -> None:
    """Drop the `speeches` outside `settings.since` and `settings.until`."""
    if settings.since or settings.until:
        speeches.drop_groups("no date to filter by", pl.col("date").is_null())
    if settings.since:
        speeches.drop_groups(f"before {settings.since}", pl.col("date") < settings.since)
    if settings.until:
        speeches.drop_groups(f"after {settings.until}", pl.col("date") > settings.until)


def filter_roles(speeches: SpeechFilter, settings: SpeechSettings) -> None:
    """Drop the `speeches` that `settings.roles` and `settings.exclude_roles` exclude."""
    role = pl.col("role").fill_null("regular")
    included, excluded = (
        {name.strip().lower() for name in names} for names in (settings.roles, settings.exclude_roles)
    )
    counts = dict(speeches.groups.group_by(role).agg(pl.col("n_speeches").sum()).rows())
    roles = sorted(counts)
    # If most speeches have the role "speaker", it denotes any member who speaks, and not the chair.
    chairs = {
        name
        for name in roles
        if get_chair_role(name) and (name != "speaker" or 2 * counts[name] < speeches.speech_count)
    }
    if "chair" in excluded and not included and not chairs and set(roles) - excluded - _STANDARD_ROLES:
        speeches.notices.append(
            f"None of the roles {', '.join(roles[:12])} is known as the chair. "
            "If one is, add it to speeches.exclude_roles."
        )
    included, excluded = (names | chairs if "chair" in names else names for names in (included, excluded))
    if unknown := sorted((included | excluded) - {*roles, "chair"}):
        speeches.notices.append(
            f"No speech has the role {', '.join(unknown)}. The roles found are {', '.join(roles[:12])}."
        )
    for name in roles:
        if name not in included and (included or name in excluded):
            speeches.drop_groups(f"role: {name}", role == name)


def filter_columns(speeches: SpeechFilter, settings: SpeechSettings) -> None:
    """Drop the `speeches` that fail `settings.filter`. Raises SettingsError if an entry matches no speech."""
    all_groups = speeches.groups  # Each entry is validated alone, whatever the others exclude.
    for name, allowed in settings.filter.items():
        if get_source_column(name) == "text":
            if not all_groups[TEXT_FILTER_COLUMN].any():
                raise SettingsError(f"speeches.filter: no text matches {str(allowed)[:80]!r}.")
            speeches.drop_groups(f"filter: {name}", ~pl.col(TEXT_FILTER_COLUMN))
            continue
        labels = get_labels(all_groups, name, settings.party_aliases)
        condition = build_filter_condition(labels, name, allowed, "speeches.filter")
        remaining = get_labels(speeches.groups, name, settings.party_aliases)
        keys = set(map(fold_label, condition.values))
        values = [value for value in remaining.drop_nulls().unique() if fold_label(value) in keys]
        speeches.drop_groups(condition.reason, ~pl.lit(remaining.is_in(values).fill_null(False)))
        if isinstance(allowed, str) and len(condition.values) > 1:
            speeches.notices.append(
                f"speeches.filter keeps these values of {name}: {format_list(condition.values, 5)}."
            )
