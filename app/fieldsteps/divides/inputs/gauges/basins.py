"""Choosing where the gauges' basins come from, and leaving out those that cannot be right."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from fieldsteps.arrays import Flags, Floats
from fieldsteps.divides.inputs.catchments import Catchments
from fieldsteps.divides.inputs.gauges.crosswalk import (
    Crosswalk,
    NoBasins,
    examples,
    read_crosswalk,
    single_rows,
    trace,
)
from fieldsteps.divides.inputs.gauges.network import RiverNetwork, has_flowpaths, read_network
from fieldsteps.divides.inputs.ids import as_text, positions_in
from fieldsteps.divides.inputs.positions import Places
from fieldsteps.divides.inputs.roles import side_column
from fieldsteps.divides.settings import DivideSettings
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.source import Source

#: A basin is named if its area is off by the first of these factors, and left out at the second.
_DOUBTFUL, _WRONG = 1.25, 2.0
#: A basin is in pieces if it has a gap of this many km, and of this many divides' widths.
_GAP_KM, _GAP_WIDTHS = 50.0, 8.0


def find_basins(
    divides: Catchments,
    places: Places | None,
    given: dict[str, Source],
    wanted: pa.Array,
    settings: DivideSettings,
) -> tuple[Crosswalk, list[Source], list[str]]:
    """The basins of the side tables' gauges, the tables that gave them, and any warnings."""
    table = given.get("crosswalk")
    stated = [_by_gauge(each, "drainage_area") for each in given.values()]
    if table is not None and not table.layout.get("outlet"):
        crosswalk, table = read_crosswalk(table, divides)
        sources = [table]
        notes: list[str] = []
    else:
        is_fabric = has_flowpaths(settings.crosswalk)
        paths = [settings.crosswalk] if is_fabric and settings.crosswalk else divides.geopackages
        network = read_network(paths, settings)
        outlets = _outlets(network, given, wanted, is_fabric)
        if network is None or outlets is None:
            return single_rows(wanted, divides.ids), [], []
        crosswalk, notes = trace(network, outlets, divides)
        sources = [*([] if table is None else [table]), *network.sources]
        of_flowpaths = np.append(network.drainage_areas, np.nan)[outlets.node]
        stated += [outlets.area.set_axis(outlets.gauge), pd.Series(of_flowpaths, outlets.gauge)]
    if crosswalk.is_in_km2:
        crosswalk, about_areas = _of_stated_area(crosswalk, stated)
        notes += about_areas
    if places is not None and places.is_in_km and (is_split := _in_pieces(crosswalk, places)).any():
        notes.append(
            f"Left out {counted(int(is_split.sum()), 'gauge')} whose basin lies in pieces far "
            f"apart: {listing(np.array(crosswalk.gauges)[is_split], 5)}. Check the crosswalk."
        )
        crosswalk = crosswalk.without(is_split)
    if not crosswalk.gauges:
        raise NoBasins(f"No gauge has a sound basin. {' '.join(notes)}")
    return crosswalk, sources, notes


def _by_gauge(table: Source, role: str) -> pd.Series:
    """A column of a side table, labelled by gauge. Empty if no column has the role."""
    if (name := table.layout.column(role)) is None:
        return pd.Series(dtype=float)
    gauges = as_text(table.column(side_column(table, "gauge"))).to_pylist()
    values = as_text(table.column(name)).to_pylist() if role == "outlet" else table.numbers(name)
    return pd.Series(values, gauges).loc[lambda each: each.notna() & each.index.notna()]


