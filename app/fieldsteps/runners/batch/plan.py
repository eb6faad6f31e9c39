"""Which job waits for which, found from the files that they read and write."""

import os
import re
from collections.abc import Iterable
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from fieldsteps.errors import InputError
from fieldsteps.files.writing import table_writer
from fieldsteps.runners.batch.jobs import ANY_GROUP, MOST_JOBS, Batch, Job
from fieldsteps.runners.batch.results import INDEX, TABLE


class Plan:
    """The jobs of a batch, free of cycles and of clashing outputs."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.jobs = batch.jobs
        self._link()

    def split(self, groups: dict[Job, list[Job]]) -> None:
        """Put each of these jobs' groups in its place."""
        self.jobs = [part for job in self.jobs for part in groups.get(job, [job])]
        if len(self.jobs) > MOST_JOBS:
            raise InputError(
                f"With its groups the batch has {len(self.jobs):,} jobs, and the limit is "
                f"{MOST_JOBS:,}. Make several batches."
            )
        self._link()

    def needs(self, job: Job) -> list[Job]:
        return self._needs.get(job, [])

    def with_needs(self, jobs: Iterable[Job]) -> list[Job]:
        """These jobs and all that must come before them, in the batch's order."""
        found, unseen = set(), list(jobs)
        while unseen:
            if (job := unseen.pop()) not in found:
                found.add(job)
                unseen += self.needs(job)
        return [job for job in self.jobs if job in found]

    def next_to_split(self, unsplit: list[Job]) -> list[Job]:
        """Those whose groups can be found first: at once if possible, else after other jobs."""
        clear = [
            job
            for job in unsplit
            if not any(self.may_need(step, unsplit) for step in self.with_needs([job]))
        ]
        return [job for job in clear if not self.needs(job)] or clear or unsplit[:1]

    def may_need(self, job: Job, unsplit: Iterable[Job]) -> Job | None:
        """One of these whose groups, once they are known, could write a file that ``job`` reads."""
        reads = [path for path in job.reads if ANY_GROUP not in path]
        for other in unsplit:
            if other.entry != job.entry and any(map(_may_write(other).fullmatch, reads)):
                return other
        return None

    def _link(self) -> None:
        real = cache(os.path.realpath)
        own = [self.batch.path, self.batch.results / TABLE, self.batch.results / INDEX]
        reserved = {real(path) for path in own}
        writers: dict[str, Job] = {}
        for job in self.jobs:
            try:
                table_writer(Path(self.batch.label(job.output)))
            except InputError as error:
                raise InputError(f"Job {job.entry}: {error}") from None
            for path in [job.output, *job.inputs]:
                if real(path) in reserved:
                    raise InputError(
                        f"Job {job.entry} names {self.batch.label(path)}, which is the batch's "
                        "own. Choose another name, or another results folder."
                    )
            for path in filter(None, [job.output, job.artifacts]):
                if (other := writers.setdefault(real(path), job)) is not job:
                    raise InputError(
                        f"Jobs {other.entry} and {job.entry} would both write "
                        f"{self.batch.label(path)}. Give each its own output and artifacts."
                    )

        self._needs: dict[Job, list[Job]] = {}
        for job in self.jobs:
            for path in job.reads:
                if ANY_GROUP in path:
                    continue
                writer = writers.get(real(path)) or writers.get(str(Path(real(path)).parent))
                # A job may take its own last result as a setting, but never as an input.
                is_loop = writer is job and path in job.inputs and real(path) == real(job.output)
                if writer and (writer is not job or is_loop):
                    self._needs.setdefault(job, []).append(writer)
        try:
            TopologicalSorter(self._needs).prepare()
        except CycleError as error:
            steps = [f"job {job.entry} ({self.batch.label(job.output)})" for job in error.args[1]]
            raise InputError(
                f"The jobs form a cycle, each reading what the one before writes: "
                f"{' → '.join(steps)}. Give one another input or output."
            ) from None


def _may_write(job: Job) -> re.Pattern[str]:
    name = r"[^/\\]+"
    paths = [re.escape(job.output)]
    if job.artifacts:
        paths.append(re.escape(job.artifacts + os.sep) + name)
    return re.compile("|".join(paths).replace(ANY_GROUP, name))
