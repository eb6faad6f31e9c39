"""Avian clustering as its rules read, in plain SciPy: the peer in benchmarks, the oracle in tests.

It shares no code with the product. It takes projected ``x`` and ``y``, and clusters all the data.
To be a fair peer it links only patches of nearby fixes, and recomputes only centres that changed.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform

DAY = 86_400


@dataclass
class Cluster:
    centre: np.ndarray
    first: float
    last: float
    emptied_at: float = np.inf


def centre_of(points):
    if (points == points[0]).all():
        return points[0]
    centre = points.mean(axis=0)
    for _ in range(100):
        distance = np.sqrt(((points - centre) ** 2).sum(axis=1))
        weight = np.divide(1, distance, out=np.zeros(len(points)), where=distance > 0)
        centre, before = weight @ points / weight.sum(), centre
        if np.linalg.norm(centre - before) / np.sqrt(2) <= 1e-8:
            break
    return centre


def scipy_linkage(points, d, linkage=hierarchy.linkage):
    """Labels from a library, which breaks ties in its own way."""
    return hierarchy.fcluster(linkage(points, "complete"), d, "distance")


def patch_linkage(points, d, linkage=hierarchy.linkage):
    """The same labels, patch by patch: no set spans grid cells of side ``d`` that do not touch."""
    cells, cell_of = np.unique((points // d).view(complex), return_inverse=True)
    tree = KDTree(cells.view(float).reshape(-1, 2))
    patch_of = connected_components(tree.sparse_distance_matrix(tree, 1.5))[1][cell_of.ravel()]
    labels = -1 - np.arange(len(points))
    for patch in np.flatnonzero(np.bincount(patch_of) >= 3):
        own = np.flatnonzero(patch_of == patch)
        labels[own] = patch * len(points) + scipy_linkage(points[own], d, linkage)
    return labels


def tie_rule_linkage(points, d):
    """Labels by the stated tie rule, in cubic time."""
    apart = squareform(pdist(points))
    np.fill_diagonal(apart, np.inf)
    labels = np.arange(len(points))
    while apart.min() <= d:
        low, high = np.unravel_index(apart.argmin(), apart.shape)  # the first is the lowest pair
        apart[low] = apart[:, low] = np.maximum(apart[low], apart[high])
        apart[high] = apart[:, high] = np.inf
        labels[labels == high] = low
    return labels


def plain_clusters(
    frame,
    *,
    clusterwindow=7,
    clusterstep=1,
    clustexpiration=14,
    d=500,
    match_thresh=175,
    behavsystem=True,
    rules="documented",
    link=patch_linkage,
):
    """Each row's cluster number, or 0."""
    stamps = pd.to_datetime(frame["timestamp"], utc=True)
    seconds = (stamps - stamps.min()).dt.total_seconds().to_numpy()
    order = np.lexsort([seconds, frame["track_id"].to_numpy(str)])
    time, points = seconds[order], frame[["x", "y"]].to_numpy(float)[order]
    eligible = still = np.ones(len(frame), bool)
    if behavsystem:
        behav = frame["behav"].iloc[order]
        eligible = ~behav.isin(["STravelling", "Unknown"]).to_numpy()
        still = (behav.notna() & (behav != "STravelling")).to_numpy()
    window, step, expiry = clusterwindow * DAY, clusterstep * DAY, clustexpiration * DAY
    is_r_app = rules == "r-app"

    labels, clusters = np.zeros(len(frame), int), {}
    end, latest_end = window, -np.inf
    while True:
        end = min(end, time.max())
        inside = (time >= end - window) & (time <= end)
        rows = np.flatnonzero(inside & eligible)
        if is_r_app and (inside.sum() < 3 or (inside & still).sum() < 2):
            if end == time.max():
                break
            end = end + step if (time[rows] > latest_end).any() else time[time > end].min() + window
            continue
        latest_end = end
        sets = link(points[rows], d) if len(rows) >= 3 else np.arange(len(rows))
        groups = [rows[sets == name] for name in pd.unique(sets)]
        groups = [group for group in groups if len(group) >= 3]
        if groups:
            before = labels[rows]
            if is_r_app:
                labels[rows] = 0
            counter = max(clusters, default=0) + 1
            preferred = sorted(
                (n for n, cluster in clusters.items() if cluster.last + expiry > end - window),
                key=lambda n: (-clusters[n].first, -clusters[n].emptied_at, n),
            )
            for group in groups:
                centre = centre_of(points[group])
                matches = [
                    n
                    for n in preferred
                    if np.sqrt(((clusters[n].centre - centre) ** 2).sum()) < match_thresh
                    and (is_r_app or clusters[n].last + expiry > time[group].min())
                ]
                if matches:
                    centres = np.array([clusters[n].centre for n in matches])
                    apart = np.sqrt(((points[group, None] - centres) ** 2).sum(axis=2))
                    labels[group] = np.array(matches)[apart.argmin(axis=1)]
                else:
                    labels[group] = counter
                counter += len(matches) != 1
            changed = before != labels[rows]
            for n in {*before[changed], *labels[rows][changed]} - {0}:
                if len(own := np.flatnonzero(labels == n)):
                    clusters[n] = Cluster(centre_of(points[own]), time[own].min(), time[own].max())
                else:
                    clusters[n].emptied_at = min(clusters[n].emptied_at, end)
        if end == time.max():
            break
        end += step

    labels[np.bincount(labels)[labels] == 1] = 0
    return labels[np.argsort(order)]
