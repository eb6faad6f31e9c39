"""The divides to estimate for, and gauged basins as the area-weighted means of their divides."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fieldsteps.arrays import Codes, Flags, Floats, Integers, Singles
from fieldsteps.divides.engine.encodings import ClassEncoding
from fieldsteps.divides.engine.features import sample_rows
from fieldsteps.divides.engine.kmeans import Points
from fieldsteps.divides.engine.kriging import Locations, distances
from fieldsteps.divides.inputs.positions import EARTH_RADIUS_KM, Places
from fieldsteps.divides.method import Clustering
from fieldsteps.threads import thread_map

ROWS_PER_JOB = 16_384
#: A divide is unlike the donors if it lies this much further from them than 95% of the gauged
#: ones do. In simulations that flags much of an ungauged landscape, and little else.
_UNLIKE = 1.2
#: This many divides show how far they all lie from the gauges.
_SAMPLE = 5000


@dataclass(frozen=True)
class Region:
    """Every row of the input, as a catchment."""

    clustering: Clustering
    positions: Places | None

    @cached_property
    def places(self) -> Floats:
        """(rows, 3) Cartesian coordinates, in kilometres if ``is_in_km``. NaN where unknown."""
        if self.positions is None:
            return np.full((len(self.clustering.divides.ids), 3), np.nan)
        return self.positions.cartesian()

    @property
    def is_in_km(self) -> bool:
        return self.positions is not None and self.positions.is_in_km

    def kilometres(self, these: Floats, those: Floats) -> Floats:
        """The distances over the ground between pairs of places. NaN where unknown."""
        straight = np.linalg.norm(these - those, axis=-1)
        if self.positions is None or self.positions.unit != "degree":
            return straight if self.is_in_km else np.full(straight.shape, np.nan)
        return 2 * EARTH_RADIUS_KM * np.arcsin((straight / (2 * EARTH_RADIUS_KM)).clip(max=1))

    @cached_property
    def stand_ins(self) -> Integers:
        """Each row's position among the usable divides.

        A divide without attributes takes its nearest neighbour's, or else the most usual divide's.
        """
        divides = self.clustering.divides
        stand_ins = np.cumsum(divides.is_usable) - 1
        if divides.is_usable.all():
            return stand_ins
        components = self.clustering.placed.rows
        centred = components - components.mean(axis=0, dtype=np.float64).astype(np.float32)
        stand_ins[~divides.is_usable] = np.einsum("ij,ij->i", centred, centred).argmin()
        is_placed = ~np.isnan(self.places[:, 0])
        lacking, known = is_placed & ~divides.is_usable, is_placed & divides.is_usable
        if lacking.any() and known.any():
            from scipy.spatial import KDTree

            tree = KDTree(
                self.places[known], leafsize=256, balanced_tree=False, compact_nodes=False
            )
            stand_ins[lacking] = stand_ins[known][tree.query(self.places[lacking])[1]]
        return stand_ins

    @cached_property
    def labels(self) -> Integers:
        """Each row's cluster, or its stand-in's."""
        return self.clustering.labels[self.stand_ins].astype(np.int64)

    @property
    def attributes(self) -> Integers:
        return self.clustering.model.recipe.attributes

    @cached_property
    def _feature_order(self) -> Integers:
        """Classes by name. They are encoded in the file's order, which would change the forest."""
        ranks = [
            np.argsort(np.argsort([*each.shares]))
            if isinstance(each, ClassEncoding)
            else np.arange(each.width)
            for each in self.clustering.model.recipe.encodings
        ]
        return np.lexsort([np.concatenate(ranks), self.attributes])

    def features(self, usable: Integers) -> Floats:
        """Those of some of the usable divides."""
        recipe, columns = self.clustering.model.recipe, self.clustering.divides.columns
        return recipe.encode(columns, usable).T[self._feature_order].T

    def catchments(self, rows: Integers) -> Locations:
        return Locations(self.features(self.stand_ins[rows]), self.places[rows])

    def lie_beyond(self, rows: Integers, centres: Singles, limit: float) -> Flags:
        """Which rows are further than this from every centre, in the principal components."""
        if not len(rows):
            return np.zeros(0, bool)
        points = Points(self.clustering.placed.rows[self.stand_ins[rows]])
        return points.assign(centres).squares > limit**2

    @cached_property
    def sample(self) -> Integers:
        """Some rows that stand for all, whatever their order."""
        divides, encodings = self.clustering.divides, self.clustering.model.recipe.encodings
        return np.flatnonzero(divides.is_usable)[sample_rows(encodings, divides.columns, _SAMPLE)]


