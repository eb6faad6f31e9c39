"""A role's unit, zone and other terms: what the user says first, and then what the file says."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Flags
from fieldsteps.errors import InputError, listing
from fieldsteps.files.formats import Terms
from fieldsteps.files.labels import text_labels
from fieldsteps.files.layout import (
    HEADER,
    OWN_FORMAT,
    SAVED_MODEL,
    SETTING,
    USUAL_NAME,
    Choice,
    Layout,
)
from fieldsteps.files.names import NAMES, matches, words
from fieldsteps.files.roles import TIME, Reader, Role
from fieldsteps.files.source import Source
from fieldsteps.files.time_columns import (
    OWN_OFFSETS,
    best_ways,
    every_way,
    stated_order,
    stated_zone,
)
from fieldsteps.files.units import (
    Quantity,
    is_some_unit,
    parse_unit,
    split_unit,
    unit_like_ending,
    units_within,
)
from fieldsteps.files.zones import parse_zone

#: These terms only say how to find a role's columns.
_FINDING = {"column", "members", "first", "vague", "beside", "apart"}
_TERMS = [term for term in Terms.model_fields if term not in _FINDING]
#: A built-in format comes between the header and the saved model, which knew another file.
_SAY = {SETTING: 0, OWN_FORMAT: 1, HEADER: 2, SAVED_MODEL: 4, USUAL_NAME: 5}


class _MixedUnitsError(InputError):
    """No one unit can be right for these rows, whoever gives it."""


class Statement(NamedTuple):
    how: str
    terms: Terms


def with_terms(
    source: Source,
    role: Role,
    choice: Choice,
    statements: Sequence[Statement],
    is_alone: bool,
    warnings: list[str],
) -> Choice:
    """The choice with each term from the statement that has most say.

    A column of units, or a unit in the file's name, describes only a series that ``is_alone``.
    """
    choice = _merged(choice, statements)
    if not choice.columns or (role.quantity is None and role.name != TIME):
        return choice
    is_time = role.name == TIME
    try:
        header = (
            _in_time_header(source, choice)
            if is_time
            else _in_header(source, role, choice, is_alone)
        )
    except InputError as error:
        header = Terms()
        is_overruled = choice.said_by.get("unit") in (SETTING, OWN_FORMAT)
        if not is_overruled or isinstance(error, _MixedUnitsError):
            choice = choice.with_problem(str(error))
    statements = [*statements, Statement(HEADER, header)]
    choice = _merged(choice, statements)
    if role.quantity and choice.terms.unit:
        choice = _with_known_unit(role, choice)
    term = "zone" if is_time else "unit"
    if choice.said_by.get(term) != SETTING or (is_time and not _needs_zone(source, choice)):
        return choice
    of_file = [s for s in statements if s.how not in (SETTING, SAVED_MODEL, USUAL_NAME)]
    stated = getattr(_merged(Choice(role.name, (), ""), of_file).terms, term) or ""
    choice = replace(choice, in_file={term: stated})
    if _is_overruled(choice, term):
        setting, value = role.settings[term], getattr(choice.terms, term)
        said = f"Column {choice.label} of {source.name} is in {stated}, by the file or its format"
        warnings.append(f"{said}, but is read in {value} as {setting} says.")
        if (
            term == "zone"
            and choice.how != SETTING
            and len({w.zone for w in every_way(source)}) > 1
        ):
            return choice.with_problem(
                f"{said}, and time_zone may be meant for the file's other times. Clear time_zone, "
                "or set time_column to the times that it describes."
            )
    return choice


def refuse_to_overrule_some(reader: Reader, layouts: Sequence[Layout]) -> None:
    """A setting that suits some columns must not overrule others, which state something else."""
    served: dict[tuple[str, str], list[tuple[Layout, Choice]]] = {}
    for layout, choice in [(each, choice) for each in layouts for choice in each.choices]:
        for term in choice.in_file:
            setting = reader.role(choice.role).settings[term]
            served.setdefault((setting, term), []).append((layout, choice))
    for (setting, term), columns in served.items():
        if len({choice.in_file[term] for _, choice in columns}) > 1:
            for layout, choice in (pair for pair in columns if _is_overruled(pair[1], term)):
                raise InputError(
                    f"Setting {setting} is {getattr(choice.terms, term)}, but column "
                    f"{choice.label} of {layout.file or 'the table'} is in {choice.in_file[term]}, "
                    f"unlike the others. Clear {setting}, and give each its {term} in the setting "
                    "format; fieldsteps inspect can write that."
                )


def rows_where(source: Source, where: Mapping[str, Sequence[str]]) -> Flags:
    """The rows that hold one of the values in each of these columns."""
    rows = np.ones(len(source), bool)
    for wanted, values in where.items():
        rows &= rows_holding(source, [wanted], values)
    return rows


def rows_holding(source: Source, columns: Sequence[str], values: Sequence[str]) -> Flags:
    """The rows where any of these columns has one of the values, as a number or as a name."""

    def is_same(cell: str, value: str) -> bool:
        # A spreadsheet saves 00003 as 3, and flags with gaps as 1.0 and 0.0.
        try:
            return float(cell) == float(value)
        except ValueError:
            signs = [re.findall(r"\+|-(?!\w)", text) for text in (cell, value)]
            return matches(cell, value) and signs[0] == signs[1]

    rows = np.zeros(len(source), bool)
    for name in source.named(*columns):
        labels = text_labels(source.table[name], frozenset())
        found = (x for x in labels.names if x and any(is_same(x, value) for value in values))
        rows |= labels.among(*found)
    return rows


def _merged(choice: Choice, statements: Sequence[Statement]) -> Choice:
    for how, terms in sorted(statements, key=lambda each: _SAY.get(each.how, 3), reverse=True):
        said = {term: getattr(terms, term) for term in _TERMS}
        if how == USUAL_NAME:  # a name such as depth may mean the water above a logger
            del said["depth"]
        for kept in (term for term in ("name", "where") if getattr(choice.terms, term)):
            del said[kept]
        choice = choice.saying(how, **{t: x for t, x in said.items() if x not in (None, (), {})})
    return choice


def _with_known_unit(role: Role, choice: Choice) -> Choice:
    assert role.quantity and choice.terms.unit
    if unit := parse_unit(choice.terms.unit, role.quantity, alone=True):
        return choice.saying(choice.said_by["unit"], unit=unit)
    return choice.with_problem(
        f"The {role.name} is given in {choice.terms.unit!r}, by {choice.said_by['unit']}, and that "
        "is no known unit of it."
    )


def _is_overruled(choice: Choice, term: str) -> bool:
    stated, given = choice.in_file[term], getattr(choice.terms, term)
    if term == "zone":
        return bool(stated) and parse_zone(stated) != parse_zone(given)
    # Rain in mm and in mm/d are the same, since it is daily.
    return bool(stated) and stated != given and {stated, given} != {"mm", "mm/d"}


def _in_time_header(source: Source, choice: Choice) -> Terms:
    way = best_ways(source, choice.columns)[0]
    zone = stated_zone(source, way)
    text = str(zone) if isinstance(zone, tzinfo) else None
    return Terms.model_validate({"zone": text, "order": stated_order(source, way)})


def _needs_zone(source: Source, choice: Choice) -> bool:
    """Whether these are times of day that carry no offset."""
    way = best_ways(source, choice.columns)[0]
    return way.has_time_of_day and stated_zone(source, way) != OWN_OFFSETS


def _in_header(source: Source, role: Role, choice: Choice, is_alone: bool) -> Terms:
    """The unit in the header, a column of units or the file's name. An unknown one is an error."""
    assert role.quantity is not None
    units = set()
    in_column = unit_column(source, role.quantity, choice) if is_alone or choice.terms.where else []
    for column in choice.columns:
        notes = [*source.stated_units(column), *in_column]
        stated = [parse_unit(note, role.quantity) for note in notes]
        stated.append(split_unit(column, role.quantity)[1])
        if is_alone:
            stated.append(split_unit(source.stem, role.quantity)[1])
        units.add(unit := next(filter(None, stated), None))
        # No size betrays a wrong unit of volume, so there any remark is taken for one.
        is_volume = role.quantity == "volume"
        for note in [] if unit else notes + (unit_like_ending(column) if is_volume else []):
            if note.strip("() ") and (is_volume or is_some_unit(note, role.quantity)):
                raise InputError(
                    f"Column {column!r} of {source.name} is in {note!r}, which is no known unit of "
                    f"{role.name}. {role.advice('unit', 'the real unit')}, or convert it. "
                    f"{role.advice('column', 'another column')} if it is something else."
                )
    if len(units) > 1:
        raise InputError(
            f"Columns {choice.label} of {source.name} give the {role.name} in different units. "
            f"{role.advice('column', 'the one to use')}."
        )
    return Terms(unit=units.pop())


