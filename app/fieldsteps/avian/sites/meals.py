"""Where motionless birds last fed with others, who are at risk if that meal was poisoned."""

import numpy as np
import pandas as pd

from fieldsteps.avian.inputs.times import DAY, HOUR, clock, ticks_of
from fieldsteps.avian.sites.checks import places_of
from fieldsteps.avian.sites.priority import meal_hours
from fieldsteps.errors import listing

#: A meal is looked for this long before a bird stopped. A carcass lasts about as long, so all who
#: came within that time of the meal are named.
_LOOK_BACK = 3 * DAY


def with_sites_and_meals(
    birds: pd.DataFrame, sites: pd.DataFrame, hourly: pd.DataFrame, guild: str, d: int
) -> pd.DataFrame:
    """Give each motionless bird its ``site``, its ``last_meal`` and whom it ``fed_with``."""
    birds = birds.assign(site=None, last_meal=None, fed_with=None)
    still = birds[birds["status"] == "motionless"]
    if still.empty:
        return birds
    ids, centres = sites["clust_id"].to_numpy(), places_of(sites)
    theirs = hourly[hourly["bird"].isin(still.index)]
    for bird, spot in zip(still.itertuples(), places_of(still), strict=True):
        since = min(bird.since, bird.last_time)  # a mortality signal may follow the last fix
        rows = theirs["site"][(theirs["bird"] == bird.Index) & (theirs["time"] >= since)]
        rows = rows[np.linalg.norm(centres[rows] - spot, axis=1) <= d]
        if len(rows):
            birds.loc[bird.Index, "site"] = ids[rows.iloc[-1]]

    is_meal = meal_hours(hourly, guild) > 0
    # A bird that dies at a carcass seems only to sleep there. A roost is older than a carcass.
    lies_at = birds["site"].dropna().map({name: row for row, name in enumerate(ids)})
    began = ticks_of(sites["first_time"])[theirs["site"]]
    is_fresh = began >= theirs["bird"].map(still["since"]) - _LOOK_BACK
    is_meal[theirs.index[is_fresh & (theirs["site"] == theirs["bird"].map(lies_at))]] = True
    meals = hourly[is_meal]
    for _, party in birds.loc[still.index].groupby("party"):
        own_sites = np.flatnonzero(np.isin(ids, party["site"].dropna()))
        if meal := _last_shared_meal(party, meals, own_sites):
            row, time, guests = meal
            others = birds["bird"][guests].tolist()
            # A finished carcass is seldom on the patrol list, so the alarm says where it is.
            place = f"{sites['lat'].iloc[row]:.5f},{sites['lon'].iloc[row]:.5f}"
            told = f". Last shared meal: {ids[row]} at {place} on {clock(time)[:10]}"
            told += f", where {listing(others, 8)} also fed" if others else ""
            birds.loc[party.index, ["last_meal", "fed_with"]] = ids[row], "; ".join(others)
            birds.loc[party.index, "reason"] += told
    return birds


def _last_shared_meal(
    party: pd.DataFrame, meals: pd.DataFrame, own_sites: np.ndarray
) -> tuple[int, int, list[int]] | None:
    """The site, time and other guests of the latest meal that most of a party came to."""
    first, latest = party["since"].min() - 2 * _LOOK_BACK, party["since"].max() + _LOOK_BACK
    meals = meals[meals["time"].between(first, latest)]
    stopped = meals["bird"].map(party["since"])
    theirs = meals[(meals["time"] <= stopped + HOUR) & (meals["time"] >= stopped - _LOOK_BACK)]
    candidates = []
    for row, visits in theirs.groupby("site"):
        last, members = int(visits["time"].max()), visits["bird"].nunique()
        others = meals[(meals["site"] == row) & ~meals["bird"].isin(party.index)]
        apart = (others["time"] - last).abs()
        is_shared = bool((apart <= DAY).any())
        # Where they lie was their meal only if others came too, or if they shared no other.
        is_likely = is_shared or row not in own_sites
        if members > 1 or is_shared:
            guests = sorted({*others["bird"][apart <= _LOOK_BACK]})
            candidates.append((members, is_likely, last, row, guests))
    if not candidates:
        return None
    *_, last, row, guests = max(candidates)
    return row, last, guests
