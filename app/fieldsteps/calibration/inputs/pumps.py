"""The pumped bores: which there are, what they are called, and when they are idle."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fieldsteps.arrays import Floats, Times
from fieldsteps.calibration.engine.model.forcing import RESERVED, Forcing
from fieldsteps.calibration.inputs.forcing import LONGEST_GAP, WEATHER
from fieldsteps.calibration.inputs.layouts import short_name
from fieldsteps.calibration.inputs.periods import Spread
from fieldsteps.calibration.inputs.pump_rates import daily_rate
from fieldsteps.calibration.inputs.roles import Remembered
from fieldsteps.calibration.inputs.series import DAY, Daily, completed
from fieldsteps.calibration.inputs.series_reader import Finder, Series, SeriesReader
from fieldsteps.errors import InputError, did_you_mean, listing
from fieldsteps.files.labels import text_labels
from fieldsteps.files.names import name_key, words
from fieldsteps.files.units import METRES
from fieldsteps.files.values import read_numbers

Distances = Mapping[str, float | None]
#: Among a saved model's columns, the key of a bore that it lacks or, alone, of all such bores.
_UNUSED = "unused_pump"


def own_name(name: str, kind: str) -> str:
    """A pump's or a driver's name, unless the model has a series of that name."""
    return f"{name} {kind}" if name in {*RESERVED, *WEATHER, "pumping"} else name


def read_pumps(
    reader: SeriesReader,
    find: Finder,
    rain: Daily,
    history: Forcing | None,
    first_head: np.datetime64 | None,
) -> tuple[dict[str, Daily], Distances]:
    """Each bore's daily pumping and its distance, by name. A lone one is called ``pumping``.

    The pumps of a saved model's ``history`` are the ones to read.
    """
    settings = reader.settings
    chosen = _chosen(reader, None if history is None else history.pumps)
    found = {name: series for name, own in chosen.items() if (series := find("pumping", own))}
    if history is None and settings.pumping_distance and not found:
        raise reader.absent("pumping")
    if settings.pumping_distance and history is None and len(found) > 1:
        reader.warnings.append(
            f"pumping_distance is taken for each of {listing(found)}. If they lie at different "
            "distances, give those in pumps."
        )
    pumps, distances = {}, {}
    for name, series in found.items():
        called = name if history else "pumping" if len(found) == 1 else own_name(name, "bore")
        pumps[called] = daily_rate(reader, series, history.series[called] if history else None)
        given = settings.pumping_distance or settings.pumps.get(name)
        distances[called] = history.pumps[called] if history else given or _distance(series)
    if history is None and not settings.pumps:
        _refuse_total(found, [pump.daily for pump in pumps.values()])
    for how in dict.fromkeys(pump.how for pump in pumps.values() if pump.how):
        whose = listing(name for name, pump in pumps.items() if pump.how == how)
        reader.warnings.append(
            f"The pumping{f' of {whose}' if len(pumps) > 1 else ''} is not daily. Each value is "
            f"taken as {how}; pumping_unit and pumping_stamp can say otherwise."
        )
    for name, pump in pumps.items():
        start = min(other.daily.dates[0] for other in pumps.values())
        if not pump.is_log and pump.daily.dates[0] > start + LONGEST_GAP * DAY:
            before = np.arange(start, pump.daily.dates[0])
            if history is None:
                rates = _assumed_rates(pump.daily, before, first_head, reader)
            else:
                rates = _saved_rates(history, name, before)
            pumps[name] = pump._replace(daily=completed(pump.daily, Daily("", before, rates)))
    return _with_idle_days(pumps, rain, reader.warnings), distances


def unused_pumps(reader: SeriesReader) -> dict[str, str]:
    """For a saved model: the rate of each steady bore, and ``any`` for each that was left out."""
    if any(part.source.layout.is_declined("pumping") for part in reader.table.parts):
        return {_UNUSED: "any"}
    found = {}
    for name in reader.names("pumping"):
        if (series := reader.used.get(("pumping", name))) is None:
            found[f"{_UNUSED}:{name}"] = "any"
        elif rate := _steady_rate(reader, series):
            found[f"{_UNUSED}:{name}"] = rate
    return found


def unread_pumps(reader: SeriesReader, compares: bool) -> list[str]:
    """The bores that were neither read nor left out by the setting ``pumps``, and that matter.

    If plans are compared, that is any that runs. Otherwise it is any that a saved model's
    calibration did not meet at this rate.
    """
    listed = {short_name(name) for name in reader.settings.pumps}
    aside, found = replace(reader, used={}, warnings=[]), []
    for name in reader.names("pumping") if compares or reader.settings.model else []:
        known = "0" if compares else _known_rate(reader.remembered, name)
        is_left_out = known == "any" or (listed and short_name(name) not in listed)
        if is_left_out or ("pumping", name) in reader.used:
            continue
        if (series := aside.read("pumping", name)) and _steady_rate(aside, series) != known:
            found.append(name)
    return found


def _known_rate(saved: Remembered, name: str) -> str:
    """The rate at which a saved model can do without a bore."""
    # A bore that was seen to change after the calibration heads has already lowered the verdict.
    was_met = name in saved.names("pumping") or _UNUSED in saved.columns
    return saved.columns.get(f"{_UNUSED}:{name}", "any" if was_met else "0")


def _steady_rate(reader: SeriesReader, series: Series) -> str | None:
    """In m³/d, if it never varies. The totals of a steady bore vary with the month's length."""
    rates = series.readings.values
    # Plans that differ have no one daily rate.
    with suppress(InputError):
        rates = daily_rate(replace(reader, warnings=[]), series, None).daily.values
    return None if np.ptp(rates) else f"{rates[0] + 0.0:.4g}"


