import json

import geopandas
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fieldsteps
from fieldsteps import AvianSettings, InputError, cluster_avian


def labels(frame, **settings):
    return cluster_avian(frame, settings)["clust_id"].fillna("").tolist()


def test_rows_come_back_untouched(tracks):
    frame = tracks.sample(frac=1, random_state=0).assign(index=1, ID="x", tag=np.int8(3))
    frame.index = frame.index % 7
    before = frame.copy()
    result = cluster_avian(frame)
    assert_frame_equal(frame, before)
    assert_frame_equal(result.drop(columns=["clust_id", "site_rank", "bird_status"]), before)
    assert_frame_equal(cluster_avian(result), result)


def test_shuffling_changes_no_label(tracks):
    twins = tracks[:40].assign(lon=tracks["lon"] + 0.05)  # the same bird and time, elsewhere
    frame = pd.concat([tracks, twins], ignore_index=True)
    settings = {"track_column": "track_id"}
    for seed in range(3):
        shuffled = cluster_avian(frame.sample(frac=1, random_state=seed), settings)
        assert_frame_equal(shuffled.sort_index(), cluster_avian(frame, settings))


def test_other_shapes_of_table_give_the_same_labels(tracks):
    times = pd.to_datetime(tracks["timestamp"])
    points = geopandas.points_from_xy(tracks["lon"], tracks["lat"], crs=4326)
    bare = tracks.drop(columns=["lon", "lat"])
    shapes = [
        geopandas.GeoDataFrame(bare.assign(place=points), geometry="place"),
        bare.assign(geometry=[point.wkt for point in points]),
        tracks.drop(columns="timestamp").set_index(pd.DatetimeIndex(times).rename(None)),
        tracks.assign(timestamp=times.dt.tz_convert("Asia/Kolkata")).set_index("track_id"),
        tracks.drop(columns="timestamp").assign(
            Date=times.dt.strftime("%d/%m/%Y"), Time=times.dt.strftime("%H:%M:%S")
        ),
        bare.assign(geometry=[point.wkb for point in points]),
        tracks.drop(columns="timestamp")
        .set_index(pd.DatetimeIndex(times).rename(None))
        .assign(date=times.dt.date.array),
        tracks.drop(columns="timestamp").assign(date=times.dt.date, time=times),
        tracks.drop(columns="timestamp").assign(
            date="2020-01-01", time="10:00", UTC_date=times.dt.date, UTC_time=times.dt.time
        ),
        tracks.drop(columns="timestamp").assign(Date=times.dt.date, **{"GMT Time": times.dt.time}),
        tracks.iloc[:, 1:]
        .rename(columns={"timestamp": "Unnamed: 0"})
        .assign(tag=tracks["track_id"], bird=None),
        tracks.assign(behav=tracks["behav"].str.upper().astype("category"), x=0, y=0),
    ]
    for frame in shapes:
        assert labels(frame) == labels(tracks)


def test_birds_that_are_named_by_lists_are_told_apart(visits):
    fixes = visits(("a", 0, 0), ("b", 0, 20))
    listed = fixes.assign(track_id=[[name] for name in fixes["track_id"]])
    assert fieldsteps.run("avian", listed).tables["birds"]["bird"].nunique() == 2


def test_unusable_rows_stay_unlabelled_and_are_counted(visits, tmp_path):
    frame = pd.concat([visits(("a", 0, 0))] * 2, ignore_index=True).assign(visible="true")
    frame.loc[4, "lon"], frame.loc[5, "lat"] = np.nan, np.inf
    frame.loc[6, "timestamp"], frame.loc[7, "visible"] = pd.NaT, "FALSE"
    result = cluster_avian(frame, artifacts=tmp_path)
    assert result["clust_id"].notna().tolist() == [True] * 4 + [False] * 4
    counts = json.loads((tmp_path / "summary.json").read_text())["counts"]
    assert [counts[why] for why in ["without_position", "without_time", "not_visible"]] == [2, 1, 1]


@pytest.mark.parametrize("stray", ["1970-01-01T00:00:00Z", "2099-12-31T23:59:59Z"])
def test_a_stray_time_changes_nothing_else(tracks, stray, caplog):
    frame = pd.concat([tracks, tracks[:1].assign(timestamp=stray)])
    assert labels(frame) == [*labels(tracks), ""]
    assert stray[:10] in caplog.text


def test_dates_without_times_are_noted(tracks, caplog):
    cluster_avian(tracks.assign(timestamp=tracks["timestamp"].str[:10]))
    assert "no time of day" in caplog.text


def test_failed_fixes_at_zero_are_no_site(visits):
    frame = visits(("a", 0, 0), ("a", 1, 0))
    frame.loc[4:, ["lon", "lat"]] = 0
    assert labels(frame) == ["A.1"] * 4 + [""] * 4
    assert labels(frame.eval("lon = lon / 1e5").eval("lat = lat / 1e5")) == ["A.1"] * 8


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_too_few_rows_come_back_unlabelled(visits, rows, tmp_path):
    result = cluster_avian(visits(("a", 0, 0))[:rows], {"infer_behaviour": True}, tmp_path)
    assert result["clust_id"].isna().tolist() == [True] * rows
    assert "No cluster was found" in (tmp_path / "report.html").read_text()
    assert json.loads((tmp_path / "clusters.geojson").read_text())["features"] == []


def test_a_long_window_clusters_once_with_a_note(visits, caplog):
    assert labels(visits(("a", 0, 0), ("a", 40, 0)), clusterwindow=90) == ["A.1"] * 8
    assert "clustered once" in caplog.text


def test_defaults_are_the_r_apps():
    assert list(AvianSettings().model_dump().values())[:9] == [
        None,
        None,
        7,
        1,
        14,
        500,
        175,
        True,
        "A",
    ]


@pytest.mark.parametrize("value", [0, -1, 1.5, True, "many", 10**9])
@pytest.mark.parametrize(
    "name", ["clusterwindow", "clusterstep", "clustexpiration", "d", "match_thresh"]
)
def test_numbers_must_be_whole_and_positive(tracks, name, value):
    with pytest.raises(InputError, match=f"Setting {name} is"):
        cluster_avian(tracks, {name: value})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"clusterwindow": None}, "Setting clusterwindow is empty"),
        ({"clusterstep": None}, "Setting clusterstep is empty"),
        ({"clustexpiration": None}, "Setting clustexpiration is empty"),
        ({"clusterstep": 8}, "larger than clusterwindow"),
        ({"clusterstart": "2020-01-01"}, "clusterstart .* outside the data"),
        ({"clusterend": "2030-01-01T00:00:00.000Z"}, "clusterend .* outside the data"),
        ({"clusterstart": "2024-03-09", "clusterend": "2024-03-09"}, "must be before"),
        ({"clusterstart": 2024}, "a date like"),
        ({"clusterstart": pd.NaT}, "a date like"),
        ({"match_tresh": 1}, "Did you mean match_thresh"),
        ({"time_column": "when"}, "has the columns track_id, timestamp"),
    ],
)
def test_bad_settings_are_explained(tracks, settings, words):
    with pytest.raises(InputError, match=words):
        cluster_avian(tracks, settings)


def test_missing_behaviour_names_the_app_and_the_way_out(tracks):
    with pytest.raises(
        InputError, match=r"Infer behaviour.*Classification for Vultures.*behavsystem"
    ):
        cluster_avian(tracks.drop(columns="behav"), {"infer_behaviour": False})
