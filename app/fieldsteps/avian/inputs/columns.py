"""Reading one file's columns: which fills each role, and its values in our own units."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from fieldsteps.arrays import Flags, Singles, Times
from fieldsteps.avian.inputs.birds import bird_column
from fieldsteps.avian.inputs.labels import NO_NAME, Labels, one_label, text_labels
from fieldsteps.avian.inputs.positions import find_positions
from fieldsteps.avian.inputs.times import DAY
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import sample
from fieldsteps.files.names import load_names, name_key
from fieldsteps.files.source import Source
from fieldsteps.files.time_columns import find_times

NAMES = load_names(__file__)
BEHAVIOURS = ["SFeeding", "SResting", "SRoosting", "STravelling", "Unknown"]
#: What a file itself can say against a row. The first that applies is the one counted.
MARKS = ["not_visible", "failed_fix", "outlier", "argos_class_z", "not_deployed"]
#: No bird is tracked faster than this over the ground, in m/s. Larger values are error codes.
_FASTEST = 100


def type_columns(source: Source, settings: AvianSettings) -> Source:
    """Fill ``typed`` and ``read``.

    The typed columns are ``time`` (UTC), ``x``, ``y``, ``crs``, ``bird``, ``mark`` (one of
    ``MARKS``, or missing) and, if the file has them, ``behav`` and ``speed`` (m/s).
    """
    found = find_times(source, settings.time_column, settings.date_order, settings.time_zone)
    positions = find_positions(source, settings)
    typed = {"time": found.times, "x": positions.x, "y": positions.y}
    typed["crs"] = one_label(positions.crs.srs, len(source))
    read = [
        source.reading("time", *found.columns, zone=found.zone),
        source.reading("position", *positions.columns, unit=positions.crs.name),
    ]
    warnings = [*found.warnings, *positions.warnings]
    ticks = found.times[~np.isnat(found.times)].view(np.int64)
    if len(ticks) > 2 and not (ticks % DAY).any():
        warnings.append(
            f"Column {found.columns[0]!r} has no time of day. If another has, set time_column."
        )

    birds = Labels([], np.full(len(source), -1, np.int32))
    if (name := bird_column(source, settings, found.times)) is not None:
        birds = text_labels(source.column(name), NO_NAME)
        read.append(source.reading("bird", name))
    typed["bird"] = birds.categorical()
    typed["mark"] = _marks(source, settings, found.times, birds)

    if (name := behaviour_column(source)) is not None:
        behaviours = _behaviours(source, name, settings)
        typed["behav"] = behaviours.categorical()
        if settings.behavsystem and (others := sorted({*behaviours.names} - {*BEHAVIOURS})):
            warnings.append(
                f"Column {name!r} also holds {listing(map(repr, others), 5)}. Those fixes take "
                "part; only STravelling and Unknown are left out."
            )
        read.append(source.reading("behaviour", name))
    elif settings.behavsystem and not settings.infer_behaviour and len(source):
        raise InputError(
            f"There is no behav column to tell stops from flight: {source.outline}. Turn on "
            "Infer behaviour (infer_behaviour), or run the Behavioural Classification for Vultures "
            "app first. To cluster all fixes, flight included, turn behavsystem off."
        )

    unused = []
    for name, unit in _speed_columns(source) if settings.infer_behaviour else []:
        if "speed" not in typed and (speeds := _speeds(source, name, unit)) is not None:
            typed["speed"] = speeds
            read.append(source.reading("speed", name, unit=unit))
        else:
            unused.append(str(name))
    source = replace(source, typed=pd.DataFrame(typed, copy=False))
    return source.noting(*warnings, read=read, unused=unused)


def behaviour_column(source: Source) -> Hashable | None:
    """The column ``behav``, even if it is empty."""
    found = source.find(["behav"])
    return next(iter(source.named("behav")), None) if found is None else found


def _behaviours(source: Source, name: Hashable, settings: AvianSettings) -> Labels:
    """The labels, with the documented ones in their documented case and punctuation."""
    written = text_labels(source.column(name))
    usual = {name_key(word): word for word in BEHAVIOURS}
    words = text_labels(pd.Series([*(usual.get(name_key(w), w) for w in written.names), None]))
    behaviours = words.take(written.codes)
    if settings.behavsystem and behaviours.names and not behaviours.among(*BEHAVIOURS).any():
        raise InputError(
            f"Column {name!r} of {source.name} holds {listing(map(repr, behaviours.names), 5)}, "
            f"and none of {listing(BEHAVIOURS)}, so flight cannot be left out. Use those words, or "
            "rename the column and turn on infer_behaviour, or turn behavsystem off."
        )
    return behaviours


def _speed_columns(source: Source) -> list[tuple[Hashable, str]]:
    return [
        (name, next(iter(source.stated_units(name)), implied).lower())
        for usual, implied in NAMES["speed"].items()
        for name in source.candidates([usual])
    ]


def _speeds(source: Source, name: Hashable, unit: str) -> Singles | None:
    """A column in m/s, or None if its unit is not known."""
    if unit not in NAMES["speed_units"]:
        return None
    speeds = source.numbers(name) * NAMES["speed_units"][unit]
    return np.where((speeds >= 0) & (speeds <= _FASTEST), speeds, np.nan).astype(np.float32)


def _marks(source: Source, settings: AvianSettings, times: Times, birds: Labels) -> pd.Categorical:
    def holds(columns: list[str], values: list[str]) -> Flags:
        found = np.zeros(len(source), bool)
        for name in source.candidates(columns):
            labels = text_labels(source.column(name))
            # A column of flags with gaps is often saved as 1.0 and 0.0.
            keys = {word: name_key(word.removesuffix(".0")) for word in labels.names}
            found |= labels.among(*(w for w in keys if keys[w] in map(name_key, values)))
        return found

    marked = {fault: np.zeros(len(source), bool) for fault in MARKS}
    for mark in NAMES["marks"]:
        is_overruled = holds(mark.get("unless", []), ["true", "t", "1", "yes"])
        marked[mark["fault"]] |= holds(mark["columns"], mark["values"]) & ~is_overruled
    marked["not_deployed"] = _undeployed(source, settings, times, birds)
    codes = np.select(list(marked.values()), np.arange(len(MARKS), dtype=np.int8), np.int8(-1))
    return pd.Categorical.from_codes(codes, MARKS)


def _undeployed(source: Source, settings: AvianSettings, times: Times, birds: Labels) -> Flags:
    """The rows of a tag on no animal: nameless among named ones, or outside its deployment."""
    names = NAMES["deployment"]
    undeployed = (birds.codes < 0) & bool(birds.names)
    for name in source.candidates(names["id"]):
        has_id = text_labels(source.column(name)).codes >= 0
        undeployed |= ~has_id & np.isin(birds.codes, np.unique(birds.codes[has_id]))
    for name in source.candidates(names["start"] + names["end"]):
        limits = find_times(
            replace(source, frame=source.table[[name]]),
            str(name),
            settings.date_order,
            settings.time_zone,
        ).times
        if name in source.candidates(names["start"]):
            undeployed |= times < limits
        elif any(":" in cell for cell in sample(source.column(name)).to_pylist()):
            undeployed |= times > limits
        else:  # a date alone includes that whole day
            undeployed |= times >= limits + np.timedelta64(1, "D")
    return undeployed
