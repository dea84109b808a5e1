"""Split array work into slices for threads. The slices do not depend on the thread count, so neither do results."""

from collections.abc import Callable
from concurrent.futures import Executor


def map_slices[T](
    executor: Executor, function: Callable[[slice], T], length: int, slice_size: int
) -> list[T]:
    """Return `function` of each consecutive slice of `slice_size` indices below `length`, computed on `executor`."""
    slices = (slice(start, min(start + slice_size, length)) for start in range(0, length, slice_size))
    return list(executor.map(function, slices))
