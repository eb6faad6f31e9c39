"""Simulated bores whose causes are known. Nothing here is shared with the product's model.

Recharge comes from a root-zone deficit (as in FAO paper 56) or from the production store of GR4J
(Perrin et al. 2003). It feeds a strip aquifer between two drains (Kraijenhoff van de Leur 1958).
Drawdown comes from a finite-volume model of radial flow, with a leaky cover or a distant river,
and in half of the bores with delayed yield.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import eigh_tridiagonal
from scipy.signal import lfilter

#: The causes besides climate. Bores take these in turn. An idle pump runs, but in another aquifer.
KINDS = [
    (),
    ("pumps",),
    ("trend",),
    (),
    ("pumps",),
    ("step",),
    ("idle pump",),
    ("pumps",),
    ("pumps", "trend"),
    ("pumps", "step"),
]
#: Years that shape the heads, but are not in the table: real aquifers have a past too.
HIDDEN_YEARS = 15
#: The truth includes what closing the pumps on this day would have given back.
CLOSURE = "2021-01-01"


class Bore(NamedTuple):
    kind: tuple
    #: Daily forcing and pumping, with the heads that were read.
    table: pd.DataFrame
    #: Each pumping column's distance in metres, or None if the user would not know it.
    pumps: dict
    #: From the first head to the last: each cause's effect in metres, and recharge in mm/d.
    truth: pd.DataFrame


def simulate_bore(seed, number):
    """The same seed and number always give the same bore. Every other ten has a hard aquifer."""
    random, kind = np.random.default_rng([seed, number]), KINDS[number % len(KINDS)]
    warm_up, years = random.integers(3, 11), random.integers(10, 23)
    dates = pd.date_range(f"{2024 - years - warm_up - HIDDEN_YEARS}-01-01", "2023-12-31")
    first = len(dates) - int(365.25 * years)
    rain, evaporation = weather(random, dates)
    soil = root_zone_deficit if random.random() < 0.5 else production_store
    recharge = soil(random, rain, evaporation)
    climate = strip_aquifer(random, recharge)
    climate *= log_uniform(random, 0.2, 0.9) / climate[first:].std()  # sets the specific yield
    spread = climate[first:].std()

    rates, distances, (pumping, recovery) = {}, {}, np.zeros((2, len(dates)))
    if "pumps" in kind or "idle pump" in kind:
        rates, distances, (drawdown, latest) = well_field(
            random, dates, first, rain if is_hard(number) else None
        )
        if "pumps" in kind:
            # Scale the rates, so that the aquifer keeps its plausible properties.
            factor = log_uniform(random, 1, 5) * spread / drawdown[first:].mean()
            rates = {name: factor * rate for name, rate in rates.items()}
            pumping, recovery = -factor * drawdown, factor * latest
    elapsed = (np.arange(len(dates)) - first) / (len(dates) - first)
    size = random.choice([-1, -1, 1]) * spread * random.uniform(1, 3)
    unexplained = np.zeros(len(dates))
    if "trend" in kind:
        unexplained = size * np.maximum(elapsed - random.choice([0, 0.3]), 0)
    if "step" in kind:
        unexplained = 0.7 * size * (elapsed > random.uniform(0.2, 0.8))

    heads = 40 + climate + pumping + unexplained + noise(random, len(dates), spread)
    read = np.isin(np.arange(len(dates)), reading_days(random, first, len(dates)))
    # The gauge is not at the bore, so its rain is a little wrong each day.
    gauged = rain * random.lognormal(-0.02, 0.2, len(dates))
    columns = {"rain": gauged.round(1), "evaporation": evaporation.round(1)}
    columns |= {name: rate.round(1) for name, rate in rates.items()}
    columns["head"] = np.where(read, heads.round(3), np.nan)
    table = pd.DataFrame(columns, dates.rename("date")).iloc[first - int(365.25 * warm_up) :]
    causes = {"climate": climate, "pumping": pumping, "unexplained": unexplained}
    truth = pd.DataFrame(causes | {"recharge": recharge, "recovery": recovery}, dates)
    return Bore(kind, table.reset_index(), distances, truth[dates[read][0] : dates[read][-1]])


def is_hard(number):
    return number // len(KINDS) % 2 == 1


def log_uniform(random, low, high, size=None):
    return np.exp(random.uniform(np.log(low), np.log(high), size))


def red_noise(random, days, memory):
    """A series of unit variance whose correlation fades over ``memory`` days."""
    kept = np.exp(-1 / memory)
    start = [kept * random.normal()]
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.normal(size=days), zi=start)[0]


def weather(random, dates):
    """Rain in spells, with wet and dry years, and seasonal potential evaporation, in mm/d."""
    days, winter = len(dates), np.cos(2 * np.pi * (dates.day_of_year.to_numpy() - 15) / 365.25)
    wetness = red_noise(random, days, 1.5) + 0.12 * red_noise(random, days, 400)
    wet = wetness + random.uniform(0, 0.35) * winter > random.uniform(0.1, 0.6)
    rain = wet * random.gamma(0.75, 1, days)
    rain *= random.uniform(600, 1100) / 365.25 / rain.mean()
    demand = (1 - 0.8 * winter) * np.where(wet, 0.8, 1.1) * random.lognormal(0, 0.15, days)
    return rain, demand * random.uniform(500, 900) / 365.25 / demand.mean()


def root_zone_deficit(random, rain, evaporation):
    """Water drains once the deficit is filled. Plants are stressed past half of their reserve."""
    reserve, crop, cracks = random.uniform([60, 0.85, 0], [220, 1.1, 0.08])
    deficit, recharge = 0.0, cracks * rain
    for day, (fallen, demand) in enumerate(zip(rain.tolist(), evaporation.tolist(), strict=True)):
        deficit += crop * demand * min(1, 2 * (1 - deficit / reserve)) - (1 - cracks) * fallen
        if deficit < 0:
            recharge[day] -= deficit
            deficit = 0.0
    return recharge


def production_store(random, rain, evaporation):
    """Recharge is the net rain that the store does not take, and what percolates from it."""
    capacity, full, recharge = random.uniform(120, 500), 0.5, np.zeros(len(rain))
    net = rain - evaporation
    for day, share in enumerate(np.tanh(np.abs(net) / capacity).tolist()):
        if net[day] > 0:
            taken = (1 - full**2) * share / (1 + full * share)
            recharge[day] = net[day] - capacity * taken
            full += taken
        else:
            full -= full * (2 - full) * share / (1 + (1 - full) * share)
        percolation = full * (1 - (1 + (4 / 9 * full) ** 4) ** -0.25)
        recharge[day] += capacity * percolation
        full -= percolation
    return recharge


def sum_of_modes(series, gains, times):
    """Each mode approaches its gain times the series, with its own time constant in days."""
    kept = np.exp(-1 / times)
    return sum(g * lfilter([1 - k], [1, -k], series) for g, k in zip(gains, kept, strict=True))


def strip_aquifer(random, recharge):
    """The water table between two drains, after a delay in the unsaturated zone."""
    delay = random.integers(1, 20)
    arriving = lfilter(np.ones(delay) / delay, [1], recharge - recharge.mean())
    odd = np.arange(1, 30, 2)
    gains = np.sin(odd * np.pi * random.uniform(0.1, 0.5)) / odd**3
    return sum_of_modes(arriving, gains, log_uniform(random, 30, 700) / odd**2)


def well_field(random, dates, first, rain=None):
    """One to three pumped bores in one aquifer: their rates, distances and summed drawdown.

    The drawdown has a second row, for the pumping since ``CLOSURE`` alone.

    With ``rain`` it is a hard one: it has delayed yield, and one bore pumps more when it is dry.
    """
    transmissivity, storativity = log_uniform(random, 100, 1500), log_uniform(random, 0.002, 0.08)
    leaky = random.random() < 0.5
    leakance = 1 / log_uniform(random, 800, 8000) if leaky else 0
    edges = np.geomspace(5, 30_000 if leaky else random.uniform(2000, 4000), 61)
    radii, areas = np.sqrt(edges[1:] * edges[:-1]), np.pi * np.diff(edges**2)
    # Equal ratios of radii make every ring's conductance the same. The head is fixed outside.
    conductance = 2 * np.pi * transmissivity / np.log(edges[1] / edges[0])
    outflow = conductance * np.r_[1, np.full(59, 2)] + leakance * areas
    root = np.sqrt(storativity * areas)
    decays, shapes = eigh_tridiagonal(outflow / root**2, -conductance / (root[1:] * root[:-1]))
    shapes /= root[:, None]

    if rain is not None:
        decays, shapes = with_delayed_yield(random, decays, shapes)

    rates, distances, drawdown = {}, {}, np.zeros((2, len(dates)))
    surveyed = random.random() < 0.7
    for number in range(random.choice([1, 1, 2, 3])):
        name, ring = f"pump_{number + 1}", np.searchsorted(radii, log_uniform(random, 150, 1200))
        rates[name] = pumping_rate(random, dates, first)
        if rain is not None and not number:
            wetness = pd.Series(rain).rolling(90, min_periods=1).mean() / rain.mean()
            rates[name] *= (
                (2 - wetness).clip(0).groupby(dates.to_period("M")).transform("mean").to_numpy()
            )
        distances[name] = round(float(radii[ring])) if surveyed else None
        both = [rates[name], rates[name] * (dates >= CLOSURE)]
        drawdown += sum_of_modes(both, shapes[0] * shapes[ring] / decays, 1 / decays)
    return rates, distances, drawdown


def with_delayed_yield(random, decays, shapes):
    """Boulton's (1963) aquifer, in which most of the storage drains with a delay.

    Each mode's transfer function, 1/(p + ratio·p·rate/(p + rate) + decay), splits into two modes.
    """
    ratio, rate = log_uniform(random, 5, 30), 1 / log_uniform(random, 10, 100)
    # The storativity that was drawn is the sum of the quick and the delayed storage.
    decays, shapes = decays * (1 + ratio), shapes * np.sqrt(1 + ratio)
    total = rate * (1 + ratio) + decays
    quick = (total + np.sqrt(total**2 - 4 * rate * decays)) / 2
    slow = rate * decays / quick
    shares = np.r_[quick - rate, rate - slow] / np.tile(quick - slow, 2)
    return np.r_[quick, slow], np.tile(shapes, 2) * np.sqrt(shares)


def pumping_rate(random, dates, first):
    """Monthly rates in m³/d: for summer irrigation, a town, a new bore, or a nearly steady one."""
    month = (12 * (dates.year - dates.year[0]) + dates.month - 1).to_numpy()
    months = np.arange(month[-1] + 1)
    summer, scatter = -np.cos(2 * np.pi * months / 12), random.normal(size=len(months))
    yearly = random.lognormal(0, 0.3, len(months))[months // 12]
    opened = months > month[first] + random.uniform(0.1, 0.6) * (month[-1] - month[first])
    patterns = [
        np.maximum(summer, 0) * yearly * np.exp(0.2 * scatter),
        (1 + 0.2 * summer) * np.exp(0.1 * scatter + 0.3 * red_noise(random, len(months), 40)),
        opened * np.exp(0.15 * scatter),
        1 + 0.03 * scatter,
    ]
    return (
        log_uniform(random, 500, 2000) * patterns[random.choice(4, p=[0.3, 0.3, 0.3, 0.1])][month]
    )


def noise(random, days, spread):
    """Correlated error of 8% to 25% of the climate's effect, and a centimetre of reading error."""
    slow = red_noise(random, days, log_uniform(random, 10, 120))
    return random.uniform(0.08, 0.25) * spread * slow + random.normal(0, 0.01, days)


def reading_days(random, first, end):
    """A daily logger, or visits about every week, fortnight or month, with one long gap."""
    interval = random.choice([1, 7, 14, 30])
    days = np.arange(first, end, interval)
    days = days + random.integers(0, interval // 4 + 1, len(days))
    gap = random.integers(first + 400, end - 800)
    missed = (random.random(len(days)) < 0.05) | (abs(days - gap) < random.integers(15, 180))
    return days[~missed & (days < end)]
