"""One file's fixes, row by row, in our own units."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import pandas as pd
from pyproj import CRS

from fieldsteps.arrays import Flags, Floats, Singles, Times
from fieldsteps.avian.engine.projection import DEGREES, reproject
from fieldsteps.avian.inputs.bird_names import read_birds
from fieldsteps.avian.inputs.mortality import read_mortality
from fieldsteps.avian.inputs.positions import Remedies, find_positions
from fieldsteps.avian.inputs.times import are_dates
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import sample
from fieldsteps.files.labels import Labels, one_label, text_labels
from fieldsteps.files.layout import USUAL_NAME, Choice
from fieldsteps.files.names import name_key
from fieldsteps.files.row_times import read_like, read_times
from fieldsteps.files.source import Source
from fieldsteps.files.terms import rows_where
from fieldsteps.files.values import marked_rows, read_numbers

MOST_FIXES = 50_000_000
BEHAVIOURS = ["SFeeding", "SResting", "SRoosting", "STravelling", "Unknown"]
#: What a file itself can say against a row. The first that applies is the one counted.
MARKS = ["not_visible", "failed_fix", "outlier", "argos_class_z", "not_deployed"]
#: No bird is tracked faster than this over the ground, in m/s. Larger values are error codes.
FASTEST = 100
_METRES_PER_SECOND = {"m/s": 1, "cm/s": 0.01, "km/h": 0.277778, "mph": 0.44704, "knots": 0.514444}


class Identity(IntEnum):
    """How sure it is that the fixes under one name are of one bird."""

    DECLARED = 0
    NAMED = 1
    ASSUMED = 2


@dataclass(frozen=True)
class Tracks:
    """A table of fixes. Each array has a value for every row."""

    source: Source
    #: In UTC, with NaT where a row has none.
    times: Times
    x: Floats
    y: Floats
    crs: CRS
    birds: Labels
    identity: np.ndarray
    #: The position in ``MARKS`` of what the file says against the row, or -1.
    marks: np.ndarray
    behaviours: Labels | None
    #: In m/s. Read only to infer behaviour.
    speeds: Singles | None
    #: What the tag's mortality sensor says, if it has one.
    mortality: Labels
    #: The column that was added to hold the birds of files that name none.
    name_column: str | None = None
    #: Whether the gaps in ``behaviours`` are to be inferred.
    infers: bool = False

    def some_degrees(self) -> tuple[Floats, Floats]:
        """The longitudes and latitudes of an even sample of the rows."""
        rows = np.flatnonzero(np.isfinite(self.x + self.y))
        rows = rows[:: len(rows) // 100_000 + 1]
        return reproject(self.x[rows], self.y[rows], self.crs, DEGREES)

    def points(self) -> pd.Series:
        """Every row's position as a GeoSeries."""
        import geopandas

        points = geopandas.GeoSeries.from_xy(self.x, self.y, crs=self.crs)
        return points.where(np.isfinite(self.x) & np.isfinite(self.y), None)


def read_tracks(source: Source, settings: AvianSettings) -> Tracks:
    """Read the columns of a table that has its layout."""
    if len(source) > MOST_FIXES:
        raise InputError(f"The table has {len(source):,} rows, and the limit is {MOST_FIXES:,}.")
    layout = source.layout
    times, time, warnings = read_times(source, layout.choices[0])
    if are_dates(times[~np.isnat(times)].view(np.int64)):
        warnings.append(f"Column {time.label} has no time of day. If another has, set time_column.")
    positions = find_positions(source, settings.crs, Remedies())
    birds = read_birds(source, times)
    behaviours = _behaviours(source, settings, warnings)
    infers = settings.infers(has_behav=behaviours is not None or not len(source))
    speed = layout.get("speed") if infers else None
    if speed and speed.is_users and speed.terms.unit is None:
        raise InputError(
            f"Column {speed.label} of {source.name} states no unit. In the setting format, give "
            f"speed one of {listing(_METRES_PER_SECOND)} as its unit."
        )
    has_speeds = bool(speed and speed.terms.unit and (speed.is_users or not speed.problem))
    roles = ["bird", "behaviour", "mortality", *["speed"] * has_speeds]
    used = [time, *positions.choices, *(c for c in layout.choices if c.role in roles)]
    layout = layout.having(used, speed.columns if speed and not has_speeds else ())
    mortality = read_mortality(source, warnings)
    return Tracks(
        source.laid_out(layout).noting(*warnings),
        times,
        positions.x,
        positions.y,
        positions.crs,
        birds,
        np.full(len(source), _identity(source), np.int8),
        _marks(source, time, times, birds, settings),
        behaviours,
        _speeds(source, speed) if speed and has_speeds else None,
        mortality,
        infers=infers,
    )


