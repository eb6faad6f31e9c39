"""A model saved in each format version, which every later release must still run.

Never remake these files. They come from a simulated bore, and their two structures hold every part.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from fieldsteps import calibrate

SAVED = Path(__file__).parent / "saved"
BAND = ["head_sim", "head_lower", "head_upper"]


def test_format_version_1_still_gives_its_forecast():
    expected = pd.read_csv(SAVED / "forecast-v1.csv")
    found = calibrate(expected.drop(columns=BAND), {"model": SAVED / "model-v1.json"})
    np.testing.assert_allclose(found[BAND], expected[BAND], atol=5e-4)
