"""Formats: declarations of how a kind of table is laid out. ``docs/formats.md`` has the keys."""

import json
import re
import tomllib
from collections.abc import Collection, Hashable, Iterable
from fnmatch import fnmatchcase
from functools import cache
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from fieldsteps.errors import InputError, did_you_mean
from fieldsteps.files.names import COORDINATES, matches, name_key
from fieldsteps.settings import DateOrder, DecimalMark, TimeZone

_DECLARATIONS = Path(__file__).with_name("declarations")
#: The folders of built-in declarations. Each has the usual names in ``usual.toml``.
FIELDS = ("tracks", "groundwater", "catchments")
#: In place of a column's name, this leaves a role empty.
NONE = "none"
_NEEDED_IN_PATTERN = {"": ["%Y", "%y"], "%d": ["%m", "%b", "%B"], "%I": ["%p"]}
_NEEDED_IN_PATTERN |= {"%M": ["%H", "%I"], "%U": ["%w", "%u", "%a"], "%W": ["%w", "%u", "%a"]}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class _Part(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )


class Terms(_Part):
    """What is said of one role: by a format, by the settings or by a saved model."""

    column: Texts = ()
    #: Only the rows that hold these values in these columns.
    where: dict[str, Texts] = {}
    unit: str | None = None
    zone: TimeZone = None
    order: DateOrder = None
    #: The spellings of a time, as ``strptime`` takes them, and the file's twelve names of months.
    pattern: Texts = ()
    months: Texts = ()
    #: Whether the times follow summer time, although the header gives one offset.
    summer_time: bool | None = None
    crs: str | None = None
    depth: bool | None = None
    stamp: Literal["start", "end", "meter"] | None = None
    #: What negative pumping is.
    negative: Literal["extraction", "injection"] | None = None
    #: A pump's, a driver's or a bird's own name.
    name: str | None = None
    #: Cells that stand for a trace, and count as 0.
    zero: Texts = ()
    #: Whether each column is a member of an ensemble.
    members: bool | None = None
    #: Whether only the first of the names that is there counts. Otherwise all that are there do.
    first: bool = False
    #: A vague name serves only where no clearer one does.
    vague: bool = False
    #: The names count only beside one of these roles or columns, and apart from all of those.
    beside: Texts = ()
    apart: Texts = ()

    @model_validator(mode="after")
    def _check_spelling(self) -> Self:
        if self.pattern and not self.column:
            raise ValueError("a pattern needs its column")
        # For a part that a pattern lacks, strptime would take 1900, January or the morning.
        for pattern, (given, needed) in product(self.pattern, _NEEDED_IN_PATTERN.items()):
            if given in pattern and not any(code in pattern for code in needed):
                raise ValueError(f"the pattern {pattern!r} needs {' or '.join(needed)}")
        if len(self.months) not in (0, 12):
            raise ValueError("months takes twelve names, January first")
        if len(named := [name for name in self.months if name != NONE]) > len(set(named)):
            raise ValueError('months has a name twice. A second column "J" is called "J (2)"')
        return self


class Mark(_Part):
    """Cells by which a file says that a row does not count."""

    column: Texts
    values: Texts
    reason: str = "outlier"
    #: A column whose ``true`` overrules the mark.
    unless: Texts = ()


def _as_terms(value: Any) -> Any:
    is_names = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return [{"column": value}] if is_names or isinstance(value, str) else _as_list(value)


class Format(_Part):
    """One kind of table. A role has several ``Terms`` if it has alternatives, the best first."""

    name: str = "your format"
    source: str = ""
    is_own: bool = Field(default=True, exclude=True)
    #: The header has all of these names, and the file's name fits one of those patterns.
    recognised_by: Texts = ()
    files: Texts = ()
    #: A regular expression that the lines above the table hold.
    title: re.Pattern[str] | None = None
    #: The members of a zip, the sheets or the layers that hold the table.
    table: Texts = ()
    separator: Annotated[str, Field(pattern=r"^[\t -~]$")] | None = None
    skip: Annotated[int, Field(ge=0)] | None = None
    starts_after: str | None = None
    ends_before: str | None = None
    #: The names for a table without a header.
    columns: Texts = ()
    #: The column of dates that starts each table, if several stand side by side.
    side_by_side: Texts = ()
    decimal_mark: DecimalMark = None
    missing: Texts = ()
    #: Whether a bird's name also holds for the empty cells below it.
    fill_down: bool | None = None
    leave_out: Annotated[tuple[Mark, ...], BeforeValidator(_as_list)] = ()
    roles: dict[str, Annotated[tuple[Terms, ...], BeforeValidator(_as_terms)]] = {}

    @classmethod
    def declared(cls, content: dict[str, Any]) -> Self:
        """From a TOML table, where each role is a key beside the format's own."""
        own = {key: content[key] for key in content if key in cls.model_fields and key != "roles"}
        return cls(**own, roles={key: content[key] for key in content if key not in own})

    @property
    def is_general(self) -> bool:
        """Whether it says nothing of which files it is for, and so is for every input."""
        return not (self.recognised_by or self.files or self.title or self.starts_after)

    def suits_file(self, name: str) -> bool:
        return not self.files or is_among(name, self.files)

    def suits_title(self, title: str) -> bool:
        return (self.starts_after or "") in title and bool(
            not self.title or self.title.search(title)
        )

    def suits_header(self, names: Collection[Hashable]) -> bool:
        keys = set(map(name_key, names))
        return all(
            (name_key(wanted) in keys or "*" in wanted) and any(matches(n, wanted) for n in names)
            for wanted in self.recognised_by
        )

    def column_names(self, *roles: str) -> list[str]:
        """The names that it lists for these roles, or for any."""
        listed = (terms for role in roles or self.roles for terms in self.roles.get(role, ()))
        return [name for terms in listed for name in terms.column]


