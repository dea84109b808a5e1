"""The result of the speech or the vote analysis, and the checks that it must pass before publication."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from dissensus.errors import CheckError, InputError, SettingsError
from dissensus.io.source import Inventory
from dissensus.pipeline.parties import is_party_label
from dissensus.pipeline.vocabulary import Corpus
from dissensus.settings import Settings
from dissensus.store.runs import Manifest

type TablePart = pl.DataFrame | Callable[[], pl.DataFrame]
"""Rows of a table, or a function that loads them, since `speech_scores` need not fit in memory."""


@dataclass(frozen=True)
class AnalysisResult:
    """The tables of the analysis `name` (`speeches` or `votes`), with its row counts and notices."""

    name: str
    tables: dict[str, list[TablePart]]
    rows_read: int
    rows_used: int
    excluded: Counter[str]
    notices: list[str]
    metadata: dict[str, Any]
    """Further keys of the analysis's section in the manifest."""
    corpus: Corpus | None = None
    """The speeches that were measured, for the join with the votes."""

    def add_inventory(self, inventory: Inventory, skipped: Iterable[tuple[str, str]]) -> Self:
        """Return a copy that lists the files of `inventory`, and each (name, error) of `skipped` as an exclusion."""
        reasons = [
            f"file skipped: {error if name in error else f'{name}: {error}'}" for name, error in skipped
        ]
        excluded, notices = self.excluded.copy(), list(dict.fromkeys(self.notices))
        excluded.update(dict.fromkeys(reasons, 0))
        if reasons:
            notices.insert(
                0, f"Files that could not be read were skipped: {len(reasons)}. `exclusions` lists them."
            )
        files = {*inventory.members} | {*(source.file, *source.companions) for source in inventory.sources}
        inputs = [
            {"name": file.name, "size": file.size, "fingerprint": file.fingerprint}
            for file in sorted(files, key=lambda file: (file.name, file.fingerprint))
        ]
        return replace(self, excluded=excluded, notices=notices, metadata={"inputs": inputs} | self.metadata)


def check_input_size(analysis: str, rows_read: int, previous: Manifest | None, settings: Settings) -> None:
    """Raise InputError if `rows_read` of `analysis` fell by more than `checks.max_shrinkage` since `previous`.

    This prevents a failed download or an unmounted disk from replacing a series with a truncated one.
    """
    if previous:
        _check_shrinkage(f"{analysis} read", rows_read, previous[analysis]["rows_read"], previous, settings)


def check_default_parties(parties: list[str], previous: Manifest | None, settings: Settings) -> None:
    """Raise SettingsError if `settings` name no parties and the default `parties` differ from those of `previous`."""
    if not previous or settings.speeches.parties:
        return
    previous_parties = previous["speeches"]["parties"]
    non_parties = [label for label in previous_parties if not is_party_label(label)]
    if non_parties and settings.speeches.compares_parties:
        raise SettingsError(
            f"The last run in this store measured {' and '.join(previous_parties)}, but {non_parties[0]} is never "
            f"a default party. To continue that series, set speeches.parties = "
            f"{json.dumps(previous_parties, ensure_ascii=False)}. To measure {' and '.join(parties)}, name "
            "those, or use another --out."
        )
    if {party.casefold() for party in previous_parties} != {party.casefold() for party in parties}:
        raise SettingsError(
            f"The two parties with most speeches are {' and '.join(parties)}, but the last run in this store "
            f"measured {' and '.join(previous_parties)}. Set speeches.parties, or use another --out."
        )


def check_result(result: AnalysisResult, previous: Manifest | None, settings: Settings) -> None:
    """Validate `result` before publication. Each table is checked against its schema when it is written.

    Raises:
        CheckError: The row counts do not reconcile, or the vote model did not converge.
        InputError: Under the same `settings` as the `previous` run, the used row count fell by more than
            `checks.max_shrinkage`.
    """
    name = result.name
    if result.rows_read != result.rows_used + result.excluded.total():
        raise CheckError(
            f"{result.rows_read:,} rows of {name} were read, but {result.rows_used:,} used and "
            f"{result.excluded.total():,} excluded. Nothing was published."
        )
    if name == "votes" and not (result.metadata["diagnostics"]["converged"] or settings.votes.preset):
        raise CheckError("The vote model did not converge. Nothing was published.")
    # A missing members table, for example, lowers `rows_used` but not `rows_read`. Settings that the
    # previous run's version did not have count as their defaults.
    defaults, current = (values.model_dump(mode="json")[name] for values in (Settings(), settings))
    if previous and defaults | previous["settings"][name] == current:
        _check_shrinkage(f"{name} used", result.rows_used, previous[name]["rows_used"], previous, settings)


def _check_shrinkage(
    label: str, count: int, previous_count: int, previous: Manifest, settings: Settings
) -> None:
    if count < (1 - settings.checks.max_shrinkage) * previous_count:
        raise InputError(
            f"The input shrank: {count:,} {label}, against {previous_count:,} in run {previous['run_id']} of "
            "this store. If that is intended, use another --out or --set checks.max_shrinkage=1."
        )
