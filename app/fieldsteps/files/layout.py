"""What was decided about a table's columns. All that a run says of its input comes from this."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Self

from fieldsteps.errors import InputError, listing
from fieldsteps.files.formats import Format, Mark, Terms
from fieldsteps.files.names import matches

#: How a column or a unit was chosen, if not by a built-in format. The first has most say.
SETTING, OWN_FORMAT, SAVED_MODEL = "setting", "your format", "saved model"
HEADER, USUAL_NAME, FILE_NAME, VALUES = "header", "usual name", "file name", "its values"
ASSUMED = "assumed"


@dataclass(frozen=True)
class Choice:
    """The columns that fill a role. There are none if the user said that none does."""

    role: str
    columns: tuple[Hashable, ...]
    how: str
    terms: Terms = field(default_factory=Terms)
    #: Who gave each term and, for those that a setting gave, what the file says, if anything.
    said_by: dict[str, str] = field(default_factory=dict)
    in_file: dict[str, str] = field(default_factory=dict)
    #: Why the columns cannot be read. It stops a run only if they are needed.
    problem: str = ""
    #: What users are told, where that is more than the role and its unit.
    title: str = ""
    shown: str | None = None

    @property
    def is_users(self) -> bool:
        return self.how in (SETTING, OWN_FORMAT)

    @property
    def label(self) -> str:
        return listing(map(repr, self.columns), 3)

    def saying(self, how: str, **terms: Any) -> Self:
        """A copy with more terms."""
        said_by = self.said_by | dict.fromkeys(terms, how)
        return replace(self, terms=self.terms.model_copy(update=terms), said_by=said_by)

    def titled(self, title: str) -> Self:
        return replace(self, title=title)

    def with_problem(self, problem: str) -> Self:
        return replace(self, problem=self.problem or problem)

    def require_sound(self) -> None:
        if self.problem:
            raise InputError(self.problem)


@dataclass(frozen=True)
class Layout:
    """Each role's columns in one table, and the columns left over."""

    #: None for a table that was given from Python.
    file: str | None
    header: tuple[Hashable, ...]
    choices: tuple[Choice, ...] = ()
    #: The user's formats that apply to it, and the built-in ones that it was recognised as.
    own: tuple[Format, ...] = ()
    recognised: tuple[Format, ...] = ()
    marks: tuple[Mark, ...] = ()
    #: The role that the file is named after, as ``rain.csv`` is.
    file_role: str | None = None
    #: The columns left over that look like input, and that a user may miss.
    unused: tuple[Hashable, ...] = ()

    def get(self, role: str) -> Choice | None:
        return next(iter(self.every(role)), None)

    def every(self, *roles: str) -> list[Choice]:
        return [choice for choice in self.choices if choice.role in roles and choice.columns]

    def column(self, role: str) -> Hashable | None:
        if (choice := self.get(role)) is None:
            return None
        choice.require_sound()
        return choice.columns[0]

    def is_declined(self, role: str) -> bool:
        """Whether the user said that no column has this role."""
        return any(choice.role == role and not choice.columns for choice in self.choices)

    @property
    def format_name(self) -> str:
        names = dict.fromkeys(format.name for format in (*self.own, *self.recognised))
        return " and ".join(names) or "usual names"

    @property
    def left_over(self) -> list[Hashable]:
        used = {column for choice in self.choices for column in choice.columns}
        filters = [wanted for choice in self.choices for wanted in choice.terms.where]
        used |= {name for name in self.header for wanted in filters if matches(name, wanted)}
        return [name for name in self.header if name not in used]

    def having(self, choices: Iterable[Choice], unused: Iterable[Hashable] = ()) -> Self:
        """A copy with these choices in place of its own."""
        return replace(self, choices=tuple(choices), unused=tuple(unused))

    def entries(self) -> Iterator[dict[str, Any]]:
        """A record for each role. Neighbours with one title, as x and y have, share theirs."""
        filled = [choice for choice in self.choices if choice.columns or choice.terms.name]
        for _, together in groupby(filled, lambda choice: choice.title or id(choice)):
            first, *others = together
            columns = [name for choice in (first, *others) for name in choice.columns]
            is_time = first.role == "time"
            yield {
                "role": first.title or first.role,
                "file": self.file,
                "column": listing(columns, 6) or first.how,
                "unit": None if is_time else first.shown or first.terms.unit,
                "zone": first.shown or first.terms.zone if is_time else None,
                "chosen_by": first.how,
                "format": self.format_name,
            }

    def declared_roles(self) -> dict[str, tuple[Terms, ...]]:
        """The choices as a format would state them."""
        roles: dict[str, tuple[Terms, ...]] = {}
        for choice in self.choices:
            columns = tuple(map(str, choice.columns))
            terms = choice.terms.model_copy(update={"column": columns or ("none",)})
            roles[choice.role] = (*roles.get(choice.role, ()), terms)
        return roles


def unused_columns(layouts: Sequence[Layout]) -> list[str]:
    """The columns that a user may miss, each with its file if there are several."""
    are_several = len({layout.file for layout in layouts}) > 1
    return [
        f"{name} ({layout.file})" if are_several and layout.file else str(name)
        for layout in layouts
        for name in layout.unused
    ]


def what_was_read(layouts: Sequence[Layout]) -> str:
    """Each role's column and unit, file by file, and the series that were left unused."""
    files: dict[tuple[str, str], list[str]] = {}
    for layout in layouts:
        roles = ", ".join(
            f"{entry['role']} from {entry['column']!r}"
            + (f" ({unit})" if (unit := entry["unit"] or entry["zone"]) else "")
            for entry in layout.entries()
        )
        kind = f", as {layout.format_name}" if layout.own or layout.recognised else ""
        if roles:
            files.setdefault((roles, kind), []).append(layout.file or "the table")
    sentences = [
        f"Read {roles} in {listing(names, 3)}{kind}." for (roles, kind), names in files.items()
    ]
    if len(sentences) > 8:
        sentences[8:] = ["summary.json lists the other files."]
    if unused := unused_columns(layouts):
        sentences.append(f"Not used: {listing(unused)}.")
    return " ".join(sentences)
