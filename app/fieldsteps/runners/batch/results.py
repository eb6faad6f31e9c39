"""How each job ended, as a table and as a page."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd

from fieldsteps.errors import counted
from fieldsteps.files.writing import csv_bytes, write_folder
from fieldsteps.report.page import render_page
from fieldsteps.runners.batch.jobs import Job, JobBatch, value_text
from fieldsteps.runners.batch.names import relative_path

TABLE = "results.csv"
INDEX = "index.html"
#: Each status with its look, in the order in which the page lists them.
_STATUSES = {
    "failed": "alert",
    "blocked": "caution",
    "not run": "caution",
    "done": "good",
    "skipped": "",
}
_VERDICTS = {"failed": "alert", "poor": "alert", "fair": "caution", "good": "good"}
#: Beyond this many rows, the page would be too heavy for a browser.
_MOST_ON_PAGE = 10_000


class JobResult(NamedTuple):
    status: str
    #: The headline, or what went wrong.
    message: str = ""
    seconds: float | None = None
    warnings: str = ""
    figures: Mapping[str, Any] = {}

    @property
    def is_good(self) -> bool:
        return self.status in {"done", "skipped"}

    @property
    def verdict(self) -> str:
        """What the app made of its own result, such as ``poor`` or ``8 good, 1 fair``."""
        return str(self.figures.get("verdict") or "")

    @property
    def verdict_look(self) -> str:
        """That of its worst word."""
        return next((look for word, look in _VERDICTS.items() if word in self.verdict), "")


def write_results(
    batch: JobBatch, jobs: Sequence[Job], results: Mapping[Job, JobResult], seconds: float
) -> str:
    """Write the table and the page, and return a sentence that sums them up."""
    ended = {job: results.get(job, JobResult("not run")) for job in jobs}
    counts = Counter(result.status for result in ended.values())
    tally = {status: counts[status] for status in _STATUSES if counts[status]}
    parts = ", ".join(f"{number:,} {status}" for status, number in tally.items())
    headline = f"{counted(len(jobs), 'job')} in {seconds:,.1f} s: {parts}."
    # Troubles come first, so that they are the last to be left off the page.
    shown = sorted(jobs, key=lambda job: (ended[job].is_good, ended[job].verdict_look != "alert"))
    shown = shown[:_MOST_ON_PAGE]
    page = render_page(
        "runners/batch/index.html",
        name=batch.path.name,
        headline=headline,
        tally=tally,
        looks=_STATUSES,
        table=TABLE,
        left_out=len(jobs) - len(shown),
        rows=_page_rows(batch, shown, ended),
    )
    write_folder(batch.results, {TABLE: csv_bytes(_table(batch, ended)), INDEX: page})
    return headline


def _table(batch: JobBatch, ended: Mapping[Job, JobResult]) -> pd.DataFrame:
    jobs, results = list(ended), list(ended.values())
    columns: dict[str, list[Any]] = {
        "job": [job.entry for job in jobs],
        "app": [job.app for job in jobs],
        "group": [job.group for job in jobs],
    }
    for name in dict.fromkeys(name for job in jobs for name in job.grid):
        columns[f"grid_{name}"] = [
            value_text(j.grid[name]) if name in j.grid else None for j in jobs
        ]
    columns |= {
        "status": [result.status for result in results],
        "seconds": [result.seconds and round(result.seconds, 3) for result in results],
        "message": [result.message for result in results],
        "warnings": [result.warnings for result in results],
        "output": [batch.label(job.output) for job in jobs],
        "report": [(path := _report(job, ended[job])) and batch.label(path) for job in jobs],
    }
    for name in dict.fromkeys(name for result in results for name in result.figures):
        figures = [result.figures.get(name) for result in results]
        columns[f"result_{name}" if name in columns else name] = figures
    return pd.DataFrame(columns)


def _page_rows(
    batch: JobBatch, jobs: Sequence[Job], ended: Mapping[Job, JobResult]
) -> Iterator[dict[str, Any]]:
    def link(path: str | None) -> str | None:
        if not path:
            return None
        target = Path(relative_path(path, batch.results))
        return target.as_uri() if target.is_absolute() else quote(os.fsencode(target.as_posix()))

    for job in jobs:
        result = ended[job]
        varied = ({} if job.group is None else {job.group_by: job.group or "(blank)"}) | {
            **job.grid
        }
        yield {
            "entry": job.entry,
            "app": job.app,
            "varied": ", ".join(f"{name} = {value_text(value)}" for name, value in varied.items()),
            "result": result,
            "output": Path(batch.label(job.output)).name,
            "output_link": link(job.output) if result.is_good else None,
            "report_link": link(_report(job, result)),
        }


def _report(job: Job, result: JobResult) -> str | None:
    return str(Path(job.artifacts, "report.html")) if job.artifacts and result.is_good else None
