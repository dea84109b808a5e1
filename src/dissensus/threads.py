"""Threads inside one job, for stages that have fewer jobs than there are cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

_THREAD_COUNT = ContextVar("thread_count", default=1)


def run_with_threads(job: Callable[[], None], thread_count: int) -> None:
    """Call `job`, and let `map_in_threads` use `thread_count` threads within it."""
    with _THREAD_COUNT.set(max(thread_count, 1)):
        job()


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function` of each of `items` in order, computed on the current job's threads.

    The calls must be independent, so that results do not depend on the thread count, and should release the GIL.
    """
    if (thread_count := _THREAD_COUNT.get()) == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, items, buffersize=2 * thread_count)
