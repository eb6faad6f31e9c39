"""The daily series that drive the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fieldsteps.arrays import Floats, Times

#: The model's own series and contributions. No pump or driver may take one of these names.
RESERVED = {"rain", "evaporation", "river", "recharge", "threshold", "trend"}
RESERVED |= {"climate", "unexplained"}


@dataclass(frozen=True)
class Forcing:
    """Daily series by name. All end on the day ``last``.

    ``rain`` and ``evaporation`` (mm/d) and ``temperature`` (°C) are equally long. ``river`` (m),
    the pumps (m³/d) and the drivers (any unit) may start on other days.
    """

    series: Mapping[str, Floats]
    last: np.datetime64
    #: The series that are pumped bores, each with its distance in metres if that is known.
    pumps: Mapping[str, float | None] = field(default_factory=dict)
    #: The series that may raise or lower the head, such as air pressure or irrigation.
    drivers: tuple[str, ...] = ()

    @property
    def days(self) -> int:
        """The number of days that every series covers."""
        return min(map(len, self.series.values()))

    @property
    def dates(self) -> Times:
        return self.last + np.arange(1 - self.days, 1)

    def until(self, last: np.datetime64) -> "Forcing":
        cut = int((self.last - last).astype(int))
        series = {name: x[: len(x) - cut] for name, x in self.series.items()}
        return replace(self, series=series, last=last)

    def informative(self) -> "Forcing":
        """Without the pumps and drivers that never vary, whose effect the datum would absorb.

        Pumps with distances share an aquifer, so one that varies tells the drawdown of them all.
        """
        varying = {name for name in self.pumps if np.ptp(self.series[name])}
        is_known = any(self.pumps[name] for name in varying)
        pumps = {name: x for name, x in self.pumps.items() if name in varying or (x and is_known)}
        drivers = tuple(name for name in self.drivers if np.ptp(self.series[name]))
        return replace(self, pumps=pumps, drivers=drivers)

    def after(self, history: "Forcing") -> "Forcing":
        """This forcing, preceded by an earlier one wherever that reaches its start."""
        series = {}
        for name, own in self.series.items():
            earlier = history.series.get(name, own[:0])
            overlap = len(own) - int((self.last - history.last).astype(int))
            kept = len(earlier) - overlap if 0 <= overlap < len(earlier) else 0
            series[name] = np.concatenate([earlier[:kept], own])
        return replace(history, series=series, last=self.last)
