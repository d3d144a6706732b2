import pytest

from agents import ConfigError
from runners.run import memory
from runners.system import machine
from tests.support import build


@pytest.mark.slow
def test_the_memory_check_knows_about_compression_and_the_length_of_the_run(monkeypatch):
    monkeypatch.setattr(machine, "memory_limit", lambda: machine.memory_in_use() + 4 * 10**9)
    monkeypatch.setattr(machine, "memory_free", lambda: 3 * 10**9)
    small = ("q_network.torso = @conv_torso",)
    assert memory.check(build("base.gin", *small)) == []  # 7 GB if Pong did not compress
    noise = {"game": "my_envs:Noise-v0"}  # 21 kB a frame
    with pytest.raises(ConfigError, match=r"base.gin:\d+: .* 21.2 GB.*replay_capacity = 130_000"):
        memory.check(build("base.gin", *small, **noise))
    short = (*small, "Runner.num_iterations = 1")
    assert memory.check(build("base.gin", *short, "Runner.training_steps = 1e5", **noise)) == []
    (warning,) = memory.check(build("base.gin", *short, "Runner.training_steps = 16e4", **noise))
    assert "may need up to 3.4 GB" in warning


@pytest.mark.parametrize("key", ["ReplayBuffer.batch_size", "Runner.num_envs"])
def test_a_batch_that_cannot_fit_is_named(key, monkeypatch):
    experiment = build(
        "base.gin", "q_network.torso = @conv_torso", f"{key} = 1e5", game="my_envs:Noise-v0"
    )
    monkeypatch.setattr(machine, "memory_limit", lambda: 4 * 10**9)  # 8.5 GB of floats
    with pytest.raises(ConfigError, match=f"{key} needs about"):
        memory.check(experiment)


def test_networks_are_refused_before_their_memory_is_taken(monkeypatch):
    monkeypatch.setattr(machine, "memory_limit", lambda: 12 * 10**6)
    # Each network has a million weights, at 8 bytes: the first fits, and the target does not.
    with pytest.raises(ConfigError, match=r"shape \(1000, 1000\).* Make mlp_torso.hidden smaller"):
        build("cartpole.gin", "mlp_torso.hidden = [1000, 1000]")
