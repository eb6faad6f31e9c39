"""A calibrated model: all that is needed to simulate, with or without heads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Flags, Floats, Times
from fieldsteps.calibration.engine.band import Z95, Band
from fieldsteps.calibration.engine.datum import Datum
from fieldsteps.calibration.engine.estimates import Moments, ParameterErrors, pool
from fieldsteps.calibration.engine.model.components import Values, components
from fieldsteps.calibration.engine.model.fluxes import Means, usual_evaporation
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.engine.model.kalman import FORECAST
from fieldsteps.calibration.engine.model.simulation import Simulator, lane_groups, pick
from fieldsteps.calibration.engine.model.stores import VECTOR
from fieldsteps.calibration.engine.model.structure import Structure, drivers_of
from fieldsteps.calibration.engine.objective import Task
from fieldsteps.calibration.engine.short_range import Residuals, ShortRange
from fieldsteps.calibration.engine.spans import Spans

#: A posterior runs a weather ensemble with only so many of its draws.
_ENSEMBLE_DRAWS = 8
#: Dates, and the heads in metres on them.
Observed = tuple[Times, Floats]


class Verdict(NamedTuple):
    #: good, fair or poor.
    word: str
    sentence: str


@dataclass(frozen=True)
class FittedStructure:
    """A structure with its parameters and means, which have a value for each draw."""

    structure: Structure
    values: Values
    means: Means
    #: Draws by terms of the datum, in metres.
    datum_sizes: Floats
    #: None in a model that an earlier release saved.
    errors: ParameterErrors | None = None

    @classmethod
    def fitted(
        cls, structure: Structure, values: Values, task: Task, errors: ParameterErrors
    ) -> "FittedStructure":
        """Work out the means and the datum that the calibration heads imply."""
        simulator, groups, sizes = Simulator(structure, task.forcing), [], []
        for lanes, count in lane_groups(len(values["recharge_gain"])):
            means = Means()
            heads = simulator.effects(pick(values, lanes), means, task.spans.days)[0]
            sizes.append(task.datum_sizes(task.heads - task.spans.pick(heads[:count])))
            groups.append(pick(means, np.arange(count)))
        joined = {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}
        return cls(structure, values, joined, np.vstack(sizes), errors)

    def simulate(self, forcing: Forcing, datum: Datum) -> tuple[Floats, dict[str, Floats], Floats]:
        """Heads, draws by days; and the mean over the draws of each effect and of recharge."""
        simulator, draws = Simulator(self.structure, forcing), len(self.datum_sizes)
        heads, totals, recharge = [], dict[str, Floats](), np.zeros(forcing.days)
        for lanes, count in lane_groups(draws):
            values, means = pick(self.values, lanes), pick(self.means, lanes)
            some, effects = simulator.effects(values, means)
            heads.append(some[:count])
            for name, effect in effects.items():
                totals[name] = totals.get(name, 0) + effect[:count].sum(axis=0) / draws
            recharge += simulator.fluxes.recharge(values, means)[:count, -forcing.days :].sum(0)
        levels = self.datum_sizes @ datum.shapes(forcing.dates)
        totals["unexplained"] = levels.mean(axis=0) - self.datum_sizes[:, 0].mean()
        return np.vstack(heads) + levels, totals, recharge / draws

    def simulate_side_by_side(self, forcing: Forcing, datum: Datum) -> Floats:
        """Heads under forcing that has a column for each lane: draws by lanes by days."""
        simulator, found = Simulator(self.structure, forcing), []
        for draw, sizes in enumerate(self.datum_sizes[:_ENSEMBLE_DRAWS]):
            lanes = np.full(forcing.series["rain"].shape[1], draw)
            heads = simulator.effects(pick(self.values, lanes), pick(self.means, lanes))[0]
            found.append(heads + sizes @ datum.shapes(forcing.dates))
        return np.array(found)


def recharge_weights(structures: Sequence[Structure]) -> Floats:
    """Recharge is averaged over the structures that keep a soil's water balance, if any do."""
    has_soil = np.array(["soil" in structure for structure in structures])
    return has_soil / has_soil.sum() if has_soil.any() else ~has_soil / len(structures)


class Simulation(NamedTuple):
    """Daily series in metres."""

    dates: Times
    head: Floats
    lower: Floats
    upper: Floats
    #: The posterior's 5th and 95th percentiles, after DREAM.
    percentiles: Floats | None = None
    contributions: Mapping[str, Floats] = {}
    #: In mm/d.
    recharge: Floats | None = None

    def last_days(self, days: int) -> "Simulation":
        head, lower, upper = (x[-days:] for x in [self.head, self.lower, self.upper])
        percentiles = None if self.percentiles is None else self.percentiles[:, -days:]
        parts = {name: part[-days:] for name, part in self.contributions.items()}
        recharge = None if self.recharge is None else self.recharge[-days:]
        return Simulation(self.dates[-days:], head, lower, upper, percentiles, parts, recharge)


