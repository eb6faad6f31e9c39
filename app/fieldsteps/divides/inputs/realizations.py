"""ngen realizations: a template to fill in, and calibrated ones that hold a gauge's parameters."""

import json
import math
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import pandas as pd

from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.reading import reading
from fieldsteps.files.source import File, Source
from fieldsteps.files.text import refuse_too_large

_SECTIONS = {"global", "catchments", "formulation_groups"}
#: USGS numbers its gauges with 8 to 15 digits, and the first is often a zero that gets lost.
_NUMBER = r"(?<!\d)(\d{7,15})(?!\d)"
#: A run's date looks the same, so a number that is called a gauge's comes first.
_GAUGES = [re.compile(rf"(?i)(?:gau?ge|usgs)[\W_]*{_NUMBER}"), re.compile(_NUMBER)]


class Realization(NamedTuple):
    name: str
    content: dict[str, Any]

    @property
    def formulations(self) -> list[dict[str, Any]]:
        return self.content["global"]["formulations"]


def modules_in(formulation: dict[str, Any]) -> list[dict[str, Any]]:
    """The ``params`` of each of its modules, or its own if it is a single one."""
    params = formulation["params"]
    return [each["params"] for each in params["modules"]] if "modules" in params else [params]


def read_template(path: Path) -> Realization:
    with reading(path):
        refuse_too_large(path.stat().st_size)
        content = _parsed(path.read_bytes())
        for keys in ["global formulations", "global forcing path", "time"]:
            found = content
            for key in keys.split():
                found = found.get(key) if isinstance(found, dict) else None
            if not found:
                raise InputError(
                    f"it has no {keys.replace(' ', '.')}, which a template needs. Set realization "
                    "to one that ngen runs, with its formulation under global"
                )
        if not isinstance(content["global"]["forcing"]["path"], str):
            raise InputError("its global.forcing.path is not text")
        if content.get("per_formulation_nexus_files") in (True, "true"):
            raise InputError(
                "ngen allows no catchment its own formulation with per_formulation_nexus_files. "
                "Remove that key"
            )
        _checked(content["global"]["formulations"])
    return Realization(path.name, content)


def read_calibrated(given: object) -> Source | None:
    """A row for each realization in a file, zip or folder. None if it holds none."""
    if not isinstance(given, Path):
        return None
    rows, others = {}, []
    for name, text in _json_files(given):
        try:
            content = _parsed(text)
            is_realization = isinstance(content, dict) and _SECTIONS & {*content}
            if is_realization and (row := _parameters(content)):
                rows[name] = row
            elif is_realization or given.suffix.lower() != ".json":
                others.append(name.name)
        except InputError as error:
            raise InputError(f"Cannot read {name}: {error}.") from None
    if not rows:
        if others or given.is_dir():
            raise InputError(
                f"No realization in {given} has model_params. Set parameters to calibrated ones."
            )
        return None
    table = _as_table(rows)
    source = Source(table, files=(File(given.name, len(rows)),))
    if len(lists := table.columns[table.isna().all()]):
        source = source.noting(
            f"Left out these parameters of {given.name}, which are lists or text: {listing(lists)}."
        )
    if others:
        return source.noting(
            f"Left out {counted(len(others), 'file')} of {given.name} with no model_params: "
            f"{listing(others, 5)}."
        )
    return source


def _json_files(path: Path) -> Iterator[tuple[PurePath, bytes]]:
    def is_wanted(name: PurePath) -> bool:
        return name.suffix.lower() == ".json" and not name.name.startswith(".")

    if path.suffix.lower() == ".zip" and not path.is_dir():
        with reading(path), zipfile.ZipFile(path) as archive:
            members = [each for each in archive.infolist() if is_wanted(PurePath(each.filename))]
            refuse_too_large(sum(each.file_size for each in members))
            try:
                yield from ((PurePath(each.filename), archive.read(each)) for each in members)
            except RuntimeError as error:  # a password, or an unusual compression
                raise InputError(f"it cannot be unpacked here ({error})") from None
        return
    for file in filter(is_wanted, sorted(path.rglob("*")) if path.is_dir() else [path]):
        with reading(file):
            refuse_too_large(file.stat().st_size)
            yield file.relative_to(path if path.is_dir() else path.parent), file.read_bytes()


def _parsed(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not JSON ({error})") from None


def _checked(formulations: Any) -> list[dict[str, Any]]:
    try:
        is_sound = all(
            isinstance(module["model_type_name"], str)
            and isinstance(module.get("model_params") or {}, dict)
            for each in formulations
            for module in modules_in(each)
        )
    except (KeyError, TypeError):
        is_sound = False
    if not is_sound or not isinstance(formulations, list):
        raise InputError("its formulations are not BMI modules, each with a model_type_name")
    return formulations


def _parameters(content: dict[str, Any]) -> dict[str, dict[str, float]]:
    """Each module's ``model_params``, with NaN for a list or text. Empty if there are none."""
    everywhere, own, groups = (
        content.get(key) or {} for key in ["global", "catchments", "formulation_groups"]
    )
    try:
        lists = [*groups.values()] or [e["formulations"] for e in (own.values() or [everywhere])]
    except (AttributeError, KeyError, TypeError):
        raise InputError("it has no formulations where ngen looks for them") from None
    found = [
        {
            module["model_type_name"]: {
                name: value if type(value) in (int, float) else math.nan
                for name, value in (module.get("model_params") or {}).items()
                if type(value) in (int, float, list, str)
            }
            # SLOTH's are constants that stand in for other modules' outputs.
            for module in modules_in(each)
            if module["model_type_name"].upper() != "SLOTH"
        }
        for formulations in lists
        for each in _checked(formulations)[:1]
    ]
    if any(each != found[0] for each in found):
        raise InputError("its catchments have different parameters, and a gauge can have one set")
    return found[0] if found and any(found[0].values()) else {}


def _as_table(rows: dict[PurePath, dict[str, dict[str, float]]]) -> pd.DataFrame:
    """A name that two modules give different values has a column for each, as ``CFE.b``."""
    shared = {
        name
        for modules in rows.values()
        for values in modules.values()
        for name, value in values.items()
        if any(abs(other.get(name, value) - value) > 0 for other in modules.values())
    }
    return pd.DataFrame(
        {"gage_id": _gauge_of(file), "formulation": " ".join(modules)}
        | {
            f"{module}.{name}" if name in shared else name: float(value)
            for module, values in modules.items()
            for name, value in values.items()
        }
        for file, modules in rows.items()
    )


def _gauge_of(file: PurePath) -> str:
    """The gauge's number in the file's name or else its folder's. Failing that, the name itself."""
    parts = file.parts[::-1]
    numbers = (found[1] for each in _GAUGES for part in parts if (found := each.search(part)))
    return next(numbers, file.stem)
