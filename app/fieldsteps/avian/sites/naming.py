"""Giving clusters their IDs, and keeping those of earlier runs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fieldsteps.arrays import Flags, Integers
from fieldsteps.avian.daily.joining import TrackRecord
from fieldsteps.avian.daily.previous import News, Previous
from fieldsteps.avian.inputs.fixes import Fixes, as_of
from fieldsteps.avian.inputs.times import DAY, as_timestamps, ticks_of
from fieldsteps.avian.method import FixClustering
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.avian.sites.checks import places_of
from fieldsteps.avian.sites.measures import Measures, measure_sites
from fieldsteps.avian.sites.places import Sites
from fieldsteps.avian.sites.totals import with_inherited

CHANGES = ["new", "split", "grown", "unchanged", "closed"]
#: A run without new fixes repeats the last one, unless it asks about a time this much later.
_SAME_DAY = DAY // 2


@dataclass(frozen=True)
class SiteRegister:
    """Every site so far. A site's index is its row in the earlier run's table, or follows those."""

    record: TrackRecord
    clustering: FixClustering
    settings: AvianSettings
    #: The sites that have fixes in this run, and the index of each.
    sites: Sites
    present: Integers
    #: By index: the ID, its cluster's number, and the index of the site that it split from, or -1.
    all_ids: list[str]
    numbers: Integers
    parents: Integers
    #: The highest number in any ID so far.
    highest: int
    #: The time at which sites are judged active.
    moment: int

    @property
    def ids(self) -> list[str]:
        """The IDs of ``sites``."""
        return [self.all_ids[index] for index in self.present.tolist()]

    @cached_property
    def site_of(self) -> Integers:
        """The index of each fix's site, or -1."""
        return np.append(self.present, -1)[self.sites.cluster_of]

    @cached_property
    def measures(self) -> Measures:
        """Every site's measures, by index. ``hourly`` gives a site as its row in ``totals``."""
        totals, hourly = measure_sites(self.sites)
        totals, previous = totals.set_axis(self.present), self.record.previous
        if previous and previous.inherited:
            totals = with_inherited(totals, previous.inherited, self.sites.fixes, self.site_of)
            # Those of this run's fixes come first, so that ``hourly`` holds as it is.
            totals = totals.loc[np.append(self.present, totals.index.difference(self.present))]
        return Measures(totals, hourly)

    @property
    def is_repeat(self) -> bool:
        """Whether this run has nothing to add to the last, and so keeps its news."""
        news = self.record.previous and self.record.previous.news
        return bool(news and self.record.is_unchanged and self.moment - news.moment < _SAME_DAY)

    @cached_property
    def news(self) -> News:
        """What has changed since the previous run, or since the one before if this repeats it."""
        if (previous := self.record.previous) is None:
            return News(self.moment, {}, {})
        record, expiry = self.record, self.settings.clustexpiration * DAY
        totals = self.measures.totals
        index, last = totals.index.to_numpy(), ticks_of(totals["last_time"])
        is_old = index < len(previous.sites)
        active = np.flatnonzero(ticks_of(previous.sites["last_time"]) + expiry > previous.moment)
        # Fixes that arrive late can reveal a site that has already closed.
        has_closed = np.where(is_old, np.isin(index, active), last <= previous.end)
        has_closed &= last + expiry <= self.moment
        has_grown = np.isin(index, self.site_of[record.site_of < 0])
        kinds = np.select(
            [has_closed, self.parents[index] >= 0, ~is_old, has_grown],
            ["closed", "split", "new", "grown"],
            "",
        )
        ids = np.array([*self.all_ids, None], object)
        marks = zip(ids[index], kinds.tolist(), ids[self.parents[index]], strict=True)
        changes = {name: (change, parent) for name, change, parent in marks if change}
        if self.is_repeat and (kept := previous.news):
            return News(kept.moment, changes | kept.changes, kept.ended | self._ended())
        return News(self.moment, changes, self._ended())

    def table(self) -> pd.DataFrame:
        """The totals with ``clust_id`` and, in a daily run, ``change`` and ``split_from``."""
        totals = self.measures.totals
        ids = np.array(self.all_ids, object)[totals.index]
        table = totals.reset_index(drop=True).assign(clust_id=ids)
        if self.record.previous is None:
            return table
        marks = [self.news.changes.get(name, ("unchanged", None)) for name in ids]
        return table.join(pd.DataFrame(marks, columns=["change", "split_from"]))

    def _ended(self) -> dict[str, str | None]:
        """Earlier IDs that are gone, each with the ID that now has most of its fixes, if any."""
        earlier = self.record.site_of
        is_gone = (earlier >= 0) & ~np.isin(earlier, self.measures.totals.index)
        heirs = _shared(earlier[is_gone], self.site_of[is_gone]).drop_duplicates("old")
        ended: dict[str, str | None] = {self.all_ids[n]: None for n in np.unique(earlier[is_gone])}
        return ended | {self.all_ids[old]: self.all_ids[new] for old, new, _ in heirs.to_numpy()}


