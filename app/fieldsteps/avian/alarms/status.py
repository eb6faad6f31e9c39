"""Each bird's status and the reason for it, from its tag alone."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats, Integers
from fieldsteps.avian.alarms.motionless import Stillness, find_motionless
from fieldsteps.avian.inputs.fixes import Fixes
from fieldsteps.avian.inputs.mortality import Signal
from fieldsteps.avian.inputs.times import DAY, clock, span
from fieldsteps.avian.settings import AvianSettings

#: In the order of urgency. The first two are alarms.
STATUSES = ["motionless", "silent", "unknown", "at_known_site", "checked", "retired", "moving"]
ALARMS = STATUSES[:2]
#: Long enough for a weekend out of a network's reach.
SILENT_DAYS = 3
#: The time that pandas reads as none.
NEVER = np.iinfo(np.int64).min


class _Verdict(NamedTuple):
    status: str
    reason: str
    #: When the bird came to its spot or was last heard, and when that became an alarm.
    since: int
    raised: int
    spot: Floats
    #: A motionless bird's last fix on that spot.
    until: int = 0


def bird_status(fixes: Fixes, moment: int, settings: AvianSettings) -> pd.DataFrame:
    """A row for each bird, by its code, as judged at ``moment``. Times are microseconds.

    Birds of one joint alarm share a ``party``. ``is_grave`` marks an alarm that no nest explains.
    An alarm is ``raised`` by the latest of its ``grounds``. A motionless bird ``is_silent`` if its
    tag has stopped too.
    """
    codes, names = fixes.tracks.codes, [*fixes.tracks.names, ""]
    starts = np.flatnonzero(np.diff(codes, prepend=-2))
    stops = np.append(starts, len(codes))[1:]
    tracks = dict(zip(codes[starts].tolist(), map(slice, starts, stops), strict=True))
    overdue = {bird for bird, own in tracks.items() if _is_overdue(fixes.times[own], moment)}
    stays = find_motionless(fixes, tracks, overdue, moment, settings)

    verdicts, parties, grounds, silences = [], [], [], []
    for bird, own in tracks.items():
        last, place, stay = int(fixes.times[own][-1]), fixes.points[own][-1], stays.get(bird)
        silence = f"No fix for {span(moment - last)}"
        verdict = _Verdict("moving", "", NEVER, NEVER, place)
        if stay and stay.raised is not None:
            reason = _why_motionless(stay)
            if (metres := np.linalg.norm(place - stay.spot)) > settings.motionless_metres:
                reason += f". Its last fix is {metres:,.0f} m from there"
            if moment - last > DAY:
                reason += f". It was still when last heard. {silence}"
            verdict = _Verdict("motionless", reason, stay.since, stay.raised, stay.spot, stay.until)
        elif bird in overdue and moment - last > SILENT_DAYS * DAY:
            verdict = _Verdict("silent", silence, last, last + SILENT_DAYS * DAY, place)
        elif stay:
            reason = (
                f"Every fix for {span(stay.until - stay.since)} is at one spot, but the tag's "
                "schedule cannot show whether it left in between"
            )
            verdict = _Verdict("unknown", reason, stay.since, stay.since, stay.spot)
        elif np.linalg.norm(fixes.points[own] - place, axis=1).max() <= settings.motionless_metres:
            first = int(fixes.times[own][0])
            verdict = _Verdict("unknown", "It has not yet been seen to move", first, NEVER, place)

        causes = {verdict.status: 1} if verdict.status in ALARMS else {}
        if stay and stay.party:
            causes["party"] = len(stay.party)
        signal = fixes.mortality.get(names[bird])
        # A signal that the tag has not repeated in a day of further fixes has lapsed.
        began = signal.since if signal and signal.last >= last - DAY else None
        if began is not None:
            said = _why_signalled(began)
            raised = max(began, verdict.raised) if causes else began
            causes["signal"] = began
            if verdict.status == "motionless":
                verdict = verdict._replace(reason=f"{said}. {verdict.reason}", raised=raised)
            else:
                verdict = _Verdict("motionless", said, began, raised, place)
        verdicts.append(verdict)
        parties.append(stay.party[0] if stay and stay.party else bird)
        grounds.append(causes)
        heard = max(last, signal.last) if signal else last
        silences.append(bird in overdue and moment - heard > SILENT_DAYS * DAY)

    birds = pd.DataFrame(verdicts, [*tracks], _Verdict._fields)
    longitude, latitude = fixes.space.to_degrees(np.reshape(birds.pop("spot").tolist(), (-1, 3)))
    birds = birds.astype({"since": np.int64, "raised": np.int64}).assign(
        bird=np.array(names, object)[codes[starts]],
        lon=longitude.round(7),
        lat=latitude.round(7),
        last_time=fixes.times[stops - 1],
        party=np.array(parties, np.int64),
        grounds=np.array(grounds, object),
        is_silent=np.array(silences, bool) & (birds["status"] == "motionless"),
        is_grave=np.array(["signal" in causes or "party" in causes for causes in grounds], bool),
    )
    return _with_unplaced(birds, fixes.mortality, len(names))


def _with_unplaced(birds: pd.DataFrame, signals: dict[str, Signal], first: int) -> pd.DataFrame:
    """Add the birds that signal mortality and have no fix, with codes from ``first`` on."""
    placed = {*birds["bird"]}
    rows = {
        code: {
            "bird": name,
            "status": "motionless",
            "reason": f"{_why_signalled(signal.since)}, and has sent no position",
            "since": signal.since,
            "raised": signal.since,
            "until": 0,
            "last_time": signal.last,
            "party": code,
            "grounds": {"signal": signal.since},
            "is_silent": False,
            "is_grave": True,
        }
        for code, (name, signal) in enumerate(signals.items(), first)
        if signal.since is not None and name not in placed
    }
    return pd.concat([birds, pd.DataFrame.from_dict(rows, "index")]) if rows else birds


def _why_signalled(since: int) -> str:
    return f"Its tag has signalled mortality since {clock(since)[:16]}"


def _why_motionless(stay: Stillness) -> str:
    where = ", where no bird had slept" if stay.is_new_place else ""
    reason = f"At one spot for {span(stay.until - stay.since)}{where}"
    return f"{len(stay.party)} birds stopped together. {reason}" if stay.party else reason


def _is_overdue(times: Integers, moment: int) -> bool:
    """Whether the silence is over twice the usual wait from one day with fixes to the next."""
    if moment - times[-1] <= DAY:
        return False
    waits = np.diff(np.unique(times[times.searchsorted(times[-1] - 30 * DAY) :] // DAY))
    return len(waits) < 3 or moment - times[-1] > 2 * np.median(waits) * DAY
