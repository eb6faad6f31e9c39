"""An inspection, as a declaration that the user can edit and give as ``format``."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse
from typing import Any

from fieldsteps.errors import listing
from fieldsteps.files.formats import Format, Terms, as_toml, read_formats, stated_by
from fieldsteps.files.layout import OWN_FORMAT, SETTING, USUAL_NAME, Choice, Layout
from fieldsteps.files.roles import TIME, Role
from fieldsteps.files.time_columns import best_ways
from fieldsteps.runners.apps import App
from fieldsteps.runners.inspection import Inspection
from fieldsteps.settings import Settings

#: The keys that say how to open a file, and so would harm any other.
_OPENING = ["table", "separator", "skip", "starts_after", "ends_before", "columns", "side_by_side"]
_RECOGNITION = ["recognised_by", "files", "title"]
_OPENING_HINTS = '# skip = 0\n# separator = ","\n# ends_before = "..."\n# table = "..."\n'
_PLACES = ("x", "easting", "longitude", "geometry")


def declaration(app: App, found: Inspection, settings: Settings) -> str:
    """A format for each kind of file."""
    blocks = [_comment(f"A run stopped: {stop}") for stop in found.stops]
    if found.stops:
        blocks.append(_comment("The reader's own choices are comments, until you confirm them."))
    if others := _not_declared(app, settings):
        blocks.append(_comment(f"A format cannot hold these settings, so give them too: {others}."))
    kinds: dict[str, tuple[Format, str, list[str]]] = {}
    for number, source in enumerate(found.tables):
        format, hints = _declared(app, found, number, settings)
        kinds.setdefault(as_toml([format]) + hints, (format, hints, []))[2].append(source.name)
    for format, hints, files in kinds.values():
        would_harm = format.is_general and any(stated_by([format], k) is not None for k in _OPENING)
        if len(found.tables) + len(found.unopened) > 1 or would_harm:
            names = tuple(dict.fromkeys(files))
            format = format.model_copy(update={"name": listing(names, 2), "files": names})
        blocks.append(as_toml([format]) + hints)
    for path in found.unopened:
        blocks.append(as_toml([Format(name=path.name, files=(path.name,))]) + _OPENING_HINTS)
    # The user's formats for other files are kept.
    used = [format for table in found.tables for format in table.layout.own]
    given = [] if "format" in found.ignored or found.unopened else read_formats(settings.format)
    return "\n".join([*blocks, *(as_toml([format]) for format in given if format not in used)])


def _declared(app: App, found: Inspection, number: int, settings: Settings) -> tuple[Format, str]:
    """One table's format, and the comments that follow it."""
    source, read = found.tables[number], found.layout(number)
    # Reading adds any times that fill each other's gaps, and a format cannot list those.
    choices = [choice for choice in source.layout.choices if choice.role == TIME]
    choices += [choice for choice in read.choices if choice.role != TIME]
    layout = _with_crs(read.having(choices), settings)

    def is_sure(choice: Choice) -> bool:
        """Declaring a column ends the reader's doubts, so one that it may doubt is only a hint."""
        if choice.is_users or found.stops or choice.problem:
            return choice.is_users
        return choice.role != TIME or choice.how != USUAL_NAME or len(best_ways(source)) == 1

    sure = layout.having(map(_firmly, filter(is_sure, layout.choices)))
    unsure = layout.having(filterfalse(is_sure, layout.choices))
    roles = {name: tuple(map(_bare, terms)) for name, terms in sure.declared_roles().items()}
    for choice in unsure.choices:
        if terms := _users_terms(choice):
            roles.setdefault(choice.role, (Terms(**terms),))
    own = [*filter(None, [found.stand_ins.get(source.name)]), *layout.own]
    offered = app.reader.roles if number < found.inputs else ()
    return Format(**_file_keys(own, settings), roles=roles), _hints(offered, unsure, roles)


def _with_crs(layout: Layout, settings: Settings) -> Layout:
    crs = getattr(settings, "crs", None)
    return layout.having(
        choice.saying(SETTING, crs=crs) if crs and choice.role in _PLACES else choice
        for choice in layout.choices
    )


def _users_terms(choice: Choice) -> dict[str, Any]:
    said = (term for term, how in choice.said_by.items() if how in (SETTING, OWN_FORMAT))
    return {term: getattr(choice.terms, term) for term in said}


def _firmly(choice: Choice) -> Choice:
    """Keep only the user's zone and order. Declared, the file's would overrule the next file's."""
    soft = {"zone": None, "order": None, "vague": False}
    return replace(choice, terms=choice.terms.model_copy(update=soft | _users_terms(choice)))


def _bare(terms: Terms) -> Terms:
    """A name for the whole file needs no column."""
    is_whole_file = terms.name and terms.column == ("none",)
    return terms.model_copy(update={"column": ()}) if is_whole_file else terms


def _file_keys(own: list[Format], settings: Settings) -> dict[str, Any]:
    keys = {
        key: stated_by(own, key) for key in [*_RECOGNITION, *_OPENING, "decimal_mark", "fill_down"]
    }
    keys["decimal_mark"] = settings.decimal_mark or keys["decimal_mark"]
    codes = [*settings.missing_values, *(code for format in own for code in format.missing)]
    keys["missing"] = tuple(dict.fromkeys(codes))
    keys["leave_out"] = tuple(mark for format in own for mark in format.leave_out)
    return {key: value for key, value in keys.items() if value is not None}


def _hints(offered: Sequence[Role], unsure: Layout, declared: dict[str, Any]) -> str:
    """Commented lines for the roles that the declaration gives no column."""
    hints = {role.name: (_example(role),) for role in offered}
    chosen = unsure.having(_firmly(c) for c in unsure.choices if c.columns).declared_roles()
    lines = []
    for name, terms in (hints | chosen).items():
        if not any(said.column or said.name for said in declared.get(name, ())):
            lines += as_toml([Format(roles={name: terms})]).splitlines()[1:]
            lines[-1] += f"  # in place of the {name} above" * (name in declared)
    return "".join(f"# {line}\n" for line in lines)


def _example(role: Role) -> Terms:
    return Terms(column=("...",), unit="..." if role.quantity else None)


def _not_declared(app: App, settings: Settings) -> str:
    held = {name for role in app.reader.roles for name in role.settings.values()}
    held |= {"format", "crs", "decimal_mark", "missing_values"}
    return listing(sorted(settings.model_fields_set - held), 40)


def _comment(text: str) -> str:
    lines = textwrap.wrap(re.sub(r"[\x00-\x1f\x7f]", " ", text), 98)
    return "".join(f"# {line}\n" for line in lines)
