"""Groundwater calibration: fit a time-series model to a hydrograph, and predict with it."""

from typing import TYPE_CHECKING

from fieldsteps.lazy import lazy_names

if TYPE_CHECKING:
    from fieldsteps.calibration.engine.search.dream import sample
    from fieldsteps.calibration.engine.search.optimise import minimize

__all__ = ["minimize", "sample"]

__getattr__ = lazy_names(
    __name__, {"minimize": "engine.search.optimise", "sample": "engine.search.dream"}
)
