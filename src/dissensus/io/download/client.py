"""A sequential HTTP download client with rate limiting, retries and resumption."""

import datetime as dt
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path

import httpx
import tenacity

from dissensus.credentials import restore_url
from dissensus.errors import DissensusError
from dissensus.io.limits import MEGABYTE
from dissensus.settings.fetch import FetchSettings

MAX_FILE_BYTES = 1024 * MEGABYTE
MAX_REDIRECTS = 5
MAX_RETRY_DELAY = 300
"""Seconds. A longer `Retry-After` aborts the fetch."""
READ_TIMEOUT = 60
"""Seconds without data after which a connection fails."""


class FetchError(DissensusError):
    """A public source could not be downloaded. Previously downloaded files are unchanged."""


class RemoteFileError(FetchError):
    """The server responds, but one file is corrupt or forbidden."""


class RemoteFileNotFoundError(RemoteFileError):
    """The server responded 404 or 410."""


class _TransientError(Exception):
    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


_RETRYABLE_ERRORS = (httpx.RequestError, _TransientError)


@dataclass(frozen=True)
class DownloadMetadata:
    """The response metadata of a completed download."""

    version: str
    """The `ETag` header, or else `Last-Modified`. Empty if the server sent neither."""
    has_framing: bool
    """Whether the response had a length or chunked encoding, so that truncation was detectable."""


class DownloadClient:
    """Downloads files with the mirror, request rate and retry count of `settings`."""

    def __init__(self, settings: FetchSettings) -> None:
        self.settings = settings
        self.request_interval = 1 / settings.requests_per_second
        self.next_request_time = 0.0
        # A mirror's password is sent in a header, which keeps it out of logs and error messages.
        mirror_url = httpx.URL(restore_url(settings.base_url or ""))
        self.http = httpx.Client(
            auth=(mirror_url.username, mirror_url.password) if mirror_url.userinfo else None,
            headers={"User-Agent": "dissensus", "Accept-Encoding": "identity"},  # Ranges count encoded bytes.
            timeout=READ_TIMEOUT,
        )

    def resolve_url(self, public_url: str) -> str:
        """Return `public_url` with its scheme and host replaced by `settings.base_url`, if that is set."""
        base_url = self.settings.base_url
        return base_url.rstrip("/") + httpx.URL(public_url).path if base_url else public_url

    def download_file(
        self, url: str, partial_path: Path, cached_version: str = ""
    ) -> DownloadMetadata | None:
        """Download `url` to `partial_path`, resuming an interrupted download, with exponential backoff.

        Returns None if the server still has `cached_version`. Raises RemoteFileError if the file is missing,
        forbidden or above `MAX_FILE_BYTES`, and FetchError for other failures or after `settings.retries` retries
        without progress.
        """
        max_size = _get_file_size(partial_path)
        backoff = tenacity.wait_exponential(multiplier=2 * self.request_interval, max=MAX_RETRY_DELAY)

        def reset_attempts_on_progress(state: tenacity.RetryCallState) -> None:
            nonlocal max_size
            if (size := _get_file_size(partial_path)) > max_size and _get_version_path(partial_path).exists():
                state.attempt_number, max_size = 1, size

        def get_retry_delay(state: tenacity.RetryCallState) -> float:
            return max(backoff(state), getattr(state.outcome and state.outcome.exception(), "retry_after", 0))

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_RETRYABLE_ERRORS),
            after=reset_attempts_on_progress,
            wait=get_retry_delay,
            stop=lambda state: (
                state.attempt_number > self.settings.retries or state.upcoming_sleep > MAX_RETRY_DELAY
            ),
            reraise=True,
        )
        try:
            return retrying(self._attempt_download, url, partial_path, cached_version)
        except _RETRYABLE_ERRORS as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise FetchError(f"Cannot fetch {url}: {cause}. Run the command again to resume.") from None

    def _send_request(self, url: str, headers: dict[str, str]) -> httpx.Response:
        """Send a rate-limited GET request for `url`, following only same-origin redirects."""
        request = self.http.build_request("GET", url, headers=headers)
        for _ in range(MAX_REDIRECTS):
            time.sleep(max(0, self.next_request_time - time.monotonic()))
            self.next_request_time = time.monotonic() + self.request_interval
            response = self.http.send(request, stream=True)
            if not (redirect := response.next_request):
                return response
            response.close()
            if (redirect.url.scheme, redirect.url.netloc) != (request.url.scheme, request.url.netloc):
                origin = f"{redirect.url.scheme}://{redirect.url.netloc.decode()}"
                raise FetchError(
                    f"{url} redirects to {origin}. If you trust that host, set it as fetch.base_url."
                )
            request = redirect
        raise RemoteFileError(f"{url} redirects {MAX_REDIRECTS} or more times.")

    def _attempt_download(self, url: str, partial_path: Path, cached_version: str) -> DownloadMetadata | None:
        version_path = _get_version_path(partial_path)
        offset = _get_file_size(partial_path) if version_path.exists() else 0
        condition_header = "If-None-Match" if cached_version.endswith('"') else "If-Modified-Since"
        headers = {condition_header: cached_version} if cached_version else {}
        if offset:
            headers |= {"Range": f"bytes={offset}-", "If-Range": version_path.read_text()}
        with closing(self._send_request(url, headers)) as response:
            if response.status_code == 304 and cached_version:
                return None
            version = response.headers.get("ETag") or response.headers.get("Last-Modified", "")
            if response.status_code in (206, 416):
                is_contiguous = response.headers.get("Content-Range", "").startswith(f"bytes {offset}-")
                if not (offset and is_contiguous and version == version_path.read_text()):
                    delete_partial_download(partial_path)
                    raise _TransientError("the server could not resume the download")
            else:
                _check_status(response, url)
                delete_partial_download(partial_path)
                if version and not version.startswith("W/") and "Content-Encoding" not in response.headers:
                    version_path.write_text(version)
            _append_body(response, partial_path, url)
            has_framing = "Content-Length" in response.headers or "Transfer-Encoding" in response.headers
            return DownloadMetadata(version, has_framing)


def delete_partial_download(partial_path: Path) -> None:
    """Delete `partial_path` and its version file, if they exist."""
    _get_version_path(partial_path).unlink(missing_ok=True)
    partial_path.unlink(missing_ok=True)


def _get_version_path(partial_path: Path) -> Path:
    """Return the file that stores the remote version of `partial_path`. Without it, a download restarts."""
    return partial_path.with_name(partial_path.name + ".version")


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _append_body(response: httpx.Response, partial_path: Path, url: str) -> None:
    with partial_path.open("ab") as file:
        for chunk in response.iter_bytes():
            file.write(chunk)
            if file.tell() > MAX_FILE_BYTES:
                raise RemoteFileError(f"{url} exceeds the limit of {MAX_FILE_BYTES // MEGABYTE:,} MB.")


def _check_status(response: httpx.Response, url: str) -> None:
    status = response.status_code
    message = f"the server replied {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
    if status in (408, 429) or status >= 500:
        raise _TransientError(message, _parse_retry_after(response.headers.get("Retry-After", "")))
    if status != 200:
        error_types = {403: RemoteFileError, 404: RemoteFileNotFoundError, 410: RemoteFileNotFoundError}
        raise error_types.get(status, FetchError)(f"Cannot fetch {url}: {message}.")


def _parse_retry_after(header: str) -> float:
    """Return the delay in seconds of a `Retry-After` `header` (seconds or an HTTP date), or 0 if it is invalid."""
    with suppress(ValueError):
        return int(header)
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(header) - dt.datetime.now(dt.UTC)).total_seconds()
    return 0
