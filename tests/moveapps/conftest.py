import warnings

import geopandas
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def fixes(repository):
    """The sample, as the translator from R lays it out."""
    table = pd.read_csv(repository / "data" / "tracks.csv")
    times = pd.to_datetime(table.pop("timestamp")).dt.tz_localize(None).rename("timestamp_utc")
    points = geopandas.points_from_xy(table.pop("lon"), table.pop("lat"), crs=4326)
    return geopandas.GeoDataFrame(table, geometry=points).set_index(times)


@pytest.fixture(scope="session")
def collect():
    def make(fixes, track="track_id", **options):
        with warnings.catch_warnings(action="ignore"):  # of its optional packages, and of pandas 4
            from movingpandas import TrajectoryCollection

            return TrajectoryCollection(fixes, track, **options)

    return make


@pytest.fixture
def collection(fixes, collect):
    return collect(fixes)
