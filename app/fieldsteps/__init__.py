"""Avian clustering, divide clustering and groundwater calibration for field scientists."""

from typing import TYPE_CHECKING

from fieldsteps.errors import InputError
from fieldsteps.lazy import lazy_names

if TYPE_CHECKING:
    from fieldsteps.avian.analysis import cluster_avian
    from fieldsteps.avian.settings import AvianSettings
    from fieldsteps.calibration.analysis import calibrate
    from fieldsteps.calibration.settings import CalibrationSettings
    from fieldsteps.divides.analysis import cluster_divides
    from fieldsteps.divides.settings import DivideSettings
    from fieldsteps.files.reading import read_table

__version__ = "0.2.0"
__all__ = [
    "AvianSettings",
    "CalibrationSettings",
    "DivideSettings",
    "InputError",
    "calibrate",
    "cluster_avian",
    "cluster_divides",
    "read_table",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


__getattr__ = lazy_names(
    __name__,
    {
        "AvianSettings": "avian.settings",
        "cluster_avian": "avian.analysis",
        "DivideSettings": "divides.settings",
        "cluster_divides": "divides.analysis",
        "CalibrationSettings": "calibration.settings",
        "calibrate": "calibration.analysis",
        "read_table": "files.reading",
        "avian": None,
        "calibration": None,
        "divides": None,
    },
)
