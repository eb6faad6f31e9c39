"""The entry function of avian clustering."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.avian.inputs.fixes import read_fixes
from fieldsteps.avian.inputs.positions import Positions
from fieldsteps.avian.inputs.times import clock
from fieldsteps.avian.method import cluster_fixes
from fieldsteps.avian.result import Findings, name_clusters
from fieldsteps.avian.saved import read_previous
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError, counted
from fieldsteps.files.columns import columns_of, find_column, require_table
from fieldsteps.outcome import ArtifactFolder, Outcome, legacy_outcome

MOST_FIXES = 50_000_000
_LEFT_OUT = {
    "without_position": "without a position",
    "without_time": "without a time",
    "not_visible": "marked not visible",
}


def cluster_avian(
    frame: pd.DataFrame,
    settings: AvianSettings | Mapping[str, Any] | None = None,
    artifacts: ArtifactFolder = None,
) -> pd.DataFrame:
    """Find where tracked birds gather, and return ``frame`` with the column ``clust_id``.

    Each row is a fix: a bird, a time (UTC unless it has a zone) and a position. Fixes in a
    rolling window are grouped by complete linkage, so that no two of a group are more than ``d``
    metres apart, and a group continues the cluster whose centre is within ``match_thresh`` metres.
    ``clust_id`` is missing for a fix in no cluster. If ``artifacts`` names a folder, the cluster
    table and the report are written there.

    >>> fixes = pd.DataFrame(
    ...     {
    ...         "track_id": "V1",
    ...         "timestamp": pd.date_range("2024-05-01", periods=4, freq="3D"),
    ...         "lon": [16.0, 16.001, 16.0, 16.2],
    ...         "lat": [-19.0, -19.0, -19.001, -19.0],
    ...     }
    ... )
    >>> cluster_avian(fixes, {"behavsystem": False})["clust_id"].fillna("").tolist()
    ['A.1', 'A.1', 'A.1', '']
    """
    return analyse(frame, AvianSettings.parse(settings)).deliver(artifacts)


def analyse(frame: pd.DataFrame, settings: AvianSettings) -> Outcome:
    require_table(frame)
    if len(frame) > MOST_FIXES:
        raise InputError(f"The table has {len(frame):,} rows, and the limit is {MOST_FIXES:,}.")
    stated = frame.attrs.get("stated", {})
    previous = read_previous(settings.previous, settings, stated) if settings.previous else None
    fixes, positions = read_fixes(frame, settings)
    if settings.behavsystem and len(frame) and find_column(frame, ["behav"]) is None:
        raise InputError(
            f"behavsystem is on, but there is no behav column: {columns_of(frame)}. Run the "
            "Behavioural Classification for Vultures app first, or cluster all fixes by turning "
            'behavsystem off (--no-behavsystem, or "behavsystem": false in the settings).'
        )
    clustering = cluster_fixes(fixes, settings)
    findings = name_clusters(fixes, clustering, previous, settings)

    cluster_of_row = np.full(len(frame), -1)
    cluster_of_row[fixes.rows] = findings.sites.cluster_of
    labels = pd.Series([*findings.ids, ""])[:-1].array.take(cluster_of_row, allow_fill=True)
    left_out = [
        f"{n:,} {_LEFT_OUT[why]}" for why, n in fixes.left_out.items() if n and why in _LEFT_OUT
    ]
    notes = [f"Rows that stay unlabelled: {', '.join(left_out)}."] if left_out else []
    clustered = int(findings.sites.sizes.sum())
    results = _results(findings)
    has_geometry = getattr(frame, "active_geometry_name", None) is not None
    return legacy_outcome(
        "avian",
        settings,
        frame.assign(clust_id=labels),
        _headline(results, clustered, len(frame)),
        {"rows": len(frame), **fixes.left_out, **clustering.counts, "clustered": clustered},
        results,
        notes + fixes.notes + clustering.notes,
        findings.artifacts,
        None if has_geometry else partial(_points, positions),
    )


def _results(findings: Findings) -> dict[str, Any]:
    clustering, fixes = findings.clustering, findings.sites.fixes
    results: dict[str, Any] = {
        "clusters": len(findings.ids),
        "active_clusters": int(findings.is_active.sum()),
        "birds": len(np.flatnonzero(np.bincount(fixes.tracks.codes + 1))),
        "start": clock(clustering.start) if len(fixes.times) else None,
        "end": clock(clustering.end) if len(fixes.times) else None,
        "distances_on": fixes.space.name,
    }
    if findings.succession is not None:
        for change in ["new", "grown", "unchanged", "closed"]:
            results[f"{change}_since_previous"] = int((findings.succession.changes == change).sum())
        results["ended_since_previous"] = findings.ended()
    return results


def _headline(results: dict[str, Any], clustered: int, rows: int) -> str:
    if not results["clusters"]:
        return f"No cluster was found among {counted(rows, 'fix', 'fixes')}."
    new = results.get("new_since_previous")
    return (
        f"{counted(results['clusters'], 'cluster')} with {clustered:,} of {rows:,} fixes; "
        f"{results['active_clusters']:,} active at {results['end'][:16]} UTC"
        + ("." if new is None else f", {new:,} new since the previous run.")
    )


def _points(positions: Positions) -> pd.Series:
    import geopandas

    points = geopandas.GeoSeries.from_xy(positions.x, positions.y, crs=positions.crs)
    return points.where(np.isfinite(positions.x) & np.isfinite(positions.y), None)
