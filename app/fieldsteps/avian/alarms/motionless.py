"""Which birds have kept to one spot for too long. benchmarks/avian_field.py tries the rules."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.avian.engine.stillness import (
    LONGEST_GAP,
    Stop,
    find_sleeps,
    last_stops,
    solar_times,
)
from fieldsteps.avian.inputs.fixes import Fixes
from fieldsteps.avian.inputs.times import DAY, HOUR
from fieldsteps.avian.settings import AvianSettings

#: The solar hour at which a living animal is most likely to be away.
_BUSIEST = {"scavenger": 12, "carnivore": 0}
#: Multiples of ``motionless_hours``. Where birds have slept, the first holds for one that has not
#: shifted on its spot, and the second for any other.
_AT_A_ROOST, _SHIFTING_AT_A_ROOST = 7 / 6, 2
#: A bird has shifted if it moved this share of ``motionless_metres``.
_SHIFT = 1 / 8
#: The multiple for birds that stop together at a new place, or whose tag then falls silent.
_SOONER = 2 / 3
#: Roosts and birds within this many metres of a spot are at the same place.
_SAME_PLACE = 1000.0


@dataclass(frozen=True)
class Stillness:
    """A bird's long stay at one spot."""

    spot: Floats
    since: int
    until: int
    #: Whether the bird arrived where none had slept.
    is_new_place: bool
    #: When the stay became an alarm; None if the tag's schedule cannot show that the bird stayed.
    raised: int | None
    #: The birds that stopped there together, this one among them, if there are several.
    party: tuple[int, ...] = ()


def find_motionless(
    fixes: Fixes, tracks: dict[int, slice], silent: set[int], moment: int, settings: AvianSettings
) -> dict[int, Stillness]:
    """The long stays that end the ``tracks``, by bird. The ``silent`` birds' tags are overdue."""
    metres, usual = settings.motionless_metres, int(settings.motionless_hours * HOUR)
    soon, longer = int(_SOONER * usual), int(_AT_A_ROOST * usual)

    def reached(stop: Stop, needed: float) -> int | None:
        """When the bird had been seen there for long enough, and at its busiest time of day."""
        seen = np.cumsum(np.diff(stop.times, prepend=stop.times[0]).clip(max=LONGEST_GAP))
        solar = solar_times(stop.times, fixes.space.to_degrees(stop.spot[None])[0])
        is_busy = (solar - (_BUSIEST[settings.guild] - 3) * HOUR) % DAY <= 6 * HOUR
        is_enough = (seen >= needed) & (np.cumsum(is_busy) > 0)
        return int(stop.times[is_enough.argmax()]) if is_enough.any() else None

    def lay_still(stop: Stop, needed: int) -> int | None:
        """The same, for a bird that did not shift: lately, or when it first lay there."""
        starts = stop.times[0], stop.times[-1] - longer
        is_still = any(stop.lay_still(start, start + longer, _SHIFT * metres) for start in starts)
        return reached(stop, needed) if is_still else None

    def judged(bird: int, stop: Stop) -> tuple[Stillness | None, Stillness | None]:
        """The stay if it is long, and the same if it may be part of a joint alarm."""
        is_seen = bool(stop.times[0] > fixes.times[tracks[bird].start])
        is_new = is_seen and not _had_slept(fixes, sleeps, stop)
        stay = Stillness(stop.spot, int(stop.times[0]), int(stop.times[-1]), is_new, None)
        needed = usual if is_new else _SHIFTING_AT_A_ROOST * usual
        moments = [reached(stop, needed)]
        # Many tags are off by night, so the last few hours need no fix.
        due = stay.since + longer
        if due <= (stop.next_fix or moment) and (seen := lay_still(stop, usual)):
            moments.append(max(due, seen))
        if is_new and bird in silent:
            moments.append(lay_still(stop, soon))
        raised = min(filter(None, moments), default=None)
        is_long = raised or stay.until - stay.since >= max(needed, DAY)
        # Birds rest together where they sleep, so there each must be an alarm by itself.
        joins = (lay_still(stop, soon) if is_new else None) or raised
        stay = replace(stay, raised=raised)
        return stay if is_long else None, replace(stay, raised=joins) if joins and is_seen else None

    stops = {
        bird: last_stops(fixes.times[own], fixes.points[own], metres, soon)
        for bird, own in tracks.items()
    }
    latest = {bird: stop for bird, own in stops.items() if (stop := next(own, None))}
    sleeps = _sleeps_before(fixes, latest)
    found, early = {}, {}
    for bird, last in latest.items():
        for stop in chain([last], stops[bird]):
            alone, joint = judged(bird, stop)
            if alone and (alone.raised or stop is last):
                found[bird] = alone
            if joint:
                early[bird] = joint
            if joint or (alone and alone.raised):
                break
    for party in _parties(early, usual):
        raised = max(early[bird].raised or 0 for bird in party)
        found |= {bird: replace(early[bird], raised=raised, party=party) for bird in party}
    return found


def _sleeps_before(fixes: Fixes, stops: dict[int, Stop]) -> Integers:
    """The fixes at which birds slept, before their last stops."""
    if not stops:
        return np.zeros(0, np.int64)
    birds = fixes.tracks.codes
    sleeps: Integers = find_sleeps(fixes.times, fixes.points, birds, fixes.space)
    # A bird that lies there still does not make the place a roost for the next to fall.
    for bird, stop in stops.items():
        sleeps = sleeps[(birds[sleeps] != bird) | (fixes.times[sleeps] < stop.times[0])]
    return sleeps


def _had_slept(fixes: Fixes, sleeps: Integers, stop: Stop) -> bool:
    """Whether any bird had slept at this place before the stop."""
    earlier = fixes.points[sleeps[fixes.times[sleeps] < stop.times[0]]]
    return bool((np.linalg.norm(earlier - stop.spot, axis=1) <= _SAME_PLACE).any())


def _parties(stays: dict[int, Stillness], within: int) -> list[tuple[int, ...]]:
    """The sets of birds that stopped at one place, each ``within`` some time of another."""
    if len(stays) < 2:
        return []
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial.distance import cdist

    spots = np.array([stay.spot for stay in stays.values()])
    since = np.array([stay.since for stay in stays.values()])
    are_together = (cdist(spots, spots) <= _SAME_PLACE) & (abs(since - since[:, None]) <= within)
    labels, birds = connected_components(are_together)[1], np.array([*stays])
    return [tuple(birds[labels == n].tolist()) for n in np.flatnonzero(np.bincount(labels) > 1)]
