"""Column names: how they are compared, and the lists of words that go with them."""

import re
import tomllib
from collections import Counter
from collections.abc import Hashable, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any

_BRACKETS = re.compile(r"\((.*?)\)|\[(.*?)\]")


def load_names(module_file: str) -> dict[str, Any]:
    """The ``names.toml`` beside a module, given its ``__file__``."""
    return tomllib.loads(Path(module_file).with_name("names.toml").read_text("utf-8"))


NAMES = load_names(__file__)
COORDINATES: dict[str, list[str]] = NAMES["coordinates"]
#: A pattern for each month's English names, in lower case.
MONTH_NAMES = ["jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?"]
MONTH_NAMES += ["aug(?:ust)?", "sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?"]
MONTHS = [name[:3] for name in MONTH_NAMES]


def without_brackets(name: Hashable) -> str:
    return _BRACKETS.sub(" ", str(name)).strip()


def in_brackets(name: Hashable) -> list[str]:
    """What a name has in brackets: ``["mm/d"]`` for ``rain (mm/d)``."""
    return [(round_ or square).strip() for round_, square in _BRACKETS.findall(str(name))]


def words(name: Hashable) -> list[str]:
    """The words and numbers of a name, in lower case: ``["pump", "2"]`` for ``Pump2 (L/s)``."""
    return re.findall(r"[^\W\d_]+|\d+", without_brackets(name).casefold())


@lru_cache(maxsize=2**14, typed=True)
def name_key(name: Hashable) -> str:
    """A column's name without its case, spaces, punctuation or bracketed unit."""
    return "".join(words(name))


def unit_key(name: Hashable) -> str:
    """What a name has in brackets, in a form to compare; empty if it has none."""
    return name_key(" ".join(in_brackets(name)).replace("%", "percent"))


@lru_cache(maxsize=2**14, typed=True)
def matches(name: Hashable, wanted: str) -> bool:
    """Whether a name is the wanted one. Brackets count only if ``wanted`` has some.

    A ``*`` stands for any text, so ``pump_*`` matches ``Pump 2`` but not ``pumpkin``.
    """
    if "*" in wanted:
        pattern = re.sub(r"[^\w*]+", "_", wanted.casefold())
        return fnmatchcase("_".join(words(name)), re.sub(r"(?<=[a-z])(?=\d)", "_", pattern))
    is_same = (name_key(name) or str(name)) == (name_key(wanted) or wanted)
    return is_same and unit_key(wanted) in ("", unit_key(name))


def is_nameless(name: Hashable) -> bool:
    """Whether a column had no name in its file, like the row names that R and pandas write."""
    return re.fullmatch(r"Unnamed: \d+", str(name)) is not None


def told_apart(names: Iterable[Hashable]) -> list[Any]:
    """Number the names that come again: ``Notes``, ``Notes (2)``."""
    names = list(names)
    taken, seen, unique = set(names), Counter[Hashable](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique
