import os
import sys
import tempfile

import gin
import hypothesis
import pytest

from runners.system import runtime

pytest_plugins = ["tests.launching"]

_state = tempfile.TemporaryDirectory()  # which code this user has trained with
os.environ["XDG_STATE_HOME"] = _state.name
runtime.set_variables()
runtime.import_tensorflow()
_config = sys.modules["tensorflow"].config  # CPU:1 stands in for an accelerator
_config.set_logical_device_configuration(
    _config.list_physical_devices("CPU")[0], [_config.LogicalDeviceConfiguration()] * 2
)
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
