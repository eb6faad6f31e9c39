"""``report.html``: the alarms, the patrol list and a map."""

from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.avian.inputs.times import DAY, now, span
from fieldsteps.avian.report.patrol import as_alarms, listed_birds, patrol_stops
from fieldsteps.avian.report.positions import mean_longitude, sample_of
from fieldsteps.avian.result import AvianResult
from fieldsteps.avian.settings import TILE_ADDRESS
from fieldsteps.errors import counted, listing
from fieldsteps.outcome import Outcome
from fieldsteps.report.page import render_page
from fieldsteps.report.scripts import SATELLITE, leaflet, own_file

# These limits keep the page within a few megabytes.
_MOST_ACTIVE, _MOST_CLOSED, _MOST_ALARMS, _MOST_DOTS = 1000, 200, 200, 5000
_TIMELINE_DAYS = 14


def make_report(outcome: Outcome[AvianResult]) -> bytes:
    result = outcome.result
    stops = patrol_stops(result)
    sites = result.sites.drop(stops.index).assign(stop=0)
    is_active = sites["status"] == "active"
    others = sites[is_active].nsmallest(_MOST_ACTIVE, "rank")
    closed = sites[~is_active].sort_values("last_time", ascending=False)[:_MOST_CLOSED]
    birds = listed_birds(outcome)
    birds = birds[birds["status"] != "moving"][:_MOST_ALARMS]
    is_motionless, is_silent = (
        (birds["status"] == status) & birds["is_recent"] for status in ["motionless", "silent"]
    )
    is_doubtful = birds["is_doubtful"] & birds["is_recent"]
    backgrounds = _backgrounds(result.settings.tiles)
    return render_page(
        "avian/report/report.html",
        scripts=[leaflet().script, own_file("avian/report/report.js")],
        tile_hosts=[background["host"] for background in backgrounds],
        map_style=leaflet().style,
        map_data=_map_data(result) | {"backgrounds": backgrounds},
        map_licence=leaflet().licence,
        outcome=outcome,
        motionless=as_alarms(birds[is_motionless]),
        silent=as_alarms(birds[is_silent]),
        doubtful=as_alarms(birds[is_doubtful]),
        other_birds=as_alarms(birds[~is_motionless & ~is_silent & ~is_doubtful]),
        stops=stops.assign(days=_days_used(result, stops)).to_dict("records"),
        others=others.assign(days=_days_used(result, others)).to_dict("records"),
        closed=closed.to_dict("records"),
        totals={"others": int(is_active.sum()), "closed": int((~is_active).sum())},
        timeline_days=_TIMELINE_DAYS,
        age=None if result.newest_fix is None else span(now() - result.newest_fix),
        counted=counted,
        listing=listing,
    )


def _backgrounds(tiles: str | None) -> list[dict[str, Any]]:
    own: list[dict[str, Any]] = [{"name": "Your map", "address": tiles}] if tiles else []
    backgrounds = []
    for background in [SATELLITE, *own]:
        address = TILE_ADDRESS.fullmatch(background["address"])
        assert address is not None
        backgrounds.append({"credit": address["host"], "host": address["host"], **background})
    return backgrounds


def _days_used(result: AvianResult, shown: pd.DataFrame) -> list[list[int]]:
    """For each of these sites, on which of the last few days (UTC) it had a fix."""
    sites = result.register.sites
    days = sites.fixes.times // DAY - (result.moment // DAY - _TIMELINE_DAYS + 1)
    chosen = (days >= 0) & (days < _TIMELINE_DAYS) & (sites.cluster_of >= 0)
    is_used = np.zeros((len(result.sites), _TIMELINE_DAYS), bool)
    is_used[sites.cluster_of[chosen], days[chosen]] = True
    return [np.flatnonzero(row).tolist() for row in is_used[shown.index]]


def _map_data(result: AvianResult) -> dict[str, Any]:
    """What the map needs beyond the sites and alarms, which it takes from the page."""
    fixes = result.register.sites.fixes
    longitude, latitude = sample_of(fixes, _MOST_DOTS)
    known = result.notes.known
    points = zip(known.latitude, known.longitude, known.names, strict=True) if known else []
    return {
        "middle": mean_longitude(longitude),
        "fixes": np.column_stack([latitude, longitude]).round(5).tolist(),
        "known": list(points)[:_MOST_DOTS],
    }
