"""A parallel map over threads."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

_MAX_THREAD_COUNT = 8


def map_in_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    on_progress: Callable[[int, int], None] | None = None,
) -> list[Result]:
    """Return `function` of each item, in order. `on_progress(done, total)` runs in the calling
    thread.

    Threads suffice because NumPy, numba and LightGBM release the GIL, and a Celery task may not
    fork.
    """
    items = list(items)
    results = []
    thread_count = min(len(os.sched_getaffinity(0)), _MAX_THREAD_COUNT)
    with ThreadPoolExecutor(thread_count) as pool:
        # Each thread allocates a separate heap, so start none on a single core.
        for result in pool.map(function, items) if thread_count > 1 else map(function, items):
            results.append(result)
            if on_progress:
                on_progress(len(results), len(items))
    return results
