"""Simulated vultures that sleep at roosts and feed at carcasses. They describe no real animal.

``python -m data.simulate_tracks`` rewrites ``tracks.csv`` and ``known_sites.csv``.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import Transformer

CRS = "EPSG:32733"
BIRDS_PER_COLONY = 10
ROOSTS_PER_COLONY = 5
CARCASS_DAYS = 4


def simulate_tracks(birds=10, days=70, fixes_per_day=144, roost_spread=90.0, seed=0):
    """Fixes with ``x`` and ``y`` in ``CRS``, and the planted ``site`` (-1 in flight).

    Every ten birds are a colony with its own range, so more birds cover more ground. Roosts are
    used throughout, and a colony finds two carcasses every four days.
    """
    random = np.random.default_rng(seed)
    colonies = -(-birds // BIRDS_PER_COLONY)
    sites_each = ROOSTS_PER_COLONY + 2 * (days // CARCASS_DAYS + 1)
    homes = np.column_stack(np.divmod(np.arange(colonies), 8))[:, ::-1] * 45_000
    places = (
        homes[:, None] + [350_000, 7_850_000] + random.uniform(0, 40_000, (colonies, sites_each, 2))
    )
    places = places.reshape(-1, 2)

    bird, day, tick = np.indices((birds, days, fixes_per_day), np.int32).reshape(3, -1)
    first_site = bird // BIRDS_PER_COLONY * sites_each
    roosts = random.choice(ROOSTS_PER_COLONY, (birds, days + 1), p=[0.4, 0.25, 0.15, 0.1, 0.1])
    meal = random.integers(2, size=(birds, days))[bird, day]
    carcass = first_site + ROOSTS_PER_COLONY + 2 * (day // CARCASS_DAYS) + meal
    hour = (tick + random.uniform(0, 0.5, len(tick))) * 24 / fixes_per_day
    roost = first_site + roosts[bird, day + (hour > 12)]
    # 0 at the roost and 1 at the carcass.
    way = np.interp(hour, [7, 10, 14, 17], [0, 1, 1, 0])
    site = np.select([way == 0, way == 1], [roost, carcass], -1)
    spread = np.select([way == 0, way == 1], [roost_spread, 35.0], 1500.0)
    xy = places[roost] + way[:, None] * (places[carcass] - places[roost])
    xy += spread[:, None] * random.normal(size=xy.shape)

    behaviours = ["SRoosting", "SFeeding", "SResting", "STravelling", "Unknown"]
    behaviour = np.select([way == 0, way == 1], [0, 1 + (random.random(len(way)) < 0.4)], 3)
    behaviour[random.random(len(way)) < 0.02] = 4
    seconds = day.astype(np.int64) * 86_400 + (hour * 3600).astype(np.int64)
    return pd.DataFrame(
        {
            "track_id": pd.Categorical.from_codes(bird, [f"sim{n + 1:02}" for n in range(birds)]),
            "timestamp": pd.to_datetime(
                np.datetime64("2024-03-01") + seconds.astype("m8[s]"), utc=True
            ),
            "x": xy[:, 0].round(3),
            "y": xy[:, 1].round(3),
            "behav": pd.Categorical.from_codes(behaviour, behaviours),
            "site": site,
        }
    )


def in_degrees(tracks):
    """The tracks as a logger would give them: longitude and latitude, and no planted site."""
    lon, lat = Transformer.from_crs(CRS, 4326, always_xy=True).transform(tracks["x"], tracks["y"])
    located = tracks.assign(lon=np.round(lon, 6), lat=np.round(lat, 6))
    return located[["track_id", "timestamp", "lon", "lat", "behav"]]


def sample():
    """The tracks of the demo, and the known sites: the two most used roosts.

    One bird stops moving near its last meal, and its fixes from then on have no behaviour.
    """
    tracks = simulate_tracks(birds=5, days=36, fixes_per_day=16, roost_spread=50.0)
    is_down = (tracks["track_id"] == "sim05") & (tracks["timestamp"] > "2024-04-02 12:00Z")
    spot = tracks.loc[is_down, ["x", "y"]].to_numpy()[0] + [900, 400]
    scatter = np.random.default_rng(0).normal(0, 15, (is_down.sum(), 2))
    tracks.loc[is_down, ["x", "y"]] = spot + scatter
    tracks.loc[is_down, "behav"] = None
    located = in_degrees(tracks)
    is_known = tracks["site"].isin([0, 1]) & ~is_down
    known = located[is_known].groupby(tracks["site"])[["lon", "lat"]].median().round(5)
    return located, known.assign(name=["Main cliff", "River roost"])[["name", "lon", "lat"]]


if __name__ == "__main__":
    for name, table in zip(["tracks.csv", "known_sites.csv"], sample(), strict=True):
        table.to_csv(Path(__file__).with_name(name), index=False, date_format="%Y-%m-%dT%H:%M:%SZ")
