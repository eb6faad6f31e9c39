"""Carrying formulations, parameters and signatures from the gauges to every divide."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fieldsteps.arrays import Codes, Flags, Floats, Integers, Singles
from fieldsteps.divides.engine.estimator import DONORS
from fieldsteps.divides.inputs.ids import positions_in
from fieldsteps.divides.regionalization.basins import ROWS_PER_JOB, Region, to_nearest
from fieldsteps.divides.regionalization.donors import (
    Donors,
    DonorSet,
    as_numbers,
    fingerprints,
    of_formulation,
)
from fieldsteps.errors import counted
from fieldsteps.threads import thread_map

#: NOAA's regionalization tools look no further than this for a donor.
REACH_KM = 1500.0


@dataclass(frozen=True)
class Variable:
    """A parameter or signature at every row. NaN where the row's formulation has none."""

    #: The gauges' own values.
    given: pd.Series
    #: (3, rows): the estimates and the ends of their ranges. Classes have one row, of codes.
    values: Floats
    #: Whether it is a term of a fixed sum, which rounding would break.
    is_in_sum: bool

    @property
    def is_class(self) -> bool:
        return isinstance(self.given.dtype, pd.CategoricalDtype)

    @cached_property
    def _decimals(self) -> int:
        sizes = self.given.abs()[lambda size: size > 0]
        is_of_model = (self.given.index.get_level_values(1) != "").any()
        if (sizes % 1 == 0).all() and is_of_model and not self.is_in_sum:
            return 0  # the model may need a whole number
        return (
            (10 if self.is_in_sum else 5) - int(np.log10(sizes.quantile(0.1))) if len(sizes) else 0
        )

    def tidied(self, values: Floats, donors: Floats) -> Floats:
        """Without digits that mean nothing, but still within the donors' range."""
        if self.is_class:
            return values
        return values.round(self._decimals).clip(np.nanmin(donors), np.nanmax(donors))

    def decoded(self, values: Floats) -> Any:
        """Classes as the user wrote them."""
        if not self.is_class:
            return values
        classes = pd.array(self.given.cat.categories.tolist())
        return classes.take(np.nan_to_num(values, nan=-1).astype(int), allow_fill=True)


@dataclass(frozen=True)
class Transfer:
    """What each row of the input was given."""

    region: Region
    donors: Donors
    #: Positions in ``donors.formulations``. −1 for a row of totals.
    formulations: Integers
    #: The gauge whose basin holds the row and whose values it keeps, or −1.
    own: Integers
    #: (rows, 3): the most similar donors, or −1, and 1 minus the correlation with each.
    similar: Codes
    unlikeness: Singles
    is_unlike: Flags
    parameters: dict[str, Variable]
    signatures: dict[str, Variable]
    #: How many rows have the id of a saved model's gauged divide, but other attributes.
    changed: int

    @cached_property
    def donor(self) -> Integers:
        return np.where(self.own >= 0, self.own, self.similar[:, 0])

    @property
    def has_named_formulations(self) -> bool:
        return any(self.donors.formulations)

    @cached_property
    def columns(self) -> dict[str, Any]:
        """What the user's table gains."""
        columns = {"donor": _named(self.donors.gauges, self.donor)}
        if self.has_named_formulations:
            columns["formulation"] = _named(self.donors.formulations, self.formulations)
        columns["unlike_donors"] = self.is_unlike
        for name, variable in (self.parameters | self.signatures).items():
            for end, values in zip(["estimate", "lower", "upper"], variable.values, strict=False):
                columns[f"{name}_{end}"] = variable.decoded(values)
        return columns

    @cached_property
    def lending(self) -> Integers:
        """The gauges that lend their parameters or, without formulations, their signatures."""
        sets = self.donors.sets
        names: list[str | None] = [name for name in sets if name is not None]
        return np.unique(np.concatenate([sets[name].gauges for name in names or [None]]))

    @cached_property
    def formulation_sizes(self) -> dict[str, int]:
        names, codes = self.donors.formulations, self.formulations
        sizes = np.bincount(codes[codes >= 0], minlength=len(names))
        return dict(zip(names, sizes.tolist(), strict=False))

    @property
    def headline(self) -> str:
        estimated = {name for each in self.donors.sets.values() for name in each.names}
        kinds = {
            "parameter": estimated & {*self.parameters},
            "signature": estimated & {*self.signatures},
        }
        what = " and ".join(counted(len(each), kind) for kind, each in kinds.items() if each)
        return f"{what} estimated from {counted(len(self.lending), 'gauge')}." if what else ""

    def warnings(self) -> Iterator[str]:
        if count := int(self.is_unlike.sum()):
            yield (
                f"Unlike any donor, or further from one than was tested: {counted(count, 'divide')}"
                ". The held-out skill does not cover them, and may be none there. See the column "
                "unlike_donors."
            )
        if self.changed:
            yield (
                f"Estimated as ungauged: {counted(self.changed, 'divide')} with the id of one in a "
                "gauge's basin in the saved model, but with other attributes."
            )
        if np.isnan(self.region.places).all():
            yield "The input has no coordinates, so estimates and donors rest on attributes alone."