def name_clusters(
    fixes: Fixes, record: TrackRecord, clustering: FixClustering, settings: AvianSettings
) -> SiteRegister:
    """Give each cluster its ID: an earlier run's if it continues one, or else a new number."""
    previous = record.previous
    prefix = f"{settings.clustercode}." if settings.clustercode else ""
    if record.gap_end is not None:
        prefix += f"{as_timestamps(np.array([record.gap_end]))[0]:%y%m%d-%H}."
    held = previous.sites["number"].to_numpy(np.int64) if previous else np.zeros(0, np.int64)
    sizes = np.bincount(clustering.numbers, minlength=held.max(initial=0) + 1)
    sizes[0] = 0
    site_of_number = np.full(len(sizes), -1)
    is_held = sizes[held] > 0
    site_of_number[held[is_held]] = np.flatnonzero(is_held)
    unnamed = np.flatnonzero((sizes > 1) & (site_of_number < 0))

    heirs = parents = np.full(len(unnamed), -1)
    if previous:
        position = np.full(len(sizes), -1)
        position[unnamed] = np.arange(len(unnamed))
        clusters = Sites(fixes, position[clustering.numbers])
        heirs, parents = _follow(clusters, record, previous.sites, is_held, settings)
    is_new = heirs < 0
    site_of_number[unnamed] = np.where(is_new, len(held) + np.cumsum(is_new) - 1, heirs)
    numbers = np.append(held, unnamed[is_new])
    numbers[site_of_number[unnamed]] = unnamed
    site_of = site_of_number[clustering.numbers]
    if previous:
        keeps = _keeps_its_id(site_of, record, clustering, previous)
        site_of = np.where(keeps & ~record.is_doubted, record.site_of, site_of)

    # A new site needs two fixes; a single fix keeps its parent's ID.
    parents = np.append(np.full(len(held), -1), parents[is_new])
    is_lone = np.bincount(site_of + 1, minlength=len(numbers) + 1)[1:] == 1
    is_lone[: len(held)] = False
    site_of = np.append(np.where(is_lone, parents, np.arange(len(numbers))), -1)[site_of]
    is_present = np.bincount(site_of + 1, minlength=len(numbers) + 1)[1:] > 0
    position = np.append(np.where(is_present, np.cumsum(is_present) - 1, -1), -1)
    serials = previous.highest + np.cumsum(is_present[len(held) :]) if previous else numbers
    moment = as_of(settings) or record.end
    earlier_ids = previous.sites["clust_id"].tolist() if previous else []
    return SiteRegister(
        record,
        clustering,
        settings,
        Sites(fixes, position[site_of]),
        np.flatnonzero(is_present),
        earlier_ids + [f"{prefix}{serial}" for serial in serials.tolist()],
        numbers,
        parents,
        int(serials.max(initial=previous.highest if previous else 0)),
        max(moment, previous.end) if previous else moment,
    )


