"""A simulated bore: made-up weather, and the heads that a known model gives for it.

The model here is plain Python in small explicit steps, and shares no code with the product's.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, special, stats

TRUTH = {
    "soil_capacity": 150.0,
    "soil_conductivity": 20.0,
    "drainage_exponent": 4.0,
    "recharge_gain": 1.2,
    "recharge_time": 60.0,
    "recharge_shape": 1.5,
}
PUMPING = {"transmissivity": 300.0, "pumping_time": 3.0}
DISTANCES = {"north": 600, "south": 1200}
_STEPS_A_DAY = 24


def simulate_weather(days, random, start="2012-01-01"):
    dates = pd.date_range(start, periods=days)
    summer = -np.cos(2 * np.pi * (dates.day_of_year.to_numpy() - 15) / 365.25)
    spells = signal.lfilter([0.8], [1, -0.6], random.normal(size=days))
    rain = (spells > 0.15 + 0.15 * summer) * random.gamma(0.8, 6.5, days)
    evaporation = (1.8 + 1.5 * summer) * random.uniform(0.7, 1.3, days)
    return pd.DataFrame({"date": dates, "rain": rain.round(1), "evaporation": evaporation.round(1)})


def soil_drainage(rain, evaporation, truth):
    capacity, wetness, drainage = truth["soil_capacity"], 0.5, []
    for fallen, demand in zip(rain, evaporation, strict=True):
        total = 0.0
        for _ in range(_STEPS_A_DAY):
            draining = truth["soil_conductivity"] * wetness ** truth["drainage_exponent"]
            inflow = fallen * (1 - wetness) - draining - demand * wetness
            wetness += inflow / capacity / _STEPS_A_DAY
            total += draining / _STEPS_A_DAY
        drainage.append(total)
    return np.array(drainage)


def respond(driver, step_response):
    weights = np.diff(step_response(np.arange(1, len(driver) + 1)), prepend=0)
    return signal.fftconvolve(driver, weights)[: len(driver)]


def simulate_bore(years=10, every=7, noise=0.04, pumping=False, seed=0, truth=TRUTH):
    """Daily forcing, with a head every few days after two years of warm-up.

    The noise has the standard deviation ``noise`` (m), and fades over 10 days.
    """
    random = np.random.default_rng(seed)
    days = round(365.25 * years)
    bore = simulate_weather(days, random)
    drainage = soil_drainage(bore["rain"].tolist(), bore["evaporation"].tolist(), truth)
    shape = truth["recharge_shape"]
    response = stats.gamma(shape, scale=truth["recharge_time"] / shape).cdf
    head = 42 + truth["recharge_gain"] * respond(drainage - drainage.mean(), response)
    fade = np.exp(-1 / 10)
    head += signal.lfilter([noise * np.sqrt(1 - fade**2)], [1, -fade], random.normal(size=days))
    if pumping:
        rates = random.choice([0, 300, 800], days // 120 + 1).repeat(120)[:days]
        bore["pumping"] = rates * (np.arange(days) >= 365)
        drawdown = respond(bore["pumping"], lambda t: special.exp1(PUMPING["pumping_time"] / t))
        head -= drawdown / (4 * np.pi * PUMPING["transmissivity"])
    is_read = (np.arange(days) >= 730) & (np.arange(days) % every == 0)
    bore.insert(1, "head", np.where(is_read, head.round(3), np.nan))
    return bore


def simulate_well_field(seed=1):
    """A bore near two pumped ones, with two bad readings; and their monthly totals.

    The totals run on for a year after the heads, as a plan. Also gives the true drawdown.
    """
    random, bore = np.random.default_rng(seed), simulate_bore(seed=seed)
    days = pd.date_range(bore["date"].iloc[0], "2022-12-31")
    months = days.to_period("M")
    summer = np.maximum(-np.cos(2 * np.pi * (months.month.to_numpy() - 1) / 12), 0)
    usual = {"north": 150 + 600 * summer, "south": 900.0 * (days.year >= 2017)}
    totals, drawdown = {}, np.zeros(len(days))
    for name, distance in DISTANCES.items():
        rate = (
            usual[name] * random.uniform(0.7, 1.3, months.nunique())[months.factorize()[0]]
        ).round()
        totals[name] = pd.Series(rate, days).resample("ME").sum().astype(int)
        # Hantush's leaky aquifer, with a storativity of 0.005 and a leakage time of 150 days.
        lags = np.arange(len(days)) + 0.5
        time = distance**2 * 0.005 / (4 * PUMPING["transmissivity"])
        step_response = np.cumsum(np.exp(-time / lags - lags / 150) / lags)
        well_function = respond(rate, lambda _, values=step_response: values)
        drawdown += well_function / (4 * np.pi * PUMPING["transmissivity"])
    bore["head"] = (bore["head"] - drawdown[: len(bore)]).round(3)
    bore.loc[bore["head"].dropna().index[[90, 260]], "head"] += [2.0, -3.0]
    pumping = pd.concat(totals, names=["bore", "date"]).rename("pumping (m3/month)").reset_index()
    return bore, pumping, pd.Series(drawdown, days)


def simulate_ensemble(members=21, days=274, start="2021-12-31", seed=2):
    """Equally likely weather for the months after the samples end."""
    random = np.random.default_rng(seed)
    weather = {number + 1: simulate_weather(days, random, start) for number in range(members)}
    return pd.concat(weather, names=["member"]).reset_index("member").reset_index(drop=True)


if __name__ == "__main__":
    pumped, totals, _ = simulate_well_field()
    samples = {"bore": simulate_bore(), "pumped_bore": pumped, "pumping": totals}
    for stem, table in (samples | {"weather_ensemble": simulate_ensemble()}).items():
        table.to_csv(Path(__file__).with_name(f"{stem}.csv"), index=False)
