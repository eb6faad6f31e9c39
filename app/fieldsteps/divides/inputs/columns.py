"""Choosing the attributes to cluster on, with a reason for each column that is left out."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.arrays import Floats
from fieldsteps.divides.engine.encodings import Attribute, check_feature_count
from fieldsteps.divides.inputs import names
from fieldsteps.divides.inputs.attributes import AttributeReader, merge_spellings
from fieldsteps.divides.inputs.ids import as_text
from fieldsteps.divides.inputs.positions import is_geometry
from fieldsteps.divides.settings import DivideSettings
from fieldsteps.errors import InputError, did_you_mean, listing
from fieldsteps.files.names import name_key
from fieldsteps.files.source import Source
from fieldsteps.threads import thread_map

#: Text with more kinds than this is taken for names, unless the settings ask for it.
_MOST_CLASSES = 40
#: Values that differ by less than this share are equal, as when one was stored in single precision.
_ROUNDING = 1e-6
#: Dates as numbers: years, a spreadsheet's serial days from 1927 to 2064, and the like of 20240131.
_DATE_RANGES = [(1800, 2100), (10_000, 60_000), (18_000_101, 21_001_231)]
#: An amount can equal shorter ids by chance, as elevations do where the ids count from 1.
_SHORTEST_ID = 6
THE_ID, GEOMETRY, BY_SETTINGS = "the id", "geometry", "left out by the settings"
CONSTANT, COPY, MOSTLY_MISSING = "constant", "a copy of", "missing for most divides"


class Chosen(NamedTuple):
    """What becomes of a table's columns."""

    attributes: list[Attribute]
    #: Why each other column is not clustered on.
    unused: dict[Hashable, str]
    #: The model scores and flow signatures among those, to be summarised by cluster.
    outcomes: list[Attribute]


def choose_attributes(
    source: Source, id_column: Hashable | None, settings: DivideSettings, keep_alike: bool = False
) -> Chosen:
    """Read the attributes. With ``keep_alike``, constant ones serve if there are no others."""
    asked, excluded, coded = (
        _columns_named(source.frame, getattr(settings, setting), setting)
        for setting in ["features", "exclude", "class_columns"]
    )
    wanted = asked | coded
    # A wildcard does not bring back ids or coordinates; naming one does.
    named = {name_key(n) for n in settings.features + settings.class_columns if "*" not in n}
    reasons: dict[Hashable, str] = {}
    for name, usual in reasons_by_name(source, id_column).items():
        if usual in {THE_ID, GEOMETRY, names.RESULT} or (usual and name_key(name) not in named):
            reasons[name] = usual
        elif name in excluded:
            reasons[name] = BY_SETTINGS
        elif name not in wanted and (outcome := names.which_outcome(name)):
            reasons[name] = outcome
        elif asked and name not in asked:
            reasons[name] = BY_SETTINGS
    candidates = [name for name in source.frame.columns if name not in reasons]
    check_feature_count(len(candidates))

    reader = AttributeReader(source)

    def read(name: Hashable) -> list[Attribute]:
        kind = "class" if name in coded else reader.kind(name)
        return [merge_spellings(each) for each in reader.read(name, kind)] if kind else []

    found = [attribute for parts in thread_map(read, candidates) for attribute in parts]
    reasons |= dict.fromkeys(candidates, "neither numbers nor classes")
    if id_column in source.table:
        unnamed = [attribute for attribute in found if name_key(attribute.column) not in named]
        links = _links(unnamed, source.table[id_column])
        reasons |= dict.fromkeys(links, "the ids of other divides")
        found = [attribute for attribute in found if attribute.column not in links]
    kept = _sifted(found, wanted, reasons)
    if not kept and keep_alike:
        kept = [attribute for attribute in found if reasons[attribute.column] == CONSTANT]
    for attribute in kept:
        reasons.pop(attribute.column, None)
    if not kept:
        raise InputError(
            "There are no attributes to cluster on. The columns are "
            f"{listing((f'{name} ({why})' for name, why in reasons.items()), 12) or '(none)'}. "
            "Give a table of the divides' attributes as well, such as the hydrofabric's "
            "divide-attributes layer or model_attributes.parquet, or set features to the columns "
            "to use."
        )
    return Chosen(kept, reasons, read_outcomes(reader, reasons))


def reasons_by_name(source: Source, id_column: Hashable | None) -> dict[Hashable, str]:
    """For each column, why it is no attribute whatever it holds; empty if it may be one."""
    # A run with gauges adds a donor and estimates. Without a donor, estimates are the user's own.
    estimates = {str(name) for name in source.frame} if "donor" in source.frame else set()
    estimates = {name for name in estimates if name.endswith("_estimate")}
    reasons = {}
    for name in source.frame.columns:
        if name == id_column:
            reasons[name] = THE_ID
        elif is_geometry(source, name):
            reasons[name] = GEOMETRY
        elif re.sub("_(lower|upper)$", "_estimate", str(name)) in estimates:
            reasons[name] = names.RESULT
        else:
            reasons[name] = names.why_not_an_attribute(name) or ""
    return reasons


