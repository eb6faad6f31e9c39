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
#: Each app's sample, and the flags of each run. The first run's artifacts are in first/.
RUNS = {
    "avian": ("tracks.csv", ["", "--rules r-app", "--previous first/previous.parquet"]),
    "divides": (
        "divides.gpkg",
        ["", "--som-engine somoclu --epochs 2", "--model first/model.npz"],
    ),
    "calibrate": (
        "bore.csv",
        [
            "--max-evaluations 1000",
            "--scheme cma-es --max-evaluations 1000 --objective noise-weighted",
            "--scheme dream --generations 0.02 --max-evaluations 1000",
            "--model first/model.json",
        ],
    ),
}


def warm_up(app, processor):
    sample, runs = RUNS[app]
    cache = Path("/opt/cache", processor)
    variables = os.environ | {
        "NUMBA_CPU_NAME": processor,
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(cache / "numba"),
        "MPLCONFIGDIR": str(cache / "matplotlib"),
        "FIELDSTEPS_THREADS": "1",
    }
    with tempfile.TemporaryDirectory() as folder:
        for number, flags in enumerate(runs):
            outputs = ["-o", "out.parquet", *([] if number else ["--artifacts", "first"])]
            command = ["fieldsteps", app, DATA / sample, *outputs, *flags.split()]
            subprocess.run(command, cwd=folder, env=variables, check=True)
    subprocess.run(["chmod", "-R", "a+rX", cache], check=True)


if __name__ == "__main__":
    processors = subprocess.check_output("processors", text=True).split()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda processor: warm_up(sys.argv[1], processor), processors))
