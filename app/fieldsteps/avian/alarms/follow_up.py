"""What earlier runs, known sites and the field log make of the birds' alarms."""

import numpy as np
import pandas as pd

from fieldsteps.avian.alarms.status import ALARMS, NEVER
from fieldsteps.avian.daily.previous import Alarm, Previous
from fieldsteps.avian.engine.projection import earth_centred
from fieldsteps.avian.inputs.known_sites import KnownSites
from fieldsteps.avian.settings import AvianSettings


def continue_alarms(
    birds: pd.DataFrame, previous: Previous | None, moment: int, is_repeat: bool
) -> dict[str, Alarm]:
    """Each bird's alarm. One that the previous run raised on the same grounds is no longer new."""
    alarms = {}
    for bird in birds[birds["status"].isin(ALARMS)].itertuples():
        alarm = Alarm(bird.status, int(bird.since), True, int(bird.raised), bird.grounds)
        is_newly_silent = bird.is_silent
        if previous and (earlier := previous.alarms.get(bird.bird)):
            is_newly_silent &= (earlier.is_newly_silent and is_repeat) or not earlier.is_silent
            latest = max(earlier.since, earlier.until)
            has_grown = any(n > earlier.grounds.get(name, 0) for name, n in alarm.grounds.items())
            if earlier.status == alarm.status and alarm.since <= latest and not has_grown:
                alarm = alarm._replace(
                    since=min(alarm.since, earlier.since),
                    is_new=is_repeat and earlier.is_new,
                    raised=earlier.raised or alarm.raised,
                )
            else:  # late fixes may date it back, but nobody knew of it at the previous run
                alarm = alarm._replace(raised=max(alarm.raised, min(previous.moment, moment)))
        alarms[bird.bird] = alarm._replace(
            is_silent=bird.is_silent, is_newly_silent=is_newly_silent, until=int(bird.until)
        )
    return alarms


def follow_up(
    birds: pd.DataFrame,
    alarms: dict[str, Alarm],
    checks: pd.DataFrame,
    known: KnownSites | None,
    settings: AvianSettings,
) -> pd.DataFrame:
    """Demote the alarms that are explained or checked, retire birds, and add ``is_new``."""
    birds, radius = birds.assign(is_new=False), settings.motionless_metres
    for code, name in birds["bird"].items():
        if alarm := alarms.get(name):
            kept = alarm.since, alarm.raised, alarm.is_new
            birds.loc[code, ["since", "raised", "is_new"]] = kept
    visited = earth_centred(checks["lon"].to_numpy(), checks["lat"].to_numpy())
    nests = earth_centred(known.longitude, known.latitude) if known else np.empty((0, 3))
    spots = earth_centred(birds["lon"].to_numpy(), birds["lat"].to_numpy())
    is_concerned = (birds["status"] != "moving") | birds["bird"].isin(checks["bird"])
    for bird, spot in zip(birds[is_concerned].itertuples(), spots[is_concerned], strict=True):
        is_named = checks["bird"] == bird.bird
        is_there = np.linalg.norm(visited - spot, axis=1) <= max(radius, settings.d)
        # A team that was there for another bird, or before the alarm, has not looked into it.
        answers = is_named | (is_there & checks["bird"].isna())
        onset = max(bird.since, bird.grounds.get("signal", bird.since))
        answers &= (checks["start"] >= onset) & (checks["end"] >= bird.raised)
        metres = np.linalg.norm(nests - spot, axis=1)
        # A recovered tag may go out again on another bird, under the same name.
        is_latest = checks.index > checks.index[is_named & checks["returns"]].to_numpy().max(
            initial=-1
        )
        if len(final := checks[is_named & checks["retires"] & is_latest]):
            start, label = final[["start", "label"]].iloc[0]
            since = min(start, bird.since) if bird.status == "motionless" else start
            change = "retired", f"Retired on {label}", since
        elif bird.raised == NEVER:
            continue
        elif answers.any():
            label = checks["label"][answers].iloc[-1]
            change = "checked", f"Checked on {label}. {bird.reason}", bird.since
        elif known and bird.status != "silent" and not bird.is_grave and (metres <= radius).any():
            reason = f"At known site {known.names[metres.argmin()]}. {bird.reason}"
            change = "at_known_site", reason, bird.since
        else:
            continue
        # Neither a nest nor a visit while the tag still reported explains why it has stopped.
        has_been_since = (checks["end"][answers] >= bird.last_time).any()
        if bird.is_silent and change[0] != "retired" and not has_been_since:
            change = "silent", change[1], bird.last_time
            birds.loc[bird.Index, "is_new"] = alarms[bird.bird].is_newly_silent
        birds.loc[bird.Index, ["status", "reason", "since"]] = change
    return birds.assign(is_new=birds["is_new"] & birds["status"].isin(ALARMS))