def _chosen(reader: SeriesReader, saved: Distances | None) -> dict[str, str]:
    """The bores that the saved model or ``pumps`` lists, or else all, with the input's names."""
    bores, wanted = reader.names("pumping"), reader.settings.pumps if saved is None else saved
    if saved and not bores:
        raise reader.absent("pumping")
    # A lone bore of a long table may also go by its column's name.
    columns = [c.columns[0] for p in reader.table.parts for c in p.source.layout.every("pumping")]
    # A bore that the saved model did without cannot be its own under another name.
    may_be_renamed = saved and not set(bores) & set(reader.remembered.names(_UNUSED))
    if len(wanted) == 1 == len(bores) and (may_be_renamed or next(iter(wanted)) in columns):
        return dict(zip(wanted, bores, strict=True))
    # A model with one pump calls it "pumping", and keeps the bore's own name with its columns.
    if saved and list(saved) == ["pumping"]:
        name = [*reader.remembered.names("pumping"), "pumping"][0]
        return {"pumping": _listed(reader, [name], bores)[name]}
    return _listed(reader, wanted, bores) if wanted else {name: name for name in bores}


def _listed(reader: SeriesReader, wanted: Collection[str], bores: list[str]) -> dict[str, str]:
    lister = "the saved model" if reader.settings.model else "the setting pumps"
    short = Counter(map(short_name, bores))
    spellings = {short_name(name): name for name in bores if short[short_name(name)] == 1}
    spellings |= {name_key(s): name for name in bores for s in [own_name(name, "bore"), name]}
    for name in wanted:
        if name_key(name) not in spellings:
            files = [part.source.stem for part in reader.table.parts]
            advice = did_you_mean(name, [*bores, *reader.labels.columns, *files])
            raise InputError(
                f"The input has no pumping for {name!r}, which {lister} lists. {advice}"
            )
    chosen = {name: name if name in bores else spellings[name_key(name)] for name in wanted}
    if left := [name for name in bores if name not in chosen.values()]:
        reader.warnings.append(f"The pumping of {listing(left)} is not used, as {lister} lacks it.")
    return chosen


def _distance(series: Series) -> float | None:
    """A bore's distance in metres, if a column beside its pumping gives it."""
    part, _, readings = series.shares[0]
    if (choice := part.source.layout.get("distance")) is None:
        return None
    name = choice.columns[0]
    unit_columns = part.source.named(f"{name}_unit", f"{name}_units")
    in_column = [x for n in unit_columns for x in text_labels(part.source.column(n)).names]
    said = [choice.terms.unit, *part.source.stated_units(name), *words(name)[1:], *in_column]
    size = metres_in(*said)
    stated = np.tile(read_numbers(part.source, choice), part.copies)
    stated = np.unique(stated[np.isin(part.rows, readings.rows) & ~np.isnan(stated)])
    if len(stated) > 1 or (len(stated) and (size is None or stated[0] <= 0)):
        raise InputError(
            f"Column {name!r} of {part.source.name} gives no one distance in m, km or ft for "
            f"{readings.label.removeprefix('The ')}. Give the distances in pumps, or put "
            'distance = "none" in the setting format.'
        )
    return float(stated[0] * size) if len(stated) else None


