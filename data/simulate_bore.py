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


if __name__ == "__main__":
    simulate_bore().to_csv(Path(__file__).with_name("bore.csv"), index=False)
