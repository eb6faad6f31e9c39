"""What ngen and nwm-msw-mgr call NextGen's modules and their parameters."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fieldsteps.divides.engine.encodings import class_key
from fieldsteps.files.names import name_key

_NAMES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


class Module(NamedTuple):
    """``modules.toml`` explains the fields."""

    name: str
    type: str
    also: Sequence[str] = ()
    parameters: Sequence[str] = ()
    options: Sequence[str] = ()
    in_ngen: Mapping[str, str] = {}


MODULES = {name: Module(name, **facts) for name, facts in _NAMES["modules"].items()}
PARAMETER_NAMES = {
    *_NAMES["synonyms"],
    *(name for each in MODULES.values() for name in (*each.parameters, *each.options)),
}


def module_named(word: str, parameters: Collection[str] = ()) -> Module:
    """The module that a word means. One that is unknown or unclear keeps the word as its name."""
    found = [
        each
        for each in MODULES.values()
        if name_key(class_key(word)) in map(name_key, [each.name, each.type, *each.also])
    ]
    if len(found) < 2:
        return found[0] if found else Module(word, word)
    # CFE's two schemes share a type. Only parameters that one alone has can tell them apart.
    fewer, more = sorted(found, key=lambda each: len(each.parameters))
    telling = [name for name in more.parameters if name not in fewer.parameters]
    return more if spellings(parameters, telling) else more._replace(name=word)


def spellings(given: Collection[str], accepted: Collection[str]) -> dict[str, str]:
    """The accepted spelling of each given name that has one. No two get the same."""
    found = {name: name for name in given if name in accepted}
    free = {name_key(name): name for name in accepted if name not in found}
    for name in (name for name in given if name not in found):
        for key in name_key(name), name_key(_NAMES["synonyms"].get(name.lower(), name)):
            if key in free and name not in found:
                found[name] = free.pop(key)
    return found
