"""A hydrofabric's flowpaths and gauges, and the basins that are traced up them."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fieldsteps.arrays import Floats, Integers
from fieldsteps.divides.inputs.ids import as_text, positions_in
from fieldsteps.divides.inputs.roles import NETWORK
from fieldsteps.divides.settings import DivideSettings
from fieldsteps.files.names import name_key
from fieldsteps.files.reading import list_layers, reading
from fieldsteps.files.resolver import resolve
from fieldsteps.files.source import File, Source

#: NHF has a layer of gauges. Earlier versions name a gauge among a flowpath's attributes.
_GAUGE_LAYERS = ["gages", "flowpathattributes"]


class RiverNetwork(NamedTuple):
    """Arrays have an entry for each node: the flowpaths, and then any nexuses."""

    name: str
    nodes: pa.Array
    #: The node that each drains to, or −1.
    downstream: Integers
    #: Each flowpath's divide, and the area that the fabric says it drains, in km².
    divides: pa.Array
    drainage_areas: Floats
    #: The fabric's gauges: ``gauge``, ``node`` and ``area``.
    gauges: pd.DataFrame
    #: The layers that were read, each with its layout.
    sources: list[Source]

    def find(self, outlets: pa.Array) -> Integers:
        """The node of each divide, flowpath or nexus, or −1."""
        found = positions_in(outlets, self.divides)
        return np.where(found >= 0, found, positions_in(outlets, self.nodes))

    def upstream(self, outlets: Integers) -> list[Integers]:
        """The nodes that drain through each outlet. One in a loop has none."""
        from scipy.sparse.csgraph import breadth_first_order

        # A root below all the outlets makes one tree, in which each basin is one run of nodes.
        root = len(self.downstream)
        parents = np.where(self.downstream < 0, root, self.downstream)
        tree = sparse.csr_array((np.ones(root), (parents, np.arange(root))), (root + 1,) * 2)
        order = breadth_first_order(tree, root, return_predecessors=False)[1:]
        pairs = list(zip(order.tolist(), parents[order].tolist(), strict=True))
        sizes, starts, free = ([0] * (root + 1) for _ in range(3))
        for node, parent in reversed(pairs):
            sizes[node] += 1
            sizes[parent] += sizes[node]
        for node, parent in pairs:
            starts[node], free[node] = free[parent], free[parent] + 1
            free[parent] += sizes[node]
        runs = order[np.argsort(np.array(starts)[order])]
        return [runs[starts[node] : starts[node] + sizes[node]] for node in outlets]


def geopackage(given: object) -> Path | None:
    is_one = isinstance(given, str | PathLike) and Path(given).suffix.lower() == ".gpkg"
    return Path(given) if is_one else None  # type: ignore[arg-type]


def has_flowpaths(given: object) -> bool:
    path = geopackage(given)
    return path is not None and "flowpaths" in map(name_key, list_layers(path))


def read_network(paths: Sequence[Path], settings: DivideSettings) -> RiverNetwork | None:
    """That of all the files which have flowpaths, if any does."""
    paths = [path for path in paths if has_flowpaths(path)]
    flowpaths, sources = _read(paths, ["flowpaths"], settings, "reach", "downstream", "catchment")
    if flowpaths.empty:
        return None
    nexuses, of_nexuses = _read(paths, ["nexus"], settings, "reach", "downstream")
    gauges, of_gauges = _read(paths, _GAUGE_LAYERS, settings, "gauge")
    nodes, gauges = pd.concat([flowpaths, nexuses]), gauges.dropna(subset="gauge")
    gauges = gauges.assign(gauge=gauges.gauge.str.split(r"\s*[,;]\s*")).explode("gauge")

    def among(ids: pd.Series, known: pd.Series) -> Integers:
        return pc.index_in(_text(ids), _text(known), skip_nulls=True).fill_null(-1).to_numpy()

    on_reach = among(gauges.reach, nodes.reach)
    at = np.where(on_reach >= 0, on_reach, among(gauges.catchment, nodes.catchment))
    return RiverNetwork(
        paths[0].name,
        _text(nodes.reach),
        among(nodes.downstream, nodes.reach),
        _text(nodes.catchment),
        nodes.area.to_numpy(float),
        pd.DataFrame(
            {"gauge": gauges.gauge.to_numpy(), "node": at, "area": gauges.area.to_numpy()}
        ),
        [*sources, *of_nexuses, *of_gauges],
    )


def _text(column: pd.Series) -> pa.Array:
    return as_text(column.astype("string"))


def _read(
    paths: Sequence[Path], layers: list[str], settings: DivideSettings, *needed: str
) -> tuple[pd.DataFrame, list[Source]]:
    """A column for each role, from each file's layers that have the needed ones, and those."""
    from fieldsteps.files.gdal import read_without_shapes

    roles = ["gauge", "reach", "downstream", "catchment"]
    parts = [pd.DataFrame({role: pd.Series(dtype="string") for role in roles}).assign(area=np.nan)]
    sources = []
    for path in paths:
        for layer in (name for name in list_layers(path) if name_key(name) in layers):
            with reading(path):
                frame = read_without_shapes(path, layer)
            file = File(f"{path.name}, layer {layer}", len(frame))
            [table] = resolve(NETWORK, [Source(frame, files=(file,))], settings)
            found = {role: name for role in roles if (name := table.layout.column(role))}
            if {*needed} <= {*found}:
                sources.append(table.laid_out(table.layout.having(table.layout.choices)))
                area = table.layout.column("drainage_area")
                part = {r: pd.array(as_text(frame[name]), "string") for r, name in found.items()}
                parts.append(
                    pd.DataFrame(part).assign(area=table.numbers(area) if area else np.nan)
                )
    return pd.concat(parts, ignore_index=True), sources
