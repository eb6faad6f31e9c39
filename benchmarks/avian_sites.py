"""From raw fixes to the patrol list: how right each step is, and what it costs.

``python -m benchmarks.avian_sites [sun|behaviour|ranking|nests|cost|ten_million]``
"""

import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score

from benchmarks.avian_flock import simulate_flock
from benchmarks.timing import (
    COMMAND,
    print_table,
    reference_folder,
    run_sections,
    time_call,
    time_command,
)
from data.simulate_tracks import in_degrees, simulate_tracks
from fieldsteps import AvianSettings
from fieldsteps.avian.analysis import analyse
from fieldsteps.avian.engine.projection import earth_centred
from fieldsteps.avian.engine.sun import sun_at
from fieldsteps.avian.inputs.behaviour import infer_behaviour
from fieldsteps.avian.inputs.combine import read
from fieldsteps.avian.inputs.fixes import read_fixes
from fieldsteps.avian.inputs.times import ticks_of
from fieldsteps.files.writing import write_table

INFER = AvianSettings(infer_behaviour=True)
FLOCKS = {
    "Kruger, 12 birds, 20 min": {},
    "Spain, 24 birds, 10 min, off by night": {
        "birds": 24,
        "minutes": 10,
        "place": (-5, 40),
        "by_night": False,
    },
    "California, 8 birds, 1 h": {"birds": 8, "minutes": 60, "place": (-119, 35)},
    "Nepal, 4 birds, 30 min": {"birds": 4, "minutes": 30, "place": (84, 28)},
}


def run(frame, settings=INFER):
    return analyse(read([frame], settings), settings)


def nearest(places, others):
    """For each place, the metres to the nearest of the others, and which that is."""
    own, other = (earth_centred(t["lon"].to_numpy(), t["lat"].to_numpy()) for t in (places, others))
    return KDTree(other).query(own)


def is_daylight(frame):
    times = ticks_of(pd.to_datetime(frame["timestamp"], utc=True))
    found = sun_at(times, np.arange(len(frame)), frame["lon"].to_numpy(), frame["lat"].to_numpy())
    return found.from_noon <= found.half_daylight


def with_speeds(reference, name, minutes=0):
    """Real fixes with the truth about ``flying``, thinned to the first in each period."""
    frame = pd.read_csv(reference / f"avian/inputs/{name}.csv.gz", parse_dates=["timestamp"])
    speeds = pd.read_csv(reference / f"avian/behaviour/{name}.csv.gz")["ground_speed"]
    frame = frame[["track_id", "timestamp", "lon", "lat"]].assign(flying=speeds > 2.5)
    if minutes:
        periods = frame.assign(period=frame["timestamp"].dt.floor(f"{minutes}min"))
        frame = frame[~periods.duplicated(["track_id", "period"])]
    return frame


def called_stationary(frame):
    """The percentage of daytime fixes called stationary: of those on the ground, and flying."""
    is_still = run(frame).frame["behav"].isin(["SResting", "SRoosting"])[is_daylight(frame)]
    return (100 * is_still.groupby(frame["flying"]).mean()).tolist()


def flight_sites(frame, settings):
    """How many sites hold only flying fixes, and how many there are."""
    is_flight = run(frame, settings).frame.groupby("clust_id")["flying"].all()
    return int(is_flight.sum()), len(is_flight)


def flock_sites(seed, **flock):
    """The active sites of a simulated flock, and whether each ``is_carcass``."""
    fixes, carcasses = simulate_flock(seed, **flock)
    sites = run(fixes).result.sites.query("status == 'active'")
    return sites.assign(is_carcass=nearest(sites, carcasses)[0] < 200)


def recent_scores(sites):
    """The AUC of planted carcasses among the sites used lately: by rank, and by two rivals."""
    sites = sites.query("recent_birds > 0")
    scores = [-sites["rank"], sites["birds"] * sites["daylight_hours"], sites["last_time"].rank()]
    return [roc_auc_score(sites["is_carcass"], score) for score in scores]


def nest_sites(reference):
    """For each known nest, the site nearest to it, in a run on that bird alone."""
    folder = reference / "avian/behaviour"
    tracks, nests = (pd.read_csv(folder / name) for name in ["nest_tracks.csv.gz", "nests.csv"])
    for bird, nest in nests.groupby("track_id"):
        sites = run(tracks[tracks["track_id"] == bird]).result.sites
        [metres], [site] = nearest(nest, sites)
        yield bird, metres, sites.iloc[site], sites


