import numpy as np
import pandas as pd
import pytest

START = pd.Timestamp("2024-05-01", tz="UTC")


@pytest.fixture
def visits():
    """Make fixes from (bird, day, metres east of a point in Namibia) for each visit of 4 fixes."""

    def make(*stays):
        rows = [
            (bird, START + pd.Timedelta(days=day, hours=hour), east + 7 * hour, 5 * (hour % 2))
            for bird, day, east in stays
            for hour in range(4)
        ]
        birds, times, east, north = zip(*rows, strict=True)
        return pd.DataFrame(
            {
                "track_id": birds,
                "timestamp": times,
                "lon": 16 + np.array(east) / 105_290,
                "lat": -19 + np.array(north) / 110_700,
                "behav": "SFeeding",
            }
        )

    return make


@pytest.fixture(scope="session")
def tracks(repository):
    return pd.read_csv(repository / "data" / "tracks.csv")
