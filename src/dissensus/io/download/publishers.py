"""The files of each public source, and the validation of their downloads."""

import datetime as dt
import re
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from dissensus.errors import InputError, SettingsError
from dissensus.io.compression import open_input
from dissensus.io.download.client import FetchError
from dissensus.io.limits import MEGABYTE
from dissensus.io.members.mysociety import read_people_json
from dissensus.io.reader import HEAD_BYTES
from dissensus.io.source import InputFile
from dissensus.io.xml import get_root_tag, iter_elements
from dissensus.settings.fetch import FetchSettings, PublicSource

_THEYWORKFORYOU_URL = "https://www.theyworkforyou.com/pwdata/scrapedxml"
_PARLPARSE_URL = "https://raw.githubusercontent.com/mysociety/parlparse/master"
_MEMBER_PATHS = ("members/people.json", "members/ministers.json", "members/ministers-2010.json")
_UNVOTES_URL = "https://raw.githubusercontent.com/dgrtwo/unvotes/master/data"
_VOTEVIEW_URL = "https://voteview.com/static/data/out"

SPEECH_SOURCES = {"uk-commons": ("debates", "debates"), "uk-lords": ("lordspages", "daylord")}
"""Source name -> its remote directory and file name prefix."""

COVERAGE_NOTICES = {
    "uk-commons": (
        "mySociety's member data gives no MP a party before 1997. For earlier speeches, list the parties in a "
        "table of speaker, party, from and to, and set speeches.members to it."
    ),
    "un-votes": (
        "un-votes ends in January 2020. For later votes, download Voeten's current release from Harvard Dataverse "
        "(doi:10.7910/DVN/LEJUQZ) or the UN Digital Library's voting data, and pass that file to --votes instead."
    ),
}
"""Source name -> the limit of its coverage."""

_INDEX_TIME = re.compile(
    r"(\d{4}-\d\d-\d\d|\d\d-[A-Za-z]{3}-\d{4}) \d\d:\d\d"
)  # Apache's and nginx's formats.


@dataclass(frozen=True)
class RemoteFile:
    """One file of a public source."""

    url: str
    path: str
    """The local path, relative to `fetch.into`."""
    validate_file: Callable[[InputFile], object]
    """Raises InputError if the download is truncated or has the wrong format."""
    timestamp: str | None = None
    """The modification time in the publisher's change log or index. No request is sent while it is unchanged."""
    is_optional: bool = False


def list_remote_files(
    source: PublicSource, settings: FetchSettings, download_listing: Callable[[str], str]
) -> list[RemoteFile]:
    """Return the files of `source` within the date or Congress range of `settings`.

    `download_listing` returns the text at a URL, or "" if it does not exist. Raises FetchError if a directory
    index is missing, and SettingsError if the Congress range is empty.
    """
    if source in SPEECH_SOURCES:
        members = [
            RemoteFile(f"{_PARLPARSE_URL}/{path}", path, read_people_json, is_optional="ministers" in path)
            for path in _MEMBER_PATHS
        ]
        return [*members, *_list_sitting_days(source, settings.since, download_listing)]
    if source == "un-votes":
        names = ("un_votes.rda", "un_roll_calls.rda", "un_roll_call_issues.rda")
        return [
            RemoteFile(
                f"{_UNVOTES_URL}/{name}", f"{source}/{name}", _validate_r_data, is_optional="issues" in name
            )
            for name in names
        ]
    return _list_voteview_files(source, settings)


def _list_sitting_days(
    source: str, since: dt.date | None, download_listing: Callable[[str], str]
) -> list[RemoteFile]:
    """Return the last issue of each day of `source`, from `since` onward.

    Only the directory index is complete: the change log lacks the oldest days, and the current Commons parser does
    not write to it. A day that the log lacks is versioned by the index's modification time.
    """
    directory, prefix = SPEECH_SOURCES[source]
    url, name_pattern = f"{_THEYWORKFORYOU_URL}/{directory}", rf"{prefix}\d{{4}}-\d\d-\d\d[a-z]\.xml"
    entries = re.findall(rf'href="(?:[^"]*/)?({name_pattern})"((?:(?!href=).)*)', download_listing(f"{url}/"))
    if not entries:
        raise FetchError(
            f"Cannot fetch {source}: the directory index of {directory}/ is missing or lists no days."
        )
    timestamps = dict.fromkeys((name for name, _ in entries), "")
    timestamps |= {name: time[0] for name, row in entries if (time := _INDEX_TIME.search(row))}
    changes = re.findall(rf"(?m)^(\d+),({name_pattern})\s*$", download_listing(f"{url}/changedates.txt"))
    timestamps |= {name: timestamp for timestamp, name in changes}
    last_issues = {name.removeprefix(prefix)[:10]: name for name in sorted(timestamps)}
    names = [name for date, name in last_issues.items() if date >= str(since or "")]
    return [
        RemoteFile(f"{url}/{name}", f"{source}/{name}", _validate_parlparse, timestamps[name])
        for name in names
    ]


def _list_voteview_files(source: str, settings: FetchSettings) -> list[RemoteFile]:
    current_congress = (dt.date.today().year - 1789) // 2 + 1
    last_congress = settings.last_congress or current_congress
    if settings.first_congress > last_congress:
        raise SettingsError(f"fetch.first_congress is after the last Congress, {last_congress}.")
    chamber, files = "S" if source == "us-senate" else "H", []
    for congress in range(settings.first_congress, last_congress + 1):
        is_current = congress == current_congress  # It has no files before its first vote.
        for kind in ("members", "rollcalls", "votes"):  # Votes are last, so they never lack their companions.
            name = f"{chamber}{congress:03}_{kind}.csv"
            url = f"{_VOTEVIEW_URL}/{kind}/{name}"
            files.append(RemoteFile(url, f"{source}/{name}", _validate_voteview, is_optional=is_current))
    return files


def _validate_parlparse(file: InputFile) -> None:
    with open_input(file) as stream:
        if get_root_tag(stream.read(HEAD_BYTES)) != "publicwhip":
            raise InputError(f"{file.name} is not TheyWorkForYou XML.")
    for _ in iter_elements(file, {"speech"}):
        pass


def _validate_r_data(file: InputFile) -> None:
    """Check the signature of `file`, and decompress it to the end, which detects corruption."""
    with open_input(file) as stream:
        if not stream.read(3).startswith((b"RDX", b"RDA")):
            raise InputError(f"{file.name} is not an R data file.")
        while stream.read(MEGABYTE):
            pass


def _validate_voteview(file: InputFile) -> None:
    with open_input(file) as stream:
        content = stream.read()
    if not (content.startswith(b"congress,chamber,") and content.endswith(b"\n")):
        raise InputError(f"{file.name} is truncated, or is not a Voteview table.")
    try:
        pl.read_csv(content, infer_schema=False, encoding="utf8-lossy")
    except pl.exceptions.PolarsError:
        raise InputError(f"{file.name} is not valid CSV.") from None
