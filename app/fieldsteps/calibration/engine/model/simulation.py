"""From forcing and parameter values to heads, less their datum.

    head = datum + bend(Σ components, each less its mean)

Many parameter sets are simulated at once, and results have a row for each.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.calibration.engine.model.components import (
    CLIMATE,
    PUMPING,
    Component,
    Values,
    components,
)
from fieldsteps.calibration.engine.model.convolution import (
    add_response,
    convolve,
    ramp_responses,
    spline,
)
from fieldsteps.calibration.engine.model.fluxes import Fluxes, Means, level
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.engine.model.stores import LANES, VECTOR
from fieldsteps.calibration.engine.model.structure import Structure
from fieldsteps.compiled import kernel

#: Stands in for the steady state, which Theis drawdown never reaches.
_CENTURY = np.array([[36_525.0]])
_BEND = ("threshold_height", "threshold_ratio", "threshold_width")


def lane_groups(count: int) -> Iterator[tuple[Integers, int]]:
    """Split parameter sets into calls: the set in each lane, and how many lanes are not padding."""
    for start in range(0, count, LANES):
        used = min(LANES, count - start)
        lanes = 1 if count == 1 else VECTOR * -(-used // VECTOR)
        yield start + np.minimum(np.arange(lanes), used - 1), used


def pick(values: Values, rows: Integers) -> dict[str, Floats]:
    return {name: x[rows] for name, x in values.items()}


class Simulator:
    """Simulates one structure under one forcing. Threads must not share one.

    Given ``days`` (rising positions in ``forcing.dates``), it simulates only those, by the quick
    convolution. Otherwise it simulates every day exactly, and each parameter set may have its own
    column of forcing.
    """

    def __init__(
        self, structure: Structure, forcing: Forcing, days: Integers | None = None
    ) -> None:
        self.structure, self.forcing, self.days = structure, forcing, days
        self.components = components(structure, forcing)
        self.fluxes = Fluxes(structure, forcing)
        self._climate = [one for one in self.components if one.total == CLIMATE]
        #: The other components, by the parameters that they share.
        self._others: dict[tuple[str, ...], list[Component]] = {}
        for one in self.components[len(self._climate) :]:
            self._others.setdefault(one.parameters, []).append(one)
        self._ramps: dict[str, Floats] = {}

    def heads(self, values: Values, constrained: bool = True) -> Floats:
        """Heads for any number of parameter sets. Those that break a constraint get NaN.

        A derivative moves one parameter at a time, so most components recur from set to set. Each
        is simulated once for each distinct set of its own parameters.
        """
        elsewhere = {*_BEND, *(name for names in self._others for name in names)}
        distinct, which = _distinct(values, [name for name in values if name not in elsewhere])
        blocks = []
        for lanes, used in lane_groups(len(distinct)):
            some, means = pick(values, distinct[lanes]), Means()
            block = np.sum(list(self._climate_parts(some, means).values()), axis=0)
            if constrained and "budyko" in self.structure:
                block[~self.fluxes.obey_budyko(some, means)] = np.nan
            blocks.append(block[:used])
        heads = np.concatenate(blocks)[which]
        for names, group in self._others.items():
            distinct, which = _distinct(values, names)
            some = {name: values[name][distinct] for name in names}
            block = np.sum([self._forced_part(one, some, {}) for one in group], axis=0)
            if constrained and group[0].distance:
                stored = group[0].storativity(some)
                block[(stored < 1e-6) | (stored >= 1)] = np.nan
            heads += block[which]
        heads -= heads.mean(axis=1, keepdims=True)
        if "threshold" in self.structure:
            _bend(heads, *(values[name] for name in _BEND))
        return heads

    def effects(
        self, values: Values, means: Means, read: Integers | slice = slice(None)
    ) -> tuple[Floats, dict[str, Floats]]:
        """Heads, and each component's effect on them, for up to ``LANES`` parameter sets.

        Missing means are taken over the simulated days ``read``.
        """

        def about_mean(name: str, part: Floats) -> Floats:
            return part - means.setdefault(f"{name} head", part[:, read].mean(axis=1))[:, None]

        parts = self._climate_parts(values, means)
        others = self.components[len(parts) :]
        parts |= {one.name: self._forced_part(one, values, means) for one in others}
        effects = {name: about_mean(name, part) for name, part in parts.items()}
        heads = np.ascontiguousarray(np.sum(list(effects.values()), axis=0))
        effects |= {one.name: parts[one.name] for one in others if one.from_zero}
        if "threshold" in self.structure:
            # A threshold makes effects non-additive. The other components share the difference
            # between the head with and without them, and the climate gets the rest.
            stress = sum((effects[one.name] for one in others), np.zeros_like(heads))
            natural = heads - stress
            for series in [heads, natural]:
                _bend(series, *(values[name] for name in _BEND))
            slope = np.divide(
                heads - natural, stress, out=np.ones_like(heads), where=np.abs(stress) > 1e-9
            )
            effects |= {one.name: slope * effects[one.name] for one in others}
            straight = sum(effects[one.name] for one in self._climate)
            effects["threshold"] = about_mean("threshold", natural - straight)
        return heads, effects

    def drawdowns(self, values: Values) -> dict[str, Floats]:
        """Each pump's effect on the head before any bend, for any number of parameter sets."""
        pumps = [one for one in self.components if one.total == PUMPING]
        return {one.name: self._forced_part(one, values, {}) for one in pumps}

    def response_times(self, values: Values) -> dict[str, float]:
        """The days that each component takes to have 95% of its effect, for the first set."""
        times, found = np.geomspace(1, _CENTURY[0], 400), {}
        for one in self.components:
            steps = np.abs(one.step_response(times, values)[:, 0])
            found[one.name] = float(times[np.argmax(steps >= 0.95 * steps[-1]), 0])
        if "drain" in self.structure:
            found["recharge"] += 3 * float(values["aquifer_time"][0])
        return found

    def _climate_parts(self, values: Values, means: Means) -> dict[str, Floats]:
        fluxes, parts = self.fluxes.to_aquifer(values, means), {}
        for one in self._climate:
            flux = fluxes[one.name]
            steady = level(one.name, flux, means)
            if self.days is None:
                parts[one.name] = self._exactly(one, values, flux, steady)
                continue
            weights, gain = _knot_weights(one, values, len(flux))
            part = np.tile(steady * gain, (len(self.days), 1))
            days = self.days + (len(flux) - self.forcing.days)
            summed = self.fluxes.buffer("summed", len(steady), np.float64)
            add_response(flux, steady, spline(len(flux))[0], weights, days, summed, part)
            parts[one.name] = part.T
        return parts

    def _forced_part(self, one: Component, values: Values, means: Means) -> Floats:
        series = self.forcing.series[one.name]
        steady = series[: one.warm_up_days].mean(axis=0)
        if self.days is None:
            if one.warm_up_days is None:
                sets = len(values[one.parameters[0]])
                steady = means.setdefault(f"{one.name} level", np.full(sets, steady))
            return self._exactly(one, values, series.reshape(len(series), -1), steady)
        if one.name not in self._ramps:
            days = self.days + (len(series) - self.forcing.days)
            self._ramps[one.name] = ramp_responses(series - steady, days)
        weights, gain = _knot_weights(one, values, len(series))
        return weights.T @ self._ramps[one.name] + (steady * gain)[:, None]

    def _exactly(
        self, one: Component, values: Values, series: np.ndarray, steady: Floats
    ) -> Floats:
        times = np.vstack([np.arange(1.0, len(series) + 1)[:, None], _CENTURY])
        steps = _step_responses(one, times, values)
        change = convolve(np.diff(steps[:-1], axis=0, prepend=0), series - steady)
        return (change[-self.forcing.days :] + steady * steps[-1]).T


