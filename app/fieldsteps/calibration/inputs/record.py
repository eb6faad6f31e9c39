"""From a table to daily forcing and heads, with every doubt raised or noted."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fieldsteps.arrays import Flags, Floats, Times
from fieldsteps.calibration.engine.model.simulation import Forcing
from fieldsteps.calibration.inputs import units
from fieldsteps.calibration.inputs.columns import (
    find_series,
    is_rate,
    read_times,
    unknown_series,
    usually_named,
)
from fieldsteps.calibration.inputs.units import label, when
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.cells import place
from fieldsteps.files.columns import index_as_columns, name_key, require_table
from fieldsteps.files.numbers import as_numbers

MOST_ROWS, MOST_DAYS = 10_000_000, 73_050
WEATHER = ["rain", "evaporation", "temperature"]
_SUMMED = ["rain", "evaporation"]
_BORE_NAMES = {"bore", "boreid", "well", "wellid", "site", "siteid", "station", "locatie", "id"}
_BORE_NAMES |= {"borehole", "borename", "wellname", "sitename", "siteno", "stationid"}
_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class Record:
    """What the model needs of a table."""

    forcing: Forcing
    #: The series that starts last, and so decides the first day.
    latest: str
    #: Each day's mean head in metres, by date, whether or not the forcing covers it.
    heads: pd.Series
    #: Each row's day, and its head in the column's own unit.
    row_dates: Times
    row_heads: Floats
    columns: dict[str, str]
    units: dict[str, str]
    notes: list[str]


def read_record(
    frame: pd.DataFrame,
    settings: CalibrationSettings,
    needed: Collection[str],
    wanted: Collection[str] = (),
    earlier_units: Mapping[str, str] | None = None,
) -> Record:
    """Read the series that are ``needed``, and those that are ``wanted`` if they are there."""
    require_table(frame)
    if not 0 < len(frame) <= MOST_ROWS:
        raise InputError(f"The table has {len(frame):,} rows; it needs 1 to {MOST_ROWS:,}.")
    reader = _Reader(frame, settings, earlier_units or {})
    row_heads, heads = reader.heads("head" in needed)
    roles = [role for role in [*WEATHER, "river", "pumping"] if role in {*needed, *wanted}]
    daily = {role: reader.daily(role, role in needed) for role in roles}
    forcing, latest = _overlap(
        {role: x for role, x in daily.items() if x is not None}, reader.notes
    )
    used = [*reader.columns.values(), str(reader.time_column.name)]
    if wanted and (unknown := unknown_series(frame, used)):
        reader.notes.append(
            f"Not used: {listing(map(repr, unknown))}. If one is temperature, river stage or "
            "pumping, name it with temperature_column, river_column or pumping_column."
        )
    dates = reader.times.astype("datetime64[D]")
    return Record(
        forcing, latest, heads, dates, row_heads, reader.columns, reader.units, reader.notes
    )


@dataclass
class _Reader:
    frame: pd.DataFrame
    settings: CalibrationSettings
    earlier_units: Mapping[str, str]
    columns: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.time_column, self.times = read_times(self.frame, self.settings)

    def heads(self, required: bool) -> tuple[Floats, pd.Series]:
        """Each row's head as given, and the daily means in metres."""
        name = find_series(self.frame, "head", self.settings, required)
        unit: str | None = self.settings.head_unit
        if unit == "auto":
            unit = units.unit_in_name(name, units.METRES) or self.earlier_units.get("head")
        self.units["head"] = unit or "m"
        if name is None:
            return np.full(len(self.frame), np.nan), pd.Series([], pd.DatetimeIndex([]), float)
        self.columns["head"] = str(name)
        others = [other for other in usually_named(self.frame, "head") if other != name]
        others = [other for other in others if other != self.settings.river_column]
        if others and self.settings.head_column is None:
            self.notes.append(
                f"The heads are from {name!r}, and not from {listing(map(repr, others))}. Set "
                "head_column to choose, or give parts of one record the same name."
            )
        row_heads = as_numbers(self.frame[name])
        readings = self._readings("head", name, row_heads) * units.METRES[self.units["head"]]
        if len(readings):
            self._refuse_several_bores(~np.isnan(row_heads))
            units.require_possible("head", readings)
            units.refuse_depths(readings)
        readings = self._without_repeats("head", readings)
        return row_heads, readings.groupby(readings.index.normalize()).mean()

    def daily(self, role: str, required: bool) -> pd.Series | None:
        """One series of the forcing, by date and in the model's unit. It may have gaps."""
        readings = self._forcing_readings(role, required)
        if readings is None or (readings.empty and not required):
            return None
        if readings.empty:
            raise InputError(f"{label(role, readings)} is empty.")
        self.columns[role] = str(readings.name)
        daily = self._by_day(role, self._without_repeats(role, readings))
        if role in _SUMMED:
            # Monthly totals would otherwise be blamed on their unit.
            if len(daily) > 1 and np.diff(daily.index).min() > _DAY:
                raise InputError(_gap_message(role, daily, daily.index[0]))
            daily = daily * units.MILLIMETRES[self._depth_unit(role, daily)]
        elif role == "river":
            daily = daily * units.METRES[units.unit_in_name(daily.name, units.METRES) or "m"]
        elif role == "temperature" and daily.median() > 200:
            self.notes.append(f"{label(role, daily)} was converted from kelvin.")
            daily = daily - 273.15
        elif role == "temperature" and units.is_fahrenheit(daily.name):
            self.notes.append(f"{label(role, daily)} was converted from °F.")
            daily = (daily - 32) / 1.8
        elif role == "pumping" and (factor := units.pumping_factor(daily.name)) != 1:
            self.notes.append(f"{label(role, daily)} was multiplied by {factor:g} to give m³/d.")
            daily = daily * factor
        if role == "pumping" and daily.max() <= 0 > daily.min():
            self.notes.append(
                f"{label(role, daily)} is never positive, and is taken as extraction."
            )
            daily = -daily
        units.require_possible(role, daily)
        if role in _SUMMED and (negative := daily.index[daily < 0]).size:
            self.notes.append(
                f"{label(role, daily)} is slightly negative on {counted(len(negative), 'day')}, "
                f"first on {when(negative[0])}, and counts as 0 there."
            )
        return daily.clip(lower=0) if role in _SUMMED else daily

    def _forcing_readings(self, role: str, required: bool) -> pd.Series | None:
        def find(role: str, required: bool = False) -> Hashable | None:
            return find_series(self.frame, role, self.settings, required)

        if role == "temperature" and self.settings.temperature_column is None and not find(role):
            least, most = find("least temperature"), find("most temperature")
            if least is not None and most is not None:
                ends = {name: as_numbers(self.frame[name]) for name in [least, most]}
                for name, values in ends.items():
                    self._readings(role, name, values)  # the mean would hide a bad cell
                return self._readings(role, f"{least} and {most}", (ends[least] + ends[most]) / 2)
        name = find(role, required)
        return None if name is None else self._readings(role, name, as_numbers(self.frame[name]))

    def _readings(self, role: str, name: Hashable, values: Floats) -> pd.Series:
        """The values that are there, in order of time."""
        present = ~np.isnan(values)
        if (timeless := present & np.isnat(self.times)).any():
            raise InputError(
                f"{place(self.time_column, int(timeless.argmax()))} has no time, but the row has a "
                f"value for {name!r}. Fill in the time or remove the row."
            )
        series = pd.Series(values[present], pd.DatetimeIndex(self.times[present]), name=name)
        if (infinite := series.index[np.isinf(series)]).size:
            raise InputError(
                f"{label(role, series)} is infinite on {when(infinite[0])}. Correct the cell."
            )
        units.refuse_codes(role, series)
        return series.sort_index(kind="stable")

    def _without_repeats(self, role: str, readings: pd.Series) -> pd.Series:
        if not readings.index.has_duplicates:
            return readings
        groups = readings.groupby(level=0)
        repeated = readings.index[readings.index.duplicated()].unique()
        differing = repeated[(groups.max() > groups.min())[repeated]]
        if role in _SUMMED and len(differing) > max(10, groups.ngroups / 20):
            raise InputError(
                f"{label(role, readings)} has different values for the same time on "
                f"{counted(len(differing), 'date')}, first {when(differing[0])}. Give one value a "
                "day, from one station, or give each value its time of day."
            )
        ending = f"{len(differing):,} with different values were averaged"
        self.notes.append(
            f"{label(role, readings)} repeats {counted(len(repeated), 'date')}, first "
            f"{when(repeated[0])}. Each counts once" + (f"; {ending}." if len(differing) else ".")
        )
        return groups.mean()

    def _by_day(self, role: str, readings: pd.Series) -> pd.Series:
        """Sum or average what was read several times a day."""
        dates = readings.index.normalize()
        if not dates.has_duplicates:
            return readings.set_axis(dates)
        days = readings.groupby(dates)
        if role not in _SUMMED:
            return days.mean()
        # A daily value is often copied to each of that day's rows of heads.
        if (days.max() == days.min()).all():
            if getattr(self.settings, f"{role}_unit") == "auto":
                units.refuse_shares(role, days.mean(), days.sum())
            self.notes.append(
                f"{label(role, readings)} is the same on all rows of a day, and that value is "
                "taken as the day's total."
            )
            return days.mean()
        sizes = days.size()
        self.notes.append(f"{label(role, readings)} has several values a day, which were summed.")
        # A day that lacks readings becomes a gap; one in 24 may be lost to daylight saving.
        return days.sum()[sizes >= 0.9 * sizes.median()]

    def _depth_unit(self, role: str, daily: pd.Series) -> str:
        unit = getattr(self.settings, f"{role}_unit")
        if unit == "auto":
            unit = units.depth_unit(role, daily, self.earlier_units.get(role))
            if unit != "mm":
                self.notes.append(f"{label(role, daily)} was converted from {unit}/d to mm/d.")
        elif daily.max() * units.MILLIMETRES[unit] < 0.2 and (daily > 0).sum() > 100:
            raise InputError(
                f"{label(role, daily)} never reaches 0.2 mm a day if {role}_unit is {unit}. "
                "It looks like metres: set the unit to m."
            )
        self.units[role] = unit
        return unit

    def _refuse_several_bores(self, has_head: Flags) -> None:
        """Bores that follow one another pass, as when a new one replaces the old."""
        for name, column in index_as_columns(self.frame).items():
            if name_key(name) not in _BORE_NAMES:
                continue
            rows = has_head & column.notna().to_numpy()
            codes, bores = pd.factorize(column[rows].astype(str))
            if not 1 < len(bores) < has_head.sum() / 10:
                continue
            order = np.argsort(self.times[rows], kind="stable")
            changes = np.diff(codes[order]) != 0
            at_once = (changes & (np.diff(self.times[rows][order]) == np.timedelta64(0, "s"))).any()
            # A column called "well" may hold pumping rates, and those go to and fro as well.
            in_turn = changes.sum() >= len(bores)
            if at_once or (in_turn and not (name_key(name) == "well" and is_rate(column))):
                raise InputError(
                    f"Column {name!r} names several bores ({listing(bores, 4)}). Calibrate "
                    "one at a time, or use fieldsteps batch."
                )


