"""The avian report: which sites are active now, where they are and when they were used."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from fieldsteps.avian.inputs.times import DAY
from fieldsteps.avian.report.tables import as_geojson, cluster_table
from fieldsteps.avian.result import AvianResult
from fieldsteps.avian.sites import Sites
from fieldsteps.files.writing import csv_bytes
from fieldsteps.outcome import Outcome
from fieldsteps.report.page import render_page
from fieldsteps.report.plots import BLUE, INK, PALE, VERMILION, plot

_MOST_ROWS = 500
_MOST_TIMELINE_ROWS = 40
_MOST_NAMED = 30
_MOST_BACKGROUND_FIXES = 30_000
_KM_PER_DEGREE = 111.2


def make_artifacts(outcome: Outcome[AvianResult]) -> dict[str, bytes]:
    findings = outcome.result.findings
    labels = {"clust_id": findings.ids, "status": np.where(findings.is_active, "active", "closed")}
    if findings.succession:
        labels["change"] = findings.succession.changes
    table = cluster_table(findings.sites, labels, findings.clustering.end)
    return {
        "clusters.csv": csv_bytes(table),
        "clusters.geojson": as_geojson(table),
        "previous.parquet": findings.memory(),
        "report.html": make_report(outcome, table, findings.sites),
    }


def make_report(outcome: Outcome, table: pd.DataFrame, sites: Sites) -> bytes:
    recent = table.sort_values(["last_time", "fixes"], ascending=False, kind="stable")
    is_active = recent["status"] == "active"
    return render_page(
        "avian/report/report.html",
        outcome=outcome,
        active=_for_reading(recent[is_active][:_MOST_ROWS]),
        closed=_for_reading(recent[~is_active][:_MOST_ROWS]),
        is_cut=max(is_active.sum(), (~is_active).sum()) > _MOST_ROWS,
        most_rows=_MOST_ROWS,
        maps=_maps(recent, sites) if len(table) else [],
        timeline=_timeline(recent[:_MOST_TIMELINE_ROWS], sites) if len(table) else None,
        timeline_rows=min(len(table), _MOST_TIMELINE_ROWS),
    )


def _for_reading(rows: pd.DataFrame) -> pd.DataFrame:
    shares = rows.filter(regex="^share_").rename(columns=lambda name: name.removeprefix("share_"))
    columns = {"Cluster": rows["clust_id"]}
    if "change" in rows:
        columns["Since last run"] = rows["change"]
    columns |= {
        "Days since last fix": rows["days_since_last_fix"].round(1),
        "Latitude, longitude": [
            f"{lat:.5f}, {lon:.5f}" for lat, lon in rows[["lat", "lon"]].values
        ],
        "Birds": rows["birds"],
        "Visits": rows["visits"],
        "Fixes": rows["fixes"],
        "Active days": rows["active_days"],
        "Radius (m)": rows["radius_m"].round(),
    }
    if len(shares.columns):
        columns["Behaviour"] = [
            ", ".join(
                f"{name} {share:.0%}" for share, name in sorted(pairs, reverse=True)[:3] if share
            )
            for pairs in (zip(row, shares.columns, strict=True) for row in shares.values)
        ]
    columns |= {
        "First fix (UTC)": rows["first_time"].dt.strftime("%Y-%m-%d %H:%M"),
        "Last fix (UTC)": rows["last_time"].dt.strftime("%Y-%m-%d %H:%M"),
        "Names": [names if len(names) <= 60 else names[:59] + "…" for names in rows["bird_names"]],
    }
    return pd.DataFrame(columns)


def _maps(recent: pd.DataFrame, sites: Sites) -> list[str]:
    """All clusters over the fixes and, if they are only a corner of that, the active ones."""
    fixes = sites.fixes
    sample = fixes.points[:: 1 + len(fixes.points) // _MOST_BACKGROUND_FIXES]
    longitude, latitude = fixes.space.to_degrees(sample)
    # Measured from the birds' own mean longitude, a track over the date line stays in one piece.
    middle = np.degrees(np.angle(np.exp(1j * np.radians(longitude)).mean()))
    longitude = (longitude - middle + 180) % 360 + middle - 180
    recent = recent.assign(lon=(recent["lon"] - middle + 180) % 360 + middle - 180)
    active = recent[recent["status"] == "active"]
    views = {"All clusters": np.concatenate([recent[["lon", "lat"]], np.c_[longitude, latitude]])}
    if len(active) and _extent(active[["lon", "lat"]].values) < _extent(views["All clusters"]) / 3:
        views = {"Active clusters": active[["lon", "lat"]].values} | views

    maps: list[str] = []
    for title, shown in views.items():
        size = (7.5, 5.6) if len(views) == 1 else (5.0, 4.6)
        with plot(f"Map: {title.lower()}", *size) as made:
            axes = made.figure.subplots()
            axes.plot(longitude, latitude, ".", ms=2, mew=0, color="#b9c1ca", rasterized=True)
            _draw_clusters(axes, recent)
            _frame_map(axes, shown, size[0] / size[1] * 1.05)
            if not maps:
                _name_clusters(axes, active)
            axes.set_title(title)
        maps.append(made.html)
    return maps


def _extent(places: np.ndarray) -> float:
    return float(np.ptp(places, axis=0).max())


def _draw_clusters(axes: Axes, recent: pd.DataFrame) -> None:
    looks: dict[str, dict[str, Any]] = {
        "closed": {"facecolors": "none", "edgecolors": BLUE, "linewidths": 0.7},
        "active": {"facecolors": VERMILION, "edgecolors": "white", "linewidths": 0.5},
    }
    largest = 160 if len(recent) < 1000 else 30
    for status, look in looks.items():
        rows = recent[recent["status"] == status].nlargest(_MOST_BACKGROUND_FIXES, "fixes")
        sizes = largest * (0.1 + np.sqrt(rows["fixes"] / recent["fixes"].max()))
        axes.scatter(
            rows["lon"], rows["lat"], sizes, zorder=3, rasterized=len(rows) > 500, **look
        )  # fmt: skip
        axes.scatter([], [], 40, label=status, **look)
    axes.plot([], [], ".", color="#b9c1ca", label="fixes")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0, columnspacing=1)


def _frame_map(axes: Axes, shown: np.ndarray, shape: float) -> None:
    """Set limits that hold the places at equal scale both ways, and add a scale bar."""
    low, high = shown.min(axis=0), shown.max(axis=0)
    (east, north), (width, height) = (low + high) / 2, high - low
    squeeze = max(np.cos(np.radians(north)), 0.02)
    half = 0.56 * max(height, width * squeeze / shape, 0.01)
    across = half * shape / squeeze
    axes.set(xlim=(east - across, east + across), ylim=(north - half, north + half))
    axes.set(aspect=1 / squeeze, xlabel="Longitude (°E)", ylabel="Latitude (°N)")
    axes.locator_params(nbins=5)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{(x + 180) % 360 - 180:.7g}"))
    rough = half * _KM_PER_DEGREE / 2
    decade = 10 ** np.floor(np.log10(rough))
    km = decade * max(step for step in (1, 2, 5) if step == 1 or step * decade <= rough)
    left, bottom = east - 0.94 * across, north - 0.94 * half
    axes.plot([left, left + km / _KM_PER_DEGREE / squeeze], [bottom] * 2, color=INK, zorder=4)
    axes.annotate(f"{km:,g} km", (left, bottom), (0, 4), textcoords="offset points", size=8)


def _name_clusters(axes: Axes, active: pd.DataFrame) -> None:
    """Name the most recent sites, leaving out a name that would overlap another."""
    spacing = np.array([0.09 * np.ptp(axes.get_xlim()), 0.035 * np.ptp(axes.get_ylim())])
    named: list[np.ndarray] = []
    for name, *place in active[["clust_id", "lon", "lat"]][:_MOST_ROWS].values:
        spot = np.array(place, float)
        if len(named) < _MOST_NAMED and all((abs(spot - o) > spacing).any() for o in named):
            named.append(spot)
            axes.annotate(name, tuple(spot), (5, 4), textcoords="offset points", size=8, zorder=5)


def _timeline(rows: pd.DataFrame, sites: Sites) -> str:
    stops = np.cumsum(sites.sizes)
    with plot("Timeline of the most recent clusters", 9, 1 + 0.17 * len(rows)) as made:
        axes = made.figure.subplots()
        for line, (cluster, status) in enumerate(rows["status"].items()):
            members = sites.members[stops[cluster] - sites.sizes[cluster] : stops[cluster]]
            days = np.unique(sites.fixes.times[members] // DAY)
            breaks = np.flatnonzero(np.diff(days) > 1)
            first, last = np.append(days[0], days[breaks + 1]), np.append(days[breaks], days[-1])
            axes.hlines(line, days[0], days[-1] + 1, color=PALE, linewidth=1)
            colour = VERMILION if status == "active" else BLUE
            axes.hlines(np.full(len(first), line), first, last + 1, color=colour, linewidth=7)
        for status, colour in [("active", VERMILION), ("closed", BLUE)]:
            axes.plot([], [], color=colour, linewidth=6, label=status)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
        axes.xaxis_date()
        axes.set_yticks(range(len(rows)), rows["clust_id"], size=8)
        axes.set(ylim=(len(rows) - 0.3, -0.7), xlabel="Days with a fix (UTC)", ylabel="Cluster")
    return made.html
