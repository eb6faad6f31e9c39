"""``message.txt``: the morning's news, short enough to send to a phone."""

from textwrap import shorten

from fieldsteps.avian.report.patrol import as_alarms, listed_birds, patrol_stops
from fieldsteps.avian.result import AvianResult
from fieldsteps.errors import counted, listing
from fieldsteps.outcome import Outcome

_MOST_ALARMS, _MOST_SITES, _MOST_NAMES = 3, 3, 5
#: In characters. An alarm may need to name a meal and its guests.
_LONGEST_ALARM, _LONGEST_LINE = 300, 140


def make_message(outcome: Outcome[AvianResult]) -> bytes:
    result, birds = outcome.result, listed_birds(outcome)
    birds = birds[birds["is_recent"]]
    motionless = as_alarms(birds[birds["status"] == "motionless"])
    new = [alarm for alarm in motionless if alarm["is_new"]]
    as_of = result.results["as_of"]
    lines = [result.stall] if result.stall else []
    lines.append(f"Patrol list, {as_of[:16]} UTC" if as_of else "No fixes.")
    for alarm in new[:_MOST_ALARMS]:
        text = f"{listing(alarm['names'], _MOST_NAMES)} motionless. {alarm['reason']}."
        place = f"{alarm['lat']:.5f},{alarm['lon']:.5f} " if alarm["has_place"] else ""
        lines.append(f"ALARM {place}{_line(text, _LONGEST_ALARM)}")
    others = {
        "Also newly motionless": [name for a in new[_MOST_ALARMS:] for name in a["names"]],
        "Still motionless": [name for a in motionless if not a["is_new"] for name in a["names"]],
        "Newly silent": birds["bird"][(birds["status"] == "silent") & birds["is_new"]].tolist(),
        "Long at one spot, but no alarm": birds["bird"][birds["is_doubtful"]].tolist(),
    }
    if not birds["is_new"].any():
        lines.append("No new alarm.")
    lines += [
        _line(f"{title}: {listing(names, _MOST_NAMES)}.")
        for title, names in others.items()
        if names
    ]
    stops = patrol_stops(result)
    stops = stops[stops["kind"] != "alarm"]
    for stop in stops[:_MOST_SITES].itertuples():
        is_new = getattr(stop, "change", "") == "new"
        text = f"{stop.clust_id}{' (new)' * is_new}: {stop.reason}."
        lines.append(f"{stop.stop}. {stop.lat:.5f},{stop.lon:.5f} {_line(text)}")
    if len(stops) > _MOST_SITES:
        lines.append(f"The report has {counted(len(stops) - _MOST_SITES, 'more stop')}.")
    return "".join(f"{line}\n" for line in lines).encode()


def _line(text: str, longest: int = _LONGEST_LINE) -> str:
    """One line, whatever a user's names hold."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return shorten(printable, longest, placeholder="...")
