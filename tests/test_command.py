import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldsteps import InputError
from fieldsteps.runners.apps import APPS
from fieldsteps.runners.command import main


@pytest.fixture
def folder(repository, tmp_path, monkeypatch):
    shutil.copy(repository / "data" / "tracks.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_flags_override_the_settings_file(folder, capsys):
    (folder / "s.json").write_text('{"d": 300, "clusterwindow": 3, "behavsystem": true}')
    arguments = "avian tracks.csv -o new/o.csv --settings s.json --artifacts r --d 400"
    assert (
        main([*arguments.split(), "--no-behavsystem", "--match_thresh=90", "--clustercode", "null"])
        == 0
    )
    settings = json.loads((folder / "r" / "summary.json").read_text())["settings"]
    names = ["d", "clusterwindow", "behavsystem", "match_thresh", "clustercode"]
    assert [settings[name] for name in names] == [400, 3, False, 90, None]
    assert "report.html" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("missing.csv -o o.csv", "no such file"),
        ("tracks.csv -o ./tracks.csv", "would replace an input"),
        ("tracks.csv -o o.shp", "end its name in"),
        ("tracks.csv -o tracks.csv/o.csv", "Cannot make the folder"),
        ("tracks.csv -o clusters.csv --artifacts .", "an artifact's name"),
        ("tracks.csv -o o.csv --d 1.5", "Setting d is '1.5'"),
        ("tracks.csv -o o.csv --clusterwindo 3", "Did you mean --clusterwindow?"),
        ("tracks.csv -o o.csv --settings tracks.csv", "not valid JSON"),
        ("tracks.csv -o o.csv --settings a.json --settings b.json", "has a.json and b.json"),
        ("tracks.csv -o o.csv --known-sites a.csv --known_sites b.csv", "takes one file"),
        ("tracks.csv -o o.csv --previous a --previous b", "Leave one out"),
    ],
)
def test_a_mistake_gives_a_message_and_no_file(folder, capsys, arguments, words):
    before = (folder / "tracks.csv").read_bytes()
    assert main(["avian", *arguments.split()]) == 2
    assert words in capsys.readouterr().err
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"tracks.csv": before}


def test_one_file_may_be_named_twice(folder):
    (folder / "f.toml").write_text('bird = "track_id"\n')
    arguments = "avian tracks.csv -o o.csv --format f.toml --format"
    for again in ("./f.toml", str(folder / "f.toml")):
        assert main([*arguments.split(), again]) == 0


@pytest.mark.parametrize("files", [("null", "f.toml"), ("absent.toml", "null")])
def test_null_is_no_second_file(folder, files):
    (folder / "f.toml").write_text('bird = "track_id"\n')
    arguments = "avian tracks.csv -o o.csv --format {} --format {}".format(*files)
    assert main(arguments.split()) == 0


@pytest.mark.parametrize("arguments", [[], *([name] for name in APPS)])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "fieldsteps", *arguments, "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "usage: fieldsteps" in run.stdout
    assert "argparse" in imported
    assert not imported & {"numpy", "pandas", "numba"}


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("app", APPS)
@given(data=st.data())
def test_any_settings_are_explained_or_survive_being_saved(app, data):
    model = APPS[app].settings
    values = data.draw(
        st.dictionaries(st.sampled_from(list(model.model_fields)), VALUES, max_size=2)
    )
    try:
        settings = model.parse(values)
    except InputError as error:
        assert any(name in str(error) for name in values)
    else:
        assert model.parse(json.loads(settings.model_dump_json())) == settings
