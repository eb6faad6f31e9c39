"""From the gauges' tables to donors that have been tested."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fieldsteps.arrays import Integers
from fieldsteps.divides.engine.estimator import Widening
from fieldsteps.divides.engine.scales import Kind
from fieldsteps.divides.inputs.gauges.tables import Gauged
from fieldsteps.divides.regionalization.basins import Basins
from fieldsteps.divides.regionalization.donors import (
    Donors,
    DonorSet,
    GaugedDivides,
    Limits,
    as_numbers,
    fingerprints,
    of_formulation,
)
from fieldsteps.divides.regionalization.formulations import (
    Formulations,
    choose_formulations,
    comparable_scores,
)
from fieldsteps.divides.regionalization.screening import Screening, scores_of, screen
from fieldsteps.divides.regionalization.skill import TrainingSet, Validation
from fieldsteps.divides.regionalization.switches import with_switches
from fieldsteps.divides.settings import DivideSettings
from fieldsteps.errors import InputError

#: Estimates count as tested up to this many times the furthest test.
_MARGIN = 1.1


@dataclass(frozen=True)
class Learnt:
    """The donors, and how they were chosen and tested."""

    donors: Donors
    #: The rows of the input that ``donors.gauged`` describes.
    gauged_rows: Integers
    choice: Formulations | None
    screenings: dict[str, Screening]
    #: By formulation, for those that ungauged divides may get. The signatures' is under None.
    training_sets: dict[str | None, TrainingSet]


def learn(gauged: Gauged, basins: Basins, settings: DivideSettings) -> Learnt:
    validation, region = Validation(basins, settings.seed), basins.region
    named = gauged.parameters if len(gauged.parameters) else gauged.scores
    names = sorted({name for _, name in named.index} | {n for _, n in gauged.scores.index if n})
    screenings = {n: screen(gauged, n, basins.has_attributes, settings.min_score) for n in names}
    lending = [name for name in names if len(screenings[name].donors)]
    if names and not any(len(each.poor) + len(each.donors) for each in screenings.values()):
        raise InputError("No gauge can be a donor: every calibration failed or has no score.")
    if names and not lending:
        raise InputError(
            "No gauge can be a donor: none with attributes has a KGE or NSE of "
            f"{screenings[names[0]].least_score:g} or more. Set min_score lower to use them all "
            "the same."
        )
    calibrations = [[(gauge, name) for gauge in screenings[name].donors] for name in lending]
    gauged = replace(
        gauged,
        parameters=with_switches(gauged.parameters, calibrations),
        signatures=with_switches(gauged.signatures, [list(gauged.signatures.index)]),
    )
    choice = choose_formulations(gauged, validation, lending) if names else None
    compared = choice.names if choice else []
    names = compared + [name for name in names if name not in compared]
    for_ungauged = compared if choice and choice.training else compared[:1]

    training_sets: dict[str | None, TrainingSet] = {}
    sets: dict[str | None, DonorSet] = {}
    own, formulations, single = np.full((3, basins.areas.shape[1]), -1)
    if len(gauged.signatures.columns):
        table = gauged.signatures.droplevel("formulation")
        gauges = table.index.to_numpy(int)
        table = table[basins.has_attributes[gauges]].dropna(how="all", axis=1)
        if table.empty:
            raise InputError("No gauged basin has enough attributes to learn from.")
        training_sets[None] = _training_set(validation, table, "rank")
        sets[None] = _donor_set(training_sets[None], table.columns)
        own = basins.smallest(gauges)
        # A signature describes a whole basin, so only a basin of one divide keeps its own.
        single = basins.smallest(gauges[np.diff(basins.areas.indptr)[gauges] == 1])
    if choice is not None:
        at_gauges = _own_formulations(gauged, names, screenings, choice.training is not None)
        own = basins.smallest(np.flatnonzero(at_gauges >= 0))
        formulations = np.where(own < 0, -1, at_gauges[own])
    in_use = {*for_ungauged, *(names[code] for code in np.unique(formulations) if code >= 0)}
    for name in (name for name in names if name in in_use and name in lending):
        donors = screenings[name].donors
        table = of_formulation(gauged.parameters, name)
        if table.empty:
            # Without parameters, donors are the gauges that best predict the score.
            scores = pd.DataFrame({name: scores_of(gauged.scores, name, donors)}, donors)
            sets[name] = _donor_set(_training_set(validation, scores, "rank"), [], False)
            continue
        table = table.loc[donors].dropna(how="all", axis=1)
        training = _training_set(validation, table, "amount")
        sets[name] = _donor_set(training, table.columns, name in for_ungauged)
        if name in for_ungauged:
            training_sets[name] = training

    rows = np.flatnonzero((own >= 0) | (single >= 0))
    ids, places = region.clustering.divides.ids.take(rows), region.positions
    found = Donors(
        basins.gauges,
        basins.catchments,
        basins.components,
        crs=(places and places.crs) or "",
        unit=places.unit if places else "",
        formulations=names,
        choice=_donor_set(choice.training, compared) if choice and choice.training else None,
        sets=sets,
        parameters=gauged.parameters,
        signatures=gauged.signatures,
        gauged=GaugedDivides(
            ids, fingerprints(region)[rows], formulations[rows], own[rows], single[rows]
        ),
    )
    return Learnt(found, rows, choice, {n: screenings[n] for n in names}, training_sets)


def _own_formulations(
    gauged: Gauged, names: list[str], screenings: dict[str, Screening], choosing_pays: bool
) -> Integers:
    """For each gauge, the formulation that its basin keeps, or −1 if none is sound there.

    That is its best. But unless choosing pays, the common one is kept wherever it is good.
    """
    ranking = np.full((len(gauged.crosswalk.gauges), len(names)), -np.inf)
    scores = comparable_scores(gauged)[0].stack()
    for code, name in enumerate(names):
        kept = screenings[name].kept
        ranking[kept, code] = np.nan_to_num(scores_of(scores, name, kept), nan=-1e300)
    if not choosing_pays:
        common = screenings[names[0]]
        ranking[np.setdiff1d(common.kept, common.poor), 0] = np.inf
    return np.where(ranking.max(axis=1) > -np.inf, ranking.argmax(axis=1), -1)


def _training_set(validation: Validation, table: pd.DataFrame, kind: Kind) -> TrainingSet:
    kinds: list[Kind] = ["class" if dtype == "category" else kind for dtype in table.dtypes]
    values = np.column_stack([as_numbers(column) for _, column in table.items()])
    return TrainingSet(validation, table.index.to_numpy(int), values, list(table.columns), kinds)


def _donor_set(training: TrainingSet, names: Iterable[str], is_tested: bool = True) -> DonorSet:
    limits = Limits(training.validation.basins.usual_distance(training.gauges), np.inf, np.inf)
    widening = Widening(np.zeros(1), np.ones((1, len(training.names))))
    if is_tested and training.can_be_tested:
        tests, widening = training.tests, training.widening()
        ground = np.fmax.reduce(tests.on_the_ground)
        limits = limits._replace(
            on_the_ground=np.inf if np.isnan(ground) else _MARGIN * float(ground),
            unlikeness=_MARGIN * float(tests.distances.max()),
        )
    training.estimator.release_inverse()
    return DonorSet(training.gauges, list(names), training.estimator, widening, limits)
