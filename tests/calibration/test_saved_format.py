"""A model saved in each format version, which every later release must still run.

Never remake these files. They come from simulated bores, and use most parts of each format.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fieldsteps import calibrate

SAVED = Path(__file__).parent / "saved"
BAND = ["head_sim", "head_lower", "head_upper"]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_format_version_still_gives_its_forecast(version):
    expected = pd.read_csv(SAVED / f"forecast-v{version}.csv")
    found = calibrate(expected.drop(columns=BAND), {"model": SAVED / f"model-v{version}.json"})
    np.testing.assert_allclose(found[BAND], expected[BAND], atol=5e-4)


def test_an_earlier_releases_model_runs_beside_a_pump_that_it_left_out():
    expected = pd.read_csv(SAVED / "forecast-v2.csv")
    table = expected.drop(columns=BAND).assign(pump_town=500)
    found = calibrate(table, {"model": SAVED / "model-v2.json"})
    np.testing.assert_allclose(found[BAND], expected[BAND], atol=5e-4)
