import gin
import pytest

from runners.system import runtime

runtime.start(threads=1)


@pytest.fixture(autouse=True)
def _no_leftover_bindings():
    gin.clear_config()
    yield
    gin.clear_config()
