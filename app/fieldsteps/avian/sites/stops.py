"""The short list for a day's patrol."""

from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.avian.settings import AvianSettings
from fieldsteps.avian.sites.checks import places_of


def number_stops(sites: pd.DataFrame, area: Any, settings: AvianSettings) -> pd.Series:
    """Each site's stop on the patrol, if it has one. ``area`` is a shape in degrees, or None.

    A site within twice ``d`` of a higher stop joins it. Every alarm gets a stop, wherever it is,
    but only the stops within the area count towards ``top``.
    """
    is_alarm = sites["kind"] == "alarm"
    is_inside = pd.Series(True, sites.index)
    if area is not None:
        import shapely

        is_inside &= shapely.intersects_xy(area, sites["lon"].to_numpy(), sites["lat"].to_numpy())
    is_wanted = (sites["status"] == "active") & (sites["kind"] != "checked") & is_inside
    waiting = sites[is_alarm | is_wanted].sort_values("rank")
    places, stops = places_of(waiting), np.zeros(len(waiting), np.int64)
    has_alarm, room = is_alarm[waiting.index].to_numpy(), settings.top
    while not stops.all():
        first, number = int(stops.argmin()), stops.max() + 1
        if room <= 0 and not has_alarm[first]:
            break
        room -= int(is_inside[waiting.index[first]])
        # A motionless bird is hard to find, so it needs a waypoint that is nearer than that.
        reach = np.where(has_alarm, settings.d / 2, 2 * settings.d)
        stops[(stops == 0) & (np.linalg.norm(places - places[first], axis=1) <= reach)] = number
    return pd.Series(stops, waiting.index, "Int64")[stops > 0].reindex(sites.index)
