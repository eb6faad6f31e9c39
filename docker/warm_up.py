"""Compile an app's kernels into /opt/cache, by running it in each way that has kernels of its own.

numba would compile for this very processor, and compile again on any other. So this compiles for
each standard instruction set instead, and ``start`` picks one when the container starts.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

DATA = Path(__file__).parent.parent / "data"
#: The arguments of each run, in a folder that has data/. The first run's artifacts are in first/.
RUNS = {
    "avian": [
        "data/tracks.csv --infer-behaviour --known-sites data/known_sites.csv",
        "data/tracks.csv --rules r-app",
        "data/tracks.csv --previous first/previous.parquet",
        "line.csv --no-behavsystem",
        "jump.csv --no-behavsystem",
        "roost.csv --no-behavsystem",
    ],
    "divides": [
        "data/divides.gpkg --gauges data/gauges.csv --crosswalk data/crosswalk.csv",
        "data/divides.gpkg --som-engine somoclu --epochs 2",
        "data/divides.gpkg --model first/model.npz",
    ],
    "calibrate": [
        "data/bore.csv",
        "data/pumped_bore.csv data/pumping.csv",
        "data/bore.csv --scheme cma-es --max-evaluations 1000 --objective noise-weighted",
        "data/bore.csv --scheme dream --generations 0.02 --structure drain",
        "data/weather_ensemble.csv --model first/model.json",
    ],
}
#: Tracks that need kernels which the sample does not. Each fix is an hour and a longitude.
TRACKS = {
    # A patch so long that it is linked by chains.
    "line.csv": [(0, 16 + n / 1000) for n in range(3000)],
    # One fix that no bird could have reached.
    "jump.csv": [(hour, 26 if hour == 12 else 16) for hour in range(24)],
    # A site so old that its history is condensed.
    "roost.csv": [(hour, 16 + hour % 7 / 10_000) for hour in range(24 * 150)],
}


def write_inputs(folder):
    Path(folder, "data").symlink_to(DATA)
    for name, fixes in TRACKS.items():
        rows = [f"{datetime(2024, 5, 1) + timedelta(hours=hour)},{lon},-19" for hour, lon in fixes]
        Path(folder, name).write_text("\n".join(["timestamp,lon,lat", *rows, ""]))


def warm_up(app, processor):
    cache = Path("/opt/cache", processor)
    variables = os.environ | {
        "NUMBA_CPU_NAME": processor,
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(cache / "numba"),
        "MPLCONFIGDIR": str(cache / "matplotlib"),
        "FIELDSTEPS_THREADS": "1",
    }
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(folder)
        for number, arguments in enumerate(RUNS[app]):
            outputs = ["-o", "out.parquet", *([] if number else ["--artifacts", "first"])]
            command = ["fieldsteps", app, *outputs, *arguments.split()]
            subprocess.run(command, cwd=folder, env=variables, check=True)
    subprocess.run(["chmod", "-R", "a+rX", cache], check=True)


if __name__ == "__main__":
    processors = subprocess.check_output("processors", text=True).split()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda processor: warm_up(sys.argv[1], processor), processors))
