"""Why the heads changed: each cause's effect, with its 90% range."""

from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.calibration.engine.attribution import UNEXPLAINED, Effect
from fieldsteps.calibration.engine.estimates import Estimate
from fieldsteps.calibration.engine.model.components import CLIMATE, PUMPING
from fieldsteps.calibration.engine.model.simulation import Simulator
from fieldsteps.calibration.method import Calibration

_UNKNOWN = Estimate(*np.full(3, np.nan))


def summarise_causes(calibration: Calibration, has_recharge: bool) -> dict[str, Any]:
    """What a batch lists for each bore. A drawdown that is not determined has only a range."""
    effects = _effects(calibration)
    found: dict[str, Any] = {}
    if calibration.asked.forcing.pumps:
        (value, lower, upper), _, is_determined = effects[PUMPING]
        found |= _with_range("drawdown", Estimate(-value, -upper, -lower), is_determined)
    found |= _with_range("unexplained_change", effects[UNEXPLAINED].change)
    times = [
        Simulator(fit.structure, fit.task.forcing).response_times(fit.best_values)["recharge"]
        for fit in calibration.fits
    ]
    found |= _with_range("recharge", calibration.attribution.recharge if has_recharge else _UNKNOWN)
    return found | {
        "response_time": round(float(np.median(times))),
        "steps": _steps(calibration).to_dict("records"),
    }


def _effects(calibration: Calibration) -> dict[str, Effect]:
    """The attribution, with rows for the pumps that were left out and for every total."""
    effects, unknown = dict(calibration.attribution.effects), Effect(_UNKNOWN, _UNKNOWN, False)
    # The totals come last.
    totals = {name: effects.pop(name, None) for name in [CLIMATE, PUMPING, UNEXPLAINED]}
    unused = [x for x in calibration.asked.forcing.pumps if x not in calibration.series]
    effects |= dict.fromkeys(unused, unknown)
    if unused:
        totals[PUMPING] = None
    return effects | {name: x or unknown for name, x in totals.items()}


def contributions(calibration: Calibration) -> pd.DataFrame:
    """Each cause's mean effect on the head and its change, in metres, with 90% ranges."""
    rows = [
        {"driver": name}
        | _with_range("mean", effect.mean)
        | _with_range("change", effect.change)
        | {"determined": effect.determined}
        for name, effect in _effects(calibration).items()
    ]
    return pd.DataFrame(rows).astype({"mean": float, "change": float})


def _steps(calibration: Calibration) -> pd.DataFrame:
    """Each step's first day and its size in metres, and whether the settings stated it."""
    rows = [
        {"date": str(date)}
        | _with_range("size", calibration.attribution.sizes[f"step {date}"])
        | {"stated": date in calibration.asked.steps}
        for date in calibration.task.steps
    ]
    return pd.DataFrame(rows, columns=["date", "size", "size_lower", "size_upper", "stated"])


def _with_range(name: str, estimate: Estimate, is_determined: bool = True) -> dict[str, Any]:
    value, lower, upper = (round(float(x), 5) + 0 if np.isfinite(x) else None for x in estimate)
    return {name: value if is_determined else None, f"{name}_lower": lower, f"{name}_upper": upper}