def _identity(source: Source) -> Identity:
    bird = next((choice for choice in source.layout.choices if choice.role == "bird"), None)
    if bird is None or (bird.terms.vague and bird.how == USUAL_NAME):
        return Identity.ASSUMED
    is_declared = bird.how != USUAL_NAME or source.layout.recognised
    return Identity.DECLARED if is_declared else Identity.NAMED


def _behaviours(source: Source, settings: AvianSettings, warnings: list[str]) -> Labels | None:
    """The labels, with the documented ones in their documented case and punctuation."""
    if (name := source.layout.column("behaviour")) is None:
        if source.named("behav"):
            return one_label(None, len(source))
        if settings.behavsystem and not settings.infers(has_behav=False) and len(source):
            raise InputError(
                f"There is no behav column to tell stops from flight: {source.outline}. Turn on "
                "Infer behaviour (infer_behaviour), or run the Behavioural Classification for "
                "Vultures app first. To cluster all fixes, flight included, turn behavsystem off. "
                "If another column has them, give it as behaviour in the setting format."
            )
        return None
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
    if settings.behavsystem and (others := sorted({*behaviours.names} - {*BEHAVIOURS})):
        warnings.append(
            f"Column {name!r} also holds {listing(map(repr, others), 5)}. Those fixes take "
            "part; only STravelling and Unknown are left out."
        )
    return behaviours


def _speeds(source: Source, choice: Choice) -> Singles:
    speeds = read_numbers(source, choice) * _METRES_PER_SECOND[str(choice.terms.unit)]
    return np.where((speeds >= 0) & (speeds <= FASTEST), speeds, np.nan).astype(np.float32)


def _marks(
    source: Source, time: Choice, times: Times, birds: Labels, settings: AvianSettings
) -> np.ndarray:
    marked, layout = {reason: np.zeros(len(source), bool) for reason in MARKS}, source.layout
    if settings.rules == "r-app":
        # The R app heeds only the column visible. What the user declares counts under any rules.
        own = [mark for format in layout.own for mark in format.leave_out]
        marks = tuple(m for m in layout.marks if m.reason == "not_visible" or m in own)
        source = source.laid_out(replace(layout, marks=marks))
    else:
        marked["not_deployed"] = _undeployed(source, time, times, birds)
    for reason, rows in marked_rows(source).items():
        marked[reason if reason in MARKS else "outlier"] |= rows
    # A format may keep a role to some rows, and a fix needs all of its roles.
    for choice in layout.every("time", "bird", "geometry"):
        marked["outlier"] |= ~rows_where(source, choice.terms.where)
    return np.select(list(marked.values()), np.arange(len(MARKS), dtype=np.int8), np.int8(-1))


def _undeployed(source: Source, time: Choice, times: Times, birds: Labels) -> Flags:
    """The rows of a tag on no animal: nameless among named ones, or outside its deployment."""
    undeployed = (birds.codes < 0) & bool(birds.names)
    if (name := source.layout.column("deployment")) is not None:
        has_id = text_labels(source.column(name)).codes >= 0
        undeployed |= ~has_id & np.isin(birds.codes, np.unique(birds.codes[has_id]))
    for limit in source.layout.every("deployed_from", "deployed_until"):
        name = limit.columns[0]
        alone = replace(source, frame=source.table[[name]])
        limits = read_times(alone, read_like(time, limit)).times
        if limit.role == "deployed_from":
            undeployed |= times < limits
        elif any(":" in cell for cell in sample(source.column(name)).to_pylist()):
            undeployed |= times > limits
        else:  # a date alone includes that whole day
            undeployed |= times >= limits + np.timedelta64(1, "D")
    return undeployed
