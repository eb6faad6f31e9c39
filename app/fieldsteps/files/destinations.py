"""Where a run writes: checked before the work, and closed to other runs until it is done."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet

from fieldsteps.errors import InputError
from fieldsteps.files.arrow import open_for_arrow
from fieldsteps.files.artifact_folder import PENDING, SUMMARY, renew_folder
from fieldsteps.files.locking import locked
from fieldsteps.files.saved import STAMP, History
from fieldsteps.files.table_writers import refuse_users_layer, table_writer
from fieldsteps.files.writing import (
    Content,
    check_writable,
    prepare_folder,
    remove_unfinished,
    write_files,
)
from fieldsteps.settings import Settings


class Written(NamedTuple):
    """What a run left on disk."""

    paths: list[Path]
    #: A sentence for each file that was kept under another name. The summary has them too.
    warnings: list[str]


@dataclass(frozen=True)
class Destinations:
    """The output and the folder of artifacts of one run."""

    settings: Settings
    #: The files that the run reads, besides those that its settings name.
    inputs: Sequence[Path]
    output: Path | None
    artifacts: Path | None

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Refuse what cannot be written, and wait until no other run is writing the rest.

        Read, analyse and write inside it, so that a run continues from the one that it waited for.
        """
        if self.output is not None:
            table_writer(self.output)
            self._check_file(self.output)
            refuse_users_layer(self.output)
            _refuse_history(self.output)
        if self.artifacts is not None:
            prepare_folder(self.artifacts)
        with sole_writer(self.output, self.artifacts):
            names = [*self.settings.artifacts, "report.html", SUMMARY, PENDING]
            paths = self._checked_artifacts(self.artifacts, names) if self.artifacts else []
            remove_unfinished(filter(None, [self.output, *paths]))
            yield

    def write(
        self, artifacts: Mapping[str, bytes], summary: Mapping[str, Any], table: Content | None
    ) -> Written:
        """Write the table and the artifacts, and remove the app's artifacts that are outdated."""
        output = {} if self.output is None or table is None else {self.output: table}
        if (folder := self.artifacts) is None:
            write_files(output)
            return Written([*output], [])
        paths = self._checked_artifacts(folder, [*artifacts, SUMMARY])
        reads = [*self.inputs, *self.settings.files().values()]
        unwritten = set(self.settings.artifacts) - set(artifacts)
        outdated = {name for name in unwritten if not _is_among(folder / name, reads)}
        # A run with a saved model fits nothing, so it cannot make the folder's own model again.
        has_model = getattr(self.settings, "model", None) is not None
        models = [
            name
            for name in self.settings.artifacts
            if has_model and name.startswith("model.")
            if not isinstance(artifacts.get(name), History)
        ]
        warnings = renew_folder(folder, artifacts, summary, outdated, output, models)
        return Written([*paths, *output], warnings)

    def _check_file(self, path: Path) -> None:
        named = self.settings.files()
        named.pop(self.settings.saved, None)  # a run may renew the saved file that it starts from
        refuse_to_replace([*self.inputs, *named.values()], path)
        check_writable(path)

    def _checked_artifacts(self, folder: Path, names: Sequence[str]) -> list[Path]:
        paths = [folder / name for name in names]
        for path in paths:
            if self.output is not None and path.resolve() == self.output.resolve():
                raise InputError(
                    f"The output {self.output} has an artifact's name. Choose another."
                )
            self._check_file(path)
        return paths


def sole_writer(output: Path | None, artifacts: Path | None) -> AbstractContextManager[None]:
    """Lock a run's destinations. The summary stands for its whole folder."""
    return locked(filter(None, [output, artifacts and artifacts / SUMMARY]))


def refuse_to_replace(inputs: Sequence[Path], path: Path) -> None:
    if _is_among(path, inputs):
        raise InputError(f"Writing {path} would replace an input. Choose another name or folder.")


def _refuse_history(output: Path) -> None:
    """An annotated table may be renewed in place, but must not replace a saved history."""
    if output.suffix.lower() != ".parquet":
        return
    try:
        with open_for_arrow(output) as file:
            metadata = pyarrow.parquet.read_schema(file).metadata or {}
    except (OSError, pa.ArrowException):
        return
    if STAMP in metadata:
        raise InputError(f"The output {output} holds earlier runs' history. Choose another name.")


def _is_among(path: Path, others: Sequence[Path]) -> bool:
    # Unlike Path.exists, this does not raise at a name that is too long.
    present = filter(os.path.exists, others)
    return os.path.exists(path) and any(other.samefile(path) for other in present)  # noqa: PTH110
