"""Times that follow summer time under a header that gives one offset."""

import re
from datetime import datetime
from importlib.resources import files
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats
from fieldsteps.avian.engine.projection import earth_centred
from fieldsteps.avian.inputs.tracks import Tracks
from fieldsteps.errors import InputError
from fieldsteps.files.layout import HEADER
from fieldsteps.files.zones import parse_zone

#: The list of zones places each at its main city, which may be this many metres from its border.
_REACH = 1_500_000


def require_settled_clock(tracks: Tracks) -> None:
    """Stop if a zone near the fixes has the header's offset, but not on all of their days."""
    time = tracks.source.layout.choices[0]
    if not time.terms.summer_time or time.said_by.get("zone") != HEADER:
        return
    stated, (longitudes, latitudes) = parse_zone(time.terms.zone or ""), tracks.some_degrees()
    days = pd.DatetimeIndex(np.unique(tracks.times.astype("datetime64[D]")), tz="UTC").dropna()
    if stated is None or not len(days) or not len(longitudes):
        return
    moments = days.union(days + pd.Timedelta(days=1))
    names, cities = _zones()
    centre = np.median(earth_centred(longitudes, latitudes), axis=0)
    distances = np.linalg.norm(cities - centre, axis=1)
    offset, seasons = stated.utcoffset(None), [datetime(days[-1].year, m, 1) for m in (1, 7)]
    fitting = [
        number
        for number in np.argsort(distances)
        if any(ZoneInfo(names[number]).utcoffset(season) == offset for season in seasons)
    ]
    for number in fitting[:1] + [n for n in fitting if distances[n] < _REACH]:
        if any(moment.utcoffset() != offset for moment in moments.tz_convert(names[number])):
            raise InputError(
                f"Column {time.label} of {tracks.source.name} is headed {stated}, but its times "
                "follow summer time if the site has it. Set time_zone to the site's zone, such as "
                f"{names[number]}, or to {stated} if its clocks never change."
            )


def _zones() -> tuple[list[str], Floats]:
    """The zones of the time zone database, and their cities in earth-centred metres."""
    text = files("tzdata").joinpath("zoneinfo", "zone.tab").read_text("utf-8")
    # Whole degrees are near enough. Minutes, and perhaps seconds, follow them.
    rows = re.findall(r"(?m)^\w+\t([-+]\d\d)\d+([-+]\d{3})\d+\t(\S+)", text)
    latitudes, longitudes, names = zip(*rows, strict=True)
    return list(names), earth_centred(np.array(longitudes, float), np.array(latitudes, float))
