"""Settings of downloads from the public sources."""

import datetime as dt
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from dissensus.settings.base import Location, OneOrMore, SettingsModel

PublicSource = Literal["uk-commons", "uk-lords", "un-votes", "us-house", "us-senate"]


class FetchSettings(SettingsModel):
    """The `fetch` table: the sources to download, the output directory and the request limits."""

    sources: Annotated[list[PublicSource], OneOrMore] = []
    """`uk-commons`, `uk-lords` (TheyWorkForYou), `un-votes` (unvotes), `us-house` or `us-senate` (Voteview)."""
    into: Location = "dissensus-data"
    """The local download directory, with one subdirectory per source."""
    since: dt.date | None = None
    """The first sitting day to fetch from TheyWorkForYou. By default, all."""
    first_congress: int = Field(1, ge=1)
    """The first Congress to fetch from Voteview."""
    last_congress: int | None = Field(None, ge=1, le=999)
    """The last Congress to fetch from Voteview. By default, the current one."""
    base_url: Location | None = None
    """A mirror URL that replaces each source's `https://host`. The paths are unchanged."""
    requests_per_second: float = Field(2, gt=0)
    """The maximum request rate."""
    retries: int = Field(5, ge=0, le=20)
    """The maximum retries per file after a connection error or HTTP 429 or 5xx. The delay doubles each time."""

    @field_validator("into")
    @classmethod
    def _validate_output_directory(cls, directory: str) -> str:
        if "://" in directory:
            raise ValueError("expected a local directory, not a URL")
        return directory

    @field_validator("base_url")
    @classmethod
    def _validate_base_url(cls, location: str | None) -> str | None:
        url = urlsplit(location or "")
        if location and (url.scheme not in ("http", "https") or not url.hostname or url.fragment):
            raise ValueError("expected an http:// or https:// URL without a query")
        return location
