import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
# Seeded, and with no deadline because the first example compiles kernels.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")

# These scenarios are run by sim/test_conditions.py, which checks more than their expectations.
collect_ignore = ["conditions"]


@pytest.fixture(scope="session")
def data():
    """The folder of real logs, bags and maps, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return folder
