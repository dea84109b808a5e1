"""Determine whether each speech group's party was in government on its day."""

from typing import Any

import polars as pl

from dissensus.io.calendar import get_builtin_calendar
from dissensus.io.governments import load_uk_governments
from dissensus.io.values import fold_label
from dissensus.pipeline.parties import check_party_names, get_party_keys
from dissensus.pipeline.speech_input import SpeechInput


def load_government_terms(inputs: SpeechInput, labels: list[str], bodies: list[str]) -> pl.DataFrame:
    """Return the known terms in government, as `party`, `start` and `end`.

    Args:
        inputs: Provides the aliases, and the governments: the user's table, or else the UK's or ParlaMint's.
        labels: Every party label in the input, before any filter.
        bodies: The bodies of the selected speeches, if known.

    Raises:
        SettingsError: A party in `speeches.governments` matches neither a label nor an alias's party.
    """
    names = [*labels, *inputs.settings.party_aliases.values()]
    if (terms := inputs.governments) is not None:
        check_party_names(terms["party"], names, "speeches.governments")
    elif bodies and all(map(get_builtin_calendar, bodies)):
        terms = load_uk_governments(names)
    else:
        terms = inputs.roster.select_governments(bodies)
    return terms.select("party", "start", "end")


def describe_governments(
    terms: pl.DataFrame, parties: list[str], aliases: dict[str, str]
) -> list[dict[str, Any]]:
    """Return `terms` as `party`, `from` and `to` for a manifest, under `aliases` and in the spelling of `parties`."""
    spellings = {fold_label(party): party for party in parties}
    labels = {name: spellings.get(key, name) for name, key in get_party_keys(terms["party"], aliases).items()}
    rows = terms.select(pl.col("party").replace(labels), pl.col("start", "end").cast(pl.String)).unique()
    return rows.sort("start", "end", "party").rename({"start": "from", "end": "to"}).to_dicts()


def add_government_status(
    groups: pl.DataFrame, terms: pl.DataFrame, labels: list[str], aliases: dict[str, str]
) -> pl.DataFrame:
    """Return `groups` with the Boolean column `in_government`, which is null where it is unknown.

    Args:
        groups: Speech groups with `date` and `party_label`.
        terms: The result of `load_government_terms`.
        labels: Every party label in the input, before any filter.
        aliases: The value of `speeches.party_aliases`.
    """
    keys = get_party_keys(terms["party"], aliases)
    terms = terms.select("start", "end", governing_key=pl.col("party").replace(keys))

    date, governing_key = pl.col("date"), pl.col("governing_key")
    days = (
        groups.select(date.unique().drop_nulls())
        .join(terms, how="cross")
        .filter((date >= pl.col("start")).fill_null(True), (date <= pl.col("end")).fill_null(True))
        .group_by("date")
        .agg(
            governing_keys=governing_key.unique(),
            has_match=governing_key.is_in(list(get_party_keys(labels, aliases).values())).any(),
        )
    )
    key = pl.col("party_label").replace(
        {label: fold_label(label) for label in groups["party_label"].unique()}
    )
    # If no label matches a day's government, an unrecognized label may be that government under another name.
    is_known = pl.col("has_match") | key.is_in(list(keys.values()))
    return groups.join(days, on="date", how="left", maintain_order="left").select(
        *groups.columns, in_government=pl.when(is_known).then(pl.col("governing_keys").list.contains(key))
    )


def get_coverage_notices(groups: pl.DataFrame) -> list[str]:
    """Return a notice if `in_government` is unknown for some but not all dated `groups`, or else an empty list."""
    unknown = groups.filter(pl.col("in_government").is_null(), pl.col("date").is_not_null())
    if unknown.is_empty() or not groups["in_government"].count():
        return []
    count, first, last = unknown.select(
        pl.col("n_speeches").sum(), first=pl.col("date").min(), last=pl.col("date").max()
    ).row(0)
    return [
        f"The government is unknown for {count:,} speeches between {first} and {last}. "
        "Supply a table of party, from and to that covers them in speeches.governments."
    ]
