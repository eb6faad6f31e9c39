"""Reading a jobs file: every entry checked, and every grid spread out."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from fieldsteps.errors import InputError, did_you_mean
from fieldsteps.runners.apps import APPS
from fieldsteps.runners.batch.names import file_names, relative_path
from fieldsteps.runners.fields import read_json

MOST_JOBS = 100_000
#: Stands for the group's name in a path until the groups are known. No real path has it.
ANY_GROUP = "\ue000"
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


def _usable(text: str) -> str:
    if not text.strip() or re.search("[\0\ud800-\ue001]", text):
        raise ValueError
    return text


_Name = Annotated[str, AfterValidator(_usable)]
_NAME = "be a name in quotes"


class _Entry(BaseModel):
    """One entry of a jobs file. Each description completes the sentence "It must ..."."""

    model_config = ConfigDict(extra="forbid", strict=True)

    app: _Name = Field(description=_NAME)
    inputs: Annotated[
        list[_Name], BeforeValidator(lambda given: given if isinstance(given, list) else [given])
    ] = Field(min_length=1, description=f"{_NAME}, or a list of them")
    output: _Name = Field(description=_NAME)
    artifacts: _Name | None = Field(None, description=_NAME)
    group_by: _Name | None = Field(None, description=_NAME)
    settings: dict[str, Any] | _Name | None = Field(
        None, description="be an object, or the name of a JSON file"
    )
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] | None = Field(
        None, description='give each setting a list of values, like {"d": [250, 500]}'
    )


class _JobsFile(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    jobs: list[Any] = Field(min_length=1, description='list some jobs, like [{"app": ...}]')
    results: _Name | None = Field(None, description=_NAME)


_Model = TypeVar("_Model", bound=BaseModel)


@dataclass(frozen=True, eq=False, slots=True)
class Job:
    """One run of an app or, until it is split, one for each group. Paths are absolute."""

    #: The entry of the jobs file that it comes from, counted from 1.
    entry: int
    app: str
    inputs: tuple[str, ...]
    #: The settings that name no file, and those that do.
    settings: Mapping[str, Any]
    files: Mapping[str, str]
    output: str
    artifacts: str | None
    grid: Mapping[str, Any]
    group_by: str | None
    group: str | None = None
    #: Its number, if it is only a part of the job, such as one bore of a network.
    part: int | None = None

    @property
    def is_unsplit(self) -> bool:
        return self.group_by is not None and self.group is None

    @property
    def reads(self) -> list[str]:
        return [*self.inputs, *self.files.values()]

    def for_group(self, group: str, name: str) -> Self:
        """The job of one group, whose paths hold ``name``."""
        return replace(
            self,
            inputs=tuple(path.replace(ANY_GROUP, name) for path in self.inputs),
            files={key: path.replace(ANY_GROUP, name) for key, path in self.files.items()},
            output=self.output.replace(ANY_GROUP, name),
            artifacts=self.artifacts and self.artifacts.replace(ANY_GROUP, name),
            group=group,
        )


@dataclass(frozen=True)
class JobBatch:
    #: The jobs file.
    path: Path
    jobs: list[Job]
    #: The folder of the results table and the index page.
    results: Path

    def label(self, path: str) -> str:
        """A path as the jobs file would give it."""
        return Path(relative_path(path, self.path.parent)).as_posix().replace(ANY_GROUP, "{group}")


def read_batch(path: Path, results: Path | None = None) -> JobBatch:
    """Read a jobs file, reporting the mistakes of all its entries together."""
    content = _checked(_JobsFile, read_json(path))
    folder = path.parent.resolve()
    jobs: list[Job] = []
    mistakes = []
    for number, entry in enumerate(content.jobs, 1):
        try:
            jobs += _spread(entry, number, folder, room=MOST_JOBS - len(jobs))
        except InputError as error:
            mistakes.append(f"Job {number}: {error}")
    if mistakes:
        rest = [f"{len(mistakes) - 10:,} more jobs have mistakes."] if len(mistakes) > 10 else []
        raise InputError("\n  ".join([f"{path} cannot be run.", *mistakes[:10], *rest]))
    chosen = results or folder / (content.results or f"{path.stem}-results")
    return JobBatch(folder / path.name, jobs, chosen.resolve())


def value_text(value: object) -> str:
    """A setting's value as it is typed."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _spread(given: object, number: int, folder: Path, room: int) -> Iterator[Job]:
    """An entry's jobs: one for each combination of its grid."""
    if not isinstance(given, dict):
        raise InputError('It must be an object with "app", "inputs" and "output".')
    entry = _checked(_Entry, given)
    _refuse_unknown([entry.app], list(APPS), "app")
    model, group_by = APPS[entry.app].settings, entry.group_by
    settings = entry.settings or {}
    if isinstance(settings, str):
        settings = model.anchor_files(read_json(folder / settings), (folder / settings).parent)
    grid = _grid(entry.grid or {}, room)
    varying = [*grid, *(["group"] if group_by else [])]
    aliases = {group_by: "group"} if group_by and group_by not in grid else {}
    output = _distinct(entry.output, varying, aliases, is_file=True)
    artifacts = entry.artifacts and _distinct(entry.artifacts, varying, aliases, is_file=False)

    file_fields = model.file_fields()
    for combination in product(*grid.values()):
        point = dict(zip(grid, combination, strict=True))
        chosen = {key: value for key, (value, _) in point.items()}
        names = {key: name for key, (_, name) in point.items()}
        names |= dict.fromkeys(["group", *aliases] if group_by else [], ANY_GROUP)
        values = settings | chosen
        model.parse(values)
        files = {key: str(values.pop(key)) for key in file_fields if values.get(key)}
        job = Job(
            number,
            entry.app,
            tuple(_locate(path, folder, names) for path in entry.inputs),
            values,
            {key: _locate(path, folder, names) for key, path in files.items()},
            _locate(output, folder, names),
            artifacts and _locate(artifacts, folder, names),
            chosen,
            group_by,
        )
        if all(ANY_GROUP in path for path in job.inputs):
            raise InputError("Every input is named after a group, but one must list the groups.")
        yield job