def sun(reference):
    if reference:
        truth = pd.read_csv(reference / "avian/behaviour/sun_elevation.csv")
        wrong = is_daylight(truth) != (truth["elevation_deg"] > -0.833)
        print_table(
            "Day or night, against NREL's algorithm",
            ["Cases", "Wrong"],
            [(len(truth), int(wrong.sum()))],
        )


def behaviour(reference):
    if not reference:
        return
    thinnings = {"storks_1hz_full": [0, 5, 10, 30, 360], "etosha_vultures": [0, 10, 60, 360]}
    rows = (
        (name, minutes or "as recorded", *called_stationary(with_speeds(reference, name, minutes)))
        for name, periods in thinnings.items()
        for minutes in periods
    )
    header = ["Tracks", "Minutes apart", "On the ground, %", "Flying, %"]
    print_table("Daytime fixes called stationary, from positions alone", header, rows)
    ways = {"none": AvianSettings(behavsystem=False), "inferred": INFER}
    rows = (
        (name, way, *flight_sites(with_speeds(reference, name), settings))
        for name in thinnings
        for way, settings in ways.items()
    )
    print_table("Sites of pure flight", ["Tracks", "Behaviour", "Pure flight", "Sites"], rows)


def ranking(_):
    def rows():
        for name, flock in FLOCKS.items():
            flocks = (flock_sites(seed, **flock) for seed in range(100, 110))
            scores = np.array([recent_scores(sites) for sites in flocks])
            yield name, scores[:, 0].min(), *scores.mean(axis=0)

    header = ["Flock", "Rank, worst", "Rank, mean", "Birds × daylight hours", "Recency"]
    print_table(
        "AUC of planted carcasses among sites used in 36 hours, ten flocks each", header, rows()
    )


def nests(reference):
    if reference:
        rows = (
            (bird, metres, site["kind"], int(site["active_days"]), int(site["rank"]), len(sites))
            for bird, metres, site, sites in nest_sites(reference)
        )
        header = ["Bird", "Metres to nest", "Kind", "Active days", "Rank", "Sites"]
        print_table("Known nests", header, rows)


def added_cost(frame):
    """CPU seconds for clusters and their centres, for inferring and for ranking, and the share."""
    raw = frame.drop(columns="behav")
    fixes = read_fixes(read([raw], INFER), INFER)
    inferring = time_call(lambda: infer_behaviour(fixes, INFER), 3)
    labelled = raw.iloc[fixes.rows].assign(behav=inferring.result.behaviours.categorical())
    plain = time_call(lambda: run(labelled, AvianSettings()).result)
    clustering = plain.cpu + time_call(lambda: plain.result.register.sites.centres).cpu
    ranking = time_call(lambda: plain.result.sites)
    return clustering, inferring.cpu, ranking.cpu, 100 * (inferring.cpu + ranking.cpu) / clustering


def cost(_):
    assert len(run(simulate_flock(0)[0]).result.sites)  # loads the compiled loops
    tracks = {
        "Every 10 minutes": in_degrees(simulate_tracks(30, 230, seed=3)),
        "Hourly": in_degrees(simulate_tracks(120, 350, fixes_per_day=24, seed=4)),
    }
    rows = ((name, len(frame), *added_cost(frame)) for name, frame in tracks.items())
    header = ["Fixes", "Number", "Clusters and centres", "Inferring", "Ranking", "Added, %"]
    print_table("CPU seconds", header, rows)


def ten_million(_):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        frame = in_degrees(simulate_tracks(100, 700, seed=2)).drop(columns="behav")
        write_table(frame, folder / "raw.parquet")
        del frame
        command = [*COMMAND, "avian", folder / "raw.parquet", "-o", folder / "out.parquet"]
        found = time_command([*command, "--infer-behaviour", "--artifacts", folder])
    header = ["Wall, s", "CPU, s", "Peak MB"]
    print_table("The command on 10,080,000 raw fixes, with report", header, [found[:3]])


if __name__ == "__main__":
    logging.disable()
    run_sections([sun, behaviour, ranking, nests, cost, ten_million], reference_folder())
