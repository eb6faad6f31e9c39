"""A job whose work has parts, such as a network's bores, which any worker may take.

The job runs twice. The first time it stops where it would run its parts, and leaves them on disk.
The second time it finds their results there, and goes on to the end.
"""

import hashlib
import pickle
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fieldsteps.errors import InputError
from fieldsteps.processes import Part, Runner


class Parcel(NamedTuple):
    """A value on the shared disk. Its checksum travels by Dask, so no other file is unpickled."""

    path: Path
    checksum: bytes

    @classmethod
    def of(cls, value: object, folder: Path) -> "Parcel":
        path, content = folder / uuid.uuid4().hex, pickle.dumps(value)
        path.write_bytes(content)
        return cls(path, hashlib.sha256(content).digest())

    def open(self) -> Any:
        if hashlib.sha256(content := self.path.read_bytes()).digest() != self.checksum:
            raise InputError(f"{self.path} was changed during the batch. Run the batch again.")
        return pickle.loads(content)


class JobParts(NamedTuple):
    """A job's parts or, once they have run, each one's result or the reason why it has none."""

    #: That of the job when it made the parts.
    fingerprint: str
    parcels: Sequence[Parcel | str]
    seconds: float = 0


class HandedOver(Exception):
    """Stops a job whose parts are yet to be run."""

    def __init__(self, parts: JobParts) -> None:
        self.parts = parts


def runner(done: JobParts | None, fingerprint: str, folder: Path) -> Runner:
    def run(parts: Iterable[Part]) -> list[Any]:
        if done is None:
            raise HandedOver(JobParts(fingerprint, [Parcel.of(part, folder) for part in parts]))
        if done.fingerprint != fingerprint:
            raise InputError("Its files were changed while it ran. Run the batch again.")
        return [InputError(x) if isinstance(x, str) else x.open() for x in done.parcels]

    return run
