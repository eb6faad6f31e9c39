"""Handing jobs to Dask as their inputs become ready, and collecting what comes back."""

import sys
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable
from graphlib import TopologicalSorter

from distributed import Client, Future, KilledWorker, as_completed

from fieldsteps.errors import InputError
from fieldsteps.progress import stage
from fieldsteps.runners.batch.groups import Split
from fieldsteps.runners.batch.jobs import Job
from fieldsteps.runners.batch.ledger import MOST_ATTEMPTS, Ledger
from fieldsteps.runners.batch.plan import Plan
from fieldsteps.runners.batch.results import Result
from fieldsteps.runners.batch.tasks import KILLS_WORKERS, Groups, Task, run_task

#: Dask holds at most this many jobs for each worker thread, so its memory does not grow with ours.
_JOBS_PER_THREAD = 32
_SECONDS_BETWEEN_NEWS = 10


class Driver:
    """Runs a plan. ``results`` grows as it goes, so it is there even after an interruption."""

    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        self.plan = plan
        self.ledger = ledger
        self.results: dict[Job, Result] = {}
        self._splits: dict[Job, Split] = {}
        self._groups: dict[Job, list[Job]] = {}
        self._failed_to_split: list[Job] = []
        self._resubmitted: Counter[Job] = Counter()

    def run(self, client: Client) -> None:
        """Find every group first, running only what that takes, and then run the rest."""
        while unsplit := [j for j in self.plan.jobs if j.is_unsplit and j not in self.results]:
            jobs = self.plan.with_needs(self.plan.next_to_split(unsplit))
            self._run_jobs(client, jobs, "Finding the groups")
            self.plan.split(self._groups)
        self._run_jobs(client, self.plan.jobs, "Running jobs")

    def _run_jobs(self, client: Client, jobs: list[Job], description: str) -> None:
        jobs = [job for job in jobs if job not in self.results]
        order = TopologicalSorter(
            {job: [n for n in self.plan.needs(job) if n not in self.results] for job in jobs}
        )
        order.prepare()
        ready: deque[Job] = deque()
        running: dict[Future, Job] = {}
        answers = as_completed(with_results=True, raise_errors=False, loop=client.loop)
        with stage(description, len(jobs)) as advance:
            pace = _Pace(client, description, len(jobs), advance)

            def settle(job: Job, answer: Result | Groups) -> None:
                self._keep(job, answer)
                order.done(job)
                pace.count()

            while order.is_active():
                while unlocked := order.get_ready():
                    for job in unlocked:
                        if cause := self._obstacle(job):
                            waited = self.plan.batch.label(cause.output)
                            settle(
                                job, Result("blocked", f"It needs {waited}, which was not made.")
                            )
                        else:
                            ready.append(job)
                limit = pace.limit()
                if ready and len(running) <= limit // 2:
                    lot = [ready.popleft() for _ in range(min(len(ready), limit - len(running)))]
                    futures = self._submit(client, lot)
                    running.update(zip(futures, lot, strict=True))
                    answers.update(futures)
                for future, answer in answers.next_batch() if running else []:
                    job = running.pop(future)
                    if (answer := self._understand(job, future, answer)) is None:
                        ready.appendleft(job)
                    else:
                        settle(job, answer)

    def _submit(self, client: Client, jobs: list[Job]) -> list[Future]:
        tasks = [Task(job, self.ledger, self._splits.get(job)) for job in jobs]
        keys = [f"fieldsteps-{uuid.uuid4().hex}" for _ in jobs]
        return client.map(run_task, tasks, key=keys)

    def _understand(self, job: Job, future: Future, answer: object) -> Result | Groups | None:
        """What Dask's answer means for the job. None means that it must be sent again."""
        if isinstance(answer, Result | Groups):
            return answer
        if future.cancelled():
            raise InputError("The scheduler was lost. Run the batch again to do what is left.")
        error = future.exception()
        if not isinstance(error, KilledWorker):
            return Result("failed", f"The worker could not run it: {error!r}.")
        # It may only have been waiting behind the culprit, which the ledger can tell.
        self._resubmitted[job] += 1
        return None if self._resubmitted[job] <= MOST_ATTEMPTS else Result("failed", KILLS_WORKERS)

    def _obstacle(self, job: Job) -> Job | None:
        for need in self.plan.needs(job):
            if need not in self.results or not self.results[need].is_good:
                return need
        return self.plan.may_need(job, self._failed_to_split)

    def _keep(self, job: Job, answer: Result | Groups) -> None:
        if isinstance(answer, Groups):
            self._groups[job] = [job.for_group(*group) for group in answer.names.items()]
            self._splits.update(dict.fromkeys(self._groups[job], answer.split))
            return
        self.results[job] = answer
        if job.is_unsplit:
            self._failed_to_split.append(job)
        if answer.status == "failed":
            print(f"Failed: {self.plan.batch.label(job.output)}: {answer.message}", file=sys.stderr)


class _Pace:
    """Follows the size of the cluster, and tells how far the batch has come."""

    def __init__(
        self, client: Client, description: str, total: int, advance: Callable[[float], None]
    ) -> None:
        self._client, self._description, self._total = client, description, total
        self._advance = advance
        self._done = self._threads = 0
        self._asked = self._told = time.monotonic()

    def limit(self) -> int:
        """How many jobs Dask should hold."""
        if not self._threads or time.monotonic() > self._asked + 2:
            self._threads, self._asked = sum(self._client.nthreads().values()), time.monotonic()
            if not self._threads and not self._done:
                print("Waiting for a worker to join the scheduler.", file=sys.stderr)
        return _JOBS_PER_THREAD * max(self._threads, 1)

    def count(self) -> None:
        self._done += 1
        self._advance(1)
        if time.monotonic() > self._told + _SECONDS_BETWEEN_NEWS and not sys.stderr.isatty():
            self._told = time.monotonic()
            print(f"{self._description}: {self._done:,} of {self._total:,}", file=sys.stderr)
