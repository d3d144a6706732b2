import gin
import hypothesis
import pytest

from runners.system import runtime

runtime.start(threads=1)
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_leftover_bindings():
    gin.clear_config()
    yield
    gin.clear_config()