@dataclass(frozen=True)
class FittedModel:
    #: Several members are averaged. A lone one with many draws is a posterior.
    members: list[FittedStructure]
    datum: Datum
    #: What the members' average left of the calibration heads. Forecasts start from these.
    residuals: Residuals
    #: Whether the simulated head follows the residuals' slow drift through the record.
    drifts: bool
    band: Band
    #: The forcing that came with the heads. It warms up any later forcing that joins on to it.
    history: Forcing
    #: The units that the series came in, and the columns that held them.
    units: Mapping[str, str]
    columns: Mapping[str, str]
    verdict: Verdict | None = None
    short_range: ShortRange | None = None
    #: Whether the heads that it is given are monthly means.
    reads_means: bool = False
    #: The last head that came with it, fitted or not. Any later history may be only a plan.
    last_read: np.datetime64 | None = None

    @property
    def series(self) -> list[str]:
        """The series that a simulation needs."""
        return needed_series([member.structure for member in self.members], self.history)

    @property
    def parameter_errors(self) -> list[tuple[Structure, ParameterErrors]]:
        """Empty for a model that an earlier release saved."""
        return [(x.structure, x.errors) for x in self.members if x.errors is not None]

    @property
    def most_recharge(self) -> float:
        """The most in mm/d that the climate allows: it leaves half the least usual evaporation."""
        series = self.history.series
        water = series["rain"].mean(keepdims=True)
        if "temperature" in series:
            factors = [
                member.values.get("snow_factor", np.ones(1)).mean() for member in self.members
            ]
            water += (np.mean(factors) - 1) * np.mean(series["rain"] * (series["temperature"] < 0))
        least = usual_evaporation(water, series["evaporation"].mean())[0]
        return float((water * (1 - least / 2))[0])

    def has_seen(self, dates: Times) -> Flags:
        """The dates of the calibration period. The oldest files know only when it was over."""
        first, last = self.datum.first, self.datum.last
        return (dates <= last) & ((dates >= first) | (first == last))

    def simulate(self, forcing: Forcing, observed: Observed | None = None) -> Simulation:
        """Days after the calibration heads start from them, or from later ``observed`` ones.

        An observed head changes only the days after the last of them, so all can test the model.
        """
        forcing = replace(self.history, series=forcing.series, last=forcing.last)
        runs = [member.simulate(forcing, self.datum) for member in self.members]
        heads = np.vstack([run[0] for run in runs])
        contributions: dict[str, Floats] = {}
        for name, part in (item for run in runs for item in run[1].items()):
            contributions[name] = contributions.get(name, 0) + part / len(runs)
        simulation, carried = self._summarise(
            heads, forcing.dates, observed, self._untested(forcing)
        )
        if self.drifts:
            # The unexplained change is measured from the first head.
            read, residuals = self.residuals
            carried = carried - self.datum.drift(residuals, read, read[:1])
        contributions["unexplained"] = contributions.pop("unexplained") + carried
        weights = recharge_weights([member.structure for member in self.members])
        recharge = weights @ np.array([run[2] for run in runs])
        return simulation._replace(contributions=contributions, recharge=recharge)

    def simulate_ensemble(
        self, forcings: Sequence[Forcing], observed: Observed | None = None
    ) -> list[Simulation]:
        """Heads and bands alone, for several forcings that cover the same days."""
        simulations, untested = [], dict[bytes, Floats]()
        keys = [b"".join(x.series[name].tobytes() for name in self.history.pumps) for x in forcings]
        for key, one in dict(zip(keys, forcings, strict=True)).items():
            untested[key] = self._untested(one)
        for lanes, count in lane_groups(len(forcings)):
            series = {
                name: np.column_stack([forcings[lane].series[name] for lane in lanes])
                for name in forcings[0].series
            }
            forcing = replace(self.history, series=series, last=forcings[0].last)
            heads = np.vstack([x.simulate_side_by_side(forcing, self.datum) for x in self.members])
            simulations += [
                self._summarise(heads[:, lane], forcing.dates, observed, untested[keys[number]])[0]
                for lane, number in enumerate(lanes[:count])
            ]
        return simulations

    def _summarise(
        self, heads: Floats, dates: Times, observed: Observed | None, untested: Floats
    ) -> tuple[Simulation, Floats]:
        """One simulation from the members' or draws' heads, and the residual that it expects."""
        head, percentiles = heads.mean(axis=0), None
        if len(heads) > len(self.members):
            quantiles = np.percentile(heads, [5, 50, 95], axis=0)
            head, percentiles = quantiles[1], quantiles[::2]
        carried, half = self._expected_residuals(head, heads.std(axis=0), dates, observed)
        half = np.hypot(half, Z95 * untested)
        head, percentiles = head + carried, None if percentiles is None else percentiles + carried
        return Simulation(dates, head, head - half, head + half, percentiles), carried

    def _expected_residuals(
        self, head: Floats, spread: Floats, dates: Times, observed: Observed | None
    ) -> tuple[Floats, Floats]:
        """The residual to expect on each day, and the band's half-width about it."""
        expected, (read, residuals) = np.zeros(len(dates)), self.residuals
        leads = np.maximum(self.datum.first - dates, 0).astype(int)
        if self.drifts:
            expected = self.datum.drift(residuals, read, dates)
            expected *= np.exp(-leads / FORECAST.slow_time)
        half = self.band.half_width(head + expected, spread, leads)
        new = self._new_residuals(head, dates, observed)
        # Forecasts start from the last calibration head, and again from the last new one.
        for later in [Residuals(read[:0], residuals[:0]), new][: 1 + bool(len(new.dates))]:
            known = self.residuals.followed_by(later)
            if not len(known.dates):
                continue
            after = dates > known.dates[-1]
            if self.reads_means:  # the last mean must not correct the days that it tests
                after = dates.astype("datetime64[M]") > known.dates[-1].astype("datetime64[M]")
            leads = (dates[after] - known.dates[-1]).astype(int)
            expected[after] = FORECAST.forecast(known.values, known.dates.astype(int), leads)
            half[after] = self.band.half_width((head + expected)[after], spread[after], leads)
            # Where the forcing starts only after that head, the soil has had no warm-up.
            if self.short_range is not None and not after[0]:
                changes = head[after] - head[~after][-1]
                soon, deviation = self.short_range.forecast(later, leads, changes)
                share = self.short_range.share(leads)
                expected[after] += share * (soon - expected[after])
                half[after] += share * (Z95 * deviation - half[after])
        return expected, half

    def _new_residuals(self, head: Floats, dates: Times, observed: Observed | None) -> Residuals:
        read, heads = observed or (dates[:0], head[:0])
        read = np.asarray(read, "datetime64[D]")
        new = (read >= dates[0]) & (read <= dates[-1]) & (read > self.datum.last)
        spans = Spans.of((read[new] - dates[0]).astype(int), dates, self.reads_means)
        return Residuals(read[new], heads[new] - spans.pick(head))

    def _untested(self, forcing: Forcing) -> Floats:
        """Each day's standard deviation of the errors that the calibration heads never met."""
        if not self.parameter_errors:
            return np.zeros(forcing.days)
        return np.hypot(self._untested_drawdown(forcing), self._unknown_start(forcing))

    def _unknown_start(self, forcing: Forcing) -> Floats:
        """After a gap, the error of starting from average conditions, as tried on the history."""
        past, best = self.history, self.members[0]
        if forcing.dates[0] <= past.last:
            return np.zeros(forcing.days)
        days = min(forcing.days, past.days // 2)
        starts = np.linspace(past.days // 4, past.days - days, VECTOR).astype(int)
        spells = starts + np.arange(days)[:, None]

        def heads(forcing: Forcing, lanes: int) -> Floats:
            values, means = (pick(x, np.zeros(lanes, int)) for x in [best.values, best.means])
            return Simulator(best.structure, forcing).effects(values, means)[0]

        cut = replace(past, series={n: x[-past.days :][spells] for n, x in past.series.items()})
        errors = heads(cut, VECTOR).T - heads(past, 1)[0][spells]
        return np.pad(np.sqrt(np.mean(errors**2, axis=1)), (0, forcing.days - days), "edge")

    def _untested_drawdown(self, forcing: Forcing) -> Floats:
        """Each day's standard deviation of the drawdown, beyond any that the calibration met.

        The datum makes up for an error in the mean drawdown only while the pumps run as they did.
        """
        if not self.history.pumps:
            return np.zeros(forcing.days)
        means, largest = self._calibrated_drawdown
        variance = self._about(self._drawdowns(forcing), means).variance
        return np.sqrt(np.maximum(variance - largest, 0))

    @cached_property
    def _calibrated_drawdown(self) -> tuple[list[Floats], float]:
        """The mean drawdowns in the calibration period, and the largest variance about them."""
        seen = self.has_seen(self.history.dates)
        drawdowns = [rows[:, seen] for rows in self._drawdowns(self.history)]
        means = [rows.mean(axis=1, keepdims=True) for rows in drawdowns]
        return means, float(self._about(drawdowns, means).variance.max())

    def _drawdowns(self, forcing: Forcing) -> list[Floats]:
        """For each structure, the pumps' summed effect: nudged parameter sets by days."""
        forcing = replace(self.history, series=forcing.series, last=forcing.last)
        days = np.arange(forcing.days)
        return [
            np.sum(
                list(Simulator(structure, forcing, days).drawdowns(errors.values).values()), axis=0
            )
            for structure, errors in self.parameter_errors
        ]

    def _about(self, drawdowns: list[Floats], means: list[Floats]) -> Moments:
        each = zip(self.parameter_errors, drawdowns, means, strict=True)
        return pool([errors.propagate(rows - mean) for (_, errors), rows, mean in each])


def needed_series(structures: Sequence[Structure], forcing: Forcing) -> list[str]:
    names = {name for structure in structures for name in drivers_of(structure) - {"pumping"}}
    names |= {one.name for structure in structures for one in components(structure, forcing)}
    return sorted(names - {"recharge"})
