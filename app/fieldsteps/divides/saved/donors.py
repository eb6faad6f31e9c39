"""The donors' part of a saved model. The kriging is solved again from the gauges that it holds."""

import zipfile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from fieldsteps.divides.engine.encodings import Saved
from fieldsteps.divides.engine.estimator import Estimator, Widening
from fieldsteps.divides.engine.features import Recipe
from fieldsteps.divides.engine.forest import Trees
from fieldsteps.divides.engine.kriging import Covariance, Locations
from fieldsteps.divides.engine.limits import MOST_GAUGES
from fieldsteps.divides.engine.scales import Kind
from fieldsteps.divides.regionalization.donors import (
    Donors,
    DonorSet,
    GaugedDivides,
    Limits,
    as_numbers,
)
from fieldsteps.divides.saved.arrays import Shape, read_arrays

_OF_ALL: dict[str, Shape] = {
    "features": (np.float64, ("gauges", "features")),
    "places": (np.float64, ("gauges", 3)),
    "components": (np.float32, ("gauges", "components")),
    "fingerprints": (np.float64, ("gauged",)),
    **dict.fromkeys(GaugedDivides._fields[2:], (np.int64, ("gauged",))),
}
_OF_A_TABLE: dict[str, Shape] = {
    "gauges": (np.int64, ("rows",)),
    "values": (np.float64, ("rows", "columns")),
}
_OF_A_SET: dict[str, Shape] = _OF_A_TABLE | {
    "families": (np.int64, ("rows",)),
    "stretch": (np.float64, ("features",)),
    "distances": (np.float64, ("rounds",)),
    "factors": (np.float64, ("rounds", "columns")),
    "limits": (np.float64, (3,)),
}
_OF_TREES: dict[str, Shape] = {
    "roots": (np.int32, ("trees",)),
    "children": (np.int32, ("nodes", 2)),
    "columns": (np.int32, ("nodes",)),
    "thresholds": (np.float64, ("nodes",)),
}


class _Table(Saved):
    formulations: list[str]
    #: Each column's classes, or None for numbers.
    columns: dict[str, list[bool | int | float | str] | None]


class _Set(Saved):
    formulation: str | None
    names: list[str]
    kinds: list[Kind] = Field(min_length=1)
    seed: int = Field(ge=0)
    #: Those of ``Covariance``, after its stretch.
    settings: tuple[float, float, float, float]


class DonorsHeader(Saved):
    gauges: list[str] = Field(min_length=1)
    gauged_divides: list[str | None]
    crs: str
    unit: str
    formulations: list[str]
    choice: _Set | None
    sets: list[_Set] = Field(min_length=1)
    parameters: _Table
    signatures: _Table


def donors_to_save(donors: Donors) -> tuple[DonorsHeader, dict[str, np.ndarray]]:
    arrays: dict[str, np.ndarray] = {}

    def store(prefix: str, shapes: dict[str, Shape], **parts: Any) -> None:
        arrays.update({prefix + n: np.asarray(parts[n], kind) for n, (kind, _) in shapes.items()})

    def table(prefix: str, given: pd.DataFrame) -> _Table:
        values = np.array([as_numbers(given[n]) for n in given]).reshape(given.shape[::-1]).T
        store(prefix, _OF_A_TABLE, gauges=[gauge for gauge, _ in given.index], values=values)
        classes = {n: c.cat.categories.tolist() for n, c in given.items() if c.dtype == "category"}
        columns = {name: classes.get(name) for name in given.columns}
        return _Table(formulations=[name for _, name in given.index], columns=columns)

    def one_set(prefix: str, formulation: str | None, each: DonorSet) -> _Set:
        fit, (stretch, *settings) = each.estimator, each.estimator.kriging.covariance
        parts = {"values": fit.values, "families": fit.families, "stretch": stretch}
        store(prefix, _OF_A_SET, **each._asdict(), **each.widening._asdict(), **parts)
        store(prefix, _OF_TREES, **fit.forest.trees._asdict())
        said = {"names": each.names, "kinds": fit.kinds, "seed": fit.seed, "settings": settings}
        return _Set.model_validate({"formulation": formulation, **said})

    basins = donors.catchments._asdict() | {"components": donors.components}
    store("donors/", _OF_ALL, **basins, **donors.gauged._asdict())
    header = DonorsHeader(
        gauges=donors.gauges,
        gauged_divides=donors.gauged.ids.to_pylist(),
        crs=donors.crs,
        unit=donors.unit,
        formulations=donors.formulations,
        choice=one_set("choice/", None, donors.choice) if donors.choice else None,
        sets=[one_set(f"set_{n}/", *pair) for n, pair in enumerate(donors.sets.items())],
        parameters=table("parameters/", donors.parameters),
        signatures=table("signatures/", donors.signatures),
    )
    return header, arrays


