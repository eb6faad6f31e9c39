"""Avian clustering beside plain SciPy, on hard inputs, at scale and through each format.

``python -m benchmarks.avian peers --seed 7`` compares the three on a flock of your own choosing.
"""

import argparse
import logging
import sys
import tempfile
from functools import partial, update_wrapper
from pathlib import Path
from unittest import mock

import fastcluster
import geopandas
import numpy as np
import pandas as pd

from benchmarks.avian_plain import patch_linkage, plain_clusters
from benchmarks.timing import (
    COMMAND,
    print_table,
    reference_folder,
    run_sections,
    time_call,
    time_command,
)
from data.simulate_tracks import CRS, in_degrees, simulate_tracks
from fieldsteps import cluster_avian
from fieldsteps.avian.engine import tracking
from fieldsteps.files.writing import write_table

SAMPLE = Path(__file__).parent.parent / "data" / "tracks.csv"


def peers(folder, seed):
    records = {
        f"24 birds, a fix every 20 minutes, seed {seed}": simulate_tracks(24, 60, 72, seed=seed)
    }
    if reference := reference_folder():
        records["sim_100k"] = pd.read_csv(reference / "avian/inputs/sim_100k.csv.gz")

    def rows():
        for name, frame in records.items():
            ours = time_call(partial(cluster_avian, frame, {"crs": CRS, "clustercode": None}), 5)
            numbers = ours.result["clust_id"].fillna("0").astype(int)
            yield name, len(frame), "fieldsteps", ours.cpu, ours.wall, None, None
            for peer, link in [
                ("SciPy", patch_linkage),
                ("SciPy with fastcluster", partial(patch_linkage, linkage=fastcluster.linkage)),
            ]:
                cost = time_call(partial(plain_clusters, frame, link=link))
                same = f"{(cost.result == numbers).mean():.1%}"
                yield name, len(frame), peer, cost.cpu, cost.wall, cost.cpu / ours.cpu, same

    header = ["Tracks", "Fixes", "Function", "CPU, s", "Wall, s", "CPU against ours", "Same labels"]
    print_table("Avian peers on simulated tracks", header, rows())


def hard_inputs(folder):
    def rows():
        if reference := reference_folder():
            yield (
                "storks_1hz_full",
                *_command(
                    reference / "avian/inputs/storks_1hz_full.csv.gz",
                    folder / "out.csv",
                    "--no-behavsystem",
                ),
            )
        times = pd.date_range("2024-01-01", periods=100_000, freq="10s")
        for name, jitter in [("identical", 0), ("within a few millimetres", 1e-3)]:
            x, y = np.random.default_rng(0).normal([500_000, 7_800_000], jitter, (100_000, 2)).T
            x[::20_000] += 400  # or the patch would be taken whole, with no linkage
            pd.DataFrame({"bird": "a", "t": times, "x": x, "y": y}).to_csv(
                folder / "in.csv", index=False
            )
            flags = ["--no-behavsystem", "--crs", CRS]
            yield (
                f"100,000 positions, {name}",
                *_command(folder / "in.csv", folder / "out.csv", *flags),
            )

    print_table("Avian command on hard inputs", ["Input", "Wall, s", "CPU, s", "Peak MB"], rows())


def scaling(folder):
    def rows():
        base = None
        for birds, days in [(10, 70), (100, 70), (10, 700)]:
            frame = in_degrees(simulate_tracks(birds, days, seed=1))
            cost = time_call(partial(cluster_avian, frame), repeats=1 if base else 3)
            base = base or cost
            yield birds, days, len(frame), cost.wall, cost.cpu, cost.cpu / base.cpu

    header = ["Birds", "Days", "Fixes", "Wall, s", "CPU, s", "CPU against the first"]
    print_table("Avian function at ten times the size", header, rows())


def condensing(folder):
    def rows():
        for seed in range(3):
            run = partial(cluster_avian, simulate_tracks(5, 400, 72, seed=seed), {"crs": CRS})
            quick = time_call(run)
            with mock.patch.object(tracking, "LONG_LIFE", 10**9):
                exact = time_call(run)
            ids = [cost.result["clust_id"].fillna("") for cost in (quick, exact)]
            yield seed, len(ids[0]), int((ids[0] != ids[1]).sum()), quick.cpu, exact.cpu

    header = ["Seed", "Fixes", "Labels changed", "CPU, s", "Without condensing"]
    print_table("Condensing long histories, on 400 simulated days", header, rows())


def ten_million(folder):
    def rows():
        frame = in_degrees(simulate_tracks(100, 700, seed=2))
        for kind in ["parquet", "csv"]:
            write_table(frame, folder / f"in.{kind}")
            yield (
                kind,
                *_command(folder / f"in.{kind}", folder / f"out.{kind}", "--artifacts", folder),
            )

    header = ["In and out", "Wall, s", "CPU, s", "Peak MB"]
    print_table("Avian command on 10,080,000 simulated fixes, with report", header, rows())


def formats(folder):
    def rows():
        for frame in [pd.read_csv(SAMPLE), in_degrees(simulate_tracks(30, 230, seed=3))]:
            repeats = 3 if len(frame) < 10_000 else 1
            yield (
                len(frame),
                "function",
                *(
                    time_call(partial(cluster_avian, frame, artifacts=where), repeats).wall
                    for where in [None, folder]
                ),
            )
            points = geopandas.points_from_xy(frame["lon"], frame["lat"], crs=4326)
            for kind in ["csv", "parquet", "gpkg"]:
                source, output = folder / f"in.{kind}", folder / f"out.{kind}"
                write_table(
                    geopandas.GeoDataFrame(frame, geometry=points) if kind == "gpkg" else frame,
                    source,
                )
                yield (
                    len(frame),
                    f"command, {kind}",
                    *(
                        _command(source, output, *flags, repeats=repeats)[0]
                        for flags in [[], ["--artifacts", folder]]
                    ),
                )

    print_table(
        "Avian by interface, wall s", ["Fixes", "Through", "No report", "With report"], rows()
    )


def start_up(folder):
    def rows():
        yield "--help", time_command([*COMMAND, "--help"], 5).wall
        yield "avian --help", time_command([*COMMAND, "avian", "--help"], 5).wall
        arguments = [SAMPLE, folder / "out.csv", "--artifacts", folder]
        yield (
            "the sample with report, compiling afresh",
            _command(*arguments, NUMBA_CACHE_DIR=str(folder / "cold"))[0],
        )

    print_table("Start-up", ["Command", "Wall, s"], rows())


def _command(source, output, *flags, **options):
    return time_command([*COMMAND, "avian", source, "-o", output, *flags], **options)[:3]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0, help="of the flock in the section peers")
    options, sys.argv[1:] = parser.parse_known_args()
    seeded = update_wrapper(partial(peers, seed=options.seed), peers)
    logging.disable(logging.WARNING)
    cluster_avian(pd.read_csv(SAMPLE))  # compiles the kernels
    with tempfile.TemporaryDirectory() as scratch:
        run_sections(
            [seeded, hard_inputs, scaling, condensing, ten_million, formats, start_up],
            Path(scratch),
        )
