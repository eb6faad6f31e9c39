"""The avian step, in this process. test_bundles.py runs all three as the platform would."""

import json
import pickle
from types import SimpleNamespace

import pandas as pd
import pytest

from fieldsteps import InputError, cluster_avian
from fieldsteps.runners.apps import APPS
from fieldsteps.runners.appspec import TABLES, appspec, labelled
from fieldsteps.runners.moveapps import run_step, step_settings


@pytest.fixture
def platform(tmp_path):
    uploads = {}
    return SimpleNamespace(
        uploads=uploads,
        get_auxiliary_file_path=uploads.get,
        create_artifacts_file=lambda name: str(tmp_path / name),
    )


def labels(collection):
    return [label for track in collection.trajectories for label in track.df["clust_id"]]


def expected(fixes, **settings):
    return cluster_avian(fixes, settings)["clust_id"].fillna("NA").tolist()


@pytest.mark.parametrize("crs", ["EPSG:4326", "ESRI:54009", "EPSG:32733"])
def test_only_the_label_is_added_in_any_system(fixes, collect, platform, crs):
    tracks = collect(fixes.to_crs(crs))
    before = pickle.loads(pickle.dumps(tracks))
    result = run_step("avian", tracks, {}, platform)
    assert labels(result) == expected(fixes)
    assert {"NA", "A.1"} < set(labels(result))
    for old, given, new in zip(before, tracks, result, strict=True):
        pd.testing.assert_frame_equal(given.df, old.df)
        pd.testing.assert_frame_equal(
            new.df.drop(columns=["clust_id", "site_rank", "bird_status"]), old.df
        )
        assert (new.id, new.df.crs, new.df["clust_id"].dtype) == (old.id, crs, object)


def test_rows_that_movingpandas_would_drop_are_kept(collection, platform):
    first, second = collection.trajectories[:2]
    first.df = pd.concat([first.df, first.df[:50]])
    second.df = second.df[:1]
    result = run_step("avian", collection, {}, platform)
    assert labels(result) == expected(pd.concat(track.df for track in collection.trajectories))


def test_tracks_made_from_two_columns_have_their_positions(fixes, collect, platform):
    plain = pd.DataFrame(fixes.assign(e=fixes.geometry.x, n=fixes.geometry.y)).drop(
        columns="geometry"
    )
    tracks = collect(plain.reset_index(), t="timestamp_utc", x="e", y="n")
    assert labels(run_step("avian", tracks, {}, platform)) == expected(fixes)


def test_an_empty_collection_passes_with_a_warning(collect, platform, caplog):
    empty = collect([])
    assert run_step("avian", empty, {}, platform) is empty
    assert "no tracks" in caplog.text


@pytest.mark.parametrize("name", APPS)
def test_the_defaults_that_the_platform_sends_are_the_models(name, platform):
    spec = json.loads(appspec(APPS[name]))
    config = {setting["id"]: setting.get("defaultValue", "junk") for setting in spec["settings"]}
    assert step_settings(APPS[name], config, platform) == APPS[name].settings()


def test_wire_formats(platform):
    spec = json.loads(appspec(APPS["avian"]))["settings"]
    assert {setting["id"]: setting["type"] for setting in spec}["as_of"] == "STRING"
    config = {"clusterstart": "2024-03-02T06:00:00.000Z", "clusterend": {}, "clustercode": None}
    settings = step_settings(APPS["avian"], config | {"d": 300.0}, platform)
    assert settings.clusterstart == pd.Timestamp("2024-03-02T06:00Z")
    assert (settings.clusterend, settings.clustercode, settings.d) == (None, None, 300)
    assert step_settings(APPS["divides"], {"features": "a, b"}, platform).features == ["a", "b"]
    bounds = step_settings(APPS["calibrate"], {"parameters": '{"soil_capacity": 150}'}, platform)
    assert bounds.parameters == {"soil_capacity": 150}
    for sent, meant in [(None, None), ("true", True), ("false", False)]:
        settings = step_settings(APPS["calibrate"], {"head_is_depth": sent}, platform)
        assert settings.head_is_depth is meant


@pytest.mark.parametrize(
    ("name", "config", "explanation"),
    [
        ("avian", {"clusterstep": None}, 'Setting "Window step" is empty, but it must be a valid'),
        ("avian", {"clusterstep": 9}, r'^"Window step" \(9 days\) is larger than "Window length"'),
        ("avian", {"clustercode": "1"}, "would read the IDs 1.1 and 1.10 as one number"),
        ("divides", {}, 'Upload one file in the setting "Input table 1"'),
    ],
)
def test_an_error_explains_itself_and_leaves_nothing(
    collection, platform, tmp_path, name, config, explanation
):
    with pytest.raises(InputError, match=explanation):
        run_step(name, collection, config, platform)
    assert not list(tmp_path.iterdir())


