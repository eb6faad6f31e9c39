"""``fieldsteps bundle``: an app as a repository of its own, which is what MoveApps deploys."""

import argparse
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fieldsteps import __version__
from fieldsteps.errors import InputError, listing
from fieldsteps.runners.apps import APPS, App
from fieldsteps.runners.appspec import accepts_null, appspec, settings_table, step_fields

_PACKAGE = Path(__file__).parent.parent
_TEMPLATES = Path(__file__).with_name("bundle_files")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("app", choices=APPS)
    parser.add_argument("folder", type=Path, metavar="DIR", help="new or empty, .git aside")
    parser.add_argument("--author", metavar="NAME", help="first and last name, for appspec.json")
    parser.add_argument("--email", help="the author's address")
    parser.add_argument("--repository", metavar="URL", help="its GitHub page, for the README")


def run(options: argparse.Namespace) -> int:
    app, folder = APPS[options.app], options.folder
    people = _people(options.author, options.email)
    if present := sorted(path.name for path in folder.glob("*") if path.name != ".git"):
        raise InputError(f"{folder} already holds {listing(present)}. Name a new or empty folder.")
    texts = own_files(app, people, options.repository)
    files = {name: text.encode() for name, text in texts.items()} | _package_files(app)

    from fieldsteps.files.writing import write_folder  # slow to import

    write_folder(folder, files)
    print(f"{app.title} is in {folder}.")
    if not people:
        print(
            "Before you submit it, fill in people in appspec.json (or give --author and --email)."
        )
    if not options.repository:
        print("Before you submit it, put its link in README.md (or give --repository).")
    return 0


def own_files(app: App, people: list[dict[str, Any]], repository: str | None) -> dict[str, str]:
    """The text of every file of a bundle besides the package, by path."""
    templates = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    fields = step_fields(app)
    context = {
        "app": app,
        "version": __version__,
        "repository": repository,
        "has_people": bool(people),
        "settings": settings_table(fields),
        "nullable": {
            name: accepts_null(app, name) for name in fields if name in app.settings.model_fields
        },
    }
    rendered = {
        "README.md": f"{app.name}/README.md",
        "LICENSE": "LICENSE",
        "environment.yml": "environment.yml",
        "app/app.py": "app.py.jinja",
        "tests/test_app.py": f"{app.name}/test_app.py.jinja",
    }
    return {
        **{path: templates.get_template(name).render(context) for path, name in rendered.items()},
        "appspec.json": appspec(app, people),
        "app/__init__.py": "",
        "tests/__init__.py": "",
        ".gitignore": "__pycache__/\n",
    }


def _package_files(app: App) -> dict[str, bytes]:
    """The package, without the other apps and the batch runner."""
    unwanted = {other.folder for other in APPS.values() if other is not app}
    unwanted |= {"__pycache__", "batch", _TEMPLATES.name}
    paths = [path.relative_to(_PACKAGE) for path in _PACKAGE.rglob("[!.]*") if path.is_file()]
    return {
        f"app/fieldsteps/{path.as_posix()}": (_PACKAGE / path).read_bytes()
        for path in paths
        if not unwanted & set(path.parts)
    }


def _people(author: str | None, email: str | None) -> list[dict[str, Any]]:
    if author is None and email is None:
        return []
    if author is None or email is None:
        raise InputError("Give --author and --email together: MoveApps needs both.")
    # "van Dijk, Anna" says where a last name of several words starts.
    last, _, first = author.partition(",")
    if not first:
        first, _, last = author.strip().rpartition(" ")
    if not first.strip() or not last.strip():
        raise InputError(f'--author is {author!r}. Give a first and a last name: "First Last".')
    if not re.fullmatch(r"[^@\s]+@[^@\s]+\.[^@\s]+", email):
        raise InputError(f"--email is {email!r}, which is not an email address.")
    names = {"firstName": first.strip(), "lastName": last.strip()}
    return [{**names, "email": email, "roles": ["author", "creator"]}]
