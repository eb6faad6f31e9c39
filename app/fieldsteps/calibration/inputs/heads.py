"""The observed heads of one bore."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats, Times
from fieldsteps.calibration.inputs.plausible import require_possible
from fieldsteps.calibration.inputs.series import Readings, alternate_series, label_columns, when
from fieldsteps.calibration.inputs.series_reader import Series, SeriesReader
from fieldsteps.errors import InputError, listing
from fieldsteps.files.layout import OWN_FORMAT, SETTING
from fieldsteps.files.names import name_key
from fieldsteps.files.terms import unit_column
from fieldsteps.files.units import METRES

#: A level with one of these words in its header is a depth.
_DEPTH = (
    r"(?i)(?<![a-z])((m|ft)?b\.?(g\.?[ls]|ls|[mr]p|toc)|mbd|below|depth|dtw|dip|drawdown|from toc"
    r"|swl(?!.*(ahd|sl))|(t\W+o\W+v\W+|c?m ?- ?)m[vp]|u(nter)?\W+[gmpr]ok|abstich|flurabstand)"
    r"(?![a-z])"
)
#: Monthly heads with one of these words in their header or their file's name are means.
_MEAN = r"(?i)(?<![a-z])(mean(?![ _]sea)|average|avg|monatsmittel)(?![a-z])"
MID_MONTH = np.timedelta64(15, "D")


class HeadScale(NamedTuple):
    """How the user's heads relate to the model's, which are in metres and rise with the water."""

    unit: str
    is_depth: bool

    @property
    def metres(self) -> float:
        """The model's head for a reading of 1."""
        return -METRES[self.unit] if self.is_depth else METRES[self.unit]

    def band(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """A band in the user's terms, with the smaller number first."""
        lower, upper = lower / self.metres, upper / self.metres
        return (upper, lower) if self.is_depth else (lower, upper)


class Heads(NamedTuple):
    #: In metres, one for each time, whether or not the forcing covers it.
    readings: Readings
    #: Each row's head in metres.
    of_rows: Floats
    scale: HeadScale
    #: Whether the user has said which way up they are.
    is_declared: bool
    #: Each row's time, but the middle of its month for a monthly mean.
    times: Times
    are_means: bool
    #: Whether they are dated as monthly means often are, though nothing says what they are.
    may_be_means: bool = False


def read_heads(reader: SeriesReader) -> Heads:
    """The table's heads, of which there may be none."""
    settings, saved, times = reader.settings, reader.remembered, reader.table.times
    of_rows = np.full(len(times), np.nan)
    if (series := reader.read("head")) is None:
        unit = saved.units.get("head", "m") if settings.head_unit == "auto" else settings.head_unit
        is_depth = saved.is_depth if settings.head_is_depth is None else settings.head_is_depth
        nothing = Readings("", times[:0], np.zeros(0), np.arange(0))
        return Heads(nothing, of_rows, HeadScale(unit, is_depth), True, times, saved.is_mean)
    scale = HeadScale(series.units[0], _are_depths(series))
    if scale.is_depth:
        reader.to_remember["head_is_depth"] = "true"
    readings = replace(series.readings, values=np.sign(scale.metres) * series.readings.values)
    if not any(share.part.source.layout.is_declined("bore") for share in series.shares):
        _refuse_several_bores(readings, series, reader)
    require_possible("head", readings)
    of_rows[readings.rows] = readings.values
    is_declared = series.choices[0].said_by.get("depth") in (SETTING, OWN_FORMAT)
    if are_means := _are_monthly_means(series, reader):
        reader.to_remember["head_is_mean"] = "true"
        middles = readings.times.astype("datetime64[M]").astype(times.dtype) + MID_MONTH
        readings, times = replace(readings, times=middles), times.copy()
        times[readings.rows] = middles
    readings = reader.once(readings, f"For a network, set bore_column. {_how_to_pick(series)}")
    return Heads(readings, of_rows, scale, is_declared, times, bool(are_means), are_means is None)


def one_a_month(times: Times) -> bool:
    """Whether no month has two different times."""
    return not pd.DatetimeIndex(times).unique().to_period("M").has_duplicates


def _are_monthly_means(series: Series, reader: SeriesReader) -> bool | None:
    """None if they are dated as means often are, and nothing says what they are."""
    readings, said = series.readings, reader.settings.head_is_mean
    months = pd.unique(readings.times).astype("datetime64[M]")
    is_monthly = one_a_month(readings.times)
    if said and not is_monthly:
        raise InputError(
            f"{readings.label} has several values in a month, so they are not monthly means. "
            "Clear head_is_mean."
        )
    if said is None and is_monthly and reader.remembered.is_mean:
        said = True
        reader.warnings.append(f"{readings.label} is taken as monthly means, like the model's own.")
    if said is None and is_monthly and len(months) > 1:
        names = (f"{share.choice.columns[0]} {share.part.source.stem}" for share in series.shares)
        said = all(re.search(_MEAN, name) for name in names) and readings.step < 32
        if said:
            reader.warnings.append(f"{readings.label} is taken as monthly means, by its name.")
        elif _are_dated_as_means(readings.dates):
            return None
    return bool(said)


def _are_dated_as_means(dates: Times) -> bool:
    """Whether all are on the first day of their months, all in the middle, or all on the last."""
    days = pd.DatetimeIndex(dates)
    return any(x.all() for x in [days.day == 1, days.day.isin([14, 15, 16]), days.is_month_end])


def _are_depths(series: Series) -> bool:
    if len({bool(choice.terms.depth) for choice in series.choices}) > 1:
        raise InputError(
            f"{series.readings.label} mixes levels and depths to water. Give one kind."
        )
    for part, choice, readings in series.shares:
        source, name = part.source, choice.columns[0]
        said = [str(name), source.units.get(name, ""), *unit_column(source, "level", choice)]
        # A title or the file's name says what a bare "level" is.
        if choice.terms.vague and not source.layout.recognised:
            notes = f"{source.stem} {source.preamble}"
            said += re.findall(r"(?i)depth(?=s?[ _-]to[ _-](?:ground ?)?water)", notes)
        # Negative depths have been turned round already.
        is_doubtful = choice.terms.depth is None and np.median(readings.values) > 0
        if is_doubtful and re.search(_DEPTH, " ".join(said)):
            raise InputError(
                f"{readings.label} is named like a depth to water, which falls as the head rises. "
                "Set head_is_depth or, if it is a level, set that to false."
            )
    return bool(series.choices[0].terms.depth)


def _how_to_pick(series: Series, column: object = "COLUMN", value: object = "VALUE") -> str:
    own = series.choices[0].columns[0]
    return (
        "If only some rows are heads, pick them in the setting format, as in "
        f'head = {{ column = "{own}", where = {{ "{column}" = "{value}" }} }}.'
    )


def _refuse_several_bores(heads: Readings, series: Series, reader: SeriesReader) -> None:
    """Refuse bores that were read over one period, under whatever name their column has.

    Bores that follow one another pass, as when a new one replaces the old.
    """
    layouts = [share.part.source.layout for share in series.shares]
    named = {name_key(choice.columns[0]) for layout in layouts for choice in layout.every("bore")}
    for name, codes, bores in label_columns(reader.labels, heads):
        is_named, known = name_key(name) in named, codes >= 0
        changes = np.flatnonzero(np.diff(codes[known]))
        at_once = (np.diff(heads.times[known])[changes] == np.timedelta64(0, "s")).any()
        in_turn = at_once or len(changes) >= len(bores)
        if (is_named and in_turn) or alternate_series(heads.values, codes):
            kinds = "" if is_named else f"{_how_to_pick(series, name, bores[0])} "
            raise InputError(
                f"Column {name!r} names several {'bores' if is_named else 'series'} "
                f"({listing(bores, 4)}). {kinds}For a network of bores, set bore_column to "
                f'{name!r}. If they are one record, put bore = "none" in the setting format.'
            )
        if is_named:
            reader.warnings.append(
                f"Column {name!r} goes from one bore to the next ({listing(bores, 4)}), first on "
                f"{when(heads.times[known][changes[0] + 1])}. They are fitted as one record; list "
                "such a date in steps if their levels differ."
            )
