"""Image sizes, and each app through every interface.

Build the images first: ``docker compose build``, or ``make test-containers``. "Cold" has no
compiled kernels to start from. The images come with theirs, so a container is never cold.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import geopandas
import pandas as pd

import fieldsteps
from benchmarks.timing import COMMAND, print_table, run_sections, time_call, time_command
from data.simulate_bore import simulate_bore
from data.simulate_divides import simulate_divides, simulate_gauges
from data.simulate_tracks import in_degrees, simulate_tracks
from fieldsteps.runners.apps import APPS

DATA = Path(__file__).parent.parent / "data"
FUNCTIONS = {"avian": "cluster_avian", "divides": "cluster_divides", "calibrate": "calibrate"}
GAUGES = {"gauges": str(DATA / "gauges.csv"), "crosswalk": str(DATA / "crosswalk.csv")}
#: Each app's sample, with the settings that carry it to a decision.
SAMPLES = {
    "avian": (DATA / "tracks.csv", {"infer_behaviour": True}),
    "divides": (DATA / "divides.gpkg", GAUGES),
    "calibrate": (DATA / "bore.csv", {}),
}
HEADER = [
    "App",
    "Input",
    "Function (s)",
    "Command (s)",
    "Container (s)",
    "MoveApps hook (s)",
    "Batch (s)",
]


def sizes(_):
    def megabytes(image):
        command = ["docker", "image", "inspect", "--format", "{{.Size}}", f"fieldsteps-{image}"]
        return round(int(subprocess.check_output(command)) / 1e6)

    rows = ([image, megabytes(image)] for image in [*APPS, "worker"])
    print_table("Image sizes, unpacked", ["Image", "MB"], rows)


def warm(folder):
    rows = ([app, "sample", *seconds(app, *SAMPLES[app], folder, repeats=2)] for app in SAMPLES)
    print_table("Warm, with the report", HEADER, rows)


def cold(folder):
    rows = ([app, "sample", *seconds(app, *SAMPLES[app], folder, is_cold=True)] for app in SAMPLES)
    print_table("Cold, with the report", HEADER, rows)


def large(folder):
    divides = simulate_divides(100_000, seed=11)[0]
    gauges = {name: str(folder / f"{name}.csv") for name in ["crosswalk", "gauges"]}
    for path, table in zip(gauges.values(), simulate_gauges(divides, count=300), strict=False):
        table.to_csv(path, index=False)
    tracks = in_degrees(simulate_tracks(birds=100, seed=11)).drop(columns="behav")
    cases = {
        "avian": (tracks, {"infer_behaviour": True}),
        "divides": (divides, gauges),
        "calibrate": (simulate_bore(years=40, every=1, pumping=True, seed=11), {}),
    }

    def rows():
        for app, (table, settings) in cases.items():
            table.to_parquet(path := folder / f"{app}.parquet")
            yield [app, f"{len(table):,} simulated rows", *seconds(app, path, settings, folder)]

    print_table("Larger inputs, warm, with the report", HEADER, rows())


def seconds(app, source, settings, folder, repeats=1, is_cold=False):
    """The wall time of each way to run an app. All but the function's include start-up."""
    artifacts, saved, jobs = folder / app, folder / "settings.json", folder / "jobs.json"
    saved.write_text(json.dumps(settings))
    arguments = [
        source,
        "-o",
        folder / "out.parquet",
        "--artifacts",
        artifacts,
        "--settings",
        saved,
    ]
    if is_cold:
        cache = tempfile.mkdtemp(dir=folder)
        yield None
        yield time_command([*COMMAND, app, *arguments], NUMBA_CACHE_DIR=cache).wall
        return
    logging.getLogger("fieldsteps").setLevel(logging.ERROR)
    function = getattr(fieldsteps, FUNCTIONS[app])
    yield time_call(lambda: function(source, settings, artifacts), repeats).wall
    yield time_command([*COMMAND, app, *arguments], repeats).wall
    container = ["docker", "run", "--rm", "--network", "none", "--user", str(os.getuid())]
    container += ["-v", f"{folder}:{folder}", "-v", f"{DATA}:{DATA}:ro", f"fieldsteps-{app}"]
    yield time_command([*container, *arguments], repeats).wall
    tracks = source if APPS[app].takes_tracks else SAMPLES["avian"][0]
    yield time_command(
        [sys.executable, "-m", "fieldsteps.runners.container", app],
        repeats,
        SOURCE_FILE=str(pickled(tracks, folder)),
        OUTPUT_FILE=str(folder / "out.pickle"),
        APP_ARTIFACTS_DIR=str(artifacts),
        ERROR_FILE=str(folder / "error.txt"),
        CONFIGURATION=json.dumps(settings | ({} if tracks is source else {"table": str(source)})),
    ).wall
    job = {"app": app, "inputs": str(source), "settings": settings, "artifacts": app}
    jobs.write_text(json.dumps({"jobs": [job | {"output": f"{source.stem}-out.parquet"}]}))
    yield time_command([*COMMAND, "batch", jobs]).wall


def pickled(source, folder):
    """Tracks as MoveApps hands them to a step."""
    table = (pd.read_csv if source.suffix == ".csv" else pd.read_parquet)(source)
    table.index = pd.to_datetime(table.pop("timestamp")).dt.tz_localize(None)
    points = geopandas.points_from_xy(table.pop("lon"), table.pop("lat"), crs=4326)
    with warnings.catch_warnings(action="ignore"):
        from movingpandas import TrajectoryCollection

        tracks = TrajectoryCollection(geopandas.GeoDataFrame(table, geometry=points), "track_id")
    pd.to_pickle(tracks, folder / "in.pickle")
    return folder / "in.pickle"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run_sections([sizes, warm, large, cold], Path(scratch))
