"""Do the band and a scenario's range hold the heads after the pumps of simulated bores close?

Run as ``python -m benchmarks.calibration_closures [--seed N]``. Each pumped bore of
``calibration_causes`` is calibrated up to the closure, and tested on the three years after it.
"""

import argparse

import pandas as pd

from benchmarks.simulated_bores import CLOSURE, simulate_bore
from benchmarks.timing import print_table
from fieldsteps import run


def shares_held(bore):
    """Of the later heads with pumping as before and with none, and of their differences."""
    table = bore.table.set_index("date")
    later = table[CLOSURE:].drop(columns="head")
    usual = table.loc[CLOSURE:, "head"].dropna()
    recovery = bore.truth["recovery"][usual.index]
    model = run("calibrate", table.drop(later.index), pumps=bore.pumps)
    plans = {"usual": later, "closed": later.assign(**dict.fromkeys(bore.pumps, 0))}
    found = run("calibrate", pd.concat(plans, names=["scenario"]).reset_index(), model=model)
    rows = found.frame.set_index(["scenario", "date"])
    differences = found.tables["scenarios"].set_index("date")

    def held(truth, ranges, name):
        ranges = ranges.reindex(truth.index).dropna(subset=f"{name}_lower")
        return truth[ranges.index].between(ranges[f"{name}_lower"], ranges[f"{name}_upper"]).mean()

    return {
        "95% band, pumping as before": held(usual, rows.loc["usual"], "head"),
        "95% band, pumps closed": held(usual + recovery, rows.loc["closed"], "head"),
        "90% range of the difference": held(recovery, differences, "difference"),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    bores = (simulate_bore(seed, number) for number in range(40))
    shares = 100 * pd.DataFrame([shares_held(bore) for bore in bores if "pumps" in bore.kind])
    print_table(
        f"Seed {seed}: {len(shares)} bores",
        ["Range", "% of heads held", "On the worst bore"],
        ((name, float(x.mean()), float(x.min())) for name, x in shares.items()),
    )
