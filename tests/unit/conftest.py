import pytest
from hypothesis import HealthCheck, settings

from tests.unit.support.sim import Sim

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def sim():
    return Sim()
