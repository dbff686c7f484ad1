from pathlib import Path

import pytest
from hypothesis import settings

from engine.aiter import AiterTree
from engine.compiler import kit

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    """AMD's sample files, which are kept beside the checkout and not in it."""
    path = Path(__file__).resolve().parents[2] / "shared/samples"
    if not path.is_dir():
        pytest.skip("../shared/samples is absent")
    return path


@pytest.fixture(scope="session")
def tree():
    return AiterTree(kit.AITER.ensure(), "kit")
