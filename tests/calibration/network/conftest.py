from types import SimpleNamespace

import pytest

import fieldsteps
from data.simulate_network import simulate_network

QUICK = {"structure": "soil+hantush", "max_evaluations": 1000}


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    monkeypatch.setenv("FIELDSTEPS_THREADS", "1")


@pytest.fixture(scope="session")
def field():
    """Four simulated bores, with fortnightly heads to the end of June 2024."""
    heads, weather, locations = simulate_network(bores=4)
    truth = locations.pop("true_drawdown").set_axis(locations["bore"])
    return SimpleNamespace(heads=heads, weather=weather, locations=locations, drawdown=truth)


@pytest.fixture(scope="session")
def april(field):
    """The network, fitted to the end of April. The heads of B03 end two years before."""
    heads = field.heads.query("date < '2024-05' and (bore != 'B03' or date < '2022-05')")
    inputs = [heads, field.weather.query("date < '2024-05'")]
    return fieldsteps.run("calibrate", inputs, QUICK, bore_column="bore", locations=field.locations)
