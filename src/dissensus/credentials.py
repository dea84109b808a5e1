"""Redaction of passwords and signed queries in URLs, so that settings, logs and manifests never contain them."""

import re
from urllib.parse import urlsplit

from xxhash import xxh3_64_hexdigest

from dissensus.errors import InputError

# Matches a user name or password with an unescaped `/`, `?` or `#`, which ends the authority before the `@`.
_UNESCAPED_USERINFO = re.compile(r"\w+://[^/?#\[]*(:(?!\d+[/?#])|@)[^/?#]*[/?#].*@")
_original_urls: dict[str, str] = {}


def redact_url(location: str) -> str:
    """Return `location` without user information or HTTP query. `restore_url` reverses this in the same process.

    Raises InputError if the password contains an unescaped `/`, `?` or `#`.
    """
    if "://" not in location or location in _original_urls:
        return location
    if _UNESCAPED_USERINFO.match(location):
        raise InputError(
            "The password in a URL contains /, ? or #. Percent-encode these as %2F, %3F and %23."
        )
    url = urlsplit(location)
    query = url.query if url.scheme in ("http", "https") else ""  # Otherwise `?` is a wildcard.
    if "@" not in url.netloc and not query:
        return location
    redacted = url._replace(netloc=url.netloc.rpartition("@")[2])
    if query:  # The hash distinguishes URLs that differ only in their query.
        redacted = redacted._replace(query="", fragment=xxh3_64_hexdigest(query.encode())[:6])
    _original_urls[redacted.geturl()] = location
    return redacted.geturl()


def restore_url(location: str) -> str:
    """Return the original URL of a `location` returned by `redact_url`, or any other `location` unchanged."""
    return _original_urls.get(location, location)
