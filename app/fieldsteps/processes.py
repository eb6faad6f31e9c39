"""A map for work that holds the GIL: over this machine's cores, or over a batch's workers."""

import multiprocessing
import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from fieldsteps.errors import InputError
from fieldsteps.progress import stage
from fieldsteps.threads import thread_count

Result = TypeVar("Result")
Part = Callable[[], Any]
Runner = Callable[[Iterable[Part]], list[Any]]

_runner: ContextVar[Runner | None] = ContextVar("runner", default=None)
#: Starting processes takes seconds, so fewer parts than this share the cores as threads.
_FEWEST_PARTS = 8


def run_parts(
    parts: Iterable[Callable[[], Result]], count: int, description: str
) -> list[Result | InputError]:
    """Call each of ``count`` parts, which must pickle. One that fails gives its error."""
    if runner := _runner.get():
        return runner(parts)
    results: Iterable[Result | InputError] = map(attempt, parts)
    workers = min(thread_count(), count)
    # A daemon, such as a worker of Dask or of a Pool, may not start processes.
    if workers > 1 and count >= _FEWEST_PARTS and not multiprocessing.current_process().daemon:
        results = _in_processes(parts, workers)
    found = []
    with stage(description, count) as advance:
        for result in results:
            found.append(result)
            advance(1)
    return found


@contextmanager
def parts_run_by(runner: Runner) -> Iterator[None]:
    """Inside the block, ``run_parts`` leaves its work to ``runner``."""
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)


def attempt(part: Callable[[], Result]) -> Result | InputError:
    try:
        return part()
    except Exception as error:
        return InputError(explain(error))


def explain(error: Exception) -> str:
    """What to tell a user who will see no traceback."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Use a smaller input, or fewer workers."
    if isinstance(error, OSError):
        return f"{error}."
    where = traceback.extract_tb(error.__traceback__)[-1]
    return f"Unexpected {error!r} at {Path(where.filename).name}, line {where.lineno}."


def _in_processes(parts: Iterable[Part], workers: int) -> Iterator[Any]:
    """joblib's processes do not import the caller's script, which so needs no main guard."""
    from joblib import Parallel, delayed, parallel_config

    threads, folder = thread_count() // workers, Path.cwd()
    with parallel_config("loky", inner_max_num_threads=1):
        pool = Parallel(workers, return_as="generator", max_nbytes=None)
        try:
            yield from pool(delayed(_in_worker)(part, threads, folder) for part in parts)
        except BrokenExecutor:
            raise InputError(
                "A process died, most likely for lack of memory. Use fewer, by FIELDSTEPS_THREADS."
            ) from None


def _in_worker(part: Part, threads: int, folder: Path) -> Any:
    os.environ["FIELDSTEPS_THREADS"] = str(threads)
    os.chdir(folder)  # the process may have been started for an earlier run
    return attempt(part)
