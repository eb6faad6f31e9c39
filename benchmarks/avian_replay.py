"""Replaying tracks day by day, as a team would, to see how well cluster IDs hold."""

import logging
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pyproj import Geod

from benchmarks.timing import print_table, reference_folder
from fieldsteps import cluster_avian


class Replay(NamedTuple):
    runs: int
    #: The share of fixes labelled on two days running that kept their ID.
    kept: float
    #: The farthest that any ID's median position moved from one run to the next, in metres.
    longest_move: float


def replay(tracks, days, span=30, **settings):
    """Run on the last ``span`` days up to each of ``days``, each time with the output before."""
    times = pd.to_datetime(tracks["timestamp"], utc=True)
    kept = compared = runs = longest_move = 0
    before = None
    with tempfile.TemporaryDirectory() as folder:
        previous = Path(folder) / "annotated.parquet"
        for day in days:
            recent = tracks[(times > day - pd.Timedelta(days=span)) & (times <= day)]
            if len(recent) < 3:
                continue
            annotated = cluster_avian(recent, settings | {"previous": previous if runs else None})
            annotated.to_parquet(previous)
            now = annotated.dropna(subset="clust_id")
            if before is not None:
                both = before.index.intersection(now.index)
                kept += (before["clust_id"][both] == now["clust_id"][both]).sum()
                compared += len(both)
                longest_move = max(longest_move, _longest_move(before, now))
            before, runs = now, runs + 1
    return Replay(runs, kept / compared, longest_move)


def _longest_move(before, now):
    places = [frame.groupby("clust_id")[["lon", "lat"]].median() for frame in (before, now)]
    pairs = pd.concat(places, axis=1, join="inner").to_numpy()
    return np.max(Geod(ellps="WGS84").inv(*pairs.T.tolist())[2], initial=0)


def rows(inputs):
    # Two of the records are only two weeks long.
    for name, span in [
        ("turkey_vultures_usa", 30),
        ("turkey_vulture_argentina", 30),
        ("stork_argos", 30),
        ("etosha_vultures", 10),
        ("storks_10min", 10),
        ("sim_100k", 30),
    ]:
        tracks = pd.read_csv(inputs / f"{name}.csv.gz")
        times = pd.to_datetime(tracks["timestamp"], utc=True)
        days = pd.date_range(times.min().ceil("D") + pd.Timedelta(days=span), times.max().ceil("D"))
        result = replay(tracks, days, span, behavsystem="behav" in tracks)
        yield name, span, result.runs, f"{result.kept:.1%}", result.longest_move


if __name__ == "__main__" and (reference := reference_folder()):
    logging.disable(logging.WARNING)
    header = ["Tracks", "Days of input", "Runs", "Fixes that kept their ID", "Longest move, m"]
    print_table("Cluster IDs in a daily replay", header, rows(reference / "avian" / "inputs"))
