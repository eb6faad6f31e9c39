"""A calibrated model: all that is needed to simulate, with or without heads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.band import Band
from fieldsteps.calibration.engine.model.simulation import (
    Anchors,
    Forcing,
    Simulator,
    Values,
    lane_groups,
)
from fieldsteps.calibration.engine.model.structure import Structure
from fieldsteps.calibration.engine.objective import Task


@dataclass(frozen=True)
class Member:
    """A structure with its parameters and anchors, which have a value for each draw."""

    structure: Structure
    values: Values
    anchors: Anchors

    @classmethod
    def anchored(cls, structure: Structure, values: Values, task: Task) -> "Member":
        """Work out the anchors that the calibration heads imply."""
        simulator, groups = Simulator(structure, task.forcing), []
        for lanes, count in lane_groups(len(values["recharge_gain"])):
            anchors: Anchors = {}
            some = {name: x[lanes] for name, x in values.items()}
            parts = simulator.contributions(some, anchors)
            anchors |= {f"{name} head": x[task.days].mean(axis=0) for name, x in parts.items()}
            anchors["datum"] = np.zeros(len(lanes))
            heads = _combine(simulator, parts, some, anchors)
            anchors["datum"] = task.heads.mean() - heads[task.days].mean(axis=0)
            groups.append({name: x[:count] for name, x in anchors.items()})
        joined = {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}
        return cls(structure, values, joined)

    def simulate(self, forcing: Forcing, draws: int = 0) -> tuple[Floats, dict[str, Floats]]:
        """Heads, days by draws (all, by default), and each driver's mean contribution."""
        draws = draws or len(self.anchors["datum"])
        simulator, heads, totals = Simulator(self.structure, forcing), [], dict[str, Floats]()
        for lanes, count in lane_groups(draws):
            values, anchors = (
                {name: x[lanes] for name, x in group.items()}
                for group in [self.values, self.anchors]
            )
            parts = simulator.contributions(values, anchors)
            heads.append(_combine(simulator, parts, values, anchors)[:, :count])
            for name, part in parts.items():
                totals[name] = totals.get(name, 0) + part[:, :count].sum(axis=1) / draws
        return np.hstack(heads), totals


def _combine(
    simulator: Simulator, parts: dict[str, Floats], values: Values, anchors: Anchors
) -> Floats:
    """The heads that the parts add up to. The parts become departures from their usual size.

    Pumping stays the whole drawdown, and the threshold's effect becomes one more part.
    """
    departures = {name: part - anchors[f"{name} head"] for name, part in parts.items()}
    parts |= {name: part for name, part in departures.items() if name != "pumping"}
    heads = np.ascontiguousarray(sum(departures.values()))
    if "threshold" in simulator.structure:
        straight = heads.copy()
        simulator.bend(heads, np.zeros(heads.shape[1]), values)
        parts["threshold"] = heads - straight
    return heads + anchors["datum"]


class Simulation(NamedTuple):
    """Daily series in metres."""

    dates: np.ndarray
    head: Floats
    lower: Floats
    upper: Floats
    #: The posterior's 5th and 95th percentiles, after DREAM.
    percentiles: Floats | None
    contributions: dict[str, Floats]

    def last_days(self, days: int) -> "Simulation":
        dates, head, lower, upper = (x[-days:] for x in self[:4])
        percentiles = None if self.percentiles is None else self.percentiles[:, -days:]
        parts = {name: part[-days:] for name, part in self.contributions.items()}
        return Simulation(dates, head, lower, upper, percentiles, parts)


@dataclass(frozen=True)
class FittedModel:
    #: Several members are averaged. A lone one with many draws is a posterior.
    members: list[Member]
    band: Band
    #: The forcing that came with the heads. It warms up any later forcing that joins on to it.
    history: Forcing
    #: The units that the heads, rain and evaporation came in.
    units: Mapping[str, str]

    def simulate(self, forcing: Forcing) -> Simulation:
        runs = [member.simulate(forcing) for member in self.members]
        heads = np.hstack([heads for heads, _ in runs])
        contributions: dict[str, Floats] = {}
        for name, part in (item for _, parts in runs for item in parts.items()):
            contributions[name] = contributions.get(name, 0) + part / len(runs)
        head, percentiles = heads.mean(axis=1), None
        if heads.shape[1] > len(runs):
            quantiles = np.percentile(heads, [5, 50, 95], axis=1)
            head, percentiles = quantiles[1], quantiles[::2]
        half = self.band.half_width(head, heads.std(axis=1))
        return Simulation(forcing.dates, head, head - half, head + half, percentiles, contributions)