@dataclass(frozen=True)
class Basins:
    """The crosswalk's basins. Arrays have an entry for each of its gauges."""

    region: Region
    gauges: list[str]
    #: (gauges, rows): the area of each divide that drains to the gauge.
    areas: sparse.csr_array

    @cached_property
    def _weights(self) -> sparse.csr_array:
        """(gauges, usable divides), with rows that sum to 1."""
        usable = self.areas[:, np.flatnonzero(self.region.clustering.divides.is_usable)]
        return sparse.csr_array(usable.multiply(1 / usable.sum(axis=1).clip(1e-300)[:, None]))

    @cached_property
    def has_attributes(self) -> Flags:
        return np.diff(self._weights.indptr) > 0

    @cached_property
    def catchments(self) -> Locations:
        weights, gauged = self._weights.tocsc(), np.unique(self._weights.indices)

        def weighted_sum(start: int) -> Floats:
            some = gauged[start : start + ROWS_PER_JOB]
            return weights[:, some] @ self.region.features(some)

        sums = thread_map(weighted_sum, range(0, max(len(gauged), 1), ROWS_PER_JOB))
        # A sum's last digits depend on the order of the rows, and would settle the forest's ties.
        places = _means(self.areas, self.region.places)
        return Locations(np.sum(sums, axis=0).round(9), places.round(6))

    @cached_property
    def components(self) -> Singles:
        return self._weights.astype(np.float32) @ self.region.clustering.placed.rows

    @cached_property
    def gower_features(self) -> Floats:
        """Features whose absolute differences sum to Gower's distance, up to a factor."""
        parts = []
        for attribute, values in zip(
            self.region.clustering.divides.attributes,
            self.region.clustering.divides.columns,
            strict=True,
        ):
            if attribute.kind == "class":
                codes = np.nan_to_num(values, nan=len(attribute.classes)).astype(np.int32)
                parts.append(self.shares(codes, len(attribute.classes) + 1)[:, :-1] / 2)
                continue
            means = _means(self._weights, values[:, None])
            if len(known := means[~np.isnan(means)]) and np.ptp(known):
                parts.append(np.where(np.isnan(means), np.median(known), means) / np.ptp(known))
        return np.hstack(parts or [np.zeros((len(self.gauges), 1))])

    def shares(self, labels: Codes, count: int) -> Floats:
        """(gauges, labels): the share of each basin's area, given the usable divides' labels."""
        members = (np.ones(len(labels)), labels, np.arange(len(labels) + 1))
        return (self._weights @ sparse.csr_array(members, (len(labels), count))).toarray()

    @cached_property
    def cluster_shares(self) -> Floats:
        return self.shares(self.region.clustering.labels, self.region.clustering.count)

    def families(self, gauges: Integers) -> Integers:
        """A number for each of these gauges, shared by those whose basins nest or overlap."""
        from scipy.sparse.csgraph import connected_components

        links = self.areas[gauges].tocoo()
        # Joining every gauge to one gauge of each of its divides is enough.
        one_of = np.zeros(self.areas.shape[1], np.int32)
        one_of[links.col] = links.row
        pairs = (np.ones(links.nnz), (links.row, one_of[links.col]))
        return connected_components(sparse.csr_array(pairs, (len(gauges),) * 2), False)[1]

    def smallest(self, gauges: Integers) -> Integers:
        """For each row, the smallest basin of these that holds it, or −1."""
        own = np.full(self.areas.shape[1], -1)
        starts = self.areas.indptr
        for gauge in gauges[np.argsort(-self.areas.sum(axis=1)[gauges].round(6), kind="stable")]:
            own[self.areas.indices[starts[gauge] : starts[gauge + 1]]] = gauge
        return own

    def usual_distance(self, donors: Integers) -> float:
        """How far a divide may lie from every donor, in the principal components.

        That is somewhat further than the donors' own divides do. How far the donors lie from each
        other counts too, since a basin of one divide lies at no distance from it.
        """
        divides, centres = self.region.clustering.placed.rows, self.components[donors]
        gauged = np.unique(self._weights[donors].indices)
        between = distances(centres)
        np.fill_diagonal(between, np.inf if len(donors) > 1 else 0)
        usual = [np.sqrt(Points(divides[gauged]).assign(centres).squares), between.min(axis=1)]
        return _UNLIKE * float(max(np.quantile(each, 0.95) for each in usual)) + 1e-3


def to_nearest(places: Floats, gauges: Floats) -> Floats:
    """Each place's straight distance from the nearest gauge. NaN where either is unknown."""
    from scipy.spatial import KDTree  # slow to import

    found, is_placed = np.full(len(places), np.nan), ~np.isnan(places[:, 0])
    if len(gauges := gauges[~np.isnan(gauges[:, 0])]):
        found[is_placed] = KDTree(gauges).query(places[is_placed])[0]
    return found


def _means(weights: sparse.csr_array, values: Floats) -> Floats:
    """The weighted means of the values that are known. NaN where none is."""
    known = weights @ (~np.isnan(values)).astype(float)
    return (weights @ np.nan_to_num(values)) / np.where(known > 0, known, np.nan)
