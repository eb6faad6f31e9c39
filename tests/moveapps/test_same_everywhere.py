"""Settings and uploads give the function's files in a MoveApps step, a container and a batch."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import geopandas
import pandas as pd
import pytest
import shapely

import fieldsteps
from fieldsteps.runners import container
from fieldsteps.runners.apps import APPS
from fieldsteps.runners.appspec import TABLES, appspec
from fieldsteps.runners.moveapps import run_step
from tests.divides.test_ngen import IDS, NUMBERS, realization, write_fabric
from tests.moveapps.platform_runner import MoveAppsIo

QUICK = {"structure": "soil+hantush", "max_evaluations": 1000}
#: Each has an app, inputs, uploads and settings. A case may upload an earlier one's artifact.
CASES = {
    "patrol": (
        "avian",
        ["tracks.csv"],
        {"field_log": "log.csv", "patrol_area": "area.zip", "format": "log.toml"},
        {"guild": "carnivore", "top": 3, "motionless_hours": 30.5, "motionless_metres": 150}
        | {"tiles": "https://example.org/{z}/{x}/{y}.png", "decimal_mark": "point"},
    ),
    "ngen": (
        "divides",
        ["fabric.gpkg"],
        {"gauges": "outlets.csv", "parameters": "calibrated.zip", "realization": "template.json"},
        {"score_column": "objective", "score_kind": "1-efficiency", "decimal_mark": "comma"},
    ),
    "cuts": (
        "calibrate",
        ["means.csv", "gappy.csv"],
        {"format": "means.toml"},
        QUICK
        | {"head_is_mean": True, "fill_gaps": 10, "late_pumps": "idle"}
        | {"outlook": 2, "cuts": [20, 50]},
    ),
    "plans": ("calibrate", ["plans.csv"], {"model": "cuts/model.json"}, {"scenario_column": "way"}),
    "network": (
        "calibrate",
        ["heads.csv", "weather.csv"],
        {"locations": "locations.csv"},
        QUICK | {"bore_column": "bore"},
    ),
    "june": (
        "calibrate",
        ["june_heads.csv", "june_weather.csv"],
        {"model": "network/model.parquet"},
        {"outlook": 1},
    ),
}


def write_inputs(folder, data):
    shutil.copytree(data / "network", folder, dirs_exist_ok=True)
    shutil.copy(data / "tracks.csv", folder)
    (folder / "log.csv").write_text("date,vogel,finding\n2024-04-05,sim05,dead\n")
    (folder / "log.toml").write_text('files = "log.csv"\nbird = "vogel"')
    for name in ["area", "calibrated"]:
        (folder / name).mkdir()
    area = geopandas.GeoSeries([shapely.box(13, -19.2, 14, -19)], crs=4326)
    area.to_crs(32733).to_file(folder / "area" / "park.shp")

    write_fabric(folder / "fabric.gpkg")
    outlets = pd.DataFrame({"gage_id": NUMBERS, "outlet": IDS[:25:5], "objective": 0.251})
    outlets.to_csv(folder / "outlets.csv", sep=";", decimal=",", index=False)
    (folder / "template.json").write_text(realization("CFE"))
    for b, gauge in enumerate(NUMBERS, 3):
        calibrated = realization("CFE", CFE={"b": b + 0.1})
        (folder / "calibrated" / f"gage-{gauge}.json").write_text(calibrated)
    for name in ["area", "calibrated"]:
        shutil.make_archive(folder / name, "zip", folder, name)

    for name in ["june_heads.csv", "heads.csv"]:
        heads = pd.read_csv(folder / name, parse_dates=["date"]).query("bore in ['B01', 'B02']")
        heads.to_csv(folder / name, index=False)
    means = heads.query("bore == 'B01'").resample("MS", on="date")["head"].mean()
    means.rename("gws").to_csv(folder / "means.csv")
    (folder / "means.toml").write_text('files = "means.csv"\nhead = "gws"')
    pd.read_csv(folder / "weather.csv").drop(range(900, 909)).to_csv(
        folder / "gappy.csv", index=False
    )
    june = pd.read_csv(folder / "june_weather.csv")
    plans = pd.concat([june.assign(way="usual"), june.assign(way="off", pumping=0)])
    plans.to_csv(folder / "plans.csv", index=False)


@pytest.fixture(scope="module")
def folder(repository, tmp_path_factory):
    """The inputs, and a folder of the function's files for each case."""
    folder = tmp_path_factory.mktemp("inputs")
    write_inputs(folder, repository / "data")
    for case, (app, inputs, uploads, settings) in CASES.items():
        files = {name: folder / path for name, path in uploads.items()}
        places = {"artifacts": folder / case, "output": folder / case / table_of(app)}
        fieldsteps.run(app, [folder / x for x in inputs], settings | files, **places)
    return folder