def read_donors(
    archive: zipfile.ZipFile, header: DonorsHeader, recipe: Recipe, version: int
) -> Donors:
    count, (features, components) = len(header.gauges), recipe.axes.shape
    sizes = {"gauges": count, "features": features, "components": components}
    parts = read_arrays(archive, _OF_ALL, sizes | {"gauged": len(header.gauged_divides)}, "donors/")
    catchments = Locations(parts["features"], parts["places"])

    def table(prefix: str, said: _Table) -> pd.DataFrame:
        sizes = {"rows": len(said.formulations), "columns": len(said.columns)}
        gauges, values = read_arrays(archive, _OF_A_TABLE, sizes, prefix).values()
        columns = {
            name: column
            if classes is None
            else pd.Categorical.from_codes(
                np.nan_to_num(column, nan=-1).astype(int), pd.Index(classes)
            )
            for (name, classes), column in zip(said.columns.items(), values.T, strict=True)
        }
        keys = pd.MultiIndex.from_arrays(
            [gauges, said.formulations], names=["gauge", "formulation"]
        )
        return pd.DataFrame(columns, keys)

    def one_set(prefix: str, said: _Set) -> DonorSet:
        found = read_arrays(archive, _OF_A_SET, sizes | {"columns": len(said.kinds)}, prefix)
        gauges = found["gauges"]
        _require(0 < len(gauges) <= MOST_GAUGES and _within(gauges, 0, count))
        _require(_within(found["families"], 0, len(gauges)))
        # Format 2 has no trees, so they are grown again.
        trees = Trees(**read_arrays(archive, _OF_TREES, {}, prefix)) if version > 2 else None
        _require(trees is None or trees.are_sound(features + catchments.places.shape[1]))
        estimator = Estimator(
            catchments.take(gauges),
            found["values"],
            said.kinds,
            recipe.attributes,
            found["families"],
            said.seed,
            Covariance(found["stretch"], *said.settings),
            trees,
        )
        widening = Widening(found["distances"], found["factors"])
        return DonorSet(gauges, said.names, estimator, widening, Limits(*found["limits"]))

    ids = pa.array(header.gauged_divides, pa.large_string())
    gauged = GaugedDivides(ids, *(parts[name] for name in GaugedDivides._fields[1:]))
    _require(_within(gauged.formulations, -1, len(header.formulations)))
    _require(_within(gauged.gauges, -1, count) and _within(gauged.signature_gauges, -1, count))
    for each in header.sets:
        given = header.signatures if each.formulation is None else header.parameters
        _require({*each.names} <= {*given.columns})
    return Donors(
        header.gauges,
        catchments,
        parts["components"],
        header.crs,
        header.unit,
        header.formulations,
        one_set("choice/", header.choice) if header.choice else None,
        {each.formulation: one_set(f"set_{n}/", each) for n, each in enumerate(header.sets)},
        table("parameters/", header.parameters),
        table("signatures/", header.signatures),
        gauged,
    )


def _within(positions: np.ndarray, first: int, end: int) -> bool:
    return bool(((positions >= first) & (positions < end)).all())


def _require(is_sound: bool) -> None:
    if not is_sound:
        raise ValueError("its donors do not fit together")
