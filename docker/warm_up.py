"""Compile an app's kernels into /opt/cache, by running it in each way that has kernels of its own.

numba would compile for this very processor, and compile again on any other. So this compiles for
each standard instruction set instead, and ``start`` picks one when the container starts.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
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
#: A patch of fixes so long that it is linked by chains, which the sample never needs.
LINE = "timestamp,lon,lat\n" + "".join(f"2024-05-01,{16 + n / 1000},-19\n" for n in range(3000))
#: A track with one fix that no bird could have reached, which the sample lacks too.
JUMP = "timestamp,lon,lat\n" + "".join(
    f"2024-05-01 {hour:02}:00,{26 if hour == 12 else 16},-19\n" for hour in range(24)
)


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
        Path(folder, "data").symlink_to(DATA)
        Path(folder, "line.csv").write_text(LINE)
        Path(folder, "jump.csv").write_text(JUMP)
        for number, arguments in enumerate(RUNS[app]):
            outputs = ["-o", "out.parquet", *([] if number else ["--artifacts", "first"])]
            command = ["fieldsteps", app, *outputs, *arguments.split()]
            subprocess.run(command, cwd=folder, env=variables, check=True)
    subprocess.run(["chmod", "-R", "a+rX", cache], check=True)


if __name__ == "__main__":
    processors = subprocess.check_output("processors", text=True).split()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda processor: warm_up(sys.argv[1], processor), processors))
