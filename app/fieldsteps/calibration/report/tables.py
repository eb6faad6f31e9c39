"""The tables of a run that are written as CSV."""

from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats
from fieldsteps.calibration.assessment import checks
from fieldsteps.calibration.engine.fit import Fit
from fieldsteps.calibration.engine.model.bounds import parameters_of
from fieldsteps.calibration.engine.model.components import components
from fieldsteps.calibration.engine.model.parameters import describe
from fieldsteps.calibration.engine.model.structure import structure_name
from fieldsteps.calibration.engine.scenarios import YEARS_OF_PUMPING, unit_drawdowns
from fieldsteps.calibration.method import Calibration
from fieldsteps.calibration.result import CalibrationResult

_DATUM_TERMS = {
    "datum": "Level about which the components move the head",
    "trend": "Steady change from the first calibration head to the last",
    "step": "Change in the datum on that day",
}


def daily(result: CalibrationResult) -> pd.DataFrame:
    """The simulation and each cause's contribution in metres, and recharge in mm."""
    simulation = result.simulation
    columns = {"head_sim": simulation.head, "head_lower": simulation.lower}
    columns["head_upper"] = simulation.upper
    if simulation.percentiles is not None:
        columns["head_p05"], columns["head_p95"] = simulation.percentiles
    columns |= {f"from_{name}": part for name, part in simulation.contributions.items()}
    if (unpumped := without_pumping(result)) is not None:
        columns["head_unpumped"] = unpumped
    assert simulation.recharge is not None
    columns["recharge"] = simulation.recharge
    if result.calibration is not None:
        _, lower, upper = result.recharge_ranges[0]
        columns["recharge_lower"] = np.minimum(lower, simulation.recharge)
        columns["recharge_upper"] = np.maximum(upper, simulation.recharge)
    if not result.has_recharge:
        columns = {name: x for name, x in columns.items() if not name.startswith("recharge")}
    table = pd.DataFrame({"date": simulation.dates} | {n: x.round(5) for n, x in columns.items()})
    return table.dropna(axis=1, how="all")


def without_pumping(result: CalibrationResult) -> Floats | None:
    """The simulated heads had no pump ever run."""
    effects = result.simulation.contributions
    pumped = [effects[name] for name in result.model.history.pumps if name in effects]
    return result.simulation.head - np.sum(pumped, axis=0) if pumped else None


def forecast(result: CalibrationResult) -> pd.DataFrame:
    tables = result.forecast_tables
    return _by_scenario(tables) if len(tables) > 1 else next(iter(tables.values()))


def scenarios(result: CalibrationResult) -> pd.DataFrame:
    """Each later scenario's head less the first's, in metres, with its 90% range."""
    names = ["difference", "difference_lower", "difference_upper"]
    return _by_scenario(
        {
            name: pd.DataFrame(
                {"date": dates} | dict(zip(names, np.round(metres, 4) + 0, strict=True))
            )
            for name, (dates, metres) in result.differences.items()
        }
    )


def _by_scenario(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables, names=["scenario"]).reset_index("scenario").reset_index(drop=True)
    return table[["date", *table.columns.drop("date")]]


def unit_drawdown(result: CalibrationResult) -> pd.DataFrame:
    """Each pump's drawdown in metres for 1,000 m³/d kept up for some years, with its 90% range."""
    rows = [
        (pump, years, *(round(1000 * float(x), 5) for x in ends))
        for pump, estimate in unit_drawdowns(result.model).items()
        for years, *ends in zip(YEARS_OF_PUMPING, *estimate, strict=True)
    ]
    return pd.DataFrame(
        rows, columns=["pump", "years", "drawdown", "drawdown_lower", "drawdown_upper"]
    )


def recharge_by_year(result: CalibrationResult) -> pd.DataFrame:
    """Rain and recharge in mm, with its 90% range, in each whole calendar year."""
    forcing, years = result.record.forcing, pd.DatetimeIndex(result.simulation.dates).year
    rain = pd.Series(forcing.series["rain"][-forcing.days :]).groupby(years)
    _, yearly = result.recharge_ranges
    table = pd.DataFrame({"year": years.unique(), "rain": rain.sum().to_numpy()})
    table["recharge"], table["recharge_lower"], table["recharge_upper"] = yearly
    is_given = (rain.size().to_numpy() >= 365) & result.has_recharge
    return table[is_given].round(1).reset_index(drop=True)


def posterior_samples(fit: Fit) -> pd.DataFrame:
    assert fit.posterior is not None
    samples = pd.DataFrame(fit.space.natural(fit.posterior.samples), columns=fit.space.names)
    samples["log_likelihood"] = fit.posterior.log_densities
    samples["chain"] = samples.index % fit.posterior.chains + 1
    return samples


def parameters(calibration: Calibration) -> pd.DataFrame:
    """Each structure's best values, with the posterior's ranges after DREAM."""
    rows = []
    for fit, member in zip(calibration.fits, calibration.members, strict=True):
        own = _parameter_rows(fit)
        sizes = np.median(member.datum_sizes, axis=0)
        for name, size in zip(fit.task.datum.names, sizes, strict=True):
            own[name] = _derived(size, "m", _DATUM_TERMS[name.split()[0]])
        structure = structure_name(fit.structure)
        rows += [{"structure": structure, "parameter": name} | row for name, row in own.items()]
    table = pd.DataFrame(rows)
    # Logarithms leave bounds like 4999.999999999999.
    table = table.map(lambda x: float(f"{x:.9g}") if isinstance(x, float) else x)
    return table[[*table.columns.drop("meaning"), "meaning"]]


def _parameter_rows(fit: Fit) -> dict[str, dict[str, Any]]:
    space, stuck, values = fit.space, checks.on_bounds(fit), fit.best_values
    bounds = dict(zip(space.names, space.natural(space.physical.T).T, strict=True))
    rows: dict[str, dict[str, Any]] = {}
    names = parameters_of(fit.structure | {"noise"}, fit.task.forcing)
    for name in filter(values.__contains__, names):
        status = "on a bound" if name in stuck else "calibrated" if name in bounds else "fixed"
        rows[name] = {"value": values[name][0], "unit": describe(name).unit, "status": status}
        rows[name] |= dict(zip(["lower_bound", "upper_bound"], bounds.get(name, ()), strict=False))
        rows[name]["meaning"] = describe(name).meaning
    for pump in components(fit.structure, fit.task.forcing):
        if pump.distance:
            stored = pump.storativity(values)[0]
            rows["storativity"] = _derived(stored, "", "Storativity of the pumped aquifer")
    if (posterior := fit.posterior) is not None:
        ranges = np.percentile(space.natural(posterior.samples), [5, 50, 95], axis=0)
        columns = dict(zip(["p05", "median", "p95"], ranges, strict=True))
        columns |= {"r_hat": posterior.r_hat, "effective_size": posterior.effective_size}
        for number, name in enumerate(space.names):
            rows[name] |= {title: column[number] for title, column in columns.items()}
    return rows


def _derived(value: float, unit: str, meaning: str) -> dict[str, Any]:
    return {"value": value, "unit": unit, "status": "derived", "meaning": meaning}
