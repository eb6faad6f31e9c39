"""What a worker does. A job's failure is its result, and never an exception."""

import json
import os
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import distributed

from fieldsteps import __version__
from fieldsteps.errors import InputError
from fieldsteps.files.destinations import Destinations
from fieldsteps.files.writing import json_bytes
from fieldsteps.outcome import Outcome
from fieldsteps.processes import explain, parts_run_by
from fieldsteps.runners.apps import APPS, Input
from fieldsteps.runners.batch.groups import GroupInputs, Piece, split_inputs
from fieldsteps.runners.batch.jobs import Job
from fieldsteps.runners.batch.launch import THREAD_LIMITS
from fieldsteps.runners.batch.ledger import MOST_ATTEMPTS, Ledger, digest
from fieldsteps.runners.batch.names import checksum, relative_path
from fieldsteps.runners.batch.parts import HandedOver, JobParts, Parcel, runner
from fieldsteps.runners.batch.results import JobResult
from fieldsteps.runners.job import run_job
from fieldsteps.settings import Settings

KILLS_WORKERS = (
    f"Its worker died {MOST_ATTEMPTS} times while running it, most likely for lack of memory. "
    "Try it alone, or with fewer workers."
)


class WorkerTask:
    """All that a worker is sent. Dask would search a tuple or a dataclass, field by field."""

    def __init__(
        self, job: Job, ledger: Ledger, share: GroupInputs | None, parts: JobParts | None = None
    ) -> None:
        self.job, self.ledger, self.share = job, ledger, share
        #: A part's own parcel, or all their results when the whole job is to be finished.
        self.parts = parts
        self.versions = _versions()


class JobGroups(NamedTuple):
    """The answer for a job that had to be split."""

    shares: dict[str, GroupInputs]


Answer = JobResult | JobGroups | JobParts


def run_task(task: WorkerTask) -> Answer:
    """Run a job or one of its parts, or split a job that has groups."""
    job, ledger = task.job, task.ledger
    start = time.perf_counter()
    try:
        _check_worker(task)
        _limit_threads()
        with ledger.attempt(job) as lost:
            if lost >= MOST_ATTEMPTS:
                raise InputError(KILLS_WORKERS)
            if job.part is not None:
                assert task.parts is not None
                (part,) = task.parts.parcels
                assert isinstance(part, Parcel)
                made = Parcel.of(part.open()(), ledger.scratch)
                return task.parts._replace(parcels=[made], seconds=time.perf_counter() - start)
            settings = APPS[job.app].settings.parse({**job.settings, **job.files})
            if job.is_unsplit:
                return JobGroups(
                    split_inputs(job, settings, ledger.scratch / ledger.key(job.output))
                )
            return _run_unless_finished(task, settings)
    except HandedOver as stop:
        return stop.parts._replace(seconds=time.perf_counter() - start)
    except Exception as error:
        return JobResult("failed", explain(error), time.perf_counter() - start)


def _run_unless_finished(task: WorkerTask, settings: Settings) -> JobResult:
    job, ledger = task.job, task.ledger
    start = time.perf_counter()
    app = APPS[job.app]
    inputs = [Path(path) for path in job.inputs]
    parts = task.share.inputs(job) if task.share else inputs
    output, artifacts = Path(job.output), Path(job.artifacts) if job.artifacts else None
    # A job that reads its own last result changes that file, which is no reason to run again.
    own = [p for p in map(Path, job.files.values()) if p == output or p.parent == artifacts]
    fingerprint = _fingerprint(job, settings, parts, own)
    if settings.asks_about_now:
        fingerprint += ledger.run
    if record := ledger.finished(job, fingerprint):
        # A worker can be lost between finishing a job and saying so.
        status = "done" if record["run"] == ledger.run else "skipped"
        return JobResult(*record["result"])._replace(status=status)

    def read(settings: Settings) -> Input:
        return app.read([p.read() if isinstance(p, Piece) else p for p in parts], settings)

    with parts_run_by(runner(task.parts, fingerprint, ledger.scratch)):
        outcome = run_job(app, read, Destinations(settings, inputs, output, artifacts))
    earlier = task.parts.seconds if task.parts else 0
    result = _result(outcome, earlier + time.perf_counter() - start)
    ledger.finish(job, fingerprint, [*outcome.written.paths, *own], result)
    return result


def _fingerprint(
    job: Job, settings: Settings, inputs: Sequence[Piece | Path], own: list[Path]
) -> str:
    """Changes whenever the job could give something else."""
    files = {key: Path(path) for key, path in job.files.items()}
    parts = [
        __version__,
        job.app,
        [p.fingerprint() if isinstance(p, Piece) else (p.name, digest(p)) for p in inputs],
        settings.model_dump(mode="json", exclude=set(files)),
        {key: path.name if path in own else digest(path) for key, path in files.items()},
        job.artifacts and relative_path(job.artifacts, job.output),
    ]
    return checksum(json.dumps(parts, sort_keys=True), 64)


def _result(outcome: Outcome, seconds: float) -> JobResult:
    results = json.loads(json_bytes(outcome.result.results, indent=None))
    figures = {name: value for name, value in results.items() if not isinstance(value, list | dict)}
    return JobResult("done", outcome.headline, seconds, " ".join(outcome.warnings), figures)


def _versions() -> str:
    return f"fieldsteps {__version__} with Dask {distributed.__version__}"


def _check_worker(task: WorkerTask) -> None:
    if task.versions != _versions():
        raise InputError(
            f"The worker has {_versions()}, and the batch was started with {task.versions}. "
            "Install the same version everywhere."
        )
    if not task.ledger.scratch.is_dir():
        raise InputError(
            f"The worker cannot see {task.ledger.folder.parent}. Workers must have the batch's "
            "files and results folder at the same paths."
        )


@cache
def _limit_threads() -> None:
    """Hold each job to one thread, on a worker that was started with no word on the matter."""
    if "FIELDSTEPS_THREADS" not in os.environ:
        import pyarrow
        from threadpoolctl import threadpool_limits

        os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))  # for libraries not yet loaded
        threadpool_limits(1)
        pyarrow.set_cpu_count(1)
