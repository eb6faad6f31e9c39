"""Choosing the attributes to cluster on, with a reason for each column that is left out."""

import re
from collections.abc import Hashable, Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd

from fieldsteps.divides.engine.encodings import Attribute, check_feature_count
from fieldsteps.divides.inputs import hydrofabric
from fieldsteps.divides.inputs.attributes import AttributeReader
from fieldsteps.divides.settings import DivideSettings
from fieldsteps.errors import InputError, listing
from fieldsteps.files.names import name_key
from fieldsteps.files.source import Source
from fieldsteps.threads import thread_map

#: Text with more kinds than this is taken for names, unless the settings ask for it.
_MOST_CLASSES = 40
_ROUNDING = 1e-6
MOSTLY_MISSING = "missing for most divides"


def choose_attributes(
    source: Source, id_column: Hashable | None, settings: DivideSettings
) -> tuple[list[Attribute], dict[Hashable, str]]:
    """The attributes to use, and why each other column is not."""
    frame = source.frame
    asked, excluded, coded = (
        _columns_named(frame, getattr(settings, setting), setting)
        for setting in ["features", "exclude", "class_columns"]
    )
    reasons: dict[Hashable, str] = {}
    for name in frame.columns:
        usual = hydrofabric.why_not_an_attribute(name)
        # A wildcard does not bring back ids or coordinates; naming one does.
        is_named = name_key(name) in map(
            name_key, _exact(settings.features + settings.class_columns)
        )
        if name == id_column:
            reasons[name] = "the id"
        elif frame[name].dtype.name == "geometry":
            reasons[name] = "geometry"
        elif usual and (not is_named or hydrofabric.plain_name(name) in hydrofabric.RESULTS):
            reasons[name] = usual
        elif name in excluded or (asked and name not in asked):
            reasons[name] = "left out by the settings"
    candidates = [name for name in frame.columns if name not in reasons]
    check_feature_count(len(candidates))

    reader = AttributeReader(source)

    def read(name: Hashable) -> list[Attribute]:
        kind = "class" if name in coded else reader.kind(name)
        return reader.read(name, kind) if kind else []

    found = [attribute for parts in thread_map(read, candidates) for attribute in parts]
    reasons |= dict.fromkeys(candidates, "neither numbers nor classes")
    gaps = [np.isnan(attribute.values) for attribute in found]
    described = len(frame) - int(np.logical_and.reduce(gaps).sum()) if gaps else 0
    kept: list[Attribute] = []
    for attribute, missing in zip(found, gaps, strict=True):
        known = attribute.values[~missing]
        wanted = attribute.column in asked | coded
        reason = _why_useless(attribute, known, described, wanted) or _copy_among(attribute, kept)
        if reason:
            reasons[attribute.column] = reason
        else:
            kept.append(attribute)
    for attribute in kept:
        reasons.pop(attribute.column, None)
    if not kept:
        raise InputError(
            "There are no attributes to cluster on. The columns are "
            f"{listing((f'{name} ({why})' for name, why in reasons.items()), 12) or '(none)'}. "
            "Give a table of the divides' attributes as well, such as the hydrofabric's "
            "divide-attributes layer or model_attributes.parquet."
        )
    return kept, reasons


def _exact(patterns: Sequence[str]) -> list[str]:
    return [pattern for pattern in patterns if "*" not in pattern]


def _columns_named(frame: pd.DataFrame, patterns: Sequence[str], setting: str) -> set[Hashable]:
    named: set[Hashable] = set()
    for pattern in patterns:
        wanted = ".*".join(map(name_key, re.split(r"\*+", pattern)))
        found = {name for name in frame.columns if str(name) == pattern} or {
            name for name in frame.columns if re.fullmatch(wanted, name_key(name))
        }
        if not found:
            nearest = get_close_matches(pattern, list(map(str, frame.columns)), n=1)
            advice = f"Did you mean {nearest[0]}?" if nearest else ""
            raise InputError(
                f"Setting {setting} names {pattern!r}, but there is no such column. "
                + (advice or f"The columns are {listing(frame.columns, 20)}.")
            )
        named |= found
    return named


def _why_useless(attribute: Attribute, known: np.ndarray, described: int, wanted: bool) -> str:
    if not len(known):
        return "empty"
    lowest, highest = known.min(), known.max()
    if highest - lowest <= _ROUNDING * max(abs(lowest), abs(highest)):
        return "constant"
    if wanted:
        return ""
    if 2 * len(known) < described:
        return MOSTLY_MISSING
    if attribute.kind == "class":
        classes = len(attribute.classes)
        is_names = classes > _MOST_CLASSES or classes > max(5, 0.8 * len(known))
        return (
            "names or free text"
            if is_names and not hydrofabric.is_class_code(attribute.name)
            else ""
        )
    is_run = lowest in (0, 1) and highest - lowest == len(known) - 1
    return "row numbers" if is_run and (np.diff(np.sort(known)) == 1).all() else ""


def _copy_among(attribute: Attribute, others: Sequence[Attribute]) -> str:
    for other in others:
        if (other.kind == "class") == (attribute.kind == "class") and all(
            np.allclose(attribute.values[rows], other.values[rows], _ROUNDING, 0, equal_nan=True)
            for rows in [slice(100), slice(None)]
        ):
            return f"a copy of {other.name}"
    return ""
