"""Whether the stated skill holds at the ungauged divides, wherever the gauges are.

    python -m benchmarks.regionalization_skill [simulated] [regions]

The second looks in FIELDSTEPS_REFERENCE.
"""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from benchmarks.timing import print_table, reference_folder, run_sections
from fieldsteps import run

#: Groups of the regions that the first two digits of a USGS gauge's number stand for.
REGIONS = {
    "North-east": (1, 4),
    "Interior": (5, 8),
    "South-west": (9, 11),
    "North-west": (12, 14),
    "West": (9, 14),
    "All but the east": (5, 14),
}


def simulate(random, count=3000):
    """Three parameters. Each is an attribute, a smooth field of about 150 km, and noise."""
    divides = pd.DataFrame(
        random.normal(size=(count, 4)), columns=["rain", "slope", "clay", "forest"]
    )
    places = random.uniform([-105, 35], [-90, 45], (count, 2))
    truth = {}
    for name in ["rain", "slope", "clay"]:
        waves = np.cos(places @ random.normal(0, 1 / 1.5, (2, 300)) + random.uniform(0, 7, 300))
        field = waves.sum(axis=1) / 150**0.5
        truth[f"p_{name}"] = 0.6 * divides[name] + field + random.normal(0, 0.25, count)
    ids = [f"cat-{n}" for n in range(count)]
    return divides.assign(divide_id=ids, lon=places[:, 0], lat=places[:, 1]), pd.DataFrame(truth)


def gauged_rows(divides, where, random, count=120):
    if where == "In ten clumps":
        places = divides[["lon", "lat"]].to_numpy()
        apart = np.linalg.norm(places[:, None] - random.choice(places, 10), axis=2)
        return np.unique(apart.argsort(axis=0)[: count // 10])
    allowed = {
        "Anywhere": divides.lon < 0,
        "In the western quarter": divides.lon < -101,
        "In one corner": (divides.lon < -99) & (divides.lat < 40),
        "In the driest third": divides.rain < divides.rain.quantile(1 / 3),
    }
    return random.choice(np.flatnonzero(allowed[where]), count, replace=False)


class Comparison(NamedTuple):
    """What a run stated, and what was true at its ungauged divides."""

    stated: float
    margin: float
    true: float
    #: The shares of the values that lay within their ranges, and of the divides that were flagged.
    held: float
    flagged: float


def compare(divides, truth, gauged, **tables):
    outcome = run("divides", divides, clusters=3, max_clusters=3, **tables)
    found, said = outcome.frame.drop(gauged), outcome.result.results
    truth = truth.drop(gauged)
    value, lower, upper = (
        found[[f"{name}_{end}" for name in truth]].set_axis(truth.columns, axis=1)
        for end in ["estimate", "lower", "upper"]
    )
    skill = 1 - (((value - truth) ** 2).mean() / truth.var(ddof=0)).mean()
    held = ((lower <= truth) & (truth <= upper)).where(truth.notna()).astype(float).mean().mean()
    stated = said["held_out_r2"], said["held_out_r2_margin"]
    return Comparison(*stated, skill, held, found.unlike_donors.mean())


def landscape(where, seed):
    random = np.random.default_rng(seed)
    divides, truth = simulate(random)
    if where != "Anywhere, on basins of 8 divides":
        rows = gauged_rows(divides, where, random)
        gauges = truth.iloc[rows].assign(gage_id=divides.divide_id, formulation="simulated")
        return compare(divides, truth, rows, gauges=gauges)
    places = divides[["lon", "lat"]].to_numpy()
    rows = KDTree(places).query(places[gauged_rows(divides, "Anywhere", random)], 8)[1].ravel()
    ids = [f"g{n // 8}" for n in range(len(rows))]
    gauges = truth.iloc[rows].groupby(pd.Index(ids, name="gage_id")).mean().reset_index()
    crosswalk = divides.iloc[rows][["divide_id"]].assign(gage_id=ids)
    gauges["formulation"] = "simulated"
    return compare(divides, truth, np.unique(rows), gauges=gauges, crosswalk=crosswalk)


def simulated(reference, seeds=range(200, 220)):
    def row(where):
        runs = pd.DataFrame([landscape(where, seed) for seed in seeds])
        mean, off = runs.mean(), abs(runs.stated - runs.true)
        counts = (off <= 0.2).sum(), (off <= runs.margin).sum(), (runs.held >= 0.85).sum()
        shares = (f"{x:.0%}" for x in (mean.held, runs.held.min(), mean.flagged))
        return where, f"{mean.stated:.2f} ± {mean.margin:.2f}", f"{mean.true:.2f}", *counts, *shares

    places = ["Anywhere", "Anywhere, on basins of 8 divides", "In ten clumps"]
    places += ["In the western quarter", "In one corner", "In the driest third"]
    header = ["Gauges", "Stated R²", "True R²", "Runs within 0.2", "Within the margin"]
    header += ["Holding 85%", "In range", "Least", "Flagged"]
    title = f"120 simulated gauges among 3,000 divides, in {len(seeds)} landscapes"
    print_table(title, header, map(row, places))


def regions(reference):
    if not reference:
        return print("\nThe regions are real ones: set FIELDSTEPS_REFERENCE.")
    table, signatures = (
        pd.read_csv(reference / "divides" / "gauges" / f"{name}.csv", dtype={"gauge_id": str})
        for name in ["us_attributes", "us_signatures"]
    )
    truth, part = signatures.drop(columns="gauge_id").rank(), table.gauge_id.str[:2].astype(int)
    withheld = {name: part.between(*ends) for name, ends in REGIONS.items()}
    withheld["All but the driest third"] = table.aridity < table.aridity.quantile(2 / 3)

    def measure():
        for name, is_withheld in withheld.items():
            gauges = truth[~is_withheld].assign(gauge_id=table.gauge_id)
            stated, margin, true, *shares = compare(table, truth, gauges.index, gauges=gauges)
            yield name, f"{stated:.2f} ± {margin:.2f}", f"{true:.2f}", *(f"{x:.0%}" for x in shares)

    header = ["Withheld", "Stated R²", "True R²", "In range", "Flagged"]
    return print_table("CAMELS: the ranks of 13 signatures", header, measure())


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_sections([simulated, regions], reference_folder())
