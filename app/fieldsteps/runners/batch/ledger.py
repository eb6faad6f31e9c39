"""What a batch keeps on disk: which jobs are finished, and which are being worked on."""

import hashlib
import json
import os
import shutil
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from fieldsteps.errors import InputError
from fieldsteps.files.destinations import sole_writer
from fieldsteps.files.writing import (
    UNFINISHED,
    json_bytes,
    prepare_folder,
    remove_quietly,
    remove_unfinished,
    write_files,
)
from fieldsteps.runners.batch.jobs import Job
from fieldsteps.runners.batch.names import checksum, relative_path

#: A job that has lost its worker this many times is taken to be the cause.
MOST_ATTEMPTS = 3
#: A shapefile keeps its shapes, columns, coordinate system and encoding in separate files.
_SHAPEFILE = [".shp", ".dbf", ".prj", ".cpg"]


@dataclass(frozen=True)
class Ledger:
    """A folder that the driver and the workers share. A job's files in it are its own."""

    folder: Path
    #: Tells this run of the batch from earlier ones.
    run: str

    @property
    def scratch(self) -> Path:
        """Holds the groups' rows during a run."""
        return self.folder / "groups" / self.run

    def prepare(self) -> None:
        for folder in [self.folder / "finished", self.folder / "running", self.scratch]:
            prepare_folder(folder)

    def key(self, output: str) -> str:
        return checksum(self._relative(output), 32)

    def made(self, path: str) -> bool:
        """Whether a file is a job's output, or lies among an app's artifacts."""
        return self._record(path).exists() or Path(path).with_name("summary.json").exists()

    def finished(self, job: Job, fingerprint: str) -> dict[str, Any] | None:
        """The job's record, if it has this fingerprint and its files are as it left them."""
        record = _load(self._record(job.output))
        if record.get("fingerprint") != fingerprint:
            return None
        files = record["files"].items()
        return record if all(digest(self.folder / path) == was for path, was in files) else None

    def finish(self, job: Job, fingerprint: str, files: Iterable[Path], result: object) -> None:
        record = {
            "run": self.run,
            "fingerprint": fingerprint,
            "files": {self._relative(path): digest(path) for path in files},
            "result": result,
        }
        write_files({self._record(job.output): json_bytes(record, indent=None)})

    @contextmanager
    def attempt(self, job: Job) -> Iterator[int]:
        """Mark the job as running, and give the number of workers that it has already lost.

        Dask's own count also rises for the jobs that were only waiting on a worker that died.
        """
        path = self.folder / "running" / f"{self.key(job.output)}-{job.part}.json"
        earlier = _load(path)
        lost = earlier["lost"] + 1 if earlier.get("run") == self.run else 0
        self._remove_drafts(earlier)
        mark = {
            "run": self.run,
            "lost": lost,
            "host": socket.gethostname(),
            "process": os.getpid(),
            "output": self._relative(job.output),
            "artifacts": job.artifacts and self._relative(job.artifacts),
        }
        path.write_text(json.dumps(mark))
        try:
            yield lost
        finally:
            path.unlink(missing_ok=True)

    def sweep(self) -> None:
        """Remove what stopped workers were writing, and the groups' rows."""
        for path in self.folder.glob("running/*"):
            self._remove_drafts(_load(path))
            path.unlink(missing_ok=True)
        for draft in self.folder.glob(f"finished/{UNFINISHED}*"):
            draft.unlink(missing_ok=True)
        shutil.rmtree(self.scratch.parent, ignore_errors=True)

    def _remove_drafts(self, mark: dict[str, Any]) -> None:
        if not mark:
            return
        output = self.folder / mark["output"]
        artifacts = self.folder / mark["artifacts"] if mark["artifacts"] else None
        # The job may have stopped before it made its folders, and then there is nothing to lock.
        with suppress(InputError), sole_writer(output, artifacts):
            remove_unfinished([output])
            for draft in artifacts.glob(f"{UNFINISHED}*") if artifacts else []:
                remove_quietly(draft)

    def _record(self, output: str) -> Path:
        return self.folder / "finished" / f"{self.key(output)}.json"

    def _relative(self, path: str | Path) -> str:
        """Paths are kept relative, so that a project can be moved without redoing it."""
        return relative_path(path, self.folder)


def digest(path: Path) -> str | None:
    """The checksum of a file's or a folder's content, or None if it cannot be read."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises at a name that is too long)
        parts = list(path.rglob("*"))
    elif path.suffix.lower() == ".shp":
        endings = [*_SHAPEFILE, *map(str.upper, _SHAPEFILE)]
        parts = [path.with_suffix(ending) for ending in endings]
    else:
        return _digest(path)
    return checksum(str([(relative_path(x, path), _digest(x)) for x in sorted(parts)]), 64)


def _digest(path: Path) -> str | None:
    try:
        about = path.stat()
        if not path.is_file():
            return None
        if about.st_size < 2**22:
            return _file_digest.__wrapped__(path)
        return _file_digest(path, about.st_ino, about.st_size, about.st_mtime_ns, about.st_ctime_ns)
    except OSError:
        return None


@lru_cache(64)
def _file_digest(path: Path, *version: int) -> str:
    """Cached, since the jobs of a grid share one large input."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _load(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