def transfer(donors: Donors, region: Region, gauged_rows: Integers | None = None) -> Transfer:
    """``gauged_rows`` are those of ``donors.gauged``, if the donors come from this very input."""
    divides, gauged = region.clustering.divides, donors.gauged
    count, rows = len(divides.ids), np.flatnonzero(~divides.is_summary)
    lines, changed = np.full(count, -1), 0
    if gauged_rows is None:
        lines, changed = _recognised(donors, region)
    else:
        lines[gauged_rows] = np.arange(len(gauged_rows))
    formulations, own, single = (np.append(each, -1)[lines] for each in gauged[2:])
    is_open = (formulations < 0) & ~divides.is_summary
    formulations[is_open] = _expected_best(donors.choice, region, np.flatnonzero(is_open))
    made = Transfer(
        region,
        donors,
        formulations,
        own,
        similar=np.full((count, DONORS), -1, np.int32),
        unlikeness=np.full((count, DONORS), np.nan, np.float32),
        is_unlike=~divides.is_usable & ~divides.is_summary,
        parameters=_empty_variables(donors, donors.parameters, count),
        signatures=_empty_variables(donors, donors.signatures, count),
        changed=changed,
    )
    if made.signatures:
        _estimate(made, donors.sets[None], made.signatures, rows, single)
        _keep_own(made.signatures, donors.signatures.droplevel("formulation"), single, rows)
    for code, name in enumerate(donors.formulations):
        rows = np.flatnonzero(formulations == code)
        calibrated = of_formulation(donors.parameters, name)
        if name in donors.sets:
            _estimate(made, donors.sets[name], made.parameters, rows, own)
        _keep_own(made.parameters, calibrated, own, rows)
        if name in donors.sets:
            _fit_gaps(made.parameters, donors.sets[name], calibrated, own, rows)
    return made


def _recognised(donors: Donors, region: Region) -> tuple[Integers, int]:
    """Each row's place among the gauged divides or −1, and how many match by their id alone."""
    ids, gauged = region.clustering.divides.ids, donors.gauged
    lines = positions_in(ids, gauged.ids)
    saved = np.append(gauged.fingerprints, np.nan)[lines]
    is_same = np.isclose(fingerprints(region), saved, rtol=0, atol=1e-3, equal_nan=True)
    return np.where(is_same, lines, -1), int(np.sum((lines >= 0) & ~is_same))


def _empty_variables(donors: Donors, table: pd.DataFrame, count: int) -> dict[str, Variable]:
    sets = donors.sets.values()
    terms = {
        s.names[n] for s in sets for each in s.estimator.constraints.sums for n in each.columns
    }
    return {
        str(name): Variable(
            given, np.full((1 if given.dtype == "category" else 3, count), np.nan), name in terms
        )
        for name, given in table.items()
    }


