"""Cross-validating structures on the calibration heads, and choosing among them."""

from dataclasses import dataclass, replace

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.model.bounds import parameters_of
from fieldsteps.calibration.engine.model.parameters import PARAMETERS
from fieldsteps.calibration.engine.model.structure import DRIVERS, Structure, parse_structure
from fieldsteps.calibration.engine.objective import Misfit, Task
from fieldsteps.calibration.engine.search.levenberg_marquardt import descend_from_many
from fieldsteps.errors import InputError

FOLDS = 4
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
_SNOWY_SHARE = 0.01
_HEADS_PER_PARAMETER = 5
_MOST_MEMBERS = 7
#: Scores within this ratio of the best count as a draw, and within the next as worth averaging.
_AS_GOOD, _NEARLY_AS_GOOD = 1.1, 2.0


@dataclass(frozen=True)
class Trial:
    """A structure fitted once without each block of the record."""

    structure: Structure
    #: The fitted points, one for each block.
    points: Floats
    #: Simulated less observed heads, each by the fit that did not see it.
    errors: Floats
    #: The mean squared error on the heads that the fits did see.
    fitted_square: float

    @property
    def score(self) -> float:
        """Four blocks make a noisy test, so the fitted error has half the say."""
        return float(np.sqrt(self.mean_square * self.fitted_square))

    @property
    def mean_square(self) -> float:
        return float(np.nan_to_num(np.mean(self.errors**2), nan=np.inf))

    @property
    def size(self) -> int:
        return self.points.shape[1]


def thinned(task: Task, most: int = 1000) -> Task:
    """The task by least squares on evenly spread heads, since neighbours say nearly the same."""
    days = task.days
    spacing = 1 if len(days) <= most else -(-np.ptp(days) // most)
    return replace(
        task.subset(np.unique(days // spacing, return_index=True)[1]), noise_weighted=False
    )


def candidates(task: Task, name: str) -> list[Structure]:
    """The structures to try: the one named, or those of ``auto`` that suit the record."""
    series = task.forcing.series
    if name != "auto":
        structures = [parse_structure(name)]
    else:
        given = {DRIVERS[part]: part for part in ["river", "hantush"]}
        added = {part for role, part in given.items() if np.ptp(series.get(role, 0)) > 0}
        asked = {PARAMETERS[name].part for name in task.wishes} - {"", "noise", "pumping"}
        added |= {part for part in asked if part not in DRIVERS or DRIVERS[part] in series}
        frozen = series["rain"][series["temperature"] < 0].sum() if "temperature" in series else 0
        snowy = frozen > _SNOWY_SHARE * series["rain"].sum() or "snow" in added
        structures = []
        for parts in (set(candidate.split("+")) | added for candidate in _CANDIDATES):
            if "linear" not in parts:
                parts = parts | {"snow"} if snowy else parts - {"undercatch"}
            elif parts & {"soil", "deep", "snow"}:
                continue
            structures.append(parse_structure("+".join(parts)))
    for wished in sorted(task.wishes.keys() - {"noise_time", *parameters_of(structures[0])}):
        raise InputError(
            f"Setting parameters names {wished}, which belongs to the part "
            f"{PARAMETERS[wished].part}. The structure lacks that part, or the table its series."
        )
    sizes = {structure: len(task.space(structure).names) for structure in structures}
    if len(task.heads) < 2 * min(sizes.values()):
        raise InputError(
            f"There are {len(task.heads)} calibration heads, too few for {min(sizes.values())} "
            "parameters. Use a simpler structure, or fix some parameters."
        )
    most = max(len(task.heads) // _HEADS_PER_PARAMETER, min(sizes.values()))
    return [structure for structure, size in sizes.items() if size <= most]


def cross_validate(task: Task, sparse: Task, structure: Structure) -> Trial:
    """Fit ``sparse``, the thinned task, without each block in turn.

    The starts do not depend on the user's seed, so neither does the choice of structure.
    """
    misfit = Misfit(sparse, structure, replace(task, noise_weighted=False).space(structure))
    # Blocks are consecutive: a shuffled split would leave each head's neighbours in the fit.
    block = np.arange(len(sparse.days)) * FOLDS // len(sparse.days)
    seen = (block != np.arange(FOLDS)[:, None]).astype(float)

    def errors(points: Floats, fold: np.ndarray) -> Floats:
        found = misfit.errors(points)
        found -= (np.einsum("ij,ij->i", found, seen[fold]) / seen.sum(axis=1)[fold])[:, None]
        return found

    points, _ = descend_from_many(
        lambda points, fold: errors(points, fold) * seen[fold],
        misfit.space.plausible,
        misfit.space.physical,
        np.random.default_rng(0),
        problems=FOLDS,
        schedule=[(4, 8), (1, 30)],
        tolerance=1e-3,
    )
    found = errors(points, np.arange(FOLDS))
    fitted = np.nan_to_num((found**2 * seen).sum() / seen.sum(), nan=np.inf)
    return Trial(structure, points, found[block, np.arange(len(block))], float(fitted))


def choose(trials: list[Trial], single: bool) -> list[Trial]:
    """The best few, to be averaged; or one alone, if it is as good and much simpler."""
    ranked = sorted(trials, key=lambda trial: trial.score)
    if (best := ranked[0].score) == np.inf:
        raise InputError(
            "No parameters within the plausible ranges meet the constraints. Check the settings "
            "parameters and pumping_distance, or leave budyko out of the structure."
        )
    team = [trial for trial in ranked[:_MOST_MEMBERS] if trial.score <= _NEARLY_AS_GOOD * best]
    simplest = min((t for t in ranked if t.score <= _AS_GOOD * best), key=lambda t: t.size)
    is_plain = simplest.size <= 1 + min(trial.size for trial in trials)
    leaves_little = simplest.fitted_square <= 1.25 * min(t.fitted_square for t in trials)
    return [simplest] if single or (is_plain and leaves_little) else team
