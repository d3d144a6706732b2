import pytest

from runners.config.changes import Change


@pytest.mark.parametrize(
    ("key", "old", "safe"),
    [
        ("C51Agent.vmax", "1", False), ("C51Agent.num_atoms", "1", False),
        ("QRAgent.num_quantiles", "1", False), ("PrioritizedSampler.exponent", "1", False),
        ("PrioritizedSampler.offset", "1", False), ("SACAgent.reward_scale", "1", False),
        ("create_atari_environment.mode", "1", False), ("EZGreedyAgent.exponent", "1", True),
        ("actor/FusedAdam.learning_rate", "1", True), ("keras.optimizers.Adam.beta_1", "1", True),
        ("cosine_decay.initial", None, True),
    ],
)  # fmt: skip
def test_a_setting_that_saved_state_depends_on_is_never_accepted(key, old, safe):
    assert Change(key, old, "2").is_safe(shipped=True) == safe
