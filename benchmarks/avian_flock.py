"""A simulated flock with planted carcasses, among the other places where vultures stop."""

import numpy as np
import pandas as pd
from pyorbital.astronomy import sun_zenith_angle

_METRES_PER_DEGREE = 111_200
_FLIGHT = 40_000  # metres an hour
_RANGE = 20_000  # metres from the colony


def simulate_flock(seed, birds=12, days=40, minutes=20, place=(31.5, -24.0), by_night=True):
    """Raw fixes, and the carcasses' positions.

    Birds leave late and return early, perch, bathe at shared pools, sleep in odd trees and at
    carcasses, and sit out bad weather. Without ``by_night`` the tags are off in the dark.
    """
    random = np.random.default_rng(seed)
    start = np.datetime64("2023-01-01", "s") + np.timedelta64(int(random.integers(365)), "D")

    def times(hours):
        return start + ((hours - place[0] / 15) * 3600).astype("timedelta64[s]")

    def anywhere(*count):
        return random.uniform(-_RANGE, _RANGE, (*count, 2))

    roosts, pools, carcasses = anywhere(5), anywhere(3), anywhere(days)
    deaths = random.uniform(-1, days, days)
    ends = deaths + random.uniform(1, 4, days)
    is_wet = random.random(days) < 0.07
    clock = np.arange(0, 24, 0.1)
    sunrise = clock[sun_zenith_angle(times(clock), *place) < 90.8][0]

    tracks = []
    for bird in range(birds):
        # The corners of the bird's path: each an hour and a position.
        path = [(0.0, random.choice(roosts))]

        def stop(spot, hours, path=path):
            arrival = path[-1][0] + np.linalg.norm(spot - path[-1][1]) / _FLIGHT
            path += [(arrival, spot), (arrival + hours, spot)]

        for day in np.flatnonzero(~is_wet):
            stop(path[-1][1], max(0, 24 * day + sunrise + random.uniform(1, 4.5) - path[-1][0]))
            dusk = 24 * day + 24 - sunrise - random.uniform(0.5, 3)
            fresh = carcasses[(deaths < day + 0.5) & (ends > day + 0.5)]
            meal = random.choice(fresh) if len(fresh) and random.random() < 0.5 else None
            stop(anywhere(), 0)
            if meal is not None:
                stop(meal + random.normal(0, 20, 2), random.gamma(3, 0.8))
            if meal is not None and random.random() < 0.2:
                stop(meal + random.normal(0, 80, 2), 0)
                continue
            if random.random() < 0.15:
                stop(random.choice(pools), random.uniform(0.3, 1.5))
            while path[-1][0] < dusk - 1:
                stop(anywhere(), random.exponential(0.7) * (random.random() < 0.1))
            roost = anywhere() if random.random() < 0.25 else random.choice(roosts)
            stop(roost + random.normal(0, 70, 2), 0)

        hours = np.arange(random.uniform(0, minutes / 60), 24 * days, minutes / 60)
        if not by_night:
            hours = hours[np.abs(hours % 24 - 12) < 12 - sunrise]
        corners, spots = (np.array(part) for part in zip(*path, strict=True))
        xy = np.column_stack([np.interp(hours, corners, along) for along in spots.T])
        xy += 8 * random.standard_t(4, xy.shape)
        tracks.append(_in_degrees(xy, place).assign(bird=f"v{bird}", timestamp=times(hours)))
    return pd.concat(tracks, ignore_index=True), _in_degrees(carcasses, place)


def _in_degrees(xy, place):
    east, north = xy.T / _METRES_PER_DEGREE
    east = east / np.cos(np.radians(place[1]))
    return pd.DataFrame({"lon": place[0] + east, "lat": place[1] + north})
