"""Thread pools, for the work during which numpy, numba and polars release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

# Each thread holds one batch in memory, so more threads would cost memory and gain little.
THREAD_COUNT = min(os.cpu_count() or 1, 4)


def prefetch_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[Future[R]]:
    """Yield a future of `function(item)` for each of `items`, in order.

    The next `THREAD_COUNT` calls are already submitted while the caller consumes one.
    """
    futures: deque[Future[R]] = deque()
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        for item in items:
            futures.append(executor.submit(function, item))
            if len(futures) > THREAD_COUNT:
                yield futures.popleft()
        while futures:
            yield futures.popleft()


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply `function` to `items` in a thread pool, and return the results in order."""
    return [future.result() for future in prefetch_map(function, items)]


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread in a multithreaded block. Oversubscription doubles its run time."""
    with _get_threadpool_controller().limit(limits=1, user_api="blas"):
        yield


@cache
def _get_threadpool_controller() -> Any:
    """Create the controller once, because scanning the loaded libraries is slow."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
