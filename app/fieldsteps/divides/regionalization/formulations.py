"""Whether to choose a formulation for each divide, or to keep one for all."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.divides.engine.splits import standard_error
from fieldsteps.divides.inputs.gauges.scores import ERRORS
from fieldsteps.divides.inputs.gauges.tables import Gauged
from fieldsteps.divides.regionalization.skill import (
    COLUMNS,
    FEWEST_TO_TEST,
    KRIGING,
    ONE_FOR_ALL,
    Method,
    TrainingSet,
    Validation,
)
from fieldsteps.errors import InputError, listing

#: A held-out gain counts if it is this many standard errors: chance gives that 1 time in 40.
_STANDARD_ERRORS = 2.0
#: The measure where no gauge has scores for two formulations.
AS_CALIBRATED = "share_as_calibrated"


class Formulations(NamedTuple):
    """The formulations, best overall first. The one name is empty if the tables give none."""

    names: list[str]
    #: (gauges, formulations), higher being better, for the gauges that compare them.
    scores: pd.DataFrame
    measure: str
    #: Learns how much better each formulation is than the others. None if one serves all.
    training: TrainingSet | None
    #: What choosing gained over one for all on held-out gauges. NaN if it could not be tested.
    gain: float
    standard_error: float
    skill: pd.DataFrame
    #: Formulations that too few gauges have, or that fail at all of them.
    left_out: list[str]


def choose_formulations(gauged: Gauged, validation: Validation, lending: list[str]) -> Formulations:
    """Compare the formulations that have donors."""
    scores, measure = comparable_scores(gauged)
    left_out = [name for name in scores if name not in lending]
    scores = scores.loc[validation.basins.has_attributes[scores.index.to_numpy(int)]]
    scores = scores.drop(columns=left_out).dropna(how="all")
    if scores.empty:  # only a formulation that nobody scored is left
        scores = pd.DataFrame(columns=lending[:1], dtype=float)
    # Drop the rarest formulations until half of the gauges have a score for all the rest.
    names = list(scores.count().sort_values(ascending=False, kind="stable").index)
    while len(names) > 1 and 2 * len(scores[names].dropna()) < len(scores):
        left_out.append(names.pop())
    scores = scores[names].dropna()
    scores = scores[scores.mean().sort_values(ascending=False, kind="stable").index]
    skill = pd.DataFrame(columns=COLUMNS)
    choice = Formulations(
        list(scores.columns), scores, measure, None, np.nan, np.nan, skill, left_out
    )
    by_gauge = scores.to_numpy(float)
    if len(scores) < FEWEST_TO_TEST or not np.ptp(by_gauge, axis=1).any():
        return choice

    # A gauge that is easy for every model says nothing about which to choose.
    advantages = by_gauge - by_gauge.mean(axis=1, keepdims=True)
    training = TrainingSet(
        validation, scores.index.to_numpy(int), advantages, choice.names, ["amount"] * len(names)
    )
    tests, weights = training.tests, training.weights
    at_tests, families = by_gauge[tests.gauges], training.families[tests.gauges]
    guesses = {KRIGING: tests.estimates, **dict(training.simpler(by_gauge))}
    guesses[Method("hindsight")] = at_tests
    each = np.arange(len(at_tests))
    won = {method: at_tests[each, guess.argmax(axis=1)] for method, guess in guesses.items()}
    # Each fold picks its own one for all. The best of all may score more, and is then the bar.
    won[ONE_FOR_ALL] = max(won[ONE_FOR_ALL], at_tests[:, 0], key=weights.dot)
    rows = [
        ("formulation", "", *method, measure, weights @ values, np.nan, len(by_gauge), np.nan)
        for method, values in won.items()
    ]
    gains = won[KRIGING] - won[ONE_FOR_ALL]
    gain, error = float(weights @ gains), standard_error(gains, weights, families)
    return choice._replace(
        training=training if gain > _STANDARD_ERRORS * error else None,
        gain=gain,
        standard_error=error,
        skill=pd.DataFrame(rows, columns=COLUMNS),
    )


def comparable_scores(gauged: Gauged) -> tuple[pd.DataFrame, str]:
    """Each formulation's score at each gauge, higher being better, and the name of its mean."""
    with_parameters = {name for _, name in gauged.parameters.index}
    scores = gauged.scores.unstack() if len(gauged.scores) else pd.DataFrame()
    if with_parameters and len(scores.columns) and not with_parameters & {*scores.columns}:
        if list(scores.columns) != [""]:
            raise InputError(
                f"The scores are of {listing(scores.columns)}, but the parameters of "
                f"{listing(sorted(with_parameters - {''})) or 'no named formulation'}. Give both "
                "tables the same names, in a column named formulation."
            )
        scores = pd.DataFrame()
    if not len(scores) or (len(scores.columns) > 1 and scores.count(axis=1).max() == 1):
        # Without a comparison, the formulation that a gauge was calibrated with is its best.
        used = (
            np.isfinite(gauged.scores) if len(scores) else pd.Series(True, gauged.parameters.index)
        )
        return used.astype(float).unstack(fill_value=0.0), AS_CALIBRATED
    if gauged.measure in ERRORS:
        # A failure counts as twice the worst error at its gauge.
        errors, is_failed = scores.abs(), np.isinf(scores)
        errors = errors.mask(is_failed, 2 * errors[~is_failed].max(axis=1).fillna(1), axis=0)
        relative = errors.div(errors.mean(axis=1).clip(lower=1e-300), axis=0)
        return -relative, f"minus_relative_{gauged.measure}"
    if gauged.measure in {"kge", "nse"} or (scores[np.isfinite(scores)] < 0).any(axis=None):
        # This keeps one disastrous gauge from deciding the mean (Nossent and Bauwens, 2012).
        return 1 / (2 - scores), f"mean_normalised_{gauged.measure or 'score'}"
    return scores.clip(lower=0), f"mean_{gauged.measure or 'score'}"
