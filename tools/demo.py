"""Run the three apps on the simulated samples: ``python tools/demo.py``, beside data/."""

import shlex
import subprocess
import sys
from pathlib import Path

RUNS = {
    "avian": "data/tracks.csv -o out/avian/tracks.csv --known-sites data/known_sites.csv",
    "divides": "data/divides.gpkg -o out/divides/divides.gpkg",
    "calibrate": "data/pumped_bore.csv data/pumping.csv data/weather_ensemble.csv "
    "-o out/calibrate/bore.csv --pumps north=600,south=1200 --trigger-level 40.7",
}
COMMANDS = {name: f"{name} {x} --settings settings/{name}.json" for name, x in RUNS.items()}
COMMANDS["network"] = (
    "calibrate data/network/heads.csv data/network/weather.csv -o out/network/heads.csv "
    "--bore-column bore --locations data/network/locations.csv"
)

if __name__ == "__main__":
    for name, arguments in COMMANDS.items():
        command = f"fieldsteps {arguments} --artifacts out/{name}"
        print(f"\n{command}", flush=True)
        subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True)
    print("\nOpen the reports in a browser:")
    for name in COMMANDS:
        print(Path("out", name, "report.html").resolve(strict=True))
