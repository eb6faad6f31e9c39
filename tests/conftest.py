import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of real data and expected answers, which is not ours to ship."""
    folder = os.environ.get("FIELDSTEPS_REFERENCE")
    if not folder:
        pytest.skip("needs the reference data: set FIELDSTEPS_REFERENCE to its folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parent.parent
