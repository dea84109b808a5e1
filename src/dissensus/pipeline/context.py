"""The immutable context of a run: its settings, its validated input and its store."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from dissensus.errors import SettingsError
from dissensus.io import find_speeches, find_votes, read_vote_inventory
from dissensus.pipeline.analysis import check_input_size
from dissensus.pipeline.executor import Progress
from dissensus.pipeline.run_directory import create_run_directory
from dissensus.pipeline.speech_input import SpeechInput, load_pinned_vocabulary, load_speech_input
from dissensus.settings import Settings
from dissensus.store.filesystem import Store
from dissensus.store.lease import Lease, acquire_lease
from dissensus.store.runs import Manifest, read_latest, read_manifest
from dissensus.store.schemas import ANALYSIS_TABLES
lazy from dissensus.io.download import fetch_sources
lazy from dissensus.pipeline.votes import VoteInput, load_vote_input

# A dataclass evaluates its annotations but not an alias, so a run on speeches does not import the vote model.
type _OptionalVotes = VoteInput | None


@dataclass(frozen=True)
class RunContext:
    """The settings, store, lease, validated input and previous manifests of one run."""

    settings: Settings
    store: Store
    temporary_directory: Path
    progress: Progress
    speeches: SpeechInput | None = None
    votes: _OptionalVotes = None
    lease: Lease | None = None
    """None for the Python functions, which publish nothing."""
    previous_manifests: dict[str, Manifest] = field(default_factory=dict)
    """Analysis -> the manifest of the store's latest run that has it."""
    start_time: float = field(default_factory=time.monotonic)


@contextlib.contextmanager
def open_context(settings: Settings, progress: Progress) -> Iterator[RunContext]:
    """Lease the store `settings.out`, download and validate the input, and yield the run's context.

    This needs neither Prefect nor Dask, so a command rejects bad input before they start. Downloads report to
    `progress`.

    Raises:
        InputError: No input is configured, the input is invalid, or the store is not writable.
        StoreBusyError: Another run holds the lease for longer than `checks.wait_minutes`.
    """
    if not (settings.speeches.paths or settings.votes.paths or settings.fetch.sources):
        raise SettingsError(
            "Nothing to read. Give --speeches, --votes or both (speeches.paths, votes.paths)."
        )
    store = Store.from_location(settings.out)
    store.check_writable()
    with (
        acquire_lease(store, settings.checks.wait_minutes * 60, settings.speeches.vocabulary_from) as lease,
        create_run_directory() as directory,
    ):
        latest = read_latest(store)
        previous = {name: read_manifest(store, latest[name]) for name in ANALYSIS_TABLES if latest.get(name)}
        yield _load_inputs(
            RunContext(settings, store, directory, progress, lease=lease, previous_manifests=previous)
        )


def _load_inputs(context: RunContext) -> RunContext:
    settings, directory = context.settings, context.temporary_directory
    speech_paths, vote_paths = settings.speeches.paths, settings.votes.paths
    speech_notices: tuple[str, ...] = ()
    vote_notices: tuple[str, ...] = ()
    if settings.fetch.sources:
        downloads = fetch_sources(settings.fetch, context.progress)
        speech_notices, vote_notices = downloads.failed + downloads.speech_notices, downloads.vote_notices
        if not (speech_paths or vote_paths):
            speech_paths, vote_paths = list(downloads.speeches), list(downloads.votes)
    if speech_paths:
        pinned = load_pinned_vocabulary(context.store, settings.speeches)
        inventory = find_speeches(speech_paths, settings.speeches, directory / "speeches")
        inventory = replace(inventory, notices=(*speech_notices, *inventory.notices))
        context = replace(context, speeches=load_speech_input(settings, inventory, pinned=pinned))
    if vote_paths:
        inventory = find_votes(vote_paths, settings.votes, directory / "votes")
        inventory = replace(inventory, notices=(*vote_notices, *inventory.notices))
        rows = read_vote_inventory(inventory, settings.votes)
        check_input_size("votes", rows.rows_read, context.previous_manifests.get("votes"), settings)
        context = replace(context, votes=load_vote_input(settings, inventory, rows))
    return context
