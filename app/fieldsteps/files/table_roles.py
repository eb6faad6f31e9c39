"""Giving each role its columns in one table. Names decide, and values only show a column's kind."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from fieldsteps.errors import InputError
from fieldsteps.files.cells import agree, has_values
from fieldsteps.files.formats import NONE, Format, Terms, stated_by
from fieldsteps.files.layout import (
    FILE_NAME,
    OWN_FORMAT,
    SAVED_MODEL,
    SETTING,
    USUAL_NAME,
    Choice,
    Layout,
)
from fieldsteps.files.names import NAMES, in_brackets, is_nameless, matches, name_key, words
from fieldsteps.files.roles import TIME, Reader, Role
from fieldsteps.files.source import Source
from fieldsteps.files.terms import Statement, rows_where, with_terms
from fieldsteps.files.time_columns import best_ways, every_way
from fieldsteps.files.units import split_unit

_DESCRIBING, _IN_FILE_NAMES = (set(NAMES["words"][key]) for key in ["describing", "in_file_names"])
_MEMBER = r"(?i)(?:member|ens(?:emble)?|reali[sz]ation)[\W_]*\d+$"
_LISTED = "listed in a setting"


class _Step(NamedTuple):
    how: str
    format: Format

    @property
    def is_users(self) -> bool:
        return self.how in (SETTING, OWN_FORMAT)


@dataclass
class TableRoles:
    """Works through one table's columns."""

    reader: Reader
    source: Source
    asked: Format
    formats: Sequence[Format]
    saved: Format | None
    listed: Format | None
    others: list["TableRoles"] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        source = self.source
        *makers, self.usual = self.formats
        fitting = [format for format in makers if source.fits(format)]
        self.own = [format for format in fitting if format.is_own]
        self.recognised = [
            format
            for format in fitting
            if not (format.is_own or format.is_general or self.reader.is_side_table)
        ]
        stated = Format.declared({role: str(name) for role, name in source.stated.items()})
        steps = [
            (SETTING, self.asked),
            *((OWN_FORMAT, format) for format in self.own),
            (_LISTED, self.listed),
            (SAVED_MODEL, self.saved),
            ("the file itself", stated),
            *((format.name, format) for format in self.recognised),
        ]
        self.steps = [_Step(how, format) for how, format in steps if format is not None]
        codes = [code for format in (*self.own, *self.recognised) for code in format.missing]
        self.source = replace(
            source,
            missing_values=(*source.missing_values, *codes),
            decimal_mark=source.decimal_mark or stated_by(self.own, "decimal_mark"),
        )
        self.taken: set[Hashable] = set()
        self.closed: set[str] = set()
        self.file_role, self.is_vague_file = self._file_role()

    def layout(self) -> Layout:
        roles = [role for role in self.reader.roles if role.name != TIME]
        if len(roles) < len(self.reader.roles):
            self._take_time()
        for step, role in product(self.steps, roles):
            self._follow(step, role, vague=False)
        for vague in (False, True):
            steps = [*(self.steps if vague else ()), _Step(USUAL_NAME, self.usual)]
            for step, role in product(steps, roles):
                self._follow(step, role, vague)
            if self.file_role and vague == self.is_vague_file:
                self._take_by_file_name(self.reader.role(self.file_role))
        order = [role.name for role in self.reader.roles]
        choices = sorted(self.choices, key=lambda choice: order.index(choice.role))
        formats = [*self.own, *self.recognised, self.usual]
        return Layout(
            self.source.name if self.source.files else None,
            tuple(self.source.table.columns),
            tuple(self._with_terms(choice) for choice in choices),
            tuple(self.own),
            tuple(self.recognised),
            tuple(mark for format in formats for mark in format.leave_out),
            self.file_role,
        )

    def has(self, role: Role, wanted: str) -> bool:
        """Whether the user's name for a role's column finds one here."""
        if (wanted.lower() == NONE and role.name != TIME) or (
            role.many and self._is_called(wanted)
        ):
            return True
        return bool(self._time_columns([wanted]) if role.name == TIME else self._called(wanted))

    def _with_terms(self, choice: Choice) -> Choice:
        role, statements = self.reader.role(choice.role), []
        for how, format in [*self.steps, _Step(USUAL_NAME, self.usual)]:
            statements += [Statement(how, terms) for terms in self._about(format, role, choice)][:1]
        amounts = {c.role for c in self.choices if c.columns and self.reader.role(c.role).quantity}
        return with_terms(self.source, role, choice, statements, len(amounts) == 1, self.warnings)

    def _about(self, format: Format, role: Role, choice: Choice) -> Iterator[Terms]:
        """What a format says of a role in general, or of the column that was chosen for it."""
        for terms in self._alternatives(format, role):
            named = (name for wanted in terms.column for name in self._named(role, wanted))
            is_about = not terms.column or not set(named).isdisjoint(choice.columns)
            if terms.where and choice.terms.where:
                is_about &= terms.where == choice.terms.where
            if (is_about or format is self.asked) and self.has_rows(terms):
                yield terms

    def _alternatives(self, format: Format, role: Role) -> list[Terms]:
        """A role's alternatives. Depths to water come first if the user asks for them."""
        wants_depth = self.asked.roles[role.name][0].depth is True
        return sorted(format.roles.get(role.name, ()), key=lambda t: wants_depth and not t.depth)

    def _take_time(self) -> None:
        how, named = USUAL_NAME, []
        stated = [(step, terms) for step in self.steps for terms in step.format.roles.get(TIME, ())]
        for step, terms in stated:
            found = self._time_columns(terms.column)
            if found and (step.is_users or has_values(self.source.column(found[0]))):
                how, named = step.how, found
                break
        has_pattern = any(t.pattern and self._time_columns(t.column) == named for _, t in stated)
        try:
            if not (named and has_pattern):
                named = [*best_ways(self.source, named)[0].columns.values()]
            choice = Choice(TIME, tuple(named), how)
        except InputError as error:
            choice = Choice(TIME, (), how, problem=str(error))
        self.choices.append(choice)
        self.taken |= {name for way in every_way(self.source) for name in way.columns.values()}
        self.taken |= set(choice.columns)

    def _time_columns(self, wanted: Sequence[str]) -> list[Hashable]:
        """The columns that together give a time, if all of them are here."""
        found = [self._called(name) for name in wanted]
        if len(wanted) == 1 and not found[0]:
            found = [self._called(name.strip()) for name in wanted[0].split(",")]
        return [names[0] for names in found] if all(found) else []

    def _follow(self, step: _Step, role: Role, vague: bool) -> None:
        is_filled = any(choice.role == role.name for choice in self.choices)
        if role.name in self.closed or (is_filled and (vague or not role.many)):
            return
        for terms in self._alternatives(step.format, role):
            if step.is_users:
                is_done = not vague and self._follow_user(step, role, terms)
            else:
                is_vague = terms.vague and not (
                    terms.depth and self.asked.roles[role.name][0].depth
                )
                is_done = is_vague == vague and self._follow_names(step, role, terms)
            if is_done and (vague or not role.many):
                return

    def _follow_user(self, step: _Step, role: Role, terms: Terms) -> bool:
        found = [name for wanted in terms.column for name in self._called(wanted)]
        is_declined = [name.lower() for name in terms.column] == [NONE] and not found
        if is_declined or (terms.name and not terms.column and not role.many):
            self.choices.append(Choice(role.name, (), step.how))
            self.closed.add(role.name)
            return True
        if terms.column and not role.in_each:
            self.closed.add(role.name)
        # heads.csv and rain.csv may both call their column after the site.
        rivals = [x for x in self.others if step in x.steps and x.file_role in (None, role.name)]
        is_anothers = self.file_role not in (None, role.name) and role.kind is not None
        if is_anothers and any(x._called(name) for x in rivals for name in terms.column):
            return False
        if not self.has_rows(terms):
            return False
        if role.many:
            for wanted in terms.column:
                columns = self._called(wanted) or self._series_of_file(role, wanted)
                name = terms.name or ("" if "*" in wanted or step.how != SETTING else wanted)
                for column in columns:
                    self._add(
                        Choice(
                            role.name,
                            (column,),
                            step.how,
                            Terms(name=name or None, where=terms.where),
                        )
                    )
            return bool(found)
        if any("*" in wanted for wanted in terms.column):
            found = [name for name in found if name not in self.taken and self._suits(role, name)]
        is_wide = role.wide and len(found) > 1 and terms.members is not False
        is_wide &= bool(terms.members) or any("*" in wanted for wanted in terms.column)
        return self._take(role, found, step.how, terms, is_wide)

    def _follow_names(self, step: _Step, role: Role, terms: Terms) -> bool:
        def is_here(name: str) -> bool:
            if any(other.name == name for other in self.reader.roles):
                return any(choice.role == name and choice.columns for choice in self.choices)
            return bool(self.source.named(name))

        is_placed = not terms.beside or any(map(is_here, terms.beside))
        if not is_placed or any(map(is_here, terms.apart)) or not self.has_rows(terms):
            return False
        if step.how == SAVED_MODEL and self.file_role not in (None, role.name):
            return False
        if step.how == USUAL_NAME and role.wide and len(members := self._members(role, terms)) > 1:
            return self._take(role, members, step.how, terms, is_wide=True)
        found: list[Hashable] = []
        for wanted in terms.column:
            free = [n for n in self._named(role, wanted) if n not in self.taken and n not in found]
            if role.quantity and self.source.unpivoted:  # a grid's total is no series
                free = [name for name in free if name in self.source.unpivoted]
            found += [name for name in free if self._suits(role, name, terms.vague)]
            if found and terms.first:
                break
        if role.many and not found and terms.name:
            found = self._series_of_file(role, terms.name)
        return self._take(role, found, step.how, terms)

    def _take_by_file_name(self, role: Role) -> None:
        """A file that is named after a role holds it, unless its columns say what they are."""
        is_spoken_for = any(self.reader.role(c.role).names_files for c in self.choices if c.columns)
        if is_spoken_for or role.name in self.closed:
            return
        found = self._free_series(role)
        if role.many:
            name = self.source.stem if len(found) == 1 else None
            self._take(role, found, FILE_NAME, Terms(name=name))
        elif len(found) == 1:
            self._take(role, found, FILE_NAME, Terms())
        elif role.wide and found:
            numbers = [re.sub(r"^\D*0*(?=\d)", "", str(name)) for name in found]
            counts_up = any(numbers == [*map(str, range(n, n + len(found)))] for n in (0, 1))
            if counts_up or not {"ensemble", "members"}.isdisjoint(words(self.source.stem)):
                self._take(role, found, FILE_NAME, Terms(), is_wide=True)

    def _take(
        self, role: Role, found: list[Hashable], how: str, terms: Terms, is_wide: bool = False
    ) -> bool:
        kept = Terms(name=terms.name, where=terms.where, members=is_wide or None, vague=terms.vague)
        if role.many:
            for name in found:
                self._add(Choice(role.name, (name,), how, kept))
        elif found:
            # A format lists its columns in order of preference, and each fills the others' gaps.
            are_rivals = not is_wide and (how == USUAL_NAME or terms.first or len(terms.column) < 2)
            choice = Choice(role.name, tuple(found), how, kept)
            self._add(self._among_rivals(role, choice) if are_rivals else choice)
            self.taken |= set() if terms.where else set(found)
        return bool(found)

    def _add(self, choice: Choice) -> None:
        self.choices.append(choice)
        # In a long table, other rows of the column may hold another series.
        if not choice.terms.where:
            self.taken |= set(choice.columns)

    def _among_rivals(self, role: Role, choice: Choice) -> Choice:
        """Columns that fit one role must agree. The fullest serves, and others fill its gaps."""
        if len(choice.columns) == 1:
            return choice
        columns = sorted(map(self.source.column, choice.columns), key=lambda x: -x.count())
        if not all(agree(columns[0], other, role.tolerance) for other in columns[1:]):
            return choice.with_problem(
                f"In {self.source.name}, columns {choice.label} could each be the {role.name}, and "
                f"they disagree. {role.advice('column', 'the one to use')}."
            )
        fillers = [x.name for x in columns[1:] if (x.notna() & columns[0].isna()).any()]
        return replace(choice, columns=(columns[0].name, *fillers))

    def _called(self, wanted: str) -> list[Hashable]:
        """The columns that the user names. ``temperature (logger)`` also names the file."""
        spellings = {n: [str(n), f"{n} ({self.source.stem})"] for n in self.source.table.columns}
        exact = [name for name in spellings if wanted in spellings[name]]
        if exact or not in_brackets(wanted):
            return exact or self.source.named(wanted)
        return [n for n in spellings if any(matches(text, wanted) for text in spellings[n])]

    def _named(self, role: Role, wanted: str) -> list[Hashable]:
        """The columns that a listed name finds, with or without a unit after it."""
        found = self.source.named(wanted)
        if role.quantity is not None:
            table = self.source.table
            found += [n for n in table if matches(split_unit(n, role.quantity)[0], wanted)]
        found = list(dict.fromkeys(found))
        if "*" in wanted and role.quantity and wanted in self.usual.column_names(role.name):
            return [name for name in found if not describes(name, wanted)]
        return found

    def _members(self, role: Role, terms: Terms) -> list[Hashable]:
        """Columns such as ``rain_member_1``."""
        keys, is_numbered = set(map(name_key, terms.column)), False
        found: list[Hashable] = []
        for name in self.source.table:
            stem, count = re.subn(_MEMBER, "", split_unit(name, role.quantity)[0])
            if name_key(stem) in keys:
                found, is_numbered = [*found, name], is_numbered or count > 0
        return found if is_numbered else []

    def _is_called(self, name: str) -> bool:
        return bool(self.source.files) and name_key(self.source.stem) == name_key(name)

    def _series_of_file(self, role: Role, name: str) -> list[Hashable]:
        """The one series of a file that has a pump's or a driver's own name."""
        if not self._is_called(name):
            return []
        others = [r for r in self.reader.roles if r.names_files and r.name != role.name]
        usual = [(r, x) for r in others for x in self.reader.usual_names(r.name, vague=False)]
        claimed = {column for other, x in usual for column in self._named(other, x)}
        found = [column for column in self._free_series(role) if column not in claimed]
        return found if len(found) == 1 else []

    def _free_series(self, role: Role) -> list[Hashable]:
        """The free columns of a role's kind: those with one of its names, if any has."""
        # The other columns of a grid, such as its yearly total, are no series.
        names = self.source.unpivoted or self.source.table.columns
        free = [n for n in names if n not in self.taken and not is_nameless(n)]
        free = [name for name in free if self._suits(role, name)]
        if len(free) > 1:
            free = [name for name in free if not describes(split_unit(name, role.quantity)[0])]
        listed = self.usual.column_names(role.name)
        named = {name for wanted in listed for name in self._named(role, wanted)}
        return [name for name in free if name in named] or free

    def _file_role(self) -> tuple[str | None, bool]:
        """The role that the file's whole name is, numbers aside, and whether that name is vague."""
        for vague in (False, True):
            for role in (role for role in self.reader.roles if role.names_files):
                stem = words(split_unit(self.source.stem, role.quantity)[0])
                name = " ".join(w for w in stem if not w.isdecimal() and w not in _IN_FILE_NAMES)
                listed = [t for t in self.usual.roles.get(role.name, ()) if t.vague == vague]
                wanted = [one for terms in listed for one in terms.column]
                # A file that is named after a well is as likely to hold its heads.
                if len(name) > 2 and name != "well" and any(matches(name, w) for w in wanted):
                    return role.name, vague
        return None, False

    def _suits(self, role: Role, name: Hashable, is_vague: bool = False) -> bool:
        column = self.source.column(name)
        kinds = [role.kind, role.vague_kind if is_vague else None]
        return column.empty or (has_values(column) and all(k(column) for k in kinds if k))

    def has_rows(self, terms: Terms) -> bool:
        return not terms.where or bool(rows_where(self.source, terms.where).any())


def describes(name: Hashable, pattern: str = "") -> bool:
    """Whether a name has a word such as ``id``, ``flag`` or ``total`` that the pattern lacks."""
    return not _DESCRIBING.isdisjoint(set(words(name)) - set(words(pattern)))
