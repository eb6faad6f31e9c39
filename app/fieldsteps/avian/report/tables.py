"""The table with a row for each cluster, and the same as GeoJSON."""

from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats, Integers
from fieldsteps.avian.inputs.times import DAY
from fieldsteps.avian.sites import Sites

_MOST_BEHAVIOURS = 30


def cluster_table(sites: Sites, labels: dict[str, Any], end: int) -> pd.DataFrame:
    """Describe every cluster, after the given leading columns. ``end`` is the period's end."""
    fixes, members = sites.fixes, sites.members
    cluster, count = sites.cluster_of[members], len(sites.sizes)
    radius = sites.reduce(np.maximum, _distance(sites, members, cluster))
    days = fixes.times[members] // DAY
    day_cluster, _ = _distinct(cluster, days - days.min(initial=0))
    bird_cluster, bird = _distinct(cluster, fixes.tracks.codes[members] + 1)
    names = np.array(["", *fixes.tracks.names], object)[bird].tolist()
    birds = np.bincount(bird_cluster, minlength=count)
    stops = np.cumsum(birds).tolist()
    table = labels | {
        "lon": sites.degrees[0].round(7),
        "lat": sites.degrees[1].round(7),
        "radius_m": radius.round(1),
        "first_time": pd.to_datetime(sites.first.astype("datetime64[us]"), utc=True),
        "last_time": pd.to_datetime(sites.last.astype("datetime64[us]"), utc=True),
        "days_since_last_fix": ((end - sites.last) / DAY).round(2),
        "active_days": np.bincount(day_cluster, minlength=count),
        "fixes": sites.sizes,
        "birds": birds,
        "bird_names": [
            "; ".join(names[stop - n : stop]) for stop, n in zip(stops, birds, strict=True)
        ],
        "visits": _visits(sites, radius),
    }
    return pd.DataFrame(table | _behaviour_shares(sites))


def as_geojson(table: pd.DataFrame) -> bytes:
    """A point for each cluster's centre, with the table's columns as properties."""
    records = table.to_json(orient="records", lines=True, date_format="iso", date_unit="s")
    features = ",\n".join(
        f'{{"type":"Feature","geometry":{{"type":"Point","coordinates":[{lon},{lat}]}},'
        f'"properties":{record}}}'
        for lon, lat, record in zip(table["lon"], table["lat"], records.split("\n"), strict=False)
    )
    return f'{{"type":"FeatureCollection","features":[\n{features}\n]}}\n'.encode()


def _distance(sites: Sites, fixes: np.ndarray, clusters: np.ndarray) -> Floats:
    away = sites.fixes.points[fixes]
    away -= sites.centres[clusters]
    return np.sqrt(np.einsum("ij,ij->i", away, away))


def _distinct(clusters: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs of a cluster and a value that is not negative, sorted."""
    span = int(values.max(initial=0)) + 1
    return np.divmod(np.sort(pd.unique(clusters * span + values)), span)


def _visits(sites: Sites, radius: Floats) -> Integers:
    """A visit is one bird's stay. It ends when the bird is seen elsewhere, or not for a day."""
    fixes = sites.fixes
    clustered = np.flatnonzero(sites.cluster_of >= 0)
    cluster = sites.cluster_of[clustered]
    begins = np.ones(len(clustered), bool)
    begins[1:] = (np.diff(cluster) != 0) | (np.diff(fixes.tracks.codes[clustered]) != 0)
    begins[1:] |= np.diff(fixes.times[clustered]) > DAY
    # An unlabelled fix within the radius, of unknown behaviour say, is no sign of leaving.
    loose = np.flatnonzero(sites.cluster_of < 0)
    following = clustered.searchsorted(loose)
    loose, following = loose[following < len(clustered)], following[following < len(clustered)]
    is_away = _distance(sites, loose, cluster[following]) > radius[cluster[following]]
    begins[following[is_away]] = True
    return np.bincount(cluster[begins], minlength=len(radius))


def _behaviour_shares(sites: Sites) -> dict[str, Floats]:
    behaviours = sites.fixes.behaviours
    if behaviours is None:
        return {}
    codes = behaviours.codes[sites.members]
    totals = np.bincount(codes + 1, minlength=1)[1:]
    commonest = np.argsort(-totals, kind="stable")[:_MOST_BEHAVIOURS]
    return {
        f"share_{behaviours.names[code]}": (
            sites.reduce(np.add, (codes == code).astype(np.int32)) / sites.sizes
        ).round(4)
        for code in np.sort(commonest[totals[commonest] > 0])
    }
