"""Each bundle as the platform would run it: in environment.yml's pins, read-only and not as root.

``.ci/test-moveapps`` makes the environments and runs these.
"""

import io
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from fieldsteps import calibrate, cluster_avian, read_table
from fieldsteps.runners.apps import APPS

ENVIRONMENTS = os.environ.get("FIELDSTEPS_MOVEAPPS_ENVIRONMENTS", "")
PYTHON, TRANSLATOR = (f"{ENVIRONMENTS}/{name}/bin/python" for name in ["platform", "translator"])
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
pytestmark = pytest.mark.skipif(not ENVIRONMENTS, reason="run by make test-moveapps")

COLLECT = """
import sys, geopandas, movingpandas, pandas
table = pandas.read_csv(sys.argv[1], parse_dates=["timestamp"])
table.index = table["timestamp"].dt.tz_localize(None).rename("timestamp_utc")
points = geopandas.points_from_xy(table["lon"], table["lat"], crs=4326)
fixes = geopandas.GeoDataFrame(table, geometry=points).to_crs("ESRI:54009")
pandas.to_pickle(movingpandas.TrajectoryCollection(fixes, "track_id"), sys.argv[2])
pandas.to_pickle(movingpandas.TrajectoryCollection([]), sys.argv[3])
"""
TRANSLATE = "import sys, pandas; pandas.read_pickle(sys.argv[1]).to_point_gdf().to_csv(sys.stdout)"


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def place(repository):
    """A folder that any user can enter, with the bundles that an installed package exports."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        installed = folder / "installed"
        output_of(PYTHON, "-m", "pip", "install", "--no-deps", "--target", installed, repository)
        for app in APPS:
            output_of(PYTHON, "-m", "fieldsteps", "bundle", app, folder / app, cwd=installed)
        shutil.rmtree(installed)
        cached = shutil.ignore_patterns("__pycache__")
        shutil.copytree(repository / "app", folder / "root" / "app", ignore=cached)
        shutil.copy(repository / "appspec.json", folder / "root")
        shutil.copy(Path(__file__).with_name("platform_runner.py"), folder)
        pickles = [folder / "tracks.pickle", folder / "empty.pickle"]
        output_of(PYTHON, "-c", COLLECT, repository / "data" / "tracks.csv", *pickles)
        output_of("chmod", "-R", "a-w,a+rX", *folder.iterdir())
        yield folder


def variables(place, cached=True):
    """No home and nothing of ours. Most runs share a cache, only to save time."""
    plain = {"HOME": "/nonexistent", "PATH": "/usr/bin:/bin"}
    plain |= {name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")}
    return plain | ({"NUMBA_CACHE_DIR": str(place / "cache")} if cached else {})


@pytest.fixture
def step(place):
    def run(bundle, source=None, uploads=(), cached=True, fails=False, **settings):
        folder = Path(tempfile.mkdtemp(dir=place))
        (folder / "artifacts").mkdir()
        shutil.copy(source or place / "tracks.pickle", folder / "input.pickle")
        for setting, path in dict(uploads).items():
            (folder / "uploaded-app-files" / setting).mkdir(parents=True)
            shutil.copy(path, folder / "uploaded-app-files" / setting / f"my file{path.suffix}")
        output_of("chmod", "-R", "a+rwX", folder)
        spec = json.loads((place / bundle / "appspec.json").read_text())["settings"]
        config = {setting["id"]: setting.get("defaultValue", "junk") for setting in spec} | settings
        given = {
            "SOURCE_FILE": folder / "input.pickle",
            "OUTPUT_FILE": folder / "output.pickle",
            "ERROR_FILE": folder / "error.txt",
            "APP_ARTIFACTS_DIR": folder / "artifacts",
            "USER_APP_FILE_HOME_DIR": folder,
            "CONFIGURATION": json.dumps(config),
        }
        done = subprocess.run(
            [PYTHON, place / "platform_runner.py"],
            cwd=place / bundle,
            env=variables(place, cached) | given,
            capture_output=True,
            **NOBODY,
        )
        assert done.returncode == fails, done.stderr.decode()
        assert (folder / "output.pickle").exists() != fails
        readme = (place / ("avian" if bundle == "root" else bundle) / "README.md").read_text()
        for path in (folder / "artifacts").iterdir():
            assert path.is_file()
            assert f"`{path.name}`" in readme
        return folder

    return run


def translated(path):
    """A pickle as the CSV that R is given."""
    return output_of(TRANSLATOR, "-c", TRANSLATE, path)


def as_text(csv):
    return pd.read_csv(io.StringIO(csv), dtype=str, na_filter=False)


def test_the_environment_has_pandas_2_and_nothing_of_ours(place):
    look = (
        "import importlib.util as u, pandas; print(pandas.__version__, u.find_spec('fieldsteps'))"
    )
    version, found = output_of(PYTHON, "-c", look, cwd=place, env=variables(place)).split()
    assert (version[:2], found) == ("2.", "None")


@pytest.mark.parametrize("app", APPS)
def test_a_bundle_passes_its_own_tests_with_no_writable_cache(place, app):
    command = [PYTHON, "-m", "pytest", "-p", "no:cacheprovider", "--basetemp", place / f"t-{app}"]
    printed = output_of(*command, cwd=place / app, env=variables(place, cached=False), **NOBODY)
    assert "2 passed" in printed


@pytest.mark.parametrize("bundle", ["avian", "root"])
def test_labels_reach_r_with_unclustered_fixes_missing(step, repository, bundle):
    folder = step(bundle, clusterstart="2024-03-02T00:00:00.000Z", clustercode="K")
    before, after = (translated(folder / f"{name}.pickle") for name in ["input", "output"])
    assert (
        as_text(after)
        .drop(columns=["clust_id", "site_rank", "bird_status"])
        .equals(as_text(before))
    )
    settings = {"clusterstart": "2024-03-02", "clustercode": "K"}
    expected = cluster_avian(read_table(repository / "data" / "tracks.csv"), settings)["clust_id"]
    in_r = 'x <- read.csv(file("stdin"))$clust_id; writeLines(ifelse(is.na(x), "missing", x))'
    arrived = output_of("Rscript", "-e", in_r, input=after).splitlines()
    assert arrived == expected.fillna("missing").tolist()


def test_the_platforms_own_sample(step, reference):
    source = reference / "avian" / "raw" / "stork_argos_trajectorycollection.pickle"
    before = as_text(translated(source))
    after = as_text(translated(step("avian", source, behavsystem=False) / "output.pickle"))
    assert after.drop(columns=["clust_id", "site_rank", "bird_status"]).equals(before)
    fixes = read_table(source.with_name("stork_argos_move2_lonlat.rds"))
    expected = cluster_avian(fixes, {"behavsystem": False}).set_index("event_id")["clust_id"]
    assert after["clust_id"].tolist() == expected[after["event_id"].map(int)].fillna("NA").tolist()


def test_an_uploaded_previous_result_keeps_its_ids(step):
    first = step("avian", clustercode="Old", clusterend="2024-03-10T00:00:00.000Z")
    second = step("avian", uploads={"previous": first / "artifacts" / "previous.parquet"})
    old, new = (as_text(translated(run / "output.pickle"))["clust_id"] for run in [first, second])
    assert (old == new)[old != "NA"].mean() > 0.95
    assert new.str.startswith("A.").any()


def test_known_sites_and_inferred_behaviour(step, repository):
    uploads = {"known_sites": repository / "data" / "known_sites.csv"}
    folder = step("avian", uploads=uploads, infer_behaviour=True, as_of="2024-04-07")
    named = pd.read_csv(folder / "artifacts" / "clusters.csv")["known_site"].dropna()
    assert set(named) == set(pd.read_csv(uploads["known_sites"])["name"])
    assert "SFeeding" in set(as_text(translated(folder / "output.pickle"))["behav"])


def test_gauges_give_every_divide_a_formulation(step, repository):
    names = {"table": "divides.gpkg", "gauges": "gauges.csv", "crosswalk": "crosswalk.csv"}
    folder = step("divides", uploads={key: repository / "data" / names[key] for key in names})
    assert read_table(folder / "artifacts" / "annotated.gpkg")["formulation"].notna().all()


def test_pumps_and_an_ensemble_from_uploads(step, repository):
    names = {"table": "pumped_bore", "table_2": "pumping", "table_3": "weather_ensemble"}
    uploads = {key: repository / "data" / f"{name}.csv" for key, name in names.items()}
    folder = step("calibrate", uploads=uploads, pumps="north=600,south=1200", trigger_level=40.5)
    causes = pd.read_csv(folder / "artifacts" / "contributions.csv", index_col="driver")
    assert causes.loc[["north", "south"], "mean"].lt(0).all()
    last = pd.read_csv(uploads["table_3"])["date"].max()
    assert pd.read_csv(folder / "artifacts" / "forecast.csv")["date"].max() == last


def test_no_tracks_pass_and_a_bad_setting_is_explained(step, place):
    folder = step("avian", place / "empty.pickle")
    assert (folder / "output.pickle").stat().st_size < 500
    error = (step("avian", fails=True, clusterstep=9) / "error.txt").read_text()
    assert error.startswith('"Window step" (9 days) is larger than "Window length" (7 days)')


def test_divides_are_clustered_from_an_upload_and_again_from_their_model(step, place, repository):
    uploads = {"table": repository / "data" / "divides.gpkg"}
    first = step("divides", uploads=uploads, clusters=5, algorithm="gmm", exclude="*slope*, *twi*")
    assert translated(first / "output.pickle") == translated(first / "input.pickle")
    uploads["model"] = first / "artifacts" / "model.npz"
    second = step("divides", place / "empty.pickle", uploads)
    trained, applied = (read_table(run / "artifacts" / "annotated.gpkg") for run in [first, second])
    assert sorted(set(trained["cluster"])) == [1, 2, 3, 4, 5]
    assert applied["cluster"].equals(trained["cluster"])
    assert "unfamiliar" in applied


def test_a_bore_is_fitted_from_two_uploads_and_simulated_from_its_model(step, repository, tmp_path):
    bore = pd.read_csv(repository / "data" / "bore.csv")
    heads, weather = tmp_path / "heads.csv", tmp_path / "weather.parquet"
    bore[["date", "head"]].dropna().to_csv(heads, index=False)
    bore.drop(columns="head").to_parquet(weather)
    first = step("calibrate", uploads={"table": heads, "table_2": weather}, structure="soil")
    assert translated(first / "output.pickle") == translated(first / "input.pickle")
    second = step("calibrate", uploads={"table": weather, "model": first / "artifacts/model.json"})
    expected = calibrate(bore, {"structure": "soil"})["head_sim"].to_numpy()
    for run in [first, second]:
        simulated = pd.read_csv(run / "artifacts" / "annotated.csv")["head_sim"].to_numpy()
        assert simulated == pytest.approx(expected, abs=0.005)


def test_a_network_is_fitted_and_then_updated(step, repository):
    data = repository / "data" / "network"
    uploads = {"table": "heads.csv", "table_2": "weather.csv", "locations": "locations.csv"}
    uploads = {setting: data / name for setting, name in uploads.items()}
    may = step("calibrate", uploads=uploads, bore_column="bore", structure="soil+hantush")
    uploads = {"table": data / "june_heads.csv", "table_2": data / "june_weather.csv"}
    june = step("calibrate", uploads=uploads | {"model": may / "artifacts/model.parquet"})
    bores = pd.read_csv(june / "artifacts/bores.csv", index_col="bore")
    assert bores.loc[["B04", "B09"], "status"].tolist() == [
        "no recent reading",
        "well below normal",
    ]
