"""Which parameters a structure calibrates, and within what ranges."""

from collections.abc import Mapping

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.model.parameters import PARAMETERS, Range
from fieldsteps.calibration.engine.model.simulation import Forcing
from fieldsteps.calibration.engine.model.structure import Structure

#: What a user asked of some parameters: a fixed value, or bounds.
Wishes = Mapping[str, float | Range]


def parameters_of(structure: Structure) -> list[str]:
    """The parameters that a structure's simulation reads."""
    parts = {"", *structure} | ({"pumping"} if structure & {"theis", "hantush"} else set())
    return [name for name, parameter in PARAMETERS.items() if parameter.part in parts]


def record_scales(heads: Floats, forcing: Forcing) -> dict[str | None, float]:
    """The sizes by which ranges are multiplied, so that they suit any bore."""
    head = float(heads.std())
    river, pumping = (
        float(np.std(forcing.series.get(name, 0))) or 1.0 for name in ["river", "pumping"]
    )
    return {
        None: 1.0,
        "head": head,
        "head per river": head / river,
        "pumping per head": pumping / head,
    }


class Space:
    """The searched coordinates: the free parameters, most of them as logarithms to base 10."""

    def __init__(
        self, structure: Structure, scales: Mapping[str | None, float], wishes: Wishes
    ) -> None:
        self.fixed: dict[str, float] = {}
        ranges = {}
        for name in parameters_of(structure):
            parameter, wish = PARAMETERS[name], wishes.get(name)
            usual = scales[parameter.scale] * np.array([parameter.plausible, parameter.physical])
            if isinstance(wish, tuple):
                overlap = np.clip(usual[0], *wish)
                ranges[name] = np.array([overlap if overlap[0] < overlap[1] else wish, wish])
            elif wish is not None:
                self.fixed[name] = wish
            elif parameter.default is None or parameter.freed_by in structure:
                ranges[name] = usual
            else:
                self.fixed[name] = parameter.default
        self.names = list(ranges)
        self.logarithmic = np.array([PARAMETERS[name].logarithmic for name in ranges], bool)
        limits = np.array(list(ranges.values()), float).reshape(-1, 2, 2)
        limits[self.logarithmic] = np.log10(limits[self.logarithmic])
        #: Each is a (low, high) row for every coordinate.
        self.plausible, self.physical = limits[:, 0], limits[:, 1]

    def natural(self, points: Floats) -> Floats:
        """Points, one to a row, in the parameters' own units."""
        return np.power(10.0, points, out=np.array(points, float), where=self.logarithmic)

    def values(self, points: Floats) -> dict[str, Floats]:
        """Every parameter's value at each point."""
        free = dict(zip(self.names, self.natural(points).T.copy(), strict=True))
        return free | {name: np.full(len(points), x, float) for name, x in self.fixed.items()}
