"""Giving a behaviour to the fixes that have none."""

from dataclasses import replace

import numpy as np

from fieldsteps.avian.engine import movement
from fieldsteps.avian.engine.sun import sun_at
from fieldsteps.avian.inputs.fixes import Fixes
from fieldsteps.avian.inputs.times import DAY
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError
from fieldsteps.files.labels import Labels, one_label

#: Within this many metres the sun rises at the same time, to a few seconds.
_SAME_SUNRISE = 1000.0
#: GPS tracks of vultures and storks lose up to half of their fixes, and an Argos track nine tenths.
_MOST_LEFT_OUT = 2 / 3
_INFERRED = ["SResting", "SRoosting", "STravelling", "Unknown"]


def infer_behaviour(fixes: Fixes, settings: AvianSettings) -> Fixes:
    """With the setting of this name, fill the gaps in ``behaviours``.

    A stationary bird roosts by night and rests by day. Feeding cannot be told from positions.
    """
    if not settings.infer_behaviour:
        return fixes
    birds = fixes.tracks.codes
    moves = movement.classify(fixes.points, fixes.times, birds, settings.travelcut / 3.6)
    if fixes.speeds is not None and len(birds):
        moves = movement.by_speed(moves, fixes.speeds, birds)
    is_still = moves == movement.STATIONARY
    places, place_of = movement.shared_places(fixes.points, is_still, _SAME_SUNRISE)
    sun = sun_at(fixes.times, place_of, *fixes.space.to_degrees(fixes.points[places]))

    given = fixes.behaviours or one_label(None, len(birds))
    names = sorted({*given.names, *_INFERRED})
    resting, roosting, travelling, unknown = (np.int32(names.index(name)) for name in _INFERRED)
    renumbered = np.array([*map(names.index, given.names), -1], np.int32)
    codes = np.select(
        [given.codes >= 0, sun.from_noon > sun.half_daylight, is_still, moves == movement.UNKNOWN],
        [renumbered[given.codes], roosting, resting, unknown],
        travelling,
    )
    return replace(fixes, behaviours=Labels(names, codes))


def require_enough_stops(given: Fixes, inferred: Fixes, settings: AvianSettings) -> None:
    """Refuse a whole window or more of tracks if their positions alone show hardly any stops."""
    assert inferred.behaviours is not None
    is_left_out = inferred.behaviours.among("STravelling", "Unknown")
    if given.behaviours:
        is_left_out &= given.behaviours.codes < 0
    if given.speeds is not None and len(is_left_out):
        is_left_out &= ~movement.has_speed(given.speeds, given.tracks.codes)
    count, total = is_left_out.sum(), len(is_left_out)
    if count > _MOST_LEFT_OUT * total and np.ptp(given.times) >= settings.clusterwindow * DAY:
        raise InputError(
            f"There is no behav column, and inferring it would leave out {count:,} of {total:,} "
            "fixes. They may be too sparse to tell stops from flight, or too imprecise, as Argos "
            "positions are. To cluster all fixes, turn behavsystem off. If that many really are "
            "of flight, turn on infer_behaviour."
        )