def _expected_best(choice: DonorSet | None, region: Region, rows: Integers) -> Integers:
    if choice is None or not len(rows):
        return np.zeros(len(rows), np.int64)

    def best(some: Integers) -> Integers:
        return choice.estimator.estimate(region.catchments(some)).values.argmax(axis=1)

    return np.concatenate(thread_map(best, _jobs(rows)))


def _estimate(
    made: Transfer, donors: DonorSet, variables: dict[str, Variable], rows: Integers, own: Integers
) -> None:
    """Give these rows their estimates and their donors, and flag those that lie too far off."""
    region, estimator, limits = made.region, donors.estimator, donors.limits
    made.similar[rows], made.unlikeness[rows] = -1, np.nan
    reach, centres = REACH_KM if region.is_in_km else np.inf, made.donors.components[donors.gauges]
    is_unlike = np.zeros(len(own), bool)
    is_unlike[rows] = region.lie_beyond(rows, centres, limits.components)

    def estimate_some(some: Integers) -> None:
        catchments = region.catchments(some)
        is_far = (
            to_nearest(catchments.places, estimator.kriging.gauges.places) > limits.on_the_ground
        )
        is_far |= is_unlike[some]
        found = estimator.estimate(catchments, reach, donors.widening, is_far)
        made.similar[some, : found.donors.shape[1]] = donors.gauges[found.donors]
        made.unlikeness[some, : found.donors.shape[1]] = found.unlikeness
        for n, variable in enumerate(variables[name] for name in donors.names):
            for row, values in zip(variable.values, found[:3], strict=False):
                row[some] = variable.tidied(values[:, n], estimator.values[:, n])
        made.is_unlike[some] |= (is_far | (found.distances > limits.unlikeness)) & (own[some] < 0)

    thread_map(estimate_some, _jobs(rows))


def _keep_own(
    variables: dict[str, Variable], table: pd.DataFrame, own: Integers, rows: Integers
) -> None:
    """Give gauged rows their gauge's own values, which need no range."""
    rows = rows[own[rows] >= 0]
    lines = table.index.get_indexer(own[rows])
    for name, column in table.items():
        values = as_numbers(column)[lines]
        variables[str(name)].values[:, rows[~np.isnan(values)]] = values[~np.isnan(values)]


def _fit_gaps(
    variables: dict[str, Variable],
    donors: DonorSet,
    table: pd.DataFrame,
    own: Integers,
    rows: Integers,
) -> None:
    """Make the estimates of what a calibration lacks agree with its sums and orders."""
    rows = rows[own[rows] >= 0]
    is_given = table[donors.names].reindex(own[rows]).notna().to_numpy()
    has_gaps = ~is_given.all(axis=1)
    rows, is_given = rows[has_gaps], is_given[has_gaps]
    if len(rows):
        values = np.column_stack([variables[name].values[0, rows] for name in donors.names])
        fitted = donors.estimator.constraints.fit_around(values, is_given)
        for name, column in zip(donors.names, fitted.T, strict=True):
            ends = variables[name].values[1:, rows]
            ends[:1], ends[1:] = np.minimum(ends[:1], column), np.maximum(ends[1:], column)
            variables[name].values[:, rows] = np.vstack([column, ends])


def _jobs(rows: Integers) -> list[Integers]:
    return [rows[start : start + ROWS_PER_JOB] for start in range(0, len(rows), ROWS_PER_JOB)]


def _named(names: list[str], codes: Integers) -> Any:
    """Text for each code, and nothing for −1."""
    text = pa.array(names, pa.large_string()).take(pa.array(codes, mask=codes < 0))
    return pd.StringDtype("pyarrow").__from_arrow__(text)
