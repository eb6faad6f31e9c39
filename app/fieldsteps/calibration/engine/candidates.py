"""The structures to try: a quick fit of each, and the choice among them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.fit import Fit
from fieldsteps.calibration.engine.model.bounds import parameters_of
from fieldsteps.calibration.engine.model.parameters import PARAMETERS, kind_of
from fieldsteps.calibration.engine.model.structure import Structure, parse_structure
from fieldsteps.calibration.engine.objective import Misfit, Task
from fieldsteps.calibration.engine.search.levenberg_marquardt import descend, descend_from_many
from fieldsteps.errors import InputError, listing

#: What ``auto`` tries. Each also gets snow, river and pumping where the record has them.
_CANDIDATES = [
    "soil",
    "linear",
    "linear+drain+threshold",
    "soil+crop+runoff+evaporation",
    "soil+crop+bypass+evaporation+threshold",
    "soil+crop+runoff+evaporation+threshold",
    "soil+crop+runoff+slow+threshold+undercatch",
    "soil+deep+crop+runoff+evaporation+threshold+undercatch",
    "soil+crop+bypass+drain+threshold",
    "soil+crop+runoff+drain+undercatch",
]
#: Snow is modelled if more than this share of the precipitation falls below 0 °C.
_SNOWY_SHARE = 0.01
_HEADS_PER_PARAMETER = 5
#: In forward validation on the reference wells, averaging five to eight did equally well.
_MOST_MEMBERS = 7
#: Objectives within this ratio of the best count as a draw, and within the next as worth averaging.
_AS_GOOD, _NEARLY_AS_GOOD = 1.05, 1.5
#: Twice the log of the likelihood ratio at which heads look like monthly means.
_MEANS_DEVIANCE = 15


def without_steady_series(task: Task, name: str) -> Task:
    """Leave out the pumps and drivers of which the heads can tell nothing."""
    forcing = task.forcing.informative()
    if name != "auto" and parse_structure(name) & {"theis", "hantush"} and not forcing.pumps:
        raise InputError(
            f"The pumping ({listing(map(repr, task.forcing.pumps))}) is constant, so the heads "
            "cannot show its drawdown. Give rates from before it started, or leave theis and "
            "hantush out of the structure."
        )
    return replace(task, forcing=forcing)


def candidates(task: Task, name: str) -> list[Structure]:
    """The structures to try: the one named, or those of ``auto`` that suit the record."""
    structures = _suited_to(task) if name == "auto" else [parse_structure(name)]
    known = {"noise_time", *map(kind_of, parameters_of(structures[0], task.forcing))}
    for unknown in sorted(set(map(kind_of, task.constraints)) - known):
        raise InputError(
            f"Setting parameters names {unknown}, which belongs to the part "
            f"{PARAMETERS[unknown].part}. The structure lacks that part, or the table its series."
        )
    sizes = {structure: len(task.space(structure).names) for structure in structures}
    if len(task.heads) < 2 * min(sizes.values()):
        raise InputError(
            f"There are {len(task.heads)} calibration heads, too few for {min(sizes.values())} "
            "parameters. Use a simpler structure, or fix some parameters."
        )
    most = max(len(task.heads) // _HEADS_PER_PARAMETER, min(sizes.values()))
    return [structure for structure, size in sizes.items() if size <= most]


def _suited_to(task: Task) -> list[Structure]:
    series = task.forcing.series
    possible = {"river": np.ptp(series.get("river", 0)) > 0, "hantush": bool(task.forcing.pumps)}
    # Heads show the slow part of a drawdown poorly, so without it the ranges would be too sure.
    possible["delayed"] = possible["hantush"]
    added = {part for part, is_possible in possible.items() if is_possible}
    possible |= {"snow": "temperature" in series}
    asked = {PARAMETERS[kind_of(name)].part for name in task.constraints}
    added |= {x for x in asked - {"", "noise", "pumping", "driver"} if possible.get(x, True)}
    frozen = series["rain"][series["temperature"] < 0].sum() if possible["snow"] else 0
    snowy = frozen > _SNOWY_SHARE * series["rain"].sum() or "snow" in added
    structures = []
    for parts in (set(candidate.split("+")) | added for candidate in _CANDIDATES):
        if "linear" not in parts:
            parts = parts | {"snow"} if snowy else parts - {"undercatch"}
        elif parts & {"soil", "deep", "snow"}:
            continue
        structures.append(parse_structure("+".join(parts)))
    return structures


def try_out(
    task: Task,
    structure: Structure,
    start: Floats | None = None,
    schedule: Sequence[tuple[int, int]] = ((4, 4), (1, 20)),
) -> Fit:
    """Descend from a few starts: any that is given, the middle of the ranges, and random ones.

    They do not depend on the user's seed, so neither does the choice of structures.
    """
    misfit = Misfit(task, structure)
    space = misfit.space
    points, costs = descend_from_many(
        misfit.terms,
        space.plausible,
        space.physical,
        np.random.default_rng(0),
        schedule=list(schedule),
        tolerance=2e-3,
        known=np.array([space.middle] if start is None else [start, space.middle]),
    )
    return Fit(task, structure, space, points[0], float(costs[0]))


def look_like_means(task: Task) -> bool:
    """Whether monthly heads clearly fit the simulated months better than their own dates."""
    task = replace(task, are_means=True, regularised=True).first(len(task.days))
    task = replace(task, forcing=task.forcing.informative())
    structure = _suited_to(task)[0]
    as_read, as_means = (
        try_out(replace(task, are_means=x), structure).linearised.regress().deviance
        for x in [False, True]
    )
    return as_read - as_means > _MEANS_DEVIANCE


def follow(task: Task, fit: Fit) -> Fit:
    """Descend from a fit to a task that has changed a little."""
    misfit = Misfit(task, fit.structure)
    space = misfit.space
    start = np.clip(fit.point, *space.physical.T)[None]
    points, costs = descend(misfit.terms, start, space.physical, space.width, 3, 1e-2)
    return Fit(task, fit.structure, space, points[0], float(costs[0]))


def best_of(fits: list[Fit]) -> Fit:
    if (best := min(fits, key=lambda fit: fit.objective)).objective == np.inf:
        raise InputError(
            "No parameters within the plausible ranges meet the constraints. Check the setting "
            "parameters and the pumps' distances, or leave budyko out of the structure."
        )
    return best


def choose(fits: list[Fit], single: bool) -> list[Fit]:
    """The best few, to be averaged; or one alone, if it is as good and much simpler."""
    ranked, best = sorted(fits, key=lambda fit: fit.objective), best_of(fits).objective
    simplest = min((x for x in ranked if x.objective <= _AS_GOOD * best), key=lambda x: x.size)
    if single or (simplest.size <= 1 + min(x.size for x in fits) and simplest is ranked[0]):
        return [simplest]
    return [fit for fit in ranked[:_MOST_MEMBERS] if fit.objective <= _NEARLY_AS_GOOD * best]
