"""The model's parameters, and the parts of a structure that bring them in."""

import tomllib
from pathlib import Path
from typing import NamedTuple

Range = tuple[float, float]


class Parameter(NamedTuple):
    part: str
    unit: str
    meaning: str
    #: Searches start in the plausible range and stay in the physical one.
    plausible: Range
    physical: Range
    #: The value that it has when it is not calibrated. None: it always is.
    default: float | None = None
    #: The optional part that calibrates a parameter with a default.
    freed_by: str | None = None
    logarithmic: bool = True
    #: The ranges are multiples of the size of the heads, or of its ratio to the series'.
    scale: str | None = None

    @property
    def possible(self) -> Range:
        """What the equations can take, which is as far as a user may move the bounds."""
        if self.logarithmic:
            return (0.01, 100) if self.unit == "" else (1e-12, 1e15)
        return (-1e6, 1e6) if self.physical[0] < 0 else (0, self.physical[1])


_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
PARAMETERS = {name: Parameter(**keys) for name, keys in _TABLE.items()}


def kind_of(name: str) -> str:
    """A name without the pump or driver that it belongs to, as in ``pumping_time:PB1``."""
    return name.partition(":")[0]


def describe(name: str) -> Parameter:
    return PARAMETERS[kind_of(name)]
