"""Getting local workers' imports under way while the driver does its own."""

import multiprocessing
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fieldsteps.runners.apps import APPS
from fieldsteps.runners.batch.jobs import Job
from fieldsteps.threads import thread_count

THREAD_LIMITS = [
    "FIELDSTEPS_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
]
START_METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"


def prepare_workers(jobs: Sequence[Job], asked: int | None) -> int:
    """Share the cores out, start the process that workers are forked from, and count them."""
    cores = thread_count()
    workers = asked or cores
    if not any(job.is_unsplit or _has_parts(job) for job in jobs):
        workers = min(workers, len(jobs))
    os.environ.update(dict.fromkeys(THREAD_LIMITS, str(max(1, cores // workers))))
    if START_METHOD == "forkserver":
        from multiprocessing import forkserver

        apps = [APPS[name] for name in sorted({job.app for job in jobs})]
        forkserver.set_forkserver_preload(
            ["distributed", "fieldsteps.runners.batch.tasks"]
            + [
                f"fieldsteps.{app.folder}.{module}"
                for app in apps
                for module in [app.reading, app.analysing]
            ]
        )
        # Workers inherit this. Ctrl-C reaches them too, but it is for the driver to stop them.
        with handling(signal.SIGINT, signal.SIG_IGN):
            forkserver.ensure_running()
    return workers


def _has_parts(job: Job) -> bool:
    return APPS[job.app].settings.parse({**job.settings, **job.files}).shares_out_work


@contextmanager
def handling(number: signal.Signals, handler: "signal._HANDLER") -> Iterator[None]:
    usual = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, usual)
