import json
import re
import shutil
import tomllib

import pytest
import yaml

from fieldsteps.runners.apps import APPS
from fieldsteps.runners.command import main
from tools.generate import generated, stale

SECTIONS = [
    "Description",
    "Documentation",
    "Application scope",
    "Generality of App usability",
    "Required data properties",
    "Input type",
    "Output type",
    "Artefacts",
    "Settings",
    "Changes in output data",
    "Most common errors",
    "Null or error handling",
]
DEFAULT_TYPES = {
    "STRING": str | None,
    "INTEGER": int | None,
    "DOUBLE": int | float | None,
    "INSTANT": str | None,
    "CHECKBOX": bool,
    "DROPDOWN": str | None,
}


def test_generated_files_are_fresh():
    assert not list(stale()), "run python -m tools.generate"


def test_the_generator_fills_blocks_and_keeps_the_people(repository, tmp_path):
    (tmp_path / "appspec.json").write_text('{"people": [{"firstName": "kept"}]}')
    (tmp_path / "README.md").write_text("a\n<!-- settings: avian -->\nold\n<!-- end -->\nb\n")
    shutil.copy(repository / "environment.yml", tmp_path)
    assert tmp_path / "environment.yml" not in stale(tmp_path)
    page = stale(tmp_path)[tmp_path / "README.md"]
    assert re.fullmatch(r"a\n<!-- settings: avian -->\n\n(\|.*\|\n)+\n<!-- end -->\nb\n", page)
    assert "| Window length (`clusterwindow`) | `7` |" in page
    assert "kept" in generated(tmp_path)[tmp_path / "appspec.json"]


def test_the_environment_has_every_dependency_and_pandas_2(repository):
    *conda, pip = yaml.safe_load((repository / "environment.yml").read_text())["dependencies"]
    listed = {name.replace("matplotlib-base", "matplotlib") for name in conda + pip["pip"]}
    needed = tomllib.loads((repository / "pyproject.toml").read_text())["project"]["dependencies"]
    # rich only draws progress on a terminal.
    assert {name for name in needed if not name.startswith(("pandas", "rich", "tzdata"))} <= listed
    assert {"python=3.11", "pandas>=2.2.2,<3", "python-dotenv", "deprecated"} <= listed


@pytest.mark.parametrize("name", APPS)
def test_a_bundle_has_what_reviewers_require(name, tmp_path, capsys):
    assert main(["bundle", name, str(tmp_path)]) == 0
    assert "fill in people" in capsys.readouterr().out
    spec, readme = json.loads((tmp_path / "appspec.json").read_text()), tmp_path / "README.md"
    readme = readme.read_text()
    assert set(spec) == {"version", "settings", "license", "language", "keywords", "people"}
    assert spec["people"] == []
    assert spec["keywords"]
    assert re.match(r"# [A-Z][a-z]+( [A-Z][a-z]+)*\n\nMoveApps\n\nGitHub repository", readme)
    assert re.findall(r"^##+ (.*)", readme, re.MULTILINE) == SECTIONS
    assert ("does not analyse tracks" in readme) == (name != "avian")

    ids = [setting["id"] for setting in spec["settings"]]
    assert len(set(ids)) == len(ids)
    assert set(APPS[name].settings.model_fields) - set(ids) <= {"som_engine"}
    assert not {"data", "som_engine"} & set(ids)
    for setting in spec["settings"]:
        assert f"{setting['name']} (`{setting['id']}`)" in readme
        assert setting["description"]
        if setting["type"] == "USER_FILE":
            assert "defaultValue" not in setting
        else:
            assert isinstance(setting["defaultValue"], DEFAULT_TYPES[setting["type"]])
        if setting["type"] == "DROPDOWN":
            assert setting["defaultValue"] in [option["value"] for option in setting["options"]]
    assert not list(tmp_path.rglob("*.pyc"))


@pytest.mark.parametrize(
    ("author", "last"), [("First Middle Last", "Last"), ("de Last, First Middle", "de Last")]
)
def test_people_come_from_the_flags(tmp_path, author, last):
    flags = [
        "--author",
        author,
        "--email",
        "a@example.org",
        "--repository",
        "https://example.org/a",
    ]
    assert main(["bundle", "avian", str(tmp_path), *flags]) == 0
    [person] = json.loads((tmp_path / "appspec.json").read_text())["people"]
    assert (person["firstName"], person["lastName"]) == ("First Middle", last)
    assert (person["email"], person["roles"]) == ("a@example.org", ["author", "creator"])
    assert "submission" not in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize(
    "flags",
    [
        ["--author", "First Last"],
        ["--author", "First", "--email", "a@example.org"],
        ["--author", "First Last", "--email", "nobody"],
    ],
)
def test_incomplete_people_are_refused(tmp_path, flags):
    assert main(["bundle", "avian", str(tmp_path / "new"), *flags]) == 2
    assert not (tmp_path / "new").exists()


def test_only_a_new_folder_or_an_empty_clone_is_written_to(tmp_path):
    (tmp_path / ".git").mkdir()
    assert main(["bundle", "avian", str(tmp_path)]) == 0
    (tmp_path / "README.md").write_text("edited")
    assert main(["bundle", "avian", str(tmp_path)]) == 2
    assert (tmp_path / "README.md").read_text() == "edited"