def hinted_units(source: Source, choice: Choice, quantity: Quantity, is_alone: bool) -> list[str]:
    """Units that are mentioned inside a series' name, in any column of units, or in the notes.

    Where the file has other series, only the notes' clauses that speak of this one count.
    """
    names = [re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)) for name in choice.columns]
    subjects = {quantity, *(word for name in names for word in words(name) if len(word) > 2)}
    texts = [*map(str, choice.columns), *names] + [
        clause
        for clause in re.split(r"[;\n]|[,.] ", source.preamble)
        if is_alone or not subjects.isdisjoint(word.removesuffix("s") for word in words(clause))
    ]
    for name in source.table.columns:
        if not set(NAMES["words"]["unit_columns"]).isdisjoint(words(name)):
            cells = source.column(name)[rows_where(source, choice.terms.where)]
            texts += text_labels(cells).names[:20]
    return [unit for text in texts for unit in units_within(text, quantity)]


def unit_column(source: Source, quantity: Quantity, choice: Choice) -> list[str]:
    """What a column called "unit" says of a series."""
    if not (names := source.named(*NAMES["words"]["unit_columns"])):
        return []
    rows = rows_where(source, choice.terms.where) & source.column(choice.columns[0]).notna()
    # A hydrogeological unit is no unit of measure.
    texts = [
        x for x in text_labels(source.column(names[0])[rows]).names if is_some_unit(x, quantity)
    ]
    if len({parse_unit(text, quantity) for text in texts}) > 1:
        raise _MixedUnitsError(
            f"Column {names[0]!r} of {source.name} mixes {listing(texts, 4)}. Give a file for each "
            "unit or, in the setting format, give each series its own rows with where."
        )
    return texts[:1]