def is_among(name: str, patterns: Iterable[str]) -> bool:
    """Whether the name of a file, sheet or layer fits a pattern, in any case."""
    return any(name == p or fnmatchcase(name.casefold(), p.casefold()) for p in patterns)


def stated_by(formats: Iterable[Format], key: str) -> Any:
    """What the first format that gives this key says; None if none does."""
    values = (getattr(format, key) for format in formats)
    return next((value for value in values if value not in (None, ())), None)


@cache
def built_in(field: str) -> tuple[Format, ...]:
    """The formats of a field's makers and agencies, and last its usual names."""
    paths = sorted((_DECLARATIONS / field).glob("*.toml"), key=lambda p: (p.stem == "usual", p))
    *makers, usual = (format for path in paths for format in read_formats(path, is_own=False))
    # Two pairs of degrees must agree, but eastings may be in different systems.
    places = {
        role: (Terms(column=tuple(names), first=role not in ("longitude", "latitude")),)
        for role, names in COORDINATES.items()
    }
    return (*makers, usual.model_copy(update={"roles": places | usual.roles}))


def read_formats(path: Path | None, is_own: bool = True) -> list[Format]:
    """The declarations in a TOML file: one, or several under ``[[format]]``."""
    if path is None:
        return []
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
        tables = _as_list(content.get("format", content))
        return [Format.declared({**table, "is_own": is_own}) for table in tables]
    except OSError as error:
        raise InputError(
            f"Setting format names {path}, which cannot be read: {error.strerror}. It takes a TOML "
            "file, which fieldsteps inspect can write."
        ) from None
    except ValidationError as error:
        problem = error.errors()[0]
        keys = [key for key in problem["loc"] if isinstance(key, str) and key != "roles"]
        reason = problem["msg"].removeprefix("Value error, ") + "."
        if problem["type"] == "extra_forbidden":
            known = Mark if keys[0] == "leave_out" else Terms
            reason = "there is no such key. " + did_you_mean(keys[-1], known.model_fields)
        elif problem["type"] == "model_type" and keys[0] not in Format.model_fields:
            reason = "there is no such key. " + did_you_mean(keys[0], Format.model_fields)
        raise InputError(f"Setting format names {path}. At {'.'.join(keys)}: {reason}") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"Setting format names {path}, which is not TOML: {error}.") from None


def as_toml(formats: Iterable[Format]) -> str:
    """Declarations as a text that :func:`read_formats` reads back."""

    def spelt(value: Any) -> str:
        if isinstance(value, dict):
            return f"{{ {', '.join(f'{key(k)} = {spelt(v)}' for k, v in value.items())} }}"
        if isinstance(value, tuple):
            items = [*map(spelt, value)]
            if len(items) > 1 and sum(map(len, items)) > 70:
                return "[\n" + "".join(f"    {item},\n" for item in items) + "]"
            return items[0] if len(items) == 1 else f"[{', '.join(items)}]"
        if isinstance(value, re.Pattern):
            value = value.pattern
        # JSON writes texts, numbers and switches as TOML does.
        return json.dumps(value, ensure_ascii=False)

    def key(text: str) -> str:
        return text if text.isascii() and text.isidentifier() else spelt(text)

    blocks = []
    for format in formats:
        content = format.model_dump(exclude_defaults=True)
        content |= content.pop("roles", {})
        blocks.append("".join(f"{key(k)} = {spelt(v)}\n" for k, v in content.items()))
    return "\n".join(f"[[format]]\n{block}" for block in blocks)
