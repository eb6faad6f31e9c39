import geopandas
import numpy as np
import pandas as pd
import pytest
from pyproj import Geod
from scipy.optimize import minimize

from fieldsteps import cluster_avian


def test_the_table_describes_each_cluster(visits, tmp_path):
    stays = [
        ("a", 0, 0),
        ("b", 0.5, 0),
        ("a", 0.25, 9000),
        ("a", 0.6, 0),
        ("b", 3, 0),
        ("c", 16, 5000),
    ]
    frame = visits(*stays)
    frame.loc[:4, "behav"] = "SResting"
    frame.loc[1, "behav"] = "Unknown"  # a fix on the site that does not split the visit
    cluster_avian(frame, artifacts=tmp_path)
    table = pd.read_csv(tmp_path / "clusters.csv", index_col="clust_id")
    assert table["status"].to_dict() == {"A.1": "active", "A.2": "closed", "A.3": "active"}
    site = table.loc["A.1"]
    assert site[["fixes", "birds", "bird_names", "visits", "active_days"]].tolist() == [
        15,
        2,
        "a; b",
        4,
        2,
    ]
    assert site["share_SResting"] == pytest.approx(4 / 15, abs=1e-4)
    assert site[["first_time", "last_time"]].tolist() == [
        "2024-05-01 00:00:00Z",
        "2024-05-04 03:00:00Z",
    ]
    shapes = geopandas.read_file(tmp_path / "clusters.geojson").set_index("clust_id")
    assert np.allclose(shapes.get_coordinates(), table[["lon", "lat"]], atol=1e-7, rtol=0)


@pytest.mark.parametrize("east", [0, 166.1168])  # the second puts the site on the date line
def test_the_centre_is_the_geometric_median(tracks, tmp_path, east):
    result = cluster_avian(
        tracks.assign(lon=(tracks["lon"] + east + 180) % 360 - 180), artifacts=tmp_path
    )
    site = pd.read_csv(tmp_path / "clusters.csv").iloc[0]
    fixes = result[result["clust_id"] == site["clust_id"]]

    def distances(shift):
        lon, lat = (
            np.full(len(fixes), site[name] + by / 1e5)
            for name, by in zip(["lon", "lat"], shift, strict=True)
        )
        return Geod(ellps="WGS84").inv(lon, lat, fixes["lon"], fixes["lat"])[2]

    assert (
        np.abs(minimize(lambda shift: distances(shift).sum(), [9, 9], method="Powell").x).max()
        < 0.2
    )
    assert site["radius_m"] == pytest.approx(distances([0, 0]).max(), rel=0.002)


def test_names_stay_text(visits, tmp_path):
    frame = visits(("<script>alert(1)</script>", 0, 0), ("=SUM(A1)", 0, 5000))
    cluster_avian(
        frame.assign(behav="<b>$x^$"),
        {"behavsystem": False, "clustercode": "@$\\bad{$"},
        artifacts=tmp_path,
    )
    page = (tmp_path / "report.html").read_text()
    assert "<script>alert" not in page
    assert "<b>$" not in page
    assert "&lt;script&gt;" in page
    table = pd.read_csv(tmp_path / "clusters.csv")
    assert table["bird_names"][1] == "'=SUM(A1)"
    assert table["clust_id"][0].startswith("'@")
