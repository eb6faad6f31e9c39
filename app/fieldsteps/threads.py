"""How many threads a run may use, and a map over them."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from fieldsteps.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_blas_lock = threading.Lock()
_blas_users = 0
_blas_limits = ExitStack()


@cache
def _cores() -> int:
    from joblib import cpu_count  # unlike os.cpu_count, it respects a container's quota

    return cpu_count()


def thread_count() -> int:
    """The value of ``FIELDSTEPS_THREADS``, or else the cores that this process may use."""
    asked = os.environ.get("FIELDSTEPS_THREADS")
    if not asked:
        return _cores()
    if not asked.isdecimal() or int(asked) < 1:
        raise InputError(f"FIELDSTEPS_THREADS is {asked!r}; it must be a whole number, 1 or more.")
    return int(asked)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply a function that releases the GIL to every item, keeping their order.

    Cut the work into items by the data alone, never by the thread count: then results cannot
    depend on it.
    """
    items = list(items)
    if len(items) < 2 or thread_count() == 1:
        return [function(item) for item in items]
    context = copy_context()
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), items))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread, since they round differently with each number.

    The limit is the whole process's, so it is lifted only when the last caller has left.
    """
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController()

    global _blas_users
    with _blas_lock:
        _blas_limits.enter_context(pools.select(user_api="blas").limit(limits=1))
        _blas_users += 1
    try:
        # OpenMP's limit belongs to the calling thread.
        with pools.select(user_api="openmp").limit(limits=1):
            yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limits.close()