def _outlets(
    network: RiverNetwork | None, given: dict[str, Source], wanted: pa.Array, is_asked: bool
) -> pd.DataFrame | None:
    """Each ``gauge`` with its ``node`` and ``area``. None if nothing places any gauge."""
    own = [(table, _by_gauge(table, "outlet")) for table in given.values()]
    own = [(table, outlets) for table, outlets in own if len(outlets)]
    if network is None:
        if own or is_asked:
            raise InputError(
                "Basins are traced up a hydrofabric's flowpaths, and no file has a layer of them "
                "with their divides. Give the whole GeoPackage as input, or set crosswalk to a "
                "table of gage_id and divide_id."
            )
        return None
    parts = []
    for table, outlets in own:
        nodes = network.find(ids := _ids(outlets))
        if (nodes < 0).all():
            raise NoBasins(
                f"No outlet of {table.name} is in {network.name}: it has {examples(ids)}, and the "
                f"fabric {examples(network.divides)}. Give a divide, flowpath or nexus of it."
            )
        parts.append(pd.DataFrame({"gauge": outlets.index, "node": nodes, "area": np.nan}))
    # The fabric places the gauges that the tables do not.
    placed = _ids([gauge for _, outlets in own for gauge in outlets.index])
    its = network.gauges[positions_in(_ids(network.gauges.gauge), placed) < 0]
    if "crosswalk" in given or len(wanted):
        is_wanted = positions_in(_ids(its.gauge), wanted) >= 0
        if not (own or is_asked or is_wanted.any()):
            return None
        # A whole fabric has tens of thousands of gauges, so all are traced only when asked.
        its = its if is_asked else its[is_wanted]
    return pd.concat([*parts, its], ignore_index=True)


def _ids(texts: object) -> pa.Array:
    return pa.array(list(texts), pa.large_string())  # type: ignore[call-overload]


def _of_stated_area(crosswalk: Crosswalk, stated: list[pd.Series]) -> tuple[Crosswalk, list[str]]:
    """Compare each basin with the first area that is stated for it."""
    known = pd.concat([each[each > 0] for each in stated if len(each)] or [pd.Series(dtype=float)])
    areas = np.append(known, np.nan)[positions_in(_ids(crosswalk.gauges), _ids(known.index))]
    found = crosswalk.areas.sum(axis=1)
    factors, notes = np.fmax(found / areas, areas / found), []
    is_wrong = factors > _WRONG
    kinds = {
        "Left out {} whose basin is under half or over twice its stated area": is_wrong,
        "Kept {} whose basin is over a quarter off its stated area": ~is_wrong
        & (factors > _DOUBTFUL),
    }
    for sentence, chosen in kinds.items():
        some = [
            f"{crosswalk.gauges[n]} ({found[n]:,.0f} km² for {areas[n]:,.0f})"
            for n in np.flatnonzero(chosen)
        ]
        notes += [f"{sentence.format(counted(len(some), 'gauge'))}: {listing(some, 5)}."] * any(
            some
        )
    return crosswalk.without(is_wrong), notes


def _in_pieces(crosswalk: Crosswalk, places: Places) -> Flags:
    points, starts = places.cartesian(), crosswalk.areas.indptr
    is_split = np.zeros(len(crosswalk.gauges), bool)
    for gauge in range(len(is_split)):
        its = slice(starts[gauge], starts[gauge + 1])
        some = points[crosswalk.areas.indices[its]]
        widest = np.sqrt(crosswalk.areas.data[its].max()) if crosswalk.is_in_km2 else 0
        is_split[gauge] = _has_a_gap(some[~np.isnan(some[:, 0])], max(_GAP_KM, 3 * widest))
    return is_split


def _has_a_gap(points: Floats, gap: float) -> bool:
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree  # slow to import

    if len(points) < 3 or np.linalg.norm(np.ptp(points, axis=0)) < gap:
        return False
    # One divide in each cell of a grid stands for the others there.
    cells = np.floor(points / (gap / 4)) @ [1.0, 1e4, 1e8]
    tree = KDTree(points[np.unique(cells, return_index=True)[1]])

    def is_parted_by(distance: float) -> bool:
        pairs = tree.query_pairs(distance, output_type="ndarray")
        links = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (tree.n,) * 2)
        return connected_components(links, directed=False)[0] > 1

    if not is_parted_by(gap):
        return False
    spacing = np.median(KDTree(points).query(points, 2)[0][:, 1])
    return is_parted_by(max(gap, _GAP_WIDTHS * spacing))
