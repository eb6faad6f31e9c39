"""Giving clusters their IDs, and keeping those of an earlier run."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fieldsteps.arrays import Integers
from fieldsteps.avian.inputs.times import DAY
from fieldsteps.avian.saved import Previous
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.avian.sites import Sites


@dataclass(frozen=True)
class Succession:
    """How today's clusters follow from an earlier run's."""

    #: For each cluster, the position of the earlier one whose ID it keeps, or -1.
    parents: Integers
    #: For each cluster: new, grown, unchanged or closed.
    changes: NDArray[np.str_]
    #: Earlier fixes to remember although no cluster continues theirs: it may come back.
    dormant: Integers
    #: The IDs that were active and that no cluster has now, each with the cluster that took most
    #: of its fixes, or -1.
    ended: dict[str, int]


def follow(sites: Sites, previous: Previous, settings: AvianSettings, end: int) -> Succession:
    """Pair clusters with earlier ones, one to one.

    A pair shares fixes and has centres within ``d``; or, failing that, has centres within
    ``match_thresh`` and no break in use as long as the expiry. More shared fixes win, then
    nearness.
    """
    earlier, expiry = previous.sites, settings.clustexpiration * DAY
    now_of_earlier = _same_fixes(earlier, sites)
    links = pd.DataFrame({"old": earlier.cluster_of[earlier.members], "new": now_of_earlier})
    shared = links[links["new"] >= 0].value_counts().rename("shared").reset_index()
    pairs = shared.merge(_nearby(earlier, sites, settings.match_thresh), how="outer").fillna(0)
    old, new, count = (pairs[name].to_numpy(np.int64) for name in ["old", "new", "shared"])
    apart = np.linalg.norm(earlier.on_globe[old] - sites.on_globe[new], axis=1)
    pause = np.maximum(sites.first[new] - earlier.last[old], earlier.first[old] - sites.last[new])
    allowed = np.where(count > 0, apart <= max(settings.d, settings.match_thresh), pause < expiry)

    parents, kept = np.full(len(sites.sizes), -1), np.zeros(len(sites.sizes), np.int64)
    is_continued = np.zeros(len(earlier.sizes), bool)
    order = np.lexsort([new, earlier.first[old], apart, -count])
    for pair in order[allowed[order]]:
        if parents[new[pair]] < 0 and not is_continued[old[pair]]:
            parents[new[pair]], kept[new[pair]] = old[pair], count[pair]
            is_continued[old[pair]] = True

    was_active = earlier.last + expiry > previous.end
    has_closed = np.append(was_active, False)[parents] & (sites.last + expiry <= end)
    changes = np.select(
        [parents < 0, has_closed, sites.sizes > kept], ["new", "closed", "grown"], "unchanged"
    )
    may_return = ~is_continued & (earlier.last + expiry > sites.fixes.times.min(initial=end))
    heirs = shared.drop_duplicates("old").set_index("old")["new"]
    return Succession(
        parents,
        changes,
        earlier.members[may_return[links["old"]] & (now_of_earlier < 0)],
        {
            previous.ids[n]: int(heirs.get(n, -1))
            for n in np.flatnonzero(was_active & ~is_continued)
        },
    )


def _same_fixes(earlier: Sites, sites: Sites) -> Integers:
    """For each of the earlier members, the cluster that now has that bird at that time, or -1."""

    def keys(of: Sites, birds: np.ndarray) -> pd.DataFrame:
        bird = birds[of.fixes.tracks.codes[of.members]]
        return pd.DataFrame({"bird": bird, "time": of.fixes.times[of.members]})

    names = pd.Index([*sites.fixes.tracks.names, ""], dtype=object)
    now = keys(sites, np.arange(len(names))).assign(cluster=sites.cluster_of[sites.members])
    before = keys(earlier, names.get_indexer([*earlier.fixes.tracks.names, ""]))
    found = before.merge(now.drop_duplicates(["bird", "time"]), how="left")
    return found["cluster"].fillna(-1).to_numpy(np.int64)


def _nearby(earlier: Sites, sites: Sites, reach: float) -> pd.DataFrame:
    from scipy.spatial import KDTree

    pairs = KDTree(earlier.on_globe).sparse_distance_matrix(
        KDTree(sites.on_globe), reach, output_type="ndarray"
    )
    pairs = pairs[pairs["v"] < reach]
    return pd.DataFrame({"old": pairs["i"], "new": pairs["j"]})
