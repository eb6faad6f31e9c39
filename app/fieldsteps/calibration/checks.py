"""Can the model be trusted? Checks, and the verdict that they add up to."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fieldsteps.calibration.engine.model.parameters import PARAMETERS
from fieldsteps.calibration.engine.model.simulation import Simulator
from fieldsteps.calibration.engine.search.optimise import Minimum
from fieldsteps.calibration.fitting import Fit
from fieldsteps.calibration.method import Calibration
from fieldsteps.errors import counted, listing

PASS, CAUTION, FAIL = "pass", "caution", "fail"
HEADS, VALUES = "heads", "parameters"
#: The share of a searched range that counts as being on its bound.
_ON_BOUND = 0.005


class Check(NamedTuple):
    check: str
    result: str
    #: What a bad result casts doubt on: the simulated heads, or only the parameters.
    concerns: str
    finding: str


def verdict(checks: list[Check]) -> tuple[str, str]:
    """A word, and a sentence that gives the reasons."""

    def named(result: str, concerns: str) -> str:
        return listing(
            c.check.lower() for c in checks if (c.result, c.concerns) == (result, concerns)
        )

    if failed := named(FAIL, HEADS):
        return "poor", f"Do not rely on this model (failed: {failed})."
    if doubted := named(CAUTION, HEADS):
        return "fair", f"Use the simulated heads with care (see: {doubted})."
    if any(check.result != PASS for check in checks):
        return "good", "The simulated heads can be trusted, but not every parameter's value."
    return "good", "The model passes every check."


def evaluation_checks(scores: Mapping[str, float]) -> Iterator[Check]:
    """Judge heads that took no part in the calibration."""
    if scores["heads"] >= 10 and np.isfinite(nse := scores["nse"]):
        finding = f"NSE is {nse:.2f} on {scores['heads']:,} heads that the calibration did not use."
        yield Check("Evaluation", _grade(nse, 0.7, 0.3), HEADS, finding)
    finding = f"The 95% band holds {scores['coverage']:.0%} of those heads."
    yield Check("Band coverage", _grade(scores["coverage"], 0.85, 0.6), HEADS, finding)


def calibration_checks(calibration: Calibration) -> Iterator[Check]:
    nse, days = calibration.cross_validated_nse, calibration.task.days
    finding = f"NSE is {nse:.2f} on blocks of the record left out in turn."
    yield Check("Cross-validation", _grade(nse, 0.7, 0.3), HEADS, finding)
    years = np.ptp(days) / 365.25
    finding = f"The calibration heads span {years:.1f} years; wet and dry ones take 3 or more."
    yield Check("Record length", _grade(years, 2.9, 0), HEADS, finding)
    yield _memory(calibration)
    stuck = dict.fromkeys(name for fit in calibration.fits for name in on_bounds(fit))
    finding = f"On a bound: {listing(stuck)}." if stuck else "No parameter is on a bound."
    yield Check("Bounds", CAUTION if stuck else PASS, VALUES, finding)
    if (repeats := calibration.objectives.shape[1]) > 1:
        reached = calibration.repeats_at_best
        finding = f"{reached} of {repeats} repeats came within 0.1% of the best objective."
        yield Check("Repeats", PASS if reached >= 0.9 * repeats else CAUTION, VALUES, finding)
    yield from _search(calibration.fits)


def on_bounds(fit: Fit) -> list[str]:
    """The parameters on a bound, but for a share of zero, which only turns a process off."""
    low, high = fit.space.physical.T
    place = (fit.point - low) / (high - low)
    return [
        name
        for name, at, least in zip(fit.space.names, place, low, strict=True)
        if at > 1 - _ON_BOUND or (at < _ON_BOUND and (least or PARAMETERS[name].logarithmic))
    ]


def _memory(calibration: Calibration) -> Check:
    task, worst = calibration.task, (-np.inf, "recharge", 0.0, 0)
    for fit, member in zip(calibration.fits, calibration.members, strict=True):
        parts = member.simulate(task.forcing, draws=1)[1]
        memories = Simulator(fit.structure, task.forcing).memories(
            fit.space.values(fit.point[None])
        )
        for name, memory in memories.items():
            series = task.forcing.series.get(name, task.forcing.series["rain"])
            warm_up = int(task.days[0]) + len(series) - task.forcing.days
            # Theis drawdown never settles, and a driver that barely moves the head cannot matter.
            matters = parts[name][task.days].std() > 0.05 * task.heads.std()
            if matters and not (name == "pumping" and "theis" in fit.structure):
                worst = max(worst, (memory - warm_up, name, memory, warm_up))
    excess, name, memory, warm_up = worst
    finding = (
        f"The response to {name} takes {counted(round(memory), 'day')} to reach 95%, and the "
        f"forcing starts {counted(warm_up, 'day')} before the heads."
    )
    return Check("Memory and warm-up", CAUTION if excess > 0 else PASS, VALUES, finding)


def _search(fits: list[Fit]) -> Iterator[Check]:
    if (posterior := fits[0].posterior) is not None:
        finding = (
            f"Verdict {posterior.verdict}: {len(posterior.samples):,} samples, worth at least "
            f"{posterior.effective_size.min():,.0f} independent ones; the largest R̂ is "
            f"{posterior.r_hat.max():.2f}."
        )
        if posterior.verdict != "success":
            finding += " Raise generations, or name a simpler structure."
        result = {"success": PASS, "partial": CAUTION, "failed": FAIL}[posterior.verdict]
        yield Check("DREAM", result, HEADS if result == FAIL else VALUES, finding)
        if held := fits[0].held:
            finding = (
                f"The heads do not pin down {listing(held)}. DREAM held them at their best values, "
                "which narrows the others' ranges. Name a structure to sample all of it."
            )
            yield Check("Identifiability", CAUTION, VALUES, finding)
    elif searches := [fit.search for fit in fits if isinstance(fit.search, Minimum)]:
        cut = [search.history for search in searches if not search.converged]
        if not cut:
            yield Check("Search", PASS, VALUES, "The search converged.")
        elif any(history[len(history) // 2, 1] > 1.001 * history[-1, 1] for history in cut):
            finding = "The search was still improving when it reached max_evaluations. Raise that."
            yield Check("Search", CAUTION, VALUES, finding)
        else:
            finding = (
                "The search reached max_evaluations, and gained under 0.1% in its second half."
            )
            yield Check("Search", PASS, VALUES, finding)


def _grade(value: float, good: float, usable: float) -> str:
    return PASS if value >= good else CAUTION if value >= usable else FAIL
