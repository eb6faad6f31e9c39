"""Screening and filling real records: ``python -m benchmarks.calibration_records [PART]``."""

import logging
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.timing import print_table, reference_folder, run_sections, time_call
from data.simulate_bore import simulate_bore, simulate_ensemble
from fieldsteps import CalibrationSettings, calibrate
from fieldsteps.calibration.engine.screening import looks_upside_down, on_floor, spikes
from fieldsteps.calibration.inputs.bore import read_record
from fieldsteps.calibration.inputs.combine import read
from fieldsteps.calibration.inputs.series import daily_means

#: In standard deviations of a well's heads.
SPIKE_SIZES = [1, 2, 4, 8]
#: The rise of a dry bore's floor in metres, and the decimals that are read.
FLOORS = {"level": (0, 3), "silting": (0.1, 2), "read to 0.1 m": (0, 1), "both": (0.1, 1)}
GAP_DAYS = [30, 180]


def real_wells():
    reference = reference_folder()
    paths = sorted((reference / "calibration/wells").glob("*.parquet")) if reference else []
    return [
        well for path in paths for _, well in pd.read_parquet(path).groupby("well", observed=True)
    ]


def screening():
    random, counts = np.random.default_rng(1), []
    for well in real_wells():
        record = read_record(read([well], CalibrationSettings()), CalibrationSettings())
        forcing, (_, dates, heads) = record.forcing, daily_means(record.heads.readings)
        days = (dates - forcing.dates[0]).astype(int)
        count = {"wells": 1, "heads": len(heads)}
        count["heads flagged as they are"] = spikes(forcing, days, heads).sum()
        count["wells called upside down as they are"] = looks_upside_down(forcing, days, heads)
        count["wells called upside down once turned"] = looks_upside_down(forcing, days, -heads)
        count["spikes planted of each size"] = 6
        for size in SPIKE_SIZES:
            planted, spoilt = random.choice(len(heads), 6, replace=False), heads.copy()
            spoilt[planted] += size * heads.std() * random.choice([-1, 1], 6)
            count[f"found, of {size} standard deviations"] = spikes(forcing, days, spoilt)[
                planted
            ].sum()
        counts.append(count)
    totals = pd.DataFrame(counts).sum()
    print_table("Screening real wells", ["", "Count"], [(n, int(x)) for n, x in totals.items()])


def floors():
    """Weekly heads are cut off at a floor, which counts as found if 80% of its readings are."""
    counts = []
    for well in real_wells():
        heads = well.set_index("date")["head"].dropna().astype(float)
        heads = heads.groupby(heads.index.to_period("W")).head(1)
        times, count = heads.index.to_numpy(), {}
        for kind, (silt, decimals) in FLOORS.items():
            count[kind, "none"] = on_floor(heads.round(decimals).to_numpy(), times).any()
            for share in [0.1, 0.3]:
                floor = heads.quantile(share) + silt * ((times - times[0]) / np.ptp(times) - 0.5)
                found = on_floor(heads.clip(floor).round(decimals).to_numpy(), times)
                count[kind, f"{share:.0%}"] = found[heads <= floor].mean() > 0.8
        counts.append(count)
    rows = [(*case, int(x)) for case, x in pd.DataFrame(counts).sum().items()]
    print_table("Floors planted in real wells", ["Floor", "Dry readings", "Wells found dry"], rows)


def filling():
    """Gaps are cut before a quick fit. They recur every 800 days, and so fall in every season."""
    errors = []
    for well in real_wells():
        day = np.arange(len(well)) % 800
        length = np.select([day >= 620, (day % 130 >= 70) & (day % 130 < 100)], GAP_DAYS[::-1])
        kept = well["head"].mask(length > 0)
        settings = {"structure": "soil", "max_evaluations": 1000}
        fitted = calibrate(well.assign(head=kept), settings)
        residual = (kept - fitted["head_sim"]).interpolate(limit_area="inside")
        guesses = {
            "straight line": kept.interpolate(limit_area="inside"),
            "head_sim": fitted["head_sim"],
            "head_sim plus interpolated residuals": fitted["head_sim"] + residual,
            "head_filled": fitted["head_filled"],
        }
        for days in GAP_DAYS:
            tested = kept.isna() & residual.notna() & (length == days)
            misses = pd.DataFrame(guesses)[tested].sub(well["head"][tested], axis=0)
            errors.append({"days": days, **(misses**2).mean() ** 0.5})

    def rows():
        for days, table in pd.DataFrame(errors).dropna().groupby("days"):
            line = table["straight line"]
            for name, rmse in table.drop(columns="days").items():
                yield (
                    days,
                    name,
                    rmse.median(),
                    (rmse / line).median(),
                    f"{(rmse < line).sum()} of {len(line)}",
                )

    header = [
        "Gap (d)",
        "Filled by",
        "Median RMSE (m)",
        "Median ratio to the line",
        "Beats the line",
    ]
    print_table("Filling gaps in real wells", header, rows() if errors else [])


def ensemble():
    with TemporaryDirectory() as folder:
        calibrate(simulate_bore(), artifacts=folder)
        settings = {"model": f"{folder}/model.json", "trigger_level": 41.5}
        rows = []
        for members, days in [(51, 365), (510, 365)]:
            weather = simulate_ensemble(members, days)
            rows.append((members, days, time_call(lambda w=weather: calibrate(w, settings), 2).cpu))
    print_table("A forecast ensemble with the default model", ["Members", "Days", "CPU s"], rows)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_sections([screening, floors, filling, ensemble])