def _knot_weights(one: Component, values: Values, days: int) -> tuple[Floats, Floats]:
    """The response as weights for the quick convolution, and its steady gain."""
    _, times, to_weights = spline(days)
    steps = _step_responses(one, np.vstack([times, _CENTURY]), values)
    return to_weights @ steps[:-1], steps[-1]


def _step_responses(one: Component, times: Floats, values: Values) -> Floats:
    distinct, which = _distinct(values, one.parameters)
    some = {name: values[name][distinct] for name in one.parameters}
    return one.step_response(times, some)[:, which]


def _distinct(values: Values, names: Sequence[str]) -> tuple[Integers, Integers]:
    """One set of each kind that differs in some parameters, and the kind of every set."""
    kinds: dict[bytes, int] = {}
    rows = np.array([values[name] for name in names]).T.copy()
    keys = rows.view(f"V{rows[0].nbytes}").ravel().tolist()
    firsts = list(map(kinds.setdefault, keys, range(len(keys))))
    distinct = np.array(list(kinds.values()))
    return distinct, np.searchsorted(distinct, firsts)


@kernel
def _bend(heads: Floats, height: Floats, ratio: Floats, width: Floats) -> None:
    """A hyperbola, in place, whose slopes far below and far above the threshold average 1."""
    for j in range(len(heads)):
        tilt = (ratio[j] - 1) / (ratio[j] + 1)
        row, at, rounding = heads[j], height[j], width[j] ** 2
        for day in range(len(row)):
            row[day] += tilt * np.sqrt((row[day] - at) ** 2 + rounding)
