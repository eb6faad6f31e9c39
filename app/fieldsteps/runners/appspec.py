"""An app's settings as MoveApps and the docs describe them, made from its pydantic model."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import Field
from pydantic.fields import FieldInfo

from fieldsteps.runners.apps import App
from fieldsteps.runners.fields import choices, default_text, is_switch, kinds

#: The uploads that stand for the command's inputs, in an app that takes no tracks.
TABLES = ["table", "table_2", "table_3", "table_4"]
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
    return ({} if app.takes_tracks else _table_fields(app)) | app.settings.model_fields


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
    first = "Required: a CSV (also gzipped), .xlsx, Parquet or GeoPackage file."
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
        setting["options"] = unset + [{"value": c, "displayText": c} for c in choices(field)]
    return setting


def _wire_type(field: FieldInfo) -> str:
    if is_switch(field):
        return "CHECKBOX"
    if choices(field):
        return "DROPDOWN"
    # The first plain type decides: a mapping from text to numbers travels as text.
    plain = next(kind for kind in kinds(field) if kind is str or kind in list(_WIRE_TYPES))
    return _WIRE_TYPES.get(plain, "STRING")
