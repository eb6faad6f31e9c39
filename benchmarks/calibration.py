"""Calibration's skill and speed, beside Pastas.

Run as ``python -m benchmarks.calibration [SECTION]...``, with FIELDSTEPS_THREADS=1 for CPU times
that compare. The schemes have their own benchmark, ``calibration_search``.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.calibration_data import WELLS, pastas_model, read_well
from benchmarks.timing import (
    COMMAND,
    print_table,
    reference_folder,
    run_sections,
    time_call,
    time_command,
)
from data.simulate_bore import simulate_bore
from fieldsteps import CalibrationSettings, calibrate
from fieldsteps.calibration.analysis import analyse
from fieldsteps.calibration.engine.model.structure import parse_structure
from fieldsteps.calibration.engine.objective import Misfit, Task
from fieldsteps.calibration.inputs.record import read_record

#: Where the test heads are not public, this last share of the calibration period stands in.
HELD_BACK = 0.28


def load_kernels():
    calibrate(simulate_bore(years=6), {"structure": "drain+threshold", "max_evaluations": 1000})


def skill(reference):
    def row(well):
        frame, end = read_well(reference, well, test_heads=True)
        dates, tested_on = frame["head"].dropna().index, "test heads"
        if dates[-1] == end:
            end = (end - HELD_BACK * (end - dates[0])).normalize()
            tested_on = f"last {HELD_BACK:.0%} of calibration heads"
        ours = time_call(lambda: analyse(frame, CalibrationSettings(calibration_end=end)))
        unseen, found = frame["head"][frame.index > end].dropna(), ours.result.results
        model = pastas_model(frame, "FlexModel", noise=False)
        theirs = time_call(lambda: model.solve(tmax=end, report=False))
        misses = model.simulate(tmax=frame.index[-1])[unseen.index] - unseen
        nse = float(1 - (misses**2).mean() / unseen.var(ddof=0))
        figures = [float(found[f"{name}_evaluation"]) for name in ["nse", "coverage"]]
        return well, tested_on, *figures, ours.cpu, nse, theirs.cpu

    if reference:
        load_kernels()
        pastas_model(read_well(reference, "Sweden_2")[0], "FlexModel").simulate()  # compiles it
        print_table(
            "Prediction with default settings, and by Pastas's FlexModel with least squares",
            ["Well", "Tested on", "NSE", "Band coverage", "CPU s", "Pastas NSE", "Pastas CPU s"],
            map(row, WELLS),
        )


def evaluation(reference):
    if not reference:
        return
    frame, _ = read_well(reference, "Germany")
    record = read_record(frame, CalibrationSettings(), ["head", "rain", "evaporation"])
    dates = record.heads.index.to_numpy("datetime64[D]")
    days = (dates - record.forcing.dates[0]).astype(int)
    task = Task(record.forcing.until(dates[-1]), days, record.heads.to_numpy(), {}, True)
    misfit = Misfit(task, parse_structure("soil"))
    model = pastas_model(frame, "Peterson")
    model.solve(report=False)
    best = model.parameters["optimal"].to_numpy()
    nudges = iter(1 + 1e-6 * np.arange(1000))  # Pastas would remember a repeated point
    theirs = time_call(lambda: [model.noise(best * next(nudges)) for _ in range(50)], 5).cpu / 50

    def row(size):
        random = np.random.default_rng(0)
        points = random.uniform(*misfit.space.plausible.T, (size, len(misfit.space.names)))
        ours = time_call(lambda: misfit.objective(points), 10).cpu / size
        return size, 1000 * ours, 1000 * theirs, theirs / ours

    print_table(
        "One evaluation on Germany: the structure soil, and Pastas's Peterson model",
        ["Sets in a batch", "CPU ms a set", "Pastas CPU ms", "Times faster"],
        map(row, [1, 12, 32, 64]),
    )

    def whole(scheme):
        settings = CalibrationSettings(structure="soil", scheme=scheme, objective="noise-weighted")
        cost = time_call(lambda: analyse(frame, settings))
        return f"fieldsteps {scheme}", cost.cpu, float(cost.result.results["objective"])

    def local():
        cost = time_call(lambda: pastas_model(frame, "Peterson").solve(report=False))
        return "Pastas, one local descent", cost.cpu, None

    print_table(
        "Whole calibrations of the same models",
        ["Calibration", "CPU s", "Noise-weighted objective"],
        [whole("sp-uci"), whole("cma-es"), local()],
    )


def paths(_):
    def rows(folder, years, every, cases):
        bore, table = simulate_bore(years, every, seed=5), folder / "bore.csv"
        bore.to_csv(table, index=False)
        for label, settings in cases.items():
            flags = [f"--{name}={value}" for name, value in settings.items()]
            command = [*COMMAND, "calibrate", table, "-o", folder / "out.csv", *flags]
            function = time_call(lambda settings=settings: calibrate(bore, settings))
            bare = time_command(command)
            full = time_command([*command, "--artifacts", folder])
            yield (
                years,
                int(bore["head"].count()),
                label,
                function.wall,
                bare.wall,
                full.wall,
                full.megabytes,
            )

    load_kernels()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        soil = {
            f"soil, {s}": {"structure": "soil", "scheme": s} for s in ["sp-uci", "cma-es", "dream"]
        }
        saved = {"saved model": {"model": folder / "model.json"}}
        small = {"auto": {}} | soil | saved
        large = {"soil, sp-uci": soil["soil, sp-uci"]} | saved
        print_table(
            "Simulated bores, wall seconds",
            ["Years", "Heads", "Run", "Function", "Command", "With the report", "Peak MB"],
            (row for case in [(10, 7, small), (100, 1, large)] for row in rows(folder, *case)),
        )


if __name__ == "__main__":
    run_sections([skill, evaluation, paths], reference_folder())
