"""A network's figures: the map, and drawdown against distance."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from fieldsteps.calibration.network.result import COLOURS, NetworkResult
from fieldsteps.report.plots import INK, Drawings, plot, stretch_at

#: The legend names at most this many pumps, and beyond it they share a colour.
_MOST_PUMPS = 7


def drawings(result: NetworkResult) -> Drawings:
    found: Drawings = {}
    if any(bore.place for bore in result.bores):
        found["map"] = partial(_map, result)
    if len(pairs := result.drawdowns()):
        found["drawdown"] = partial(_drawdown, pairs)
    return found


def _map(result: NetworkResult) -> Figure:
    table = result.table().dropna(subset="lon")
    with plot(f"The status on {result.day}", 7, 5) as figure:
        axes = figure.subplots()
        for status, colour in COLOURS.items():
            if len(some := table[table["status"] == status]):
                axes.scatter(some["lon"], some["lat"], c=colour, ec=INK, lw=0.5, label=status)
        axes.set(xlabel="Longitude", ylabel="Latitude", title=figure.get_label())
        axes.set_aspect(stretch_at(table["lat"].to_numpy()), "datalim")
        figure.legend(loc="outside right upper")
    return figure


def _drawdown(pairs: pd.DataFrame) -> Figure:
    """A drawdown that the heads do not determine shows as its range alone."""
    pumps = pairs["driver"].where(np.full(len(pairs), pairs["driver"].nunique() <= _MOST_PUMPS))
    with plot("Each pump's mean drawdown against its distance, with 90% ranges", 5, 3.6) as figure:
        axes, is_many, dots = figure.subplots(), len(pairs) > 300, {}
        for name, some in pairs.groupby(pumps.fillna("")):
            sure = some[some["determined"]]
            (dots[name],) = axes.plot(
                sure["distance"], -sure["mean"], "o", ms=4, rasterized=is_many
            )
            ends = -some["mean_upper"], -some["mean_lower"]
            colour = dots[name].get_color()
            axes.vlines(some["distance"], *ends, colour, lw=1, alpha=0.6, rasterized=is_many)
        axes.set(xscale="log", xlabel="Distance from the pump (m)", ylabel="Mean drawdown (m)")
        axes.xaxis.set_major_locator(LogLocator(subs=[1, 3]))
        if (deepest := -pairs["mean_lower"][pairs["determined"]].min()) > 0:
            axes.set_ylim(0, 1.15 * deepest)
        axes.invert_yaxis()
        if len(dots) > 1:
            figure.legend(dots.values(), dots, loc="outside upper left", ncols=4)
    return figure
