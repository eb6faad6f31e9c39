"""Run the three apps on the simulated samples: ``python tools/demo.py``, beside data/."""

import shlex
import subprocess
import sys
from pathlib import Path

RUNS = {
    "avian": "avian data/tracks.csv -o out/avian/tracks.csv",
    "divides": "divides data/divides.gpkg -o out/divides/divides.gpkg",
    "calibrate": "calibrate data/bore.csv -o out/calibrate/bore.csv",
}

if __name__ == "__main__":
    for name, arguments in RUNS.items():
        command = f"fieldsteps {arguments} --settings settings/{name}.json --artifacts out/{name}"
        print(f"\n{command}", flush=True)
        subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True)
    print("\nOpen the reports in a browser:")
    for name in RUNS:
        print(Path("out", name, "report.html").resolve(strict=True))
