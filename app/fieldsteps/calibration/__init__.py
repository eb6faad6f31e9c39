"""Groundwater calibration: fit a time-series model to a hydrograph, and predict with it."""

from typing import TYPE_CHECKING

from fieldsteps.lazy import lazy_names

if TYPE_CHECKING:
    from fieldsteps.calibration.search.dream import sample
    from fieldsteps.calibration.search.optimise import minimize

__all__ = ["minimize", "sample"]

__getattr__ = lazy_names(__name__, {"minimize": "search.optimise", "sample": "search.dream"})
