"""What a container does with MoveApps's variables, without Docker."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from fieldsteps import cluster_avian
from fieldsteps.runners.container import main

ERROR = Path("resources/output/error.txt")


@pytest.fixture
def run(repository, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(repository / "data" / "tracks.csv", tmp_path)
    # Reports are tested elsewhere, and take most of the time.
    monkeypatch.setattr("fieldsteps.avian.report.artifacts.make_report", lambda *_: b"")

    def run(*arguments, **variables):
        with monkeypatch.context() as patch:
            for name, value in ({"SOURCE_FILE": "tracks.csv"} | variables).items():
                patch.setenv(name, value)
            return main(["avian", *arguments])

    return run


def used_settings():
    return json.loads(Path("resources/output/summary.json").read_text())["settings"]


def test_a_table_gives_a_table_and_a_pickle_a_pickle(run, fixes, collection):
    expected = cluster_avian(fixes, {"d": 200})["clust_id"].fillna("NA").tolist()
    pd.to_pickle(collection, "in.pickle")
    assert run(CONFIGURATION='{"d": 200}') == 0
    assert run(CONFIGURATION='{"d": 200}', SOURCE_FILE="in.pickle") == 0
    table = pd.read_parquet("resources/output/output.parquet")
    assert table["clust_id"].fillna("NA").tolist() == expected
    tracks = pd.read_pickle("resources/output/output.pickle")
    assert tracks.to_point_gdf()["clust_id"].tolist() == expected


@pytest.mark.parametrize("start", [[], ["avian"]])
def test_with_arguments_it_is_the_command(run, start):
    assert run(*start, "tracks.csv", "-o", "out.csv", CONFIGURATION="not read") == 0
    assert "clust_id" in pd.read_csv("out.csv")
    assert run(*start, "tracks.csv", "-o", "out.csv", "--d", "0") == 2


def test_the_settings_file_wins_and_masked_settings_are_not_logged(run, caplog):
    Path("s.json").write_text('{"d": 321, "clustercode": "hidden"}')
    shown = {"PRINT_CONFIGURATION": "yes", "MASK_SETTING_IDS": "x, clustercode"}
    assert run(CONFIGURATION_FILE="s.json", CONFIGURATION='{"d": 1}', **shown) == 0
    assert used_settings()["d"] == 321
    assert "321" in caplog.text
    assert "hidden" not in caplog.text


def test_an_upload_beats_a_named_file_which_beats_a_provided_one(run):
    assert run(APP_ARTIFACTS_DIR="first") == 0
    Path("first/s.json").write_text('{"previous": "previous.parquet"}')
    home = Path("resources/auxiliary/user-files")
    provided, uploaded = (home / f"{how}-app-files/previous" for how in ["provided", "uploaded"])

    def previous_after_filling(folder, **variables):
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy("first/previous.parquet", folder / "any name")
        assert run(**variables) == 0
        return Path(used_settings()["previous"]).parent

    assert previous_after_filling(provided) == provided
    assert previous_after_filling(provided, CONFIGURATION_FILE="first/s.json") == Path("first")
    assert previous_after_filling(uploaded, CONFIGURATION_FILE="first/s.json") == uploaded
    (uploaded / "another").touch()
    assert run() == 1
    assert "takes one file" in ERROR.read_text()


@pytest.mark.parametrize(
    ("variables", "explanation"),
    [
        ({"SOURCE_FILE": ""}, "Set SOURCE_FILE"),
        ({"SOURCE_FILE": "absent.pickle"}, "absent.pickle: there is no such file"),
        ({"CONFIGURATION": "{d: 1}"}, "CONFIGURATION is not valid JSON"),
        ({"CONFIGURATION": '{"dd": 1}'}, "Did you mean d?"),
        ({"OUTPUT_FILE": "tracks.csv"}, "would replace an input"),
    ],
)
def test_a_failure_leaves_the_error_file_alone_until_a_success(run, variables, explanation):
    assert run(**variables) == 1
    assert explanation in ERROR.read_text()
    assert list(ERROR.parent.iterdir()) == [ERROR]
    assert run() == 0
    assert not ERROR.exists()
