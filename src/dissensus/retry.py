"""Classification of S3 and network errors, and the retry policy that the store and the input share."""

import logging
from collections.abc import Callable

import tenacity

logger = logging.getLogger(__name__)

RETRY_TIMEOUT_SECONDS = 120
RETRY_INTERVAL_SECONDS = 1

# S3 returns 409 when two conditional writes overlap, and 412 when the precondition itself fails.
_TRANSIENT_STATUS_CODES = {408, 409, 429, 500, 502, 503, 504}
_TRANSIENT_CLASS_NAMES = {"ConnectionError", "HTTPClientError", "TimeoutError", "IncompleteReadError"}


def retry_operation[T](
    operation: Callable[[], T], is_retryable: Callable[[BaseException], bool], action: str, timeout: float
) -> T:
    """Return `operation()`, retrying for `timeout` seconds while `is_retryable` accepts its error.

    The first retry logs "Cannot `action`". The last error propagates.
    """

    def log_first_retry(state: tenacity.RetryCallState) -> None:
        if state.attempt_number == 1:
            logger.warning("Cannot %s. Retrying for %g s.", action, timeout)

    return tenacity.Retrying(
        before_sleep=log_first_retry,
        retry=tenacity.retry_if_exception(is_retryable),
        stop=tenacity.stop_after_delay(timeout),
        wait=tenacity.wait_fixed(RETRY_INTERVAL_SECONDS),
        reraise=True,
    )(operation)


def _get_package(error: BaseException) -> str:
    return type(error).__module__.partition(".")[0]


def _get_http_status(error: BaseException | None) -> int | None:
    """Return the status of the botocore error in the cause chain of `error`. s3fs maps most statuses to EIO."""
    if error is None:
        return None
    if isinstance(response := getattr(error, "response", None), dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return _get_http_status(error.__cause__ or error.__context__)


def has_transient_status(error: BaseException) -> bool:
    """Return whether the server replied with a status that a retry can resolve. A connection error has no status."""
    return isinstance(error, Exception) and _get_http_status(error) in _TRANSIENT_STATUS_CODES


def is_transient_error(error: BaseException | None) -> bool:
    """Return whether `error`, or an exception in its cause chain, is a network or server failure.

    KeyboardInterrupt and SystemExit are never transient, even if they interrupt the handling of one.
    """
    if error is None or isinstance(error, KeyboardInterrupt | SystemExit):
        return False
    if (status := _get_http_status(error)) and status >= 400:
        return status in _TRANSIENT_STATUS_CODES
    return (
        any(base.__name__ in _TRANSIENT_CLASS_NAMES for base in type(error).__mro__)
        or _get_package(error) == "aiohttp"
        or is_transient_error(error.__cause__ or error.__context__)
    )


def is_storage_error(error: BaseException) -> bool:
    """Return whether `error` comes from a disk, the network or the S3 client, whose errors are not all OSError."""
    return isinstance(error, OSError) or _get_package(error) == "botocore" or is_transient_error(error)


def is_replaced_object_error(error: BaseException) -> bool:
    """Return whether `error` is s3fs' error for an object that was replaced after it was opened."""
    return type(error).__name__ == "FileExpired"