def _follow(
    clusters: Sites,
    record: TrackRecord,
    table: pd.DataFrame,
    is_taken: Flags,
    settings: AvianSettings,
) -> tuple[Integers, Integers]:
    """For each cluster: the earlier site whose ID it keeps, and the one that it is part of, or -1.

    An ID goes to one cluster that shares its fixes and lies within ``d``; or, failing that, to one
    within ``match_thresh`` that came before the site expired. More shared fixes win, then nearness.
    """
    heirs, parents = np.full((2, len(clusters.sizes)), -1)
    if not len(heirs) or not len(table):
        return heirs, parents
    from scipy.spatial import KDTree

    reach, expiry = max(settings.d, settings.match_thresh), settings.clustexpiration * DAY
    first, last = ticks_of(table["first_time"]), ticks_of(table["last_time"])
    centres = places_of(table)
    recent = np.flatnonzero(last + expiry > clusters.first.min())
    near = KDTree(centres[recent]).sparse_distance_matrix(
        KDTree(clusters.on_globe), reach, output_type="ndarray"
    )
    near = pd.DataFrame({"old": recent[near["i"]], "new": near["j"]})
    pairs = _shared(record.site_of, clusters.cluster_of).merge(near, how="outer").fillna(0)
    old, new, shared = pairs[["old", "new", "count"]].to_numpy(np.int64).T
    apart = np.linalg.norm(centres[old] - clusters.on_globe[new], axis=1)
    pause = np.maximum(clusters.first[new] - last[old], first[old] - clusters.last[new])
    may_keep = np.where(shared, apart <= reach, (apart < settings.match_thresh) & (pause < expiry))
    has_new_fix = clusters.reduce(np.logical_or, ~record.is_known[clusters.members])
    is_inside = (apart <= table["radius_m"].to_numpy()[old]) & (pause < expiry)
    # A cluster with no new fix can only have come from splitting an earlier site.
    is_part = may_keep | is_inside | (shared > 0) | ~has_new_fix[new]

    is_taken = is_taken.copy()
    for pair in np.lexsort([new, first[old], apart, -shared]):
        if may_keep[pair] and heirs[new[pair]] < 0 and not is_taken[old[pair]]:
            heirs[new[pair]], is_taken[old[pair]] = old[pair], True
        if is_part[pair] and parents[new[pair]] < 0:
            parents[new[pair]] = old[pair]
    return heirs, parents


def _keeps_its_id(
    site_of: Integers, record: TrackRecord, clustering: FixClustering, previous: Previous
) -> Flags:
    """Which fixes keep the ID that they were given, whatever their cluster is now.

    Each window cuts a crowded roost a little differently. So a fix waits for the last window that
    holds it, and only then follows its cluster, unless that would take its site's last fixes.
    """
    earlier, times = record.site_of, record.fixes.times
    if not clustering.is_continued:
        return (earlier >= 0) & (record.fixes.rows < 0)
    stays = np.flatnonzero((earlier >= 0) & (earlier == site_of))
    last_staying = np.full(len(previous.sites) + 1, np.iinfo(np.int64).min)
    np.maximum.at(last_staying, earlier[stays], times[stays])
    can_spare = np.bincount(earlier[stays], minlength=len(last_staying)) > 1
    is_unsettled = times >= previous.checkpoint.settled
    follows = is_unsettled & (times < clustering.checkpoint.settled) & (site_of >= 0)
    follows &= can_spare[earlier] & (times < last_staying[earlier])
    return (earlier >= 0) & ~follows & (clustering.is_eligible | ~is_unsettled)


def _shared(old: Integers, new: Integers) -> pd.DataFrame:
    """How many fixes each earlier site shares with each of today's, the largest ``count`` first."""
    is_shared = (old >= 0) & (new >= 0)
    return pd.DataFrame({"old": old[is_shared], "new": new[is_shared]}).value_counts().reset_index()
