import json
import os
import pickle
import subprocess

import geopandas
import pandas as pd
import pytest

import fieldsteps
from fieldsteps.runners.apps import APPS

SAMPLES = {"avian": "tracks.csv", "divides": "divides.gpkg", "calibrate": "bore.csv"}
FUNCTIONS = {"avian": "cluster_avian", "divides": "cluster_divides", "calibrate": "calibrate"}
#: numba then says whenever it has had to compile a kernel.
WATCH = "NUMBA_DEBUG_CACHE=1"


def docker_run(*arguments):
    command = ["docker", "run", "--rm", "--network", "none", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def through_function(app, project, **settings):
    settings = APPS[app].settings.parse(settings)
    return getattr(fieldsteps, FUNCTIONS[app])(project / "data" / SAMPLES[app], settings)


def assert_same_result(path, expected):
    result = fieldsteps.read_table(path)
    assert set(expected) <= set(result)
    if "head_sim" in expected:
        # The host's kernels round differently, so its search takes another path. The sample's
        # noise is 0.04 m.
        gaps = result["head_sim"].astype(float).to_numpy() - expected["head_sim"].to_numpy()
        assert (gaps**2).mean() ** 0.5 < 0.02
    else:
        name = "clust_id" if "clust_id" in expected else "cluster"
        found, wanted = (table[name].astype("string").fillna("") for table in (result, expected))
        assert found.tolist() == wanted.tolist()


def assert_nothing_was_compiled(printed):
    assert "data loaded from" in printed
    assert "data saved to" not in printed


@pytest.mark.parametrize("app", APPS)
def test_the_sample_gives_the_functions_result_and_the_user_owns_it(compose, finish, project, app):
    assert_nothing_was_compiled(finish(compose("run", "--rm", "-e", WATCH, app)))
    settings = json.loads((project / "settings" / f"{app}.json").read_text())
    settings = APPS[app].settings.anchor_files(settings, project / "settings")
    out = project / "out"
    assert_same_result(out / app / SAMPLES[app], through_function(app, project, **settings))
    assert (out / app / "report.html").stat().st_size > 10_000
    for path in [out, *out.rglob("*")]:
        assert path.stat().st_uid == project.stat().st_uid
        assert path.stat().st_gid == project.stat().st_gid
        assert path.stat().st_mode & 0o644 == 0o644


def test_with_the_same_kernels_a_calibration_is_the_functions_exactly(compose, finish, project):
    call = (
        "import json, fieldsteps; bore = fieldsteps.read_table('data/bore.csv');"
        "settings = json.load(open('settings/calibrate.json'));"
        "fieldsteps.calibrate(bore, settings).to_parquet('out/function.parquet')"
    )
    finish(compose("run", "--rm", "--entrypoint", "start", "calibrate", "python", "-c", call))
    finish(compose("run", "--rm", "-e", "OUTPUT_FILE=out/step.parquet", "calibrate"))
    step, function = (pd.read_parquet(project / f"out/{n}.parquet") for n in ["step", "function"])
    added = ["head_sim", "head_lower", "head_upper", "residual"]
    assert step[added].equals(function[added])


@pytest.mark.parametrize(
    ("app", "setting", "saved", "flags"),
    [
        ("avian", "previous", "previous.parquet", "--d 300 --clustercode Old"),
        ("divides", "model", "model.npz", "--som-engine somoclu --algorithm birch --clusters 4"),
        ("calibrate", "model", "model.json", "--scheme dream --generations 0.1 --structure drain"),
    ],
)
def test_a_saved_result_is_carried_forward(compose, finish, project, app, setting, saved, flags):
    """The first run is the command. The second follows the variables, and finds an upload."""
    first = [f"data/{SAMPLES[app]}", "-o", "out/first.parquet", "--artifacts", "out/first"]
    printed = finish(compose("run", "--rm", "-e", WATCH, app, *first, *flags.split()))
    upload = project / "out" / "uploaded-app-files" / setting / "kept"
    upload.parent.mkdir(parents=True)
    upload.write_bytes((project / "out" / "first" / saved).read_bytes())
    variables = ["-e", WATCH, "-e", "USER_APP_FILE_HOME_DIR=out", "-e", "CONFIGURATION_FILE="]
    printed += finish(compose("run", "--rm", *variables, app))
    assert_nothing_was_compiled(printed)
    result = project / "out" / app / SAMPLES[app]
    assert_same_result(result, through_function(app, project, **{setting: upload}))
    if setting == "model":
        assert_same_result(result, pd.read_parquet(project / "out" / "first.parquet"))


@pytest.mark.parametrize("app", APPS)
def test_a_bad_setting_gives_the_error_file_and_no_output(compose, finish, project, app):
    variables = ["-e", "CONFIGURATION_FILE=", "-e", 'CONFIGURATION={"colour": 1}']
    finish(compose("run", "--rm", *variables, app), fails=True)
    [error] = (project / "out" / app).iterdir()
    assert error.name == "error.txt"
    assert error.read_text().startswith("There is no setting 'colour'.")


def test_the_chain_runs_and_a_failure_stops_it(compose, finish, project):
    out, settings = project / "out", project / "settings" / "avian.json"
    good = settings.read_text()
    settings.write_text('{"d": 0}')
    try:
        finish(compose("up", "chain"), fails=True)
    finally:
        settings.write_text(good)
    assert "Setting d is 0" in (out / "avian" / "error.txt").read_text()
    assert not (out / "chain").exists()

    finish(compose("up", "chain"))
    expected = through_function("avian", project, d=200, previous=out / "avian/previous.parquet")
    assert_same_result(out / "chain" / "tracks.csv", expected)


def test_a_forecast_follows_its_calibration(compose, finish, project):
    finish(compose("up", "forecast"))
    out = project / "out"
    settings = {"model": out / "calibrate/model.json", "trigger_level": 41.4}
    expected = fieldsteps.calibrate(project / "data/weather_ensemble.csv", settings)
    assert_same_result(out / "forecast/members.csv", expected)
    assert len(pd.read_csv(out / "forecast/forecast.csv")) == expected["date"].nunique()


def test_a_network_is_fitted_in_several_processes(compose, finish, project):
    settings = {"bore_column": "bore", "structure": "soil+hantush"}
    settings |= {"table": "data/network/weather.csv", "locations": "data/network/locations.csv"}
    given = ["SOURCE_FILE=data/network/heads.csv", "CONFIGURATION_FILE=", "FIELDSTEPS_THREADS=2"]
    given.append(f"CONFIGURATION={json.dumps(settings)}")
    finish(compose("run", "--rm", *(word for x in given for word in ["-e", x]), "calibrate"))
    bores = geopandas.read_file(project / "out/calibrate/bores.geojson").set_index("bore")
    assert bores.index[bores["verdict"] == "failed"].tolist() == ["B10"]
    assert bores.loc["B04", "status"] == "no recent reading"


@pytest.mark.filterwarnings("ignore:::movingpandas.*")
@pytest.mark.usefixtures("docker_services")
def test_a_collection_passes_through_a_read_only_container_as_any_user(project, tmp_path):
    from movingpandas import TrajectoryCollection

    table = pd.read_csv(project / "data" / "tracks.csv", parse_dates=["timestamp"])
    table.index = table.pop("timestamp").dt.tz_localize(None)
    points = geopandas.points_from_xy(table["lon"], table["lat"], crs=4326)
    tracks = TrajectoryCollection(geopandas.GeoDataFrame(table, geometry=points), "track_id")
    (tmp_path / "in.pickle").write_bytes(pickle.dumps(tracks))
    tmp_path.chmod(0o777)
    done = docker_run(
        "--read-only",
        "--user",
        os.geteuid() or 777,
        "-v",
        f"{tmp_path}:/work",
        "-e",
        WATCH,
        "-e",
        "SOURCE_FILE=in.pickle",
        "fieldsteps-avian",
    )
    assert done.returncode == 0, done.stderr
    assert_nothing_was_compiled(done.stdout)
    result = pd.read_pickle(tmp_path / "resources" / "output" / "output.pickle").to_point_gdf()
    expected = through_function("avian", project)["clust_id"].fillna("NA")
    assert result["clust_id"].tolist() == expected.tolist()


@pytest.mark.usefixtures("docker_services")
@pytest.mark.parametrize("app", APPS)
def test_a_processor_without_avx_starts_warm_too(app, tmp_path):
    (tmp_path / "processors").write_text("#!/bin/sh\necho generic\n")
    (tmp_path / "processors").chmod(0o755)
    done = docker_run(
        "-v",
        f"{tmp_path}/processors:/opt/fieldsteps/docker/processors:ro",
        "-e",
        WATCH,
        f"fieldsteps-{app}",
        f"/opt/fieldsteps/data/{SAMPLES[app]}",
        "-o",
        "out.csv",
    )
    assert done.returncode == 0, done.stderr
    assert_nothing_was_compiled(done.stdout)


@pytest.mark.usefixtures("docker_services")
@pytest.mark.parametrize("image", [*APPS, "worker"])
def test_an_image_is_not_root_and_holds_no_compiler(image):
    look = "id -u; for tool in cc gcc g++ c++ clang as ld; do command -v $tool; done"
    assert docker_run("--entrypoint", "sh", f"fieldsteps-{image}", "-c", look).stdout == "1000\n"
