"""From the weather to recharge and evaporation, for up to ``stores.LANES`` parameter sets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv

from fieldsteps.arrays import Flags, Floats, Singles
from fieldsteps.calibration.engine.model.components import Values
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.engine.model.stores import (
    Aquifer,
    Layer,
    Surface,
    run_drains,
    run_stores,
    settle,
)
from fieldsteps.calibration.engine.model.structure import Structure
from fieldsteps.compiled import kernel

#: Means over the calibration period, with a value for each parameter set. Those that are missing
#: are worked out and filled in. A later simulation is handed them, so that it starts alike.
Means = dict[str, Floats]


class Fluxes:
    """Daily series in mm/d, days by lanes. Memory is reused, so they last until the next call."""

    def __init__(self, structure: Structure, forcing: Forcing) -> None:
        self.structure = structure
        names = ["rain", "evaporation", "temperature"][: 3 if "snow" in structure else 2]
        weather = np.stack([forcing.series[name] for name in names], axis=1, dtype=np.float32)
        self._weather = weather.reshape(len(weather), len(names), -1)
        self._averages = {name: forcing.series[name].mean() for name in names[:2]}
        self._memory: dict[str, NDArray[Any]] = {}

    def from_soil(self, values: Values, means: Means) -> tuple[Singles, Singles]:
        """Recharge, and the evaporation that is left for groundwater to meet."""
        lanes = len(values["recharge_gain"])
        recharge, unmet = self.buffer("recharge", lanes), self.buffer("unmet", lanes)
        if "linear" in self.structure:
            recharge[:], unmet[:] = self._weather[:, 0], self._weather[:, 1]
            return recharge, unmet

        for name, average in self._averages.items():
            means.setdefault(name, np.full(lanes, average))
        zeros = np.zeros(lanes)
        surface = Surface(*_singles(*(values.get(name, zeros) for name in Surface._fields)))
        names = ["soil_capacity", "soil_conductivity", *Layer._fields[2:-1]]
        top = Layer(*_singles(*(values[name] for name in names), zeros))
        water = means["rain"] * (1 - values["bypass_share"])
        demand = means["evaporation"] * values["evaporation_factor"]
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
        run_stores(self._weather, surface, top, deep, recharge, unmet)
        return recharge, unmet

    def to_aquifer(self, values: Values, means: Means) -> dict[str, Singles]:
        """The series that the climate's components respond to."""
        recharge, unmet = self.from_soil(values, means)
        if "drain" in self.structure:
            uptake, onset = values["uptake_share"], values["drain_onset"]
            net = level("inflow", recharge, means) - uptake * level("evaporation", unmet, means)
            rates = (-np.expm1(-1 / values[name]) for name in ["aquifer_time", "drain_time"])
            aquifer = Aquifer(*_singles(*rates, onset, uptake, np.minimum(net, onset)))
            run_drains(recharge, unmet, aquifer)
        return {"recharge": recharge, "evaporation": unmet}

    def recharge(self, values: Values, means: Means) -> Floats:
        """The soil's drainage, sets by days. Without a soil, rain less the fitted evaporation."""
        recharge, unmet = self.from_soil(values, means)
        if "linear" not in self.structure:
            return recharge.T.astype(float)
        share = values.get("evaporation_gain", 0) / values["recharge_gain"]
        return (recharge - (share + values.get("uptake_share", 0)) * unmet).T

    def obey_budyko(self, values: Values, means: Means) -> Flags:
        """Whether the last call's soil evaporation is usual for the climate."""
        rain, potential = means["rain"], means["evaporation"]
        unmet = _column_means(self.buffer("unmet", len(rain)))
        share = (potential * values["evaporation_factor"] - unmet) / rain
        least, most = usual_evaporation(rain, potential)
        return (least <= share) & (share <= most)

    def buffer(self, name: str, lanes: int, kind: Any = np.float32) -> NDArray[Any]:
        size = len(self._weather) * lanes
        if len(self._memory.get(name, ())) < size:
            # Rows that start on a cache line are read in half the loads.
            block = np.empty(size + 16, kind)
            self._memory[name] = block[-block.ctypes.data % 64 // block.itemsize :]
        return self._memory[name][:size].reshape(-1, lanes)


def usual_evaporation(rain: Floats, potential: Floats) -> Floats:
    """Rows of the least and most share of the rain that evaporates, in 80% of like catchments.

    The distribution of Fu's ω is that of Greve et al. (2015), as in HydroSight.
    """
    omega = 1 + 0.37 * gammaincinv(4.54, np.array([[0.1], [0.9]]))
    return 1 + potential / rain - (1 + (potential / rain) ** omega) ** (1 / omega)


def level(name: str, flux: Singles, means: Means) -> Floats:
    """The steady level that a flux is taken to have had before its record."""
    if (key := f"{name} level") not in means:
        means[key] = _column_means(flux)
    return means[key]


def _singles(*rows: Floats) -> Singles:
    return np.array(rows, np.float32)


@kernel(fastmath=True)
def _column_means(flux: Singles) -> Floats:
    means = np.zeros(flux.shape[1])
    for day in range(len(flux)):
        for j in range(len(means)):
            means[j] += flux[day, j] * (1 / len(flux))
    return means
