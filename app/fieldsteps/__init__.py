"""Avian clustering, divide clustering and groundwater calibration for field scientists."""

from typing import TYPE_CHECKING

from fieldsteps.errors import InputError
from fieldsteps.lazy import lazy_names

if TYPE_CHECKING:
    from fieldsteps.api import calibrate, cluster_avian, cluster_divides, run
    from fieldsteps.avian.settings import AvianSettings
    from fieldsteps.calibration.settings import CalibrationSettings
    from fieldsteps.divides.settings import DivideSettings
    from fieldsteps.files.reading import read_table
    from fieldsteps.outcome import Outcome

__version__ = "0.3.0"
__all__ = [
    "AvianSettings",
    "CalibrationSettings",
    "DivideSettings",
    "InputError",
    "Outcome",
    "calibrate",
    "cluster_avian",
    "cluster_divides",
    "read_table",
    "run",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


__getattr__ = lazy_names(
    __name__,
    {
        "AvianSettings": "avian.settings",
        "cluster_avian": "api",
        "DivideSettings": "divides.settings",
        "cluster_divides": "api",
        "CalibrationSettings": "calibration.settings",
        "calibrate": "api",
        "run": "api",
        "Outcome": "outcome",
        "read_table": "files.reading",
        "avian": None,
        "calibration": None,
        "divides": None,
    },
)
