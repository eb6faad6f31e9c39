"""Can the model be trusted? Checks, and the verdict that they add up to."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.ensemble import Verdict
from fieldsteps.calibration.engine.estimates import Estimate
from fieldsteps.calibration.engine.fit import Fit
from fieldsteps.calibration.engine.model.components import PUMPING
from fieldsteps.calibration.engine.model.parameters import describe
from fieldsteps.calibration.engine.model.simulation import Simulator
from fieldsteps.calibration.engine.search.optimise import Minimum
from fieldsteps.calibration.method import SAME_OPTIMUM, Calibration
from fieldsteps.errors import counted, listing

PASS, CAUTION, FAIL = "pass", "caution", "fail"
HEADS, CAUSES, VALUES = "heads", "causes", "parameters"
#: The share of a searched range that counts as being on its bound.
_ON_BOUND = 0.005
#: Within the calibration periods of the reference wells, every well that reached this went on to
#: an NSE of about 0.7 or more. Between 0.7 and this, a quarter fell below 0.5.
_GOOD_FORWARD_NSE = 0.8
_FEWEST_TO_JUDGE = 10
#: Heads that miss a season vary too little for their NSE to judge a model by. Twelve monthly ones
#: span a little more than this.
_DAYS_TO_JUDGE = 330
#: Independent starts agree if their objectives are within this share of the best.
_AGREEMENT = 0.01


class Check(NamedTuple):
    check: str
    result: str
    #: What a bad result casts doubt on: the simulated heads, their causes, or only parameters.
    concerns: str
    finding: str


NO_WATER_BALANCE = Check(
    "Water balance",
    CAUTION,
    CAUSES,
    "The model lets nearly all the rain through, or even more, and evaporates too little for this "
    "climate. So no recharge is given. To hold a soil to a likely balance, name a structure with "
    "budyko.",
)


def verdict(checks: list[Check]) -> Verdict:
    """A word, and a sentence that says what to expect and why."""

    def named(result: str, concerns: str) -> str:
        found = (c.check.lower() for c in checks if (c.result, c.concerns) == (result, concerns))
        return listing(dict.fromkeys(found))

    if failed := named(FAIL, HEADS):
        return Verdict("poor", f"Do not rely on this model (failed: {failed}).")
    causes = named(CAUTION, CAUSES)
    if doubted := named(CAUTION, HEADS):
        return Verdict("fair", f"Its forecasts may miss the level for years (see: {doubted}).")
    sentence = "Expect it to forecast the next few years' heads well"
    if causes:
        return Verdict("good", f"{sentence}, but not to tell their causes apart (see: {causes}).")
    if any(check.result != PASS for check in checks):
        return Verdict("good", f"{sentence}, but do not trust every parameter's value.")
    return Verdict("good", f"{sentence}: it passes every check.")


def evaluation_checks(scores: Mapping[str, float], days: int) -> Iterator[Check]:
    """Judge heads that took no part in the calibration, and that span so many days."""
    if scores["heads"] < _FEWEST_TO_JUDGE or days < _DAYS_TO_JUDGE:
        return
    if np.isfinite(nse := scores["nse"]):
        finding = f"NSE is {nse:.2f} on {scores['heads']:,} heads that the calibration did not use."
        yield Check("Evaluation", _grade(nse, 0.7, 0.3), HEADS, finding)
    finding = f"The 95% band holds {scores['coverage']:.0%} of those heads."
    yield Check("Band coverage", _grade(scores["coverage"], 0.85, 0.6), HEADS, finding)


def calibration_checks(calibration: Calibration) -> Iterator[Check]:
    nse, days = calibration.forward.nse, calibration.task.days
    finding = f"NSE is {nse:.2f} for forecasts of later calibration heads from earlier ones."
    if nse < _GOOD_FORWARD_NSE and (unknown := calibration.forward.unknown_pumps):
        finding += f" Some were made before the pumping ({listing(unknown)}) first changed."
    yield Check("Cross-validation", _grade(nse, _GOOD_FORWARD_NSE, 0.3), HEADS, finding)
    years = np.ptp(days) / 365.25
    finding = f"The calibration heads span {years:.1f} years; wet and dry ones take 3 or more."
    yield Check("Record length", _grade(years, 2.9, 0), HEADS, finding)
    yield from _datum(calibration)
    yield from _causes(calibration)
    yield _memory(calibration)
    stuck = dict.fromkeys(name for fit in calibration.fits for name in on_bounds(fit))
    finding = f"On a bound: {listing(stuck)}." if stuck else "No parameter is on a bound."
    yield Check("Bounds", CAUTION if stuck else PASS, VALUES, finding)
    if (repeats := len(calibration.repeat_objectives)) > 1:
        reached = calibration.repeats_at_best
        finding = f"{reached} of {repeats} repeats came within 0.1% of the best objective."
        yield Check("Repeats", PASS if reached >= 0.9 * repeats else CAUTION, VALUES, finding)
    yield from _search(calibration.fits[0])


def unknown_pumps(calibration: Calibration, rates: Callable[[str], Floats]) -> Iterator[Check]:
    """Pumps that were steady during the calibration, and so left out, but change after it."""
    unused = calibration.asked.forcing.pumps.keys() - calibration.task.forcing.pumps.keys()
    if changing := sorted(name for name in unused if np.ptp(rates(name))):
        finding = (
            f"The pumping ({listing(changing)}) changes only after the calibration heads, so the "
            "forecast leaves its drawdown out. If it shares an aquifer with a bore whose rate "
            "varied, give both distances in pumps."
        )
        yield Check("Unknown pump", CAUTION, HEADS, finding)


def on_bounds(fit: Fit) -> list[str]:
    """The parameters on a bound, but for a share of zero, which only turns a process off."""
    low, high = fit.space.physical.T
    place = (fit.point - low) / (high - low)
    return [
        name
        for name, at, least in zip(fit.space.names, place, low, strict=True)
        if at > 1 - _ON_BOUND or (at < _ON_BOUND and (least or describe(name).logarithmic))
    ]


def _datum(calibration: Calibration) -> Iterator[Check]:
    """Steps and a trend that were found. Forecasts do not allow for either to recur or go on."""
    task, sizes = calibration.task, calibration.attribution.sizes
    for date in sorted(set(task.steps) - set(calibration.asked.steps)):
        before = task.dates[task.dates < date][-1]
        when = f"on {date}" if date - before < 2 else f"between {before} and {date}"
        finding = (
            f"The heads step by {describe_range(sizes[f'step {date}'])} {when}, as after a new "
            "survey or logger. The model has that step; if you know its cause, list it in steps."
        )
        yield Check("Step", CAUTION, HEADS, finding)
    if task.trend and not calibration.asked.trend:
        finding = (
            f"The heads have a trend of {describe_range(sizes['trend'])} over the record that no "
            "driver explains. Unrecorded pumping, land use or a very slow response to climate "
            "could be the cause. Forecasts hold it at its last value."
        )
        yield Check("Trend", CAUTION, HEADS, finding)


def _causes(calibration: Calibration) -> Iterator[Check]:
    forcing, effects = calibration.asked.forcing, calibration.attribution.effects
    for name in [*forcing.pumps, *forcing.drivers, *{"river"} & forcing.series.keys()]:
        if not np.ptp(forcing.series[name]) and name not in calibration.task.forcing.pumps:
            what = name if name in {"pumping", "river"} else f"series {name!r}"
            finding = f"The {what} is not used: it is constant, so its effect cannot show."
            yield Check("Unused series", CAUTION, CAUSES, finding)
    if PUMPING in effects:
        mean, _, is_determined = effects[PUMPING]
        finding = f"Pumping changes the mean head by {describe_range(mean)}."
        if not is_determined:
            finding = (
                "The heads cannot pin the drawdown down: pumping changes the mean head by anything "
                f"from {mean.lower:+.2f} to {mean.upper:+.2f} m. It takes rates that vary, and not "
                "in step with the weather or a trend."
            )
        yield Check("Drawdown", PASS if is_determined else CAUTION, CAUSES, finding)
    if np.mean([member.values.get("river_gain", 0) for member in calibration.members]) < 0:
        finding = "The head falls as the river rises. If it is no river, list it in drivers."
        yield Check("River", CAUTION, CAUSES, finding)


def describe_range(length: Estimate) -> str:
    if np.isnan(length.lower):
        return f"{length.value:+.2f} m"
    return f"{length.value:+.2f} m (90% range {length.lower:+.2f} to {length.upper:+.2f})"


def _memory(calibration: Calibration) -> Check:
    """The response that most outlasts its warm-up, in the best structure."""
    task, fit, worst = calibration.task, calibration.fits[0], (-np.inf, "recharge", 0.0, 0)
    simulator = Simulator(fit.structure, task.forcing, task.thinned().days)
    values = fit.best_values
    effects = simulator.effects(values, {})[1]
    for name, memory in simulator.response_times(values).items():
        series = task.forcing.series.get(name, task.forcing.series["rain"])
        warm_up = int(task.days[0]) + len(series) - task.forcing.days
        # Theis drawdown never settles, and a driver that barely moves the head cannot matter.
        matters = name == "recharge" or effects[name].std() > 0.05 * task.heads.std()
        if matters and not (name in task.forcing.pumps and "theis" in fit.structure):
            worst = max(worst, (memory - warm_up, name, memory, warm_up))
    excess, name, memory, warm_up = worst
    finding = (
        f"The response to {name} takes {counted(round(memory), 'day')} to reach 95%, and the "
        f"forcing starts {counted(warm_up, 'day')} before the heads."
    )
    return Check("Memory and warm-up", CAUTION if excess > 0 else PASS, VALUES, finding)


def _search(fit: Fit) -> Iterator[Check]:
    if (posterior := fit.posterior) is not None:
        finding = (
            f"Verdict {posterior.verdict}: {len(posterior.samples):,} samples, worth at least "
            f"{posterior.effective_size.min():,.0f} independent ones; the largest R̂ is "
            f"{posterior.r_hat.max():.2f}."
        )
        if posterior.verdict != "success":
            finding += " Raise generations, or name a simpler structure."
        result = {"success": PASS, "partial": CAUTION, "failed": FAIL}[posterior.verdict]
        yield Check("DREAM", result, HEADS if result == FAIL else VALUES, finding)
    elif isinstance(search := fit.search, Minimum):
        is_sure = search.ending == "converged"
        if len(fit.start_objectives) > 1:
            is_sure = _shortfall(fit) <= _AGREEMENT and search.ending != "max_evaluations"
        yield Check("Search", PASS if is_sure else CAUTION, VALUES, scheme_note(fit))


def _shortfall(fit: Fit) -> float:
    """The share by which the worse set of descents missed the best objective."""
    exact = 1e-6 * len(fit.task.heads) * fit.task.heads.var()
    return float((max(fit.start_objectives) - fit.objective) / (fit.objective + exact))


def scheme_note(fit: Fit) -> str:
    """What ran, and what the scheme added to the local descents."""
    if (search := fit.search) is None:
        return "Every parameter is fixed, so there was no search."
    descents, ran = "", f"The scheme ran for {counted(search.nfev, 'evaluation')}"
    if len(fit.start_objectives) > 1:
        descents = "Two independent sets of local descents found the same optimum, within 1%. "
        if (shortfall := _shortfall(fit)) > _AGREEMENT:
            descents = (
                f"Of two independent sets of local descents, one ended {shortfall:.0%} above the "
                "best objective, so a better optimum may exist. "
            )
        ran += " around the best"
    if isinstance(search, Minimum):
        ran += {
            "converged": " and converged",
            "no gain": ", and was stopped before converging",
            "max_evaluations": ", and was cut short by max_evaluations",
        }[search.ending]
    if fit.scheme_gain < SAME_OPTIMUM:
        return f"{descents}{ran}. It found nothing better than the local descents had."
    return f"{descents}{ran}. It lowered the descents' best objective by {fit.scheme_gain:.1%}."


def _grade(value: float, good: float, usable: float) -> str:
    return PASS if value >= good else CAUTION if value >= usable else FAIL
