"""``fieldsteps avian``, ``divides`` and ``calibrate``: flags made from the app's settings."""

import argparse
import json
import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from fieldsteps.errors import InputError
from fieldsteps.progress import show_progress
from fieldsteps.runners.apps import APPS, App
from fieldsteps.runners.fields import choices, default_text, gather_settings, is_switch, kinds

_SETTING = "setting:"
#: The settings that say how to read a file.
_READING = re.compile(
    r"_(column|unit)$|^(format|crs|date_order|time_zone|encoding|decimal_mark|missing_values)$"
)


class _OneFile(argparse.Action):
    """argparse would keep the last file, and leave the others unread without a word."""

    def __call__(self, parser: Any, options: Any, file: Any, flag: str | None = None) -> None:
        earlier = getattr(options, self.dest, None)
        if len({os.path.realpath(x) for x in (earlier, file) if x not in (None, "null")}) > 1:
            raise InputError(
                f"{flag} takes one file, but has {earlier} and {file}. Leave one out or, if they "
                "are tables or formats, put both in one file."
            )
        setattr(options, self.dest, file)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    app = APPS[parser.get_default("subcommand")]
    parser.usage = (
        "%(prog)s INPUT... -o OUTPUT [--settings FILE] [--artifacts DIR] [--SETTING VALUE]..."
    )
    tracks = "move2 .rds, TrajectoryCollection .pickle, " if app.takes_tracks else ""
    parser.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help=f"CSV, Excel, {tracks}Parquet, a GIS file or a zip; several are {app.several_inputs}",
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=Path,
        help="the annotated table: .csv, .csv.gz, .parquet or .gpkg",
    )
    parser.add_argument("--artifacts", type=Path, metavar="DIR", help="where to put the report")
    add_settings(parser, app)


def add_settings(parser: argparse.ArgumentParser, app: App) -> None:
    parser.add_argument(
        "--settings", action=_OneFile, type=Path, metavar="FILE", help="JSON; flags override it"
    )
    main, reading, further = (
        parser.add_argument_group(title)
        for title in ["main settings", "if a file is not read as it should be", "further settings"]
    )
    parser.set_defaults(trust_pickle=False)
    if app.takes_tracks:
        reading.add_argument(
            "--trust-pickle",
            action="store_true",
            help="load a pickled INPUT, which runs whatever code it holds",
        )
    fields = app.settings.model_fields
    for name in dict.fromkeys([*app.settings.main, *fields]):
        group = main if name in app.settings.main else reading if _READING.search(name) else further
        options: dict[str, Any] = {"dest": _SETTING + name, "default": argparse.SUPPRESS}
        options |= _looks(fields[name])
        group.add_argument(f"--{name.replace('_', '-')}", **options)
        if "_" in name:  # a setting's own spelling works too
            options["help"] = argparse.SUPPRESS
            group.add_argument(f"--{name}", **options)


def flagged_settings(options: argparse.Namespace) -> dict[str, Any]:
    return {
        key.removeprefix(_SETTING): _flag_value(text)
        for key, text in vars(options).items()
        if key.startswith(_SETTING)
    }


def run(options: argparse.Namespace) -> int:
    app = APPS[options.subcommand]
    settings = gather_settings(app.settings, options.settings, flagged_settings(options))

    # These are slow to import, and help does not need them.
    from fieldsteps.files.destinations import Destinations
    from fieldsteps.files.tracks.collection import trusting
    from fieldsteps.runners.job import run_job

    reads = [*options.inputs, *filter(None, [options.settings])]
    destinations = Destinations(settings, reads, options.output, options.artifacts)
    with show_progress(), trusting(options.inputs if options.trust_pickle else []):
        outcome = run_job(app, partial(app.read, options.inputs), destinations)
    print(outcome.what_was_read(), file=sys.stderr)
    for warning in outcome.warnings:
        print(f"Note: {warning}", file=sys.stderr)
    print(outcome.headline)
    print(f"Table: {options.output}")
    if options.artifacts is not None:
        print(f"Report: {options.artifacts / 'report.html'}")
    return 0


def _looks(field: FieldInfo) -> dict[str, Any]:
    default = default_text(field)
    words = f"{field.description} Default: {default}." if default else str(field.description)
    looks: dict[str, Any] = {"help": words.replace("%", "%%")}
    if is_switch(field):
        return looks | {"action": argparse.BooleanOptionalAction}
    if Path in kinds(field):
        return looks | {"action": _OneFile, "metavar": "FILE"}
    return looks | {"metavar": "|".join(choices(field)) or "VALUE"}


def _flag_value(text: str | bool) -> Any:
    """Flags are text, which the settings convert, except for ``null`` and JSON objects."""
    if isinstance(text, str) and (text == "null" or text.startswith("{")):
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise InputError(f"{text} is not valid JSON: {error.msg}.") from None
    return text
