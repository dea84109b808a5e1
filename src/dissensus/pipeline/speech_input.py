"""The input of the speech stages, loaded and validated before any job runs."""

from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from dissensus.errors import SettingsError
from dissensus.io.calendar import Calendar, read_calendar
from dissensus.io.governments import read_governments
from dissensus.io.members import Roster, load_roster
from dissensus.io.series import read_outside_series
from dissensus.io.source import Inventory, RowBatch
from dissensus.settings import Settings, SpeechSettings
from dissensus.settings.base import SettingsModel
from dissensus.settings.speeches import TokenizerSettings
from dissensus.store.filesystem import Store
from dissensus.store.runs import get_vocabulary_run_id, load_run, read_latest
from dissensus.store.schemas.speech_questions import CHAMBER_VOCABULARY
from dissensus.text import TOKENIZER_VERSION

PINNED = "pinned"


@dataclass(frozen=True)
class PinnedVocabulary:
    """The values that `speeches.vocabulary_from` reuses from an earlier run, so that published values stay fixed."""

    run_id: str
    tokenizer_version: int
    vocabulary: pl.DataFrame | None
    """None if a stage has to build its own, under the pinned `tokenizer_version`."""
    min_documents: int | None
    metadata: tuple[dict[str, Any], ...]
    """The `speeches` sections of the manifests whose sampling designs are reused, in order of precedence."""
    chamber_vocabulary: pl.DataFrame | None = None


@dataclass(frozen=True)
class SpeechInput:
    """The settings and the input of the speech analysis."""

    settings: SpeechSettings
    seed: int
    inventory: Inventory
    rows: RowBatch | None
    """In-memory speeches, in place of the files of `inventory`."""
    roster: Roster
    calendar: Calendar | None
    governments: pl.DataFrame | None
    """The table that `speeches.governments` names."""
    pinned: PinnedVocabulary | None

    @property
    def tokenizer_version(self) -> int:
        """The version of the tokenization rules: that of `pinned`, or else the current one."""
        return self.pinned.tokenizer_version if self.pinned else TOKENIZER_VERSION

    def select_pinned_design(self, name: str) -> Self:
        """Return a copy whose pinned designs are those that the manifests record under `name`, such as `topics`."""
        if not self.pinned:
            return self
        sections = tuple(section[name] for section in self.pinned.metadata if section.get(name))
        return replace(self, pinned=replace(self.pinned, metadata=sections))


def load_speech_input(
    settings: Settings,
    inventory: Inventory,
    *,
    rows: RowBatch | None = None,
    pinned: PinnedVocabulary | None = None,
) -> SpeechInput:
    """Read the member tables, calendar and governments that `settings` and `inventory` name, and return the input.

    `rows` and `pinned` become the fields of the same name. Raises InputError if one of these tables, or the outside
    series, is invalid.
    """
    speeches = settings.speeches
    if speeches.outside.path:
        read_outside_series(speeches.outside.path, speeches.outside, parties=())
    roster = load_roster(inventory, speeches)
    calendar = read_calendar(speeches.calendar, speeches) if speeches.calendar else None
    governments = read_governments(speeches.governments, speeches) if speeches.governments else None
    return SpeechInput(speeches, settings.seed, inventory, rows, roster, calendar, governments, pinned)


def load_pinned_vocabulary(store: Store, settings: SpeechSettings) -> PinnedVocabulary | None:
    """Return the vocabulary in `store` that `settings.vocabulary_from` names, or None if the run builds its own.

    Raises SettingsError if that run has no speeches or used other tokenizer settings.
    """
    is_pinned = settings.vocabulary_from == PINNED
    run_id = get_vocabulary_run_id(store) if is_pinned else settings.vocabulary_from
    if run_id is None:
        return None
    run = load_run(store, run_id)
    if not (metadata := run.manifest.get("speeches")):
        raise SettingsError(f"speeches.vocabulary_from: run {run_id} measured no speeches.")
    expected = dump_tokenizer_settings(settings)
    if settings.min_documents:
        expected["min_documents"] = settings.min_documents
    for name, value in expected.items():
        # A setting that the run's release did not have is fixed by its tokenizer version.
        if run.manifest["settings"]["speeches"].get(name, value) != value:
            remedy = f"run `dissensus runs --unpin {run_id}`" if is_pinned else "remove vocabulary_from"
            raise SettingsError(
                f"The vocabulary of run {run_id} was built with another speeches.{name}. "
                f"Use that run's setting or, to build a new vocabulary, {remedy}."
            )
    # What the pinned run lacks, such as the sampling design or a change of government, is fixed by the first run that
    # has it. Each later run on this vocabulary passes it on to the next.
    runs = [run]
    if latest_id := read_latest(store).get("speeches"):
        latest = load_run(store, latest_id)
        runs += [latest] * (latest.manifest["speeches"]["vocabulary_from"] == run_id)
    sections, table_name = (run.manifest["speeches"] for run in runs), CHAMBER_VOCABULARY.name
    designs = tuple(section for section in sections if "document_tokens" in section)
    return PinnedVocabulary(
        run_id,
        metadata.get("tokenizer_version", 1),
        run.frame("vocabulary"),
        metadata["min_documents"],
        designs,
        next((run.frame(table_name) for run in runs if table_name in run.table_names), None),
    )


def dump_cache_settings(section: type[SettingsModel], settings: SettingsModel) -> dict[str, Any]:
    """Return the values in `settings` of the fields of `section`, for a cache key.

    File locations are omitted, because cache keys use the files' content.
    """
    return settings.model_dump(mode="json", include=set(section.model_fields) - {"paths", "members"})


def dump_tokenizer_settings(settings: SpeechSettings) -> dict[str, Any]:
    """Return the values in `settings` that determine a text's terms."""
    return dump_cache_settings(TokenizerSettings, settings) | {"preset": settings.preset}
