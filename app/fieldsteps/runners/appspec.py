"""An app's settings as MoveApps and the docs describe them, made from its pydantic model."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, get_origin

from pydantic import Field
from pydantic.fields import FieldInfo

from fieldsteps.runners.apps import App
from fieldsteps.runners.fields import choices, default_text, is_switch, kinds

#: The uploads that stand for the command's inputs, in an app that takes no tracks.
TABLES = ["table", "table_2", "table_3", "table_4"]
#: Choices that cannot work on the platform. somoclu needs a compiler, which it lacks.
_NOT_ON_MOVEAPPS = {"som_engine"}
#: A word that could name a setting: one outside quotes that is no part of a file's name.
_SETTING_NAME = re.compile(
    r"(?P<cue>\b(?:[Ss]et|[Ss]etting|[Cc]heck|[Cc]lear) )?"
    r"""(?<![\w'"/.])(?P<name>[a-z]\w*)(?![\w'"/]|\.\w)"""
)
_WIRE_TYPES = {Path: "USER_FILE", datetime: "INSTANT", int: "INTEGER", float: "DOUBLE"}


def appspec(app: App, people: Sequence[Mapping[str, Any]] = ()) -> str:
    """The text of ``appspec.json``."""
    content = {
        "version": "1.2",
        "settings": [_setting(name, field) for name, field in step_fields(app).items()],
        "license": {"key": "MIT"},
        "language": "eng",
        "keywords": app.keywords,
        "people": people,
    }
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def step_fields(app: App) -> dict[str, FieldInfo]:
    """Everything that a user of the step can set."""
    fields = ({} if app.takes_tracks else _table_fields(app)) | app.settings.model_fields
    return {name: field for name, field in fields.items() if name not in _NOT_ON_MOVEAPPS}


def labelled(app: App, message: str) -> str:
    """A message with each setting called by its label, which is all that MoveApps shows."""
    fields = step_fields(app)
    # A message that already has the label beside the name would give it twice.
    for name, field in fields.items():
        message = message.replace(f"{field.title} ({name})", name)

    def label(found: re.Match[str]) -> str:
        cue, name = found["cue"] or "", found["name"]
        if name not in fields:
            return found[0]
        title = str(fields[name].title)
        # A name such as model is also a plain word, and then needs "set" before it.
        is_coined = "_" in name or (len(name) > 8 and name not in title.lower())
        return f'{cue}"{title}"' if cue or is_coined else found[0]

    return _SETTING_NAME.sub(label, message)


def settings_table(fields: Mapping[str, FieldInfo]) -> str:
    """The settings as a Markdown table."""
    lines = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for name, field in fields.items():
        default = f"`{text}`" if (text := default_text(field)) else ""
        meaning = str(field.description).replace("*", r"\*").replace("|", r"\|")
        if options := choices(field):
            meaning += f" One of {', '.join(f'`{option}`' for option in options)}."
        lines.append(f"| {field.title} (`{name}`) | {default} | {meaning} |")
    return "\n".join(lines)


def accepts_null(app: App, name: str) -> bool:
    """Whether a setting may be cleared."""
    try:
        app.settings(**{name: None})
    except ValueError:
        return False
    return True


def _table_fields(app: App) -> dict[str, FieldInfo]:
    first = (
        "Required: a CSV, Excel, Parquet or GeoPackage file, or a zip that holds one table or "
        "shapefile."
    )
    more = f"Optional: a further file. The files are {app.several_inputs}."
    return {
        name: FieldInfo.from_annotated_attribute(
            Path,
            Field(None, title=f"Input table {number}", description=more if number > 1 else first),
        )
        for number, name in enumerate(TABLES, 1)
    }


def _setting(name: str, field: FieldInfo) -> dict[str, Any]:
    kind = _wire_type(field)
    setting: dict[str, Any] = {
        "id": name,
        "name": field.title,
        "description": field.description,
        "type": kind,
    }
    if kind != "USER_FILE":
        setting["defaultValue"] = (
            (default_text(field) or None) if kind == "STRING" else field.default
        )
    if kind == "DROPDOWN":
        unset = [{"value": None, "displayText": "not set"}] if type(None) in kinds(field) else []
        options = (
            {"true": "yes", "false": "no"} if is_switch(field) else {c: c for c in choices(field)}
        )
        setting["options"] = unset + [{"value": v, "displayText": options[v]} for v in options]
    return setting


def _wire_type(field: FieldInfo) -> str:
    if field.annotation is bool:
        return "CHECKBOX"
    if choices(field) or is_switch(field):
        return "DROPDOWN"
    # The first plain type decides. Mappings, lists and "now or a time" travel as text.
    for kind in kinds(field):
        if kind is str or get_origin(kind) in (Literal, list, dict):
            break
        if kind in list(_WIRE_TYPES):
            return _WIRE_TYPES[kind]
    return "STRING"