def read_outcomes(reader: AttributeReader, unused: dict[Hashable, str]) -> list[Attribute]:
    """The columns that were left out for being scores or signatures, if they hold numbers."""
    columns = [name for name, why in unused.items() if why == names.which_outcome(name)]
    read = [reader.read(name, "number")[0] for name in columns if reader.kind(name) == "number"]
    return [outcome for outcome in read if not np.isnan(outcome.values).all()]


def left_aside(unused: dict[Hashable, str]) -> list[Hashable]:
    """The unused columns that a user may miss: not the id, copies, or those left out by choice."""
    expected = (THE_ID, GEOMETRY, BY_SETTINGS, COPY, names.RESULT)
    return [name for name, why in unused.items() if not why.startswith(expected)]


def _columns_named(frame: pd.DataFrame, patterns: Sequence[str], setting: str) -> set[Hashable]:
    by_text = {str(name): name for name in frame.columns}
    named: set[Hashable] = set()
    for pattern in patterns:
        if pattern in by_text:
            named.add(by_text[pattern])
            continue
        wanted = re.compile(".*".join(map(name_key, re.split(r"\*+", pattern))))
        found = {name for name in frame.columns if wanted.fullmatch(name_key(name))}
        if not found:
            advice = did_you_mean(pattern, by_text, f"The columns are {listing(by_text, 20)}.")
            raise InputError(
                f"Setting {setting} names {pattern!r}, but there is no such column. {advice}"
            )
        named |= found
    return named


def _links(attributes: list[Attribute], id_cells: pd.Series) -> list[Hashable]:
    """The columns that mostly hold the table's own ids, such as the next divide downstream."""
    samples = {each.column: cells for each in attributes if (cells := _possible_ids(each))}
    if not samples:
        return []
    ids = as_text(id_cells)
    sought = pa.array(set().union(*samples.values()), ids.type)
    found = set(ids.filter(pc.is_in(ids, sought)).to_pylist())
    return [name for name, cells in samples.items() if 2 * len(cells & found) > len(cells)]


def _possible_ids(attribute: Attribute) -> set[str]:
    """Some of an attribute's classes or whole numbers, if they are long enough to be ids."""
    first = attribute.values[:200]
    cells = attribute.classes[:200] or [f"{value:.0f}" for value in first[np.floor(first) == first]]
    return {cell for cell in cells if len(cell) >= _SHORTEST_ID}


def _sifted(
    attributes: list[Attribute], wanted: set[Hashable], reasons: dict[Hashable, str]
) -> list[Attribute]:
    """The attributes that tell divides apart. ``reasons`` gets an entry for each of the others."""
    if not attributes:
        return []
    gaps = [np.isnan(attribute.values) for attribute in attributes]
    described = int(np.count_nonzero(~np.logical_and.reduce(gaps)))
    # Copies have the same weighted sum, so an attribute is compared in full with few or none.
    weights = np.random.default_rng(0).random(len(gaps[0]))
    sums = np.empty(len(attributes))
    kept: list[Attribute] = []
    for attribute, missing in zip(attributes, gaps, strict=True):
        known = attribute.values[~missing]
        total = abs(known) @ weights[~missing]
        alike = np.flatnonzero(abs(sums[: len(kept)] - total) <= 2 * _ROUNDING * total)
        reason = _why_useless(attribute, known, described, attribute.column in wanted)
        if reason := reason or _copy_among(attribute, [kept[n] for n in alike]):
            reasons[attribute.column] = reason
        else:
            sums[len(kept)] = total
            kept.append(attribute)
    return kept


def _why_useless(attribute: Attribute, known: Floats, described: int, wanted: bool) -> str:
    if not len(known):
        return "empty"
    lowest, highest = known.min(), known.max()
    if highest - lowest <= _ROUNDING * max(abs(lowest), abs(highest)):
        return CONSTANT
    if wanted:
        return ""
    if names.may_be_date(attribute.name) and _are_dates(known):
        return "dates"
    if 2 * len(known) < described:
        return MOSTLY_MISSING
    if attribute.kind == "class":
        classes = len(attribute.classes)
        is_names = classes > _MOST_CLASSES or classes > max(5, 0.8 * len(known))
        return "names or free text" if is_names and not names.is_class_code(attribute.name) else ""
    is_run = lowest in (0, 1) and highest - lowest == len(known) - 1 > 3
    return "row numbers" if is_run and (np.diff(np.sort(known)) == 1).all() else ""


def _are_dates(values: Floats) -> bool:
    is_whole = values % 1 == 0
    return any(
        np.mean(is_whole & (first <= values) & (values <= last)) > 0.8
        for first, last in _DATE_RANGES
    )


def _copy_among(attribute: Attribute, others: Sequence[Attribute]) -> str:
    for other in others:
        if (other.kind == "class") == (attribute.kind == "class") and np.allclose(
            attribute.values, other.values, _ROUNDING, 0, equal_nan=True
        ):
            return f"{COPY} {other.name}"
    return ""