def _overlap(daily: dict[str, pd.Series], notes: list[str]) -> tuple[Forcing, str]:
    """Cut the series to the days that all cover, but for the earlier river and pumping.

    Also names the series that starts last.
    """
    latest = max(daily, key=lambda role: daily[role].index[0])
    shortest = min(daily, key=lambda role: daily[role].index[-1])
    first, last = daily[latest].index[0], daily[shortest].index[-1]
    if first > last:
        raise InputError(
            f"{label(shortest, daily[shortest])} ends on {when(last)}, before the {latest} starts "
            f"on {when(first)}. The forcing must cover the same days."
        )
    weather_start = max(daily[role].index[0] for role in daily if role in WEATHER)
    series = {}
    for role, values in daily.items():
        dates = values.index
        for gap in np.flatnonzero(dates[1:] - dates[:-1] > _DAY)[::-1]:
            before, after = dates[gap], dates[gap + 1]
            if after <= first:
                values = values[after:]
                weather_start = max(weather_start, after) if role in WEATHER else weather_start
                break
            if before < last:
                raise InputError(_gap_message(role, values, first))
        series[role] = values[:last]
    series = {role: x[weather_start:] if role in WEATHER else x for role, x in series.items()}
    if (days := max(map(len, series.values()))) > MOST_DAYS:
        raise InputError(f"The forcing has {days:,} days; the limit is {MOST_DAYS:,} (200 years).")
    if any(values.index[-1] > last for values in daily.values()):
        notes.append(
            f"{label(shortest, daily[shortest])} ends on {when(last)}, and so does the simulation."
        )
    arrays = {role: values.to_numpy(float) for role, values in series.items()}
    return Forcing(arrays, np.datetime64(last, "D")), latest


def _gap_message(role: str, values: pd.Series, first: pd.Timestamp) -> str:
    dates = values.index
    gaps = np.flatnonzero((dates[1:] - dates[:-1] > _DAY) & (dates[1:] > first))
    start, end = dates[gaps[0]] + _DAY, dates[gaps[0] + 1] - _DAY
    span = f"on {when(start)}" if start == end else f"from {when(start)} to {when(end)}"
    others = f" (the first of {len(gaps):,} gaps)" if len(gaps) > 1 else ""
    advice = "Fill the gap"
    if (end - start).days > 365 and gaps[0] in (0, len(dates) - 2):
        advice = f"Check the stray date {when(dates[0 if gaps[0] == 0 else -1])}"
    elif role not in _SUMMED:
        advice += f", or set {role}_column to none"
    return f"{label(role, values)} has no value {span}{others}. Forcing must be daily. {advice}."
