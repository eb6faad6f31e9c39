"""Reading a jobs file: every entry checked, and every grid spread out."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Any, Self

from fieldsteps.errors import InputError, listing
from fieldsteps.runners.apps import APPS
from fieldsteps.runners.batch.names import file_names
from fieldsteps.runners.fields import read_json
from fieldsteps.settings import Settings

MOST_JOBS = 100_000
#: Stands for the group's name in a path until the groups are known. No real path has it.
ANY_GROUP = "\ue000"
_KEYS = ["app", "inputs", "settings", "output", "artifacts", "group_by", "grid"]
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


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
class Batch:
    #: The jobs file.
    path: Path
    jobs: list[Job]
    #: The folder of the results table and the index page.
    results: Path

    def label(self, path: str) -> str:
        """A path as the jobs file would give it."""
        return (
            Path(os.path.relpath(path, self.path.parent)).as_posix().replace(ANY_GROUP, "{group}")
        )


def read_batch(path: Path, results: Path | None = None) -> Batch:
    """Read a jobs file, reporting the mistakes of all its entries together."""
    content = read_json(path)
    folder = path.parent.resolve()
    entries = content.get("jobs")
    if not isinstance(entries, list) or not entries:
        raise InputError(f'{path} lists no jobs. It should look like {{"jobs": [{{"app": ...}}]}}.')
    _refuse_unknown(content, ["jobs", "results"], "key")
    jobs: list[Job] = []
    mistakes = []
    for number, entry in enumerate(entries, 1):
        try:
            jobs += _spread(entry, number, folder, room=MOST_JOBS - len(jobs))
        except InputError as error:
            mistakes.append(f"Job {number}: {error}")
    if mistakes:
        rest = [f"{len(mistakes) - 10:,} more jobs have mistakes."] if len(mistakes) > 10 else []
        raise InputError("\n  ".join([f"{path} cannot be run.", *mistakes[:10], *rest]))
    chosen = results or folder / _text(content.get("results", f"{path.stem}-results"), "results")
    return Batch(folder / path.name, jobs, chosen.resolve())


def value_text(value: object) -> str:
    """A setting's value as it is typed."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _spread(entry: object, number: int, folder: Path, room: int) -> Iterator[Job]:
    """An entry's jobs: one for each combination of its grid."""
    if not isinstance(entry, dict):
        raise InputError('It must be an object with "app", "inputs" and "output".')
    _refuse_unknown(entry, _KEYS, "key")
    app = _text(entry.get("app"), "app")
    _refuse_unknown([app], list(APPS), "app")
    model = APPS[app].settings
    inputs = entry.get("inputs")
    inputs = inputs if isinstance(inputs, list) and inputs else [inputs]
    inputs = [_text(path, "inputs") for path in inputs]
    group_by = None if entry.get("group_by") is None else _text(entry["group_by"], "group_by")
    settings = _settings(entry.get("settings"), model, folder)
    grid = _grid(entry, room)
    varying = [*grid, *(["group"] if group_by else [])]
    aliases = {group_by: "group"} if group_by and group_by not in grid else {}
    output = _distinct(_text(entry.get("output"), "output"), varying, aliases, is_file=True)
    artifacts = entry.get("artifacts")
    if artifacts is not None:
        artifacts = _distinct(_text(artifacts, "artifacts"), varying, aliases, is_file=False)

    file_fields = model.file_fields()
    for combination in product(*grid.values()):
        point = dict(zip(grid, combination, strict=True))
        chosen = {key: value for key, (value, _) in point.items()}
        names = {key: name for key, (_, name) in point.items()}
        names |= dict.fromkeys(["group", *aliases] if group_by else [], ANY_GROUP)
        values = settings | chosen
        model.parse(values)
        files = {key: _text(str(values.pop(key)), key) for key in file_fields if values.get(key)}
        job = Job(
            number,
            app,
            tuple(_locate(path, folder, names) for path in inputs),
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


def _grid(entry: dict[str, Any], room: int) -> dict[str, list[tuple[Any, str]]]:
    """Each setting's values, with the names that they have in paths."""
    grid = entry.get("grid") or {}
    if not isinstance(grid, dict) or not all(isinstance(v, list) and v for v in grid.values()):
        raise InputError('"grid" must give each setting a list of values, like {"d": [250, 500]}.')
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


def _settings(given: object, model: type[Settings], folder: Path) -> dict[str, Any]:
    if isinstance(given, str):
        saved = folder / _text(given, "settings")
        return model.anchor_files(read_json(saved), saved.parent)
    if not isinstance(given, dict | None):
        raise InputError('"settings" must be an object, or the name of a JSON file.')
    return given or {}


def _text(value: object, key: str) -> str:
    if not isinstance(value, str) or not value.strip() or re.search("[\0\ud800-\ue000]", value):
        given = "missing" if value is None else json.dumps(value)[:80]
        raise InputError(f'"{key}" is {given}, but it must be a name in quotes.')
    return value


def _refuse_unknown(given: Iterable[str], known: list[str], kind: str) -> None:
    for name in given:
        if name not in known:
            nearest = get_close_matches(name.lower(), known, n=1)
            advice = f"Did you mean {nearest[0]}?" if nearest else f"Use {listing(known)}."
            raise InputError(f"There is no {kind} {name!r}. {advice}")
