"""Divide clustering beside somoclu and a plain BLAS map.

    python -m benchmarks.divides [conus] [engines] [quality] [paths]

Sections that need real divides look in FIELDSTEPS_REFERENCE.
"""

import logging
import tempfile
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import divides_peers as peers
from benchmarks.timing import (
    COMMAND,
    print_table,
    reference_folder,
    run_sections,
    time_call,
    time_command,
)
from data.simulate_divides import in_version_22, simulate_divides, write_hydrofabric
from fieldsteps import DivideSettings, InputError, cluster_divides
from fieldsteps.divides import SelfOrganizingMap
from fieldsteps.divides.analysis import analyse
from fieldsteps.divides.engine.som import principal_plane
from fieldsteps.divides.engine.somoclu import load_somoclu
from fieldsteps.files.source import Source
from fieldsteps.files.writing import write_table

CONUS = 800_000


def conus(folder, reference):
    """The whole command, report included, in units of one dense search."""
    rows = np.random.default_rng(0).normal(size=(CONUS, 20)).astype(np.float32)
    with threadpool_limits(1):
        dense = time_call(lambda: peers.dense_units(rows, rows[:10_000]), repeats=2).cpu
    simulated = _simulated(CONUS)
    cases = [
        ("Simulated, 39 attributes, Parquet", "parquet", simulated.to_parquet),
        ("The same, CSV", "csv", partial(write_table, simulated)),
        (
            "The same, GeoPackage with polygons",
            "gpkg",
            partial(write_hydrofabric, in_version_22(simulated)),
        ),
    ]
    if reference:
        cases.append(
            (
                "Real rows resampled, 38 attributes, Parquet",
                "parquet",
                _resampled(reference).to_parquet,
            )
        )

    def measure():
        yield "One dense float32 pass in numpy, one thread", dense, dense, 1.0, None
        for name, kind, write in cases:
            write(folder / f"conus.{kind}")
            cost = _command(folder, folder / f"conus.{kind}", kind, "--artifacts", folder)
            yield name, cost.wall, cost.cpu, cost.cpu / dense, cost.megabytes

    header = ["800,000 divides, 100 × 100 neurons", "Wall s", "CPU s", "Dense passes", "MB"]
    print_table("Divides: the whole command at the size of CONUS", header, measure())


def engines(folder, reference):
    """The map alone. One brute-force routine scores every codebook."""
    if not reference:
        return print("\nThe engines are compared on real divides: set FIELDSTEPS_REFERENCE.")
    rows = peers.real_components(reference)

    def measure():
        for count, side in [(20_000, 30), (100_000, 100)]:
            yield from _compare_engines(rows[:count], side)

    header = ["Rows; map", "Engine", "Epochs", "CPU s", "Quantization error", "Topographic error"]
    header.append("800,000 rows, 500 epochs: CPU hours (extrapolated)")
    return print_table("Divides: training the map on real divides", header, measure())


def _compare_engines(rows, side):
    start = principal_plane(rows, (side, side))

    def native():
        return SelfOrganizingMap(side, side).fit(rows)

    def somoclu(some, epochs):
        engine = load_somoclu().Somoclu(side, side, initialcodebook=start.copy())
        engine.train(some, epochs)
        return engine.codebook

    def line(engine, epochs, seconds, codebook=None, share=None):
        errors = [None] * 2 if codebook is None else peers.map_errors(rows, codebook)[1:]
        hours = share and seconds / (share * epochs * len(rows) * side**2) * CONUS * 5e6 / 3600
        errors = [error and f"{error:.3f}" for error in errors]
        return f"{len(rows):,}; {side} × {side}", engine, epochs, seconds, *errors, hours

    cost = time_call(native)
    yield line("fieldsteps", len(cost.result.history_), cost.cpu, cost.result.codebook_)
    with threadpool_limits(1):
        cost = time_call(lambda: peers.blas_som(rows, start, 20))
    yield line("Plain BLAS batch", 20, cost.cpu, cost.result, 1)
    try:
        if side < 100:
            cost = time_call(lambda: somoclu(rows, 20))
            yield line("somoclu", 20, cost.cpu, cost.result, 1)
        else:
            # The difference leaves out what somoclu does once, after the last epoch.
            short, long = (time_call(lambda n=n: somoclu(rows[:4000], n)).cpu for n in (2, 5))
            yield line("somoclu, on 4,000 of the rows", 3, long - short, None, 4000 / len(rows))
    except InputError as error:
        print(error)


