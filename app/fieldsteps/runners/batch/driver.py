"""Running a plan: each job as soon as its inputs are made."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from pathlib import Path

from distributed import Client

from fieldsteps.errors import InputError
from fieldsteps.progress import stage
from fieldsteps.runners.batch.groups import GroupInputs
from fieldsteps.runners.batch.jobs import Job
from fieldsteps.runners.batch.ledger import Ledger
from fieldsteps.runners.batch.names import file_names
from fieldsteps.runners.batch.parts import JobParts, Parcel
from fieldsteps.runners.batch.plan import Plan
from fieldsteps.runners.batch.pool import LOST_SCHEDULER, Pool
from fieldsteps.runners.batch.results import JobResult
from fieldsteps.runners.batch.tasks import Answer, JobGroups, WorkerTask

_SECONDS_BETWEEN_NEWS = 10


@dataclass
class _Whole:
    """A job that waits for its parts."""

    job: Job
    parts: JobParts
    results: dict[int, Parcel | str]
    #: When the user last heard of it, and the time that its parts have taken.
    told: float
    seconds: float = 0


class Driver:
    """Runs a plan. ``results`` grows as it goes, so it is there even after an interruption."""

    def __init__(self, plan: Plan, ledger: Ledger, patience: float) -> None:
        self.plan = plan
        self.ledger = ledger
        #: The seconds to wait while there is no worker.
        self._patience = patience
        self.results: dict[Job, JobResult] = {}
        self._shares: dict[Job, GroupInputs] = {}
        #: The parcels that a job or a part is sent with, and each part's whole job.
        self._parts: dict[Job, JobParts] = {}
        self._wholes: dict[Job, _Whole] = {}

    def run(self, client: Client) -> None:
        """Find every group first, running only what that takes, and then run the rest."""
        try:
            while unsplit := [j for j in self.plan.jobs if j.is_unsplit and j not in self.results]:
                self._run_jobs(client, self.plan.next_splits(unsplit), "Finding the groups")
                self.plan.link()
            self._run_jobs(client, self.plan.jobs, "Running jobs")
        except LOST_SCHEDULER:
            raise InputError("The scheduler was lost. Run the batch again to finish it.") from None

    def _run_jobs(self, client: Client, jobs: list[Job], description: str) -> None:
        jobs = [job for job in jobs if job not in self.results]
        needs = self.plan.needs
        order = TopologicalSorter(
            {job: [need for need in needs.get(job, []) if need not in self.results] for job in jobs}
        )
        order.prepare()
        pool = Pool(client, self._task, self._patience)
        with _progress(description, len(jobs)) as advance:
            while order.is_active():
                answers: list[tuple[Job, Answer]] = []
                for job in order.get_ready():
                    if cause := self._obstacle(job):
                        message = (
                            f"It needs {self.plan.batch.label(cause.output)}, which was not made."
                        )
                        answers.append((job, JobResult("blocked", message)))
                    else:
                        pool.add(job)
                for job, answer in answers or pool.next_answers():
                    if job.part is not None or isinstance(answer, JobParts):
                        for following in self._after_part(job, answer):
                            pool.add(following)
                        continue
                    self._keep(job, answer)
                    order.done(job)
                    advance()

    def _task(self, job: Job) -> WorkerTask:
        return WorkerTask(job, self.ledger, self._shares.get(job), self._parts.get(job))

    def _after_part(self, job: Job, answer: Answer) -> list[Job]:
        """What may run now: a job's new parts or, after the last of them, the job again."""
        assert not isinstance(answer, JobGroups)
        if job.part is None:
            assert isinstance(answer, JobParts)
            whole, parts = _Whole(job, answer, {}, time.monotonic()), []
            for number, parcel in enumerate(answer.parcels):
                parts.append(part := replace(job, part=number))
                self._parts[part], self._wholes[part] = answer._replace(parcels=[parcel]), whole
            return parts
        whole = self._wholes.pop(job)
        del self._parts[job]
        whole.results[job.part] = (
            answer.parcels[0] if isinstance(answer, JobParts) else answer.message
        )
        whole.seconds += answer.seconds or 0
        done, total = len(whole.results), len(whole.parts.parcels)
        if time.monotonic() > whole.told + _SECONDS_BETWEEN_NEWS:
            whole.told = time.monotonic()
            print(
                f"{self.plan.batch.label(job.output)}: {done:,} of {total:,} parts", file=sys.stderr
            )
        if done < total:
            return []
        results = [whole.results[number] for number in range(total)]
        seconds = whole.parts.seconds + whole.seconds
        self._parts[whole.job] = whole.parts._replace(parcels=results, seconds=seconds)
        return [whole.job]

    def _obstacle(self, job: Job) -> Job | None:
        """A job that was to make something for this one, and did not."""
        for need in self.plan.needs.get(job, []):
            if not self.results[need].is_good:
                return need
        for path, unsplit in self.plan.may_need.get(job, []):
            # Its groups will never be known. A file that no batch made only looks like theirs.
            if unsplit in self.results and (self.ledger.made(path) or not Path(path).exists()):
                return unsplit
        return None

    def _keep(self, job: Job, answer: JobResult | JobGroups) -> None:
        if isinstance(answer, JobGroups):
            names = file_names(list(answer.shares))
            groups = [job.for_group(*group) for group in zip(answer.shares, names, strict=True)]
            self.plan.add_groups(job, groups)
            self._shares.update(zip(groups, answer.shares.values(), strict=True))
            return
        self.results[job] = answer
        if answer.status == "failed":
            print(f"Failed: {self.plan.batch.label(job.output)}: {answer.message}", file=sys.stderr)


@contextmanager
def _progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """A bar on a terminal, and elsewhere a line now and then."""
    done, told = 0, time.monotonic()

    def count() -> None:
        nonlocal done, told
        done += 1
        advance(1)
        if time.monotonic() > told + _SECONDS_BETWEEN_NEWS and not sys.stderr.isatty():
            told = time.monotonic()
            print(f"{description}: {done:,} of {total:,}", file=sys.stderr)

    with stage(description, total) as advance:
        yield count