def test_no_input_and_our_own_faults_are_explained_too(collection, platform, monkeypatch):
    with pytest.raises(InputError, match="the step before it gave nothing"):
        run_step("avian", None, {}, platform)
    monkeypatch.setattr("fieldsteps.avian.analysis.analyse", lambda *_: {}["x"])
    with pytest.raises(RuntimeError, match=r"Avian Clustering .* KeyError: 'x'"):
        run_step("avian", collection, {}, platform)


@pytest.mark.parametrize(("name", "setting"), [("avian", "previous"), ("divides", "table")])
def test_an_uploaded_pickle_is_refused(collection, platform, tmp_path, name, setting):
    platform.uploads[setting] = str(tmp_path / "upload.pickle")
    pd.to_pickle(collection, platform.uploads[setting])
    with pytest.raises(InputError, match="it is a pickle"):
        run_step(name, collection, {}, platform)


@pytest.mark.parametrize(("name", "folder"), [("avian", "avian"), ("calibrate", "calibration")])
def test_a_destination_is_refused_before_the_analysis(
    collection, platform, repository, tmp_path, monkeypatch, name, folder
):
    platform.uploads["table"] = str(repository / "data" / "bore.csv")
    (tmp_path / ("report.html" if name == "avian" else "annotated.csv")).mkdir()
    monkeypatch.delattr(f"fieldsteps.{folder}.analysis.analyse")
    with pytest.raises(InputError, match="it is a folder"):
        run_step(name, collection, {}, platform)


def test_warnings_use_the_platforms_labels_and_name_kept_files(
    collection, platform, repository, tmp_path, caplog
):
    platform.uploads[TABLES[0]] = str(repository / "data" / "pumped_bore.csv")
    (tmp_path / "simulation.csv").write_text("mine")
    run_step("calibrate", collection, {"structure": "linear"}, platform)
    for text in [caplog.text, (tmp_path / "summary.json").read_text()]:
        assert "Spikes are left out" in text and "keep_outliers is set" not in text
        assert "simulation.kept-1.csv" in text


def test_an_uploaded_format_names_the_birds(fixes, collect, platform, tmp_path_factory):
    tracks = collect(fixes.assign(vogel="Gyps " + fixes["track_id"]))
    path = tmp_path_factory.mktemp("uploads") / "format.toml"
    platform.uploads["format"] = str(path)
    path.write_text('bird = "vogle"')
    with pytest.raises(
        InputError, match=r"""Setting "File format" gives bird the column 'vogle'"""
    ):
        run_step("avian", tracks, {}, platform)
    path.write_text('bird = "vogel"')
    assert labels(run_step("avian", tracks, {}, platform)) == expected(fixes)
    birds = pd.read_csv(platform.create_artifacts_file("birds.csv"))["bird"]
    assert set(birds) == set("Gyps " + fixes["track_id"])


@pytest.mark.parametrize("setting", ["time_column", "track_column"])
def test_a_misspelt_column_stops_a_step_whose_tracks_state_their_own(collection, platform, setting):
    with pytest.raises(InputError, match=r"""Setting "T\w+ column" names 'nowhere'"""):
        run_step("avian", collection, {setting: "nowhere"}, platform)


def test_a_shapefile_uploaded_alone_asks_for_a_zip(collection, platform, tmp_path):
    platform.uploads["patrol_area"] = str(tmp_path / "park.shp")
    (tmp_path / "park.shp").touch()
    with pytest.raises(InputError, match=r"Patrol area.*Zip them all"):
        run_step("avian", collection, {}, platform)


def test_a_log_and_an_area_are_uploads(collection, platform, tmp_path):
    log, area = tmp_path / "log.csv", tmp_path / "area.csv"
    log.write_text("date,bird,finding\n2024-04-05,sim05,dead\n")
    area.write_text('geometry\n"POLYGON((13 -19.2, 14 -19.2, 14 -19, 13 -19, 13 -19.2))"\n')
    platform.uploads.update(field_log=str(log), patrol_area=str(area))
    result = run_step("avian", collection, {}, platform)
    assert set(result.get_trajectory("sim05").df["bird_status"]) == {"retired"}
    stops = pd.read_csv(tmp_path / "clusters.csv").dropna(subset="stop")
    assert len(stops) > 1 and stops["lat"].between(-19.2, -19).all()


def test_a_label_beside_its_setting_is_given_once():
    message = "Turn on Infer behaviour (infer_behaviour), or turn behavsystem off."
    reworded = 'Turn on "Infer behaviour", or turn "Use behaviour" off.'
    assert labelled(APPS["avian"], message) == reworded
