"""Thread pools, which use several cores because NumPy and Arrow release the GIL."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa

_MIN_PARALLEL_ROW_COUNT = 200_000
_MAX_THREAD_COUNT = 4  # Additional threads mostly wait for the GIL and for memory.


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Apply `function` to `items` in a thread pool, and yield the results in order."""
    with ThreadPoolExecutor(min(pa.cpu_count(), _MAX_THREAD_COUNT)) as executor:
        yield from executor.map(function, items)


def run_in_threads(*calls: Callable[[], Any], row_count: int) -> list[Any]:
    """Return the results of `calls`, which run serially if `row_count` is too low for threads."""
    if row_count < _MIN_PARALLEL_ROW_COUNT:
        return [call() for call in calls]
    return list(map_in_threads(lambda call: call(), calls))
