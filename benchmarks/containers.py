"""Image sizes, and each app through the command, its container and the MoveApps hook.

Build the images first: ``docker compose build``, or ``make test-containers``. "Cold" has no
compiled kernels to start from. The images come with theirs, so a container is warm from its first
run; the cold figure shows what that saves.
"""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import geopandas
import pandas as pd

from benchmarks.timing import COMMAND, print_table, run_sections, time_command
from data.simulate_bore import simulate_bore
from data.simulate_divides import simulate_divides
from data.simulate_tracks import in_degrees, simulate_tracks
from fieldsteps.runners.apps import APPS

DATA = Path(__file__).parent.parent / "data"
SAMPLES = {"avian": "tracks.csv", "divides": "divides.gpkg", "calibrate": "bore.csv"}
HEADER = ["App", "Input", "Command (s)", "Container (s)", "MoveApps hook (s)"]


def sizes(_):
    def megabytes(image):
        command = ["docker", "image", "inspect", "--format", "{{.Size}}", f"fieldsteps-{image}"]
        return round(int(subprocess.check_output(command)) / 1e6)

    rows = ([image, megabytes(image)] for image in [*APPS, "worker"])
    print_table("Image sizes, unpacked", ["Image", "MB"], rows)


def warm(folder):
    rows = (
        [app, "sample", *seconds(app, DATA / name, folder, repeats=3)]
        for app, name in SAMPLES.items()
    )
    print_table("Warm, with the report", HEADER, rows)


def cold(folder):
    rows = (
        [app, "sample", *seconds(app, DATA / name, folder, is_cold=True)]
        for app, name in SAMPLES.items()
    )
    print_table("Cold, with the report", HEADER, rows)


def large(folder):
    makers = {
        "avian": lambda: in_degrees(simulate_tracks(birds=100, seed=11)),
        "divides": lambda: simulate_divides(100_000, seed=11)[0],
        "calibrate": lambda: simulate_bore(years=40, every=1, pumping=True, seed=11),
    }

    def rows():
        for app, make in makers.items():
            table, path = make(), folder / f"{app}.parquet"
            table.to_parquet(path)
            yield [app, f"{len(table):,} simulated rows", *seconds(app, path, folder)]

    print_table("Larger inputs, warm, with the report", HEADER, rows())


def seconds(app, source, folder, repeats=1, is_cold=False):
    """The wall time of each way to run an app, from start-up to the last file."""
    arguments = [source, "-o", folder / "out.parquet", "--artifacts", folder / "artifacts"]
    container = ["docker", "run", "--rm", "--network", "none", "--user", str(os.getuid())]
    container += ["-v", f"{folder}:{folder}", "-v", f"{DATA}:{DATA}:ro"]
    if is_cold:
        container += ["--tmpfs", "/opt/cache"]
    tracks = source if APPS[app].track_columns else DATA / SAMPLES["avian"]
    step = {
        "SOURCE_FILE": str(pickled(tracks, folder)),
        "OUTPUT_FILE": str(folder / "out.pickle"),
        "APP_ARTIFACTS_DIR": str(folder / "artifacts"),
        "ERROR_FILE": str(folder / "error.txt"),
        "CONFIGURATION": json.dumps({} if tracks is source else {"table": str(source)}),
    }
    for command, variables in [
        ([*COMMAND, app, *arguments], {}),
        ([*container, f"fieldsteps-{app}", *arguments], {}),
        ([sys.executable, "-m", "fieldsteps.runners.container", app], step),
    ]:
        cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)} if is_cold else {}
        yield time_command(command, repeats, **variables, **cache).wall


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
