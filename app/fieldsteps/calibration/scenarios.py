"""The plans that a run compares, each with its ensemble of forcing, and their forecasts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldsteps.calibration.engine import outlook, scenarios
from fieldsteps.calibration.engine.band import Z95
from fieldsteps.calibration.engine.ensemble import FittedModel, Observed, Simulation
from fieldsteps.calibration.engine.estimates import Estimate
from fieldsteps.calibration.engine.forecast import Forecast
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.engine.scenarios import Difference
from fieldsteps.calibration.inputs.bore import BoreRecord
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, listing

AS_CALIBRATED, AS_GIVEN = "as calibrated", "as given"
#: Each scenario's members, which all cover the same days. A lone scenario has no name.
Plans = dict[str, list[Forcing]]


@dataclass(frozen=True)
class Scenarios:
    """The plans, and each member's simulation over the days of the table and of the outlook."""

    plans: Plans
    runs: dict[str, list[Simulation]]

    def forecasts(self, start: np.datetime64) -> dict[str, Forecast]:
        found = {name: together(runs, start) for name, runs in self.runs.items()}
        return {name: forecast for name, forecast in found.items() if len(forecast.dates)}

    def differences(self, model: FittedModel) -> dict[str, Difference]:
        """Each later plan's heads less the first's, from the day on which any of them departs."""
        if len(self.plans) < 2:
            return {}
        first, *others = (np.array([run.head for run in runs]) for runs in self.runs.values())
        paired = np.array(others) - first
        dates = next(iter(self.runs.values()))[0].dates
        days = len(dates) - int((abs(paired) > 1e-5).any(axis=(0, 1)).argmax())
        leading = [members[0] for members in self.plans.values()]
        variances = scenarios.difference_variances(model, leading, days)
        return {
            name: Difference(dates[-days:], Estimate.of(x.mean(axis=0), x.var(axis=0) + variance))
            for name, x, variance in zip(
                [*self.plans][1:], paired[..., -days:], variances, strict=True
            )
        }


def make_plans(
    record: BoreRecord,
    model: FittedModel,
    settings: CalibrationSettings,
    last_head: np.datetime64,
    is_what_if: bool,
    warnings: list[str],
) -> Plans:
    """The table's scenarios and members, with the outlook's years and the cuts."""
    plans = {
        name: [member.forcing.after(model.history) for member in members.values()]
        for name, members in record.plans.items()
    }
    _require_known_pumps(record, model, compares=bool(settings.cuts) or len(plans) > 1)
    if settings.cuts and not model.history.pumps:
        raise InputError(
            "Setting cuts needs a model with pumping. Calibrate with it, or clear cuts."
        )
    if settings.outlook:
        plans = _with_outlook(plans, record, settings.outlook, warnings)
    if (settings.cuts or settings.outlook) and (end := _end(plans)) <= last_head:
        raise InputError(
            f"Forecasts start after the last head, on {last_head}, but the forcing reaches only "
            f"{end}. Set outlook to enough months to pass that head, or give later forcing."
        )
    if settings.cuts:
        return _with_cuts(plans, settings.cuts, last_head)
    if len(plans) > 1:
        _require_difference(plans, model)
    elif is_what_if:
        (given,) = plans.values()
        return {
            AS_CALIBRATED: [scenarios.as_calibrated(x, model.history) for x in given],
            AS_GIVEN: given,
        }
    return plans


def _end(plans: Plans) -> np.datetime64:
    return next(iter(plans.values()))[0].last


def _require_known_pumps(record: BoreRecord, model: FittedModel, compares: bool) -> None:
    """A pump that the model lacks would seem to make no difference."""
    left_out = [x for x in record.forcing.pumps if compares and x not in model.history.pumps]
    # An earlier release's model does not say which pumps it was meant to lack.
    unread = record.unread_pumps if compares or model.parameter_errors else []
    if unknown := unread + [name for name in left_out if record.rates(name).any()]:
        others = (
            "list only the other bores in pumps"
            if model.history.pumps
            else "set pumping_column to none"
        )
        raise InputError(
            f"The model has no drawdown for {listing(map(repr, unknown))}, so it cannot say what "
            "that pumping would do. Calibrate with rates that vary, or with the distance in pumps "
            f"beside that of a bore whose rates do. To go on without it, {others}."
        )


def _require_difference(plans: Plans, model: FittedModel) -> None:
    def used(members: list[Forcing]) -> bytes:
        return b"".join(x.series[name].tobytes() for x in members for name in model.series)

    if len(set(map(used, plans.values()))) == 1:
        raise InputError(
            f"The scenarios ({listing(plans, 4)}) do not differ in any series that the model has "
            f"({listing(model.series)}) by {_end(plans)}. Calibrate with the series in which "
            "they differ, or set outlook to reach the days on which they do."
        )


def _with_outlook(plans: Plans, record: BoreRecord, months: int, warnings: list[str]) -> Plans:
    if record.members:
        raise InputError(
            "The input has an ensemble of its own, and outlook would make another. Clear outlook, "
            "or leave out the members."
        )
    extended, repeated = {}, []
    for name, (forcing,) in plans.items():
        last, planned = pd.Timestamp(forcing.last), record.plans[name][""].planned
        days = (last + pd.DateOffset(months=months) - last).days
        extended[name] = outlook.past_years(forcing, days, planned)
        repeated += [pump for pump in forcing.pumps if len(planned.get(pump, [])) < days]
    if repeated:
        warnings.append(
            f"The rates ({listing(dict.fromkeys(repeated))}) end before the outlook does, so their "
            "last twelve months are repeated. To plan otherwise, give later rates."
        )
    return extended


def _with_cuts(plans: Plans, cuts: list[float], last_head: np.datetime64) -> Plans:
    if len(plans) > 1:
        raise InputError(
            f"The input has scenarios of its own ({listing(plans, 4)}), and cuts would make "
            "others. Clear cuts, or give one scenario."
        )
    (given,) = plans.values()
    cut = {
        f"cut {x:g}%": [scenarios.with_cut(one, x, last_head) for one in given] for x in cuts if x
    }
    return {"no cut": given} | cut


def simulate_plans(
    plans: Plans, model: FittedModel, observed: Observed | None, first: np.datetime64
) -> Scenarios:
    """Simulate from the day ``first``. The heads count as read under the first plan."""
    runs, actual = {}, next(iter(plans.values()))[0]
    for name, members in plans.items():
        days = int((actual.last - first).astype(int)) + 1
        own = observed and scenarios.heads_under(members[0], actual, observed, model)
        runs[name] = [run.last_days(days) for run in model.simulate_ensemble(members, own)]
    return Scenarios(plans, runs)


def together(simulations: list[Simulation], start: np.datetime64) -> Forecast:
    days = simulations[0].dates >= start
    heads = np.array([one.head[days] for one in simulations])
    upper = np.array([one.upper[days] for one in simulations])
    return Forecast(simulations[0].dates[days], heads, np.maximum((upper - heads) / Z95, 1e-6))


def median_simulation(members: list[Simulation]) -> Simulation:
    """An ensemble's median and 95% band. Contributions and recharge differ by member."""
    whole = together(members, members[0].dates[0])
    head, lower, upper = (whole.percentile(percent) for percent in [50, 2.5, 97.5])
    return Simulation(whole.dates, head, lower, upper, recharge=np.full(len(head), np.nan))