def metres_in(*units: str | None) -> float | None:
    """The size of the first unit that is given for a distance, or None if it is no length."""
    return (METRES | {"km": 1000.0}).get(name_key(next(filter(None, units), "m")))


def _refuse_total(found: dict[str, Series], rates: list[Daily]) -> None:
    """A column that adds up the others, or copies one under a plain name, may be no bore."""
    if len(rates) < 2 or any(choice.is_users for x in found.values() for choice in x.choices):
        return
    first = min(rate.dates[0] for rate in rates)
    table = np.zeros((len(rates), (max(rate.dates[-1] for rate in rates) - first) // DAY + 1))
    for row, rate in zip(table, rates, strict=True):
        row[(rate.dates - first) // DAY] = rate.values
    total, running = table.sum(axis=0), table.any(axis=1).sum()
    for name, row in zip(found, table, strict=True):
        # Two bores may well run at the same rate.
        may_be_total = running > 2 or not short_name(name)
        if may_be_total and row.any() and np.allclose(row, total - row, rtol=0.01):
            others = ",".join(other for other in found if other != name)
            raise InputError(
                f"{found[name].readings.label} equals the sum of the other bores'. If it is their "
                f"total, set pumps to {others}. If it is a bore, set pumps to {others},{name}."
            )


def _saved_rates(history: Forcing, name: str, dates: Times) -> Floats:
    """A pump's rates as a saved model has them, and 0 on other days."""
    rates = history.series[name]
    return np.interp((dates - history.last) // DAY, np.arange(1 - len(rates), 1), rates, 0, 0)


def _assumed_rates(
    pump: Daily, before: Times, first_head: np.datetime64 | None, reader: SeriesReader
) -> Floats:
    """A pump's rates before its record, on days that another bore's record covers."""
    (label, dates, values), said = pump, reader.settings.late_pumps
    if said == "running":
        reader.assumed_pumping.append(
            f"{label} starts on {dates[0]}, and its first year is repeated before then. The "
            "drawdown's range does not allow for that assumption."
        )
        return values[:365][np.arange(-len(before), 0) % len(values[:365])]
    if said == "ask" and first_head is not None and dates[0] > first_head:
        raise InputError(
            f"{label} starts on {dates[0]}, after the first head on {first_head}, and the drawdown "
            "depends on what it did before. Set late_pumps to idle if it was new, or to running "
            "if it was only not yet metered."
        )
    if values[0]:
        reader.warnings.append(f"{label} starts on {dates[0]}, and is taken as 0 until then.")
    return np.zeros(len(before))


def _with_idle_days(pumps: dict[str, Spread], rain: Daily, warnings: list[str]) -> dict[str, Daily]:
    """Each pump, with zeros for the days beyond its record on which it must be off.

    It is off before its record if that is an on/off log.
    It stays off after a closing 0, if that ends a log or another bore's record goes on.
    """
    padded = {}
    for name, ((label, dates, values), is_log, _) in pumps.items():
        start = dates[0]
        end = max(pump.daily.dates[-1] for pump in pumps.values())
        if is_log:
            start = min(rain.dates[0], *(pump.daily.dates[0] for pump in pumps.values()))
            end = max(end, rain.dates[-1])
        before = np.arange(start, dates[0])
        after = np.arange(dates[-1] + DAY, end + DAY) if values[-1] == 0 else dates[:0]
        if len(before) and values[0]:
            warnings.append(f"{label} starts on {dates[0]}, and is taken as 0 until then.")
        if len(after):
            warnings.append(f"{label} ends with 0 on {dates[-1]}, and is taken to stay so.")
        days = np.concatenate([before, dates, after])
        padded[name] = Daily(label, days, np.pad(values, (len(before), len(after))))
    return padded
