"""The hydrograph, drawn and zoomable, in the user's own terms."""

from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fieldsteps.arrays import Floats, Times
from fieldsteps.calibration.inputs.heads import HeadScale
from fieldsteps.calibration.inputs.series import DAY
from fieldsteps.calibration.report.tables import without_pumping
from fieldsteps.calibration.result import CalibrationResult
from fieldsteps.report.plots import BLUE, GREY, INK, ORANGE, SKY, VERMILION, plot
from fieldsteps.report.scripts import library_file, own_file

SET_COLOURS = {"calibration": INK, "evaluation": ORANGE}


class Marks(NamedTuple):
    name: str
    dates: Times
    heads: Floats
    colour: str
    is_crossed: bool = False


def scripts() -> list[Markup]:
    library = [
        library_file("bokeh", f"server/static/js/{n}.min.js") for n in ["bokeh", "bokeh-api"]
    ]
    return [*library, own_file("calibration/report/hydrograph.js")]


def shown_days(result: CalibrationResult) -> slice:
    """The days to plot: a calibration's warm-up is left out."""
    if result.calibration is None:
        return slice(None)
    return slice(min(heads.days[0] for heads in result.head_sets.values()), None)


def marks(result: CalibrationResult) -> list[Marks]:
    """The observed heads, in the groups that the hydrograph tells apart."""
    outliers = result.screened.outliers
    simulation, metres = result.simulation, result.record.heads.scale.metres
    groups = []
    for name, heads in result.head_sets.items():
        dates = simulation.dates[heads.days]
        groups.append(Marks(f"{name} heads", dates, heads.heads / metres, SET_COLOURS[name]))
        if result.calibration is None and name == "evaluation":
            missed = heads.outside_band(simulation)
            groups.append(
                Marks("outside the band", dates[missed], heads.heads[missed] / metres, INK, True)
            )
    days = outliers.times.astype("datetime64[D]")
    groups.append(Marks("outliers", days, outliers.values / metres, VERMILION, True))
    _, read_on, levels = result.screened.daily
    jumps = np.isin(read_on, result.screened.doubted)
    groups.append(Marks("doubtful jump", read_on[jumps], levels[jumps] / metres, VERMILION))
    return [group for group in groups if len(group.dates)]


def zoomable(result: CalibrationResult) -> dict[str, Any]:
    """What ``hydrograph.js`` draws."""
    simulation, shown, scale = (
        result.simulation,
        shown_days(result),
        result.record.heads.scale,
    )
    start = simulation.dates[shown][0]
    lower, upper = scale.band(simulation.lower[shown], simulation.upper[shown])
    series = {"simulated": simulation.head[shown] / scale.metres, "lower": lower, "upper": upper}
    if (unpumped := without_pumping(result)) is not None:
        series["unpumped"] = unpumped[shown] / scale.metres
    observed = [
        {
            "name": group.name,
            "days": ((group.dates - start) // DAY).tolist(),
            "heads": group.heads.round(3).tolist(),
            "colour": group.colour,
            "crossed": group.is_crossed,
        }
        for group in marks(result)
    ]
    return {name: values.round(3).tolist() for name, values in series.items()} | {
        "start": int(start.astype("datetime64[ms]").astype(np.int64)),
        "observed": observed,
        "limits": _limits(lower, upper),
        "label": _label(scale),
        "is_depth": scale.is_depth,
        "line": BLUE,
        "band": SKY,
        "faint": GREY,
    }


def drawn(result: CalibrationResult) -> Figure:
    simulation, shown, scale = (
        result.simulation,
        shown_days(result),
        result.record.heads.scale,
    )
    dates = simulation.dates[shown]
    lower, upper = scale.band(simulation.lower[shown], simulation.upper[shown])
    with plot("Observed and simulated heads, with the 95% band", height=3.8) as figure:
        axes = figure.subplots()
        band(axes, dates, (lower, upper), SKY, "95% band")
        if simulation.percentiles is not None:
            band(
                axes, dates, scale.band(*simulation.percentiles[:, shown]), BLUE, "posterior, 5–95%"
            )
        heads = simulation.head[shown] / scale.metres
        axes.plot(dates, heads, c=BLUE, lw=0.9, label="simulated", rasterized=True)
        if (unpumped := without_pumping(result)) is not None:
            heads = unpumped[shown] / scale.metres
            axes.plot(dates, heads, c=GREY, lw=0.7, label="without pumping", rasterized=True)
        for group in marks(result):
            # A wild spike is drawn at the edge, so that it does not flatten the rest.
            heads = (
                group.heads.clip(*_limits(lower, upper))
                if group.name == "outliers"
                else group.heads
            )
            dots(axes, group._replace(heads=heads))
        head_axis(axes, scale)
        figure.legend(loc="outside upper left", ncols=6, markerscale=1.5)
    return figure


def dots(axes: Axes, group: Marks) -> None:
    size = 5 if group.is_crossed else 2.2 if len(group.dates) > 1500 else 4.5
    marker, edge = ("x", 1) if group.is_crossed else (".", 0)
    (line,) = axes.plot(group.dates, group.heads, marker, c=group.colour, ms=size, mew=edge)
    line.set(label=group.name, zorder=3, rasterized=True)


def band(axes: Axes, dates: Times, edges: tuple[Floats, Floats], colour: str, name: str) -> None:
    axes.fill_between(dates, *edges, color=colour, alpha=0.3, lw=0, label=name, rasterized=True)


def _limits(lower: Floats, upper: Floats) -> tuple[float, float]:
    reach = upper.max() - lower.min()
    return float(lower.min() - reach), float(upper.max() + reach)


def _label(scale: HeadScale) -> str:
    return f"{'Depth to water' if scale.is_depth else 'Head'} ({scale.unit})"


def head_axis(axes: Axes, scale: HeadScale) -> None:
    axes.set(ylabel=_label(scale), xmargin=0.01)
    axes.yaxis.set_inverted(scale.is_depth)
