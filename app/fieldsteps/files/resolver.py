"""Laying out a run's tables, and making sure that all that the user said of them was used."""

from collections.abc import Sequence
from dataclasses import replace

from fieldsteps.errors import InputError, did_you_mean, listing
from fieldsteps.files.formats import NONE, Format, read_formats
from fieldsteps.files.layout import (
    SETTING,
    Layout,
)
from fieldsteps.files.names import matches
from fieldsteps.files.roles import TIME, Reader
from fieldsteps.files.source import Source, not_there
from fieldsteps.files.table_roles import TableRoles
from fieldsteps.files.terms import refuse_to_overrule_some
from fieldsteps.settings import Settings


def resolve(
    reader: Reader,
    sources: Sequence[Source],
    settings: Settings,
    saved: Format | None = None,
    listed: Format | None = None,
) -> list[Source]:
    """Give each table its layout.

    A role goes to the first of: a setting, the user's format, the ``saved`` model, the file's own
    statement, a built-in format, a usual name, the file's name, a vague name. ``listed`` has names
    from settings that may, but need not, be columns. A column that the user names must be in one
    of the tables.
    """
    asked = Format(roles={role.name: (role.asked(settings),) for role in reader.roles})
    formats = reader.options(settings).formats
    sources = [replace(source, missing_values=settings.missing_values) for source in sources]
    resolvers = [TableRoles(reader, source, asked, formats, saved, listed) for source in sources]
    for resolver in resolvers:
        resolver.others = [other for other in resolvers if other is not resolver]
    layouts = [resolver.layout() for resolver in resolvers]
    _require_named_columns(reader, resolvers)
    refuse_to_overrule_some(reader, layouts)
    return [
        resolver.source.laid_out(layout).noting(*resolver.warnings)
        for resolver, layout in zip(resolvers, layouts, strict=True)
    ]


def require_format_used(settings: Settings, layouts: Sequence[Layout]) -> list[str]:
    """Stop if a declaration served no table, and may be meant for one that has none of its own.

    Otherwise it is for another run's files, and only gives a warning.
    """
    used, warnings = [format for layout in layouts for format in layout.own], []
    bare = [layout for layout in layouts if not any(map(_is_particular, layout.own))]
    for number, format in enumerate(read_formats(settings.format), 1):
        if format in used:
            continue
        warnings.append(
            f"Setting format declares {format.name!r} (number {number}), which fits no input: "
            "check its files, recognised_by, title and starts_after."
        )
        meant = dict.fromkeys(x.file or "the table" for x in bare if _could_serve(format, x))
        if meant:
            raise InputError(f"{warnings[-1]} Remove it if it is not for {listing(meant, 3)}.")
    if warnings and not used:
        raise InputError(f"{warnings[0]} If it is for other files, clear the setting.")
    return warnings


def _could_serve(format: Format, layout: Layout) -> bool:
    """Whether a table has one of the columns that a format names, if it names any but the time."""
    wanted = set(format.column_names()) - {*format.column_names(TIME), NONE}
    return not wanted or any(matches(column, name) for column in layout.header for name in wanted)


def _is_particular(format: Format) -> bool:
    """Whether it picks its files by more than their extension."""
    named = tuple(pattern for pattern in format.files if pattern.partition(".")[0] != "*")
    return not format.model_copy(update={"files": named}).is_general


def _require_named_columns(reader: Reader, resolvers: Sequence[TableRoles]) -> None:
    steps = [step for resolver in resolvers for step in resolver.steps if step.is_users]
    for how, format in (step for number, step in enumerate(steps) if step not in steps[:number]):
        users = [resolver for resolver in resolvers if (how, format) in resolver.steps]
        sources = [resolver.source for resolver in users]
        for mark in format.leave_out:
            if not any(source.named(*mark.column) for source in sources):
                raise not_there("Setting format has a leave_out for", mark.column[0], sources)
        for name, alternatives in format.roles.items():
            if name not in {role.name for role in reader.roles}:
                known = [*(role.name for role in reader.roles), *Format.model_fields]
                raise InputError(
                    f"Setting format has {name!r}, which is no role of {users[0].source.name}. "
                    + did_you_mean(name, known)
                )
            role = reader.role(name)
            wanted = [one for terms in alternatives for one in terms.column]
            absent = [one for one in wanted if not any(r.has(role, one) for r in users)]
            if absent and (role.many or len(absent) == len(wanted) or len(alternatives) == 1):
                said = f"Setting format gives {name} the column"
                if how == SETTING:
                    said = f"Setting {role.settings['column']} names"
                raise not_there(said, absent[0], sources)
            unmet = [t for t in alternatives if not any(r.has_rows(t) for r in users)]
            if unmet and (role.many or len(unmet) == len(alternatives)):
                held = " and ".join(f"{x!r} is {listing(v)}" for x, v in unmet[0].where.items())
                raise InputError(
                    f"Setting format takes {name} from the rows where {held}, but "
                    f"{sources[0].name} has none. Correct its where."
                )
