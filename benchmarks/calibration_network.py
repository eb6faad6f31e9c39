"""Networks of bores: what neighbours add, and how long a month's update takes.

Run as ``python -m benchmarks.calibration_network [SECTION]...``.

``neighbours`` ends each reference well's record in turn, while the other 62 go on. ``gaps`` cuts
gaps in each record. ``update`` times the command on 200 copies of real wells, and ``large_update``
on 2,000.
"""

import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import fieldsteps
from benchmarks.calibration_data import fit, read_wells
from benchmarks.calibration_wells import geometric_mean
from benchmarks.timing import print_table, reference_folder, run_sections
from fieldsteps.calibration.network.neighbours import Neighbourhood, hydrograph_of
from fieldsteps.calibration.network.saved import network_bytes


@cache
def whole_records(reference):
    return [hydrograph_of(fit(well.frame).result) for well in read_wells(reference)]


def ratio(reference, number, hidden):
    """The RMSE on a well's hidden heads with its neighbours, as a share of that without them."""
    well = list(read_wells(reference))[number]
    heads = well.frame["head"]
    hidden = hidden(well) & heads.notna()
    alone = fit(well.frame.assign(head=heads.mask(hidden)))
    bores = [*whole_records(reference)]
    bores[number] = hydrograph_of(alone.result)
    days = heads.index[hidden].to_numpy("datetime64[D]").astype(int)
    correction = Neighbourhood(bores, np.full((len(bores), 2), np.nan)).correction(number, days)
    errors = (heads - alone.frame["head_filled"])[hidden].to_numpy()
    return np.sqrt(((errors - correction) ** 2).mean() / (errors**2).mean())


def print_ratios(title, reference, hidden):
    sources = [well.source for well in read_wells(reference)]
    ratios = pd.Series([ratio(reference, n, hidden) for n in range(len(sources))], sources)
    print_table(
        title,
        ["Source", "Wells", "RMSE ratio", "Worst"],
        (
            (source, len(some), geometric_mean(some), float(some.max()))
            for source, some in [*ratios.groupby(level=0), ("all", ratios)]
        ),
    )


def neighbours(reference):
    print_ratios("After the record has ended", reference, lambda well: well.frame.index > well.end)


def gaps(reference):
    def every_fifth_quarter(well):
        read = well.frame["head"].dropna().index
        days = (well.frame.index - read[0]).days
        return (days // 90 % 5 == 2) & (well.frame.index < read[-1])

    print_ratios("In gaps of 90 days", reference, every_fifth_quarter)


def prepare_update(reference, folder, count):
    """A saved network of copies of Swiss and Seppe wells, and their next month's rows."""
    wells = [well for well in read_wells(reference) if well.source in ("seppe", "switzerland")]
    table = pd.concat({well.name: well.frame for well in wells[::4]}, names=["bore"]).reset_index()
    is_new = table["date"].between("2016-06-01", "2016-06-30")
    fitted = fieldsteps.run("calibrate", table[table["date"] < "2016-06"], bore_column="bore")
    network, month = fitted.result.network, table[is_new]
    copies = {f"B{n}": [*network.bores][n % len(network.bores)] for n in range(count)}
    places = np.random.default_rng(0).uniform([6, 46], [10, 48], (count, 2)).tolist()
    network = network._replace(
        bores={name: network.bores[own] for name, own in copies.items()},
        places=dict(zip(copies, places, strict=True)),
    )
    (folder / "model.parquet").write_bytes(network_bytes(network))
    rows = [month[month["bore"] == own].assign(bore=name) for name, own in copies.items()]
    rows = pd.concat(rows)
    # Heads on alternate days leave the neighbours something to fill at every bore.
    rows["head"] = rows["head"].where(rows["date"].dt.day % 2 == 1)
    rows.to_csv(folder / "month.csv", index=False)


def update(reference, count=200):
    with tempfile.TemporaryDirectory() as name:
        prepare_update(reference, folder := Path(name), count)
        command = "calibrate month.csv --model model.parquet -o out.csv --artifacts out"
        start = time.perf_counter()
        arguments = [sys.executable, "-m", "fieldsteps", *command.split()]
        subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        sizes = [
            (folder / "out" / x).stat().st_size / 1e6 for x in ["model.parquet", "report.html"]
        ]
        failed = int(pd.read_csv(folder / "out/bores.csv")["verdict"].eq("failed").sum())
    header = ["Bores", "Failed", "Seconds", "model.parquet (MB)", "report.html (MB)"]
    print_table("A month's update, with the report", header, [(count, failed, seconds, *sizes)])


def large_update(reference):
    update(reference, 2000)


if __name__ == "__main__" and (folder := reference_folder()):
    run_sections([neighbours, gaps, update, large_update], folder)