def quality(folder, reference):
    if not reference:
        return print("\nQuality is measured on real divides: set FIELDSTEPS_REFERENCE.")
    from sklearn.cluster import KMeans
    from sklearn.metrics import adjusted_rand_score

    table = peers.real_divides(reference)
    runs = [
        analyse(Source(table), DivideSettings(clusters=18, seed=seed)).result.clustering
        for seed in range(5)
    ]
    rows = runs[0].placed.rows
    plain = [KMeans(18, n_init=10, random_state=seed).fit_predict(rows) for seed in range(5)]

    def summary(labelings):
        points = pd.DataFrame(rows.astype(float))
        within = [(points - points.groupby(each).transform("mean")) ** 2 for each in labelings]
        agreement = [adjusted_rand_score(*pair) for pair in combinations(labelings, 2)]
        variance = np.mean([squares.sum().sum() for squares in within]) / len(rows)
        return f"{variance:.3f}", np.mean(agreement), min(agreement)

    print_table(
        "Divides: 118,336 real divides in 18 clusters, five seeds",
        ["Method", "Within-cluster variance", "Mean ARI between seeds", "Lowest"],
        [
            ("fieldsteps", *summary([run.labels for run in runs])),
            ("scikit-learn's k-means, 10 starts", *summary(plain)),
        ],
    )

    def useful(basins):
        labelings = [cluster_divides(basins, {"clusters": 18, "seed": n}).cluster for n in range(5)]
        scores = [peers.usefulness(reference, labels) for labels in labelings]
        return np.mean(scores), min(scores)

    basins = peers.camels(reference)
    return print_table(
        "Divides: CAMELS flow signatures explained by 18 groups, five seeds",
        ["Groups", "Mean R²", "Lowest"],
        [
            ("fieldsteps, 37 numbers", *useful(basins.select_dtypes("number"))),
            ("fieldsteps, with the 5 class columns", *useful(basins)),
            (
                "HUC2 regions",
                peers.usefulness(reference, peers.camels(reference, ["name"]).huc_02),
                None,
            ),
        ],
    )


def paths(folder, reference):
    """Every format and algorithm, with and without the report."""
    table = in_version_22(_simulated(100_000))
    write_hydrofabric(table, folder / "region.gpkg")
    for kind in ["csv", "parquet"]:
        write_table(table, folder / f"region.{kind}")
    write_hydrofabric(in_version_22(simulate_divides(88, seed=88)[0]), folder / "basin.gpkg")
    report, model = ("--artifacts", folder / "report"), ("--model", folder / "report" / "model.npz")
    cases = [
        ("88 divides, GeoPackage", "basin.gpkg", ()),
        ("88 divides, GeoPackage, report", "basin.gpkg", report),
        ("100,000, Parquet", "region.parquet", ()),
        ("100,000, Parquet, Birch", "region.parquet", ("--algorithm", "birch")),
        ("100,000, Parquet, Gaussian mixture", "region.parquet", ("--algorithm", "gmm")),
        ("100,000, CSV", "region.csv", ()),
        ("100,000, GeoPackage with polygons, report", "region.gpkg", report),
        ("100,000, Parquet, report", "region.parquet", report),
        ("100,000, Parquet, saved model", "region.parquet", model),
        ("100,000, Parquet, saved model cut anew", "region.parquet", (*model, "--clusters", 12)),
    ]

    def measure():
        for name, source, flags in cases:
            yield name, *_command(folder, folder / source, source.split(".")[1], *flags)[:3]
        for count, frame in [(88, table[:88]), (100_000, table)]:
            yield f"{count:,}, the function", *time_call(lambda f=frame: cluster_divides(f))[:3]

    print_table("Divides: every path", ["Simulated divides", "Wall s", "CPU s", "MB"], measure())


def _command(folder, source, kind, *flags):
    return time_command([*COMMAND, "divides", source, "-o", folder / f"out.{kind}", *flags])


def _simulated(count):
    # Landscapes that overlap, as real ones do, leave the search the least to skip.
    return simulate_divides(count, landscapes=18, seed=1, contrast=1.0)[0]


def _resampled(reference):
    random, table = np.random.default_rng(0), peers.real_divides(reference)
    table = table.sample(CONUS, replace=True, random_state=random, ignore_index=True)
    table *= random.normal(1, 0.02, table.shape).astype(np.float32)
    places = {"X": random.uniform(-124, -68, CONUS), "Y": random.uniform(25, 49, CONUS)}
    return table.assign(divide_id="cat-" + table.index.astype(str), **places)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    cluster_divides(simulate_divides(50)[0])  # fills numba's cache
    with tempfile.TemporaryDirectory() as scratch:
        run_sections([conus, engines, quality, paths], Path(scratch), reference_folder())
