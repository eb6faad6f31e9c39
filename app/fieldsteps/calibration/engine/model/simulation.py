"""From forcing and parameter values to heads.

    head = datum + bend(Σ responses to the drivers − centre)

Everything is computed for several parameter sets at once, each in its own lane (column).
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv

from fieldsteps.arrays import Flags, Floats, Integers, Singles
from fieldsteps.calibration.engine.model import responses
from fieldsteps.calibration.engine.model.convolution import add_response, convolve, spline
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.engine.model.stores import (
    LANES,
    VECTOR,
    Aquifer,
    Layer,
    Surface,
    run_drains,
    run_stores,
    settle,
)
from fieldsteps.calibration.engine.model.structure import Structure
from fieldsteps.compiled import kernel

#: Numbers by name, with one value for each lane.
Values = Mapping[str, Floats]
#: Averages over the calibration period. Those that are missing are worked out and filled in, and
#: handing them to a later simulation keeps it on the same footing.
Anchors = dict[str, Floats]

_CENTURY = np.array([[36_525.0]])
_FIRST_MONTH = 30


def lane_groups(count: int) -> Iterator[tuple[Integers, int]]:
    """Split parameter sets into calls: the set in each lane, and how many lanes are not padding."""
    for start in range(0, count, LANES):
        used = min(LANES, count - start)
        lanes = 1 if count == 1 else VECTOR * -(-used // VECTOR)
        yield start + np.minimum(np.arange(lanes), used - 1), used


class Component(NamedTuple):
    name: str
    #: Days by lanes.
    driver: Singles
    #: The driver's level before its record.
    level: Floats
    step_response: Callable[[Floats], Floats]


class Simulator:
    """Simulates one structure under one forcing, for up to ``stores.LANES`` parameter sets.

    It reuses its memory, so a result lasts until the next call, and threads must not share one.
    """

    def __init__(self, structure: Structure, forcing: Forcing) -> None:
        self.structure, self.forcing = structure, forcing
        self._series = {name: x.astype(np.float32) for name, x in forcing.series.items()}
        self._averages = {name: forcing.series[name].mean() for name in ["rain", "evaporation"]}
        self._memory: dict[str, NDArray[Any]] = {}

    def heads_on(self, days: Integers, values: Values, anchors: Anchors) -> Floats:
        """Heads about their datum on some days, in order, by the quick convolution."""
        lanes = len(values["recharge_gain"])
        heads = self._room("heads", len(days), lanes, np.float64)
        heads[:] = 0
        for _, driver, level, step_response in self._components(values, anchors):
            knots, times, to_weights = spline(len(driver))
            summed = self._room("summed", len(driver), lanes, np.float64)
            own_days = days + (len(driver) - self.forcing.days)
            weights = to_weights @ step_response(times)
            add_response(driver, level, knots, weights, own_days, summed, heads)
        if "threshold" in self.structure:
            self.bend(heads, heads.mean(axis=0), values)
        if "budyko" in self.structure:
            heads[:, ~self._obeys_budyko(values, anchors)] = np.nan
        return heads

    def contributions(self, values: Values, anchors: Anchors) -> dict[str, Floats]:
        """Each driver's part in the head on every day, by exact convolution."""
        parts = {}
        for name, driver, level, step_response in self._components(values, anchors):
            steps = step_response(np.arange(1.0, len(driver) + 1)[:, None])
            change = convolve(np.diff(steps, axis=0, prepend=0), driver - level)
            parts[name] = change[-self.forcing.days :] + level * step_response(_CENTURY)
        return parts

    def memories(self, values: Values) -> dict[str, float]:
        """The days that each driver takes to have 95% of its effect, for one parameter set."""
        times, found = np.geomspace(1, _CENTURY[0], 400), {}
        for name, _, _, step_response in self._components(values, {}):
            steps = np.abs(step_response(times)[:, 0])
            found[name] = float(times[np.argmax(steps >= 0.95 * steps[-1]), 0])
        if "drain" in self.structure:
            found["recharge"] += 3 * float(values["aquifer_time"][0])
        return found

    def bend(self, heads: Floats, centre: Floats, values: Values) -> None:
        """Centre summed contributions and pass them through the threshold, in place."""
        names = ["threshold_height", "threshold_ratio", "threshold_width"]
        _bend(heads, centre, *(values[name] for name in names))

    def fluxes(self, values: Values, anchors: Anchors) -> tuple[Singles, Singles]:
        """Recharge, and the evaporation that is left for groundwater to meet, in mm/d."""
        rain, evaporation = self._series["rain"], self._series["evaporation"]
        lanes = len(values["recharge_gain"])
        recharge, unmet = (self._room(name, len(rain), lanes) for name in ["recharge", "unmet"])
        if "linear" in self.structure:
            recharge[:], unmet[:] = rain[:, None], evaporation[:, None]
            return recharge, unmet

        zeros = np.zeros(lanes)
        surface = Surface(*_singles(*(values.get(name, zeros) for name in Surface._fields)))
        names = ["soil_capacity", "soil_conductivity", *Layer._fields[2:-1]]
        top = Layer(*_singles(*(values[name] for name in names), zeros))
        water = self._anchor("rain", anchors, lanes) * (1 - values["bypass_share"])
        demand = self._anchor("evaporation", anchors, lanes) * values["evaporation_factor"]
        settle(top, *_singles(water, demand))
        deep = Layer(*np.zeros((len(top), 0), np.float32))
        if "deep" in self.structure:
            names = ["deep_capacity", "deep_conductivity", "deep_exponent", "evaporation_exponent"]
            deep = Layer(*_singles(*(values[name] for name in names), zeros, zeros, zeros))
            water = top.conductivity * top.wetness**top.drainage_exponent
            demand = demand * (1 - top.wetness**top.evaporation_exponent)
            settle(deep, *_singles(water * (1 - values["interflow_share"]), demand))
            deep.wetness[:] *= values["initial_wetness"]
        top.wetness[:] *= values["initial_wetness"]
        temperature = self._series["temperature"] if "snow" in self.structure else rain[:0]
        run_stores(rain, evaporation, temperature, surface, top, deep, recharge, unmet)
        return recharge, unmet

    def _components(self, values: Values, anchors: Anchors) -> Iterator[Component]:
        def pearson(name: str, times: Floats) -> Floats:
            terms = (values[f"{name}_{term}"] for term in ["gain", "time", "shape"])
            return responses.pearson(times, *terms)

        def to_recharge(times: Floats) -> Floats:
            steps = pearson("recharge", times)
            if "slow" in self.structure:
                steps += responses.exponential(times, values["slow_gain"], values["slow_time"])
            return steps

        def to_river(times: Floats) -> Floats:
            instant = values["river_instant_share"]
            return instant * values["river_gain"] + (1 - instant) * pearson("river", times)

        def to_pumping(times: Floats) -> Floats:
            aquifer = values["transmissivity"], values["pumping_time"]
            if "theis" in self.structure:
                return responses.theis(times, *aquifer)
            return responses.hantush(times, *aquifer, values["leakage_time"])

        def steady(name: str, driver: Singles) -> tuple[str, Singles, Floats]:
            if (key := f"{name} level") not in anchors:
                anchors[key] = _column_means(driver)
            return name, driver, anchors[key]

        recharge, unmet = self.fluxes(values, anchors)
        lanes = recharge.shape[1]
        if "drain" in self.structure:
            uptake, onset = values["uptake_share"], values["drain_onset"]
            net = steady("inflow", recharge)[2] - uptake * steady("evaporation", unmet)[2]
            rates = (-np.expm1(-1 / values[name]) for name in ["aquifer_time", "drain_time"])
            aquifer = Aquifer(*_singles(*rates, onset, uptake, np.minimum(net, onset)))
            run_drains(recharge, unmet, aquifer)
        yield Component(*steady("recharge", recharge), to_recharge)
        if "evaporation" in self.structure:
            yield Component(*steady("evaporation", unmet), lambda t: -pearson("evaporation", t))
        if "river" in self.structure:
            yield Component(*steady("river", self._in_every_lane("river", lanes)), to_river)
        if self.structure & {"theis", "hantush"}:
            # Pumping has trends, so its first rates say more of earlier years than its mean does.
            level = np.full(lanes, self.forcing.series["pumping"][:_FIRST_MONTH].mean())
            yield Component("pumping", self._in_every_lane("pumping", lanes), level, to_pumping)

    def _in_every_lane(self, name: str, lanes: int) -> Singles:
        series = self._series[name]
        copies = self._room("driver", len(series), lanes)
        copies[:] = series[:, None]
        return copies

    def _anchor(self, name: str, anchors: Anchors, lanes: int) -> Floats:
        return anchors.setdefault(name, np.full(lanes, self._averages[name]))

    def _obeys_budyko(self, values: Values, anchors: Anchors) -> Flags:
        """Whether soil evaporation is within the middle 80% of catchments of this aridity."""
        rain, potential = anchors["rain"], anchors["evaporation"]
        unmet = self._room("unmet", len(self._series["rain"]), len(rain))
        share = (potential * values["evaporation_factor"] - _column_means(unmet)) / rain
        omega = 1 + 0.37 * gammaincinv(4.54, np.array([[0.1], [0.9]]))
        least, most = 1 + potential / rain - (1 + (potential / rain) ** omega) ** (1 / omega)
        return (least <= share) & (share <= most)

    def _room(self, name: str, rows: int, lanes: int, kind: Any = np.float32) -> NDArray[Any]:
        if len(self._memory.get(name, ())) < rows * lanes:
            # Rows that start on a cache line are read in half the loads.
            block = np.empty(rows * lanes + 16, kind)
            self._memory[name] = block[-block.ctypes.data % 64 // block.itemsize :]
        return self._memory[name][: rows * lanes].reshape(rows, lanes)


def _singles(*rows: Floats) -> Singles:
    return np.array(rows, np.float32)


@kernel(fastmath=True)
def _column_means(driver: Singles) -> Floats:
    means = np.zeros(driver.shape[1])
    for day in range(len(driver)):
        for j in range(len(means)):
            means[j] += driver[day, j] * (1 / len(driver))
    return means


@kernel
def _bend(heads: Floats, centre: Floats, height: Floats, ratio: Floats, width: Floats) -> None:
    """A hyperbola, whose slopes far below and far above the threshold average 1."""
    for row in range(len(heads)):
        for j in range(len(centre)):
            head = heads[row, j] - centre[j]
            kink = np.sqrt((head - height[j]) ** 2 + width[j] ** 2)
            heads[row, j] = head + (ratio[j] - 1) / (ratio[j] + 1) * kink
