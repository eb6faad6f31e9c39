"""Recognising a bird whose fixes come under more than one name."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats, Integers
from fieldsteps.avian.inputs.fixes import SAME_PLACE, Fixes, without_repeats
from fieldsteps.files.labels import Labels

#: Two birds may share a perch now and then, but not this share of their simultaneous fixes.
_ALIKE = 0.9
#: Rounded positions can agree all night at one roost, so they must agree at several places.
_FEWEST_PLACES = 3
#: Two names in one input are more likely two birds, so they must agree at more places.
_FEWEST_PLACES_AT_ONCE = 10


def under_present_names(today: Fixes, former: dict[str, tuple[str, int]]) -> Fixes:
    """Rename the birds that today's input has under a former name.

    A name whose fixes all follow its replacement may have passed to another bird, and stays.
    """
    renamed = {}
    for code, name in enumerate(today.tracks.names):
        if name in former:
            new, until = former[name]
            if not len(times := today.times[today.tracks.codes == code]) or times.min() <= until:
                renamed[name] = new
    return with_names(today, renamed)


def with_names(today: Fixes, renamed: dict[str, str]) -> Fixes:
    """Rename some birds. A fix that came under both names then counts once."""
    if not renamed:
        return today

    def recoded(rows: Integers) -> Integers:
        birds = relabelled(Labels(today.tracks.names, rows[:, 0].astype(np.int32)), renamed)
        return np.column_stack([birds.codes, rows[:, 1:]])

    tracks = relabelled(today.tracks, renamed)
    withdrawn, readings = recoded(today.withdrawn), recoded(today.readings)
    today = replace(today, tracks=tracks, withdrawn=withdrawn, readings=readings)
    return without_repeats(today.take(np.lexsort((today.times, tracks.codes))))


def relabelled(tracks: Labels, renamed: dict[str, str]) -> Labels:
    names = [renamed.get(name, name) for name in tracks.names]
    present = sorted({*names})
    return Labels(present, np.array([*map(present.index, names), -1], np.int32)[tracks.codes])


def find_doubles(today: Fixes) -> dict[str, str]:
    """The names whose fixes the input repeats under another, each with the name that lasts longer.

    If both end together, the one further down the input is taken to be the newer.
    """
    names, times, points, codes = today.tracks.names, today.times, today.points, today.tracks.codes
    if len(names) < 2:
        return {}
    from scipy.spatial import KDTree

    edges = codes.searchsorted(np.arange(len(names) + 1))
    # Where two records overlap, one of them begins and one ends, so only those times are tried.
    has_fixes = np.diff(edges) > 0
    ends = np.append(edges[:-1][has_fixes], edges[1:][has_fixes] - 1)
    others = np.flatnonzero(pd.Index(times).isin(times[ends]) & (codes >= 0))
    # With time as a fourth axis, only simultaneous fixes are near each other.
    trees = (KDTree(np.column_stack([points[some], times[some]])) for some in (ends, others))
    near = KDTree.sparse_distance_matrix(*trees, SAME_PLACE, output_type="ndarray")
    pairs = np.sort(np.column_stack([codes[ends[near["i"]]], codes[others[near["j"]]]]))

    present = np.arange(len(names))
    for one, other in np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0):
        own, theirs = (slice(*edges[bird : bird + 2]) for bird in (one, other))
        _, mine, yours = np.intersect1d(times[own], times[theirs], return_indices=True)
        places = points[own][mine]
        is_same = np.linalg.norm(places - points[theirs][yours], axis=1) < SAME_PLACE
        count = len(np.unique(places[is_same].sum(axis=1)))
        if count >= _FEWEST_PLACES_AT_ONCE and is_same.mean() >= _ALIKE:
            lasts = edges[present[[one, other]] + 1] - 1
            old, new = codes[lasts[np.lexsort((today.rows[lasts], times[lasts]))]]
            present[present == old] = new
    return {
        name: names[new] for name, new in zip(names, present, strict=True) if names[new] != name
    }


def follow_new_names(
    tracks: Labels, times: Integers, points: Floats, count: int
) -> tuple[Labels, dict[str, str]]:
    """Give saved fixes the name under which today's input repeats them.

    The first ``count`` fixes are today's, and the rest are saved. Only a name that today's input
    lacks can have been replaced. Also returns each such name with its successor.
    """
    codes, names = tracks.codes.copy(), [*tracks.names, ""]
    absent = count + np.flatnonzero(~np.isin(codes[count:], np.unique(codes[:count])))
    if not count or not len(absent):
        return tracks, {}
    is_meanwhile = (times[absent] >= times[:count].min()) & (times[absent] <= times[:count].max())
    old, new = (
        pd.DataFrame({"time": times[fixes], "fix": fixes, "bird": codes[fixes]})
        for fixes in (absent[is_meanwhile], np.arange(count))
    )
    renamed = {}
    for bird, own in old.groupby("bird"):
        pairs = own.drop_duplicates("time").merge(new, on="time", suffixes=("_old", ""))
        is_same = pd.Series(
            np.linalg.norm(points[pairs["fix_old"]] - points[pairs["fix"]], axis=1) < SAME_PLACE
        )
        pairs = pairs[is_same & (is_same.groupby(pairs["bird"]).transform("mean") >= _ALIKE)]
        places = pd.Series(points[pairs["fix"]].sum(axis=1), pairs.index).groupby(pairs["bird"])
        pairs = pairs[places.transform("nunique") >= _FEWEST_PLACES]
        if len(pairs):
            # A tag's record may have been divided between the birds that carried it in turn.
            fixes = absent[tracks.codes[absent] == bird]
            following = pairs["time"].searchsorted(times[fixes]).clip(max=len(pairs) - 1)
            codes[fixes] = pairs["bird"].to_numpy()[following]
            renamed[names[bird]] = names[pairs["bird"].iloc[-1]]
    return Labels(tracks.names, codes), renamed
