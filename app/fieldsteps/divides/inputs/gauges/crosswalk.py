"""The basin of each gauge: from a crosswalk, from its outlet, or else the one row with its id."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fieldsteps.arrays import Flags, Floats, Integers
from fieldsteps.divides.inputs.catchments import Catchments, emptied
from fieldsteps.divides.inputs.gauges.network import RiverNetwork
from fieldsteps.divides.inputs.ids import as_text, bare, positions_in
from fieldsteps.divides.inputs.roles import declaring, side_column
from fieldsteps.divides.inputs.summaries import rows_left_out
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.layout import Choice
from fieldsteps.files.source import Source
from fieldsteps.files.values import read_numbers

#: With less of its area in the input, a basin's attributes are not known.
_LEAST_PRESENT = 0.5


class NoBasins(InputError):
    """None of the gauges lies in the input."""


class Crosswalk(NamedTuple):
    """Gauges, in the order of their ids, and their basins."""

    gauges: list[str]
    #: (gauges, rows of the input): the area of each divide that drains to the gauge.
    areas: sparse.csr_array
    #: The input's column of areas, if those were used.
    area: Choice | None = None
    #: False if each gauge is a row of the input.
    has_basins: bool = True
    is_in_km2: bool = False
    #: The gauges whose basins reach into the input, but were left out with a warning.
    refused: tuple[str, ...] = ()

    def without(self, gauges: Flags) -> "Crosswalk":
        kept = np.flatnonzero(~gauges)
        refused = np.flatnonzero(gauges & (np.diff(self.areas.indptr) > 0))
        return self._replace(
            gauges=[self.gauges[n] for n in kept],
            areas=self.areas[kept],
            refused=(*self.refused, *(self.gauges[n] for n in refused)),
        )


def single_rows(gauges: pa.Array, ids: pa.Array) -> Crosswalk:
    """The basins of those gauges whose ids are rows of the input."""
    rows = np.unique(positions_in(gauges, ids))
    rows = rows[rows >= 0]
    rows = rows[pc.sort_indices(bare(ids.take(rows))).to_numpy()]
    areas = (np.ones(len(rows)), (np.arange(len(rows)), rows))
    matrix = sparse.csr_array(areas, (len(rows), len(ids)))
    return Crosswalk(ids.take(rows).to_pylist(), matrix, has_basins=False)


def trace(
    network: RiverNetwork, outlets: pd.DataFrame, divides: Catchments
) -> tuple[Crosswalk, list[str]]:
    """The basins above ``outlets``, which has each ``gauge`` and its ``node``, and any warnings."""
    outlets = outlets.assign(bare=bare(pa.array(outlets.gauge, pa.large_string())).to_pylist())
    outlets = outlets[outlets.node >= 0].drop_duplicates(["bare", "node"]).sort_values("bare")
    notes = []
    is_twice = outlets.duplicated("bare", keep=False)
    twice, outlets = tuple(outlets.gauge[is_twice].unique()), outlets[~is_twice]
    if twice:
        notes.append(
            f"Left out {counted(len(twice), 'gauge')} with more than one outlet: "
            f"{listing(twice, 5)}. Give each one's in a column of the gauges named outlet."
        )
    rows, has_divide = (
        positions_in(network.divides, divides.ids),
        np.asarray(network.divides.is_valid()),
    )
    basins = [nodes[has_divide[nodes]] for nodes in network.upstream(outlets.node.to_numpy())]
    inside = [np.unique(rows[nodes][rows[nodes] >= 0]) for nodes in basins]
    areas, said = _known_areas(
        read_numbers(divides.cells, divides.area) if divides.area else None, len(divides.ids)
    )
    members = np.concatenate([np.empty(0, np.int64), *inside])
    starts = np.cumsum([0, *map(len, inside)])
    matrix = sparse.csr_array((areas[members], members, starts), (len(inside), len(areas)))
    shares = np.array([np.mean(rows[nodes] >= 0) if len(nodes) else 0 for nodes in basins])
    gauges, area = outlets.gauge.tolist(), divides.area
    crosswalk = Crosswalk(gauges, matrix, area, True, _is_km2(area), refused=twice)
    crosswalk, about_parts = _mostly_present(crosswalk, shares, network.name)
    return crosswalk, [*notes, *said, *about_parts]


def read_crosswalk(table: Source, divides: Catchments) -> tuple[Crosswalk, Source]:
    """The basins that lie in the input, and the table with any warnings."""
    gauge_column, divide_column = side_column(table, "gauge"), side_column(table, "divide")
    table = emptied(table, rows_left_out(table, as_text(table.column(gauge_column))))
    ids, names = divides.ids, as_text(table.column(divide_column))
    rows = positions_in(names, ids)
    if not (rows >= 0).any():
        raise NoBasins(
            f"No divide of the crosswalk is in the input: {table.name} has "
            f"{examples(names)}, and the input {examples(ids)}. Set crosswalk to the one that "
            "was made for this version of the hydrofabric, or id_column to the column with its ids."
        )
    areas, area, table = _areas(table, divides, rows)
    own = table.layout.get("area")
    # A divide's cell may list several gauges.
    cells = pc.split_pattern_regex(as_text(table.column(gauge_column)), r"\s*[,;]\s*")
    lines, spelt = pc.list_parent_indices(cells).to_numpy(), pc.list_flatten(cells)
    coded = pc.dictionary_encode(spelt)
    spellings = pd.DataFrame({"id": coded.dictionary, "bare": bare(coded.dictionary)}, dtype=str)
    longest = spellings.iloc[spellings.id.str.len().argsort()].groupby("bare").id.last()
    links = pd.DataFrame(
        {
            "gauge": longest.index.get_indexer(spellings.bare)[coded.indices.to_numpy()],
            "divide": pc.dictionary_encode(names).indices.fill_null(-1).to_numpy()[lines],
            "row": rows[lines],
            "area": areas[lines],
        }
    )
    links = links[links["divide"] >= 0].drop_duplicates()
    if (is_repeat := links.duplicated(["gauge", "divide"])).any():
        line, advice = lines[links.index[is_repeat][0]], declaring(table, 'area = "none"')
        raise InputError(
            f"{table.name} gives {names[line]} two different areas in one basin. Keep one row "
            f"for each gauge and divide. To take the input's areas, {advice}."
        )

    inside = links[links.row >= 0]
    present, whole = (np.bincount(n.gauge, n.area, len(longest)) for n in (inside, links))
    matrix = sparse.csr_array((inside.area, (inside.gauge, inside.row)), (len(longest), len(ids)))
    crosswalk = Crosswalk(longest.tolist(), matrix, area, True, _is_km2(area or own))
    crosswalk, notes = _mostly_present(crosswalk, present / whole.clip(1e-300), table.name)
    return crosswalk, table.noting(*notes)


def _mostly_present(crosswalk: Crosswalk, shares: Floats, name: str) -> tuple[Crosswalk, list[str]]:
    """Without the basins that have too small a share in the input, and any warnings."""
    gauges, is_lost, notes = np.array(crosswalk.gauges), shares < _LEAST_PRESENT, []
    if is_lost.all():
        raise NoBasins(
            f"No basin of {name} has even half of its area in the input. Give the rest of their "
            "divides, or set crosswalk to the basins of this region."
        )
    if len(lost := gauges[is_lost]):
        notes.append(
            f"Left out {counted(len(lost), 'gauge')} of {name} with under half of the basin in the "
            f"input: {listing(lost, 5)}."
        )
    if len(partial := gauges[~is_lost & (shares < 0.999)]):
        notes.append(
            f"The input lacks some divides of {counted(len(partial), 'basin')}, so the rest stand "
            f"for the whole: {listing(partial, 5)}."
        )
    return crosswalk.without(is_lost), notes


def _is_km2(area: Choice | None) -> bool:
    return area is not None and "km" in str(area.columns[0]).lower()


def examples(ids: pa.Array) -> str:
    """``ids like a, b``, for a message."""
    some = ids.drop_null()[:2].to_pylist()
    return f"ids like {listing(some)}" if some else "no ids"


def _areas(
    table: Source, divides: Catchments, rows: Integers
) -> tuple[Floats, Choice | None, Source]:
    """The area of each line's divide: the crosswalk's own, or else the input's, with its column."""
    own = table.layout.get("area")
    for choice, source in [(own, table), (divides.area, divides.cells)]:
        if choice is None:
            continue
        areas = read_numbers(source, choice)
        areas = areas if choice is own else np.where(rows >= 0, areas[rows], np.nan)
        if (np.isfinite(areas) & (areas > 0)).any():
            areas, notes = _known_areas(areas, len(rows), rows >= 0)
            return areas, None if choice is own else choice, table.noting(*notes)
    areas, notes = _known_areas(None, len(rows))
    return areas, None, table.noting(*notes)


def _known_areas(
    areas: Floats | None, count: int, matters: Flags | bool = True
) -> tuple[Floats, list[str]]:
    """The areas with their gaps filled, and any warning."""
    if areas is None or not (is_known := np.isfinite(areas) & (areas > 0)).any():
        warning = "No table has the column areasqkm, so a basin's divides all weigh the same."
        return np.ones(count), [warning]
    lacking = int(np.sum(~is_known & matters))
    notes = [f"Took the median area for {counted(lacking, 'divide')} with none."] if lacking else []
    return np.where(is_known, areas, np.median(areas[is_known])), notes
