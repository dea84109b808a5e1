"""Assign each input file to its reader, and plan the sources to read."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dissensus.errors import InputError
from dissensus.io.columns import MissingColumnError
from dissensus.io.discovery import FileSearch
from dissensus.io.reader import DetectedFile, Reader
from dissensus.io.source import InputFile, Inventory, Source

_DUPLICATE_FILE_REASON = "file given twice"


def build_inventory(
    paths: Iterable[str | Path],
    readers: Sequence[Reader],
    format_names: str,
    search: FileSearch,
    is_members_file: Callable[[DetectedFile], bool] = lambda detected: False,
) -> Inventory:
    """Detect the format of every file at `paths`, and return the sources sorted by file name.

    Args:
        paths: Files, directories, globs, archives or URLs.
        readers: The formats to try, in order.
        format_names: Their description, for the error about a file in another format.
        search: Resolves `paths`, and collects the companion and skipped files.
        is_members_file: Selects the files for `Inventory.members`, before any reader is tried.

    Raises:
        InputError: There is no source, or a file is invalid and `skip_bad_files` is not set.
    """
    files_by_format: dict[str, list[DetectedFile]] = {reader.format: [] for reader in readers}
    members: list[InputFile] = []
    url_counts: Counter[str] = Counter()
    column_errors: dict[InputFile, MissingColumnError] = {}
    for detected in search.iter_files(paths):
        url_counts[detected.file.url] += 1
        if url_counts[detected.file.url] > 1:
            continue
        with search.skip_on_error(detected.file.name):
            try:
                if is_members_file(detected):
                    members.append(detected.file)
                elif reader := _select_reader(detected, readers, format_names):
                    files_by_format[reader.format].append(detected)
                else:
                    search.companions.append(detected)
            except MissingColumnError as error:
                search.unrecognized.append(detected)
                column_errors[detected.file] = error
            detected.clear_head_cache()
    plans = [_plan_sources(reader, files_by_format[reader.format], search) for reader in readers]
    sources = [*plan.sources for plan in plans]
    _raise_unless_attached(column_errors, sources, search)
    if not sources and not search.skipped:
        if others := [*members, *(detected.file for detected in search.companions)]:
            kind = search.settings.prefix.rstrip(".")
            raise InputError(f"The input contains no {kind}, only companion files such as {others[0].name}.")
        raise InputError("No input was given.")
    sources.sort(key=lambda source: (source.file.name, source.part or (0, 0)))
    inventory = Inventory(
        sources=_mark_duplicates([*[source] * (url_counts[source.file.url] or 1) for source in sources]),
        members=deduplicate_files(members + [*plan.members for plan in plans]),
        notices=tuple(dict.fromkeys([*plan.notices for plan in plans])),
        skipped=tuple([*plan.skipped for plan in plans]),
    )
    return drop_skipped_files(inventory, search.skipped)


def _raise_unless_attached(
    errors: Mapping[InputFile, InputError], sources: Sequence[Source], search: FileSearch
) -> None:
    """Raise the first of `errors` whose file is a companion of none of `sources`, or record it in `search.skipped`."""
    attached = {file.fingerprint for source in sources for file in source.companions}
    for file, error in errors.items():
        with search.skip_on_error(file.name):
            if file.fingerprint not in attached:
                raise error


def _select_reader(detected: DetectedFile, readers: Sequence[Reader], format_names: str) -> Reader | None:
    """Return the first reader that accepts `detected`, or None for a companion file."""
    for reader in readers:
        if reader.can_read(detected):
            return reader
        if reader.is_companion(detected):
            return None
    if not detected.head:
        raise InputError(f"{detected.file.name} is empty.")
    raise InputError(
        f"{detected.file.name} is in no format that dissensus reads, which are {format_names}. Convert or move it, "
        f"use a narrower input path, or set {detected.settings.prefix}skip_bad_files=true."
    )


def _plan_sources(reader: Reader, files: list[DetectedFile], search: FileSearch) -> Inventory:
    """Run `reader.plan`. If it fails under `skip_bad_files`, retry without the files that fail individually."""
    files.sort(key=lambda detected: detected.file.name)
    if not (files and reader.plan):
        return Inventory(tuple(Source(reader.format, item.file, size=item.file.size) for item in files))
    try:
        return reader.plan(files, search)
    except InputError:
        if not search.settings.skip_bad_files:
            raise
    valid_files = []
    for detected in files:
        with search.skip_on_error(detected.file.name):
            reader.plan([detected], search)
            valid_files.append(detected)
    return reader.plan(valid_files, search) if valid_files else Inventory(())


def _mark_duplicates(sources: list[Source]) -> tuple[Source, ...]:
    """Among `sources` with equal content, supersede all but the first of those with the most companions."""
    first_indices: dict[object, int] = {}
    for index, source in sorted(enumerate(sources), key=lambda item: -len(item[1].companions)):
        key = source.file.fingerprint, source.part
        if not source.superseded and first_indices.setdefault(key, index) != index:
            sources[index] = replace(source, superseded=_DUPLICATE_FILE_REASON)
    return tuple(sources)


def drop_skipped_files(inventory: Inventory, skipped: Mapping[str, str]) -> Inventory:
    """Return `inventory` without the sources of `skipped`, which maps file names to error messages.

    Raises:
        InputError: No source remains.
    """
    sources = tuple(source for source in inventory.sources if source.file.name not in skipped)
    if skipped and not sources:
        raise InputError(f"No file of the input could be read. {next(iter(skipped.values()))}")
    all_skipped = {**dict(inventory.skipped), **skipped}
    return replace(inventory, sources=sources, skipped=tuple(sorted(all_skipped.items())))


def deduplicate_files(files: Iterable[InputFile]) -> tuple[InputFile, ...]:
    """Return the first of `files` for each fingerprint, in order."""
    by_fingerprint: dict[str, InputFile] = {}
    for file in files:
        by_fingerprint.setdefault(file.fingerprint, file)
    return tuple(by_fingerprint.values())
