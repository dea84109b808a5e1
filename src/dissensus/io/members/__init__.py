"""Detection and loading of member files, which record each speaker's party and role by date."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dissensus.io.discovery import FileSearch, read_table
from dissensus.io.inventory import deduplicate_files
from dissensus.io.members import mysociety, parlamint, user_table
from dissensus.io.members.roster import Roster, get_chair_role
from dissensus.io.reader import DetectedFile, SiblingFinder
from dissensus.io.source import InputFile, Inventory
from dissensus.io.xml import get_root_tag
from dissensus.settings.readers import ReaderSettings

__all__ = [
    "Roster",
    "find_member_files",
    "get_chair_role",
    "is_members_file",
    "is_published_or_configured",
    "load_roster",
]


def is_members_file(detected: DetectedFile) -> bool:
    """Return whether `detected` is listed in the `members` setting or has the structure of a member file."""
    return is_published_or_configured(detected) or user_table.is_user_table(detected)


def is_published_or_configured(detected: DetectedFile) -> bool:
    """Return whether `detected` is a publisher's member file, or is listed in the `members` setting."""
    configured_paths = (str(Path(path).absolute()) for path in detected.settings.members)
    return detected.file.url in configured_paths or _is_publisher_file(detected)


def find_member_files(
    files: Sequence[DetectedFile], find_siblings: SiblingFinder, patterns: Sequence[str]
) -> tuple[InputFile, ...]:
    """Return the publishers' member files that match `patterns`, relative to the directory of any of `files`."""
    one_per_directory = {detected.file.name.rpartition("/")[0]: detected for detected in files}.values()
    matches = (*find_siblings(detected, pattern) for detected in one_per_directory for pattern in patterns)
    return tuple(
        match.file
        for match in {match.file.url: match for match in matches}.values()
        if _is_publisher_file(match) or get_root_tag(match.head) == parlamint.CORPUS_TAG
    )


def load_roster(inventory: Inventory, settings: ReaderSettings) -> Roster:
    """Read the member files of `inventory` and of `settings.members` into one roster.

    Raises InputError for a malformed file even with `skip_bad_files`, because skipping it would drop or mislabel
    all speeches of its members.
    """
    with tempfile.TemporaryDirectory(prefix="dissensus-") as directory:
        search = FileSearch(settings.model_copy(update={"skip_bad_files": False}), Path(directory))
        configured_files = [detected.file for detected in search.iter_files(settings.members)]
        files = deduplicate_files([*inventory.members, *configured_files])
        configured = {file.fingerprint for file in configured_files}
        fingerprints = sorted(file.fingerprint + "!" * (file.fingerprint in configured) for file in files)
        return replace(_read_member_files(files, configured, settings), fingerprint=" ".join(fingerprints))


def _is_publisher_file(detected: DetectedFile) -> bool:
    return (
        get_root_tag(detected.head) in parlamint.LIST_TAGS
        or mysociety.is_people_json(detected.head)
        or mysociety.is_membership_table(detected.columns)
        or mysociety.is_auxiliary_table(detected.columns)
    )


def _read_member_files(files: Sequence[InputFile], configured: set[str], settings: ReaderSettings) -> Roster:
    """Merge the rosters of `files`. `configured` contains the fingerprints of those listed in `settings.members`."""
    rosters, parlamint_files, user_files = [], [], []
    for file in files:
        detected = DetectedFile(file, settings)
        if get_root_tag(detected.head) in (*parlamint.LIST_TAGS, parlamint.CORPUS_TAG):
            parlamint_files.append(file)
        elif mysociety.is_people_json(detected.head):
            rosters.append(mysociety.read_people_json(file))
        elif mysociety.is_membership_table(detected.columns):
            rosters.append(mysociety.parse_memberships(read_table(file, settings), file))
        elif not mysociety.is_auxiliary_table(detected.columns):
            rosters.append(user_table.read_user_table(file, settings, file.fingerprint in configured))
            user_files.append(file)
    if parlamint_files:
        rosters.append(parlamint.read_member_lists(parlamint_files, settings))
    roster = Roster.merge_rosters(rosters) if rosters else Roster()
    if user_files:
        user_table.reject_conflicting_terms(roster.user_terms, user_files)
    return roster
