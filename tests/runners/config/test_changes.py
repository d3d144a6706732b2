import json

import pytest

from runners.config import registry
from runners.config.changes import Change
from runners.config.releases import ADDED
from runners.config.syntax import render
from tests.support import DATA


@pytest.mark.parametrize(
    ("key", "old", "safe"),
    [
        ("C51Agent.vmax", "1", False), ("C51Agent.num_atoms", "1", False),
        ("QRAgent.num_quantiles", "1", False), ("PrioritizedSampler.exponent", "1", False),
        ("PrioritizedSampler.offset", "1", False), ("SACAgent.reward_scale", None, False),
        ("create_atari_environment.mode", None, False), ("EZGreedyAgent.exponent", "1", True),
        ("actor/FusedAdam.learning_rate", "1", True), ("keras.optimizers.Adam.beta_1", "1", True),
        ("cosine_decay.initial", None, True),
    ],
)  # fmt: skip
def test_a_setting_that_saved_state_depends_on_is_never_accepted(key, old, safe):
    assert Change(key, old, "2").is_safe(shipped=True) == safe


def test_each_setting_that_a_released_config_lacks_is_listed_with_its_default():
    registry.load()
    released = json.loads((DATA / "released_names.json").read_text())["settings"]
    names = {key.partition(".")[0] for key in [*released, *ADDED]}
    today = {
        f"{name}.{parameter}": render(list(default) if default == () else default)
        for name in names
        for parameter, default in registry.defaults(registry.shipped(name)).items()
    }
    assert {key: text for key, text in today.items() if key not in released} == ADDED
