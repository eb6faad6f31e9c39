"""Screening the heads before a fit: spikes, a dry bore, and depths given as heads.

They rest on quick regressions on the forcing, so that they cost milliseconds and do not depend on
the model that is then fitted.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fieldsteps.arrays import Flags, Floats, Integers, Times
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.compiled import kernel

#: In days. Together they can mimic most responses.
_TIMES = np.array([2.0, 10.0, 40.0, 160.0, 640.0])
#: The most readings in a row that count as one spike.
_LONGEST_SPIKE = 3
# These three were set on planted spikes and 63 real wells: python -m benchmarks.calibration_records
_DEVIATIONS, _DEVIATIONS_WHEN_WET = 5.5, 10.0
_UPSIDE_DOWN_T = 4.0
#: The lengths of wet and dry spell to compare, in days.
_SPELLS = (10, 30, 90)
#: The delays to try between rain and recharge, in days.
_DELAYS = np.array([0.01, 10.0, 30.0])
FEWEST_HEADS = 20
#: A floor holds at least so many readings, and this share of them all.
_FEWEST_DRY, _DRY_SHARE = 8, 0.02
#: The widths that noise may give a floor, and its rises from silt, as shares of the heads' range.
_FLOOR_WIDTHS, _SILTING = np.array([0, 0.01, 0.02, 0.03]), np.linspace(0, 0.4, 81)
#: A floor holds so many times the readings of any level just above it. A coarse gauge's levels are
#: each met in many years, so their counts are steadier. python -m benchmarks.calibration_records
_PILE, _COARSE_PILE = 3, 1.4
#: A gauge with so few levels cannot show a pile.
_FEWEST_LEVELS = 6


def spikes(forcing: Forcing, days: Integers, heads: Floats) -> Flags:
    """The daily heads that leave their neighbours and come straight back, for no known reason.

    A spike stands out from the readings on both sides, before and after allowing for the forcing.
    A real peak follows rain or a rising river and recedes gradually, so a rise at a wet time must
    be far larger to count. ``days`` are positions in the forcing's dates. The newest heads are
    marked if they leave the others, though nothing shows that they came back.
    """
    if len(heads) < FEWEST_HEADS:
        return np.zeros(len(heads), bool)
    calm = _running_median(heads)
    spread = np.subtract(*np.percentile(calm, [84, 16])) / 2
    trusted = np.where(abs(heads - calm) > 2 * spread, calm, heads)
    drivers = _smoothed_forcing(forcing, days)[:, : len(heads) // 8]
    design = np.column_stack([np.ones(len(days)), drivers - drivers.mean(axis=0)])
    residuals = heads - design @ np.linalg.lstsq(design, trusted, rcond=1e-9)[0]
    excursion = _excursions(heads)
    unexplained = _excursions(residuals) * np.sign(excursion)
    size = np.minimum(abs(excursion), unexplained)
    is_wet_rise = (excursion > 0) & _is_wet(forcing, days)
    limit = np.where(is_wet_rise, _DEVIATIONS_WHEN_WET, _DEVIATIONS) * _usual_change(residuals)
    least = np.where(is_wet_rise, 2, 0.5) * spread
    return (size > limit) & (size > least) & (abs(excursion) > 2 * _resolution(calm))


def logger_spikes(heads: Floats) -> Flags:
    """Spikes among readings that are hours apart, which a day's mean would only dilute."""
    if len(heads) < FEWEST_HEADS:
        return np.zeros(len(heads), bool)
    size = abs(_excursions(heads))
    spread = np.subtract(*np.percentile(heads, [84, 16])) / 2
    least = max(0.5 * spread, 2 * _resolution(heads))
    return (size > _DEVIATIONS_WHEN_WET * _usual_change(heads)) & (size > least)


