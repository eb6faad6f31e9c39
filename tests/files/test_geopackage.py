"""A GeoPackage keeps its times' clocks, and its user's layers."""

import shutil

import geopandas
import pandas as pd
import pytest

from fieldsteps import InputError, read_table
from fieldsteps.files.reading import as_source
from fieldsteps.files.table_writers import refuse_users_layer
from fieldsteps.files.writing import write_table
from tests.files.opening import find_times

MIDNIGHTS = pd.date_range("2024-05-20", periods=2)


def layer(**columns):
    points = geopandas.points_from_xy([1, 2], [1, 2], crs=4326)
    return geopandas.GeoDataFrame(columns, geometry=points)


@pytest.mark.parametrize(("zone", "hours"), [(None, 2), ("UTC", 0), ("Etc/GMT-3", 3)])
def test_times_keep_the_zone_that_they_state(tmp_path, zone, hours):
    layer(time=MIDNIGHTS.tz_localize(zone)).to_file(tmp_path / "in.gpkg")
    source = as_source(tmp_path / "in.gpkg")
    utc = find_times(source, time_zone="+02:00").times
    assert (utc == MIDNIGHTS - pd.Timedelta(hours=hours)).all()
    assert (find_times(source, clock="local").times == MIDNIGHTS).all()


def test_periods_and_durations_are_written_as_text(tmp_path):
    frame = layer(month=MIDNIGHTS.to_period("M"), wait=pd.to_timedelta([1, 2], "h"))
    write_table(frame, tmp_path / "out.gpkg")
    row = read_table(tmp_path / "out.gpkg").iloc[0]
    assert (row["month"], pd.Timedelta(row["wait"])) == ("2024-05", pd.Timedelta(hours=1))


def test_only_our_own_layer_is_replaced_among_several(tmp_path):
    ours, theirs = tmp_path / "ours.gpkg", tmp_path / "theirs.gpkg"
    write_table(layer(), ours)
    layer().to_file(theirs)
    for path in (ours, theirs):
        layer().to_file(path, layer="nests")
    refuse_users_layer(ours)
    with pytest.raises(InputError, match="would replace its layer 'theirs'"):
        refuse_users_layer(theirs)


def test_a_zip_of_several_layers_is_to_be_unzipped(tmp_path):
    for name in ("fixes", "nests"):
        layer().to_file(tmp_path / "fixes.gpkg", layer=name)
    packed = shutil.make_archive(str(tmp_path / "packed"), "zip", tmp_path, "fixes.gpkg")
    with pytest.raises(InputError, match=r"has several tables\. Unzip it"):
        read_table(packed)
    assert len(read_table(tmp_path / "fixes.gpkg")) == 2
