"""What a model is run from: the pair of tables for nwm-msw-mgr, and an ngen realization."""

import io
import json
import re
from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property
from typing import Any

import pandas as pd

from fieldsteps.divides.inputs.modules import MODULES, module_named, spellings
from fieldsteps.divides.inputs.realizations import Realization, modules_in
from fieldsteps.divides.regionalization.donors import of_formulation
from fieldsteps.divides.regionalization.groups import formulation_groups
from fieldsteps.divides.regionalization.transfer import Transfer
from fieldsteps.errors import InputError, listing
from fieldsteps.files.names import name_key

_ID = "{{id}}"
#: A realization routes in a section of its own, and SLOTH only supplies constants.
_NO_PART = {"sloth", "troute"}
#: For each column of parameters, the modules that take it, by position, and their names for it.
_Destinations = dict[str, list[tuple[int, str]]]


class HandOff:
    """``is_nhf`` says whether the input is of the one fabric that nwm-msw-mgr builds on."""

    def __init__(
        self, made: Transfer, seed: int, is_nhf: bool, template: Realization | None
    ) -> None:
        self.transfer, self.seed, self.is_nhf, self.template = made, seed, is_nhf, template
        sizes, given = made.formulation_sizes, made.donors.parameters
        #: The parameters of each formulation that some divide has.
        self._columns = {n: list(of_formulation(given, n).columns) for n in sizes if sizes[n]}
        self._plans = {} if template is None else self._plan(template)

    @cached_property
    def _pair(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return formulation_groups(self.transfer, self.seed)

    def catchment_groups(self) -> pd.DataFrame:
        return self._pair[0]

    def formulation_assignment(self) -> pd.DataFrame:
        table = self._pair[1]
        if not self.is_nhf:
            return table
        parts = []
        for name, columns in self._columns.items():
            modules, accepted = self._for_manager(name)
            part = table.loc[table.formulation == name, ["gage_id", "formulation"]]
            values = table.loc[part.index, [column for column in table if column in columns]]
            parts.append(
                part.assign(formulation=" ".join(modules)).join(values.rename(columns=accepted))
            )
        return pd.concat(parts).sort_index()

    def realization(self) -> bytes:
        """The template, with an entry under ``catchments`` for every divide."""
        assert self.template is not None
        content, (members, groups) = deepcopy(self.template.content), self._pair
        del content["global"]["formulations"][1:]
        content.pop("catchments", None)
        forcing = _own_forcing(content["global"]["forcing"])
        entries = {
            group["gage_id"]: json.dumps(
                {"formulations": [self._filled(group)], "forcing": forcing}
            )
            for group in groups.to_dict("records")
        }
        # Each divide takes one line. ngen fills in {{id}} only for the global formulation.
        text, comma = io.BytesIO(), ""
        text.write(json.dumps(content, indent=2)[:-2].encode() + b',\n  "catchments": {')
        for group, divide in zip(members.gage_id.tolist(), members.div_id.tolist(), strict=True):
            # NHF's ids are bare numbers. ngen adds a prefix, and skips an entry that lacks it.
            name = json.dumps(f"cat-{divide}" if self.is_nhf and divide.isdecimal() else divide)
            text.write(f"{comma}\n    {name}: {entries[group].replace(_ID, name[1:-1])}".encode())
            comma = ","
        text.write(b"\n  }\n}\n")
        return text.getvalue()

    def warnings(self) -> Iterator[str]:
        for name, columns in self._columns.items():
            of = f"{name and ' of '}{name}"
            if self.is_nhf and name:
                modules, accepted = self._for_manager(name)
                if unknown := [module for module in modules if module not in MODULES]:
                    yield (
                        f"nwm-msw-mgr will stop at {listing(unknown)} in formulation_assignment.csv"
                        f". Name each module as it does: {listing(sorted(MODULES), 20)}."
                    )
                if ignored := [column for column in columns if column not in accepted]:
                    yield f"nwm-msw-mgr will ignore these parameters{of}: {listing(ignored, 30)}."
            if self.template and (lost := [c for c in columns if c not in self._plans[name][1]]):
                yield (
                    f"realization.json lacks these parameters{of}: {listing(lost, 30)}. If one is "
                    "a number that a module takes, add it to the template's model_params. Any "
                    "other belongs in the module's own configuration file."
                )
        if self.template and self.template.content.get("catchments"):
            yield f"The catchments of {self.template.name} are replaced in realization.json."
        if not self.transfer.has_named_formulations and self.is_nhf and not self.template:
            yield "No table names the formulation, so fill it in in formulation_assignment.csv."

    def _for_manager(self, formulation: str) -> tuple[list[str], dict[str, str]]:
        """nwm-msw-mgr's names for the modules, and for those of the parameters that it takes."""
        columns = self._columns[formulation]
        modules = [module_named(word, columns) for word in formulation.split()]
        accepted = [name for each in modules for name in (*each.parameters, *each.options)]
        return [each.name for each in modules], spellings(columns, accepted)

    def _plan(self, template: Realization) -> dict[str, tuple[dict[str, Any], _Destinations]]:
        """For each formulation, its part of the template and where each parameter goes."""
        plans: dict[str, tuple[dict[str, Any], _Destinations]] = {}
        taken: dict[int, str] = {}
        for name, columns in self._columns.items():
            chosen = _formulation_in(template, name)
            if _modules_of(other := taken.setdefault(id(chosen), name)) != _modules_of(name):
                raise InputError(
                    f"{template.name} has one formulation for both {other} and {name}. List "
                    "one for each in its global formulations, with that name as model_type_name."
                )
            given = self.transfer.donors.parameters
            numbers = [c for c in columns if not any(isinstance(x, str) for x in given[c].unique())]
            plans[name] = chosen, _destinations(numbers, modules_in(chosen))
            if columns and not plans[name][1]:
                raise InputError(
                    f"No module of {template.name} takes any of {listing(columns)}. Add each "
                    "to its module's model_params there, with any value."
                )
        return plans

    def _filled(self, group: dict[Any, Any]) -> dict[str, Any]:
        chosen, destinations = self._plans[group["formulation"]]
        modules = modules_in(formulation := deepcopy(chosen))
        for column, places in destinations.items():
            for position, name in places if pd.notna(value := group.get(column, pd.NA)) else []:
                given = modules[position].get("model_params") or {}
                modules[position]["model_params"] = given | {name: float(value)}
        return formulation


def _modules_of(formulation: str) -> set[str]:
    modules = map(module_named, formulation.split())
    return {name_key(each.name) for each in modules if name_key(each.type) not in _NO_PART}


def _types(words: list[str]) -> set[str]:
    return {name_key(module_named(word).type) for word in words} - _NO_PART


def _formulation_in(template: Realization, name: str) -> dict[str, Any]:
    """The one that is called ``name``, or else the smallest that has all its modules."""
    wanted, fitting = _types(name.split()), []
    for each in template.formulations:
        if not name or name_key(each["params"].get("model_type_name", "")) == name_key(name):
            return each
        if wanted <= (types := _types([m["model_type_name"] for m in modules_in(each)])):
            fitting.append((len(types), each))
    if not fitting:
        raise InputError(
            f"Some divides get {name}, but no formulation of {template.name} has those modules. "
            "Add one to its global formulations, or give the right one that name as its "
            "model_type_name."
        )
    return min(fitting, key=lambda pair: pair[0])[1]


def _destinations(columns: list[str], modules: list[dict[str, Any]]) -> _Destinations:
    """A module takes what it is known to take, what the template gives it, and ``TYPE.name``."""
    known = {n: module_named(each["model_type_name"]) for n, each in enumerate(modules)}
    known = {n: each for n, each in known.items() if name_key(each.type) not in _NO_PART}
    takes = {n: [*(modules[n].get("model_params") or ()), *known[n].parameters] for n in known}
    exact = {name for names in takes.values() for name in names}
    found: _Destinations = {}
    for n, module in known.items():
        # A name that one module has exactly is not respelt for another.
        names = spellings([c for c in columns if c in takes[n] or c not in exact], takes[n])
        prefix = f"{modules[n]['model_type_name']}."
        names |= {c: c.removeprefix(prefix) for c in columns if c.startswith(prefix)}
        for column, name in names.items():
            found.setdefault(column, []).append((n, module.in_ngen.get(name, name)))
    return found


def _own_forcing(forcing: dict[str, Any]) -> dict[str, Any]:
    """ngen's manual gives a catchment the path of its forcing, so a plain pattern becomes one."""
    pattern = forcing.get("file_pattern")
    if not isinstance(pattern, str) or not re.fullmatch(r"[\w .-]+", pattern.replace(_ID, "id")):
        return forcing
    others = {key: value for key, value in forcing.items() if key != "file_pattern"}
    return others | {"path": f"{forcing['path'].rstrip('/')}/{pattern}"}
