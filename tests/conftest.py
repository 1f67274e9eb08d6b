import pytest
from hypothesis import HealthCheck, settings

from spanlink.search import plan

settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("campaign", settings.get_profile("quick"), max_examples=1000, derandomize=False)
settings.load_profile("quick")


@pytest.fixture
def small_units(monkeypatch):
    """A search looks at its budget between units, and would otherwise finish a small input in one."""
    monkeypatch.setattr(plan, "_LEAST_PAIRS", 1)
