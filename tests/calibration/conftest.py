import pytest

from data.simulate_bore import simulate_bore


@pytest.fixture(scope="session")
def _bore():
    return simulate_bore(years=6)


@pytest.fixture
def bore(_bore):
    """Six years of simulated weather, with weekly heads in the last four."""
    return _bore.copy()
