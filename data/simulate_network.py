"""A simulated network: bores around one well field, which share their weather.

They also share a slow rise and fall that no series explains, as neighbours do.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, special

from data.simulate_bore import TRUTH, respond, simulate_weather, soil_drainage

WELL_FIELD = (5.6, 52.1)
TRANSMISSIVITY, STORATIVITY, LEAKAGE_TIME = 400, 0.005, 150


def simulate_network(bores=10, years=15, every=14, seed=4):
    """Heads in a long table, daily weather and pumping, and locations with the true drawdown."""
    random, days = np.random.default_rng(seed), round(365.25 * years)
    weather = simulate_weather(days, random, start=f"{2024 - years}-07-01")
    weather["pumping"] = random.choice([400, 1200, 2000], days // 150 + 1).repeat(150)[:days]
    drainage = soil_drainage(weather["rain"].tolist(), weather["evaporation"].tolist(), TRUTH)
    regional = _wandering(random, days, 0.08, 200)
    distances, bearings = np.geomspace(150, 2500, bores).round(), random.uniform(0, 6.28, bores)
    heads, drawdowns, lags = {}, [], np.arange(days) + 0.5
    for number, distance in enumerate(distances):
        memory, gain = random.uniform([40, 0.8], [160, 1.6])
        head = gain * respond(
            drainage - drainage.mean(), lambda t, m=memory: special.gammainc(1.5, t / m)
        )
        time = distance**2 * STORATIVITY / (4 * TRANSMISSIVITY)
        leaky = np.cumsum(np.exp(-time / lags - lags / LEAKAGE_TIME) / lags)
        drawdown = respond(weather["pumping"], lambda _, x=leaky: x) / (4 * np.pi * TRANSMISSIVITY)
        head += random.uniform(10, 30) - drawdown + regional + _wandering(random, days, 0.02, 10)
        read = np.arange(days - 1 - number % 7, 730, -every)[::-1]
        heads[f"B{number + 1:02}"] = pd.Series(head[read].round(3), weather["date"].iloc[read])
        drawdowns.append(drawdown[read].mean())
    locations = pd.DataFrame(
        {
            "bore": [*heads],
            "lon": (WELL_FIELD[0] + distances * np.sin(bearings) / 68_500).round(5),
            "lat": (WELL_FIELD[1] + distances * np.cos(bearings) / 111_270).round(5),
            "pumping_distance": distances.astype(int),
            "true_drawdown": drawdowns,
        }
    )
    return pd.concat(heads, names=["bore"]).rename("head").reset_index(), weather, locations


def _wandering(random, days, deviation, memory):
    fade = np.exp(-1 / memory)
    return signal.lfilter([deviation * np.sqrt(1 - fade**2)], [1, -fade], random.normal(size=days))


def with_troubles(heads):
    """B04's record ends early, B07's is short, B09 falls in the last month, and B10 is too new."""
    bore, date = heads["bore"], heads["date"]
    heads = heads.assign(
        head=(heads["head"] - 0.9 * ((bore == "B09") & (date >= "2024-06"))).round(3)
    )
    ended, short = (bore == "B04") & (date > "2022-09"), (bore == "B07") & (date < "2019")
    return heads[~(ended | short | ((bore == "B10") & (date < "2024")))]


if __name__ == "__main__":
    heads, weather, locations = simulate_network()
    folder, heads = Path(__file__).with_name("network"), with_troubles(heads)
    folder.mkdir(exist_ok=True)
    locations.drop(columns="true_drawdown").to_csv(folder / "locations.csv", index=False)
    for stem, table in {"heads": heads, "weather": weather}.items():
        is_new = table["date"] >= "2024-06"
        table[~is_new].to_csv(folder / f"{stem}.csv", index=False)
        table[is_new].to_csv(folder / f"june_{stem}.csv", index=False)
