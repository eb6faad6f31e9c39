"""Column names: how they are compared, and the tables of usual ones."""

import re
import tomllib
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any

_BRACKETS = re.compile(r"\((.*?)\)|\[(.*?)\]")


def load_names(module_file: str) -> dict[str, Any]:
    """The ``names.toml`` beside a module, given its ``__file__``."""
    return tomllib.loads(Path(module_file).with_name("names.toml").read_text("utf-8"))


NAMES = load_names(__file__)
COORDINATES: dict[str, list[str]] = NAMES["coordinates"]


@lru_cache(maxsize=2**14, typed=True)
def name_key(name: Hashable) -> str:
    """A column's name without its case, spaces, punctuation or bracketed unit."""
    return re.sub(r"[\W_]", "", _BRACKETS.sub("", str(name))).casefold()


def in_brackets(name: Hashable) -> list[str]:
    """What a name has in brackets: ``["mm/d"]`` for ``rain (mm/d)``."""
    return [(round_ or square).strip() for round_, square in _BRACKETS.findall(str(name))]


def is_nameless(name: Hashable) -> bool:
    """Whether a column had no name in its file, like the row names that R and pandas write."""
    return re.fullmatch(r"Unnamed: \d+", str(name)) is not None
