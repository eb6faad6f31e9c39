"""The report's plots, each as HTML."""

import numpy as np
from matplotlib.axes import Axes

from fieldsteps.calibration.engine.model.noise import variogram
from fieldsteps.calibration.engine.model.parameters import describe
from fieldsteps.calibration.engine.objective import Misfit
from fieldsteps.calibration.engine.search.chains import CONVERGED_BELOW
from fieldsteps.calibration.fitting import Fit
from fieldsteps.calibration.method import Calibration
from fieldsteps.calibration.result import Findings
from fieldsteps.report.plots import BLUE, COLOURS, GREY, INK, ORANGE, SKY, VERMILION, plot

_SET_COLOURS = {"calibration": INK, "evaluation": ORANGE}
_GRID = 24


def hydrograph(findings: Findings) -> str:
    simulation, shown = findings.simulation, _shown(findings)
    dates = simulation.dates[shown]
    with plot("Observed and simulated heads, with the 95% band", height=3.8) as made:
        axes = made.figure.subplots()
        bands = {"95% band": (simulation.lower, simulation.upper, SKY, 0.3)}
        if simulation.percentiles is not None:
            bands["posterior, 5–95%"] = (
                simulation.percentiles[0],
                simulation.percentiles[1],
                BLUE,
                0.35,
            )
        for name, (low, high, colour, alpha) in bands.items():
            axes.fill_between(
                dates, low[shown], high[shown], color=colour, alpha=alpha, lw=0, label=name,
                rasterized=True,
            )  # fmt: skip
        for name, heads in findings.head_sets.items():
            _dots(axes, simulation.dates[heads.days], heads.heads, name)
        axes.plot(dates, simulation.head[shown], c=BLUE, lw=0.9, label="simulated", rasterized=True)
        if findings.calibration is None and findings.head_sets:
            heads = findings.head_sets["evaluation"]
            missed = heads.outside_band(simulation)
            axes.plot(
                simulation.dates[heads.days[missed]], heads.heads[missed], "x", c=VERMILION, ms=6,
                label="outside the band", rasterized=True,
            )  # fmt: skip
        axes.set(xlabel="Date", ylabel="Head (m)", xmargin=0.01)
        made.figure.legend(loc="outside upper left", ncols=5, markerscale=2)
    return made.html


def contributions(findings: Findings) -> str:
    simulation, shown = findings.simulation, _shown(findings)
    parts = simulation.contributions
    with plot("Each driver's contribution to the head", height=0.6 + 1.15 * len(parts)) as made:
        rows = made.figure.subplots(len(parts), sharex=True, sharey=True, squeeze=False)[:, 0]
        for axes, (name, part), colour in zip(rows, parts.items(), COLOURS, strict=False):
            axes.axhline(0, c=GREY, lw=0.5)
            axes.plot(simulation.dates[shown], part[shown], c=colour, lw=0.9, rasterized=True)
            axes.set(ylabel=f"{name.capitalize()}\n(m)", xmargin=0.01)
        rows[-1].set_xlabel("Date")
    return made.html


def residuals(findings: Findings) -> str:
    simulation = findings.simulation
    with plot("Residuals over time, and their variogram", height=2.7) as made:
        over_time, by_lag = made.figure.subplots(1, 2, width_ratios=[5, 2])
        over_time.axhline(0, c=GREY, lw=0.5)
        for name, heads in findings.head_sets.items():
            errors, colour = heads.residuals(simulation), _SET_COLOURS[name]
            _dots(over_time, simulation.dates[heads.days], errors, name)
            found, lags = variogram(errors, heads.days), np.arange(366.0)
            by_lag.plot(found.lags, found.semivariances, "o", c=colour, ms=3)
            by_lag.plot(lags, found.model(lags), c=colour, lw=0.9)
        over_time.set(xlabel="Date", ylabel="Observed less simulated (m)", xmargin=0.01)
        by_lag.set(xlabel="Lag (d)", ylabel="Semivariance (m²)", ylim=(0, None))
        made.figure.legend(loc="outside upper left", ncols=2, markerscale=2)
    return made.html


