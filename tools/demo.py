"""Run the three apps on the simulated samples: ``python tools/demo.py``, beside data/."""

import shlex
import subprocess
import sys
from pathlib import Path

#: Each run's folder in out/, what it shows, and its arguments.
RUNS = [
    (
        "avian",
        "A patrol list of three stops, and an alarm for a motionless bird.",
        "avian data/tracks.csv -o out/avian/tracks.csv --settings settings/avian.json "
        "--known-sites data/known_sites.csv --top 3",
    ),
    (
        "divides",
        "Groups of catchments, parameters for each from gauges, and a setup file for ngen.",
        "divides data/divides.gpkg -o out/divides/divides.gpkg --settings settings/divides.json "
        "--realization data/realization.json",
    ),
    (
        "calibrate",
        "Pumping or weather, a nine-month outlook, and what less pumping would do.",
        "calibrate data/pumped_bore.csv data/pumping.csv -o out/calibrate/bore.csv "
        "--pumps north=600,south=1200 --outlook 9 --cuts 20,50 --trigger-level 40.7",
    ),
    (
        "network",
        "Ten bores on one map, with their status and outlook. B10 is too new to be fitted.",
        "calibrate data/network/heads.csv data/network/weather.csv -o out/network/heads.csv "
        "--bore-column bore --locations data/network/locations.csv",
    ),
]


def show(purpose: str, arguments: str) -> None:
    command = f"fieldsteps {arguments}"
    print(f"\n# {purpose}\n{command}", flush=True)
    subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True)


if __name__ == "__main__":
    show("How a file would be read, before any analysis.", "inspect avian data/tracks.csv")
    for folder, purpose, arguments in RUNS:
        show(purpose, f"{arguments} --artifacts out/{folder}")
    print("\nOpen the reports in a browser:")
    for folder, *_ in RUNS:
        print(Path("out", folder, "report.html").resolve(strict=True))
