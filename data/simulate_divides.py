"""Simulated divides with planted landscapes. Nothing here is measured data.

``python -m data.simulate_divides`` rewrites the samples ``data/divides.gpkg``,
``data/gauges.csv`` and ``data/crosswalk.csv``.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.spatial import KDTree
from scipy.special import expit

_FACTORS = 8
_SOIL = ["bexp", "dksat", "psisat", "quartz", "smcmax", "smcwlt"]
#: Whether each gains or loses on high ground, and its parameters.
_FORMULATIONS = {
    "noah-owp-modular cfe-s": (1, ["MFSNO", "satdk", "max_gw_storage"]),
    "noah-owp-modular topmodel": (-1, ["MFSNO", "szm", "srmax"]),
}


def simulate_divides(count=600, landscapes=6, seed=0, contrast=2.5):
    """A table in the layout of hydrofabric 2.0 (39 attributes), and each divide's landscape.

    Landscapes are patches of the map. Their divides differ through a few hidden factors, by
    ``contrast`` times the scatter within one. The table has the real ones' oddities: four equal
    soil layers, class codes, TWI as text, a constant, and lakes without soil.
    """
    random = np.random.default_rng(seed)
    span = min(1.0, (count / 800_000) ** 0.5)
    place = random.random((count, 2))
    hearts = random.random((20 * landscapes, 2))
    for _ in range(19 * landscapes):  # thin them out, so that no landscape is tiny
        gaps = np.linalg.norm(hearts - hearts[:, None], axis=2) + np.eye(len(hearts))
        hearts = np.delete(hearts, gaps.min(axis=1).argmin(), axis=0)
    blurred = place + 0.03 * np.sin(17 * place[:, ::-1]) + random.normal(0, 0.015, place.shape)
    landscape = (blurred @ hearts.T - (hearts**2).sum(axis=1) / 2).argmax(axis=1)
    factors = contrast * random.normal(size=(landscapes, _FACTORS))[landscape]
    factors += random.normal(size=(count, _FACTORS))

    def drawn():
        """A standard score that follows the factors, with some noise of its own."""
        signal = factors @ random.normal(size=_FACTORS)
        return (signal - signal.mean()) / signal.std() + random.normal(0, 0.2, count)

    def between(low, high):
        return low + (high - low) * expit(drawn())

    is_lake = random.random(count) < 0.01
    soil = {
        "bexp": np.where(is_lake, 0, between(2, 12)),
        "dksat": np.where(is_lake, 0, 10 ** (0.6 * drawn() - 5.5)),
        "psisat": 10 ** (0.3 * drawn() - 0.7),
        "quartz": between(0.05, 0.9),
        "smcmax": between(0.33, 0.55),
        "smcwlt": between(0.01, 0.14),
    }
    table = {
        "divide_id": _text("cat-", np.arange(count) + 1),
        "elevation_mean": 600 * np.exp(0.6 * drawn()),
        "slope_mean": between(0, 12) ** 2 / 5,
        "impervious_mean": (8 * drawn() - 3).clip(0, 100),
        "aspect_c_mean": (60 * drawn()) % 360,
        "gw_Coeff": np.full(count, 0.005),
        "gw_Zmax": between(10, 250),
        "gw_Expon": between(1, 8).round(),
        "ISLTYP": np.where(is_lake, 14, np.array([3, 9, 1, 6, 12, 4])[between(0, 6).astype(int)]),
        "IVGTYP": np.where(is_lake, 16, np.array([14, 2, 11, 7, 5])[between(0, 5).astype(int)]),
        "cwpvt": between(0.09, 0.36),
        "mfsno": between(0.5, 4),
        "mp": between(6, 13),
        "refkdt": between(0.1, 4),
        "slope": between(0, 0.6),
        "vcmx25": between(25, 110),
        **{f"{name}_soil_layers_stag={n}": soil[name] for name in _SOIL for n in range(1, 5)},
        "twi_dist_4": _wetness_bins(between(4, 10), between(0.6, 2.4)),
        "X": -96 + 56 * span * (place[:, 0] - 0.5),
        "Y": 38 + 26 * span * (place[:, 1] - 0.5),
    }
    return pd.DataFrame(table), landscape


def simulate_gauges(table, count=60, calibrated=0.8, seed=0):
    """A crosswalk of nested basins, a table of scores and parameters, and each divide's truth.

    A basin is a divide and up to five that lie near it, and one in eight also holds an earlier
    basin. Its parameters are the area-weighted means of its divides' true ones, with noise. CFE
    suits high ground, and TOPMODEL low ground. One calibration in twelve has failed.
    """
    random = np.random.default_rng(seed)
    truth = _true_parameters(table)
    areas = random.uniform(3, 15, len(table)).round(2)
    places = table[["X", "Y"]].to_numpy()
    tree, is_free, basins = KDTree(places), np.ones(len(table), bool), []
    for outlet in random.permutation(len(table)):
        if len(basins) % 8 == 7:
            near = tree.query(places[basins[-1][0]], 12)[1]
            basins.append(np.union1d(basins[-1], near[is_free[near]][:3]))
        elif is_free[outlet]:
            near = tree.query(places[outlet], random.integers(2, 7))[1]
            basins.append(near[is_free[near]])
        is_free[basins[-1]] = False
        if len(basins) == count:
            break
    gauges = np.array([f"{9_900_000 + 10 * n:08}" for n in range(len(basins))])
    rows, sizes = np.concatenate(basins), [len(basin) for basin in basins]
    crosswalk = pd.DataFrame({"gage_id": gauges.repeat(sizes)})
    crosswalk["divide_id"], crosswalk["areasqkm"] = table.divide_id.to_numpy()[rows], areas[rows]

    done = round(calibrated * len(basins))
    means = pd.DataFrame(
        [np.average(truth.iloc[basin], axis=0, weights=areas[basin]) for basin in basins[:done]],
        columns=truth.columns,
    )
    has_failed = np.arange(done) % 12 == 5
    lines = []
    for formulation, (sign, names) in _FORMULATIONS.items():
        noise = np.where(has_failed, 1.0, 0.06)[:, None] * random.normal(size=(done, len(names)))
        kge = 0.7 + sign * means.advantage + random.normal(0, 0.03, done) - 0.8 * has_failed
        line = {"gage_id": gauges[:done], "formulation": formulation, "kge": kge.round(3)}
        values = (means[names] * np.exp(noise)).map(lambda value: float(f"{value:.4g}"))
        lines.append(pd.concat([pd.DataFrame(line), values], axis=1))
    lines[0]["is_aet_rootzone"] = (means.is_aet_rootzone > 0.5).astype("Int64")
    return crosswalk, pd.concat(lines, ignore_index=True), truth


def _true_parameters(table):
    def level(name):
        return 2 * table[name].rank(pct=True) - 1

    height, slope, snow = level("elevation_mean"), level("slope_mean"), level("mfsno")
    eastward = np.sin(2.5 * level("X"))
    return pd.DataFrame(
        {
            "advantage": 0.1 * height,
            "MFSNO": 2 + snow + 0.4 * eastward,
            "satdk": 10 ** (-5.5 + 0.7 * slope + 0.3 * eastward),
            "max_gw_storage": 0.13 + 0.08 * level("gw_Zmax") - 0.03 * slope,
            "szm": 0.03 * np.exp(0.6 * level("vcmx25") - 0.4 * slope),
            "srmax": 0.1 + 0.04 * level("cwpvt") + 0.02 * eastward,
            "is_aet_rootzone": 1.0 * (level("vcmx25") > 0),
        }
    )


def in_version_22(table):
    """The same divides as hydrofabric 2.2 has them: other names, and terrain in centimetres."""
    statistics = {"bexp": "mode", "ISLTYP": "mode", "IVGTYP": "mode", "Expon": "mode"}
    statistics |= {"dksat": "geom_mean", "psisat": "geom_mean", "aspect": "circ_mean"}
    special = {"divide_id": "divide_id", "twi_dist_4": "dist_4.twi", "slope": "mean.slope_1km"}
    special |= {"X": "centroid_x", "Y": "centroid_y"}

    def renamed(name):
        bare = name.removeprefix("gw_").removesuffix("_mean").removesuffix("_c")
        return special.get(name, f"{statistics.get(bare.split('_')[0], 'mean')}.{bare}")

    from pyproj import Transformer

    x, y = Transformer.from_crs(4326, 5070, always_xy=True).transform(table.X, table.Y)
    changed = table.assign(
        elevation_mean=100 * table.elevation_mean,
        slope_mean=np.degrees(np.arctan(100 * np.tan(np.radians(table.slope_mean)))),
        ISLTYP=table.ISLTYP.astype(float),
        IVGTYP=table.IVGTYP.astype(float),
        X=x,
        Y=y,
    )
    return (
        changed.loc[:, ~changed.columns.str.startswith("quartz")]
        .rename(columns=renamed)
        .assign(vpuid="07")
    )


def write_hydrofabric(table, path):
    """Write a version 2.2 table as a GeoPackage, with a Voronoi cell for each divide."""
    import geopandas
    import pyogrio
    import shapely

    centres = shapely.multipoints(table[["centroid_x", "centroid_y"]].to_numpy())
    cells = shapely.get_parts(shapely.voronoi_polygons(centres, ordered=True))
    cells = shapely.intersection(cells, centres.convex_hull.buffer(1500, quad_segs=2))
    divides = geopandas.GeoDataFrame(
        {"divide_id": table.divide_id, "type": "network", "areasqkm": shapely.area(cells) / 1e6},
        geometry=cells,
        crs=5070,
    )
    about = {"DESCRIPTION": "Simulated by data/simulate_divides.py. Not measured data."}
    Path(path).unlink(missing_ok=True)
    options = {"layer_options": about | {"SPATIAL_INDEX": "NO"}, "use_arrow": True}
    pyogrio.write_dataframe(divides, path, layer="divides", **options)
    pyogrio.write_dataframe(table, path, layer="divide-attributes", **options)


def _wetness_bins(middle, step):
    parts = []
    for opening, offset in zip("[,,,", [-1.5, -0.5, 0.5, 1.5], strict=True):
        parts += [opening + '{"v":', (middle + offset * step).round(3), ',"frequency":0.25}']
    return _text(*parts, "]")


def _text(*parts):
    cells = [part if isinstance(part, str) else pa.array(part).cast(pa.string()) for part in parts]
    return pc.binary_join_element_wise(*cells, "").to_pandas()


if __name__ == "__main__":
    sample, _ = simulate_divides(400)
    write_hydrofabric(in_version_22(sample), Path(__file__).with_name("divides.gpkg"))
    for name, made in zip(["crosswalk", "gauges"], simulate_gauges(sample), strict=False):
        made.to_csv(Path(__file__).with_name(f"{name}.csv"), index=False)