def convergence(calibration: Calibration) -> str:
    with plot("The progress of the search", 4.6, 3.4) as made:
        axes = made.figure.subplots()
        for number, fit in enumerate(calibration.fits, 1):
            if fit.posterior is not None:
                axes.plot(*fit.posterior.history.T, label="largest R̂")
                axes.axhline(CONVERGED_BELOW, c=GREY, ls="--", lw=0.8, label="converged below")
                axes.set(xlabel="Generations", ylabel="Gelman–Rubin R̂")
            elif fit.search is not None:
                evaluations, best, median = fit.search.history.T
                (line,) = axes.plot(evaluations, median, label=f"structure {number}")
                axes.plot(evaluations, best, c=line.get_color(), ls="--", lw=0.9)
                axes.set(xlabel="Evaluations", ylabel="Objective (m²)", yscale="log")
                axes.set_title("Population's median, and best so far (dashed)")
        if len(axes.lines) > 2 or calibration.fits[0].posterior:
            axes.legend()
    return made.html if axes.lines else ""


def surface(calibration: Calibration, asked: list[str]) -> str:
    """The objective about the optimum, over two parameters, with the others held there."""
    number = int(np.argmax([set(asked) <= set(fit.space.names) for fit in calibration.fits]))
    fit = calibration.fits[number]
    space = fit.space
    names = sorted(space.names, key=lambda n: (n not in asked, not n.startswith("recharge")))[:2]
    if len(names) < 2:
        return ""
    columns = [space.names.index(name) for name in names]
    points = np.tile(fit.point, (_GRID, _GRID, 1))
    for axis, column in enumerate(columns):
        reach = 0.25 * np.ptp(space.plausible[column])
        low, high = np.clip(fit.point[column] + np.array([-reach, reach]), *space.physical[column])
        points[..., column] = np.expand_dims(np.linspace(low, high, _GRID), axis)
    objective = Misfit(fit.task, fit.structure, space).objective(points.reshape(_GRID**2, -1))
    ratio = objective.reshape(_GRID, _GRID) / max(fit.objective, 1e-12)
    largest = max(np.nan_to_num(ratio).max(), 1.1)
    levels = np.unique((1 + np.geomspace(min(0.05, (largest - 1) / 100), largest - 1, 8)).round(3))
    grid, best = space.natural(points), space.natural(fit.point)[columns]
    with plot("The objective over two parameters", 4.6, 3.4) as made:
        axes = made.figure.subplots()
        filled = axes.contourf(
            *(grid[..., column] for column in columns), ratio, levels, cmap="viridis_r",
            norm="log", extend="both",
        )  # fmt: skip
        bar = made.figure.colorbar(filled, ticks=levels, format="{x:.3g}")
        bar.set_label("Objective, as a multiple of the best")
        bar.minorticks_off()
        axes.plot(*best, "+", c=INK, ms=9)
        axes.set(xlabel=_with_unit(names[0]), ylabel=_with_unit(names[1]))
        axes.set_title(f"Response surface of structure {number + 1}")
    return made.html


def posterior(fit: Fit) -> str:
    assert fit.posterior is not None
    space, rows = fit.space, -(-len(fit.space.names) // 4)
    with plot("Each parameter's posterior distribution", height=0.2 + 1.3 * rows) as made:
        for column, name in enumerate(space.names):
            axes = made.figure.add_subplot(rows, 4, column + 1)
            counts, edges = np.histogram(fit.posterior.samples[:, column], 30)
            axes.stairs(counts / counts.sum(), edges, fill=True, color=SKY)
            axes.axvline(fit.point[column], c=INK, lw=0.9)
            axes.locator_params(nbins=3)
            if space.logarithmic[column]:
                axes.xaxis.set_major_formatter(lambda x, _: f"{float(f'{10**x:.3g}'):g}")
            axes.set_xlabel(_with_unit(name), fontsize=8)
            axes.set(yticks=[], ylabel="" if column % 4 else "Density")
    return made.html


def _shown(findings: Findings) -> slice:
    """The days to plot: a calibration's warm-up is left out."""
    if findings.calibration is None:
        return slice(None)
    return slice(min(heads.days[0] for heads in findings.head_sets.values()), None)


def _dots(axes: Axes, dates: np.ndarray, values: np.ndarray, name: str) -> None:
    size = 2.2 if len(dates) > 1500 else 4.5
    colour = _SET_COLOURS[name]
    axes.plot(
        dates,
        values,
        ".",
        c=colour,
        ms=size,
        mew=0,
        zorder=3,
        label=f"{name} heads",
        rasterized=True,
    )


def _with_unit(name: str) -> str:
    return f"{name} ({unit})" if (unit := describe(name).unit) else name