def on_floor(heads: Floats, times: Times) -> Flags:
    """Of readings at rising times, those of a dry bore, which pile up at its lowest level.

    That level may rise steadily with silt, and may jump when a logger is hung anew.
    """
    if len(np.unique(heads)) <= _FEWEST_LEVELS:
        return np.zeros(len(heads), bool)
    reach, click = np.ptp(np.percentile(heads, [1, 99])), _resolution(heads)
    widths = _FLOOR_WIDTHS * reach
    is_coarse = click > widths[-1]
    is_dry = _in_pile(heads, widths, reach, is_coarse)
    # A gauge's rounding scatters a sloping floor over one click.
    widths, elapsed = widths[1:].clip(0.99 * click), (times - times[0]) / np.ptp(times)
    rise = max(_SILTING * reach, key=lambda x: _lowest_count(heads - x * elapsed, widths[0]))
    if rise:
        is_dry = max(is_dry, _in_pile(heads - rise * elapsed, widths, reach, is_coarse), key=np.sum)
    if is_dry.any():
        start, end = np.flatnonzero(is_dry)[[0, -1]]
        for rest in [slice(start), slice(end + 1, None)]:
            is_dry[rest] = on_floor(heads[rest], times[rest])
    return is_dry


def _lowest_count(heads: Floats, width: float) -> int:
    counts, first = _lowest_pile(np.sort(heads[:: len(heads) // 2000 + 1]), width)
    return int(counts[first])


def _lowest_pile(levels: Floats, width: float) -> tuple[Integers, int]:
    """The readings within a width above each sorted one, and which of the lowest has the most."""
    counts = np.searchsorted(levels, levels + width, "right") - np.arange(len(levels))
    return counts, int(counts[: int(_DRY_SHARE * len(levels)) + 1].argmax())


def _in_pile(heads: Floats, widths: Floats, reach: float, is_coarse: bool) -> Flags:
    """A tape repeats a floor exactly and a logger within its noise, and a few may slip below it."""
    levels, distinct = np.sort(heads), np.unique(heads)
    for width in widths:
        counts, first = _lowest_pile(levels, width)
        top = levels[first] + 1.5 * width
        above = distinct[distinct > top]
        near = above[:1].max(initial=top + reach / 4) if width else above[:5].max(initial=top)
        # Noise blurs a floor's edge, but a coarse gauge's next click is another level.
        edge = levels[first] + width if is_coarse else top
        rival = counts[(levels > edge) & (levels <= near)].max(initial=0)
        least = _COARSE_PILE * rival + _FEWEST_DRY if is_coarse else _PILE * rival
        if counts[first] >= max(_FEWEST_DRY, _DRY_SHARE * len(levels), least, 10 * first):
            return heads <= top
    return np.zeros(len(heads), bool)


def looks_upside_down(forcing: Forcing, days: Integers, heads: Floats) -> bool:
    """Whether the heads clearly fall in wet spells, and show no sign of rising in them."""
    scores = np.array([_rise_with_rain(forcing, days, heads, span) for span in _SPELLS])
    return bool(scores.min() < -_UPSIDE_DOWN_T and scores.max() < -scores.min() / 2)


def _rise_with_rain(forcing: Forcing, days: Integers, heads: Floats, span: int) -> Floats:
    """The t statistics of the rank correlation between a spell's rain and its change in head.

    There is one for each delay with which the rain may arrive.
    """
    ends = np.unique(days // span, return_index=True)[1]
    if len(ends) < FEWEST_HEADS:
        return np.zeros(len(_DELAYS))
    days, heads = days[ends], heads[ends]
    # Remove the seasons and the pumping first, so that only the response to rain is left.
    season = 2 * np.pi * days[:, None] / 365.25 * np.array([1, 2])
    pumps = [forcing.series[name][-forcing.days :][days] for name in forcing.pumps]
    known = np.diff(np.column_stack([days, np.sin(season), np.cos(season), *pumps]), axis=0)
    fallen = _smooth(forcing.series["rain"], _DELAYS)[-forcing.days :].cumsum(axis=0)[days]
    changes = np.diff(np.column_stack([heads, fallen]), axis=0)
    changes -= known @ np.linalg.lstsq(known, changes, rcond=None)[0]
    # Ranks keep a few storms or bad readings from deciding.
    ranks = changes.argsort(axis=0).argsort(axis=0)
    correlation = np.asarray(np.corrcoef(ranks.T))[0, 1:]
    # Bartlett's correction for two autocorrelated series.
    centred = ranks - ranks.mean(axis=0)
    memory = (centred[1:] * centred[:-1]).sum(axis=0) / (centred**2).sum(axis=0)
    shared = (memory[0] * memory[1:]).clip(0)
    freedom = max(len(changes) - known.shape[1], 0) * (1 - shared) / (1 + shared)
    return correlation * np.sqrt(freedom / (1.0001 - correlation**2))


@kernel
def _smooth(series: Floats, times: Floats) -> Floats:
    """Exponentially weighted means, days by times."""
    means = np.empty((len(series), len(times)))
    mean, shares = np.full(len(times), series[:365].mean()), 1 - np.exp(-1 / times)
    for day in range(len(series)):
        for k in range(len(times)):
            mean[k] += shares[k] * (series[day] - mean[k])
            means[day, k] = mean[k]
    return means


def _smoothed_forcing(forcing: Forcing, days: Integers) -> Floats:
    """Every series at every smoothing time, on the days given. Short times come first."""
    series = [x for name, x in forcing.series.items() if name != "temperature"]
    smoothed = [_smooth(x, np.append(0.01, _TIMES))[-forcing.days :][days] for x in series]
    columns = np.stack(smoothed, axis=2).reshape(len(days), -1)
    return columns / (columns.std(axis=0) + 1e-12)


def _resolution(heads: Floats) -> float:
    """The smallest difference between readings. One click of a coarse gauge is no spike."""
    return float(min(np.diff(np.unique(heads)), default=0))


def _running_median(values: Floats) -> Floats:
    padded = np.pad(values, _LONGEST_SPIKE, mode="reflect")
    return np.median(sliding_window_view(padded, 2 * _LONGEST_SPIKE + 1), axis=1)


def _excursions(values: Floats) -> Floats:
    """How far each value's run of up to three stands above (or below) the values on both sides.

    The sides' own difference is taken off, so that a step or a peak that recedes counts little.
    """
    largest = np.zeros(len(values))
    # The first and last values have one side, and so must stand out twice as far.
    sides = np.concatenate([values[1:2], values, values[-2:-1]])
    for length in range(1, _LONGEST_SPIKE + 1):
        inside = sliding_window_view(values, length)
        before, after = sides[: len(inside)], sides[length + 1 :]
        uneven = abs(before - after)
        above = (inside.min(axis=1) - np.maximum(before, after) - uneven).clip(0)
        below = (np.minimum(before, after) - inside.max(axis=1) - uneven).clip(0)
        size = above - below
        size[[0, -1]] /= 2
        for offset in range(length):
            place = largest[offset : offset + len(size)]
            place[:] = np.where(abs(size) > abs(place), size, place)
    return largest


def _usual_change(values: Floats) -> Floats:
    """A robust standard deviation of the step between readings, overall or nearby if larger."""
    steps = abs(np.diff(values, prepend=values[1]))
    blocks = np.array_split(steps, max(1, len(steps) // 60))
    width = len(blocks[-1])
    nearby = np.percentile([block[:width] for block in blocks], 75, axis=1)
    # Three in four of a normal variable's values are within 1.15 standard deviations.
    return np.repeat(np.maximum(nearby, np.percentile(steps, 75)), [*map(len, blocks)]) / 1.15


def _is_wet(forcing: Forcing, days: Integers) -> Flags:
    """The days among the wettest fifth of late, or within two days of one."""
    step = float(np.median(np.diff(days)))
    recent = _smooth(forcing.series["rain"], np.array([max(step / 2, 2.0)]))[-forcing.days :, 0]
    is_wet = recent > np.percentile(recent, 80)
    if "temperature" in forcing.series:  # Snow may melt in a thaw.
        degrees = forcing.series["temperature"][-forcing.days :]
        is_wet |= (degrees > 0) & (_smooth(np.minimum(degrees, 0), np.array([20.0]))[:, 0] < -1)
    return is_wet[days] | is_wet[np.minimum(days + 1, forcing.days - 1)]