def table_of(app):
    return "annotated.gpkg" if app == "divides" else "annotated.csv"


def assert_same_files(found, wanted, absent=()):
    names = {path.name for path in wanted.iterdir()} - {*absent}
    assert {path.name for path in found.iterdir()} == names
    for name in names:
        if name.endswith(".gpkg"):
            pd.testing.assert_frame_equal(*(geopandas.read_file(x / name) for x in [found, wanted]))
        elif name not in {"report.html", "summary.json", "previous.parquet"}:  # these hold paths
            assert (found / name).read_bytes() == (wanted / name).read_bytes(), name
    ours, theirs = (json.loads((x / "summary.json").read_text()) for x in [found, wanted])
    for name in APPS[ours["app"]].settings.file_fields():
        assert bool(ours["settings"].pop(name)) == bool(theirs["settings"].pop(name))
    assert (ours["settings"], ours["results"]) == (theirs["settings"], theirs["results"])


def as_sent(value, kind):
    """A value in the platform's formats, where only a checkbox takes true and false."""
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return json.dumps(value) if isinstance(value, bool) and kind != "CHECKBOX" else value


@pytest.fixture(params=CASES)
def case(request, folder, tmp_path, monkeypatch):
    """A case as the platform sets it up: every setting is sent, and each upload has a folder."""
    app, inputs, uploads, settings = CASES[request.param]
    config = {
        x["id"]: as_sent(settings.get(x["id"], x.get("defaultValue")), x["type"])
        for x in json.loads(appspec(APPS[app]))["settings"]
    }
    monkeypatch.setenv("USER_APP_FILE_HOME_DIR", str(tmp_path))
    monkeypatch.setenv("APP_ARTIFACTS_DIR", str(tmp_path / "out"))

    def upload(files):
        for name, path in (uploads | files).items():
            (place := tmp_path / "uploaded-app-files" / name).mkdir(parents=True)
            shutil.copy(folder / path, place)

    wanted = folder / request.param
    return SimpleNamespace(app=app, inputs=inputs, config=config, upload=upload, wanted=wanted)


def test_a_step(case, collection, tmp_path):
    takes_tracks = APPS[case.app].takes_tracks
    case.upload({} if takes_tracks else dict(zip(TABLES, case.inputs, strict=False)))
    run_step(case.app, collection, case.config, MoveAppsIo())
    assert_same_files(tmp_path / "out", case.wanted, ["annotated.csv"] * takes_tracks)


def test_a_container(case, folder, tmp_path, monkeypatch):
    case.upload(dict(zip(TABLES[1:], case.inputs[1:], strict=False)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SOURCE_FILE", str(folder / case.inputs[0]))
    monkeypatch.setenv("OUTPUT_FILE", f"out/{table_of(case.app)}")
    monkeypatch.setenv("CONFIGURATION", json.dumps(case.config))
    assert container.main([case.app]) == 0
    assert_same_files(tmp_path / "out", case.wanted)


def test_a_batch(folder):
    pytest.importorskip("distributed")
    jobs = [
        {"app": app, "inputs": inputs, "settings": settings | uploads}
        | {"output": f"batch/{case}/{table_of(app)}", "artifacts": f"batch/{case}"}
        for case, (app, inputs, uploads, settings) in CASES.items()
    ]
    (folder / "jobs.json").write_text(json.dumps({"jobs": jobs}))
    command = [sys.executable, "-m", "fieldsteps", "batch", "jobs.json", "--workers", "1"]
    subprocess.run(command, cwd=folder, check=True)
    for case in CASES:
        assert_same_files(folder / "batch" / case, folder / case)