def _grid(grid: dict[str, list[Any]], room: int) -> dict[str, list[tuple[Any, str]]]:
    """Each setting's values, with the names that they have in paths."""
    if math.prod(map(len, grid.values())) > room:
        shape = " × ".join(f"{len(values):,}" for values in grid.values())
        raise InputError(
            f"{f'With its grid of {shape}' if grid else 'With it'}, the batch is over the limit "
            f"of {MOST_JOBS:,} jobs. Use fewer values, or several batches."
        )
    named = {}
    for key, values in grid.items():
        texts = [value_text(value) for value in values]
        if len(set(texts)) < len(texts):
            raise InputError(f"The grid gives {key} the same value twice.")
        named[key] = list(zip(values, file_names(texts), strict=True))
    return named


def _distinct(path: str, varying: list[str], aliases: dict[str, str], is_file: bool) -> str:
    """Add to a path whatever varies and is not in it, so that each job has its own."""
    used = {aliases.get(key, key) for key in _PLACEHOLDER.findall(path)}
    parts = [
        "{group}" if key == "group" else f"{key}={{{key}}}" for key in varying if key not in used
    ]
    if not parts:
        return path
    tag = "-".join(parts)
    if not is_file:
        return f"{path}/{tag}"
    return re.sub(r"(\.\w+(\.gz)?)?$", lambda end: f"-{tag}{end[0]}", path, count=1, flags=re.I)


def _locate(path: str, folder: Path, names: Mapping[str, str]) -> str:
    if names:
        _refuse_unknown(_PLACEHOLDER.findall(path), list(names), "placeholder")
        path = _PLACEHOLDER.sub(lambda found: names[found[1]], path)
    located = folder / path
    # A link keeps its own name, which says what kind of file it is.
    return os.path.normpath(Path(os.path.realpath(located.parent), located.name))


def _checked(model: type[_Model], content: dict[str, Any]) -> _Model:
    _refuse_unknown(content, list(model.model_fields), "key")
    try:
        return model.model_validate(content)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        given = "missing" if content.get(key) is None else json.dumps(content[key])[:80]
        needs = model.model_fields[key].description
        raise InputError(f'"{key}" is {given}, but it must {needs}.') from None


def _refuse_unknown(given: Iterable[str], known: list[str], kind: str) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"There is no {kind} {name!r}. {did_you_mean(name, known)}")
